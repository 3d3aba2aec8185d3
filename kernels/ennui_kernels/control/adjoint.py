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
from ennui_kernels.control.flow import (
    Dynamics,
    Objective,
    Work,
    advance,
    redo_stages,
    set_gains,
    spread_into,
    stage_loss,
    substep_length,
)
from ennui_kernels.control.products import Shape, dot, residual, spread, weight_count
from ennui_kernels.simd import Vector, Vectors, fma, larger, rolled, smaller, splat, sqrt, vectors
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
    lifted: Vectors  # two rows, which the stages take in turn
    adjoint: Vectors
    carried: Vectors  # the adjoint at the substep's start, as it builds up
    seed: Vectors
    past_pull: Vectors  # the unmodulated past tasks' share of ∂V/∂W
    gradient: Vectors
    echo: Vectors
    spare: Vectors


def new_sweep(shape: Shape, substeps: int) -> Sweep:
    count, maps = weight_count(shape), vectors(2, shape.outputs * shape.inputs)
    return Sweep(vectors(substeps + 1, count), vectors(2, count), *vectors(5, count), *maps)


class _Stage(NamedTuple):
    """What turns a stage's `back` into the cotangent of the stage before."""

    sweep: Sweep
    factor: Vectors
    weights: Vectors
    pull: Vectors
    so_far: Vectors
    total: Vectors
    earlier_weights: Vectors
    earlier_gained: Vectors
    earlier_lifted: Vectors
    decay: Vector
    penalty: Vector  # the stage's weight on weight decay's part of the losses
    stride: Vector
    look: Vector


@helper
def _hand_back(stage: _Stage, i: int, back: Vector) -> None:
    sweep = stage.sweep
    seed, weight, factor = sweep.seed[i], stage.weights[i], stage.factor[i]
    shrinking = fma(0.0 - stage.decay, fma(stage.penalty, weight, seed), sweep.past_pull[i])
    to_weight = fma(back, factor, shrinking)
    sweep.gradient[i] = fma(back, weight, fma(seed, stage.pull[i], sweep.gradient[i]))
    seed = fma(stage.look, to_weight, stage.stride * sweep.adjoint[i])
    stage.total[i], sweep.seed[i] = stage.so_far[i] + to_weight, seed
    stage.earlier_lifted[i] = seed * factor
    stage.earlier_gained[i] = stage.earlier_weights[i] * factor


@helper
def _retreat(
    dynamics: Dynamics, objective: Objective, work: Work, sweep: Sweep, span: Vector
) -> Vector:
    """Carry the adjoint back through the substep in `work`. Gives the V that it loses."""
    (reach, share), shape, h = dynamics.integrator, dynamics.shape, substep_length(dynamics)
    last, lost = len(share) - 1, splat(0.0)
    for i in rolled(len(work.factor)):
        seed = h * share[last] * sweep.adjoint[i]
        sweep.seed[i], sweep.lifted[last & 1][i] = seed, seed * work.factor[i]
    for n in range(last, -1, -1):
        gained, lifted, error, echo = (
            work.gained[n & 1],
            sweep.lifted[n & 1],
            work.error[n],
            sweep.echo,
        )
        weight, earlier = span * share[n], max(n - 1, 0)
        present, past = weight * objective.present_reward[0], weight * objective.past_reward[0]
        lost = fma(weight, stage_loss(dynamics, objective, work, n), lost)
        crossed = (lifted, gained), (gained, lifted)
        residual(echo, sweep.spare, crossed, dynamics.task.sigma_x, error, present, shape)
        if objective.past_modulated:
            for i in rolled(len(echo)):
                echo[i] = fma(past, work.past_error[i], echo[i])
        else:
            spread_into(sweep.past_pull, past, work.weights[n], work.past_error, shape)
        stage = _Stage(
            sweep, work.factor, work.weights[n], work.pull[n],
            sweep.adjoint if n == last else sweep.carried, sweep.carried if n else sweep.adjoint,
            work.weights[earlier], work.gained[~n & 1], sweep.lifted[~n & 1],
            dynamics.weight_decay[0], present + past, h * share[earlier], h * reach[n],
        )  # fmt: skip
        terms, flipped = ((gained, echo), (lifted, error)), ((echo, gained), (error, lifted))
        spread(_hand_back, stage, terms, flipped, shape)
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
                redo_stages(dynamics, work, path[point])
                value = value - _retreat(dynamics, objective, work, sweep, span / substeps)
            _climb(search, step, sweep.gradient, dynamics.dt[0], iteration)
        search.values[iteration] = value
