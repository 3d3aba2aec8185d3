"""A shard: one of N shares of a study's runs, for one job of a job array."""

import math
import re
from typing import NamedTuple

import numpy as np

from ennui.arrays import Array
from ennui.errors import BadInput
from ennui.study.design import Design

_MOST_SHARDS = 100_000
_STRETCHES = 16  # each shard takes several, from all over the study, so that shards cost alike
_WIDEST_VECTOR = 16  # the most runs that a kernel does at once


class Shard(NamedTuple):
    """Share `number`, from 0, of so many."""

    number: int
    of: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        """Read "I/N"."""
        match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", str(text))
        if not match or not int(match[1]) < int(match[2]) <= _MOST_SHARDS:
            raise BadInput(
                "a shard is I/N, such as 0/4, with I from 0 to N - 1 and N up to "
                f'{_MOST_SHARDS:,}; not "{text}".'
            )
        return cls(int(match[1]), int(match[2]))

    def mask(self, design: Design) -> Array:
        """Mark the rows that are this shard's. Shards take stretches of them in turn."""
        length = _stretch_length(design, self.of)
        is_mine = np.zeros(design.row_count, bool)
        for first in range(self.number * length, design.row_count, self.of * length):
            is_mine[first : first + length] = True
        return is_mine


def _stretch_length(design: Design, shards: int) -> int:
    """Choose a whole number of vectors, unless a shard's share is too small for that."""
    vector = math.ceil(_WIDEST_VECTOR / (design.pool or 1))  # in rows
    share = math.ceil(design.row_count / shards)
    if vector > 1 and share < 4 * vector:
        return share
    return vector * max(1, share // (_STRETCHES * vector))


def unfinished_shards(design: Design, is_done: Array, shards: int) -> list[int]:
    """List the shards that lack any of their rows."""
    starts = np.arange(0, len(is_done), _stretch_length(design, shards))
    is_whole = np.logical_and.reduceat(is_done, starts)
    return sorted(set((np.flatnonzero(~is_whole) % shards).tolist()))
