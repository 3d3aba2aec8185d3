"""Putting values along an axis: its scale, its ticks, and the cells of a map."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import (
    FixedLocator,
    LogLocator,
    MaxNLocator,
    NullFormatter,
    NullLocator,
    StrMethodFormatter,
)

from ennui.analysis.tables import format_value
from ennui.arrays import Array
from ennui.plots.style import literal

_MOST_LEVEL_TICKS = 8  # more levels than this get round ticks, and not one each
_MOST_NAME_TICKS = 50
_MOST_VECTOR_CELLS = 2500  # a larger map is stored as an image, also in an SVG or a PDF
_CHARACTER_WIDTH = 0.62  # these two as a share of the font's size
_LINE_HEIGHT = 1.2


class Side(NamedTuple):
    """A side of a map. Its levels are rising numbers, or names."""

    label: str
    levels: Array


class _UncrowdedLocator(FixedLocator):
    """Ticks at fixed places, but for those whose label would overprint the one before."""

    def __init__(self, ticks: Array, labels: Sequence[str], axis: Axis) -> None:
        super().__init__(ticks.tolist())
        self._is_x = axis is axis.axes.xaxis
        size: Any = mpl.rcParams["xtick.labelsize" if self._is_x else "ytick.labelsize"]
        font_points = FontProperties(size=size).get_size_in_points()
        lines = [label.split("\n") for label in labels]
        if self._is_x:
            extents = [_CHARACTER_WIDTH * (max(map(len, each)) + 1) for each in lines]
        else:
            extents = [_LINE_HEIGHT * len(each) for each in lines]
        self._half_inches = np.array(extents) * font_points / 72 / 2

    def __call__(self) -> Sequence[float]:
        axis: Any = self.axis
        ticks = np.asarray(super().__call__())
        pixels = axis.axes.transData.transform(np.column_stack([ticks, ticks]))
        inches = pixels[:, 0 if self._is_x else 1] / axis.figure.dpi
        kept = [0]
        for index in range(1, len(ticks)):
            needed = self._half_inches[index] + self._half_inches[kept[-1]]
            if abs(inches[index] - inches[kept[-1]]) >= needed:
                kept.append(index)
        return list(ticks[kept])


def _set_ticks(axis: Axis, ticks: Array, labels: Sequence[str]) -> None:
    """Label as many of these rising ticks as there is room for when the figure is drawn."""
    axis.set_ticks(ticks, labels)
    axis.set_major_locator(_UncrowdedLocator(ticks, labels, axis))
    axis.set_minor_locator(NullLocator())


def are_numbers(values: Array) -> bool:
    """Tell whether all values have a place on a numeric axis."""
    return values.dtype.kind in "iuf" and bool(np.isfinite(values).all())


def _number_texts(levels: Array) -> list[str]:
    """Write rising numbers briefly, with an error far under the distance between neighbours."""
    gaps = np.diff(levels.astype(float), prepend=-np.inf, append=np.inf)
    tolerances = np.minimum(gaps[:-1], gaps[1:]) / 100
    texts = []
    for level, tolerance in zip(levels.tolist(), tolerances, strict=True):
        digits = 6 if level == round(level) else 3
        while abs(float(f"{level:.{digits}g}") - level) > tolerance:
            digits += 1
        texts.append(f"{level:.{digits}g}")
    return texts


def _is_wide(positive: Array) -> bool:
    """Tell whether positive values span a wide range and crowd at its low end."""
    return bool(
        positive.max() >= 20 * positive.min() and np.median(positive) < 0.3 * positive.max()
    )


def _set_scale(axis: Axis, name: str, **options: float) -> None:
    axes = axis.axes
    (axes.set_xscale if axis is axes.xaxis else axes.set_yscale)(name, **options)


def log_if_wide(axis: Axis, values: Array) -> bool:
    """Make an axis logarithmic if these values call for it, and tell whether they did.

    With 0 among a few levels, the axis is linear from there to the next. Each level has a tick.
    """
    levels = np.unique(values)
    has_few = len(levels) <= _MOST_LEVEL_TICKS
    if levels[0] > 0 and _is_wide(values):
        _set_scale(axis, "log")
    elif levels[0] == 0 and len(levels) > 2 and has_few and _is_wide(levels[1:]):
        _set_scale(axis, "symlog", linthresh=levels[1], linscale=0.7)
    else:
        return False
    if has_few:
        _set_ticks(axis, levels, _number_texts(levels))
    elif math.log10(levels[-1] / levels[0]) < 2:  # which may hold only one power of ten
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axis.set_minor_formatter(NullFormatter())
    return True


def whole_ticks(axis: Axis) -> None:
    """Put ticks at whole numbers only."""
    axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def _lay_out(axis: Axis, side: Side) -> tuple[Array, Array]:
    """Scale and label a side of a map, and give its cells' places and edges.

    A number stands at its value, and its cell reaches halfway to the next. Names stand evenly.
    """
    axis.set_label_text(side.label)
    places = side.levels
    if not are_numbers(places):
        places = np.arange(len(places))
        named = places[:: math.ceil(len(places) / _MOST_NAME_TICKS)]
        names = [literal(format_value(level), 20) for level in side.levels[named].tolist()]
        _set_ticks(axis, named, names)
    elif not log_if_wide(axis, places):
        if len(places) <= _MOST_LEVEL_TICKS:
            _set_ticks(axis, places, _number_texts(places))
        elif places.dtype.kind != "f":
            whole_ticks(axis)

    scale = axis.get_transform()
    scaled = scale.transform(places.astype(float))
    steps = np.diff(scaled) if len(scaled) > 1 else np.ones(1)
    edges = [scaled[0] - steps[0] / 2, *(scaled[:-1] + scaled[1:]) / 2, scaled[-1] + steps[-1] / 2]
    return places, np.asarray(scale.inverted().transform(np.array(edges)))


def draw_cells(
    axes: Axes, rows: Side, columns: Side, values: Array, label: str, **options: Any
) -> tuple[Array, Array]:
    """Draw a matrix as colours with a colour bar, and give the places of its rows and columns."""
    y, y_edges = _lay_out(axes.yaxis, rows)
    x, x_edges = _lay_out(axes.xaxis, columns)
    is_large = values.size > _MOST_VECTOR_CELLS
    mesh = axes.pcolormesh(x_edges, y_edges, values, rasterized=is_large, **options)
    axes.figure.colorbar(mesh, ax=axes, label=label)
    return y, x
