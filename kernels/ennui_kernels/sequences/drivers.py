"""Prioritised replay with multi-step backups, and its direction (Mattar & Daw, 2018).

A bout of backups follows an episode's first and last moves. Each is the best of all one-step
backups, or the last sequence made one greedy step longer.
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
    draw_action,
    forget,
    gain,
    new_table,
    set_q,
)
from ennui_kernels.replay.successor import (
    add_transitions,
    learn_transition,
    new_rows,
    set_uniform_successor,
)
from ennui_kernels.replay.world import ACTIONS, CYCLE, Grid, start_of, with_noise
from ennui_kernels.simd import Vectors, highest
from ennui_kernels.stopping import stopped
from ennui_kernels.streams import Stream, integer_below, new_streams, rewind, uniform

CHOICES, TIES, STARTS, NOISE = range(4)
FORWARD, REVERSE, UNLINKED = range(3)
BEFORE, AFTER = range(2)
CHAIN_LINKS = 4


class Agent(NamedTuple):
    table: Table
    successor: Vectors
    scratch: Vectors
    sequence: Integers  # its pairs
    new_q: Floats  # what backing the sequence up would make of each
    sole_start: Integers  # for each terminal state, the only start that reaches it, or -1
    streams: Stream


class Outputs(NamedTuple):
    status: Integers
    event_count: Integers
    steps: Integers
    reward: Floats
    chains: Integers  # run, episode, BEFORE or AFTER, FORWARD or REVERSE


def new_agent(grid: Grid, sole_start: Integers) -> Agent:
    states = len(grid.cell)
    successor = new_rows(states, states)
    sequence = np.zeros(states, np.int64)
    return Agent(
        new_table(grid), successor, new_rows(states),
        sequence, np.zeros(states), sole_start, new_streams(4),
    )  # fmt: skip


@helper
def _aim(agent: Agent, length: int, rule: Learning) -> None:
    """Work out the backups of the sequence's steps, each with its own multi-step target."""
    table = agent.table
    ahead = table.worth.flat[table.leads_to[agent.sequence[length - 1]]]
    for step in range(length - 1, -1, -1):
        pair = agent.sequence[step]
        q, target = table.q.flat[pair], table.reward.flat[pair] + ahead
        agent.new_q[step] = q + rule.alpha * (target - q)
        ahead = rule.gamma * target


@helper
def _back_up(agent: Agent, length: int, rule: Learning) -> None:
    _aim(agent, length, rule)
    for step in range(length):
        pair = agent.sequence[step]
        set_q(agent.table, pair // ACTIONS, pair % ACTIONS, agent.new_q[step], rule)


@helper
def _best_single(run: Run, grid: Grid, agent: Agent, needs: Vectors) -> tuple[int, float]:
    """The one-step backup of the highest priority, among those that change cell."""
    table, top, ties = agent.table, -math.inf, 0
    for state in range(len(grid.cell)):
        bound = needs.flat[state] * max(table.best_gain.flat[state], run.gain_floor)
        if grid.is_terminal[state] or bound < top:
            continue
        for pair in range(ACTIONS * state, ACTIONS * (state + 1)):
            priority = needs.flat[state] * max(table.gain.flat[pair], run.gain_floor)
            if grid.moves[pair] != state and priority >= top:
                ties = ties + 1 if priority == top else 1
                top, table.tied[ties - 1] = priority, pair
    return int(table.tied[integer_below(agent.streams[TIES], ties)]), top


@helper
def _extend(
    run: Run, grid: Grid, agent: Agent, needs: Vectors, length: int, rule: Learning
) -> float:
    """Put a greedy step after the sequence, and give the priority of the whole; -inf if barred."""
    table, end = agent.table, int(grid.moves[agent.sequence[length - 1]])
    if grid.is_terminal[end]:
        return -math.inf
    top, ties = highest(table.q[end]), 0
    for pair in range(ACTIONS * end, ACTIONS * (end + 1)):
        if table.q.flat[pair] == top:
            table.tied[ties], ties = pair, ties + 1
    agent.sequence[length] = table.tied[integer_below(agent.streams[TIES], ties)]
    _aim(agent, length + 1, rule)
    total = 0.0
    for step in range(length + 1):
        state, action = agent.sequence[step] // ACTIONS, agent.sequence[step] % ACTIONS
        if state == grid.moves[agent.sequence[length]]:
            return -math.inf
        total += max(gain(table.q[state], action, agent.new_q[step], rule.beta), run.gain_floor)
    return float(needs.flat[end] * total)


@helper
def _link(grid: Grid, first: int, second: int) -> int:
    if grid.moves[second] == first // ACTIONS:
        return REVERSE
    return FORWARD if grid.moves[first] == second // ACTIONS else UNLINKED


@helper
def _bout(
    run: Run, grid: Grid, agent: Agent, rule: Learning, move: Decision,
    moment: tuple[int, float], chains: Integers, log: Log, stop: Integers,
) -> None:  # fmt: skip
    """Replay after `move`, with need from the cell that it left, and count the chains."""
    needs = agent.successor[move.position]
    length, last, direction, links = 0, 0, UNLINKED, 0
    for _ in range(run.bout):
        if stopped(stop):
            return
        pair, priority = _best_single(run, grid, agent, needs)
        extended = (
            _extend(run, grid, agent, needs, length, rule) if run.extend and length else -math.inf
        )
        link_due = length > 0
        if extended > priority:
            pair, priority, length = int(agent.sequence[length]), extended, length + 1
        else:
            agent.sequence[0], length = pair, 1
        _back_up(agent, length, rule)

        link = _link(grid, last, pair) if link_due else UNLINKED
        last, direction, links = pair, link, links + 1 if link == direction else 1
        if links == CHAIN_LINKS and direction != UNLINKED:
            chains[direction] += 1
        if len(log.rows):
            replay = Decision(REPLAY, int(grid.moves[move.pair]), pair, priority)
            log_event(log, grid, agent.table, moment[0], moment[1], replay)


@helper
def _live(
    run: Run, grid: Grid, agent: Agent, out: Outputs, row: int, log: Log, stop: Integers
) -> int:
    """One run, from its first episode to its last. Gives its status."""
    table, rule = agent.table, Learning(run.alpha, run.beta, run.gamma, 0.0, False, 1.0, False)
    time, rewarded = 0.0, False
    for episode in range(run.episodes):
        state, steps, reward = start_of(episode, grid, run, agent.streams[STARTS]), 0, 0.0
        while not grid.is_terminal[state]:
            if steps == run.max_steps or stopped(stop):
                return CAPPED
            pair = ACTIONS * state + draw_action(table, state, uniform(agent.streams[CHOICES]))
            arrival = int(grid.moves[pair])
            ended = grid.is_terminal[arrival]
            if ended:
                reward = with_noise(grid.rewards[arrival], run, agent.streams[NOISE])
                table.reward.flat[pair], rewarded = reward, rewarded or reward != 0.0
            agent.sequence[0] = pair
            _back_up(agent, 1, rule)
            learn_transition(
                agent.successor, state, arrival, run.gamma, run.transition_rate, agent.scratch
            )
            move = Decision(STEP, state, pair, math.nan)
            if len(log.rows):
                log_event(log, grid, table, episode, time, move)
            state, steps, time = arrival, steps + 1, time + 1.0
            if rewarded and (ended or steps == 1):
                chains = out.chains[row, episode, AFTER if ended else BEFORE]
                chains[FORWARD] = chains[REVERSE] = 0
                _bout(run, grid, agent, rule, move, (episode, time), chains, log, stop)
        out.steps[row, episode], out.reward[row, episode] = steps, reward
    return GOOD


@helper
def _expect_random_walk(run: Run, grid: Grid, agent: Agent, stop: Integers) -> None:
    """T starts as the uniform policy's, with each terminal state leading to the next start."""
    set_uniform_successor(agent.successor, grid, run.gamma, agent.scratch, stop)
    for index in range(len(grid.terminals)):
        first, count = 0, len(grid.starts)
        if run.start_order == CYCLE and agent.sole_start[index] >= 0:
            first, count = (agent.sole_start[index] + 1) % count, 1
        starts = grid.starts[first : first + count]
        add_transitions(
            agent.successor, int(grid.terminals[index]), starts, run.gamma, agent.scratch
        )


@kernel
def run_sequences(
    runs: Records, first: int, grid: Grid, agent: Agent, out: Outputs, log: Log, stop: Integers
) -> int:
    """Do `runs[first:]`. Gives the first run whose events did not fit, or the number of runs."""
    for row in range(first, len(runs)):
        run, logged = runs[row], log.length[0]
        if stopped(stop):
            break
        for substream in range(len(agent.streams)):
            rewind(agent.streams[substream], run, substream)
        forget(agent.table, grid, True)
        _expect_random_walk(run, grid, agent, stop)
        out.status[row] = _live(run, grid, agent, out, row, log, stop)
        out.event_count[row] = close_run(log, logged, out.status[row])
        if log.length[0] > len(log.rows):
            return row
    return len(runs)
