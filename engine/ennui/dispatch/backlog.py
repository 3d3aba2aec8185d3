"""The runs that remain, handed out in batches of about a second and at most some 8 MB."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ennui.arrays import Array
from ennui.dispatch.batch import Batch, make_batch
from ennui.dispatch.compute import Answer
from ennui.dispatch.progress import Progress
from ennui.errors import RunFailed
from ennui.store.block import Block
from ennui.study.study import Study

BATCH_SECONDS = 1.0
BATCH_BYTES = 8_000_000
_SHORTEST_SECONDS = 0.05
_GROWTH = 16  # the most that a batch may exceed any measured before it
_SCAN = 1 << 16
_AUDITED_RUNS = 16  # from this size on, repeating one run costs little

Keep = Callable[[Array, Block], None]
"""Takes finished runs, with their numbers."""


@dataclass(frozen=True)
class Ticket:
    numbers: Array
    audited: bool


class Backlog:
    """Any thread may use it."""

    def __init__(
        self, study: Study, wanted: Array, workers: int, keep: Keep, progress: Progress
    ) -> None:
        self.study = study
        self.workers = workers
        self._keep = keep
        self._progress = progress
        self._wanted = wanted
        self._cursor = 0
        self._changed = threading.Condition()
        per_cell = wanted.reshape(study.design.point_count, -1).sum(axis=1)
        self.total = self._untaken = int(per_cell.sum())
        self._work_left = float((per_cell * study.costs).sum())
        self._done = self._failed = self._longest = 0
        record_bytes = study.model.run_record.itemsize * len(study.design.values)
        self._most_runs = max(
            1, BATCH_BYTES // (study.computed_bytes + record_bytes), study.model.lanes
        )
        self._largest_work = self._seconds_per_work = self._bytes_per_work = 0.0
        self._lost: set[int] = set()
        self._first_failure: tuple[int, str] | None = None

    @property
    def finished(self) -> bool:
        return self._done + self._failed == self.total

    def tell_progress(self) -> None:
        with self._changed:
            self._progress(self._done, self.total)

    def _work(self, numbers: Array) -> Array:
        return np.asarray(self.study.costs[numbers // self.study.design.runs_per_point])

    def _budget(self) -> float:
        budget = _GROWTH * self._largest_work
        if self._seconds_per_work:
            # Towards the end batches shrink, so that all workers finish together.
            share = self._work_left * self._seconds_per_work / (2 * self.workers)
            seconds = min(BATCH_SECONDS, max(share, _SHORTEST_SECONDS))
            budget = min(
                budget, seconds / self._seconds_per_work, BATCH_BYTES / self._bytes_per_work
            )
        return budget

    def _upcoming(self, count: int) -> Array:
        found, cursor = [], self._cursor
        while count > 0 and cursor < len(self._wanted):
            scan = min(_SCAN, 2 * count + 1024)
            found.append(cursor + np.flatnonzero(self._wanted[cursor : cursor + scan])[:count])
            count, cursor = count - len(found[-1]), cursor + scan
        return np.concatenate(found)

    def take(self, wait: float = 0.0) -> Ticket | None:
        """With none left it waits, since a batch that is under way may give some back."""
        study = self.study
        with self._changed:
            if (
                not self._changed.wait_for(lambda: self._untaken or self.finished, wait)
                or self.finished
            ):
                return None
            numbers = self._upcoming(min(self._most_runs, self._untaken))
            work = self._work(numbers).cumsum()
            count = max(1, int(work.searchsorted(self._budget(), "right")))
            if int(numbers[0]) in self._lost:  # alone, so that a run that kills workers is found
                count = 1
            elif study.model.lanes > 1:
                shapes = study.shape_of_point[numbers // self.study.design.runs_per_point]
                count = _filling_lanes(shapes, count, study.model.lanes)
            numbers = numbers[:count].copy()
            self._wanted[numbers], self._cursor = False, numbers[-1] + 1
            self._untaken = self._untaken - count
            self._work_left = self._work_left - work[count - 1]
            audited = study.model.has_own_kernel and (
                count >= _AUDITED_RUNS or count > self._longest
            )
            self._longest = max(self._longest, count)
            return Ticket(numbers, audited)

    def batch(self, ticket: Ticket) -> Batch:
        return make_batch(self.study, ticket.numbers, ticket.audited)

    def finish(self, ticket: Ticket, answer: Answer) -> None:
        """Keep what is done, note what failed, and take back the rest."""
        done, left = ticket.numbers[answer.rows], np.ones(len(ticket.numbers), bool)
        left[answer.rows] = left[list(answer.failures)] = False
        if answer.block:
            self._keep(done, answer.block)
        with self._changed:
            if work := float(self._work(ticket.numbers[~left]).sum()):
                self._largest_work = work if left.any() else max(self._largest_work, work)
                self._seconds_per_work = answer.seconds / work
                self._bytes_per_work = (answer.block.size if answer.block else 1) / work
            if answer.failures:
                failure = (
                    int(ticket.numbers[min(answer.failures)]),
                    answer.failures[min(answer.failures)],
                )
                self._first_failure = min(self._first_failure or failure, failure)
            if len(back := ticket.numbers[left]):
                self._wanted[back], self._cursor = True, min(self._cursor, back[0])
                self._untaken = self._untaken + len(back)
                self._work_left = self._work_left + self._work(back).sum()
            self._done, self._failed = self._done + len(done), self._failed + len(answer.failures)
            self._progress(self._done, self.total)
            self._changed.notify_all()

    def lose(self, ticket: Ticket, reason: str) -> None:
        """Its worker died. Its runs are tried once more."""
        again = [row for row, number in enumerate(ticket.numbers.tolist()) if number in self._lost]
        self._lost.update(ticket.numbers.tolist())
        self.finish(ticket, Answer(np.zeros(0, np.int64), None, dict.fromkeys(again, reason)))

    def raise_failures(self) -> None:
        if self._first_failure:
            design, (number, reason) = self.study.design, self._first_failure
            seed = design.seeds[number % len(design.seeds)]
            condition = design.describe(number // design.runs_per_point)
            raise RunFailed(
                f"{self._failed:,} of {self.total:,} runs failed. The first is in "
                f"{condition}, seed {seed}: {reason.rstrip('.')}."
            )


def _filling_lanes(shapes: Array, count: int, lanes: int) -> int:
    """The batch size, from about `count` up, that leaves at most a tenth of its lanes idle."""
    count = max(lanes, count - count % lanes)
    while count < min(len(shapes), 64 * lanes):
        runs = np.unique(shapes[:count], return_counts=True)[1]
        if (-runs % lanes).sum() <= count / 10:
            break
        count += lanes
    return min(count, len(shapes))
