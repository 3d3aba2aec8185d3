"""Batches on this machine's cores. Kernels release the GIL, so threads are enough."""

import time
from collections.abc import Callable
from typing import Any

import joblib
import numpy as np

from ennui import limits
from ennui.dispatch.backlog import Backlog
from ennui.dispatch.batch import compute, make_batch
from ennui.errors import BadInput, RunFailed
from ennui.models.declaration import Array, Parameter
from ennui.store.block import Block
from ennui.study.job import Job
from ennui.study.values import checked_value

_WORKERS = Parameter("workers", 1, ge=1, le=limits.WORKERS)


def worker_count(job: Job, asked: int | None) -> int:
    """By default the cores that this process may use, or as many as memory has room for."""
    if asked is not None:
        return int(checked_value(_WORKERS, asked))
    return int(max(1, min(joblib.cpu_count(), limits.physical_memory() // (2 * job.memory + 1))))


def describe_failure(error: BaseException) -> str:
    return str(error) if isinstance(error, RunFailed) else f"{type(error).__name__}: {error}"


def on_threads(task: Callable[[Array], Any], count: int) -> list[Any]:
    """Call `task(stop)` on `count` threads. This one only waits, so it hears signals at once."""
    stop = np.zeros(1, np.uint8)
    # Asked for one job, joblib would run it in this thread.
    parallel = joblib.Parallel(n_jobs=max(2, count), backend="threading", batch_size=1)
    try:
        return list(parallel(joblib.delayed(task)(stop) for _ in range(count)))
    finally:
        stop[0] = 1


def run_on_threads(backlog: Backlog, keep: Callable[[Array, Block], None]) -> None:
    """A worker keeps one batch before it takes another, which bounds the work in flight."""

    def work_through(stop: Array) -> None:
        while not stop[0] and (ticket := backlog.take()):
            began = time.perf_counter()
            try:
                block = compute(backlog.job.model, make_batch(backlog.job, ticket.numbers), stop)
            except BadInput:
                raise
            except Exception as error:
                backlog.fail(ticket, describe_failure(error))
                continue
            if block:
                seconds = time.perf_counter() - began
                keep(ticket.numbers, block)
                backlog.finish(ticket, seconds, block.size)
            del block

    on_threads(work_through, min(backlog.workers, max(1, backlog.total)))
    backlog.raise_failures()
