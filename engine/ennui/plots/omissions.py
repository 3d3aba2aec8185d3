"""The runs that a figure's means leave out, and the remark that says so."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import xarray as xr

from ennui.analysis.pools import read_in_blocks
from ennui.analysis.views import is_pooled
from ennui.arrays import Array
from ennui.declare.output import STATUS
from ennui.errors import BadInput
from ennui.store.dataset import FLAGGED_IN_STUDY
from ennui.study.pools import COUNT, POOL_SIZE, RUNS


class Omissions(NamedTuple):
    """How many runs each condition leaves out, and why."""

    counts: Array
    are_flagged: bool  # otherwise it is known only that they have no value
    remark: str

    def note(self, position: int) -> str:
        """Write what follows a condition's name."""
        reason = "flagged" if self.are_flagged else "missing"
        return f" ({self.counts[position]:,} {reason})" if self.counts[position] else ""


def find_omissions(runs: xr.Dataset, outputs: Collection[xr.DataArray]) -> Omissions:
    """Count the runs that have no value of any of these outputs.

    They are called flagged only if `status` or `runs` agrees, since a selection may lack those,
    and arithmetic on a dataset changes them.
    """
    pooled = is_pooled(runs)
    sizes = runs[POOL_SIZE].values if pooled else np.ones(runs.sizes["seed"], np.int8)
    flagged = None  # in each row, which is a run or a pool
    if pooled and RUNS.name in runs:
        flagged = sizes - runs[RUNS.name].values
    elif STATUS.name in runs:
        flagged = runs[STATUS.name].values != 0

    missing = flagged
    for index, output in enumerate(sorted(outputs, key=lambda output: output.size)):
        lacking = sizes - _runs_with_values(output, sizes)
        missing = lacking if index == 0 or missing is None else np.minimum(missing, lacking)
        if not missing.any() or (flagged is not None and np.array_equal(missing, flagged)):
            break  # so that the larger outputs need not be read
    if missing is None:
        return Omissions(np.zeros(runs.sizes["condition"], int), False, "")

    counts = missing.sum(axis=1, dtype=np.int64)
    are_flagged = flagged is not None and np.array_equal(missing, flagged)
    in_study = max((each.attrs.get(FLAGGED_IN_STUDY, 0) for each in outputs), default=0)
    is_counted = are_flagged or any(f"{each.name}{COUNT}" in runs for each in outputs)
    remark = ""
    if in_study and not is_counted:
        remark = (
            f"Means leave out flagged runs. The whole study has {in_study:,}, "
            "and this selection does not say where."
        )
    elif counts.any():
        run_count = len(counts) * int(sizes.sum(dtype=np.int64))
        reason = "are flagged, and" if are_flagged else "have no value, and are"
        remark = f"{counts.sum():,} of {run_count:,} runs {reason} left out."
    return Omissions(counts, are_flagged, remark)


def _check_counts(output: xr.DataArray, counts: Array, pool_size: int) -> None:
    """Refuse counts that no pool's mean can have, as arithmetic on a whole dataset gives."""
    if ((counts < 1) | (counts > pool_size) | (counts % 1 != 0)).any():
        raise BadInput(
            f"{output.name}{COUNT} no longer counts runs. Calculate with the variable "
            f"{output.name} alone, and not with a dataset that holds its counts."
        )


def _runs_with_values(output: xr.DataArray, sizes: Array) -> Array:
    """Count the runs that have a value of an output, by condition and row."""
    counts = []
    for conditions, rows in read_in_blocks(output):
        present = ~np.isnan(rows.values)
        if rows.counts is not None:
            _check_counts(output, rows.counts[present], sizes.max())
            present = np.where(present, rows.counts, 0)
        counts.append(present.reshape(len(conditions), -1).max(axis=1).astype(sizes.dtype))
    return np.concatenate(counts).reshape(output.shape[:2])
