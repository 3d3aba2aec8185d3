"""Reading paths from a table, which has a row for each state that a participant visited."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ennui_kernels.replay.paths import VISIT
from ennui_kernels.replay.table import NONE
from ennui_kernels.replay.world import MAZE_ACTIONS, World

from ennui.arrays import Array
from ennui.declare.likelihood import Observed
from ennui.errors import BadInput, located
from ennui.models.mazes.maze import read_maze
from ennui.models.mazes.terrain import Place, common_size, terrain_of
from ennui.models.mazes.worlds import parse_world
from ennui.models.replay.numbering import Episode, refuse_counting_from_one
from ennui.sheets.sheet import NO_VALUE, Sheet

_UNKNOWN = NONE - 1  # a label that the world lacks


def read_paths(
    sheet: Sheet,
    groups: list[Array],
    shape: Mapping[str, Any],
    folder: Path,
    count_from: int | None = None,
) -> list[Observed]:
    """Read each participant's path. `groups` has each one's rows, in order.

    `count_from` is the number of a maze's first cell, row and column, if the user states it.
    """
    places = _places_of_rows(sheet, shape, folder)
    if shape["world"] and count_from is not None:
        raise BadInput("count_from is for a maze. A world's states go by their own labels.")
    if not shape["world"] and count_from is None:
        _check_numbering(sheet, groups, places)
    paths = []
    for rows in groups:
        own_places = [places[row] for row in rows]
        paths.append(_read_path(sheet.select(rows), rows, own_places, count_from or 0))
    return paths


def _check_numbering(sheet: Sheet, groups: list[Array], places: list[Place]) -> None:
    """Check everyone's positions together against the starts and goals of their mazes."""
    positions = np.column_stack([sheet.numbers(header) for header in _position_headers(sheet)])
    if (positions == 0).any():
        return
    episodes = []
    for rows in groups:
        begins = _begins_episode(sheet.select(rows), [places[row] for row in rows])
        for first, last in zip(rows[begins], rows[np.roll(begins, -1)], strict=True):
            episodes.append(Episode(places[first].maze, positions[first], positions[last]))
    refuse_counting_from_one(episodes)


def _begins_episode(sheet: Sheet, places: list[Place]) -> Array:
    """Mark one participant's rows that begin an episode. One also begins where the maze changes."""
    episode = sheet.required_labels(sheet.require("episode"))[0]
    changes_place = [True, *(one != other for one, other in itertools.pairwise(places))]
    return np.asarray((episode != np.roll(episode, 1)) | changes_place)


def _places_of_rows(sheet: Sheet, shape: Mapping[str, Any], folder: Path) -> list[Place]:
    """Give each row's place: the maze that it names, or else the model's maze or world."""
    usual = Place(shape["maze"], shape["world"], shape["bumps"])
    if "maze" not in sheet.columns or usual.world:
        return [usual] * len(sheet)
    place_named = {}
    places = []
    for row, name in enumerate(sheet.cells("maze").tolist()):
        if name not in place_named:
            with located(f"{sheet.location(row)} maze"):
                place_named[name] = usual._replace(maze=read_maze(name, folder))
        places.append(place_named[name])
    return places


def _read_path(sheet: Sheet, rows: Array, places: list[Place], count_from: int) -> Observed:
    """Read one participant's rows as visits."""
    distinct = tuple(dict.fromkeys(places))
    terrain = terrain_of(distinct)
    world_of = {place: index for index, place in enumerate(distinct)}

    visits = np.zeros(len(sheet), VISIT)
    visits["world"] = [world_of[place] for place in places]
    visits["reward"] = np.nan
    visits["begins"] = _begins_episode(sheet, places)
    goes_on = ~np.roll(visits["begins"], -1)  # the next row is of the same episode

    world_text = places[0].world
    if world_text:
        number = _read_labels(sheet, sheet.require("state"), parse_world(world_text).states)
    else:
        height, width, _ = common_size(distinct)
        number = _read_cells(sheet, height, width, count_from)
    sheet.refuse(number == NONE, lambda _: "it does not say where the path is.")
    visits["state"] = terrain.state_of[number]

    if world_text:
        _fill_world_moves(sheet, visits, goes_on, terrain.worlds, parse_world(world_text).actions)
    else:
        _fill_maze_moves(sheet, visits, goes_on, terrain.worlds)
    visits["scored"] = visits["action"] != NONE
    return Observed(rows, visits, terrain)


def _read_whole_numbers(
    sheet: Sheet, name: str, count: int, first: int = 0, advice: str = ""
) -> Array:
    """Read a column of `count` numbers that begin at `first` as indices, with NONE where empty."""
    numbers = sheet.numbers(name)
    is_valid = np.isin(numbers, first + np.arange(count)) | np.isnan(numbers)
    sheet.refuse(
        ~is_valid,
        lambda row: (
            f"{name} {numbers[row]:g} is not one of {first} to {first + count - 1}.{advice}"
        ),
    )
    return np.nan_to_num(numbers - first, nan=NONE).astype(int)


def _read_labels(sheet: Sheet, name: str, labels: list[Any]) -> Array:
    """Read a column as positions among a world's labels, with NONE where it is empty."""
    position_of = dict.fromkeys(NO_VALUE, NONE)
    for position, label in enumerate(labels):
        position_of[str(label)] = position
    codes, texts = sheet.distinct(name)
    positions = []
    for text in texts:
        # A column of whole numbers that has gaps is often written as 1.0, 2.0 and so on.
        spelling = text if text in position_of else text.removesuffix(".0")
        positions.append(position_of.get(spelling, _UNKNOWN))
    found: Array = np.array(positions)[codes]
    sheet.refuse(found == _UNKNOWN, lambda row: f'the world has no {name} "{texts[codes[row]]}".')
    return found


def _position_headers(sheet: Sheet) -> list[str]:
    """Name the columns that give a position in a maze: the cell, or else its row and column."""
    if "cell" in sheet.columns or "row" not in sheet.columns:
        return [sheet.require("cell", advice="Or give row and column.")]
    return ["row", sheet.require("column")]


def _read_cells(sheet: Sheet, height: int, width: int, count_from: int) -> Array:
    """Read each row's cell of a maze, counted from 0."""
    headers = _position_headers(sheet)
    advice = "" if count_from else " If positions count from 1, add count_from = 1."
    if len(headers) == 1:
        return _read_whole_numbers(sheet, headers[0], height * width, count_from, advice)
    row = _read_whole_numbers(sheet, headers[0], height, count_from, advice)
    column = _read_whole_numbers(sheet, headers[1], width, count_from, advice)
    return np.where((row == NONE) | (column == NONE), NONE, row * width + column)


def _fill_maze_moves(sheet: Sheet, visits: Array, goes_on: Array, worlds: World) -> None:
    """Fill in each move's arrival, which is the next row's cell, and the action that led there."""
    where = visits["world"], visits["state"]
    offered = worlds.offered[where]
    is_terminal = worlds.is_terminal[where]
    is_wall = (visits["state"] == NONE) | ~(offered.any(axis=1) | is_terminal)
    sheet.refuse(is_wall, lambda _: "this cell is a wall.")
    sheet.refuse(goes_on & is_terminal, lambda _: "the episode goes on after this terminal cell.")

    visits["arrival"] = np.roll(visits["state"], -1)
    leads_to = worlds.next_state.reshape(worlds.offered.shape)[where]
    is_possible = offered & (leads_to == visits["arrival"][:, None])  # by row and action
    if "action" in sheet.columns:
        given = _read_whole_numbers(sheet, "action", MAZE_ACTIONS)[:, None]
        is_possible &= (given == np.arange(MAZE_ACTIONS)) | (given == NONE)
    _refuse_unclear_moves(sheet, visits, goes_on, is_possible.sum(axis=1))
    visits["action"] = np.where(goes_on, is_possible.argmax(axis=1), NONE)


def _refuse_unclear_moves(sheet: Sheet, visits: Array, goes_on: Array, actions: Array) -> None:
    """Refuse a move that no action makes, or that several do. `actions` counts them by row.

    The fault is laid at the row that the move arrives in.
    """
    has_stayed = np.roll(visits["state"] == visits["arrival"], 1)

    def why_impossible(row: int) -> str:
        if has_stayed[row]:
            return "the path stays in its cell, which no move here does."
        reason = "no move leads here from the row before: the cells are not neighbours"
        if "action" in sheet.columns:
            reason += ", or the action is another."
        return reason

    sheet.refuse(np.roll(goes_on & (actions == 0), 1), why_impossible)
    sheet.refuse(
        np.roll(goes_on & (actions > 1), 1),
        lambda _: (
            "the path stays in a cell with several walls, and the agent learns from the one "
            "that it bumped. Add a column action: 0 up, 1 down, 2 right, 3 left."
        ),
    )


def _fill_world_moves(
    sheet: Sheet, visits: Array, goes_on: Array, worlds: World, action_labels: list[Any]
) -> None:
    """Fill in each action and reward from the table, and find the state that the action led to.

    The next row gives that state, but not whether the episode ended there. After an episode's last
    row the world's outcomes must tell.
    """
    visits["action"] = _read_labels(sheet, sheet.require("action"), action_labels)
    visits["reward"] = sheet.numbers(sheet.require("reward"))
    acts = visits["action"] != NONE
    sheet.refuse(goes_on & ~acts, lambda _: "the action is empty, and the episode goes on.")
    sheet.refuse(acts & ~np.isfinite(visits["reward"]), lambda _: "the action has no reward.")
    offered = worlds.offered[0, visits["state"], visits["action"]]
    sheet.refuse(acts & ~offered, lambda _: "the state does not offer this action.")

    next_state = np.roll(visits["state"], -1)
    pairs = worlds.offered.shape[2] * visits["state"] + visits["action"]
    first_outcome = worlds.first_outcome[0]
    for row in np.flatnonzero(acts).tolist():
        outcomes = np.arange(first_outcome[pairs[row]], first_outcome[pairs[row] + 1])
        arrivals = worlds.arrival[outcomes]
        ends_episode = worlds.is_terminal[0, arrivals]
        if goes_on[row]:
            reaches_next_row = worlds.cell_of[arrivals] == next_state[row]
            fits = reaches_next_row & ~(ends_episode & acts[row + 1])
        else:
            fits = np.ones(len(outcomes), bool)
        if not fits.any():
            raise BadInput(
                f"{sheet.location(row + 1)} the action before cannot lead to this state."
            )
        if not goes_on[row] and not ends_episode.any() and len(set(arrivals)) > 1:
            raise BadInput(
                f"{sheet.location(row)} the episode stops short, and this action has several "
                "outcomes. Add a last row with the state reached, and no action."
            )
        # Of those that fit, prefer one that ends, then one that pays as seen, then the likeliest.
        pays_as_seen = worlds.payoff[outcomes] == visits["reward"][row]
        ranking = np.lexsort((worlds.chance[outcomes], pays_as_seen, ends_episode, fits))
        visits["arrival"][row] = arrivals[ranking[-1]]
