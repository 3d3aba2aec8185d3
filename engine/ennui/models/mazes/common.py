"""What the models that walk a maze have in common: parameters, outputs, and a log of events."""

from collections.abc import Callable
from typing import Any

import numpy as np
from ennui_kernels.replay import events
from ennui_kernels.replay.world import START_ORDERS

from ennui import limits
from ennui.arrays import Array
from ennui.declare.output import EVENT, Output
from ennui.declare.parameter import Parameter, Shape
from ennui.errors import RunFailed
from ennui.models.mazes.terrain import common_size, places_of

MAZE = Parameter("maze", "hard", "A bundled maze's name, a maze's text, or the path of its file")
BETA = Parameter("beta", 5.0, "Inverse temperature β of the softmax", ge=0)
REWARD_NOISE = Parameter("reward_noise", 0.0, "SD of normal noise on a terminal reward", ge=0)
START_ORDER = Parameter(
    "start_order", "random", "How episodes take several starts", choices=START_ORDERS
)
MAX_STEPS = Parameter("max_steps", 10_000_000, "Most steps in an episode", ge=1, numerical=True)

STEPS = Output("steps", "Moves made, wall bumps included", "episode", units="steps", dtype="int64")
REWARD = Output("reward", "Reward received", "episode", units="reward")
TOTAL_STEPS = Output("total_steps", "Moves in all episodes", units="steps", dtype="int64")
TOTAL_REWARD = Output("total_reward", "Reward in all episodes", units="reward")

# A log's unused rows cost no memory, and one log that holds a whole batch need not be copied.
_LOG_ROWS_A_RUN = 10_000
_FEWEST_LOG_ROWS = 100_000
_MOST_LOG_ROWS = 2_000_000
_EVENT_BYTES = sum(np.dtype(dtype).itemsize for dtype in events.EVENT_TYPES.values())


def event_outputs(evb_description: str, has_breaks: bool = False) -> list[Output]:
    """Declare an output for each field of the log. What `evb` means is the model's own."""
    episode = "Episode, counted from 0"
    fields = {
        "kind": ("0 for a step, 1 for a replay", "1"),
        "episode": (f"{episode}; -1 in a break" if has_breaks else episode, "1"),
        "time": ("Time since the run began, as the decision is made", "steps"),
        "position": ("Cell where the agent stands", "1"),
        "state": ("Cell of the pair taken or replayed", "1"),
        "action": ("Its action. In a maze: 0 up, 1 down, 2 right, 3 left", "1"),
        "next": ("Cell that it led to", "1"),
        "reward": ("Reward received or remembered", "reward"),
        "evb": (evb_description, "reward"),
    }
    return [
        Output(
            f"event_{name}",
            text,
            EVENT,
            units=units,
            dtype=events.EVENT_TYPES[name],
            record="events",
        )
        for name, (text, units) in fields.items()
    ]


def cells(shape: Shape) -> int:
    """Count the cells of a run's maze, or the states of its world."""
    rows, columns, _ = common_size(places_of(shape))
    return rows * columns


def run_logged(
    simulate: Callable[[int, events.Log], int], out: Any, is_logged: bool, stop: Array, pause: Array
) -> dict[str, Array]:
    """Call a kernel until it has done every run, with a fresh log whenever one fills.

    `simulate(first, log)` does the runs from `first` on, and gives the first that is not done.
    `out` is the tuple of arrays that it fills. The result has the outputs of the events.
    """
    counts = out.event_count
    usual_capacity = min(_MOST_LOG_ROWS, max(_FEWEST_LOG_ROWS, _LOG_ROWS_A_RUN * len(counts)))
    capacity = usual_capacity if is_logged else 0
    logged = []
    first = 0
    while first < len(counts) and not stop[0] and not pause[1]:
        log = events.new_log(capacity)
        undone = simulate(first, log)
        logged.append(_trimmed(log, counts[first:undone].sum()) if is_logged else log)
        first = undone
        # A run that is not done, yet has counted its events, overflowed the log and starts again.
        if first < len(counts) and counts[first]:
            _refuse_too_many(int(counts[first]))
            capacity = max(usual_capacity, counts[first])
            for array in out:
                array[first : first + 1] = 0

    if not is_logged or not logged:
        return {}
    outputs = {}
    for name in events.EVENT_TYPES:
        pieces = [getattr(log, name) for log in logged]
        outputs[f"event_{name}"] = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
    return outputs


def _trimmed(log: events.Log, length: int) -> events.Log:
    """Give a log's unused rows back to the system, with no copy. Nothing may hold a view of it."""
    for name in events.EVENT_TYPES:
        getattr(log, name).resize(length, refcheck=False)
    return log


def _refuse_too_many(event_count: int) -> None:
    """Fail a run whose events are past the limit of its output."""
    if event_count * _EVENT_BYTES > limits.RUN_OUTPUT:
        raise RunFailed(
            f"one run has {event_count:,} events, past the limit of "
            f"{limits.in_bytes(limits.RUN_OUTPUT)} of output. Record none, or shorten it."
        )
