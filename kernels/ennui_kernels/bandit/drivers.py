"""The loops over trials. Each says where choices and rewards come from, and what is recorded.

               trials       choices       rewards
    simulate   in phases    the agent's   a world's
    follow     a person's   the person's  the person's
    imitate    a person's   the agent's   a world's, or those that the data list

A person's trial is a record of `choice` (NO_ARM if it was missed), `reward`, `forced`, `scored`,
`begins` (a block), `skipped` (the missed trials before it that have no row) and `trials_left` (in
its block). Along such trials a run's parameters may change: it has a record in `phases` for each
set of values, and `phase_of` says which holds on each trial.
"""

import math
from typing import NamedTuple

from ennui_kernels.arrays import Floats, Integers, Record, Records, Run
from ennui_kernels.bandit.agent import (
    Agent,
    boredom_of,
    let_time_pass,
    log_probability,
    reset_beliefs,
    tabulate_factorials,
)
from ennui_kernels.bandit.rules import LATTICE
from ennui_kernels.bandit.task import NO_ARM, Arms, arms_at
from ennui_kernels.bandit.trial import FREE, step
from ennui_kernels.bandit.world import (
    Payoffs,
    World,
    draw_for_choice,
    draw_values,
    drift_values,
    set_payoffs,
    start_world,
)
from ennui_kernels.compiler import helper, kernel
from ennui_kernels.stopping import paused, stopped


class AgentOutputs(NamedTuple):
    """What the agent made of each trial, by run and trial. What is not recorded has no rows."""

    boredom: Floats
    q_voi: Floats
    voi: Floats
    p_choice: Floats
    belief_mean: Floats
    belief_sd: Floats


class WorldOutputs(NamedTuple):
    """What happened in each trial, by run and trial. `arm_value` has no rows unless recorded."""

    chosen: Integers
    reward: Floats
    arm_value: Floats
    switches: Integers  # by run and phase, from 0


@helper
def _record_beliefs(out: AgentOutputs, row: int, index: int, agent: Agent) -> None:
    """Record the beliefs with which the agent enters a trial, if they are wanted."""
    if len(out.belief_mean) > 0:
        for arm in range(len(agent.mean)):
            out.belief_mean[row, index, arm] = agent.mean[arm]
            out.belief_sd[row, index, arm] = math.sqrt(agent.variance[arm])


@helper
def _record_decision(
    out: AgentOutputs, row: int, index: int, agent: Agent, run: Run, previous: int
) -> None:
    """Record the values and the policy of the trial just taken. `previous` was pulled before it."""
    if previous == NO_ARM:
        out.boredom[row, index] = math.nan
    else:
        out.boredom[row, index] = boredom_of(agent, run, previous)
    for arm in range(len(agent.mean)):
        out.q_voi[row, index, arm] = agent.q_voi[arm]
        out.voi[row, index, arm] = agent.voi[arm]
        out.p_choice[row, index, arm] = agent.policy[arm]


@helper
def _start_world_for(world: World, run: Run) -> None:
    """Start the kind of world that goes with the run's `belief`."""
    start_world(world, run, run.belief == LATTICE)


@kernel
def simulate(
    phases: Records,
    all_arms: Arms,
    agent: Agent,
    world: World,
    agent_out: AgentOutputs,
    world_out: WorldOutputs,
    records_voi: bool,
    stop: Integers,
    pause: Integers,
) -> None:
    """Let the agent choose in a world, for each run. A run is a row of `phases`.

    Unless `records_voi` is set, the outputs of VOI, Q_VOI and boredom may hold anything.
    """
    tabulate_factorials(agent)
    trial_count = world_out.chosen.shape[1]
    for row in range(len(phases)):
        if paused(pause, row):
            return
        _start_world_for(world, phases[row, 0])
        draw_values(world, arms_at(all_arms, row, 0))
        reset_beliefs(agent, phases[row, 0], arms_at(all_arms, row, 0))
        index = 0
        for phase in range(phases.shape[1]):
            run = phases[row, phase]
            arms = arms_at(all_arms, row, phase)
            for _ in range(run.trials):
                if stopped(stop):
                    return
                _record_beliefs(agent_out, row, index, agent)
                if len(world_out.arm_value) > 0:
                    for arm in range(len(world.value)):
                        world_out.arm_value[row, index, arm] = world.value[arm]

                choice = FREE
                if run.forced_arm != NO_ARM:
                    choice = run.forced_arm
                    draw_for_choice(world)  # so that each later trial keeps its own draw
                previous = agent.last_pulled[0]
                trials_left = trial_count - index - 1
                chosen, reward = step(
                    agent, world, run, arms, choice, math.nan, trials_left, records_voi
                )

                _record_decision(agent_out, row, index, agent, run, previous)
                world_out.chosen[row, index] = chosen
                world_out.reward[row, index] = reward
                if previous != NO_ARM and chosen != previous:
                    world_out.switches[row, phase] += 1
                index += 1


@helper
def catch_up(agent: Agent, run: Run, arms: Arms, trial: Record) -> None:
    """Bring the beliefs up to a person's trial: start a new block, and pass the skipped trials."""
    if trial.begins:
        reset_beliefs(agent, run, arms)
    if trial.skipped > 0:
        let_time_pass(agent, run, arms, trial.skipped)


@kernel
def follow(
    phases: Records,
    all_arms: Arms,
    phase_of: Integers,
    trials: Records,
    agent: Agent,
    log_likelihood: Floats,
    out: AgentOutputs,
) -> None:
    """Take each run along a person's trials, and find its log probability of each choice."""
    tabulate_factorials(agent)
    records = len(out.voi) > 0
    for row in range(len(phases)):
        for index in range(len(trials)):
            trial = trials[index]
            run = phases[row, phase_of[index]]
            arms = arms_at(all_arms, row, phase_of[index])
            catch_up(agent, run, arms, trial)
            _record_beliefs(out, row, index, agent)

            previous = agent.last_pulled[0]
            step(agent, None, run, arms, trial.choice, trial.reward, trial.trials_left, records)

            if records:
                _record_decision(out, row, index, agent, run, previous)
            if trial.choice != NO_ARM:
                log_likelihood[row, index] = log_probability(agent, run, trial.choice)


@kernel
def imitate(
    phases: Records,
    all_arms: Arms,
    phase_of: Integers,
    trials: Records,
    payoffs: Payoffs,
    agent: Agent,
    world: World,
) -> None:
    """Put the first run in a person's place: overwrite their free choices and all their rewards.

    Blocks, forced choices and missed trials stay as they were.
    """
    tabulate_factorials(agent)
    _start_world_for(world, phases[0, 0])
    for index in range(len(trials)):
        trial = trials[index]
        run = phases[0, phase_of[index]]
        arms = arms_at(all_arms, 0, phase_of[index])
        catch_up(agent, run, arms, trial)
        if trial.begins:
            draw_values(world, arms)
        for _ in range(trial.skipped):
            drift_values(world, arms)
        set_payoffs(world, payoffs, index)

        is_free = trial.choice != NO_ARM and not trial.forced
        choice = FREE if is_free else trial.choice
        trial.choice, trial.reward = step(
            agent, world, run, arms, choice, trial.reward, trial.trials_left, False
        )
