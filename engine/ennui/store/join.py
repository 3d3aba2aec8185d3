"""Joining parts, and any earlier result, into the result file.

HDF5 lays the file out, and each output is one contiguous stretch of it. All workers then write the
numbers there directly and sum them, without the GIL. Through h5py only one could at a time.
"""

import itertools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ennui.arrays import Array
from ennui.files import release_cache, replacing
from ennui.store import clocks
from ennui.store.inventory import Inventory
from ennui.store.layout import BOOKKEEPING, new_file, reserve_outputs
from ennui.store.part import LIBVER, Part, padded
from ennui.store.result import (
    SEGMENT_BYTES,
    open_result,
    segment_checksum,
    segments,
    store_checksums,
)
from ennui.study.study import Study

OnThreads = Callable[[Callable[[Array], Any], int], Any]
"""Calls `task(stop)` on so many threads, while the calling one waits and hears signals."""
Stretches = dict[str, tuple[int, int]]
"""Where each output starts in the file, and its size."""


def join(inventory: Inventory, on_threads: OnThreads, workers: int) -> None:
    """Make the result file. It changes only once the new one is whole and on disk.

    Raises MissingRuns if a part was damaged or removed after the inventory was taken.
    """
    study = inventory.study
    folder = inventory.folder
    workers = max(1, min(workers, inventory.file_bytes // SEGMENT_BYTES))
    event_starts = np.zeros(len(inventory.event_counts) + 1, np.int64)
    inventory.event_counts.cumsum(out=event_starts[1:])
    reader = inventory.reader()
    stretches: Stretches = {}

    def lay_out(stop: Array) -> None:
        with path.open("w+b") as stream, new_file(stream, study, inventory.provenance) as file:
            stretches.update(reserve_outputs(file, study, int(event_starts[-1])))
            clocks.fill(file, study)

    def copy_runs(stop: Array) -> None:
        with path.open("r+b", buffering=0) as stream:
            for source, part in reader:
                if stop[0]:
                    return
                if source != inventory.result:
                    release_cache(source)  # for the copy to use: fresh memory can be far slower
                _copy_part(part, study, stream.fileno(), stretches, event_starts)
                del part  # to free it before the next is read

    with replacing(folder.result, folder.path) as path:
        on_threads(lay_out, 1)
        on_threads(copy_runs, workers)
        if not reader.is_read.all():
            raise MissingRuns
        checksums = _checksums(path, stretches, on_threads, workers)
        on_threads(lambda stop: _complete(path, checksums, inventory.result), 1)


class MissingRuns(Exception):
    """Runs that the inventory had found could not be read again."""


def _copy_part(
    part: Part, study: Study, descriptor: int, stretches: Stretches, event_starts: Array
) -> None:
    """Write a part's runs to their places in the file, each set of consecutive ones at once."""
    numbers = part.numbers
    cuts = np.flatnonzero(np.diff(numbers) != 1) + 1
    firsts = np.concatenate([[0], cuts])
    ends = np.concatenate([cuts, [len(numbers)]])
    # For each such set: its rows in the part, and the row of the output where they go.
    run_spans = np.column_stack([firsts, ends, numbers[firsts]]).tolist()
    event_spans = []
    if study.event_outputs:
        counts = event_starts[numbers + 1] - event_starts[numbers]
        starts_in_part = np.concatenate([[0], counts.cumsum()])
        columns = starts_in_part[firsts], starts_in_part[ends], event_starts[numbers[firsts]]
        event_spans = np.column_stack(columns).tolist()
    for output in study.stored_outputs:
        rows = padded(part.arrays[output.name], output, study.sizes)
        if not rows.size:
            continue
        content = np.ascontiguousarray(rows).data.cast("B")
        width = rows.nbytes // len(rows)
        start, _ = stretches[output.name]
        for first, end, target in event_spans if output.is_event else run_spans:
            _write_at(descriptor, content[first * width : end * width], start + target * width)


def _write_at(descriptor: int, content: memoryview, offset: int) -> None:
    """Write all of `content`, of which one call of the system may take only the beginning."""
    written = 0
    while written < len(content):
        written += os.pwrite(descriptor, content[written:], offset + written)


def _checksums(
    path: Path, stretches: Stretches, on_threads: OnThreads, workers: int
) -> dict[str, list[int]]:
    """Read each output back from the file, and sum each of its segments."""
    checksums = {name: [0] * len(segments(0, size)) for name, (_, size) in stretches.items()}
    to_do = iter([(name, i) for name, each in checksums.items() for i in range(len(each))])

    def sum_segments(stop: Array) -> None:
        with path.open("rb", buffering=0) as stream:
            for name, segment in itertools.takewhile(lambda _: not stop[0], to_do):
                start, size = stretches[name]
                checksums[name][segment] = segment_checksum(stream.fileno(), start, size, segment)

    on_threads(sum_segments, workers)
    return checksums


def _complete(path: Path, checksums: dict[str, list[int]], earlier: Path | None) -> None:
    """Add the checksums to the new file, and what users wrote into the earlier one's attributes."""
    with path.open("r+b") as stream, h5py.File(stream, "r+", libver=LIBVER) as file:
        store_checksums(file, checksums)
        if earlier:
            with open_result(earlier) as earlier_file:
                _keep_added_attributes(earlier_file, file)


def _keep_added_attributes(earlier: h5py.File, file: h5py.File) -> None:
    """Copy the attributes that users gave the earlier file and its variables, or reworded."""
    shared_variables = [name for name in file if name in earlier]
    for name in ["/", *shared_variables]:
        old = earlier[name].attrs
        new = file[name].attrs
        for key in old:
            is_layout = name != "/" and (key in BOOKKEEPING or key == "coordinates")
            is_users = key not in new or key in ("description", "units")
            if is_users and not is_layout:
                new.create(key, old[key], dtype=old.get_id(key).dtype)
