"""A control problem: the tasks, rewards and constants under which the weights move and V is earned.

`build_problem` is the one place where a problem is set up. It takes plain arrays, which have the
lane as their last axis and no padding, and packs them for the kernels.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ennui_kernels.arrays import Flags, Floats, Integers
from ennui_kernels.compiler import helper
from ennui_kernels.control.products import LayerSizes, PackedTask, padded
from ennui_kernels.simd import LANES, Vector, Vectors, vectors, width_mark

PRACTICES = ("present", "past", "none")
PRESENT, PAST, NOTHING = range(3)
PAST_LOSSES = ("unmodulated", "modulated")


class Integrator(NamedTuple):
    """An explicit Runge-Kutta rule in which each stage looks only at the one before."""

    reach: Floats  # how far along the previous stage's slope each stage lies: Butcher's c
    share: Floats  # what each stage counts for in the substep: Butcher's b


INTEGRATORS = {
    "rk4": Integrator(reach=np.array([0, 0.5, 0.5, 1]), share=np.array([1, 2, 2, 1]) / 6),
    "euler": Integrator(reach=np.zeros(1), share=np.ones(1)),
}


class TaskStatistics(NamedTuple):
    """All that a linear network sees of a task. The loss is linear in these, so tasks average."""

    sigma_x: Floats  # (inputs, inputs, lane)
    sigma_yx: Floats  # (outputs, inputs, lane)
    trace_y: Floats  # tr Σy


class Phase(NamedTuple):
    """Some steps with one task and one kind of practice. A reward is one η, or one a lane."""

    steps: int
    practice: int
    present: TaskStatistics  # the task that is performed
    present_reward: Any
    past: TaskStatistics  # the past tasks' mean, weighted by their rewards
    past_reward: Any  # of all past tasks together


class Problem(NamedTuple):
    """Everything that the weights' trajectory and V depend on, but the first weights and G.

    However many tasks there are, a phase needs two: the one that the weights are learning, and the
    mean of the others, weighted by their rewards.
    """

    sizes: LayerSizes  # padded
    lanes: tuple[bool, ...]  # a `width_mark`
    integrator: Integrator
    substeps: int
    others_modulated: bool  # whether G acts on the other tasks' losses
    # One vector each:
    dt: Vectors
    tau_w: Vectors
    weight_decay: Vectors
    control_cost: Vectors
    # A row for each step:
    discount: Vectors
    phase_of_step: Integers
    # A row for each phase:
    controlled: Flags  # where this is false, G stays 0
    learned: PackedTask
    learned_reward: Vectors
    others: PackedTask
    others_reward: Vectors


class StepConstants(NamedTuple):
    """The part of a `Problem` that the equations read during one step."""

    sizes: LayerSizes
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
    """Pick one of several packed tasks."""
    return PackedTask(
        tasks.sigma_x[index], tasks.sigma_yx[index], tasks.trace_y[index], tasks.is_white[index]
    )


@helper
def constants_at(problem: Problem, step: int) -> StepConstants:
    """Gather what holds during one step."""
    phase = problem.phase_of_step[step]
    return StepConstants(
        sizes=problem.sizes,
        integrator=problem.integrator,
        h=problem.dt[0] / problem.tau_w[0] / problem.substeps,
        weight_decay=problem.weight_decay[0],
        learned=task_at(problem.learned, phase),
        learned_reward=problem.learned_reward[phase],
        others=task_at(problem.others, phase),
        others_reward=problem.others_reward[phase],
        others_modulated=problem.others_modulated,
    )


def as_vectors(values: ArrayLike, count: int = 1, lanes: int = LANES) -> Vectors:
    """Copy values into `count` new vectors, broadcasting them as NumPy does."""
    packed = vectors(count, width=lanes)
    packed[:] = values
    return packed


def pack_tasks(tasks: Sequence[TaskStatistics], sizes: LayerSizes, lanes: int) -> PackedTask:
    """Pad the tasks' matrices, and lay each out by rows."""
    inputs, _, outputs = padded(sizes)
    count = len(tasks)
    sigma_x = vectors(count, inputs * inputs, width=lanes)
    sigma_yx = vectors(count, outputs * inputs, width=lanes)
    trace_y = vectors(count, 1, width=lanes)
    is_white = np.zeros(count, bool)
    identity = np.eye(sizes.inputs)[..., None]
    for row, task in enumerate(tasks):
        sigma_x[row].reshape(inputs, inputs, -1)[: sizes.inputs, : sizes.inputs] = task.sigma_x
        sigma_yx[row].reshape(outputs, inputs, -1)[: sizes.outputs, : sizes.inputs] = task.sigma_yx
        trace_y[row] = task.trace_y
        is_white[row] = (task.sigma_x == identity).all()
    return PackedTask(sigma_x, sigma_yx, trace_y, is_white)


def powers(bases: ArrayLike, exponents: Floats | Integers) -> Floats:
    """Raise each lane's base to its exponents.

    It goes lane by lane, since NumPy's vector and scalar powers may round differently.
    """
    bases = np.atleast_1d(bases)
    by_lane = np.broadcast_to(exponents, (*exponents.shape[:-1], len(bases)))
    found = np.empty(by_lane.shape)
    for lane, base in enumerate(bases):
        found[..., lane] = base ** by_lane[..., lane].copy()
    return found


def quotient(numerator: Any, denominator: Any) -> Any:
    """Divide rewards by their total, which is 0 only if they all are."""
    return numerator / np.where(denominator > 0, denominator, 1.0)


def no_task(like: TaskStatistics) -> TaskStatistics:
    """Make a task without inputs or targets, which teaches nothing."""
    return TaskStatistics(*(0 * statistic for statistic in like))


def _learned_and_others(phase: Phase) -> tuple[TaskStatistics, Any, TaskStatistics, Any]:
    """Give the task that a phase learns and its reward, then the other tasks' mean and theirs."""
    _, practice, present, present_reward, past, past_reward = phase
    if practice == PRESENT:
        return present, present_reward, past, past_reward
    if practice == PAST:
        return past, past_reward, present, present_reward
    assert PRACTICES[practice] == "none"
    # Every real task is then among the others.
    total_reward = present_reward + past_reward
    share = quotient(present_reward, total_reward)
    mixed = [old + share * (new - old) for new, old in zip(present, past, strict=True)]
    return no_task(present), 0.0, TaskStatistics(*mixed), total_reward


def build_problem(
    sizes: LayerSizes, phases: Sequence[Phase], settings: Mapping[str, Any], lanes: int = LANES
) -> Problem:
    """Set up the problem of going through `phases`.

    `settings` has the model's parameters: a choice by its name, and a number either once or for
    each lane.
    """
    learned_tasks = []
    other_tasks = []
    learned_rewards, others_rewards = vectors(2, len(phases), width=lanes)
    for row, phase in enumerate(phases):
        learned, learned_reward, others, others_reward = _learned_and_others(phase)
        learned_tasks.append(learned)
        other_tasks.append(others)
        learned_rewards[row] = learned_reward
        others_rewards[row] = others_reward

    phase_of_step = np.arange(len(phases)).repeat([phase.steps for phase in phases])
    steps = len(phase_of_step)
    start_times = np.arange(steps)[:, None] * settings["dt"]
    return Problem(
        sizes=padded(sizes),
        lanes=width_mark(lanes),
        integrator=INTEGRATORS[settings["integrator"]],
        substeps=int(settings["substeps"]),
        others_modulated=settings["past_loss"] == "modulated",
        dt=as_vectors(settings["dt"], 1, lanes),
        tau_w=as_vectors(settings["tau_w"], 1, lanes),
        weight_decay=as_vectors(settings["weight_decay"], 1, lanes),
        control_cost=as_vectors(settings["control_cost"], 1, lanes),
        discount=as_vectors(powers(settings["discount"], start_times), steps, lanes),
        phase_of_step=phase_of_step,
        controlled=np.array([phase.practice == PRESENT for phase in phases]),
        learned=pack_tasks(learned_tasks, sizes, lanes),
        learned_reward=learned_rewards,
        others=pack_tasks(other_tasks, sizes, lanes),
        others_reward=others_rewards,
    )


def refined(problem: Problem) -> Problem:
    """Make the same problem with substeps half as long, to see the error of integration."""
    return problem._replace(substeps=2 * problem.substeps)
