"""The likelihood of paths: reading them from a table, and following them with `replay`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ennui_kernels.replay import paths as kernels
from ennui_kernels.replay.agent import FIXED, RATIONAL
from ennui_kernels.replay.table import NONE

from ennui.arrays import Array
from ennui.declare.likelihood import Column, Likelihood, Observed
from ennui.declare.output import Output
from ennui.declare.parameter import Columns, Faults
from ennui.errors import BadInput, located
from ennui.models.mazes.maze import read_maze
from ennui.models.mazes.terrain import Place, Terrain, common_size, terrain_of
from ennui.models.mazes.worlds import parse_world
from ennui.sheets.sheet import NO_VALUE, Sheet

_UNTRACED = kernels.Trace(*np.zeros((4, 0, 0)))


def _whole_numbers(sheet: Sheet, name: str, count: int) -> Array:
    """From 0 to below `count`, or NONE where the cell is empty."""
    numbers = sheet.numbers(name)
    known = np.isin(numbers, np.arange(count)) | np.isnan(numbers)
    sheet.refuse(~known, lambda i: f"{name} {numbers[i]:g} is not one of 0 to {count - 1}.")
    return np.nan_to_num(numbers, nan=NONE).astype(int)


def _labelled(sheet: Sheet, name: str, labels: list[Any]) -> Array:
    """Each row's place among a world's labels, or NONE where the cell is empty."""
    codes, texts = sheet.distinct(name)
    position = dict.fromkeys(NO_VALUE, NONE) | {str(label): i for i, label in enumerate(labels)}
    known = [position.get(text, position.get(text.removesuffix(".0"), -2)) for text in texts]
    found: Array = np.array(known)[codes]
    sheet.refuse(found < NONE, lambda i: f'the world has no {name} "{texts[codes[i]]}".')
    return found


def _cells(sheet: Sheet, height: int, width: int) -> Array:
    if "cell" in sheet.columns or "row" not in sheet.columns:
        return _whole_numbers(
            sheet, sheet.require("cell", advice="Or give row and column."), height * width
        )
    row = _whole_numbers(sheet, "row", height)
    column = _whole_numbers(sheet, sheet.require("column"), width)
    return np.where((row == NONE) | (column == NONE), NONE, row * width + column)


def _maze_moves(sheet: Sheet, visits: Array, moving: Array, terrain: Terrain) -> None:
    """Find each move's action, from the cell that it reaches."""
    worlds, where = terrain.worlds, (visits["world"], visits["state"])
    offered, ended = worlds.offered[where], worlds.is_terminal[where]
    walled = (visits["state"] == NONE) | ~(offered.any(axis=1) | ended)
    sheet.refuse(walled, lambda i: "this cell is a wall.")
    sheet.refuse(moving & ended, lambda i: "the episode goes on after this terminal cell.")
    visits["arrival"] = np.roll(visits["state"], -1)
    reached = worlds.moves.reshape(worlds.offered.shape)[where] == visits["arrival"][:, None]
    possible = offered & reached
    if "action" in sheet.columns:
        given = _whole_numbers(sheet, "action", 4)[:, None]
        possible &= (given == np.arange(4)) | (given == NONE)
    stays = np.roll(visits["state"] == visits["arrival"], 1)
    sheet.refuse(
        np.roll(moving & ~possible.any(axis=1), 1),
        lambda i: (
            "the path stays in its cell, which no move here does."
            if stays[i]
            else "no move leads here from the row before: the cells are not neighbours"
            + ", or the action is another." * ("action" in sheet.columns)
        ),
    )
    sheet.refuse(
        np.roll(moving & (possible.sum(axis=1) > 1), 1),
        lambda i: (
            "the path stays in a cell with several walls, and the agent learns from the one "
            "that it bumped. Add a column action: 0 up, 1 down, 2 right, 3 left."
        ),
    )
    visits["action"] = np.where(moving, possible.argmax(axis=1), NONE)


def _world_moves(
    sheet: Sheet, visits: Array, moving: Array, terrain: Terrain, place: Place
) -> None:
    """Find where each action led. An episode's last row may leave that to the world."""
    worlds, labels = terrain.worlds, parse_world(place.world)
    visits["action"] = _labelled(sheet, sheet.require("action"), labels.actions)
    visits["reward"] = sheet.numbers(sheet.require("reward"))
    acts, following = visits["action"] != NONE, np.roll(visits["state"], -1)
    sheet.refuse(moving & ~acts, lambda i: "the action is empty, and the episode goes on.")
    sheet.refuse(acts & ~np.isfinite(visits["reward"]), lambda i: "the action has no reward.")
    offered = worlds.offered[0, visits["state"], visits["action"]]
    sheet.refuse(acts & ~offered, lambda i: "the state does not offer this action.")
    first, pairs = worlds.first_outcome[0], len(labels.actions) * visits["state"] + visits["action"]
    for row in np.flatnonzero(acts).tolist():
        outcomes = np.arange(first[pairs[row]], first[pairs[row] + 1])
        arrivals = worlds.arrival[outcomes]
        ends = worlds.is_terminal[0, arrivals]
        paid = worlds.payoff[outcomes] == visits["reward"][row]
        fits = np.ones(len(outcomes), bool)
        if moving[row]:
            fits = (worlds.number[arrivals] == following[row]) & ~(ends & acts[row + 1])
        if not fits.any():
            raise BadInput(f"{sheet.place(row + 1)} the action before cannot lead to this state.")
        if not moving[row] and not ends.any() and len(set(arrivals)) > 1:
            raise BadInput(
                f"{sheet.place(row)} the episode stops short, and this action has several "
                "outcomes. Add a last row with the state reached, and no action."
            )
        visits["arrival"][row] = arrivals[
            np.lexsort((worlds.chance[outcomes], paid, ends, fits))[-1]
        ]


def _read_one(sheet: Sheet, rows: Array, places: list[Place]) -> Observed:
    visits, terrain = np.zeros(len(sheet), kernels.VISIT), terrain_of(tuple(dict.fromkeys(places)))
    index = {place: number for number, place in enumerate(dict.fromkeys(places))}
    episode = sheet.required_labels(sheet.require("episode"))[0]
    visits["world"], visits["reward"] = [index[place] for place in places], np.nan
    visits["begins"] = (episode != np.roll(episode, 1)) | (
        np.diff(visits["world"], prepend=-1) != 0
    )
    moving = ~np.roll(visits["begins"], -1)
    if places[0].world:
        number = _labelled(sheet, sheet.require("state"), parse_world(places[0].world).states)
    else:
        number = _cells(sheet, *common_size(places[:1])[:2])
    sheet.refuse(number == NONE, lambda i: "it does not say where the path is.")
    visits["state"] = terrain.state_of[number]
    if places[0].world:
        _world_moves(sheet, visits, moving, terrain, places[0])
    else:
        _maze_moves(sheet, visits, moving, terrain)
    visits["scored"] = visits["action"] != NONE
    return Observed(rows, visits, terrain)


def _read(
    sheet: Sheet, groups: list[Array], shape: Mapping[str, Any], folder: Path
) -> list[Observed]:
    usual = Place(shape["maze"], shape["world"], shape["bumps"])
    places = [usual] * len(sheet)
    if "maze" in sheet.columns and not shape["world"]:
        names, known = sheet.cells("maze").tolist(), {}
        for row, name in enumerate(names):
            if name not in known:
                with located(f"{sheet.place(row)} maze"):
                    known[name] = usual._replace(maze=read_maze(name, folder))
            places[row] = known[name]
    return [_read_one(sheet.select(rows), rows, [places[row] for row in rows]) for rows in groups]


def _imitate(runs: Array, data: Array, terrain: Terrain, stop: Array) -> Array:
    """An episode may last as long as the participant's longest."""
    starts = data[data["begins"]]
    longest = int(np.diff(np.flatnonzero(data["begins"]), append=len(data)).max())
    visits = np.zeros(len(starts) * (longest + 1), data.dtype)
    paid_as, agent = np.arange(len(terrain.worlds.number)), terrain.new_agent()
    count = kernels.imitate(runs, starts, longest, terrain.worlds, paid_as, agent, visits, stop)
    return visits[:count].copy()


def _follow(
    runs: Array, data: Array, context: Terrain, simulating: bool, stop: Array, **out: Array
) -> Array | None:
    if simulating:
        return _imitate(runs, data, context, stop)
    trace = kernels.Trace(*(out[name] for name in kernels.Trace._fields))
    kernels.follow(
        runs, data, context.worlds, context.new_agent(), np.zeros(len(runs)), trace, stop
    )
    return None


def _total(given: Mapping[str, Any], free: list[str]) -> Callable[[Array], None]:
    terrain = given["context"]
    fixed = given["runs"], given["data"], terrain.worlds, terrain.new_agent()
    return lambda totals: kernels.follow(*fixed, totals, _UNTRACED, given["stop"])


def _check(columns: Columns) -> Faults:
    in_maze = columns["world"] == 0
    settings = {
        "replay_success under 1": columns["replay_success"] < 1,
        'rest = "fixed", which breaks ties at random,': columns["rest"] == FIXED,
        "slip": columns["slip"] > 0,
        "reward_noise": in_maze & (columns["reward_noise"] > 0),
        "shuffle_every": columns["shuffle_every"] > 0,
    }
    for name, faulty in settings.items():
        yield (
            faulty,
            f"{name} leaves the agent's state to chance, so paths have no exact likelihood.",
        )
    yield columns["break_time"] > 0, "break_time opens a phase, and paths have none."


def _unused(columns: Columns) -> dict[str, str]:
    return {} if columns["rest"][0] == RATIONAL else dict.fromkeys(("evb_c", "fatigue"), "tau")


def _behaviour(observed: Observed) -> dict[str, Array]:
    visits = observed.data
    moved, turned_back = visits["action"] != NONE, visits["arrival"] == np.roll(visits["state"], 1)
    lengths = np.full(len(visits), np.nan)
    lengths[visits["begins"]] = np.add.reduceat(moved, np.flatnonzero(visits["begins"]), dtype=int)
    return {
        "moves": lengths,
        "turning_back": np.where(moved & ~visits["begins"], turned_back, np.nan),
    }


LIKELIHOOD = Likelihood(
    kernel=_follow,
    columns=[
        Column("episode", "A new one begins where this changes"),
        Column("cell", "A row for each cell visited, in order"),
        Column("row", "With column, in place of cell"),
        Column("column"),
        Column("maze", "Optional: a name, or a file beside the data"),
        Column("state", "In a world"),
        Column("action", "In a world; in a maze, it tells bumps apart"),
        Column("reward", "In a world"),
    ],
    values=[
        Output("replays", "Replays before the move"),
        Output("evb_c", "The highest EVB_C on arriving"),
        Output("fatigue", "Fatigue between arriving and moving"),
    ],
    smooth=False,
    check=_check,
    read=_read,
    total=_total,
    behaviour=_behaviour,
    unused=_unused,
    optional=["maze"],
    placing=["episode"],
)
