"""The `control` model."""

from typing import Any

import numpy as np
from ennui_kernels.control import experiment, products
from ennui_kernels.control.optimisers import OPTIMIZERS
from ennui_kernels.control.problem import INTEGRATORS, PRACTICES
from ennui_kernels.simd import LANES
from ennui_kernels.stopping import paused

from ennui.arrays import Array
from ennui.declare.model import Model
from ennui.declare.output import Output
from ennui.declare.parameter import Columns, Parameter, Shape

_RK4 = list(INTEGRATORS).index("rk4")
_FIRST, _SECOND = ("hidden_unit", "input_unit"), ("output_unit", "hidden_unit")
_GOOD, _UNSTABLE, _WORSENED = range(3)
_ROUNDING = 1e-9


def _status(found: dict[str, Array], is_rk4: bool) -> Array:
    stable = (found["integration_error"] <= experiment.INTEGRATION_TOLERANCE) | (not is_rk4)
    for values in found.values():
        # The losses stand for the weights, so that what is recorded decides nothing.
        if values.ndim <= 2:
            stable &= np.isfinite(values).reshape(-1, LANES).all(axis=0)
    first = found["value_trace"][0] if len(found["value_trace"]) else found["value"]
    worsened = found["value"] < first - _ROUNDING * abs(first)
    return np.select([~stable, worsened], [_UNSTABLE, _WORSENED], _GOOD)


def _run(phases: Array, stop: Array, pause: Array, status: Array, **out: Array) -> None:
    single = experiment.fits_single_precision(phases)
    for first in range(0, len(phases), 2 * LANES):
        if stop[0] or paused(pause, first):
            return
        rows = np.arange(first, min(first + 2 * LANES, len(phases)))
        doubles, singles = (_in_vectors(rows[single[rows] == which]) for which in (False, True))
        for group in filter(None, [singles, *([each] for each in doubles)]):
            vectors = [phases[each[np.arange(LANES).clip(max=len(each) - 1)]] for each in group]
            results = experiment.run_control(vectors, group is singles, stop)
            for each, found in zip(group, results, strict=True):
                status[each] = _status(found, phases["integrator"][0, 0] == _RK4)[: len(each)]
                for name, values in found.items():
                    if len(out[name]):
                        out[name][each] = np.moveaxis(values, -1, 0)[: len(each)]


def _in_vectors(rows: Array) -> list[Array]:
    """In a short last one, the spare lanes will repeat its last run."""
    return [rows[first : first + LANES] for first in range(0, len(rows), LANES)]


def _work(columns: Columns) -> Any:
    weights = columns["hidden"] * (columns["inputs"] + columns["outputs"] + 0.0)
    controlled = (columns["iterations"] + 2.0) * columns["steps"]
    return (
        weights * columns["substeps"] * (controlled + columns["tasks"] * columns["pretrain_steps"])
    )


def _memory(shape: Shape) -> float:
    sizes = products.padded(products.LayerSizes(shape["inputs"], shape["hidden"], shape["outputs"]))
    points = shape["steps"] * (shape["substeps"] + 16) + 3 * shape["pretrain_steps"] + 40
    per_task = sizes.inputs * (sizes.inputs + 3 * sizes.outputs)
    per_task += 4 * (shape["steps"] + shape["pretrain_steps"])
    doubles = (
        points * products.weight_count(sizes) + shape["tasks"] * per_task + shape["iterations"]
    )
    return float(8 * LANES * doubles)


_PARAMETERS = [
    Parameter("inputs", 8, "Input units", ge=1),
    Parameter("hidden", 10, "Hidden units", ge=1),
    Parameter("outputs", 5, "Output units", ge=1),
    Parameter("tasks", 4, "Tasks; the last is the present one", ge=2),
    Parameter("teacher_sd", 0.65, "SD of the entries of a teacher's two layers", ge=0),
    Parameter("student_sd", 0.01, "SD of the network's first weights", ge=0),
    Parameter("similarity", 0.0, "Correlation ρ of the last two teachers", ge=-1, le=1),
    Parameter("input_correlation", 0.0, "c in Σx[i,j] = c^abs(i - j)", ge=-1, le=1),
    Parameter("weight_decay", 0.001, "λ (Eq. 4)", ge=0),
    Parameter("tau_w", 1.0, "Time constant τw of learning (Eq. 11)", gt=0),
    Parameter("dt", 0.025, "Duration of a step, within which G is constant", gt=0),
    Parameter("pretrain_steps", 200, "Steps on each past task", ge=0, shape=True),
    Parameter("steps", 200, "Steps on the present task", ge=1),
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
        choices=experiment.PRETRAININGS,
        shape=True,
    ),
    Parameter("reward_ratio", 1.0, "η of the present task over that of a past one", ge=0),
    Parameter("normalize_rewards", True, "Scale the η to sum to 1"),
    Parameter(
        "past_loss",
        "unmodulated",
        "Whether G acts on past tasks' losses in Eq. 10",
        choices=experiment.PAST_LOSSES,
        shape=True,
    ),
    Parameter("gain_bound", 0.5, "G is clipped to ± this", ge=0),
    Parameter("control_cost", 0.0, "V lost per unit of time and of ‖G‖²", ge=0),
    Parameter("discount", 1.0, "V's integrand is weighted by this to the power t", ge=0, le=1),
    Parameter("optimizer", "adam", "How G climbs V", choices=OPTIMIZERS, shape=True),
    Parameter("iterations", 300, "Optimiser's iterations; 0 is no control", ge=0),
    Parameter("step_size", 0.5, "Optimiser's step", ge=0),
    Parameter(
        "precision",
        "single",
        "Of the search for G; all else is in double",
        choices=experiment.PRECISIONS,
        numerical=True,
    ),
]

MODEL = Model(
    name="control",
    description="Fatigue as forgetting, in a network under optimal gain control (Li et al., 2024)",
    revision=2,
    parameters=_PARAMETERS,
    phases_along="step",
    fixed=[p.name for p in _PARAMETERS if p.name not in ("steps", "reward_ratio", "practice")],
    dimensions={
        "time": lambda shape: shape["steps"] + 1,
        "step": "steps",
        "iteration": "iterations",
        "task": "tasks",
        "past_task": lambda shape: shape["tasks"] - 1,
        "input_unit": "inputs",
        "hidden_unit": "hidden",
        "output_unit": "outputs",
    },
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
        Output("value_trace", "V before the iteration", "iteration", units="loss time"),
        Output("fatigue", "Cumulated fatigue (Eq. 15)", units="loss time"),
        Output("control_amount", "Cumulated amount of control", units="time"),
        Output("control_change", "Cumulated change of control"),
        Output("value", "V under the final G (Eq. 10)", units="loss time"),
        Output("integration_error", "Relative change in V or fatigue at half the step"),
        Output("w1", "W1", ("time", *_FIRST), record="weights"),
        Output("w2", "W2", ("time", *_SECOND), record="weights"),
        Output("g1", "G1", ("step", *_FIRST), record="weights"),
        Output("g2", "G2", ("step", *_SECOND), record="weights"),
        Output(
            "teacher", "Each task's map T", ("task", "output_unit", "input_unit"), record="weights"
        ),
    ],
    kernel=_run,
    flags={
        "unstable": "the step is too large for the weights, so raise substeps",
        "worsened": "the search ended below the V of no control, so lower step_size",
    },
    work=_work,
    memory=_memory,
    lanes=2 * LANES,
)
