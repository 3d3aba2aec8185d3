"""Joining parts, and any earlier result, into the result file.

HDF5 lays the file out, and each output is one contiguous stretch of it. All workers then write the
numbers there directly, without the GIL. Through h5py only one could at a time.
"""

from pathlib import Path
from typing import BinaryIO

import h5py
import numpy as np

from ennui.arrays import Array
from ennui.dispatch.threads import in_background, map_on_threads, result_of
from ennui.files import release_cache, replacing
from ennui.store import clocks
from ennui.store.inventory import Inventory
from ennui.store.layout import BOOKKEEPING, LIBVER, new_file, reserve_outputs
from ennui.store.part import Part, padded
from ennui.store.result import (
    SEGMENT_BYTES,
    open_hdf5,
    open_result,
    segment_checksum,
    segments,
    store_checksums,
)
from ennui.study.study import Study

Stretches = dict[str, tuple[int, int]]
"""Where each output starts in the file, and its size."""


def join(inventory: Inventory, thread_count: int) -> None:
    """Make the result file. It changes only once the new one is whole and on disk.

    Raises MissingRuns if a part was damaged or removed after the inventory was taken.
    """
    study = inventory.study
    folder = inventory.folder
    thread_count = max(1, min(thread_count, inventory.file_bytes // SEGMENT_BYTES))
    event_starts = np.zeros(len(inventory.event_counts) + 1, np.int64)
    inventory.event_counts.cumsum(out=event_starts[1:])
    reader = inventory.reader()

    def lay_out() -> Stretches:
        with path.open("w+b") as stream, new_file(stream, study, inventory.provenance) as file:
            stretches = reserve_outputs(file, study, int(event_starts[-1]))
            clocks.fill(file, study)
        return stretches

    def copy(part: Part) -> None:
        with path.open("r+b") as stream:
            _copy_part(part, study, stream, stretches, event_starts)

    def copy_file(source: Path) -> None:
        if part := reader.read_file(source):
            release_cache(source)  # for the copy to use: fresh memory can be far slower
            copy(part)

    # h5py writes in the background, since Ctrl-C in its calls to a stream would damage its state.
    with replacing(folder.result, folder.path) as path:
        stretches = result_of(in_background(lay_out))
        list(map_on_threads(copy, reader.read_result(), thread_count))
        list(map_on_threads(copy_file, inventory.files, thread_count))
        if not reader.is_read.all():
            raise MissingRuns
        checksums = _checksums(path, stretches, thread_count)
        result_of(in_background(_complete, path, checksums, inventory.result))
        folder.result_to_extend(study)  # someone may have changed or added to it meanwhile


class MissingRuns(Exception):
    """Runs that the inventory had found could not be read again."""


def _copy_part(
    part: Part, study: Study, stream: BinaryIO, stretches: Stretches, event_starts: Array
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
            stream.seek(start + target * width)
            stream.write(content[first * width : end * width])


def _checksums(path: Path, stretches: Stretches, thread_count: int) -> dict[str, list[int]]:
    """Read each output back from the file, and compute the checksum of each of its segments."""
    to_do = [(name, each) for name, (_, size) in stretches.items() for each in segments(0, size)]
    checksums: dict[str, list[int]] = {name: [] for name in stretches}
    with open_hdf5(path) as file:
        found = map_on_threads(lambda at: segment_checksum(file[at[0]], at[1]), to_do, thread_count)
        for checksum, (name, _) in zip(list(found), to_do, strict=True):
            checksums[name].append(checksum)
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
