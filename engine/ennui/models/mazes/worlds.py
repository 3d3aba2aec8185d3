"""Tabular worlds: for each state and action, its outcomes. Their text is JSON."""

import functools
import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ennui import limits
from ennui.arrays import Array
from ennui.declare.parameter import Document, plain
from ennui.errors import BadInput, bare, located
from ennui.models.mazes.outcomes import Outcome, check_size, world_text
from ennui.sheets import read_sheet
from ennui.sheets.decimals import settle_decimal_mark

_COLUMNS = {
    "state": ("state", "from"),
    "action": ("action",),
    "probability": ("probability", "prob", "p"),
    "next": ("next_state", "next", "to"),
    "reward": ("reward",),
    "done": ("done", "terminated", "terminal", "ends", "end"),
    "start": ("start",),
}


class Tabular(NamedTuple):
    """States and actions are numbered by their places in these two lists of labels."""

    states: list[Any]
    actions: list[Any]
    starts: list[int]
    outcomes: Array  # a row of Outcome's fields each, by state and action


class GuessedStart(str):
    """The text of a world whose file names no start, so that its first row's state was taken."""


@functools.lru_cache(maxsize=64)
def parse_world(text: str) -> Tabular:
    fields = json.loads(text)
    return Tabular(
        fields["states"], fields["actions"], fields["starts"], np.array(fields["outcomes"])
    )


def _renumbered(world: Tabular, states: list[Any], actions: list[Any]) -> Tabular:
    def places(own: list[Any], among: list[Any]) -> Array:
        place = {label: index for index, label in enumerate(among)}
        return np.array([place[label] for label in own])

    state, action = places(world.states, states), places(world.actions, actions)
    outcomes = world.outcomes.copy()
    for field, numbers in {"state": state, "action": action, "next": state}.items():
        column = Outcome._fields.index(field)
        outcomes[:, column] = numbers[outcomes[:, column].astype(int)]
    in_order = np.lexsort(outcomes.T[::-1])
    return Tabular(states, actions, sorted(state[world.starts].tolist()), outcomes[in_order])


@functools.lru_cache(maxsize=64)
def under_one_numbering(texts: tuple[str, ...]) -> list[Tabular]:
    """The worlds of one run, in all of which a name has one number. The first keeps its own."""
    worlds = [parse_world(text) for text in texts]
    if len(set(texts)) == 1:
        return worlds
    states = list(dict.fromkeys(label for world in worlds for label in world.states))
    actions = list(dict.fromkeys(label for world in worlds for label in world.actions))
    check_size(states, actions)
    return [_renumbered(world, states, actions) for world in worlds]


def refuse_guessed_change_of_start(texts: Sequence[str]) -> None:
    """The order of a file's rows must not move the start in the middle of a run."""
    starts = [frozenset(w.states[s] for s in w.starts) for w in map(parse_world, texts)]
    distinct = list(dict.fromkeys(starts))
    for text, own in zip(texts, starts, strict=True):
        if not isinstance(text, GuessedStart):
            continue
        if other := next((each for each in distinct if not own <= each), None):
            raise BadInput(
                f'a world has no start column, and its first row has the state "{min(own)}". '
                f'Another of the same run begins in "{min(other, key=str)}". Give each file a '
                "start column."
            )


def _items(entries: Any) -> Iterable[tuple[Any, Any]]:
    if not isinstance(entries, Mapping | list | tuple):
        raise BadInput("must give, for each state and action, a list of outcomes.")
    pairs = entries.items() if isinstance(entries, Mapping) else enumerate(entries)
    items = [(plain(label), entry) for label, entry in pairs]
    if listed := [label for label, _ in items if isinstance(label, list)]:
        raise BadInput(f"a state or an action must be a number or a name, not {listed[0]}.")
    return items


def _starts_of(environment: Any) -> list[int]:
    """The states in which a Gymnasium environment begins."""
    chances = np.asarray(getattr(environment, "initial_state_distrib", ()), float)
    starts = np.flatnonzero(chances)
    if not len(starts):
        raise BadInput("the environment does not say where it begins. Give starts.")
    if not np.allclose(chances[starts], chances[starts[0]]):
        raise BadInput(
            "the environment's starts are not equally likely, as a world's are. Give starts."
        )
    return list(starts.tolist())


def _table_of(environment: Any) -> Any:
    """The outcomes of a Gymnasium environment."""
    if not hasattr(environment, "P"):
        raise BadInput(f"{type(environment).__name__} has no table of outcomes, P.")
    if getattr(environment, "fickle_passenger", False):
        raise BadInput("a fickle passenger is not in the environment's table of outcomes.")
    return environment.P


def world(table: Any, starts: Sequence[Any] | None = None) -> Document:
    """Make a world for `replay` from a table of outcomes, or from a Gymnasium environment.

    Parameters
    ----------
    table
        `table[state][action]` is a list of (probability, next state, reward, whether the episode
        ends). Or an environment that has such a table as `P`. Its wrappers, its time limit among
        them, are not carried over.
    starts
        The states in which an episode may begin. By default the environment's own, or else 0.

    Returns
    -------
    The value to give as `world`, which carries the checked table with it.

    Examples
    --------
    >>> choice = ennui.world({0: {0: [(1.0, 1, 1.0, True)], 1: [(1.0, 1, 0.0, True)]}})
    >>> result = ennui.simulate("replay", world=choice)
    """
    outcomes = []
    with located("world:"):
        if hasattr(table, "unwrapped"):
            environment = table.unwrapped
            table = _table_of(environment)
            starts = _starts_of(environment) if starts is None else starts
        starts = [0] if starts is None else plain(starts)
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
        text = world_text(outcomes, listed, starts if isinstance(starts, list) else [starts])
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
        settle_decimal_mark(sheet, [header["probability"], header["reward"]])
        for name in header.values():
            if name != header["done"]:
                sheet.refuse(sheet.lacks_label(name), lambda row: f"{name} is empty.")  # noqa: B023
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
        outcomes = list(map(Outcome, *columns))
        if start := sheet.find("start"):
            starts = [states[row] for row in np.flatnonzero(sheet.flags(start))]
            return world_text(outcomes, states, starts)
        if 0 in states:
            return world_text(outcomes, states, [0])
        return GuessedStart(world_text(outcomes, states, states[:1]))
