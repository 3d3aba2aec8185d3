"""A figure for any result of any model, read in bounded memory."""

import functools
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ennui.analysis.tables import shown
from ennui.errors import BadInput
from ennui.models.declaration import EVENT, Array
from ennui.plots import marks
from ennui.plots.style import COLOURS, Panel, compose, legend_on_top, literal, ordered_colours
from ennui.store.dataset import Result, as_dataset, has_whole_log
from ennui.study.definition import EVENT_COUNT, LABEL, STATUS

_LINES, _MAPS, _ENTRIES, _PARAMETERS, _TICKS = 8, 4, 3, 4, 7  # the most of each that is drawn
_CATEGORIES, _POINTS, _CELLS = 24, 5000, 250_000


def _spread(count: int, most: int) -> Array:
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(int))


def _axis_label(variable: xr.DataArray) -> str:
    name, units = str(variable.name), variable.attrs.get("units", "1")
    return literal(name if units == "1" or name.endswith(units) else f"{name} ({units})", 36)


def _is_numeric(column: xr.DataArray) -> bool:
    return column.dtype.kind in "if"


def _texts(column: Array) -> list[str]:
    return [literal(shown(value), 20) for value in column.tolist()]


class _Plotter:
    def __init__(self, result: xr.Dataset) -> None:
        self.result = result
        self.count = result.sizes["condition"]
        self.axes: list[tuple[str, list[str]]] = []  # the kind and the columns of each that varies
        for axis in json.loads(result.attrs["study"])["axes"]:
            columns = {
                name: result[name].values for name in axis["columns"] if name in result.coords
            }
            if varying := [name for name, c in columns.items() if c.ndim and (c != c[0]).any()]:
                self.axes.append((axis["kind"], sorted(varying, key=lambda name: name != LABEL)))

    def name(self, position: int) -> str:
        pieces = []
        for _, columns in self.axes:
            for name in [LABEL] if LABEL in columns else columns:
                (value,) = self.result[name].values[position : position + 1].tolist()
                pieces.append(shown(value) if name == LABEL else f"{name}={shown(value)}")
        return ", ".join(pieces)

    def panels(self) -> Iterator[Panel]:
        outcomes = []
        for name, variable in self.result.data_vars.items():
            extra = variable.dims[2:]
            if (
                EVENT in variable.dims
                or name in (STATUS.name, EVENT_COUNT.name)
                or not variable.size
            ):
                continue
            if not extra:
                outcomes.append(variable)
            elif extra == ("row", "column") and self.result.attrs["model"] == "replay":
                yield from (
                    functools.partial(self.rest_map, variable, p)
                    for p in _spread(self.count, _MAPS)
                )
            elif len(extra) == 1:
                yield functools.partial(self.course, variable, "")
            elif len(extra) == 2 and extra[0] != "cell":
                for entry in range(min(variable.shape[3], _ENTRIES)):
                    yield functools.partial(
                        self.course, variable[..., entry], f", {extra[1]} {entry}"
                    )
        if {"event_kind", "event_time", EVENT_COUNT.name} <= set(self.result) and has_whole_log(
            self.result
        ):
            yield from (functools.partial(self.raster, p) for p in _spread(self.count, _MAPS))
        for variable in outcomes:
            yield from self.outcome_panels(variable)

    def course(self, variable: xr.DataArray, detail: str, axes: Axes) -> None:
        chosen, dim = _spread(self.count, _LINES), variable.dims[2]
        sweep = len(self.axes) == 1 and _is_numeric(self.result[self.axes[0][1][0]])
        colours, lines = ordered_colours(len(chosen)) if sweep else COLOURS, []
        for position, colour in zip(chosen, colours, strict=False):
            (mean,), (margin,) = marks.mean_and_margin(variable[position : position + 1])
            lines.append(marks.band(axes, variable[dim].values, mean, margin, colour))
        title = literal(variable.attrs.get("description", "") + detail)
        axes.set(xlabel=literal(f"{dim} (from 0)"), ylabel=_axis_label(variable), title=title)
        if self.axes and not axes.figure.legends:
            names = [literal(self.name(position), 30) for position in chosen]
            some = f" ({len(chosen)} of {self.count:,})" * (len(chosen) < self.count)
            legend_on_top(axes, lines, names, f"Conditions{some}; bands are 95% intervals")

    def rest_map(self, variable: xr.DataArray, position: int, axes: Axes) -> None:
        (mean,), _ = marks.mean_and_margin(variable[position : position + 1])
        marks.maze(axes, marks.maze_cells(self.result, position), mean)
        axes.set(title=literal(f"Rests: {self.name(position)}".strip(": ")), anchor="W")

    def raster(self, position: int, axes: Axes) -> None:
        condition = self.result["condition"].values[position]
        marks.raster(axes, marks.replay_times(self.result, condition))
        title = literal(f"Replays: {self.name(position)}".strip(": "))
        axes.set(xlabel="Time (steps)", title=title)

    def outcome_panels(self, variable: xr.DataArray) -> Iterator[Panel]:
        mean, margin = marks.mean_and_margin(variable)
        kinds, leading = {kind for kind, _ in self.axes}, [self.result[c[0]] for _, c in self.axes]
        columns = [self.result[name] for _, names in self.axes for name in names]
        numeric = [column for column in columns if _is_numeric(column)]
        sizes = [len(np.unique(column)) for column in leading]
        one_each = np.prod(sizes) == self.count and "sample" not in kinds
        drawings: list[Any]
        if one_each and len(leading) == 1 and _is_numeric(leading[0]) and len(columns) == 1:
            drawings = [functools.partial(_sweep, leading[0], mean, margin)]
        elif one_each and len(leading) == 2 and self.count <= _CELLS:
            drawings = [functools.partial(_heat_map, leading[0], leading[1], mean)]
        elif numeric and ("sample" in kinds or self.count > _CATEGORIES):
            drawings = [
                functools.partial(_scatter, column, mean) for column in numeric[:_PARAMETERS]
            ]
        else:
            drawings = [functools.partial(self.categories, mean, margin)]
        return (functools.partial(_titled, draw, variable) for draw in drawings)

    def categories(self, mean: Array, margin: Array, axes: Axes, label: str) -> None:
        chosen, names = _spread(self.count, _CATEGORIES), [columns[0] for _, columns in self.axes]
        ticks = zip(*(_texts(self.result[name].values[chosen]) for name in names), strict=True)
        marks.intervals(
            axes, [", ".join(tick) for tick in ticks] or ["all runs"], mean[chosen], margin[chosen]
        )
        some = f" ({len(chosen)} of {self.count:,})" if len(chosen) < self.count else ""
        axes.set(xlabel=literal((", ".join(names) or "condition") + some), ylabel=label)


def _titled(draw: Any, variable: xr.DataArray, axes: Axes) -> None:
    draw(axes, _axis_label(variable))
    axes.set_title(literal(variable.attrs.get("description", "")))


def _sweep(column: xr.DataArray, mean: Array, margin: Array, axes: Axes, label: str) -> None:
    order = column.values.argsort()[_spread(len(mean), _POINTS)]
    marks.log_x_if_wide(axes, column.values)
    dots = "o" if len(order) <= 40 else ""
    marks.band(axes, column.values[order], mean[order], margin[order], COLOURS[0], marker=dots)
    axes.set(xlabel=literal(column.name), ylabel=label)


def _scatter(column: xr.DataArray, mean: Array, axes: Axes, label: str) -> None:
    # At random, since a Sobol sequence taken at even strides is not even.
    chosen = np.random.default_rng(0).permutation(len(mean))[:_POINTS]
    marks.log_x_if_wide(axes, column.values)
    axes.scatter(
        column.values[chosen], mean[chosen], s=8, color=COLOURS[0], alpha=0.5, linewidths=0
    )
    some = f" ({_POINTS:,} of {len(mean):,} conditions)" if len(mean) > _POINTS else ""
    axes.set(xlabel=literal(f"{column.name}{some}"), ylabel=label)


def _heat_map(
    down: xr.DataArray, across: xr.DataArray, mean: Array, axes: Axes, label: str
) -> None:
    positions = []
    for axis, column in ((axes.yaxis, down), (axes.xaxis, across)):
        levels = (
            np.unique(column.values)
            if _is_numeric(column)
            else np.array(list(dict.fromkeys(column.values)))
        )
        order = levels.argsort()
        positions.append(order[levels[order].searchsorted(column.values)])
        ticks = np.arange(0, len(levels), -(-len(levels) // _TICKS))
        texts = (
            [f"{level:.3g}" for level in levels[ticks]]
            if _is_numeric(column)
            else _texts(levels[ticks])
        )
        axis.set_ticks(ticks, texts)
        axis.set_label_text(literal(column.name))
    table = np.full([index.max() + 1 for index in positions], np.nan)
    table[tuple(positions)] = mean
    image = axes.imshow(
        table, origin="lower", aspect="auto", cmap="viridis", interpolation="nearest"
    )
    axes.figure.colorbar(image, ax=axes, label=label)


def plot(result: Result) -> Figure:
    """Draw a result, given as a dataset or a file's path, and return the matplotlib figure.

    It shows time courses by condition, outcomes against what varies and, where they were
    recorded, rest maps and rasters of replays. Choose outputs with `result[["steps"]]`.
    """
    dataset = as_dataset(result)
    if not {"condition", "seed"} <= set(dataset.dims):
        raise BadInput(
            "plot needs the dimensions condition and seed. Select with lists, as in [0]."
        )
    panels = list(_Plotter(dataset).panels())
    if not panels:
        raise BadInput("this result holds no outcome, time course, rest map or events to draw.")
    return compose(panels)
