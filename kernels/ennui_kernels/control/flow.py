"""Learning under gain control, and its value (Li et al., 2024, Eq. 4 and 10 to 12).

With gained weights U = W ∘ (1 + G) and the error E = Σxyᵀ - U2 U1 Σx,

    τw dW1/dt = (U2ᵀ E) ∘ (1 + G1) - λ W1,    τw dW2/dt = (E U1ᵀ) ∘ (1 + G2) - λ W2.

V is integrated on the integrator's own stages, as one more state.
"""

from typing import NamedTuple

import numpy as np

from ennui_kernels.arrays import Floats, Integers
from ennui_kernels.compiler import helper, kernel, subroutine
from ennui_kernels.control.products import (
    Shape,
    copy,
    dot,
    residual,
    spread,
    store_scaled,
    weight_count,
)
from ennui_kernels.simd import Vector, Vectors, fma, rolled, splat, vectors
from ennui_kernels.stopping import stopped


class Integrator(NamedTuple):
    """An explicit Runge-Kutta rule in which each stage looks only at the one before."""

    reach: Floats  # how far along the previous stage's slope a stage lies
    share: Floats  # its weight in the step


INTEGRATORS = {
    "rk4": Integrator(np.array([0, 0.5, 0.5, 1]), np.array([1, 2, 2, 1]) / 6),
    "euler": Integrator(np.zeros(1), np.ones(1)),
}


class Task(NamedTuple):
    sigma_x: Vectors  # empty for white inputs
    sigma_yx: Vectors
    trace_y: Vectors  # one vector


class Dynamics(NamedTuple):
    shape: Shape  # padded
    integrator: Integrator
    substeps: int
    task: Task  # the one being learned
    dt: Vectors  # these three hold one vector each
    tau_w: Vectors
    weight_decay: Vectors


class Objective(NamedTuple):
    past: Task  # the past tasks' mean, weighted by their rewards
    past_modulated: bool
    present_reward: Vectors  # these three hold one vector each
    past_reward: Vectors
    control_cost: Vectors
    discount: Vectors  # at each step


class Work(NamedTuple):
    """One substep's intermediate values. The first four have a row a stage."""

    weights: Vectors
    pull: Vectors  # U2ᵀ E and E U1ᵀ
    mapping: Vectors  # U2 U1
    error: Vectors
    gained: Vectors  # two rows, which the stages take in turn
    factor: Vectors  # 1 + G
    past_mapping: Vectors
    past_error: Vectors


def new_work(shape: Shape, stages: int) -> Work:
    count = weight_count(shape)
    weights, pull = vectors(2, stages, count)
    mapping, error = vectors(2, stages, shape.outputs * shape.inputs)
    past_mapping, past_error = vectors(2, shape.outputs * shape.inputs)
    return Work(
        weights, pull, mapping, error, vectors(2, count), vectors(count), past_mapping, past_error
    )


@helper
def task_error(
    error: Vectors, mapping: Vectors, weights: Vectors, task: Task, shape: Shape
) -> None:
    residual(error, mapping, ((weights, weights),), task.sigma_x, task.sigma_yx, splat(1.0), shape)


@helper
def squared_error(mapping: Vectors, error: Vectors, task: Task) -> Vector:
    """The first term of Eq. 4, averaged over the inputs."""
    return 0.5 * (task.trace_y[0] - dot(mapping, task.sigma_yx) - dot(mapping, error))


@helper
def weight_flow(pull: Vector, factor: Vector, weight: Vector, weight_decay: Vector) -> Vector:
    """Eq. 11 and 12, times τw, for one weight."""
    return fma(pull, factor, (0.0 - weight_decay) * weight)


@helper
def set_gains(work: Work, gains: Vectors) -> None:
    for i in rolled(len(gains)):
        work.factor[i] = 1.0 + gains[i]


class _Stage(NamedTuple):
    """What turns a stage's pull into the next stage's weights."""

    start: Vectors
    factor: Vectors
    weights: Vectors
    ahead: Vectors
    ahead_gained: Vectors
    decay: Vector
    look: Vector


@helper
def _look_ahead(stage: _Stage, i: int, pull: Vector) -> Vector:
    factor = stage.factor[i]
    slope = weight_flow(pull, factor, stage.weights[i], stage.decay)
    weight = fma(stage.look, slope, stage.start[i])
    stage.ahead[i], stage.ahead_gained[i] = weight, weight * factor
    return slope


@helper
def _add_slope(context: tuple[_Stage, Vectors, Vectors, Vector], i: int, pull: Vector) -> None:
    stage, end, so_far, stride = context
    end[i] = fma(stride, _look_ahead(stage, i, pull), so_far[i])


@helper
def _keep_pull(context: tuple[_Stage, Vectors], i: int, pull: Vector) -> None:
    _look_ahead(context[0], i, pull)
    context[1][i] = pull


@helper
def substep_length(dynamics: Dynamics) -> Vector:
    """In units of τw."""
    return dynamics.dt[0] / dynamics.tau_w[0] / dynamics.substeps


@subroutine
def advance(dynamics: Dynamics, work: Work, start: Vectors, end: Vectors) -> None:
    """One substep, from `start` to `end`. The stages share rows, which stay in cache."""
    (reach, share), h = dynamics.integrator, substep_length(dynamics)
    weights, error = work.weights[0], work.error[0]
    for i in rolled(len(start)):
        work.gained[0][i] = start[i] * work.factor[i]
    for n in rolled(len(share)):
        gained, look = work.gained[n & 1], h * reach[min(n + 1, len(share) - 1)]
        task_error(error, work.mapping[0], gained, dynamics.task, dynamics.shape)
        stage = _Stage(
            start, work.factor, weights if n else start, weights, work.gained[~n & 1],
            dynamics.weight_decay[0], look,
        )  # fmt: skip
        context = stage, end, end if n else start, h * share[n]
        spread(_add_slope, context, ((gained, error),), ((error, gained),), dynamics.shape)


@subroutine
def redo_stages(dynamics: Dynamics, work: Work, start: Vectors) -> None:
    """Leave each stage of the substep from `start` in its own row of `work`."""
    reach, h = dynamics.integrator.reach, substep_length(dynamics)
    for i in rolled(len(start)):
        work.weights[0][i], work.gained[0][i] = start[i], start[i] * work.factor[i]
    for n in rolled(len(reach)):
        gained, error, pull = work.gained[n & 1], work.error[n], work.pull[n]
        task_error(error, work.mapping[n], gained, dynamics.task, dynamics.shape)
        terms, flipped = ((gained, error),), ((error, gained),)
        if n + 1 == len(reach):
            spread_into(pull, splat(1.0), gained, error, dynamics.shape)
            break
        stage = _Stage(
            start, work.factor, work.weights[n], work.weights[n + 1], work.gained[~n & 1],
            dynamics.weight_decay[0], h * reach[n + 1],
        )  # fmt: skip
        spread(_keep_pull, (stage, pull), terms, flipped, dynamics.shape)


@subroutine
def spread_into(
    out: Vectors, scale: Vector, weights: Vectors, error: Vectors, shape: Shape
) -> None:
    spread(store_scaled, (out, scale), ((weights, error),), ((error, weights),), shape)


@subroutine
def stage_loss(dynamics: Dynamics, objective: Objective, work: Work, stage: int) -> Vector:
    """The integrand of Eq. 10, less its sign. Leaves the past tasks' error in `work`.

    The stage's gained weights must be in their row.
    """
    weights = work.weights[stage]
    judged = work.gained[stage & 1] if objective.past_modulated else weights
    task_error(work.past_error, work.past_mapping, judged, objective.past, dynamics.shape)
    penalty = 0.5 * dynamics.weight_decay[0] * dot(weights, weights)
    present = squared_error(work.mapping[stage], work.error[stage], dynamics.task) + penalty
    past = squared_error(work.past_mapping, work.past_error, objective.past) + penalty
    return objective.present_reward[0] * present + objective.past_reward[0] * past


class Course(NamedTuple):
    weights: Vectors  # at each time point; the first is given
    loss: Vectors  # the learned task's, modulated, at each step's start
    value: Vectors  # one vector


@kernel
def follow(
    dynamics: Dynamics, objective: Objective, gains: Vectors, course: Course, work: Work,
    start: Vectors, stop: Integers,
) -> None:  # fmt: skip
    """Integrate the weights under `gains` and, unless the discount is empty, the loss and V."""
    share, value, valued = dynamics.integrator.share, splat(0.0), len(objective.discount) > 0
    for step in rolled(len(gains)):
        if stopped(stop):
            return
        set_gains(work, gains[step])
        end, lost = course.weights[step + 1], splat(0.0)
        for substep in rolled(dynamics.substeps):
            copy(start, end if substep else course.weights[step])
            advance(dynamics, work, start, end)
            if not valued:
                continue
            redo_stages(dynamics, work, start)
            for stage in rolled(len(share)):
                for i in rolled(len(start)):
                    work.gained[stage & 1][i] = work.weights[stage][i] * work.factor[i]
                lost = fma(share[stage], stage_loss(dynamics, objective, work, stage), lost)
            if substep == 0:
                fit = squared_error(work.mapping[0], work.error[0], dynamics.task)
                course.loss[step] = fit + 0.5 * dynamics.weight_decay[0] * dot(start, start)
        if valued:
            lost = lost / dynamics.substeps + objective.control_cost[0] * dot(
                gains[step], gains[step]
            )
            value = value - objective.discount[step] * dynamics.dt[0] * lost
    course.value[0] = value


@kernel
def task_losses(
    dynamics: Dynamics, task: Task, weights: Vectors, work: Work, loss: Vectors
) -> None:
    """Eq. 4 for one task, on the unmodulated weights of each time point."""
    for time in rolled(len(weights)):
        now = weights[time]
        task_error(work.past_error, work.past_mapping, now, task, dynamics.shape)
        penalty = 0.5 * dynamics.weight_decay[0] * dot(now, now)
        loss[time] = squared_error(work.past_mapping, work.past_error, task) + penalty
