"""Simulated runs: the agent in a world, through each run's phases, breaks and episodes."""

from typing import Any, NamedTuple

from ennui_kernels.arrays import Floats, Integers, Records, Run
from ennui_kernels.compiler import helper, kernel, subroutine
from ennui_kernels.replay.agent import (
    Agent,
    begin_break,
    begin_episode,
    begin_run,
    change_phase,
    replay_succeeds,
)
from ennui_kernels.replay.equations import need
from ennui_kernels.replay.events import (
    CAPPED,
    GOOD,
    REPLAY,
    Decision,
    Log,
    close_run,
    has_overflowed,
    is_logging,
    log_event,
)
from ennui_kernels.replay.search import FIXED, choose_replay_in_break, might_rest
from ennui_kernels.replay.step import NO_STEPS, Episode, OwnMove, take_step
from ennui_kernels.replay.table import NONE, action_count, back_up, settings_of
from ennui_kernels.replay.world import SHUFFLES, STARTS, World, shuffle_ends, start_of, world_at
from ennui_kernels.simd import natural
from ennui_kernels.stopping import paused, stopped


class Environment(NamedTuple):
    """The worlds that a run goes through."""

    worlds: World
    world_of_phase: Integers
    paid_as: Integers  # the state whose reward each one pays, as now shuffled


class Outputs(NamedTuple):
    """The arrays that `simulate` fills, by run. One that is not recorded has no rows."""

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


class RunState(NamedTuple):
    """How far a run has come."""

    episode: int  # the next; NONE if the run is capped
    time: float
    is_rewarded: bool  # some reward or VOI has come


@kernel
def simulate(
    phases: Records,
    first: int,
    environment: Environment,
    agent: Agent,
    out: Outputs,
    log: Log,
    stop: Integers,
    pause: Integers,
) -> int:
    """Simulate the runs from `first` on, each a row of `phases`. Give the first that is not done.

    It returns early if a run's events do not fit the log, or if it is stopped or paused.
    """
    for row in range(first, len(phases)):
        if stopped(stop) or paused(pause, row):
            return row
        length_before = log.length[0]
        out.status[row] = _simulate_run(phases[row], environment, agent, out, row, log, stop)
        out.event_count[row] = close_run(log, length_before, out.status[row])
        if len(out.m):
            _record_successor(environment.worlds.cell_of, agent, out.m[row])
        if has_overflowed(log):
            return row
    return len(phases)


@helper
def _simulate_run(
    phases: Records,
    environment: Environment,
    agent: Agent,
    out: Outputs,
    row: int,
    log: Log,
    stop: Integers,
) -> int:
    """Simulate one run, from its first phase to its last, and give its status."""
    worlds, world_of_phase, paid_as = environment
    first_world = world_at(worlds, world_of_phase[0])
    begin_run(agent, phases[0], first_world, stop)
    progress = RunState(0, 0.0, False)

    for phase in range(len(phases)):
        run = phases[phase]
        world = world_at(worlds, world_of_phase[phase])
        settings = settings_of(agent.table, run)
        if phase > 0:
            change_phase(agent, phases[phase - 1], run, first_world, stop)
        if phase == 0 or world_of_phase[phase] != world_of_phase[phase - 1]:
            for state in range(len(paid_as)):  # a new world comes unshuffled
                paid_as[state] = state

        if run.break_time:
            replays = _take_break(run, world, agent, settings, progress, log, stop)
            if replays == NONE:
                return CAPPED
            out.break_replays[row, phase] = replays
        is_rewarded = progress.is_rewarded or run.voi_max > 0
        progress = RunState(progress.episode, progress.time + run.break_time, is_rewarded)

        for _ in range(run.episodes):
            if _is_shuffle_due(run, progress.episode):
                shuffle_ends(paid_as, world.ends, world.is_terminal, agent.streams[SHUFFLES])
            progress = _simulate_episode(
                run, world, paid_as, agent, settings, progress, out, row, log, stop
            )
            if progress.episode == NONE:
                return CAPPED
    return GOOD


@helper
def _is_shuffle_due(run: Run, episode: int) -> bool:
    return bool(run.shuffle_every > 0 and episode > 0 and episode % run.shuffle_every == 0)


@helper
def _simulate_episode(
    run: Run,
    world: World,
    paid_as: Integers,
    agent: Agent,
    settings: Any,
    progress: RunState,
    out: Outputs,
    row: int,
    log: Log,
    stop: Integers,
) -> RunState:
    """Simulate and record one episode, and give the run's progress at its end."""
    number, start_time, is_rewarded = progress
    episode = Episode(number, world, settings, run.gamma**run.tau, start_time)
    state = start_of(number, world, run, agent.streams[STARTS])
    begin_episode(agent, run, settings, world, state, number)

    own_move = OwnMove(paid_as)
    bout = run.bout if run.rest == FIXED and number > 0 else 0
    always_weighs_rest = bout > 0 or is_logging(log)  # the log has every decision's EVB_C
    tally = NO_STEPS
    while not world.is_terminal[natural(state)]:
        weighs_rest = always_weighs_rest or might_rest(agent.search, is_rewarded)
        step = take_step(agent, run, episode, state, tally, weighs_rest, bout, own_move, log, stop)
        if step.is_cut_short or step.tally.steps > run.max_steps:
            return RunState(NONE, start_time, is_rewarded)
        if len(out.rest_map):
            out.rest_map[row, world.cell_of[state]] += step.tally.replays - tally.replays
        bout = 0  # it comes before the first move only
        tally = step.tally
        state = step.move.arrival
        is_rewarded = is_rewarded or step.move.reward != 0.0

    out.steps[row, number] = tally.steps
    out.replays[row, number] = tally.replays
    out.reward[row, number] = tally.reward
    out.fatigue[row, number] = tally.fatigue
    if len(out.q):
        _record_q(world.cell_of, agent, out.q[row, number])
    duration = tally.steps + run.tau * tally.replays
    return RunState(number + 1, start_time + duration, is_rewarded)


@subroutine
def _take_break(
    run: Run,
    world: World,
    agent: Agent,
    settings: Any,
    progress: RunState,
    log: Log,
    stop: Integers,
) -> int:
    """Replay through the break that opens a phase. Give the replays, or NONE past the cap."""
    needs = begin_break(agent, run, settings, world, progress.episode)
    room = run.break_time / run.tau * (1.0 + 1e-12)  # 0.3 / 0.1 is under 3
    replays = 0
    while replays + 1 <= room:
        rest = choose_replay_in_break(agent.search, agent.table, needs, run.replay_tolerance)
        if rest.pair == NONE:
            break
        if replays == run.max_bout or stopped(stop):
            return NONE
        if replay_succeeds(agent, run):
            back_up(agent.table, rest.pair, settings)
        if is_logging(log):
            time = progress.time + run.tau * replays
            decision = Decision(NONE, time, REPLAY, NONE, rest.pair, rest.evb_c)
            log_event(log, world.cell_of, agent.table, decision)
        replays += 1
    return replays


@subroutine
def _record_q(cell_of: Integers, agent: Agent, q: Floats) -> None:
    """Write Q by cell. A state's terminal copy shares its number, and adds only zeros."""
    actions = action_count(agent.table)
    for state in range(len(cell_of)):
        for action in range(q.shape[1]):
            q[cell_of[state], action] += agent.table.q.flat[actions * state + action]


@subroutine
def _record_successor(cell_of: Integers, agent: Agent, m: Floats) -> None:
    """Write M by cell."""
    for cell in range(len(m)):
        m[cell, cell] = 1.0  # a wall keeps its row of the identity
    # A state's terminal copy comes later and shares its number. Backwards, the state's row wins.
    for position in range(len(cell_of) - 1, -1, -1):
        for cell in range(len(m)):
            m[cell_of[position], cell] = 0.0
        for state in range(len(cell_of)):
            m[cell_of[position], cell_of[state]] += need(agent.successor, position, state)
