"""The `replay` model."""

import itertools
from typing import Any

import numpy as np
from ennui_kernels.replay import agent, drivers
from ennui_kernels.replay.search import PRIORITIES

from ennui.arrays import Array
from ennui.declare.model import Model
from ennui.declare.output import Output
from ennui.declare.parameter import Columns, Faults, Parameter
from ennui.models.mazes import common
from ennui.models.mazes import plots as maze_plots
from ennui.models.mazes.maze import read_maze
from ennui.models.mazes.terrain import Place, common_size, places_of, renumbers_a_world, terrain_of
from ennui.models.mazes.worlds import read_world
from ennui.models.replay import paths


def _sum_up(phases: Array, out: dict[str, Array]) -> None:
    episodes = phases["episodes"][0]
    spans = [slice(*ends) for ends in itertools.pairwise([0, *episodes.cumsum()])]
    for name in ("steps", "replays", "reward", "fatigue"):
        out[name].sum(axis=1, out=out[f"total_{name}"])
        for phase, span in enumerate(spans if len(out[f"total_{name}_by_phase"]) else ()):
            out[f"total_{name}_by_phase"][:, phase] = out[name][:, span].sum(axis=1)
    time = out["steps"] + phases["tau"].repeat(episodes, axis=1) * out["replays"]
    with np.errstate(invalid="ignore"):  # a capped run's unplayed episodes took no time
        np.divide(out["reward"], time, out=out["reward_rate"])
        whole = time.sum(axis=1) + phases["break_time"].sum(axis=1)
        np.divide(out["total_reward"], whole, out=out["overall_rate"])
        for phase, span in enumerate(spans if len(out["overall_rate_by_phase"]) else ()):
            spent = time[:, span].sum(axis=1) + phases["break_time"][:, phase]
            out["overall_rate_by_phase"][:, phase] = out["total_reward_by_phase"][:, phase] / spent


def _run(
    phases: Array, maze: list[str], world: list[str], stop: Array, pause: Array, **out: Array
) -> dict[str, Array]:
    terrain = terrain_of(tuple(map(Place, maze, world, phases["bumps"][0].tolist())))
    paid_as = np.zeros(len(terrain.worlds.number), np.int64)
    course = drivers.Course(terrain.worlds, terrain.world_of_place, paid_as)
    mind = terrain.new_agent()
    own = {
        "event_count": np.zeros(len(phases), np.int64),
        "break_replays": np.zeros(phases.shape, np.int64),
        "rest_map": out["rest_map"].reshape(-1, out["m"].shape[1]),
    }
    arrays = drivers.Outputs(*((out | own)[name] for name in drivers.Outputs._fields))
    events = common.run_logged(
        lambda first, log: drivers.simulate(phases, first, course, mind, arrays, log, stop, pause),
        arrays,
        len(out["event_count"]) > 0,
        stop,
        pause,
    )
    _sum_up(phases, out)
    arrays.break_replays.sum(axis=1, out=out["break_replays"])
    return {
        "event_count": arrays.event_count,
        "break_replays_by_phase": arrays.break_replays,
        **events,
    }


def _check(columns: Columns) -> Faults:
    yield (
        (columns["gamma"] == 1) & (columns["successor"] != agent.TD),
        'successor = "uniform" needs gamma < 1, or need may be infinite.',
    )
    resting = (columns["rest"] == agent.RATIONAL) & (columns["episodes"] > 0)
    endless_break = (columns["break_time"] > 0) & (columns["tau"] == 0)
    yield (
        (columns["replay_success"] == 0) & (resting | endless_break),
        "with replay_success = 0 the agent would try the same replay for ever. Raise it, or set "
        'rest = "never" and give a break\'s replays a tau above 0.',
    )
    of_mazes = {
        "maze": columns["maze"] != 0,  # a document's default comes first
        "step_reward": columns["step_reward"] != 0,
        "bumps": ~columns["bumps"],
        "shuffle_every": columns["shuffle_every"] != 0,
    }
    for name, given in of_mazes.items():
        yield given & (columns["world"] != 0), f"{name} is for mazes, and a world is given."


def _work(columns: Columns) -> Any:
    fixed_replays = columns["bout"] * (columns["rest"] == agent.FIXED)
    decisions = (columns["episodes"] + 10) * (columns["cell"] + fixed_replays)
    return (columns["cell"] + 100.0) * decisions


MODEL = Model(
    name="replay",
    description="Fatigue as the value of replay, and replaying to explore (Agrawal et al., 2022)",
    revision=2,
    corrected=renumbers_a_world,
    parameters=[
        common.MAZE,
        Parameter("world", "", "In place of a maze: a CSV file's path, or an ennui.world"),
        Parameter("episodes", 20, "Episodes in a run", ge=1),
        Parameter("alpha", 0.9, "Learning rate α of moves and replays (Eq. 1)", ge=0, le=1),
        common.BETA,
        Parameter("gamma", 0.9, "Discount γ", ge=0, le=1),
        Parameter("tau", 0.04, "Duration τ of a replay, in steps (Eq. 8)", ge=0),
        Parameter("sr_rate", 0.9, "Learning rate of the successor representation", ge=0, le=1),
        Parameter("reward_scale", 1.0, "Multiplies the maze's or world's rewards: the incentive"),
        Parameter("gain", "policy", "Gain by Eq. 6 or by Eq. 14", choices=agent.GAINS),
        Parameter("rho", 1.0, "Scale ρ of the residual gain (Eq. 14)", ge=0),
        Parameter(
            "successor", "td", "Need is learned, or the uniform policy's", choices=agent.SUCCESSORS
        ),
        Parameter("known_map", False, "Every pair starts remembered, with reward 0"),
        Parameter("voi_max", 0.0, "VOI U0 of a terminal cell never visited (Eq. 15)", ge=0),
        Parameter("hazard", 0.05, "Rate k at which VOI returns after a visit (Eq. 15)", ge=0),
        Parameter("shuffle_every", 0, "Episodes between shuffles of the rewards; 0 is never", ge=0),
        common.REWARD_NOISE,
        Parameter("slip", 0.0, "Chance that a move goes in a random direction", ge=0, le=1),
        Parameter("step_reward", 0.0, "Added to every move's reward in a maze"),
        Parameter("bumps", True, "A cell offers the moves into its walls too", shape=True),
        common.START_ORDER,
        Parameter("pessimism", 0.0, "Weight of a next state's lowest Q in its worth", ge=0, le=1),
        Parameter(
            "rest", "rational", "Rest by EVB_C, never, or in fixed bouts", choices=agent.RESTS
        ),
        Parameter("bout", 20, "Replays in a fixed bout", ge=0),
        Parameter("priority", "evb", "What a fixed bout replays", choices=PRIORITIES),
        Parameter("break_time", 0.0, "Length of the break that opens a phase, in steps", ge=0),
        Parameter("replay_success", 1.0, "Chance that a replay takes effect", ge=0, le=1),
        Parameter("replay_tolerance", 1e-12, "What EVB_C must exceed", ge=0, numerical=True),
        Parameter("max_bout", 100_000, "Most replays in a row", ge=0, numerical=True),
        common.MAX_STEPS,
    ],
    readers={"maze": read_maze, "world": read_world},
    phases_along="episode",
    fixed=["successor", "known_map"],
    dimensions={
        "episode": "episodes",
        "row": lambda shape: common_size(places_of(shape))[0],
        "column": lambda shape: common_size(places_of(shape))[1],
        "cell": common.cells,
        "future_cell": common.cells,
        "action": lambda shape: common_size(places_of(shape))[2],
    },
    outputs=[
        Output("replays", "Replays made", "episode", units="replays", dtype="int64"),
        common.STEPS,
        common.REWARD,
        Output("reward_rate", "Reward / (steps + τ replays)", "episode", units="reward/step"),
        Output(
            "fatigue", "Highest EVB_C, summed where it calls for rest", "episode", units="reward"
        ),
        Output("total_replays", "Replays in all episodes", units="replays", dtype="int64"),
        common.TOTAL_STEPS,
        common.TOTAL_REWARD,
        Output("total_fatigue", "Fatigue in all episodes", units="reward"),
        Output("overall_rate", "All reward / all time", units="reward/step"),
        Output("break_replays", "Replays in breaks", units="replays", dtype="int64"),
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
    likelihood=paths.LIKELIHOOD,
    plots={
        "rest_map": maze_plots.rest_maps,
        "event_kind": maze_plots.rasters,
        "m": maze_plots.nothing,
    },
    flags={"capped": "raise max_steps or max_bout"},
    check=_check,
    work=_work,
    memory=common.successor_bytes,
)
