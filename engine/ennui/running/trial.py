"""What computing a study will take, from a short trial of its own runs."""

import dataclasses
import math
import time
from typing import NamedTuple

import numpy as np
from ennui_kernels.compiler import wait_for_compiler

from ennui.arrays import Array
from ennui.declare.output import EVENT_COUNT
from ennui.dispatch.backlog import Backlog, Batch, Failures
from ennui.dispatch.threads import TICK_SECONDS, run_on_threads
from ennui.errors import RunFailed
from ennui.running.batch import bytes_in_batch, make_batch, rows_at_once
from ennui.store.part import Part
from ennui.study.identity import position_finder
from ennui.study.pools import in_pools
from ennui.study.study import Study

_TRIAL_SECONDS = 1.5
_GLANCE_SECONDS = 0.05
_PATIENCE_SECONDS = 5.0
_POOL_SECONDS = 0.02  # of a pool in a trial: long enough that storing it adds next to nothing
_LONGEST_LOADING_SECONDS = 0.3  # any longer was compiling, which a later run does not repeat
_ROWS_A_SECOND = 350_000  # the most that a trial lists, since the list takes memory
_GOLDEN = (5**0.5 - 1) / 2  # its multiples cover a range evenly, however many are taken


class Computing(NamedTuple):
    """What a trial says of a whole study."""

    seconds_per_run: float  # on one worker, while the others work too
    events_per_run: float
    loading_seconds: float  # that the model took before its first run in this process
    trial_runs: int
    is_lower_bound: bool  # some runs were too long to wait for
    part: Part | None  # one that the trial made


def try_computing(study: Study, workers: int) -> Computing:
    """Time runs from all over a study, on as many workers as it will have, since they compete."""
    pool = study.design.pool
    if not pool:
        return _Trial(study, _TRIAL_SECONDS).run(workers)

    # One of its own pools may take hours. A glance at the smallest tells how large ours can be.
    lanes = study.model.lanes
    glance = _Trial(_with_pool(study, min(pool, lanes)), _GLANCE_SECONDS).run(workers)
    if glance.is_lower_bound:
        return glance
    vectors = math.ceil(_POOL_SECONDS / (glance.seconds_per_run * lanes))
    found = _Trial(_with_pool(study, min(pool, vectors * lanes)), _TRIAL_SECONDS).run(workers)
    return found._replace(loading_seconds=glance.loading_seconds)


def events_per_run(study: Study) -> float:
    """Estimate how many events a run logs, from a very short trial."""
    return _Trial(study, _GLANCE_SECONDS).run(workers=1).events_per_run


def _with_pool(study: Study, pool: int) -> Study:
    """Give a study smaller pools, and no more of them than a trial can take."""
    design = study.design
    most_pools = math.ceil(_ROWS_A_SECOND * _TRIAL_SECONDS / design.condition_count)
    seeds = design.seed_range[: most_pools * pool]
    return dataclasses.replace(study, design=in_pools(design, seeds, pool))


class _Measure(NamedTuple):
    """What some runs took."""

    cost: float  # as the model estimates it
    seconds: float
    events: float


def _scattered_rows(study: Study, most: int) -> Array:
    """List rows, in whole vectors, in an order whose every beginning covers the study evenly."""
    lanes = rows_at_once(study)
    row_count = study.design.row_count
    vectors = math.ceil(row_count / lanes)
    stride = round(_GOLDEN * vectors)
    while math.gcd(stride, vectors) != 1:  # so that no vector comes twice
        stride += 1
    firsts = np.arange(min(vectors, most // lanes)) * stride % vectors * lanes
    numbers = (firsts[:, None] + np.arange(lanes)).ravel()
    return np.asarray(numbers[numbers < row_count])


class _Trial:
    """Rows from all over a study, computed as its batches would be, for some seconds."""

    def __init__(self, study: Study, seconds: float) -> None:
        self._study = study
        self._seconds = seconds
        # The backlog's tasks are positions in this list.
        self._rows = _scattered_rows(study, int(_ROWS_A_SECOND * seconds))
        self._run_count = 0
        self._last_part: Part | None = None
        self._first_seconds = 0.0  # of the first batch, with loading the model
        self._waited = 0.0  # a clock that stands still while anything is compiled
        self._measures: list[_Measure] = []
        self._first_measures: list[_Measure] = []  # of batches that may have loaded the model
        self._under_way: dict[int, tuple[Array, float]] = {}  # their rows, and when they began
        points = study.design.points_of(self._rows)
        self._backlog = Backlog(
            np.ones(len(self._rows), bool),
            make_batch=self._timed_batch,
            on_product=self._end_if_enough,
            describe=str,
            progress=lambda done, total, stage="": None,
            costs=study.costs[points],
            task_bytes=bytes_in_batch(study),
            lanes=rows_at_once(study),
            kinds=study.shape_of_point[points],
            batch_seconds=seconds / 3,
        )

    def run(self, workers: int) -> Computing:
        """Run the trial, and scale what it took to the study's mean run."""
        run_on_threads(self._backlog, workers, until=self._is_out_of_patience)
        unfinished = [
            _Measure(self._cost_of(rows), self._waited - began, 0)
            for rows, began in list(self._under_way.values())
        ]
        cost, seconds, events = np.sum(self._measures + unfinished or self._first_measures, axis=0)
        scale = self._study.costs.mean() / cost
        first_cost = self._cost_of(self._rows[: rows_at_once(self._study)])
        loading_seconds = self._first_seconds - first_cost * seconds / cost
        return Computing(
            seconds_per_run=float(scale * seconds),
            events_per_run=float(scale * events),
            loading_seconds=float(np.clip(loading_seconds, 0, _LONGEST_LOADING_SECONDS)),
            trial_runs=self._run_count,
            is_lower_bound=bool(unfinished),
            part=self._last_part,
        )

    def _cost_of(self, rows: Array) -> float:
        design = self._study.design
        return float((self._study.costs[design.points_of(rows)] * design.runs_in(rows)).sum())

    def _is_out_of_patience(self) -> bool:
        wait_for_compiler()
        self._waited += TICK_SECONDS
        return self._waited >= _PATIENCE_SECONDS

    def _end_if_enough(self, part: Part) -> None:
        if sum(each.seconds for each in self._measures) >= self._seconds * self._backlog.workers:
            self._backlog.drop_waiting()

    def _timed_batch(self, tasks: Array) -> Batch:
        """Make the batch of these rows of the trial, such that it notes what it took."""
        rows = self._rows[tasks]

        def timed(stop: Array, pause: Array) -> tuple[Part | None, Failures]:
            is_first = self._last_part is None
            began = time.perf_counter()
            waited_before = self._waited
            self._under_way[tasks[0]] = rows, waited_before
            part, failures = make_batch(self._study, rows)(stop, pause)
            if failures:
                raise RunFailed(f"a trial run failed: {next(iter(failures.values()))}")
            if not isinstance(part, Part):
                return None, {}
            seconds = time.perf_counter() - began
            if is_first:
                self._first_seconds = self._first_seconds or seconds
                seconds = min(seconds, self._waited - waited_before + TICK_SECONDS)
            events = np.sum(part.arrays.get(EVENT_COUNT.name, 0))
            measure = _Measure(self._cost_of(part.numbers), seconds, events)
            # Loading the model would outweigh a short first batch, but not a long one.
            if is_first and seconds < _TRIAL_SECONDS:
                self._first_measures.append(measure)
            else:
                self._measures.append(measure)
            self._run_count += int(self._study.design.runs_in(part.numbers).sum())
            self._last_part = part
            del self._under_way[tasks[0]]
            return dataclasses.replace(part, numbers=tasks[position_finder(rows)(part.numbers)]), {}

        return timed
