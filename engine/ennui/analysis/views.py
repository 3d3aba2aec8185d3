"""A result rearranged: by condition and seed, as a grid, or as a table of its events.

Each view goes by the coordinates that the dataset holds, so it also serves for a selection.
"""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ennui.arrays import Array
from ennui.declare.output import EVENT, EVENT_COUNT
from ennui.errors import BadInput
from ennui.store.dataset import Result, load
from ennui.store.header import Header, header_fields, read_header, seed_checksum
from ennui.store.part import event_rows
from ennui.study.design import LABEL
from ennui.study.pools import POOL, POOL_SIZE
from ennui.study.study import RUN_DIMS

ENTRY = "_entry"  # ends the name of an unstacked dimension that no column can label


def as_dataset(result: Result) -> xr.Dataset:
    """Load a result if it is given by its path, and refuse a dataset that is no result."""
    dataset = result if isinstance(result, xr.Dataset) else load(result)
    header_fields(dataset.attrs)
    return dataset


def condition_columns(header: Header) -> list[str]:
    """List the coordinates that tell a study's conditions apart."""
    return [name for axis in header["axes"] for name in axis["columns"]]


def is_pooled(dataset: xr.Dataset) -> bool:
    """Tell whether the rows of a result, or of one variable of it, are pools."""
    if "study" in dataset.attrs:
        return bool(read_header(dataset.attrs)["pool"])
    return POOL in dataset.coords and POOL_SIZE in dataset.coords


def by_run(dataset: xr.Dataset) -> xr.Dataset:
    """Give every output `condition` and `seed` as its first two dimensions.

    This undoes `unstack`, a transposition, and the selection of one condition or seed. Pools
    become seeds.
    """
    condition_labels = []
    seed_labels = ["seed"]
    if "study" in dataset.attrs:  # one variable of a result comes without the header
        header = read_header(dataset.attrs)
        condition_labels = condition_columns(header)
        seed_labels += header["participants"]
    seed_dim = "seed"
    if is_pooled(dataset):
        seed_dim = POOL
        seed_labels = [POOL_SIZE]
    if seed_dim not in dataset.coords:
        lack = "has no pools" if seed_dim == POOL else "holds no single runs: it has no seeds"
        raise BadInput(f"this {lack}. Give it before it is averaged.")

    dataset = _stack_again(dataset, condition_labels)
    dataset = _restore_dimension(dataset, "condition", condition_labels)
    dataset = _restore_dimension(dataset, seed_dim, seed_labels)
    if "condition" not in dataset.coords:
        numbers = np.arange(dataset.sizes["condition"])
        dataset = dataset.assign_coords(condition=("condition", numbers))
    if seed_dim == POOL:
        dataset = dataset.assign_coords(seed=(POOL, dataset[POOL].values))
        dataset = dataset.swap_dims({POOL: "seed"})

    transposed = {}
    for name, variable in dataset.data_vars.items():
        if set(RUN_DIMS) <= set(variable.dims) and variable.dims[:2] != RUN_DIMS:
            transposed[name] = variable.transpose(*RUN_DIMS, ...)
    return dataset.assign(transposed)


def _stack_again(dataset: xr.Dataset, labels: list[str]) -> xr.Dataset:
    """Join the dimensions that `unstack` made, if it made any, into that of the conditions."""
    unstacked = []
    for dim in dataset.dims:
        if dim != "condition" and str(dim).removesuffix(ENTRY) in labels:
            unstacked.append(dim)
    if not unstacked:
        return dataset
    return dataset.stack({"condition": unstacked}).reset_index("condition")


def _restore_dimension(dataset: xr.Dataset, dim: str, labels: list[str]) -> xr.Dataset:
    """Give back a dimension that selecting one entry took away, and put its labels along it."""
    if dim not in dataset.dims:
        dataset = dataset.drop_dims(EVENT, errors="ignore").expand_dims(dim)
    restored = {}
    for name in labels:
        if name in dataset.coords and dataset[name].ndim == 0:
            label = dataset[name]
            restored[name] = (dim, np.repeat(label.values, dataset.sizes[dim]), label.attrs)
    return dataset.assign_coords(restored)


def unstack(result: Result) -> xr.Dataset:
    """Give each key of the grid a dimension in place of `condition`. This reads it into memory.

    A zip, a sample or a table becomes one dimension too, named after its label or its first column
    whose values all differ.

    Parameters
    ----------
    result
        A dataset, or a result file's path.

    Returns
    -------
    A dataset in which `sel(tau=..., gamma=...)` works.

    Examples
    --------
    >>> result = ennui.simulate("replay", grid={"tau": [0.04, 1], "gamma": [0.8, 0.9]})
    >>> ennui.unstack(result).total_steps.dims
    ('tau', 'gamma', 'seed')
    """
    dataset = as_dataset(result)
    if "condition" not in dataset.dims:
        return dataset
    header = read_header(dataset.attrs)
    axes = []  # for each axis of the design, those of its columns that the dataset still has
    for axis in header["axes"]:
        axes.append([name for name in axis["columns"] if name in dataset.coords])
    if not any(axes) and dataset.sizes["condition"] == 1:
        return dataset.squeeze("condition", drop=True)
    if not axes or not all(axes):
        raise BadInput("this result has lost the coordinates that tell its conditions apart.")

    positions = _grid_positions(dataset, header, axes)
    dims = []
    coordinates = {}
    for names, along_axis in zip(axes, positions, strict=True):
        _, first_conditions = np.unique(along_axis, return_index=True)
        entries = {name: dataset[name].values[first_conditions] for name in names}
        dim = _dimension_name(entries)
        dims.append(dim)
        for name, values in entries.items():
            coordinates[name] = (dim, values, dataset[name].attrs)

    index = pd.MultiIndex.from_arrays(positions, names=dims)
    if index.has_duplicates:
        raise BadInput("this result has a condition twice, so it makes no grid.")
    stacked = dataset.drop_vars(["condition", *coordinates], errors="ignore")
    stacked = stacked.compute()  # or xarray would read a file one condition at a time
    stacked = stacked.assign_coords(xr.Coordinates.from_pandas_multiindex(index, "condition"))
    return stacked.unstack("condition").assign_coords(coordinates).transpose(*dims, ...)


def number_distinct(columns: list[Array]) -> Array:
    """Number a table's rows in order of first appearance, giving equal rows the same number."""
    table = pd.DataFrame(dict(enumerate(columns)))
    return np.asarray(table.groupby(list(table), sort=False, dropna=False).ngroup())


def _grid_positions(dataset: xr.Dataset, header: Header, axes: list[list[str]]) -> list[Array]:
    """Find each condition's position along each axis of the design."""
    values_by_axis = []
    for names in axes:
        values_by_axis.append([dataset[name].values for name in names])
    positions = [number_distinct(values) for values in values_by_axis]
    if not pd.MultiIndex.from_arrays(positions).has_duplicates:
        return positions

    # An axis repeats an entry, and only the conditions' numbers tell the repeats apart.
    lengths = [axis["length"] for axis in header["axes"]]
    entries_by_axis = np.unravel_index(dataset["condition"].values % np.prod(lengths), lengths)
    return [
        number_distinct([*values, entries])
        for values, entries in zip(values_by_axis, entries_by_axis, strict=True)
    ]


def label_first(names: list[str]) -> list[str]:
    """Move `label`, if it is among these columns, to the front."""
    return sorted(names, key=lambda name: name != LABEL)


def _dimension_name(entries: dict[str, Array]) -> str:
    """Name an axis after the first of its columns whose values all differ."""
    names = label_first(list(entries))
    for name in names:
        if len(set(entries[name])) == len(entries[name]):
            return name
    return names[0] + ENTRY


def has_whole_log(dataset: xr.Dataset) -> bool:
    """Tell whether the runs are all still there, in the order in which the event log has them."""
    counts = dataset[EVENT_COUNT.name]
    return bool(
        counts.dims == RUN_DIMS
        and counts.sum() == dataset.sizes.get(EVENT)
        and dataset.indexes["condition"].is_monotonic_increasing
        and seed_checksum(dataset["seed"].values) == read_header(dataset.attrs)["seed_checksum"]
    )


def events(result: Result, condition: Any = None, seed: Any = None) -> pd.DataFrame:
    """Read the event log as a table.

    Parameters
    ----------
    result
        A dataset, or a result file's path, that recorded "events".
    condition, seed
        A number or a list each, to limit what is read.

    Returns
    -------
    A row for each decision, with its run's condition, parameters and seed.

    Examples
    --------
    >>> log = ennui.events(ennui.simulate("replay", seeds=3, record=["events"]), seed=2)
    """
    dataset = as_dataset(result)
    if is_pooled(dataset):
        raise BadInput("events belong to single runs, and this result has pools. Run it without.")
    if EVENT_COUNT.name not in dataset:
        raise BadInput('this result has no events. Run it with record = ["events"].')
    counts = dataset[EVENT_COUNT.name].load()
    if not has_whole_log(dataset):
        raise BadInput("events needs the whole result. Choose runs with its condition= and seed=.")

    # The log holds the runs end to end, so each starts where those before it stop.
    ends = counts.values.cumsum().reshape(counts.shape)
    starts = counts.copy(data=ends - counts.values)
    chosen = _chosen_runs(dataset, {"condition": condition, "seed": seed})
    counts = counts.sel(chosen)
    starts = starts.sel(chosen)
    lengths = counts.values.ravel()

    table = {}
    for name in dict.fromkeys(["condition", *counts.coords]):
        of_each_run = counts[name].broadcast_like(counts).values.ravel()
        table[str(name)] = of_each_run.repeat(lengths)
    spans = _as_slices(event_rows(starts.values.ravel(), lengths))
    for name, variable in dataset.data_vars.items():
        if variable.dims == (EVENT,):
            table[str(name)] = np.concatenate([variable[span].values for span in spans])
    return pd.DataFrame(table)


def _chosen_runs(dataset: xr.Dataset, asked: dict[str, Any]) -> dict[str, Array]:
    """Check the conditions and seeds that were asked for, and give them as `sel` takes them."""
    chosen = {}
    for dim, wanted in asked.items():
        if wanted is None:
            continue
        values = np.atleast_1d(wanted)
        absent = values[~np.isin(values, dataset[dim].values)]
        if len(absent):
            raise BadInput(f"this result has no {dim} {absent[0]}.")
        chosen[dim] = values
    return chosen


def _as_slices(rows: Array) -> list[slice]:
    """Cover these rows with slices, so that each unbroken stretch takes one read of the file."""
    if len(rows) == 0:
        return [slice(0)]
    breaks = np.flatnonzero(np.diff(rows) != 1) + 1
    return [slice(stretch[0], stretch[-1] + 1) for stretch in np.split(rows, breaks)]
