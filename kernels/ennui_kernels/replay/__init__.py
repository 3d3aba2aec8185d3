"""Fatigue as the value of replay (Agrawal et al., 2022, Parts 1 and 3)."""
