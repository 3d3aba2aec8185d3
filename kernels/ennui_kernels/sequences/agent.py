"""The agent of Mattar & Daw (2018).

Each backup of a bout is the best of all one-step backups, or else the last sequence made one greedy
step longer. The agent keeps Q and the one-step gains in `replay`'s tuned table. That table
has its own fused form of Eq. 6, so an edit to `policy_gain` reaches only the longer sequences.
"""

import math
from typing import NamedTuple

import numpy as np

from ennui_kernels.arrays import Flags, Floats, Integers, Run
from ennui_kernels.compiler import helper
from ennui_kernels.replay.equations import backup, policy_gain
from ennui_kernels.replay.fast_layout import FastTable, Learning
from ennui_kernels.replay.fast_scoring import set_q
from ennui_kernels.replay.fast_table import new_fast_table
from ennui_kernels.replay.table import draw_action, forget
from ennui_kernels.replay.world import CYCLE, MAZE_ACTIONS, World
from ennui_kernels.sequences.equations import priority
from ennui_kernels.sequences.need import (
    Band,
    Transitions,
    learn_transition,
    new_band,
    new_transitions,
    reset_transitions,
)
from ennui_kernels.simd import highest
from ennui_kernels.streams import Stream, integer_below, new_streams, rewind_all, uniform

_SUBSTREAMS = 4
CHOICES, TIES, STARTS, NOISE = range(_SUBSTREAMS)


class Agent(NamedTuple):
    """All that the agent knows, and its working memory. One agent serves a batch's runs in turn."""

    table: FastTable
    transitions: Transitions
    band: Band
    needs: Floats  # of each state and the hub, in the bout at hand
    is_terminal: Flags  # it knows the map
    sequence: Integers  # the pairs of the sequence being replayed; callers keep its length
    new_q: Floats  # what backing the sequence up would make of each pair's Q
    tied: Integers  # room for the pairs that tie
    streams: Stream


def new_agent(worlds: World, sole_start: Integers) -> Agent:
    """Allocate an agent for a maze, which is the only one of `worlds`."""
    is_terminal = worlds.is_terminal[0]
    states = len(is_terminal)
    transitions = new_transitions(worlds, sole_start)
    return Agent(
        table=new_fast_table(worlds),
        transitions=transitions,
        band=new_band(transitions),
        needs=np.zeros(states + 1),
        is_terminal=is_terminal,
        sequence=np.zeros(states, np.int64),
        new_q=np.zeros(states),
        tied=np.zeros(MAZE_ACTIONS * states, np.int64),
        streams=new_streams(_SUBSTREAMS),
    )


@helper
def learning_of(run: Run) -> Learning:
    """Give the settings of the agent's table."""
    return Learning(
        alpha=run.alpha,
        beta=run.beta,
        gamma=run.gamma,
        pessimism=0.0,
        by_residual=False,
        rho=1.0,
    )


@helper
def begin_run(agent: Agent, run: Run, world: World) -> None:
    """Forget the last run."""
    rewind_all(agent.streams, run)
    known_map = True
    forget(agent.table, world, known_map, learning_of(run))
    reset_transitions(agent.transitions, world, run.start_order == CYCLE)


@helper
def decide_move(agent: Agent, state: int) -> int:
    """Draw an action from the policy, and give its pair."""
    return MAZE_ACTIONS * state + draw_action(agent.table, state, uniform(agent.streams[CHOICES]))


@helper
def observe(agent: Agent, run: Run, pair: int, arrival: int, reward: float) -> None:
    """Learn from a move: its reward, its Q as a sequence of one step, and T."""
    if agent.is_terminal[arrival]:
        agent.table.reward.flat[pair] = reward
    agent.sequence[0] = pair
    back_up_sequence(agent, 1, learning_of(run))
    learn_transition(agent.transitions, pair, run.transition_rate)


@helper
def back_up_sequence(agent: Agent, length: int, learning: Learning) -> None:
    """Back up each step of the sequence, in order."""
    work_out_backups(agent, length, learning)
    for step in range(length):
        pair = agent.sequence[step]
        set_q(agent.table, pair // MAZE_ACTIONS, pair % MAZE_ACTIONS, agent.new_q[step], learning)


@helper
def work_out_backups(agent: Agent, length: int, learning: Learning) -> None:
    """Fill `agent.new_q` with the backups of the sequence's steps, and leave Q as it is.

    A step's target is the discounted rewards from there on, plus the discounted max Q at the end.
    """
    table = agent.table
    end = table.leads_to[agent.sequence[length - 1]]
    ahead = table.future.flat[end]
    for step in range(length - 1, -1, -1):
        pair = agent.sequence[step]
        target = table.reward.flat[pair] + ahead
        agent.new_q[step] = backup(table.q.flat[pair], target, learning.alpha)
        ahead = learning.gamma * target


@helper
def decide_replay(agent: Agent, run: Run, length: int, learning: Learning) -> tuple[int, float]:
    """Make the sequence, so far `length` long, the next to back up. Give its length and priority.

    `agent.needs` must be those of the bout.
    """
    pair, single_priority = _best_single_step(agent, run)
    if run.extend and length > 0:
        extended_priority = _extend_sequence(agent, run, length, learning)
        if extended_priority > single_priority:
            return length + 1, extended_priority
    agent.sequence[0] = pair
    return 1, single_priority


@helper
def _best_single_step(agent: Agent, run: Run) -> tuple[int, float]:
    """Draw from the one-step backups of the highest priority, among those that change cell.

    Give the pair and its priority.
    """
    table = agent.table
    top = -math.inf
    ties = 0
    for state in range(len(agent.is_terminal)):
        best_in_state = priority(agent.needs[state], table.best_gain.flat[state], run.gain_floor)
        if agent.is_terminal[state] or best_in_state < top:
            continue
        for pair in range(MAZE_ACTIONS * state, MAZE_ACTIONS * (state + 1)):
            own = priority(agent.needs[state], table.gain.flat[pair], run.gain_floor)
            if table.leads_to[pair] != state and own >= top:
                ties = ties + 1 if own == top else 1
                top = own
                agent.tied[ties - 1] = pair
    return _draw_tied(agent, ties), top


@helper
def _extend_sequence(agent: Agent, run: Run, length: int, learning: Learning) -> float:
    """Put a greedy step after the sequence, and give the priority of the whole.

    That is -inf if the sequence has reached a terminal cell, or if the step leads back into it.
    """
    table = agent.table
    end = int(table.leads_to[agent.sequence[length - 1]])
    if agent.is_terminal[end]:
        return -math.inf
    agent.sequence[length] = _greedy_pair(agent, end)
    work_out_backups(agent, length + 1, learning)

    new_end = table.leads_to[agent.sequence[length]]
    total_gain = 0.0
    for step in range(length + 1):
        state = agent.sequence[step] // MAZE_ACTIONS
        action = agent.sequence[step] % MAZE_ACTIONS
        if state == new_end:
            return -math.inf
        gain = policy_gain(table.q[state], action, agent.new_q[step], learning.beta)
        total_gain += priority(1.0, gain, run.gain_floor)  # all steps share the last one's need
    return float(agent.needs[end] * total_gain)


@helper
def _greedy_pair(agent: Agent, state: int) -> int:
    """Draw from a state's pairs of the highest Q."""
    top = highest(agent.table.q[state])
    ties = 0
    for pair in range(MAZE_ACTIONS * state, MAZE_ACTIONS * (state + 1)):
        if agent.table.q.flat[pair] == top:
            agent.tied[ties] = pair
            ties += 1
    return _draw_tied(agent, ties)


@helper
def _draw_tied(agent: Agent, ties: int) -> int:
    return int(agent.tied[integer_below(agent.streams[TIES], ties)])
