"""Boredom as the value of information, among drifting tasks (Agrawal et al., 2022, Part 2)."""

import math
from typing import NamedTuple

import numpy as np

from ennui_kernels.arrays import Floats, Integers, Records, Run
from ennui_kernels.bandit.equations import gaussian_gain, lattice_gain, need, voi
from ennui_kernels.compiler import helper, kernel
from ennui_kernels.softmax import log_odds, rivals_of
from ennui_kernels.stopping import stopped
from ennui_kernels.streams import Stream, new_streams, normal, rewind, uniform

BELIEFS = ("lattice", "gaussian")
CHOICE_RULES = ("voi", "mean", "ucb")
LATTICE, BY_VOI, BY_UCB = 0, 0, 2
# Each arm then has two substreams of its own: its past, and its drifts.
CHOICES, NOISE, FIRST_ARM = range(3)


class Arms(NamedTuple):
    """Each field has a row a run, and a column an arm."""

    mean: Floats
    prior_sd: Floats
    age: Integers
    drift: Floats
    noise: Floats


class Agent(NamedTuple):
    truth: Floats
    mean: Floats
    variance: Floats
    unseen: Integers  # drifts since the last pull
    pulls: Integers
    streams: Stream
    log_factorial: Floats


class Outputs(NamedTuple):
    """The first axis is the run, and is empty in what is not recorded."""

    chosen: Integers
    reward: Floats
    boredom: Floats
    q_voi: Floats
    voi: Floats
    p_choice: Floats
    arm_value: Floats
    belief_mean: Floats
    belief_sd: Floats


def new_agent(arms: int, most_drifts: int) -> Agent:
    truth, mean, variance = np.zeros((3, arms))
    unseen, pulls = np.zeros((2, arms), np.int64)
    streams = new_streams(FIRST_ARM + 2 * arms)
    return Agent(truth, mean, variance, unseen, pulls, streams, np.zeros(most_drifts + 1))


@helper
def _unit_drift(run: Run, stream: Stream) -> float:
    if run.belief == LATTICE:
        return 1.0 if uniform(stream) < 0.5 else -1.0
    return normal(stream)


@helper
def _begin(run: Run, row: int, arms: Arms, agent: Agent) -> None:
    for substream in range(len(agent.streams)):
        rewind(agent.streams[substream], run, substream)
    for arm in range(len(agent.truth)):
        past, age, drift = (
            agent.streams[FIRST_ARM + 2 * arm],
            arms.age[row, arm],
            arms.drift[row, arm],
        )
        agent.truth[arm] = arms.mean[row, arm] + arms.prior_sd[row, arm] * normal(past)
        for _ in range(age):
            agent.truth[arm] += drift * _unit_drift(run, past)
        agent.mean[arm], agent.unseen[arm], agent.pulls[arm] = arms.mean[row, arm], age, 0
        agent.variance[arm] = arms.prior_sd[row, arm] ** 2 + age * drift**2


@helper
def _gain(run: Run, agent: Agent, arm: int, drift: float, noise: float) -> float:
    variance = agent.variance[arm]
    if variance == 0.0:
        return 0.0
    rivals = rivals_of(agent.mean, arm, run.beta)
    odds, lead = log_odds(agent.mean[arm], rivals, run.beta), agent.mean[arm] - rivals.value
    if run.belief == LATTICE:
        stride = run.alpha * drift
        return lattice_gain(odds, lead, run.beta, stride, agent.unseen[arm], agent.log_factorial)
    return gaussian_gain(
        odds, lead, run.beta, run.alpha * variance / math.sqrt(variance + noise**2)
    )


@helper
def _fill_policy(run: Run, agent: Agent, trial: int, q_voi: Floats, policy: Floats) -> None:
    arms, top, total = len(policy), -math.inf, 0.0
    for arm in range(arms):
        policy[arm] = q_voi[arm] if run.choice == BY_VOI else agent.mean[arm]
        if run.choice == BY_UCB:
            if agent.pulls[arm] == 0:
                for other in range(arms):
                    policy[other] = other == arm
                return
            policy[arm] += math.sqrt(2.0 * math.log(trial) / agent.pulls[arm])  # Eq. 3
        top = max(top, policy[arm])
    for arm in range(arms):
        policy[arm] = math.exp(run.beta * (policy[arm] - top))
        total += policy[arm]
    for arm in range(arms):
        policy[arm] /= total


@helper
def _draw_arm(policy: Floats, u: float) -> int:
    for arm in range(len(policy) - 1):
        u -= policy[arm]
        if u < 0.0:
            return arm
    return len(policy) - 1


@helper
def boredom(q_voi: Floats, last_pulled: int) -> float:
    """How much more the best other task is worth than the present one."""
    best = -math.inf
    for arm in range(len(q_voi)):
        if arm != last_pulled:
            best = max(best, q_voi[arm])
    return float(best - q_voi[last_pulled])


@helper
def _observe(agent: Agent, arm: int, reward: float, noise: float) -> None:
    """Bayes' rule: the Kalman update, which without noise is also the lattice's."""
    if noise == 0.0:
        agent.mean[arm], agent.variance[arm] = reward, 0.0
    elif agent.variance[arm] > 0.0:
        trust = agent.variance[arm] / (agent.variance[arm] + noise**2)
        agent.mean[arm] += trust * (reward - agent.mean[arm])
        agent.variance[arm] = trust * noise**2
    agent.unseen[arm], agent.pulls[arm] = 0, agent.pulls[arm] + 1


@kernel
def run_bandit(runs: Records, arms: Arms, agent: Agent, out: Outputs, stop: Integers) -> None:
    for count in range(len(agent.log_factorial)):
        agent.log_factorial[count] = math.lgamma(count + 1.0)
    for row in range(len(runs)):
        run, drift, noise = runs[row], arms.drift[row], arms.noise[row]
        _begin(run, row, arms, agent)
        future, chosen = need(run.gamma, math.inf), 0
        for trial in range(run.trials):
            if stopped(stop):
                return
            if run.finite_horizon:
                future = need(run.gamma, run.trials - trial - 1.0)
            q_voi, policy = out.q_voi[row, trial], out.p_choice[row, trial]
            for arm in range(len(drift)):
                out.voi[row, trial, arm] = voi(
                    _gain(run, agent, arm, drift[arm], noise[arm]), future
                )
                q_voi[arm] = agent.mean[arm] + out.voi[row, trial, arm]
                if len(out.arm_value):
                    out.arm_value[row, trial, arm] = agent.truth[arm]
                    out.belief_mean[row, trial, arm] = agent.mean[arm]
                    out.belief_sd[row, trial, arm] = math.sqrt(agent.variance[arm])
            out.boredom[row, trial] = boredom(q_voi, chosen) if trial else math.nan

            _fill_policy(run, agent, trial, q_voi, policy)
            u = uniform(agent.streams[CHOICES])
            chosen = run.forced_arm if run.forced_arm >= 0 else _draw_arm(policy, u)
            reward = agent.truth[chosen]
            if run.belief != LATTICE:
                reward += noise[chosen] * normal(agent.streams[NOISE])
            _observe(agent, chosen, reward, noise[chosen])
            out.chosen[row, trial], out.reward[row, trial] = chosen, reward

            for arm in range(len(drift)):
                if drift[arm]:
                    step = _unit_drift(run, agent.streams[FIRST_ARM + 2 * arm + 1])
                    agent.truth[arm] += drift[arm] * step
                    agent.variance[arm] += drift[arm] ** 2
                    agent.unseen[arm] += 1
