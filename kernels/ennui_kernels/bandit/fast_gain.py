"""`equations.gaussian_gain` for a vector of arms or trials at once, on the same nodes.

The nodes are evenly spaced, so no node needs an exponential of its own. Where the softmax is soft,
the odds at the nodes ±n are the present odds times g^±n, with g = exp(β sd step). Where it is
sharp, the normal density at successive nodes has ratios that form a geometric series. The chance of
choosing the arm is there Φ(odds / √(s² + c²)), for s = β sd, plus the expectation of
sigmoid(t) - Φ(t / c), which vanishes in both tails and so needs the density alone.
"""

import math

import numpy as np

from ennui_kernels.arrays import Run
from ennui_kernels.bandit import equations
from ennui_kernels.bandit.agent import Agent, Arms, standing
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

_PROBIT_SCALE = 1.7  # c; any serves, and this one leaves the least to sum
_FARTHEST_SDS = 22.0  # past this, every node's density is under 1e-19
_LOWEST_ODDS = -100.0

# Both rules are symmetric, so only the nodes from 0 up are kept.
_NORMAL_WEIGHTS = equations.NORMAL_WEIGHTS[equations.NORMAL_NODES >= 0]
_LOGISTIC_WEIGHTS = equations.LOGISTIC_WEIGHTS[equations.LOGISTIC_NODES >= 0]
_PROBIT_GAPS = np.array(
    [
        LOGISTIC_STEP * (math.erfc(t / _PROBIT_SCALE / math.sqrt(2)) / 2 - 1 / (1 + math.exp(t)))
        for t in equations.LOGISTIC_NODES[equations.LOGISTIC_NODES >= 0]
    ]
)


@helper
def exp(x: Vector) -> Vector:
    return exp_and_expm1(x)[0]


@helper
def _soft_gain(ratio: Vector, lead: Vector, sd: Vector, sharpness: Vector) -> Vector:
    """`ratio` is the exponential of the log odds."""
    p, step = ratio / (1.0 + ratio), exp(NORMAL_STEP * sharpness)
    growth, shift, tilt = splat(1.0), splat(0.0), splat(0.0)
    for before in rolled(len(_NORMAL_WEIGHTS) - 1):
        growth, weight = growth * step, _NORMAL_WEIGHTS[before + 1]
        above, below = fma(ratio, growth, 1.0), growth + ratio
        scale = ratio / (above * below)
        up, down = scale * growth * below, scale * above
        shift = fma(weight, (up - p) + (down - p), shift)
        tilt = fma(weight * NORMAL_STEP * (before + 1), up - down, tilt)
    return lead * shift + sd * tilt


@helper
def _sharp_gain(odds: Vector, p: Vector, lead: Vector, sd: Vector, sharpness: Vector) -> Vector:
    z, step = smaller((0.0 - odds) / sharpness, _FARTHEST_SDS), LOGISTIC_STEP / sharpness
    above = below = exp(-0.5 * z * z) / math.sqrt(2 * math.pi)
    up, down = exp(0.0 - step * (z + 0.5 * step)), exp(step * (z - 0.5 * step))
    narrowing, density, gap = up * down, _LOGISTIC_WEIGHTS[0] * above, splat(0.0)
    for before in rolled(len(_LOGISTIC_WEIGHTS) - 1):
        above, below = above * up, below * down
        up, down = up * narrowing, down * narrowing
        density = fma(_LOGISTIC_WEIGHTS[before + 1], above + below, density)
        gap = fma(_PROBIT_GAPS[before + 1], above - below, gap)
    probit = (0.0 - odds) / sqrt(2.0 * fma(sharpness, sharpness, _PROBIT_SCALE**2))
    for lane in range(LANES):
        probit = with_lane(probit, lane, math.erfc(probit[lane]) / 2)
    return sd * density + lead * (probit + gap / sharpness - p)


@subroutine
def gaussian_gains(odds: Vector, lead: Vector, beta: float, sd: Vector) -> Vector:
    sharpness, gains = beta * sd, splat(0.0)
    lead, odds = if_less(0.0, odds, 0.0 - lead, lead), 0.0 - abs(odds)
    ratio = exp(larger(odds, _LOWEST_ODDS))
    soft = if_less(sharpness, SHARP, sharpness, 0.0)
    if highest(soft) > 0.0:
        gains = if_less(0.0, soft, _soft_gain(ratio, lead, sd, soft), 0.0)
    if highest(sharpness) >= SHARP:
        sharp = _sharp_gain(odds, ratio / (1.0 + ratio), lead, sd, larger(sharpness, SHARP))
        gains = if_less(sharpness, SHARP, gains, sharp)
    return gains


@helper
def find_gaussian_gains(agent: Agent, run: Run, arms: Arms) -> None:
    """`agent.find_gains`, an arm to a lane."""
    for first in range(0, len(agent.mean), LANES):
        count = min(LANES, len(agent.mean) - first)
        odds = leads = sds = splat(0.0)
        for lane in range(count):
            arm = first + lane
            sd = equations.update_sd(agent.variance[arm], arms.noise[arm], run.alpha)
            if sd:
                own_odds, lead = standing(agent, run, arm)
                odds, leads = with_lane(odds, lane, own_odds), with_lane(leads, lane, lead)
                sds = with_lane(sds, lane, sd)
        gains = gaussian_gains(odds, leads, run.beta, sds)
        for lane in range(count):
            agent.gain[first + lane] = gains[lane]
