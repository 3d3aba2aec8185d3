"""Working through a backlog in other processes, through any executor that gives futures."""

import pickle
import queue
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from ennui.arrays import Array
from ennui.dispatch.backlog import Backlog, do_batch
from ennui.dispatch.threads import TICK_SECONDS
from ennui.errors import BadInput, RunFailed

_STOP_FLAGS: dict[str, Array] = {}  # on a worker, by the token of a backlog


def _stop_flag(token: str) -> Array:
    return _STOP_FLAGS.setdefault(token, np.zeros(1, np.uint8))


def stop_batches(token: str) -> None:
    """On a worker: tell a backlog's batches to give up."""
    _stop_flag(token)[0] = 1


def _do_pickled_batch(pickled: bytes, size: int, token: str) -> Any:
    """On a worker: do a batch. An error is returned, to tell it from the loss of the worker."""
    try:
        return do_batch(pickle.loads(pickled), size, _stop_flag(token))
    except (BadInput, RunFailed) as error:
        return error
    except Exception as error:
        return RunFailed(f"{type(error).__name__}: {error}")


def run_remotely(
    backlog: Backlog,
    submit: Callable[..., Any],
    count_workers: Callable[[], int],
    abandon: Callable[[str], None],
) -> None:
    """Keep the workers supplied with batches until the backlog is finished.

    If it ends early, `abandon` is called with the token of the batches that are under way.
    """
    token = uuid.uuid4().hex
    under_way: dict[Any, Array] = {}  # the numbers of each future's tasks
    ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
    try:
        while not backlog.is_finished:
            backlog.workers = count_workers()
            # One more batch waits in the queue, so that no worker is idle between two.
            while len(under_way) <= backlog.workers and (numbers := backlog.take()) is not None:
                pickled = pickle.dumps(backlog.make_batch(numbers))
                future = submit(_do_pickled_batch, pickled, len(numbers), token)
                under_way[future] = numbers
                future.add_done_callback(ended.put)
            try:
                future = ended.get(timeout=TICK_SECONDS)
            except queue.Empty:
                backlog.tell_progress()
                continue
            _take_in(future, under_way.pop(future), backlog)
    finally:
        if under_way:
            abandon(token)


def _take_in(future: Any, numbers: Array, backlog: Backlog) -> None:
    try:
        returned = future.result()
    except Exception as error:
        backlog.lose(numbers, f"{type(error).__name__}: {error}")
        return
    if isinstance(returned, Exception):
        raise returned
    backlog.finish(numbers, *returned)
