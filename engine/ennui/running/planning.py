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
from typing import Any, NamedTuple

import numpy as np
import psutil
from ennui_kernels.compiler import wait_for_compiler

from ennui import limits
from ennui.arrays import Array
from ennui.declare.output import EVENT_COUNT
from ennui.dispatch.backlog import BATCH_BYTES, Backlog, Batch, Failures
from ennui.dispatch.threads import TICK_SECONDS, run_on_threads
from ennui.errors import RunFailed
from ennui.running.batch import bytes_in_batch, make_batch, worker_count
from ennui.running.sources import Source, prepare
from ennui.store.layout import new_file, reserve_outputs
from ennui.store.part import Part, file_content
from ennui.study.identity import position_finder
from ennui.study.study import Study

_TRIAL_SECONDS = 1.5
_EVENT_TRIAL_SECONDS = 0.05
_PATIENCE_SECONDS = 5.0
_MOST_TRIAL_RUNS = 1 << 19
_MOST_COPIES = 2000
_GOLDEN = (5**0.5 - 1) / 2  # its multiples cover a range evenly, however many are taken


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

    trial = _Trial(ready, _TRIAL_SECONDS)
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


def events_per_run(study: Study) -> float:
    """Estimate how many events a run logs, from a very short trial."""
    return _Trial(study, _EVENT_TRIAL_SECONDS).run(workers=1).events / study.design.row_count


class _Measure(NamedTuple):
    """What some runs took."""

    cost: float  # as the model estimates it
    seconds: float
    events: float


def _scattered_runs(study: Study) -> Array:
    """List runs, in whole vectors, in an order whose every beginning covers the study evenly."""
    lanes = study.model.lanes
    run_count = study.design.row_count
    vectors = math.ceil(run_count / lanes)
    stride = round(_GOLDEN * vectors)
    while math.gcd(stride, vectors) != 1:  # so that no vector comes twice
        stride += 1
    firsts = np.arange(min(vectors, _MOST_TRIAL_RUNS // lanes)) * stride % vectors * lanes
    numbers = (firsts[:, None] + np.arange(lanes)).ravel()
    return np.asarray(numbers[numbers < run_count])


class _Trial:
    """Runs from all over a study, computed as its batches would be, for some seconds."""

    def __init__(self, study: Study, seconds: float) -> None:
        self.run_count = 0
        self.is_lower_bound = False
        self.last_part: Part | None = None
        self._study = study
        self._seconds = seconds
        self._runs = _scattered_runs(study)  # the backlog's tasks are positions in this list
        self._waited = 0.0  # a clock that stands still while anything is compiled
        self._measures: list[_Measure] = []
        self._first_measures: list[_Measure] = []  # of batches that may have loaded the model
        self._under_way: dict[int, tuple[Array, float]] = {}  # their runs, and when they began
        points = study.design.points_of(self._runs)
        self._backlog = Backlog(
            np.ones(len(self._runs), bool),
            make_batch=self._timed_batch,
            on_product=self._end_if_enough,
            describe=str,
            progress=lambda done, total, stage="": None,
            costs=study.costs[points],
            task_bytes=bytes_in_batch(study),
            lanes=study.model.lanes,
            kinds=study.shape_of_point[points],
            batch_seconds=seconds / 3,
        )

    def run(self, workers: int) -> _Measure:
        """Run the trial, and scale what it took up to the whole study."""
        run_on_threads(self._backlog, workers, until=self._is_out_of_patience)
        unfinished = [
            _Measure(self._cost_of(runs), self._waited - began, 0)
            for runs, began in list(self._under_way.values())
        ]
        self.is_lower_bound = bool(unfinished)
        cost, seconds, events = np.sum(self._measures + unfinished or self._first_measures, axis=0)
        whole_cost = float(self._study.costs.sum() * self._study.design.rows_per_point)
        scale = whole_cost / cost
        return _Measure(whole_cost, float(scale * seconds), float(scale * events))

    def _cost_of(self, runs: Array) -> float:
        return float(self._study.costs[self._study.design.points_of(runs)].sum())

    def _is_out_of_patience(self) -> bool:
        wait_for_compiler()
        self._waited += TICK_SECONDS
        return self._waited >= _PATIENCE_SECONDS

    def _end_if_enough(self, part: Part) -> None:
        if sum(each.seconds for each in self._measures) >= self._seconds * self._backlog.workers:
            self._backlog.drop_waiting()

    def _timed_batch(self, tasks: Array) -> Batch:
        """Make the batch of these runs of the trial, such that it notes what it took."""
        runs = self._runs[tasks]
        batch = make_batch(self._study, runs)

        def timed(stop: Array, pause: Array) -> tuple[Part | None, Failures]:
            is_first = self.last_part is None
            began = time.perf_counter()
            waited_before = self._waited
            self._under_way[tasks[0]] = runs, waited_before
            part, failures = batch(stop, pause)
            if failures:
                raise RunFailed(f"a trial run failed: {next(iter(failures.values()))}")
            if not isinstance(part, Part):
                return None, {}
            seconds = self._waited - waited_before if is_first else time.perf_counter() - began
            events = np.sum(part.arrays.get(EVENT_COUNT.name, 0))
            measure = _Measure(self._cost_of(part.numbers), seconds, events)
            # Loading the model would outweigh a short first batch, but not a long one.
            if is_first and seconds < _TRIAL_SECONDS:
                self._first_measures.append(measure)
            else:
                self._measures.append(measure)
            self.run_count += len(part.numbers)
            self.last_part = part
            del self._under_way[tasks[0]]
            return dataclasses.replace(part, numbers=tasks[position_finder(runs)(part.numbers)]), {}

        return timed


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
