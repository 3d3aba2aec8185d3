"""The agent along observed paths: their likelihood, and paths of its own from the same starts.

A path is an array of visits, each to one state. Along it a run's parameters may change: it has a
record in `phases` for each set of values, and `phase_of` says which holds at each visit.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ennui_kernels.arrays import Floats, Integers, Records, Run
from ennui_kernels.compiler import helper, kernel, subroutine
from ennui_kernels.replay.agent import Agent, begin_episode, begin_run, change_phase
from ennui_kernels.replay.search import RATIONAL, might_rest
from ennui_kernels.replay.step import NO_STEPS, Episode, ObservedMove, OwnMove, take_step
from ennui_kernels.replay.table import NONE, action_count, settings_of
from ennui_kernels.replay.world import Move, World, world_at
from ennui_kernels.simd import natural

_VISIT_FIELDS = np.dtype(
    [
        ("reward", "f8"),  # NaN where the maze gives it
        ("world", "i4"),
        ("state", "i4"),
        ("action", "i4"),  # NONE where the path ends
        ("arrival", "i4"),
        ("begins", "?"),  # an episode
        ("scored", "?"),
    ],
    align=True,
)
VISIT = np.dtype((np.record, _VISIT_FIELDS))


class AgentValues(NamedTuple):
    """What the agent made of each visit, by run and visit. With no runs, nothing is recorded."""

    log_likelihood: Floats
    replays: Floats
    evb_c: Floats
    fatigue: Floats
    p_choice: Floats  # by action too


@kernel
def follow(
    phases: Records,
    phase_of: Integers,
    visits: Records,
    worlds: World,
    agent: Agent,
    totals: Floats,
    out: AgentValues,
    policy: Floats,
    stop: Integers,
) -> None:
    """Fill `totals` with each run's log-likelihood of the scored moves.

    `policy` has room for each action's probability, if values are recorded.
    """
    for row in range(len(phases)):
        totals[row] = _follow_one(
            phases[row], phase_of, visits, worlds, agent, out, policy, row, stop
        )


@subroutine
def _follow_one(
    phases: Records,
    phase_of: Integers,
    visits: Records,
    worlds: World,
    agent: Agent,
    out: AgentValues,
    policy: Floats,
    row: int,
    stop: Integers,
) -> float:
    """Compute one run's log-likelihood, which is -inf if a rest would pass `max_bout`."""
    first_world = world_at(worlds, visits[0].world)
    world = first_world
    begin_run(agent, phases[phase_of[0]], world, stop)
    is_recording = len(out.replays) > 0
    is_rewarded = False
    number = -1
    total = 0.0

    end = 0
    while end < len(visits):  # a stretch of visits in one phase
        first = end
        while end < len(visits) and phase_of[end] == phase_of[first]:
            end += 1
        run = phases[phase_of[first]]
        if first > 0:
            change_phase(agent, phases[phase_of[first - 1]], run, first_world, stop)
        settings = settings_of(agent.table, run)
        discount = run.gamma**run.tau
        is_rewarded = is_rewarded or run.voi_max > 0

        for index in range(first, end):
            visit = visits[index]
            state = natural(visit.state)
            if visit.begins:
                number += 1
                world = world_at(worlds, visit.world)
                begin_episode(agent, run, settings, world, state, number)
            if visit.action == NONE:
                continue

            episode = Episode(number, world, settings, discount, start_time=0.0)
            move = _observed_move(visit, run, world, action_count(agent.table))
            # Where the agent may not rest, EVB_C changes no choice and is only for the record.
            may_rest = might_rest(agent.search, is_rewarded) and run.rest == RATIONAL
            weighs_rest = is_recording or may_rest
            source = ObservedMove(move, policy)
            step = take_step(
                agent, run, episode, state, NO_STEPS, weighs_rest, 0, source, None, stop
            )
            if step.is_cut_short:
                if is_recording:
                    for later in range(index, len(visits)):
                        out.log_likelihood[row, later] = -math.inf
                return -math.inf

            is_rewarded = is_rewarded or move.reward != 0.0
            if visit.scored:
                total += step.log_probability
            if is_recording:
                out.log_likelihood[row, index] = step.log_probability
                out.replays[row, index] = step.tally.replays
                out.evb_c[row, index] = step.first_evb_c
                out.fatigue[row, index] = step.tally.fatigue
                for action in range(len(policy)):
                    out.p_choice[row, index, action] = policy[action]
    return total


@helper
def _observed_move(visit: Any, run: Run, world: World, actions: int) -> Move:
    """Give the move that left a visit. A maze's reward depends on the run's parameters."""
    pair = actions * natural(visit.state) + visit.action
    arrival = natural(visit.arrival)
    reward = visit.reward
    if math.isnan(reward):
        reward = run.reward_scale * world.rewards[arrival] + run.step_reward
    return Move(pair, arrival, reward, world.is_terminal[arrival])


@kernel
def imitate(
    runs: Records,
    starts: Records,
    most_moves: int,
    worlds: World,
    paid_as: Integers,
    agent: Agent,
    visits: Records,
    stop: Integers,
) -> int:
    """Fill `visits` with the agent's own episode from each of `starts`. Give their number.

    `runs` has its parameters in each episode. An episode stops after `most_moves`, and the whole
    path stops if a rest would pass `max_bout`.
    """
    first_world = world_at(worlds, starts[0].world)
    begin_run(agent, runs[0], first_world, stop)
    count = 0

    for number in range(len(starts)):
        run = runs[number]
        if number > 0:
            change_phase(agent, runs[number - 1], run, first_world, stop)
        settings = settings_of(agent.table, run)
        discount = run.gamma**run.tau
        start = starts[number]
        world = world_at(worlds, start.world)
        episode = Episode(number, world, settings, discount, start_time=0.0)
        state = natural(start.state)
        begin_episode(agent, run, settings, world, state, number)
        for moves_made in range(most_moves + 1):
            visit = visits[count]
            count += 1
            visit.world = start.world
            visit.state = state
            visit.begins = moves_made == 0
            visit.action = NONE
            visit.scored = False
            if world.is_terminal[state] or moves_made == most_moves:
                break

            step = take_step(
                agent, run, episode, state, NO_STEPS, True, 0, OwnMove(paid_as), None, stop
            )
            if step.is_cut_short:
                return count
            visit.action = step.move.pair % action_count(agent.table)
            visit.scored = True
            visit.arrival = step.move.arrival
            visit.reward = math.nan if world.is_maze else step.move.reward
            state = step.move.arrival
    return count
