"""The tasks that remain, cut into batches. The size of a batch is decided here alone.

A batch should take about a second, and give at most some 8 MB. The first is a single task, and each
later one is sized by what the last one took.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ennui.arrays import Array
from ennui.dispatch.batch import Batch, Failures, Report, Sender, Step
from ennui.dispatch.progress import Progress
from ennui.errors import RunFailed

BATCH_SECONDS = 1.0
BATCH_BYTES = 8_000_000
_SHORTEST_SECONDS = 0.05
_GROWTH = 16  # the most that a batch may exceed any measured before it
_LONGEST_SCAN = 1 << 16
_MOST_VECTORS = 64  # to which a batch grows in order to fill its lanes
# When a worker dies, joblib abandons all batches, and any of their tasks may have been the cause.
# A task that is lost repeatedly gets a batch of its own, and then all workers to itself.
_LOSSES_UNTIL_SINGLE = 2
_LOSSES_UNTIL_ALONE = 3
_MOST_KILLERS = 5  # with no task done, after which the fault is taken to lie with the workers


@dataclass(frozen=True)
class Tasks:
    """Numbered tasks: how to do them, and what they cost.

    Attributes
    ----------
    wanted
        Marks the tasks to do.
    make_steps, on_products
        Make the steps that do some tasks; and take their products, on any thread.
    describe
        Names a task in a message.
    costs, kinds
        Tasks come in equal groups, and these have an entry for each group: the relative cost of one
        of its tasks, and what kind they are.
    task_bytes
        The memory that a task takes in a batch, at the least.
    lanes
        How many tasks of one kind are done at once, for the price of one.
    plural
        What users call the tasks.
    """

    wanted: Array
    make_steps: Callable[[Array], Sequence[Step]]
    on_products: Callable[[list[Any]], None]
    describe: Callable[[int], str]
    progress: Progress
    costs: Array
    task_bytes: int
    lanes: int = 1
    kinds: Array | None = None
    plural: str = "runs"


class Backlog:
    """Keeps track of which tasks are waiting, under way, done or failed, for any thread."""

    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._group_size = len(tasks.wanted) // len(tasks.costs)
        self._most_tasks = max(1, BATCH_BYTES // tasks.task_bytes, tasks.lanes)
        self._lock = threading.Lock()

        wanted_by_group = tasks.wanted.reshape(len(tasks.costs), -1).sum(axis=1)
        self.total = int(wanted_by_group.sum())
        self.finished = threading.Event()
        self._is_waiting = tasks.wanted.copy()
        self._waiting_cost = float((wanted_by_group * tasks.costs).sum())
        self._first_waiting = 0  # or some task before it
        self._under_way: dict[int, Array] = {}  # each batch's tasks, by the first of them
        self._losses = np.zeros(len(tasks.wanted), np.uint8)
        self._done_count = 0
        self._failed_count = 0
        self._first_failure: tuple[int, str] | None = None
        if not self.total:
            self.finished.set()

        # As measured on finished batches.
        self._largest_cost = 0.0
        self._seconds_per_cost = 0.0
        self._bytes_per_cost = 0.0

    @property
    def seconds_waiting(self) -> float:
        """The time that the waiting tasks should take on one worker, or 0 if that is unknown."""
        # The first batch may have loaded the model, so its time says little.
        return self._waiting_cost * self._seconds_per_cost if self._done_count > 1 else 0.0

    def batches(self, sender: Sender, workers: int, most_under_way: int) -> Iterator[Batch]:
        """Yield batches for so many workers, until no task is waiting or too many are under way."""
        while not sender.stop[0] and len(self._under_way) < most_under_way:
            with self._lock:
                upcoming = self._next_waiting()
                if not len(upcoming):
                    return
                losses = self._losses[upcoming[0]]
                if losses >= _LOSSES_UNTIL_ALONE and self._under_way:
                    return
                size = 1 if losses >= _LOSSES_UNTIL_SINGLE else self._batch_size(upcoming, workers)
                numbers = upcoming[:size].copy()
                self._under_way[numbers[0]] = numbers
                self._is_waiting[numbers] = False
                self._first_waiting = numbers[-1] + 1
                self._waiting_cost -= self._cost_of(numbers).sum()
            yield Batch(numbers, self._tasks.make_steps(numbers), sender)
            if losses >= _LOSSES_UNTIL_ALONE:
                return

    def receive(self, report: Report) -> None:
        """Keep what a batch did, note its failures, and take back the tasks that it left."""
        numbers, products, failures, seconds = report
        if products:
            self._tasks.on_products(products)
        done = np.concatenate([numbers[:0], *(product.numbers for product in products)])
        left = numbers[:0]
        if len(done) + len(failures) < len(numbers):
            left = numbers[~np.isin(numbers, [*done, *failures])]
        with self._lock:
            del self._under_way[numbers[0]]
            if len(left) < len(numbers) and seconds:
                cost = float(self._cost_of(numbers).sum() - self._cost_of(left).sum())
                nbytes = sum(product.nbytes for product in products)
                self._measure(cost, seconds, max(nbytes, 1), was_too_long=len(left) > 0)
            if failures:
                first = min(failures.items())
                self._first_failure = min(self._first_failure or first, first)
            if len(left):
                self._is_waiting[left] = True
                self._first_waiting = min(self._first_waiting, left[0])
                self._waiting_cost += self._cost_of(left).sum()
            self._done_count += len(done)
            self._failed_count += len(failures)
            self._tasks.progress(self._done_count, self.total)
            if self._done_count + self._failed_count == self.total:
                self.finished.set()

    def take_back_lost(self, reason: str) -> None:
        """Take back all batches after a worker died. A task that is shown to be the cause fails."""
        lost = list(self._under_way.values())
        is_alone = sum(map(len, lost)) == 1
        for numbers in lost:
            failures: Failures = {}
            if is_alone and self._losses[numbers[0]]:
                failures[int(numbers[0])] = reason
            self._losses[numbers] += 1
            self.receive(Report(numbers, [], failures, seconds=0.0))
        if self._failed_count >= _MOST_KILLERS and not self._done_count:
            self.raise_failures()

    def raise_failures(self) -> None:
        """Raise an error if any task failed."""
        if self._first_failure:
            number, reason = self._first_failure
            raise RunFailed(
                f"{self._failed_count:,} of {self.total:,} {self._tasks.plural} failed. The first "
                f"is in {self._tasks.describe(number)}: {reason.rstrip('.')}."
            )

    def _cost_of(self, numbers: Array) -> Array:
        return np.asarray(self._tasks.costs[numbers // self._group_size])

    def _next_waiting(self) -> Array:
        """Find as many waiting tasks as a batch can hold, without reading the marks of all."""
        found = [np.zeros(0, np.int64)]
        count = self._most_tasks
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

    def _affordable_cost(self, workers: int) -> float:
        """Find how much the next batch may cost."""
        if not self._seconds_per_cost:
            return 0.0
        # Towards the end batches shrink, so that all workers finish together.
        fair_share = self._waiting_cost * self._seconds_per_cost / (2 * workers)
        seconds = min(BATCH_SECONDS, max(fair_share, _SHORTEST_SECONDS))
        by_growth = _GROWTH * self._largest_cost
        return min(by_growth, seconds / self._seconds_per_cost, BATCH_BYTES / self._bytes_per_cost)

    def _batch_size(self, upcoming: Array, workers: int) -> int:
        """Decide how many of these tasks, from the first on, make the next batch."""
        costs_so_far = self._cost_of(upcoming).cumsum()
        size = max(1, int(costs_so_far.searchsorted(self._affordable_cost(workers), "right")))
        lanes = self._tasks.lanes
        if lanes == 1 or self._tasks.kinds is None:
            return size

        # Whole vectors, and enough of them to leave at most a tenth of the lanes idle.
        kinds = self._tasks.kinds[upcoming // self._group_size]
        size = max(lanes, size - size % lanes)
        while size < min(len(upcoming), _MOST_VECTORS * lanes):
            _, tasks_by_kind = np.unique(kinds[:size], return_counts=True)
            idle_lanes = (-tasks_by_kind % lanes).sum()
            if idle_lanes <= size / 10:
                break
            size += lanes
        return min(size, len(upcoming))
