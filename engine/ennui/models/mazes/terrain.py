"""The mazes or the worlds of a run, packed for the kernels under one numbering of states."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from ennui_kernels.replay.agent import Agent, new_agent
from ennui_kernels.replay.grid_table import new_grid_table
from ennui_kernels.replay.table import new_table
from ennui_kernels.replay.world import World

from ennui.arrays import Array
from ennui.declare.parameter import Shape
from ennui.errors import BadInput
from ennui.models.mazes.maze import parse_maze
from ennui.models.mazes.worlds import (
    parse_world,
    refuse_guessed_change_of_start,
    under_one_numbering,
)


class Place(NamedTuple):
    """Where a phase is set: in the world if there is one, or else in the maze."""

    maze: str
    world: str = ""
    bumps: bool = True


def places_of(shape: Shape) -> tuple[Place, ...]:
    phases = shape.get("phases", [shape])
    return tuple(Place(*(each[key] for key in Place._fields if key in each)) for each in phases)


class Terrain(NamedTuple):
    worlds: World  # a row for each distinct place
    world_of_place: Array
    state_of: Array  # by cell, or by a world's state; -1 for a wall
    end_of: Array  # the same, for arriving at the end of an episode
    is_fixed_grid: bool

    def new_agent(self) -> Agent:
        _, states, actions = self.worlds.offered.shape
        grid = self.is_fixed_grid
        table = new_grid_table(self.worlds.moves[0]) if grid else new_table(states, actions)
        return new_agent(table, states, actions)


class _Layer(NamedTuple):
    """One place. An outcome is (state, action, chance, arrival, payoff), in the order of pairs."""

    outcomes: Array
    is_terminal: Array
    rewards: Array
    starts: Array
    neighbours: Array | None = None  # in a maze: where each move would lead, even from an end


def _maze_layers(places: Sequence[Place]) -> tuple[Array, Array, Array, list[_Layer]]:
    mazes = [parse_maze(place.maze) for place in places]
    is_open = np.any([maze.marks != "#" for maze in mazes], axis=0)
    cells = np.flatnonzero(is_open)
    state_of = np.where(is_open, is_open.cumsum() - 1, -1)
    layers = []
    for maze, place in zip(mazes, places, strict=True):
        marks, moves = maze.marks[cells], maze.moves[cells]
        offered = np.isin(marks, [".", "S"])[:, None] & (place.bumps | (moves != cells[:, None]))
        state, action = np.nonzero(offered)
        arrival = state_of[moves[offered]]
        outcomes = np.column_stack(np.broadcast_arrays(state, action, 1.0, arrival, 0.0))
        rewards = np.array([maze.rewards.get(mark, 0.0) for mark in marks.tolist()])
        starts = np.flatnonzero(marks == "S")
        layers.append(_Layer(outcomes, maze.is_terminal[cells], rewards, starts, state_of[moves]))
    return cells, state_of, state_of, layers


def _world_layers(places: Sequence[Place]) -> tuple[Array, Array, Array, list[_Layer]]:
    """A state that is both passed through and ended in gets a terminal copy, after all the rest."""
    worlds = under_one_numbering(tuple(place.world for place in places))
    count, every = len(worlds[0].states), np.concatenate([world.outcomes for world in worlds])
    passed, ended = (np.isin(np.arange(count), every[every[:, 5] == done, 3]) for done in (0, 1))
    passed[[start for world in worlds for start in world.starts]] = True
    copied = np.flatnonzero(passed & ended)
    end_of = np.arange(count)
    end_of[copied] = count + np.arange(len(copied))
    is_terminal, layers = np.append(ended & ~passed, np.ones(len(copied), bool)), []
    for world in worlds:
        outcomes = world.outcomes[~is_terminal[world.outcomes[:, 0].astype(int)]]
        outcomes[:, 3] = np.where(
            outcomes[:, 5], end_of[outcomes[:, 3].astype(int)], outcomes[:, 3]
        )
        layers.append(
            _Layer(outcomes[:, :5], is_terminal, 0.0 * is_terminal, np.array(world.starts))
        )
    return np.append(np.arange(count), copied), np.arange(count), end_of, layers


def _pack(layers: list[_Layer], number: Array, actions: int, is_maze: bool) -> World:
    states, rows, offset = len(number), list[tuple[Any, ...]](), 0
    for layer in layers:
        pair = (actions * layer.outcomes[:, 0] + layer.outcomes[:, 1]).astype(int)
        first = offset + pair.searchsorted(np.arange(states * actions + 1))
        moves = np.arange(states).repeat(actions)
        by_chance = layer.outcomes[:, 2].argsort(kind="stable")
        moves[pair[by_chance]] = layer.outcomes[by_chance, 3]  # the likeliest is written last
        moves = moves if layer.neighbours is None else layer.neighbours.ravel()
        starts = np.full(max(len(each.starts) for each in layers), -1)
        starts[: len(layer.starts)] = layer.starts
        offered = np.diff(first).reshape(states, actions) > 0
        rows.append(
            (offered, layer.is_terminal, moves.astype(np.uint32), layer.rewards, first, starts)
        )
        offset += len(pair)
    offered, is_terminal, moves, rewards, first, starts = map(np.array, zip(*rows, strict=True))
    _, _, chance, arrival, payoff = np.concatenate([layer.outcomes for layer in layers]).T.copy()
    return World(
        offered=offered,
        is_terminal=is_terminal,
        moves=moves,
        rewards=rewards,
        first_outcome=first,
        starts=starts,
        chance=chance,
        arrival=arrival.astype(np.int64),
        payoff=payoff,
        number=number.astype(np.int32),
        ends=np.flatnonzero(is_terminal.any(axis=0)),
        is_maze=is_maze,
    )


def common_size(places: Sequence[Place]) -> tuple[int, int, int]:
    """The rows, columns and actions of a run's places. A world is one row of states."""
    if all(place.world for place in places):
        texts = tuple(place.world for place in places)
        refuse_guessed_change_of_start(texts)
        world = under_one_numbering(texts)[0]
        return 1, len(world.states), len(world.actions)
    if any(place.world for place in places):
        raise BadInput("a run cannot have both a maze and a world.")
    sizes = {(maze.height, maze.width) for maze in (parse_maze(place.maze) for place in places)}
    if len(sizes) > 1:
        raise BadInput("each maze of one run must have the same height and width.")
    return *sizes.pop(), 4


def renumbers_a_world(shape: Shape) -> bool:
    """Whether the worlds of a run, each by itself, would number their names differently."""
    worlds = [parse_world(place.world) for place in places_of(shape) if place.world]
    return any((w.states, w.actions) != (worlds[0].states, worlds[0].actions) for w in worlds)


@functools.lru_cache(maxsize=64)
def terrain_of(places: tuple[Place, ...]) -> Terrain:
    distinct, is_maze = list(dict.fromkeys(places)), not places[0].world
    actions = common_size(distinct)[2]
    number, state_of, end_of, layers = (_maze_layers if is_maze else _world_layers)(distinct)
    worlds = _pack(layers, number, actions, is_maze)
    unchanging = (worlds.moves == worlds.moves[0]).all() and (
        worlds.offered == worlds.offered[0]
    ).all()
    is_fixed_grid = bool(is_maze and unchanging and all(place.bumps for place in distinct))
    world_of_place = np.array([distinct.index(place) for place in places])
    return Terrain(worlds, world_of_place, state_of, end_of, is_fixed_grid)
