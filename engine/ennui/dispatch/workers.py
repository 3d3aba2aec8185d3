"""Choosing the workers: how many, and whether they are threads, processes or a cluster's."""

import contextlib
import functools
from collections.abc import Callable, Iterator

from ennui import limits
from ennui.dispatch.backlog import Backlog
from ennui.dispatch.threads import run_on_threads
from ennui.errors import BadInput

Workers = Callable[[Backlog], None]
"""Does all tasks of a backlog, and then raises RunFailed if any of them failed."""


def default_worker_count(task_count: int, task_memory: float) -> int:
    """Count the cores that this process may use, or the workers that its memory has room for."""
    if task_count == 1:
        return 1
    by_memory = limits.memory() // (2 * task_memory + 1)
    return int(max(1, min(limits.cores(), by_memory)))


@contextlib.contextmanager
def start_workers(
    count: int, scheduler: str | None = None, process_module: str | None = None
) -> Iterator[Workers]:
    """Provide `count` threads, or the workers of the Dask scheduler at an address.

    Tasks that hold the GIL name the module of their code, and get processes in place of threads.
    """
    with contextlib.ExitStack() as stack:
        run: Workers = functools.partial(run_on_threads, count=count)
        if scheduler is not None:
            try:
                from ennui.dispatch.cluster import connected, run_on_cluster
            except ImportError:
                advice = 'In Ennui\'s folder: pip install ".[cluster]"'
                raise BadInput(f"--scheduler needs Dask. {advice}") from None
            client = stack.enter_context(connected(scheduler))
            run = functools.partial(run_on_cluster, client=client)
        elif process_module and count > 1:
            from ennui.dispatch.processes import Processes

            run = Processes(count, process_module).run

        def work_through(backlog: Backlog) -> None:
            if backlog.total:
                run(backlog)
            backlog.raise_failures()

        yield work_through
