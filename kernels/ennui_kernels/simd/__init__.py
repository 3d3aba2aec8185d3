"""Explicit SIMD vectors for Numba, whose own vectoriser leaves most of a core idle here.

Uncompiled, a vector is a one-dimensional NumPy array, and everything means the same.
"""

from ennui_kernels.simd.exponential import exp_and_expm1
from ennui_kernels.simd.loops import natural, rolled
from ennui_kernels.simd.storage import (
    Vectors,
    in_lanes,
    splat_like,
    vectors,
    vectors_like,
    width_mark,
)
from ennui_kernels.simd.subnormals import flush_subnormals, restore_subnormals
from ennui_kernels.simd.trigonometry import cos_and_sin
from ennui_kernels.simd.vector import (
    LANES,
    Vector,
    first_at_least,
    fma,
    highest,
    if_less,
    join_three,
    larger,
    log,
    quad,
    smaller,
    splat,
    split_in_three,
    sqrt,
    sums_of_lanes,
    with_lane,
)

__all__ = [
    "LANES",
    "Vector",
    "Vectors",
    "cos_and_sin",
    "exp_and_expm1",
    "first_at_least",
    "flush_subnormals",
    "fma",
    "highest",
    "if_less",
    "in_lanes",
    "join_three",
    "larger",
    "log",
    "natural",
    "quad",
    "restore_subnormals",
    "rolled",
    "smaller",
    "splat",
    "splat_like",
    "split_in_three",
    "sqrt",
    "sums_of_lanes",
    "vectors",
    "vectors_like",
    "width_mark",
    "with_lane",
]
