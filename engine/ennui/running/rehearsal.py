"""What storing a study will take, from really storing a small one like it on the same disk.

Its rows are copies of a part that a trial computed. They are saved, joined and summarised as any.
"""

import dataclasses
import functools
import shutil
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ennui.analysis.summaries import summarise
from ennui.arrays import Array
from ennui.dispatch.backlog import BATCH_BYTES
from ennui.dispatch.threads import on_threads
from ennui.running.batch import OnPart, bytes_in_batch
from ennui.running.to_file import writing
from ennui.store.folder import Folder
from ennui.store.inventory import Inventory
from ennui.store.join import join
from ennui.store.part import Part
from ennui.study.design import Axis
from ennui.study.study import Study

_FIRST_BYTES = 32_000_000
_MOST_BYTES = 1_000_000_000
_SECONDS = 2.0  # a disk and the system's cache take the first megabytes faster than the rest
_BOOKKEEPING_BYTES = 200  # a row's id, seed and labels take about as long as so many do


class Storing(NamedTuple):
    """The seconds that storing a study takes, were it computed in no time."""

    saving: float  # its parts, on all workers
    saving_cpu: float  # of all workers together
    joining: float  # and all else that is not done beside the computing


def try_storing(study: Study, part: Part, data_bytes: float, folder: Path, workers: int) -> Storing:
    """Rehearse with one row and then with ever more, and scale up to a study of `data_bytes`."""
    row_count = study.design.row_count
    copied_bytes = _bytes_in_file(study, part) / len(part.numbers) + _BOOKKEEPING_BYTES
    like_rows = (data_bytes + row_count * _BOOKKEEPING_BYTES) / copied_bytes  # events may differ
    most_bytes = min(_MOST_BYTES, shutil.disk_usage(folder).free / 8)
    most_rows = min(like_rows, most_bytes / copied_bytes)

    with tempfile.TemporaryDirectory(prefix=".ennui-plan-", dir=folder) as name:
        _, fixed = _rehearse(study, part, 1, Path(name, "one.h5"), workers)
        rows = min(most_rows, _FIRST_BYTES / copied_bytes)
        done, taken = _rehearse(study, part, rows, Path(name, "few.h5"), workers)
        rows = min(most_rows, done * _SECONDS / (taken.saving + taken.joining))
        if rows > 1.5 * done:
            done, taken = _rehearse(study, part, rows, Path(name, "many.h5"), workers)
    if done == 1:
        return Storing(*np.multiply(taken, like_rows).tolist())
    by_row = np.subtract(taken, fixed).clip(min=0) / (done - 1)
    return Storing(*(fixed + by_row * (like_rows - 1)).tolist())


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
