"""The exponential of a vector, which neither NumPy's nor libm's offers to compiled code."""

import math

from ennui_kernels.compiler import helper
from ennui_kernels.simd.vector import Vector, fma, low_bits_to_exponent

# Adding this rounds to a whole number, and leaves that plus the exponent's bias in the low bits.
_ROUNDER = 1.5 * 2.0**52 + 1023
_LOG2_E = 1 / math.log(2)
# ln 2 in two pieces, the first so short that its whole multiples are exact.
_LN2_HIGH = 6.93147180369123816490e-01
_LN2_LOW = 1.90821492927058770002e-10
_TAYLOR = tuple(1 / math.factorial(power) for power in range(14))


@helper
def exp_and_expm1(x: Vector) -> tuple[Vector, Vector]:
    """Give exp(x) and exp(x) - 1, each to a few units in the last place, for |x| < 700.

    With x = doublings ln 2 + r, exp(x) is 2^doublings exp(r), and r is small enough for a series.
    """
    rounded = fma(x, _LOG2_E, _ROUNDER)
    doublings = rounded - _ROUNDER
    r = fma(doublings, -_LN2_LOW, fma(doublings, -_LN2_HIGH, x))
    # Estrin's scheme, whose pieces do not wait for one another.
    c = _TAYLOR
    r2 = r * r
    r4 = r2 * r2
    low = fma(fma(r, c[5], c[4]), r2, fma(r, c[3], c[2]))
    middle = fma(fma(r, c[9], c[8]), r2, fma(r, c[7], c[6]))
    high = fma(fma(r, c[13], c[12]), r2, fma(r, c[11], c[10]))
    expm1_r = fma(fma(fma(high, r4, middle), r4, low), r2, r)
    scale = low_bits_to_exponent(rounded)
    return fma(scale, expm1_r, scale), fma(scale, expm1_r, scale - 1.0)
