"""The softmax policy (Agrawal et al., 2022, Eq. 24), seen from one option against its rivals."""

import math
from typing import NamedTuple

from ennui_kernels.compiler import helper
from ennui_kernels.simd import Vector


class Rivals(NamedTuple):
    """All options but one. They keep their odds among themselves when that one's value moves."""

    best: float
    log_weight: float  # log Σ exp(beta * (value - best))
    value: float  # their softmax-weighted value


@helper
def rivals_of(values: Vector, option: int, beta: float) -> Rivals:
    best = -math.inf
    for other in range(len(values)):
        if other != option and values[other] > best:
            best = values[other]
    total = shortfall = 0.0
    for other in range(len(values)):
        if other != option:
            weight = math.exp(beta * (values[other] - best))
            total += weight
            shortfall += weight * (values[other] - best)
    return Rivals(best, math.log(total), best + shortfall / total)


@helper
def log_odds(value: float, rivals: Rivals, beta: float) -> float:
    return beta * (value - rivals.best) - rivals.log_weight


@helper
def sigmoid(x: float) -> float:
    small = math.exp(-abs(x))
    return (1.0 if x >= 0 else small) / (1.0 + small)
