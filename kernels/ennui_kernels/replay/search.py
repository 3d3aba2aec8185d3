"""Which pair to replay, if any: by EVB_C before a move, by gain × need in a break, and by a
priority in a fixed bout.

This is the plain search. It scores every remembered pair, and assumes nothing of Eq. 8. The
functions marked @interface are those that `fast_search` replaces.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ennui_kernels.arrays import Integers, Run
from ennui_kernels.compiler import helper, interface, subroutine
from ennui_kernels.replay.equations import evb_c, need
from ennui_kernels.replay.hoisting import local_copy
from ennui_kernels.replay.successor import new_rows
from ennui_kernels.replay.table import NONE, action_count
from ennui_kernels.simd import Vectors, highest, larger, rolled, splat_like
from ennui_kernels.streams import Stream, integer_below

RESTS = ("rational", "never", "fixed")
RATIONAL, NEVER, FIXED = range(len(RESTS))
PRIORITIES = ("evb", "gain", "need", "random")
BY_EVB, BY_GAIN, BY_NEED, AT_RANDOM = range(len(PRIORITIES))

TIE = 1.0 - 1e-14
"""A gain × need ties with the highest if it reaches this share of it. Pairs that a maze's symmetry
makes equal can differ in their last digits."""

_ROUNDING = 1e-13  # more than such a tie, or rounding, can move an EVB_C, as a share of its terms

_NAN_MESSAGE = "the rule evb_c gave NaN."


class Search(NamedTuple):
    """The plain search's working memory. Its type selects that search."""

    tied: Integers  # room for the pairs that tie in a fixed bout
    scores: Vectors  # room for a number a pair


def new_search(pairs: int) -> Search:
    """Allocate the plain search's working memory."""
    scores = new_rows(pairs)
    scores[:] = -math.inf  # the lanes past the last pair stay so
    return Search(np.zeros(pairs, np.int64), scores)


class Rest(NamedTuple):
    """A decision on whether to rest."""

    pair: int  # to replay, or NONE
    evb_c: float  # the highest; NaN if nothing can be replayed
    fatigue: float  # the same if it calls for rest, else 0


# Before a move


@interface
def might_rest(search: Any, is_rewarded: bool) -> bool:
    """Tell whether an EVB_C could call for rest, given whether any reward or VOI has yet come.

    Under rules of any kind, it always could.
    """
    return True


@interface
def choose_replay(
    search: Any, table: Any, successor: Vectors, position: int, run: Run, discount: float
) -> Rest:
    """Choose the pair of the highest EVB_C (Eq. 8), if that calls for rest and the agent may rest.

    `discount` is γ^τ, which only the tuned search reads.
    """
    value = table.value.flat[position]
    _score_pairs(search.scores, table, successor, position, run, value)
    best = _highest_score(search.scores)
    if best == -math.inf:
        return Rest(NONE, math.nan, 0.0)
    if best <= run.replay_tolerance:
        return Rest(NONE, best, 0.0)

    bar = (1.0 - _ROUNDING) * best - _ROUNDING * abs(value)
    pair, benefit = _break_tie(search, bar, table, successor, position, run)
    # Where V < 0 delay itself pays, so the replay must also be worth something at V = 0.
    if benefit <= run.replay_tolerance:
        return Rest(NONE, best, 0.0)
    return Rest(pair if run.rest == RATIONAL else NONE, best, best)


@helper
def _score_pairs(
    scores: Vectors, table: Any, successor: Vectors, position: int, run: Run, value: float
) -> None:
    """Fill `scores` with each pair's EVB_C, or with -inf where it cannot be replayed.

    A variant spends most of its time here. The loop has no way out but its end, so that LLVM can
    vectorise it, rule and all.
    """
    run = local_copy(run)
    actions = action_count(table)
    has_nan = False
    for state in range(len(successor)):
        own_need = need(successor, position, state)
        for action in range(actions):
            pair = actions * state + action
            gain = table.gain.flat[pair]
            score = -math.inf
            if gain > -math.inf:
                score = float(evb_c(run, gain, own_need, value))
            scores.flat[pair] = score
            has_nan |= math.isnan(score)
    if has_nan:
        raise FloatingPointError(_NAN_MESSAGE)


@helper
def _highest_score(scores: Vectors) -> float:
    top = splat_like(scores, -math.inf)
    for block in rolled(len(scores)):
        top = larger(scores[block], top)
    return highest(top)


@subroutine
def _break_tie(
    search: Search, bar: float, table: Any, successor: Vectors, position: int, run: Run
) -> tuple[int, float]:
    """Choose among the pairs whose scores reach `bar`. Give one, and their best EVB_C at V = 0.

    The cost of delay is the same for all pairs, and a large one hides their differences in its
    rounding, so they are compared again at V = 0. The lowest pair wins that is the best there, or
    whose gain × need ties with the highest of theirs.
    """
    actions = action_count(table)
    best_pair = NONE
    best_benefit = -math.inf
    highest_evb = -math.inf
    for pair in range(len(search.tied)):
        if search.scores.flat[pair] >= bar:
            gain = table.gain.flat[pair]
            own_need = need(successor, position, pair // actions)
            highest_evb = max(highest_evb, gain * own_need)
            benefit = float(evb_c(run, gain, own_need, 0.0))
            if math.isnan(benefit):
                raise FloatingPointError(_NAN_MESSAGE)
            if benefit > best_benefit:
                best_pair = pair
                best_benefit = benefit

    for pair in range(best_pair):
        if search.scores.flat[pair] >= bar:
            evb = table.gain.flat[pair] * need(successor, position, pair // actions)
            if evb >= TIE * highest_evb:
                return pair, best_benefit
    return best_pair, best_benefit


# In a break


@interface
def choose_replay_in_break(search: Any, table: Any, needs: Vectors, tolerance: float) -> Rest:
    """Choose the pair of the highest gain × need. Unlike Eq. 8, this charges nothing for delay."""
    scores = search.scores
    pairs = len(search.tied)
    for pair in range(pairs):
        gain = table.gain.flat[pair]
        scores.flat[pair] = priority(BY_EVB, gain, needs.flat[pair // action_count(table)])
    best = _highest_score(scores)
    if best > tolerance:
        for pair in range(pairs):
            if scores.flat[pair] >= TIE * best:
                return Rest(pair, best, 0.0)
    return Rest(NONE, best, 0.0)


# In a fixed bout


@interface
def choose_replay_in_bout(
    search: Any, table: Any, successor: Vectors, position: int, kind: int, turn: int, stream: Stream
) -> int:
    """Draw evenly from the pairs of the highest priority, or give NONE if none can be replayed.

    `turn` counts the bout's replays so far, and only the tuned search reads it.
    """
    top = -math.inf
    ties = 0
    for state in range(len(successor)):
        own_need = need(successor, position, state)
        top, ties = collect_ties(search.tied, ties, top, table, state, own_need, kind)
    return draw_tied(search.tied, ties, stream)


@helper
def priority(kind: int, gain: float, own_need: float) -> float:
    """Score a pair by one of the `PRIORITIES`. One that cannot be replayed keeps its -inf."""
    if gain == -math.inf or kind == BY_GAIN:
        return gain
    if kind == BY_EVB:
        return gain * own_need
    if kind == BY_NEED:
        return own_need
    return 0.0


@helper
def lowest_tie(top: float) -> float:
    """Give the lowest priority that ties with `top`, which may be negative."""
    return top - (1.0 - TIE) * abs(top)


@helper
def collect_ties(
    tied: Integers, ties: int, top: float, table: Any, state: int, own_need: float, kind: int
) -> tuple[float, int]:
    """Set a state's pairs against `tied[:ties]`, whose priority is `top`. Give both anew."""
    actions = action_count(table)
    for pair in range(actions * state, actions * (state + 1)):
        own = priority(kind, table.gain.flat[pair], own_need)
        if own >= lowest_tie(top) and own > -math.inf:
            if top < lowest_tie(own):
                ties = 0
            top = max(top, own)
            tied[ties] = pair
            ties += 1
    return top, ties


@helper
def draw_tied(tied: Integers, ties: int, stream: Stream) -> int:
    """Draw evenly from `tied[:ties]`, or give NONE if that is empty."""
    if ties == 0:
        return NONE
    return int(tied[integer_below(stream, ties)])
