"""A fit's estimates as tables: with a row for each candidate, or for each of its participants."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from ennui.analysis.fits import estimates_by_run, shrunk_variables
from ennui.analysis.outcomes import Outcomes, of_runs
from ennui.analysis.summaries import add_up
from ennui.arrays import Array

_OF_GROUP = "group_log_evidence", "group_log_evidence_se"
_OF_TERM = (
    *("effect", "effect_se", "effect_low", "effect_high"),
    *("spread", "spread_low", "spread_high"),
    *("spread_ratio", "spread_ratio_low", "spread_ratio_high"),
    *("effect_change", "effect_change_low", "effect_change_high"),
)
_OF_SIMPLE_EFFECT = "simple_change", "simple_change_low", "simple_change_high"


def _outcomes(fit: xr.Dataset) -> Outcomes:
    return of_runs(estimates_by_run(fit), model="", flags={}, varied=["candidate"])


def participant_tables(fit: xr.Dataset) -> Iterator[dict[str, Array]]:
    """Give the table that has a row for each candidate and participant, in pieces."""
    return _outcomes(fit).run_tables()


def candidate_table(fit: xr.Dataset) -> dict[str, Array]:
    """Give each candidate's means over the participants, and what a hierarchy says of the group."""
    summary = add_up(_outcomes(fit))
    table = summary.outcomes.conditions | summary.run_counts() | _group_columns(fit)
    table |= summary.table()
    for name in shrunk_variables(fit):
        table.pop(f"{name}_sem", None)  # it would be far too small
    return table


def _group_columns(fit: xr.Dataset) -> dict[str, Array]:
    """Give what a hierarchical fit says of each candidate's group, as in "beta:trial.effect"."""
    columns = {name: np.atleast_1d(fit[name].values) for name in _OF_GROUP if name in fit}
    for name in map(str, fit.data_vars):
        if name.endswith(("_group_median", "_group_flag")):
            columns[name] = np.atleast_1d(fit[name].values)
    for dim, all_names in {"term": _OF_TERM, "simple_effect": _OF_SIMPLE_EFFECT}.items():
        names = [name for name in all_names if name in fit and dim in fit[name].dims]
        for label in fit[dim].values if names else ():
            for name in names:
                values = np.atleast_1d(fit[name].sel({dim: label}).values)
                if not np.isnan(values).all():
                    columns[f"{label}.{name}"] = values
    return columns
