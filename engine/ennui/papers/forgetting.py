"""Li et al. (2024), Experiment 1."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ennui.arrays import Array
from ennui.papers.citations import LI
from ennui.papers.claims import MARGIN, Claim, relative
from ennui.papers.panels import PaperFigure, as_conditions, course_panel
from ennui.papers.results import parameter_value
from ennui.plots import marks
from ennui.plots.style import Panel, ordered_colours

TIME, CUMULATED = "Time on the present task (τw)", "Cumulated fatigue"
SEARCHED = (
    "The setting of plain ascent was found by a search among about 1,000, and its controller is "
    "far from the optimum."
)


def under_each_controller(experiment: str) -> dict[str, str]:
    return {"Adam": experiment, "plain ascent": f"{experiment}_ascent"}


def times(result: xr.Dataset) -> Array:
    return np.asarray(result["time"].values * parameter_value(result, "dt"))


def cumulated_course(result: xr.Dataset, name: str) -> xr.DataArray:
    cumulated: xr.DataArray = result[name].cumulative_integrate("time") * parameter_value(
        result, "dt"
    )
    return cumulated.where(result["status"] == 0)


def _controlled(result: xr.Dataset) -> xr.Dataset:
    return result.isel(condition=[int(np.argmax(np.ravel(parameter_value(result, "iterations"))))])


def _experiment_1(result: xr.Dataset) -> list[Panel]:
    time, controlled = times(result), _controlled(result)
    names = [str(label).capitalize() for label in result["label"].values]
    tasks = [f"Task {task + 1}" for task in result["past_task"].values]
    rates = as_conditions(controlled["task_fatigue_rate"], "past_task")
    sums = as_conditions(cumulated_course(controlled, "task_fatigue_rate"), "past_task")
    shades, total = ordered_colours(len(tasks)), cumulated_course(result, "fatigue_rate")

    def single(seed: int) -> Panel:
        def draw(axes: Axes) -> None:
            axes.set_prop_cycle(color=shades)
            lines = axes.plot(time, rates.values[:, seed].T)
            axes.set(title=f"One run (seed {seed})", xlabel=TIME, ylabel="Fatigue rate")
            marks.legend_above(axes, lines, tasks)

        return draw

    return [
        course_panel(result["fatigue_rate"], time, names, "All past tasks", TIME, "Fatigue rate"),
        course_panel(
            rates, time, tasks, "Each past task, under control", TIME, "Fatigue rate", shades
        ),
        single(0),
        course_panel(total, time, names, "All past tasks", TIME, CUMULATED),
        course_panel(sums, time, tasks, "Each past task, under control", TIME, CUMULATED, shades),
        single(1),
    ]


FIGURES = [
    PaperFigure(
        "li_2",
        f"{LI}, Fig. 2: fatigue as forgetting, under Adam",
        "The network has learned three tasks, and now learns a fourth. Fatigue is how far the old "
        "tasks' losses stand above their least, and (d) and (e) are the integrals of (a) and (b) "
        "over the time shown. The paper shows single runs under control, like (c) and (f), which "
        "are simply the first two seeds.",
        ("forgetting",),
        _experiment_1,
    ),
    PaperFigure(
        "li_2_ascent",
        f"{LI}, Fig. 2: the same, under plain ascent",
        f"G takes 100 steps of gradient ascent of size 0.3. {SEARCHED}",
        ("forgetting_ascent",),
        _experiment_1,
    ),
]


def _rate(result: xr.Dataset) -> xr.DataArray:
    return _controlled(result)["fatigue_rate"]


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
    totals = _controlled(result)["task_fatigue_rate"].sum("time")
    return (totals.argmax("past_task") == 0) - 1 / totals.sizes["past_task"]


CLAIMS = [
    Claim(
        "fatigue_linear",
        LI,
        "Cumulated fatigue grows about linearly with time on task",
        "R² of a line through the second half of its mean course",
        under_each_controller("forgetting"),
        _rate,
        _linearity,
        turns_on="optimizer",
        above=0.99,
        note="The integral of any steady positive rate passes this test.",
    ),
    Claim(
        "highest_at_start",
        LI,
        "The fatigue rate is highest at the start",
        "Relative excess of its peak in the first tenth over its peak afterwards",
        under_each_controller("forgetting"),
        _rate,
        _early_peak,
        turns_on="optimizer",
        above=MARGIN,
        note="The high start is forgetting left from pre-training, which control then repairs.",
    ),
    Claim(
        "levels_off",
        LI,
        "The fatigue rate then levels off",
        "Its range in the last quarter, as a share of its whole range",
        under_each_controller("forgetting"),
        _rate,
        lambda m: np.ptp(m[0, -(m.shape[1] // 4) :]) / (np.ptp(m) or 1),
        turns_on="optimizer",
        below=0.1,
        note="The teachers' scale was chosen to put the plateau near the paper's 80, so that level "
        "is no evidence.",
    ),
    Claim(
        "oldest_suffers_most",
        LI,
        "The oldest task suffers most, more often than by chance",
        "Share of runs in which it has the most cumulated fatigue, less the third that is chance",
        under_each_controller("forgetting"),
        _oldest_suffers_most,
        lambda m: m[0],
        turns_on="optimizer",
        above=0,
        note="The paper says only that it does in some runs, which would be true of any task. "
        "The second oldest suffers most about as often: it is the newest that is spared.",
    ),
]
