"""Reading runs a few megabytes at a time, from a result file and from parts."""

import itertools
import threading
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import h5py
import numpy as np

from ennui.arrays import Array
from ennui.declare.output import EVENT_COUNT, Output, output_bytes
from ennui.store.block import Block
from ennui.store.parts import read_part
from ennui.store.result import environment_in, open_result, study_in, verifier_of
from ennui.study.study import Study

WINDOW_BYTES = 4_000_000
_BOOKKEEPING_BYTES = 128  # a run's number, id, seed and the like


def windows(
    conditions: int, seeds: int, bytes_per_run: float
) -> Iterator[tuple[slice, slice, Array]]:
    """Consecutive runs that make a rectangle of conditions and seeds, with their numbers."""
    runs = max(1, int(WINDOW_BYTES // (bytes_per_run + _BOOKKEEPING_BYTES)))
    tall = max(1, runs // seeds)
    for top in range(0, conditions, tall):
        for left in range(0, seeds, runs):
            bottom, right = min(top + tall, conditions), min(left + runs, seeds)
            numbers = np.arange(top * seeds + left, (bottom - 1) * seeds + right)
            yield slice(top, bottom), slice(left, right), numbers


def _current(values: Array, stored: h5py.Dataset, output: Output) -> Array:
    """In today's type, and with today's fill value, which version 1 had otherwise."""
    fill = stored.attrs.get("_FillValue", [None])[0]
    if output.dtype == "int64" and fill != output.fill:
        values[values == fill] = output.fill
    return np.asarray(values, output.dtype)


def file_blocks(path: Path, names: Collection[str], target: Study) -> Iterator[Block]:
    """Blocks that stay small when padded to the sizes of `target`."""
    with open_result(path) as file:
        study = study_in(file)
        environment = environment_in(file)
        verifier = verifier_of(file)
        outputs = [output for output in target.outputs if output.name in names]
        design = study.design
        size = output_bytes([output for output in outputs if not output.is_event], target.sizes)
        size += sum(file[o.name].nbytes for o in outputs if o.is_event) // design.run_count
        events = slice(0, 0)
        for conditions, seeds, numbers in windows(design.condition_count, len(design.seeds), size):
            arrays = {}
            for output in (output for output in outputs if not output.is_event):
                stored = file[output.name]
                each = stored.size // design.run_count
                verifier.check(stored, numbers[0] * each, (numbers[-1] + 1) * each)
                values = stored[conditions, seeds].reshape(len(numbers), *stored.shape[2:])
                arrays[output.name] = _current(values, stored, output)
            events = slice(events.stop, events.stop + int(np.sum(arrays.get(EVENT_COUNT.name, 0))))
            for output in (output for output in outputs if output.is_event):
                verifier.check(file[output.name], events.start, events.stop)
                arrays[output.name] = np.asarray(file[output.name][events], output.dtype)
            yield Block(*study.name_runs(numbers), arrays, environment)


class UniqueRuns:
    """Each of a study's runs that some files hold, once. Several threads may iterate over it.

    It yields a file, runs' numbers in rising order, and their block. A damaged part holds nothing.
    """

    def __init__(
        self, study: Study, result: Path | None, parts: Iterable[Path], names: Collection[str]
    ) -> None:
        self.study = study
        self.names = names
        self.seen = np.zeros(study.design.run_count, bool)
        self.event_counts: Array | None = None  # if given, a run with other events is passed over
        stored = ((result, block) for block in file_blocks(result, names, study)) if result else ()
        self._sources = itertools.chain[tuple[Path, Block | None]](
            stored, ((p, None) for p in parts)
        )
        self._lock = threading.Lock()

    def __iter__(self) -> Iterator[tuple[Path, Array, Block]]:
        while True:
            with self._lock:
                source = next(self._sources, None)
            if source is None:
                return
            if not (block := source[1] or read_part(source[0], self.names)):
                continue
            numbers = self.study.number_runs(block.ids, block.seeds)
            usable = numbers >= 0
            if self.event_counts is not None:
                usable &= block.arrays[EVENT_COUNT.name] == self.event_counts[numbers]
            with self._lock:
                rows = np.flatnonzero(usable & ~self.seen[numbers])
                self.seen[numbers[rows]] = True
            if len(rows):
                rows = rows[numbers[rows].argsort(kind="stable")]
                yield source[0], numbers[rows], block.select(rows, self.study.outputs)
            del block, source  # before the next is read
