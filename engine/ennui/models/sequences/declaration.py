"""The declaration of `sequences`: its parameters and outputs, and the call of its kernel."""

from typing import Any

import numpy as np
from ennui_kernels.replay.table import NONE
from ennui_kernels.sequences import drivers
from ennui_kernels.sequences.agent import new_agent
from ennui_kernels.sequences.drivers import AFTER, BEFORE
from ennui_kernels.sequences.equations import FORWARD, REVERSE

from ennui.arrays import Array
from ennui.declare.model import Model
from ennui.declare.output import Output
from ennui.declare.parameter import Columns, Parameter, Shape
from ennui.models.mazes import common
from ennui.models.mazes.maze import parse_maze, read_maze
from ennui.models.mazes.plots import rasters
from ennui.models.mazes.terrain import Place, terrain_of

# Each count of chains: its bout, its direction, and its description.
_CHAINS = {
    "forward_before": (BEFORE, FORWARD, "Forward chains after an episode's first move"),
    "reverse_before": (BEFORE, REVERSE, "Reverse chains after an episode's first move"),
    "forward_after": (AFTER, FORWARD, "Forward chains after an episode's last move"),
    "reverse_after": (AFTER, REVERSE, "Reverse chains after an episode's last move"),
}


def _simulate(runs: Array, maze: str, stop: Array, pause: Array, **out: Array) -> dict[str, Array]:
    """Simulate a batch of runs. Fill the outputs in `out`, and give those of the events."""
    worlds = terrain_of((Place(maze),)).worlds
    agent = new_agent(worlds, _sole_starts(maze))
    arrays = drivers.Outputs(
        status=out["status"],
        event_count=np.zeros(len(runs), np.int64),
        steps=out["steps"],
        reward=out["reward"],
        chains=np.zeros((*out["steps"].shape, 2, 2), np.int64),
    )
    is_logged = len(out["event_count"]) > 0
    events = common.run_logged(
        lambda first, log: drivers.simulate(runs, first, worlds, agent, arrays, log, stop, pause),
        arrays,
        is_logged,
        stop,
        pause,
    )
    for name, (bout, direction, _) in _CHAINS.items():
        out[name][:] = arrays.chains[:, :, bout, direction]
    for name in ("steps", "reward", *_CHAINS):
        out[name].sum(axis=1, out=out[f"total_{name}"])
    return {"event_count": arrays.event_count, **events}


def _sole_starts(maze: str) -> Array:
    """Find, for each terminal cell, the only start that reaches it; or NONE if several do."""
    reaches = parse_maze(maze).reaches
    return np.where(reaches.sum(axis=0) == 1, reaches.argmax(axis=0), NONE)


def _work(columns: Columns) -> Any:
    """Estimate a run's relative cost. A bout solves for need, and each backup scans all cells."""
    return (columns["episodes"] + 10.0) * columns["cell"] * (columns["cell"] + 5 * columns["bout"])


def _memory(shape: Shape) -> float:
    """Estimate the bytes of T's band, which is a row of the maze wide on either side.

    An edge from an end to the next start of a cycle may stretch one row of it over all cells.
    """
    maze = parse_maze(shape["maze"])
    long_rows = int(maze.is_terminal.sum()) if (maze.marks == "S").sum() > 1 else 0
    return 16.0 * maze.height * maze.width * (maze.width + long_rows)


MODEL = Model(
    name="sequences",
    description="Forward and reverse sequences of prioritised replay (Mattar & Daw, 2018)",
    revision=2,
    parameters=[
        common.MAZE,
        Parameter("episodes", 50, "Episodes in a run", ge=1),
        Parameter("alpha", 1.0, "Learning rate α of moves and replays", ge=0, le=1),
        common.BETA,
        Parameter("gamma", 0.9, "Discount γ", ge=0, lt=1),
        Parameter("bout", 20, "Backups in a bout", ge=0),
        Parameter("transition_rate", 0.9, "Learning rate of the transition matrix T", ge=0, le=1),
        Parameter("gain_floor", 1e-10, "Least gain that a step counts for", ge=0),
        Parameter("extend", True, "A backup may lengthen the last sequence"),
        common.REWARD_NOISE,
        common.START_ORDER,
        common.MAX_STEPS,
    ],
    readers={"maze": read_maze},
    dimensions={"episode": "episodes", "cell": common.cells},
    outputs=[
        common.STEPS,
        common.REWARD,
        *(
            Output(name, text, "episode", units="chains", dtype="int64")
            for name, (_, _, text) in _CHAINS.items()
        ),
        common.TOTAL_STEPS,
        common.TOTAL_REWARD,
        *(
            Output(f"total_{name}", f"{text}, in all", units="chains", dtype="int64")
            for name, (_, _, text) in _CHAINS.items()
        ),
        *common.event_outputs("Priority of the replay; NaN for a step"),
    ],
    kernel=_simulate,
    plots={"event_kind": rasters},
    flags={"capped": "raise max_steps"},
    work=_work,
    memory=_memory,
)
