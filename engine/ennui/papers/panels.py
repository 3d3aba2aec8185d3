"""The panels that several of the papers' figures share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import xarray as xr
from matplotlib.axes import Axes

from ennui.models.mazes import plots as maze_plots
from ennui.papers.results import maze_marks
from ennui.plots import marks
from ennui.plots.style import COLOURS, Panel, literal, ordered_colours

RATE_LABEL = "Reward per step of time"


@dataclass(frozen=True)
class PaperFigure:
    """A figure. `panels` takes the results of `experiments`."""

    name: str
    title: str
    caption: str
    experiments: tuple[str, ...]
    panels: Callable[..., list[Panel]]


def course_panel(
    values: xr.DataArray,
    x: Any,
    names: Sequence[str],
    title: str,
    xlabel: str,
    ylabel: str,
    colours: Sequence[Any] = COLOURS,
    legend: str | None = None,
) -> Panel:
    """A line and a band for each condition."""

    def draw(axes: Axes) -> None:
        lines = [
            marks.band(axes, x, mean, margin, colour)
            for mean, margin, colour in zip(*marks.mean_and_margin(values), colours, strict=False)
        ]
        axes.set(title=title, xlabel=xlabel, ylabel=ylabel)
        if names:
            marks.legend_above(axes, lines, [literal(name) for name in names], legend)

    return draw


def sweep_panel(
    lines: Mapping[str, xr.DataArray], along: str, title: str, xlabel: str, ylabel: str
) -> Panel:
    """Outcomes against a parameter, a line each."""

    def draw(axes: Axes) -> None:
        for (name, values), colour, marker in zip(lines.items(), COLOURS, "osD^v<>p", strict=False):
            marks.log_x_if_wide(axes, values[along].values)
            mean, margin = marks.mean_and_margin(values)
            marks.band(axes, values[along].values, mean, margin, colour, marker=marker, label=name)
        axes.set(title=title, xlabel=xlabel, ylabel=ylabel)
        if len(lines) > 1:
            marks.legend_above(axes, axes.lines, list(lines))

    return draw


def bar_panel(
    values: xr.DataArray, names: Sequence[str], title: str, xlabel: str, ylabel: str
) -> Panel:
    def draw(axes: Axes) -> None:
        mean, margin = marks.mean_and_margin(values)
        axes.bar(
            range(len(names)), mean, 0.6, yerr=margin, color=COLOURS[0], capsize=3, tick_label=names
        )
        axes.set(title=title, xlabel=xlabel, ylabel=ylabel)

    return draw


def as_conditions(values: xr.DataArray, dim: str) -> xr.DataArray:
    """One condition's entries along `dim`, to be drawn as if each were a condition."""
    return xr.DataArray(values.isel(condition=0).transpose(dim, "seed", ...).values).rename(
        dim_0="condition", dim_1="seed"
    )


def maze_panel(result: xr.Dataset, title: str, axes: Axes) -> None:
    maze_plots.draw_maze(axes, maze_marks(result))
    axes.set_title(title)


def episode_panels(result: xr.Dataset, along: str, legend: str) -> list[Panel]:
    result = result.isel(episode=result["steps"].notnull().any(("condition", "seed")))
    names, episodes = [f"{value:g}" for value in result[along].values], result["episode"].values + 1
    look = ordered_colours(len(names)), legend
    return [
        course_panel(result["replays"], episodes, names, "Replay", "Episode", "Replays", *look),
        course_panel(
            result["reward_rate"], episodes, names, "Reward rate", "Episode", RATE_LABEL, *look
        ),
    ]
