"""How `replay` is fitted: it follows participants' paths, and scores each move."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from ennui_kernels.replay import paths as kernels
from ennui_kernels.replay.agent import new_agent
from ennui_kernels.replay.search import FIXED, RATIONAL
from ennui_kernels.replay.table import NONE

from ennui.arrays import Array
from ennui.declare.likelihood import Column, Likelihood, Observed
from ennui.declare.output import Output
from ennui.declare.parameter import Columns, Faults
from ennui.models.mazes.terrain import Terrain
from ennui.models.replay.paths import read_paths

_NO_VALUES = kernels.AgentValues._make([*np.zeros((4, 0, 0)), np.zeros((0, 0, 0))])
_MEASURES = {
    "moves": "Moves in an episode",
    "turning_back": "Share of moves that undo the last",
}


def _follow(
    phases: Array,
    phase_of: Array,
    data: Array,
    context: Terrain,
    simulating: bool,
    stop: Array,
    log_likelihood: Array,
    replays: Array,
    evb_c: Array,
    fatigue: Array,
    p_choice: Array,
) -> Array | None:
    """Fill in each run's values along a path; or simulate a path from the same starts."""
    if simulating:
        return _imitate(phases[0, phase_of[data["begins"]]], data, context, stop)
    agent = new_agent(phases, context.worlds)
    values = kernels.AgentValues(
        log_likelihood=log_likelihood,
        replays=replays,
        evb_c=evb_c,
        fatigue=fatigue,
        p_choice=p_choice,
    )
    policy = np.zeros(values.p_choice.shape[2])
    totals = np.zeros(len(phases))
    kernels.follow(phases, phase_of, data, context.worlds, agent, totals, values, policy, stop)
    return None


def _imitate(runs: Array, path: Array, terrain: Terrain, stop: Array) -> Array:
    """Simulate an episode from each start of a path. None may outlast the path's longest.

    `runs` has the parameters for each episode.
    """
    starts = path[path["begins"]]
    episode_lengths = np.diff(np.flatnonzero(path["begins"]), append=len(path))
    longest = int(episode_lengths.max())
    visits = np.zeros(len(starts) * (longest + 1), path.dtype)
    paid_as = np.arange(len(terrain.worlds.cell_of))
    agent = new_agent(runs, terrain.worlds)
    count = kernels.imitate(runs, starts, longest, terrain.worlds, paid_as, agent, visits, stop)
    return visits[:count].copy()


def _prepare_total(given: Mapping[str, Any], free: list[str]) -> Callable[[Array], None]:
    """Make a function that fills an array with each run's log-likelihood, and records nothing."""
    phases = given["phases"]
    phase_of = given["phase_of"]
    path = given["data"]
    stop = given["stop"]
    worlds = given["context"].worlds
    agent = new_agent(phases, worlds, needs_gains=bool((phases["rest"] == RATIONAL).any()))
    no_policy = np.zeros(0)

    def fill(totals: Array) -> None:
        kernels.follow(phases, phase_of, path, worlds, agent, totals, _NO_VALUES, no_policy, stop)

    return fill


def _check(columns: Columns) -> Faults:
    """Find the settings under which a path has no likelihood."""
    in_maze = columns["world"] == 0  # a world's rewards are in the data, noise and all
    settings = {
        "replay_success under 1": columns["replay_success"] < 1,
        'rest = "fixed", which breaks ties at random,': columns["rest"] == FIXED,
        "slip": columns["slip"] > 0,
        "reward_noise": in_maze & (columns["reward_noise"] > 0),
        "shuffle_every": columns["shuffle_every"] > 0,
    }
    for name, is_set in settings.items():
        yield (
            is_set,
            f"{name} leaves the agent's state to chance, so paths have no exact likelihood.",
        )
    yield columns["break_time"] > 0, "break_time opens a phase, and paths have none."


def _unused(columns: Columns, replaced: object = None) -> dict[str, str]:
    """Map each reported value that affects no move to the parameter needed to compute it.

    They are the same whichever rules a variant has `replaced`.
    """
    if columns["rest"][0] == RATIONAL:
        return {}
    return {"evb_c": "tau", "fatigue": "tau"}


def _behaviour(observed: Observed) -> dict[str, Array]:
    """Measure a path: each episode's moves, and whether each action would undo the move before."""
    visits = observed.data
    begins = visits["begins"]
    moves = np.full(len(visits), np.nan)
    moves[begins] = np.add.reduceat(visits["action"] != NONE, np.flatnonzero(begins), dtype=int)
    worlds = observed.context.worlds
    leads_to = worlds.next_state.reshape(worlds.offered.shape)[visits["world"], visits["state"]]
    turns_back = leads_to[:, : observed.option_count] == np.roll(visits["state"], 1)[:, None]
    return {"moves": moves, "turning_back": np.where(begins[:, None], np.nan, turns_back)}


LIKELIHOOD = Likelihood(
    kernel=_follow,
    columns=[
        Column("episode", "A new one begins where this changes"),
        Column("cell", "A row for each cell visited, in order"),
        Column("row", "With column, in place of cell"),
        Column("column"),
        Column("maze", "Optional: a name, or a file beside the data"),
        Column("state", "In a world"),
        Column("action", "In a world; in a maze, it tells bumps apart", is_outcome=True),
        Column("reward", "In a world", is_outcome=True),
    ],
    options="action",
    values=[
        Output("replays", "Replays before the move"),
        Output("evb_c", "The highest EVB_C on arriving"),
        Output("fatigue", "Fatigue between arriving and moving"),
        Output("p_choice", "Probability of each action", "action"),
    ],
    smooth=False,
    check=_check,
    read=read_paths,
    total=_prepare_total,
    behaviour=_behaviour,
    measures=_MEASURES,
    unused=_unused,
    optional=["maze"],
    placing=["episode"],
)
