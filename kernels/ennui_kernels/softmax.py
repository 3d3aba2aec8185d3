"""The softmax policy (Agrawal et al., 2022, Eq. 24), seen from one option against its rivals."""

import math
from typing import NamedTuple

from ennui_kernels.compiler import helper
from ennui_kernels.simd import Vector

MODERATE = 100.0
"""Log weights within this can be exponentiated, and the results multiplied, with no loss."""


class Rivals(NamedTuple):
    """All options but one. They keep their odds among themselves when that one's value moves."""

    level: float  # the value whose weight is 1
    weight: float  # Σ exp(beta * (value - level))
    value: float  # their softmax-weighted value


@helper
def softmax_weight(value: float, level: float, beta: float) -> float:
    """Eq. 24, before it is divided by the sum over the options."""
    return math.exp(beta * (value - level))


@helper
def rivals_of(values: Vector, option: int, beta: float) -> Rivals:
    """A value of -inf stands for an option that is not offered."""
    best = -math.inf
    for other in range(len(values)):
        if other != option and values[other] > best:
            best = values[other]
    total = shortfall = 0.0
    for other in range(len(values)):
        if other != option and values[other] > -math.inf:
            weight = softmax_weight(values[other], best, beta)
            total += weight
            shortfall += weight * (values[other] - best)
    return Rivals(best, total, best + shortfall / total)


@helper
def log_odds(value: float, rivals: Rivals, beta: float) -> float:
    return beta * (value - rivals.level) - math.log(rivals.weight)


@helper
def sigmoid(x: float) -> float:
    small = math.exp(-abs(x))
    return (1.0 if x >= 0 else small) / (1.0 + small)


@helper
def probability_shift(
    value: float, weight: float, new_value: float, rivals: Rivals, beta: float
) -> float:
    """How an option's probability moves with its value. `weight` is its own, at the rivals' level.

    Subtracting the two probabilities would lose every digit of a small shift.
    """
    change = beta * (new_value - value)
    if -1.0 < change < MODERATE and abs(beta * (value - rivals.level)) < MODERATE:
        extra, total = weight * math.expm1(change), weight + rivals.weight
        return extra * rivals.weight / (total * (total + extra))
    before, after = log_odds(value, rivals, beta), log_odds(new_value, rivals, beta)
    shift = sigmoid(max(before, after)) * sigmoid(-min(before, after)) * math.expm1(-abs(change))
    return math.copysign(shift, change)
