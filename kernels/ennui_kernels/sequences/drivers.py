"""The agent in a maze. A bout of backups follows an episode's first and last moves."""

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
    log_event,
)
from ennui_kernels.replay.grid_table import ACTIONS
from ennui_kernels.replay.world import World, start_of, with_noise, world_at
from ennui_kernels.sequences import agent as mind
from ennui_kernels.sequences.agent import Agent
from ennui_kernels.sequences.equations import FORWARD, REVERSE, UNLINKED, direction
from ennui_kernels.stopping import paused, stopped

BEFORE, AFTER = range(2)
CHAIN_LINKS = 4


class Outputs(NamedTuple):
    status: Integers
    event_count: Integers
    steps: Integers
    reward: Floats
    chains: Integers  # run, episode, BEFORE or AFTER, FORWARD or REVERSE


@helper
def _bout(
    run: Run, world: World, agent: Agent, move: Decision, chains: Integers, log: Log, stop: Integers
) -> None:
    """Replay after `move`, with need from the cell that it left, and count the chains."""
    rule, position = mind.learning_of(run), int(world.moves[move.pair])
    length = last = links = 0
    way = UNLINKED
    chains[FORWARD] = chains[REVERSE] = 0
    for turn in range(run.bout):
        if stopped(stop):
            return
        length, priority = mind.decide_replay(agent, run, move.position, length, rule)
        mind.learn(agent, length, rule)

        pair, link = int(agent.sequence[length - 1]), UNLINKED
        if turn > 0:
            link = direction(last // ACTIONS, world.moves[last], pair // ACTIONS, world.moves[pair])
        links = links + 1 if link == way else 1
        last, way = pair, link
        if links == CHAIN_LINKS and way != UNLINKED:
            chains[way] += 1
        if len(log.rows):
            replay = Decision(move.episode, move.time + 1.0, REPLAY, position, pair, priority)
            log_event(log, world.number, agent.table, replay)


@helper
def _live(
    run: Run, world: World, agent: Agent, out: Outputs, row: int, log: Log, stop: Integers
) -> int:
    """One run, from its first episode to its last. Gives its status."""
    mind.reset(agent, run, world, stop)
    time, rewarded = 0.0, False
    for episode in range(run.episodes):
        state = start_of(episode, world, run, agent.streams[mind.STARTS])
        steps, reward = 0, 0.0
        while not world.is_terminal[state]:
            if steps == run.max_steps or stopped(stop):
                return CAPPED
            pair = mind.decide_move(agent, state)
            arrival = int(world.moves[pair])
            ended = world.is_terminal[arrival]
            if ended:
                reward = with_noise(world.rewards[arrival], run, agent.streams[mind.NOISE])
                rewarded = rewarded or reward != 0.0
            mind.observe(agent, run, pair, arrival, reward)
            move = Decision(episode, time, STEP, state, pair, math.nan)
            if len(log.rows):
                log_event(log, world.number, agent.table, move)
            state, steps, time = arrival, steps + 1, time + 1.0
            if rewarded and (ended or steps == 1):
                chains = out.chains[row, episode, AFTER if ended else BEFORE]
                _bout(run, world, agent, move, chains, log, stop)
        out.steps[row, episode], out.reward[row, episode] = steps, reward
    return GOOD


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
    """Do `runs[first:]`, until one's events do not fit the log. Gives the first not done."""
    for row in range(first, len(runs)):
        if stopped(stop) or paused(pause, row):
            return row
        logged = log.length[0]
        out.status[row] = _live(runs[row], world_at(worlds, 0), agent, out, row, log, stop)
        out.event_count[row] = close_run(log, logged, out.status[row])
        if log.length[0] > len(log.rows):
            return row
    return len(runs)
