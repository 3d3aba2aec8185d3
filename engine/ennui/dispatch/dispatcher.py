"""Where a study's runs are computed."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import joblib

from ennui import limits
from ennui.arrays import Array
from ennui.declare.parameter import Parameter, checked_value
from ennui.dispatch.backlog import Backlog, Keep
from ennui.dispatch.progress import Progress
from ennui.dispatch.threads import run_on_threads
from ennui.errors import BadInput
from ennui.study.study import Study

_WORKERS = Parameter("workers", 1, ge=1, le=limits.WORKERS)


def worker_count(study: Study, asked: int | None) -> int:
    """By default the cores that this process may use, or as many as memory has room for."""
    need, room = study.run_memory, limits.memory()
    if need > room:
        raise BadInput(
            f"one run needs {limits.in_bytes(need)} of memory, and this process may use "
            f"{limits.in_bytes(room)}. Ask for more, or make the run smaller."
        )
    if asked is not None:
        return int(checked_value(_WORKERS, asked))
    cores = joblib.cpu_count() if study.design.run_count > 1 else 1
    return int(max(1, min(cores, room // (2 * need + 1))))


@dataclass(frozen=True)
class Dispatcher:
    workers: int
    progress: Progress
    runner: Callable[[Backlog], None] = run_on_threads

    def compute(self, study: Study, wanted: Array, keep: Keep) -> None:
        backlog = Backlog(study, wanted, self.workers, keep, self.progress)
        if backlog.total:
            self.runner(backlog)
        backlog.raise_failures()


@contextlib.contextmanager
def dispatching(
    study: Study, workers: int | None, scheduler: str | None, progress: Progress
) -> Iterator[Dispatcher]:
    count = worker_count(study, workers)
    if scheduler is not None:
        try:
            from ennui.dispatch.cluster import connected, run_on_cluster
        except ImportError:
            raise BadInput(
                '--scheduler needs Dask. In Ennui\'s folder: pip install ".[cluster]"'
            ) from None
        with connected(scheduler) as client:
            yield Dispatcher(count, progress, functools.partial(run_on_cluster, client))
    elif count > 1 and getattr(study.model.kernel, "wants_processes", False):
        from ennui.dispatch.processes import Processes

        yield Dispatcher(count, progress, Processes(count).run)
    else:
        yield Dispatcher(count, progress)
