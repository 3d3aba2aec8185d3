"""A shard: one of N shares of a study's runs."""

import math
import re
from typing import NamedTuple

import numpy as np

from ennui.arrays import Array
from ennui.errors import BadInput

_MOST_SHARDS = 100_000
_STRETCHES = 16  # each shard takes several, from all over the study, so that shards cost alike
_WIDEST_VECTOR = 16


class Shard(NamedTuple):
    number: int
    of: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", str(text))
        if not match or not int(match[1]) < int(match[2]) <= _MOST_SHARDS:
            raise BadInput(
                "a shard is I/N, such as 0/4, with I from 0 to N - 1 and N up to "
                f'{_MOST_SHARDS:,}; not "{text}".'
            )
        return cls(int(match[1]), int(match[2]))

    def mask(self, run_count: int) -> Array:
        length = _stretch(run_count, self.of)
        mine = np.zeros(run_count, bool)
        for first in range(self.number * length, run_count, self.of * length):
            mine[first : first + length] = True
        return mine


def _stretch(run_count: int, shards: int) -> int:
    share = math.ceil(run_count / shards)
    whole_vectors = _WIDEST_VECTOR * max(1, share // (_STRETCHES * _WIDEST_VECTOR))
    return whole_vectors if share >= _WIDEST_VECTOR * 4 else share


def unfinished_shards(done: Array, shards: int) -> list[int]:
    whole = np.logical_and.reduceat(done, np.arange(0, len(done), _stretch(len(done), shards)))
    return sorted(set((np.flatnonzero(~whole) % shards).tolist()))
