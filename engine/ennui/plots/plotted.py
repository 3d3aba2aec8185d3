"""What every panel needs to know of a result: what varies, its conditions' names, and its flags.

Panels refer to a condition by its position in the dataset, which a selection may have made
different from its number.
"""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ennui.analysis.pools import variables_of
from ennui.analysis.tables import format_value
from ennui.analysis.views import condition_columns, events, has_whole_log
from ennui.arrays import Array
from ennui.declare.output import EVENT_COUNT, STATUS
from ennui.plots import marks
from ennui.plots.factors import Factor, find_factors
from ennui.plots.omissions import find_omissions
from ennui.plots.runs import as_runs
from ennui.plots.scales import are_numbers
from ennui.plots.style import distinct_colours, literal
from ennui.store.header import read_header
from ennui.study.design import LABEL
from ennui.study.study import RUN_DIMS

_MOST_EXAMPLES = 4


class PlottedResult:
    """A result that is being drawn. A model's special plots are given one too."""

    def __init__(self, result: xr.Dataset) -> None:
        # One variable of a result comes without the header, and so may a difference of two results.
        self.header = read_header(result.attrs) if "study" in result.attrs else None
        self.runs = as_runs(result, self.header)
        self.variables = variables_of(self.runs)
        self.condition_count = self.runs.sizes["condition"]
        self.factors = find_factors(self.runs, self.header)
        outputs = [variable for variable in self.variables.values() if is_drawable(variable)]
        self.omissions = find_omissions(self.runs, outputs)
        # The conditions that are shown where each needs a panel to itself.
        self.examples = marks.spread_evenly(self.condition_count, _MOST_EXAMPLES)
        (self.colour,) = distinct_colours(1)  # of a panel that has one series

    def numbers_of(self, factor: Factor) -> Array | None:
        """Give each condition's value of a factor, if that is one numeric column."""
        values = self.runs[factor.columns[0]].values
        return values if len(factor.columns) == 1 and are_numbers(values) else None

    def values_along(self, factors: list[Factor], position: int) -> str:
        """Write a condition's values of these factors, as in "tau=1, beta=5", or its label."""
        pieces = []
        for factor in factors:
            for name in factor.naming_columns:
                text = self._value_text(name, position)
                pieces.append(text if name == LABEL else f"{name}={text}")
        return ", ".join(pieces)

    def bare_values(self, columns: list[str], position: int) -> str:
        """Write a condition's values of these columns, as in "1, 5"."""
        return ", ".join(self._value_text(name, position) for name in columns)

    def _value_text(self, name: str, position: int) -> str:
        return format_value(self.runs[name].values.item(position))

    def condition_name(self, position: int) -> str:
        """Name a condition by all that varies, and say how many of its runs are left out."""
        name = self.values_along(self.factors, position)
        if not name and self.condition_count > 1:
            name = f"condition {self._value_text('condition', position)}"
        return (name + self.omissions.note(position)).strip()

    def title(self, subject: str, position: int) -> str:
        """Write the title of a panel that shows one condition."""
        name = self.condition_name(position)
        return literal(f"{subject}: {name}" if name else subject)

    def mean(self, variable: xr.DataArray, position: int) -> Array:
        """Average an output over the good runs of one condition."""
        means, _ = marks.mean_and_margin(variable[position : position + 1])
        return np.asarray(means[0])

    def values_by_phase(self, name: str, position: int) -> list[Any] | None:
        """Find a parameter's value in each phase of a condition, which is None if it has none.

        A study without phases has one value. There is no list if the values are unknown, because
        the participants differ in them or their coordinate was lost.
        """
        header = self.header
        assert header
        varying = [*condition_columns(header), *header["participants"]]
        values = []
        for key in [f"{phase}.{name}" for phase in header["phases"]] or [name]:
            given = key if key in varying or key in header["params"] else name
            if given in self.runs.coords and given not in self.runs.dims:
                column = self.runs[given].isel(condition=position, missing_dims="ignore")
                distinct = np.unique(column).tolist()
                if len(distinct) > 1:
                    return None
                values += distinct
            elif given in varying:
                return None
            else:
                values.append(header["params"].get(given))
        return values

    def documents(self, name: str, position: int) -> list[str] | None:
        """Find the text that a parameter such as `maze` names in each phase, or "" for none."""
        assert self.header
        texts = self.header["documents"].get(name, {})
        values = self.values_by_phase(name, position)
        return None if values is None else [texts.get(value, "") for value in values]

    def has_events(self, column: str) -> bool:
        """Tell whether the event log can be read, and has this column."""
        return EVENT_COUNT.name in self.runs and column in self.runs and has_whole_log(self.runs)

    def events(self, position: int, most_runs: int) -> pd.DataFrame:
        """Read the events of a condition's first runs."""
        condition = self.runs["condition"].values[position]
        seeds = self.runs["seed"].values[:most_runs]
        return events(self.runs, condition, seeds)


def is_drawable(variable: xr.DataArray) -> bool:
    """Tell whether a variable holds numbers for each run that are more than bookkeeping."""
    is_bookkeeping = variable.name in (STATUS.name, EVENT_COUNT.name)
    has_numbers = variable.size > 0 and variable.dtype.kind in "biuf"
    return variable.dims[:2] == RUN_DIMS and has_numbers and not is_bookkeeping


def axis_label(variable: xr.DataArray) -> str:
    """Write a variable's name, with its units unless the name already ends in them."""
    label = str(variable.name)
    units = variable.attrs.get("units", "1")
    if units != "1" and not label.endswith(units):
        label += f" ({units})"
    return literal(label, 36)
