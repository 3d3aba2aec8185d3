"""The `replay` model."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from ennui_kernels.replay import drivers as replay
from ennui_kernels.replay import rest
from ennui_kernels.replay.world import ACTIONS

from ennui.models import maze_agents as common
from ennui.models.declaration import Array, Columns, Model, Output, Parameter
from ennui.models.maze import parse_maze, read_maze


def _run(runs: Array, maze: str, stop: Array, **out: Array) -> dict[str, Array]:
    grid, counts = parse_maze(maze).grid, np.zeros(len(runs), np.int64)
    agent = replay.new_agent(grid)
    rest_map = out["rest_map"].reshape(-1, out["m"].shape[1])
    arrays = replay.Outputs(
        out["status"], counts, out["steps"], out["replays"], out["reward"], out["fatigue"],
        rest_map, out["q"], out["m"],
    )  # fmt: skip
    events = common.run_logged(
        lambda first, log: replay.run_replay(runs, first, grid, agent, arrays, log, stop),
        counts, len(out["event_count"]) > 0, stop,
    )  # fmt: skip
    for name in ("steps", "replays", "reward", "fatigue"):
        out[name].sum(axis=1, out=out[f"total_{name}"])
    with np.errstate(invalid="ignore"):  # a capped run's unplayed episodes took no time
        time = out["steps"] + runs["tau"][:, None] * out["replays"]
        np.divide(out["reward"], time, out=out["reward_rate"])
        np.divide(out["total_reward"], time.sum(axis=1), out=out["overall_rate"])
    return {"event_count": counts, **events}


def _check(columns: Columns) -> Iterable[tuple[Array, str]]:
    yield (
        (columns["gamma"] == 1) & (columns["successor"] != replay.TD),
        'successor = "uniform" needs gamma < 1, or need may be infinite.',
    )


def _work(columns: Columns) -> Any:
    fixed_replays = columns["bout"] * (columns["rest"] == rest.FIXED)
    return (
        (columns["cell"] + 100.0) * (columns["episodes"] + 10) * (columns["cell"] + fixed_replays)
    )


MODEL = Model(
    name="replay",
    description="Fatigue as the value of replay, and replaying to explore (Agrawal et al., 2022)",
    revision=1,
    parameters=[
        common.MAZE,
        Parameter("episodes", 20, "Episodes in a run", ge=1),
        Parameter("alpha", 0.9, "Learning rate α of moves and replays (Eq. 1)", ge=0, le=1),
        common.BETA,
        Parameter("gamma", 0.9, "Discount γ", ge=0, le=1),
        Parameter("tau", 0.04, "Duration τ of a replay, in steps (Eq. 8)", ge=0),
        Parameter("sr_rate", 0.9, "Learning rate of the successor representation", ge=0, le=1),
        Parameter("reward_scale", 1.0, "Multiplies the maze's rewards: the incentive"),
        Parameter("gain", "policy", "Gain by Eq. 6 or by Eq. 14", choices=replay.GAINS),
        Parameter("rho", 1.0, "Scale ρ of the residual gain (Eq. 14)", ge=0),
        Parameter(
            "successor", "td", "Need is learned, or the uniform policy's", choices=replay.SUCCESSORS
        ),
        Parameter("known_map", False, "Every pair starts remembered, with reward 0"),
        Parameter("voi_max", 0.0, "VOI U0 of a terminal cell never visited (Eq. 15)", ge=0),
        Parameter("hazard", 0.05, "Rate k at which VOI returns after a visit (Eq. 15)", ge=0),
        Parameter("shuffle_every", 0, "Episodes between shuffles of the rewards; 0 is never", ge=0),
        common.REWARD_NOISE,
        Parameter("slip", 0.0, "Chance that a move goes in a random direction", ge=0, le=1),
        common.START_ORDER,
        Parameter("pessimism", 0.0, "Weight of a next state's lowest Q in its worth", ge=0, le=1),
        Parameter(
            "rest", "rational", "Rest by EVB_C, never, or in fixed bouts", choices=rest.RESTS
        ),
        Parameter("bout", 20, "Replays in a fixed bout", ge=0),
        Parameter("priority", "evb", "What a fixed bout replays", choices=rest.PRIORITIES),
        Parameter("replay_tolerance", 1e-12, "What EVB_C must exceed", ge=0, numerical=True),
        Parameter("max_bout", 100_000, "Most replays in a row", ge=0, numerical=True),
        common.MAX_STEPS,
    ],
    readers={"maze": read_maze},
    dimensions={
        "episode": "episodes",
        "row": lambda shape: parse_maze(shape["maze"]).height,
        "column": lambda shape: parse_maze(shape["maze"]).width,
        "cell": common.cells,
        "future_cell": common.cells,
        "action": ACTIONS,
    },
    outputs=[
        Output("replays", "Replays made", "episode", units="replays", dtype="int64"),
        common.STEPS,
        common.REWARD,
        Output("reward_rate", "Reward / (steps + τ replays)", "episode", units="reward/step"),
        Output("fatigue", "Summed EVB_C of the replays", "episode", units="reward"),
        Output("total_replays", "Replays in all episodes", units="replays", dtype="int64"),
        common.TOTAL_STEPS,
        common.TOTAL_REWARD,
        Output("total_fatigue", "Fatigue in all episodes", units="reward"),
        Output("overall_rate", "All reward / all time", units="reward/step"),
        Output(
            "rest_map",
            "Replays made while standing in the cell",
            ("row", "column"),
            units="replays",
            dtype="int64",
            record="rest_map",
        ),
        Output(
            "q",
            "Q after the episode",
            ("episode", "cell", "action"),
            units="reward",
            record="values",
        ),
        Output(
            "m", "The last successor representation M", ("cell", "future_cell"), record="values"
        ),
        *common.event_outputs("Highest EVB_C; NaN with nothing remembered"),
    ],
    kernel=_run,
    flags={"capped": "raise max_steps or max_bout"},
    check=_check,
    work=_work,
    memory=common.successor_bytes,
)
