"""Worlds: tasks other than mazes, given by the outcomes of each action in each state.

A world comes from a CSV file (`read_world`) or from Python (`world`). Either way it becomes a text
in JSON, which is what a study and its result hold. `parse_world` makes arrays of that text.
"""

import functools
import itertools
import json
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ennui import limits
from ennui.arrays import Array
from ennui.declare.parameter import Document, named_by_content, plain
from ennui.errors import BadInput, bare, located
from ennui.models.mazes.outcomes import Outcome, check_size, numbering, world_text
from ennui.sheets import Sheet, read_sheet
from ennui.sheets.decimals import settle_decimal_mark

_HEADERS = {  # those that a file may have for each field of an outcome
    "state": ("state", "from"),
    "action": ("action",),
    "probability": ("probability", "prob", "p"),
    "next_state": ("next_state", "next", "to"),
    "reward": ("reward",),
    "done": ("done", "terminated", "terminal", "ends", "end"),
}
_START = "start"  # an optional column, which is true in the rows of a starting state
_BARE_HEADERS = {bare(header) for header in itertools.chain([_START], *_HEADERS.values())}
# Gymnasium's wrappers that only watch or draw, or that limit an episode as `max_steps` does.
_PASSIVE_WRAPPERS = (
    *("TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics"),
    *("RenderCollection", "RecordVideo", "HumanRendering"),
)


# From a file


class GuessedStart(str):
    """The text of a world whose file names no start, so that its first row's state was taken."""


def read_world(given: str, folder: Path) -> str:
    """Give the text of the world in a CSV file, which has a row an outcome. "" is no world.

    Without a start column, episodes begin in state 0 or, if there is none, in the first row's.
    """
    if not given:
        return ""
    with located(f'"{given}"'):
        sheet = read_sheet(given, folder, _is_wanted, limits.WORLD_OUTCOMES)
        sheet.refuse_unreadable(filter(_is_wanted, sheet.columns))
        outcomes = _outcomes_in_sheet(sheet)
        states = [outcome.state for outcome in outcomes]
        start_header = sheet.find(_START)
        if start_header:
            start_rows = np.flatnonzero(sheet.flags(start_header))
            return world_text(outcomes, states, starts=[states[row] for row in start_rows])
        if 0 in states:
            return world_text(outcomes, states, starts=[0])
        return GuessedStart(world_text(outcomes, states, starts=[states[0]]))


def _is_wanted(header: str) -> bool:
    """Say whether a world's file may have this header."""
    return bare(header) in _BARE_HEADERS


def _outcomes_in_sheet(sheet: Sheet) -> list[Outcome]:
    """Read an outcome from each row. Only `done` may be empty, and is then false."""
    headers = {field: sheet.require(*names) for field, names in _HEADERS.items()}
    settle_decimal_mark(sheet, [headers["probability"], headers["reward"]])
    for field, header in headers.items():
        if field != "done":
            _refuse_empty_cells(sheet, header)
    states = _read_labels(sheet, headers["state"])
    actions = _read_labels(sheet, headers["action"])
    next_states = _read_labels(sheet, headers["next_state"])
    probabilities = sheet.numbers(headers["probability"]).tolist()
    rewards = sheet.numbers(headers["reward"]).tolist()
    done = sheet.flags(headers["done"]).tolist()
    return list(map(Outcome, states, actions, probabilities, next_states, rewards, done))


def _refuse_empty_cells(sheet: Sheet, header: str) -> None:
    sheet.refuse(sheet.lacks_label(header), lambda row: f"{header} is empty.")


def _read_labels(sheet: Sheet, header: str) -> list[int | str]:
    """Read a column of states or actions. Those such as "3" and "3.0" are whole numbers."""
    labels: list[int | str] = []
    for cell in sheet.cells(header):
        is_whole = cell.removesuffix(".0").isdecimal()
        labels.append(int(float(cell)) if is_whole else cell)
    return labels


# From Python


def world(table: Any, starts: Sequence[Any] | None = None) -> Document:
    """Make a world for `replay` from a table of outcomes, or from a Gymnasium environment.

    Parameters
    ----------
    table
        `table[state][action]` is a list of (probability, next state, reward, whether the episode
        ends). Or an environment that has such a table as `P`. Its time limit is not carried over,
        and a wrapper that may change its rewards or moves is refused.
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
    with located("world:"):
        if hasattr(table, "unwrapped"):
            _refuse_wrappers(table)
            environment = table.unwrapped
            table = _table_of(environment)
            if starts is None:
                starts = _starts_of(environment)
        starts = [0] if starts is None else plain(starts)
        if not isinstance(starts, list):
            starts = [starts]
        outcomes = _outcomes_in_table(table)
        listed = [state for state, _ in _labelled_entries(table)]
        text = world_text(outcomes, listed, starts)
    return named_by_content("world", text)


def _outcomes_in_table(table: Any) -> list[Outcome]:
    """List the outcomes in `table[state][action]`."""
    outcomes = []
    for state, by_action in _labelled_entries(table):
        for action, given in _labelled_entries(by_action):
            entries = plain(given)
            if not entries:  # so that the action is refused, for probabilities that sum to 0
                entries = [[0.0, state, 0.0, False]]
            if not isinstance(entries, Iterable):
                entries = [entries]
            for entry in entries:
                if not _is_outcome(entry):
                    raise BadInput(
                        f"state {state}, action {action} has the outcome {entry!r}. Give "
                        "(probability, next state, reward, done)."
                    )
                outcomes.append(Outcome(state, action, *entry))
    return outcomes


def _is_outcome(entry: Any) -> bool:
    """Say whether an entry has the form of an outcome. Its numbers are checked later."""
    if not isinstance(entry, list) or len(entry) != 4:
        return False
    _, next_state, _, done = entry
    return isinstance(next_state, Hashable) and done in (False, True)


def _labelled_entries(entries: Any) -> list[tuple[Any, Any]]:
    """Pair each entry of a mapping with its key, or each entry of a list with its index."""
    if not isinstance(entries, Mapping | list | tuple):
        raise BadInput("must give, for each state and action, a list of outcomes.")
    pairs = entries.items() if isinstance(entries, Mapping) else enumerate(entries)
    labelled = [(plain(label), entry) for label, entry in pairs]
    for label, _ in labelled:
        if isinstance(label, list):
            raise BadInput(f"a state or an action must be a number or a name, not {label}.")
    return labelled


def _refuse_wrappers(environment: Any) -> None:
    """Refuse a wrapper that may change the task, since the table of outcomes knows none."""
    while environment is not environment.unwrapped:
        name = type(environment).__name__
        if name not in _PASSIVE_WRAPPERS:
            raise BadInput(
                f"the wrapper {name} is not in the environment's table of outcomes. Give "
                "env.unwrapped to do without it, or give a table that has its effect."
            )
        environment = environment.env


def _table_of(environment: Any) -> Any:
    """Give the table of outcomes of a Gymnasium environment."""
    if not hasattr(environment, "P"):
        raise BadInput(f"{type(environment).__name__} has no table of outcomes, P.")
    if getattr(environment, "fickle_passenger", False):  # an option of Taxi's
        raise BadInput("a fickle passenger is not in the environment's table of outcomes.")
    return environment.P


def _starts_of(environment: Any) -> list[int]:
    """List the states in which a Gymnasium environment begins."""
    probabilities = np.asarray(getattr(environment, "initial_state_distrib", ()), float)
    starts = np.flatnonzero(probabilities)
    if len(starts) == 0:
        raise BadInput("the environment does not say where it begins. Give starts.")
    if not np.allclose(probabilities[starts], probabilities[starts[0]]):
        raise BadInput(
            "the environment's starts are not equally likely, as a world's are. Give starts."
        )
    return list(starts.tolist())


# From a world's text to arrays


class NumberedWorld(NamedTuple):
    """A world in which each state and action is its index in one of these two lists of labels."""

    states: list[Any]
    actions: list[Any]
    starts: list[int]
    outcomes: Array  # a column for each field of an `Outcome`; sorted by state and action


@functools.lru_cache(maxsize=64)
def parse_world(text: str) -> NumberedWorld:
    """Make arrays of a world's text, which was checked when it was written."""
    fields = json.loads(text)
    outcomes = np.array(fields["outcomes"])
    return NumberedWorld(fields["states"], fields["actions"], fields["starts"], outcomes)


@functools.lru_cache(maxsize=64)
def under_one_numbering(texts: tuple[str, ...]) -> list[NumberedWorld]:
    """Parse the worlds of one run, so that a label has the same number in all of them.

    The first world keeps its own numbers.
    """
    worlds = [parse_world(text) for text in texts]
    if len(set(texts)) == 1:
        return worlds
    states = list(dict.fromkeys(label for each in worlds for label in each.states))
    actions = list(dict.fromkeys(label for each in worlds for label in each.actions))
    check_size(states, actions)
    return [_renumbered(each, states, actions) for each in worlds]


def _renumbered(old: NumberedWorld, states: list[Any], actions: list[Any]) -> NumberedWorld:
    """Number a world by these lists of labels, which include its own."""
    state_number = numbering(states)
    action_number = numbering(actions)
    new_state = np.array([state_number[label] for label in old.states])
    new_action = np.array([action_number[label] for label in old.actions])
    outcomes = old.outcomes.copy()
    for field, new in (("state", new_state), ("action", new_action), ("next_state", new_state)):
        column = Outcome._fields.index(field)
        outcomes[:, column] = new[outcomes[:, column].astype(int)]
    in_order = np.lexsort(outcomes.T[::-1])  # lexsort's last key comes first
    starts = sorted(new_state[old.starts].tolist())
    return NumberedWorld(states, actions, starts, outcomes[in_order])


def refuse_guessed_change_of_start(texts: Sequence[str]) -> None:
    """Refuse the worlds of a run if the mere order of a file's rows would move the start."""
    starts_by_world = []
    for text in texts:
        parsed = parse_world(text)
        starts_by_world.append(frozenset(parsed.states[start] for start in parsed.starts))
    distinct_starts = list(dict.fromkeys(starts_by_world))
    for text, own in zip(texts, starts_by_world, strict=True):
        if not isinstance(text, GuessedStart):
            continue
        for other in distinct_starts:
            if not own <= other:
                raise BadInput(
                    f'a world has no start column, and its first row has the state "{min(own)}". '
                    f'Another of the same run begins in "{min(other, key=str)}". Give each file a '
                    "start column."
                )
