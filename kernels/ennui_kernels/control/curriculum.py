"""What a vector of runs learns, and in what order: its tasks, its phases, and pre-training."""

from typing import Any, NamedTuple

import numpy as np

from ennui_kernels.arrays import Flags, Floats, Integers, Records, Run
from ennui_kernels.control.drivers import integrate, losses
from ennui_kernels.control.problem import (
    INTEGRATORS,
    PAST_LOSSES,
    PRESENT,
    Phase,
    Problem,
    TaskStatistics,
    as_vectors,
    build_problem,
    quotient,
    refined,
)
from ennui_kernels.control.products import LayerSizes, pack_layers
from ennui_kernels.control.tasks import (
    Tasks,
    count_ever_past,
    past_in_each_phase,
    tasks_of_teachers,
)
from ennui_kernels.control.teachers import draw_networks
from ennui_kernels.simd import Vectors, vectors
from ennui_kernels.streams import new_streams

PRETRAININGS = ("sequential", "interleaved")


class Curriculum(NamedTuple):
    """A network, its tasks, and the problems in which it meets them."""

    sizes: LayerSizes  # without padding
    first_weights: Vectors
    tasks: Tasks
    past_tasks: list[TaskStatistics]  # those that are past in any phase
    is_past: Flags  # (step, past task)
    pretraining: list[Problem]  # gone through in turn, with G = 0
    problem: Problem  # what comes after them, under control


class Pretrained(NamedTuple):
    """Where pre-training leaves a network."""

    weights: Vectors
    least_loss: Floats  # of each past task, at any time on the way


def _draw(runs: Records, sizes: LayerSizes, own_tasks: Tasks | None) -> tuple[Vectors, Tasks]:
    """Draw the network's first weights and, unless a researcher gave their own, the tasks."""
    w1 = np.zeros((sizes.hidden, sizes.inputs, len(runs)))
    w2 = np.zeros((sizes.outputs, sizes.hidden, len(runs)))
    teacher_count = 0 if own_tasks else runs["tasks"][0]
    teachers = np.zeros((teacher_count, sizes.outputs, sizes.inputs, len(runs)))
    draw_networks(runs, new_streams(), w1, w2, teachers)
    return pack_layers(w1, w2, sizes), own_tasks or tasks_of_teachers(runs, teachers)


def _settings(runs: Records) -> dict[str, Any]:
    """Give the parameters as `build_problem` takes them."""
    settings: dict[str, Any] = {name: runs[name] for name in runs.dtype.names or ()}
    settings["integrator"] = list(INTEGRATORS)[runs["integrator"][0]]
    settings["past_loss"] = PAST_LOSSES[runs["past_loss"][0]]
    settings["substeps"] = runs["substeps"][0]
    return settings


def _phase(runs: Records, tasks: Tasks, is_past: Flags) -> Phase:
    """Turn one phase's parameters into tasks and rewards. Unless normalised, a past η is 1."""
    past_count = is_past.sum()
    ratio = runs["reward_ratio"]
    divisor = np.where(runs["normalize_rewards"], ratio + past_count, 1.0)
    return Phase(
        steps=runs["steps"][0],
        practice=runs["practice"][0],
        present=tasks.one(runs["task"][0]),
        present_reward=quotient(ratio, divisor),
        past=tasks.mean(is_past),
        past_reward=quotient(past_count, divisor),
    )


def _lessons(run: Run, tasks: Tasks) -> list[Phase]:
    """List the stretches of pre-training, which has one for each task but the last."""
    is_pretrained = np.arange(run["tasks"]) < run["tasks"] - 1
    taught = [tasks.one(task) for task in np.flatnonzero(is_pretrained).tolist()]
    if PRETRAININGS[run["pretraining"]] == "interleaved":
        taught = [tasks.mean(is_pretrained)] * len(taught)
    # Pre-training seeks no V, so its rewards and its past tasks play no part.
    steps = run["pretrain_steps"]
    return [Phase(steps, PRESENT, task, 1.0, past=task, past_reward=0.0) for task in taught]


def build_curriculum(phases: Records, own_tasks: Tasks | None = None) -> Curriculum:
    """Draw a vector of runs' networks and tasks, and set up their problems.

    `phases` has a row for each lane, and a column for each phase. The runs must have one shape.
    """
    runs = np.ascontiguousarray(phases[:, 0])
    run = runs[0]  # speaks for all in matters of shape
    sizes = LayerSizes(int(run["inputs"]), int(run["hidden"]), int(run["outputs"]))
    settings = _settings(runs)
    first_weights, tasks = _draw(runs, sizes, own_tasks)

    lengths = phases["steps"][0]
    performed = phases["task"][0]
    is_past = past_in_each_phase(run["tasks"], performed, lengths)
    past_count = count_ever_past(run["tasks"], performed, lengths)
    controlled = [
        _phase(column, tasks, past) for column, past in zip(phases.T, is_past, strict=True)
    ]
    return Curriculum(
        sizes=sizes,
        first_weights=first_weights,
        tasks=tasks,
        past_tasks=[tasks.one(task) for task in range(past_count)],
        is_past=is_past[:, :past_count].repeat(lengths, axis=0),
        pretraining=[build_problem(sizes, [lesson], settings) for lesson in _lessons(run, tasks)],
        problem=build_problem(sizes, controlled, settings),
    )


def refined_curriculum(curriculum: Curriculum) -> Curriculum:
    """Make the same curriculum with substeps half as long, in pre-training too."""
    return curriculum._replace(
        pretraining=[refined(problem) for problem in curriculum.pretraining],
        problem=refined(curriculum.problem),
    )


def pretrain(curriculum: Curriculum, stop: Integers) -> Pretrained:
    """Learn every task but the last, without control."""
    weights = curriculum.first_weights
    count = len(weights)
    least_loss = np.asarray(np.inf)
    for problem in curriculum.pretraining:
        no_gains = vectors(len(problem.phase_of_step), count)
        trajectory = integrate(problem, weights, no_gains, stop, False)  # without V
        loss = losses(problem, curriculum.sizes, curriculum.past_tasks, trajectory.weights)
        least_loss = np.minimum(least_loss, loss.min(axis=0))
        weights = as_vectors(trajectory.weights[-1], count)  # a copy, which lets the rest go
    return Pretrained(weights, least_loss)
