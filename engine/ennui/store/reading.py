"""Reading runs a few megabytes at a time, from a result file and from parts."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import numpy as np

from ennui.models.declaration import Array
from ennui.store.block import Block
from ennui.store.layout import environment_in, open_result, study_in
from ennui.store.parts import read_part
from ennui.study.definition import EVENT_COUNT, Study, output_bytes
from ennui.study.identity import Identity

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


def file_blocks(path: Path, names: Collection[str], target: Study) -> Iterator[Block]:
    """Blocks that stay small when padded to the sizes of `target`."""
    with open_result(path) as file:
        study, environment = study_in(file), environment_in(file)
        identity, first_event = Identity(study), 0
        by_run = [output for output in study.run_outputs if output.name in names]
        by_event = [output.name for output in study.event_outputs if output.name in names]
        size = output_bytes(by_run, target.sizes)
        size += sum(file[name].nbytes for name in by_event) // study.run_count
        for conditions, seeds, numbers in windows(study.condition_count, len(study.seeds), size):
            arrays = {o.name: file[o.name][conditions, seeds] for o in by_run}
            arrays = {name: a.reshape(len(numbers), *a.shape[2:]) for name, a in arrays.items()}
            if by_event:
                rows = slice(
                    first_event, first_event := first_event + arrays[EVENT_COUNT.name].sum()
                )
                arrays |= {name: file[name][rows] for name in by_event}
            yield Block(*identity.name_runs(numbers), arrays, environment)


def unique_runs(
    identity: Identity,
    result: Path | None,
    parts: Iterable[Path],
    names: Collection[str],
    seen: Array,
) -> Iterator[tuple[Path, Array, Block]]:
    """Each of the study's runs that these files hold, once, with its number. Marks it in `seen`.

    Within a block the numbers rise. A damaged part holds nothing.
    """

    def blocks() -> Iterator[tuple[Path, Block]]:
        if result:
            yield from ((result, block) for block in file_blocks(result, names, identity.study))
        yield from ((part, block) for part in parts if (block := read_part(part, names)))

    for path, block in blocks():
        numbers = identity.locate(block.ids, block.seeds)
        rows = np.flatnonzero((numbers >= 0) & ~seen[numbers])
        if len(rows):
            rows = rows[numbers[rows].argsort(kind="stable")]
            seen[numbers[rows]] = True
            yield path, numbers[rows], block.select(rows, identity.study.outputs)
