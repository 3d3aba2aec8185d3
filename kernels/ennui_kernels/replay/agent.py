"""The agent that rests while replay is worth its time. It knows no world and no output.

Before every move it weighs each remembered pair by EVB_C (Eq. 8), and replays the best for as long
as that is positive. Fatigue is that EVB_C, whether or not the agent is then free to rest.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ennui_kernels.arrays import Flags, Floats, Integers, Run
from ennui_kernels.compiler import helper, subroutine
from ennui_kernels.replay.equations import evb_c, voi
from ennui_kernels.replay.search import best_pair, prioritised_pair
from ennui_kernels.replay.successor import (
    highest_product,
    learn_successor,
    mean_row,
    new_rows,
    set_identity,
    set_uniform_successor,
)
from ennui_kernels.replay.table import (
    NONE,
    Learning,
    action_count,
    back_up,
    draw_action,
    forget,
    log_policy,
    remember,
    rescore_all,
    see,
    set_voi,
)
from ennui_kernels.replay.world import World
from ennui_kernels.simd import Vectors
from ennui_kernels.streams import Stream, new_streams, rewind_all, uniform

GAINS = ("policy", "residual")
SUCCESSORS = ("td", "uniform")
RESTS = ("rational", "never", "fixed")
RESIDUAL, TD = GAINS.index("residual"), SUCCESSORS.index("td")
RATIONAL, NEVER, FIXED = range(3)
# The run's substreams, the world's among them.
CHOICES, TIES, STARTS, SHUFFLES, NOISE, SLIPS, OUTCOMES, FAILURES = range(8)


class Agent(NamedTuple):
    table: Any  # a Table, or a GridTable
    successor: Vectors
    uniform_gamma: Floats  # one number: the discount of the uniform policy's M, while that is held
    last_visit: Integers  # the episode that last ended in each state, or NONE
    scratch: Vectors
    tied: Integers
    streams: Stream


class Rest(NamedTuple):
    pair: int  # to replay, or NONE
    evb_c: float  # the highest; NaN with nothing remembered
    fatigue: float  # the same if it is worth a rest, else 0


def new_agent(table: Any, states: int, actions: int) -> Agent:
    return Agent(
        table=table,
        successor=new_rows(states, states),
        uniform_gamma=np.full(1, np.nan),
        last_visit=np.zeros(states, np.int64),
        scratch=new_rows(states),
        tied=np.zeros(states * actions, np.int64),
        streams=new_streams(FAILURES + 1),
    )


@helper
def learning_of(run: Run, slips: bool) -> Learning:
    by_residual = run.gain == RESIDUAL
    return Learning(run.alpha, run.beta, run.gamma, run.pessimism, by_residual, run.rho, slips)


@helper
def _expect_random_walk(agent: Agent, run: Run, known: World, stop: Integers) -> None:
    if run.successor != TD and run.gamma != agent.uniform_gamma[0]:
        set_uniform_successor(agent.successor, known, run.gamma, agent.scratch, stop)
        agent.uniform_gamma[0] = run.gamma


@subroutine
def reset(agent: Agent, run: Run, known: World, stop: Integers) -> None:
    """Begin a run. `known` gives each state's actions and, if the agent has one, its map."""
    rewind_all(agent.streams, run)
    forget(agent.table, known, run.known_map, learning_of(run, False))
    for state in range(len(agent.last_visit)):
        agent.last_visit[state] = NONE
    if run.successor == TD:
        set_identity(agent.successor)
        agent.uniform_gamma[0] = math.nan
    _expect_random_walk(agent, run, known, stop)


@subroutine
def change_settings(agent: Agent, before: Run, run: Run, known: World, stop: Integers) -> None:
    if learning_of(before, False) != learning_of(run, False):
        rescore_all(agent.table, learning_of(run, False))
    _expect_random_walk(agent, run, known, stop)


@helper
def renew_voi(agent: Agent, run: Run, rule: Learning, ends: Integers, episode: int) -> None:
    for end in ends:
        if run.voi_max or agent.table.future.flat[end]:
            seen = agent.last_visit[end]
            now = run.voi_max if seen == NONE else voi(run.voi_max, run.hazard, episode - seen - 1)
            set_voi(agent.table, end, now, rule)


@helper
def decide_rest(agent: Agent, run: Run, state: int, delay: float, in_bout: bool) -> Rest:
    """`delay` is γ^τ, and `in_bout` says that a fixed bout has replays left."""
    table, needs = agent.table, agent.successor[state]
    evb = highest_product(needs, table.best_gain)
    best = evb_c(evb, table.value.flat[state], delay)
    # Where V < 0 delay itself pays, so the backup must also be worth something on its own.
    worthwhile = best > run.replay_tolerance and delay * evb > run.replay_tolerance
    if worthwhile and run.rest == RATIONAL:
        return Rest(best_pair(table, needs, evb), best, best)
    pair = NONE
    if in_bout:
        pair = prioritised_pair(table, needs, run.priority, agent.tied, agent.streams[TIES])
    return Rest(pair, best if evb > -math.inf else math.nan, best if worthwhile else 0.0)


@helper
def expect_starts(agent: Agent, starts: Integers) -> None:
    """Ready `decide_in_break`, whose need is the starts' mean."""
    mean_row(agent.scratch, agent.successor, starts, 1.0)


@helper
def decide_in_break(agent: Agent, run: Run) -> Rest:
    """Time passes anyway, so delay costs nothing."""
    evb = highest_product(agent.scratch, agent.table.best_gain)
    pair = best_pair(agent.table, agent.scratch, evb) if evb > run.replay_tolerance else NONE
    return Rest(pair, evb, 0.0)


@helper
def replay_succeeds(agent: Agent, run: Run) -> bool:
    return bool(run.replay_success == 1.0 or uniform(agent.streams[FAILURES]) < run.replay_success)


@helper
def decide_move(agent: Agent, state: int) -> int:
    """The pair that the agent takes."""
    action = draw_action(agent.table, state, uniform(agent.streams[CHOICES]))
    return action_count(agent.table) * state + action


@helper
def log_probability(agent: Agent, run: Run, state: int, action: int) -> float:
    return log_policy(agent.table, state, action, run.beta)


class Move(NamedTuple):
    state: int
    pair: int
    arrival: int
    reward: float
    ends: bool  # the episode
    offered: Flags  # where it arrives


@helper
def observe(agent: Agent, run: Run, rule: Learning, move: Move, episode: int) -> None:
    """Take in a move. Its Q is learned as a replay's is, by the `learn` that must follow."""
    see(agent.table, move.arrival, move.offered, rule)
    if run.successor == TD:
        learn_successor(agent.successor, move.state, move.arrival, run.gamma, run.sr_rate)
    if move.ends:
        agent.last_visit[move.arrival] = episode
        if agent.table.future.flat[move.arrival]:  # its VOI is spent
            set_voi(agent.table, move.arrival, 0.0, rule)
    remember(agent.table, move.pair, move.arrival, move.reward)


@helper
def learn(agent: Agent, pair: int, rule: Learning) -> None:
    back_up(agent.table, pair, rule)
