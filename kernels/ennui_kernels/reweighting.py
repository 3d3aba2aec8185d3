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
    larger,
    rolled,
    splat,
)

_LOWEST_LOG = -700.0  # that `exp_and_expm1` takes
_LOWERING = 600.0
_MOST_LOWERINGS = 20  # so a log ratio under -12,000 is given as about that


class Draws(NamedTuple):
    """A person's draws, which fill whole vectors."""

    coefficients: Vectors  # θ, by vector of draws and coordinate
    log_prior: Vectors  # log ρ(θ)
    lowest_log_prior: float
    weights: Vectors  # room for the ratios
    curvatures: Floats  # room for a number for each coordinate


@helper
def _set_weights(draws: Draws, mean: Floats, log_unit: float) -> Vector:
    """Set each weight to exp(Σ curvature × (θ - mean)²) / ρ(θ) in this unit. Sum each lane's."""
    sums = splat(0.0)
    for block in rolled(len(draws.weights)):
        log_weight = -log_unit - draws.log_prior[block]
        coefficients = draws.coefficients[block]
        for axis in rolled(len(mean)):
            distance = coefficients[axis] - mean[axis]
            log_weight = fma(draws.curvatures[axis] * distance, distance, log_weight)
        weight, _ = exp_and_expm1(larger(log_weight, _LOWEST_LOG))
        draws.weights[block] = weight
        sums = sums + weight
    return sums


@helper
def _total(sums: Vector) -> float:
    total = 0.0
    for lane in range(LANES):
        total += sums[lane]
    return total


@helper
def _weigh(draws: Draws, mean: Floats, sd: Floats) -> tuple[Vector, float]:
    """Set the weights in proportion to N(θ) / ρ(θ). Give each lane's sum, and their unit's log."""
    log_normaliser = 0.0
    for axis in rolled(len(mean)):
        draws.curvatures[axis] = -0.5 / sd[axis] ** 2
        log_normaliser -= math.log(sd[axis] * math.sqrt(2 * math.pi))

    # No weight exceeds the first unit. It is lowered if the normal lies far from every draw.
    log_unit = -draws.lowest_log_prior
    sums = _set_weights(draws, mean, log_unit)
    for _ in range(_MOST_LOWERINGS):
        if _total(sums) > math.exp(-_LOWERING):
            break
        log_unit -= _LOWERING
        sums = _set_weights(draws, mean, log_unit)
    return sums, log_unit + log_normaliser


@kernel
def log_mean_ratios(draws: Draws, means: Floats, sds: Floats, out: Floats) -> None:
    """Fill `out` with the log of the mean ratio, for the normal prior in each row of `means`."""
    count = LANES * len(draws.weights)
    for row in range(len(means)):
        sums, log_unit = _weigh(draws, means[row], sds[row])
        out[row] = log_unit + math.log(_total(sums) / count)


@kernel
def pick_draws(
    draws: Draws, means: Floats, sds: Floats, uniforms: Floats, picks: Integers, use: Vectors
) -> None:
    """Pick one draw under each normal prior, by its weight. Add each draw's chance to `use`."""
    weights = draws.weights
    for row in range(len(means)):
        sums, _ = _weigh(draws, means[row], sds[row])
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
