"""`equations.lattice_gain` for strides of several sizes, as an integral over frequencies.

Summing over every x takes the product of the sizes' counts. But x's characteristic function is just
φ(u) = Π cos(stride u)^drifts, and sigmoid(z) = 1/2 + ∫ sin(z t) / sinh(π t) dt, over t > 0. So

    E[p'(x) (lead + x)] = lead / 2 + ∫ f(t) / sinh(π t) dt,
    f(t) = lead sin(odds t) φ(β t) - cos(odds t) φ'(β t).

The midpoint rule with the step h gives the sigmoid exactly, to rounding, while |z| is well under
2π / h. A vector holds consecutive nodes t. The error is about 1e-14 of the lead and of x's SD.
"""

import math
from typing import NamedTuple

from ennui_kernels.arrays import Integers
from ennui_kernels.bandit.equations import TAIL_SDS
from ennui_kernels.compiler import helper, subroutine
from ennui_kernels.simd import (
    LANES,
    Vector,
    exp_and_expm1,
    first_at_least,
    fma,
    rolled,
    splat,
    sums_of_lanes,
    with_lane,
)
from ennui_kernels.softmax import SATURATED, sigmoid

_LAST_NODE = 11.0  # where 1 / sinh(π t) is 2e-15
# |φ| / sinh(π t) is under about exp(-(Σ drifts sin² + 2π t) / 2), and negligible from here.
_FADED = 76.0


class _Wave(NamedTuple):
    """cos and sin of a frequency times each node, and of the angle to the next vector of nodes."""

    cos: Vector
    sin: Vector
    cos_of_turn: float
    sin_of_turn: float


@helper
def _rotated(cos: Vector, sin: Vector, by_cos: float, by_sin: float) -> tuple[Vector, Vector]:
    return cos * by_cos - sin * by_sin, sin * by_cos + cos * by_sin


@subroutine
def _first_wave(frequency: float, step: float) -> _Wave:
    """Make the wave of the first nodes, which are at 1/2, 3/2, … steps."""
    cos = math.cos(frequency * step / 2)
    sin = math.sin(frequency * step / 2)
    cos_of_step, sin_of_step = _rotated(cos, sin, cos, sin)
    cosines = splat(cos)
    sines = splat(sin)
    for lane in range(1, LANES):
        cos, sin = _rotated(cos, sin, cos_of_step, sin_of_step)
        cosines = with_lane(cosines, lane, cos)
        sines = with_lane(sines, lane, sin)
    turn = LANES * frequency * step
    return _Wave(cosines, sines, math.cos(turn), math.sin(turn))


@helper
def _next_wave(wave: _Wave) -> _Wave:
    cos, sin = _rotated(wave.cos, wave.sin, wave.cos_of_turn, wave.sin_of_turn)
    return _Wave(cos, sin, wave.cos_of_turn, wave.sin_of_turn)


@helper
def _factor(wave: _Wave, stride: float, drifts: int) -> tuple[Vector, Vector]:
    """Give one size's factor of φ, cos^drifts, and minus that factor's derivative."""
    if drifts == 0:
        return splat(1.0), splat(0.0)
    power = splat(1.0)  # becomes cos^(drifts - 1), by squaring
    square = wave.cos
    exponent = drifts - 1
    while exponent > 0:
        if exponent & 1:
            power = power * square
        square = square * square
        exponent >>= 1
    return power * wave.cos, drifts * stride * power * wave.sin


@helper
def _reach(beta: float, strides: tuple[float, float, float], drifts: Integers) -> float:
    """Find how far β x can go, but for a negligible chance."""
    farthest = 0.0
    variance = 0.0
    for size in range(len(strides)):
        farthest += drifts[size] * strides[size]
        variance += drifts[size] * strides[size] ** 2
    return beta * min(farthest, TAIL_SDS * math.sqrt(variance))


@helper
def node_count(
    odds: float, beta: float, strides: tuple[float, float, float], drifts: Integers
) -> float:
    """Count the nodes that the integral needs. They grow with β, unlike the terms of the sum."""
    widest_z = abs(odds) + _reach(beta, strides, drifts)
    return _LAST_NODE * (widest_z + SATURATED) / (2 * math.pi)


@subroutine
def gain(
    odds: float, lead: float, beta: float, strides: tuple[float, float, float], drifts: Integers
) -> float:
    """Compute the gain (Eq. 11)."""
    reach = _reach(beta, strides, drifts)
    if reach == 0.0 or abs(odds) > reach + SATURATED:  # no x would move the policy
        return 0.0
    nodes = node_count(odds, beta, strides, drifts)
    step = _LAST_NODE / nodes
    first = _first_wave(beta * strides[0], step)
    second = _first_wave(beta * strides[1], step)
    third = _first_wave(beta * strides[2], step)
    of_odds = _first_wave(odds, step)
    midpoints = splat(0.0)
    for lane in range(LANES):
        midpoints = with_lane(midpoints, lane, lane + 0.5)

    total = splat(0.0)
    for turn in rolled(math.ceil(nodes / LANES)):
        margin = (_FADED - 2 * math.pi * step * LANES * turn) - drifts[0] * first.sin * first.sin
        margin = margin - drifts[1] * second.sin * second.sin - drifts[2] * third.sin * third.sin
        if first_at_least(margin, 0.0) < LANES:  # or φ has faded at all of these nodes
            a, a_slope = _factor(first, strides[0], drifts[0])
            b, b_slope = _factor(second, strides[1], drifts[1])
            c, c_slope = _factor(third, strides[2], drifts[2])
            slope = fma(a_slope, b * c, a * fma(b_slope, c, b * c_slope))  # -φ'
            decay, decay_less_1 = exp_and_expm1(-math.pi * step * (midpoints + LANES * turn))
            weight = -2.0 * decay / (decay_less_1 * (decay + 1.0))  # 1 / sinh(π t)
            total = fma(weight, fma(lead * of_odds.sin, a * b * c, of_odds.cos * slope), total)
        first = _next_wave(first)
        second = _next_wave(second)
        third = _next_wave(third)
        of_odds = _next_wave(of_odds)
    _, integral = sums_of_lanes(step * total)
    return float(integral[0] + lead * (0.5 - sigmoid(odds)))
