"""Whether to rest, and what to replay (Agrawal et al., 2022, Eq. 8), with its baselines."""

import math

from ennui_kernels.compiler import helper
from ennui_kernels.replay.fast_table import Table
from ennui_kernels.replay.successor import BLOCK, highest_product
from ennui_kernels.replay.world import ACTIONS
from ennui_kernels.simd import Vectors, first_at_least, rolled
from ennui_kernels.streams import Stream, integer_below

RESTS = ("rational", "never", "fixed")
RATIONAL, NEVER, FIXED = range(3)
PRIORITIES = ("evb", "gain", "need", "random")
BY_EVB, BY_GAIN, BY_NEED, AT_RANDOM = range(4)
NO_REPLAY = -1

# Pairs that a maze's symmetry makes equal can differ in their last digits.
_TIE = 1.0 - 1e-14


@helper
def evb_c(evb: float, value: float, delay: float) -> float:
    """Eq. 8, where `evb` is gain × need, `value` is V(s) and `delay` is gamma^tau."""
    return delay * evb - (1.0 - delay) * value


@helper
def best_pair(table: Table, needs: Vectors, best_evb: float) -> int:
    """The lowest pair whose gain × need is `best_evb`, which is positive."""
    bar, block = best_evb * _TIE, 0
    lane = first_at_least(needs[0] * table.best_gain[0], bar)
    while lane == BLOCK:
        block += 1
        lane = first_at_least(needs[block] * table.best_gain[block], bar)
    state = BLOCK * block + lane
    return ACTIONS * state + first_at_least(needs.flat[state] * table.gain[state], bar)


@helper
def _priority(kind: int, gain: float, need: float) -> float:
    if gain == -math.inf or kind == BY_GAIN:
        return gain
    if kind == BY_EVB:
        return gain * need
    return need if kind == BY_NEED else 0.0


@helper
def prioritised_pair(table: Table, needs: Vectors, kind: int, stream: Stream) -> int:
    """A remembered pair of the highest priority, drawn evenly from those that tie."""
    top, ties = highest_product(needs, table.best_gain) if kind == BY_EVB else -math.inf, 0
    for state in rolled(len(table.gain) - 1):
        if _priority(kind, table.best_gain.flat[state], needs.flat[state]) < top:
            continue
        for pair in range(ACTIONS * state, ACTIONS * (state + 1)):
            priority = _priority(kind, table.gain.flat[pair], needs.flat[state])
            if priority >= top:
                ties = ties + 1 if priority == top else 1
                top, table.tied[ties - 1] = priority, pair
    return int(table.tied[integer_below(stream, ties)])
