"""A check that a table of paths numbers a maze's cells as Ennui reads them.

In an open room, a path that counts from 1, or whose rows and columns are swapped, is still
possible, and would give wrong numbers. Only where its episodes begin and end shows the mistake.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ennui.errors import BadInput
from ennui.models.mazes.maze import parse_maze


class Episode(NamedTuple):
    """An episode's maze, and its first and last position: a cell, or a row and a column."""

    maze: str
    first: Sequence[float]
    last: Sequence[float]


class _Numbering(NamedTuple):
    count_from: int
    is_swapped: bool  # rows and columns are, or cells are numbered down each column


def refuse_other_numbering(episodes: list[Episode], count_from: int, may_shift: bool) -> None:
    """Refuse episodes that fit their mazes' starts, or goals, only under another numbering.

    `may_shift` says whether counting from 1 is among those to try.
    """
    at_start, at_goal = _count_matches(episodes, _Numbering(count_from, False))
    if at_start == len(episodes):
        return
    others = [_Numbering(1, False)] if may_shift else []
    if len(episodes) > 1:  # one alone may fit by chance, and no key overrides this refusal
        others += [_Numbering(first, True) for first in ((0, 1) if may_shift else (count_from,))]
    for other in others:
        then_at_start, then_at_goal = _count_matches(episodes, other)
        if then_at_start == len(episodes):
            evidence = "begin at a start"
        elif then_at_goal == len(episodes) and not at_goal:
            evidence = "end at a goal"
        else:
            continue
        if other.is_swapped:
            raise BadInput(
                "its rows and columns seem to be swapped, since only then does every episode "
                f"{evidence}. Rows count down from the top, and cells along each row. Correct "
                "the positions, [columns] or the maze."
            )
        raise BadInput(
            f"its positions seem to count from 1, since only then does every episode {evidence}. "
            "Add count_from = 1; or count_from = 0 if they do count from 0."
        )


def _count_matches(episodes: list[Episode], numbering: _Numbering) -> tuple[int, int]:
    """Count the episodes that begin at a start, and those that end at a terminal cell."""
    at_start = at_goal = 0
    for episode in episodes:
        maze = parse_maze(episode.maze)
        shape = maze.height, maze.width
        first = _cell(episode.first, shape, numbering)
        last = _cell(episode.last, shape, numbering)
        at_start += first is not None and bool(maze.marks[first] == "S")
        at_goal += last is not None and bool(maze.is_terminal[last])
    return at_start, at_goal


def _cell(position: Sequence[float], shape: tuple[int, int], numbering: _Numbering) -> int | None:
    """Find a position's cell under a numbering, or give None if that is outside the maze."""
    height, width = shape
    numbers = np.subtract(position, numbering.count_from).tolist()
    if len(numbers) == 1:
        numbers = divmod(numbers[0], height if numbering.is_swapped else width)
    row, column = reversed(numbers) if numbering.is_swapped else numbers
    is_inside = 0 <= row < height and 0 <= column < width  # NaN is not
    return int(row * width + column) if is_inside else None
