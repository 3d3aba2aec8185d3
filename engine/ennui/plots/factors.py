"""The ways in which a result's conditions differ."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ennui.analysis.views import label_first, number_distinct
from ennui.arrays import Array
from ennui.store.clocks import is_clock
from ennui.store.header import Header
from ennui.study.design import LABEL
from ennui.study.sections import SALTELLI

_MOST_ZIPPED = 24  # without a header, several columns with more levels are taken for a sample


class Factor(NamedTuple):
    """One way in which the conditions differ: a key of a grid, or a whole zip, table or sample."""

    columns: list[str]  # those that vary
    levels: Array  # each condition's, numbered in order of first appearance
    is_sample: bool = False

    @property
    def level_count(self) -> int:
        return int(self.levels.max()) + 1

    @property
    def first_members(self) -> Array:
        """The position of the first condition at each level."""
        return np.unique(self.levels, return_index=True)[1]

    @property
    def naming_columns(self) -> list[str]:
        """The columns that name a level: its label, or else all of them."""
        return [LABEL] if LABEL in self.columns else self.columns


def find_factors(runs: xr.Dataset, header: Header | None) -> list[Factor]:
    """Find the factors of a result, leaving out whatever is the same in all conditions."""
    varying = {}
    for name, coordinate in runs.coords.items():
        if coordinate.dims == ("condition",) and name != "condition" and not is_clock(coordinate):
            levels, distinct = pd.factorize(coordinate.values, use_na_sentinel=False)
            if len(distinct) > 1:
                varying[str(name)] = levels

    factors = []
    for axis in header["axes"] if header else ():
        columns = [name for name in axis["columns"] if name in varying]
        if columns:
            levels = number_distinct([varying.pop(name) for name in columns])
            factors.append(
                Factor(label_first(columns), levels, axis["kind"] in ("sample", SALTELLI))
            )
    if factors and varying:  # a coordinate that a user derived from the study's is no new factor
        known = Factor([], joint_levels(factors))
        varying = {name: each for name, each in varying.items() if not _determines(known, each)}
    return factors + _inferred_factors(varying)


def _determines(factor: Factor, levels: Array) -> bool:
    """Tell whether a column has one value at each level of a factor."""
    return np.array_equal(levels[factor.first_members][factor.levels], levels)


def _inferred_factors(varying: dict[str, Array]) -> list[Factor]:
    """Group columns that no header describes. Each joins a factor that determines it, if any."""
    groups: list[Factor] = []
    for name in sorted(varying, key=lambda name: -varying[name].max()):
        owner = next((each for each in groups if _determines(each, varying[name])), None)
        if owner:
            owner.columns.append(name)
        else:
            groups.append(Factor([name], varying[name]))

    order = list(varying)
    factors = []
    for columns, levels, _ in groups:
        is_sample = len(columns) > 1 and levels.max() >= _MOST_ZIPPED and LABEL not in columns
        factors.append(Factor(label_first(sorted(columns, key=order.index)), levels, is_sample))
    return sorted(factors, key=lambda factor: order.index(factor.columns[0]))


def joint_levels(factors: list[Factor]) -> Array:
    """Number the combinations of some factors' levels, and give each condition's."""
    return number_distinct([factor.levels for factor in factors])
