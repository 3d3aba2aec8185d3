"""Batches in other processes, through any executor that gives futures."""

import functools
import pickle
import queue
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from ennui.arrays import Array
from ennui.declare.calling import describe_failure
from ennui.declare.model import Model
from ennui.dispatch.backlog import Backlog, Ticket
from ennui.dispatch.batch import Batch
from ennui.dispatch.compute import Answer, compute
from ennui.dispatch.threads import TICK_SECONDS
from ennui.errors import BadInput, RunFailed

_STOPS: dict[str, Array] = {}  # on a worker: each study's flag


@functools.lru_cache(maxsize=8)
def _unpickled(model: bytes) -> Model:
    loaded: Model = pickle.loads(model)
    return loaded


def fulfil(model: bytes, batch: Batch, token: str) -> Answer | Exception | None:
    """Runs on a worker."""
    try:
        return compute(_unpickled(model), batch, _STOPS.setdefault(token, np.zeros(1, np.uint8)))
    except BadInput as error:
        return error
    except Exception as error:
        return RunFailed(describe_failure(error))


def abandon(token: str) -> None:
    """Runs on a worker."""
    _STOPS.setdefault(token, np.zeros(1, np.uint8))[0] = 1


class Orders:
    """The batches that are with the workers."""

    def __init__(self, backlog: Backlog, submit: Callable[..., Any]) -> None:
        self.backlog = backlog
        self._submit = submit
        self.token = uuid.uuid4().hex
        self.pending: dict[Any, Ticket] = {}
        self._model = pickle.dumps(backlog.study.model)
        self._ended: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def step(self, slots: int, timeout: float = TICK_SECONDS) -> None:
        """Keep so many batches under way, and take in one that has ended, if any does in time."""
        backlog = self.backlog
        while len(self.pending) < slots and (ticket := backlog.take()):
            future = self._submit(fulfil, self._model, backlog.batch(ticket), self.token)
            self.pending[future] = ticket
            future.add_done_callback(self._ended.put)
        try:
            future = self._ended.get(timeout=timeout)
        except queue.Empty:
            backlog.tell_progress()
            return
        ticket = self.pending.pop(future)
        try:
            answer = future.result()
        except Exception as error:
            backlog.lose(ticket, f"{type(error).__name__}: {error}")
            return
        if isinstance(answer, Exception):
            raise answer
        backlog.finish(ticket, answer)
