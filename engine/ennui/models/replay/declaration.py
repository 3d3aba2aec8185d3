"""The declaration of `replay`: its parameters, outputs and rules, and the call of its kernel."""

import threading
from typing import Any

import numpy as np
from ennui_kernels.replay import drivers
from ennui_kernels.replay.agent import SUCCESSORS, TD, Agent, new_agent, with_successor_of
from ennui_kernels.replay.equations import GAINS, POLICY, RULES, replaced_rules
from ennui_kernels.replay.search import FIXED, PRIORITIES, RATIONAL, RESTS

from ennui.arrays import Array
from ennui.declare.model import Model
from ennui.declare.output import Output
from ennui.declare.parameter import Columns, Faults, Parameter, Shape
from ennui.declare.reads import mentions
from ennui.declare.variants import flag_nonfinite_runs
from ennui.models.mazes import common
from ennui.models.mazes import plots as maze_plots
from ennui.models.mazes.maze import read_maze
from ennui.models.mazes.terrain import (
    Place,
    Terrain,
    common_size,
    places_of,
    terrain_of,
)
from ennui.models.mazes.worlds import read_world
from ennui.models.replay.likelihood import LIKELIHOOD

_SUMMED = ("steps", "replays", "reward", "fatigue")
_LAST_BATCH = threading.local()  # a worker's terrain and agent


def _agent_for(phases: Array, terrain: Terrain) -> Agent:
    """Allocate a batch's agent. The uniform policy's M is dear, so a worker keeps its last."""
    agent = new_agent(phases, terrain.worlds)
    is_uniform = (phases["successor"] != TD).any()
    if is_uniform and getattr(_LAST_BATCH, "terrain", None) is terrain:
        agent = with_successor_of(agent, _LAST_BATCH.agent)
    _LAST_BATCH.terrain = terrain if is_uniform else None
    _LAST_BATCH.agent = agent if is_uniform else None
    return agent


def _simulate(
    phases: Array, maze: list[str], world: list[str], stop: Array, pause: Array, **out: Array
) -> dict[str, Array]:
    """Simulate a batch of runs, each a row of `phases`. Fill `out`, and give the other outputs."""
    bumps = phases["bumps"][0].tolist()
    terrain = terrain_of(tuple(map(Place, maze, world, bumps)))
    paid_as = np.zeros(len(terrain.worlds.cell_of), np.int64)
    environment = drivers.Environment(terrain.worlds, terrain.world_of_place, paid_as)
    agent = _agent_for(phases, terrain)
    cells = out["m"].shape[1]
    arrays = drivers.Outputs(
        status=out["status"],
        event_count=np.zeros(len(phases), np.int64),
        steps=out["steps"],
        replays=out["replays"],
        reward=out["reward"],
        fatigue=out["fatigue"],
        break_replays=np.zeros(phases.shape, np.int64),
        rest_map=out["rest_map"].reshape(-1, cells),
        q=out["q"],
        m=out["m"],
    )

    def simulate_from(first: int, log: Any) -> int:
        return drivers.simulate(phases, first, environment, agent, arrays, log, stop, pause)

    is_logged = len(out["event_count"]) > 0
    events = common.run_logged(simulate_from, arrays, is_logged, stop, pause)
    _sum_up(phases, out)
    if replaced_rules(phases):
        flag_nonfinite_runs(out["status"], len(MODEL.flags), out["total_fatigue"])
    arrays.break_replays.sum(axis=1, out=out["break_replays"])
    return {
        "event_count": arrays.event_count,
        "break_replays_by_phase": arrays.break_replays,
        **events,
    }


def _sum_up(phases: Array, out: dict[str, Array]) -> None:
    """Fill the totals and the rates of reward, from the outputs by episode."""
    episodes = phases["episodes"][0]
    time = out["steps"] + phases["tau"].repeat(episodes, axis=1) * out["replays"]
    for name in _SUMMED:
        out[name].sum(axis=1, out=out[f"total_{name}"])
    whole_time = time.sum(axis=1) + phases["break_time"].sum(axis=1)
    with np.errstate(invalid="ignore"):  # a capped run's unplayed episodes took no time
        np.divide(out["reward"], time, out=out["reward_rate"])
        np.divide(out["total_reward"], whole_time, out=out["overall_rate"])
        _sum_up_by_phase(phases, time, out)


def _sum_up_by_phase(phases: Array, time: Array, out: dict[str, Array]) -> None:
    """Fill those totals and rates by phase that are wanted. `time` is each episode's duration."""
    first = 0
    for phase, episodes in enumerate(phases["episodes"][0].tolist()):
        span = slice(first, first + episodes)
        first += episodes
        for name in _SUMMED:
            totals = out[f"total_{name}_by_phase"]
            if len(totals):
                totals[:, phase] = out[name][:, span].sum(axis=1)
        rates = out["overall_rate_by_phase"]
        if len(rates):
            spent = time[:, span].sum(axis=1) + phases["break_time"][:, phase]
            rates[:, phase] = out["total_reward_by_phase"][:, phase] / spent


def _check(columns: Columns) -> Faults:
    """Find the settings that cannot go together."""
    yield (
        (columns["gamma"] == 1) & (columns["successor"] != TD),
        'successor = "uniform" needs gamma < 1, or need may be infinite.',
    )
    may_rest = (columns["rest"] == RATIONAL) & (columns["episodes"] > 0)
    has_endless_break = (columns["break_time"] > 0) & (columns["tau"] == 0)
    yield (
        (columns["replay_success"] == 0) & (may_rest | has_endless_break),
        "with replay_success = 0 the agent would try the same replay for ever. Raise it, or set "
        'rest = "never" and give a break\'s replays a tau above 0.',
    )
    # A maze or a world is here its place among those of the study, where the default comes first.
    has_world = columns["world"] != 0
    settings_of_mazes = {
        "maze": columns["maze"] != 0,
        "step_reward": columns["step_reward"] != 0,
        "bumps": ~columns["bumps"],
        "shuffle_every": columns["shuffle_every"] != 0,
    }
    for name, is_given in settings_of_mazes.items():
        yield is_given & has_world, f"{name} is for mazes, and a world is given."


def _check_replaced_target(target: Any, columns: Columns) -> Faults:
    """Find the settings that act only through the target, and that a variant's own ignores."""
    if mentions(target, "pessimism"):
        return
    yield (
        columns["pessimism"] != 0,
        "pessimism is a part of the rule target, and this variant's own does not read "
        "run.pessimism. Leave it at 0, or use it there.",
    )


def _check_replaced_gain(gain: Any, columns: Columns) -> Faults:
    """Find the settings that would pass over a replaced gain."""
    yield (
        columns["gain"] != POLICY,
        'gain = "residual" takes the place of the rule gain, which this variant replaces. Leave it '
        'at "policy".',
    )


def _work(columns: Columns) -> Any:
    """Estimate a run's relative cost. A decision scans all cells, and early episodes are long."""
    fixed_replays = np.where(columns["rest"] == FIXED, columns["bout"], 0)
    decisions = (columns["episodes"] + 10) * (columns["cell"] + fixed_replays)
    return (columns["cell"] + 100.0) * decisions


def _memory(shape: Shape) -> float:
    """Give the size of the successor representation, which dwarfs an agent's other arrays."""
    return 8.0 * common.cells(shape) ** 2


def _rows(shape: Shape) -> int:
    rows, _, _ = common_size(places_of(shape))
    return rows


def _columns(shape: Shape) -> int:
    _, columns, _ = common_size(places_of(shape))
    return columns


def _actions(shape: Shape) -> int:
    _, _, actions = common_size(places_of(shape))
    return actions


MODEL = Model(
    name="replay",
    description="Fatigue as the value of replay, and replaying to explore (Agrawal et al., 2022)",
    revision=3,
    parameters=[
        common.MAZE,
        Parameter("world", "", "In place of a maze: a CSV file's path, or an ennui.world"),
        Parameter("episodes", 20, "Episodes in a run", ge=1),
        Parameter("alpha", 0.9, "Learning rate α of moves and replays (Eq. 1)", ge=0, le=1),
        common.BETA,
        Parameter("gamma", 0.9, "Discount γ", ge=0, le=1),
        Parameter("tau", 0.04, "Duration τ of a replay, in steps (Eq. 8)", ge=0),
        Parameter("trace", 0.0, "λ of an eligibility trace along the real moves", ge=0, le=1),
        Parameter("sr_rate", 0.9, "Learning rate of the successor representation", ge=0, le=1),
        Parameter("reward_scale", 1.0, "Multiplies the maze's or world's rewards: the incentive"),
        Parameter("gain", "policy", "Gain by Eq. 6 or by Eq. 14", choices=GAINS),
        Parameter("rho", 1.0, "Scale ρ of the residual gain (Eq. 14)", ge=0),
        Parameter(
            "successor", "td", "Need is learned, or the uniform policy's", choices=SUCCESSORS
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
        Parameter("rest", "rational", "Rest by EVB_C, never, or in fixed bouts", choices=RESTS),
        Parameter("bout", 20, "Replays in a fixed bout", ge=0),
        Parameter("priority", "evb", "What a fixed bout replays", choices=PRIORITIES),
        Parameter("break_time", 0.0, "Length of the break that opens a phase, in steps", ge=0),
        Parameter("replay_success", 1.0, "Chance that a replay takes effect", ge=0, le=1),
        Parameter("replay_tolerance", 1e-12, "What EVB_C must exceed", ge=0, numerical=True),
        Parameter("max_bout", 100_000, "Most replays in a row", ge=0, numerical=True),
        common.MAX_STEPS,
        Parameter(
            "tuned",
            True,
            "Take faster forms of the equations where they apply",
            numerical=True,
            shape=True,
        ),
    ],
    readers={"maze": read_maze, "world": read_world},
    phases_along="episode",
    fixed=["successor", "known_map", "tuned"],
    dimensions={
        "episode": "episodes",
        "row": _rows,
        "column": _columns,
        "cell": common.cells,
        "future_cell": common.cells,
        "action": _actions,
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
        *common.event_outputs("Highest EVB_C; NaN with nothing remembered", has_breaks=True),
    ],
    kernel=_simulate,
    likelihood=LIKELIHOOD,
    plots={
        "rest_map": maze_plots.rest_maps,
        "event_kind": maze_plots.rasters,
        "m": maze_plots.nothing,
    },
    flags={"capped": "raise max_steps or max_bout"},
    check=_check,
    rules=RULES,
    rule_checks={"target": _check_replaced_target, "gain": _check_replaced_gain},
    work=_work,
    memory=_memory,
)
