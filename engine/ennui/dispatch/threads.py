"""Batches on this machine's cores. Kernels release the GIL, so threads are enough."""

import os
import queue
import threading
from collections.abc import Callable
from typing import Any

import joblib
import numpy as np

from ennui.arrays import Array
from ennui.dispatch.backlog import Backlog
from ennui.dispatch.compute import compute

TICK_SECONDS = 0.5
_HEAD_START_SECONDS = 0.002  # a task that ends sooner is not worth a pool
_LINGER_SECONDS = 0.1


class _Lingering:
    """Daemon threads that wait a moment for another task: starting one outlasts a small run."""

    def __init__(self) -> None:
        self._tasks: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def start(self, task: Callable[[], None]) -> None:
        self._tasks.put(task)
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        while True:
            try:
                self._tasks.get(timeout=_LINGER_SECONDS)()
                self._idle.release()
            except queue.Empty:
                if self._idle.acquire(blocking=False):
                    return


_THREADS = _Lingering()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Lingering.__init__(_THREADS))


def on_threads(
    task: Callable[[Array], Any], count: int, tick: Callable[[], None] = lambda: None
) -> None:
    """Call `task(stop)` on up to `count` threads, which share its work among themselves.

    This thread only waits and calls `tick`, so it hears signals at once.
    """
    stop = np.zeros(1, np.uint8)
    ended = threading.Semaphore(0)
    errors = list[BaseException]()
    over = threading.Event()

    def guarded() -> None:
        try:
            task(stop)
        except BaseException as error:
            errors.append(error)
        finally:
            ended.release()

    def pool() -> None:
        # As a generator, so that joblib does not poll, and take the GIL, while they work.
        parallel = joblib.Parallel(max(2, count - 1), "threading", "generator", batch_size=1)
        results = parallel(joblib.delayed(guarded)() for _ in range(count - 1))
        over.wait()
        list(results)

    try:
        _THREADS.start(guarded)
        running = 0 if ended.acquire(timeout=_HEAD_START_SECONDS) else count
        if running > 1:
            threading.Thread(target=pool, daemon=True).start()
        while running and not errors:
            if ended.acquire(timeout=TICK_SECONDS):
                running -= 1
            else:
                tick()
    finally:
        stop[0] = 1
        over.set()
    if errors:
        raise errors[0]


def work_through(backlog: Backlog, stop: Array, go_on: Callable[[], bool] = lambda: True) -> None:
    """A worker keeps one batch before it takes another, which bounds the work in flight."""
    while not stop[0] and not backlog.finished and go_on():
        ticket = backlog.take(wait=TICK_SECONDS)
        if ticket and (answer := compute(backlog.study.model, backlog.batch(ticket), stop)):
            backlog.finish(ticket, answer)
            del answer


def run_on_threads(backlog: Backlog) -> None:
    count = min(backlog.workers, max(1, backlog.total))
    on_threads(lambda stop: work_through(backlog, stop), count, backlog.tell_progress)
