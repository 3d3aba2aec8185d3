"""What makes a cell itself, and which random streams it gets.

Both are sums of hashes of the values that differ from their defaults. So neither depends on order,
on labels, or on a parameter that is added to the model later. Result files rely on these bits.
"""

import functools
import hashlib

import numpy as np

from ennui.arrays import Array
from ennui.declare.parameter import Parameter
from ennui.study.conditions import Values
from ennui.study.design import Design


@functools.lru_cache(maxsize=1024)
def _hash_text(text: str) -> Array:
    return np.frombuffer(hashlib.blake2b(text.encode(), digest_size=16).digest(), "<u8")


def _mix(words: Array) -> Array:
    """The finaliser of SplitMix64 (Steele et al., 2014), a bijection on 64-bit words."""
    words = (words ^ (words >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(words ^ (words >> 31))


def hash_numbers(name: str, numbers: Array) -> Array:
    bits = (numbers.astype(np.float64) + 0.0).view(np.uint64)  # the sum turns -0.0 into 0.0
    return _mix(_mix(bits)[:, None] + _hash_text(name))


def _hash_parameter(parameter: Parameter, values: Values) -> Array:
    name, column = parameter.name, values.columns[parameter.name]
    if parameter.kind is str:
        hashes = np.array([_hash_text(f"{name}={text}") for text in values.texts[name]])[column]
    elif parameter.along:
        hashes, count = np.zeros((1, 2), np.uint64), values.columns[parameter.along][:, None]
        for index in range(column.shape[1]):
            hashes = hashes + hash_numbers(f"{name}[{index}]", column[:, index]) * (index < count)
    else:
        hashes = hash_numbers(name, column)
    return np.asarray(hashes * values.changed[name][:, None])


def _earlier_repeats(values: Array) -> Array:
    order = np.argsort(values, kind="stable")
    ranked, repeats = values[order], np.empty(len(values), np.int64)
    repeats[order] = np.arange(len(values)) - ranked.searchsorted(ranked)
    return repeats


class Lookup:
    def __init__(self, known: Array) -> None:
        self._order = None if (known[1:] > known[:-1]).all() else known.argsort()
        self._sorted = known if self._order is None else known[self._order]

    def find(self, wanted: Array) -> Array:
        """The position of each, or -1."""
        rank = self._sorted.searchsorted(wanted).clip(max=len(self._sorted) - 1)
        position = rank if self._order is None else self._order[rank]
        return np.where(self._sorted[rank] == wanted, position, -1)


def identify(
    design: Design, phases: list[Values], root_seed: int, paired: bool
) -> tuple[Array, Array]:
    """Each cell's id, and the key of its random streams."""
    total = np.zeros((2, design.cell_count, 2), np.uint64)
    for index, values in enumerate(phases):
        sums = np.zeros_like(total) if index else total
        for parameter in design.parameters:
            if values.changed[parameter.name].any():
                sums[int(parameter.numerical)] += _hash_parameter(parameter, values)
        if index:  # mixed with its place, so that the order of the phases counts
            place = _hash_text(f"phase {index}")
            total[0] += _mix(sums[0] + place)
            total[1] += _mix(sums[1] + place) - _mix(place)
    seeding, numerical = total
    if design.participants:
        numerical += hash_numbers("a participant", np.tile(design.seeds, design.condition_count))
    if design.cell_count > 1:
        repeats = _earlier_repeats(seeding[:, 0] + numerical[:, 0])
        seeding += hash_numbers("a repeat", repeats) * (repeats > 0)[:, None]
    keys = _mix(seeding * np.uint64(not paired) + _hash_text(f"root seed {root_seed}"))
    return seeding[:, 0] + numerical[:, 0], keys
