"""The result file's layout: HDF5 that is also netCDF-4."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import IO, Any

import h5py
import numpy as np

from ennui.declare.output import EVENT, PHASE, STATUS, Output
from ennui.store.block import Environment
from ennui.store.header import header_text
from ennui.study.design import LABEL
from ennui.study.study import RUN_DIMS, Study, Variable

FORMAT_VERSION = 2
LIBVER = ("v108", "v110")  # newer formats shut some readers out
PHASE_NAME = "phase_name"
BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable."


def file_attributes(study: Study, environment: Environment) -> dict[str, Any]:
    revision = study.revision if isinstance(study.revision, str) else np.int32(study.revision)
    return {
        "format_version": np.int32(FORMAT_VERSION),
        "model": study.model_name,
        "model_revision": revision,
        "root_seed": np.int64(study.root_seed),
        **{key: ", ".join(values) for key, values in sorted(environment.items())},
        "study": header_text(study),
        **({"model_source": study.source} if study.source else {}),
    }


def coordinate_variables(study: Study) -> dict[str, Variable]:
    """All but the outputs."""
    design, (conditions, seeds) = study.design, study.dims
    found = {
        name: Variable((name,), np.arange(size, dtype=np.int32), {"description": "Counted from 0"})
        for name, size in {conditions: design.condition_count, **study.sizes}.items()
    }
    found["seed"] = Variable((seeds,), design.seeds, {"description": "The run's seed number"})
    for dim, columns in {conditions: design.coordinates, seeds: design.participants}.items():
        for name, column in columns.items():
            text = "The condition's label" if name == LABEL else "Carried from the study's table"
            text = (design.parameter(name).description or name) if name in design.set_keys else text
            found[name] = Variable((dim,), column, {"description": text})
    if design.phases and PHASE in study.sizes:
        names = np.array(design.phases, object)
        found[PHASE_NAME] = Variable((PHASE,), names, {"description": "Its name, or its number"})
    return found | study.extras


def labels_along(dims: tuple[str, ...], coordinates: Mapping[str, Variable]) -> list[str]:
    """The variables that label an output's dimensions, besides their own. A label has no units."""
    return [
        name
        for name, variable in coordinates.items()
        if len(variable.dims) == 1
        and variable.dims[0] in dims
        and name != variable.dims[0]
        and "units" not in variable.attributes
    ]


def output_dims(output: Output, run_dims: tuple[str, str] = RUN_DIMS) -> tuple[str, ...]:
    return (EVENT,) if output.is_event else (*run_dims, *output.dims)


def output_attributes(study: Study, output: Output) -> dict[str, Any]:
    attributes: dict[str, Any] = {"description": output.description, "units": output.units}
    if output.name == STATUS.name:
        attributes["flag_values"] = np.arange(len(study.flags) + 1, dtype=STATUS.dtype)
        attributes["flag_meanings"] = " ".join(("good", *study.flags))
    return attributes


def _label(
    file: h5py.File, name: str, dims: tuple[str, ...], attributes: Mapping[str, Any]
) -> None:
    file[name].attrs.update(attributes)
    for axis, dim in enumerate(dims):
        if dim != name:
            file[name].dims[axis].attach_scale(file[dim])


@contextlib.contextmanager
def new_file(stream: IO[bytes], study: Study, environment: Environment) -> Iterator[h5py.File]:
    """A file that holds the study. It takes a stream: with a path, a full disk crashes h5py."""
    with h5py.File(stream, "w", libver=LIBVER, track_order=True) as file:
        file.attrs.update(file_attributes(study, environment))
        variables = coordinate_variables(study)
        for name in sorted(variables, key=lambda name: variables[name].dims != (name,)):
            dims, values, attributes = variables[name]
            if values.dtype == bool:  # netCDF has no booleans; this is how xarray marks one
                values, attributes = values.astype(np.int8), attributes | {"dtype": "bool"}
            kind = h5py.string_dtype() if values.dtype == object else None
            file.create_dataset(name, data=values, dtype=kind, track_order=True)
            if dims == (name,):
                file[name].make_scale(name)
            _label(file, name, dims, attributes)
        yield file


def unwritten() -> h5py.h5p.PropDCID:
    """The properties of a dataset that has its place in the file at once, and is left blank."""
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    properties.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
    return properties


def reserve_outputs(file: h5py.File, study: Study, events: int) -> dict[str, tuple[int, int]]:
    """Set aside one unwritten stretch of the file for each output. Gives its start and its size."""
    if study.event_outputs:
        scale = file.create_dataset(EVENT, (events,), "f4", track_order=True)
        scale.make_scale(f"{BARE_DIMENSION}{events:10d}")
    coordinates, stretches = coordinate_variables(study), {}
    for output in study.outputs:
        dims, attributes = output_dims(output, study.dims), output_attributes(study, output)
        shape = tuple(len(file[dim]) for dim in dims)
        dataset = file.create_dataset(
            output.name,
            shape,
            output.dtype,
            dcpl=unwritten(),
            fillvalue=output.fill,
            track_order=True,
        )
        if output.fill is not None:
            attributes["_FillValue"] = [output.fill]
        if labels := labels_along(dims, coordinates):
            attributes["coordinates"] = " ".join(labels)
        _label(file, output.name, dims, attributes)
        stretches[output.name] = dataset.id.get_offset() or 0, dataset.nbytes
    return stretches
