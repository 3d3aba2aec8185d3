"""The agent that values what it could learn. It knows no world, output or data."""

import math
from typing import NamedTuple

import numpy as np

from ennui_kernels.arrays import Floats, Integers, Run
from ennui_kernels.bandit import equations
from ennui_kernels.compiler import helper
from ennui_kernels.softmax import log_odds, rivals_of

BELIEFS = ("lattice", "gaussian", "delta")
CHOICE_RULES = ("voi", "mean", "ucb", "sd")
LATTICE, GAUSSIAN, DELTA = range(3)
BY_VOI, BY_MEAN, BY_UCB, BY_SD = range(4)
DRIFT_SIZES = 3
"""The sizes of drift that a belief on the lattice can tell apart."""
NONE = -1


class Arms(NamedTuple):
    """The task, as the agent is told of it. The last axis is the arm."""

    mean: Floats
    prior_sd: Floats
    age: Integers
    drift: Floats
    noise: Floats
    persistence: Floats


class Agent(NamedTuple):
    mean: Floats  # each field has an entry an arm, down to `policy`
    variance: Floats
    pulls: Integers
    drift_sizes: Floats  # on the lattice: those that have come since the last pull
    drift_counts: Integers
    gain: Floats
    voi: Floats
    q_voi: Floats
    log_weight: Floats
    policy: Floats
    last: Integers  # one number: the arm pulled last, or NONE
    log_factorial: Floats


def new_agent(arms: int, most_drifts: int) -> Agent:
    return Agent(
        mean=np.zeros(arms),
        variance=np.zeros(arms),
        pulls=np.zeros(arms, np.int64),
        drift_sizes=np.zeros((arms, DRIFT_SIZES)),
        drift_counts=np.zeros((arms, DRIFT_SIZES), np.int64),
        gain=np.zeros(arms),
        voi=np.zeros(arms),
        q_voi=np.zeros(arms),
        log_weight=np.zeros(arms),
        policy=np.zeros(arms),
        last=np.zeros(1, np.int64),
        log_factorial=np.zeros(most_drifts + 1),
    )


@helper
def prepare(agent: Agent) -> None:
    """Once, before an agent's first run."""
    for count in range(len(agent.log_factorial)):
        agent.log_factorial[count] = math.lgamma(count + 1.0)


@helper
def arms_at(arms: Arms, row: int, phase: int) -> Arms:
    return Arms(
        arms.mean[row, phase],
        arms.prior_sd[row, phase],
        arms.age[row, phase],
        arms.drift[row, phase],
        arms.noise[row, phase],
        arms.persistence[row, phase],
    )


@helper
def _expect_drifts(agent: Agent, run: Run, arms: Arms, arm: int, count: int) -> None:
    drift, persistence = arms.drift[arm], arms.persistence[arm]
    if persistence != 1.0:
        agent.mean[arm] = equations.decayed(agent.mean[arm], arms.mean[arm], persistence**count)
    if run.belief != DELTA:
        variance = agent.variance[arm]
        agent.variance[arm] = equations.drifted_variance(variance, drift, persistence, count)
    if run.belief == LATTICE and drift:
        size = 0
        while agent.drift_counts[arm, size] and agent.drift_sizes[arm, size] != drift:
            size += 1
        agent.drift_sizes[arm, size] = drift
        agent.drift_counts[arm, size] += count


@helper
def let_time_pass(agent: Agent, run: Run, arms: Arms, trials: int) -> None:
    for arm in range(len(agent.mean)):
        _expect_drifts(agent, run, arms, arm, trials)


@helper
def reset(agent: Agent, run: Run, arms: Arms) -> None:
    agent.last[0] = NONE
    for arm in range(len(agent.mean)):
        agent.mean[arm], agent.pulls[arm] = arms.mean[arm], 0
        agent.variance[arm] = 0.0 if run.belief == DELTA else arms.prior_sd[arm] ** 2
        for size in range(DRIFT_SIZES):
            agent.drift_counts[arm, size] = 0
        _expect_drifts(agent, run, arms, arm, arms.age[arm])


@helper
def standing(agent: Agent, run: Run, arm: int) -> tuple[float, float]:
    """An arm's log odds under softmax(β m), and its lead over the other arms."""
    if len(agent.mean) == 2:
        lead = agent.mean[arm] - agent.mean[1 - arm]
        return run.beta * lead, lead
    rivals = rivals_of(agent.mean, arm, run.beta)
    return log_odds(agent.mean[arm], rivals, run.beta), agent.mean[arm] - rivals.value


@helper
def _gain(agent: Agent, run: Run, arms: Arms, arm: int) -> float:
    if agent.variance[arm] == 0.0:
        return 0.0
    odds, lead = standing(agent, run, arm)
    if run.belief != LATTICE:
        sd = equations.update_sd(agent.variance[arm], arms.noise[arm], run.alpha)
        return equations.gaussian_gain(odds, lead, run.beta, sd)
    sizes, counts, table = agent.drift_sizes[arm], agent.drift_counts[arm], agent.log_factorial
    if counts[1] == 0:
        return equations.lattice_gain(odds, lead, run.beta, run.alpha * sizes[0], counts[0], table)
    strides = run.alpha * sizes[0], run.alpha * sizes[1], run.alpha * sizes[2]
    return equations.mixed_lattice_gain(odds, lead, run.beta, strides, counts, table)


@helper
def find_gains(agent: Agent, run: Run, arms: Arms) -> None:
    for arm in range(len(agent.mean)):
        agent.gain[arm] = _gain(agent, run, arms, arm)


@helper
def need_of(run: Run, trials_left: int) -> float:
    return equations.need(run.gamma, float(trials_left) if run.finite_horizon else math.inf)


@helper
def _choice_value(agent: Agent, run: Run, arm: int, trials: int) -> float:
    if run.choice == BY_VOI:
        return float(agent.q_voi[arm])
    if run.choice == BY_UCB:
        return float(agent.mean[arm] + run.bonus * equations.ucb_bonus(trials, agent.pulls[arm]))
    if run.choice == BY_SD:
        return float(agent.mean[arm] + run.bonus * math.sqrt(agent.variance[arm]))
    return float(agent.mean[arm])


@helper
def _set_log_weights(agent: Agent, run: Run) -> None:
    """The highest is 0."""
    arms, trials, untried = len(agent.mean), 0, NONE
    for arm in range(arms - 1, -1, -1):
        trials += agent.pulls[arm]
        untried = arm if agent.pulls[arm] == 0 else untried
    if run.choice == BY_UCB and untried != NONE:
        for arm in range(arms):
            agent.log_weight[arm] = 0.0 if arm == untried else -math.inf
        return
    best = -math.inf
    for arm in range(arms):
        agent.log_weight[arm] = _choice_value(agent, run, arm, trials)
        best = max(best, agent.log_weight[arm])
    for arm in range(arms):
        agent.log_weight[arm] = run.beta * (agent.log_weight[arm] - best)
    if run.stickiness and agent.last[0] != NONE:
        agent.log_weight[agent.last[0]] += run.stickiness
        top = -math.inf
        for arm in range(arms):
            top = max(top, agent.log_weight[arm])
        for arm in range(arms):
            agent.log_weight[arm] -= top


@helper
def decide(agent: Agent, run: Run, need: float) -> None:
    """From the gains, set each arm's VOI, Q_VOI (Eq. 2) and probability."""
    arms, total = len(agent.mean), 0.0
    for arm in range(arms):
        agent.voi[arm] = equations.voi(agent.gain[arm], need)
        agent.q_voi[arm] = agent.mean[arm] + agent.voi[arm]
    _set_log_weights(agent, run)
    for arm in range(arms):
        agent.policy[arm] = math.exp(agent.log_weight[arm]) if agent.log_weight[arm] else 1.0
        total += agent.policy[arm]
    for arm in range(arms):
        agent.policy[arm] /= total
        if run.lapse:
            agent.policy[arm] = (1.0 - run.lapse) * agent.policy[arm] + run.lapse / arms


@helper
def draw_arm(agent: Agent, u: float) -> int:
    for arm in range(len(agent.policy) - 1):
        u -= agent.policy[arm]
        if u < 0.0:
            return arm
    return len(agent.policy) - 1


@helper
def log_probability(agent: Agent, run: Run, arm: int) -> float:
    if run.lapse:
        return math.log(agent.policy[arm])
    total = 0.0
    for other in range(len(agent.log_weight)):
        total += math.exp(agent.log_weight[other])
    return float(agent.log_weight[arm] - math.log(total))  # an unlikely choice is not impossible


@helper
def boredom_of(agent: Agent) -> float:
    return math.nan if agent.last[0] == NONE else equations.boredom(agent.q_voi, agent.last[0])


@helper
def observe(agent: Agent, run: Run, arms: Arms, arm: int, reward: float) -> None:
    if run.belief == DELTA:
        agent.mean[arm] = equations.delta_update(agent.mean[arm], reward, run.learning_rate)
    else:
        agent.mean[arm], agent.variance[arm] = equations.kalman_update(
            agent.mean[arm], agent.variance[arm], reward, arms.noise[arm]
        )
    for size in range(DRIFT_SIZES):
        agent.drift_counts[arm, size] = 0
    agent.pulls[arm] += 1
    agent.last[0] = arm
