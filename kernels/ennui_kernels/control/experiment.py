"""One vector of runs: pre-train, optimise G, and measure fatigue (Li et al., 2024, Eq. 13 to 17).

The lane is the last axis of every array. Sums run along other axes, so that all lanes get the same
arithmetic in the same order.
"""

from typing import NamedTuple

import numpy as np

from ennui_kernels.arrays import Floats, Integers, Records
from ennui_kernels.control.flow import INTEGRATORS, Course, Dynamics, Objective, Task
from ennui_kernels.control.problem import (
    Problem,
    follow,
    improve,
    losses,
    new_search,
    pack_task,
    per_lane,
)
from ennui_kernels.control.products import Shape, layers, padded, weight_count
from ennui_kernels.control.teachers import draw_networks
from ennui_kernels.simd import Vectors, vectors
from ennui_kernels.streams import new_streams

PRETRAININGS = ("sequential", "interleaved")
PAST_LOSSES = ("unmodulated", "modulated")
INTEGRATION_TOLERANCE = 0.05


class World(NamedTuple):
    problem: Problem
    past_tasks: list[Task]
    curriculum: list[Task]
    pretrain_steps: int
    student: Vectors
    teachers: Floats


class Fatigue(NamedTuple):
    course: Course
    task_rate: Floats  # Eq. 13, as (time, task, lane)
    rate: Floats  # Eq. 14
    total: Floats  # Eq. 15


def _powers(bases: Floats, exponents: Floats | Integers) -> Floats:
    # Lane by lane, since NumPy's vector and scalar powers may round differently.
    columns = np.broadcast_to(exponents, (*exponents.shape[:-1], len(bases))).T
    return np.array([base ** np.array(x) for base, x in zip(bases, columns, strict=True)]).T


def build_world(runs: Records, shape: Shape) -> World:
    run, sizes = runs[0], padded(shape)
    student = vectors(weight_count(sizes))
    teachers = np.zeros((run["tasks"], shape.outputs, shape.inputs, len(runs)))
    drawn = [np.zeros(layer.shape) for layer in layers(student, shape)]
    draw_networks(runs, new_streams(), drawn[0], drawn[1], teachers)
    for layer, values in zip(layers(student, shape), drawn, strict=True):
        layer[:] = values

    units = np.arange(shape.inputs)
    sigma_x = _powers(runs["input_correlation"], abs(units[:, None] - units)[..., None])
    sigma_yx: Floats = np.zeros(teachers.shape)
    for unit in units:
        sigma_yx += teachers[:, :, unit, None] * sigma_x[unit]
    trace_y = (sigma_yx * teachers).sum(axis=(1, 2))
    *past_tasks, present = (
        pack_task(sigma_x, yx, y, sizes) for yx, y in zip(sigma_yx, trace_y, strict=True)
    )
    past = pack_task(sigma_x, sigma_yx[:-1].mean(axis=0), trace_y[:-1].mean(axis=0), sizes)

    total = np.where(runs["normalize_rewards"], runs["reward_ratio"] + len(past_tasks), 1.0)
    discount = _powers(runs["discount"], np.arange(run["steps"])[:, None] * runs["dt"])
    dynamics = Dynamics(
        sizes, list(INTEGRATORS.values())[run["integrator"]], int(run["substeps"]), present,
        per_lane(runs["dt"]), per_lane(runs["tau_w"]), per_lane(runs["weight_decay"]),
    )  # fmt: skip
    objective = Objective(
        past, PAST_LOSSES[run["past_loss"]] == "modulated",
        per_lane(runs["reward_ratio"] / total), per_lane(len(past_tasks) / total),
        per_lane(runs["control_cost"]), per_lane(discount, len(discount)),
    )  # fmt: skip
    sequential = PRETRAININGS[run["pretraining"]] == "sequential"
    curriculum = past_tasks if sequential else [past] * len(past_tasks)
    problem = Problem(dynamics, objective)
    return World(problem, past_tasks, curriculum, int(run["pretrain_steps"]), student, teachers)


def pretrain(world: World, stop: Integers) -> tuple[Floats, Floats]:
    """The weights after the past tasks, and each one's least loss on the way."""
    dynamics, objective = world.problem
    weights, least = np.asarray(world.student), np.asarray(np.inf)
    no_gains = vectors(world.pretrain_steps, len(weights))
    unvalued = objective._replace(discount=vectors(0))
    for task in world.curriculum:
        course = follow(Problem(dynamics._replace(task=task), unvalued), weights, no_gains, stop)
        least = np.minimum(least, losses(dynamics, world.past_tasks, course.weights).min(axis=1))
        weights = np.array(course.weights[-1])
    return weights, least


def fatigue(world: World, start: Floats, least: Floats, gains: Vectors, stop: Integers) -> Fatigue:
    course = follow(world.problem, start, gains, stop)
    loss = losses(world.problem.dynamics, world.past_tasks, course.weights)
    task_rate = loss - np.minimum(least, loss.min(axis=1))[:, None]
    rate = task_rate.sum(axis=0)
    total = np.asarray(world.problem.dynamics.dt[0]) * (rate[1:] + rate[:-1]).sum(axis=0) / 2
    return Fatigue(course, task_rate.swapaxes(0, 1), rate, total)


def _layer_norms(gains: Floats, shape: Shape) -> Floats:
    first, second = (np.sqrt(np.square(g).sum(axis=(1, 2))) for g in layers(gains, shape))
    return np.asarray(first + second)


@np.errstate(all="ignore")  # a diverging run is flagged, and leaves its neighbours alone
def run_control(runs: Records, stop: Integers) -> dict[str, Floats]:
    """Every output of as many runs as there are lanes. They must have one shape."""
    run = runs[0]
    shape = Shape(int(run["inputs"]), int(run["hidden"]), int(run["outputs"]))
    world = build_world(runs, shape)
    start, least = pretrain(world, stop)
    gains = vectors(int(run["steps"]), len(start))
    search = new_search(
        int(run["optimizer"]), gains, int(run["iterations"]), runs["step_size"], runs["gain_bound"]
    )
    improve(world.problem, start, search, stop)
    found = fatigue(world, start, least, gains, stop)

    finer_world = world._replace(problem=world.problem.halved())
    finer = fatigue(finer_world, *pretrain(finer_world, stop), gains, stop)
    value = np.asarray(found.course.value[0])
    change = np.maximum(
        abs(np.asarray(finer.course.value[0]) - value), abs(finer.total - found.total)
    )

    amount_rate = _layer_norms(gains, shape)
    change_rate = _layer_norms(np.diff(gains, axis=0, prepend=gains[:1]), shape) / runs["dt"]
    (w1, w2), (g1, g2) = layers(found.course.weights, shape), layers(gains, shape)
    return {
        "task_fatigue_rate": found.task_rate,
        "fatigue_rate": found.rate,
        "amount_rate": amount_rate,
        "change_rate": change_rate,
        "loss": np.asarray(found.course.loss),
        "value_trace": np.asarray(search.values),
        "fatigue": found.total,
        "control_amount": runs["dt"] * amount_rate.sum(axis=0),
        "control_change": runs["dt"] * change_rate.sum(axis=0),
        "value": value,
        "integration_error": np.where(change == 0, 0.0, change / (abs(value) + found.total)),
        "w1": w1,
        "w2": w2,
        "g1": g1,
        "g2": g2,
        "teacher": world.teachers,
    }
