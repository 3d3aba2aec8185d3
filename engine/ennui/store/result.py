"""Opening a result file of any format version, and reading its study."""

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from ennui.arrays import Array
from ennui.declare.output import EVENT, PHASE
from ennui.errors import BadInput
from ennui.store.block import ENVIRONMENT_KEYS, Environment
from ennui.store.checksums import ATTRIBUTE, Verifier, damaged
from ennui.store.header import described_study, read_header
from ennui.store.layout import FORMAT_VERSION, PHASE_NAME
from ennui.study.design import Axis
from ennui.study.study import RUN_DIMS, Study

DAMAGE = OSError, KeyError, RuntimeError, UnicodeError
"""What h5py raises where a file's own structure is broken."""
DRIVER = "sec2"
"""HDF5's usual driver, whatever HDF5_DRIVER says. Checksums are read through its descriptor."""


def _version(file: h5py.File) -> int:
    return int(np.ravel(file.attrs["format_version"])[0])


@contextlib.contextmanager
def open_result(path: Path) -> Iterator[h5py.File]:
    try:
        file = h5py.File(path, "r", driver=DRIVER)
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
    """False once another program has saved it anew, or repacked it.

    Its runs may then stand in any order, and only its coordinates say which they are.
    """
    if "_NCProperties" in file.attrs:
        return False
    outputs = (output.name for output in read_header(file.attrs)["outputs"])
    return not any(file[name].chunks for name in outputs if name in file)


def _own_labels(file: h5py.File) -> set[str]:
    """The variables that Ennui wrote beside the outputs and their dimension `event`."""
    header = read_header(file.attrs)
    if not header["fit"]:
        columns = (column for axis in header["axes"] for column in axis["columns"])
        labels = {*RUN_DIMS, *header["sizes"], *header["participants"], *columns}
        return labels | {PHASE_NAME} if header["phases"] and PHASE in header["sizes"] else labels
    # A fit's header does not list them. But they are written first, and HDF5 keeps that order.
    names = list(file)
    outputs = {output.name for output in header["outputs"]}
    if names == sorted(names):  # a copy that lost the order
        return set(names) - outputs
    return set(itertools.takewhile(lambda name: name not in outputs, names))


def additions(file: h5py.File) -> list[str]:
    """The variables and groups that someone added to an original."""
    outputs = read_header(file.attrs)["outputs"]
    own = _own_labels(file) | {output.name for output in outputs}
    own |= {EVENT for output in outputs if output.is_event}
    return [name for name in file if name not in own]


def verifier_of(file: h5py.File) -> Verifier:
    try:
        is_sealed = _version(file) > 1 and is_original(file)
        return Verifier(file, _own_labels(file) if is_sealed else None)
    except (ValueError, TypeError) as error:
        raise error if isinstance(error, BadInput) else damaged(file.filename, ATTRIBUTE) from None


def verify(path: Path) -> None:
    """Read all of a result, and refuse it if it is damaged."""
    with open_result(path) as file:
        verifier_of(file).check_all(file)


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
    axes, stride = [], math.prod(axis["length"] for axis in header["axes"])
    for axis in header["axes"]:
        kind, length, columns = axis["kind"], axis["length"], axis["columns"]
        span, stride = stride, stride // length
        axes.append(Axis(kind, {name: _column(file[name])[:span:stride] for name in columns}))
    study = described_study(header, axes, lambda name: _column(file[name]))
    return dataclasses.replace(study, source=file.attrs.get("model_source", ""))


def environment_in(file: h5py.File) -> Environment:
    return {key: file.attrs[key].split(", ") for key in ENVIRONMENT_KEYS if key in file.attrs}


def stored_study(path: Path) -> Study:
    with open_result(path) as file:
        return study_in(file)
