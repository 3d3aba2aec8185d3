"""The variables of an HDF5 file, as netCDF sees them.

netCDF's own readers refuse a whole file for one thing in it that they cannot describe, such as an
array that a user added with h5py. Here that gets dimensions of its own, or is passed over.
"""

from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np

from ennui.store.layout import BARE_DIMENSION

BOOKKEEPING = {"CLASS", "NAME", "DIMENSION_LIST", "REFERENCE_LIST"}
BOOKKEEPING |= {"_Netcdf4Coordinates", "_Netcdf4Dimid", "_NCProperties", "_nc3_strict"}
"""The attributes that hold a file's structure."""


def _plain(value: Any) -> Any:
    """netCDF stores one number as a list of one, and text as bytes."""
    if isinstance(value, h5py.Empty):
        return "" if value.dtype.kind == "S" else np.zeros(0, value.dtype)
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.flat[0]
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else value


def attributes_of(owner: h5py.File | h5py.Dataset) -> dict[str, Any]:
    found = {key: _plain(owner.attrs[key]) for key in owner.attrs if key not in BOOKKEEPING}
    if not isinstance(found.get("coordinates", ""), str):  # xarray takes it for a list of names
        del found["coordinates"]
    return found


def dimensions_of(name: str, dataset: h5py.Dataset) -> tuple[str, ...]:
    """The names of its dimension scales. An axis that has none is named after the variable."""
    if dataset.is_scale and dataset.ndim == 1:
        return (name,)
    return tuple(
        axis[0].name.rpartition("/")[2]
        if len(axis) and len(axis[0]) == length
        else f"{name}_dim_{index}"
        for index, (axis, length) in enumerate(zip(dataset.dims, dataset.shape, strict=True))
    )


def values_of(dataset: h5py.Dataset) -> Any:
    if h5py.check_string_dtype(dataset.dtype):
        return np.asarray(dataset.asstr("utf-8", "replace")[()], object).astype(str)
    return dataset[()]


def variables_in(file: h5py.File) -> Iterator[tuple[str, h5py.Dataset]]:
    """The arrays of the root group, but for links, ragged ones, and dimensions that are empty."""
    for name in file:
        if not isinstance(file.get(name, getlink=True), h5py.HardLink):
            continue
        item = file[name]
        if not isinstance(item, h5py.Dataset) or item.shape is None:
            continue
        is_ragged = item.dtype.hasobject and not h5py.check_string_dtype(item.dtype)
        if not is_ragged and not str(_plain(item.attrs.get("NAME", ""))).startswith(BARE_DIMENSION):
            yield name, item
