"""What storing a study will take, from really storing a small one like it on the same disk.

Its rows are copies of a part that a trial computed. They are saved, joined and summarised as any.
"""

import contextlib
import dataclasses
import functools
import itertools
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ennui.analysis.summaries import summarise
from ennui.arrays import Array
from ennui.dispatch.backlog import BATCH_BYTES
from ennui.dispatch.threads import TICK_SECONDS, on_threads
from ennui.running.batch import OnPart, bytes_in_batch
from ennui.running.to_file import writing
from ennui.store.folder import Folder
from ennui.store.inventory import Inventory
from ennui.store.join import join
from ennui.store.part import Part
from ennui.study.design import Axis
from ennui.study.study import Study

_FIRST_BYTES = 32_000_000
_MOST_BYTES = 1_000_000_000  # of one rehearsal
_SECONDS = 4.0
_REMOVALS = 20
_BOOKKEEPING_BYTES = 200  # a row's id, seed and labels take about as long as so many do


class Storing(NamedTuple):
    """The seconds that storing a study takes, were it computed in no time."""

    saving: float  # its parts, on all workers
    saving_cpu: float  # of all workers together
    joining: float  # and all else that is not done beside the computing


def try_storing(study: Study, part: Part, data_bytes: float, folder: Path, workers: int) -> Storing:
    """Rehearse with one row and then with ever more, and scale up to a study of `data_bytes`."""
    row_bytes = _bytes_in_file(study, part) / len(part.numbers) + _BOOKKEEPING_BYTES
    # The part's runs may log more or fewer events than the study's mean, so this goes by bytes.
    rows_in_study = (data_bytes + study.design.row_count * _BOOKKEEPING_BYTES) / row_bytes
    room_in_rows = shutil.disk_usage(folder).free / 8 / row_bytes
    if room_in_rows < 1:
        return Storing(0, 0, 0)
    rows_left = min(rows_in_study, room_in_rows)

    # A disk and the system's cache take the first gigabytes faster than the rest. So this goes on
    # for some seconds, with all files kept, and the last rehearsal counts.
    deadline = time.monotonic() + _SECONDS
    with _scratch_folder(folder) as scratch:
        _, of_one = _rehearse(study, part, 1, scratch / "one.h5", workers)
        wanted = min(rows_left, _FIRST_BYTES / row_bytes)
        for number in itertools.count():
            rows, of_many = _rehearse(study, part, wanted, scratch / f"{number}.h5", workers)
            rows_left -= rows
            rows_a_second = rows / (of_many.saving + of_many.joining)
            wanted = min(rows_left, _MOST_BYTES / row_bytes, rows_a_second * _SECONDS / 2)
            if wanted < rows / 2 or wanted < 1 or time.monotonic() > deadline:
                break
    if rows == 1:
        return Storing(*np.multiply(of_one, rows_in_study).tolist())
    of_each_more = np.subtract(of_many, of_one).clip(min=0) / (rows - 1)
    return Storing(*(of_one + of_each_more * (rows_in_study - 1)).tolist())


@contextlib.contextmanager
def _scratch_folder(parent: Path) -> Iterator[Path]:
    """Make a folder, and remove it afterwards. After Ctrl-C, workers may still be adding to it."""
    scratch = Path(tempfile.mkdtemp(prefix=".ennui-plan-", dir=parent))
    try:
        yield scratch
    finally:
        for _ in range(_REMOVALS):
            shutil.rmtree(scratch, ignore_errors=True)
            if not scratch.exists():
                break
            time.sleep(TICK_SECONDS)


def _bytes_in_file(study: Study, part: Part) -> int:
    events = sum(part.arrays[output.name].nbytes for output in study.event_outputs)
    return len(part.numbers) * study.bytes_per_row + events


def _first_rows(study: Study, rows: float) -> Study:
    """Cut a study to about so many rows: to its first conditions, and then to its first seeds."""
    design = study.design
    seeds = slice(max(1, round(rows)))
    conditions = slice(max(1, int(rows / len(design.seeds))))
    columns = {name: column[conditions] for name, column in design.coordinates.items()}
    smaller = dataclasses.replace(
        design,
        axes=[Axis("zip", columns)] if columns else [],
        seeds=design.seeds[seeds],
        pool_sizes=None if design.pool_sizes is None else design.pool_sizes[seeds],
        participants={name: column[seeds] for name, column in design.participants.items()},
    )
    return dataclasses.replace(study, design=smaller)


def _rehearse(
    study: Study, part: Part, rows: float, path: Path, workers: int
) -> tuple[int, Storing]:
    """Store about so many of a study's rows. Give their number, and what it took."""
    small = _first_rows(study, rows)
    row_count = small.design.row_count
    batch_rows = BATCH_BYTES // max(bytes_in_batch(study), part.nbytes // len(part.numbers))
    batch_rows = max(1, min(batch_rows, row_count // workers))
    batch = part.select(np.arange(batch_rows) % len(part.numbers), study.stored_outputs)
    firsts = iter(range(0, row_count, batch_rows))

    def save_copies(save: OnPart, stop: Array) -> None:
        for first in firsts:
            if stop[0]:
                return
            numbers = np.arange(first, min(first + batch_rows, row_count))
            copy = batch.select(numbers - first, study.stored_outputs)
            save(dataclasses.replace(copy, numbers=numbers))

    began = time.perf_counter()
    folder = Folder(path)
    with writing(small, folder):
        inventory = Inventory(small, folder, None)
        saving_began = time.perf_counter()
        cpu_began = time.process_time()
        with inventory.saving() as save:
            on_threads(functools.partial(save_copies, save), workers)
        saving = time.perf_counter() - saving_began
        saving_cpu = time.process_time() - cpu_began
        join(inventory, on_threads, workers)
        folder.clear()
    summarise(path)
    return row_count, Storing(saving, saving_cpu, time.perf_counter() - began - saving)
