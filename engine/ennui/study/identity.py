"""What makes a condition itself, and which random streams it gets.

Both are sums of hashes of the values that differ from their defaults. So neither depends on order,
on labels, or on a parameter that is added to the model later. Result files rely on these bits.
"""

import functools
import hashlib

import numpy as np

from ennui.models.declaration import Array, Parameter
from ennui.study.conditions import Conditions, resolve_conditions
from ennui.study.definition import Study


def _hash_text(text: str) -> Array:
    return np.frombuffer(hashlib.blake2b(text.encode(), digest_size=16).digest(), "<u8")


def _mix(words: Array) -> Array:
    """The finaliser of SplitMix64 (Steele et al., 2014), a bijection on 64-bit words."""
    words = (words ^ (words >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(words ^ (words >> 31))


def _hash_numbers(name: str, numbers: Array) -> Array:
    bits = (numbers.astype(np.float64) + 0.0).view(np.uint64)  # the sum turns -0.0 into 0.0
    return _mix(_mix(bits)[:, None] + _hash_text(name))


def _hash_parameter(parameter: Parameter, conditions: Conditions) -> Array:
    name, column = parameter.name, conditions.columns[parameter.name]
    if parameter.kind is str:
        hashes = np.array([_hash_text(f"{name}={text}") for text in conditions.texts[name]])[column]
    elif parameter.along:
        hashes, count = np.zeros((1, 2), np.uint64), conditions.columns[parameter.along][:, None]
        for index in range(column.shape[1]):
            hashes = hashes + _hash_numbers(f"{name}[{index}]", column[:, index]) * (index < count)
    else:
        hashes = _hash_numbers(name, column)
    return np.asarray(hashes * conditions.changed[name][:, None])


def _earlier_repeats(values: Array) -> Array:
    order = np.argsort(values, kind="stable")
    ranked, repeats = values[order], np.empty(len(values), np.int64)
    repeats[order] = np.arange(len(values)) - ranked.searchsorted(ranked)
    return repeats


class _Lookup:
    def __init__(self, known: Array) -> None:
        self._order = None if (known[1:] > known[:-1]).all() else known.argsort()
        self._sorted = known if self._order is None else known[self._order]

    def find(self, wanted: Array) -> Array:
        """The position of each, or -1."""
        rank = self._sorted.searchsorted(wanted).clip(max=len(self._sorted) - 1)
        position = rank if self._order is None else self._order[rank]
        return np.where(self._sorted[rank] == wanted, position, -1)


class Identity:
    """A run is known by its condition's id and its seed, in whichever study it stands."""

    def __init__(self, study: Study, conditions: Conditions | None = None) -> None:
        self.study = study
        self.conditions = conditions or resolve_conditions(study)
        seeding, numerical = np.zeros((2, study.condition_count, 2), np.uint64)
        for parameter in study.parameters:
            if self.conditions.changed[parameter.name].any():
                total = numerical if parameter.numerical else seeding
                total += _hash_parameter(parameter, self.conditions)
        repeats = _earlier_repeats(seeding[:, 0] + numerical[:, 0])
        seeding += _hash_numbers("a repeat", repeats) * (repeats > 0)[:, None]
        self.ids: Array = seeding[:, 0] + numerical[:, 0]
        if study.paired:
            seeding[:] = 0
        self.stream_keys = _mix(seeding + _hash_text(f"root seed {study.root_seed}"))

    @functools.cached_property
    def _lookups(self) -> tuple[_Lookup, _Lookup]:
        return _Lookup(self.ids), _Lookup(self.study.seeds)

    def find_conditions(self, ids: Array) -> Array:
        return self._lookups[0].find(ids)

    def find_seeds(self, seeds: Array) -> Array:
        return self._lookups[1].find(seeds)

    def locate(self, ids: Array, seeds: Array) -> Array:
        """The number of each run in this study, or -1."""
        condition, seed = self.find_conditions(ids), self.find_seeds(seeds)
        return np.where((condition < 0) | (seed < 0), -1, condition * len(self.study.seeds) + seed)

    def name_runs(self, numbers: Array) -> tuple[Array, Array]:
        """The condition's id and the seed of each run."""
        condition, seed = np.divmod(numbers, len(self.study.seeds))
        return self.ids[condition], self.study.seeds[seed]
