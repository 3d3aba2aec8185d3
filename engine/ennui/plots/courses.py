"""Panels of the outputs that have dimensions of their own.

An output with one, such as steps by episode, is a course, and gets a line for each condition. An
output with two becomes several courses if the second is short, and otherwise images.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ennui.arrays import Array
from ennui.declare.output import PHASE
from ennui.plots import marks
from ennui.plots.plotted import PlottedResult, axis_label, is_numeric
from ennui.plots.style import COLOURS, Panel, legend_on_top, literal, ordered_colours
from ennui.store.result import PHASE_NAME

_MOST_LINES = 8  # in a panel
_MOST_COURSES = 4  # of one output


def course_panels(
    plotted: PlottedResult, variable: xr.DataArray, constants_too: bool
) -> list[Panel]:
    """Choose the panels of an output. One with more than two dimensions of its own gets none.

    Nor does one that has the same value throughout, unless `constants_too`.
    """
    own_dims = variable.dims[2:]
    description = variable.attrs.get("description", "")
    if len(own_dims) == 1:
        return _panels_of_course(plotted, variable, description, constants_too)
    if len(own_dims) > 2:
        return []

    last_dim = own_dims[1]
    if variable.sizes[last_dim] > _MOST_COURSES:
        return [functools.partial(_draw_image, plotted, variable, at) for at in plotted.examples]
    panels = []
    for entry, label in enumerate(variable[last_dim].values):
        title = f"{description}, {last_dim} {label}"
        panels += _panels_of_course(plotted, variable[..., entry], title, constants_too)
    return panels


def _panels_of_course(
    plotted: PlottedResult, course: xr.DataArray, title: str, constants_too: bool
) -> list[Panel]:
    """Give the one panel of a course, or none if it is left out as constant."""
    positions = marks.spread_evenly(plotted.condition_count, _MOST_LINES)
    means = np.empty((len(positions), course.shape[2]))
    margins = np.empty_like(means)
    for row, position in enumerate(positions):  # so that no other condition is read
        means[row], margins[row] = marks.mean_and_margin(course[position : position + 1])
    if marks.is_constant(means, margins) and not constants_too:
        return []

    def draw(axes: Axes) -> None:
        dim = str(course.dims[2])
        x = course[dim].values
        style = {"marker": "o"} if dim == PHASE else {}
        colours = _line_colours(plotted, len(positions))
        lines = []
        for mean, margin, colour in zip(means, margins, colours, strict=True):
            lines.append(marks.band(axes, x, mean, margin, colour, **style))

        axes.set(xlabel=literal(f"{dim} (from 0)"), ylabel=axis_label(course), title=literal(title))
        if dim == PHASE and PHASE_NAME in course.coords:
            names = [literal(name) for name in course[PHASE_NAME].values]
            axes.set(xticks=x, xticklabels=names, xlabel=PHASE)
        _mark_phases(axes, plotted, dim, positions)
        if plotted.factors and not axes.figure.legends:  # the first course's serves them all
            _add_legend(axes, plotted, lines, positions)

    return [draw]


def _line_colours(plotted: PlottedResult, count: int) -> Sequence[Any]:
    """Choose colours that run in order along one numeric factor, and are otherwise distinct."""
    if len(plotted.factors) == 1:
        column = plotted.runs[plotted.factors[0].columns[0]]
        if is_numeric(column):
            return ordered_colours(count)
    return COLOURS[:count]


def _mark_phases(axes: Axes, plotted: PlottedResult, dim: str, positions: Array) -> None:
    """Mark where the phases begin along `dim`, if the conditions that are drawn agree on that."""
    header = plotted.header
    if header is None or not header["phases"]:
        return
    ((along, parameter),) = header["phase_lengths"].items()
    lengths = [plotted.values_by_phase(parameter, position) for position in positions]
    if any(each != lengths[0] for each in lengths):
        return
    if dim == along:
        marks.phase_lines(axes, header["phases"], lengths[0])
    elif dim == "time" and header["sizes"][dim] == sum(lengths[0]) + 1:  # the steps' edges
        marks.phase_lines(axes, header["phases"], lengths[0], first=0.5)


def _add_legend(axes: Axes, plotted: PlottedResult, lines: list[Any], positions: Array) -> None:
    """Name the conditions that are drawn, above the whole figure."""
    title = "Conditions"
    if len(positions) < plotted.condition_count:
        title += f" ({len(positions)} of {plotted.condition_count:,})"
    names = [literal(plotted.condition_name(position), 30) for position in positions]
    legend_on_top(axes, lines, names, f"{title}; bands are 95% intervals")


def _draw_image(plotted: PlottedResult, variable: xr.DataArray, position: int, axes: Axes) -> None:
    """Draw one condition's mean of an output that has two dimensions of its own."""
    image = axes.imshow(plotted.mean(variable, position), aspect="auto", interpolation="nearest")
    axes.figure.colorbar(image, ax=axes, label=axis_label(variable))
    title = plotted.title(str(variable.name), position)
    axes.set(ylabel=variable.dims[2], xlabel=variable.dims[3], title=title)
