"""Finished runs in memory."""

import functools
import importlib
import platform
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ennui.arrays import Array
from ennui.declare.output import EVENT_COUNT, Output

Environment = dict[str, list[str]]
"""The CPU types and library versions that computed some runs."""
_LIBRARIES = "python", "ennui", "numpy", "numba", "llvmlite", "scipy"
ENVIRONMENT_KEYS = "cpu_types", *(f"{library}_version" for library in _LIBRARIES)


@dataclass(frozen=True)
class Block:
    ids: Array  # of each run's condition
    seeds: Array
    arrays: dict[str, Array]  # a row a run, or a row an event
    environment: Environment

    @property
    def size(self) -> int:
        return sum(array.nbytes for array in self.arrays.values())

    def select(self, rows: Array, outputs: Sequence[Output]) -> "Block":
        """These runs, in this order."""
        if np.array_equal(rows, np.arange(len(self.ids))):
            return self
        events = {output.name for output in outputs if output.is_event} & self.arrays.keys()
        arrays = {name: array[rows] for name, array in self.arrays.items() if name not in events}
        if events:
            counts = self.arrays[EVENT_COUNT.name]
            chosen = event_rows((counts.cumsum() - counts)[rows], counts[rows])
            arrays |= {name: self.arrays[name][chosen] for name in events}
        return Block(self.ids[rows], self.seeds[rows], arrays, self.environment)


def event_rows(starts: Array, counts: Array) -> Array:
    """The rows of runs whose events begin at `starts`, one run after another."""
    return np.asarray(
        (starts - (counts.cumsum() - counts)).repeat(counts) + np.arange(counts.sum())
    )


def place(whole: Array, rows: Array | slice, piece: Array) -> None:
    """Put runs into an array whose other dimensions may be longer than theirs."""
    whole[(rows, *map(slice, piece.shape[1:]))] = piece


def padded(array: Array, output: Output, sizes: Mapping[str, int]) -> Array:
    if output.is_event:
        return array
    shape = (len(array), *(sizes[dim] for dim in output.dims))
    if array.shape == shape:
        return array
    whole = np.full(shape, output.fill, output.dtype)
    place(whole, slice(None), array)
    return whole


def concatenated(
    blocks: Sequence[Block], outputs: Sequence[Output], sizes: Mapping[str, int]
) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    return Block(
        np.concatenate([block.ids for block in blocks]),
        np.concatenate([block.seeds for block in blocks]),
        {
            o.name: np.concatenate([padded(b.arrays[o.name], o, sizes) for b in blocks])
            for o in outputs
        },
        functools.reduce(combined, (block.environment for block in blocks)),
    )


@functools.cache
def this_environment() -> Environment:
    from ennui_kernels.numba_internals import CPU_NAME

    versions = (importlib.import_module(name).__version__ for name in _LIBRARIES[1:])
    values = f"{platform.machine()} {CPU_NAME}", sys.version.split()[0], *versions
    return {key: [value] for key, value in zip(ENVIRONMENT_KEYS, values, strict=True)}


def combined(first: Environment, second: Environment) -> Environment:
    return {key: sorted({*first.get(key, []), *second.get(key, [])}) for key in first | second}
