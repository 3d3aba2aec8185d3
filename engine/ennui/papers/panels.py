"""The panels that several of the papers' figures share.

A panel is a function that draws on one `Axes`. Lines and bars are means over seeds, and bands and
whiskers are their 95% confidence intervals.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import xarray as xr
from matplotlib.axes import Axes

from ennui.models.mazes import plots as maze_plots
from ennui.papers.results import maze_characters
from ennui.plots import marks
from ennui.plots.scales import log_if_wide
from ennui.plots.style import BLUE, COLOURS, Panel, literal, ordered_colours

RATE_LABEL = "Reward per step of time"
MARKERS = "osD^v<>p"


@dataclass(frozen=True, kw_only=True)
class PaperFigure:
    """How to make one figure from the results of some experiments."""

    name: str
    """The stem of its files."""
    title: str
    caption: str
    experiments: Sequence[str]
    panels: Callable[..., list[Panel]]
    """Takes the result of each of `experiments`, in their order."""


def course_panel(
    values: xr.DataArray,
    x: Any,
    *,
    title: str,
    xlabel: str,
    ylabel: str,
    names: Sequence[str] = (),
    colours: Sequence[Any] = COLOURS,
    legend_title: str | None = None,
) -> Panel:
    """Make a panel of a time course, with a line for each condition. `names` gives it a legend."""

    def draw(axes: Axes) -> None:
        means, margins = marks.mean_and_margin(values)
        lines = []
        for mean, margin, colour in zip(means, margins, colours, strict=False):
            lines.append(marks.band(axes, x, mean, margin, colour))
        axes.set(title=title, xlabel=xlabel, ylabel=ylabel)
        if names:
            marks.legend_above(axes, lines, [literal(name) for name in names], legend_title)

    return draw


def sweep_panel(
    lines: Mapping[str, xr.DataArray], along: str, *, title: str, xlabel: str, ylabel: str
) -> Panel:
    """Make a panel of outcomes against the parameter `along`. `lines` has them by name."""

    def draw(axes: Axes) -> None:
        for (name, values), colour, marker in zip(lines.items(), COLOURS, MARKERS, strict=False):
            x = values[along].values
            log_if_wide(axes.xaxis, x)
            mean, margin = marks.mean_and_margin(values)
            marks.band(axes, x, mean, margin, colour, marker=marker, label=name)
        axes.set(title=title, xlabel=xlabel, ylabel=ylabel)
        if len(lines) > 1:
            marks.legend_above(axes, axes.lines, list(lines))

    return draw


def bar_panel(
    values: xr.DataArray, names: Sequence[str], *, title: str, xlabel: str, ylabel: str
) -> Panel:
    """Make a panel of one outcome, with a bar for each condition."""

    def draw(axes: Axes) -> None:
        mean, margin = marks.mean_and_margin(values)
        x = range(len(names))
        axes.bar(x, mean, width=0.6, yerr=margin, color=BLUE, capsize=3, tick_label=names)
        axes.set(title=title, xlabel=xlabel, ylabel=ylabel)

    return draw


def maze_panel(result: xr.Dataset, title: str) -> Panel:
    """Make a panel of the first condition's maze."""

    def draw(axes: Axes) -> None:
        maze_plots.draw_maze(axes, maze_characters(result))
        axes.set_title(title)

    return draw


def episode_panels(result: xr.Dataset, along: str, legend_title: str) -> tuple[Panel, Panel]:
    """Make two panels by episode, of replays and of reward rate, for each value of `along`."""
    # A result is as long as its longest condition, which may not be among those selected.
    was_played = result["steps"].notnull().any(("condition", "seed"))
    played = result.isel(episode=was_played)
    names = [f"{value:g}" for value in played[along].values]

    def panel(output: str, title: str, ylabel: str) -> Panel:
        return course_panel(
            played[output],
            played["episode"].values + 1,
            title=title,
            xlabel="Episode",
            ylabel=ylabel,
            names=names,
            colours=ordered_colours(len(names)),
            legend_title=legend_title,
        )

    return panel("replays", "Replay", "Replays"), panel("reward_rate", "Reward rate", RATE_LABEL)


def as_conditions(values: xr.DataArray, dim: str) -> xr.DataArray:
    """Recast the first condition's entries along `dim` as conditions, so that each gets a line."""
    entries = values.isel(condition=0).transpose(dim, "seed", ...)
    return xr.DataArray(entries.values).rename(dim_0="condition", dim_1="seed")
