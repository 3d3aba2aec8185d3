"""The runs that remain, handed out in batches of about a second and at most some 8 MB."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ennui.dispatch.batch import run_record
from ennui.errors import RunFailed
from ennui.models.declaration import Array
from ennui.study.job import Job

BATCH_SECONDS = 1.0
BATCH_BYTES = 8_000_000
_SHORTEST_SECONDS = 0.05
_GROWTH = 16  # the most that a batch may exceed any measured before it
_SCAN = 1 << 16

Progress = Callable[[int, int], None]
"""Told the runs that are done, and the runs in all."""


@dataclass(frozen=True)
class Ticket:
    numbers: Array
    work: float
    retry: bool = False


class Backlog:
    """Any thread may use it."""

    def __init__(
        self, job: Job, wanted: Array, workers: int, progress: Progress | None = None
    ) -> None:
        self.job, self.workers = job, workers
        self._wanted, self._cursor, self._lock = wanted, 0, threading.Lock()
        per_condition = wanted.reshape(job.study.condition_count, -1).sum(axis=1)
        self.total, self._work_left = (
            int(per_condition.sum()),
            float((per_condition * job.work).sum()),
        )
        self._untaken, self._done, self._progress = (
            self.total,
            0,
            progress or (lambda done, total: None),
        )
        self._most_runs = max(
            1, BATCH_BYTES // (job.bytes_per_run + run_record(job.model).itemsize)
        )
        self._largest_work = self._seconds_per_work = self._bytes_per_work = 0.0
        self._retries: deque[Ticket] = deque()
        self._failed_runs, self._first_failure = 0, ""
        self._progress(0, self.total)

    @property
    def empty(self) -> bool:
        return not (self._untaken or self._retries)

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
            found.append(cursor + np.flatnonzero(self._wanted[cursor : cursor + _SCAN])[:count])
            count, cursor = count - len(found[-1]), cursor + _SCAN
        return np.concatenate(found)

    def take(self) -> Ticket | None:
        with self._lock:
            if self._retries:
                return self._retries.popleft()
            if not self._untaken:
                return None
            lanes = self.job.model.lanes
            numbers = self._upcoming(min(max(self._most_runs, lanes), self._untaken))
            conditions = numbers // len(self.job.study.seeds)
            work = self.job.work[conditions].cumsum()
            count = max(1, int(work.searchsorted(self._budget(), "right")))
            if lanes > 1:
                count = _filling_lanes(self.job.shape_of[conditions], count, lanes)
            self._cursor, self._untaken = numbers[count - 1] + 1, self._untaken - count
            self._work_left -= work[count - 1]
            return Ticket(numbers[:count].copy(), work[count - 1])

    def finish(self, ticket: Ticket, seconds: float, size: int) -> None:
        with self._lock:
            self._largest_work = max(self._largest_work, ticket.work)
            self._seconds_per_work, self._bytes_per_work = seconds / ticket.work, size / ticket.work
            self._done += len(ticket.numbers)
            self._progress(self._done, self.total)

    def fail(self, ticket: Ticket, reason: str) -> None:
        """A batch that fails is tried once more."""
        with self._lock:
            self._largest_work = max(self._largest_work, ticket.work)
            if not ticket.retry:
                self._retries.append(Ticket(ticket.numbers, ticket.work, retry=True))
                return
            self._failed_runs += len(ticket.numbers)
            first = self.job.study.describe(ticket.numbers[0] // len(self.job.study.seeds))
            self._first_failure = self._first_failure or f"a batch that begins in {first}: {reason}"

    def raise_failures(self) -> None:
        if self._failed_runs:
            raise RunFailed(
                f"{self._failed_runs:,} of {self.total:,} runs are in batches that failed twice. "
                f"The first failure was in {self._first_failure.rstrip('.')}."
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
