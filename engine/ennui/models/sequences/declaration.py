"""The `sequences` model."""

import numpy as np
from ennui_kernels.sequences import drivers, equations
from ennui_kernels.sequences.agent import new_agent

from ennui.arrays import Array
from ennui.declare.model import Model
from ennui.declare.output import Output
from ennui.declare.parameter import Parameter
from ennui.models.mazes import common
from ennui.models.mazes.maze import parse_maze, read_maze
from ennui.models.mazes.plots import rasters
from ennui.models.mazes.terrain import Place, terrain_of

_BOUTS = {"before": (drivers.BEFORE, "first"), "after": (drivers.AFTER, "last")}
_DIRECTIONS = {"forward": equations.FORWARD, "reverse": equations.REVERSE}
_CHAINS = {
    f"{direction}_{when}": (bout, way, f"{direction.title()} chains after an episode's {move} move")
    for when, (bout, move) in _BOUTS.items()
    for direction, way in _DIRECTIONS.items()
}


def _run(runs: Array, maze: str, stop: Array, pause: Array, **out: Array) -> dict[str, Array]:
    worlds, reaches = terrain_of((Place(maze),)).worlds, parse_maze(maze).reaches
    sole_start = np.where(reaches.sum(axis=0) == 1, reaches.argmax(axis=0), -1)
    agent = new_agent(worlds.moves[0], worlds.is_terminal[0], sole_start)
    counts = np.zeros(len(runs), np.int64)
    chains = np.zeros((*out["steps"].shape, len(_BOUTS), len(_DIRECTIONS)), np.int64)
    arrays = drivers.Outputs(out["status"], counts, out["steps"], out["reward"], chains)
    events = common.run_logged(
        lambda first, log: drivers.simulate(runs, first, worlds, agent, arrays, log, stop, pause),
        arrays,
        len(out["event_count"]) > 0,
        stop,
        pause,
    )
    for name, (bout, direction, _) in _CHAINS.items():
        out[name][:] = chains[:, :, bout, direction]
    for name in ("steps", "reward", *_CHAINS):
        out[name].sum(axis=1, out=out[f"total_{name}"])
    return {"event_count": counts, **events}


MODEL = Model(
    name="sequences",
    description="Forward and reverse sequences of prioritised replay (Mattar & Daw, 2018)",
    revision=1,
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
    kernel=_run,
    plots={"event_kind": rasters},
    flags={"capped": "raise max_steps"},
    work=lambda c: (c["cell"] + 50.0) ** 2 * (c["episodes"] + 10) * (c["cell"] + c["bout"]),
    memory=common.successor_bytes,
)
