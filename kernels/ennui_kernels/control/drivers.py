"""A problem from first step to last, in double precision: the weights, V and its gradient."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ennui_kernels.arrays import Floats, Integers
from ennui_kernels.compiler import kernel
from ennui_kernels.control.adjoint import Cotangents, new_cotangents
from ennui_kernels.control.equations import Point, find_error, loss, modulate, new_point
from ennui_kernels.control.problem import Moments, Problem, pack_tasks, setting_at, task_at
from ennui_kernels.control.products import Shape, Task, add_scaled, copy, dot
from ennui_kernels.control.runge_kutta import Stages, advance, new_stages, retreat
from ennui_kernels.simd import Vectors, rolled, splat, vectors
from ennui_kernels.stopping import stopped


class Course(NamedTuple):
    weights: Vectors  # at each time point; the first is given
    step_value: Vectors  # each step's part of V; empty if V is not wanted

    @property
    def value(self) -> Floats:
        return np.asarray(self.step_value).sum(axis=0)  # type: ignore[no-any-return]


@kernel
def _follow(
    problem: Problem, gains: Vectors, course: Course, stages: Stages, stop: Integers
) -> None:
    valued = len(course.step_value) > 0
    for step in rolled(len(gains)):
        if stopped(stop):
            return
        setting, weights, lost = setting_at(problem, step), course.weights[step + 1], splat(0.0)
        copy(weights, course.weights[step])
        for _ in rolled(problem.substeps):
            lost = lost + advance(weights, setting, gains[step], stages, valued)
        if valued:
            cost = problem.control_cost[0] * dot(gains[step], gains[step])
            span = problem.discount[step] * problem.dt[0]
            course.step_value[step] = 0.0 - span * (lost / problem.substeps + cost)


def follow(
    problem: Problem, start: Floats, gains: Vectors, stop: Integers, valued: bool = True
) -> Course:
    """The weights' trajectory from `start` under `gains`, and V (Eq. 10)."""
    steps, count, _ = gains.shape
    course = Course(vectors(steps + 1, count), vectors(steps * valued))
    course.weights[0] = start
    _follow(problem, gains, course, new_stages(problem), stop)
    return course


@kernel
def _gradient(
    problem: Problem,
    gains: Vectors,
    path: Vectors,
    stages: Stages,
    back: Cotangents,
    scratch: Vectors,
    gradient: Vectors,
) -> None:
    adjoint, weights = scratch[0], scratch[1]
    for step in range(len(gains) - 1, -1, -1):
        setting, span = setting_at(problem, step), problem.discount[step] * problem.dt[0]
        cost = -2.0 * span * problem.control_cost[0]
        add_scaled(gradient[step], gradient[step], cost, gains[step])
        for substep in range(problem.substeps - 1, -1, -1):
            copy(weights, path[step * problem.substeps + substep])
            advance(weights, setting, gains[step], stages, False)
            share = span / problem.substeps
            retreat(adjoint, gradient[step], setting, gains[step], stages, back, share)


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
    path = follow(each, start, each_gains, stop, valued=False).weights
    found, back = vectors(steps, count), new_cotangents(problem.shape)
    _gradient(problem, gains, path, new_stages(problem), back, vectors(2, count), found)
    found[~problem.controlled[problem.phase_of_step]] = 0.0
    return found


@kernel
def _losses(
    problem: Problem, tasks: Task, weights: Vectors, gains: Vectors, point: Point, out: Vectors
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
    shape: Shape,
    tasks: Sequence[Moments],
    weights: Vectors,
    gains: Vectors | None = None,
) -> Floats:
    """Eq. 4, as (time, task, lane): on the weights alone, or under `gains` at each step's start."""
    found = vectors(len(weights if gains is None else gains), len(tasks))
    gains = vectors(0, weights.shape[1]) if gains is None else gains
    _losses(problem, pack_tasks(tasks, shape), weights, gains, new_point(problem.shape), found)
    return np.asarray(found)
