"""The search of `search.py`, tuned for the default rules.

Eq. 8 rises with gain × need, and need is never negative. So the best pair is in the state of the
highest need × best gain, and a tuned table keeps each state's best gain in a row laid out like M's.
The search multiplies those two rows, a vector at a time, and applies Eq. 8 once.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ennui_kernels.arrays import Integers, Records, Run
from ennui_kernels.compiler import helper, subroutine, tuned
from ennui_kernels.replay import fast_table
from ennui_kernels.replay import search as plain
from ennui_kernels.replay.equations import replaced_rules
from ennui_kernels.replay.search import BY_EVB, BY_GAIN, RATIONAL, TIE, Rest
from ennui_kernels.replay.successor import BLOCK
from ennui_kernels.replay.table import NONE, action_count
from ennui_kernels.simd import Vectors, first_at_least, highest, larger, rolled
from ennui_kernels.streams import Stream


def covers(runs: Records, actions: int) -> bool:
    """Tell whether this search serves these runs: those with a tuned table and no rule replaced."""
    return fast_table.covers(runs, actions) and not replaced_rules(runs)


class FastSearch(NamedTuple):
    """The tuned search's working memory. Its type selects that search."""

    tied: Integers  # room for the pairs that tie in a fixed bout
    ties: Integers  # one number: how many there were at the bout's last turn


def new_fast_search(pairs: int) -> FastSearch:
    """Allocate the tuned search's working memory."""
    return FastSearch(tied=np.zeros(pairs, np.int64), ties=np.zeros(1, np.int64))


@tuned(plain.might_rest, FastSearch)
def _might_rest(search: FastSearch, is_rewarded: bool) -> bool:
    """Tell whether rest is possible yet. Until a reward or VOI has come, every EVB_C is 0."""
    return is_rewarded


@tuned(plain.choose_replay, FastSearch)
def _choose_replay(
    search: FastSearch, table: Any, successor: Vectors, position: int, run: Run, discount: float
) -> Rest:
    needs = successor[position]
    evb = _highest_evb(needs, table.best_gain)
    benefit = discount * evb  # this line and the next are `equations.evb_c`
    evb_c = benefit - (1.0 - discount) * table.value.flat[position]
    # Both must pass. One test of the lower is mispredicted less often than a test of each.
    lower = evb_c if evb_c < benefit else benefit
    calls_for_rest = lower > run.replay_tolerance
    if calls_for_rest and run.rest == RATIONAL:
        return Rest(_best_pair(table, needs, evb), evb_c, evb_c)
    fatigue = evb_c if calls_for_rest else 0.0
    return Rest(NONE, evb_c if evb > -math.inf else math.nan, fatigue)


@tuned(plain.choose_replay_in_break, FastSearch)
def _choose_replay_in_break(
    search: FastSearch, table: Any, needs: Vectors, tolerance: float
) -> Rest:
    evb = _highest_evb(needs, table.best_gain)
    pair = _best_pair(table, needs, evb) if evb > tolerance else NONE
    return Rest(pair, evb, 0.0)


@tuned(plain.choose_replay_in_bout, FastSearch)
def _choose_replay_in_bout(
    search: FastSearch,
    table: Any,
    successor: Vectors,
    position: int,
    kind: int,
    turn: int,
    stream: Stream,
) -> int:
    # A replay changes gains, but neither need nor which pairs can be replayed.
    if turn == 0 or kind in (BY_EVB, BY_GAIN):
        search.ties[0] = _collect_ties(table, successor[position], kind, search.tied)
    return plain.draw_tied(search.tied, search.ties[0], stream)


@subroutine
def _collect_ties(table: Any, needs: Vectors, kind: int, tied: Integers) -> int:
    """List and count the pairs of the highest priority. Pass over each state that falls short."""
    top = _highest_evb(needs, table.best_gain) if kind == BY_EVB else -math.inf
    ties = 0
    for state in rolled(len(tied) // action_count(table)):
        own_need = needs.flat[state]
        if plain.priority(kind, table.best_gain.flat[state], own_need) < plain.lowest_tie(top):
            continue
        top, ties = plain.collect_ties(tied, ties, top, table, state, own_need, kind)
    return ties


@helper
def _highest_evb(needs: Vectors, best_gains: Vectors) -> float:
    """Find the highest gain × need of any state, or -inf if nothing can be replayed."""
    top = larger(needs[0] * best_gains[0], -math.inf)  # 0 × -inf is NaN, which `larger` passes over
    for block in rolled(len(needs) - 1):
        top = larger(needs[block + 1] * best_gains[block + 1], top)
    return highest(top)


@helper
def _best_pair(table: Any, needs: Vectors, highest_evb: float) -> int:
    """Find the lowest pair whose gain × need ties with `highest_evb`, which must be positive."""
    bar = highest_evb * TIE
    block = 0
    lane = first_at_least(needs[0] * table.best_gain[0], bar)
    while lane == BLOCK:
        block += 1
        lane = first_at_least(needs[block] * table.best_gain[block], bar)
    state = BLOCK * block + lane
    action = first_at_least(needs.flat[state] * table.gain[state], bar)
    return action_count(table) * state + action
