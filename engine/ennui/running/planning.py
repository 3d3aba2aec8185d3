"""What a study will cost, from a short trial of its own runs."""

import dataclasses
import math
import os
import shutil
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from ennui import limits
from ennui.dispatch.backlog import BATCH_BYTES
from ennui.running.batch import worker_count
from ennui.running.sources import Source, prepare
from ennui.running.trial import TRIAL_SECONDS, Trial
from ennui.store.layout import new_file, reserve_outputs
from ennui.store.part import Part, file_content
from ennui.study.study import Study

_MOST_COPIES = 2000


@dataclass(frozen=True)
class Plan:
    """The estimated cost of a study on this machine."""

    model: str
    conditions: int
    runs: int
    workers: int
    seconds: float
    file_bytes: int
    peak_disk_bytes: int  # the parts and the joined file, side by side
    free_disk_bytes: int
    memory_bytes: int
    trial_runs: int
    is_lower_bound: bool  # some trial runs were too long to wait for


def plan(
    study: Source,
    out: str | Path | None = None,
    *,
    seeds: int | Sequence[int] | None = None,
    settings: Mapping[str, Any] | None = None,
    model: str | None = None,
    workers: int | None = None,
) -> Plan:
    """Estimate the time, disk and memory of a study, from a few seconds of its own runs.

    Parameters
    ----------
    study, out, seeds, settings, model, workers
        As for `run`.

    Returns
    -------
    The estimates, as named fields. With `is_lower_bound`, the study takes at least so much.

    Examples
    --------
    >>> ennui.plan("fatigue", seeds=100).runs
    400
    """
    began = time.perf_counter()
    ready, path = prepare(study, out, seeds, settings, model)
    reading_seconds = time.perf_counter() - began
    runs = ready.design.row_count
    folder = limits.nearest_folder(path)
    workers = worker_count(workers, runs, ready.run_memory)
    workers = min(workers, math.ceil(runs / ready.model.lanes))

    trial = Trial(ready, TRIAL_SECONDS)
    whole = trial.run(workers)  # on all workers, which share caches and memory
    resting_memory = psutil.Process().memory_info().rss
    data_bytes = runs * ready.bytes_per_row + whole.events * ready.bytes_per_event
    file_bytes = int(_header_bytes(ready, folder) + data_bytes)
    writing_seconds = data_bytes * _seconds_per_byte(ready, trial.last_part, folder)
    # The data are written twice: as parts beside the computing, and then as the file.
    seconds = reading_seconds + (whole.seconds + writing_seconds) / workers + writing_seconds
    memory_in_flight = workers * ready.run_memory + min(data_bytes, workers * 3 * BATCH_BYTES)
    memory_of_masks = 3 * runs
    return Plan(
        model=ready.model_name,
        conditions=ready.design.condition_count,
        runs=runs,
        workers=workers,
        seconds=seconds,
        file_bytes=file_bytes,
        peak_disk_bytes=2 * file_bytes,
        free_disk_bytes=shutil.disk_usage(folder).free,
        memory_bytes=int(resting_memory + memory_in_flight + memory_of_masks),
        trial_runs=trial.run_count,
        is_lower_bound=trial.is_lower_bound,
    )


def _header_bytes(study: Study, folder: Path) -> int:
    """Measure what the result file takes besides its outputs."""
    with tempfile.TemporaryFile(dir=folder) as stream:
        with new_file(stream, study, {}) as file:
            reserve_outputs(file, study, 0)
        return stream.seek(0, os.SEEK_END) - study.design.row_count * study.bytes_per_row


def _seconds_per_byte(study: Study, part: Part | None, folder: Path) -> float:
    """Time the disk, by saving copies of a part that add up to a full batch."""
    if not part:
        return 0.0
    copies = min(max(1, BATCH_BYTES // part.nbytes), _MOST_COPIES)
    arrays = {name: np.concatenate([array] * copies) for name, array in part.arrays.items()}
    with tempfile.TemporaryFile(dir=folder) as stream:
        began = time.perf_counter()
        stream.writelines(file_content(dataclasses.replace(part, arrays=arrays), study))
        stream.flush()
        os.fsync(stream.fileno())
        return (time.perf_counter() - began) / stream.tell()
