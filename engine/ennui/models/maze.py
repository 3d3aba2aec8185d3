"""Mazes: their text, and the grid that kernels walk."""

import functools
import re
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import numpy as np
from ennui_kernels.replay.world import ACTIONS, Grid

from ennui import limits
from ennui.errors import BadInput, located, suggestion
from ennui.files import read_text

_MOVES = (-1, 0), (1, 0), (0, 1), (0, -1)  # up, down, right, left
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
    def grid(self) -> Grid:
        marks = "".join(self.rows)
        cells = [cell for cell, mark in enumerate(marks) if mark != "#"]
        states = {divmod(cell, self.width): state for state, cell in enumerate(cells)}
        moves = [
            states.get((row + down, column + right), state)
            for (row, column), state in states.items()
            for down, right in _MOVES
        ]
        is_terminal = np.array([marks[cell] in self.rewards for cell in cells])
        return Grid(
            moves=np.array(moves, np.uint32),
            cell=np.array(cells, np.int32),
            is_terminal=is_terminal,
            starts=np.flatnonzero([marks[cell] == "S" for cell in cells]),
            terminals=np.flatnonzero(is_terminal),
            rewards=np.array([self.rewards.get(marks[cell], 0.0) for cell in cells]),
        )

    @functools.cached_property
    def reaches(self) -> np.ndarray:
        """For each start, which terminal cells it can reach."""
        grid = self.grid
        moves, regions = grid.moves.reshape(-1, ACTIONS).tolist(), list[set[int]]()
        found = np.zeros((len(grid.starts), len(grid.terminals)), bool)
        for index, start in enumerate(grid.starts.tolist()):
            region = next((known for known in regions if start in known), None)
            if region is None:
                region, frontier = {start}, [start]
                while frontier:
                    fresh = set(moves[frontier.pop()]) - region
                    region |= fresh
                    frontier += [state for state in fresh if not grid.is_terminal[state]]
                regions.append(region)
            found[index] = [end in region for end in grid.terminals.tolist()]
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
        raise BadInput(
            f"{stray[0]!r} is not a cell. Use . (open), # (wall), S (start) or a capital."
        )
    if rows and len(line) != len(rows[0]):
        raise BadInput(
            f"the maze is ragged: this row has {len(line)} cells, the first {len(rows[0])}."
        )
    if (len(rows) + 1) * len(line) > limits.MAZE_CELLS:
        raise BadInput(f"the maze has more than the limit of {limits.MAZE_CELLS:,} cells.")


@functools.lru_cache(maxsize=1024)
def parse_maze(text: str) -> Maze:
    rows, rewards = list[str](), dict[str, float]()
    for number, line in enumerate(map(str.strip, text.splitlines()), start=1):
        with located(f"line {number}:"):
            if "=" in line:
                _parse_reward(line, rewards)
            elif line:
                _check_row(line, rows)
                rows.append(line)
    marks = set("".join(rows))
    if "G" in marks:
        rewards.setdefault("G", 1.0)
    if "S" not in marks:
        raise BadInput("has no start. Mark one with S.")
    for letter in sorted(marks - {*".#S", *rewards}):
        raise BadInput(
            f'gives no reward for its terminal cell {letter}. Add a line "{letter} = 1".'
        )
    for letter in sorted(rewards.keys() - marks):
        raise BadInput(f"gives a reward for {letter}, which is not in its grid.")
    maze = Maze(tuple(rows), rewards)
    for start in maze.grid.starts[~maze.reaches.any(axis=1)]:
        row, column = divmod(maze.grid.cell[start], maze.width)
        raise BadInput(
            f"has a start (row {row}, column {column}, counting from 0) that reaches no terminal "
            "cell. Open a way from it to a G."
        )
    return maze


def read_maze(given: str, folder: Path) -> str:
    """The text of a maze given by a bundled name, by its text, or by its file's path."""
    files = resources.files("ennui.runs.mazes").iterdir()
    bundled = {file.name.removesuffix(".txt"): file for file in files if file.name.endswith(".txt")}
    if given in bundled:
        return parse_maze(bundled[given].read_text()).text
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
