"""The agent that rests while replay is worth its time.

Before every move it weighs each remembered pair by EVB_C (Eq. 8), and replays the best for as long
as that is positive. Fatigue is that EVB_C, whether or not the agent is then free to rest.

Several functions take `settings`, which `table.settings_of` makes from the run's parameters.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ennui_kernels.arrays import Floats, Integers, Records, Run
from ennui_kernels.compiler import helper, subroutine
from ennui_kernels.replay import fast_search, fast_table, trace
from ennui_kernels.replay.equations import need, voi
from ennui_kernels.replay.search import Rest, choose_replay, choose_replay_in_bout, new_search
from ennui_kernels.replay.successor import (
    learn_successor,
    new_rows,
    set_identity,
    set_uniform_successor,
)
from ennui_kernels.replay.table import (
    NONE,
    action_count,
    change_settings,
    draw_action,
    forget,
    new_table,
    remember,
    see,
    set_voi,
    settings_of,
    voi_of,
)
from ennui_kernels.replay.world import CHOICES, FAILURES, SUBSTREAMS, TIES, Move, World
from ennui_kernels.simd import Vectors
from ennui_kernels.stopping import stopped
from ennui_kernels.streams import Stream, new_streams, rewind_all, uniform

SUCCESSORS = ("td", "uniform")
TD = SUCCESSORS.index("td")


class Agent(NamedTuple):
    """All that the agent knows, and its working memory. One agent serves a batch's runs in turn."""

    table: Any  # a Table or a FastTable
    search: Any  # a Search or a FastSearch
    trace: trace.Trace
    successor: Vectors
    uniform_gamma: Floats  # one number: the discount of the uniform policy's M, while that is held
    last_visit: Integers  # the episode that last ended in each state, or NONE
    scratch: Vectors  # a row like M's
    streams: Stream


def new_agent(runs: Records, worlds: World, needs_gains: bool = True) -> Agent:
    """Allocate an agent, with the fastest table and search that cover these runs.

    Their types decide what is compiled, so a kernel holds no code for the others. An agent that
    only scores observed moves, and never rests, is faster without `needs_gains`.
    """
    _, states, actions = worlds.offered.shape
    table: Any
    if fast_table.covers(runs, actions):
        table = fast_table.new_fast_table(worlds, needs_gains)
    else:
        table = new_table(states, actions)
    search: Any
    if fast_search.covers(runs, actions):
        search = fast_search.new_fast_search(states * actions)
    else:
        search = new_search(states * actions)
    return Agent(
        table=table,
        search=search,
        trace=trace.new_trace(states * actions),
        successor=new_rows(states, states),
        uniform_gamma=np.full(1, np.nan),
        last_visit=np.zeros(states, np.int64),
        scratch=new_rows(states),
        streams=new_streams(SUBSTREAMS),
    )


def with_successor_of(agent: Agent, earlier: Agent) -> Agent:
    """Give an agent the M of one that is done with the same worlds, so that it may be kept."""
    return agent._replace(successor=earlier.successor, uniform_gamma=earlier.uniform_gamma)


# Beginnings


@subroutine
def begin_run(agent: Agent, run: Run, world: World, stop: Integers) -> None:
    """Forget the last run. `world` gives each state's actions and, if it is known, the map."""
    rewind_all(agent.streams, run)
    forget(agent.table, world, run.known_map, settings_of(agent.table, run))
    for state in range(len(agent.last_visit)):
        agent.last_visit[state] = NONE
    if run.successor == TD:
        set_identity(agent.successor)
        agent.uniform_gamma[0] = math.nan
    _renew_uniform_successor(agent, run, world, stop)


@subroutine
def change_phase(agent: Agent, before: Run, run: Run, first_world: World, stop: Integers) -> None:
    """Take on a later phase's parameters. The agent is not told of that phase's world."""
    table = agent.table
    change_settings(table, settings_of(table, before), settings_of(table, run))
    _renew_uniform_successor(agent, run, first_world, stop)


@helper
def _renew_uniform_successor(agent: Agent, run: Run, world: World, stop: Integers) -> None:
    """Set M to the uniform policy's, if the run takes need from that and it is not held already."""
    if run.successor != TD and run.gamma != agent.uniform_gamma[0]:
        set_uniform_successor(agent.successor, world, run.gamma, agent.scratch, stop)
        agent.uniform_gamma[0] = math.nan if stopped(stop) else run.gamma


@helper
def begin_episode(
    agent: Agent, run: Run, settings: Any, world: World, start: int, episode: int
) -> None:
    """Clear the trace, let VOI grow back, and see the actions of the state where it starts."""
    trace.clear(agent.trace)
    _renew_voi(agent, run, settings, world.ends, episode)
    see(agent.table, start, world.offered[start], settings)


@helper
def begin_break(agent: Agent, run: Run, settings: Any, world: World, episode: int) -> Vectors:
    """Let VOI grow back. Give each state's need in a break, which is its mean over the starts."""
    _renew_voi(agent, run, settings, world.ends, episode)
    needs = agent.scratch
    share = 1.0 / len(world.starts)
    for state in range(len(agent.successor)):
        total = 0.0
        for start in world.starts:
            total += need(agent.successor, start, state)
        needs.flat[state] = share * total
    return needs


@helper
def _renew_voi(agent: Agent, run: Run, settings: Any, ends: Integers, episode: int) -> None:
    """Give each terminal state its VOI for this episode (Eq. 15)."""
    for end in ends:
        if run.voi_max == 0.0 and voi_of(agent.table, end) == 0.0:
            continue
        last_visit = agent.last_visit[end]
        if last_visit == NONE:
            new_voi = run.voi_max
        else:
            new_voi = voi(run.voi_max, run.hazard, episode - last_visit - 1)
        set_voi(agent.table, end, new_voi, settings)


# Deciding and learning


@helper
def decide_rest(
    agent: Agent, run: Run, state: int, discount: float, replays: int, bout: int
) -> Rest:
    """Decide what to replay before moving from `state`, if anything. `discount` is γ^τ.

    `replays` counts those made here so far. The first `bout` of them are a fixed bout, which
    chooses by its own priority, and EVB_C then gives only the fatigue.
    """
    rest = choose_replay(agent.search, agent.table, agent.successor, state, run, discount)
    if replays < bout:
        ties = agent.streams[TIES]
        pair = choose_replay_in_bout(
            agent.search, agent.table, agent.successor, state, run.priority, replays, ties
        )
        return Rest(pair, rest.evb_c, rest.fatigue)
    return rest


@helper
def replay_succeeds(agent: Agent, run: Run) -> bool:
    """Draw whether a replay takes effect. Where all do, nothing is drawn."""
    return bool(run.replay_success == 1.0 or uniform(agent.streams[FAILURES]) < run.replay_success)


@helper
def decide_move(agent: Agent, state: int) -> int:
    """Draw an action from the policy, and give its pair."""
    action = draw_action(agent.table, state, uniform(agent.streams[CHOICES]))
    return action_count(agent.table) * state + action


@helper
def observe(
    agent: Agent, run: Run, settings: Any, world: World, state: int, move: Move, episode: int
) -> None:
    """Take in a move from `state`. Its Q is learned as a replay's is, by a backup that follows."""
    see(agent.table, move.arrival, world.offered[move.arrival], settings)
    if run.successor == TD:
        learn_successor(agent.successor, state, move.arrival, run.gamma, run.sr_rate)
    if move.ends_episode:
        agent.last_visit[move.arrival] = episode
        if voi_of(agent.table, move.arrival) != 0.0:  # the visit spends it
            set_voi(agent.table, move.arrival, 0.0, settings)
    remember(agent.table, move.pair, move.arrival, move.reward)
