"""Working through backlogs on joblib's processes, which suits tasks that hold the GIL."""

import contextlib
import gc
import importlib
import time
from typing import Any

from ennui_kernels.compiler import is_compiling
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from ennui.dispatch.backlog import Backlog
from ennui.dispatch.remote import run_remotely
from ennui.dispatch.threads import run_on_threads

_WORTH_STARTING_SECONDS = 0.3
_IDLE_SECONDS = 30
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_POOLS: dict[int, Any] = {}
"""By their size, for the next use. loky's shared pool is left to the user's joblib.Parallel."""


def _import_on_worker(module: str) -> None:
    gc.set_threshold(100_000)  # importing makes many objects, and little garbage
    importlib.import_module(module)
    gc.freeze()


class Processes:
    """A pool of processes, each of which first imports `module`.

    They take a second to start, which is longer than much work does. So work begins on one thread
    of this process. If it lasts, the pool is started, and takes over once a process is ready.
    """

    def __init__(self, count: int, module: str) -> None:
        self._count = count
        self._module = module
        self._start_at = time.monotonic() + _WORTH_STARTING_SECONDS
        self._imports: list[Any] = []  # a future for each process

    def run(self, backlog: Backlog) -> None:
        if not self._are_ready():
            run_on_threads(backlog, 1, until=self._are_ready)
        run_remotely(backlog, self._submit, lambda: self._count, self._kill)

    def _are_ready(self) -> bool:
        """Tell whether a process can take work. Start them all, once that is worth it."""
        if is_compiling():  # each process would compile the same again
            self._start_at = time.monotonic() + _WORTH_STARTING_SECONDS
        if not self._imports and time.monotonic() > self._start_at:
            for _ in range(self._count):
                self._imports.append(self._submit(_import_on_worker, self._module))
        return any(future.done() for future in self._imports)

    def _submit(self, *call: Any) -> Any:
        if self._count in _POOLS:
            with contextlib.suppress(BrokenProcessPool):  # a worker died, so begin another pool
                return _POOLS[self._count].submit(*call)
        pool = ProcessPoolExecutor(self._count, timeout=_IDLE_SECONDS, env=_ONE_THREAD)
        _POOLS[self._count] = pool
        return pool.submit(*call)

    def _kill(self, token: str) -> None:
        if pool := _POOLS.pop(self._count, None):
            pool.shutdown(wait=False, kill_workers=True)
