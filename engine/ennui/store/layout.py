"""The result file's layout: HDF5 that is also netCDF-4."""

import contextlib
from collections.abc import Collection, Iterator, Mapping
from typing import IO, Any

import h5py
import numpy as np
from h5py import h5d, h5p

from ennui.declare.output import EVENT, PHASE, STATUS, Output
from ennui.store import clocks
from ennui.store.header import header_text
from ennui.store.part import Provenance
from ennui.store.result import PHASE_NAME, format_version
from ennui.study.design import LABEL, Design
from ennui.study.pools import POOL, POOL_SIZE, RUNS_BY_STATUS
from ennui.study.study import Study, Variable

LIBVER = ("v108", "v110")
"""The versions of HDF5's format that files may use. Newer ones shut some readers out."""
BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable."
"""netCDF's own words for a dimension that has no values."""
COUNTED = "Counted from 0"
"""The description of `condition`, and of each of the outputs' own dimensions."""
BOOKKEEPING = {
    *("CLASS", "NAME", "DIMENSION_LIST", "REFERENCE_LIST"),
    *("_Netcdf4Coordinates", "_Netcdf4Dimid", "_NCProperties", "_nc3_strict"),
}
"""The attributes in which HDF5 and netCDF hold a file's structure."""


def file_attributes(study: Study, provenance: Provenance) -> dict[str, Any]:
    """Give the attributes of a study's result as a whole."""
    revision = study.revision if isinstance(study.revision, str) else np.int32(study.revision)
    attributes = {
        "format_version": np.int32(format_version(study)),
        "model": study.model_name,
        "model_revision": revision,
        "root_seed": np.int64(study.root_seed),
    }
    attributes |= {key: ", ".join(values) for key, values in sorted(provenance.items())}
    attributes["study"] = header_text(study)
    if study.source:
        attributes["model_source"] = study.source
    return attributes


def _describe_column(design: Design, name: str) -> str:
    if name in design.set_keys:
        return design.parameter(name).description or name
    return "The condition's label" if name == LABEL else "Carried from the study's table"


def coordinate_variables(study: Study) -> dict[str, Variable]:
    """Give all variables of a study's result but its outputs and clocks."""
    design = study.design
    condition_dim, seed_dim = study.dims
    variables = {}

    def add(name: str, dim: str, values: Any, description: str) -> None:
        variables[name] = Variable((dim,), values, {"description": description})

    for dim, size in {condition_dim: design.condition_count, **study.sizes}.items():
        add(dim, dim, np.arange(size, dtype=np.int32), COUNTED)
    for clock in study.clocks:
        variables[clock.dim].attributes["units"] = clocks.STEP_UNITS
    if design.pool:
        add(POOL, POOL, design.seeds, "The pool's first seed")
        add(POOL_SIZE, POOL, design.pool_sizes, "The pool's number of seeds")
    else:
        add("seed", seed_dim, design.seeds, "The run's seed number")
    for name, column in design.coordinates.items():
        add(name, condition_dim, column, _describe_column(design, name))
    for name, column in design.participants.items():
        add(name, seed_dim, column, _describe_column(design, name))
    if design.phases and PHASE in study.sizes:
        add(PHASE_NAME, PHASE, np.array(design.phases, object), "Its name, or its number")
    return variables


def labels_along(dims: tuple[str, ...], coordinates: Mapping[str, Variable]) -> list[str]:
    """List the coordinates that label these dimensions, besides their own."""
    return [
        name
        for name, coordinate in coordinates.items()
        if coordinate.dims[0] in dims and coordinate.dims != (name,)
    ]


def output_dims(study: Study, output: Output) -> tuple[str, ...]:
    """Give all the dimensions that an output has in the result."""
    return (EVENT,) if output.is_event else (*study.dims, *output.dims)


def output_attributes(study: Study, output: Output) -> dict[str, Any]:
    attributes: dict[str, Any] = {"description": output.description, "units": output.units}
    if output.name == STATUS.name or output is RUNS_BY_STATUS:
        attributes |= status_attributes(study.flags)
    return attributes


def status_attributes(flags: Collection[str]) -> dict[str, Any]:
    """Give the attributes that name the codes of `status`."""
    return {
        "flag_values": np.arange(len(flags) + 1, dtype=STATUS.dtype),
        "flag_meanings": " ".join(("good", *flags)),
    }


def _attach_dimensions(file: h5py.File, name: str, dims: tuple[str, ...]) -> None:
    for axis, dim in enumerate(dims):
        if dim != name:
            file[name].dims[axis].attach_scale(file[dim])


def write_variable(file: h5py.File, name: str, variable: Variable) -> None:
    """Write a whole variable. Its dimensions must be in the file already."""
    dims, values, attributes = variable
    if values.dtype == bool:  # netCDF has no booleans; this is how xarray marks one
        values = values.astype(np.int8)
        attributes = attributes | {"dtype": "bool"}
    dtype = h5py.string_dtype() if values.dtype == object else None
    dataset = file.create_dataset(name, data=values, dtype=dtype, track_order=True)
    if dims == (name,):
        dataset.make_scale(name)
    dataset.attrs.update(attributes)
    _attach_dimensions(file, name, dims)


@contextlib.contextmanager
def new_file(stream: IO[bytes], study: Study, provenance: Provenance) -> Iterator[h5py.File]:
    """Begin a file that holds a study and no output yet.

    It takes a stream, since with a path a full disk crashes h5py.
    """
    with h5py.File(stream, "w", libver=LIBVER, track_order=True) as file:
        file.attrs.update(file_attributes(study, provenance))
        variables = coordinate_variables(study)
        dimensions_first = sorted(variables, key=lambda name: variables[name].dims != (name,))
        for name in dimensions_first:
            write_variable(file, name, variables[name])
        yield file


def _unwritten() -> h5p.PropDCID:
    """Make the properties of a dataset that has its place in the file at once, and stays blank."""
    properties = h5p.create(h5p.DATASET_CREATE)
    properties.set_alloc_time(h5d.ALLOC_TIME_EARLY)
    properties.set_fill_time(h5d.FILL_TIME_NEVER)
    return properties


def reserve_outputs(file: h5py.File, study: Study, events: int) -> dict[str, tuple[int, int]]:
    """Set aside an unwritten stretch for each output and clock, and give its start and size."""
    if study.event_outputs:
        scale = file.create_dataset(EVENT, (events,), "f4", track_order=True)
        scale.make_scale(f"{BARE_DIMENSION}{events:10d}")
    variables = coordinate_variables(study)
    stretches = {}

    def reserve(name: str, dims: tuple[str, ...], dtype: str, fill: Any = None) -> h5py.Dataset:
        shape = tuple(len(file[dim]) for dim in dims)
        dataset = file.create_dataset(
            name, shape, dtype, dcpl=_unwritten(), fillvalue=fill, track_order=True
        )
        _attach_dimensions(file, name, dims)
        stretches[name] = dataset.id.get_offset() or 0, dataset.nbytes
        return dataset

    for clock in study.clocks:
        dataset = reserve(clock.name, clocks.dims_of(study, clock), "float64")
        dataset.attrs.update(clocks.attributes(clock))
    for output in study.stored_outputs:
        dims = output_dims(study, output)
        dataset = reserve(output.name, dims, output.dtype, output.fill)
        dataset.attrs.update(output_attributes(study, output))
        if output.fill is not None:
            dataset.attrs["_FillValue"] = [output.fill]
        if labels := labels_along(dims, variables) + clocks.names_along(dims, study):
            dataset.attrs["coordinates"] = " ".join(labels)
    return stretches
