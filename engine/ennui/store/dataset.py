"""Results as xarray datasets: from a file, or from a study that was run in memory."""

import functools
import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr
from xarray.backends import BackendArray, BackendEntrypoint, CachingFileManager
from xarray.core import indexing

from ennui.arrays import Array
from ennui.declare.output import EVENT, Output
from ennui.errors import BadInput
from ennui.models import CLOCKS
from ennui.store import clocks, layout, netcdf
from ennui.store.folder import Folder
from ennui.store.header import is_fit, read_header
from ennui.store.part import Provenance
from ennui.store.result import (
    CHECKSUMS,
    DAMAGE,
    check_numbers,
    damaged,
    open_hdf5,
    open_result,
    unchecked_segments,
)
from ennui.study.pools import COUNT, POOL, POOL_SIZE, RUNS
from ennui.study.study import Study, Variable

Result = xr.Dataset | str | Path
FLAGGED_IN_STUDY = "flagged_in_study"
"""The attribute of a pooled output that counts the study's flagged runs, if it has any."""
_LONGEST_CACHED_INDEX = 10_000
# A file that is held open stays readable after an extension has replaced it. But Windows cannot
# replace a file that is open, so there it is opened for each read.
_HOLDS_FILES = os.name != "nt"
_READING = threading.Lock()  # so that no thread closes a file that another is reading


def load(path: str | Path) -> xr.Dataset:
    """Open a result file.

    Parameters
    ----------
    path
        A study's or a fit's result.

    Returns
    -------
    A dataset whose numbers are read, and checked for damage, when they are used.

    Examples
    --------
    >>> result = ennui.load(ennui.run("boredom", seeds=2))
    """
    folder = Folder(Path(path))
    if not folder.result.exists() and folder.has_work():
        raise BadInput(f"{path} is unfinished. Run it again, or merge its shards.")
    return xr.open_dataset(folder.result, engine=_Backend)


def _size_and_time(path: Path) -> tuple[int, int] | None:
    if not path.exists():
        return None
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _reopen(path: Path, size_and_time: tuple[int, int], mode: str) -> h5py.File:
    """Open a loaded file again, as xarray does after closing it, if it is still the same one."""
    if _size_and_time(path) != size_and_time:
        raise BadInput(f"{path} was replaced or removed after it was loaded. Load it again.")
    return open_hdf5(path)


class _CheckedArray(BackendArray):
    """An output that is read from the very file that was loaded, and checked as it is read."""

    def __init__(self, files: Any, unchecked: Any, name: str, dataset: h5py.Dataset) -> None:
        self._files = files
        self._unchecked = unchecked
        self._name = name
        self.shape = dataset.shape
        self.dtype = dataset.dtype

    def __getitem__(self, key: Any) -> Any:
        support = indexing.IndexingSupport.OUTER_1VECTOR
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _span(self, key: tuple[Any, ...]) -> tuple[int, int]:
        """Find the first number that a key selects and the one after its last, through all."""
        ends = []
        for index, length in zip(key, self.shape, strict=True):
            chosen = range(length)[index] if isinstance(index, slice) else np.ravel(index)
            if not len(chosen):
                return 0, 0
            ends.append((chosen[0], chosen[-1]))
        first, last = np.ravel_multi_index(ends, self.shape)
        return first, last + 1

    def _read(self, key: tuple[Any, ...]) -> Array:
        with _READING, self._files.acquire_context() as file:
            try:
                dataset = file[self._name]
                check_numbers(dataset, *self._span(key), self._unchecked)
                return np.asarray(dataset[key])
            except DAMAGE as error:
                raise damaged(file.filename, str(error)) from None
            finally:
                if not _HOLDS_FILES:
                    self._files.close()


class _Backend(BackendEntrypoint):
    """xarray's way in to a result file. Labels are read at once, and outputs when they are used."""

    def open_dataset(self, filename_or_obj: Any, *, drop_variables: Any = None) -> xr.Dataset:
        path = Path(filename_or_obj)
        files = CachingFileManager(_reopen, path, _size_and_time(path), mode="r")
        variables = {}
        with open_result(path) as file:
            unchecked = unchecked_segments(file)
            for name, stored in netcdf.variables_in(file):
                dims = netcdf.dimensions_of(name, stored)
                if stored.dtype.kind in "fi" and (len(dims) > 1 or dims == (EVENT,)):
                    array = _CheckedArray(files, unchecked, name, stored)
                    values = indexing.LazilyIndexedArray(array)
                else:
                    check_numbers(stored, 0, stored.size, unchecked)
                    values = netcdf.values_of(stored)
                variables[name] = xr.Variable(dims, values, netcdf.attributes_of(stored))
            attributes = netcdf.attributes_of(file)
        attributes.pop(CHECKSUMS, None)
        if _HOLDS_FILES:
            files.acquire()
        encoded = xr.Dataset(variables, attrs=attributes)
        dataset = xr.decode_cf(encoded, decode_times=False, decode_timedelta=False)
        for variable in dataset.variables.values():
            variable.encoding = {}  # or saving it again would cut fractions to whole numbers
        if not is_fit(dataset.attrs):
            _add_missing_clocks(dataset)
        _note_flagged_runs(dataset)
        dataset.set_close(files.close)
        return dataset


def _add_missing_clocks(dataset: xr.Dataset) -> None:
    """Give a bundled model's result the elapsed time, if it was written before files held that."""
    header = read_header(dataset.attrs)
    if header["clocks"] or "model_source" in dataset.attrs:
        return
    for clock in CLOCKS.get(header["model"], ()):
        duration = dataset.variables.get(clock.duration, header["params"].get(clock.duration))
        if duration is None or clock.dim not in dataset.dims or clock.name in dataset.variables:
            continue
        steps = dataset.variables[clock.dim]
        if steps.dtype.kind != "i":  # a user has converted them already, and saved a copy
            continue
        steps.attrs["units"] = clocks.STEP_UNITS
        times = duration * steps
        dataset.coords[clock.name] = times.dims, times.values, clocks.attributes(clock)


def _note_flagged_runs(dataset: xr.Dataset) -> None:
    """Mark pooled outputs that leave out flagged runs, since a mean alone does not show it."""
    if POOL not in dataset.dims or RUNS.name not in dataset or POOL_SIZE not in dataset:
        return
    flagged = int((dataset.variables[POOL_SIZE] - dataset.variables[RUNS.name]).sum())
    for name, variable in dataset.variables.items():
        if flagged and f"{name}{COUNT}" in dataset:
            variable.attrs[FLAGGED_IN_STUDY] = flagged


def in_memory(study: Study, arrays: Mapping[str, Array], provenance: Provenance) -> xr.Dataset:
    """Make the dataset that a study's file would load as, from arrays with a row for each run."""
    coordinates = layout.coordinate_variables(study)
    for name, variable in coordinates.items():
        if variable.values.dtype == object:
            coordinates[name] = variable._replace(values=variable.values.astype(str))
    coordinates |= {clock.name: clocks.variable_of(study, clock) for clock in study.clocks}

    variables = {}
    runs = study.design.condition_count, len(study.design.seeds)
    for output in study.stored_outputs:
        values = _with_nan(arrays[output.name], output)
        if not output.is_event:
            values = values.reshape(*runs, *values.shape[1:])
        dims = layout.output_dims(study, output)
        attributes = layout.output_attributes(study, output)
        variables[output.name] = xr.Variable(dims, values, attributes, fastpath=True)
    attributes = layout.file_attributes(study, provenance)
    dataset = xr.Dataset(variables, _indexed(coordinates), attributes)
    _note_flagged_runs(dataset)
    return dataset


def _with_nan(values: Array, output: Output) -> Array:
    """Decode an output as xarray would from a file: whole numbers become floats, to hold NaN."""
    if output.fill is None or values.dtype.kind == "f":
        return values
    decoded = values.astype(np.float32 if values.itemsize < 4 else np.float64)
    decoded[values == output.fill] = np.nan
    return decoded


@functools.lru_cache(maxsize=256)
def _counting_index(name: str, size: int, dtype: np.dtype[Any]) -> xr.Coordinates:
    return xr.Coordinates({name: np.arange(size, dtype=dtype)})


def _index(name: str, values: Array) -> xr.Coordinates:
    """Make a dimension's index. That outlasts a small run, so those that count from 0 are kept."""
    if len(values) <= _LONGEST_CACHED_INDEX and values.tolist() == list(range(len(values))):
        return _counting_index(name, len(values), values.dtype)
    return xr.Coordinates({name: values})


def _indexed(coordinates: Mapping[str, Variable]) -> xr.Coordinates:
    """Make xarray's coordinates, with an index for each that is a dimension."""
    variables = {}
    indexes = {}
    for name, (dims, values, attributes) in coordinates.items():
        if dims == (name,):
            index = _index(name, values)
            indexes[name] = index.xindexes[name]
            variables[name] = index.variables[name].copy(deep=False)
            variables[name].attrs = attributes
        else:
            variables[name] = xr.Variable(dims, values, attributes)
    return xr.Coordinates(variables, indexes)
