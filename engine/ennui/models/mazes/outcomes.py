"""The checks of a world's outcomes, and its text."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any, NamedTuple

from ennui import limits
from ennui.errors import BadInput
from ennui.models.mazes.maze import reachable

_SUM_TOLERANCE = 1e-6


class Outcome(NamedTuple):
    state: Any
    action: Any
    probability: float
    next: Any
    reward: float
    done: bool


def check_size(states: list[Any], actions: list[Any]) -> None:
    if len(states) > limits.WORLD_STATES:
        raise BadInput(f"its states go past the limit of {limits.WORLD_STATES:,}.")
    if len(states) * len(actions) > limits.WORLD_PAIRS:
        raise BadInput(f"its states times its actions go past the limit of {limits.WORLD_PAIRS:,}.")


def _labels(given: Iterable[Any], what: str) -> list[Any]:
    """Whole numbers from 0 stand for themselves. Other labels are numbered as they first come."""
    labels = list(dict.fromkeys(given))
    counted = all(type(label) is int and label >= 0 for label in labels)
    if (max(labels) + 1 if counted else len(labels)) > limits.WORLD_STATES:
        raise BadInput(f"its {what} go past the limit of {limits.WORLD_STATES:,}.")
    return list(range(max(labels) + 1)) if counted else labels


def _check_outcomes(outcomes: list[Outcome]) -> dict[tuple[Any, Any], float]:
    """Gives each pair's total probability."""
    totals: dict[tuple[Any, Any], float] = defaultdict(float)
    for state, action, probability, _, reward, _ in outcomes:
        if not (isinstance(probability, Real) and 0 <= probability <= 1 + _SUM_TOLERANCE):
            raise BadInput(f"state {state}, action {action} has the probability {probability!r}.")
        if not (isinstance(reward, Real) and abs(reward) <= limits.MAGNITUDE):
            raise BadInput(f"state {state}, action {action} has the reward {reward!r}.")
        totals[state, action] += probability
    for (state, action), total in totals.items():
        if abs(total - 1) > _SUM_TOLERANCE:
            raise BadInput(
                f"the probabilities of state {state}, action {action} sum to {total:.8g}, not 1."
            )
    return totals


def _check_states(outcomes: list[Outcome], listed: set[Any], starts: Sequence[Any]) -> None:
    acting = {outcome.state for outcome in outcomes}
    ending = {outcome.next for outcome in outcomes if outcome.done}
    # An end needs no entry of its own, if its number follows on from the others'.
    numbered = all(type(state) is int for state in listed)
    highest = max(listed) + len(ending - listed) if numbered else math.inf
    for state, action, _, arrival, _, done in outcomes:
        stray = numbered and not (type(arrival) is int and 0 <= arrival <= highest)
        if arrival not in listed and (not done or stray):
            raise BadInput(
                f"state {state}, action {action} leads to the unknown next state {arrival}, which "
                "has no action. Give it its outcomes."
            )
    continuing = {outcome.next for outcome in outcomes if not outcome.done} | set(starts)
    if idle := listed - acting - (ending - continuing):
        raise BadInput(f"state {min(idle, key=str)} has no action. Give it one, or end there.")
    origins = defaultdict(list)
    for outcome in outcomes:
        origins[outcome.next].append(outcome.state)
    ways_out = reachable({o.state for o in outcomes if o.done}, origins.__getitem__)
    for start in starts:
        if start not in listed:
            raise BadInput(f"the start {start} is not one of its states.")
        if start not in ways_out:
            raise BadInput(f"the start {start} can reach no end: no outcome on the way is done.")


def world_text(outcomes: list[Outcome], listed: Sequence[Any], starts: Sequence[Any]) -> str:
    """The same for every way of giving this world."""
    if not 0 < len(outcomes) <= limits.WORLD_OUTCOMES:
        most = f"from 1 to the limit of {limits.WORLD_OUTCOMES:,}"
        raise BadInput(f"has {len(outcomes):,} outcomes, and may have {most}.")
    if not starts:
        raise BadInput("has no start.")
    totals = _check_outcomes(outcomes)
    outcomes = [outcome for outcome in outcomes if outcome.probability > 0]
    _check_states(outcomes, set(listed), starts)
    states = _labels([*listed, *(outcome.next for outcome in outcomes)], "states")
    actions = _labels((outcome.action for outcome in outcomes), "actions")
    check_size(states, actions)
    state, action = ({label: i for i, label in enumerate(each)} for each in (states, actions))
    # Rounded, so that a third is the same from Python and from a file.
    rows = sorted(
        (state[s], action[a], float(f"{p / totals[s, a]:.12g}"), state[to], r + 0.0, int(done))
        for s, a, p, to, r, done in outcomes
    )
    numbers = sorted({state[start] for start in starts})
    return json.dumps({"states": states, "actions": actions, "starts": numbers, "outcomes": rows})
