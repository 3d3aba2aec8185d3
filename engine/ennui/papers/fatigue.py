"""Agrawal et al. (2022), Part 1."""

import functools

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from scipy.ndimage import gaussian_filter1d

from ennui.papers.claims import MARGIN, Claim, relative
from ennui.papers.common import (
    AGRAWAL,
    TAU,
    Illustration,
    by_episode,
    maze_panel,
    practised_rate,
    where,
)
from ennui.plots import marks
from ennui.plots.style import COLOURS, Panel

_SMOOTHING_STEPS = 5  # the paper's σ


def _maze_figure(name: str, result: xr.Dataset, logged: xr.Dataset) -> list[Panel]:
    result = where(result, maze=name) if "maze" in result.coords else result
    times = marks.replay_times(
        logged, int(where(logged, maze=name)["condition"][0]), from_episode=1
    )
    since = "Time since the first reward (steps)"

    def spikes(axes: Axes) -> None:
        marks.raster(axes, times)
        axes.set(title=f"Replays in ten runs, τ = {TAU}", xlabel=since)

    def smoothed(axes: Axes) -> None:
        counts = np.bincount(np.concatenate(times).astype(int), minlength=1) / len(times)
        axes.plot(gaussian_filter1d(counts, _SMOOTHING_STEPS), color=COLOURS[0], linewidth=1)
        axes.set(title="Their mean, smoothed", xlabel=since, ylabel="Replays per step of time")

    maze = functools.partial(maze_panel, result, f"The {name} maze")
    return [maze, *by_episode(result, "tau", "τ"), spikes, smoothed]


def _rest_map(result: xr.Dataset) -> list[Panel]:
    def draw(tau: float, axes: Axes) -> None:
        chosen = where(result, tau=tau)
        marks.maze(
            axes, marks.maze_cells(chosen, 0), marks.mean_and_margin(chosen["rest_map"])[0][0]
        )
        axes.set_title(f"τ = {tau:g}")

    return [functools.partial(draw, tau) for tau in (TAU, 1.0)]


_MAZE_CAPTION = (
    "Replay and reward rate by episode, for replays of duration τ. The agent finds the goal by "
    "chance in episode 1; the last two panels begin there."
)
FIGURES = [
    Illustration(
        "agrawal_2",
        f"{AGRAWAL}, Fig. 2: fatigue in a hard maze",
        _MAZE_CAPTION,
        ("fatigue", "raster"),
        functools.partial(_maze_figure, "hard"),
    ),
    Illustration(
        "agrawal_3",
        f"{AGRAWAL}, Fig. 3: less of it in an easy one",
        f"{_MAZE_CAPTION} A run has 40 episodes here.",
        ("difficulty", "raster"),
        functools.partial(_maze_figure, "easy"),
    ),
    Illustration(
        "agrawal_4",
        f"{AGRAWAL}, Fig. 4: where the agent rests",
        "Mean replays made while standing in each cell, over the 20 episodes of a run.",
        ("fatigue",),
        _rest_map,
    ),
]


def _replays(result: xr.Dataset) -> xr.DataArray:
    return where(result, tau=TAU)["replays"]


def _hard_over_easy(outcome: str, what: str, note: str = "") -> Claim:
    return Claim(
        f"hard_maze_{outcome.removeprefix('total_')}",
        AGRAWAL,
        f"The hard maze brings more {what} than the easy one",
        f"Relative excess of the hard maze's {outcome}, at the τ where it is least",
        "difficulty",
        lambda r: xr.concat(
            [where(r, maze=maze)[outcome] for maze in ("hard", "easy")], "condition"
        ),
        lambda m: relative(*m.reshape(2, -1)).min(),
        above=MARGIN,
        note=note,
    )


def _rests_beside(mark: str, result: xr.Dataset) -> xr.DataArray:
    """Replays in a start, or beside a goal; and in the mean cell where the agent can stand."""
    chosen = where(result, tau=TAU)
    cells = marks.maze_cells(chosen, 0)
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
        f"Replays in episode 1, at τ = {TAU}",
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
        f"Replays in the peak episode less those in the first, at τ = {TAU}",
        "fatigue",
        _replays,
        lambda m: m.max() - m[0, 0],
        above=1,
    ),
    Claim(
        "phase_3",
        AGRAWAL,
        "Phase 3: replay ends as values converge",
        f"Share of the peak episode's replays that is gone by the last, at τ = {TAU}",
        "fatigue",
        _replays,
        lambda m: (m.max() - m[0, -1]) / (m.max() or 1),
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
    ),
    _hard_over_easy("total_replays", "replay"),
    _hard_over_easy(
        "total_fatigue", "fatigue (summed EVB_C)", "The paper plots replays, and not this sum."
    ),
    Claim(
        "rests_at_start",
        AGRAWAL,
        "The agent rests most at the start of a trial",
        f"Relative excess of replays in the start cell over the mean cell, at τ = {TAU}",
        "fatigue",
        functools.partial(_rests_beside, "S"),
        lambda m: relative(*m[0]),
        above=MARGIN,
    ),
    Claim(
        "rests_at_end",
        AGRAWAL,
        "It also rests near the end of a trial",
        f"Relative excess of replays beside the goal over the mean cell, at τ = {TAU}",
        "fatigue",
        functools.partial(_rests_beside, "G"),
        lambda m: relative(*m[0]),
        above=MARGIN,
        why_not="Beside the goal V is at its highest, so delay costs most there. An episode ends "
        "on arrival, so the rest that follows a reward is taken at the start.",
        note="The paper cites this pattern from rodents, and shows one run.",
    ),
]
