"""A dataset's variables as analyses take them, whether its rows are runs or pools.

The datasets here have been through `by_run`, so the dimension `seed` counts the pools.
"""

import math

import numpy as np
import xarray as xr

from ennui.analysis.moments import Moments, Rows
from ennui.analysis.views import condition_columns, is_pooled
from ennui.arrays import Array
from ennui.errors import BadInput
from ennui.store.header import Header
from ennui.store.result import windows
from ennui.study.pools import COUNT, POOL_SIZE, RUNS, RUNS_BY_STATUS, SD, WORST_ERROR
from ennui.study.study import RUN_DIMS


def variables_of(runs: xr.Dataset) -> dict[str, xr.DataArray]:
    """Give a dataset's variables by name.

    A pooled output carries its counts and its SDs as the coordinates COUNT and SD, so that any
    selection of it keeps them. They, and the counts of runs, are not listed themselves.
    """
    variables = {str(name): variable for name, variable in runs.data_vars.items()}
    if not is_pooled(runs):
        return variables
    if POOL_SIZE not in runs.coords:
        raise BadInput(f"this result has lost {POOL_SIZE}, which says how large its pools are.")
    companions = {name + suffix for name in variables for suffix in (SD, COUNT)}
    unlisted = {RUNS.name, RUNS_BY_STATUS.name, WORST_ERROR, *companions}
    return {
        name: _with_companions(variable, runs)
        for name, variable in variables.items()
        if name not in unlisted and variable.dims[:2] == RUN_DIMS
    }


def _with_companions(means: xr.DataArray, runs: xr.Dataset) -> xr.DataArray:
    """Attach the best counts that the dataset still has to some means, and any SDs."""
    name = str(means.name)
    counted_by = next(each for each in (name + COUNT, RUNS.name, POOL_SIZE) if each in runs)
    counts = runs[counted_by]
    if counts.dims != means.dims:
        counts = counts.broadcast_like(means)
    means = means.assign_coords({COUNT: counts.variable})
    if name + SD in runs:
        means = means.assign_coords({SD: runs[name + SD].variable})
    return means


def read_rows(variable: xr.DataArray, conditions: slice, seeds: slice) -> Rows:
    """Read a rectangle of a variable, with a row for each run or pool in it."""

    def read(part: xr.Variable) -> Array:
        block = np.asarray(part[conditions, seeds].values, float)
        return block.reshape(block.shape[0] * block.shape[1], *block.shape[2:])

    coordinates = variable.coords.variables
    return Rows(
        values=read(variable.variable),
        counts=read(coordinates[COUNT]) if COUNT in coordinates else None,
        sds=read(coordinates[SD]) if SD in coordinates else None,
    )


def moments_of(variable: xr.DataArray) -> Moments:
    """Read a variable a few megabytes at a time, and give each condition's moments."""
    variable = variable.transpose(*RUN_DIMS, ...)
    condition_count, seed_count, *shape = variable.shape
    moments = Moments(condition_count, tuple(shape))
    for conditions, seeds, numbers in windows(condition_count, seed_count, 8 * math.prod(shape)):
        moments.add(numbers // seed_count, read_rows(variable, conditions, seeds))
    return moments


def conditions_are_independent(header: Header) -> bool:
    """Tell whether no two conditions share random streams.

    They do in a paired study, and where they differ only in a numerical setting such as a cap.
    """
    numerical = {parameter.name for parameter in header["parameters"] if parameter.numerical}
    varying = {key.rpartition(".")[2] for key in condition_columns(header)}
    return not header["paired"] and varying.isdisjoint(numerical)


def as_equal_pools(means: Array, counts: Array, sizes: Array) -> Array:
    """Replace pools' means, along the last axis, by those of as many pools of one size.

    The new means average to the mean of the runs, and their spread gives its standard error. Any
    two sets of them covary as the old ones do, so they can be paired as single runs are. `sizes`
    has each pool's number of seeds, and `counts` that of the runs in each mean.
    """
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
