"""joblib's backend for the processes that Ennui starts by itself."""

import concurrent.futures
import os
import threading
from collections.abc import Callable
from typing import Any

from joblib import ParallelBackendBase
from joblib.externals.loky import ProcessPoolExecutor

from ennui.dispatch.threads import failed_future, in_background
from ennui.limits import collect_garbage_rarely

_ONE_THREAD = dict.fromkeys(ParallelBackendBase.MAX_NUM_THREADS_VARS, "1")


class ProcessBackend(ParallelBackendBase):  # type: ignore[misc]
    """Submits batches to loky's processes, which start at the first of them.

    joblib's own backend has one pool for the whole program. A fit that resized it would deadlock
    with any other user, such as a second fit or the caller's own `joblib.Parallel`.
    """

    supports_retrieve_callback = True

    def __init__(self, count: int) -> None:
        super().__init__()
        self._count = count
        self._executor: Any = None
        self._is_closed = False
        self._lock = threading.Lock()

    def effective_n_jobs(self, n_jobs: int) -> int:
        return self._count

    def submit(self, func: Any, callback: Callable[[Any], None]) -> Any:
        future = self._submit(func)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Any) -> Any:
        return future.result()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        """Kill the processes. Any later batch starts new ones."""
        with self._lock:
            executor, self._executor = self._executor, None
        if executor:
            executor.shutdown(kill_workers=True)

    def close(self) -> None:
        """Kill the processes, and start no more."""
        self._is_closed = True
        self.abort_everything()

    def preload(self, value: Any) -> None:
        """Start the processes, and wait until they have unpickled a value."""
        for future in [self._submit(id, value) for _ in range(self._count)]:
            future.result()

    def _submit(self, *call: Any) -> Any:
        with self._lock:
            if self._is_closed:
                return failed_future(concurrent.futures.CancelledError())
            self._executor = self._executor or ProcessPoolExecutor(
                self._count, initializer=_set_up_worker, initargs=(os.getpid(),), env=_ONE_THREAD
            )
            try:
                return self._executor.submit(*call)
            except concurrent.futures.BrokenExecutor as error:
                return failed_future(error)


def _set_up_worker(parent_id: int) -> None:
    collect_garbage_rarely()
    _end_with_parent(parent_id)


def _end_with_parent(parent_id: int) -> None:
    """Make this worker process end if its parent is killed. It would otherwise wait forever."""
    import psutil

    waiting = in_background(lambda: psutil.Process(parent_id).wait())
    waiting.add_done_callback(lambda _: os._exit(1))
