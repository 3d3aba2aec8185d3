"""A problem from first step to last, in double precision: the weights, V and its gradient."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ennui_kernels.arrays import Floats, Integers
from ennui_kernels.compiler import kernel
from ennui_kernels.control.adjoint import Adjoints, new_adjoints
from ennui_kernels.control.equations import (
    Intermediates,
    find_error,
    loss,
    modulate,
    new_intermediates,
)
from ennui_kernels.control.problem import Problem, TaskStatistics, constants_at, pack_tasks, task_at
from ennui_kernels.control.products import LayerSizes, PackedTask, add_scaled, copy, dot
from ennui_kernels.control.runge_kutta import (
    RungeKuttaStages,
    forward_substep,
    new_stages,
    reverse_substep,
)
from ennui_kernels.simd import Vectors, rolled, splat, vectors
from ennui_kernels.stopping import stopped


class Trajectory(NamedTuple):
    weights: Vectors  # at each time point; the first is given
    step_value: Vectors  # each step's part of V; empty if V is not wanted

    @property
    def value(self) -> Floats:
        return np.asarray(self.step_value).sum(axis=0)  # type: ignore[no-any-return]


@kernel
def _integrate(
    problem: Problem, gains: Vectors, course: Trajectory, stages: RungeKuttaStages, stop: Integers
) -> None:
    valued = len(course.step_value) > 0
    for step in rolled(len(gains)):
        if stopped(stop):
            return
        setting, weights, lost = constants_at(problem, step), course.weights[step + 1], splat(0.0)
        copy(weights, course.weights[step])
        for _ in rolled(problem.substeps):
            lost = lost + forward_substep(weights, setting, gains[step], stages, valued)
        if valued:
            cost = problem.control_cost[0] * dot(gains[step], gains[step])
            span = problem.discount[step] * problem.dt[0]
            course.step_value[step] = 0.0 - span * (lost / problem.substeps + cost)


def integrate(
    problem: Problem, start: Floats, gains: Vectors, stop: Integers, valued: bool = True
) -> Trajectory:
    """The weights' trajectory from `start` under `gains`, and V (Eq. 10)."""
    steps, count, _ = gains.shape
    course = Trajectory(vectors(steps + 1, count), vectors(steps * valued))
    course.weights[0] = start
    _integrate(problem, gains, course, new_stages(problem), stop)
    return course


@kernel
def _gradient(
    problem: Problem,
    gains: Vectors,
    path: Vectors,
    stages: RungeKuttaStages,
    back: Adjoints,
    scratch: Vectors,
    gradient: Vectors,
) -> None:
    adjoint, weights = scratch[0], scratch[1]
    for step in range(len(gains) - 1, -1, -1):
        setting, span = constants_at(problem, step), problem.discount[step] * problem.dt[0]
        cost = -2.0 * span * problem.control_cost[0]
        add_scaled(gradient[step], gradient[step], cost, gains[step])
        for substep in range(problem.substeps - 1, -1, -1):
            copy(weights, path[step * problem.substeps + substep])
            forward_substep(weights, setting, gains[step], stages, False)
            share = span / problem.substeps
            reverse_substep(adjoint, gradient[step], setting, gains[step], stages, back, share)


def gradient(problem: Problem, start: Floats, gains: Vectors, stop: Integers) -> Vectors:
    """∂V/∂G. It is 0 where there is no control."""
    steps, count, _ = gains.shape
    each_gains = vectors(steps * problem.substeps, count)
    each_gains[:] = gains.repeat(problem.substeps, axis=0)
    dt = vectors(1)
    dt[:] = problem.dt / problem.substeps
    each = problem._replace(
        substeps=1, dt=dt, phase_of_step=problem.phase_of_step.repeat(problem.substeps)
    )
    path = integrate(each, start, each_gains, stop, valued=False).weights
    found, back = vectors(steps, count), new_adjoints(problem.shape)
    _gradient(problem, gains, path, new_stages(problem), back, vectors(2, count), found)
    found[~problem.controlled[problem.phase_of_step]] = 0.0
    return found


@kernel
def _losses(
    problem: Problem,
    tasks: PackedTask,
    weights: Vectors,
    gains: Vectors,
    point: Intermediates,
    out: Vectors,
) -> None:
    for time in rolled(len(out)):
        judged = weights[time]
        squared_norm = dot(judged, judged)
        if len(gains):
            modulate(point.gained, judged, gains[time])
            judged = point.gained
        for index in rolled(len(tasks.white)):
            task = task_at(tasks, index)
            find_error(point.learned, judged, task, problem.shape)
            out[time][index] = loss(point.learned, task, problem.weight_decay[0], squared_norm)


def losses(
    problem: Problem,
    shape: LayerSizes,
    tasks: Sequence[TaskStatistics],
    weights: Vectors,
    gains: Vectors | None = None,
) -> Floats:
    """Eq. 4, as (time, task, lane): on the weights alone, or under `gains` at each step's start."""
    found = vectors(len(weights if gains is None else gains), len(tasks))
    gains = vectors(0, weights.shape[1]) if gains is None else gains
    _losses(
        problem, pack_tasks(tasks, shape), weights, gains, new_intermediates(problem.shape), found
    )
    return np.asarray(found)
