"""The log of a maze agent's decisions."""

from typing import Any, NamedTuple

import numpy as np

from ennui_kernels.arrays import Integers, Records
from ennui_kernels.compiler import helper
from ennui_kernels.replay.table import action_count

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
        ("action", "i4"),
        ("kind", "i1"),
    ],
    align=True,
)


class Log(NamedTuple):
    """Events past the end of `rows` are counted and dropped. With no rows, nothing is logged."""

    rows: Records
    length: Integers  # one number


class Decision(NamedTuple):
    episode: int
    time: float
    kind: int
    position: int  # -1 in a break, as is the episode
    pair: int
    evb: float


@helper
def log_event(log: Log, number: Integers, table: Any, decision: Decision) -> None:
    """`number` has each state's, as the user counts them."""
    if log.length[0] < len(log.rows):
        row, pair = log.rows[log.length[0]], decision.pair
        row["kind"], row["episode"], row["time"] = decision.kind, decision.episode, decision.time
        row["position"] = number[decision.position] if decision.position >= 0 else -1
        row["state"] = number[pair // action_count(table)]
        row["action"] = pair % action_count(table)
        row["next"], row["reward"] = number[table.leads_to[pair]], table.reward.flat[pair]
        row["evb"] = decision.evb
    log.length[0] += 1


@helper
def close_run(log: Log, began: int, status: int) -> int:
    """The number of events that a run keeps: none, if it was capped."""
    if status != GOOD:
        log.length[0] = began
    return int(log.length[0] - began)
