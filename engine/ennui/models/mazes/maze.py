"""Mazes, and the text that they are written in.

    S..#G       S is a start, . is floor and # is a wall.
    ....A       Any other capital is a terminal cell, which ends the episode.
    A = -2      Each of those needs its reward. G pays 1 unless a line says otherwise.

Cells are numbered from 0, row by row.
"""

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

_MOVES = ((-1, 0), (1, 0), (0, 1), (0, -1))  # up, down, right and left, as (rows, columns)
_LEGEND = "Floor is . and a wall is #. S is a start, and any other capital a terminal cell."
_REWARD_LINE = re.compile(r"([A-RT-Z])\s*=\s*(.*)")
_MOST_BYTES = 100 * limits.MAZE_CELLS
_LONGEST_QUOTED = 40  # a message shows a typed maze up to this length


@dataclass(frozen=True, eq=False)
class Maze:
    """A grid of cells, with the reward of each letter that marks a terminal one."""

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
        """The maze's text, which is the same for every way of typing it."""
        lines = list(self.rows)
        for letter, reward in sorted(self.rewards.items()):
            lines.append(f"{letter} = {reward + 0.0!r}")  # adding 0.0 turns -0.0 into 0.0
        return "\n".join(lines)

    @functools.cached_property
    def marks(self) -> Array:
        """Each cell's character."""
        return np.array(self.rows).view("U1")

    @functools.cached_property
    def is_terminal(self) -> Array:
        """Whether each cell ends the episode."""
        return np.asarray(np.char.isalpha(self.marks) & (self.marks != "S"))

    @functools.cached_property
    def moves(self) -> Array:
        """The cell that each action leads to, by cell and action. A bump leads to the same cell."""
        neighbours = _neighbours(self.height, self.width)
        cells = np.arange(len(neighbours))[:, None]
        is_wall = self.marks == "#"
        return np.where(is_wall[neighbours] | is_wall[:, None], cells, neighbours)

    @functools.cached_property
    def reaches(self) -> Array:
        """Whether a start can reach a terminal cell, by start and terminal cell."""
        moves = self.moves.tolist()
        ends = np.flatnonzero(self.is_terminal).tolist()
        for end in ends:
            moves[end] = []

        regions: list[set[int]] = []  # starts that can reach each other share one
        by_start = []
        for start in np.flatnonzero(self.marks == "S").tolist():
            region = next((known for known in regions if start in known), None)
            if region is None:
                region = reachable({start}, moves.__getitem__)
                regions.append(region)
            by_start.append([end in region for end in ends])
        return np.array(by_start, bool)


@functools.lru_cache(maxsize=16)
def _neighbours(height: int, width: int) -> Array:
    """Give the moves in a grid that has no walls but its edge."""
    row, column = divmod(np.arange(height * width), width)
    by_action = [
        width * (row + down).clip(0, height - 1) + (column + right).clip(0, width - 1)
        for down, right in _MOVES
    ]
    return np.column_stack(by_action)


def reachable(starts: set[int], successors: Callable[[int], Iterable[int]]) -> set[int]:
    """Find all the nodes of a graph that can be reached from `starts`, those included."""
    found = set(starts)
    frontier = list(starts)
    while frontier:
        for node in successors(frontier.pop()):
            if node not in found:
                found.add(node)
                frontier.append(node)
    return found


def read_maze(given: str, folder: Path) -> str:
    """Give a maze's text, from a bundled name, from the text as typed, or from a file's path."""
    bundled = _bundled_mazes()
    if given in bundled:
        return _checked_text(bundled[given])

    # "HARD" could be a row of cells, but is more likely a bundled name in the wrong case.
    is_one_row = re.fullmatch(r"[.#A-Z]+", given) and given.lower() not in bundled
    if is_one_row or "\n" in given or "\r" in given:
        location = "as typed" if len(given) > _LONGEST_QUOTED else repr(given)
        with located(location):
            return _checked_text(given)

    path = folder / Path(given).expanduser()
    if not path.exists():
        hint = suggestion(given, sorted(bundled))
        raise BadInput(f'"{given}" is not a bundled maze, and there is no file {path}. {hint}')
    text = read_text(path, _MOST_BYTES)
    with located(f'"{given}"'):
        return _checked_text(text)


@functools.cache
def _bundled_mazes() -> dict[str, str]:
    """Read the text of each bundled maze, by its name."""
    texts = {}
    for file in (resources.files("ennui_bundled") / "mazes").iterdir():
        if file.name.endswith(".txt"):
            texts[file.name.removesuffix(".txt")] = file.read_text("utf-8")
    return texts


def _checked_text(text: str) -> str:
    """Check a maze as it was typed, and give its `Maze.text`."""
    maze = parse_maze(text)
    _check_connected(maze)
    return maze.text


@functools.lru_cache(maxsize=1024)
def parse_maze(text: str) -> Maze:
    """Make a maze of its text."""
    rows, rewards = _parse_lines(text)
    marks = "".join(rows)
    if "G" in marks:
        rewards.setdefault("G", 1.0)
    _check_marks(marks, rewards)
    return Maze(tuple(rows), rewards)


def height_and_width(text: str) -> tuple[int, int]:
    """Measure a maze that has been read. That is asked for too often to parse it each time."""
    rows = [line for line in text.splitlines() if "=" not in line]
    return len(rows), len(rows[0])


def _parse_lines(text: str) -> tuple[list[str], dict[str, float]]:
    """Part a maze's lines into the rows of its grid and its rewards."""
    rows: list[str] = []
    rewards: dict[str, float] = {}
    last_row_number = 0
    for number, line in enumerate(map(str.strip, text.splitlines()), start=1):
        with located(f"line {number}:"):
            if "=" in line:
                _add_reward(line, rewards)
            elif line:
                if rows and number > last_row_number + 1:
                    raise BadInput(
                        "the grid goes on after a blank or other line, which is ambiguous: a row "
                        "may be missing, or these may be two mazes. Keep its rows together."
                    )
                _add_row(line, rows)
                last_row_number = number
    return rows, rewards


def _add_reward(line: str, rewards: dict[str, float]) -> None:
    """Check a line such as "A = -2", and add it to the rewards so far."""
    match = _REWARD_LINE.fullmatch(line)
    if not match:
        raise BadInput(f'"{line}" is not a reward. Write a capital other than S, as in A = -2.')
    letter, number = match.groups()
    if letter in rewards:
        raise BadInput(f"the reward of {letter} is given twice.")
    try:
        reward = float(number)
    except ValueError:
        reward = np.nan
    if not abs(reward) <= limits.MAGNITUDE:  # NaN fails this too
        raise BadInput(
            f'the reward "{number}" must be finite: a number such as -2 or 0.5, within '
            f"±{limits.MAGNITUDE}."
        )
    rewards[letter] = reward


def _add_row(line: str, rows: list[str]) -> None:
    """Check a row of the grid, and add it to the rows so far."""
    stray = re.search(r"[^.#A-Z]", line)
    if stray:
        raise BadInput(f"{stray[0]!r} is not a cell. {_LEGEND}")
    if rows and len(line) != len(rows[0]):
        raise BadInput(
            f"the maze is ragged: this row has {len(line)} cells, the first {len(rows[0])}."
        )
    if (len(rows) + 1) * len(line) > limits.MAZE_CELLS:
        raise BadInput(f"the maze has more than the limit of {limits.MAZE_CELLS:,} cells.")
    rows.append(line)


def _check_marks(marks: str, rewards: dict[str, float]) -> None:
    """Refuse a grid with no start, or whose terminal cells are not those that have rewards."""
    if "S" not in marks:
        raise BadInput("has no start. Mark one with S.")
    terminal = set(marks) - set(".#S")
    unpaid = terminal - rewards.keys()
    if unpaid:
        # A letter that is there many times was probably meant as a wall, or as floor.
        letter = max(sorted(unpaid), key=marks.count)
        count = marks.count(letter)
        if count == 1:
            advice = f'Add a line "{letter} = 1".'
        else:
            advice = f"It has {count} of them. {_LEGEND}"
        raise BadInput(f"gives no reward for its terminal cell {letter}. {advice}")
    absent = rewards.keys() - terminal
    if absent:
        raise BadInput(f"gives a reward for {min(absent)}, which is not in its grid.")


def _check_connected(maze: Maze) -> None:
    """Refuse a start that reaches no terminal cell, and a terminal cell that no start reaches."""
    if maze.reaches.size and maze.reaches.all():  # the usual case, which is sooner seen
        return
    starts = np.flatnonzero(maze.marks == "S")
    shut_in = starts[~maze.reaches.any(axis=1)]
    if len(shut_in):
        raise BadInput(
            f"has a start ({_cell_name(maze, shut_in[0])}) that reaches no terminal cell. Open a "
            "way from it to a G."
        )
    ends = np.flatnonzero(maze.is_terminal)
    shut_off = ends[~maze.reaches.any(axis=0)]
    if len(shut_off):
        cell = shut_off[0]
        raise BadInput(
            f"has a terminal cell {maze.marks[cell]} ({_cell_name(maze, cell)}) that no start can "
            f"reach. {_LEGEND}"
        )


def _cell_name(maze: Maze, cell: int) -> str:
    row, column = divmod(cell, maze.width)
    return f"row {row}, column {column}, counting from 0"
