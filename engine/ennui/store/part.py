"""A part: some finished runs, in memory or in a small file that never changes."""

import functools
import importlib
import io
import json
import platform
import sys
import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from zlib_ng.zlib_ng import crc32

from ennui.arrays import Array
from ennui.declare.output import EVENT_COUNT, Output
from ennui.store import archives
from ennui.study.study import Study

_LIBRARIES = "ennui", "numpy", "numba", "llvmlite", "scipy"
PROVENANCE_KEYS = "cpu_types", "python_version", *(f"{name}_version" for name in _LIBRARIES)
Provenance = dict[str, list[str]]
"""The CPU types and library versions that computed some runs."""
# Beside the outputs in a part's file. No output can have a name with a space.
_CONDITION_ID = "condition id"
_SEED = "last seed"
_PROVENANCE = "provenance as JSON"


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


def write_part(part: Part, study: Study, stem: Path, owner: str) -> Path:
    """Save a part under a new name that begins with `stem`. `owner` is as for `replacing`."""
    ids, seeds = study.name_rows(part.numbers)
    provenance = np.array(json.dumps(part.provenance).encode())
    arrays = {_CONDITION_ID: ids, _SEED: seeds, _PROVENANCE: provenance}
    path = stem.with_name(f"{stem.name}-{uuid.uuid4().hex[:8]}{archives.SUFFIX}")
    archives.write_archive(path, arrays | part.arrays, owner)
    return path


def read_part(path: Path, study: Study, names: Collection[str]) -> Part | None:
    """Read some outputs of a part, with its runs numbered by `study`. None if damaged or gone."""
    arrays = _read_hdf5_part(path) if path.suffix == ".h5" else archives.read_archive(path)
    if arrays is None:
        return None
    numbers = study.number_rows(arrays[_CONDITION_ID], arrays[_SEED])
    provenance = json.loads(arrays[_PROVENANCE].item())
    return Part(numbers, {name: arrays[name] for name in names}, provenance)


def _read_hdf5_part(path: Path) -> dict[str, Array] | None:
    """Read a part that Ennui 0.3 or earlier left.

    Its name ends in its checksum, and a last line after the HDF5 holds its provenance.
    """
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return None
    if not path.stem.endswith(f"-{crc32(content):08x}"):
        return None
    with h5py.File(io.BytesIO(content), "r") as file:
        arrays = {name: dataset[()] for name, dataset in file.items()}
    _, provenance = json.loads(content[content.rindex(b"\n") :])
    arrays[_CONDITION_ID] = arrays.pop("condition_id")
    arrays[_SEED] = arrays.pop("seed")
    arrays[_PROVENANCE] = np.array(json.dumps(provenance))
    return arrays
