"""What a study will cost, from a short trial of its own runs."""

import contextlib
import itertools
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
from ennui_kernels.compiler import wait_for_compiler

from ennui import limits
from ennui.arrays import Array
from ennui.declare.output import EVENT_COUNT
from ennui.dispatch.backlog import BATCH_BYTES
from ennui.dispatch.batch import make_batch
from ennui.dispatch.compute import compute
from ennui.dispatch.dispatcher import worker_count
from ennui.dispatch.threads import TICK_SECONDS, on_threads
from ennui.errors import RunFailed
from ennui.running.sources import Source, prepare
from ennui.store.block import Block
from ennui.store.layout import new_file, reserve_outputs
from ennui.store.parts import encode
from ennui.study.study import Study

_TRIAL_SECONDS, _PATIENCE_SECONDS = 1.5, 5.0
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
    is_lower_bound: bool  # some trial runs were too long to wait for


class _OutOfPatience(Exception):
    pass


class _Trial:
    """Runs from all over the study, in growing batches, on each of some threads."""

    def __init__(self, study: Study, seconds: float, workers: int) -> None:
        self.study, self._wanted, self._waited = study, seconds, 0.0
        self.batches: list[tuple[int, float, float, int]] = []  # runs, work, seconds and events
        self.unfinished: dict[int, tuple[float, float]] = {}  # work, and when it began
        self.last: Block | None = None
        self._turns = itertools.count()
        with contextlib.suppress(_OutOfPatience):
            on_threads(self._try, workers, self._tick)
        late = [(0, work, self._waited - began, 0) for work, began in [*self.unfinished.values()]]
        self.is_lower_bound = bool(late)
        self.runs, self.work, self.seconds, self.events = map(
            float, np.sum([*self.batches, *late], axis=0)
        )

    def _tick(self) -> None:
        wait_for_compiler()
        self._waited += TICK_SECONDS
        if self._waited >= _PATIENCE_SECONDS:
            raise _OutOfPatience

    def _try(self, stop: Array) -> None:
        study = self.study
        lanes = self.study.model.lanes
        total = self.study.design.run_count
        count, spent, runs, warm = 1, 0.0, 0, False
        while spent < self._wanted and runs < 4 * total and not stop[0]:
            turns = np.fromiter(self._turns, np.int64, count)
            firsts = np.unique((turns * _GOLDEN % 1 * -(-total // lanes)).astype(int) * lanes)
            numbers = (firsts[:, None] + np.arange(lanes)).ravel()
            numbers = numbers[numbers < total]
            work = study.costs[numbers // study.design.runs_per_point]
            self.unfinished[turns[0]] = float(work.sum()), self._waited
            began, patience = time.perf_counter(), self._waited
            if not (answer := compute(study.model, make_batch(study, numbers), stop)):
                return
            if answer.failures or not answer.block:
                raise RunFailed(f"a trial run failed: {next(iter(answer.failures.values()))}")
            took, block = time.perf_counter() - began, answer.block
            # The first batch compiles. It counts only if it was long even without that.
            if warm or self._waited - patience > self._wanted:
                took = took if warm else self._waited - patience
                events = int(np.sum(block.arrays.get(EVENT_COUNT.name, 0)))
                self.batches.append((len(answer.rows), work[answer.rows].sum(), took, events))
                spent, runs, self.last = spent + took, runs + len(answer.rows), block
                size = max(block.size, len(numbers) * study.computed_bytes)
                count = max(1, int(count * min(8, self._wanted / 3 / took, BATCH_BYTES / size)))
            warm = True
            del self.unfinished[turns[0]]

    @property
    def scale(self) -> float:
        """From the trial to the whole study."""
        return float(self.study.costs.sum() * self.study.design.runs_per_point / self.work)


def events_per_run(study: Study) -> float:
    trial = _Trial(study, 0.05, 1)
    return trial.events * trial.scale / study.design.run_count


def _store_trial(study: Study, block: Block | None, folder: Path) -> tuple[int, float]:
    """The bytes of a file's header, and the seconds that storing takes for a byte of results."""
    with tempfile.TemporaryFile(dir=folder) as stream:
        with new_file(stream, study, block.environment if block else {}) as file:
            reserve_outputs(file, study, 0)
        header = stream.seek(0, os.SEEK_END) - study.design.run_count * study.bytes_per_run
    if not block:
        return header, 0.0
    with tempfile.TemporaryFile(dir=folder) as stream:
        copies = max(1, BATCH_BYTES // block.size)
        arrays = {name: np.concatenate([a] * min(copies, 2000)) for name, a in block.arrays.items()}
        began = time.perf_counter()
        stream.writelines(encode(Block(block.ids, block.seeds, arrays, block.environment)))
        stream.flush()
        os.fsync(stream.fileno())
        return header, (time.perf_counter() - began) / stream.tell()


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
    setting_up = time.perf_counter() - began
    runs = ready.design.run_count
    folder = limits.nearest_folder(path)
    workers = min(worker_count(ready, workers), -(-runs // ready.model.lanes))
    trial = _Trial(ready, _TRIAL_SECONDS, workers)  # on all workers, which share caches and memory
    data = runs * ready.bytes_per_run + trial.scale * trial.events * ready.bytes_per_event
    resting = psutil.Process().memory_info().rss
    header, per_byte = _store_trial(ready, trial.last, folder)
    writing = data * per_byte  # once as parts, beside the computing, and once more as the file
    return Plan(
        model=ready.model_name,
        conditions=ready.design.condition_count,
        runs=runs,
        workers=workers,
        seconds=setting_up + (trial.scale * trial.seconds + writing) / workers + writing,
        file_bytes=int(header + data),
        peak_disk_bytes=int(2 * (header + data)),
        free_disk_bytes=shutil.disk_usage(folder).free,
        memory_bytes=int(
            resting + workers * ready.run_memory + min(data, workers * 3 * BATCH_BYTES) + 3 * runs
        ),
        trial_runs=int(trial.runs),
        is_lower_bound=trial.is_lower_bound,
    )
