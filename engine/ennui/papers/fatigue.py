"""Agrawal et al. (2022), Part 1."""

import functools
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from scipy.ndimage import gaussian_filter1d

from ennui.analysis.views import events
from ennui.arrays import Array
from ennui.models.mazes import plots as maze_plots
from ennui.papers.citations import AGRAWAL, TAU
from ennui.papers.claims import MARGIN, Claim, relative
from ennui.papers.panels import PaperFigure, episode_panels, maze_panel
from ennui.papers.results import at_usual_tau, in_order, maze_marks, practised_rate, where
from ennui.plots import marks
from ennui.plots.style import COLOURS, Panel

_SMOOTHING_STEPS = 5  # the paper's σ


def _maze_figure(name: str, result: xr.Dataset, logged: xr.Dataset) -> list[Panel]:
    result = where(result, maze=name) if "maze" in result.coords else result
    condition = where(logged, maze=name)["condition"].values
    times = maze_plots.replay_times(events(logged, condition), from_episode=1)
    since = "Time since the first reward (steps)"
    end = max(each.max(initial=1) for each in times[:10])

    def spikes(axes: Axes) -> None:
        maze_plots.draw_raster(axes, times[: maze_plots.RASTER_RUNS])
        axes.set(title=f"Replays in ten runs, τ = {TAU}", xlabel=since, xlim=(0, end))

    def smoothed(axes: Axes) -> None:
        counts = np.bincount(np.concatenate(times).astype(int), minlength=1) / len(times)
        axes.plot(gaussian_filter1d(counts, _SMOOTHING_STEPS), color=COLOURS[0])
        axes.set(title=f"The mean of {len(times):,} runs, smoothed", xlabel=since, xlim=(0, end))
        axes.set(ylabel="Replays per step of time", ylim=(0, None))

    maze = functools.partial(maze_panel, result, f"The {name} maze")
    return [maze, *episode_panels(result, "tau", "τ"), spikes, smoothed]


def _rest_map(result: xr.Dataset) -> list[Panel]:
    def draw(tau: float, axes: Axes) -> None:
        chosen = where(result, tau=tau)
        rests = marks.mean_and_margin(chosen["rest_map"])[0][0]
        maze_plots.draw_maze(axes, maze_marks(chosen), rests)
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
        "agrawal_2",
        f"{AGRAWAL}, Fig. 2: fatigue in a hard maze",
        _MAZE_CAPTION,
        ("fatigue", "raster"),
        functools.partial(_maze_figure, "hard"),
    ),
    PaperFigure(
        "agrawal_3",
        f"{AGRAWAL}, Fig. 3: less of it in an easy one",
        f"{_MAZE_CAPTION} A run has 40 episodes here.",
        ("difficulty", "raster"),
        functools.partial(_maze_figure, "easy"),
    ),
    PaperFigure(
        "agrawal_4",
        f"{AGRAWAL}, Fig. 4: where the agent rests",
        "Mean replays made while standing in each cell, over the 20 episodes of a run.",
        ("fatigue",),
        _rest_map,
    ),
]


def _replays(result: xr.Dataset) -> xr.DataArray:
    return at_usual_tau(result)["replays"]


def _replays_and_change(result: xr.Dataset) -> xr.DataArray:
    """In each episode after the first: its replays, and how far it moved the Q values."""
    change = abs(result["q"].diff("episode")).sum(("cell", "action"), skipna=False)
    return xr.concat([result["replays"][..., 1:], change], "course")


def _least_share_gone(means: Array) -> float:
    peaks = means[0].max(axis=1)
    return float(((peaks - means[0, :, -1]) / np.where(peaks > 0, peaks, 1)).min())


def _hard_over_easy(outcome: str, what: str, experiment: Any, **remarks: Any) -> Claim:
    return Claim(
        f"hard_maze_{outcome.removeprefix('total_')}",
        AGRAWAL,
        f"The hard maze brings more {what} than the easy one",
        f"Relative excess of the hard maze's {outcome}, at the τ where it is least",
        experiment,
        lambda r: in_order(r, "maze", "hard", "easy")[outcome],
        lambda m: relative(*m.reshape(2, -1)).min(),
        above=MARGIN,
        compares=["maze"],
        **remarks,
    )


def _rests_beside(mark: str, result: xr.Dataset) -> xr.DataArray:
    """Replays in a start, or beside a goal; and in the mean cell where the agent can stand."""
    chosen = at_usual_tau(result)
    cells = maze_marks(chosen)
    standing, place = np.isin(cells, [".", "S"]), cells == mark
    if mark != "S":
        around = np.pad(place, 1)
        place = standing & (
            around[:-2, 1:-1] | around[2:, 1:-1] | around[1:-1, :-2] | around[1:-1, 2:]
        )
    shares = xr.DataArray(
        [place / place.sum(), standing / standing.sum()], dims=("place", "row", "column")
    )
    return (chosen["rest_map"] * shares).sum(("row", "column"), skipna=False)


CLAIMS = [
    Claim(
        "phase_1",
        AGRAWAL,
        "Phase 1: no replay before the first reward",
        "Replays in episode 1",
        "fatigue",
        _replays,
        lambda m: m[0, 0],
        below=1,
        by_construction=True,
        note="With every Q and every remembered reward at 0, no backup has any gain.",
    ),
    Claim(
        "phase_2",
        AGRAWAL,
        "Phase 2: then much replay",
        "Replays in the peak episode less those in the first",
        "fatigue",
        _replays,
        lambda m: m.max() - m[0, 0],
        above=1,
    ),
    Claim(
        "phase_3",
        AGRAWAL,
        "Phase 3: replay ends as values converge",
        "Share of its peak that is gone by the last episode: of the replays or of the summed "
        "change in Q, whichever is less",
        "convergence",
        _replays_and_change,
        _least_share_gone,
        above=0.9,
    ),
    Claim(
        "tau_replay",
        AGRAWAL,
        "Slower replay is used less",
        "Least relative fall in replays from one τ to the next",
        "fatigue",
        lambda r: r["total_replays"].sortby("tau"),
        lambda m: relative(m[:-1], m[1:]).min(),
        above=MARGIN,
        compares=["tau"],
    ),
    Claim(
        "tau_reward_rate",
        AGRAWAL,
        "Slower replay lowers the reward rate",
        "Relative fall in reward rate from the least τ to the greatest, from episode 2 on",
        "fatigue",
        lambda r: practised_rate(r).sortby("tau"),
        lambda m: relative(m[0], m[-1]),
        above=MARGIN,
        compares=["tau"],
    ),
    _hard_over_easy("total_replays", "replay", "difficulty"),
    _hard_over_easy(
        "total_fatigue",
        "fatigue (summed EVB_C)",
        {"γ = 0.9": "difficulty", "γ = 0.8": "difficulty_myopic"},
        turns_on="gamma",
        why_not="At the lower γ the hard maze's far cells are worth so little that it reverses.",
        note="The paper gives no γ here, and plots replays, not this sum.",
    ),
    Claim(
        "rests_at_start",
        AGRAWAL,
        "The agent rests most at the start of a trial",
        "Relative excess of replays in the start cell over the mean cell",
        "fatigue",
        functools.partial(_rests_beside, "S"),
        lambda m: relative(*m[0]),
        above=MARGIN,
    ),
    Claim(
        "rests_at_end",
        AGRAWAL,
        "It also rests near the end of a trial",
        "Relative excess of replays beside the goal over the mean cell",
        "fatigue",
        functools.partial(_rests_beside, "G"),
        lambda m: relative(*m[0]),
        above=MARGIN,
        why_not="Beside the goal V is at its highest, so delay costs most there. An episode ends "
        "on arrival, so the rest that follows a reward is taken at the start.",
        note="The paper cites this pattern from rodents, and shows one run.",
    ),
]
