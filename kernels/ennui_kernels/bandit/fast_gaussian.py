"""`equations.gaussian_gain` for a vector of arms or of trials at once, on the same nodes.

The nodes are evenly spaced, so none needs an exponential of its own: its term follows from its
neighbour's by a multiplication. The sharpness s = β sd decides which rule serves, as it does there.
`fast_gain.covers` and `fast_likelihood.covers` say which runs come here.

Vectors have no unary minus and no `+=`, hence `0.0 - x` and `total = total + x`.
"""

import math

import numpy as np

from ennui_kernels.bandit import equations
from ennui_kernels.bandit.equations import LOGISTIC_STEP, NORMAL_STEP, SHARP
from ennui_kernels.compiler import helper, subroutine
from ennui_kernels.simd import (
    LANES,
    Vector,
    exp_and_expm1,
    fma,
    highest,
    if_less,
    larger,
    rolled,
    smaller,
    splat,
    sqrt,
    with_lane,
)

_PROBIT_SCALE = 1.7  # c in `_sharp_gain`. Any serves, and this one leaves the least to sum
_FARTHEST_SDS = 22.0  # past this, every node's density is under 1e-19
_LOWEST_ODDS = -100.0


def _probit_gap(t: float) -> float:
    """Compute sigmoid(t) - Φ(t / c) from the upper tails, which keeps its digits."""
    return math.erfc(t / _PROBIT_SCALE / math.sqrt(2)) / 2 - 1 / (1 + math.exp(t))


# Both rules are symmetric, so only the nodes from 0 up are kept.
_NORMAL_WEIGHTS = equations.NORMAL_WEIGHTS[equations.NORMAL_NODES >= 0]
_LOGISTIC_WEIGHTS = equations.LOGISTIC_WEIGHTS[equations.LOGISTIC_NODES >= 0]
_LOGISTIC_NODES = equations.LOGISTIC_NODES[equations.LOGISTIC_NODES >= 0]
_PROBIT_GAPS = LOGISTIC_STEP * np.array([_probit_gap(t) for t in _LOGISTIC_NODES])


@helper
def exp(x: Vector) -> Vector:
    """Exponentiate each lane, for |x| < 700."""
    return exp_and_expm1(x)[0]


@helper
def _soft_gain(ratio: Vector, lead: Vector, sd: Vector, sharpness: Vector) -> Vector:
    """Sum the gain over the normal's nodes z, a pair ±z at a time.

    `ratio` is p / (1 - p). At ±z it is multiplied or divided by `growth`, which is exp(s z).
    """
    p = ratio / (1.0 + ratio)
    growth_per_node = exp(NORMAL_STEP * sharpness)
    growth = splat(1.0)
    shift = splat(0.0)  # E[p' - p]
    tilt = splat(0.0)  # E[p' z]
    for turn in rolled(len(_NORMAL_WEIGHTS) - 1):
        node = turn + 1  # node 0 adds nothing
        weight = _NORMAL_WEIGHTS[node]
        growth = growth * growth_per_node
        # One division serves both probabilities.
        total_above = fma(ratio, growth, 1.0)
        total_below = growth + ratio
        scale = ratio / (total_above * total_below)
        p_above = scale * growth * total_below
        p_below = scale * total_above
        shift = fma(weight, (p_above - p) + (p_below - p), shift)
        tilt = fma(weight * NORMAL_STEP * node, p_above - p_below, tilt)
    return lead * shift + sd * tilt


@helper
def _sharp_gain(odds: Vector, p: Vector, lead: Vector, sd: Vector, sharpness: Vector) -> Vector:
    """Sum the gain over the logistic's nodes t, a pair ±t at a time.

    E[p'] is Φ(odds / √(s² + c²)), plus the expectation of sigmoid(t) - Φ(t / c). That gap vanishes
    in both tails, so its sum needs only the normal density at each node. The ratios of successive
    densities form a geometric series.
    """
    z = smaller((0.0 - odds) / sharpness, _FARTHEST_SDS)  # of node 0
    z_step = LOGISTIC_STEP / sharpness
    density_above = exp(-0.5 * z * z) / math.sqrt(2 * math.pi)
    density_below = density_above
    ratio_above = exp(0.0 - z_step * (z + 0.5 * z_step))
    ratio_below = exp(z_step * (z - 0.5 * z_step))
    narrowing = ratio_above * ratio_below

    density = _LOGISTIC_WEIGHTS[0] * density_above
    gap = splat(0.0)
    for turn in rolled(len(_LOGISTIC_WEIGHTS) - 1):
        node = turn + 1
        density_above = density_above * ratio_above
        density_below = density_below * ratio_below
        ratio_above = ratio_above * narrowing
        ratio_below = ratio_below * narrowing
        density = fma(_LOGISTIC_WEIGHTS[node], density_above + density_below, density)
        gap = fma(_PROBIT_GAPS[node], density_above - density_below, gap)

    distance = (0.0 - odds) / sqrt(2.0 * fma(sharpness, sharpness, _PROBIT_SCALE**2))
    probit = splat(0.0)
    for lane in range(LANES):
        probit = with_lane(probit, lane, math.erfc(distance[lane]) / 2)
    return sd * density + lead * (probit + gap / sharpness - p)


@subroutine
def gains(odds: Vector, lead: Vector, beta: Vector, sd: Vector) -> Vector:
    """Compute the gain (Eq. 11) in each lane, from the log odds and the lead.

    A rule is summed only if some lane needs it.
    """
    # Take the signs that make p at most a half.
    lead = if_less(0.0, odds, 0.0 - lead, lead)
    odds = 0.0 - abs(odds)
    ratio = exp(larger(odds, _LOWEST_ODDS))
    sharpness = beta * sd

    found = splat(0.0)
    where_soft = if_less(sharpness, SHARP, sharpness, 0.0)  # the sharpness there, and 0 elsewhere
    if highest(where_soft) > 0.0:
        soft = _soft_gain(ratio, lead, sd, where_soft)
        found = if_less(0.0, where_soft, soft, 0.0)
    if highest(sharpness) >= SHARP:
        p = ratio / (1.0 + ratio)
        sharp = _sharp_gain(odds, p, lead, sd, larger(sharpness, SHARP))
        found = if_less(sharpness, SHARP, found, sharp)
    return found
