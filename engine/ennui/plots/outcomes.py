"""Panels of an outcome: its mean in each condition, against what varies among the conditions."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from ennui.analysis.tables import format_value
from ennui.analysis.views import number_distinct
from ennui.arrays import Array
from ennui.plots import marks
from ennui.plots.plotted import Factor, PlottedResult, axis_label, is_numeric
from ennui.plots.style import BLUE, COLOURS, VERMILION, Panel, literal

_MOST_CATEGORIES = 24
_MOST_POINTS = 5000  # of a sweep or a scatter plot
_MOST_MARKERS = 40  # a sweep of more points is a bare line
_MOST_SCATTER_PLOTS = 4  # of one outcome
_LARGEST_HEAT_MAP = 250_000  # conditions
_MOST_TICKS = 7  # along a side of a heat map


class _Means(NamedTuple):
    """An outcome by condition, and the words that go with it."""

    mean: Array
    margin: Array
    flagged: Array  # how many runs the mean leaves out
    label: str
    title: str


def outcome_panels(
    plotted: PlottedResult, variable: xr.DataArray, constants_too: bool
) -> list[Panel]:
    """Choose the panels of an outcome, by the design of the study.

    One numeric parameter makes a sweep, and two crossed factors a heat map. A sample, or any design
    of many conditions, makes scatter plots. Otherwise the conditions stand side by side.
    """
    mean, margin = marks.mean_and_margin(variable)
    if marks.is_constant(mean, margin) and not constants_too:
        return []
    title = literal(variable.attrs.get("description", ""))
    means = _Means(mean, margin, plotted.flagged, axis_label(variable), title)

    factors = plotted.factors
    samples = [factor for factor in factors if factor.is_sample]
    leading = [plotted.runs[factor.columns[0]] for factor in factors]
    combinations = math.prod(len(np.unique(column)) for column in leading)
    is_grid = not samples and combinations == plotted.condition_count
    if is_grid and len(factors) == 1 and len(factors[0].columns) == 1 and is_numeric(leading[0]):
        return [functools.partial(_draw_sweep, leading[0], means)]
    if is_grid and len(factors) == 2 and plotted.condition_count <= _LARGEST_HEAT_MAP:
        return [functools.partial(_draw_heat_map, leading[0], leading[1], means)]

    panels = []
    if samples:
        crossed_with = [factor for factor in factors if not factor.is_sample]
        panels = _scatter_panels(plotted, means, along=samples, coloured_by=crossed_with)
    elif plotted.condition_count > _MOST_CATEGORIES:
        panels = _scatter_panels(plotted, means, along=factors, coloured_by=[])
    if panels:
        return panels
    if not factors and plotted.condition_count > 1:  # only their numbers tell the conditions apart
        leading = [plotted.runs["condition"]]
    return [functools.partial(_draw_categories, leading, means)]


def _scatter_panels(
    plotted: PlottedResult, means: _Means, along: list[Factor], coloured_by: list[Factor]
) -> list[Panel]:
    """Give a scatter plot for each of the first numeric columns of some factors, if any."""
    columns = [plotted.runs[name] for factor in along for name in factor.columns]
    numeric = [column for column in columns if is_numeric(column)][:_MOST_SCATTER_PLOTS]
    groups = _group_names(plotted, coloured_by)
    return [functools.partial(_draw_scatter, column, groups, means) for column in numeric]


def _group_names(plotted: PlottedResult, factors: list[Factor]) -> Array:
    """Name each condition by these factors. With too few colours for that, all form one group."""
    one_group = np.full(plotted.condition_count, "")
    if not factors:
        return one_group
    groups = number_distinct([plotted.runs[factor.columns[0]].values for factor in factors])
    _, first_members = np.unique(groups, return_index=True)
    if len(first_members) > len(COLOURS):
        return one_group
    names = np.array([plotted.values_along(factors, position) for position in first_members])
    return np.asarray(names[groups])


def _tick_texts(values: Array) -> list[str]:
    return [literal(format_value(value), 20) for value in values.tolist()]


def _mark_flagged(axes: Axes, x: Array, y: Array, flagged: Array) -> None:
    """Put a cross on each mean that leaves out flagged runs."""
    if flagged.any():
        axes.plot(x[flagged > 0], y[flagged > 0], "x", color=VERMILION, markersize=8)


def _draw_categories(columns: Sequence[xr.DataArray], means: _Means, axes: Axes) -> None:
    """Draw the conditions side by side, each named by its values of these columns."""
    count = len(means.mean)
    chosen = marks.spread_evenly(count, _MOST_CATEGORIES)
    if columns:
        texts_by_column = [_tick_texts(column.values[chosen]) for column in columns]
        names = [", ".join(texts) for texts in zip(*texts_by_column, strict=True)]
        xlabel = ", ".join(str(column.name) for column in columns)
    else:
        names = ["all runs"]
        xlabel = "condition"
    if len(chosen) < count:
        xlabel += f" ({len(chosen)} of {count:,})"

    marks.intervals(axes, names, means.mean[chosen], means.margin[chosen])
    _mark_flagged(axes, np.arange(len(chosen)), means.mean[chosen], means.flagged[chosen])
    axes.set(xlabel=literal(xlabel), ylabel=means.label, title=means.title)


def _draw_sweep(column: xr.DataArray, means: _Means, axes: Axes) -> None:
    """Draw the means as a line, against the one parameter that varies."""
    rising = column.values.argsort()
    chosen = rising[marks.spread_evenly(len(column), _MOST_POINTS)]
    x = column.values[chosen]
    marker = "o" if len(x) <= _MOST_MARKERS else ""
    marks.log_x_if_wide(axes, column.values)
    marks.band(axes, x, means.mean[chosen], means.margin[chosen], BLUE, marker=marker)
    _mark_flagged(axes, x, means.mean[chosen], means.flagged[chosen])
    axes.set(xlabel=literal(column.name), ylabel=means.label, title=means.title)


def _draw_scatter(column: xr.DataArray, groups: Array, means: _Means, axes: Axes) -> None:
    """Draw a dot for each condition against one parameter, with a colour for each group's name."""
    x = column.values
    # At random, since a Sobol sequence taken at even strides is not even.
    chosen = np.random.default_rng(0).permutation(len(x))[:_MOST_POINTS]
    names = list(dict.fromkeys(groups))
    marks.log_x_if_wide(axes, x)
    for name, colour in zip(names, COLOURS, strict=False):
        members = chosen[groups[chosen] == name]
        axes.scatter(x[members], means.mean[members], s=8, c=colour, alpha=0.5, linewidths=0)
    if len(names) > 1:
        marks.legend_above(axes, axes.collections, [literal(name, 30) for name in names])
    _mark_flagged(axes, x[chosen], means.mean[chosen], means.flagged[chosen])

    xlabel = str(column.name)
    if len(chosen) < len(x):
        xlabel += f" ({len(chosen):,} of {len(x):,} conditions)"
    axes.set(xlabel=literal(xlabel), ylabel=means.label, title=means.title)


def _draw_heat_map(vertical: xr.DataArray, across: xr.DataArray, means: _Means, axes: Axes) -> None:
    """Draw the means as colours, over the grid of two factors."""
    y = _lay_out_levels(axes.yaxis, vertical)
    x = _lay_out_levels(axes.xaxis, across)
    grid = np.full((y.max() + 1, x.max() + 1), np.nan)
    grid[y, x] = means.mean
    image = axes.imshow(
        grid, origin="lower", aspect="auto", cmap="viridis", interpolation="nearest"
    )
    _mark_flagged(axes, x, y, means.flagged)
    axes.figure.colorbar(image, ax=axes, label=means.label)
    axes.set_title(means.title)


def _lay_out_levels(axis: Axis, column: xr.DataArray) -> Array:
    """Label a side of a heat map with a column's levels, and give each condition's position on it.

    Numbers rise along the side. Texts keep the order that the study gave them.
    """
    if is_numeric(column):
        levels, positions = np.unique(column.values, return_inverse=True)
    else:
        positions = number_distinct([column.values])
        _, first_conditions = np.unique(positions, return_index=True)
        levels = column.values[first_conditions]

    ticks = np.arange(0, len(levels), math.ceil(len(levels) / _MOST_TICKS))
    if is_numeric(column):
        axis.set_ticks(ticks, [f"{level:.3g}" for level in levels[ticks]])
    else:
        axis.set_ticks(ticks, _tick_texts(levels[ticks]))
    axis.set_label_text(literal(column.name))
    return np.asarray(positions)
