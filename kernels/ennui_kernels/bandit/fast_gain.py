"""Every arm's gain, by the tuned sums of `fast_lattice` and `fast_gaussian`.

It stands for `agent.set_all_voi`.
"""

from typing import NamedTuple

from ennui_kernels.arrays import Floats, Records, Run
from ennui_kernels.bandit import equations, fast_gaussian, fast_lattice
from ennui_kernels.bandit.agent import Agent, odds_and_lead, set_all_voi, set_voi, strides_of
from ennui_kernels.bandit.rules import DELTA, GAUSSIAN, LATTICE, may_be_tuned
from ennui_kernels.bandit.task import Arms
from ennui_kernels.compiler import helper, tuned
from ennui_kernels.simd import LANES, rolled, splat, with_lane
from ennui_kernels.softmax import Rivals, lead_over, log_odds, softmax_weight


class FastAgent(Agent):
    """An agent whose gains are found here. Its type decides, so a kernel compiles only one form."""


def covers(runs: Records) -> bool:
    """Tell whether a `FastAgent` serves these runs. It does so at any values of the numbers."""
    beliefs = runs["belief"].ravel().tolist()
    return may_be_tuned(runs) and {LATTICE, GAUSSIAN, DELTA}.issuperset(beliefs)


class _Softmax(NamedTuple):
    """Sums over all arms under softmax(β m), in which the best has the weight 1."""

    best: int
    weight: float
    shortfall: float  # of the means from the best, weighted


@helper
def covers_single_rival(means: Floats) -> bool:
    """Tell whether an arm has just one rival, so that its odds need no softmax."""
    return len(means) == 2


@helper
def _sum_softmax(agent: Agent, beta: float) -> _Softmax:
    """Sum the softmax up, and leave each arm's weight in `agent.policy`, which is not yet set."""
    means = agent.mean
    if covers_single_rival(means):
        return _Softmax(0, 0.0, 0.0)
    best = 0
    for arm in rolled(len(means)):
        if means[arm] > means[best]:
            best = arm
    total = 0.0
    shortfall = 0.0
    for arm in rolled(len(means)):
        weight = softmax_weight(means[arm], means[best], beta)
        agent.policy[arm] = weight
        total += weight
        shortfall += weight * (means[arm] - means[best])
    return _Softmax(best, total, shortfall)


@helper
def _odds_and_lead(agent: Agent, softmax: _Softmax, arm: int, beta: float) -> tuple[float, float]:
    """Do as `agent.odds_and_lead`, by taking the arm out of the sums over all."""
    means = agent.mean
    if covers_single_rival(means):
        lead = means[arm] - means[1 - arm]
        return beta * lead, lead
    if arm == softmax.best:  # the sums may hold no digit of its rivals
        return odds_and_lead(means, arm, beta)
    top = means[softmax.best]
    weight = softmax.weight - agent.policy[arm]
    shortfall = softmax.shortfall - agent.policy[arm] * (means[arm] - top)
    rivals = Rivals(top, weight, shortfall / weight)
    return log_odds(means[arm], rivals, beta), lead_over(means[arm], rivals)


@helper
def _lattice_gain_of(agent: Agent, run: Run, softmax: _Softmax, arm: int) -> float:
    """Find one arm's gain on the lattice."""
    if agent.variance[arm] == 0.0:
        return 0.0
    odds, lead = _odds_and_lead(agent, softmax, arm, run.beta)
    strides = strides_of(agent, run, arm)
    drifts = agent.drift_counts[arm]
    log_factorial = agent.log_factorial
    if drifts[1] == 0:
        return fast_lattice.gain(odds, lead, run.beta, strides[0], drifts[0], log_factorial)
    return fast_lattice.mixed_gain(odds, lead, run.beta, strides, drifts, log_factorial)


@tuned(set_all_voi, FastAgent)
def _set_all_voi(agent: Agent, run: Run, arms: Arms, need: float) -> None:
    """Set every arm's VOI and Q_VOI. Gaussian gains are found together, an arm to a lane."""
    arm_count = len(agent.mean)
    if run.belief == DELTA:  # it has no variance, and so no gain
        for arm in rolled(arm_count):
            set_voi(agent, arm, 0.0, need)
        return

    softmax = _sum_softmax(agent, run.beta)
    if run.belief == LATTICE:
        for arm in range(arm_count):
            set_voi(agent, arm, _lattice_gain_of(agent, run, softmax, arm), need)
        return

    for first in range(0, arm_count, LANES):
        lanes_used = min(LANES, arm_count - first)
        all_odds = splat(0.0)
        leads = splat(0.0)
        sds = splat(0.0)
        for lane in range(lanes_used):
            arm = first + lane
            sd = equations.move_sd(agent.variance[arm], arms.noise[arm], run.alpha)
            if sd != 0.0:
                odds, lead = _odds_and_lead(agent, softmax, arm, run.beta)
                all_odds = with_lane(all_odds, lane, odds)
                leads = with_lane(leads, lane, lead)
                sds = with_lane(sds, lane, sd)
        gains = fast_gaussian.gains(all_odds, leads, run.beta, sds)
        for lane in range(lanes_used):
            set_voi(agent, first + lane, gains[lane], need)
