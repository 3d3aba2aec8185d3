"""The special plots of the models that walk a maze: where the agent rests, and when it replays.

A model lists them in `Model.plots`, by the output that each draws. Each is called with a
`PlottedResult` (see `ennui.plots.plotted`) and that output, and gives a list of panels: functions
that draw into a matplotlib `Axes`. None in place of the list asks for the usual panels. Nothing
here imports matplotlib, so a model loads without it.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ennui.arrays import Array
from ennui.models.mazes.maze import parse_maze

RASTER_RUNS = 10  # the most that a raster shows
_MOST_SPIKES = 20_000  # in one run of a raster
_MOST_LETTERS = 200  # that are written into a maze
_WIDEST_WITH_GRID = 30  # cells
_REPLAY = 1  # as `event_kind` has it
_WALL = "#"
_OPEN = "."
_WALL_COLOUR = "#4d4d4d"
_RESTS_LABEL = "Replays in a run"


def maze_characters(texts: list[str]) -> Array:
    """Give the character of each cell by row and column, for mazes that follow each other.

    They are those of the first maze, except that a wall is open if it is open in any later one.
    """
    mazes = np.array([[list(row) for row in parse_maze(text).rows] for text in texts])
    is_ever_open = (mazes != _WALL).any(axis=0)
    return np.where((mazes[0] == _WALL) & is_ever_open, _OPEN, mazes[0])


def draw_maze(axes: Any, marks: Array, rests: Array | None = None) -> None:
    """Draw a maze with its letters. If `rests` is given, shade each cell by its replays."""
    height, width = marks.shape
    if rests is None:
        shades = np.zeros(marks.shape)
        colour_map = "binary"
    else:
        shades = np.nan_to_num(rests[:height, :width])  # it is padded to the study's largest maze
        colour_map = "Oranges"
    darkest = abs(shades).max() or 1.0
    lowest = 0.0
    if shades.min() < 0:  # as in a difference of two maps
        colour_map = "PuOr_r"
        lowest = -darkest

    axes.set_facecolor(_WALL_COLOUR)  # which shows where the cells are masked
    image = axes.pcolormesh(
        np.arange(width + 1) - 0.5,
        np.arange(height + 1) - 0.5,
        np.ma.masked_where(marks == _WALL, shades),
        cmap=colour_map,
        vmin=lowest,
        vmax=darkest,
        edgecolors="#cccccc",
        linewidth=0.4 if width <= _WIDEST_WITH_GRID else 0.0,
    )
    for row, column in np.argwhere(np.char.isalpha(marks))[:_MOST_LETTERS]:
        letter = marks[row, column]
        ink = "white" if abs(shades[row, column]) > 0.6 * darkest else "black"
        axes.text(column, row, letter, ha="center", va="center", weight="bold", color=ink)

    axes.set(xlabel="Column", ylabel="Row", aspect="equal", ylim=(height - 0.5, -0.5))
    axes.spines[:].set_visible(True)
    axes.locator_params(nbins=10, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
    if rests is not None:
        beside = axes.inset_axes((1.04, 0, 0.04, 1))
        axes.figure.colorbar(image, cax=beside, label=_RESTS_LABEL)


def replay_times(log: Any, from_episode: int = 0) -> list[Array]:
    """Find when each run in a table of events replayed, from the start of `from_episode`."""
    times = []
    for _, run in log.groupby("seed", sort=False):
        if from_episode:  # otherwise keep the breaks too, whose episode is -1
            run = run[run.event_episode >= from_episode]
        elapsed = run.event_time - run.event_time.min()
        times.append(elapsed[run.event_kind == _REPLAY].to_numpy())
    return times


def draw_raster(axes: Any, times: list[Array], colour: Any) -> None:
    """Draw a row for each run, with a spike at each of its times."""
    for run, spikes in enumerate(times, start=1):
        # Spikes closer together than any screen can show are drawn once.
        resolution = max(spikes.max(initial=0), 1) / _MOST_SPIKES
        distinct = np.unique(np.round(spikes / resolution)) * resolution
        axes.vlines(distinct, run - 0.4, run + 0.4, colour, linewidth=0.5)
    axes.set(ylabel="Run", yticks=range(1, len(times) + 1), ylim=(len(times) + 0.6, 0.4))
    axes.set_xlim(left=0)


def rest_maps(plotted: Any, variable: Any) -> list[Callable[[Any], None]] | None:
    """Give a panel for each of a few conditions, which shows where the agent replayed.

    That needs the whole map, and to know which maze or world all of a condition's runs were in.
    """
    sizes = plotted.header["sizes"]
    for dim in ("row", "column"):
        if dim not in variable.dims or not np.array_equal(variable[dim], range(sizes[dim])):
            return None
    worlds = {position: plotted.documents("world", position) for position in plotted.examples}
    mazes = {position: plotted.documents("maze", position) for position in plotted.examples}
    if None in [*worlds.values(), *mazes.values()]:
        return None

    def draw(position: int, axes: Any) -> None:
        rests = plotted.mean(variable, position)
        if variable.dims[-1] == "row":
            rests = rests.T
        if any(worlds[position]):  # a world's states lie on no map
            states = variable["column"].values
            axes.bar(states, np.nan_to_num(rests[0]), width=0.9, color=plotted.colour)
            axes.locator_params("x", integer=True)
            axes.set(xlabel="State", ylabel=_RESTS_LABEL)
        else:
            draw_maze(axes, maze_characters(mazes[position]), rests)
        axes.set(title=plotted.title("Rests", position), anchor="W")

    return [functools.partial(draw, position) for position in plotted.examples]


def rasters(plotted: Any, variable: Any) -> list[Callable[[Any], None]]:
    """Give a panel for each of a few conditions, which shows when its first runs replayed."""
    if not plotted.has_events("event_time"):
        return []

    def draw(position: int, axes: Any) -> None:
        log = plotted.events(position, RASTER_RUNS)
        draw_raster(axes, replay_times(log), plotted.colour)
        axes.set(xlabel="Time (steps)", title=plotted.title("Replays", position))

    return [functools.partial(draw, position) for position in plotted.examples]


def nothing(plotted: Any, variable: Any) -> list[Callable[[Any], None]]:
    """Give no panel, for an output that the usual plots would not make clear."""
    return []
