"""Calling a kernel on some runs: a slice at a time, so that neither a slow run nor one that raises
costs the others."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ennui_kernels.compiler import take_failure_place
from ennui_kernels.numba_internals import NumbaError, UnknownField
from ennui_kernels.rules import FaultyRule

from ennui.declare.model import Array, Model
from ennui.declare.watching import narrowed, refusing_files, widened
from ennui.dispatch.batch import Batch, Call
from ennui.errors import BadInput, RunFailed, suggestion
from ennui.study.definition import EVENT_COUNT, STATUS

_SLICE_SECONDS = 0.25
_LONGEST_SLICE, _GROWTH = 256, 4
_FEW_SEEDS = 64
_ALIGNMENT = 64
_Layouts = dict[str, tuple[tuple[int, ...], np.dtype[Any]]]


def describe_failure(error: BaseException) -> str:
    from ennui.declare.loading import failure_place

    if isinstance(error, RunFailed):
        return str(error)
    place = take_failure_place() or failure_place(error)
    where = f"{Path(place[0]).name}, line {place[1]}: " if place else ""
    return f"{where}{type(error).__name__}: {error}"


def invoke(model: Model, kernel: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    try:
        take_failure_place()
        if not model.has_own_kernel:
            return kernel(**arguments)
        with refusing_files(model, kernel):
            return kernel(**arguments)
    except FaultyRule as error:
        raise BadInput(f"{model.name}: {error} {error.__cause__ or ''}") from None
    except UnknownField as error:
        records = (each.dtype.names or () for each in arguments.values() if hasattr(each, "dtype"))
        hint = suggestion(error.field, [name for names in records for name in names])
        raise BadInput(
            f"the kernel of {model.name} reads '{error.field}' of a record. {hint}"
        ) from None
    except NumbaError as error:
        raise BadInput(f"the kernel of {model.name} does not compile. {error}") from None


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
            returned = invoke(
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
