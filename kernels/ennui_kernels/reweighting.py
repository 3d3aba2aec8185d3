"""One person's posterior draws, reweighted from the prior that they had to each of many others.

If θ_1 … θ_M are draws under the prior ρ, then the person's evidence under a normal prior N is
their evidence under ρ, times the mean of N(θ_m) / ρ(θ_m). A hierarchical fit needs that mean for
every person at every draw of the group's parameters, so the draws θ go a vector at a time.
"""

import math
from typing import NamedTuple

from ennui_kernels.arrays import Floats, Integers
from ennui_kernels.compiler import helper, kernel
from ennui_kernels.simd import (
    LANES,
    Vector,
    Vectors,
    exp_and_expm1,
    fma,
    highest,
    larger,
    rolled,
    splat,
)

_LOWEST_LOG = -700.0  # that `exp_and_expm1` takes


class Draws(NamedTuple):
    """A person's draws, which fill whole vectors."""

    coefficients: Vectors  # θ, by vector of draws and coordinate
    log_prior: Vectors  # log ρ(θ)
    weights: Vectors  # room for the ratios
    curvatures: Floats  # room for a number for each coordinate


@helper
def _set_weights(draws: Draws, mean: Floats, sd: Floats) -> tuple[Vector, float]:
    """Set the weights in proportion to N(θ) / ρ(θ). Give each lane's sum, and their unit's log."""
    weights = draws.weights
    curvatures = draws.curvatures
    log_normaliser = 0.0
    for axis in rolled(len(mean)):
        curvatures[axis] = -0.5 / sd[axis] ** 2
        log_normaliser -= math.log(sd[axis] * math.sqrt(2 * math.pi))

    tops = splat(-math.inf)
    for block in rolled(len(weights)):
        log_weight = 0.0 - draws.log_prior[block]
        coefficients = draws.coefficients[block]
        for axis in rolled(len(mean)):
            distance = coefficients[axis] - mean[axis]
            log_weight = fma(curvatures[axis] * distance, distance, log_weight)
        weights[block] = log_weight
        tops = larger(tops, log_weight)

    top = highest(tops)
    sums = splat(0.0)
    for block in rolled(len(weights)):
        weight, _ = exp_and_expm1(larger(weights[block] - top, _LOWEST_LOG))
        weights[block] = weight
        sums = sums + weight
    return sums, top + log_normaliser


@helper
def _total(sums: Vector) -> float:
    total = 0.0
    for lane in range(LANES):
        total += sums[lane]
    return total


@kernel
def log_mean_ratios(draws: Draws, means: Floats, sds: Floats, out: Floats) -> None:
    """Fill `out` with the log of the mean ratio, for the normal prior in each row of `means`."""
    count = LANES * len(draws.weights)
    for row in range(len(means)):
        sums, log_unit = _set_weights(draws, means[row], sds[row])
        out[row] = log_unit + math.log(_total(sums) / count)


@kernel
def pick_draws(
    draws: Draws, means: Floats, sds: Floats, uniforms: Floats, picks: Integers, use: Vectors
) -> None:
    """Pick one draw under each normal prior, by its weight. Add each draw's chance to `use`."""
    weights = draws.weights
    for row in range(len(means)):
        sums, _ = _set_weights(draws, means[row], sds[row])
        total = _total(sums)
        share = 1.0 / total
        for block in rolled(len(weights)):
            use[block] = fma(weights[block], share, use[block])

        # The lane is picked first, and then one of its draws.
        left = uniforms[row] * total
        pick = 0
        while pick < LANES - 1 and left >= sums[pick]:
            left -= sums[pick]
            pick += 1
        while pick + LANES < LANES * len(weights) and left >= weights.flat[pick]:
            left -= weights.flat[pick]
            pick += LANES
        picks[row] = pick
