"""Other views of a result. Each goes by the stored coordinates, so any selection serves."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ennui.arrays import Array
from ennui.declare.output import EVENT, EVENT_COUNT
from ennui.errors import BadInput
from ennui.store.dataset import Result, load
from ennui.store.header import read_header, seed_checksum
from ennui.store.part import event_rows
from ennui.study.design import LABEL
from ennui.study.study import RUN_DIMS


def as_dataset(result: Result) -> xr.Dataset:
    dataset = result if isinstance(result, xr.Dataset) else load(result)
    read_header(dataset.attrs)
    return dataset


def _with_dimension(dataset: xr.Dataset, dim: str, labels: list[str]) -> xr.Dataset:
    """Give back a dimension that selecting one entry took away."""
    if dim not in dataset.dims:
        dataset = dataset.drop_dims(EVENT, errors="ignore").expand_dims(dim)
    count = dataset.sizes[dim]
    scalars = (
        dataset[name] for name in labels if name in dataset.coords and not dataset[name].ndim
    )
    return dataset.assign_coords(
        {x.name: (dim, np.repeat(x.values, count), x.attrs) for x in scalars}
    )


def by_run(dataset: xr.Dataset) -> xr.Dataset:
    """With condition and seed as the first two dimensions, however it was selected or unstacked."""
    header = read_header(dataset.attrs) if "study" in dataset.attrs else None
    conditions, seeds = header["dims"] if header else RUN_DIMS
    columns = [name for axis in header["axes"] for name in axis["columns"]] if header else []
    if seeds not in dataset.coords:
        raise BadInput("this holds no single runs: it has no seeds. Give it before it is averaged.")
    if unstacked := [
        d for d in dataset.dims if str(d).removesuffix("_entry") in columns and d != conditions
    ]:
        dataset = dataset.stack({conditions: unstacked}).reset_index(conditions)
    dataset = _with_dimension(dataset, conditions, columns)
    dataset = _with_dimension(dataset, seeds, ["seed", *(header["participants"] if header else ())])
    if "condition" not in dataset.coords:
        dataset = dataset.assign_coords(
            condition=(conditions, np.arange(dataset.sizes[conditions]))
        )
    if (conditions, seeds) != RUN_DIMS:
        dataset = dataset.swap_dims({conditions: "condition", seeds: "seed"})
    runs = (each for each in dataset.data_vars.values() if set(RUN_DIMS) <= set(each.dims))
    return dataset.assign(
        {x.name: x.transpose(*RUN_DIMS, ...) for x in runs if x.dims[:2] != RUN_DIMS}
    )


def _entries(table: pd.DataFrame) -> Array:
    """Each row's number among the distinct rows, in the order in which they first come."""
    return np.asarray(table.groupby(list(table), sort=False, dropna=False).ngroup())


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
    header = read_header(dataset.attrs)
    axes = [[name for name in axis["columns"] if name in dataset.coords] for axis in header["axes"]]
    if "condition" not in dataset.dims:
        return dataset
    if not any(axes) and dataset.sizes["condition"] == 1:
        return dataset.squeeze("condition", drop=True)
    if not all(axes) or not axes:
        raise BadInput("this result has lost the coordinates that tell its conditions apart.")
    tables = [pd.DataFrame({name: dataset[name].values for name in names}) for names in axes]
    positions, lengths = (
        [_entries(table) for table in tables],
        [a["length"] for a in header["axes"]],
    )
    if pd.MultiIndex.from_arrays(positions).has_duplicates:  # only its number tells a repeat apart
        numbered = np.unravel_index(dataset["condition"].values % np.prod(lengths), lengths)
        positions = [_entries(t.assign(**{" ": n})) for t, n in zip(tables, numbered, strict=True)]
    dims, coordinates = list[str](), dict[str, Any]()
    for table, position in zip(tables, positions, strict=True):
        firsts = np.unique(position, return_index=True)[1]
        columns = {name: dataset[name].values[firsts] for name in table}
        names = sorted(columns, key=lambda name: name != LABEL)
        distinct = (name for name in names if len(set(columns[name])) == len(firsts))
        dims.append(next(distinct, f"{names[0]}_entry"))
        coordinates |= {name: (dims[-1], c, dataset[name].attrs) for name, c in columns.items()}
    index = pd.MultiIndex.from_arrays(positions, names=dims)
    if index.has_duplicates:
        raise BadInput("this result has a condition twice, so it makes no grid.")
    stacked = dataset.drop_vars(["condition", *coordinates], errors="ignore")
    stacked = stacked.assign_coords(xr.Coordinates.from_pandas_multiindex(index, "condition"))
    return stacked.unstack("condition").assign_coords(coordinates).transpose(*dims, ...)


def has_whole_log(dataset: xr.Dataset) -> bool:
    """Whether the runs are still all there, and in the order in which the log has them."""
    counts = dataset[EVENT_COUNT.name]
    return bool(
        counts.dims == RUN_DIMS
        and counts.sum() == dataset.sizes.get(EVENT)
        and dataset.indexes["condition"].is_monotonic_increasing
        and seed_checksum(dataset["seed"].values) == read_header(dataset.attrs)["seed_checksum"]
    )


def events(result: Result, condition: Any = None, seed: Any = None) -> pd.DataFrame:
    """The event log as a table.

    Parameters
    ----------
    result
        A dataset, or a result file's path, that recorded "events".
    condition, seed
        A number or a list each, to limit what is read.

    Returns
    -------
    A row a decision, with its run's condition, parameters and seed.

    Examples
    --------
    >>> log = ennui.events(ennui.simulate("replay", seeds=3, record=["events"]), seed=2)
    """
    dataset = as_dataset(result)
    if EVENT_COUNT.name not in dataset:
        raise BadInput('this result has no events. Run it with record = ["events"].')
    counts = dataset[EVENT_COUNT.name].load()
    if not has_whole_log(dataset):
        raise BadInput("events needs the whole result. Choose runs with its condition= and seed=.")
    starts = counts.copy(data=counts.values.cumsum().reshape(counts.shape) - counts.values)
    asked = {"condition": condition, "seed": seed}
    chosen = {name: np.atleast_1d(value) for name, value in asked.items() if value is not None}
    for name, values in chosen.items():
        if len(absent := values[~np.isin(values, dataset[name].values)]):
            raise BadInput(f"this result has no {name} {absent[0]}.")
    counts, starts = counts.sel(chosen), starts.sel(chosen)
    lengths, firsts = counts.values.ravel(), starts.values.ravel()
    table = {
        str(name): counts[name].broadcast_like(counts).values.ravel().repeat(lengths)
        for name in dict.fromkeys(("condition", *counts.coords))
    }
    rows = event_rows(firsts, lengths)
    pieces = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
    spans = [slice(piece[0], piece[-1] + 1) if len(piece) else slice(0) for piece in pieces]
    for variable in dataset.data_vars.values():
        if variable.dims == (EVENT,):
            table[str(variable.name)] = np.concatenate([variable[span].values for span in spans])
    return pd.DataFrame(table)
