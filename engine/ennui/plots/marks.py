"""What panels are made of: means with their 95% intervals, legends, and the lines between phases.

A margin is half the width of an interval.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from scipy.special import stdtrit

from ennui.analysis.pools import SDS, moments_of
from ennui.arrays import Array
from ennui.plots.scales import whole_ticks
from ennui.plots.style import GREY, distinct_colours, literal

# Of two bars that stand side by side over one name.
BAR_OFFSET = 0.19
BAR_WIDTH = 0.36

_NAME_CHARACTERS = 16  # in a line of a candidate's or a parameter's name
_LEGEND_CHARACTERS = 52  # that fit across a panel
_LEGEND_HANDLE_CHARACTERS = 6  # the room that an entry takes besides its name
_LEGEND_ROW_HEIGHT = 0.07  # as a share of the panel's
_MOST_LEGEND_COLUMNS = 4


def mean_and_margin(values: xr.DataArray) -> tuple[Array, Array]:
    """Find each condition's mean over its good runs, and the margin of its 95% interval."""
    moments = moments_of(values)
    if moments.sd_mismatch():  # the spread between pools is in the units of the means
        moments = moments_of(values.drop_vars(SDS))
    freedoms, of_each = np.unique(moments.freedom, return_inverse=True)  # since stdtrit is slow
    critical_t = stdtrit(freedoms, 0.975)[of_each].reshape(moments.count.shape)
    return moments.mean, moments.sem * critical_t


def is_constant(mean: Array, margin: Array) -> bool:
    """Tell whether every run that has a value has the same one."""
    known = mean[~np.isnan(mean)]
    return len(known) > 0 and known.min() == known.max() and np.nansum(margin) == 0


def spread_evenly(count: int, most: int) -> Array:
    """Choose at most `most` of `count` positions, evenly from the first to the last."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(int))


def band(axes: Axes, x: Any, mean: Array, margin: Array, colour: Any, **line: Any) -> Any:
    """Draw a line of means inside the band of their intervals, and give the line for a legend."""
    axes.fill_between(x, mean - margin, mean + margin, color=colour, alpha=0.2, linewidth=0)
    if np.asarray(x).dtype.kind == "i" and axes.get_xscale() == "linear":
        whole_ticks(axes.xaxis)
    if len(x) == 1:
        line.setdefault("marker", "o")  # or nothing would show
    return axes.plot(x, mean, color=colour, **line)[0]


def intervals(axes: Axes, names: Sequence[str], mean: Array, margin: Array) -> None:
    """Draw a mean with its error bar above each name. Names that would collide are turned."""
    positions = range(len(names))
    (colour,) = distinct_colours(1)
    axes.errorbar(positions, mean, margin, fmt="o", color=colour, capsize=3)
    longest = max(map(len, names))
    if len(names) > 8:
        axes.set_xticks(positions, names, rotation=90, fontsize="x-small")
    elif len(names) * longest > 42:
        axes.set_xticks(positions, names, rotation=40, ha="right", rotation_mode="anchor")
    else:
        axes.set_xticks(positions, names)
    axes.set_xlim(-0.6, len(names) - 0.4)


def legend_above(
    axes: Axes, handles: Sequence[Any], names: Sequence[str], title: str | None = None
) -> None:
    """Add a legend to a panel, and raise the top of the y axis so that it covers no data."""
    entry_characters = max(map(len, names)) + _LEGEND_HANDLE_CHARACTERS
    columns_that_fit = max(_LEGEND_CHARACTERS // entry_characters, 1)
    rows = math.ceil(len(names) / min(columns_that_fit, _MOST_LEGEND_COLUMNS))
    columns = math.ceil(len(names) / rows)  # the fewest that need no more rows
    if title:
        rows += 1

    bottom, top = axes.get_ylim()
    share_for_data = 1 - _LEGEND_ROW_HEIGHT * rows
    axes.set_ylim(bottom, bottom + (top - bottom) / share_for_data)
    is_in_unit_range = axes.dataLim.ymin >= 0 and axes.dataLim.ymax <= 1
    if is_in_unit_range and axes.get_ylim()[1] > 1:  # it may be a probability, which ends there
        axes.set_yticks([tick for tick in axes.get_yticks() if bottom <= tick <= 1 + 1e-9])
        axes.spines["left"].set_bounds(bottom, 1)
    axes.legend(
        handles,
        names,
        title=title,
        loc="upper right",
        ncols=columns,
        borderaxespad=0,
        borderpad=0,
        columnspacing=1.2,
        handlelength=1.6,
        labelspacing=0.3,
    )


def phase_lines(axes: Axes, names: Sequence[str], edges: Any) -> None:
    """Mark where each phase begins, within the courses that are drawn.

    `edges` has the x at which each begins, and that at which the last ends. A phase of no length
    shares its line with the next. One that has only a number is not named.
    """
    left, right = axes.dataLim.intervalx
    view_left, view_right = axes.get_xlim()
    names_by_start: dict[float, list[str]] = {}
    for name, start, end in zip(names, edges[:-1], edges[1:], strict=True):
        is_instant_in_view = start == end and view_left <= start <= view_right
        if (start <= right and end > left) or is_instant_in_view:
            names_here = names_by_start.setdefault(max(start, left), [])
            if not name.isdigit():
                names_here.append(name)

    for start, names_here in names_by_start.items():
        if start > left:
            axes.axvline(start, color=GREY, linewidth=0.8, linestyle=":")
        axes.text(
            start,
            0.99,
            "\n" + literal(", ".join(names_here)),  # the empty line keeps it off the dotted one
            transform=axes.get_xaxis_transform(),
            linespacing=0.4,
            rotation=90,
            va="top",
            fontsize="x-small",
            alpha=0.7,
        )


def wrapped(names: Any) -> list[str]:
    """Wrap names to lines that fit under a bar."""
    return [literal(name, _NAME_CHARACTERS) for name in names]


def set_names_along_x(axes: Axes, names: Any, xlabel: str) -> None:
    """Put names at 0, 1, 2 and so on, slanted if they would collide."""
    positions = range(len(names))
    if sum(map(len, names)) > 32:
        axes.set_xticks(positions, wrapped(names), rotation=35, ha="right")
    else:
        axes.set_xticks(positions, wrapped(names))
    axes.set(xlim=(-0.6, len(names) - 0.4), xlabel=xlabel)
