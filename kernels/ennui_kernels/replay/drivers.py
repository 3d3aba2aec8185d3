"""The agent against a world, through a run's phases."""

import math
from typing import NamedTuple

from ennui_kernels.arrays import Floats, Integers, Records, Run
from ennui_kernels.compiler import helper, kernel, subroutine
from ennui_kernels.replay import agent as mind
from ennui_kernels.replay.agent import Agent, Move, Rest
from ennui_kernels.replay.equations import need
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
from ennui_kernels.replay.table import NONE, Learning, action_count, see
from ennui_kernels.replay.world import (
    World,
    draw_outcome,
    random_action,
    shuffle_ends,
    start_of,
    with_noise,
    world_at,
)
from ennui_kernels.simd import natural
from ennui_kernels.stopping import paused, stopped
from ennui_kernels.streams import Stream, uniform


class Course(NamedTuple):
    """The worlds that a run goes through."""

    worlds: World
    world_of_phase: Integers
    paid_as: Integers  # the state whose reward each one pays, as now shuffled


class Outputs(NamedTuple):
    """The first axis is the run, and is empty in what is not recorded."""

    status: Integers
    event_count: Integers
    steps: Integers
    replays: Integers
    reward: Floats
    fatigue: Floats
    break_replays: Integers  # by phase
    rest_map: Integers  # by cell
    q: Floats
    m: Floats


class Clock(NamedTuple):
    episode: int
    time: float
    rewarded: bool  # until some reward or VOI has come, no backup has any gain


@helper
def respond(
    world: World, paid_as: Integers, run: Run, streams: Stream, state: int, pair: int
) -> Move:
    """What the world does when the agent takes a pair."""
    made = pair
    if run.slip and uniform(streams[mind.SLIPS]) < run.slip:
        offered = world.offered[state]
        made = len(offered) * state + random_action(offered, streams[mind.SLIPS])
    if world.is_maze:
        arrival, reward = int(world.moves[made]), 0.0
    else:
        outcome = draw_outcome(world, made, streams[mind.OUTCOMES])
        arrival, reward = int(world.arrival[outcome]), run.reward_scale * world.payoff[outcome]
    ends = world.is_terminal[natural(arrival)]
    if ends:
        reward += run.reward_scale * world.rewards[paid_as[arrival]]
        reward = with_noise(reward, run, streams[mind.NOISE])
    return Move(state, pair, arrival, reward + run.step_reward, ends, world.offered[arrival])


@subroutine
def _take_break(
    run: Run, world: World, agent: Agent, rule: Learning, clock: Clock, log: Log, stop: Integers
) -> int:
    """Gives the replays made, or NONE if they would pass the cap."""
    mind.renew_voi(agent, run, rule, world.ends, clock.episode)
    mind.expect_starts(agent, world.starts)
    room, replays = run.break_time / run.tau * (1.0 + 1e-12), 0  # 0.3 / 0.1 is under 3
    while replays + 1 <= room:
        rest = mind.decide_in_break(agent, run)
        if rest.pair == NONE:
            break
        if replays == run.max_bout or stopped(stop):
            return NONE
        if mind.replay_succeeds(agent, run):
            mind.learn(agent, rest.pair, rule)
        if len(log.rows):
            time = clock.time + run.tau * replays
            decision = Decision(NONE, time, REPLAY, NONE, rest.pair, rest.evb_c)
            log_event(log, world.number, agent.table, decision)
        replays += 1
    return replays


@helper
def _live_episode(
    run: Run,
    world: World,
    paid_as: Integers,
    agent: Agent,
    rule: Learning,
    clock: Clock,
    out: Outputs,
    row: int,
    log: Log,
    stop: Integers,
) -> Clock:
    """Gives the clock at the episode's end; its episode is NONE if the run is capped."""
    episode, began, rewarded = clock
    state = start_of(episode, world, run, agent.streams[mind.STARTS])
    see(agent.table, state, world.offered[state], rule)
    delay, logging = run.gamma**run.tau, len(log.rows) > 0
    bout = run.bout if run.rest == mind.FIXED and episode > 0 else 0
    steps = replays = in_a_row = 0
    reward = fatigue = 0.0
    while not world.is_terminal[natural(state)]:
        position, time = state, began + steps + run.tau * replays
        rest = Rest(NONE, math.nan, 0.0)
        if rewarded or replays < bout or logging:
            rest = mind.decide_rest(agent, run, state, delay, steps == 0 and replays < bout)
        pair, fatigue = rest.pair, fatigue + rest.fatigue
        if pair == NONE:
            pair = natural(mind.decide_move(agent, state))
            move = respond(world, paid_as, run, agent.streams, state, pair)
            mind.observe(agent, run, rule, move, episode)
            state, steps, in_a_row = move.arrival, steps + 1, 0
            reward, rewarded = reward + move.reward, rewarded or move.reward != 0.0
        else:
            replays, in_a_row = replays + 1, in_a_row + 1
            if len(out.rest_map):
                out.rest_map[row, world.number[state]] += 1
        if in_a_row == 0 or mind.replay_succeeds(agent, run):
            mind.learn(agent, natural(pair), rule)
        if steps > run.max_steps or in_a_row > run.max_bout or stopped(stop):
            return Clock(NONE, time, rewarded)
        if logging:
            kind = REPLAY if in_a_row else STEP
            decision = Decision(episode, time, kind, position, pair, rest.evb_c)
            log_event(log, world.number, agent.table, decision)
    out.steps[row, episode], out.replays[row, episode] = steps, replays
    out.reward[row, episode], out.fatigue[row, episode] = reward, fatigue
    if len(out.q):
        _record_q(world.number, agent, out.q[row, episode])
    return Clock(episode + 1, began + (steps + run.tau * replays), rewarded)


@helper
def _live(
    phases: Records, course: Course, agent: Agent, out: Outputs, row: int, log: Log, stop: Integers
) -> int:
    """One run, from its first phase to its last. Gives its status."""
    first_world = world_at(course.worlds, course.world_of_phase[0])
    mind.reset(agent, phases[0], first_world, stop)
    clock, slips = Clock(0, 0.0, False), False
    for phase in range(len(phases)):
        run, world = phases[phase], world_at(course.worlds, course.world_of_phase[phase])
        slips = slips or run.slip > 0
        rule = mind.learning_of(run, slips)
        if phase > 0:
            mind.change_settings(agent, phases[phase - 1], run, first_world, stop)
        if phase == 0 or course.world_of_phase[phase] != course.world_of_phase[phase - 1]:
            for state in range(len(course.paid_as)):
                course.paid_as[state] = state
        if run.break_time:
            out.break_replays[row, phase] = _take_break(run, world, agent, rule, clock, log, stop)
            if out.break_replays[row, phase] == NONE:
                return CAPPED
        clock = Clock(clock.episode, clock.time + run.break_time, clock.rewarded or run.voi_max > 0)
        for _ in range(run.episodes):
            if run.shuffle_every and clock.episode and clock.episode % run.shuffle_every == 0:
                stream = agent.streams[mind.SHUFFLES]
                shuffle_ends(course.paid_as, world.ends, world.is_terminal, stream)
            mind.renew_voi(agent, run, rule, world.ends, clock.episode)
            clock = _live_episode(
                run, world, course.paid_as, agent, rule, clock, out, row, log, stop
            )
            if clock.episode == NONE:
                return CAPPED
    return GOOD


@subroutine
def _record_q(number: Integers, agent: Agent, q: Floats) -> None:
    actions = action_count(agent.table)
    for state in range(len(number)):
        for action in range(actions):
            q[number[state], action] += agent.table.q.flat[actions * state + action]


@subroutine
def _record_successor(number: Integers, agent: Agent, m: Floats) -> None:
    for cell in range(len(m)):
        m[cell, cell] = 1.0  # a wall keeps its row of the identity
    # Where a state is also an end, its terminal copy comes later and has the same number.
    for position in range(len(number) - 1, -1, -1):
        for cell in range(len(m)):
            m[number[position], cell] = 0.0
        for state in range(len(number)):
            m[number[position], number[state]] += need(agent.successor, position, state)


@kernel
def simulate(
    phases: Records,
    first: int,
    course: Course,
    agent: Agent,
    out: Outputs,
    log: Log,
    stop: Integers,
    pause: Integers,
) -> int:
    """Do the runs from `first` on, each a row of `phases`, until one's events do not fit the log.

    Gives the first run that is not done.
    """
    for row in range(first, len(phases)):
        if stopped(stop) or paused(pause, row):
            return row
        logged = log.length[0]
        out.status[row] = _live(phases[row], course, agent, out, row, log, stop)
        out.event_count[row] = close_run(log, logged, out.status[row])
        if len(out.m):
            _record_successor(course.worlds.number, agent, out.m[row])
        if log.length[0] > len(log.rows):
            return row
    return len(phases)
