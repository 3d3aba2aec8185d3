"""An eligibility trace, by which reward spreads back along a path with no replay.

After a real move with Eq. 1's error δ, each other pair of the episode, last taken j moves ago,
gains α (γλ)^j δ. λ is the parameter `trace`. Replays leave no trace.

Eq. 1 learns the greedy policy's values, and the trace runs through moves that were not greedy. So
with α and γλ both high, Q can grow without bound. Such a run ends as capped.
"""

from typing import Any, NamedTuple

import numpy as np

from ennui_kernels.arrays import Floats, Integers, Records, Run
from ennui_kernels.compiler import interface, subroutine, tuned
from ennui_kernels.replay.table import change_q, error_of
from ennui_kernels.simd import natural

DIVERGED = 1e15
"""An error δ of this size shows that Q is growing without bound."""


class Trace(NamedTuple):
    """The pairs that were taken in this episode, each once."""

    pairs: Integers
    eligibility: Floats  # (γλ)^j of each of those
    length: Integers  # one entry: how many there are


class NoTrace(NamedTuple):
    """Stands for the trace of runs whose λ is 0. Their kernel then holds none of its code."""

    length: int = 0


def new_trace(runs: Records, pair_count: int) -> Trace | NoTrace:
    """Allocate a trace, if any of these runs has one."""
    if not runs["trace"].any():
        return NoTrace()
    return Trace(np.zeros(pair_count, np.int64), np.zeros(pair_count), np.zeros(1, np.int64))


@interface
def clear(trace: Any) -> None:
    """Begin an episode."""
    trace.length[0] = 0


@interface
def error_to_spread(trace: Any, table: Any, pair: int, settings: Any) -> float:
    """Find the error δ of the move just made. Ask before its backup."""
    return error_of(table, pair, settings)


@interface
def spread(trace: Any, table: Any, run: Run, pair: int, error: float, settings: Any) -> None:
    """Pass a move's error back to the episode's other pairs, and add its own pair to the trace."""
    _spread(trace, table, run, pair, error, settings)


@subroutine
def _spread(trace: Trace, table: Any, run: Run, pair: int, error: float, settings: Any) -> None:
    own_place = trace.length[0]
    for place in range(trace.length[0]):
        earlier = natural(trace.pairs[place])
        if earlier == pair:
            own_place = place
            continue
        trace.eligibility[place] *= run.gamma * run.trace
        q = table.q.flat[earlier]
        new_q = q + run.alpha * trace.eligibility[place] * error
        if new_q != q:
            change_q(table, earlier, new_q, settings)
    trace.pairs[own_place] = pair
    trace.eligibility[own_place] = 1.0
    trace.length[0] = max(trace.length[0], own_place + 1)


@tuned(clear, NoTrace)
def _clear_nothing(trace: NoTrace) -> None:
    pass


@tuned(error_to_spread, NoTrace)
def _no_error(trace: NoTrace, table: Any, pair: int, settings: Any) -> float:
    return 0.0


@tuned(spread, NoTrace)
def _spread_nothing(
    trace: NoTrace, table: Any, run: Run, pair: int, error: float, settings: Any
) -> None:
    pass
