"""Working through a backlog on a Dask cluster. The products come back over the network."""

import contextlib
import functools
import logging
import math
import threading
import time
from collections.abc import Iterator

from distributed import Client

from ennui.dispatch.backlog import Backlog
from ennui.dispatch.remote import run_remotely, stop_batches
from ennui.errors import BadInput, RunFailed, note

_CONNECT_SECONDS = 10
_RECOUNT_SECONDS = 2.0
_PARTING_SECONDS = 2.0
_DASK_LOGGERS = "distributed", "distributed.client", "tornado", "tornado.application", "asyncio"


@contextlib.contextmanager
def connected(address: str) -> Iterator[Client]:
    """Connect to a scheduler."""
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


def _count_threads(client: Client) -> int:
    """Ask the scheduler how many threads its workers have. It is an error if it is gone."""
    with contextlib.suppress(OSError, RuntimeError):
        if client.status == "running":
            return int(sum(client.nthreads().values()))
    raise RunFailed("the connection to the Dask scheduler was lost.")


def _free_workers(client: Client, token: str) -> None:
    """Tell batches that have begun to give up, since Dask cannot end them."""

    def tell() -> None:
        with contextlib.suppress(Exception):
            client.run(stop_batches, token, on_error="ignore")

    if client.status == "running":
        messenger = threading.Thread(target=tell, daemon=True)  # a worker may never answer
        messenger.start()
        messenger.join(_PARTING_SECONDS)


def run_on_cluster(backlog: Backlog, client: Client) -> None:
    """Work through a backlog on however many workers the cluster has from moment to moment."""
    counted_at = -math.inf

    def count_workers() -> int:
        nonlocal counted_at
        if time.monotonic() - counted_at < _RECOUNT_SECONDS and client.status == "running":
            return backlog.workers
        counted_at = time.monotonic()
        return max(1, _count_threads(client))

    if not _count_threads(client):
        note("Waiting for the cluster's first worker.")
    submit = functools.partial(client.submit, pure=False)
    try:
        run_remotely(backlog, submit, count_workers, functools.partial(_free_workers, client))
    except Exception:
        _count_threads(client)  # a lost scheduler is the better explanation
        raise
