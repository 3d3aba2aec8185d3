"""The agent of Mattar & Daw (2018). Each backup of a bout is the best of all one-step backups, or
the last sequence made one greedy step longer."""

import math
from typing import NamedTuple

import numpy as np

from ennui_kernels.arrays import Flags, Floats, Integers, Run
from ennui_kernels.compiler import helper
from ennui_kernels.replay.equations import backup
from ennui_kernels.replay.grid_table import ACTIONS, GridTable, new_grid_table, plain_gain, set_q
from ennui_kernels.replay.successor import (
    add_transitions,
    learn_transition,
    new_rows,
    set_uniform_successor,
)
from ennui_kernels.replay.table import Learning, draw_action, forget
from ennui_kernels.replay.world import CYCLE, World
from ennui_kernels.sequences.equations import priority
from ennui_kernels.simd import Vectors, highest
from ennui_kernels.streams import Stream, integer_below, new_streams, rewind_all, uniform

CHOICES, TIES, STARTS, NOISE = range(4)


class Agent(NamedTuple):
    table: GridTable
    successor: Vectors
    is_terminal: Flags  # it knows the map
    sole_start: Integers  # for each terminal state, the only start that reaches it, or -1
    sequence: Integers  # its pairs
    new_q: Floats  # what backing the sequence up would make of each
    scratch: Vectors
    tied: Integers
    streams: Stream


def new_agent(moves: Integers, is_terminal: Flags, sole_start: Integers) -> Agent:
    states = len(is_terminal)
    return Agent(
        table=new_grid_table(moves),
        successor=new_rows(states, states),
        is_terminal=is_terminal,
        sole_start=sole_start,
        sequence=np.zeros(states, np.int64),
        new_q=np.zeros(states),
        scratch=new_rows(states),
        tied=np.zeros(len(moves), np.int64),
        streams=new_streams(4),
    )


@helper
def learning_of(run: Run) -> Learning:
    return Learning(run.alpha, run.beta, run.gamma, 0.0, False, 1.0, False)


@helper
def reset(agent: Agent, run: Run, known: World, stop: Integers) -> None:
    """T starts as the uniform policy's, with each terminal state leading to the next start."""
    rewind_all(agent.streams, run)
    forget(agent.table, known, True, learning_of(run))
    set_uniform_successor(agent.successor, known, run.gamma, agent.scratch, stop)
    for index in range(len(known.ends)):
        first, count = 0, len(known.starts)
        if run.start_order == CYCLE and agent.sole_start[index] >= 0:
            first, count = (agent.sole_start[index] + 1) % count, 1
        starts = known.starts[first : first + count]
        add_transitions(agent.successor, int(known.ends[index]), starts, run.gamma, agent.scratch)


@helper
def _aim(agent: Agent, length: int, rule: Learning) -> None:
    """Work out the backups of the sequence's steps, each with its own multi-step target."""
    table = agent.table
    ahead = table.future.flat[table.leads_to[agent.sequence[length - 1]]]
    for step in range(length - 1, -1, -1):
        pair = agent.sequence[step]
        target = table.reward.flat[pair] + ahead
        agent.new_q[step] = backup(table.q.flat[pair], target, rule.alpha)
        ahead = rule.gamma * target


@helper
def learn(agent: Agent, length: int, rule: Learning) -> None:
    """Back the sequence up."""
    _aim(agent, length, rule)
    for step in range(length):
        pair = agent.sequence[step]
        set_q(agent.table, pair // ACTIONS, pair % ACTIONS, agent.new_q[step], rule)


@helper
def _best_single(agent: Agent, run: Run, needs: Vectors) -> tuple[int, float]:
    """The one-step backup of the highest priority, among those that change cell."""
    table, top, ties = agent.table, -math.inf, 0
    for state in range(len(agent.is_terminal)):
        bound = priority(needs.flat[state], table.best_gain.flat[state], run.gain_floor)
        if agent.is_terminal[state] or bound < top:
            continue
        for pair in range(ACTIONS * state, ACTIONS * (state + 1)):
            own = priority(needs.flat[state], table.gain.flat[pair], run.gain_floor)
            if table.leads_to[pair] != state and own >= top:
                ties = ties + 1 if own == top else 1
                top, agent.tied[ties - 1] = own, pair
    return int(agent.tied[integer_below(agent.streams[TIES], ties)]), top


@helper
def _extend(agent: Agent, run: Run, needs: Vectors, length: int, rule: Learning) -> float:
    """Put a greedy step after the sequence, and give the priority of the whole; -inf if barred."""
    table = agent.table
    end = int(table.leads_to[agent.sequence[length - 1]])
    if agent.is_terminal[end]:
        return -math.inf
    top, ties = highest(table.q[end]), 0
    for pair in range(ACTIONS * end, ACTIONS * (end + 1)):
        if table.q.flat[pair] == top:
            agent.tied[ties], ties = pair, ties + 1
    agent.sequence[length] = agent.tied[integer_below(agent.streams[TIES], ties)]
    _aim(agent, length + 1, rule)
    total = 0.0
    for step in range(length + 1):
        state, action = agent.sequence[step] // ACTIONS, agent.sequence[step] % ACTIONS
        if state == table.leads_to[agent.sequence[length]]:
            return -math.inf
        gain = plain_gain(table.q[state], action, agent.new_q[step], rule.beta)
        total += priority(1.0, gain, run.gain_floor)
    return float(needs.flat[end] * total)


@helper
def decide_replay(
    agent: Agent, run: Run, origin: int, length: int, rule: Learning
) -> tuple[int, float]:
    """Make the sequence, so far `length` long, the next to back up. Gives length and priority."""
    needs = agent.successor[origin]
    pair, single = _best_single(agent, run, needs)
    extended = _extend(agent, run, needs, length, rule) if run.extend and length else -math.inf
    if extended > single:
        return length + 1, extended
    agent.sequence[0] = pair
    return 1, single


@helper
def decide_move(agent: Agent, state: int) -> int:
    return ACTIONS * state + draw_action(agent.table, state, uniform(agent.streams[CHOICES]))


@helper
def observe(agent: Agent, run: Run, pair: int, arrival: int, reward: float) -> None:
    if agent.is_terminal[arrival]:
        agent.table.reward.flat[pair] = reward
    agent.sequence[0] = pair
    learn(agent, 1, learning_of(run))
    rate = run.transition_rate
    learn_transition(agent.successor, pair // ACTIONS, arrival, run.gamma, rate, agent.scratch)
