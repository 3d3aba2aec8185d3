"""Panels of an outcome: its mean in each condition, against what varies among the conditions."""

import functools
import math
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ennui.arrays import Array
from ennui.plots import marks, scales
from ennui.plots.factors import Factor, joint_levels
from ennui.plots.plotted import PlottedResult, axis_label
from ennui.plots.style import COLOURS, VERMILION, Panel, distinct_colours, literal

_MOST_CATEGORIES = 24
_MOST_POINTS = 5000  # of a sweep or a scatter plot
_MOST_MARKERS = 40  # a sweep of more points is a bare line
_MOST_SCATTER_PLOTS = 4  # of one outcome
_MOST_HEAT_MAPS = 12  # of one outcome
_LARGEST_HEAT_MAP = 250_000  # cells


class _Means(NamedTuple):
    """An outcome by condition, and the words that go with it."""

    mean: Array
    margin: Array
    omitted: Array  # how many runs the mean leaves out
    label: str
    title: str


def outcome_panels(
    plotted: PlottedResult, variable: xr.DataArray, constants_too: bool
) -> list[Panel]:
    """Choose the panels of an outcome, by the design of the study.

    One numeric parameter makes a sweep, and crossed factors make heat maps. A sample, or any design
    of many conditions, makes scatter plots. Otherwise the conditions stand side by side.
    """
    mean, margin = marks.mean_and_margin(variable)
    if marks.is_constant(mean, margin) and not constants_too:
        return []
    title = literal(variable.attrs.get("description", ""))
    means = _Means(mean, margin, plotted.omissions.counts, axis_label(variable), title)

    factors = plotted.factors
    if _is_grid(plotted):
        cells = math.prod(sorted(factor.level_count for factor in factors)[-2:])
        if len(factors) > 1 and cells <= _LARGEST_HEAT_MAP:
            return _heat_map_panels(plotted, means)
        if len(factors) == 1 and plotted.numbers_of(factors[0]) is not None:
            return [functools.partial(_draw_sweep, plotted.runs[factors[0].columns[0]], means)]

    panels = []
    if any(factor.is_sample for factor in factors) or plotted.condition_count > _MOST_CATEGORIES:
        panels = _scatter_panels(plotted, means)
    return panels or [functools.partial(_draw_categories, plotted, means)]


def _is_grid(plotted: PlottedResult) -> bool:
    """Tell whether each condition has a cell of its own, and most cells have a condition."""
    factors = plotted.factors
    if not factors or any(factor.is_sample for factor in factors):
        return False
    count = plotted.condition_count
    cells = math.prod(factor.level_count for factor in factors)
    return cells < 2 * count and joint_levels(factors).max() + 1 == count


def _mark_omissions(axes: Axes, x: Array, y: Array, omitted: Array) -> None:
    """Put a cross on each mean that leaves out some runs."""
    if omitted.any():
        axes.plot(x[omitted > 0], y[omitted > 0], "x", color=VERMILION, markersize=8)


def _draw_categories(plotted: PlottedResult, means: _Means, axes: Axes) -> None:
    """Draw the conditions side by side, each named by its values."""
    count = plotted.condition_count
    chosen = marks.spread_evenly(count, _MOST_CATEGORIES)
    columns = [name for factor in plotted.factors for name in factor.naming_columns]
    columns = columns or ["condition"]  # only their numbers tell the conditions apart
    names = [literal(plotted.bare_values(columns, position), 20) for position in chosen]
    xlabel = ", ".join(columns)
    if len(chosen) < count:
        xlabel += f" ({len(chosen)} of {count:,})"

    marks.intervals(axes, names if count > 1 else [""], means.mean[chosen], means.margin[chosen])
    _mark_omissions(axes, np.arange(len(chosen)), means.mean[chosen], means.omitted[chosen])
    axes.set(xlabel=literal(xlabel), ylabel=means.label, title=means.title)


def _draw_sweep(column: xr.DataArray, means: _Means, axes: Axes) -> None:
    """Draw the means as a line, against the one parameter that varies."""
    rising = column.values.argsort()
    chosen = rising[marks.spread_evenly(len(column), _MOST_POINTS)]
    x = column.values[chosen]
    marker = "o" if len(x) <= _MOST_MARKERS else ""
    scales.log_if_wide(axes.xaxis, column.values)
    (colour,) = distinct_colours(1)
    marks.band(axes, x, means.mean[chosen], means.margin[chosen], colour, marker=marker)
    _mark_omissions(axes, x, means.mean[chosen], means.omitted[chosen])
    axes.set(xlabel=literal(column.name), ylabel=means.label, title=means.title)


def _scatter_panels(plotted: PlottedResult, means: _Means) -> list[Panel]:
    """Give a scatter plot for each of the first numeric columns, and colour it by the rest."""

    def numeric_columns(factor: Factor) -> list[str]:
        return [name for name in factor.columns if scales.are_numbers(plotted.runs[name].values)]

    along = [factor for factor in plotted.factors if factor.is_sample]
    along = along or [factor for factor in plotted.factors if numeric_columns(factor)]
    columns = [name for factor in along for name in numeric_columns(factor)]
    coloured_by = [
        factor
        for factor in plotted.factors
        if not factor.is_sample and set(factor.columns).isdisjoint(columns)
    ]
    return [
        functools.partial(_draw_scatter, plotted, name, coloured_by, means)
        for name in columns[:_MOST_SCATTER_PLOTS]
    ]


def _draw_scatter(
    plotted: PlottedResult, column: str, coloured_by: list[Factor], means: _Means, axes: Axes
) -> None:
    """Draw a dot for each condition against one parameter, coloured by some other factors."""
    x = plotted.runs[column].values
    title = means.title
    groups = joint_levels(coloured_by) if coloured_by else np.zeros(len(x), int)
    if groups.max() >= len(COLOURS):
        groups = np.zeros(len(x), int)
        mixed = ", ".join(name for factor in coloured_by for name in factor.naming_columns)
        title += "\n" + literal(f"All values of {mixed} together")
    _, first_members = np.unique(groups, return_index=True)

    # At random, since a Sobol sequence taken at even strides is not even.
    chosen = np.random.default_rng(0).permutation(len(x))[:_MOST_POINTS]
    scales.log_if_wide(axes.xaxis, x)
    dots = []
    for group, colour in enumerate(distinct_colours(len(first_members))):
        members = chosen[groups[chosen] == group]
        dots.append(
            axes.scatter(x[members], means.mean[members], 8, colour, alpha=0.5, linewidths=0)
        )
    if len(dots) > 1:
        names = [literal(plotted.values_along(coloured_by, each), 30) for each in first_members]
        marks.legend_above(axes, dots, names)
    _mark_omissions(axes, x[chosen], means.mean[chosen], means.omitted[chosen])

    xlabel = column
    if len(chosen) < len(x):
        xlabel += f" ({len(chosen):,} of {len(x):,} conditions)"
    axes.set(xlabel=literal(xlabel), ylabel=means.label, title=title.strip())


def _heat_map_panels(plotted: PlottedResult, means: _Means) -> list[Panel]:
    """Give a map over two factors for each combination of the others, on one scale of colours.

    The two are those with the most levels, and numbers are preferred to names.
    """
    factors = plotted.factors

    def merit(index: int) -> tuple[int, bool]:
        return factors[index].level_count, plotted.numbers_of(factors[index]) is not None

    on_map = sorted(sorted(range(len(factors)), key=merit, reverse=True)[:2])
    (rows, row_of), (columns, column_of) = (_side(plotted, factors[index]) for index in on_map)
    others = [factor for index, factor in enumerate(factors) if index not in on_map]
    map_of = joint_levels(others) if others else np.zeros(plotted.condition_count, int)
    map_count = map_of.max() + 1
    shown = marks.spread_evenly(map_count, _MOST_HEAT_MAPS)
    finite = means.mean[np.isfinite(means.mean) & np.isin(map_of, shown)]
    limits = {"vmin": finite.min(), "vmax": finite.max()} if len(finite) else {}

    def draw(number: int, axes: Axes) -> None:
        members = np.flatnonzero(map_of == number)
        row, column = row_of[members], column_of[members]
        grid = np.full((len(rows.levels), len(columns.levels)), np.nan)
        grid[row, column] = means.mean[members]
        y, x = scales.draw_cells(axes, rows, columns, grid, means.label, **limits)
        _mark_omissions(axes, x[column], y[row], means.omitted[members])
        subtitle = plotted.values_along(others, members[0])
        if len(shown) < map_count:
            subtitle += f" ({len(shown)} of {map_count:,} maps are shown)"
        axes.set_title(f"{means.title}\n{literal(subtitle)}".strip())

    return [functools.partial(draw, number) for number in shown]


def _side(plotted: PlottedResult, factor: Factor) -> tuple[scales.Side, Array]:
    """Make a factor a side of a map, and give each condition's index along it.

    Numbers rise along the side. Names keep the order that the study gave them.
    """
    label = literal(", ".join(factor.naming_columns))
    numbers = plotted.numbers_of(factor)
    if numbers is not None:
        levels, indices = np.unique(numbers, return_inverse=True)
        return scales.Side(label, levels), indices
    names = [plotted.bare_values(factor.naming_columns, each) for each in factor.first_members]
    return scales.Side(label, np.array(names)), factor.levels
