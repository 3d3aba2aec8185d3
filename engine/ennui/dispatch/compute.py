"""Computing a batch, on whichever worker."""

import dataclasses
import threading
import time
from dataclasses import dataclass

import numpy as np

from ennui.arrays import Array
from ennui.declare.model import Model
from ennui.declare.output import EVENT_COUNT, Output
from ennui.dispatch.batch import Batch
from ennui.dispatch.call import Attempt
from ennui.errors import BadInput
from ennui.store.block import Block, event_rows, place, this_environment

PAUSE_SECONDS = 3.0
"""After so long a batch hands in the runs that it has, and gives the others back."""


@dataclass(frozen=True)
class Answer:
    rows: Array  # of the batch: those that are done
    block: Block | None
    failures: dict[int, str] = dataclasses.field(default_factory=dict)  # by row
    seconds: float = 0.0


def _gather(output: Output, rows: list[Array], results: list[dict[str, Array]]) -> Array:
    """`rows` has the places in the block of each call's runs."""
    pieces, count = [result[output.name] for result in results], sum(map(len, rows))
    if len(pieces) == 1:
        return pieces[0]
    if output.is_event:
        counts = _gather(EVENT_COUNT, rows, results)
        whole, starts = np.empty(counts.sum(), output.dtype), counts.cumsum() - counts
        for each, piece in zip(rows, pieces, strict=True):
            whole[event_rows(starts[each], counts[each])] = piece
        return whole
    longest = np.max([piece.shape for piece in pieces], axis=0)[1:]
    whole = np.full((count, *longest), output.fill or 0, output.dtype)
    for each, piece in zip(rows, pieces, strict=True):
        place(whole, each, piece)
    return whole


def _audit(first: Attempt) -> None:
    """The run with the most before it in one call must come out the same alone."""
    from ennui.declare.reads import NOT_REPEATABLE

    again, row = Attempt(first.model, first.batch, first.call, first.stop), first.longest.stop - 1
    again.compute(np.zeros(2, np.int64), slice(row, row + 1))
    for name, values in first.arrays.items():
        if len(values) and first.done[row] and again.done[row] and not first.stop[0]:
            scale = 1e-9 * np.abs(np.nan_to_num(values[row], posinf=0, neginf=0)).max(initial=0)
            if not np.allclose(values[row], again.arrays[name][row], 0, scale, equal_nan=True):
                raise BadInput(
                    f"the runs of {first.model.name} cannot be repeated: one gave another {name} "
                    f"when it was computed again. {NOT_REPEATABLE}"
                )


def compute(model: Model, batch: Batch, stop: Array) -> Answer | None:
    """None if it was stopped."""
    pause = np.zeros(2, np.int64)
    began = time.perf_counter()
    attempts = list[Attempt]()
    alarm = threading.Timer(PAUSE_SECONDS, pause.__setitem__, (0, 1))
    alarm.daemon = True
    if len(batch.ids) > 1:
        alarm.start()
    try:
        for call in batch.calls:
            if not (attempts and pause[0]):
                attempts.append(Attempt(model, batch, call, stop))
                attempts[-1].compute(pause)
    finally:
        alarm.cancel()
    seconds = time.perf_counter() - began
    failures = {int(a.call.rows[row]): why for a in attempts for row, why in a.failures.items()}
    attempts = [attempt for attempt in attempts if attempt.done.any()]
    if batch.audited and attempts:
        _audit(max(attempts, key=lambda each: each.longest.stop - each.longest.start))
    if stop[0]:
        return None
    if not attempts:
        return Answer(np.zeros(0, np.int64), None, failures, seconds)
    done, results = [a.call.rows[a.done] for a in attempts], [a.results() for a in attempts]
    rows = done[0] if len(done) == 1 else np.sort(np.concatenate(done))
    places = done if len(done) == 1 else [rows.searchsorted(each) for each in done]
    arrays = {output.name: _gather(output, places, results) for output in batch.stored}
    return Answer(
        rows,
        Block(batch.ids[rows], batch.seeds[rows], arrays, this_environment()),
        failures,
        seconds,
    )
