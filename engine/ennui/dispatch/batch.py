"""A batch: some tasks, with all that a worker anywhere needs to do them."""

import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from ennui.arrays import Array
from ennui.dispatch.threads import ends_within, in_background, result_of

PAUSE_SECONDS = 3.0
"""After so long a batch is asked to hand in the tasks that it has done, and give back the rest."""
_REMOTE_STOP_FLAGS: dict[str, Array] = {}  # in a worker process, by the token of a sender


class Product(Protocol):
    """What a step made of the tasks that it finished."""

    @property
    def numbers(self) -> Array: ...

    @property
    def nbytes(self) -> int: ...


Failures = dict[int, str]
"""Why each of some tasks failed, by its number."""
Step = Callable[[Array, Array, Failures], Product | None]
"""Does one or more tasks. It is called as `step(stop, pause, failures)`, and adds to `failures`.

Once `stop[0]` is set, it should return at once, and whatever came of it is discarded. Once
`pause[0]` is, it should return after the task that is under way. A kernel that pauses writes the
number of runs that it did to `pause[1]`."""


class Report(NamedTuple):
    """What a batch did. Those of its tasks that are in no product and did not fail are left."""

    numbers: Array
    products: list[Product]
    failures: Failures
    seconds: float


class Sender:
    """A batch's link to the process that sent it.

    In that process, a batch hands its report to `receive` on its own thread, so that all threads
    can save their products side by side. A pickled copy has no `receive`.
    """

    def __init__(self, receive: Callable[[Report], None]) -> None:
        self.receive: Callable[[Report], None] | None = receive
        self.stop = np.zeros(1, np.uint8)
        self.token = uuid.uuid4().hex

    def __getstate__(self) -> str:
        return self.token

    def __setstate__(self, token: str) -> None:
        self.receive = None
        self.stop = _remote_stop_flag(token)
        self.token = token


def _remote_stop_flag(token: str) -> Any:
    return _REMOTE_STOP_FLAGS.setdefault(token, np.zeros(1, np.uint8))


def stop_remote_batches(token: str) -> None:
    """Tell a sender's batches in this worker process to stop."""
    _remote_stop_flag(token)[0] = 1


@dataclass(frozen=True, eq=False)
class Batch:
    """Some tasks, and the steps that do them. joblib calls it on a worker."""

    numbers: Array
    steps: Sequence[Step]
    sender: Sender

    def __call__(self) -> Report | None:
        """Do the batch, and return its report unless the sender has already received it."""
        pause = np.zeros(2, np.int64)
        work = in_background(self._do_steps, self.sender.stop, pause)
        if not ends_within(work, PAUSE_SECONDS):
            pause[0] = 1
        report = result_of(work)
        if self.sender.receive is None:
            return report
        self.sender.receive(report)
        return None

    def _do_steps(self, stop: Array, pause: Array) -> Report:
        began = time.perf_counter()
        products = []
        failures: Failures = {}
        for step in self.steps:
            own_failures: Failures = {}
            try:
                product = step(stop, pause, own_failures)
            except Exception:
                if not stop[0]:
                    raise
            if stop[0]:  # a kernel may have returned early
                break
            if product:
                products.append(product)
            failures |= own_failures
            if pause[0]:
                break
        return Report(self.numbers, products, failures, time.perf_counter() - began)
