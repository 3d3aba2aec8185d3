"""What a study will cost, from a short trial of its own runs."""

import itertools
import os
import resource
import shutil
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ennui import limits
from ennui.dispatch.backlog import BATCH_BYTES
from ennui.dispatch.batch import compute, make_batch
from ennui.dispatch.threads import describe_failure, on_threads, worker_count
from ennui.errors import BadInput, RunFailed
from ennui.models.declaration import Array
from ennui.store.block import Block
from ennui.store.layout import new_file, reserve_outputs
from ennui.store.parts import encode
from ennui.study.definition import EVENT_COUNT
from ennui.study.job import Job
from ennui.study.request import Source
from ennui.study.resolve import prepare

_TRIAL_SECONDS = 1.5
_GOLDEN = (5**0.5 - 1) / 2  # its multiples cover a range evenly, however many are taken


@dataclass(frozen=True)
class Plan:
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


@dataclass
class _Trial:
    runs: int = 0
    work: float = 0.0
    seconds: float = 0.0
    events: int = 0
    last: Block | None = None


def _try(job: Job, seconds: float, stop: Array) -> _Trial:
    """Runs from all over the study, in growing batches. The first, which compiles, is left out."""
    trial, lanes, total = _Trial(), job.model.lanes, job.study.run_count
    picks = (int(turn * _GOLDEN % 1 * -(-total // lanes)) * lanes for turn in itertools.count())
    count, warm = 1, False
    while trial.seconds < seconds and trial.runs < 4 * total:
        firsts = np.unique(list(itertools.islice(picks, count)))
        numbers = (firsts[:, None] + np.arange(lanes)).ravel()
        numbers, began = numbers[numbers < total], time.perf_counter()
        try:
            block = compute(job.model, make_batch(job, numbers), stop)
        except BadInput:
            raise
        except Exception as error:
            raise RunFailed(f"a trial run failed: {describe_failure(error)}") from None
        if block is None:
            break
        took = time.perf_counter() - began
        if warm:
            trial.runs, trial.seconds, trial.last = (
                trial.runs + len(numbers),
                trial.seconds + took,
                block,
            )
            trial.work += job.work[numbers // len(job.study.seeds)].sum()
            trial.events += int(np.sum(block.arrays.get(EVENT_COUNT.name, 0)))
            size = max(block.size, len(numbers) * job.bytes_per_run)
            count = max(1, int(count * min(8, seconds / 3 / took, BATCH_BYTES / size)))
        warm = True
    return trial


def _total_work(job: Job) -> float:
    return float(job.work.sum() * len(job.study.seeds))


def events_per_run(job: Job) -> float:
    (trial,) = on_threads(lambda stop: _try(job, 0.05, stop), 1)
    return float(trial.events / trial.work * _total_work(job) / job.study.run_count)


def _store_trial(job: Job, block: Block, folder: Path) -> tuple[int, float]:
    """The bytes of a file's header, and the seconds that storing takes for a byte of results."""
    with tempfile.TemporaryFile(dir=folder) as stream:
        with new_file(stream, job.study, block.environment) as file:
            reserve_outputs(file, job.study, 0)
        header = stream.seek(0, os.SEEK_END) - job.study.run_count * job.study.bytes_per_run
    with tempfile.TemporaryFile(dir=folder) as stream:
        copies = max(1, BATCH_BYTES // block.size)
        arrays = {name: np.concatenate([a] * min(copies, 2000)) for name, a in block.arrays.items()}
        began = time.perf_counter()
        size = stream.write(encode(Block(block.ids, block.seeds, arrays, block.environment)))
        stream.flush()
        os.fsync(stream.fileno())
        return header, (time.perf_counter() - began) / size


def plan(
    study: Source,
    out: str | Path | None = None,
    *,
    seeds: int | Sequence[int] | None = None,
    settings: Mapping[str, Any] | None = None,
    model: str | None = None,
    workers: int | None = None,
) -> Plan:
    """Estimate the time, disk and memory of the whole of `ennui.run` with these arguments."""
    began = time.perf_counter()
    job, path = prepare(study, out, seeds, settings, model)
    setting_up, runs = time.perf_counter() - began, job.study.run_count
    workers = min(worker_count(job, workers), -(-runs // job.model.lanes))
    # All workers at once, since they share caches and memory.
    trials = on_threads(lambda stop: _try(job, _TRIAL_SECONDS, stop), workers)
    scale = _total_work(job) / sum(trial.work for trial in trials)
    events = scale * sum(trial.events for trial in trials)
    data, folder = (
        runs * job.study.bytes_per_run + events * job.study.bytes_per_event,
        limits.nearest_folder(path),
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    header, per_byte = _store_trial(job, trials[0].last, folder)
    computing = scale * sum(trial.seconds for trial in trials)
    return Plan(
        model=job.study.model,
        conditions=job.study.condition_count,
        runs=runs,
        workers=workers,
        seconds=setting_up + (computing + data * per_byte) / workers + data * per_byte,
        file_bytes=int(header + data),
        peak_disk_bytes=int(2 * (header + data)),
        free_disk_bytes=shutil.disk_usage(folder).free,
        memory_bytes=int(peak + min(data, workers * 3 * BATCH_BYTES) + 3 * runs),
        trial_runs=sum(trial.runs for trial in trials),
    )
