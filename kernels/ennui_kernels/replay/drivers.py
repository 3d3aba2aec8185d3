"""The agent that rests while replay is worth its time (Agrawal et al., 2022, Parts 1 and 3).

Before every move it scores each remembered pair by EVB_C (Eq. 8), and replays the best for as
long as that is positive. Fatigue is the EVB_C of its replays.
"""

import math
from typing import NamedTuple

import numpy as np

from ennui_kernels.arrays import Floats, Integers, Records, Run
from ennui_kernels.compiler import helper, kernel
from ennui_kernels.replay.events import (
    CAPPED,
    GOOD,
    REPLAY,
    STEP,
    Decision,
    Log,
    close_run,
    log_event,
)
from ennui_kernels.replay.fast_table import (
    Learning,
    Table,
    back_up,
    draw_action,
    forget,
    new_table,
    remember,
    rescore,
)
from ennui_kernels.replay.rest import FIXED, NO_REPLAY, RATIONAL, best_pair, evb_c, prioritised_pair
from ennui_kernels.replay.successor import (
    highest_product,
    learn_successor,
    need,
    new_rows,
    set_identity,
    set_uniform_successor,
)
from ennui_kernels.replay.world import ACTIONS, Grid, start_of, with_noise
from ennui_kernels.simd import Vectors, rolled
from ennui_kernels.stopping import stopped
from ennui_kernels.streams import Stream, integer_below, new_streams, rewind, uniform

GAINS = ("policy", "residual")
SUCCESSORS = ("td", "uniform")
RESIDUAL, TD = GAINS.index("residual"), SUCCESSORS.index("td")
CHOICES, TIES, STARTS, SHUFFLES, NOISE, SLIPS = range(6)


class Agent(NamedTuple):
    table: Table
    successor: Vectors
    scratch: Vectors
    rewards: Floats  # of each state, as now shuffled
    last_visit: Integers  # the episode that last ended in each state, or -1
    streams: Stream


class Outputs(NamedTuple):
    """The first axis is the run, and is empty in what is not recorded."""

    status: Integers
    event_count: Integers
    steps: Integers
    replays: Integers
    reward: Floats
    fatigue: Floats
    rest_map: Integers  # by cell
    q: Floats
    m: Floats


def new_agent(grid: Grid) -> Agent:
    states = len(grid.cell)
    successor = new_rows(states, states)
    scratch, last_visit = new_rows(states), np.zeros(states, np.int64)
    return Agent(new_table(grid), successor, scratch, np.zeros(states), last_visit, new_streams(6))


@helper
def voi(run: Run, episodes_unseen: int) -> float:
    """Eq. 15."""
    return float(run.voi_max * -math.expm1(-run.hazard * episodes_unseen))


@helper
def _begin_episode(run: Run, grid: Grid, agent: Agent, rule: Learning, episode: int) -> int:
    """Shuffle the rewards if that is due, bring VOI up to date, and give the start."""
    shuffle = run.shuffle_every and episode and episode % run.shuffle_every == 0
    for index in range(len(grid.terminals)):
        end = grid.terminals[index]
        if shuffle:
            other = grid.terminals[integer_below(agent.streams[SHUFFLES], index + 1)]
            agent.rewards[end], agent.rewards[other] = agent.rewards[other], agent.rewards[end]
        if run.voi_max:
            seen = agent.last_visit[end]
            agent.table.worth.flat[end] = run.voi_max if seen < 0 else voi(run, episode - seen - 1)
            rescore(agent.table, end, rule, True)
    return start_of(episode, grid, run, agent.streams[STARTS])


@helper
def _choose_replay(
    run: Run, agent: Agent, state: int, delay: float, due: bool
) -> tuple[int, float, float]:
    """The pair to replay, or NO_REPLAY; its EVB_C; and the highest EVB_C."""
    table, needs = agent.table, agent.successor[state]
    evb, value = highest_product(needs, table.best_gain), table.value.flat[state]
    best = evb_c(evb, value, delay)
    if due and run.rest == FIXED:
        pair = prioritised_pair(table, needs, run.priority, agent.streams[TIES])
        own = table.gain.flat[pair] * need(agent.successor, state, pair // ACTIONS)
        return pair, evb_c(own, value, delay), best
    # Where V < 0 delay itself pays, so the backup must also be worth something on its own.
    if due and best > run.replay_tolerance and delay * evb > run.replay_tolerance:
        return best_pair(table, needs, evb), best, best
    return NO_REPLAY, 0.0, best if evb > -math.inf else math.nan


@helper
def _move(run: Run, grid: Grid, agent: Agent, state: int) -> tuple[int, int, float]:
    """Act, and learn all but Q. Gives the pair taken, where it led, and the reward."""
    action = direction = draw_action(agent.table, state, uniform(agent.streams[CHOICES]))
    if run.slip and uniform(agent.streams[SLIPS]) < run.slip:
        direction = integer_below(agent.streams[SLIPS], ACTIONS)
    arrival, reward = int(grid.moves[ACTIONS * state + direction]), 0.0
    if run.successor == TD:
        learn_successor(agent.successor, state, arrival, run.gamma, run.sr_rate)
    if grid.is_terminal[arrival]:
        reward = with_noise(agent.rewards[arrival], run, agent.streams[NOISE])
        # Its VOI is spent. The other ways in are rescored when the next episode begins.
        agent.table.worth.flat[arrival] = 0.0
    remember(agent.table, ACTIONS * state + action, arrival, reward)
    return ACTIONS * state + action, arrival, reward


@helper
def _live(
    run: Run, grid: Grid, agent: Agent, out: Outputs, row: int, log: Log, stop: Integers
) -> int:
    """One run, from its first episode to its last. Gives its status."""
    rule = Learning(
        run.alpha, run.beta, run.gamma, run.pessimism, run.gain == RESIDUAL, run.rho, run.slip > 0
    )
    delay, began, logging = run.gamma**run.tau, 0.0, len(log.rows) > 0
    for episode in range(run.episodes):
        state = _begin_episode(run, grid, agent, rule, episode)
        # Until an episode has ended, only VOI can give a backup any gain.
        weighing = run.rest == RATIONAL and (episode > 0 or run.voi_max > 0)
        bout = run.bout if run.rest == FIXED and episode > 0 else 0
        steps, replays, in_a_row, reward, fatigue = 0, 0, 0, 0.0, 0.0
        while not grid.is_terminal[state]:
            position, time, due = (
                state,
                began + steps + run.tau * replays,
                weighing or replays < bout,
            )
            pair, worth, best = NO_REPLAY, 0.0, math.nan
            if due or logging:
                pair, worth, best = _choose_replay(run, agent, state, delay, due)
            if pair == NO_REPLAY:
                pair, state, reward = _move(run, grid, agent, state)
                steps, in_a_row = steps + 1, 0
            else:
                replays, in_a_row, fatigue = replays + 1, in_a_row + 1, fatigue + worth
                if len(out.rest_map):
                    out.rest_map[row, grid.cell[state]] += 1
            back_up(agent.table, pair, rule)
            if steps > run.max_steps or in_a_row > run.max_bout or stopped(stop):
                return CAPPED
            if logging:
                decision = Decision(REPLAY if in_a_row else STEP, position, pair, best)
                log_event(log, grid, agent.table, episode, time, decision)
        agent.last_visit[state] = episode
        began += steps + run.tau * replays
        out.steps[row, episode], out.replays[row, episode] = steps, replays
        out.reward[row, episode], out.fatigue[row, episode] = reward, fatigue
        if len(out.q):
            _record_q(grid, agent.table, out.q[row, episode])
    return GOOD


@helper
def _record_q(grid: Grid, table: Table, q: Floats) -> None:
    for pair in rolled(len(grid.moves)):
        q[grid.cell[pair // ACTIONS], pair % ACTIONS] = table.q.flat[pair]


@helper
def _record_successor(grid: Grid, successor: Vectors, m: Floats) -> None:
    for cell in range(len(m)):
        m[cell, cell] = 1.0  # a wall keeps its row of the identity
    for position in range(len(successor)):
        for state in range(len(successor)):
            m[grid.cell[position], grid.cell[state]] = need(successor, position, state)


@kernel
def run_replay(
    runs: Records, first: int, grid: Grid, agent: Agent, out: Outputs, log: Log, stop: Integers
) -> int:
    """Do `runs[first:]`. Gives the first run whose events did not fit, or the number of runs."""
    uniform_gamma = math.nan  # the discount of the uniform policy's M, while that is in place
    for row in range(first, len(runs)):
        run, logged = runs[row], log.length[0]
        if stopped(stop):
            break
        for substream in range(len(agent.streams)):
            rewind(agent.streams[substream], run, substream)
        for state in range(len(grid.cell)):
            agent.rewards[state] = run.reward_scale * grid.rewards[state]
            agent.last_visit[state] = -1
        forget(agent.table, grid, run.known_map)
        if run.successor == TD:
            set_identity(agent.successor)
            uniform_gamma = math.nan
        elif run.gamma != uniform_gamma:
            set_uniform_successor(agent.successor, grid, run.gamma, agent.scratch, stop)
            uniform_gamma = run.gamma
        if len(out.rest_map):
            for cell in range(out.rest_map.shape[1]):
                out.rest_map[row, cell] = 0

        out.status[row] = _live(run, grid, agent, out, row, log, stop)
        out.event_count[row] = close_run(log, logged, out.status[row])
        if len(out.m):
            _record_successor(grid, agent.successor, out.m[row])
        if log.length[0] > len(log.rows):
            return row
    return len(runs)
