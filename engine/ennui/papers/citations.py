"""The papers that are reproduced, and the one number that several topics take from them."""

AGRAWAL = "Agrawal et al. (2022)"
LI = "Li et al. (2024)"
MATTAR = "Mattar & Daw (2018)"
TAU = 0.04  # the estimate of Agrawal et al.
