"""Batches on a Dask cluster, through joblib. Parts come back over the network."""

import contextlib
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
_RECOUNT_SECONDS = 5.0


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
    """joblib's backend waits for ever on a task that Dask gives up. This one reports it."""

    def effective_n_jobs(self, n_jobs: int) -> int:
        return n_jobs

    def submit(self, calls: Any, callback: Callable[[Any], None]) -> Any:
        ((_, (order,), _),) = calls.items

        def report(future: Any) -> None:
            result = future.exception() or future.result()
            cause = getattr(result, "exc", result)  # joblib wraps an error with its traceback
            callback(
                result
                if isinstance(result, list)
                else [_Reply(order.ticket, describe_failure(cause))]
            )

        future = super().submit(calls, callback=lambda result: None)
        future.add_done_callback(report)
        return future


@contextlib.contextmanager
def connected(address: str) -> Iterator[Client]:
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BadInput(f"no Dask scheduler answers at {address}: {error}") from None
    try:
        yield client
    finally:
        with contextlib.suppress(OSError):
            client.close(timeout=0.3)


def _threads(client: Client) -> int:
    if client.status != "running":
        raise RunFailed("the connection to the Dask scheduler was lost.")
    return int(sum(client.nthreads().values()))


def _round(client: Client, backlog: Backlog, keep: Callable[[Array, Block], None]) -> None:
    """Hand out batches until the cluster grows, or until replies pile up unwritten.

    joblib sends a new task for each that ends, whether or not its reply has been consumed, and
    it asks for that task on Dask's event loop, where waiting would stall everything.
    """
    model, slots = backlog.job.model, backlog.workers + 1
    sent, consumed, counted, grown = 0, 0, time.monotonic(), False

    def orders() -> Iterator[Any]:
        nonlocal sent
        while client.status == "running" and not grown and sent - consumed < 4 * slots:
            if not (ticket := backlog.take()):
                return
            sent += 1
            batch = make_batch(backlog.job, ticket.numbers)
            yield joblib.delayed(_fulfil)(
                _Order(ticket, batch, model.name, model.revision, model.source)
            )

    parallel = joblib.Parallel(
        slots, _Backend(client=client), "generator_unordered", batch_size=1, pre_dispatch=slots
    )
    for reply in parallel(orders()):
        if isinstance(reply.outcome, BadInput):
            raise reply.outcome
        if isinstance(reply.outcome, Block):
            keep(reply.ticket.numbers, reply.outcome)
            backlog.finish(reply.ticket, reply.seconds, reply.outcome.size)
        else:
            backlog.fail(reply.ticket, str(reply.outcome))
        consumed += 1
        if client.status != "running" or time.monotonic() - counted > _RECOUNT_SECONDS:
            counted, grown = time.monotonic(), _threads(client) > backlog.workers


def run_on_cluster(client: Client, backlog: Backlog, keep: Callable[[Array, Block], None]) -> None:
    while not backlog.empty:
        backlog.workers = max(1, _threads(client))
        _round(client, backlog, keep)
    backlog.raise_failures()
