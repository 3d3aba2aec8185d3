"""The `bandit` model: boredom as the value of information (Agrawal et al., 2022)."""
