"""The `replay` model: fatigue as the value of replay (Agrawal et al., 2022)."""
