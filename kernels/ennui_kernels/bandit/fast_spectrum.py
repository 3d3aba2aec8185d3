"""`equations.lattice_gain` for strides of several sizes, as an integral over frequencies.

Summing over every x takes the product of the sizes' counts. But x's characteristic function is just
φ(u) = Π cos(stride u)^drifts, and sigmoid(z) = 1/2 + ∫ sin(z t) / sinh(π t) dt, over t > 0. So

    E[p'(x) (lead + x)] = lead / 2 + ∫ f(t) / sinh(π t) dt,
    f(t) = lead sin(odds t) φ(β t) - cos(odds t) φ'(β t).

The midpoint rule with the step h gives the sigmoid exactly, to rounding, while |z| is well under
2π / h. The error is about 1e-14 of the lead and of x's SD.

A vector holds a *span* of consecutive nodes t. After many drifts φ has faded in most spans. So they
are first judged by their centres, a span to a lane, and only the others are summed.
"""

import math
from typing import NamedTuple

from ennui_kernels.arrays import Integers
from ennui_kernels.bandit.equations import TAIL_SDS
from ennui_kernels.compiler import helper, subroutine
from ennui_kernels.simd import (
    LANES,
    Vector,
    cos_and_sin,
    exp_and_expm1,
    first_at_least,
    fma,
    if_less,
    rolled,
    splat,
    sums_of_lanes,
    with_lane,
)
from ennui_kernels.softmax import SATURATED, sigmoid

_LAST_NODE = 11.0  # where 1 / sinh(π t) is 2e-15
# |φ| / sinh(π t) is under about exp(-(Σ drifts sin² + 2π t) / 2), and negligible from here.
_FADED = 76.0
_HALF_SPAN = (LANES - 1) / 2  # the steps from a span's centre to its ends

_BySize = tuple[float, float, float]


class _Wave(NamedTuple):
    """cos and sin of one frequency times a vector of t."""

    cos: Vector
    sin: Vector


_Waves = tuple[_Wave, _Wave, _Wave, _Wave]  # of the three sizes of stride, and of the odds


@subroutine
def _wave(frequency: float, t: Vector) -> _Wave:
    cos, sin = cos_and_sin(frequency * t)
    return _Wave(cos, sin)


@helper
def _waves(odds: float, beta: float, strides: _BySize, drifts: Integers, t: Vector) -> _Waves:
    """Make the waves at a vector of t. That of a size with no drifts is flat."""
    return (
        _wave(beta * strides[0] if drifts[0] else 0.0, t),
        _wave(beta * strides[1] if drifts[1] else 0.0, t),
        _wave(beta * strides[2] if drifts[2] else 0.0, t),
        _wave(odds, t),
    )


@helper
def _rotated(wave: _Wave, by: _Wave, lane: int) -> _Wave:
    cos = by.cos[lane]
    sin = by.sin[lane]
    return _Wave(fma(wave.cos, cos, wave.sin * -sin), fma(wave.sin, cos, wave.cos * sin))


@helper
def _shifted(waves: _Waves, by: _Waves, lane: int) -> _Waves:
    """Add the t of one lane of `by` to every t of `waves`."""
    return (
        _rotated(waves[0], by[0], lane),
        _rotated(waves[1], by[1], lane),
        _rotated(waves[2], by[2], lane),
        _rotated(waves[3], by[3], lane),
    )


@helper
def _fading(waves: _Waves, drifts: Integers) -> Vector:
    """Compute Σ drifts sin², which is at most -2 log |φ|."""
    total = splat(0.0)
    for size in range(3):
        total = fma(drifts[size] * waves[size].sin, waves[size].sin, total)
    return total


@helper
def _top_bit(drifts: Integers) -> int:
    """Find the highest bit that is set in any size's drifts - 1."""
    bit = 1
    while 2 * bit < max(drifts[0], drifts[1], drifts[2]):
        bit *= 2
    return bit


@helper
def _shared_factor(waves: _Waves, drifts: Integers, top_bit: int) -> Vector:
    """Compute what φ and φ' share, Π cos^(drifts - 1). One chain of squarings serves all sizes."""
    product = splat(1.0)
    bit = top_bit
    while bit > 0:
        product = product * product
        for size in range(3):
            if max(drifts[size] - 1, 0) & bit:
                product = product * waves[size].cos
        bit >>= 1
    return product


@helper
def _integrand(t: Vector, waves: _Waves, lead: float, strides: _BySize, drifts: Integers) -> Vector:
    """Compute f(t) / sinh(π t), but for `_shared_factor`."""
    a, b, c, of_odds = waves
    a_slope = drifts[0] * strides[0] * a.sin
    b_slope = drifts[1] * strides[1] * b.sin
    c_slope = drifts[2] * strides[2] * c.sin
    height = a.cos * b.cos * c.cos  # of φ
    slope = fma(a_slope, b.cos * c.cos, a.cos * fma(b_slope, c.cos, b.cos * c_slope))  # of -φ'
    decay, decay_less_1 = exp_and_expm1(-math.pi * t)
    weight = -2.0 * decay / (decay_less_1 * (decay + 1.0))  # 1 / sinh(π t)
    return weight * fma(lead * of_odds.sin, height, of_odds.cos * slope)


@helper
def _sd_and_reach(strides: _BySize, drifts: Integers) -> tuple[float, float]:
    """Find the SD of x, and how far it can go but for a negligible chance."""
    farthest = 0.0
    variance = 0.0
    for size in range(len(strides)):
        farthest += drifts[size] * strides[size]
        variance += drifts[size] * strides[size] ** 2
    sd = math.sqrt(variance)
    return sd, min(farthest, TAIL_SDS * sd)


@helper
def node_count(odds: float, beta: float, strides: _BySize, drifts: Integers) -> float:
    """Count the nodes that the integral needs. They grow with β, unlike the terms of the sum."""
    _, reach = _sd_and_reach(strides, drifts)
    widest_z = abs(odds) + beta * reach
    return _LAST_NODE * (widest_z + SATURATED) / (2 * math.pi)


@subroutine
def gain(odds: float, lead: float, beta: float, strides: _BySize, drifts: Integers) -> float:
    """Compute the gain (Eq. 11)."""
    sd, reach = _sd_and_reach(strides, drifts)
    if beta * reach == 0.0 or abs(odds) > beta * reach + SATURATED:  # no x would move the policy
        return 0.0
    nodes = node_count(odds, beta, strides, drifts)
    step = _LAST_NODE / nodes
    span = LANES * step
    lanes = splat(0.0)  # 0, 1, 2, …
    for lane in range(LANES):
        lanes = with_lane(lanes, lane, lane)
    from_centre = _waves(odds, beta, strides, drifts, step * (lanes - _HALF_SPAN))
    centres = _waves(odds, beta, strides, drifts, span * (lanes + 0.5))
    to_next_centres = _waves(odds, beta, strides, drifts, splat(LANES * span))
    # The square root of `_fading` changes with t no faster than β times the SD of x.
    slack = _HALF_SPAN * step * beta * sd
    top_bit = _top_bit(drifts)

    total = splat(0.0)
    for turn in rolled(math.ceil(nodes / LANES**2)):  # a turn judges LANES spans
        first_t = LANES * span * turn
        starts = first_t + span * lanes
        faded = (math.sqrt(_FADED - 2 * math.pi * first_t) + slack) ** 2
        # A span is still to be summed if its margin is at least 0.
        margin = if_less(starts, _LAST_NODE, faded - _fading(centres, drifts), -1.0)
        lane = first_at_least(margin, 0.0)
        while lane < LANES:
            t = starts[lane] + step * (lanes + 0.5)
            waves = _shifted(from_centre, centres, lane)
            shared = _shared_factor(waves, drifts, top_bit)
            total = fma(shared, _integrand(t, waves, lead, strides, drifts), total)
            margin = with_lane(margin, lane, -1.0)
            lane = first_at_least(margin, 0.0)
        centres = _shifted(centres, to_next_centres, 0)
    _, integral = sums_of_lanes(step * total)
    return float(integral[0] + lead * (0.5 - sigmoid(odds)))
