"""Explicit SIMD vectors for Numba, whose own vectoriser leaves most of a core idle here.

Uncompiled, a vector is a one-dimensional NumPy array, and everything means the same.
"""

from ennui_kernels.simd.exponential import exp_and_expm1
from ennui_kernels.simd.loops import rolled
from ennui_kernels.simd.storage import Vectors, vectors
from ennui_kernels.simd.vector import (
    LANES,
    Vector,
    first_at_least,
    fma,
    highest,
    join_quads,
    larger,
    quad,
    smaller,
    splat,
    split_quads,
    sqrt,
    swap_halves,
    swap_pairs,
    with_lane,
)

__all__ = [
    "LANES",
    "Vector",
    "Vectors",
    "exp_and_expm1",
    "first_at_least",
    "fma",
    "highest",
    "join_quads",
    "larger",
    "quad",
    "rolled",
    "smaller",
    "splat",
    "split_quads",
    "sqrt",
    "swap_halves",
    "swap_pairs",
    "vectors",
    "with_lane",
]
