"""The equations of Agrawal et al. (2022), Parts 1 and 3, under the paper's numbers."""

import math

from ennui_kernels.compiler import helper
from ennui_kernels.simd import Vector, Vectors
from ennui_kernels.softmax import Rivals, probability_shift


@helper
def backup(q: Vector, target: Vector, alpha: float) -> Vector:
    """Eq. 1, where `target` is r + γ max Q(s')."""
    return q + alpha * (target - q)


@helper
def future_value(highest_q: float, lowest_q: float, gamma: float, pessimism: float) -> float:
    """Eq. 1's γ max Q(s'). A pessimist mixes in the lowest Q (Zorowitz et al., 2020)."""
    if pessimism == 0.0:
        return gamma * highest_q
    return gamma * ((1.0 - pessimism) * highest_q + pessimism * lowest_q)


@helper
def gain(q: float, weight: float, new_q: float, rivals: Rivals, beta: float) -> float:
    """Eq. 6, Σ_a (π_new(a) - π_old(a)) Q_new(a), for a backup that moves one action to `new_q`.

    What that action gains in probability its rivals lose, in proportion, so the sum is a product.
    """
    return probability_shift(q, weight, new_q, rivals, beta) * (new_q - rivals.value)


@helper
def need(successor: Vectors, position: int, state: int) -> float:
    """Eq. 7: the discounted visits to `state` expected from `position`."""
    return float(successor[position].flat[state])


@helper
def evb_c(evb: float, value: float, delay: float) -> float:
    """Eq. 8, where `evb` is gain × need, `value` is V(s) and `delay` is γ^τ."""
    return delay * evb - (1.0 - delay) * value


@helper
def residual_gain(q: Vector, target: Vector, rho: float) -> Vector:
    """Eq. 14."""
    return rho * abs(target - q)


@helper
def voi(voi_max: float, hazard: float, episodes_unseen: int) -> float:
    """Eq. 15."""
    return voi_max * -math.expm1(-hazard * episodes_unseen)
