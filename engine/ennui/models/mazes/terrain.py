"""The mazes or the worlds of a run, packed for the kernels under one numbering of states.

A user counts cells, walls included, or a world's states. The kernels count only what can be stood
in, and need a state to be terminal or not, so their numbers differ. They may also add actions that
no state offers.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from ennui_kernels.replay.fast_layout import padded_action_count
from ennui_kernels.replay.table import NONE
from ennui_kernels.replay.world import MAZE_ACTIONS, World

from ennui.arrays import Array
from ennui.declare.parameter import Shape
from ennui.errors import BadInput
from ennui.models.mazes.maze import height_and_width, parse_maze
from ennui.models.mazes.worlds import (
    refuse_guessed_change_of_start,
    under_one_numbering,
)


class Place(NamedTuple):
    """Where a phase is set: in the world if there is one, or else in the maze."""

    maze: str
    world: str = ""
    bumps: bool = True


class Terrain(NamedTuple):
    """All the places of a run, as the kernels take them."""

    worlds: World  # a row for each distinct place
    world_of_place: Array
    state_of: Array  # the kernels' state for each cell, or each state of a world; NONE for a wall


class _Listing(NamedTuple):
    """One place, in the kernels' numbers."""

    pair: Array  # these four have an entry an outcome, in the order of pairs
    chance: Array
    arrival: Array
    payoff: Array
    moves: Array  # the rest are as in `World`
    is_terminal: Array
    rewards: Array
    starts: Array


def places_of(shape: Shape) -> tuple[Place, ...]:
    """Give the place of each phase. A model may lack `world` and `bumps`, and have no phases."""
    places = []
    for phase in shape.get("phases", [shape]):
        given = {name: phase[name] for name in Place._fields if name in phase}
        places.append(Place(**given))
    return tuple(places)


@functools.lru_cache(maxsize=64)
def common_size(places: tuple[Place, ...]) -> tuple[int, int, int]:
    """Count the rows, columns and actions of a run's places. A world is one row of states."""
    if all(place.world for place in places):
        texts = tuple(place.world for place in places)
        refuse_guessed_change_of_start(texts)
        world = under_one_numbering(texts)[0]
        return 1, len(world.states), len(world.actions)
    if any(place.world for place in places):
        raise BadInput("a run cannot have both a maze and a world.")
    sizes = {height_and_width(place.maze) for place in places}
    if len(sizes) > 1:
        raise BadInput("each maze of one run must have the same height and width.")
    height, width = sizes.pop()
    return height, width, MAZE_ACTIONS


@functools.lru_cache(maxsize=64)
def terrain_of(places: tuple[Place, ...]) -> Terrain:
    """Pack the places of a run's phases, which are all mazes or all worlds."""
    distinct = list(dict.fromkeys(places))
    _, _, own_actions = common_size(places)
    actions = padded_action_count(own_actions)
    is_maze = not places[0].world
    if is_maze:
        number, state_of, listings = _list_mazes(distinct)
    else:
        number, state_of, listings = _list_worlds(distinct, actions)
    worlds = _pack(listings, number, actions, is_maze)
    world_of_place = np.array([distinct.index(place) for place in places])
    return Terrain(worlds, world_of_place, state_of)


def _list_mazes(places: Sequence[Place]) -> tuple[Array, Array, list[_Listing]]:
    """Make a state of every cell that is no wall in some maze.

    Give each state's cell, each cell's state, and each maze's listing.
    """
    mazes = [parse_maze(place.maze) for place in places]
    is_open = functools.reduce(np.logical_or, [maze.marks != "#" for maze in mazes])
    cells = np.flatnonzero(is_open)
    state_of = np.where(is_open, is_open.cumsum() - 1, NONE)

    listings = []
    for maze, place in zip(mazes, places, strict=True):
        marks = maze.marks[cells]
        cell_reached = maze.moves[cells]
        is_walkable = (marks == ".") | (marks == "S")
        leads_away = cell_reached != cells[:, None]
        offered = is_walkable[:, None] & (place.bumps | leads_away)
        pair = np.flatnonzero(offered)
        moves = state_of[cell_reached].ravel()
        rewards = np.zeros(len(cells))
        for letter, reward in maze.rewards.items():
            rewards[marks == letter] = reward
        listing = _Listing(
            pair=pair,
            chance=np.ones(len(pair)),
            arrival=moves[pair],
            payoff=np.zeros(len(pair)),
            moves=moves,
            is_terminal=maze.is_terminal[cells],
            rewards=rewards,
            starts=np.flatnonzero(marks == "S"),
        )
        listings.append(listing)
    return cells, state_of, listings


def _list_worlds(places: Sequence[Place], actions: int) -> tuple[Array, Array, list[_Listing]]:
    """Keep the worlds' states, and add a terminal copy of each that is both passed and ended in.

    Give the user's number of each state, the state of each such number, and each world's listing.
    """
    worlds = under_one_numbering(tuple(place.world for place in places))
    count = len(worlds[0].states)
    is_passed = np.zeros(count, bool)
    is_ended_in = np.zeros(count, bool)
    for world in worlds:
        _, _, _, arrival, _, done = world.outcomes.T
        is_passed[arrival[done == 0].astype(int)] = True
        is_passed[world.starts] = True
        is_ended_in[arrival[done == 1].astype(int)] = True

    copied = np.flatnonzero(is_passed & is_ended_in)
    number = np.append(np.arange(count), copied)
    is_terminal = np.append(is_ended_in & ~is_passed, np.ones(len(copied), bool))
    terminal_state_of = np.arange(count)
    terminal_state_of[copied] = count + np.arange(len(copied))

    listings = []
    for world in worlds:
        leaves_an_end = is_terminal[world.outcomes[:, 0].astype(int)]
        state, action, chance, arrival, payoff, done = world.outcomes[~leaves_an_end].T
        pair = (actions * state + action).astype(int)
        arrival = np.where(done, terminal_state_of[arrival.astype(int)], arrival.astype(int))
        moves = np.arange(len(number)).repeat(actions)
        by_chance = chance.argsort(kind="stable")
        moves[pair[by_chance]] = arrival[by_chance]  # the likeliest is written last
        listing = _Listing(
            pair=pair,
            chance=chance,
            arrival=arrival,
            payoff=payoff,
            moves=moves,
            is_terminal=is_terminal,
            rewards=np.zeros(len(number)),
            starts=np.array(world.starts),
        )
        listings.append(listing)
    return number, np.arange(count), listings


def _pack(listings: list[_Listing], number: Array, actions: int, is_maze: bool) -> World:
    """Stack the places' listings, with their outcomes end to end."""
    states = len(number)
    most_starts = max(len(listing.starts) for listing in listings)
    starts = np.full((len(listings), most_starts), NONE)
    first_outcome = np.zeros((len(listings), states * actions + 1), np.int64)
    earlier_outcomes = 0
    for row, listing in enumerate(listings):
        starts[row, : len(listing.starts)] = listing.starts
        own_first = listing.pair.searchsorted(np.arange(states * actions + 1))
        first_outcome[row] = earlier_outcomes + own_first
        earlier_outcomes += len(listing.pair)

    outcome_counts = np.diff(first_outcome).reshape(len(listings), states, actions)
    is_terminal = np.array([listing.is_terminal for listing in listings])
    return World(
        offered=outcome_counts > 0,
        is_terminal=is_terminal,
        next_state=np.array([listing.moves for listing in listings], np.uint32),
        rewards=np.array([listing.rewards for listing in listings]),
        first_outcome=first_outcome,
        starts=starts,
        chance=np.concatenate([listing.chance for listing in listings]),
        arrival=np.concatenate([listing.arrival for listing in listings], dtype=np.int64),
        payoff=np.concatenate([listing.payoff for listing in listings]),
        cell_of=number.astype(np.int32),
        ends=np.flatnonzero(is_terminal.any(axis=0)),
        is_maze=is_maze,
    )
