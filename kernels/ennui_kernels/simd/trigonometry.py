"""The cosine and sine of a vector, which libm offers to compiled code only a lane at a time."""

import math

from ennui_kernels.compiler import helper
from ennui_kernels.simd.vector import Vector, fma, if_less

_ROUNDER = 1.5 * 2.0**52  # adding this, and taking it off again, rounds to a whole number
# π/2 in two pieces, the first so short that its whole multiples are exact.
_QUARTER_HIGH = 1.57079632673412561417e00
_QUARTER_LOW = 6.07710050650619224932e-11
# The series of cos r and of sin r / r, in r², from the highest power down.
_COS = tuple((-1) ** n / math.factorial(2 * n) for n in range(8, -1, -1))
_SIN = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(8, -1, -1))


@helper
def _rounded(x: Vector) -> Vector:
    return (x + _ROUNDER) - _ROUNDER


@helper
def cos_and_sin(x: Vector) -> tuple[Vector, Vector]:
    """Give cos(x) and sin(x), each to about 2e-16, for |x| up to a million.

    With x = quarters π/2 + r, the angle r is small enough for a series.
    """
    quarters = _rounded(x * (2 / math.pi))
    r = fma(quarters, -_QUARTER_LOW, fma(quarters, -_QUARTER_HIGH, x))
    r2 = r * r
    cos = fma(r2, _COS[0], _COS[1])
    sin = fma(r2, _SIN[0], _SIN[1])
    for term in range(2, len(_COS)):
        cos = fma(cos, r2, _COS[term])
        sin = fma(sin, r2, _SIN[term])
    sin = sin * r

    quarters = fma(_rounded(0.25 * quarters), -4.0, quarters)  # now from -2 to 2
    turn_cos = 1.0 - abs(quarters)
    turn_sin = if_less(abs(quarters), 2.0, quarters, 0.0)
    return fma(cos, turn_cos, 0.0 - sin * turn_sin), fma(sin, turn_cos, cos * turn_sin)
