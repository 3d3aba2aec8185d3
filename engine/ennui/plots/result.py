"""A figure for any result of any model, read in bounded memory."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ennui.analysis.tables import shown
from ennui.analysis.views import as_dataset, by_run, events, has_whole_log
from ennui.arrays import Array
from ennui.declare.output import EVENT_COUNT, PHASE, STATUS
from ennui.errors import BadInput
from ennui.models import BUNDLED, find_model
from ennui.plots import answers, marks, outcomes
from ennui.plots.outcomes import is_numeric, spread
from ennui.plots.style import COLOURS, Panel, compose, legend_on_top, literal, ordered_colours
from ennui.store.dataset import Result
from ennui.store.header import read_header
from ennui.store.result import PHASE_NAME
from ennui.study.design import LABEL
from ennui.study.sections import SALTELLI
from ennui.study.study import RUN_DIMS

_LINES, _MAPS, _ENTRIES, _PARAMETERS, _CELLS = 8, 4, 4, 4, 250_000  # the most of each that is drawn
_SAMPLES = "sample", SALTELLI


def _axis_label(variable: xr.DataArray) -> str:
    name, units = str(variable.name), variable.attrs.get("units", "1")
    return literal(name if units == "1" or name.endswith(units) else f"{name} ({units})", 36)


def _is_constant(mean: Array, margin: Array) -> bool:
    known = mean[~np.isnan(mean)]
    return len(known) > 0 and known.min() == known.max() and np.nansum(margin) == 0


class View:
    """One result's panels. A model's special plots ask it for what they draw."""

    def __init__(self, result: xr.Dataset) -> None:
        self.result = by_run(result)
        self.count = self.result.sizes["condition"]
        self.header = read_header(result.attrs) if "study" in result.attrs else None
        self.some_conditions = spread(self.count, _MAPS)
        labels = {
            str(n): c.values for n, c in self.result.coords.items() if c.dims == ("condition",)
        }
        varying = [n for n, c in labels.items() if n != "condition" and (c != c[0]).any()]
        crossed = np.prod([len(set(labels[name])) for name in varying]) == self.count
        groups = [("grid", [name]) for name in varying] if crossed else [("zip", varying)]
        if self.header:
            groups = [
                (axis["kind"], [n for n in axis["columns"] if n in varying])
                for axis in self.header["axes"]
            ]
        # The kind and the columns of each axis that varies.
        self.axes = [
            (kind, sorted(names, key=lambda n: n != LABEL)) for kind, names in groups if names
        ]
        self.flagged = np.zeros(self.count, int)
        if STATUS.name in self.result:
            self.flagged = np.count_nonzero(self.result[STATUS.name].values, axis=1)
        elif runs := [
            x for x in self.result.data_vars.values() if x.dims[:2] == RUN_DIMS and x.size
        ]:
            self.flagged = marks.empty_runs(runs[0])  # a flagged run has no number at all

    def name(self, position: int, axes: Any = None) -> str:
        pieces = []
        for _, columns in self.axes if axes is None else axes:
            for name in [LABEL] if LABEL in columns else columns:
                (value,) = self.result[name].values[position : position + 1].tolist()
                pieces.append(shown(value) if name == LABEL else f"{name}={shown(value)}")
        return ", ".join(pieces)

    def _named(self, position: int) -> str:
        return (
            f"{self.name(position)} ({self.flagged[position]:,} flagged)"
            if self.flagged[position]
            else self.name(position)
        )

    def title(self, what: str, position: int) -> str:
        return literal(f"{what}: {self._named(position)}".strip(": "))

    def mean(self, variable: xr.DataArray, position: int) -> Array:
        return np.asarray(marks.mean_and_margin(variable[position : position + 1])[0][0])

    def _by_phase(self, name: str, position: int) -> list[Any]:
        """A parameter's value in each phase of a condition, and of its first participant."""
        assert self.header
        runs, params = self.result.isel(condition=position, seed=0), self.header["params"]
        keys = ([f"{phase}.{name}", name] for phase in self.header["phases"] or [""])
        known = params | {key: runs[key].item() for key in runs.coords if not runs[key].ndim}
        return [next((known[key] for key in each if key in known), None) for each in keys]

    def documents(self, name: str, position: int) -> list[str]:
        texts = self.header["documents"].get(name, {}) if self.header else {}
        return [texts.get(each, "") for each in self._by_phase(name, position)]

    def has_events(self, *names: str) -> bool:
        return {EVENT_COUNT.name, *names} <= set(self.result) and has_whole_log(self.result)

    def events(self, position: int, runs: int) -> pd.DataFrame:
        return events(
            self.result,
            self.result["condition"].values[position],
            self.result["seed"].values[:runs],
        )

    def remark(self) -> str:
        lack = (
            f"{self.flagged.sum():,} of {self.count * self.result.sizes['seed']:,} runs are flagged"
        )
        return f"{lack}, and left out. A cross marks a mean of the other runs." * bool(
            self.flagged.any()
        )

    def panels(self, constants_too: bool) -> Iterator[Panel]:
        header, last = self.header, list[xr.DataArray]()
        bundled = header and header["model"] in BUNDLED and "model_source" not in self.result.attrs
        special = find_model(header["model"]).plots if header and bundled else {}
        for name, variable in self.result.data_vars.items():
            extra = variable.shape[2:]
            if name in special and variable.ndim in (1, 4):
                yield from special[str(name)](self, variable)
            elif (
                variable.dims[:2] != RUN_DIMS
                or name in (STATUS.name, EVENT_COUNT.name)
                or not variable.size
            ):
                continue
            elif not extra:
                last.append(variable)
            elif len(extra) == 1:
                yield from self._course(variable, "", constants_too)
            elif len(extra) == 2 and extra[1] <= _ENTRIES:
                for entry, label in enumerate(variable[variable.dims[3]].values):
                    yield from self._course(
                        variable[..., entry], f", {variable.dims[3]} {label}", constants_too
                    )
            elif len(extra) == 2:
                yield from (
                    functools.partial(self._image, variable, p) for p in self.some_conditions
                )
        for variable in last:
            yield from self._outcome(variable, constants_too)

    def _course(self, variable: xr.DataArray, detail: str, constants_too: bool) -> Iterator[Panel]:
        chosen, dim = spread(self.count, _LINES), str(variable.dims[2])
        each = (marks.mean_and_margin(variable[position : position + 1]) for position in chosen)
        means, margins = map(np.concatenate, zip(*each, strict=True))

        def draw(axes: Axes) -> None:
            ordered = len(self.axes) == 1 and is_numeric(self.result[self.axes[0][1][0]])
            colours, x = ordered_colours(len(chosen)) if ordered else COLOURS, variable[dim].values
            style: dict[str, Any] = {"marker": "o"} if dim == PHASE else {}
            lines = [
                marks.band(axes, x, *drawn, **style)
                for drawn in zip(means, margins, colours, strict=False)
            ]
            title = literal(variable.attrs.get("description", "") + detail)
            axes.set(xlabel=literal(f"{dim} (from 0)"), ylabel=_axis_label(variable), title=title)
            if dim == PHASE and PHASE_NAME in variable.coords:
                axes.set(
                    xticks=x, xticklabels=map(literal, variable[PHASE_NAME].values), xlabel=PHASE
                )
            self._show_phases(axes, dim, chosen)
            if self.axes and not axes.figure.legends:
                some = f" ({len(chosen)} of {self.count:,})" * (len(chosen) < self.count)
                names = [literal(self._named(position), 30) for position in chosen]
                legend_on_top(axes, lines, names, f"Conditions{some}; bands are 95% intervals")

        if constants_too or not _is_constant(means, margins):
            yield draw

    def _show_phases(self, axes: Axes, dim: str, chosen: Array) -> None:
        """Where the conditions that are drawn agree on them."""
        header = self.header
        if header and header["phases"] and dim in header["phase_lengths"]:
            lengths = {
                tuple(self._by_phase(header["phase_lengths"][dim], position)) for position in chosen
            }
            if len(lengths) == 1:
                marks.phase_lines(axes, header["phases"], lengths.pop())

    def _image(self, variable: xr.DataArray, position: int, axes: Axes) -> None:
        image = axes.imshow(self.mean(variable, position), aspect="auto", interpolation="nearest")
        axes.figure.colorbar(image, ax=axes, label=_axis_label(variable))
        axes.set(
            ylabel=variable.dims[2],
            xlabel=variable.dims[3],
            title=self.title(str(variable.name), position),
        )

    def _outcome(self, variable: xr.DataArray, constants_too: bool) -> Iterator[Panel]:
        means = outcomes.Means(
            *marks.mean_and_margin(variable), self.flagged, _axis_label(variable)
        )
        if _is_constant(means.mean, means.margin) and not constants_too:
            return
        sampled = [axis for axis in self.axes if axis[0] in _SAMPLES]
        leading = [self.result[names[0]] for _, names in self.axes]
        columns = [self.result[name] for _, names in sampled or self.axes for name in names]
        numeric = [column for column in columns if is_numeric(column)]
        one_each = np.prod([len(np.unique(each)) for each in leading]) == self.count and not sampled
        drawings: list[Any] = [functools.partial(outcomes.categories, leading)]
        if one_each and len(columns) == 1 and numeric:
            drawings = [functools.partial(outcomes.sweep, leading[0])]
        elif one_each and len(leading) == 2 and self.count <= _CELLS:
            drawings = [functools.partial(outcomes.heat_map, leading[0], leading[1])]
        elif numeric and (sampled or self.count > outcomes.CATEGORIES):
            groups = self._groups([axis for axis in self.axes if sampled and axis not in sampled])
            drawings = [
                functools.partial(outcomes.scatter, each, groups) for each in numeric[:_PARAMETERS]
            ]

        def titled(draw: Any, axes: Axes) -> None:
            draw(means, axes)
            axes.set_title(literal(variable.attrs.get("description", "")))

        yield from (functools.partial(titled, draw) for draw in drawings)

    def _groups(self, axes: list[tuple[str, list[str]]]) -> Array:
        """Each condition's name along these axes, if there are colours enough for them."""
        table = pd.DataFrame({names[0]: self.result[names[0]].values for _, names in axes})
        codes = (
            table.groupby(list(table), sort=False).ngroup().to_numpy() if axes else np.zeros(1, int)
        )
        if not axes or codes.max() >= len(COLOURS):
            return np.full(self.count, "")
        names = [self.name(first, axes) for first in np.unique(codes, return_index=True)[1]]
        return np.array([names[code] for code in codes])


def plot(result: Result | xr.DataArray) -> Figure:
    """Draw a result.

    Parameters
    ----------
    result
        A dataset or a result file's path; a selection of it, such as `result[["steps"]]`, or one
        variable; a fit; or what `sensitivity` or `power_curve` gave.

    Returns
    -------
    A matplotlib figure: courses by condition, outcomes against what varies, and the model's own
    plots of what was recorded. What is the same in every run gets no panel.

    Examples
    --------
    >>> result = ennui.simulate("replay", seeds=50, grid={"tau": [0.04, 1]})
    >>> ennui.plot(result.replays).savefig("replays.png")
    """
    if isinstance(result, xr.DataArray | xr.Dataset) and "answer" in result.attrs:
        return compose(answers.answer_panels(result))
    dataset = (
        result.to_dataset(name=result.name or "value")
        if isinstance(result, xr.DataArray)
        else as_dataset(result)
    )
    if "study" in dataset.attrs and read_header(dataset.attrs)["fit"]:
        return compose(answers.fit_panels(dataset))
    view = View(dataset)
    panels = list(view.panels(constants_too=False)) or list(view.panels(constants_too=True))
    if not panels:
        raise BadInput("this result holds no outcome, course, map or events to draw.")
    return compose(panels, remark=view.remark())
