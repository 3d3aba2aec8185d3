"""A check that a table of paths counts a maze's cells from 0, if it does not say how it counts.

In an open room, a path that counts from 1 is still possible, and would give wrong numbers. Only
where its episodes begin and end shows the mistake.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ennui.errors import BadInput
from ennui.models.mazes.maze import Maze, parse_maze


class Episode(NamedTuple):
    """An episode's maze, and its first and last position: a cell, or a row and a column."""

    maze: str
    first: Sequence[float]
    last: Sequence[float]


def refuse_counting_from_one(episodes: list[Episode]) -> None:
    """Refuse episodes that mostly fit their mazes' starts, or goals, only if they count from 1."""
    as_given = _count_matches(episodes, 0)
    if as_given["begin at a start"] == len(episodes):
        return
    for evidence, count in _count_matches(episodes, 1).items():
        if as_given[evidence] <= len(episodes) / 2 < count:
            raise BadInput(
                f"its positions seem to count from 1, since only then do most episodes {evidence}. "
                "Add count_from = 1; or count_from = 0 if they do count from 0."
            )


def _count_matches(episodes: list[Episode], count_from: int) -> dict[str, int]:
    """Count the episodes that begin at a start, and those that end at a terminal cell."""
    at_start = at_goal = 0
    for episode in episodes:
        maze = parse_maze(episode.maze)
        first = _cell(episode.first, maze, count_from)
        last = _cell(episode.last, maze, count_from)
        at_start += first is not None and bool(maze.marks[first] == "S")
        at_goal += last is not None and bool(maze.is_terminal[last])
    return {"begin at a start": at_start, "end at a goal": at_goal}


def _cell(position: Sequence[float], maze: Maze, count_from: int) -> int | None:
    """Find a position's cell, or give None if that is outside the maze."""
    numbers = np.subtract(position, count_from).tolist()
    row, column = divmod(numbers[0], maze.width) if len(numbers) == 1 else numbers
    is_inside = 0 <= row < maze.height and 0 <= column < maze.width  # NaN is not
    return int(row * maze.width + column) if is_inside else None
