"""The result file's layout: HDF5 that is also netCDF-4."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np

from ennui.errors import BadInput
from ennui.models.declaration import EVENT, Array, Output
from ennui.store.block import Environment
from ennui.study.definition import LABEL, STATUS, Study
from ennui.study.values import LABEL_PARAMETER, find_parameter

FORMAT_VERSION = 1
LIBVER = ("v108", "v110")  # newer formats shut some readers out
_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable."


@dataclass(frozen=True)
class Variable:
    dims: tuple[str, ...]
    values: Array
    attributes: dict[str, Any]


def file_attributes(study: Study, environment: Environment) -> dict[str, Any]:
    return {
        "format_version": np.int32(FORMAT_VERSION),
        "model": study.model,
        "model_revision": study.revision
        if isinstance(study.revision, str)
        else np.int32(study.revision),
        "root_seed": np.int64(study.root_seed),
        **{key: ", ".join(values) for key, values in sorted(environment.items())},
        "study": study.to_json(),
        **({"model_source": study.source} if study.source else {}),
    }


def coordinate_variables(study: Study) -> dict[str, Variable]:
    counted = {"condition": study.condition_count, **study.sizes}
    found = {
        name: Variable((name,), np.arange(size, dtype=np.int32), {"description": "Counted from 0"})
        for name, size in counted.items()
    }
    found["seed"] = Variable(("seed",), study.seeds, {"description": "The run's seed number"})
    for name, column in study.coordinates.items():
        parameter = LABEL_PARAMETER if name == LABEL else find_parameter(name, study.parameters, "")
        attributes = {"description": parameter.description or name}
        if column.dtype == bool:  # netCDF has no booleans; this is how xarray marks one
            column, attributes["dtype"] = column.astype(np.int8), "bool"
        found[name] = Variable(("condition",), column, attributes)
    return found


def output_dims(output: Output) -> tuple[str, ...]:
    return (EVENT,) if output.is_event else ("condition", "seed", *output.dims)


def output_attributes(study: Study, output: Output) -> dict[str, Any]:
    attributes: dict[str, Any] = {"description": output.description, "units": output.units}
    if output.fill is not None:
        attributes["_FillValue"] = output.fill
    if study.coordinates and not output.is_event:
        attributes["coordinates"] = " ".join(study.coordinates)
    if output == STATUS:
        attributes["flag_values"] = np.arange(len(study.flags) + 1, dtype=STATUS.dtype)
        attributes["flag_meanings"] = " ".join(("good", *study.flags))
    return attributes


def _label(
    file: h5py.File, name: str, dims: tuple[str, ...], attributes: Mapping[str, Any]
) -> None:
    for key, value in attributes.items():
        file[name].attrs[key] = [value] if key == "_FillValue" else value
    for axis, dim in enumerate(dims):
        if dim != name:
            file[name].dims[axis].attach_scale(file[dim])


@contextlib.contextmanager
def new_file(stream: IO[bytes], study: Study, environment: Environment) -> Iterator[h5py.File]:
    """A file that holds the study. It takes a stream: with a path, a full disk crashes h5py."""
    with h5py.File(stream, "w", libver=LIBVER, track_order=True) as file:
        file.attrs.update(file_attributes(study, environment))
        for name, variable in coordinate_variables(study).items():
            kind = h5py.string_dtype() if variable.values.dtype == object else None
            file.create_dataset(name, data=variable.values, dtype=kind, track_order=True)
            if variable.dims == (name,):
                file[name].make_scale(name)
            _label(file, name, variable.dims, variable.attributes)
        yield file


def unwritten() -> h5py.h5p.PropDCID:
    """The properties of a dataset that has its place in the file at once, and is left blank."""
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    properties.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
    return properties


def reserve_outputs(file: h5py.File, study: Study, events: int) -> dict[str, int | None]:
    """Set aside one unwritten stretch of the file for each output. Gives where each begins."""
    if study.event_outputs:
        scale = file.create_dataset(EVENT, (events,), "f4", track_order=True)
        scale.make_scale(f"{_BARE_DIMENSION}{events:10d}")
    for output in study.outputs:
        dims = output_dims(output)
        file.create_dataset(
            output.name, tuple(len(file[dim]) for dim in dims), output.dtype, dcpl=unwritten(),
            fillvalue=output.fill, track_order=True,
        )  # fmt: skip
        _label(file, output.name, dims, output_attributes(study, output))
    return {output.name: file[output.name].id.get_offset() for output in study.outputs}


@contextlib.contextmanager
def open_result(path: Path) -> Iterator[h5py.File]:
    try:
        file = h5py.File(path, "r")
    except OSError as error:
        known = {FileNotFoundError: "there is no such file", IsADirectoryError: "it is a folder"}
        raise BadInput(
            f"cannot read {path} as a result: {known.get(type(error), error)}."
        ) from None
    with file:
        if "format_version" not in file.attrs or "study" not in file.attrs:
            raise BadInput(f"{path} is HDF5, but not a result of Ennui's.")
        if (version := np.ravel(file.attrs["format_version"])[0]) > FORMAT_VERSION:
            raise BadInput(f"{path} has format version {version}, which needs a newer Ennui.")
        yield file


def _column(dataset: h5py.Dataset) -> Array:
    if h5py.check_string_dtype(dataset.dtype):
        return np.asarray(dataset.asstr()[:], object)
    return np.asarray(dataset[:], bool if "dtype" in dataset.attrs else None)


def study_in(file: h5py.File) -> Study:
    text, source = file.attrs["study"], file.attrs.get("model_source", "")
    try:
        names = [name for axis in json.loads(text)["axes"] for name in axis["columns"]]
        return Study.from_json(
            text, file["seed"][:], {name: _column(file[name]) for name in names}, source
        )
    except (KeyError, TypeError, ValueError, OSError) as error:
        raise BadInput(f"the study in {file.filename} is damaged: {error}") from None


def environment_in(file: h5py.File) -> Environment:
    keys = (key for key in file.attrs if key == "cpu_types" or key.endswith("_version"))
    return {key: file.attrs[key].split(", ") for key in keys if key != "format_version"}


def read_study(path: Path) -> Study:
    with open_result(path) as file:
        return study_in(file)
