"""Opening a result file of any format version: its study, its runs, and its checksums.

The attribute `checksums` has a CRC-32 for each segment of each output and clock, and one for all
else that Ennui wrote: the header and the labels.
"""

import contextlib
import dataclasses
import errno
import json
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from zlib_ng.zlib_ng import crc32

from ennui.arrays import Array
from ennui.declare.output import EVENT, EVENT_COUNT, PHASE, Output, output_bytes
from ennui.errors import BadInput
from ennui.store.fits import FIT_VERSION, fit_variables
from ennui.store.header import described_study, is_fit, read_header, stored_outputs
from ennui.store.part import PROVENANCE_KEYS, Part
from ennui.study.design import Axis
from ennui.study.pools import POOL_SIZE
from ennui.study.study import Study

_VERSION_WITHOUT_POOLS = 2
_VERSION_WITH_POOLS = 3
_NEWEST_VERSION = FIT_VERSION
PHASE_NAME = "phase_name"
CHECKSUMS = "checksums"
SEGMENT_BYTES = 1 << 24
DAMAGE = OSError, KeyError, RuntimeError, UnicodeError
"""What h5py raises where a file's own structure is broken."""
WINDOW_BYTES = 4_000_000
_BOOKKEEPING_BYTES = 128  # a run's number, id, seed and the like
_READ_BYTES = 1 << 21
_DESCRIPTION = "/"  # the key of the checksum of the header and the labels


def damaged(path: object, what: str) -> BadInput:
    """Make the error for a result that is damaged."""
    return BadInput(f"{path} is damaged: {what}. Restore a copy, or run it again with --overwrite.")


def format_version(study: Study) -> int:
    """Give the version that a study is written in. Version 3 adds pools, and nothing else."""
    return _VERSION_WITH_POOLS if study.design.pool else _VERSION_WITHOUT_POOLS


def _version(file: h5py.File) -> int:
    return int(np.ravel(file.attrs["format_version"])[0])


def open_hdf5(path: Path) -> h5py.File:
    """Open an HDF5 file to read it, even on a file system that has no locks."""
    try:
        # Without `locking`, since HDF5 refuses to open one file twice with different settings,
        # and users open results too. The driver is HDF5's usual one, whatever HDF5_DRIVER says.
        return h5py.File(path, "r", driver="sec2")
    except OSError as error:
        is_being_written = error.errno == errno.EAGAIN
        if is_being_written or "unable to lock" not in str(error):
            raise
    return h5py.File(path, "r", driver="sec2", locking=False)


@contextlib.contextmanager
def open_result(path: Path) -> Iterator[h5py.File]:
    """Open a result to read it. Damage that shows while it is open becomes a clear error."""
    try:
        file = open_hdf5(path)
    except OSError as error:
        known = {FileNotFoundError: "there is no such file", IsADirectoryError: "it is a folder"}
        reason = known.get(type(error), error)
        raise BadInput(f"cannot read {path} as a result: {reason}.") from None
    try:
        with file:
            if "format_version" not in file.attrs or "study" not in file.attrs:
                raise BadInput(f"{path} is HDF5, but not a result of Ennui's.")
            version = _version(file)
            if version > _NEWEST_VERSION:
                raise BadInput(f"{path} has format version {version}, which needs a newer Ennui.")
            yield file
    except DAMAGE as error:
        raise damaged(path, str(error)) from None


def holds_fit(path: Path) -> bool:
    """Tell whether there is a finished fit at this path."""
    if not path.is_file():
        return False
    with open_result(path) as file:
        return is_fit(file.attrs)


def is_original(file: h5py.File) -> bool:
    """Tell whether a file is Ennui's own, and not one that another program saved anew or repacked.

    In such a copy the runs may stand in any order, and only its coordinates say which they are.
    """
    if "_NCProperties" in file.attrs:
        return False
    _, outputs = _own_variables(file)
    return not any(file[name].chunks for name in outputs if name in file)


def _own_variables(file: h5py.File) -> tuple[set[str], list[str]]:
    """List the labels that Ennui wrote, and the outputs."""
    if is_fit(file.attrs):
        return fit_variables(file)
    header = read_header(file.attrs)
    labels = {*header["dims"], *header["sizes"], *header["participants"]}
    labels.update(*(axis["columns"] for axis in header["axes"]))
    if header["phases"] and PHASE in header["sizes"]:
        labels.add(PHASE_NAME)
    if header["pool"]:
        labels.add(POOL_SIZE)
    return labels, [output.name for output in stored_outputs(header)]


def additions(file: h5py.File) -> list[str]:
    """List the variables and groups that someone added to a study's original."""
    header = read_header(file.attrs)
    labels, outputs = _own_variables(file)
    own = {*labels, *outputs, *(clock.name for clock in header["clocks"])}
    if any(output.is_event for output in header["outputs"]):
        own.add(EVENT)
    return [name for name in file if name not in own]


def segments(first: int, end: int) -> range:
    """Find the segments of an output that its bytes from `first` up to `end` lie in."""
    return range(first // SEGMENT_BYTES, math.ceil(end / SEGMENT_BYTES))


def _blocks(shape: tuple[int, ...], first: int, end: int, most: int) -> Iterator[tuple[Any, ...]]:
    """Cover an array's numbers from `first` to `end`, in order, by blocks of up to `most`."""
    while first < end:
        count = min(most, end - first)
        index = [int(each) for each in np.unravel_index(first, shape)]
        # Slice along the first axis whose whole entries begin here and fit.
        axis = 0
        while (stride := math.prod(shape[axis + 1 :])) > count or first % stride:
            axis += 1
        length = min(count // stride, shape[axis] - index[axis])
        yield *index[:axis], slice(index[axis], index[axis] + length)
        first += length * stride


def segment_checksum(dataset: h5py.Dataset, segment: int) -> int:
    """Compute the checksum of one segment of a variable's numbers."""
    width = dataset.dtype.itemsize
    first = segment * SEGMENT_BYTES // width
    end = min(first + SEGMENT_BYTES // width, dataset.size)
    checksum = 0
    for block in _blocks(dataset.shape, first, end, _READ_BYTES // width):
        checksum = crc32(dataset[block], checksum)
    return checksum


def _description_checksum(file: h5py.File, labels: Iterable[str]) -> int:
    checksum = crc32(file.attrs["study"].encode())
    for name in sorted(labels):
        values = np.asarray(file[name][()])
        content = b"\0".join(values.ravel()) if values.dtype == object else values.data
        checksum = crc32(content, checksum)
    return checksum


def store_checksums(file: h5py.File, of_outputs: Mapping[str, list[int]]) -> None:
    """Store the checksums of the outputs in a new file, with that of all else in it."""
    labels = set(file) - {*of_outputs, EVENT}
    checksums = {_DESCRIPTION: _description_checksum(file, labels), **of_outputs}
    file.attrs[CHECKSUMS] = json.dumps(checksums)


def unchecked_segments(file: h5py.File) -> dict[str, dict[int, int]]:
    """Check a file's header and labels, and give the checksums by output and segment.

    A file of format version 1 has none, and those of a copy no longer apply.
    """
    if _version(file) == 1 or not is_original(file):
        return {}
    try:
        stored = json.loads(file.attrs[CHECKSUMS])
        labels, _ = _own_variables(file)
        is_whole = stored.pop(_DESCRIPTION) == _description_checksum(file, labels)
        by_segment = {name: dict(enumerate(checksums)) for name, checksums in stored.items()}
    except (ValueError, TypeError):
        raise damaged(file.filename, CHECKSUMS) from None
    if not is_whole:
        raise damaged(file.filename, "its study or its labels fail their checksum")
    return by_segment


def check_numbers(
    dataset: h5py.Dataset, first: int, end: int, unchecked: Mapping[str, dict[int, int]]
) -> None:
    """Refuse an output if its numbers from `first` to `end`, counted through all, are damaged.

    A segment that passes is taken out of `unchecked`, so that it is summed only once.
    """
    name = dataset.name.removeprefix("/")
    checksums = unchecked.get(name)
    if not checksums:
        return
    width = dataset.dtype.itemsize
    for segment in segments(first * width, end * width):
        expected = checksums.get(segment)
        if expected is None:
            continue
        if segment_checksum(dataset, segment) != expected:
            raise damaged(dataset.file.filename, f"the numbers of {name} fail their checksum")
        checksums.pop(segment, None)


def verify(path: Path) -> None:
    """Read all of a result, and refuse it if it is damaged."""
    with open_result(path) as file:
        unchecked = unchecked_segments(file)
        for name in unchecked:
            check_numbers(file[name], 0, file[name].size, unchecked)


def _column(dataset: h5py.Dataset) -> Array:
    if h5py.check_string_dtype(dataset.dtype):
        return np.asarray(dataset.asstr()[:], object)
    return np.asarray(dataset[:], bool if "dtype" in dataset.attrs else None)


def study_in(file: h5py.File) -> Study:
    """Read the study that an open result holds."""
    if not is_original(file):
        raise BadInput(
            f"{file.filename} was saved or changed by another program, so its study may no longer "
            "describe it. It can be summarised and plotted, but not run or extended."
        )
    unchecked_segments(file)
    header = read_header(file.attrs)
    # The file has each column for every condition. An axis is the first round of its entries.
    axes = []
    round_length = math.prod(axis["length"] for axis in header["axes"])
    for axis in header["axes"]:
        stride = round_length // axis["length"]
        columns = {name: _column(file[name])[:round_length:stride] for name in axis["columns"]}
        axes.append(Axis(axis["kind"], columns))
        round_length = stride
    study = described_study(header, axes, lambda name: _column(file[name]))
    return dataclasses.replace(study, source=file.attrs.get("model_source", ""))


def stored_study(path: Path) -> Study:
    """Read the study that a result file holds."""
    with open_result(path) as file:
        return study_in(file)


def windows(
    conditions: int, seeds: int, bytes_per_row: float
) -> Iterator[tuple[slice, slice, Array]]:
    """Cut all rows into rectangles of a few megabytes: their conditions, seeds and numbers."""
    width = max(1, int(WINDOW_BYTES // (bytes_per_row + _BOOKKEEPING_BYTES)))
    height = max(1, width // seeds)
    for top in range(0, conditions, height):
        bottom = min(top + height, conditions)
        for left in range(0, seeds, width):
            right = min(left + width, seeds)
            numbers = np.arange(top * seeds + left, (bottom - 1) * seeds + right)
            yield slice(top, bottom), slice(left, right), numbers


def _in_todays_type(values: Array, stored: h5py.Dataset, output: Output) -> Array:
    """Convert stored values to an output's type and fill value, which version 1 had otherwise."""
    fill = stored.attrs.get("_FillValue", [None])[0]
    if output.dtype == "int64" and fill != output.fill:
        values[values == fill] = output.fill
    return np.asarray(values, output.dtype)


def parts_of_result(path: Path, study: Study, names: Collection[str]) -> Iterator[Part]:
    """Read some outputs of a result a window at a time, with the runs numbered by `study`.

    That may be a larger study than the file's. A window stays small when padded to its sizes.
    """
    by_run = [output for output in study.row_outputs if output.name in names]
    by_event = [output for output in study.event_outputs if output.name in names]
    with open_result(path) as file:
        stored = study_in(file)
        design = stored.design
        unchecked = unchecked_segments(file)
        keys = [key for key in PROVENANCE_KEYS if key in file.attrs]
        provenance = {key: file.attrs[key].split(", ") for key in keys}
        event_bytes = sum(file[output.name].nbytes for output in by_event)
        size = output_bytes(by_run, study.sizes) + event_bytes // design.row_count
        first_event = 0
        for conditions, seeds, numbers in windows(design.condition_count, len(design.seeds), size):
            arrays = {}
            for output in by_run:
                dataset = file[output.name]
                per_row = dataset.size // design.row_count
                check_numbers(dataset, numbers[0] * per_row, (numbers[-1] + 1) * per_row, unchecked)
                values = dataset[conditions, seeds].reshape(len(numbers), *dataset.shape[2:])
                arrays[output.name] = _in_todays_type(values, dataset, output)
            end_event = first_event + int(np.sum(arrays.get(EVENT_COUNT.name, 0)))
            for output in by_event:
                dataset = file[output.name]
                check_numbers(dataset, first_event, end_event, unchecked)
                arrays[output.name] = np.asarray(dataset[first_event:end_event], output.dtype)
            first_event = end_event
            yield Part(study.number_rows(*stored.name_rows(numbers)), arrays, provenance)
