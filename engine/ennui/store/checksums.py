"""Checksums of a result file: of its description, and of each 16 MB of each output."""

import json
import os
import zlib
from collections.abc import Iterable, Mapping

import h5py
import numpy as np

from ennui.declare.output import EVENT
from ennui.errors import BadInput

ATTRIBUTE = "checksums"
SEGMENT, _PIECE = 1 << 24, 1 << 21
_DESCRIPTION = "/"


def damaged(path: object, what: str) -> BadInput:
    return BadInput(
        f"{path} is damaged: {what}. Restore a copy, or run its study again with --overwrite."
    )


def segments(size: int, first: int = 0) -> range:
    """Those that the bytes from `first` up to `size` lie in."""
    return range(first // SEGMENT, -(-size // SEGMENT))


def segment_sum(descriptor: int, start: int, size: int, segment: int) -> int:
    """Of an output that lies at `start` in the file. It holds no GIL while it reads or sums."""
    total, end = 0, start + min(size, (segment + 1) * SEGMENT)
    for offset in range(start + segment * SEGMENT, end, _PIECE):
        total = zlib.crc32(os.pread(descriptor, min(_PIECE, end - offset), offset), total)
    return total


def _description_sum(file: h5py.File, labels: Iterable[str]) -> int:
    total = zlib.crc32(file.attrs["study"].encode())
    for name in sorted(labels):
        values = np.asarray(file[name][()])
        content = b"\0".join(values.ravel()) if values.dtype == object else values.data
        total = zlib.crc32(content, total)
    return total


def seal(file: h5py.File, sums: Mapping[str, list[int]]) -> None:
    """Store the outputs' sums in a new file, with that of all else."""
    labels = set(file) - {*sums, EVENT}
    file.attrs[ATTRIBUTE] = json.dumps({_DESCRIPTION: _description_sum(file, labels), **sums})


class Verifier:
    """Checks each segment once. A file of format version 1, or a copy, has nothing to check."""

    def __init__(self, file: h5py.File, labels: Iterable[str] | None) -> None:
        """`labels` are the variables that were sealed beside the outputs; None if none was."""
        self._sums = {} if labels is None else json.loads(file.attrs[ATTRIBUTE])
        self._passed: set[tuple[str, int]] = set()
        if labels is not None and self._sums.pop(_DESCRIPTION) != _description_sum(file, labels):
            raise damaged(file.filename, "its study or its labels fail their checksum")

    def check_all(self, file: h5py.File) -> None:
        for name in self._sums:
            self.check(file[name], 0, file[name].size)

    def check(self, dataset: h5py.Dataset, first: int, end: int) -> None:
        """The numbers from `first` to `end`, counted through the whole array."""
        name = dataset.name[1:]
        width = dataset.dtype.itemsize
        file = dataset.file
        for segment in segments(end * width, first * width) if name in self._sums else ():
            if (name, segment) not in self._passed:
                found = segment_sum(
                    file.id.get_vfd_handle(), dataset.id.get_offset(), dataset.nbytes, segment
                )
                if found != self._sums[name][segment]:
                    raise damaged(file.filename, f"the numbers of {name} fail their checksum")
                self._passed.add((name, segment))
