"""The agent along observed paths: their likelihood, and paths of its own from the same starts."""

import math
from typing import NamedTuple

import numpy as np

from ennui_kernels.arrays import Floats, Integers, Records, Run
from ennui_kernels.compiler import helper, kernel, subroutine
from ennui_kernels.replay import agent as mind
from ennui_kernels.replay.agent import Agent, Move
from ennui_kernels.replay.drivers import respond
from ennui_kernels.replay.table import NONE, Learning, action_count, see
from ennui_kernels.replay.world import World, world_at
from ennui_kernels.simd import natural
from ennui_kernels.stopping import stopped

_VISIT_FIELDS = np.dtype(
    [
        ("reward", "f8"),  # NaN where the world gives it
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


class Trace(NamedTuple):
    """By run and visit. With no runs, nothing is traced."""

    log_likelihood: Floats
    replays: Floats
    evb_c: Floats
    fatigue: Floats


class Pause(NamedTuple):
    replays: int  # NONE if they would pass the cap
    evb_c: float  # the highest, on arriving
    fatigue: float


@helper
def _rest(agent: Agent, run: Run, rule: Learning, state: int, delay: float) -> Pause:
    """Rest as long as the agent would."""
    replays, first, fatigue = 0, math.nan, 0.0
    while True:
        rest = mind.decide_rest(agent, run, state, delay, False)
        first, fatigue = first if replays else rest.evb_c, fatigue + rest.fatigue
        if rest.pair == NONE:
            return Pause(replays, first, fatigue)
        if replays == run.max_bout:
            return Pause(NONE, first, fatigue)
        mind.learn(agent, rest.pair, rule)
        replays += 1


@helper
def _begin_episode(agent: Agent, run: Run, world: World, state: int, episode: int) -> None:
    rule = mind.learning_of(run, False)
    mind.renew_voi(agent, run, rule, world.ends, episode)
    see(agent.table, state, world.offered[state], rule)


@subroutine
def _follow_one(
    run: Run, visits: Records, worlds: World, agent: Agent, trace: Trace, row: int, stop: Integers
) -> float:
    world = world_at(worlds, visits[0].world)
    mind.reset(agent, run, world, stop)
    rule, delay = mind.learning_of(run, False), run.gamma**run.tau
    tracing = len(trace.replays) > 0
    total, episode, rewarded = 0.0, -1, run.voi_max > 0
    for index in range(len(visits)):
        visit = visits[index]
        state, arrival = natural(visit.state), int(visit.arrival)
        if visit.begins:
            world, episode = world_at(worlds, visit.world), episode + 1
            _begin_episode(agent, run, world, state, episode)
        if visit.action == NONE:
            continue
        pause = Pause(0, math.nan, 0.0)
        if tracing or (rewarded and run.rest == mind.RATIONAL):
            pause = _rest(agent, run, rule, state, delay)
        if pause.replays == NONE or stopped(stop):
            for later in range(index, len(visits) * tracing):
                trace.log_likelihood[row, later] = -math.inf
            return -math.inf
        log_probability = mind.log_probability(agent, run, state, visit.action)
        total += log_probability if visit.scored else 0.0
        if tracing:
            trace.log_likelihood[row, index] = log_probability
            trace.replays[row, index] = pause.replays
            trace.evb_c[row, index], trace.fatigue[row, index] = pause.evb_c, pause.fatigue

        reward, pair = visit.reward, action_count(agent.table) * state + visit.action
        if math.isnan(reward):
            reward = run.reward_scale * world.rewards[arrival] + run.step_reward
        ends, rewarded = world.is_terminal[arrival], rewarded or reward != 0.0
        move = Move(state, pair, arrival, reward, ends, world.offered[arrival])
        mind.observe(agent, run, rule, move, episode)
        mind.learn(agent, pair, rule)
    return total


@kernel
def follow(
    runs: Records,
    visits: Records,
    worlds: World,
    agent: Agent,
    totals: Floats,
    trace: Trace,
    stop: Integers,
) -> None:
    """Each run's log-likelihood of the scored moves; -inf if a rest would pass `max_bout`."""
    for row in range(len(runs)):
        totals[row] = _follow_one(runs[row], visits, worlds, agent, trace, row, stop)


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
    """Fill `visits` with the first run's own episode from each of `starts`. Gives their number."""
    run, count = runs[0], 0
    mind.reset(agent, run, world_at(worlds, starts[0].world), stop)
    rule, delay = mind.learning_of(run, False), run.gamma**run.tau
    for episode in range(len(starts)):
        world, state = world_at(worlds, starts[episode].world), natural(starts[episode].state)
        _begin_episode(agent, run, world, state, episode)
        for moves in range(most_moves + 1):
            visit, count = visits[count], count + 1
            visit.world, visit.state, visit.begins = starts[episode].world, state, moves == 0
            visit.action, visit.scored = NONE, False
            if world.is_terminal[state] or moves == most_moves:
                break
            if _rest(agent, run, rule, state, delay).replays == NONE or stopped(stop):
                return count
            pair = mind.decide_move(agent, state)
            move = respond(world, paid_as, run, agent.streams, state, pair)
            visit.action, visit.scored = pair % action_count(agent.table), True
            visit.arrival, visit.reward = move.arrival, math.nan if world.is_maze else move.reward
            mind.observe(agent, run, rule, move, episode)
            mind.learn(agent, pair, rule)
            state = move.arrival
    return count
