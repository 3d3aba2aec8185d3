"""Batches of a kernel that holds the GIL, as SciPy's optimisers do, on joblib's processes."""

import contextlib
import gc
import threading
import time
from typing import Any

import numpy as np
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from ennui.dispatch.backlog import Backlog
from ennui.dispatch.remote import Orders
from ennui.dispatch.threads import work_through

_WORTH_STARTING_SECONDS = 0.3
_POLL_SECONDS = 0.02
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_IDLE_SECONDS = 30
_POOLS: dict[int, Any] = {}
"""By their size, for the next fit. loky's shared pool is left to the user's joblib.Parallel."""


def _warm_up(module: str) -> None:
    gc.set_threshold(100_000)  # importing makes many objects, and little garbage
    __import__(module)
    gc.freeze()


class Processes:
    """They take a second to start. Until they have, a thread of this process does the work."""

    def __init__(self, workers: int) -> None:
        self._workers, self._began = workers, time.monotonic()
        self._greetings: list[Any] = []

    def _submit(self, *task: Any) -> Any:
        if self._workers in _POOLS:
            with contextlib.suppress(BrokenProcessPool):  # a worker died, so begin another pool
                return _POOLS[self._workers].submit(*task)
        pool = ProcessPoolExecutor(self._workers, timeout=_IDLE_SECONDS, env=_ONE_THREAD)
        _POOLS[self._workers] = pool
        return pool.submit(*task)

    def _ready(self, backlog: Backlog) -> bool:
        if not self._greetings and time.monotonic() - self._began > _WORTH_STARTING_SECONDS:
            module = type(backlog.study.model.kernel).__module__
            self._greetings = [self._submit(_warm_up, module) for _ in range(self._workers)]
        return any(greeting.done() for greeting in self._greetings)

    def run(self, backlog: Backlog) -> None:
        orders = Orders(backlog, self._submit)
        stop = np.zeros(1, np.uint8)
        errors = list[BaseException]()
        handed_over = threading.Event()

        def meanwhile() -> None:
            try:
                work_through(backlog, stop, lambda: not handed_over.is_set())
            except BaseException as error:
                errors.append(error)

        helper = threading.Thread(target=meanwhile, daemon=True)
        if self._ready(backlog):
            handed_over.set()
        helper.start()
        try:
            while not backlog.finished and not errors:
                if self._ready(backlog):
                    handed_over.set()
                # One batch waits in the queue, so that no process is idle between two.
                slots = self._workers - 1 if helper.is_alive() else self._workers + 1
                orders.step(slots * handed_over.is_set(), _POLL_SECONDS)
        finally:
            stop[0] = 1
            if orders.pending and (pool := _POOLS.pop(self._workers, None)):
                pool.shutdown(wait=False, kill_workers=True)
        if errors:
            raise errors[0]
