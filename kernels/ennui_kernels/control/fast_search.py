"""The search for G: `drivers.gradient` again and again, fused, in either precision.

A product hands each entry on while it is still in a register, so the elementwise parts of the
equations, of their adjoint and of the Runge-Kutta rule happen there. A step's G climbs as soon as
its gradient is known, while it is still in cache: no earlier step's gradient depends on it.
"""

from typing import NamedTuple

from ennui_kernels.arrays import Integers
from ennui_kernels.compiler import helper, kernel, subroutine
from ennui_kernels.control.adjoint import to_gain, to_weight
from ennui_kernels.control.equations import (
    Prediction,
    find_error,
    modulation,
    weight_flow,
    weighted_loss,
)
from ennui_kernels.control.optimisers import Search, climb
from ennui_kernels.control.problem import Problem, StepConstants, constants_at
from ennui_kernels.control.products import (
    add_scaled,
    backpropagate,
    backpropagate_into,
    dot,
    fill,
    residual,
)
from ennui_kernels.simd import (
    Vector,
    Vectors,
    flush_subnormals,
    fma,
    restore_subnormals,
    rolled,
    splat_like,
    vectors_like,
)
from ennui_kernels.stopping import stopped


class StageValues(NamedTuple):
    """One substep's intermediate values. The first four have a row a stage."""

    weights: Vectors
    pull: Vectors
    mapping: Vectors
    error: Vectors
    gained: Vectors  # two rows, which the stages take in turn
    factor: Vectors  # 1 + G
    others: Prediction


class StageAdjoints(NamedTuple):
    """The cotangents of `adjoint.py`."""

    to_pull: Vectors  # two rows, which the stages take in turn
    to_slope: Vectors
    to_fit: Prediction
    from_others: Vectors
    adjoint: Vectors
    carried: Vectors  # the adjoint at the substep's start, as it builds up
    gradient: Vectors


class _Forward(NamedTuple):
    """What turns a stage's pull into the next stage's weights."""

    start: Vectors
    factor: Vectors
    weights: Vectors
    ahead: Vectors
    ahead_gained: Vectors
    decay: Vector
    reach: Vector


@helper
def _step_ahead(stage: _Forward, i: int, pull: Vector) -> Vector:
    factor = stage.factor[i]
    slope = weight_flow(pull, factor, stage.weights[i], stage.decay)
    weight = fma(stage.reach, slope, stage.start[i])
    stage.ahead[i], stage.ahead_gained[i] = weight, weight * factor
    return slope


@helper
def _add_slope(context: tuple[_Forward, Vectors, Vectors, Vector], i: int, pull: Vector) -> None:
    stage, end, so_far, share = context
    end[i] = fma(share, _step_ahead(stage, i, pull), so_far[i])


@helper
def _keep_pull(context: tuple[_Forward, Vectors], i: int, pull: Vector) -> None:
    _step_ahead(context[0], i, pull)
    context[1][i] = pull


@subroutine
def _forward_substep(
    setting: StepConstants, work: StageValues, start: Vectors, end: Vectors
) -> None:
    """One substep, from `start` to `end`. The stages share rows, which stay in cache."""
    (reach, share), h = setting.integrator, setting.h
    weights, fit = work.weights[0], Prediction(work.mapping[0], work.error[0])
    for i in rolled(len(start)):
        work.gained[0][i] = start[i] * work.factor[i]
    for n in rolled(len(share)):
        gained = work.gained[n & 1]
        find_error(fit, gained, setting.learned, setting.shape)
        stage = _Forward(
            start,
            work.factor,
            weights if n else start,
            weights,
            work.gained[~n & 1],
            setting.weight_decay,
            h * reach[min(n + 1, len(share) - 1)],
        )
        context = stage, end, end if n else start, h * share[n]
        backpropagate(
            _add_slope, context, ((gained, fit.error),), ((fit.error, gained),), setting.shape
        )


@subroutine
def _redo_stages(setting: StepConstants, work: StageValues, start: Vectors) -> None:
    """Leave each stage of the substep from `start` in its own row of `work`."""
    reach, shape = setting.integrator.reach, setting.shape
    for i in rolled(len(start)):
        work.weights[0][i], work.gained[0][i] = start[i], start[i] * work.factor[i]
    for n in rolled(len(reach)):
        gained, error, pull = work.gained[n & 1], work.error[n], work.pull[n]
        find_error(Prediction(work.mapping[n], error), gained, setting.learned, shape)
        if n + 1 == len(reach):
            backpropagate_into(pull, splat_like(pull, 1.0), gained, error, shape)
            break
        stage = _Forward(
            start,
            work.factor,
            work.weights[n],
            work.weights[n + 1],
            work.gained[~n & 1],
            setting.weight_decay,
            setting.h * reach[n + 1],
        )
        backpropagate(_keep_pull, (stage, pull), ((gained, error),), ((error, gained),), shape)


class _Backward(NamedTuple):
    """What turns a stage's ∂V/∂U into the cotangents of the stage before."""

    sweep: StageAdjoints
    factor: Vectors
    weights: Vectors
    pull: Vectors
    so_far: Vectors
    total: Vectors
    earlier_weights: Vectors
    earlier_gained: Vectors
    earlier_to_pull: Vectors
    decay: Vector
    stake: Vector  # V's, in all the stage's losses
    earlier_share: Vector
    reach: Vector


@helper
def _step_back(stage: _Backward, i: int, to_gained: Vector) -> None:
    sweep = stage.sweep
    to_slope, weight, factor = sweep.to_slope[i], stage.weights[i], stage.factor[i]
    own, others = stage.stake * weight, sweep.from_others[i]
    change = to_weight(to_gained, to_slope, factor, stage.decay, own, others)
    sweep.gradient[i] = sweep.gradient[i] + to_gain(to_gained, to_slope, weight, stage.pull[i])
    to_slope = fma(stage.reach, change, stage.earlier_share * sweep.adjoint[i])
    stage.total[i], sweep.to_slope[i] = stage.so_far[i] + change, to_slope
    stage.earlier_to_pull[i] = to_slope * factor
    stage.earlier_gained[i] = stage.earlier_weights[i] * factor


@helper
def _reverse_substep(
    setting: StepConstants, work: StageValues, sweep: StageAdjoints, span: Vector
) -> Vector:
    """Carry the adjoint back through the substep in `work`. Gives the V that it loses."""
    (reach, share), shape, h = setting.integrator, setting.shape, setting.h
    last, lost, to_fit = len(share) - 1, splat_like(work.factor, 0.0), sweep.to_fit
    for i in rolled(len(work.factor)):
        to_slope = h * share[last] * sweep.adjoint[i]
        sweep.to_slope[i], sweep.to_pull[last & 1][i] = to_slope, to_slope * work.factor[i]
    for n in range(last, -1, -1):
        weights, gained, to_pull = work.weights[n], work.gained[n & 1], sweep.to_pull[n & 1]
        error, duration, earlier = work.error[n], span * share[n], max(n - 1, 0)
        learned, others = duration * setting.learned_reward, duration * setting.others_reward
        rate = weighted_loss(
            setting, weights, gained, Prediction(work.mapping[n], error), work.others
        )
        lost = fma(duration, rate, lost)
        crossed = (to_pull, gained), (gained, to_pull)
        residual(to_fit.error, to_fit.mapping, crossed, setting.learned, error, learned, shape)
        if setting.others_modulated:
            add_scaled(to_fit.error, to_fit.error, others, work.others.error)
        else:
            backpropagate_into(sweep.from_others, others, weights, work.others.error, shape)
        stage = _Backward(
            sweep,
            work.factor,
            weights,
            work.pull[n],
            sweep.adjoint if n == last else sweep.carried,
            sweep.carried if n else sweep.adjoint,
            work.weights[earlier],
            work.gained[~n & 1],
            sweep.to_pull[~n & 1],
            setting.weight_decay,
            learned + others,
            h * share[earlier],
            h * reach[n],
        )
        terms = (gained, to_fit.error), (to_pull, error)
        flipped = (to_fit.error, gained), (error, to_pull)
        backpropagate(_step_back, stage, terms, flipped, shape)
    return lost


@helper
def _set_gains(work: StageValues, gains: Vectors) -> None:
    for i in rolled(len(gains)):
        work.factor[i] = modulation(gains[i])


@helper
def _iterate(
    problem: Problem,
    search: Search,
    path: Vectors,
    work: StageValues,
    sweep: StageAdjoints,
    iteration: int,
) -> None:
    steps, substeps = len(search.gains), problem.substeps
    for step in rolled(steps):
        setting = constants_at(problem, step)
        _set_gains(work, search.gains[step])
        for point in range(step * substeps, (step + 1) * substeps):
            _forward_substep(setting, work, path[point], path[point + 1])

    value = splat_like(path, 0.0)
    fill(sweep.adjoint, 0.0)
    for step in range(steps - 1, -1, -1):
        setting, gains = constants_at(problem, step), search.gains[step]
        span = problem.discount[step] * problem.dt[0]
        cost = span * problem.control_cost[0]
        value = value - cost * dot(gains, gains)
        _set_gains(work, gains)
        for i in rolled(len(gains)):
            sweep.gradient[i] = -2.0 * cost * gains[i]
        for point in range((step + 1) * substeps - 1, step * substeps - 1, -1):
            _redo_stages(setting, work, path[point])
            value = value - _reverse_substep(setting, work, sweep, span / substeps)
        if problem.controlled[problem.phase_of_step[step]]:
            climb(search, step, sweep.gradient, problem.dt[0], iteration)
    search.values[iteration] = value


@kernel
def _search(
    problem: Problem,
    search: Search,
    path: Vectors,
    work: StageValues,
    sweep: StageAdjoints,
    stop: Integers,
) -> None:
    before = flush_subnormals()
    for iteration in rolled(len(search.values)):
        if stopped(stop):
            break
        _iterate(problem, search, path, work, sweep, iteration)
    restore_subnormals(before)


def optimise(problem: Problem, start: Vectors, search: Search, stop: Integers) -> None:
    """Improve `search.gains` in place, once for each entry of `search.values`."""
    count, entries = len(start), problem.shape.outputs * problem.shape.inputs
    stages = len(problem.integrator.share)
    path = vectors_like(start, len(search.gains) * problem.substeps + 1, count)
    path[0] = start
    weights, pull = vectors_like(start, 2, stages, count)
    mapping, error = vectors_like(start, 2, stages, entries)
    gained, to_pull = vectors_like(start, 2, 2, count)
    others, to_fit = (Prediction(*pair) for pair in vectors_like(start, 2, 2, entries))
    factor, to_slope, from_others, adjoint, carried, gradient = vectors_like(start, 6, count)
    work = StageValues(weights, pull, mapping, error, gained, factor, others)
    sweep = StageAdjoints(to_pull, to_slope, to_fit, from_others, adjoint, carried, gradient)
    _search(problem, search, path, work, sweep, stop)
