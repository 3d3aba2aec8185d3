"""Arranging whatever is given to `plot` by condition and seed.

It may have been unstacked, selected, transposed, concatenated or subtracted, and may have lost
its header. Every dimension is then the seeds, an output's own, or a way in which conditions differ.
"""

import numpy as np
import pandas as pd
import xarray as xr

from ennui.analysis.views import ENTRY, by_run, condition_columns, is_pooled
from ennui.declare.output import EVENT
from ennui.errors import BadInput
from ennui.store.clocks import is_clock
from ennui.store.header import Header
from ennui.store.layout import COUNTED
from ennui.study.pools import POOL


def as_runs(dataset: xr.Dataset, header: Header | None) -> xr.Dataset:
    """Give every output `condition` and `seed` as its first two dimensions."""
    for dim in dataset.dims:
        if isinstance(dataset.indexes.get(dim), pd.MultiIndex):
            dataset = dataset.reset_index(dim)

    rows = POOL if is_pooled(dataset) else "seed"
    if rows not in dataset.coords:
        return by_run(dataset)  # which refuses it
    if dataset[rows].ndim > 1 or dataset[rows].dims == ("condition",):
        raise BadInput(f"{rows} has been joined with the conditions. Give it its own dimension.")
    if dataset[rows].dims not in ((), (rows,)):  # as after swap_dims
        dataset = dataset.swap_dims({dataset[rows].dims[0]: rows})

    dims = _condition_dims(dataset, header, rows)
    if any(dataset.sizes.get(dim) == 0 for dim in (*dims, rows)):
        raise BadInput("this selection holds no runs.")
    if dims and dims != ["condition"]:
        dataset = _stacked(dataset, dims)
    return by_run(dataset)


def _condition_dims(dataset: xr.Dataset, header: Header | None, rows: str) -> list[str]:
    """List the dimensions along which the conditions differ."""
    outputs = [each for each in dataset.data_vars.values() if rows in each.coords]
    columns = condition_columns(header) if header else []
    own_dims = [rows, EVENT, *(header["sizes"] if header else ())]
    dims = []
    for dim in map(str, dataset.dims):
        is_declared = dim == "condition" or dim.removesuffix(ENTRY) in columns
        is_own = dim in own_dims or _is_outputs_own(dataset[dim], outputs, rows)
        # A dimension of only some outputs is one that a user added with those.
        if is_declared or (not is_own and all(dim in output.dims for output in outputs)):
            dims.append(dim)
    return dims


def _is_outputs_own(coordinate: xr.DataArray, outputs: list[xr.DataArray], rows: str) -> bool:
    """Tell whether a dimension is one such as `trial`, from its coordinate or from its place.

    A user who relabels it leaves it no description. It then still follows the seeds.
    """
    if "description" in coordinate.attrs:
        return coordinate.attrs["description"] == COUNTED or is_clock(coordinate)
    return any(
        coordinate.name in output.dims[output.dims.index(rows) :]
        for output in outputs
        if rows in output.dims
    )


def _stacked(dataset: xr.Dataset, dims: list[str]) -> xr.Dataset:
    """Join these dimensions into `condition`, and keep the values along each as coordinates."""
    # The event log is in the order of the original conditions, which is no longer known.
    dataset = dataset.drop_dims(EVENT, errors="ignore")
    # Stacking would repeat a variable along any of the dimensions that it lacks.
    dataset = dataset[[name for name in dataset if set(dims) <= set(dataset[name].dims)]]
    if not dataset.data_vars:
        raise BadInput(f"no variable lies along all of {', '.join(dims)}. Draw one at a time.")

    counters = ["condition", *(f"{name}{ENTRY}" for name in dataset.coords)]
    dataset = dataset.drop_vars(counters, errors="ignore")
    labels: dict[str, xr.Variable] = {}
    for dim in dims:
        along = [str(name) for name, each in dataset.coords.items() if each.dims == (dim,)]
        labels |= {name: dataset[name].variable.to_base_variable() for name in along}
        if not along:
            labels[f"{dim} (index)"] = xr.Variable(dim, np.arange(dataset.sizes[dim]))

    # The labels are assigned again so that they stand in the order of the dimensions.
    dataset = dataset.drop_vars(list(labels), errors="ignore").compute()
    renamed = {dim: f"_{position}" for position, dim in enumerate(dims)}
    dataset = dataset.rename_dims(renamed).assign_coords(
        {
            name: (renamed[str(each.dims[0])], each.values, each.attrs)
            for name, each in labels.items()
        }
    )
    return dataset.stack(condition=list(renamed.values()), create_index=False)
