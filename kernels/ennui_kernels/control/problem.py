"""Control problems, packed a run to a lane, and the calls that solve them.

Plain arrays here have the lane as their last axis, and no padding.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ennui_kernels.arrays import Floats, Integers
from ennui_kernels.control import flow
from ennui_kernels.control.adjoint import ADAM, ASCENT, GRADIENT_ONLY, Search, new_sweep, optimise
from ennui_kernels.control.flow import Course, Dynamics, Objective, Task, new_work
from ennui_kernels.control.products import Shape
from ennui_kernels.simd import Vectors, vectors


class Problem(NamedTuple):
    dynamics: Dynamics
    objective: Objective

    def halved(self) -> "Problem":
        """The same problem, integrated at half the step."""
        return Problem(self.dynamics._replace(substeps=2 * self.dynamics.substeps), self.objective)


def per_lane(values: ArrayLike, count: int = 1) -> Vectors:
    packed = vectors(count)
    packed[:] = values
    return packed


def _matrix(values: Floats, rows: int, columns: int) -> Vectors:
    packed = vectors(rows * columns)
    packed.reshape(rows, columns, -1)[: values.shape[0], : values.shape[1]] = values
    return packed


def pack_task(sigma_x: Floats, sigma_yx: Floats, trace_y: ArrayLike, padded: Shape) -> Task:
    white = (sigma_x == np.eye(len(sigma_x))[..., None]).all()
    return Task(
        vectors(0) if white else _matrix(sigma_x, padded.inputs, padded.inputs),
        _matrix(sigma_yx, padded.outputs, padded.inputs),
        per_lane(trace_y),
    )


def follow(problem: Problem, start: Floats, gains: Vectors, stop: Integers) -> Course:
    """The weights' trajectory from `start` under `gains`, with the learned task's loss and V."""
    steps, count, _ = gains.shape
    course = Course(vectors(steps + 1, count), vectors(steps), vectors(1))
    course.weights[0] = start
    work = new_work(problem.dynamics.shape, len(problem.dynamics.integrator.share))
    flow.follow(*problem, gains, course, work, vectors(count), stop)
    return course


def losses(dynamics: Dynamics, tasks: list[Task], weights: Vectors) -> Floats:
    """Each task's unmodulated loss at each time point, as (task, time, lane)."""
    found, work = vectors(len(tasks), len(weights)), new_work(dynamics.shape, 1)
    for task, loss in zip(tasks, found, strict=True):
        flow.task_losses(dynamics, task, weights, work, loss)
    return np.asarray(found)


def new_search(
    optimizer: int, gains: Vectors, iterations: int, step_size: ArrayLike, gain_bound: ArrayLike
) -> Search:
    steps, count, _ = gains.shape
    momentum = vectors(0 if optimizer == ASCENT else steps, count)
    power = vectors(steps if optimizer == ADAM else 0, count)
    limits = per_lane(step_size), per_lane(gain_bound)
    return Search(optimizer, *limits, gains, momentum, power, vectors(iterations))


def improve(problem: Problem, start: Floats, search: Search, stop: Integers) -> None:
    shape, integrator, substeps, *_ = problem.dynamics
    sweep = new_sweep(shape, len(search.gains) * substeps)
    sweep.path[0] = start
    optimise(*problem, search, new_work(shape, len(integrator.share)), sweep, stop)


def gradient(problem: Problem, start: Floats, gains: Vectors, stop: Integers) -> Vectors:
    """∂V/∂G."""
    search = new_search(GRADIENT_ONLY, gains, 1, 0.0, 0.0)
    improve(problem, start, search, stop)
    return search.momentum
