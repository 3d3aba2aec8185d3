"""Batches on a Dask cluster, through joblib. Parts come back over the network."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np
from distributed import Client
from joblib._dask import DaskDistributedBackend

from ennui.dispatch.backlog import Backlog, Ticket
from ennui.dispatch.batch import Batch, compute, make_batch
from ennui.dispatch.threads import describe_failure
from ennui.errors import BadInput, RunFailed
from ennui.models import find_model
from ennui.models.declaration import Array
from ennui.models.own import load_source
from ennui.store.block import Block

_CONNECT_SECONDS = 10
_RECOUNT_SECONDS = 2.0
_LOST = "the connection to the Dask scheduler was lost."
_DASK_LOGGERS = "distributed", "distributed.client", "tornado", "tornado.application", "asyncio"


@dataclass(frozen=True)
class _Order:
    ticket: Ticket
    batch: Batch
    model: str
    revision: int | str
    source: str


@dataclass(frozen=True)
class _Reply:
    ticket: Ticket
    outcome: Block | BadInput | str | None
    seconds: float = 0.0


def _fulfil(order: _Order) -> _Reply:
    """Runs on a worker."""
    began = time.perf_counter()
    try:
        model = load_source(order.source, order.model) if order.source else find_model(order.model)
        if model.revision != order.revision:
            raise RunFailed(
                f"a worker has revision {model.revision} of the model, not {order.revision}"
            )
        block = compute(model, order.batch, np.zeros(1, np.uint8))
    except Exception as error:
        return _Reply(
            order.ticket, error if isinstance(error, BadInput) else describe_failure(error)
        )
    return _Reply(order.ticket, block, time.perf_counter() - began)


class _Backend(DaskDistributedBackend):  # type: ignore[misc]
    """joblib's backend waits for ever if Dask gives a task up, or goes away. This one does not."""

    def __init__(self, client: Client) -> None:
        super().__init__(client=client)
        self.unanswered: dict[int, Callable[[Any], None]] = {}

    def effective_n_jobs(self, n_jobs: int) -> int:
        return n_jobs

    def submit(self, calls: Any, callback: Callable[[Any], None]) -> Any:
        ((_, (order,), _),) = calls.items

        def answer(result: Any) -> None:
            if self.unanswered.pop(id(answer), None):
                cause = getattr(result, "exc", result)  # joblib wraps an error with its traceback
                done = isinstance(result, list)
                callback(result if done else [_Reply(order.ticket, describe_failure(cause))])

        self.unanswered[id(answer)] = answer
        future = super().submit(calls, callback=lambda result: None)
        future.add_done_callback(lambda ended: answer(ended.exception() or ended.result()))
        return future


@contextlib.contextmanager
def connected(address: str) -> Iterator[Client]:
    with contextlib.ExitStack() as stack:
        # They would print a traceback for each failure that is reported here in a sentence.
        for logger in map(logging.getLogger, _DASK_LOGGERS):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        try:
            client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise BadInput(f"no Dask scheduler answers at {address}: {error}") from None
        try:
            yield client
        finally:
            with contextlib.suppress(OSError):
                client.close(timeout=0.3)


def _threads(client: Client) -> int | None:
    """The cluster's threads, or None if its scheduler is gone."""
    with contextlib.suppress(OSError, RuntimeError):
        if client.status == "running":
            return int(sum(client.nthreads().values()))
    return None


@contextlib.contextmanager
def _watching(backend: _Backend, workers: int) -> Iterator[threading.Event]:
    """Gives an event that is set once the cluster has grown or gone."""
    changed, over = threading.Event(), threading.Event()

    def watch() -> None:
        while not over.wait(_RECOUNT_SECONDS):
            threads = _threads(backend.client)
            if threads is None or threads > workers:
                changed.set()
            for answer in list(backend.unanswered.values()) if threads is None else ():
                answer(RunFailed(_LOST))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield changed
    finally:
        over.set()


def _round(client: Client, backlog: Backlog, keep: Callable[[Array, Block], None]) -> None:
    """Hand out batches until the cluster changes, or until replies pile up unwritten.

    joblib sends a new task for each that ends, whether or not its reply has been consumed, and
    it asks for that task on Dask's event loop, where waiting would stall everything.
    """
    model, slots, backend = backlog.job.model, backlog.workers + 1, _Backend(client)
    sent = consumed = 0

    def orders() -> Iterator[Any]:
        nonlocal sent
        while client.status == "running" and not changed.is_set() and sent - consumed < 4 * slots:
            if not (ticket := backlog.take()):
                return
            sent += 1
            batch = make_batch(backlog.job, ticket.numbers)
            order = _Order(ticket, batch, model.name, model.revision, model.source)
            yield joblib.delayed(_fulfil)(order)

    parallel = joblib.Parallel(
        slots, backend, "generator_unordered", batch_size=1, pre_dispatch=slots
    )
    with _watching(backend, backlog.workers) as changed:
        for reply in parallel(orders()):
            if isinstance(reply.outcome, BadInput):
                raise reply.outcome
            if isinstance(reply.outcome, Block):
                keep(reply.ticket.numbers, reply.outcome)
                backlog.finish(reply.ticket, reply.seconds, reply.outcome.size)
            else:
                backlog.fail(reply.ticket, str(reply.outcome))
            consumed += 1


def run_on_cluster(client: Client, backlog: Backlog, keep: Callable[[Array, Block], None]) -> None:
    while not backlog.empty:
        threads = _threads(client)
        if threads is None:
            raise RunFailed(_LOST)
        if not threads:
            logging.getLogger("ennui").warning("Waiting for the cluster's first worker.")
        backlog.workers = max(1, threads)
        _round(client, backlog, keep)
    backlog.raise_failures()
