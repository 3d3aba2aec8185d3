"""The summed log-likelihood of `drivers.follow`, with a trial to a lane.

Along observed trials, beliefs do not depend on the policy. So the plain agent first walks the
trials, once for all sets of values that learn alike, and its policy is then found for a vector of
trials at a time. This covers Gaussian and delta beliefs, under every rule but UCB.
"""

import math
from typing import NamedTuple

import numpy as np

from ennui_kernels.arrays import Floats, Records, Run
from ennui_kernels.bandit import agent as mind
from ennui_kernels.bandit.agent import Agent, Arms, arms_at
from ennui_kernels.bandit.drivers import arrive, leave
from ennui_kernels.bandit.equations import voi
from ennui_kernels.bandit.fast_gain import exp, gaussian_gains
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
    splat,
    sqrt,
    vectors,
    with_lane,
)

_LOWEST_LOG = -700.0
_VECTORS_A_LOGARITHM = 8  # their probabilities' product stays finite, unless the lapse is tiny


class Sheet(NamedTuple):
    """The scored trials, by vector of trials, arm and lane."""

    mean: Floats
    variance: Floats
    chosen: Floats  # 1 for the arm chosen; all 0 in the lanes past the last trial
    last: Floats  # 1 for the arm chosen before
    trials_left: Floats  # with no axis of arms
    log_weight: Floats  # of one vector of trials


def new_sheet(trials: int, arms: int) -> Sheet:
    count = -(-trials // LANES)
    mean, variance, chosen, last = np.asarray(vectors(4, count, arms))
    return Sheet(mean, variance, chosen, last, np.zeros((count, LANES)), np.asarray(vectors(arms)))


@subroutine
def _walk(run: Run, arms: Arms, trials: Records, agent: Agent, sheet: Sheet) -> int:
    """Fill the sheet. Gives the number of scored trials."""
    count = 0
    for index in range(len(trials)):
        trial = trials[index]
        arrive(agent, run, arms, trial)
        if trial.scored:
            block, lane = count // LANES, count % LANES
            for arm in rolled(len(agent.mean)):
                sheet.mean[block, arm, lane] = agent.mean[arm]
                sheet.variance[block, arm, lane] = agent.variance[arm]
                sheet.chosen[block, arm, lane] = arm == trial.choice
                sheet.last[block, arm, lane] = arm == agent.last[0]
            sheet.trials_left[block, lane] = trial.trials_left
            count += 1
        leave(agent, run, arms, trial)
    return count


@helper
def _gains(run: Run, noise: float, means: Vectors, variance: Vector, arm: int) -> Vector:
    """`softmax.rivals_of` and `equations.update_sd`, and from them Eq. 11."""
    best, total, shortfall = splat(-math.inf), splat(0.0), splat(0.0)
    for other in rolled(len(means)):
        if other != arm:
            best = larger(best, means[other])
    for other in rolled(len(means)):
        if other != arm:
            weight = exp(larger(run.beta * (means[other] - best), _LOWEST_LOG))
            total, shortfall = total + weight, fma(weight, means[other] - best, shortfall)
    above = means[arm] - best
    sd = if_less(0.0, variance, run.alpha * variance / sqrt(variance + noise**2), 0.0)
    return gaussian_gains(run.beta * above - log(total), above - shortfall / total, run.beta, sd)


@helper
def _set_log_weights(run: Run, arms: Arms, sheet: Sheet, block: int, endless_need: float) -> Vector:
    """Gives the highest."""
    means, variances = in_lanes(sheet.mean)[block], in_lanes(sheet.variance)[block]
    need, top = splat(endless_need), splat(-math.inf)
    if run.choice == mind.BY_VOI and run.finite_horizon:
        for lane in range(LANES):
            need = with_lane(need, lane, mind.need_of(run, sheet.trials_left[block, lane]))
    for arm in rolled(len(means)):
        value = means[arm]
        if run.choice == mind.BY_VOI:
            value = value + voi(_gains(run, arms.noise[arm], means, variances[arm], arm), need)
        elif run.choice == mind.BY_SD:
            value = fma(run.bonus, sqrt(variances[arm]), value)
        habit = run.stickiness * in_lanes(sheet.last)[block][arm]
        log_weight = fma(run.beta, value - means[0], habit)
        in_lanes(sheet.log_weight)[arm], top = log_weight, larger(log_weight, top)
    return top


@helper
def _total(run: Run, arms: Arms, sheet: Sheet, blocks: int) -> float:
    logs, product, endless_need = splat(0.0), splat(1.0), mind.need_of(run, 0)
    log_weights = in_lanes(sheet.log_weight)
    for block in rolled(blocks):
        top = _set_log_weights(run, arms, sheet, block, endless_need)
        total = own = own_log = present = splat(0.0)
        for arm in rolled(len(log_weights)):
            log_weight, chosen = log_weights[arm] - top, in_lanes(sheet.chosen)[block][arm]
            weight = exp(larger(log_weight, _LOWEST_LOG))
            total, present = total + weight, present + chosen
            own, own_log = fma(chosen, weight, own), fma(chosen, log_weight, own_log)
        if run.lapse:
            inverse = 1.0 / fma(1.0 - run.lapse, own / total, run.lapse / len(log_weights))
        else:
            inverse, logs = total, logs + own_log
        product = product * if_less(0.0, present, inverse, 1.0)
        if (block + 1) % _VECTORS_A_LOGARITHM == 0 or block + 1 == blocks or 0 < run.lapse < 1e-30:
            logs, product = logs - log(product), splat(1.0)
    summed = 0.0
    for lane in range(LANES):
        summed += logs[lane]
    return summed


@kernel
def total_log_likelihood(
    runs: Records,
    tasks: Arms,
    trials: Records,
    learn_alike: bool,
    agent: Agent,
    sheet: Sheet,
    totals: Floats,
) -> None:
    """`learn_alike` says that the runs differ only in how they choose."""
    count = 0
    for row in range(len(totals)):
        arms = arms_at(tasks, row, 0)
        if row == 0 or not learn_alike:
            count = _walk(runs[row], arms, trials, agent, sheet)
        totals[row] = _total(runs[row], arms, sheet, -(-count // LANES))
