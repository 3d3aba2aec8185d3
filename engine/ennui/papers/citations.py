"""The papers that are reproduced, and the one number that several topics take from them."""

AGRAWAL = "Agrawal et al. (2022)"
LI = "Li et al. (2024)"
MATTAR = "Mattar & Daw (2018)"

TAU = 0.04
"""How long one replay takes, in steps, as Agrawal et al. estimate it."""
