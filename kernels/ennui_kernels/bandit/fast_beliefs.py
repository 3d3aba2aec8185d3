"""The beliefs along a person's trials, for several runs that learn differently: a run to a lane.

It does as `agent.update_beliefs`, to the bit, for Gaussian beliefs and the delta rule. What is rare
is left to the plain agent, one lane at a time.
"""

import math
from typing import NamedTuple

import numpy as np

from ennui_kernels.arrays import Floats, Integers, Record, Records
from ennui_kernels.bandit import equations
from ennui_kernels.bandit.agent import Agent
from ennui_kernels.bandit.drivers import catch_up
from ennui_kernels.bandit.rules import BY_MEAN, DELTA
from ennui_kernels.bandit.task import NO_ARM, Arms, arms_at
from ennui_kernels.compiler import helper, subroutine
from ennui_kernels.simd import (
    LANES,
    Vector,
    if_less,
    in_lanes,
    natural,
    rolled,
    splat,
    vectors,
    with_lane,
)


class Learners(NamedTuple):
    """A vector of agents. Unless a comment says otherwise, an array is by arm and lane."""

    mean: Floats
    variance: Floats
    # The arms' parameters. A drift turns a variance v into kept × v + added.
    centre: Floats
    persistence: Floats
    noise: Floats
    kept: Floats
    added: Floats
    # The beliefs before each scored trial, by run, group of trials, arm and place in the group
    past_means: Floats
    past_variances: Floats


def new_learners(trial_count: int, arm_count: int) -> Learners:
    """Allocate room for so many scored trials, in whole groups."""
    groups = math.ceil(trial_count / LANES)
    by_arm = np.asarray(vectors(7, arm_count))
    by_run = np.asarray(vectors(2, LANES, groups, arm_count))
    return Learners(*by_arm, *by_run)


@helper
def _row_in(lane: int, first: int, phases: Records) -> int:
    """Give a lane's run. The last run fills any lanes that are to spare."""
    return min(first + lane, len(phases) - 1)


@helper
def _set_arms(learners: Learners, lane: int, arms: Arms) -> None:
    for arm in rolled(len(learners.mean)):
        persistence = arms.persistence[arm]
        learners.centre[arm, lane] = arms.mean[arm]
        learners.persistence[arm, lane] = persistence
        learners.noise[arm, lane] = arms.noise[arm]
        learners.kept[arm, lane] = equations.drifted_variance(1.0, 0.0, persistence, 1)
        learners.added[arm, lane] = equations.drifted_variance(0.0, arms.drift[arm], persistence, 1)


@helper
def _catch_up(
    learners: Learners, lane: int, agent: Agent, run: Record, arms: Arms, trial: Record
) -> None:
    """Lend one lane's beliefs to the plain agent, who brings them up to a trial."""
    for arm in rolled(len(agent.mean)):
        agent.mean[arm] = learners.mean[arm, lane]
        agent.variance[arm] = learners.variance[arm, lane]
    catch_up(agent, run, arms, trial)
    for arm in rolled(len(agent.mean)):
        learners.mean[arm, lane] = agent.mean[arm]
        learners.variance[arm, lane] = agent.variance[arm]


@helper
def _learn(learners: Learners, is_delta: bool, rate: Vector, arm: int, reward: float) -> None:
    """Do as `rules.learn`."""
    means = in_lanes(learners.mean)
    variances = in_lanes(learners.variance)
    if is_delta:
        means[arm] = equations.delta_update(means[arm], reward, rate)
        return
    noise = in_lanes(learners.noise)[arm]
    mean, variance = equations.noisy_update(means[arm], variances[arm], reward, noise)
    means[arm] = if_less(0.0, noise, mean, reward)
    variances[arm] = if_less(0.0, noise, variance, 0.0)


@helper
def _expect_drift(learners: Learners, is_delta: bool, arm: int) -> None:
    """Allow in one arm's belief for one unseen drift."""
    means = in_lanes(learners.mean)
    variances = in_lanes(learners.variance)
    persistence = in_lanes(learners.persistence)[arm]
    decayed = equations.shrunk(means[arm], in_lanes(learners.centre)[arm], persistence)
    means[arm] = if_less(persistence, 1.0, decayed, means[arm])
    if not is_delta:
        kept = in_lanes(learners.kept)[arm]
        variances[arm] = kept * variances[arm] + in_lanes(learners.added)[arm]


@helper
def _record_beliefs(beliefs: Floats, trial: int, past: Floats) -> None:
    """Copy each run's beliefs to the place of one scored trial in that run's past."""
    group = natural(trial) // LANES
    place = natural(trial) % LANES
    for arm in rolled(len(beliefs)):
        for lane in range(LANES):
            past[lane, group, arm, place] = beliefs[arm, lane]


@helper
def _rates_in(phases: Records, first: int, phase: int) -> Vector:
    """Gather the lanes' learning rates in one phase."""
    rate = splat(0.0)
    for lane in range(LANES):
        rate = with_lane(rate, lane, phases[_row_in(lane, first, phases), phase].learning_rate)
    return rate


@subroutine
def learn_together(
    learners: Learners,
    phases: Records,
    all_arms: Arms,
    first: int,
    phase_of: Integers | None,
    trials: Records,
    agent: Agent,
) -> None:
    """Fill the past beliefs of the runs from `first` on, whose arms are the same in every phase."""
    is_delta = phases[first, 0].belief == DELTA
    reads_variances = phases[first, 0].choice != BY_MEAN
    rate = _rates_in(phases, first, 0)
    for lane in rolled(LANES):
        _set_arms(learners, lane, arms_at(all_arms, _row_in(lane, first, phases), 0))

    count = 0
    for index in rolled(len(trials)):
        trial = trials[index]
        if trial.begins or trial.skipped > 0:
            for lane in rolled(LANES):
                row = _row_in(lane, first, phases)
                _catch_up(learners, lane, agent, phases[row, 0], arms_at(all_arms, row, 0), trial)
        if trial.scored:
            _record_beliefs(learners.mean, count, learners.past_means)
            if reads_variances:
                _record_beliefs(learners.variance, count, learners.past_variances)
            count += 1
        if phase_of is not None:
            rate = _rates_in(phases, first, phase_of[index])
        if trial.choice != NO_ARM:
            _learn(learners, is_delta, rate, trial.choice, trial.reward)
        for arm in rolled(len(learners.mean)):
            _expect_drift(learners, is_delta, arm)


@helper
def copy_past(past: Floats, by_group: Floats) -> None:
    """Copy one run's past beliefs to where the policy reads them."""
    for group in rolled(len(by_group)):
        for arm in rolled(by_group.shape[1]):
            in_lanes(by_group)[group][arm] = in_lanes(past)[group][arm]
