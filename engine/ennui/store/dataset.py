"""Results as xarray datasets."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ennui.errors import BadInput
from ennui.models.declaration import EVENT, Array
from ennui.store import layout
from ennui.store.block import Environment, event_rows
from ennui.store.folder import Folder
from ennui.study.definition import EVENT_COUNT, LABEL, Study, seed_checksum

Result = xr.Dataset | str | Path
_NO_CLOCKS: dict[str, Any] = {"decode_times": False, "decode_timedelta": False}


def load(path: str | Path) -> xr.Dataset:
    """Open a result file. Its numbers are read when they are used."""
    folder = Folder(Path(path))
    if not folder.result.exists() and folder.manifest():
        raise BadInput(f"{path} is unfinished. Run its study again, or merge its shards.")
    with layout.open_result(folder.result):
        return xr.open_dataset(folder.result, engine="h5netcdf", **_NO_CLOCKS)


def as_dataset(result: Result) -> xr.Dataset:
    dataset = result if isinstance(result, xr.Dataset) else load(result)
    if "study" not in dataset.attrs:
        raise BadInput("this is not a result: give what ennui.load or ennui.simulate returned.")
    return dataset


def in_memory(study: Study, arrays: Mapping[str, Array], environment: Environment) -> xr.Dataset:
    """The dataset that the study's file would load as."""
    coordinates = {
        name: (v.dims, v.values.astype(str) if v.values.dtype == object else v.values, v.attributes)
        for name, v in layout.coordinate_variables(study).items()
    }
    outputs = {}
    for output in study.outputs:
        values = arrays[output.name]
        if not output.is_event:
            values = values.reshape(study.condition_count, len(study.seeds), *values.shape[1:])
        outputs[output.name] = (
            layout.output_dims(output),
            values,
            layout.output_attributes(study, output),
        )
    raw = xr.Dataset(coordinates | outputs, attrs=layout.file_attributes(study, environment))
    return xr.decode_cf(raw, **_NO_CLOCKS).load()


def unstack(result: Result) -> xr.Dataset:
    """Give each key of the grid a dimension in place of `condition`, for `sel(tau=..., gamma=...)`.

    A zip, a sample or a table becomes one dimension too, named after its label or its first
    column whose values all differ. This reads the arrays into memory.
    """
    dataset = as_dataset(result)
    axes = json.loads(dataset.attrs["study"])["axes"]
    if not axes:
        return dataset.squeeze("condition", drop=True)
    positions = np.unravel_index(dataset["condition"].values, [axis["length"] for axis in axes])
    dims, coordinates = list[str](), dict[str, Any]()
    for axis, position in zip(axes, positions, strict=True):
        firsts = np.unique(position, return_index=True)[1]
        columns = {name: dataset[name].values[firsts] for name in axis["columns"]}
        names = sorted(columns, key=lambda name: name != LABEL)
        distinct = (name for name in names if len(set(columns[name])) == len(firsts))
        dims.append(next(distinct, f"{names[0]}_entry"))
        coordinates |= {name: (dims[-1], c, dataset[name].attrs) for name, c in columns.items()}
    index = xr.Coordinates.from_pandas_multiindex(
        pd.MultiIndex.from_arrays(positions, names=dims), "condition"
    )
    stacked = dataset.drop_vars(["condition", *coordinates]).assign_coords(index)
    return stacked.unstack("condition").assign_coords(coordinates).transpose(*dims, ...)


def has_whole_log(dataset: xr.Dataset) -> bool:
    """Whether the runs are still all there, and in the order in which the log has them."""
    counts, study = dataset[EVENT_COUNT.name], json.loads(dataset.attrs["study"])
    return bool(
        counts.dims == ("condition", "seed")
        and counts.sum() == dataset.sizes.get(EVENT)
        and dataset.indexes["condition"].is_monotonic_increasing
        and seed_checksum(dataset["seed"].values) == study["seed_checksum"]
    )


def events(result: Result, condition: Any = None, seed: Any = None) -> pd.DataFrame:
    """The event log as a table, with each row's condition, parameters and seed.

    `condition` and `seed` are a number or a list each, and limit what is read.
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
        for value in values[~np.isin(values, dataset[name].values)]:
            raise BadInput(f"this result has no {name} {value}.")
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
