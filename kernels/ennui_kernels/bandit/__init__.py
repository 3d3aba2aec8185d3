"""Boredom as the value of information (Agrawal et al., 2022, Part 2)."""
