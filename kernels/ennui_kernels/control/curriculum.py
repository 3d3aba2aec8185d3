"""What a vector of runs learns, and in what order: its tasks, drawn at random, and pre-training."""

from typing import Any, NamedTuple

import numpy as np

from ennui_kernels.arrays import Floats, Integers, Records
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
    powers,
    refined,
)
from ennui_kernels.control.products import LayerSizes, pack_layers
from ennui_kernels.control.teachers import draw_networks
from ennui_kernels.simd import Vectors, vectors
from ennui_kernels.streams import new_streams

PRETRAININGS = ("sequential", "interleaved")


class Curriculum(NamedTuple):
    """A network, its tasks, and the problems in which it meets them."""

    sizes: LayerSizes  # without padding
    first_weights: Vectors
    teachers: Floats  # (task, output, input, lane)
    past_tasks: list[TaskStatistics]
    present_task: TaskStatistics
    pretraining: list[Problem]  # gone through in turn, with G = 0
    problem: Problem  # what comes after them, under control


class Pretrained(NamedTuple):
    """Where pre-training leaves a network."""

    weights: Vectors
    least_loss: Floats  # of each past task, at any time on the way


def _draw(runs: Records, sizes: LayerSizes) -> tuple[Vectors, Floats]:
    """Draw the network's first weights, and the teachers."""
    w1 = np.zeros((sizes.hidden, sizes.inputs, len(runs)))
    w2 = np.zeros((sizes.outputs, sizes.hidden, len(runs)))
    teachers = np.zeros((runs["tasks"][0], sizes.outputs, sizes.inputs, len(runs)))
    draw_networks(runs, new_streams(), w1, w2, teachers)
    return pack_layers(w1, w2, sizes), teachers


def _statistics(
    teachers: Floats, input_correlation: Floats
) -> tuple[list[TaskStatistics], TaskStatistics]:
    """Work out each task's statistics, and the past tasks' mean.

    For the teacher T they are Σx[i, j] = c^|i - j|, Σyx = T Σx and tr Σy = <Σyx, T>.
    """
    units = np.arange(teachers.shape[2])
    distances = abs(units[:, None] - units)
    sigma_x = powers(input_correlation, distances[..., None])
    sigma_yx: Floats = np.zeros(teachers.shape)
    for unit in units:
        sigma_yx += teachers[:, :, unit, None] * sigma_x[unit]
    trace_y = (sigma_yx * teachers).sum(axis=(1, 2))
    tasks = [TaskStatistics(sigma_x, yx, y) for yx, y in zip(sigma_yx, trace_y, strict=True)]
    past_mean = TaskStatistics(sigma_x, sigma_yx[:-1].mean(axis=0), trace_y[:-1].mean(axis=0))
    return tasks, past_mean


def _settings(runs: Records) -> dict[str, Any]:
    """Give the parameters as `build_problem` takes them."""
    settings: dict[str, Any] = {name: runs[name] for name in runs.dtype.names or ()}
    settings["integrator"] = list(INTEGRATORS)[runs["integrator"][0]]
    settings["past_loss"] = PAST_LOSSES[runs["past_loss"][0]]
    settings["substeps"] = runs["substeps"][0]
    return settings


def _phase(runs: Records) -> Phase:
    """Turn one phase's parameters into its rewards: η is 1 for a past task, unless normalised."""
    past_count = runs["tasks"] - 1
    ratio = runs["reward_ratio"]
    divisor = np.where(runs["normalize_rewards"], ratio + past_count, 1.0)
    return Phase(
        steps=runs["steps"][0],
        practice=runs["practice"][0],
        present_reward=ratio / divisor,
        past_reward=past_count / divisor,
    )


def build_curriculum(phases: Records) -> Curriculum:
    """Draw a vector of runs' networks and tasks, and set up their problems.

    `phases` has a row for each lane, and a column for each phase. The runs must have one shape.
    """
    runs = np.ascontiguousarray(phases[:, 0])
    run = runs[0]  # speaks for all in matters of shape
    sizes = LayerSizes(int(run["inputs"]), int(run["hidden"]), int(run["outputs"]))
    settings = _settings(runs)
    first_weights, teachers = _draw(runs, sizes)
    tasks, past_mean = _statistics(teachers, runs["input_correlation"])
    *past_tasks, present_task = tasks

    if PRETRAININGS[run["pretraining"]] == "sequential":
        lessons = past_tasks
    else:
        lessons = [past_mean] * len(past_tasks)
    # Pre-training seeks no V, so its rewards play no part.
    one_phase = [Phase(run["pretrain_steps"], PRESENT, present_reward=1.0, past_reward=0.0)]
    pretraining = [build_problem(sizes, task, past_mean, one_phase, settings) for task in lessons]

    controlled_phases = [_phase(column) for column in phases.T]
    problem = build_problem(sizes, present_task, past_mean, controlled_phases, settings)
    return Curriculum(
        sizes, first_weights, teachers, past_tasks, present_task, pretraining, problem
    )


def refined_curriculum(curriculum: Curriculum) -> Curriculum:
    """Make the same curriculum with substeps half as long, in pre-training too."""
    return curriculum._replace(
        pretraining=[refined(problem) for problem in curriculum.pretraining],
        problem=refined(curriculum.problem),
    )


def pretrain(curriculum: Curriculum, stop: Integers) -> Pretrained:
    """Learn the past tasks, without control."""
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
