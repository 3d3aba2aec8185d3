"""`equations.lattice_gain` with fewer terms, for beliefs that have no normal part.

The gain is also E[p'(x) (lead + x)] - p lead. With the signs that make p at most a half, p'(x) is 0
for most x, which leaves only a tail to add up. Farther out p'(x) is 1, and the rest of that tail
needs no exponential. `fast_gain.covers` says which runs come here.
"""

import math

from ennui_kernels.arrays import Floats, Integers
from ennui_kernels.bandit import fast_spectrum
from ennui_kernels.bandit.equations import NEGLIGIBLE, TAIL_SDS, binomial_chance, improvement
from ennui_kernels.compiler import helper, subroutine
from ennui_kernels.simd import quad
from ennui_kernels.softmax import MODERATE, SATURATED, sigmoid

_NODES_A_TERM = 60  # of the integral, that take as long as one term of the sum over sizes


@helper
def _upper_tail(ups: int, drifts: int, chance: float) -> float:
    """Find the chance of at least `ups` strides up, given the chance of exactly so many.

    Each term is the one before times `above / below`. Four lanes hold four terms in a row, and a
    turn of the loop moves each of them four terms on.
    """
    below = ups + quad(1.0, 2.0, 3.0, 4.0)
    above = drifts + 1.0 - below
    ratio = above / below
    terms = chance * quad(1.0, ratio[0], ratio[0] * ratio[1], ratio[0] * ratio[1] * ratio[2])
    total = terms
    while terms[0] > NEGLIGIBLE or below[0] < above[0]:  # or while the terms still grow
        four_above = above * (above - 1.0) * ((above - 2.0) * (above - 3.0))
        four_below = below * (below + 1.0) * ((below + 2.0) * (below + 3.0))
        terms = terms * (four_above / four_below)
        total = total + terms
        below = below + 4.0
        above = above - 4.0
    return float(total[0] + total[1] + total[2] + total[3])


@subroutine
def gain(
    odds: float, lead: float, beta: float, stride: float, drifts: int, log_factorial: Floats
) -> float:
    """Compute the gain (Eq. 11) where x is the sum of so many strides of one size."""
    if drifts == 0 or beta * stride == 0.0:
        return 0.0
    if odds > 0.0:
        odds = -odds
        lead = -lead

    # Start at the lowest x, in strides, at which neither p' nor the chance of x is negligible.
    lowest = max((-SATURATED - odds) / (beta * stride), -TAIL_SDS * math.sqrt(drifts))
    lowest = min(lowest, drifts + 1.0)
    ups = max(0, math.ceil((drifts + lowest) / 2))

    total = 0.0
    if ups <= drifts:
        chance = binomial_chance(ups, drifts, log_factorial)
        # p' / (1 - p') grows by the same factor from each x to the next, unless that overflows.
        growth = math.exp(2 * beta * stride) if beta * stride < MODERATE else 0.0
        ratio = 0.0
        while ups <= drifts and (chance > NEGLIGIBLE or 2 * ups < drifts):
            x = (2 * ups - drifts) * stride
            if odds + beta * x > SATURATED:
                # p' is 1 from here on, and the sum of chance × x is stride × ups × chance.
                total += lead * _upper_tail(ups, drifts, chance) + stride * ups * chance
                break
            ratio *= growth
            if ratio == 0.0:
                ratio = math.exp(odds + beta * x)
            total += chance * (lead + x) * ratio / (1.0 + ratio)
            chance *= (drifts - ups) / (ups + 1)
            ups += 1
    return total - sigmoid(odds) * lead


@subroutine
def mixed_gain(
    odds: float,
    lead: float,
    beta: float,
    strides: tuple[float, float, float],
    drifts: Integers,
    log_factorial: Floats,
) -> float:
    """Compute the gain for strides of several sizes: `gain`, from each sum of the last two.

    Where those sums are many, and β is not vast, `fast_spectrum` is sooner done.
    """
    terms = (drifts[1] + 1.0) * (drifts[2] + 1.0)
    if _NODES_A_TERM * terms > fast_spectrum.node_count(odds, beta, strides, drifts):
        return fast_spectrum.gain(odds, lead, beta, strides, drifts)
    total = 0.0
    for second in range(drifts[1] + 1):
        second_chance = binomial_chance(second, drifts[1], log_factorial)
        if second_chance <= NEGLIGIBLE:
            continue
        for third in range(drifts[2] + 1):
            chance = second_chance * binomial_chance(third, drifts[2], log_factorial)
            if chance <= NEGLIGIBLE:
                continue
            x = (2 * second - drifts[1]) * strides[1] + (2 * third - drifts[2]) * strides[2]
            further = gain(odds + beta * x, lead + x, beta, strides[0], drifts[0], log_factorial)
            total += chance * (further + improvement(odds, lead, beta, x))
    return total
