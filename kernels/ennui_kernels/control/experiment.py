"""A vector of runs: pre-train, search for G, and measure fatigue.

The lane is the last axis of every array. Sums run along other axes, so that all lanes get the same
arithmetic in the same order.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ennui_kernels.arrays import Flags, Floats, Integers, Records
from ennui_kernels.control import equations
from ennui_kernels.control.drivers import Trajectory, integrate, losses
from ennui_kernels.control.fast_search import optimise
from ennui_kernels.control.optimisers import new_search
from ennui_kernels.control.problem import (
    INTEGRATORS,
    PRESENT,
    Phase,
    Problem,
    TaskStatistics,
    build_problem,
    halved,
    per_lane,
    powers,
    side_by_side,
)
from ennui_kernels.control.products import LayerSizes, layers, padded, weight_count
from ennui_kernels.control.teachers import draw_networks
from ennui_kernels.simd import LANES, Vectors, vectors, vectors_like
from ennui_kernels.streams import new_streams

PRETRAININGS = ("sequential", "interleaved")
PAST_LOSSES = ("unmodulated", "modulated")
PRECISIONS = ("single", "double")
INTEGRATION_TOLERANCE = 0.05


class Curriculum(NamedTuple):
    shape: LayerSizes
    problem: Problem
    tasks: list[TaskStatistics]
    curriculum: list[Problem]
    student: Vectors
    teachers: Floats


class Pretrained(NamedTuple):
    weights: Vectors
    least_loss: Floats  # of each past task, on the way


def build_curriculum(phases: Records) -> Curriculum:
    """`phases` has a row a lane. The runs must have one shape."""
    runs, run = np.ascontiguousarray(phases[:, 0]), phases[0, 0]
    shape = LayerSizes(int(run["inputs"]), int(run["hidden"]), int(run["outputs"]))
    student = vectors(weight_count(padded(shape)))
    teachers = np.zeros((run["tasks"], shape.outputs, shape.inputs, len(runs)))
    drawn = [np.zeros(layer.shape) for layer in layers(student, shape)]
    draw_networks(runs, new_streams(), drawn[0], drawn[1], teachers)
    for layer, values in zip(layers(student, shape), drawn, strict=True):
        layer[:] = values

    units = np.arange(shape.inputs)
    sigma_x = powers(runs["input_correlation"], abs(units[:, None] - units)[..., None])
    sigma_yx: Floats = np.zeros(teachers.shape)
    for unit in units:
        sigma_yx += teachers[:, :, unit, None] * sigma_x[unit]
    trace_y = (sigma_yx * teachers).sum(axis=(1, 2))
    tasks = [TaskStatistics(sigma_x, yx, y) for yx, y in zip(sigma_yx, trace_y, strict=True)]
    past = TaskStatistics(sigma_x, sigma_yx[:-1].mean(axis=0), trace_y[:-1].mean(axis=0))

    settings: dict[str, Any] = {name: runs[name] for name in runs.dtype.names or ()}
    settings["integrator"] = list(INTEGRATORS)[run["integrator"]]
    settings["past_loss"] = PAST_LOSSES[run["past_loss"]]
    settings["substeps"] = run["substeps"]
    past_tasks, plan = len(tasks) - 1, []
    for phase in phases.T:
        ratio = phase["reward_ratio"]
        total = np.where(runs["normalize_rewards"], ratio + past_tasks, 1.0)
        plan.append(
            Phase(phase["steps"][0], phase["practice"][0], ratio / total, past_tasks / total)
        )
    problem = build_problem(shape, tasks[-1], past, plan, settings)

    sequential = PRETRAININGS[run["pretraining"]] == "sequential"
    lesson = [Phase(run["pretrain_steps"], PRESENT, 1.0, 0.0)]
    curriculum = [
        build_problem(shape, task if sequential else past, past, lesson, settings)
        for task in tasks[:-1]
    ]
    return Curriculum(shape, problem, tasks, curriculum, student, teachers)


def pretrain(world: Curriculum, stop: Integers) -> Pretrained:
    weights, least = world.student, np.asarray(np.inf)
    for lesson in world.curriculum:
        no_gains = vectors(len(lesson.phase_of_step), len(weights))
        path = integrate(lesson, weights, no_gains, stop, valued=False).weights
        least = np.minimum(least, losses(lesson, world.shape, world.tasks[:-1], path).min(axis=0))
        weights = per_lane(path[-1], len(weights))
    return Pretrained(weights, least)


def fits_single_precision(phases: Records) -> Flags:
    """Whether each run asks for it, and has no scale at which it would lose what matters."""
    runs, step = phases[:, 0], phases["dt"][:, 0] / phases["tau_w"][:, 0]
    length = runs["tasks"] * runs["pretrain_steps"] + phases["steps"].sum(axis=1)
    ranges = [
        (runs["teacher_sd"], 0.1, 10),
        (runs["student_sd"], 1e-4, 10),
        (runs["dt"], 1e-4, 1e4),
        (step / runs["substeps"], 1e-3, 1e4),
        (runs["gain_bound"], 1e-2, 1e4),
        (runs["step_size"], 1e-3, 1e4),
        (runs["control_cost"], 0, 1e4),
        (runs["weight_decay"] * step * length, 0, 10),
        (phases["reward_ratio"].max(axis=1), 0, 1e4),
    ]
    inside = [(low <= values) & (values <= high) for values, low, high in ranges]
    return np.asarray(np.all(inside, axis=0) & (runs["precision"] == PRECISIONS.index("single")))


def search_gains(
    runs: Sequence[Records],
    worlds: Sequence[Curriculum],
    starts: Sequence[Pretrained],
    single: bool,
    stop: Integers,
) -> tuple[Floats, Floats]:
    """G, and V before each iteration: of one vector of runs or, in single precision, of two."""
    each = [
        (world.problem, start.weights, per_lane(some["step_size"]), per_lane(some["gain_bound"]))
        for some, world, start in zip(runs, worlds, starts, strict=True)
    ]
    problem, start, step_size, bound = map(side_by_side, each[0], each[-1]) if single else each[0]
    run, gains = runs[0][0], vectors_like(start, len(problem.phase_of_step), len(start))
    search = new_search(int(run["optimizer"]), gains, int(run["iterations"]), step_size, bound)
    if run["iterations"]:
        optimise(problem, start, search, stop)
    return np.asarray(gains), np.asarray(search.values)


def _fatigue(
    world: Curriculum, start: Pretrained, gains: Vectors, stop: Integers
) -> tuple[Trajectory, Floats]:
    course = integrate(world.problem, start.weights, gains, stop)
    loss = losses(world.problem, world.shape, world.tasks[:-1], course.weights)
    return course, equations.task_fatigue_rate(loss, start.least_loss)


def _measure(
    phases: Records, world: Curriculum, start: Pretrained, gains: Vectors, stop: Integers
) -> dict[str, Floats]:
    dt, shape = phases["dt"][:, 0], world.shape
    course, task_rate = _fatigue(world, start, gains, stop)
    finer_world = world._replace(
        problem=halved(world.problem), curriculum=[halved(each) for each in world.curriculum]
    )
    finer, finer_task_rate = _fatigue(finer_world, pretrain(finer_world, stop), gains, stop)
    rate, finer_rate = equations.fatigue_rate(task_rate), equations.fatigue_rate(finer_task_rate)
    amount_rate = equations.control_amount_rate(layers(gains, shape))
    change_rate = equations.control_change_rate(layers(gains, shape), dt)

    def outcomes(first: int, end: int) -> dict[str, Floats]:
        fatigue = equations.cumulated_fatigue(rate[first : end + 1], dt)
        value = np.asarray(course.step_value[first:end]).sum(axis=0)
        change = np.maximum(
            abs(np.asarray(finer.step_value[first:end]).sum(axis=0) - value),
            abs(equations.cumulated_fatigue(finer_rate[first : end + 1], dt) - fatigue),
        )
        return {
            "fatigue": fatigue,
            "control_amount": dt * amount_rate[first:end].sum(axis=0),
            "control_change": dt * change_rate[first:end].sum(axis=0),
            "value": value,
            "integration_error": np.where(change == 0, 0.0, change / (abs(value) + fatigue)),
        }

    bounds = [0, *phases["steps"][0].cumsum()]
    by_phase = [outcomes(first, end) for first, end in itertools.pairwise(bounds)]
    (w1, w2), (g1, g2) = layers(course.weights, shape), layers(gains, shape)
    return {
        **outcomes(0, len(gains)),
        **{f"{name}_by_phase": np.array([each[name] for each in by_phase]) for name in by_phase[0]},
        "task_fatigue_rate": task_rate,
        "fatigue_rate": rate,
        "amount_rate": amount_rate,
        "change_rate": change_rate,
        "loss": losses(world.problem, shape, world.tasks[-1:], course.weights, gains)[:, 0],
        "w1": w1,
        "w2": w2,
        "g1": g1,
        "g2": g2,
        "teacher": world.teachers,
    }


@np.errstate(all="ignore")  # a diverging run is flagged, and leaves its neighbours alone
def run_control(
    vectors_of_runs: list[Records], single: bool, stop: Integers
) -> list[dict[str, Floats]]:
    """Every output of one vector of runs or, in single precision, of one or two."""
    worlds = [build_curriculum(phases) for phases in vectors_of_runs]
    starts = [pretrain(world, stop) for world in worlds]
    runs = [phases[:, 0] for phases in vectors_of_runs]
    all_gains, all_values = search_gains(runs, worlds, starts, single, stop)
    found = []
    for index, (phases, world, start) in enumerate(
        zip(vectors_of_runs, worlds, starts, strict=True)
    ):
        lanes, gains = slice(index * LANES, (index + 1) * LANES), vectors(*all_gains.shape[:-1])
        trace = all_values[:, lanes].astype(float)
        if len(trace):  # the search is judged against this, so it must be exact
            trace[0] = integrate(world.problem, start.weights, gains, stop).value
        bound = phases["gain_bound"][:, 0]  # which single precision may have rounded up
        gains[:] = all_gains[..., lanes].astype(float).clip(-bound, bound)
        found.append(_measure(phases, world, start, gains, stop) | {"value_trace": trace})
    return found
