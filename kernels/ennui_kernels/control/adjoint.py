"""The exact gradient of the integrated V in G, and the optimisers that climb it.

The forward sweep keeps the weights at each substep. The backward sweep redoes a substep's stages
and carries a = ∂V/∂W through them. If s is the cotangent of a stage's slope and L = s ∘ (1 + G),
the cotangent of its gained weights U is

    back = spread(η E - (L2 U1 + U2 L1) Σx, U) + spread(E, L),

with η the stage's weight on the present loss. Then ∂V/∂W gains back ∘ (1 + G) - λ s, and ∂V/∂G
gains back ∘ W + s ∘ pull. A step's G is updated as soon as its gradient is known, while it is
still in cache: no earlier step's gradient depends on the new value.
"""

import math
from typing import NamedTuple

from ennui_kernels.arrays import Integers
from ennui_kernels.compiler import helper, kernel
from ennui_kernels.control.algebra import Shape, compose, correlate, dot, spread, weight_count
from ennui_kernels.control.flow import Dynamics, Objective, Work, advance, set_gains, stage_loss
from ennui_kernels.simd import Vector, Vectors, fma, rolled, larger, smaller, splat, sqrt, vectors
from ennui_kernels.stopping import stopped

OPTIMIZERS = ("adam", "ascent")
ADAM, ASCENT, GRADIENT_ONLY = range(3)
_MEMORY, _EPSILON = 0.9, 1e-8  # Adam's β1 = β2, and its ε


class Search(NamedTuple):
    optimizer: int
    step_size: Vectors  # these two hold one vector each
    gain_bound: Vectors
    gains: Vectors
    momentum: Vectors  # under GRADIENT_ONLY, the gradient
    power: Vectors
    values: Vectors  # V before each iteration


class Sweep(NamedTuple):
    path: Vectors  # the weights at each substep; the first is given
    adjoint: Vectors
    carried: Vectors  # the adjoint at the substep's start, as it builds up
    seed: Vectors
    lifted: Vectors
    back: Vectors
    past_pull: Vectors
    gradient: Vectors
    echo: Vectors
    spare: Vectors


def new_sweep(shape: Shape, substeps: int) -> Sweep:
    weights = weight_count(shape)
    maps = vectors(2, shape.outputs * shape.inputs)
    return Sweep(vectors(substeps + 1, weights), *vectors(7, weights), *maps)


@helper
def _pull_back(
    dynamics: Dynamics, objective: Objective, work: Work, sweep: Sweep, stage: int, weight: Vector
) -> None:
    """Fill `back`, and `past_pull` with the past tasks' pull on unmodulated weights."""
    shape, gained, error = dynamics.shape, work.gained[stage], work.error[stage]
    present, past = weight * objective.present_reward[0], weight * objective.past_reward[0]
    compose(sweep.echo, False, sweep.lifted, gained, shape)
    compose(sweep.echo, True, gained, sweep.lifted, shape)
    echo = correlate(sweep.spare, sweep.echo, dynamics.task.sigma_x, shape)
    for i in rolled(len(error)):
        sweep.echo[i] = present * error[i] - echo[i]
        work.past_error[i] = past * work.past_error[i]
    if objective.past_modulated:
        for i in rolled(len(error)):
            sweep.echo[i] = sweep.echo[i] + work.past_error[i]
    else:
        spread(sweep.past_pull, False, work.past_error, work.weights[stage], shape)
    spread(sweep.back, False, sweep.echo, gained, shape)
    spread(sweep.back, True, error, sweep.lifted, shape)


@helper
def _retreat(
    dynamics: Dynamics, objective: Objective, work: Work, sweep: Sweep, span: Vector
) -> Vector:
    """Carry the adjoint back through the substep in `work`. Gives the V that it loses."""
    reach, share = dynamics.integrator
    factor, decay, last = work.factor, dynamics.weight_decay[0], len(share) - 1
    h = dynamics.dt[0] / dynamics.tau_w[0] / dynamics.substeps
    rewards, lost = objective.present_reward[0] + objective.past_reward[0], splat(0.0)
    for i in rolled(len(factor)):
        seed = h * share[last] * sweep.adjoint[i]
        sweep.seed[i], sweep.lifted[i] = seed, seed * factor[i]
    for stage in range(last, -1, -1):
        weight = span * share[stage]
        lost = fma(weight, stage_loss(dynamics, objective, work, stage), lost)
        _pull_back(dynamics, objective, work, sweep, stage, weight)
        weights, pull, penalty = work.weights[stage], work.pull[stage], weight * rewards
        so_far = sweep.adjoint if stage == last else sweep.carried
        out = sweep.carried if stage else sweep.adjoint
        stride, look = h * share[max(stage - 1, 0)], h * reach[stage]
        for i in rolled(len(factor)):
            back, seed, w, lift = sweep.back[i], sweep.seed[i], weights[i], factor[i]
            to_weight = fma(back, lift, fma(0.0 - decay, fma(penalty, w, seed), sweep.past_pull[i]))
            sweep.gradient[i] = fma(back, w, fma(seed, pull[i], sweep.gradient[i]))
            seed = fma(look, to_weight, stride * sweep.adjoint[i])
            out[i], sweep.seed[i], sweep.lifted[i] = so_far[i] + to_weight, seed, seed * lift
    return lost


@helper
def _clip(gain: Vector, bound: Vector) -> Vector:
    return smaller(bound, larger(0.0 - bound, gain))  # in this order a NaN stays a NaN


@helper
def _climb(search: Search, step: int, gradient: Vectors, dt: Vector, iteration: int) -> None:
    gains, bound = search.gains[step], search.gain_bound[0]
    if search.optimizer == ADAM:
        momentum, power = search.momentum[step], search.power[step]
        unbias = 1.0 / (1.0 - _MEMORY ** (iteration + 1.0))
        schedule = (1.0 + math.cos(math.pi * iteration / len(search.values))) / 2
        rate = search.step_size[0] * (schedule * unbias)
        for i in rolled(len(gains)):
            slope = gradient[i]
            mean = fma(_MEMORY, momentum[i], (1.0 - _MEMORY) * slope)
            square = fma(_MEMORY, power[i], (1.0 - _MEMORY) * slope * slope)
            momentum[i], power[i] = mean, square
            gains[i] = _clip(fma(rate, mean / (sqrt(unbias * square) + _EPSILON), gains[i]), bound)
    elif search.optimizer == ASCENT:
        rate = search.step_size[0] / dt
        for i in rolled(len(gains)):
            gains[i] = _clip(fma(rate, gradient[i], gains[i]), bound)
    else:
        for i in rolled(len(gains)):
            search.momentum[step][i] = gradient[i]


@kernel
def optimise(
    dynamics: Dynamics, objective: Objective, search: Search, work: Work, sweep: Sweep,
    stop: Integers,
) -> None:  # fmt: skip
    """Improve `search.gains` in place, once for each entry of `search.values`."""
    steps, substeps, path = len(search.gains), dynamics.substeps, sweep.path
    for iteration in rolled(len(search.values)):
        for step in rolled(steps):
            if stopped(stop):
                return
            set_gains(work, search.gains[step])
            for point in range(step * substeps, (step + 1) * substeps):
                advance(dynamics, work, path[point], path[point + 1])

        value = splat(0.0)
        for i in rolled(len(sweep.adjoint)):
            sweep.adjoint[i] = 0.0
        for step in range(steps - 1, -1, -1):
            if stopped(stop):
                return
            gains, span = search.gains[step], objective.discount[step] * dynamics.dt[0]
            cost = span * objective.control_cost[0]
            value = value - cost * dot(gains, gains)
            set_gains(work, gains)
            for i in rolled(len(gains)):
                sweep.gradient[i] = -2.0 * cost * gains[i]
            for point in range((step + 1) * substeps - 1, step * substeps - 1, -1):
                advance(dynamics, work, path[point], sweep.back)
                value = value - _retreat(dynamics, objective, work, sweep, span / substeps)
            _climb(search, step, sweep.gradient, dynamics.dt[0], iteration)
        search.values[iteration] = value
