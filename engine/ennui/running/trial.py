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
from ennui.running.batch import bytes_in_batch, make_batch
from ennui.store.part import Part
from ennui.study.identity import position_finder
from ennui.study.study import Study

TRIAL_SECONDS = 1.5
_EVENT_TRIAL_SECONDS = 0.05
_PATIENCE_SECONDS = 5.0
_MOST_TRIAL_RUNS = 1 << 19
_GOLDEN = (5**0.5 - 1) / 2  # its multiples cover a range evenly, however many are taken


def events_per_run(study: Study) -> float:
    """Estimate how many events a run logs, from a very short trial."""
    return Trial(study, _EVENT_TRIAL_SECONDS).run(workers=1).events / study.design.row_count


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


class Trial:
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
            if is_first and seconds < TRIAL_SECONDS:
                self._first_measures.append(measure)
            else:
                self._measures.append(measure)
            self.run_count += len(part.numbers)
            self.last_part = part
            del self._under_way[tasks[0]]
            return dataclasses.replace(part, numbers=tasks[position_finder(runs)(part.numbers)]), {}

        return timed
