"""Mazes, and their text."""

import functools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import numpy as np

from ennui import limits
from ennui.arrays import Array
from ennui.errors import BadInput, located, suggestion
from ennui.files import read_text

_MOVES = (-1, 0), (1, 0), (0, 1), (0, -1)  # up, down, right, left
_MARKS = "Floor is . and a wall is #. S is a start, and any other capital a terminal cell."
_REWARD_LINE = re.compile(r"([A-RT-Z])\s*=\s*(.*)")
_MOST_TEXT = 100 * limits.MAZE_CELLS


@dataclass(frozen=True, eq=False)
class Maze:
    rows: tuple[str, ...]
    rewards: dict[str, float]

    @property
    def height(self) -> int:
        return len(self.rows)

    @property
    def width(self) -> int:
        return len(self.rows[0])

    @property
    def text(self) -> str:
        """The same for every way of typing this maze."""
        rewards = (
            f"{letter} = {reward + 0.0!r}" for letter, reward in sorted(self.rewards.items())
        )
        return "\n".join((*self.rows, *rewards))

    @functools.cached_property
    def marks(self) -> Array:
        """By cell."""
        return np.array(list("".join(self.rows)))

    @functools.cached_property
    def is_terminal(self) -> Array:
        return np.isin(self.marks, list(self.rewards))

    @functools.cached_property
    def moves(self) -> Array:
        """The cell that each action leads to from each cell."""
        cells = np.arange(len(self.marks))
        open_cells = np.where(self.marks == "#", -1, cells).reshape(self.height, self.width)
        fenced, (row, column) = np.pad(open_cells, 1, constant_values=-1), divmod(cells, self.width)
        reached = np.array([fenced[row + 1 + down, column + 1 + right] for down, right in _MOVES]).T
        return np.where((reached < 0) | (self.marks == "#")[:, None], cells[:, None], reached)

    @functools.cached_property
    def reaches(self) -> Array:
        """For each start, which terminal cells it can reach."""
        moves, ends = self.moves.tolist(), np.flatnonzero(self.is_terminal).tolist()
        regions, found = list[set[int]](), []
        for start in np.flatnonzero(self.marks == "S").tolist():
            region = next((known for known in regions if start in known), None)
            if region is None:
                region = reachable(
                    {start}, lambda cell: () if self.is_terminal[cell] else moves[cell]
                )
                regions.append(region)
            found.append([end in region for end in ends])
        return np.array(found, bool)

    def place(self, cell: int) -> str:
        return f"row {cell // self.width}, column {cell % self.width}, counting from 0"


def reachable(starts: set[int], following: Callable[[int], Iterable[int]]) -> set[int]:
    found, frontier = set(starts), list(starts)
    while frontier:
        fresh = set(following(frontier.pop())) - found
        found |= fresh
        frontier += fresh
    return found


def _parse_reward(line: str, rewards: dict[str, float]) -> None:
    match = _REWARD_LINE.fullmatch(line)
    if not match:
        raise BadInput(f'"{line}" is not a reward. Write a capital other than S, as in A = -2.')
    letter, number = match.groups()
    if letter in rewards:
        raise BadInput(f"the reward of {letter} is given twice.")
    try:
        rewards[letter] = float(number)
    except ValueError:
        raise BadInput(f'the reward "{number}" is not a number such as -2 or 0.5.') from None
    if not abs(rewards[letter]) <= limits.MAGNITUDE:
        raise BadInput(f"the reward {number} must be finite, and within ±{limits.MAGNITUDE}.")


def _check_row(line: str, rows: list[str]) -> None:
    if stray := re.search(r"[^.#A-Z]", line):
        raise BadInput(f"{stray[0]!r} is not a cell. {_MARKS}")
    if rows and len(line) != len(rows[0]):
        raise BadInput(
            f"the maze is ragged: this row has {len(line)} cells, the first {len(rows[0])}."
        )
    if (len(rows) + 1) * len(line) > limits.MAZE_CELLS:
        raise BadInput(f"the maze has more than the limit of {limits.MAZE_CELLS:,} cells.")


def _check_ends(maze: Maze) -> None:
    starts, ends = np.flatnonzero(maze.marks == "S"), np.flatnonzero(maze.is_terminal)
    if len(lost := starts[~maze.reaches.any(axis=1)]):
        raise BadInput(
            f"has a start ({maze.place(lost[0])}) that reaches no terminal cell. Open a way from "
            "it to a G."
        )
    if len(lost := ends[~maze.reaches.any(axis=0)]):
        raise BadInput(
            f"has a terminal cell {maze.marks[lost[0]]} ({maze.place(lost[0])}) that no start can "
            f"reach. {_MARKS}"
        )


@functools.lru_cache(maxsize=1024)
def parse_maze(text: str) -> Maze:
    rows, rewards, last_row = list[str](), dict[str, float](), 0
    for number, line in enumerate(map(str.strip, text.splitlines()), start=1):
        with located(f"line {number}:"):
            if "=" in line:
                _parse_reward(line, rewards)
            elif line:
                if rows and number > last_row + 1:
                    raise BadInput(
                        "the grid goes on after a blank or other line, which is ambiguous: a row "
                        "may be missing, or these may be two mazes. Keep its rows together."
                    )
                _check_row(line, rows)
                rows.append(line)
                last_row = number
    marks = set("".join(rows))
    if "G" in marks:
        rewards.setdefault("G", 1.0)
    if "S" not in marks:
        raise BadInput("has no start. Mark one with S.")
    if unpaid := sorted(marks - {*".#S", *rewards}):
        letter = max(unpaid, key="".join(rows).count)
        count = "".join(rows).count(letter)
        advice = (
            f'Add a line "{letter} = 1".' if count == 1 else f"It has {count} of them. {_MARKS}"
        )
        raise BadInput(f"gives no reward for its terminal cell {letter}. {advice}")
    if absent := sorted(rewards.keys() - marks):
        raise BadInput(f"gives a reward for {absent[0]}, which is not in its grid.")
    maze = Maze(tuple(rows), rewards)
    _check_ends(maze)
    return maze


@functools.cache
def _bundled_mazes() -> dict[str, str]:
    files = (f for f in resources.files("ennui.runs.mazes").iterdir() if f.name.endswith(".txt"))
    return {file.name.removesuffix(".txt"): file.read_text() for file in files}


def read_maze(given: str, folder: Path) -> str:
    """The text of a maze given by a bundled name, by its text, or by its file's path."""
    bundled = _bundled_mazes()
    if given in bundled:
        return parse_maze(bundled[given]).text
    one_row = re.fullmatch(r"[.#A-Z]+", given) and given.lower() not in bundled
    if one_row or "\n" in given or "\r" in given:
        with located("as typed" if len(given) > 40 else repr(given)):
            return parse_maze(given).text
    path = folder / Path(given).expanduser()
    if not path.exists():
        hint = suggestion(given, sorted(bundled))
        raise BadInput(f'"{given}" is not a bundled maze, and there is no file {path}. {hint}')
    text = read_text(path, _MOST_TEXT)
    with located(f'"{given}"'):
        return parse_maze(text).text
