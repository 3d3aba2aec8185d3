"""A maze as kernels see it. Its states are its open cells, in cell order.

A pair (state, action) is numbered `ACTIONS * state + action`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ennui_kernels.arrays import Floats, Integers, Run
from ennui_kernels.compiler import helper
from ennui_kernels.streams import Stream, integer_below, normal

ACTIONS = 4  # up, down, right, left
OPPOSITE = [1, 0, 3, 2]
START_ORDERS = ("random", "cycle")
CYCLE = START_ORDERS.index("cycle")


class Grid(NamedTuple):
    moves: Integers  # the state that each pair leads to
    cell: Integers  # each state's index in the maze
    is_terminal: NDArray[np.bool_]
    starts: Integers
    terminals: Integers
    rewards: Floats  # of each state


@helper
def start_of(episode: int, grid: Grid, run: Run, stream: Stream) -> int:
    count = len(grid.starts)
    turn = episode % count if run.start_order == CYCLE else integer_below(stream, count)
    return int(grid.starts[turn])


@helper
def with_noise(reward: float, run: Run, stream: Stream) -> float:
    return float(reward + run.reward_noise * normal(stream)) if run.reward_noise else reward
