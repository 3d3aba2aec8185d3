"""A part: some finished runs, in memory or in a small file that never changes.

The file is HDF5, and its name ends in its checksum. A last line, past HDF5's own end, says where
each array lies, so that Ennui reads it without h5py.
"""

import functools
import importlib
import json
import math
import mmap
import os
import platform
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5p, h5s, h5t
from zlib_ng.zlib_ng import crc32

from ennui.arrays import Array
from ennui.declare.output import EVENT_COUNT, Output
from ennui.files import replacing
from ennui.study.study import Study

LIBVER = ("v108", "v110")
"""The versions of HDF5's format that files may use. Newer ones shut some readers out."""
_LIBRARIES = "ennui", "numpy", "numba", "llvmlite", "scipy"
PROVENANCE_KEYS = "cpu_types", "python_version", *(f"{name}_version" for name in _LIBRARIES)
Provenance = dict[str, list[str]]
"""The CPU types and library versions that computed some runs."""
_ROOM_FOR_HEADERS = 1 << 24


@functools.cache
def this_provenance() -> Provenance:
    from ennui_kernels.numba_internals import CPU_NAME

    values = [f"{platform.machine()} {CPU_NAME}", sys.version.split()[0]]
    values += [importlib.import_module(name).__version__ for name in _LIBRARIES]
    return {key: [value] for key, value in zip(PROVENANCE_KEYS, values, strict=True)}


def combined(first: Provenance, second: Provenance) -> Provenance:
    """List all that either provenance does."""
    return {key: sorted({*first.get(key, []), *second.get(key, [])}) for key in first | second}


@dataclass(frozen=True)
class Part:
    """Finished runs of a study."""

    numbers: Array  # of the runs; in a part that was just read, -1 for one that the study lacks
    arrays: dict[str, Array]  # by output: a row for each run, or for each of their events
    provenance: Provenance

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays.values())

    def select(self, rows: Array, outputs: Sequence[Output]) -> "Part":
        """Take the runs in these rows, in this order."""
        if np.array_equal(rows, np.arange(len(self.numbers))):
            return self
        logged = {output.name for output in outputs if output.is_event} & self.arrays.keys()
        arrays = {name: array[rows] for name, array in self.arrays.items() if name not in logged}
        if logged:
            counts = self.arrays[EVENT_COUNT.name]
            starts = counts.cumsum() - counts
            events = event_rows(starts[rows], counts[rows])
            arrays |= {name: self.arrays[name][events] for name in logged}
        return Part(self.numbers[rows], arrays, self.provenance)


def event_rows(starts: Array, counts: Array) -> Array:
    """List the rows of the log that some runs have: `counts` from each of `starts`, run by run."""
    starts_in_list = counts.cumsum() - counts
    return np.asarray((starts - starts_in_list).repeat(counts) + np.arange(counts.sum()))


def put_runs(whole: Array, rows: Array | slice, piece: Array) -> None:
    """Put runs into an array whose other dimensions may be longer than theirs."""
    whole[(rows, *map(slice, piece.shape[1:]))] = piece


def padded(array: Array, output: Output, sizes: Mapping[str, int]) -> Array:
    """Lengthen an output's dimensions to these sizes, with its fill value."""
    if output.is_event or array.shape[1:] == output.shape(sizes):
        return array
    whole: Array = output.blank(len(array), sizes)
    put_runs(whole, slice(None), array)
    return whole


def gathered(parts: Sequence[Part], outputs: Sequence[Output]) -> Part:
    """Make several parts into one, in their order, with each dimension as long as its longest."""
    if len(parts) == 1:
        return parts[0]
    numbers = np.concatenate([part.numbers for part in parts])
    arrays = {}
    for output in outputs:
        pieces = [part.arrays[output.name] for part in parts]
        if output.is_event or not output.dims:
            arrays[output.name] = np.concatenate(pieces)
            continue
        longest = np.max([piece.shape[1:] for piece in pieces], axis=0).tolist()
        whole = output.blank(len(numbers), dict(zip(output.dims, longest, strict=True)))
        first = 0
        for piece in pieces:
            put_runs(whole, slice(first, first + len(piece)), piece)
            first += len(piece)
        arrays[output.name] = whole
    provenance = functools.reduce(combined, (part.provenance for part in parts))
    return Part(numbers, arrays, provenance)


def unwritten() -> h5p.PropDCID:
    """Make the properties of a dataset that has its place in the file at once, and stays blank."""
    properties = h5p.create(h5p.DATASET_CREATE)
    properties.set_alloc_time(h5d.ALLOC_TIME_EARLY)
    properties.set_fill_time(h5d.FILL_TIME_NEVER)
    return properties


class _SparseFile(mmap.mmap):
    """A file in memory. Unlike BytesIO, it spends nothing on a stretch that is skipped."""

    length = 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> Any:
        if whence == os.SEEK_END:
            offset += self.length
        return super().seek(offset)

    def truncate(self, size: int) -> None:
        self.length = size


@functools.lru_cache(maxsize=64)
def _lay_out(
    arrays: tuple[tuple[str, tuple[int, ...], str], ...],
) -> tuple[dict[str, int], list[bytes]]:
    """Let HDF5 lay out a file for arrays of these names, shapes and types, and write none of them.

    Gives where each array starts, in the file's order; and HDF5's own bytes before, between and
    after them. Most parts are alike, so this is seldom computed, and h5py seldom holds the GIL.
    """
    sizes = {name: math.prod(shape) * np.dtype(dtype).itemsize for name, shape, dtype in arrays}
    content = _SparseFile(-1, sum(sizes.values()) + _ROOM_FOR_HEADERS, mmap.MAP_PRIVATE)
    starts = {}
    with h5py.File(content, "w", libver=LIBVER) as file:
        for name, shape, dtype in arrays:
            kind = h5t.py_create(np.dtype(dtype))
            dataset = h5d.create(
                file.id, name.encode(), kind, h5s.create_simple(shape), unwritten()
            )
            starts[name] = dataset.get_offset() or 0  # an empty array lies nowhere
    starts = dict(sorted(starts.items(), key=lambda item: item[1]))
    gaps = []
    end = 0
    for name, start in starts.items():
        gaps.append(content[end:start])
        end = start + sizes[name]
    return starts, [*gaps, content[end : content.length]]


def file_content(part: Part, study: Study) -> list[Any]:
    """Give the bytes of a part's file, in pieces, without copying its numbers."""
    ids, seeds = study.name_rows(part.numbers)
    arrays = {"condition_id": ids, "seed": seeds, **part.arrays}
    starts, gaps = _lay_out(tuple((name, a.shape, a.dtype.str) for name, a in arrays.items()))
    pieces: list[Any] = []
    index = {}
    for name, gap in zip(starts, gaps, strict=False):
        array = arrays[name]
        pieces += [gap, np.ascontiguousarray(array).reshape(-1).view(np.uint8)]
        index[name] = array.shape, array.dtype.str, starts[name]
    return [*pieces, gaps[-1], b"\n" + json.dumps([index, part.provenance]).encode()]


def write_part(part: Part, study: Study, stem: Path, owner: str) -> Path:
    """Save a part as `stem` and its checksum. `owner` begins the name of the temporary file."""
    pieces = file_content(part, study)
    checksum = 0
    for piece in pieces:
        checksum = crc32(piece, checksum)
    path = stem.with_name(f"{stem.name}-{checksum:08x}.h5")
    with replacing(path, owner=owner) as temporary, temporary.open("wb") as stream:
        stream.writelines(pieces)
    return path


def read_part(path: Path, study: Study, names: Collection[str]) -> Part | None:
    """Read some outputs of a part, with its runs numbered by `study`. None if damaged or gone."""
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return None
    if not path.stem.endswith(f"-{crc32(content):08x}"):
        return None
    index, provenance = json.loads(content[content.rindex(b"\n") :])

    def view(name: str) -> Array:
        shape, dtype, start = index[name]
        return np.ndarray(shape, dtype, content, start)

    numbers = study.number_rows(view("condition_id"), view("seed"))
    return Part(numbers, {name: view(name) for name in names}, provenance)
