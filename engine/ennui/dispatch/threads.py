"""Working through a backlog on this machine's threads, which suits tasks that release the GIL."""

import functools
import os
import queue
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import joblib
import numpy as np

from ennui.arrays import Array
from ennui.dispatch.backlog import Backlog, do_batch

Product = TypeVar("Product")

TICK_SECONDS = 0.1
_HEAD_START_SECONDS = 0.002  # work that ends sooner is not worth a pool
_SPARE_SECONDS = 0.1
_PRODUCTS_A_THREAD = 128  # that `in_order` holds in memory


class _SpareThreads:
    """Daemon threads that wait a moment for more work, since starting one outlasts a small run.

    A ThreadPoolExecutor would not do: Python waits for its threads at exit, even after Ctrl-C.
    """

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        """Begin with no thread, as a forked process does."""
        self._calls: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def start(self, call: Callable[[], None]) -> None:
        self._calls.put(call)
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        while True:
            try:
                self._calls.get(timeout=_SPARE_SECONDS)()
                self._idle.release()
            except queue.Empty:
                if self._idle.acquire(blocking=False):  # otherwise a call is on its way
                    return


_SPARE_THREADS = _SpareThreads()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_SPARE_THREADS.forget)


def _never() -> bool:
    return False


def on_threads(
    work: Callable[[Array], Any], count: int, until: Callable[[], bool] = _never
) -> None:
    """Call `work(stop)` on up to `count` threads, which share the work among themselves.

    This thread only waits, so it hears signals at once. At each tick it asks `until` whether to
    give up. It then sets `stop[0]`, as it does after an error, and waits no longer.
    """
    stop = np.zeros(1, np.uint8)
    ended = threading.Semaphore(0)
    is_over = threading.Event()
    errors: list[BaseException] = []

    def guarded_work() -> None:
        try:
            work(stop)
        except BaseException as error:
            errors.append(error)
        finally:
            ended.release()

    def run_pool() -> None:
        # As a generator, so that joblib does not poll, and take the GIL, while they work. With
        # one job it would start no thread.
        parallel = joblib.Parallel(max(2, count - 1), "threading", "generator", batch_size=1)
        results = parallel(joblib.delayed(guarded_work)() for _ in range(count - 1))
        is_over.wait()
        list(results)

    try:
        _SPARE_THREADS.start(guarded_work)
        running = 0 if ended.acquire(timeout=_HEAD_START_SECONDS) else count
        if running > 1:
            threading.Thread(target=run_pool, daemon=True).start()
        while running and not errors:
            if ended.acquire(timeout=TICK_SECONDS):
                running -= 1
            elif until():
                break
    finally:
        stop[0] = 1
        is_over.set()
    if errors:
        raise errors[0]


def run_on_threads(backlog: Backlog, count: int, until: Callable[[], bool] = _never) -> None:
    """Work through a backlog. A thread keeps one batch's product before it takes the next."""

    def work(stop: Array) -> None:
        while not stop[0] and not backlog.is_finished:
            numbers = backlog.take(wait=TICK_SECONDS)
            if numbers is None:
                continue
            try:
                backlog.finish(numbers, *do_batch(backlog.make_batch(numbers), len(numbers), stop))
            except BaseException:
                # If other workers have taken over, nobody hears this error. They must meet it too.
                backlog.finish(numbers, None, {}, 0.0)
                raise

    def tick() -> bool:
        backlog.tell_progress()
        return until()

    backlog.workers = count
    on_threads(work, min(count, backlog.total), tick)


def in_order(
    work: Callable[[int], Product], task_count: int, thread_count: int
) -> Iterator[Product]:
    """Yield `work` of each task's number in turn, done on threads.

    It is for tasks that are too short to be worth saving, or reporting on.
    """
    products: dict[int, Product] = {}

    def work_through(waiting: Iterator[int], stop: Array) -> None:
        for number in waiting:
            if stop[0]:
                return
            products[number] = work(number)

    at_once = _PRODUCTS_A_THREAD * thread_count
    for first in range(0, task_count, at_once):
        numbers = range(first, min(first + at_once, task_count))
        shared = functools.partial(work_through, iter(numbers))
        on_threads(shared, min(thread_count, len(numbers)))
        yield from map(products.pop, numbers)
