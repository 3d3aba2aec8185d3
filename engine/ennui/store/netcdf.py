"""The variables of an HDF5 file, as netCDF sees them.

netCDF's own readers refuse a whole file for one thing in it that they cannot describe, such as an
array that a user added with h5py. Here that gets dimensions of its own, or is passed over.
"""

from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np

from ennui.store.layout import BARE_DIMENSION, BOOKKEEPING


def _plain_attribute(value: Any) -> Any:
    """Undo netCDF's habits: it stores one number as a list of one, and text as bytes."""
    if isinstance(value, h5py.Empty):
        return "" if value.dtype.kind == "S" else np.zeros(0, value.dtype)
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.flat[0]
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else value


def attributes_of(owner: h5py.File | h5py.Dataset) -> dict[str, Any]:
    """Read the attributes of a file or a variable, but for those that hold its structure."""
    keys = [key for key in owner.attrs if key not in BOOKKEEPING]
    attributes = {key: _plain_attribute(owner.attrs[key]) for key in keys}
    if not isinstance(attributes.get("coordinates", ""), str):  # xarray takes it for names
        del attributes["coordinates"]
    return attributes


def dimensions_of(name: str, dataset: h5py.Dataset) -> tuple[str, ...]:
    """Name a variable's dimensions by their scales. One with none is named after the variable."""
    if dataset.is_scale and dataset.ndim == 1:
        return (name,)
    dims = []
    for index, scales in enumerate(dataset.dims):
        if len(scales) and len(scales[0]) == dataset.shape[index]:
            dims.append(scales[0].name.rpartition("/")[2])
        else:
            dims.append(f"{name}_dim_{index}")
    return tuple(dims)


def values_of(dataset: h5py.Dataset) -> Any:
    """Read all of a variable, with text as text."""
    if h5py.check_string_dtype(dataset.dtype):
        return np.asarray(dataset.asstr("utf-8", "replace")[()], object).astype(str)
    return dataset[()]


def variables_in(file: h5py.File) -> Iterator[tuple[str, h5py.Dataset]]:
    """Yield the arrays of the root group, but for links, ragged ones, and bare dimensions."""
    for name in file:
        if not isinstance(file.get(name, getlink=True), h5py.HardLink):
            continue
        item = file[name]
        if not isinstance(item, h5py.Dataset) or item.shape is None:
            continue
        is_ragged = item.dtype.hasobject and not h5py.check_string_dtype(item.dtype)
        is_bare = str(_plain_attribute(item.attrs.get("NAME", ""))).startswith(BARE_DIMENSION)
        if not is_ragged and not is_bare:
            yield name, item
