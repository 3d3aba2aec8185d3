"""The log of a maze agent's decisions, which becomes a result's events."""

from typing import Any, NamedTuple

import numpy as np

from ennui_kernels.arrays import Floats, Integers
from ennui_kernels.compiler import helper
from ennui_kernels.replay.table import NONE, action_count
from ennui_kernels.simd import natural

STEP, REPLAY = range(2)  # the kinds of event
GOOD, CAPPED = range(2)  # a run's status

EVENT_TYPES = {
    "time": "float64",
    "reward": "float64",
    "evb": "float64",
    "episode": "int32",
    "position": "int32",
    "state": "int32",
    "next": "int32",
    "action": "int32",
    "kind": "int8",
}


class Log(NamedTuple):
    """Room for events, in the columns of a result. Those past their end are counted and dropped."""

    length: Integers  # one number
    time: Floats
    reward: Floats
    evb: Floats
    episode: Integers
    position: Integers
    state: Integers
    next: Integers
    action: Integers
    kind: Integers


def new_log(capacity: int) -> Log:
    """Allocate an empty log. Give it no capacity if events are not recorded."""
    columns = {name: np.empty(capacity, dtype) for name, dtype in EVENT_TYPES.items()}
    return Log(length=np.zeros(1, np.int64), **columns)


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
    return len(log.kind) > 0


@helper
def has_overflowed(log: Log) -> bool:
    """Tell whether some events did not fit."""
    return bool(log.length[0] > len(log.kind))


@helper
def log_event(log: Log, cell_of: Integers, table: Any, decision: Decision) -> None:
    """Add a decision to the log, with its pair's outcome as the table remembers it.

    `cell_of` has each state's number in the result.
    """
    row = natural(log.length[0])
    pair = natural(decision.pair)
    if row < len(log.kind):
        log.kind[row] = decision.kind
        log.episode[row] = decision.episode
        log.time[row] = decision.time
        log.position[row] = cell_of[decision.position] if decision.position >= 0 else NONE
        log.state[row] = cell_of[pair // action_count(table)]
        log.action[row] = pair % action_count(table)
        log.next[row] = cell_of[table.leads_to[pair]]
        log.reward[row] = table.reward.flat[pair]
        log.evb[row] = decision.evb
    log.length[0] = row + 1


@helper
def close_run(log: Log, length_before: int, status: int) -> int:
    """Count the events of the run that has just ended. A capped run's are dropped."""
    if status != GOOD:
        log.length[0] = length_before
    return int(log.length[0] - length_before)
