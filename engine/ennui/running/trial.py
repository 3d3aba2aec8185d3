"""What computing a study will take, from a short trial of its own runs."""

import dataclasses
import math
import time
from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np
from ennui_kernels.compiler import wait_for_compiler

from ennui.arrays import Array
from ennui.declare.output import EVENT_COUNT
from ennui.dispatch.backlog import BATCH_BYTES
from ennui.dispatch.batch import Failures
from ennui.dispatch.threads import TICK_SECONDS, ends_within, in_background, map_on_threads
from ennui.errors import RunFailed
from ennui.running.batch import bytes_in_batch, make_steps, rows_at_once
from ennui.store.part import Part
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


def _scattered_vectors(study: Study, most_rows: int) -> Array:
    """List the first row of each vector, so that any beginning of the list covers the study."""
    lanes = rows_at_once(study)
    vectors = math.ceil(study.design.row_count / lanes)
    stride = round(_GOLDEN * vectors)
    while math.gcd(stride, vectors) != 1:  # so that no vector comes twice
        stride += 1
    return np.arange(min(vectors, most_rows // lanes)) * stride % vectors * lanes


class _Measure(NamedTuple):
    """What some runs took."""

    runs: int
    cost: float  # as the model estimates it
    seconds: float
    events: float


class _Trial:
    """Rows from all over a study, computed as its batches would be, for some seconds."""

    def __init__(self, study: Study, seconds: float) -> None:
        self._study = study
        self._seconds = seconds
        self._stop = np.zeros(1, np.uint8)
        self._measures: list[_Measure] = []
        self._under_way: dict[int, tuple[float, float]] = {}  # each batch's cost, and its start
        self._waited = 0.0  # a clock that stands still while anything is compiled

    def run(self, workers: int) -> Computing:
        """Run the trial, and scale what it took to the study's mean run."""
        vectors = _scattered_vectors(self._study, int(_ROWS_A_SECOND * self._seconds))
        shares = [vectors[worker::workers] for worker in range(workers)]
        first = None
        try:
            # The first batch loads the model, and so it is computed again with the others.
            if self._ends_in_time(in_background(self._compute, vectors[:1])):
                first = self._measures.pop()
                all_shares = map_on_threads(self._compute_share, shares, workers)
                self._ends_in_time(in_background(list, all_shares))
            unfinished = [
                _Measure(0, cost, self._waited - began, 0)
                for cost, began in list(self._under_way.values())
            ]
            runs, cost, seconds, events = np.sum(self._measures + unfinished, axis=0)
        finally:
            self._stop[0] = 1
        scale = self._study.costs.mean() / cost
        loading_seconds = first.seconds - first.cost * seconds / cost if first else 0
        return Computing(
            seconds_per_run=float(scale * seconds),
            events_per_run=float(scale * events),
            loading_seconds=float(np.clip(loading_seconds, 0, _LONGEST_LOADING_SECONDS)),
            trial_runs=int(runs),
            is_lower_bound=bool(unfinished),
        )

    def _ends_in_time(self, work: Future[Any]) -> bool:
        """Wait some seconds for work to end, not counting the time of compiling."""
        deadline = self._waited + _PATIENCE_SECONDS
        while not ends_within(work, TICK_SECONDS):
            wait_for_compiler()
            self._waited += TICK_SECONDS
            if self._waited >= deadline:
                return False
        work.result()
        return True

    def _compute_share(self, vectors: Array) -> None:
        """Compute vectors in ever larger batches, until the time is up or none is left."""
        most = max(1, BATCH_BYTES // (bytes_in_batch(self._study) * rows_at_once(self._study)))
        deadline = time.perf_counter() + self._seconds
        size = 1
        while len(vectors) and time.perf_counter() < deadline and not self._stop[0]:
            seconds = self._compute(vectors[:size])
            vectors = vectors[size:]
            if seconds < self._seconds / 6:
                size = min(2 * size, most)

    def _compute(self, vectors: Array) -> float:
        """Compute the vectors that begin at some rows, note what that took, and return its time."""
        study = self._study
        design = study.design
        rows = (vectors[:, None] + np.arange(rows_at_once(study))).ravel()
        rows = rows[rows < design.row_count]
        runs = design.runs_in(rows)
        cost = float((study.costs[design.points_of(rows)] * runs).sum())
        self._under_way[rows[0]] = cost, self._waited
        began = time.perf_counter()
        events = 0
        failures: Failures = {}
        for step in make_steps(study, rows):
            part = step(self._stop, np.zeros(2, np.int64), failures)
            if isinstance(part, Part):
                events += int(np.sum(part.arrays.get(EVENT_COUNT.name, 0)))
        if failures:
            raise RunFailed(f"a trial run failed: {next(iter(failures.values()))}")
        seconds = time.perf_counter() - began
        self._measures.append(_Measure(int(runs.sum()), cost, seconds, events))
        del self._under_way[rows[0]]
        return seconds
