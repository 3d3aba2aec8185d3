"""A fit's result file. It is small, so it is written from memory in one go."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr

from ennui.errors import BadInput
from ennui.files import replacing
from ennui.fitting.results.differences import fit_difference
from ennui.fitting.results.variables import Variables
from ennui.store.dataset import load
from ennui.store.fits import FIT_VERSION, fit_header_text, fit_variables, read_description
from ennui.store.folder import Folder
from ennui.store.header import is_fit
from ennui.store.layout import LIBVER, labels_along, write_variable
from ennui.store.part import Provenance
from ennui.store.result import is_original, open_result, segment_checksum, segments, store_checksums
from ennui.study.study import Variable

REVISION = 5
"""Raised whenever a fit's numbers change, so that no older fit is resumed or taken as finished."""


def fit_hash(description: Mapping[str, Any], stage: str = "") -> str:
    """Identify a fit, or one of its stages. The last stage has no name, and the fit's own hash."""
    return hashlib.sha256(json.dumps([REVISION, description, stage]).encode()).hexdigest()[:16]


def fit_dataset(
    description: Mapping[str, Any], variables: Variables, provenance: Provenance
) -> xr.Dataset:
    """Assemble a fit's result as its file would load. A variable with no units is a coordinate."""
    variables = {
        name: each.astype(str) if each.dtype == object else each for name, each in variables.items()
    }
    findings = {name: each for name, each in variables.items() if "units" in each.attrs}
    coordinates = {name: each for name, each in variables.items() if name not in findings}
    models = dict.fromkeys(each["model"] for each in description["candidates"].values())
    outputs = [name for name, each in findings.items() if each.dtype.kind in "fi"]
    others = [name for name in variables if name not in outputs]
    attributes = {
        "format_version": np.int32(FIT_VERSION),
        "model": ", ".join(models),
        "model_revision": fit_hash(description),
        "root_seed": np.int64(description["root_seed"]),
        **{key: ", ".join(values) for key, values in sorted(provenance.items())},
        "study": fit_header_text(description, others, outputs),
    }
    return xr.Dataset(findings, coordinates, attributes)


def _as_stored(variable: xr.Variable) -> Variable:
    values = variable.values
    if values.dtype.kind == "U":  # HDF5 takes text as Python's strings
        values = values.astype(object)
    return Variable(tuple(map(str, variable.dims)), values, dict(variable.attrs))


def write_fit(result: xr.Dataset, folder: Folder) -> None:
    """Write a fit's result beside its folder. The file is then either whole or as it was."""
    labels = {str(name): _as_stored(each) for name, each in result.coords.variables.items()}
    with (
        replacing(folder.result, folder.path) as temporary,
        temporary.open("w+b") as stream,  # since with a path, a full disk crashes h5py
        h5py.File(stream, "w", libver=LIBVER, track_order=True) as file,
    ):
        file.attrs.update(result.attrs)
        for name in sorted(labels, key=lambda name: name not in result.dims):
            write_variable(file, name, labels[name])
        for name in map(str, result.data_vars):
            stored = _as_stored(result.variables[name])
            if stored.values.dtype.kind == "f":
                stored.attributes["_FillValue"] = [np.nan]
            if coordinates := labels_along(stored.dims, labels):
                stored.attributes["coordinates"] = " ".join(coordinates)
            write_variable(file, name, stored)
        _, outputs = fit_variables(file)
        store_checksums(file, {name: _checksums(file[name]) for name in outputs})


def _checksums(output: h5py.Dataset) -> list[int]:
    return [segment_checksum(output, segment) for segment in segments(0, output.nbytes)]


def finished_fit(description: Mapping[str, Any], folder: Folder) -> xr.Dataset | None:
    """Read this fit's result, if it is finished.

    Any other file in its place is refused, unless it may be overwritten. The same fit is never
    computed again, since --overwrite may be meant for the table of trials.
    """
    if folder.result.is_dir():
        raise BadInput(f"{folder.name} is a folder. Name the result file, such as result.h5.")
    if not folder.result.exists():
        return None
    try:
        return _read_same_fit(description, folder.name)
    except BadInput as error:
        if folder.overwrite:
            return None
        raise BadInput(f"{error} Write elsewhere with -o, or use --overwrite.") from None


def _read_same_fit(description: Mapping[str, Any], path: Path) -> xr.Dataset:
    """Read all of a result, and raise an error unless it is this fit's, undamaged."""
    with open_result(path.expanduser()) as file:
        if not is_fit(file.attrs):
            raise BadInput(f"{path} holds a study, and this is a fit.")
        if not is_original(file):
            raise BadInput(f"{path} was saved or changed by another program.")
    with load(path) as result:
        if result.attrs["model_revision"] != fit_hash(description):
            reason = fit_difference(read_description(result.attrs), description)
            raise BadInput(f"{path} holds another fit: {reason}.")
        return result.load()
