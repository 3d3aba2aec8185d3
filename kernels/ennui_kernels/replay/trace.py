"""An eligibility trace, by which reward spreads back along a path with no replay.

After a real move with Eq. 1's error δ, each other pair of the episode, last taken j moves ago,
gains α (γλ)^j δ. λ is the parameter `trace`. Replays leave no trace.

Eq. 1 learns the greedy policy's values, and the trace runs through moves that were not greedy. So
with α and γλ both high, Q can grow without bound. Such a run ends as capped.

Kernels read λ as `run["trace"]`: uncompiled, `run.trace` is a method of NumPy's records.
"""

from typing import Any, NamedTuple

import numpy as np

from ennui_kernels.arrays import Floats, Integers, Run
from ennui_kernels.compiler import helper, subroutine
from ennui_kernels.replay.table import change_q
from ennui_kernels.simd import natural

DIVERGED = 1e15
"""An error δ of this size shows that Q is growing without bound."""


class Trace(NamedTuple):
    """The pairs that were taken in this episode, each once."""

    pairs: Integers
    eligibility: Floats  # (γλ)^j of each of those
    length: Integers  # one entry: how many there are


def new_trace(pair_count: int) -> Trace:
    """Allocate an empty trace."""
    return Trace(np.zeros(pair_count, np.int64), np.zeros(pair_count), np.zeros(1, np.int64))


@helper
def clear(trace: Trace) -> None:
    """Begin an episode."""
    trace.length[0] = 0


@helper
def keep_only(trace: Trace, pair: int) -> None:
    """Do as `spread` where λ is 0, which leaves no pair eligible but the last."""
    trace.pairs[0] = pair
    trace.eligibility[0] = 1.0
    trace.length[0] = 1


@subroutine
def spread(trace: Trace, table: Any, run: Run, pair: int, error: float, settings: Any) -> None:
    """Pass a move's error back to the episode's other pairs, and add its own pair to the trace."""
    own_place = trace.length[0]
    for place in range(trace.length[0]):
        earlier = natural(trace.pairs[place])
        if earlier == pair:
            own_place = place
            continue
        trace.eligibility[place] *= run.gamma * run["trace"]
        q = table.q.flat[earlier]
        new_q = q + run.alpha * trace.eligibility[place] * error
        if new_q != q:
            change_q(table, earlier, new_q, settings)
    trace.pairs[own_place] = pair
    trace.eligibility[own_place] = 1.0
    trace.length[0] = max(trace.length[0], own_place + 1)
