"""The figure of the accounts side by side: each cell's spread over its mappings."""

import functools

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ennui.papers.account_effects import NO_PREDICTION, SMALLEST, Cell, Cells
from ennui.papers.accounts import (
    ACCOUNTS,
    FATIGUE,
    FREE,
    IMPOSED,
    MANIPULATIONS,
    OUTCOMES,
    PERFORMANCE,
    WORK,
)
from ennui.plots import marks
from ennui.plots.style import COLOURS, GREY, Panel

_MARKERS = {IMPOSED: "o", FREE: "^"}


def caption() -> str:
    """Write the figure's caption, which ends with what each account measures."""
    sentences = [
        "Each account works, perhaps does something else, and works again; the effect is measured "
        "in that last stretch. A point is one mapping of the theory onto the experiment: a circle "
        "with imposed work, and a triangle with free choice. The line spans their intervals. "
        "Points are filled if every mapping gives the same sign. We chose the mappings, some after "
        "seeing earlier outcomes, and others are possible. The models' units differ, so only signs "
        f"and standardised effects can be compared. An effect within ±{SMALLEST}, the grey band, "
        "counts as no change."
    ]
    for account in ACCOUNTS:
        sentences.append(
            f"Under {account.name}, fatigue is {account.meanings[FATIGUE]} and performance is "
            f"{account.meanings[PERFORMANCE]}."
        )
    return " ".join(sentences)


def panels(cells: Cells) -> list[Panel]:
    """Make a panel for each outcome."""
    return [functools.partial(_draw_cells, cells, outcome) for outcome in OUTCOMES]


def _draw_cell(axes: Axes, cell: Cell, y: float, colour: str) -> None:
    """Draw a point for each mapping, on a line that spans all their intervals."""
    ends = [end for effect in cell.effects for end in (effect.low, effect.high)]
    axes.plot(ends, [y] * len(ends), color=colour, linewidth=1)
    face = colour if cell.has_sign else "white"
    for effect in cell.effects:
        marker = _MARKERS[effect.mapping[WORK]]
        axes.plot(effect.size, y, marker, color=colour, markerfacecolor=face, markersize=4.5)


def _draw_cells(cells: Cells, outcome: str, axes: Axes) -> None:
    """Draw a row for each manipulation, and in it each account's cell."""
    axes.axvspan(-SMALLEST, SMALLEST, color="#e8e8e8", linewidth=0)
    legend = {}
    for index, account in enumerate(ACCOUNTS):
        colour = COLOURS[index]
        legend[account.name] = Line2D([], [], color=colour)
        offset = 0.26 * (index - 1)
        for row, manipulation in enumerate(MANIPULATIONS):
            y = row + offset
            cell = cells.get((manipulation.name, account.name, outcome))
            if cell is None:
                axes.text(0, y, NO_PREDICTION, color=colour, fontsize=7, ha="center", va="center")
            else:
                _draw_cell(axes, cell, y, colour)
    for work, marker in _MARKERS.items():
        legend[work] = Line2D([], [], color=GREY, marker=marker, linestyle="")
    _label_axes(axes, outcome)
    marks.legend_above(axes, list(legend.values()), list(legend))


def _label_axes(axes: Axes, outcome: str) -> None:
    """Scale the effects, name the rows, and rule a line between one row and the next."""
    axes.set_xscale("symlog", linthresh=1)
    axes.autoscale_view()
    left, right = axes.get_xlim()
    ticks = [tick for tick in (-30, -10, -3, -1, 0, 1, 3, 10, 30) if left <= tick <= right]
    axes.set_xticks(ticks, [str(tick) for tick in ticks])

    rows = np.arange(len(MANIPULATIONS))
    axes.set_yticks(rows, [manipulation.name for manipulation in MANIPULATIONS])
    axes.set_yticks(rows - 0.5, minor=True)
    axes.grid(axis="y", which="minor", color="#dddddd")
    axes.tick_params(which="minor", length=0)
    axes.set(ylim=(len(rows) - 0.5, -0.5), title=f"Effect on {outcome}")
    axes.set(xlabel="SDs between runs (logarithmic past 1)", ylabel="Manipulation")
