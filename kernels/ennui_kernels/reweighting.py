"""One person's posterior draws, reweighted from the prior that they had to each of many others.

If θ_1 … θ_M are draws under the prior ρ, then the person's evidence under a normal prior N is
their evidence under ρ, times the mean of N(θ_m) / ρ(θ_m). A hierarchical fit needs that mean for
every person at every draw of the group's parameters, so the draws θ go a vector at a time.
"""

import math
from typing import NamedTuple

from ennui_kernels.arrays import Floats, Integers
from ennui_kernels.compiler import helper, kernel
from ennui_kernels.simd import LANES, Vectors, exp_and_expm1, fma, highest, larger, rolled, splat

_LOWEST_LOG = -700.0  # that `exp_and_expm1` takes


class Draws(NamedTuple):
    """A person's draws, which fill whole vectors."""

    coefficients: Vectors  # θ, with a row for each of its coordinates
    log_prior: Vectors  # log ρ(θ)
    weights: Vectors  # room for the ratios


@helper
def _set_weights(draws: Draws, mean: Floats, sd: Floats) -> tuple[float, float]:
    """Set the weights in proportion to N(θ) / ρ(θ). Give their sum, and the log of their unit."""
    weights = draws.weights
    for block in rolled(len(weights)):
        weights[block] = 0.0 - draws.log_prior[block]
    log_normaliser = 0.0
    for axis in range(len(mean)):
        coefficients = draws.coefficients[axis]
        centre = mean[axis]
        curvature = -0.5 / sd[axis] ** 2
        log_normaliser -= math.log(sd[axis] * math.sqrt(2 * math.pi))
        for block in rolled(len(weights)):
            distance = coefficients[block] - centre
            weights[block] = fma(curvature * distance, distance, weights[block])

    tops = splat(-math.inf)
    for block in rolled(len(weights)):
        tops = larger(tops, weights[block])
    top = highest(tops)
    sums = splat(0.0)
    for block in rolled(len(weights)):
        weight, _ = exp_and_expm1(larger(weights[block] - top, _LOWEST_LOG))
        weights[block] = weight
        sums = sums + weight
    total = 0.0
    for lane in range(LANES):
        total += sums[lane]
    return total, top + log_normaliser


@kernel
def log_mean_ratios(draws: Draws, means: Floats, sds: Floats, out: Floats) -> None:
    """Fill `out` with the log of the mean ratio, for the normal prior in each row of `means`."""
    count = LANES * len(draws.weights)
    for row in range(len(means)):
        total, log_unit = _set_weights(draws, means[row], sds[row])
        out[row] = log_unit + math.log(total / count)


@kernel
def pick_draws(
    draws: Draws, means: Floats, sds: Floats, uniforms: Floats, picks: Integers, use: Vectors
) -> None:
    """Pick one draw under each normal prior, by its weight. Add each draw's chance to `use`."""
    weights = draws.weights
    last = LANES * len(weights) - 1
    for row in range(len(means)):
        total, _ = _set_weights(draws, means[row], sds[row])
        for block in rolled(len(weights)):
            use[block] = fma(weights[block], 1.0 / total, use[block])
        left = uniforms[row] * total
        pick = 0
        while pick < last and left >= weights.flat[pick]:
            left -= weights.flat[pick]
            pick += 1
        picks[row] = pick
