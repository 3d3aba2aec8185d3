"""One step of an episode: rest for as long as it pays, then make a move.

Simulating a run, following an observed path and imitating one all take this step.
"""

import math
from typing import Any, NamedTuple

from ennui_kernels.arrays import Floats, Integers, Run
from ennui_kernels.compiler import helper, interface
from ennui_kernels.replay.agent import Agent, decide_move, decide_rest, observe, replay_succeeds
from ennui_kernels.replay.events import REPLAY, STEP, Decision, Log, is_logging, log_event
from ennui_kernels.replay.hoisting import unhoisted
from ennui_kernels.replay.search import Rest
from ennui_kernels.replay.table import NONE, action_count, back_up, error_of, log_policy
from ennui_kernels.replay.trace import DIVERGED, keep_only, spread
from ennui_kernels.replay.world import Move, World, respond
from ennui_kernels.simd import natural
from ennui_kernels.stopping import stopped


class Episode(NamedTuple):
    """What stays the same through an episode."""

    number: int
    world: World
    settings: Any  # of the agent's table
    discount: float  # γ^τ
    start_time: float  # for the log


class OwnMove(NamedTuple):
    """A move that the agent is to choose, and to which the world responds."""

    paid_as: Integers  # as `respond` takes it


class ObservedMove(NamedTuple):
    """A move that a participant made."""

    move: Move
    policy: Floats  # gets the agent's probability of each action there, unless it is empty


class Tally(NamedTuple):
    """What some steps add up to."""

    steps: int
    replays: int
    reward: float
    fatigue: float


NO_STEPS = Tally(steps=0, replays=0, reward=0.0, fatigue=0.0)


class Step(NamedTuple):
    """What came of a step. If it was cut short, the other fields mean nothing."""

    is_cut_short: bool  # a rest would pass `max_bout`, a trace diverged, or the batch was stopped
    move: Move
    tally: Tally  # with this step added
    first_evb_c: float  # the highest EVB_C before any replay
    log_probability: float  # of an observed move, under the policy after the rest; else NaN


@helper
def take_step(
    agent: Agent,
    run: Run,
    episode: Episode,
    state: int,
    tally: Tally,
    weighs_rest: bool,
    bout: int,
    source: ObservedMove | OwnMove,
    log: Log | None,
    stop: Integers,
) -> Step:
    """Replay for as long as the agent would, then make a move from `state` and learn from it.

    `source` is the move that was observed, or calls for the agent's own. `bout` is the length of a
    fixed bout that is due before it, or 0. A caller that knows that no rest can come, and wants no
    EVB_C, passes `weighs_rest` false to save the search.

    Each turn of the loop is one decision, a replay or the move, and both end in the same backup.
    That is large and inlined, so a second call of it would cost both compilation and speed.
    """
    world = episode.world
    move = Move(NONE, NONE, 0.0, False)
    log_probability = math.nan
    error = 0.0
    first_evb_c = math.nan
    fatigue = tally.fatigue
    replays = 0

    while True:
        state = unhoisted(state)
        rest = Rest(NONE, math.nan, 0.0)
        if weighs_rest:
            rest = decide_rest(agent, run, state, episode.discount, replays, bout)
            fatigue += rest.fatigue
        if replays == 0:
            first_evb_c = rest.evb_c

        is_move = rest.pair == NONE
        if is_move:
            move, log_probability = _make_move(source, agent, run, world, state)
            observe(agent, run, episode.settings, world, state, move, episode.number)
            pair = move.pair
            if run["trace"]:
                error = error_of(agent.table, natural(pair), episode.settings)
        else:
            pair = rest.pair
        if is_move or replay_succeeds(agent, run):
            back_up(agent.table, natural(pair), episode.settings)
        if is_move and run["trace"]:
            spread(agent.trace, agent.table, run, natural(pair), error, episode.settings)

        if log is not None and is_logging(log):
            time = episode.start_time + tally.steps + run.tau * (tally.replays + replays)
            kind = STEP if is_move else REPLAY
            decision = Decision(episode.number, time, kind, state, pair, rest.evb_c)
            log_event(log, world.cell_of, agent.table, decision)

        if is_move:
            tally = Tally(
                steps=tally.steps + 1,
                replays=tally.replays + replays,
                reward=tally.reward + move.reward,
                fatigue=fatigue,
            )
            is_cut_short = abs(error) > DIVERGED or stopped(stop)
            return Step(is_cut_short, move, tally, first_evb_c, log_probability)
        replays += 1
        if replays > run.max_bout or stopped(stop):
            return Step(True, move, tally, first_evb_c, log_probability)


@interface
def _make_move(source: Any, agent: Agent, run: Run, world: World, state: int) -> tuple[Move, float]:
    """Draw the agent's own move, whose probability nobody asks for."""
    pair = natural(decide_move(agent, state))
    return respond(world, source.paid_as, run, agent.streams, state, pair), math.nan


@_make_move.register(ObservedMove)  # type: ignore[attr-defined, untyped-decorator]
def _make_observed_move(
    source: ObservedMove, agent: Agent, run: Run, world: World, state: int
) -> tuple[Move, float]:
    """Give the observed move, and the log probability that the agent would have made it.

    A column of the data may raise λ from 0 at any move, so the trace is kept even while λ is 0.
    """
    for other in range(len(source.policy)):
        source.policy[other] = 0.0
        if world.offered[state, other]:
            source.policy[other] = math.exp(log_policy(agent.table, state, other, run.beta))
    if not run["trace"]:
        keep_only(agent.trace, source.move.pair)
    action = source.move.pair - action_count(agent.table) * state
    return source.move, log_policy(agent.table, state, action, run.beta)
