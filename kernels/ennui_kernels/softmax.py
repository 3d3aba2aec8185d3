"""The softmax policy (Agrawal et al., 2022, Eq. 24), seen from one option against its rivals.

An option's rivals are all the other options. They keep their odds among themselves when that one
option's value moves, so three numbers sum them up, however many they are.
"""

import math
from typing import NamedTuple

from ennui_kernels.compiler import helper
from ennui_kernels.simd import Vector

MODERATE = 100.0
"""Log weights within this can be exponentiated, and the results multiplied, with no loss."""
SATURATED = 38.0
"""Log odds past which a sigmoid is 0 or 1 in double precision."""


class Rivals(NamedTuple):
    """All options but one."""

    level: float  # the value whose weight is 1
    weight: float  # Σ exp(beta * (value - level))
    offset: float  # their softmax-weighted value, less `level`


@helper
def softmax_weight(value: float, level: float, beta: float) -> float:
    """Compute Eq. 24 before it is divided by the sum over the options.

    `level` cancels in that division. Set to the highest value, it keeps the weights finite.
    """
    return math.exp(beta * (value - level))


@helper
def rivals_of(values: Vector, option: int, beta: float) -> Rivals:
    """Sum up all options but `option`. A value of -inf stands for one that is not offered."""
    best = -math.inf
    for other in range(len(values)):
        if other != option and values[other] > best:
            best = values[other]
    total = 0.0
    shortfall = 0.0
    for other in range(len(values)):
        if other != option and values[other] > -math.inf:
            weight = softmax_weight(values[other], best, beta)
            total += weight
            shortfall += weight * (values[other] - best)
    return Rivals(best, total, shortfall / total)


@helper
def lead_over(value: float, rivals: Rivals) -> float:
    """Compute how far a value is above the rivals' softmax-weighted value.

    The order of the subtractions keeps the small lead of a value that ties with the best rival.
    """
    return (value - rivals.level) - rivals.offset


@helper
def log_odds(value: float, rivals: Rivals, beta: float) -> float:
    """Compute the log odds that an option of this value is chosen over all its rivals."""
    return beta * (value - rivals.level) - math.log(rivals.weight)


@helper
def sigmoid(x: float) -> float:
    """Turn log odds into a probability, with no overflow."""
    small = math.exp(-abs(x))
    numerator = 1.0 if x >= 0 else small
    return numerator / (1.0 + small)


@helper
def probability_shift(
    value: float, weight: float, new_value: float, rivals: Rivals, beta: float
) -> float:
    """Compute how far an option's probability moves when its value moves to `new_value`.

    `weight` is the option's own, at its rivals' level. Subtracting the two probabilities would lose
    every digit of a small shift, so the difference is written as a product.
    """
    change = beta * (new_value - value)
    if -1.0 < change < MODERATE and abs(beta * (value - rivals.level)) < MODERATE:
        extra = weight * math.expm1(change)
        total = weight + rivals.weight
        return extra * rivals.weight / (total * (total + extra))

    # A weight might overflow or cancel here, so work from the log odds.
    before = log_odds(value, rivals, beta)
    after = log_odds(new_value, rivals, beta)
    shift = sigmoid(max(before, after)) * sigmoid(-min(before, after)) * math.expm1(-abs(change))
    return math.copysign(shift, change)
