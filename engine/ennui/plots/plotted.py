"""What every panel needs to know of a result: what varies, its conditions' names, and its flags.

Panels refer to a condition by its position in the dataset, which a selection may have made
different from its number.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ennui.analysis.pools import variables_of
from ennui.analysis.tables import format_value
from ennui.analysis.views import by_run, events, has_whole_log, is_pooled, label_first
from ennui.arrays import Array
from ennui.declare.output import EVENT_COUNT, STATUS
from ennui.plots import marks
from ennui.plots.style import literal
from ennui.store.header import Header, read_header
from ennui.study.design import LABEL
from ennui.study.pools import POOL_SIZE, RUNS
from ennui.study.sections import SALTELLI
from ennui.study.study import RUN_DIMS

_MOST_EXAMPLES = 4


class Factor(NamedTuple):
    """One way in which the conditions differ: a key of a grid, or a whole zip, table or sample."""

    columns: list[str]  # those that vary. The first stands for them all on an axis
    is_sample: bool = False


class PlottedResult:
    """A result that is being drawn. A model's special plots are given one too."""

    def __init__(self, result: xr.Dataset) -> None:
        self.runs = by_run(result)
        self.variables = variables_of(self.runs)
        # One variable of a result comes without the header.
        self.header = read_header(result.attrs) if "study" in result.attrs else None
        self.condition_count = self.runs.sizes["condition"]
        self.factors = _find_factors(self.runs, self.header)
        self.flagged = _count_flagged(self.runs)
        # The conditions that are shown where each needs a panel to itself.
        self.examples = marks.spread_evenly(self.condition_count, _MOST_EXAMPLES)

    @property
    def run_count(self) -> int:
        seeds = self.runs[POOL_SIZE].sum() if is_pooled(self.runs) else self.runs.sizes["seed"]
        return self.condition_count * int(seeds)

    def values_along(self, factors: list[Factor], position: int) -> str:
        """Write a condition's values of these factors, as in "tau=1, beta=5", or its label."""
        pieces = []
        for factor in factors:
            if LABEL in factor.columns:
                pieces.append(self._value_text(LABEL, position))
            else:
                pieces += [f"{name}={self._value_text(name, position)}" for name in factor.columns]
        return ", ".join(pieces)

    def _value_text(self, name: str, position: int) -> str:
        return format_value(self.runs[name].values.item(position))

    def condition_name(self, position: int) -> str:
        """Name a condition by all that varies, and say how many of its runs are flagged."""
        name = self.values_along(self.factors, position)
        if self.flagged[position]:
            name += f" ({self.flagged[position]:,} flagged)"
        return name

    def title(self, subject: str, position: int) -> str:
        """Write the title of a panel that shows one condition."""
        name = self.condition_name(position)
        return literal(f"{subject}: {name}" if name else subject)

    def mean(self, variable: xr.DataArray, position: int) -> Array:
        """Average an output over the good runs of one condition."""
        means, _ = marks.mean_and_margin(variable[position : position + 1])
        return np.asarray(means[0])

    def values_by_phase(self, name: str, position: int) -> list[Any]:
        """Find a parameter's value in each phase of a condition, for its first participant.

        A study without phases has one value. It is None if the model has no such parameter.
        """
        assert self.header
        run = self.runs.isel(condition=position, seed=0)
        known = dict(self.header["params"])
        for key, coordinate in run.coords.items():
            if coordinate.ndim == 0:
                known[str(key)] = coordinate.item()
        value = known.get(name)
        if not self.header["phases"]:
            return [value]
        return [known.get(f"{phase}.{name}", value) for phase in self.header["phases"]]

    def documents(self, name: str, position: int) -> list[str]:
        """Find the text that a parameter such as `maze` names in each phase, or "" for none."""
        assert self.header
        texts = self.header["documents"].get(name, {})
        return [texts.get(value, "") for value in self.values_by_phase(name, position)]

    def has_events(self, column: str) -> bool:
        """Tell whether the event log can be read, and has this column."""
        return EVENT_COUNT.name in self.runs and column in self.runs and has_whole_log(self.runs)

    def events(self, position: int, most_runs: int) -> pd.DataFrame:
        """Read the events of a condition's first runs."""
        condition = self.runs["condition"].values[position]
        seeds = self.runs["seed"].values[:most_runs]
        return events(self.runs, condition, seeds)


def _find_factors(runs: xr.Dataset, header: Header | None) -> list[Factor]:
    """Find the ways in which the conditions differ, leaving out whatever is the same in all."""
    varying = {}
    for name, coordinate in runs.coords.items():
        if coordinate.dims == ("condition",) and name != "condition":
            values = coordinate.values
            if (values != values[0]).any():
                varying[str(name)] = values
    if not varying:
        return []

    if header is None:  # so the design is guessed: a grid if the counts allow it, or else a zip
        combinations = math.prod(len(set(values)) for values in varying.values())
        if combinations == runs.sizes["condition"]:
            return [Factor([name]) for name in varying]
        return [Factor(label_first(list(varying)))]

    factors = []
    for axis in header["axes"]:
        columns = [name for name in axis["columns"] if name in varying]
        if columns:
            is_sample = axis["kind"] in ("sample", SALTELLI)
            factors.append(Factor(label_first(columns), is_sample))
    return factors


def _count_flagged(runs: xr.Dataset) -> Array:
    """Count each condition's flagged runs. Without `status`, they are those that hold no number."""
    if is_pooled(runs):
        if RUNS.name not in runs:  # nothing tells
            return np.zeros(runs.sizes["condition"], int)
        return np.asarray((runs[POOL_SIZE] - runs[RUNS.name]).sum("seed"), int)
    if STATUS.name in runs:
        return np.asarray(np.count_nonzero(runs[STATUS.name].values, axis=1))
    for variable in runs.data_vars.values():
        if variable.dims[:2] == RUN_DIMS and variable.size:
            return marks.count_empty_runs(variable)
    return np.zeros(runs.sizes["condition"], int)


def is_numeric(column: xr.DataArray) -> bool:
    return column.dtype.kind in "if"


def axis_label(variable: xr.DataArray) -> str:
    """Write an output's name, with its units unless the name already ends in them."""
    label = str(variable.name)
    units = variable.attrs.get("units", "1")
    if units != "1" and not label.endswith(units):
        label += f" ({units})"
    return literal(label, 36)
