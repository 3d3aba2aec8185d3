"""Opening a result file of any format version, and reading its study."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from ennui.errors import BadInput
from ennui.models.declaration import EVENT, Array
from ennui.store.block import Environment
from ennui.store.checksums import ATTRIBUTE, Verifier, damaged
from ennui.store.layout import FORMAT_VERSION, PHASE_NAME
from ennui.store.schema import read_header
from ennui.study.conditions import values_of
from ennui.study.definition import Study
from ennui.study.design import Axis, Design

DAMAGE = OSError, KeyError, RuntimeError, UnicodeError
"""What h5py raises where a file's own structure is broken."""


def _version(file: h5py.File) -> int:
    return int(np.ravel(file.attrs["format_version"])[0])


@contextlib.contextmanager
def open_result(path: Path) -> Iterator[h5py.File]:
    try:
        file = h5py.File(path, "r")
    except OSError as error:
        known = {FileNotFoundError: "there is no such file", IsADirectoryError: "it is a folder"}
        raise BadInput(
            f"cannot read {path} as a result: {known.get(type(error), error)}."
        ) from None
    try:
        with file:
            if "format_version" not in file.attrs or "study" not in file.attrs:
                raise BadInput(f"{path} is HDF5, but not a result of Ennui's.")
            if (version := _version(file)) > FORMAT_VERSION:
                raise BadInput(f"{path} has format version {version}, which needs a newer Ennui.")
            yield file
    except DAMAGE as error:
        raise damaged(path, str(error)) from None


def is_original(file: h5py.File) -> bool:
    """False once another program has saved it, repacked it or added to it.

    Its runs may then stand in any order, and only its coordinates say which they are.
    """
    if "_NCProperties" in file.attrs:
        return False
    header = read_header(file.attrs)
    expected = {
        *header.options.dims,
        "seed",
        EVENT,
        PHASE_NAME,
        *header.sizes,
        *header.participants,
    }
    expected |= {*(o.name for o in header.outputs), *(c for a in header.axes for c in a.columns)}
    outputs = (file[output.name] for output in header.outputs if output.name in file)
    chunked = any(dataset.chunks for dataset in outputs)
    return not chunked and (bool(header.options.fit) or set(file) <= expected)


def verifier_of(file: h5py.File) -> Verifier:
    try:
        return Verifier(file, sealed=_version(file) > 1 and is_original(file))
    except (ValueError, TypeError) as error:
        raise error if isinstance(error, BadInput) else damaged(file.filename, ATTRIBUTE) from None


def _column(dataset: h5py.Dataset) -> Array:
    if h5py.check_string_dtype(dataset.dtype):
        return np.asarray(dataset.asstr()[:], object)
    return np.asarray(dataset[:], bool if "dtype" in dataset.attrs else None)


def study_in(file: h5py.File) -> Study:
    if not is_original(file):
        raise BadInput(
            f"{file.filename} was saved or changed by another program, so its study may no longer "
            "describe it. It can be summarised and plotted, but not run or extended."
        )
    verifier_of(file)
    header = read_header(file.attrs)
    axes, stride = [], math.prod(axis.length for axis in header.axes)
    for kind, length, columns in header.axes:
        span, stride = stride, stride // length
        axes.append(Axis(kind, {name: _column(file[name])[:span:stride] for name in columns}))
    design = Design(
        parameters=header.parameters,
        params=header.params,
        axes=axes,
        seeds=file["seed"][:],
        participants={name: _column(file[name]) for name in header.participants},
        carried=header.carried,
        phases=header.phases,
        documents=header.documents,
    )
    return Study(
        model=header.model,
        revision=header.revision,
        source=file.attrs.get("model_source", ""),
        random=header.random,
        flags=header.flags,
        phase_lengths=header.phase_lengths,
        design=design,
        values=values_of(design),
        options=header.options,
        outputs=header.outputs,
        sizes=header.sizes,
    )


def environment_in(file: h5py.File) -> Environment:
    keys = (key for key in file.attrs if key == "cpu_types" or key.endswith("_version"))
    return {key: file.attrs[key].split(", ") for key in keys if key != "format_version"}


def read_study(path: Path) -> Study:
    with open_result(path) as file:
        return study_in(file)
