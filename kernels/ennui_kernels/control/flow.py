"""Learning under gain control, and its value (Li et al., 2024, Eq. 4 and 10 to 12).

With gained weights U = W ∘ (1 + G) and the error E = Σxyᵀ - U2 U1 Σx,

    τw dW1/dt = (U2ᵀ E) ∘ (1 + G1) - λ W1,    τw dW2/dt = (E U1ᵀ) ∘ (1 + G2) - λ W2.

V is integrated on the integrator's own stages, as one more state.
"""

from typing import NamedTuple

import numpy as np

from ennui_kernels.arrays import Floats, Integers
from ennui_kernels.compiler import helper, kernel, subroutine
from ennui_kernels.control.algebra import Shape, compose, copy, correlate, dot, spread, weight_count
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
    """One step's intermediate values. The first five have a row a stage."""

    weights: Vectors
    gained: Vectors
    pull: Vectors  # U2ᵀ E and E U1ᵀ
    mapping: Vectors  # U2 U1
    error: Vectors
    factor: Vectors  # 1 + G
    past_mapping: Vectors
    past_error: Vectors


def new_work(shape: Shape, stages: int) -> Work:
    weights, gained, pull = vectors(3, stages, weight_count(shape))
    mapping, error = vectors(2, stages, shape.outputs * shape.inputs)
    past_mapping, past_error = vectors(2, shape.outputs * shape.inputs)
    factor = vectors(weight_count(shape))
    return Work(weights, gained, pull, mapping, error, factor, past_mapping, past_error)


@subroutine
def task_error(error: Vectors, mapping: Vectors, task: Task, shape: Shape) -> None:
    response = correlate(error, mapping, task.sigma_x, shape)
    for i in rolled(len(error)):
        error[i] = task.sigma_yx[i] - response[i]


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


@subroutine
def advance(dynamics: Dynamics, work: Work, start: Vectors, end: Vectors) -> None:
    """One substep, from `start` to `end`, which is another array. Leaves its stages in `work`."""
    reach, share = dynamics.integrator
    factor, decay = work.factor, dynamics.weight_decay[0]
    h = dynamics.dt[0] / dynamics.tau_w[0] / dynamics.substeps
    weights, gained = work.weights[0], work.gained[0]
    for i in rolled(len(start)):
        weights[i], gained[i] = start[i], start[i] * factor[i]
    for stage in rolled(len(share)):
        weights, gained, pull = work.weights[stage], work.gained[stage], work.pull[stage]
        compose(work.mapping[stage], False, gained, gained, dynamics.shape)
        task_error(work.error[stage], work.mapping[stage], dynamics.task, dynamics.shape)
        spread(pull, False, work.error[stage], gained, dynamics.shape)
        so_far, stride = end if stage else start, h * share[stage]
        if stage + 1 == len(share):
            for i in rolled(len(start)):
                end[i] = fma(stride, weight_flow(pull[i], factor[i], weights[i], decay), so_far[i])
            break
        ahead, ahead_gained = work.weights[stage + 1], work.gained[stage + 1]
        look = h * reach[stage + 1]
        for i in rolled(len(start)):
            lift = factor[i]
            slope = weight_flow(pull[i], lift, weights[i], decay)
            weight = fma(look, slope, start[i])
            end[i], ahead[i], ahead_gained[i] = fma(stride, slope, so_far[i]), weight, weight * lift


@subroutine
def stage_loss(dynamics: Dynamics, objective: Objective, work: Work, stage: int) -> Vector:
    """The integrand of Eq. 10, less its sign. Leaves the past tasks' error in `work`."""
    weights, past_mapping = work.weights[stage], work.mapping[stage]
    if not objective.past_modulated:
        past_mapping = work.past_mapping
        compose(past_mapping, False, weights, weights, dynamics.shape)
    task_error(work.past_error, past_mapping, objective.past, dynamics.shape)
    penalty = 0.5 * dynamics.weight_decay[0] * dot(weights, weights)
    present = squared_error(work.mapping[stage], work.error[stage], dynamics.task) + penalty
    past = squared_error(past_mapping, work.past_error, objective.past) + penalty
    return objective.present_reward[0] * present + objective.past_reward[0] * past


class Course(NamedTuple):
    weights: Vectors  # at each time point; the first is given
    loss: Vectors  # the learned task's, modulated, at each step's start
    value: Vectors  # one vector


@kernel
def follow(
    dynamics: Dynamics, objective: Objective, gains: Vectors, course: Course, work: Work,
    spare: Vectors, stop: Integers,
) -> None:  # fmt: skip
    """Integrate the weights and V under `gains`."""
    share, value = dynamics.integrator.share, splat(0.0)
    for step in rolled(len(gains)):
        if stopped(stop):
            return
        set_gains(work, gains[step])
        start, end = course.weights[step], course.weights[step + 1]
        lost = splat(0.0)
        for substep in rolled(dynamics.substeps):
            if substep:
                copy(spare, end)
            advance(dynamics, work, spare if substep else start, end)
            for stage in rolled(len(share)):
                lost = fma(share[stage], stage_loss(dynamics, objective, work, stage), lost)
            if substep == 0:
                fit = squared_error(work.mapping[0], work.error[0], dynamics.task)
                course.loss[step] = fit + 0.5 * dynamics.weight_decay[0] * dot(start, start)
        cost = objective.control_cost[0] * dot(gains[step], gains[step])
        value = value - objective.discount[step] * dynamics.dt[0] * (
            lost / dynamics.substeps + cost
        )
    course.value[0] = value


@kernel
def task_losses(
    dynamics: Dynamics, task: Task, weights: Vectors, work: Work, loss: Vectors
) -> None:
    """Eq. 4 for one task, on the unmodulated weights of each time point."""
    for time in rolled(len(weights)):
        now = weights[time]
        compose(work.past_mapping, False, now, now, dynamics.shape)
        task_error(work.past_error, work.past_mapping, task, dynamics.shape)
        penalty = 0.5 * dynamics.weight_decay[0] * dot(now, now)
        loss[time] = squared_error(work.past_mapping, work.past_error, task) + penalty
