"""The log of a maze agent's decisions."""

from typing import NamedTuple

import numpy as np

from ennui_kernels.arrays import Integers, Records
from ennui_kernels.compiler import helper
from ennui_kernels.replay.fast_table import Table
from ennui_kernels.replay.world import ACTIONS, Grid

STEP, REPLAY = 0, 1
GOOD, CAPPED = 0, 1

EVENT = np.dtype(
    [
        ("time", "f8"),
        ("reward", "f8"),
        ("evb", "f8"),
        ("episode", "i4"),
        ("position", "i4"),
        ("state", "i4"),
        ("next", "i4"),
        ("kind", "i1"),
        ("action", "i1"),
    ],
    align=True,
)


class Log(NamedTuple):
    """Events past the end of `rows` are counted and dropped. With no rows, nothing is logged."""

    rows: Records
    length: Integers  # one number


class Decision(NamedTuple):
    kind: int
    position: int
    pair: int
    evb: float


@helper
def log_event(
    log: Log, grid: Grid, table: Table, episode: int, time: float, decision: Decision
) -> None:
    if log.length[0] < len(log.rows):
        row = log.rows[log.length[0]]
        row["kind"], row["episode"], row["time"] = decision.kind, episode, time
        pair, row["position"] = decision.pair, grid.cell[decision.position]
        row["state"], row["action"] = grid.cell[pair // ACTIONS], pair % ACTIONS
        row["next"], row["reward"] = grid.cell[table.leads_to[pair]], table.reward.flat[pair]
        row["evb"] = decision.evb
    log.length[0] += 1


@helper
def close_run(log: Log, began: int, status: int) -> int:
    """The number of events that a run keeps: none, if it was capped."""
    if status != GOOD:
        log.length[0] = began
    return int(log.length[0] - began)
