"""Li et al. (2024), Experiment 1: fatigue as the forgetting of past tasks (Fig. 2).

It also has what the paper's other topics, `incentive` and `similarity`, share with this one.
"""

import functools

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ennui.arrays import Array
from ennui.papers.citations import LI
from ennui.papers.claims import MARGIN, Claim
from ennui.papers.estimates import relative
from ennui.papers.panels import PaperFigure, as_conditions, course_panel
from ennui.papers.results import parameter_value
from ennui.plots import marks
from ennui.plots.style import Panel, ordered_colours

TIME_LABEL = "Time on the present task (τw)"
CUMULATED_LABEL = "Cumulated fatigue"
ASCENT_CAVEAT = (
    "The setting of plain ascent was found by a search among about 1,000, and its controller is "
    "far from the optimum."
)


def under_each_controller(experiment: str, setting: str = "") -> dict[str, str]:
    """Name an experiment and its twin, which optimise the control signal G in two ways.

    If a claim has other experiments too, `setting` begins the labels of these.
    """
    prefix = f"{setting}, " if setting else ""
    return {f"{prefix}Adam": experiment, f"{prefix}plain ascent": f"{experiment}_ascent"}


def times(result: xr.Dataset) -> Array:
    """Get the elapsed time along a course, in the paper's units of τw."""
    return np.asarray(result["elapsed_time"] / parameter_value(result, "tau_w"))


def cumulated_course(result: xr.Dataset, rate: str) -> xr.DataArray:
    """Integrate the output `rate` up to each time. A flagged run is NaN throughout."""
    dt = parameter_value(result, "dt")
    cumulated: xr.DataArray = result[rate].cumulative_integrate("time") * dt
    return cumulated.where(result["status"] == 0)


def _under_control(result: xr.Dataset) -> xr.Dataset:
    """Select the condition whose G was optimised longest. Zero iterations means no control."""
    iterations = np.ravel(parameter_value(result, "iterations"))
    return result.isel(condition=[int(iterations.argmax())])


def _forgetting_panels(result: xr.Dataset) -> list[Panel]:
    """Make Fig. 2: the fatigue rate in one row, and its integral in the next.

    Each row has all past tasks together, then each of them apart, then a single run's rates.
    """
    time = times(result)
    controlled = _under_control(result)
    conditions = [str(label).capitalize() for label in result["label"].values]
    tasks = [f"Task {task + 1}" for task in result["past_task"].values]
    task_colours = ordered_colours(len(tasks))
    task_rates = as_conditions(controlled["task_fatigue_rate"], "past_task")
    task_sums = as_conditions(cumulated_course(controlled, "task_fatigue_rate"), "past_task")

    def all_tasks(values: xr.DataArray, ylabel: str) -> Panel:
        return course_panel(
            values, time, title="All past tasks", xlabel=TIME_LABEL, ylabel=ylabel, names=conditions
        )

    def each_task(values: xr.DataArray, ylabel: str) -> Panel:
        return course_panel(
            values,
            time,
            title="Each past task, under control",
            xlabel=TIME_LABEL,
            ylabel=ylabel,
            names=tasks,
            colours=task_colours,
        )

    def draw_one_run(seed: int, axes: Axes) -> None:
        axes.set_prop_cycle(color=task_colours)
        lines = axes.plot(time, task_rates.isel(seed=seed).values.T)
        axes.set(title=f"One run (seed {seed})", xlabel=TIME_LABEL, ylabel="Fatigue rate")
        marks.legend_above(axes, lines, tasks)

    return [
        all_tasks(result["fatigue_rate"], "Fatigue rate"),
        each_task(task_rates, "Fatigue rate"),
        functools.partial(draw_one_run, 0),
        all_tasks(cumulated_course(result, "fatigue_rate"), CUMULATED_LABEL),
        each_task(task_sums, CUMULATED_LABEL),
        functools.partial(draw_one_run, 1),
    ]


FIGURES = [
    PaperFigure(
        name="li_2",
        title=f"{LI}, Fig. 2: fatigue as forgetting, under Adam",
        caption="The network has learned three tasks, and now learns a fourth. Fatigue is how far "
        "the old tasks' losses stand above their least, and (d) and (e) are the integrals of (a) "
        "and (b) over the time shown. The paper shows single runs under control, like (c) and "
        "(f), which are simply the first two seeds.",
        experiments=["forgetting"],
        panels=_forgetting_panels,
    ),
    PaperFigure(
        name="li_2_ascent",
        title=f"{LI}, Fig. 2: the same, under plain ascent",
        caption=f"G takes 100 steps of gradient ascent of size 0.3. {ASCENT_CAVEAT}",
        experiments=["forgetting_ascent"],
        panels=_forgetting_panels,
    ),
]


def _fatigue_rate(result: xr.Dataset) -> xr.DataArray:
    """Get the time course of the fatigue rate, under control."""
    return _under_control(result)["fatigue_rate"]


def _linearity(means: Array) -> float:
    """Find the R² of a line through the rate's integral over its second half; 0 if that is flat."""
    (rate,) = means
    late = rate[len(rate) // 2 :]
    cumulated = (late[1:] + late[:-1]).cumsum()  # by trapezoids, whose scale R² ignores
    if np.ptp(cumulated) == 0:
        return 0.0
    correlation = np.corrcoef(cumulated, np.arange(len(cumulated)))[0, 1]
    return float(correlation**2)


def _early_peak(means: Array) -> float:
    """Find how far, relatively, the rate in the first quarter climbs above its start and the rest.

    The rate at the start is left from pre-training. Only a rise above it is the new task's doing.
    """
    (rate,) = means
    quarter = max(len(rate) // 4, 2)
    elsewhere = np.append(rate[quarter:], rate[0])
    return float(relative(rate[1:quarter].max(), elsewhere.max()))


def _late_range(means: Array) -> float:
    """Find the rate's range in the last quarter, as a share of its whole range."""
    (rate,) = means
    whole_range = np.ptp(rate)
    if whole_range == 0:
        return 0.0
    quarter = len(rate) // 4
    return float(np.ptp(rate[-quarter:]) / whole_range)


def _oldest_beyond_chance(result: xr.Dataset) -> xr.DataArray:
    """Score a run 1 if its oldest task has the most fatigue, else 0, and subtract chance."""
    totals = _under_control(result)["task_fatigue_rate"].sum("time")
    oldest_has_most = totals.argmax("past_task") == 0
    chance = 1 / totals.sizes["past_task"]
    return oldest_has_most.astype(float) - chance


CLAIMS = [
    Claim(
        id="fatigue_linear",
        paper=LI,
        text="Cumulated fatigue grows about linearly with time on task",
        statistic="R² of a line through the second half of its mean course",
        experiment=under_each_controller("forgetting"),
        measure=_fatigue_rate,
        estimate=_linearity,
        above=0.99,
        experiments_differ_in=["optimizer"],
        note="The integral of any steady positive rate passes this test.",
    ),
    Claim(
        id="highest_at_start",
        paper=LI,
        text="Learning the new task brings an early peak in the fatigue rate",
        statistic="Relative excess of its peak in the first quarter over both its value at the "
        "start and its peak afterwards",
        experiment=under_each_controller("forgetting", "4 tasks")
        | under_each_controller("one_past_task", "2 tasks"),
        measure=_fatigue_rate,
        estimate=_early_peak,
        above=MARGIN,
        experiments_differ_in=["tasks", "optimizer"],
        why_not="With the paper's 4 tasks the rate under control is highest before the new task "
        "has taught anything. That start is forgetting left from pre-training, and is as high "
        "without control.",
        note="With 2 tasks pre-training leaves no forgetting. The rate then peaks sharply at a "
        "tenth of the time under Adam, and broadly at a third under plain ascent. The first "
        "quarter counts as early, which we chose after seeing both.",
    ),
    Claim(
        id="levels_off",
        paper=LI,
        text="The fatigue rate then levels off",
        statistic="Its range in the last quarter, as a share of its whole range",
        experiment=under_each_controller("forgetting"),
        measure=_fatigue_rate,
        estimate=_late_range,
        below=0.1,
        experiments_differ_in=["optimizer"],
        note="The teachers' scale was chosen to put the plateau near the paper's 80, so that level "
        "is no evidence.",
    ),
    Claim(
        id="oldest_suffers_most",
        paper=LI,
        text="The oldest task suffers most, more often than by chance",
        ours=True,
        statistic="Share of runs in which it has the most cumulated fatigue, less the third that "
        "is chance",
        experiment=under_each_controller("forgetting"),
        measure=_oldest_beyond_chance,
        estimate=lambda means: means[0],
        above=0,
        experiments_differ_in=["optimizer"],
        note="The paper says only that it does in some runs, which would be true of any task. "
        "The second oldest suffers most about as often: it is the newest that is spared.",
    ),
]
