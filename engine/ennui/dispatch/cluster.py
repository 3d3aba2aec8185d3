"""Batches on a Dask cluster. Their runs come back over the network."""

import contextlib
import functools
import logging
import threading
import time
from collections.abc import Iterator

from distributed import Client

from ennui.dispatch.backlog import Backlog
from ennui.dispatch.remote import Orders, abandon
from ennui.errors import BadInput, RunFailed, note

_CONNECT_SECONDS = 10
_RECOUNT_SECONDS = 2.0
_LOST = "the connection to the Dask scheduler was lost."
_DASK_LOGGERS = "distributed", "distributed.client", "tornado", "tornado.application", "asyncio"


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


def _threads(client: Client) -> int:
    with contextlib.suppress(OSError, RuntimeError):
        if client.status == "running":
            return int(sum(client.nthreads().values()))
    raise RunFailed(_LOST)


def _free_workers(client: Client, orders: Orders) -> None:
    """Dask cannot end a task that has begun, so its kernel is told to stop."""

    def tell() -> None:
        with contextlib.suppress(Exception):
            client.run(abandon, orders.token, on_error="ignore")

    messenger = threading.Thread(target=tell, daemon=True)
    messenger.start()
    messenger.join(_RECOUNT_SECONDS)


def run_on_cluster(client: Client, backlog: Backlog) -> None:
    orders = Orders(backlog, functools.partial(client.submit, pure=False))
    counted = -_RECOUNT_SECONDS
    if not _threads(client):
        note("Waiting for the cluster's first worker.")
    try:
        while not backlog.finished:
            if time.monotonic() - counted > _RECOUNT_SECONDS or client.status != "running":
                backlog.workers, counted = max(1, _threads(client)), time.monotonic()
            try:
                orders.step(backlog.workers + 1)
            except Exception:
                _threads(client)  # a lost scheduler is the better explanation
                raise
    finally:
        if orders.pending and client.status == "running":
            _free_workers(client, orders)
