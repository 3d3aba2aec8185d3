"""Tabular worlds: for each state and action, its outcomes. Their text is JSON."""

import functools
import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ennui import limits
from ennui.errors import BadInput, bare, located
from ennui.models.declaration import Array, Document
from ennui.models.maze import reachable
from ennui.models.values import plain
from ennui.sheets import read_sheet

_COLUMNS = {
    "state": ("state", "from"),
    "action": ("action",),
    "probability": ("probability", "prob", "p"),
    "next": ("next_state", "next", "to"),
    "reward": ("reward",),
    "done": ("done", "terminated", "terminal", "ends", "end"),
    "start": ("start",),
}
_SUM_TOLERANCE = 1e-6


class Outcome(NamedTuple):
    state: Any
    action: Any
    probability: float
    next: Any
    reward: float
    done: bool


class Tabular(NamedTuple):
    """States and actions are numbered by their places in these two lists of labels."""

    states: list[Any]
    actions: list[Any]
    starts: list[int]
    outcomes: Array  # a row of Outcome's fields each, by state and action


@functools.lru_cache(maxsize=64)
def parse_world(text: str) -> Tabular:
    fields = json.loads(text)
    return Tabular(
        fields["states"], fields["actions"], fields["starts"], np.array(fields["outcomes"])
    )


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


def _text(outcomes: list[Outcome], listed: Sequence[Any], starts: Sequence[Any]) -> str:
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
    if len(states) * len(actions) > limits.WORLD_PAIRS:
        raise BadInput(f"its states times its actions go past the limit of {limits.WORLD_PAIRS:,}.")
    state, action = ({label: i for i, label in enumerate(each)} for each in (states, actions))
    # Rounded, so that a third is the same from Python and from a file.
    rows = sorted(
        (state[s], action[a], float(f"{p / totals[s, a]:.12g}"), state[to], r + 0.0, int(done))
        for s, a, p, to, r, done in outcomes
    )
    numbers = sorted({state[start] for start in starts})
    return json.dumps({"states": states, "actions": actions, "starts": numbers, "outcomes": rows})


def _items(entries: Any) -> Iterable[tuple[Any, Any]]:
    if not isinstance(entries, Mapping | list | tuple):
        raise BadInput("must give, for each state and action, a list of outcomes.")
    pairs = entries.items() if isinstance(entries, Mapping) else enumerate(entries)
    return [(plain(label), entry) for label, entry in pairs]


def world(table: Any, starts: Sequence[Any] = (0,)) -> Document:
    """Make a world for `replay` from a table of outcomes.

    Parameters
    ----------
    table
        `table[state][action]` is a list of (probability, next state, reward, whether the episode
        ends), as in Gymnasium's `env.unwrapped.P`.
    starts
        The states in which an episode may begin.

    Returns
    -------
    The value to give as `world`, which carries the checked table with it.

    Examples
    --------
    >>> choice = ennui.world({0: {0: [(1.0, 1, 1.0, True)], 1: [(1.0, 1, 0.0, True)]}})
    >>> result = ennui.simulate("replay", world=choice)
    """
    outcomes, starts = [], plain(starts)
    with located("world:"):
        for state, offers in _items(table):
            for action, entries in _items(offers):
                for entry in plain(entries) or [[0.0, state, 0.0, False]]:
                    if not isinstance(entry, list) or len(entry) != 4:
                        raise BadInput(
                            f"state {state}, action {action} has the outcome {entry!r}. Give "
                            "(probability, next state, reward, done)."
                        )
                    outcomes.append(Outcome(state, action, *entry))
        listed = [state for state, _ in _items(table)]
        text = _text(outcomes, listed, starts if isinstance(starts, list) else [starts])
    named = Document(f"world_{hashlib.sha256(text.encode()).hexdigest()[:8]}")
    named.text = text
    return named


def read_world(given: str, folder: Path) -> str:
    """The text of the world in a CSV file, which has a row an outcome; "" is no world."""
    if not given:
        return ""
    names = {bare(name) for each in _COLUMNS.values() for name in each}
    with located(f'"{given}"'):
        sheet = read_sheet(given, folder, lambda name: bare(name) in names, limits.WORLD_OUTCOMES)
        header = {key: sheet.require(*each) for key, each in _COLUMNS.items() if key != "start"}
        sheet.settle_decimal_mark([header["probability"], header["reward"]])
        for name in header.values():
            if name != header["done"]:
                sheet.refuse(sheet.is_empty(name), lambda row: f"{name} is empty.")  # noqa: B023
        states, actions, arrivals = (
            [
                int(float(cell)) if cell.removesuffix(".0").isdecimal() else cell
                for cell in sheet.cells(header[key])
            ]
            for key in ("state", "action", "next")
        )
        chances, rewards = (
            sheet.numbers(header[key]).tolist() for key in ("probability", "reward")
        )
        columns = states, actions, chances, arrivals, rewards, sheet.flags(header["done"]).tolist()
        starts = [0 if 0 in states else states[0]]
        if start := sheet.find("start"):
            starts = [states[row] for row in np.flatnonzero(sheet.flags(start))]
        return _text(list(map(Outcome, *columns)), states, starts)
