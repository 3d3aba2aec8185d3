"""The plain equations, from a problem's first step to its last, in double precision.

They give the weights' trajectory, V, its gradient, the search for G and the tasks' losses. A kernel
cannot allocate, so each has a Python function around it that makes its arrays.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ennui_kernels.arrays import Floats, Integers
from ennui_kernels.compiler import kernel
from ennui_kernels.control.adjoint import Adjoints, new_adjoints
from ennui_kernels.control.equations import (
    Intermediates,
    cost_adjoint,
    loss,
    modulate,
    new_intermediates,
    predict,
    value_of_step,
)
from ennui_kernels.control.optimisers import Search, climb
from ennui_kernels.control.problem import Problem, TaskStatistics, constants_at, pack_tasks, task_at
from ennui_kernels.control.products import LayerSizes, PackedTask, copy, dot
from ennui_kernels.control.runge_kutta import (
    RungeKuttaStages,
    forward_substep,
    new_stages,
    reverse_substep,
)
from ennui_kernels.simd import Vectors, rolled, splat_like, vectors_like
from ennui_kernels.stopping import stopped


class Trajectory(NamedTuple):
    """The weights through a problem, and the V that they earn."""

    weights: Vectors  # at each time point, from the first step's start to the last one's end
    step_value: Vectors  # each step's part of V; it has no rows if V was not asked for

    @property
    def value(self) -> Floats:
        """V (Eq. 10)."""
        total: Floats = np.asarray(self.step_value).sum(axis=0)
        return total


@kernel
def _integrate(
    problem: Problem,
    gains: Vectors,
    trajectory: Trajectory,
    stages: RungeKuttaStages,
    stop: Integers,
) -> None:
    """Fill `trajectory`, whose first weights are given."""
    with_value = len(trajectory.step_value) > 0
    for step in rolled(len(gains)):
        if stopped(stop):
            return
        constants = constants_at(problem, step)
        weights = trajectory.weights[step + 1]
        copy(weights, trajectory.weights[step])
        total_loss = splat_like(weights, 0.0)
        for _ in rolled(problem.substeps):
            substep_loss = forward_substep(weights, constants, gains[step], stages, with_value)
            total_loss = total_loss + substep_loss
        if with_value:
            duration = problem.discount[step] * problem.dt[0]
            mean_loss = total_loss / problem.substeps
            value = value_of_step(duration, mean_loss, problem.control_cost[0], gains[step])
            trajectory.step_value[step] = value


def integrate(
    problem: Problem, start: Floats, gains: Vectors, stop: Integers, with_value: bool = True
) -> Trajectory:
    """Let the weights learn from `start` under `gains` (Eq. 11 and 12), and find V (Eq. 10)."""
    steps, count, _ = gains.shape
    valued_steps = steps if with_value else 0
    trajectory = Trajectory(
        weights=vectors_like(gains, steps + 1, count), step_value=vectors_like(gains, valued_steps)
    )
    trajectory.weights[0] = start
    _integrate(problem, gains, trajectory, new_stages(problem), stop)
    return trajectory


@kernel
def _value_gradient(
    problem: Problem,
    gains: Vectors,
    weights: Vectors,
    stages: RungeKuttaStages,
    adjoints: Adjoints,
    substep_starts: Vectors,
    to_weights: Vectors,
    gradient: Vectors,
    stop: Integers,
) -> None:
    """Fill `gradient` from the last step to the first. It and `to_weights` begin as zeros."""
    substeps = problem.substeps
    for step in range(len(gains) - 1, -1, -1):
        if stopped(stop):
            return
        constants = constants_at(problem, step)
        step_gains = gains[step]
        step_gradient = gradient[step]
        duration = problem.discount[step] * problem.dt[0]
        cost_adjoint(step_gradient, duration * problem.control_cost[0], step_gains)

        # The trajectory holds only the step's start, so find its substeps' starts again.
        copy(substep_starts[0], weights[step])
        for substep in range(1, substeps):
            copy(substep_starts[substep], substep_starts[substep - 1])
            forward_substep(substep_starts[substep], constants, step_gains, stages, False)

        substep_duration = duration / substeps
        for substep in range(substeps - 1, -1, -1):
            # Taken again only to refill `stages`.
            forward_substep(substep_starts[substep], constants, step_gains, stages, False)
            reverse_substep(
                to_weights, step_gradient, constants, step_gains, stages, adjoints, substep_duration
            )


def value_gradient(
    problem: Problem, trajectory: Trajectory, gains: Vectors, stop: Integers
) -> Vectors:
    """Find ∂V/∂G by the adjoint method, along the `trajectory` that `gains` gave."""
    steps, count, _ = gains.shape
    gradient = vectors_like(gains, steps, count)
    _value_gradient(
        problem,
        gains,
        trajectory.weights,
        stages=new_stages(problem),
        adjoints=new_adjoints(problem),
        substep_starts=vectors_like(gains, problem.substeps, count),
        to_weights=vectors_like(gains, count),
        gradient=gradient,
        stop=stop,
    )
    return gradient


@kernel
def _climb_all(problem: Problem, search: Search, gradient: Vectors, iteration: int) -> None:
    """Move the G of every step that is under control."""
    for step in rolled(len(gradient)):
        if problem.controlled[problem.phase_of_step[step]]:
            climb(search, step, gradient[step], problem.dt[0], iteration)


def optimise(
    problem: Problem, start: Vectors, search: Search, iterations: range, stop: Integers
) -> None:
    """Improve `search.gains` in these iterations, and fill `search.values` with V before each."""
    for iteration in iterations:
        if stopped(stop):
            return
        trajectory = integrate(problem, start, search.gains, stop)
        search.values[iteration] = trajectory.value
        gradient = value_gradient(problem, trajectory, search.gains, stop)
        _climb_all(problem, search, gradient, iteration)


@kernel
def _losses(
    problem: Problem,
    tasks: PackedTask,
    weights: Vectors,
    gains: Vectors,
    intermediates: Intermediates,
    out: Vectors,
) -> None:
    """Fill `out` by time and task. If `gains` has no rows, the weights are not modulated."""
    prediction = intermediates.learned
    for time in rolled(len(out)):
        acting = weights[time]
        squared_norm = dot(acting, acting)
        if len(gains) > 0:
            modulate(intermediates.modulated, acting, gains[time])
            acting = intermediates.modulated
        for index in rolled(len(tasks.is_white)):
            task = task_at(tasks, index)
            predict(prediction, acting, task, problem.sizes)
            out[time][index] = loss(prediction, task, problem.weight_decay[0], squared_norm)


def losses(
    problem: Problem,
    sizes: LayerSizes,
    tasks: Sequence[TaskStatistics],
    weights: Vectors,
    gains: Vectors | None = None,
) -> Floats:
    """Find each task's loss along a trajectory's `weights` (Eq. 4), as (time, task, lane).

    With `gains` it is the modulated loss at each step's start. Without, it is the loss of the
    weights alone, at every time point. `sizes` are the network's own, without padding.
    """
    if gains is None:
        times = len(weights)
        gains = vectors_like(weights, 0, weights.shape[1])
    else:
        times = len(gains)
    found = vectors_like(weights, times, len(tasks))
    intermediates = new_intermediates(problem)
    packed = pack_tasks(tasks, sizes, len(problem.lanes))
    _losses(problem, packed, weights, gains, intermediates, found)
    return np.asarray(found)
