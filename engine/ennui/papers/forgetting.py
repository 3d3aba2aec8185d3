"""Li et al. (2024), Experiment 1."""

import json

import numpy as np
import xarray as xr

from ennui.models.declaration import Array
from ennui.papers.claims import MARGIN, Claim, relative
from ennui.papers.common import LI, Illustration, as_conditions, courses, where
from ennui.plots.style import Panel, ordered_colours

STEP, CUMULATED = "Step on the present task", "Cumulated fatigue"


def cumulated_course(result: xr.Dataset, name: str) -> xr.DataArray:
    dt = json.loads(result.attrs["study"])["params"]["dt"]
    cumulated: xr.DataArray = result[name].cumulative_integrate("time") * dt
    return cumulated.where(result["status"] == 0)


def _experiment_1(result: xr.Dataset) -> list[Panel]:
    steps, controlled = result["time"].values, where(result, label="control")
    names = [str(label).capitalize() for label in result["label"].values]
    tasks = [f"Task {task + 1}" for task in result["past_task"].values]
    rates = as_conditions(controlled["task_fatigue_rate"], "past_task")
    sums = as_conditions(cumulated_course(controlled, "task_fatigue_rate"), "past_task")
    shades = ordered_colours(len(tasks))
    return [
        courses(result["fatigue_rate"], steps, names, "All past tasks", STEP, "Fatigue rate"),
        courses(
            cumulated_course(result, "fatigue_rate"),
            steps,
            names,
            "All past tasks",
            STEP,
            CUMULATED,
        ),
        courses(rates, steps, tasks, "Each past task, under control", STEP, "Fatigue rate", shades),
        courses(sums, steps, tasks, "Each past task, under control", STEP, CUMULATED, shades),
    ]


FIGURES = [
    Illustration(
        "li_2", f"{LI}, Fig. 2: fatigue as forgetting",
        "The network has learned three tasks, and now learns a fourth. Fatigue is how far the old "
        "tasks' losses stand above their least. The paper shows single runs, all under control.",
        ("forgetting",), _experiment_1,
    ),
]  # fmt: skip


def _rate(result: xr.Dataset) -> xr.DataArray:
    return where(result, label="control")["fatigue_rate"]


def _linearity(means: Array) -> float:
    late = means[0, means.shape[1] // 2 :]
    cumulated = (late[1:] + late[:-1]).cumsum()
    return (
        float(np.corrcoef(cumulated, np.arange(len(cumulated)))[0, 1] ** 2)
        if np.ptp(cumulated)
        else 0.0
    )


def _early_peak(means: Array) -> float:
    early, later = np.split(means[0], [means.shape[1] // 10])
    return float(relative(early.max(), later.max()))


def _oldest_suffers_most(result: xr.Dataset) -> xr.DataArray:
    totals = where(result, label="control")["task_fatigue_rate"].sum("time")
    return totals[..., 0] > totals[..., 1:].max("past_task")


CLAIMS = [
    Claim(
        "fatigue_linear",
        LI,
        "Cumulated fatigue grows about linearly with time on task",
        "R² of a line through the second half of its mean course",
        "forgetting",
        _rate,
        _linearity,
        above=0.99,
        note="The integral of any steady positive rate passes this test.",
    ),
    Claim(
        "highest_at_start",
        LI,
        "The fatigue rate is highest at the start",
        "Relative excess of its peak in the first tenth over its peak afterwards",
        "forgetting",
        _rate,
        _early_peak,
        above=MARGIN,
        note="The high start is forgetting left from pre-training, which control then repairs.",
    ),
    Claim(
        "levels_off",
        LI,
        "The fatigue rate then levels off",
        "Its range in the last quarter, as a share of its whole range",
        "forgetting",
        _rate,
        lambda m: np.ptp(m[0, -(m.shape[1] // 4) :]) / (np.ptp(m) or 1),
        below=0.1,
        note="The teachers' scale was chosen to put the plateau near the paper's 80, so that level "
        "is no evidence.",
    ),
    Claim(
        "oldest_suffers_most",
        LI,
        "The oldest task suffers most, in some runs",
        "Share of runs in which it has the most cumulated fatigue",
        "forgetting",
        _oldest_suffers_most,
        lambda m: m[0],
        above=MARGIN,
    ),
]
