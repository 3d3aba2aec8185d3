"""The tasks that remain, handed out in batches. The size of a batch is decided here alone.

A batch should take about a second, and give at most some 8 MB. The first is a single task, and each
later one is sized by what the last one took.
"""

import threading
import time
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from ennui.arrays import Array
from ennui.dispatch.progress import Progress
from ennui.errors import RunFailed

BATCH_SECONDS = 1.0
BATCH_BYTES = 8_000_000
PAUSE_SECONDS = 3.0
"""After so long a batch is asked to hand in the tasks that it has done, and give back the rest."""
_SHORTEST_SECONDS = 0.05
_GROWTH = 16  # the most that a batch may exceed any measured before it
_LONGEST_SCAN = 1 << 16
_MOST_VECTORS = 64  # to which a batch grows in order to fill its lanes


class Product(Protocol):
    """What a batch made of the tasks that it finished."""

    @property
    def numbers(self) -> Array: ...

    @property
    def nbytes(self) -> int: ...


Failures = dict[int, str]
"""Why each of some tasks failed, by its number."""
Batch = Callable[[Array, Array], tuple[Product | None, Failures]]
"""Some tasks, with all that a worker anywhere needs to do them. It is called with two flags.

Once `stop[0]` is set, it should return at once. Once `pause[0]` is, it should return after the task
that is under way. `pause[1]` is for its own use."""


def do_batch(batch: Batch, size: int, stop: Array) -> tuple[Product | None, Failures, float]:
    """Do a batch of `size` tasks on this thread. Give its product, its failures and its time."""
    pause = np.zeros(2, np.int64)
    alarm = threading.Timer(PAUSE_SECONDS, pause.__setitem__, (0, 1))
    alarm.daemon = True
    began = time.perf_counter()
    if size > 1:
        alarm.start()
    try:
        product, failures = batch(stop, pause)
    finally:
        alarm.cancel()
    return product, failures, time.perf_counter() - began


class Backlog:
    """Numbered tasks that are still to be done. Any thread may take a batch, and finish it.

    Parameters
    ----------
    wanted
        Marks the tasks to do. The backlog changes it.
    make_batch, on_product
        Make the batch of some tasks; and take the product of one.
    describe
        Names a task in a message.
    costs, kinds
        Tasks come in equal groups, and these have an entry for each group: the relative cost of one
        of its tasks, and what kind they are.
    task_bytes
        The memory that a task takes in a batch, at the least.
    lanes
        How many tasks of one kind are done at once, for the price of one.
    tasks_are
        What users call the tasks.
    """

    def __init__(
        self,
        wanted: Array,
        *,
        make_batch: Callable[[Array], Batch],
        on_product: Callable[[Any], None],
        describe: Callable[[int], str],
        progress: Progress,
        costs: Array,
        task_bytes: int,
        lanes: int = 1,
        kinds: Array | None = None,
        batch_seconds: float = BATCH_SECONDS,
        tasks_are: str = "runs",
    ) -> None:
        self.make_batch = make_batch
        self.workers = 1  # set by whatever works through it
        self._is_waiting = wanted
        self._on_product = on_product
        self._describe = describe
        self._tasks_are = tasks_are
        self._progress = progress
        self._costs = costs
        self._kinds = kinds
        self._group_size = len(wanted) // len(costs)
        self._lanes = lanes
        self._batch_seconds = batch_seconds
        self._most_tasks = max(1, BATCH_BYTES // task_bytes, lanes)
        self._changed = threading.Condition()

        wanted_by_group = wanted.reshape(len(costs), -1).sum(axis=1)
        self.total = int(wanted_by_group.sum())
        self._waiting_count = self.total
        self._waiting_cost = float((wanted_by_group * costs).sum())
        self._first_waiting = 0  # or some task before it
        self._done_count = 0
        self._failed_count = 0
        self._first_failure: tuple[int, str] | None = None
        self._lost_once: set[int] = set()

        # As measured on finished batches.
        self._largest_cost = 0.0
        self._seconds_per_cost = 0.0
        self._bytes_per_cost = 0.0

    @property
    def is_finished(self) -> bool:
        return self._done_count + self._failed_count == self.total

    def tell_progress(self) -> None:
        with self._changed:
            self._progress(self._done_count, self.total)

    def take(self, wait: float = 0.0) -> Array | None:
        """Take the numbers of the next batch's tasks, or None if there is none.

        With none waiting it can wait a while, since a batch under way may give some back.
        """
        with self._changed:
            self._changed.wait_for(lambda: self._waiting_count or self.is_finished, wait)
            if not self._waiting_count:
                return None
            upcoming = self._next_waiting(min(self._most_tasks, self._waiting_count))
            numbers = upcoming[: self._batch_size(upcoming)].copy()
            self._is_waiting[numbers] = False
            self._first_waiting = numbers[-1] + 1
            self._waiting_count -= len(numbers)
            self._waiting_cost -= self._cost_of(numbers).sum()
            return numbers

    def finish(
        self, numbers: Array, product: Product | None, failures: Failures, seconds: float
    ) -> None:
        """Keep what a batch did, note its failures, and take back the tasks that it left."""
        done = product.numbers if product else numbers[:0]
        if product:
            self._on_product(product)
        left = numbers[:0]
        if len(done) + len(failures) < len(numbers):
            left = numbers[~np.isin(numbers, [*done, *failures])]
        with self._changed:
            if len(left) < len(numbers):
                cost = float(self._cost_of(numbers).sum() - self._cost_of(left).sum())
                self._measure(cost, seconds, product.nbytes if product else 1, len(left) > 0)
            if failures:
                first = min(failures.items())
                self._first_failure = min(self._first_failure or first, first)
            if len(left):
                self._is_waiting[left] = True
                self._first_waiting = min(self._first_waiting, left[0])
                self._waiting_count += len(left)
                self._waiting_cost += self._cost_of(left).sum()
            self._done_count += len(done)
            self._failed_count += len(failures)
            self._progress(self._done_count, self.total)
            self._changed.notify_all()

    def lose(self, numbers: Array, reason: str) -> None:
        """Note that a batch's worker died. Its tasks fail if that has happened to them before."""
        lost_again = self._lost_once.intersection(numbers.tolist())
        self._lost_once.update(numbers.tolist())
        self.finish(numbers, None, dict.fromkeys(lost_again, reason), 0.0)

    def drop_waiting(self) -> None:
        """Hand out no more tasks. The backlog is finished once those under way are."""
        with self._changed:
            self.total -= self._waiting_count
            self._is_waiting[:] = False
            self._waiting_count = 0
            self._changed.notify_all()

    def raise_failures(self) -> None:
        """Raise an error if any task failed."""
        if self._first_failure:
            number, reason = self._first_failure
            raise RunFailed(
                f"{self._failed_count:,} of {self.total:,} {self._tasks_are} failed. The first is "
                f"in {self._describe(number)}: {reason.rstrip('.')}."
            )

    def _cost_of(self, numbers: Array) -> Array:
        return np.asarray(self._costs[numbers // self._group_size])

    def _next_waiting(self, count: int) -> Array:
        """Find the first so many waiting tasks, without reading the marks of all."""
        found = []
        first = self._first_waiting
        while count > 0 and first < len(self._is_waiting):
            end = first + min(_LONGEST_SCAN, 2 * count + 1024)
            found.append(first + np.flatnonzero(self._is_waiting[first:end])[:count])
            count -= len(found[-1])
            first = end
        return np.concatenate(found)

    def _measure(self, cost: float, seconds: float, nbytes: int, was_too_long: bool) -> None:
        cost = max(cost, 1.0)  # which rounding may have lost beside a much larger one
        self._largest_cost = cost if was_too_long else max(self._largest_cost, cost)
        self._seconds_per_cost = seconds / cost
        self._bytes_per_cost = nbytes / cost

    def _affordable_cost(self) -> float:
        """Find how much the next batch may cost."""
        by_growth = _GROWTH * self._largest_cost
        if not self._seconds_per_cost:
            return by_growth
        # Towards the end batches shrink, so that all workers finish together.
        fair_share = self._waiting_cost * self._seconds_per_cost / (2 * self.workers)
        seconds = min(self._batch_seconds, max(fair_share, _SHORTEST_SECONDS))
        return min(by_growth, seconds / self._seconds_per_cost, BATCH_BYTES / self._bytes_per_cost)

    def _batch_size(self, upcoming: Array) -> int:
        """Decide how many of these tasks, from the first on, make the next batch."""
        if int(upcoming[0]) in self._lost_once:
            return 1  # so that a task that kills its worker takes no other with it
        costs_so_far = self._cost_of(upcoming).cumsum()
        size = max(1, int(costs_so_far.searchsorted(self._affordable_cost(), "right")))
        if self._lanes == 1 or self._kinds is None:
            return size

        # Whole vectors, and enough of them to leave at most a tenth of the lanes idle.
        kinds = self._kinds[upcoming // self._group_size]
        size = max(self._lanes, size - size % self._lanes)
        while size < min(len(upcoming), _MOST_VECTORS * self._lanes):
            _, tasks_by_kind = np.unique(kinds[:size], return_counts=True)
            idle_lanes = (-tasks_by_kind % self._lanes).sum()
            if idle_lanes <= size / 10:
                break
            size += self._lanes
        return min(size, len(upcoming))
