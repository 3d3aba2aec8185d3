"""Results as xarray datasets."""

import functools
import os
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
from ennui.store import checksums, layout, netcdf
from ennui.store.block import Environment
from ennui.store.folder import Folder
from ennui.store.result import DAMAGE, DRIVER, open_result, verifier_of
from ennui.study.study import Study, Variable

Result = xr.Dataset | str | Path


def _stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns


def _reopen(path: Path, stamp: tuple[int, int], mode: str) -> h5py.File:
    if not path.exists() or _stamp(path.stat()) != stamp:
        raise BadInput(f"{path} was replaced or removed after it was loaded. Load it again.")
    return h5py.File(path, mode, driver=DRIVER)


class _Numbers(BackendArray):
    """An output, read from the very file that was loaded, and checked as it is read."""

    def __init__(self, files: Any, verifier: checksums.Verifier, name: str, like: Any) -> None:
        self._files, self._verifier, self._name = files, verifier, name
        self.shape, self.dtype = like.shape, like.dtype

    def __getitem__(self, key: Any) -> Any:
        support = indexing.IndexingSupport.OUTER_1VECTOR
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> Array:
        chosen = (
            range(n)[k] if isinstance(k, slice) else np.ravel(k)
            for k, n in zip(key, self.shape, strict=True)
        )
        ends = [(each[0], each[-1]) for each in chosen if len(each)]
        with self._files.acquire_context() as file:
            try:
                if len(ends) == len(self.shape):
                    first, last = np.ravel_multi_index(ends, self.shape)
                    self._verifier.check(file[self._name], first, last + 1)
                return np.asarray(file[self._name][key])
            except DAMAGE as error:
                raise checksums.damaged(file.filename, str(error)) from None


class _Backend(BackendEntrypoint):
    def open_dataset(self, filename_or_obj: Any, *, drop_variables: Any = None) -> xr.Dataset:
        path = Path(filename_or_obj)
        stamp = _stamp(path.stat()) if path.exists() else (0, 0)
        files = CachingFileManager(_reopen, path, stamp, mode="r")
        with open_result(path) as file:
            verifier, variables = verifier_of(file), {}
            for name, stored in netcdf.variables_in(file):
                dims = netcdf.dimensions_of(name, stored)
                if stored.dtype.kind in "fi" and (len(dims) > 1 or dims == (EVENT,)):
                    data = indexing.LazilyIndexedArray(_Numbers(files, verifier, name, stored))
                else:
                    data = netcdf.values_of(stored)
                variables[name] = xr.Variable(dims, data, netcdf.attributes_of(stored))
            attributes = netcdf.attributes_of(file)
        attributes.pop(checksums.ATTRIBUTE, None)
        files.acquire()  # held, it stays readable even once another file has taken its name
        no_clocks: dict[str, Any] = {"decode_times": False, "decode_timedelta": False}
        dataset = xr.decode_cf(xr.Dataset(variables, attrs=attributes), **no_clocks)
        for variable in dataset.variables.values():
            variable.encoding = {}  # or saving it again would cut fractions to whole numbers
        dataset.set_close(files.close)
        return dataset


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
        raise BadInput(f"{path} is unfinished. Run its study again, or merge its shards.")
    return xr.open_dataset(folder.result, engine=_Backend)


def _decoded(values: Array, output: Output) -> Array:
    """As xarray reads it: with NaN for the fill value."""
    if output.fill is None or values.dtype.kind == "f":
        return values
    decoded = values.astype(np.float32 if values.itemsize < 4 else np.float64)
    decoded[values == output.fill] = np.nan
    return decoded


@functools.lru_cache(maxsize=256)
def _counting_index(name: str, size: int, dtype: np.dtype[Any]) -> xr.Coordinates:
    """Making an index takes longer than a small run does."""
    return xr.Coordinates({name: np.arange(size, dtype=dtype)})


def _coordinates(described: Mapping[str, Variable]) -> xr.Coordinates:
    variables, indexes = {}, {}
    for name, (dims, values, attributes) in described.items():
        if dims != (name,):
            variables[name] = xr.Variable(dims, values, attributes)
            continue
        counts = len(values) <= 10_000 and values.tolist() == list(range(len(values)))
        own = (
            _counting_index(name, len(values), values.dtype)
            if counts
            else xr.Coordinates({name: values})
        )
        variables[name], indexes[name] = own.variables[name].copy(deep=False), own.xindexes[name]
        variables[name].attrs = attributes
    return xr.Coordinates(variables, indexes)


def in_memory(study: Study, arrays: Mapping[str, Array], environment: Environment) -> xr.Dataset:
    """The dataset that the study's file would load as."""
    dims, runs = study.dims, (study.design.condition_count, len(study.design.seeds))
    described = {
        name: each._replace(values=each.values.astype(str)) if each.values.dtype == object else each
        for name, each in layout.coordinate_variables(study).items()
    }
    labels = layout.labels_along((*dims, *study.sizes), described)
    coordinates = {n: each for n, each in described.items() if n in labels or each.dims == (n,)}
    variables = {n: xr.Variable(*each) for n, each in described.items() if n not in coordinates}
    for output in study.outputs:
        values = _decoded(arrays[output.name], output)
        variables[output.name] = xr.Variable(
            layout.output_dims(output, dims),
            values if output.is_event else values.reshape(*runs, *values.shape[1:]),
            layout.output_attributes(study, output),
            fastpath=True,
        )
    attributes = layout.file_attributes(study, environment)
    return xr.Dataset(variables, _coordinates(coordinates), attributes)
