"""The special plots of the models that walk a maze. A `view` is the plotter of one result."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ennui.arrays import Array

RASTER_RUNS = 10
_MOST_SPIKES = 20_000
_INK = "#0072B2"


def maze_marks(texts: list[str]) -> Array:
    """By row and column: those of the first maze, but open wherever a later one is."""
    grids = np.array([[list(row) for row in t.splitlines() if "=" not in row] for t in texts])
    return np.where((grids[0] == "#") & (grids != "#").any(axis=0), ".", grids[0])


def draw_maze(axes: Any, marks: Array, rests: Array | None = None) -> None:
    height, width = marks.shape
    heat = np.zeros(marks.shape) if rests is None else np.nan_to_num(rests[:height, :width])
    top = heat.max() or 1.0
    image = axes.pcolormesh(
        np.arange(width + 1) - 0.5,
        np.arange(height + 1) - 0.5,
        np.ma.masked_where(marks == "#", heat),
        cmap="binary" if rests is None else "Oranges",
        vmin=0,
        vmax=top,
        edgecolors="#cccccc",
        linewidth=0.4 * (width <= 30),
    )
    for row, column in np.argwhere(np.char.isalpha(marks))[:200]:
        ink = "white" if heat[row, column] > 0.6 * top else "black"
        axes.text(
            column, row, marks[row, column], ha="center", va="center", weight="bold", color=ink
        )
    axes.set(xlabel="Column", ylabel="Row", aspect="equal", ylim=(height - 0.5, -0.5))
    axes.set_facecolor("#4d4d4d")  # the walls
    axes.spines[:].set_visible(True)
    axes.locator_params(nbins=10, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
    if rests is not None:
        axes.figure.colorbar(
            image, cax=axes.inset_axes((1.04, 0, 0.04, 1)), label="Replays in a run"
        )


def replay_times(log: Any, from_episode: int = 0) -> list[Array]:
    """When each run of a table of events replayed, counted from the start of `from_episode`."""
    runs = (run for _, run in log.groupby("seed", sort=False))
    later = (run[run.event_episode >= from_episode] if from_episode else run for run in runs)
    return [
        (run.event_time - run.event_time.min())[run.event_kind == 1].to_numpy() for run in later
    ]


def draw_raster(axes: Any, times: list[Array]) -> None:
    for run, spikes in enumerate(times, start=1):
        # Spikes closer together than any screen can show are drawn once.
        grain = max(spikes.max(initial=0), 1) / _MOST_SPIKES
        drawn = np.unique(np.round(spikes / grain)) * grain
        axes.vlines(drawn, run - 0.4, run + 0.4, _INK, linewidth=0.5)
    axes.set(ylabel="Run", yticks=range(1, len(times) + 1), ylim=(len(times) + 0.6, 0.4))
    axes.set_xlim(left=0)


def rest_maps(view: Any, variable: Any) -> Iterator[Callable[[Any], None]]:
    def draw(position: int, axes: Any) -> None:
        rests = view.mean(variable, position)
        if any(view.documents("world", position)):
            axes.bar(variable["column"].values, np.nan_to_num(rests[0]), 0.9, color=_INK)
            axes.locator_params("x", integer=True)
            axes.set(xlabel="State", ylabel="Replays in a run")
        else:
            draw_maze(axes, maze_marks(view.documents("maze", position)), rests)
        axes.set(title=view.title("Rests", position), anchor="W")

    return (functools.partial(draw, position) for position in view.some_conditions)


def rasters(view: Any, variable: Any) -> Iterator[Callable[[Any], None]]:
    def draw(position: int, axes: Any) -> None:
        draw_raster(axes, replay_times(view.events(position, RASTER_RUNS)))
        axes.set(xlabel="Time (steps)", title=view.title("Replays", position))

    drawable = view.has_events("event_time")
    return (functools.partial(draw, position) for position in view.some_conditions if drawable)


def nothing(view: Any, variable: Any) -> Iterator[Callable[[Any], None]]:
    return iter(())
