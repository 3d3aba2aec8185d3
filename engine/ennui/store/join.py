"""Joining parts, and any earlier file, into the result file.

HDF5 lays the file out, and each output is one contiguous stretch of it. The numbers are then
written there directly, which is several times faster than h5py where runs are scattered.
"""

import itertools
from pathlib import Path
from typing import IO

import numpy as np

from ennui.files import replacing
from ennui.models.declaration import Array
from ennui.store.block import padded
from ennui.store.inventory import Inventory
from ennui.store.layout import new_file, reserve_outputs
from ennui.store.reading import unique_runs


class MissingRuns(Exception):
    """A part was damaged or removed after the inventory was taken."""


def _write(stream: IO[bytes], start: int, rows: Array, spans: list[tuple[int, int, int]]) -> None:
    """Each span is where some of `rows` begin and end, and the row of the output they go to."""
    for first, end, target in spans:
        stream.seek(start + target * (rows.nbytes // len(rows)))
        stream.write(np.ascontiguousarray(rows[first:end]).data)


def join(inventory: Inventory, path: Path, scratch: Path) -> None:
    """`path` changes only once the new file is whole and on disk."""
    study = inventory.identity.study
    event_starts = np.zeros(len(inventory.event_counts) + 1, np.int64)
    inventory.event_counts.cumsum(out=event_starts[1:])
    names, written = [output.name for output in study.outputs], np.zeros(study.run_count, bool)
    with replacing(path, scratch) as temporary, temporary.open("w+b") as stream:
        with new_file(stream, study, inventory.environment) as file:
            starts = reserve_outputs(file, study, int(event_starts[-1]))
        found = unique_runs(inventory.identity, inventory.result, inventory.parts, names, written)
        for _, numbers, block in found:
            cuts = [0, *(np.flatnonzero(np.diff(numbers) != 1) + 1).tolist(), len(numbers)]
            runs = [(first, end, int(numbers[first])) for first, end in itertools.pairwise(cuts)]
            events = []
            if study.event_outputs:
                ends = np.concatenate([[0], inventory.event_counts[numbers].cumsum()])
                events = [(ends[first], ends[end], int(event_starts[n])) for first, end, n in runs]
            for output in study.outputs:
                rows, start = block.arrays[output.name], starts[output.name]
                rows = rows if output.is_event else padded(rows, output, study.sizes)
                if rows.size and start is not None:
                    _write(stream, start, rows, events if output.is_event else runs)
        if not written.all():
            raise MissingRuns
