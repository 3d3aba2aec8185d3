"""A control problem, packed a run to a lane. This is the one place where it is set up.

Plain arrays here have the lane as their last axis, and no padding.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ennui_kernels.arrays import Flags, Floats, Integers
from ennui_kernels.compiler import helper
from ennui_kernels.control.products import LayerSizes, PackedTask, padded
from ennui_kernels.simd import Vector, Vectors, vectors

PRACTICES = ("present", "past", "none")
PRESENT, PAST, NOTHING = range(3)


class Integrator(NamedTuple):
    """An explicit Runge-Kutta rule in which each stage looks only at the one before."""

    reach: Floats  # how far along the previous stage's slope a stage lies
    share: Floats  # its weight in the step


INTEGRATORS = {
    "rk4": Integrator(np.array([0, 0.5, 0.5, 1]), np.array([1, 2, 2, 1]) / 6),
    "euler": Integrator(np.zeros(1), np.ones(1)),
}


class Problem(NamedTuple):
    shape: LayerSizes  # padded
    integrator: Integrator
    substeps: int
    past_modulated: bool
    dt: Vectors  # these four hold one vector each
    tau_w: Vectors
    weight_decay: Vectors
    control_cost: Vectors
    discount: Vectors  # at each step
    phase_of_step: Integers
    controlled: Flags  # the rest have a row a phase
    learned: PackedTask  # what the weights are learning
    learned_reward: Vectors  # its η
    others: PackedTask  # the other tasks' mean, weighted by their rewards
    others_reward: Vectors


class StepConstants(NamedTuple):
    """A problem, as it stands during one step."""

    shape: LayerSizes
    integrator: Integrator
    h: Vector  # a substep's length, in units of τw
    weight_decay: Vector
    learned: PackedTask
    learned_reward: Vector
    others: PackedTask
    others_reward: Vector
    others_modulated: bool


@helper
def task_at(tasks: PackedTask, index: int) -> PackedTask:
    return PackedTask(
        tasks.sigma_x[index], tasks.sigma_yx[index], tasks.trace_y[index], tasks.white[index]
    )


@helper
def constants_at(problem: Problem, step: int) -> StepConstants:
    phase = problem.phase_of_step[step]
    return StepConstants(
        problem.shape,
        problem.integrator,
        problem.dt[0] / problem.tau_w[0] / problem.substeps,
        problem.weight_decay[0],
        task_at(problem.learned, phase),
        problem.learned_reward[phase],
        task_at(problem.others, phase),
        problem.others_reward[phase],
        problem.past_modulated,
    )


class TaskStatistics(NamedTuple):
    """A task, in plain arrays. Its loss is linear in these, so tasks can be averaged."""

    sigma_x: Floats
    sigma_yx: Floats
    trace_y: Floats


class Phase(NamedTuple):
    steps: int
    practice: int
    present_reward: Any
    past_reward: Any  # of all past tasks together


def per_lane(values: ArrayLike, count: int = 1) -> Vectors:
    packed = vectors(count)
    packed[:] = values
    return packed


def pack_tasks(tasks: Sequence[TaskStatistics], shape: LayerSizes) -> PackedTask:
    sizes, count = padded(shape), len(tasks)
    sigma_x = vectors(count, sizes.inputs, sizes.inputs)
    sigma_yx = vectors(count, sizes.outputs, sizes.inputs)
    trace_y = vectors(count, 1)
    for row, task in enumerate(tasks):
        sigma_x[row, : shape.inputs, : shape.inputs] = task.sigma_x
        sigma_yx[row, : shape.outputs, : shape.inputs] = task.sigma_yx
        trace_y[row] = task.trace_y
    white = np.array([(task.sigma_x == np.eye(shape.inputs)[..., None]).all() for task in tasks])
    flat: Any = (matrix.reshape(count, -1, matrix.shape[-1]) for matrix in (sigma_x, sigma_yx))
    return PackedTask(next(flat), next(flat), trace_y, white)


def powers(bases: ArrayLike, exponents: Floats | Integers) -> Floats:
    """Lane by lane, since NumPy's vector and scalar powers may round differently."""
    each = np.atleast_1d(bases)
    columns = np.broadcast_to(exponents, (*exponents.shape[:-1], len(each))).T
    return np.array([base ** np.array(x) for base, x in zip(each, columns, strict=True)]).T


def _roles(
    phase: Phase, present: TaskStatistics, past: TaskStatistics
) -> tuple[TaskStatistics, Any, TaskStatistics, Any]:
    """The task that is learned and its reward; the other tasks' mean and theirs."""
    if phase.practice == PRESENT:
        return present, phase.present_reward, past, phase.past_reward
    if phase.practice == PAST:
        return past, phase.past_reward, present, phase.present_reward
    total = phase.present_reward + phase.past_reward
    share = phase.present_reward / total
    both = TaskStatistics(
        *(then + share * (now - then) for now, then in zip(present, past, strict=True))
    )
    return TaskStatistics(*(0 * moment for moment in present)), 0.0, both, total


def build_problem(
    shape: LayerSizes,
    present: TaskStatistics,
    past: TaskStatistics,
    phases: Sequence[Phase],
    settings: Mapping[str, Any],
) -> Problem:
    """`settings` has the model's parameters, each one value or a value a lane."""
    steps = [phase.steps for phase in phases]
    learned, learned_reward, others, others_reward = zip(
        *(_roles(phase, present, past) for phase in phases), strict=True
    )
    times = np.arange(sum(steps))[:, None] * settings["dt"]
    return Problem(
        shape=padded(shape),
        integrator=INTEGRATORS[settings["integrator"]],
        substeps=int(settings["substeps"]),
        past_modulated=settings["past_loss"] == "modulated",
        dt=per_lane(settings["dt"]),
        tau_w=per_lane(settings["tau_w"]),
        weight_decay=per_lane(settings["weight_decay"]),
        control_cost=per_lane(settings["control_cost"]),
        discount=per_lane(powers(settings["discount"], times), sum(steps)),
        phase_of_step=np.arange(len(phases)).repeat(steps),
        controlled=np.array([phase.practice == PRESENT for phase in phases]),
        learned=pack_tasks(learned, shape),
        learned_reward=per_lane([per_lane(reward)[0] for reward in learned_reward], len(phases)),
        others=pack_tasks(others, shape),
        others_reward=per_lane([per_lane(reward)[0] for reward in others_reward], len(phases)),
    )


def halved(problem: Problem) -> Problem:
    """The same problem, integrated at half the step."""
    return problem._replace(substeps=2 * problem.substeps)


def side_by_side(first: Any, second: Any) -> Any:
    """Two problems of one shape, or two arrays, as one in single precision with twice the lanes."""
    if isinstance(first, Vectors):
        both = vectors(*first.shape[:-1], width=2 * first.shape[-1], dtype=np.float32)
        both[:] = np.concatenate([first, second], axis=-1)
        return both
    if isinstance(first, Problem | PackedTask):
        return type(first)(*map(side_by_side, first, second))
    return first & second if getattr(first, "dtype", None) == np.bool_ else first
