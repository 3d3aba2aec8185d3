"""joblib's backend for a Dask cluster. The products come back over the network."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from typing import Any

from distributed import Client, KilledWorker
from joblib import ParallelBackendBase

from ennui.dispatch.batch import stop_remote_batches
from ennui.dispatch.threads import ends_within, failed_future, in_background
from ennui.errors import BadInput, RunFailed, note

_CONNECT_SECONDS = 10
_PARTING_SECONDS = 2.0
_FEWEST_JOBS = 32
_DASK_LOGGERS = "distributed", "distributed.client", "tornado", "tornado.application", "asyncio"


class _DaskBackend(ParallelBackendBase):  # type: ignore[misc]
    """Submits batches to a Dask client.

    It stands in for joblib's own Dask backend, which waits forever for a task that has killed its
    workers, and which runs everything in this process while the cluster has a single thread.
    """

    supports_retrieve_callback = True

    def __init__(self, client: Client, submit_options: dict[str, Any]) -> None:
        super().__init__()
        self._client = client
        self._submit_options = {"pure": False} | submit_options
        self._futures: set[Any] = set()
        self._token = ""

    def count_threads(self) -> int:
        """Ask the scheduler how many threads its workers have. It is an error if it is gone."""
        with contextlib.suppress(OSError, RuntimeError):
            if self._client.status == "running":
                return int(sum(self._client.nthreads().values()))
        raise RunFailed("the connection to the Dask scheduler was lost.")

    def effective_n_jobs(self, n_jobs: int) -> int:
        """Allow for more workers than there are, so that those who join find batches waiting."""
        return max(_FEWEST_JOBS, 2 * self.count_threads())

    def submit(self, func: Any, callback: Callable[[Any], None]) -> Any:
        batch, _, _ = func.items[0]
        self._token = batch.sender.token
        try:
            future = self._client.submit(func, **self._submit_options)
        except Exception as error:
            future = failed_future(error)
        self._futures.add(future)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Any) -> Any:
        self._futures.discard(future)
        try:
            return future.result()
        except KilledWorker as error:
            raise BrokenExecutor(f"KilledWorker: {error}") from error
        except (BadInput, RunFailed):
            raise
        except Exception as error:
            self.count_threads()  # a lost scheduler is the better explanation
            raise RunFailed(f"on the cluster: {type(error).__name__}: {error}") from error

    def abort_everything(self, ensure_ready: bool = True) -> None:
        """Cancel the batches that wait, and stop those that have begun, which Dask cannot end."""
        futures = list(self._futures)
        self._futures.clear()

        def tell_workers() -> None:
            self._client.run(stop_remote_batches, self._token, on_error="ignore")
            self._client.cancel(futures)

        if self._client.status == "running":
            ends_within(in_background(tell_workers), _PARTING_SECONDS)  # one may never answer


@contextlib.contextmanager
def dask_backend(scheduler: Any) -> Iterator[Any]:
    """Make a backend from a scheduler's address, or from the one that joblib is set to use."""
    with contextlib.ExitStack() as stack:
        if isinstance(scheduler, str):
            backend = _DaskBackend(stack.enter_context(_connected(scheduler)), {})
        else:
            backend = _DaskBackend(scheduler.client, scheduler.submit_kwargs)
        if not backend.count_threads():
            note("Waiting for the cluster's first worker.")
        yield backend


@contextlib.contextmanager
def _connected(address: str) -> Iterator[Client]:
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
