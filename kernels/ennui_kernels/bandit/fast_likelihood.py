"""The summed log-likelihood of `drivers.follow`, with a trial to a lane.

Along a person's trials, beliefs do not depend on the policy. So the beliefs are first collected for
every scored trial: once by the plain agent, for all runs that learn alike, or else by
`fast_beliefs`. The policy is then found for a group of trials at a time, as many as a vector has
lanes.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from ennui_kernels.arrays import Floats, Integers, Records
from ennui_kernels.bandit import equations, fast_gaussian
from ennui_kernels.bandit.agent import Agent, need_of, update_beliefs
from ennui_kernels.bandit.drivers import catch_up
from ennui_kernels.bandit.fast_beliefs import Learners, copy_past, learn_together
from ennui_kernels.bandit.fast_gaussian import exp
from ennui_kernels.bandit.rules import (
    BY_MEAN,
    BY_SD,
    BY_VOI,
    DELTA,
    GAUSSIAN,
    choice_value,
    may_be_tuned,
)
from ennui_kernels.bandit.task import Arms, arms_at
from ennui_kernels.compiler import helper, kernel, subroutine
from ennui_kernels.simd import (
    LANES,
    Vector,
    Vectors,
    fma,
    if_less,
    in_lanes,
    larger,
    log,
    rolled,
    smaller,
    splat,
    sqrt,
    vectors,
    with_lane,
)

# The parameters that may be free or change. The first kind leave the beliefs alone.
_OF_CHOOSING = frozenset({"beta", "gamma", "alpha", "bonus", "stickiness", "lapse"})
_OF_LEARNING = frozenset(
    {"learning_rate", "arm_mean", "arm_prior_sd", "arm_drift", "arm_noise", "arm_persistence"}
)

_LOWEST_LOG = -700.0  # that `exp` takes
# A logarithm is dear, so one is taken of the product over several groups. That product stays
# finite unless the lapse is tiny.
_GROUPS_PER_LOG = 8
_TINY_LAPSE = 1e-30


def covers(runs: Records, free: Collection[str]) -> bool:
    """Tell whether `total_log_likelihood` serves these runs.

    They differ in `free` alone, whether from run to run or from trial to trial.
    """
    return (
        may_be_tuned(runs)
        and {GAUSSIAN, DELTA}.issuperset(runs["belief"].tolist())
        and {BY_VOI, BY_MEAN, BY_SD}.issuperset(runs["choice"].tolist())
        and (_OF_CHOOSING | _OF_LEARNING).issuperset(free)
    )


def learn_alike(free: Collection[str]) -> bool:
    """Tell whether covered runs that differ in `free` alone have the same beliefs throughout."""
    return _OF_CHOOSING.issuperset(free)


def can_learn_in_lanes(changing: Collection[str]) -> bool:
    """Tell whether `learn_together` serves runs in which these change from trial to trial."""
    return (_OF_CHOOSING | {"learning_rate"}).issuperset(changing)


class Changing(NamedTuple):
    """Whether each of these may differ between phases. If not, the first phase's value is read."""

    beta: bool
    alpha: bool
    bonus: bool
    stickiness: bool
    lapse: bool


class ScoredTrials(NamedTuple):
    """What the policy needs of each scored trial, by group, arm and lane."""

    mean: Floats
    variance: Floats
    chosen: Floats  # 1 for the arm chosen; all 0 in the lanes past the last trial
    last_pulled: Floats  # 1 for the arm pulled before
    trials_left: Floats  # by group and lane
    phase: Integers  # by group and lane
    gain: Floats  # these two are by arm and lane: room for the group at hand
    log_weight: Floats


class _Choosing(NamedTuple):
    """The parameters of the policy, with a lane for each trial of a group."""

    choice: int
    beta: Vector
    alpha: Vector
    bonus: Vector
    stickiness: Vector
    lapse: Vector

    @property
    def dtype(self) -> np.dtype[np.void]:
        """What a rule looks in for a variant's mark, if it runs uncompiled. There is none."""
        return np.dtype([])


def new_scored_trials(trial_count: int, arm_count: int) -> ScoredTrials:
    """Allocate room for so many scored trials."""
    groups = math.ceil(trial_count / LANES)
    mean, variance, chosen, last_pulled = np.asarray(vectors(4, groups, arm_count))
    trials_left = np.zeros((groups, LANES))
    phase = np.zeros((groups, LANES), np.int64)
    gain, log_weight = np.asarray(vectors(2, arm_count))
    return ScoredTrials(mean, variance, chosen, last_pulled, trials_left, phase, gain, log_weight)


@subroutine
def _collect_beliefs(
    phases: Records,
    all_arms: Arms,
    row: int,
    phase_of: Integers | None,
    trials: Records,
    agent: Agent,
    scored: ScoredTrials,
) -> None:
    """Fill `scored`, by taking only that part of each trial's step in which the agent learns."""
    count = 0
    for index in range(len(trials)):
        trial = trials[index]
        phase = 0
        if phase_of is not None:
            phase = phase_of[index]
        run = phases[row, phase]
        arms = arms_at(all_arms, row, phase)
        catch_up(agent, run, arms, trial)
        if trial.scored:
            group = count // LANES
            lane = count % LANES
            for arm in rolled(len(agent.mean)):
                scored.mean[group, arm, lane] = agent.mean[arm]
                scored.variance[group, arm, lane] = agent.variance[arm]
                scored.chosen[group, arm, lane] = arm == trial.choice
                scored.last_pulled[group, arm, lane] = arm == agent.last_pulled[0]
            scored.trials_left[group, lane] = trial.trials_left
            if phase_of is not None:
                scored.phase[group, lane] = phase
            count += 1
        update_beliefs(agent, run, arms, trial.choice, trial.reward)


@helper
def _choosing_in(phases: Records, changing: Changing, phase: Integers) -> _Choosing:
    """Gather the policy's parameters for a group, given each lane's phase."""
    run = phases[0]
    beta = splat(run.beta)
    alpha = splat(run.alpha)
    bonus = splat(run.bonus)
    stickiness = splat(run.stickiness)
    lapse = splat(run.lapse)
    if changing.beta:
        for lane in range(LANES):
            beta = with_lane(beta, lane, phases[phase[lane]].beta)
    if changing.alpha:
        for lane in range(LANES):
            alpha = with_lane(alpha, lane, phases[phase[lane]].alpha)
    if changing.bonus:
        for lane in range(LANES):
            bonus = with_lane(bonus, lane, phases[phase[lane]].bonus)
    if changing.stickiness:
        for lane in range(LANES):
            stickiness = with_lane(stickiness, lane, phases[phase[lane]].stickiness)
    if changing.lapse:
        for lane in range(LANES):
            lapse = with_lane(lapse, lane, phases[phase[lane]].lapse)
    return _Choosing(run.choice, beta, alpha, bonus, stickiness, lapse)


@helper
def _needs_in(phases: Records, scored: ScoredTrials, group: int, endless_need: float) -> Vector:
    """Find the need in each trial of a group."""
    need = splat(endless_need)
    if phases[0].choice == BY_VOI and (phases[0].finite_horizon or len(phases) > 1):
        for lane in range(LANES):
            run = phases[scored.phase[group, lane]]
            need = with_lane(need, lane, need_of(run, scored.trials_left[group, lane]))
    return need


@helper
def _noise_in(noises: Floats, phase: Integers, arm: int) -> Vector:
    """Gather an arm's noise for a group. `noises` is by phase and arm."""
    noise = splat(noises[0, arm])
    if len(noises) > 1:
        for lane in range(LANES):
            noise = with_lane(noise, lane, noises[phase[lane], arm])
    return noise


class _Softmax(NamedTuple):
    """softmax(β m) in each trial of a group, with the best mean lowered to the second best.

    So every weight keeps its digits, however far the best arm leads.
    """

    best: Vector
    second: Vector
    weight: Vector  # summed over all arms but the best
    shortfall: Vector  # of their means from the second best, weighted
    scale: Vector  # the weight of the second best, where the best has 1


@helper
def _sum_softmax(beta: Vector, means: Vectors, weights: Vectors) -> _Softmax:
    """Sum the softmax up, and fill `weights` with each arm's."""
    best = splat(-math.inf)
    second = splat(-math.inf)
    for arm in rolled(len(means)):
        second = larger(second, smaller(best, means[arm]))
        best = larger(best, means[arm])
    total = splat(-1.0)
    shortfall = splat(0.0)
    for arm in rolled(len(means)):
        behind = smaller(means[arm] - second, 0.0)
        weights[arm] = exp(larger(beta * behind, _LOWEST_LOG))
        total = total + weights[arm]
        shortfall = fma(weights[arm], behind, shortfall)
    scale = exp(larger(beta * (second - best), _LOWEST_LOG))
    return _Softmax(best, second, total, shortfall, scale)


@helper
def _odds_and_lead(
    softmax: _Softmax, beta: Vector, mean: Vector, weight: Vector
) -> tuple[Vector, Vector]:
    """Do as `agent.odds_and_lead` in each trial of a group, for an arm of this mean and weight."""
    best, second, rest, rest_shortfall, scale = softmax
    # Any arm but the best has the best for a rival, and the rest without itself.
    others = rest - weight
    others_shortfall = rest_shortfall - weight * (mean - second) + others * (second - best)
    rivals_weight = if_less(mean, best, fma(scale, others, 1.0), rest)
    shortfall = if_less(mean, best, scale * others_shortfall, rest_shortfall)
    ahead = mean - if_less(mean, best, best, second)
    return beta * ahead - log(rivals_weight), ahead - shortfall / rivals_weight


@helper
def _set_gains(run: _Choosing, noises: Floats, scored: ScoredTrials, group: int) -> None:
    """Set each arm's gain (Eq. 11) in the trials of a group, as `agent.gain_of` does in one."""
    means = in_lanes(scored.mean)[group]
    weights = in_lanes(scored.log_weight)  # borrowed, since they are not yet set
    softmax = _sum_softmax(run.beta, means, weights)
    for arm in rolled(len(means)):
        odds, lead = _odds_and_lead(softmax, run.beta, means[arm], weights[arm])
        noise = _noise_in(noises, scored.phase[group], arm)
        variance = in_lanes(scored.variance)[group][arm]
        sd = if_less(0.0, variance, run.alpha * variance / sqrt(variance + noise * noise), 0.0)
        in_lanes(scored.gain)[arm] = fast_gaussian.gains(odds, lead, run.beta, sd)


@helper
def _set_log_weights(
    run: _Choosing, noises: Floats, scored: ScoredTrials, group: int, need: Vector
) -> Vector:
    """Set each arm's log weight in the trials of a group, and return each trial's highest."""
    means = in_lanes(scored.mean)[group]
    variances = in_lanes(scored.variance)[group]
    highest = splat(-math.inf)
    unread = splat(math.nan)  # VOI and the SD are dear, so a choice rule gets only what it reads
    if run.choice == BY_VOI:
        _set_gains(run, noises, scored, group)
    for arm in rolled(len(means)):
        mean = means[arm]
        if run.choice == BY_VOI:
            gain = in_lanes(scored.gain)[arm]
            value = choice_value(run, mean, unread, equations.voi(gain, need))
        elif run.choice == BY_SD:
            value = choice_value(run, mean, sqrt(variances[arm]), unread)
        else:
            value = choice_value(run, mean, unread, unread)
        habit = run.stickiness * in_lanes(scored.last_pulled)[group][arm]
        log_weight = fma(run.beta, value - means[0], habit)
        in_lanes(scored.log_weight)[arm] = log_weight
        highest = larger(log_weight, highest)
    return highest


@helper
def _summed_log_probability(
    phases: Records, changing: Changing, noises: Floats, scored: ScoredTrials
) -> float:
    """Sum one run's log probability of the scored choices."""
    groups = len(scored.mean)
    log_weights = in_lanes(scored.log_weight)
    endless_need = need_of(phases[0], 0)
    has_lapse = False
    least_lapse = 1.0
    for phase in rolled(len(phases) if changing.lapse else 1):
        has_lapse = has_lapse or phases[phase].lapse != 0.0
        least_lapse = min(least_lapse, phases[phase].lapse)
    may_overflow = has_lapse and least_lapse < _TINY_LAPSE
    # So far, each lane's sum is `logs - log(divisor)`.
    logs = splat(0.0)
    divisor = splat(1.0)
    for group in rolled(groups):
        run = _choosing_in(phases, changing, scored.phase[group])
        need = _needs_in(phases, scored, group, endless_need)
        highest = _set_log_weights(run, noises, scored, group, need)

        total_weight = splat(0.0)
        chosen_weight = splat(0.0)
        chosen_log_weight = splat(0.0)
        has_trial = splat(0.0)
        for arm in rolled(len(log_weights)):
            log_weight = log_weights[arm] - highest
            weight = exp(larger(log_weight, _LOWEST_LOG))
            chosen = in_lanes(scored.chosen)[group][arm]
            total_weight = total_weight + weight
            chosen_weight = fma(chosen, weight, chosen_weight)
            chosen_log_weight = fma(chosen, log_weight, chosen_log_weight)
            has_trial = has_trial + chosen

        factor = total_weight
        if has_lapse:
            softmax = chosen_weight / total_weight
            with_lapse = equations.with_lapse(softmax, run.lapse, len(log_weights))
            factor = if_less(0.0, run.lapse, 1.0 / with_lapse, factor)
            chosen_log_weight = if_less(0.0, run.lapse, 0.0, chosen_log_weight)
        logs = logs + chosen_log_weight
        divisor = divisor * if_less(0.0, has_trial, factor, 1.0)

        done = group + 1
        if done % _GROUPS_PER_LOG == 0 or done == groups or may_overflow:
            logs = logs - log(divisor)
            divisor = splat(1.0)

    total = 0.0
    for lane in range(LANES):
        total += logs[lane]
    return total


@kernel
def total_log_likelihood(
    phases: Records,
    all_arms: Arms,
    phase_of: Integers | None,
    changing: Changing,
    trials: Records,
    share_beliefs: bool,
    agent: Agent,
    scored: ScoredTrials,
    learners: Learners,
    totals: Floats,
) -> None:
    """Fill `totals` with each run's log-likelihood of a person's scored trials.

    With `share_beliefs`, which `learn_alike` decides, the first run's beliefs serve all. With one
    phase, give None for `phase_of`, and what only more phases need is compiled away.
    `learners` has room for no trials unless it is to be used.
    """
    has_learners = learners.past_means.size > 0
    for row in range(len(totals)):
        if row == 0 or not (share_beliefs or has_learners):
            _collect_beliefs(phases, all_arms, row, phase_of, trials, agent, scored)
        elif not share_beliefs:
            lane = (row - 1) % LANES
            if lane == 0:
                runs = phases[: len(totals)]
                learn_together(learners, runs, all_arms, row, phase_of, trials, agent)
            copy_past(learners.past_means[lane], scored.mean)
            if phases[0, 0].choice != BY_MEAN:
                copy_past(learners.past_variances[lane], scored.variance)
        phase_count = 1
        if phase_of is not None:
            phase_count = phases.shape[1]
        own_phases = phases[row, :phase_count]
        noises = all_arms.noise[row, :phase_count]
        totals[row] = _summed_log_probability(own_phases, changing, noises, scored)
