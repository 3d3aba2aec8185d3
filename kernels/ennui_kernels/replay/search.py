"""Which pair to replay: that of the highest gain × need, or a fixed bout's by its priority."""

import math
from typing import Any

from ennui_kernels.arrays import Integers
from ennui_kernels.compiler import helper, interface, subroutine, tuned
from ennui_kernels.replay.grid_table import ACTIONS, GridTable
from ennui_kernels.replay.successor import BLOCK, highest_product
from ennui_kernels.replay.table import action_count
from ennui_kernels.simd import Vectors, first_at_least, rolled
from ennui_kernels.streams import Stream, integer_below

PRIORITIES = ("evb", "gain", "need", "random")
BY_EVB, BY_GAIN, BY_NEED, AT_RANDOM = range(4)

# Pairs that a maze's symmetry makes equal can differ in their last digits.
_TIE = 1.0 - 1e-14


@interface
def _first_pair_at_least(table: Any, state: int, need: float, bar: float) -> int:
    pair = action_count(table) * state
    while not need * table.gain[pair] >= bar:
        pair += 1
    return pair


@tuned(_first_pair_at_least, GridTable)
def _first_grid_pair_at_least(table: GridTable, state: int, need: float, bar: float) -> int:
    return ACTIONS * state + first_at_least(need * table.gain[state], bar)


@helper
def best_pair(table: Any, needs: Vectors, best_evb: float) -> int:
    """The lowest pair whose gain × need is `best_evb`, which is positive."""
    bar, block = best_evb * _TIE, 0
    lane = first_at_least(needs[0] * table.best_gain[0], bar)
    while lane == BLOCK:
        block += 1
        lane = first_at_least(needs[block] * table.best_gain[block], bar)
    state = BLOCK * block + lane
    return _first_pair_at_least(table, state, needs.flat[state], bar)


@helper
def _priority(kind: int, gain: float, need: float) -> float:
    if gain == -math.inf or kind == BY_GAIN:
        return gain
    if kind == BY_EVB:
        return gain * need
    return need if kind == BY_NEED else 0.0


@subroutine
def prioritised_pair(table: Any, needs: Vectors, kind: int, tied: Integers, stream: Stream) -> int:
    """A remembered pair of the highest priority, drawn evenly from those that tie; or -1."""
    top = highest_product(needs, table.best_gain) if kind == BY_EVB else -math.inf
    ties, actions = 0, action_count(table)
    for state in rolled(len(tied) // actions):
        if _priority(kind, table.best_gain.flat[state], needs.flat[state]) < top:
            continue
        for pair in range(actions * state, actions * (state + 1)):
            priority = _priority(kind, table.gain.flat[pair], needs.flat[state])
            if priority >= top and priority > -math.inf:
                ties = ties + 1 if priority == top else 1
                top, tied[ties - 1] = priority, pair
    return int(tied[integer_below(stream, ties)]) if ties else -1
