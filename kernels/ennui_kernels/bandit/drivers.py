"""The agent against a world, through phases; and along observed trials.

An observed trial has `choice` (NONE if it was missed), `reward`, `forced`, `scored`, `begins` (a
block), `skipped` (the missed trials before it that have no row) and `trials_left` (in its block).
"""

import math
from typing import NamedTuple

from ennui_kernels.arrays import Floats, Integers, Records, Run
from ennui_kernels.bandit import agent as mind
from ennui_kernels.bandit.agent import NONE, Agent, Arms, arms_at
from ennui_kernels.bandit.fast_gain import find_gaussian_gains
from ennui_kernels.bandit.world import CHOICES, World, draw_values, drift_values, pull
from ennui_kernels.compiler import helper, kernel
from ennui_kernels.stopping import paused, stopped
from ennui_kernels.streams import rewind_all, uniform


class Values(NamedTuple):
    """By run and trial. The first axis is empty in what is not recorded."""

    boredom: Floats
    q_voi: Floats
    voi: Floats
    p_choice: Floats
    belief_mean: Floats
    belief_sd: Floats


class Outputs(NamedTuple):
    chosen: Integers
    reward: Floats
    arm_value: Floats
    values: Values


@helper
def _record(values: Values, row: int, trial: int, agent: Agent) -> None:
    values.boredom[row, trial] = mind.boredom_of(agent)
    for arm in range(len(agent.mean)):
        values.q_voi[row, trial, arm] = agent.q_voi[arm]
        values.voi[row, trial, arm] = agent.voi[arm]
        values.p_choice[row, trial, arm] = agent.policy[arm]
        if len(values.belief_mean):
            values.belief_mean[row, trial, arm] = agent.mean[arm]
            values.belief_sd[row, trial, arm] = math.sqrt(agent.variance[arm])


@helper
def _choose(agent: Agent, world: World, run: Run, arms: Arms, need: float, with_voi: bool) -> int:
    if with_voi or run.choice == mind.BY_VOI:
        if run.belief == mind.GAUSSIAN:
            find_gaussian_gains(agent, run, arms)
        else:
            mind.find_gains(agent, run, arms)
    mind.decide(agent, run, need)
    return mind.draw_arm(agent, uniform(world.streams[CHOICES]))


@kernel
def simulate(
    phases: Records,
    tasks: Arms,
    agent: Agent,
    world: World,
    out: Outputs,
    with_voi: bool,
    stop: Integers,
    pause: Integers,
) -> None:
    """A run is a row of `phases`. Without `with_voi`, VOI is found only where choices need it."""
    mind.prepare(agent)
    for row in range(len(phases)):
        if paused(pause, row):
            return
        rewind_all(world.streams, phases[row, 0])
        draw_values(world, phases[row, 0], arms_at(tasks, row, 0))
        mind.reset(agent, phases[row, 0], arms_at(tasks, row, 0))
        trial = 0
        for phase in range(phases.shape[1]):
            run, arms = phases[row, phase], arms_at(tasks, row, phase)
            need = mind.need_of(run, 0)
            for _ in range(run.trials):
                if stopped(stop):
                    return
                if run.finite_horizon:
                    need = mind.need_of(run, out.chosen.shape[1] - trial - 1)
                drawn = _choose(agent, world, run, arms, need, with_voi)
                _record(out.values, row, trial, agent)
                for arm in range(len(world.value) if len(out.arm_value) else 0):
                    out.arm_value[row, trial, arm] = world.value[arm]

                chosen = run.forced_arm if run.forced_arm != NONE else drawn
                reward = pull(world, run, arms, chosen)
                mind.observe(agent, run, arms, chosen, reward)
                out.chosen[row, trial], out.reward[row, trial] = chosen, reward
                drift_values(world, run, arms)
                mind.let_time_pass(agent, run, arms, 1)
                trial += 1


@helper
def arrive(agent: Agent, run: Run, arms: Arms, trial: Run) -> None:
    """Bring the agent's beliefs up to an observed trial."""
    if trial.begins:
        mind.reset(agent, run, arms)
    if trial.skipped:
        mind.let_time_pass(agent, run, arms, trial.skipped)


@helper
def leave(agent: Agent, run: Run, arms: Arms, trial: Run) -> None:
    """Learn from an observed trial."""
    if trial.choice != NONE:
        mind.observe(agent, run, arms, trial.choice, trial.reward)
    mind.let_time_pass(agent, run, arms, 1)


@kernel
def follow(
    runs: Records,
    tasks: Arms,
    trials: Records,
    agent: Agent,
    log_likelihood: Floats,
    values: Values,
) -> None:
    """Each run's log probability of each choice, and its values then if those are recorded."""
    mind.prepare(agent)
    for row in range(len(runs)):
        run, arms = runs[row], arms_at(tasks, row, 0)
        for index in range(len(trials)):
            trial = trials[index]
            arrive(agent, run, arms, trial)
            if len(values.voi) or run.choice == mind.BY_VOI:
                mind.find_gains(agent, run, arms)
            mind.decide(agent, run, mind.need_of(run, trial.trials_left))
            if trial.choice != NONE:
                log_likelihood[row, index] = mind.log_probability(agent, run, trial.choice)
            if len(values.voi):
                _record(values, row, index, agent)
            leave(agent, run, arms, trial)


@kernel
def imitate(runs: Records, tasks: Arms, trials: Records, agent: Agent, world: World) -> None:
    """Replace the free choices, and all rewards, with the first run's own in a world of its own."""
    mind.prepare(agent)
    run, arms = runs[0], arms_at(tasks, 0, 0)
    rewind_all(world.streams, run)
    for index in range(len(trials)):
        trial = trials[index]
        if trial.begins:
            draw_values(world, run, arms)
        for _ in range(trial.skipped):
            drift_values(world, run, arms)
        arrive(agent, run, arms, trial)
        if trial.choice != NONE:
            if not trial.forced:
                need = mind.need_of(run, trial.trials_left)
                trial.choice = _choose(agent, world, run, arms, need, False)
            trial.reward = pull(world, run, arms, trial.choice)
        drift_values(world, run, arms)
        leave(agent, run, arms, trial)
