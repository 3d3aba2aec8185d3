"""An outcome's means against what varies among the conditions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ennui.analysis.tables import shown
from ennui.arrays import Array
from ennui.plots import marks
from ennui.plots.style import COLOURS, literal

CATEGORIES, _POINTS, _TICKS = 24, 5000, 7  # the most of each that is drawn


class Means(NamedTuple):
    mean: Array
    margin: Array
    flagged: Array  # each condition's runs that are left out
    label: str


def spread(count: int, most: int) -> Array:
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(int))


def is_numeric(column: xr.DataArray) -> bool:
    return column.dtype.kind in "if"


def _texts(column: Array) -> list[str]:
    return [literal(shown(value), 20) for value in column.tolist()]


def _mark_flagged(axes: Axes, x: Array, y: Array, flagged: Array) -> None:
    """A cross on each mean that is of the survivors alone."""
    if flagged.any():
        axes.plot(x[flagged > 0], y[flagged > 0], "x", color=COLOURS[1], markersize=8)


def categories(columns: Sequence[xr.DataArray], means: Means, axes: Axes) -> None:
    count = len(means.mean)
    chosen = spread(count, CATEGORIES)
    ticks = zip(*(_texts(column.values[chosen]) for column in columns), strict=True)
    marks.intervals(
        axes,
        [", ".join(t) for t in ticks] or ["all runs"],
        means.mean[chosen],
        means.margin[chosen],
    )
    _mark_flagged(axes, np.arange(len(chosen)), means.mean[chosen], means.flagged[chosen])
    some = f" ({len(chosen)} of {count:,})" * (len(chosen) < count)
    names = ", ".join(str(column.name) for column in columns) or "condition"
    axes.set(xlabel=literal(names + some), ylabel=means.label)


def sweep(column: xr.DataArray, means: Means, axes: Axes) -> None:
    order = column.values.argsort()[spread(len(column), _POINTS)]
    x, mean = column.values[order], means.mean[order]
    marks.log_x_if_wide(axes, column.values)
    marks.band(axes, x, mean, means.margin[order], COLOURS[0], marker="o" if len(x) <= 40 else "")
    _mark_flagged(axes, x, mean, means.flagged[order])
    axes.set(xlabel=literal(column.name), ylabel=means.label)


def scatter(column: xr.DataArray, groups: Array, means: Means, axes: Axes) -> None:
    """`groups` names each condition's colour."""
    # At random, since a Sobol sequence taken at even strides is not even.
    chosen = np.random.default_rng(0).permutation(len(column))[:_POINTS]
    names = [*dict.fromkeys(groups)]
    marks.log_x_if_wide(axes, column.values)
    for name, colour in zip(names, COLOURS, strict=False):
        own = chosen[groups[chosen] == name]
        axes.scatter(column.values[own], means.mean[own], 8, colour, alpha=0.5, linewidths=0)
    if len(names) > 1:
        marks.legend_above(
            axes, axes.collections, [literal(name, 30) for name in names[: len(COLOURS)]]
        )
    _mark_flagged(axes, column.values[chosen], means.mean[chosen], means.flagged[chosen])
    some = f" ({_POINTS:,} of {len(column):,} conditions)" * (len(column) > _POINTS)
    axes.set(xlabel=literal(f"{column.name}{some}"), ylabel=means.label)


def heat_map(down: xr.DataArray, across: xr.DataArray, means: Means, axes: Axes) -> None:
    positions = []
    for axis, column in ((axes.yaxis, down), (axes.xaxis, across)):
        numeric = is_numeric(column)
        levels = np.unique(column.values) if numeric else np.array([*dict.fromkeys(column.values)])
        order = levels.argsort()
        positions.append(order[levels[order].searchsorted(column.values)])
        ticks = np.arange(0, len(levels), -(-len(levels) // _TICKS))
        axis.set_ticks(
            ticks, [f"{x:.3g}" for x in levels[ticks]] if numeric else _texts(levels[ticks])
        )
        axis.set_label_text(literal(column.name))
    table = np.full([index.max() + 1 for index in positions], np.nan)
    table[tuple(positions)] = means.mean
    image = axes.imshow(
        table, origin="lower", aspect="auto", cmap="viridis", interpolation="nearest"
    )
    _mark_flagged(axes, positions[1], positions[0], means.flagged)
    axes.figure.colorbar(image, ax=axes, label=means.label)
