"""The `control` model: its parameters and outputs, and how a batch goes to the kernels."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from ennui_kernels.control import fast_single
from ennui_kernels.control.curriculum import PRETRAININGS
from ennui_kernels.control.experiment import run_control
from ennui_kernels.control.measures import INTEGRATION_TOLERANCE
from ennui_kernels.control.optimisers import OPTIMIZERS
from ennui_kernels.control.problem import INTEGRATORS, PAST_LOSSES, PRACTICES
from ennui_kernels.control.products import LayerSizes, padded, weight_count
from ennui_kernels.control.tasks import Tasks, count_ever_past
from ennui_kernels.simd import LANES
from ennui_kernels.stopping import paused

from ennui.arrays import Array
from ennui.declare.model import Model
from ennui.declare.output import Output
from ennui.declare.parameter import Columns, Faults, Parameter, Shape
from ennui.errors import BadInput
from ennui.models.control.clocks import CLOCKS
from ennui.models.control.own_tasks import parse_tasks, read_tasks

_RUNS_AT_ONCE = 2 * LANES  # the singles in a register
_RK4 = list(INTEGRATORS).index("rk4")
_GOOD, _UNSTABLE, _WORSENED = range(3)
_ROUNDING = 1e-9  # a relative fall in V that is too small to count
_FIRST_LAYER = ("hidden_unit", "input_unit")
_SECOND_LAYER = ("output_unit", "hidden_unit")
_SET_BY_PHASES = ("steps", "task", "reward_ratio", "practice")
_OF_DRAWN_TASKS = (
    "teacher_sd",
    "similarity",
    "input_correlation",
    "input_rank",
    "input_similarity",
)


def _status(outputs: dict[str, Array], is_rk4: bool) -> Array:
    """Judge each lane's run as good, unstable or worsened."""
    stable = np.ones(LANES, bool)
    for values in outputs.values():
        # The losses stand for the weights, so that what is recorded decides nothing.
        if values.ndim <= 2:
            stable &= np.isfinite(values).reshape(-1, LANES).all(axis=0)
    if is_rk4:  # Euler's rule is a model of its own, so its finite step is no error
        stable &= outputs["integration_error"] <= INTEGRATION_TOLERANCE

    worsened = np.zeros(LANES, bool)
    if len(outputs["value_trace"]) > 0:
        uncontrolled = outputs["value_trace"][0]
        worsened = outputs["value"] < uncontrolled - _ROUNDING * abs(uncontrolled)
    return np.select([~stable, worsened], [_UNSTABLE, _WORSENED], _GOOD)


def _in_vectors(rows: Array) -> list[Array]:
    """Cut rows into vectors. The last may be short."""
    return [rows[first : first + LANES] for first in range(0, len(rows), LANES)]


def _groups(rows: Array, is_single: Array) -> Iterator[tuple[Array, bool]]:
    """Yield the rows that are searched together, and whether in single precision."""
    if is_single.any():
        yield rows[is_single], True
    for vector in _in_vectors(rows[~is_single]):
        yield vector, False


def _store(outputs: dict[str, Array], rows: Array, arrays: dict[str, Array]) -> None:
    """Copy each lane's outputs into its row of the batch's arrays."""
    for name, values in outputs.items():
        if len(arrays[name]) > 0:  # an output that is not recorded has no rows
            by_lane = np.moveaxis(values, -1, 0)
            arrays[name][rows] = by_lane[: len(rows)]


def _compute(
    phases: Array, rows: Array, own_tasks: Tasks | None, stop: Array, arrays: dict[str, Array]
) -> None:
    """Compute some rows, which are at most a register's worth, and store their outputs."""
    is_single = fast_single.covers(phases[rows], own_tasks)
    is_rk4 = phases["integrator"][0, 0] == _RK4
    for group, in_single_precision in _groups(rows, is_single):
        found = run_control(phases[group], own_tasks, in_single_precision, stop)
        for vector, outputs in zip(_in_vectors(group), found, strict=True):
            outputs["status"] = _status(outputs, is_rk4)
            _store(outputs, vector, arrays)


def _simulate(
    phases: Array, tasks: int | str, stop: Array, pause: Array, status: Array, **out: Array
) -> None:
    """Compute a batch of runs, a register's worth at a time. `tasks` is a count, or their text."""
    own_tasks = None
    if isinstance(tasks, str):
        own_tasks = parse_tasks(tasks)
        phases = phases.copy()
        for name, size in _sizes_of(tasks).items():
            phases[name] = size

    arrays = out | {"status": status}
    for first in range(0, len(phases), _RUNS_AT_ONCE):
        if stop[0] or paused(pause, first):
            return
        rows = np.arange(first, min(first + _RUNS_AT_ONCE, len(phases)))
        _compute(phases, rows, own_tasks, stop, arrays)


def _sizes_of(text: str) -> dict[str, int]:
    """Give the parameters that a researcher's own tasks settle."""
    tasks, outputs, inputs, _ = parse_tasks(text).sigma_yx.shape
    return {"tasks": tasks, "inputs": inputs, "outputs": outputs}


def _size(shape: Shape, name: str) -> int:
    """Count a run's tasks, inputs or outputs. Own tasks settle all three."""
    if not isinstance(shape["tasks"], str):
        return int(shape[name])
    size = _sizes_of(shape["tasks"])[name]
    if name != "tasks" and shape[name] not in (size, _DEFAULTS[name]):
        raise BadInput(f"{name} is {shape[name]}, but the given tasks have {size}. Leave it out.")
    return size


def _past_tasks(shape: Shape) -> int:
    """Count the tasks whose forgetting is followed, and refuse a phase's task that is none."""
    count = _size(shape, "tasks")
    performed = np.array([phase["task"] for phase in shape["phases"]])
    lengths = np.array([phase["steps"] for phase in shape["phases"]])
    if performed.max() >= count:
        raise BadInput(
            f"task is {performed.max()}, but the {count} tasks are numbered from 0 to {count - 1}."
        )
    return count_ever_past(count, performed, lengths)


def _check(columns: Columns) -> Faults:
    """Find the settings of the tasks that cannot go together."""
    has_own_tasks = columns["tasks"] < 0
    for name in _OF_DRAWN_TASKS:
        is_given = columns[name] != _DEFAULTS[name]
        yield has_own_tasks & is_given, f"{name} is for drawn tasks, and own tasks are given."
    for name in ("inputs", "outputs"):
        varies = np.ptp(columns[name]) > 0
        yield has_own_tasks & varies, f"own tasks settle {name}, so it cannot vary. Leave it out."

    inputs = columns["inputs"]
    rank = np.where(columns["input_rank"] == 0, inputs, columns["input_rank"])
    yield rank > inputs, "input_rank must be at most inputs."
    yield (
        (columns["input_similarity"] < 1) & (2 * rank > inputs),
        "input_similarity under 1 needs an input_rank of at most half the inputs, so that there is "
        "room for a second subspace at right angles.",
    )
    yield (
        (columns["input_correlation"] != 0) & (rank < inputs),
        "input_correlation is for inputs of full rank. Leave out either it or input_rank.",
    )


def _work(columns: Columns) -> Any:
    """Estimate a run's relative cost, as its weights times the substeps that they take."""
    # In floats, since whole numbers this large could overflow.
    weights = columns["hidden"] * (columns["input_unit"] + columns["output_unit"]).astype(float)
    controlled_steps = (columns["iterations"] + 2.0) * columns["steps"]
    pretraining_steps = (columns["past_task"] + 1.0) * columns["pretrain_steps"]
    return weights * columns["substeps"] * (controlled_steps + pretraining_steps)


def _memory(shape: Shape) -> float:
    """Estimate the bytes that a kernel call works in."""
    tasks = _size(shape, "tasks")
    sizes = padded(LayerSizes(_size(shape, "inputs"), shape["hidden"], _size(shape, "outputs")))
    # Arrays the size of the weights: trajectories, G, the optimiser's state and scratch.
    copies = shape["steps"] * (shape["substeps"] + 16) + 3 * shape["pretrain_steps"] + 40
    # Two vectors of runs hold the statistics of each task and each phase about three times.
    statistics = 6 * (tasks + len(shape["phases"])) * sizes.inputs * (sizes.inputs + sizes.outputs)
    losses = 4 * tasks * (shape["steps"] + shape["pretrain_steps"])
    doubles_in_a_lane = copies * weight_count(sizes) + statistics + losses + shape["iterations"]
    return float(8 * LANES * doubles_in_a_lane)


_PARAMETERS = [
    Parameter("inputs", 8, "Input units", ge=1, shape=True),
    Parameter("hidden", 10, "Hidden units", ge=1),
    Parameter("outputs", 5, "Output units", ge=1, shape=True),
    Parameter(
        "tasks",
        4,
        "Tasks to draw, or your own; all but the last are pre-trained",
        ge=2,
        shape=True,
        or_document="an ennui.tasks or the path of an .npz file",
    ),
    Parameter("teacher_sd", 0.65, "SD of the entries of a teacher's two layers", ge=0),
    Parameter("student_sd", 0.01, "SD of the network's first weights", ge=0),
    Parameter("similarity", 0.0, "Correlation ρ of the last two teachers", ge=-1, le=1),
    Parameter("input_correlation", 0.0, "c in Σx[i,j] = c^abs(i - j)", ge=-1, le=1),
    Parameter(
        "input_rank",
        0,
        "Rank of the subspace in which a task's inputs lie; 0 is inputs",
        ge=0,
        default_means=("inputs", 0),
    ),
    Parameter(
        "input_similarity", 1.0, "Cosine between one task's subspace and the next's", ge=0, le=1
    ),
    Parameter("weight_decay", 0.001, "λ (Eq. 4)", ge=0),
    Parameter("tau_w", 1.0, "Time constant τw of learning (Eq. 11)", gt=0),
    Parameter("dt", 0.025, "Duration of a step, within which G is constant", gt=0),
    Parameter("pretrain_steps", 200, "Steps on each past task", ge=0, shape=True),
    Parameter("steps", 200, "Steps on the present task", ge=1),
    Parameter(
        "task",
        -1,
        "The present task, counted from 0; -1 is the last",
        ge=-1,
        shape=True,
        default_means=("tasks", -1),
    ),
    Parameter(
        "practice",
        "present",
        "What is learned: the present task, the past ones, or nothing",
        choices=PRACTICES,
        shape=True,
    ),
    Parameter("integrator", "rk4", "Rule of integration", choices=tuple(INTEGRATORS), shape=True),
    Parameter("substeps", 1, "Integration steps in a step", ge=1, shape=True, numerical=True),
    Parameter(
        "pretraining",
        "sequential",
        "Past tasks in turn, or their mean for as long",
        choices=PRETRAININGS,
        shape=True,
    ),
    Parameter("reward_ratio", 1.0, "η of the present task over that of a past one", ge=0),
    Parameter("normalize_rewards", True, "Scale the η to sum to 1"),
    Parameter(
        "past_loss",
        "unmodulated",
        "Whether G acts on past tasks' losses in Eq. 10",
        choices=PAST_LOSSES,
        shape=True,
    ),
    Parameter("gain_bound", 0.5, "G is clipped to ± this", ge=0),
    Parameter("control_cost", 0.0, "V lost per unit of time and of ‖G‖²", ge=0),
    Parameter("discount", 1.0, "V's integrand is weighted by this to the power t", ge=0, le=1),
    Parameter("optimizer", "adam", "How G climbs V", choices=OPTIMIZERS, shape=True),
    Parameter("iterations", 300, "Optimiser's iterations; 0 is no control", ge=0),
    Parameter("step_size", 0.5, "Optimiser's step", ge=0),
    Parameter(
        "shortcut",
        False,
        "Search mostly by Euler's rule, in about half the time. It biases control_change",
        numerical=True,
        shape=True,
    ),
    Parameter(
        "precision",
        "single",
        "Of the search for G; all else is in double",
        choices=fast_single.PRECISIONS,
        numerical=True,
    ),
    Parameter(
        "tuned",
        True,
        "If false, no faster form of the equations runs, and all is in double precision",
        numerical=True,
        shape=True,
    ),
]
_DEFAULTS = {parameter.name: parameter.default for parameter in _PARAMETERS}

MODEL = Model(
    name="control",
    description="Fatigue as forgetting, in a network under optimal gain control (Li et al., 2024)",
    revision=3,
    parameters=_PARAMETERS,
    readers={"tasks": read_tasks},
    indices=["task"],
    phases_along="step",
    fixed=[p.name for p in _PARAMETERS if p.name not in _SET_BY_PHASES],
    dimensions={
        "time": lambda shape: shape["steps"] + 1,
        "step": "steps",
        "iteration": "iterations",
        "task": lambda shape: _size(shape, "tasks"),
        "past_task": _past_tasks,
        "input_unit": lambda shape: _size(shape, "inputs"),
        "other_input_unit": lambda shape: _size(shape, "inputs"),
        "hidden_unit": "hidden",
        "output_unit": lambda shape: _size(shape, "outputs"),
    },
    clocks=CLOCKS,
    outputs=[
        Output("fatigue_rate", "Forgetting of all past tasks (Eq. 14)", "time", units="loss"),
        Output(
            "task_fatigue_rate",
            "Loss above its least (Eq. 13)",
            ("time", "past_task"),
            units="loss",
        ),
        Output("amount_rate", "Amount of control (Eq. 16)", "step"),
        Output("change_rate", "Change of control (Eq. 17)", "step", units="1/time"),
        Output(
            "loss", "The present task's modulated loss at the step's start", "step", units="loss"
        ),
        Output(
            "value_trace",
            "V before the iteration, by the rule of integration that it takes",
            "iteration",
            units="loss time",
        ),
        Output("fatigue", "Cumulated fatigue (Eq. 15)", units="loss time"),
        Output("control_amount", "Cumulated amount of control", units="time"),
        Output("control_change", "Cumulated change of control"),
        Output("value", "V under the final G (Eq. 10)", units="loss time"),
        Output("integration_error", "Relative change in V or fatigue at half the step"),
        Output("w1", "W1", ("time", *_FIRST_LAYER), record="weights"),
        Output("w2", "W2", ("time", *_SECOND_LAYER), record="weights"),
        Output("g1", "G1", ("step", *_FIRST_LAYER), record="weights"),
        Output("g2", "G2", ("step", *_SECOND_LAYER), record="weights"),
        Output(
            "teacher", "Each task's map T", ("task", "output_unit", "input_unit"), record="weights"
        ),
        Output(
            "sigma_x",
            "Each task's Σx",
            ("task", "input_unit", "other_input_unit"),
            record="covariances",
        ),
    ],
    kernel=_simulate,
    flags={
        "unstable": "the step is too large for the weights, so raise substeps",
        "worsened": "the search ended below the V of no control, so lower step_size",
    },
    check=_check,
    work=_work,
    memory=_memory,
    lanes=_RUNS_AT_ONCE,
)
