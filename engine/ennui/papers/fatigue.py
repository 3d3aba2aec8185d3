"""Agrawal et al. (2022), Part 1: fatigue as the value of replay, in two mazes (Figs. 2 to 4)."""

import functools

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from scipy.ndimage import gaussian_filter1d

from ennui.analysis.views import events
from ennui.arrays import Array
from ennui.models.mazes import plots as maze_plots
from ennui.papers.citations import AGRAWAL, TAU
from ennui.papers.claims import MARGIN, Claim
from ennui.papers.estimates import lead_of_first, least_lead, relative
from ennui.papers.panels import PaperFigure, episode_panels, maze_panel
from ennui.papers.results import at_usual_tau, in_order, maze_characters, practised_rate, where
from ennui.plots import marks
from ennui.plots.style import BLUE, Panel

_SMOOTHING_STEPS = 5  # the paper's σ


def _maze_panels(maze: str, result: xr.Dataset, logged: xr.Dataset) -> list[Panel]:
    """Make Fig. 2 or 3: the maze, replay and reward rate by episode, and when replays happen.

    `logged` is a result that has the time of every event.
    """
    replay_times = maze_plots.replay_times(events(logged), from_episode=1)
    shown_runs = replay_times[: maze_plots.RASTER_RUNS]
    end = max(times.max(initial=1) for times in shown_runs)
    xlabel = "Time since the first reward (steps)"

    def draw_raster(axes: Axes) -> None:
        maze_plots.draw_raster(axes, shown_runs, BLUE)
        axes.set(title=f"Replays in ten runs, τ = {TAU}", xlabel=xlabel, xlim=(0, end))

    def draw_mean(axes: Axes) -> None:
        runs = len(replay_times)
        whole_steps = np.concatenate(replay_times).astype(int)
        per_step = np.bincount(whole_steps, minlength=1) / runs
        axes.plot(gaussian_filter1d(per_step, _SMOOTHING_STEPS), color=BLUE)
        axes.set(title=f"The mean of {runs:,} runs, smoothed", xlabel=xlabel, xlim=(0, end))
        axes.set(ylabel="Replays per step of time", ylim=(0, None))

    replay, reward_rate = episode_panels(result, along="tau", legend_title="τ")
    return [maze_panel(result, f"The {maze} maze"), replay, reward_rate, draw_raster, draw_mean]


def _rest_map_panels(result: xr.Dataset) -> list[Panel]:
    """Make Fig. 4: the mean replays in each cell, for fast replay and for slow."""

    def draw(tau: float, axes: Axes) -> None:
        at_tau = where(result, tau=tau)
        means, _ = marks.mean_and_margin(at_tau["rest_map"])
        maze_plots.draw_maze(axes, maze_characters(at_tau), means[0])
        axes.set_title(f"τ = {tau:g}")

    return [functools.partial(draw, tau) for tau in (TAU, 1.0)]


_MAZE_CAPTION = (
    "Replay and reward rate by episode, for replays of duration τ. The agent finds the goal by "
    "chance in episode 1; the last two panels begin there. Reward rate falls again with practice, "
    "and that is the softmax's doing. At first only the actions on the way to the goal have any "
    "value, so the policy is sharp. As the others' values converge too, a wrong move is worth only "
    "a tenth or two less than the right one, which β = 5 hardly tells apart, and paths lengthen."
)
FIGURES = [
    PaperFigure(
        name="agrawal_2",
        title=f"{AGRAWAL}, Fig. 2: fatigue in a hard maze",
        caption=_MAZE_CAPTION,
        experiments=["fatigue", "hard_raster"],
        panels=functools.partial(_maze_panels, "hard"),
    ),
    PaperFigure(
        name="agrawal_3",
        title=f"{AGRAWAL}, Fig. 3: less of it in an easy one",
        caption=f"{_MAZE_CAPTION} A run has 40 episodes here.",
        experiments=["easy", "easy_raster"],
        panels=functools.partial(_maze_panels, "easy"),
    ),
    PaperFigure(
        name="agrawal_4",
        title=f"{AGRAWAL}, Fig. 4: where the agent rests",
        caption="Mean replays made while standing in each cell, over the 20 episodes of a run.",
        experiments=["fatigue"],
        panels=_rest_map_panels,
    ),
]


def _replays(result: xr.Dataset) -> xr.DataArray:
    """Get the replays in each episode, at the paper's τ."""
    return at_usual_tau(result)["replays"]


def _in_first_episode(means: Array) -> float:
    (by_episode,) = means
    return float(by_episode[0])


def _rise_to_peak(means: Array) -> float:
    (by_episode,) = means
    return float(by_episode.max() - by_episode[0])


def _replays_and_change(result: xr.Dataset) -> xr.DataArray:
    """Stack two courses from episode 2 on: the replays, and how far the Q values moved."""
    replays = result["replays"].isel(episode=slice(1, None))
    change = abs(result["q"].diff("episode")).sum(("cell", "action"), skipna=False)
    return xr.concat([replays, change], "course")


def _least_share_gone(means: Array) -> float:
    """Find the share of its peak that each course has lost by its end, and take the least."""
    (courses,) = means
    peaks = courses.max(axis=1)
    shares = (peaks - courses[:, -1]) / np.where(peaks > 0, peaks, 1)
    return float(shares.min())


def _least_fall(means: Array) -> float:
    """Find the least relative fall from one condition to the next."""
    return float(relative(means[:-1], means[1:]).min())


def _hard_then_easy(result: xr.Dataset) -> xr.Dataset:
    return in_order(result, "maze", "hard", "easy")


def _rests_at_start(result: xr.Dataset) -> xr.DataArray:
    """Measure the replays in a start cell, and in the mean cell."""
    result = at_usual_tau(result)
    return _rests_in(maze_characters(result) == "S", result)


def _rests_beside_goal(result: xr.Dataset) -> xr.DataArray:
    """Measure the replays in a cell next to a goal, and in the mean cell."""
    result = at_usual_tau(result)
    goal = np.pad(maze_characters(result) == "G", 1)
    beside_goal = goal[:-2, 1:-1] | goal[2:, 1:-1] | goal[1:-1, :-2] | goal[1:-1, 2:]
    return _rests_in(beside_goal, result)


def _rests_in(region: Array, result: xr.Dataset) -> xr.DataArray:
    """Average the replays over a region's cells, and over all cells, where the agent can stand."""
    floor = np.isin(maze_characters(result), [".", "S"])
    region = region & floor
    weights = xr.DataArray(
        [region / region.sum(), floor / floor.sum()], dims=("region", "row", "column")
    )
    return (result["rest_map"] * weights).sum(("row", "column"), skipna=False)


def _excess_over_mean_cell(means: Array) -> float:
    in_region, in_mean_cell = means[0]
    return float(relative(in_region, in_mean_cell))


_OF_RODENTS = (
    "The paper reports this of rodents. Of its model it shows one run, and claims only that some "
    "places bring more rest than others."
)
CLAIMS = [
    Claim(
        id="phase_1",
        paper=AGRAWAL,
        text="Phase 1: no replay before the first reward",
        statistic="Replays in episode 1",
        experiment="fatigue",
        measure=_replays,
        estimate=_in_first_episode,
        below=1,
        by_construction=True,
        note="With every Q and every remembered reward at 0, no backup has any gain.",
    ),
    Claim(
        id="phase_2",
        paper=AGRAWAL,
        text="Phase 2: then much replay",
        statistic="Replays in the peak episode less those in the first",
        experiment="fatigue",
        measure=_replays,
        estimate=_rise_to_peak,
        above=1,
    ),
    Claim(
        id="phase_3",
        paper=AGRAWAL,
        text="Phase 3: replay ends as values converge",
        statistic="Share of its peak that is gone by the last episode: of the replays or of the "
        "summed change in Q, whichever is less",
        experiment="convergence",
        measure=_replays_and_change,
        estimate=_least_share_gone,
        above=0.9,
    ),
    Claim(
        id="tau_replay",
        paper=AGRAWAL,
        text="Slower replay is used less",
        statistic="Least relative fall in replays from one τ to the next",
        experiment="fatigue",
        measure=lambda result: result["total_replays"].sortby("tau"),
        estimate=_least_fall,
        above=MARGIN,
        compares=["tau"],
    ),
    Claim(
        id="tau_reward_rate",
        paper=AGRAWAL,
        text="Slower replay lowers the reward rate",
        statistic="Relative fall in reward rate from the least τ to the greatest, from episode 2 "
        "on",
        experiment="fatigue",
        measure=lambda result: practised_rate(result).sortby("tau"),
        estimate=lead_of_first,
        above=MARGIN,
        compares=["tau"],
    ),
    Claim(
        id="hard_maze_replays",
        paper=AGRAWAL,
        text="The hard maze brings more replay than the easy one",
        statistic="Relative excess of the hard maze's total_replays over 20 episodes, at the τ "
        "where it is least",
        experiment="difficulty",
        measure=lambda result: _hard_then_easy(result)["total_replays"],
        estimate=least_lead,
        above=MARGIN,
        compares=["maze"],
    ),
    Claim(
        id="hard_maze_fatigue",
        paper=AGRAWAL,
        text="The hard maze brings more fatigue (summed EVB_C) than the easy one",
        statistic="Relative excess of the hard maze's total_fatigue over 20 episodes, at the τ "
        "where it is least",
        experiment={"γ = 0.9": "difficulty", "γ = 0.8": "difficulty_myopic"},
        measure=lambda result: _hard_then_easy(result)["total_fatigue"],
        estimate=least_lead,
        above=MARGIN,
        compares=["maze"],
        experiments_differ_in=["gamma"],
        why_not="At the lower γ the hard maze's far cells are worth so little that it reverses.",
        note="The paper gives no γ here, and plots replays, not this sum.",
    ),
    Claim(
        id="rests_at_start",
        paper=AGRAWAL,
        text="The agent rests most at the start of a trial",
        ours=True,
        statistic="Relative excess of replays in the start cell over the mean cell",
        experiment="fatigue",
        measure=_rests_at_start,
        estimate=_excess_over_mean_cell,
        above=MARGIN,
        note=_OF_RODENTS,
    ),
    Claim(
        id="rests_at_end",
        paper=AGRAWAL,
        text="It also rests near the end of a trial",
        ours=True,
        statistic="Relative excess of replays beside the goal over the mean cell",
        experiment="fatigue",
        measure=_rests_beside_goal,
        estimate=_excess_over_mean_cell,
        above=MARGIN,
        why_not="Beside the goal V is at its highest, so delay costs most there. An episode ends "
        "on arrival, so the rest that follows a reward is taken at the start.",
        note=_OF_RODENTS,
    ),
]
