"""Giving batches to joblib, which runs them on threads, on processes or on a cluster."""

import contextlib
import multiprocessing
import threading
import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from typing import Any, Self

import joblib
from ennui_kernels.compiler import wait_for_compiler
from joblib.parallel import SequentialBackend, get_active_backend

from ennui import limits
from ennui.dispatch.backlog import Backlog, Tasks
from ennui.dispatch.batch import Sender
from ennui.dispatch.processes import ProcessBackend
from ennui.dispatch.threads import TICK_SECONDS, in_background
from ennui.errors import BadInput, note

_HANDOVER_SECONDS = 0.0002  # for a thread that has finished to tell joblib so
_RECOUNT_SECONDS = 2.0
_WORTH_PROCESSES_SECONDS = 1.0


def default_worker_count(task_count: int, task_memory: float) -> int:
    """Count the workers that `joblib.parallel_config` asks for, or else that there is room for."""
    _, configured = get_active_backend()
    if configured is not None:
        return int(configured if configured > 0 else max(1, limits.cores() + 1 + configured))
    if task_count == 1:
        return 1
    by_memory = limits.memory() // (2 * task_memory + 1)
    return int(max(1, min(limits.cores(), by_memory)))


class Workers:
    """A context in which tasks can be run: on `count` threads, unless something else is asked for.

    That is the Dask scheduler at an address, or the backend of `joblib.parallel_config`. Tasks that
    hold the GIL get processes in place of threads, by giving `preload`: the functions and models
    that a process must load before it can do them.
    """

    def __init__(self, count: int, scheduler: str | None = None, preload: Any = None) -> None:
        self.count = count
        self._scheduler = scheduler
        self._preload = preload
        self._backend: Any = None
        self._backlog: Backlog | None = None
        self._sender: Sender | None = None
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        self._backend, _ = get_active_backend(prefer="threads")
        # joblib makes a default backend anew at each call, and keeps one that the user chose.
        is_configured = self._backend is get_active_backend(prefer="threads")[0]
        # A child of `multiprocessing` is one of several workers already, and may be a daemon.
        may_start_processes = self.count > 1 and multiprocessing.parent_process() is None
        if self._scheduler or type(self._backend).__name__ == "DaskDistributedBackend":
            try:
                from ennui.dispatch.cluster import dask_backend
            except ImportError:
                advice = 'In Ennui\'s folder: pip install ".[cluster]"'
                raise BadInput(f"--scheduler needs Dask. {advice}") from None
            connecting = dask_backend(self._scheduler or self._backend)
            self._backend = self._cleanup.enter_context(connecting)
        elif self._preload and may_start_processes and not is_configured:
            threads, self._backend = self._backend, SequentialBackend()
            processes = ProcessBackend(self.count)
            is_over = threading.Event()
            self._cleanup.callback(processes.close)
            self._cleanup.callback(is_over.set)
            in_background(self._spread_if_it_lasts, processes, threads, is_over)
        return self

    def __exit__(self, *error: Any) -> None:
        self._cleanup.__exit__(*error)

    def _spread_if_it_lasts(
        self, processes: ProcessBackend, threads: Any, is_over: threading.Event
    ) -> None:
        """Start processes if the work lasts, and move it from this process once they are ready.

        They take a second to start, which is longer than much work does.
        """
        spent = 0.0
        while not is_over.wait(TICK_SECONDS):
            wait_for_compiler()  # or each process would compile the same code again
            spent += TICK_SECONDS
            foreseen = self._backlog.seconds_waiting if self._backlog else 0
            if max(spent, foreseen) > _WORTH_PROCESSES_SECONDS:
                break
        try:
            processes.preload(self._preload)
            self._backend = processes
        except Exception:
            if is_over.is_set():
                return
            note("Another process cannot load the model, so the work is done on threads.")
            self._backend = threads
        if self._sender:
            self._sender.stop[0] = 1

    def run(self, tasks: Tasks) -> None:
        """Do all tasks, and then raise RunFailed if any of them failed.

        One call of joblib usually does them all. Another follows if a worker died, if a batch gave
        tasks back late, or if products came faster than they could be saved.
        """
        self._backlog = backlog = Backlog(tasks)
        while not backlog.finished.is_set():
            self._sender = sender = Sender(backlog.receive)
            try:
                self._call_joblib(backlog, sender)
            except BrokenExecutor as error:
                note("A worker died. The work that was under way is being done again.")
                backlog.take_back_lost(f"its worker died. {str(error).splitlines()[0]}")
            finally:
                sender.stop[0] = 1
        backlog.raise_failures()

    def _call_joblib(self, backlog: Backlog, sender: Sender) -> None:
        backend = self._backend
        count = backend.effective_n_jobs(self.count)
        # For each worker, joblib reads up to two batches ahead, and a few more may be finished but
        # not yet saved. The limit keeps a slow disk from filling the memory with them.
        most_under_way = 6 * count
        return_as = "generator_unordered" if backend.supports_return_generator else "list"
        batches = backlog.batches(sender, count, most_under_way)
        # Without `max_nbytes`, large arrays would arrive read-only, and Numba would compile again.
        parallel = joblib.Parallel(
            count, backend, return_as, batch_size=1, pre_dispatch=count + 1, max_nbytes=None
        )
        reports = parallel((batch, (), {}) for batch in batches)

        counted_at = time.monotonic()
        with _aborting_on_error(reports):
            # joblib looks for results every 10 ms, which is longer than a small study takes.
            if getattr(backend, "uses_threads", False) and count > 1:
                backlog.finished.wait(TICK_SECONDS)
                time.sleep(_HANDOVER_SECONDS)
            for report in reports:
                if report:
                    backlog.receive(report)
                if time.monotonic() - counted_at > _RECOUNT_SECONDS:
                    counted_at = time.monotonic()
                    if backend.effective_n_jobs(self.count) > 2 * count:  # a cluster has grown
                        sender.stop[0] = 1


@contextlib.contextmanager
def _aborting_on_error(reports: Any) -> Iterator[None]:
    """Pass an error on to joblib's generator, which then ends the batches that are under way."""
    try:
        yield
    except BaseException as error:
        if hasattr(reports, "throw"):
            reports.throw(error)
        raise
