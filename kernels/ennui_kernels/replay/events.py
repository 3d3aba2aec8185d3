"""The log of a maze agent's decisions, which becomes a result's events."""

from typing import Any, NamedTuple

import numpy as np

from ennui_kernels.arrays import Integers, Records
from ennui_kernels.compiler import helper
from ennui_kernels.replay.table import NONE, action_count

STEP, REPLAY = range(2)  # the kinds of event
GOOD, CAPPED = range(2)  # a run's status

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
    """Room for events. Those past the end of `rows` are counted and dropped."""

    rows: Records  # none, if events are not recorded
    length: Integers  # one number


class Decision(NamedTuple):
    """A move or a replay, as it is handed to the log."""

    episode: int  # NONE in a break
    time: float
    kind: int
    position: int  # NONE in a break
    pair: int
    evb: float


@helper
def is_logging(log: Log) -> bool:
    """Tell whether events are recorded."""
    return len(log.rows) > 0


@helper
def log_event(log: Log, cell_of: Integers, table: Any, decision: Decision) -> None:
    """Add a decision to the log, with its pair's outcome as the table remembers it.

    `cell_of` has each state's number in the result.
    """
    if log.length[0] < len(log.rows):
        row = log.rows[log.length[0]]
        row["kind"] = decision.kind
        row["episode"] = decision.episode
        row["time"] = decision.time
        row["position"] = cell_of[decision.position] if decision.position >= 0 else NONE
        row["state"] = cell_of[decision.pair // action_count(table)]
        row["action"] = decision.pair % action_count(table)
        row["next"] = cell_of[table.leads_to[decision.pair]]
        row["reward"] = table.reward.flat[decision.pair]
        row["evb"] = decision.evb
    log.length[0] += 1


@helper
def close_run(log: Log, length_before: int, status: int) -> int:
    """Count the events of the run that has just ended. A capped run's are dropped."""
    if status != GOOD:
        log.length[0] = length_before
    return int(log.length[0] - length_before)
