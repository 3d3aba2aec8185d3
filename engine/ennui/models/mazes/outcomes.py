"""From the outcomes of a world, as a user lists them, to its checked text."""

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
    """One thing that an action may lead to, with states and actions as the user labels them."""

    state: Any
    action: Any
    probability: float
    next_state: Any
    reward: float
    done: bool  # whether it ends the episode


def world_text(outcomes: list[Outcome], listed: Sequence[Any], starts: Sequence[Any]) -> str:
    """Check a world, and write it as JSON that is the same for every way of giving it.

    `listed` are the states that have an entry of their own. A state in which episodes only end
    needs none.
    """
    if not 0 < len(outcomes) <= limits.WORLD_OUTCOMES:
        allowed = f"from 1 to the limit of {limits.WORLD_OUTCOMES:,}"
        raise BadInput(f"has {len(outcomes):,} outcomes, and may have {allowed}.")
    if not starts:
        raise BadInput("has no start.")
    _check_numbers(outcomes)
    totals = _total_probabilities(outcomes)
    possible = [outcome for outcome in outcomes if outcome.probability > 0]
    listed_states = set(listed)
    _check_next_states(possible, listed_states)
    _check_states_have_actions(possible, listed_states, starts)
    _check_starts(possible, listed_states, starts)

    next_states = [outcome.next_state for outcome in possible]
    states = _labels_in_order([*listed, *next_states], "states")
    actions = _labels_in_order([outcome.action for outcome in possible], "actions")
    check_size(states, actions)
    state_number = numbering(states)
    action_number = numbering(actions)
    rows = []
    for state, action, probability, next_state, reward, done in possible:
        # Rounded, so that a third is the same from Python and from a file.
        rounded = float(f"{probability / totals[state, action]:.12g}")
        row = (
            state_number[state],
            action_number[action],
            rounded,
            state_number[next_state],
            reward + 0.0,  # one text for 0, 0.0 and -0.0
            int(done),
        )
        rows.append(row)
    start_numbers = sorted({state_number[start] for start in starts})
    return json.dumps(
        {"states": states, "actions": actions, "starts": start_numbers, "outcomes": sorted(rows)}
    )


def numbering(labels: Sequence[Any]) -> dict[Any, int]:
    """Map each label to its index."""
    return {label: index for index, label in enumerate(labels)}


def _check_count(count: int, noun: str) -> None:
    if count > limits.WORLD_STATES:
        raise BadInput(f"its {noun} go past the limit of {limits.WORLD_STATES:,}.")


def check_size(states: list[Any], actions: list[Any]) -> None:
    """Refuse a world with too many states, or too many pairs of a state and an action."""
    _check_count(len(states), "states")
    if len(states) * len(actions) > limits.WORLD_PAIRS:
        raise BadInput(f"its states times its actions go past the limit of {limits.WORLD_PAIRS:,}.")


def _labels_in_order(given: Iterable[Any], noun: str) -> list[Any]:
    """List the states, or the actions, in the order in which they are numbered.

    Whole numbers from 0 stand for themselves. Other labels are numbered as they first come.
    """
    labels = list(dict.fromkeys(given))
    are_numbers = all(type(label) is int and label >= 0 for label in labels)
    count = max(labels) + 1 if are_numbers else len(labels)
    _check_count(count, noun)
    return list(range(count)) if are_numbers else labels


def _check_numbers(outcomes: list[Outcome]) -> None:
    """Refuse a probability or a reward that is no number, or is out of range."""
    for state, action, probability, _, reward, _ in outcomes:
        if not (isinstance(probability, Real) and 0 <= probability <= 1 + _SUM_TOLERANCE):
            raise BadInput(f"state {state}, action {action} has the probability {probability!r}.")
        if not (isinstance(reward, Real) and abs(reward) <= limits.MAGNITUDE):
            raise BadInput(f"state {state}, action {action} has the reward {reward!r}.")


def _total_probabilities(outcomes: list[Outcome]) -> dict[tuple[Any, Any], float]:
    """Sum the probabilities of each state and action, and refuse a sum that is not about 1."""
    totals: dict[tuple[Any, Any], float] = defaultdict(float)
    for outcome in outcomes:
        totals[outcome.state, outcome.action] += outcome.probability
    for (state, action), total in totals.items():
        if abs(total - 1) > _SUM_TOLERANCE:
            raise BadInput(
                f"the probabilities of state {state}, action {action} sum to {total:.8g}, not 1."
            )
    return totals


def _check_next_states(outcomes: list[Outcome], listed: set[Any]) -> None:
    """Refuse an outcome that leads to a state with no entry, unless the episode ends there.

    Where states are numbered, such an end's number must follow on from the others'.
    """
    are_numbered = all(type(state) is int for state in listed)
    unlisted_ends = {outcome.next_state for outcome in outcomes if outcome.done} - listed
    highest = max(listed) + len(unlisted_ends) if are_numbered else math.inf
    for state, action, _, next_state, _, done in outcomes:
        if next_state in listed:
            continue
        follows_on = type(next_state) is int and 0 <= next_state <= highest
        if not done or (are_numbered and not follows_on):
            raise BadInput(
                f"state {state}, action {action} leads to the unknown next state {next_state}, "
                "which has no action. Give it its outcomes."
            )


def _check_states_have_actions(
    outcomes: list[Outcome], listed: set[Any], starts: Sequence[Any]
) -> None:
    """Refuse a listed state that has no action, unless episodes only ever end there."""
    with_actions = {outcome.state for outcome in outcomes}
    ended_in = {outcome.next_state for outcome in outcomes if outcome.done}
    passed_through = {outcome.next_state for outcome in outcomes if not outcome.done}
    only_ended_in = ended_in - passed_through - set(starts)
    stuck = listed - with_actions - only_ended_in
    if stuck:
        raise BadInput(f"state {min(stuck, key=str)} has no action. Give it one, or end there.")


def _check_starts(outcomes: list[Outcome], listed: set[Any], starts: Sequence[Any]) -> None:
    """Refuse a start that is no state, or from which no episode could end."""
    predecessors = defaultdict(list)
    for outcome in outcomes:
        predecessors[outcome.next_state].append(outcome.state)
    can_end_at_once = {outcome.state for outcome in outcomes if outcome.done}
    can_end = reachable(can_end_at_once, lambda state: predecessors[state])
    for start in starts:
        if start not in listed:
            raise BadInput(f"the start {start} is not one of its states.")
        if start not in can_end:
            raise BadInput(f"the start {start} can reach no end: no outcome on the way is done.")
