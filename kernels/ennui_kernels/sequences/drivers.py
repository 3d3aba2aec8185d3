"""Simulated runs: the agent in a maze, with a bout of backups after an episode's first and last
moves."""

import math
from typing import NamedTuple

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
    has_overflowed,
    is_logging,
    log_event,
)
from ennui_kernels.replay.world import MAZE_ACTIONS, World, start_of, with_noise, world_at
from ennui_kernels.sequences.agent import (
    NOISE,
    STARTS,
    Agent,
    back_up_sequence,
    begin_run,
    decide_move,
    decide_replay,
    learning_of,
    observe,
)
from ennui_kernels.sequences.equations import FORWARD, REVERSE, UNLINKED, direction
from ennui_kernels.sequences.need import set_needs
from ennui_kernels.stopping import paused, stopped

BEFORE, AFTER = range(2)  # the bout that follows an episode's first move, and its last
CHAIN_LINKS = 4  # a chain is five or more backups in one direction


class Outputs(NamedTuple):
    """The first axis is the run."""

    status: Integers
    event_count: Integers
    steps: Integers
    reward: Floats
    chains: Integers  # by run, episode, BEFORE or AFTER, and FORWARD or REVERSE


@kernel
def simulate(
    runs: Records,
    first: int,
    worlds: World,
    agent: Agent,
    out: Outputs,
    log: Log,
    stop: Integers,
    pause: Integers,
) -> int:
    """Simulate the runs from `first` on. Give the first that is not done.

    It returns early if a run's events do not fit the log, or if it is stopped or paused.
    """
    for row in range(first, len(runs)):
        if stopped(stop) or paused(pause, row):
            return row
        length_before = log.length[0]
        out.status[row] = _simulate_run(runs[row], world_at(worlds, 0), agent, out, row, log, stop)
        out.event_count[row] = close_run(log, length_before, out.status[row])
        if has_overflowed(log):
            return row
    return len(runs)


@helper
def _simulate_run(
    run: Run, world: World, agent: Agent, out: Outputs, row: int, log: Log, stop: Integers
) -> int:
    """Simulate one run, from its first episode to its last, and give its status."""
    begin_run(agent, run, world)
    time = 0.0
    is_rewarded = False
    for episode in range(run.episodes):
        state = start_of(episode, world, run, agent.streams[STARTS])
        steps = 0
        reward = 0.0
        while not world.is_terminal[state]:
            if steps == run.max_steps or stopped(stop):
                return CAPPED
            pair = decide_move(agent, state)
            arrival = int(world.next_state[pair])
            ends_episode = world.is_terminal[arrival]
            if ends_episode:
                reward = with_noise(world.rewards[arrival], run, agent.streams[NOISE])
                is_rewarded = is_rewarded or reward != 0.0
            observe(agent, run, pair, arrival, reward)

            move = Decision(episode, time, STEP, state, pair, math.nan)
            if is_logging(log):
                log_event(log, world.cell_of, agent.table, move)
            state = arrival
            steps += 1
            time += 1.0
            if is_rewarded and (ends_episode or steps == 1):
                bout = AFTER if ends_episode else BEFORE
                _replay_bout(run, world, agent, move, out.chains[row, episode, bout], log, stop)
        out.steps[row, episode] = steps
        out.reward[row, episode] = reward
    return GOOD


@helper
def _replay_bout(
    run: Run, world: World, agent: Agent, move: Decision, chains: Integers, log: Log, stop: Integers
) -> None:
    """Replay after `move`, with need from the cell that it left, and count the chains."""
    learning = learning_of(run)
    position = int(world.next_state[move.pair])
    if run.bout > 0:
        set_needs(agent.needs, agent.transitions, agent.band, move.position, run.gamma, stop)
    chains[FORWARD] = 0
    chains[REVERSE] = 0
    length = 0
    last_pair = 0
    last_link = UNLINKED
    links = 0  # in a row, in the direction of `last_link`

    for turn in range(run.bout):
        if stopped(stop):
            return
        length, priority = decide_replay(agent, run, length, learning)
        back_up_sequence(agent, length, learning)
        pair = int(agent.sequence[length - 1])

        link = UNLINKED
        if turn > 0:
            link = direction(
                last_pair // MAZE_ACTIONS,
                world.next_state[last_pair],
                pair // MAZE_ACTIONS,
                world.next_state[pair],
            )
        links = links + 1 if link == last_link else 1
        if links == CHAIN_LINKS and link != UNLINKED:
            chains[link] += 1
        last_pair = pair
        last_link = link

        if is_logging(log):
            replay = Decision(move.episode, move.time + 1.0, REPLAY, position, pair, priority)
            log_event(log, world.cell_of, agent.table, replay)
