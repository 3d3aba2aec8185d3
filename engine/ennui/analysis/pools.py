"""A dataset's variables as analyses take them, whether its rows are runs or pools.

The datasets here have been through `by_run`, so the dimension `seed` counts the pools.
"""

import math
from collections.abc import Iterator

import numpy as np
import xarray as xr

from ennui.analysis.moments import Moments, Rows
from ennui.analysis.views import condition_columns, is_pooled
from ennui.arrays import Array
from ennui.errors import BadInput
from ennui.store.header import Header
from ennui.store.result import windows
from ennui.study.pools import COUNT, POOL_SIZE, RUNS, RUNS_BY_STATUS, SD, STATUS_CODE, WORST_ERROR
from ennui.study.study import RUN_DIMS

COUNTS = "_counts"
SDS = "_sds"
"""The coordinates under which a pooled output carries its `..._count` and its `..._sd`."""


def variables_of(runs: xr.Dataset) -> dict[str, xr.DataArray]:
    """Give a dataset's variables by name.

    A pooled output carries COUNTS and SDS, so that any selection of it keeps them. They, and the
    counts of runs, are not listed themselves.
    """
    variables = {str(name): variable for name, variable in runs.data_vars.items()}
    if not is_pooled(runs):
        return variables
    _check_sizes(runs)
    companions = {name + suffix for name in variables for suffix in (SD, COUNT)}
    unlisted = {RUNS.name, RUNS_BY_STATUS.name, WORST_ERROR, *companions}
    return {
        name: _with_companions(variable, runs)
        for name, variable in variables.items()
        if name not in unlisted and variable.dims[:2] == RUN_DIMS
    }


def _check_sizes(runs: xr.Dataset) -> None:
    """Refuse pools that have lost their sizes, or whose counts no longer add up to those."""
    if POOL_SIZE not in runs.coords:
        raise BadInput(f"this result has lost {POOL_SIZE}, which says how large its pools are.")
    by_status = runs.get(RUNS_BY_STATUS.name)
    if by_status is not None and STATUS_CODE in by_status.dims:
        counted = by_status[:1].sum(STATUS_CODE, skipna=False)
        if (abs(counted - runs[POOL_SIZE]) > 0).any():
            raise BadInput("this result's counts of runs were changed. Change means and SDs alone.")


def _with_companions(means: xr.DataArray, runs: xr.Dataset) -> xr.DataArray:
    """Attach their counts and SDs to some means. With no counts, the pools' sizes weight them."""
    name = str(means.name)
    if name + COUNT not in runs:
        return means.assign_coords({COUNTS: runs[POOL_SIZE].broadcast_like(means).variable})
    means = means.assign_coords({COUNTS: runs[name + COUNT].variable})
    if name + SD in runs:
        means = means.assign_coords({SDS: runs[name + SD].variable})
    return means


def why_uncounted(runs: xr.Dataset, name: str) -> str | None:
    """Explain that a pooled variable lacks its counts, if so. It can then only be drawn."""
    if not is_pooled(runs) or name + COUNT in runs:
        return None
    return (
        f"{name} comes without {name}{COUNT}, so its pools' numbers of runs are unknown. Select or "
        f"add that too, with any {name}{SD}."
    )


def read_rows(variable: xr.DataArray, conditions: slice, seeds: slice) -> Rows:
    """Read a rectangle of a variable, with a row for each run or pool in it."""

    def read(part: xr.Variable) -> Array:
        block = np.asarray(part[conditions, seeds].values, float)
        return block.reshape(block.shape[0] * block.shape[1], *block.shape[2:])

    coordinates = variable.coords.variables
    return Rows(
        values=read(variable.variable),
        counts=read(coordinates[COUNTS]) if COUNTS in coordinates else None,
        sds=read(coordinates[SDS]) if SDS in coordinates else None,
    )


def read_in_blocks(variable: xr.DataArray) -> Iterator[tuple[Array, Rows]]:
    """Yield a variable a few megabytes at a time: each row's condition, and the rows."""
    condition_count, seed_count, *shape = variable.shape
    for conditions, seeds, numbers in windows(condition_count, seed_count, 8 * math.prod(shape)):
        yield numbers // seed_count, read_rows(variable, conditions, seeds)


def moments_of(variable: xr.DataArray) -> Moments:
    """Find each condition's moments of a variable, in little memory."""
    variable = variable.transpose(*RUN_DIMS, ...)
    moments = Moments(variable.sizes["condition"], variable.shape[2:])
    for conditions, rows in read_in_blocks(variable):
        moments.add(conditions, rows)
    return moments


def conditions_are_independent(header: Header) -> bool:
    """Tell whether no two conditions share random streams.

    They do in a paired study, and where they differ only in a numerical setting such as a cap.
    """
    numerical = {parameter.name for parameter in header["parameters"] if parameter.numerical}
    varying = {key.rpartition(".")[2] for key in condition_columns(header)}
    return not header["paired"] and varying.isdisjoint(numerical)


def _without_short_pools(means: Array, counts: Array, sizes: Array) -> tuple[Array, Array, Array]:
    """Join any pool of under half the size to a whole one. Its mean would be far from normal."""
    is_whole = sizes >= sizes.max() / 2
    joined = ~is_whole
    joined[sizes.argmax()] = True
    others = ~joined
    count = counts[..., joined].sum(axis=-1, keepdims=True)
    mean = (means[..., joined] * (counts[..., joined] / count)).sum(axis=-1, keepdims=True)
    return (
        np.concatenate([mean, means[..., others]], axis=-1),
        np.concatenate([count, counts[..., others]], axis=-1),
        np.append(sizes[joined].sum(), sizes[others]),
    )


def as_equal_pools(means: Array, counts: Array, sizes: Array) -> Array:
    """Replace pools' means, along the last axis, by the means of pools of one size.

    The new means can be treated as single runs are, pairing included. They average to the mean m of
    the N runs, and for k pools of n runs each with mean x, their variance over k is

        Σ n (x - m)² / ((k - 1) N),

    which estimates that of m without bias. `sizes` has each pool's number of seeds, and `counts`
    that of the runs in each mean.
    """
    means, counts, sizes = _without_short_pools(means, counts, sizes)
    if len(sizes) < 2:
        raise BadInput(
            "this needs several pools in a condition, since only the differences between pools "
            "tell how its runs covary. Run the study with a smaller pool."
        )
    weights = counts / counts.sum(axis=-1, keepdims=True)
    first = means[..., :1]
    mean = first + (weights * (means - first)).sum(axis=-1, keepdims=True)

    # These have equal variances, and are orthogonal to `root_shares`. A reflection (Householder,
    # 1958) makes them orthogonal to equal shares, so that they sum to 0, and keeps their products.
    root_shares = np.sqrt(sizes / sizes.sum())
    residuals = weights * (means - mean) / root_shares
    mirror = root_shares + 1 / np.sqrt(len(sizes))
    reflected = residuals - 2 * mirror * (residuals @ mirror)[..., None] / (mirror @ mirror)
    return np.asarray(mean + np.sqrt(len(sizes)) * reflected)
