"""Working through a backlog on this machine's threads, which suits tasks that release the GIL."""

import threading
from collections.abc import Callable
from typing import Any

import joblib
import numpy as np

from ennui.arrays import Array
from ennui.dispatch.backlog import Backlog, do_batch

TICK_SECONDS = 0.1
_HEAD_START_SECONDS = 0.002  # work that ends sooner is not worth a pool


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
        threading.Thread(target=guarded_work, daemon=True).start()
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
