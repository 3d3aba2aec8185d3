"""Joining parts, and any earlier file, into the result file, on all workers.

HDF5 lays the file out, and each output is one contiguous stretch of it. The numbers are then
written there directly, without the GIL, which is several times faster than h5py.
"""

import itertools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ennui.arrays import Array
from ennui.files import replacing
from ennui.store import checksums
from ennui.store.block import padded
from ennui.store.inventory import Inventory
from ennui.store.layout import LIBVER, new_file, reserve_outputs
from ennui.store.netcdf import BOOKKEEPING
from ennui.store.result import open_result

Spread = Callable[[Callable[[Array], Any], int], Any]
"""Calls `task(stop)` on so many threads, while the main one waits and hears signals."""


class MissingRuns(Exception):
    """A part was damaged or removed after the inventory was taken."""


def _write(descriptor: int, start: int, rows: Array, spans: list[tuple[int, int, int]]) -> None:
    """Each span is where some of `rows` begin and end, and the row of the output they go to."""
    width, content = rows.nbytes // len(rows), np.ascontiguousarray(rows).data.cast("B")
    for first, end, target in spans:
        done = 0
        while done < (end - first) * width:
            piece = content[first * width + done : end * width]
            done += os.pwrite(descriptor, piece, start + target * width + done)


def _keep_added_attributes(earlier: h5py.File, file: h5py.File) -> None:
    """Copy the attributes that users gave the earlier file and its variables, or reworded."""
    for name in ["/", *(name for name in file if name in earlier)]:
        old, new = earlier[name].attrs, file[name].attrs
        for key in old:
            is_layout = name != "/" and (key in BOOKKEEPING or key == "coordinates")
            if not is_layout and (key not in new or key in ("description", "units")):
                new.create(key, old[key], dtype=old.get_id(key).dtype)


class _Joiner:
    def __init__(self, inventory: Inventory, path: Path) -> None:
        self.inventory, self.study, self.path = inventory, inventory.study, path
        self.runs = inventory.runs()
        self.event_starts = np.zeros(len(inventory.event_counts) + 1, np.int64)
        inventory.event_counts.cumsum(out=self.event_starts[1:])

    def lay_out(self, stop: Array) -> None:
        with (
            self.path.open("w+b") as stream,
            new_file(stream, self.study, self.inventory.environment) as file,
        ):
            self.stretches = reserve_outputs(file, self.study, int(self.event_starts[-1]))
        self.sums = {
            name: [0] * len(checksums.segments(size)) for name, (_, size) in self.stretches.items()
        }
        self.unsummed = iter(
            [(name, i) for name, sums in self.sums.items() for i in range(len(sums))]
        )

    def copy(self, stop: Array) -> None:
        with self.path.open("r+b", buffering=0) as stream:
            for _, numbers, block in itertools.takewhile(lambda _: not stop[0], self.runs):
                cuts = [0, *(np.flatnonzero(np.diff(numbers) != 1) + 1).tolist(), len(numbers)]
                runs = [
                    (first, end, int(numbers[first])) for first, end in itertools.pairwise(cuts)
                ]
                events = []
                if self.study.event_outputs:
                    ends = np.concatenate([[0], self.inventory.event_counts[numbers].cumsum()])
                    events = [(ends[i], ends[j], int(self.event_starts[n])) for i, j, n in runs]
                for output in self.study.outputs:
                    rows = padded(block.arrays[output.name], output, self.study.sizes)
                    if rows.size:
                        start = self.stretches[output.name][0]
                        _write(stream.fileno(), start, rows, events if output.is_event else runs)
                del block, rows  # before the next is read

    def sum_up(self, stop: Array) -> None:
        with self.path.open("rb", buffering=0) as stream:
            for name, segment in itertools.takewhile(lambda _: not stop[0], self.unsummed):
                self.sums[name][segment] = checksums.segment_sum(
                    stream.fileno(), *self.stretches[name], segment
                )

    def seal(self, stop: Array) -> None:
        with self.path.open("r+b") as stream, h5py.File(stream, "r+", libver=LIBVER) as file:
            checksums.seal(file, self.sums)
            if self.inventory.result:
                with open_result(self.inventory.result) as earlier:
                    _keep_added_attributes(earlier, file)


def join(inventory: Inventory, path: Path, scratch: Path, spread: Spread, workers: int) -> None:
    """`path` changes only once the new file is whole and on disk."""
    workers = max(1, min(workers, inventory.file_bytes // checksums.SEGMENT))
    with replacing(path, scratch) as temporary:
        joiner = _Joiner(inventory, temporary)
        spread(joiner.lay_out, 1)
        spread(joiner.copy, workers)
        if not joiner.runs.seen.all():
            raise MissingRuns
        spread(joiner.sum_up, workers)
        spread(joiner.seal, 1)
