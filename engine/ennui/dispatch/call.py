"""Calling a kernel on some runs: a slice at a time, so that neither a slow run nor one that raises
costs the others."""

import math
import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ennui.arrays import Array
from ennui.declare.calling import call_kernel, describe_failure
from ennui.declare.model import Model
from ennui.declare.output import EVENT_COUNT, STATUS, Output
from ennui.dispatch.batch import Batch, Call
from ennui.errors import BadInput

_SLICE_SECONDS = 0.25
_LONGEST_SLICE, _GROWTH = 256, 4
_FEW_SEEDS = 64
_ALIGNMENT = 64
_Layouts = dict[str, tuple[tuple[int, ...], np.dtype[Any]]]


def widened(dtype: str) -> str:
    """The type that a kernel fills, so that a number too large for its output can be seen."""
    return dtype if dtype == "float64" else "int64"


def narrowed(model: Model, output: Output, values: Array, flagged: Array) -> Array:
    if output.dtype != "float64" and values.size:
        most = min(np.iinfo(output.dtype).max, 2**53)
        least = 1 - most if output.fill is None else output.fill + 1
        faulty = (values < least) | (values > most)
        faulty[flagged if output.fill is not None else []] = False
        if faulty.any():
            raise BadInput(
                f"the kernel of {model.name} gave {output.name} a value that does not fit its "
                f"type, {output.dtype}, which holds {least} to {most}. Declare a wider dtype."
            )
    return np.asarray(values, output.dtype)


def _zeros(layouts: _Layouts) -> dict[str, Array]:
    """In one allocation, which the next batch reuses. Many are each faulted in anew."""
    starts, end = [], 0
    for shape, kind in layouts.values():
        starts.append(end)
        end += -(-math.prod(shape) * kind.itemsize // _ALIGNMENT) * _ALIGNMENT
    memory = np.zeros(end, np.uint8)
    return {
        name: np.ndarray(shape, kind, memory, start)
        for (name, (shape, kind)), start in zip(layouts.items(), starts, strict=True)
    }


class Attempt:
    """One call's outputs, as far as they are computed."""

    def __init__(self, model: Model, batch: Batch, call: Call, stop: Array) -> None:
        self.model, self.batch, self.call, self.stop = model, batch, call, stop
        count, stored = len(call.rows), {output.name for output in batch.stored}
        wanted = stored | {output.name for output in batch.computed}
        layouts: tuple[_Layouts, _Layouts] = {}, {}  # apart, so that what is not stored is freed
        for o in (STATUS, EVENT_COUNT, *model.all_outputs):
            if not o.is_event:
                shape = count * (o.name in wanted), *(call.sizes[dim] for dim in o.dims)
                kind = widened(o.dtype) if model.has_own_kernel else o.dtype
                layouts[o.name in stored][o.name] = shape, np.dtype(kind)
        self.arrays = _zeros(layouts[0]) | _zeros(layouts[1])
        self.events: list[dict[str, Array]] = []
        self.done = np.zeros(count, bool)
        self.failures: dict[int, str] = {}
        self.longest = slice(0, 0)  # the most runs that the kernel did at once

    def _slices(self, pause: Array) -> Iterator[slice]:
        """A kernel that takes `pause` gets all. Any other begins each condition with one run."""
        cells, first, length = self.call.cells, 0, 1
        if "pause" in self.model.arguments and not self.model.has_own_kernel:
            yield slice(0, len(cells))
            return
        changes = np.append(np.flatnonzero(np.diff(cells)) + 1, len(cells))
        many = len(cells) >= _FEW_SEEDS * len(changes)
        while first < len(cells) and not (first and pause[0]) and not self.stop[0]:
            bound = int(changes[changes.searchsorted(first, "right")]) if many else len(cells)
            end, began = min(first + max(length, self.model.lanes), bound), time.perf_counter()
            yield slice(first, end)
            room = _SLICE_SECONDS / max(time.perf_counter() - began, 1e-9)
            length = max(
                1,
                int(
                    min((end - first) * min(_GROWTH, room), _LONGEST_SLICE if many else _FEW_SEEDS)
                ),
            )
            first, length = end, 1 if end == bound else length

    def _try(self, rows: slice, pause: Array) -> None:
        given = self.call.shared | {"stop": self.stop, "pause": pause}
        given |= {name: each[rows] for name, each in (self.call.by_run | self.arrays).items()}
        pause[1] = 0
        try:
            returned = call_kernel(
                self.model, self.model.kernel, {n: given[n] for n in self.model.arguments}
            )
        except BadInput:
            raise
        except Exception as error:
            self._split(rows, pause, describe_failure(error))
            return
        returned = dict(returned) if isinstance(returned, Mapping) else {}
        for name in returned.keys() & self.arrays.keys():
            values = returned.pop(name)
            given[name][:] = values[: len(given[name])]
        self.events.append(returned)
        self.done[rows.start : rows.start + pause[1] if pause[1] else rows.stop] = True
        self.longest = max(self.longest, rows, key=lambda each: each.stop - each.start)

    def _split(self, rows: slice, pause: Array, reason: str) -> None:
        for array in self.arrays.values():
            array[rows] = 0
        if rows.stop - rows.start == 1:
            self.failures[rows.start] = reason
            return
        middle = (rows.start + rows.stop) // 2
        for half in (slice(rows.start, middle), slice(middle, rows.stop)):
            if not (self.stop[0] or (pause[0] and (self.failures or self.done.any()))):
                self._try(half, pause)

    def compute(self, pause: Array, only: slice | None = None) -> None:
        for rows in [only] if only else self._slices(pause):
            self._try(rows, pause)

    def results(self) -> dict[str, Array]:
        """The stored outputs of the runs that are done."""
        rows = slice(None) if self.done.all() else self.done
        status, found = self.arrays[STATUS.name][rows], {}
        if status.min() < 0 or status.max() > len(self.model.flags):
            raise BadInput(f"the kernel set a status for which {self.model.name} declares no flag.")
        flagged = np.flatnonzero(status)
        for output in self.batch.stored:
            if output.is_event:
                pieces = [each[output.name] for each in self.events]
                values = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
                if len(values) != self.arrays[EVENT_COUNT.name][rows].sum():
                    raise BadInput(f"the kernel's {output.name} does not match its event_count.")
            else:
                values = self.arrays[output.name][rows]
            if self.model.has_own_kernel:
                values = narrowed(self.model, output, np.asarray(values), flagged)
            if len(flagged) and output.fill is not None:
                values[flagged] = output.fill
            found[output.name] = values
        return found
