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

from ennui.analysis.tables import format_value
from ennui.arrays import Array
from ennui.declare.output import PHASE
from ennui.plots import marks, scales
from ennui.plots.plotted import PlottedResult, axis_label
from ennui.plots.style import Panel, distinct_colours, literal, ordered_colours, shared_legend
from ennui.store.clocks import is_clock
from ennui.store.layout import COUNTED
from ennui.store.result import PHASE_NAME

_MOST_LINES = 8  # in a panel
_MOST_COURSES = 4  # of one output


def course_panels(
    plotted: PlottedResult, variable: xr.DataArray, constants_too: bool
) -> list[Panel]:
    """Choose the panels of an output. One with more than two dimensions of its own gets none.

    Nor does one that has the same value throughout, unless `constants_too`.
    """
    own_dims = [str(dim) for dim in variable.dims[2:]]
    description = variable.attrs.get("description", "")
    if len(own_dims) == 1:
        return _panels_of_course(plotted, variable, description, constants_too)
    if len(own_dims) > 2:
        return []

    is_transposed = _clock(variable, own_dims[1]) is not None
    last_dim = own_dims[0 if is_transposed else 1]
    if variable.sizes[last_dim] > _MOST_COURSES:
        return [functools.partial(_draw_image, plotted, variable, at) for at in plotted.examples]
    panels = []
    for entry, label in enumerate(_labels(variable, last_dim).values.tolist()):
        title = f"{description}, {last_dim} {format_value(label)}".removeprefix(", ")
        panels += _panels_of_course(plotted, variable.isel({last_dim: entry}), title, constants_too)
    return panels


def _clock(variable: xr.DataArray, dim: str) -> xr.DataArray | None:
    """Find the elapsed time along a dimension, unless the runs that are averaged differ in it."""
    for coordinate in variable.coords.values():
        is_shared = coordinate.sizes.get("seed", 1) == 1
        if is_clock(coordinate) and dim in coordinate.dims and is_shared:
            return variable[coordinate.name]
    return None


def _labels(variable: xr.DataArray, dim: str) -> xr.DataArray:
    """Choose the coordinate that stands for one of an output's own dimensions."""
    if dim == PHASE and PHASE_NAME in variable.coords:
        return variable[PHASE_NAME]
    clock = _clock(variable, dim)
    return variable[dim] if clock is None else clock


def _side(variable: xr.DataArray, dim: str, position: int) -> scales.Side:
    """Give an own dimension's label, and its values in a condition, which are not sorted."""
    labels = _labels(variable, dim)
    values = labels.isel(condition=position, seed=0, missing_dims="ignore").values
    if labels.name == PHASE_NAME:
        return scales.Side(PHASE, values)
    if dim not in variable.coords:
        return scales.Side(literal(f"{dim} (index)"), values)
    if labels.attrs == {"description": COUNTED} and 0 in values:
        return scales.Side(literal(f"{dim} (from 0)"), values)
    return scales.Side(axis_label(labels), values)


def _rising(values: Array) -> Array:
    """Give the order that sorts numbers. Names keep theirs."""
    return values.argsort() if scales.are_numbers(values) else np.arange(len(values))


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
        colours = _line_colours(plotted, positions)
        lines = []
        for position, mean, margin, colour in zip(positions, means, margins, colours, strict=True):
            xlabel, values = _side(course, dim, position)
            are_names = not scales.are_numbers(values)
            x = np.arange(len(values)) if are_names else values
            # A condition that is shorter than others is padded, and its line ends before that.
            order = _rising(values)
            order = order[: len(np.trim_zeros(~np.isnan(mean[order]), "b"))]
            style = {"marker": "o"} if are_names else {}
            lines.append(marks.band(axes, x[order], mean[order], margin[order], colour, **style))

        if are_names:
            marks.set_names_along_x(axes, [format_value(each) for each in values.tolist()], "")
        axes.set(xlabel=xlabel, ylabel=axis_label(course), title=literal(title))
        _mark_phases(axes, plotted, course, positions)
        if plotted.condition_count > 1:
            _add_legend(axes, plotted, lines, positions)

    return [draw]


def _line_colours(plotted: PlottedResult, positions: Array) -> Sequence[Any]:
    """Choose colours that rise with one numeric factor, and are otherwise distinct."""
    numbers = plotted.numbers_of(plotted.factors[0]) if len(plotted.factors) == 1 else None
    if numbers is None:
        return distinct_colours(len(positions))
    colours = ordered_colours(len(positions))
    return [colours[rank] for rank in numbers[positions].argsort().argsort()]


def _phase_edges(plotted: PlottedResult, course: xr.DataArray, position: int) -> Array | None:
    """Find where each phase of a condition begins along a course's x axis, and the last ends."""
    header = plotted.header
    dim = str(course.dims[2])
    if header is None or not header["phases"] or dim not in header["sizes"]:
        return None
    ((along, parameter),) = header["phase_lengths"].items()
    lengths = plotted.values_by_phase(parameter, position)
    counts = course[dim].values
    is_counted = dim in course.coords and np.isin(counts, range(header["sizes"][dim])).all()
    if lengths is None or not is_counted:
        return None

    edges = np.cumsum([0.0, *lengths])
    if _clock(course, dim) is not None:
        times = _side(course, dim, position).levels
        return np.asarray(edges * times.max() / counts.max()) if counts.any() else None
    if dim == along:
        return np.asarray(edges - 0.5)  # between two points
    if dim == "time" and header["sizes"][dim] == edges[-1] + 1:  # its points are the steps' edges
        return np.asarray(edges)
    return None


def _mark_phases(
    axes: Axes, plotted: PlottedResult, course: xr.DataArray, positions: Array
) -> None:
    """Mark where the phases begin, if the conditions that are drawn agree on that."""
    found = [_phase_edges(plotted, course, position) for position in positions]
    if plotted.header is None or any(each is None for each in found):
        return
    edges = np.array(found)
    if np.allclose(edges[:, :-1], edges[0, :-1], atol=0):  # the last phase may differ in length
        marks.phase_lines(axes, plotted.header["phases"], edges.max(axis=0))


def _add_legend(axes: Axes, plotted: PlottedResult, lines: list[Any], positions: Array) -> None:
    """Name the conditions that are drawn. The first course's legend serves them all."""
    title = "Conditions"
    if len(positions) < plotted.condition_count:
        title += f" ({len(positions)} of {plotted.condition_count:,})"
    names = [literal(plotted.condition_name(position), 30) for position in positions]
    shared_legend(axes, lines, names, f"{title}; bands are 95% intervals")


def _draw_image(plotted: PlottedResult, variable: xr.DataArray, position: int, axes: Axes) -> None:
    """Draw one condition's mean of an output that has two dimensions of its own.

    Time runs across. Without it the rows run down, as in a matrix.
    """
    mean = plotted.mean(variable, position)
    dims = [str(dim) for dim in variable.dims[2:]]
    if _clock(variable, dims[0]) is not None:
        dims.reverse()
        mean = mean.T
    sides = []
    for axis, dim in enumerate(dims):
        label, values = _side(variable, dim, position)
        order = _rising(values)
        sides.append(scales.Side(label, values[order]))
        mean = mean.take(order, axis)
    scales.draw_cells(axes, sides[0], sides[1], mean, axis_label(variable))
    axes.yaxis.set_inverted(_clock(variable, dims[1]) is None)
    axes.set_title(plotted.title(str(variable.name), position))
