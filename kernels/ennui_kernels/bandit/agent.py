"""The agent, who values what it could learn. It knows no world, output or data."""

import math
from typing import NamedTuple

import numpy as np

from ennui_kernels.arrays import Floats, Integers, Run
from ennui_kernels.bandit import equations
from ennui_kernels.bandit.rules import BY_UCB, DELTA, LATTICE, choice_value, is_variant, learn
from ennui_kernels.bandit.task import NO_ARM, Arms
from ennui_kernels.compiler import helper, interface
from ennui_kernels.rules import is_replaced
from ennui_kernels.softmax import lead_over, log_odds, rivals_of

DRIFT_SIZES = 3
"""How many sizes of drift a belief on the lattice can tell apart."""


class Agent(NamedTuple):
    """The state of one run's agent. Unless a comment says otherwise, an array is by arm."""

    # What it believes and remembers
    mean: Floats
    variance: Floats
    pulls: Integers
    last_pulled: Integers  # one entry, NO_ARM at first
    # What a belief on the lattice is made of: the drifts since the arm's last pull, by arm and
    # size, and the variance that the pull left, which is 0 unless a variant's `learn` leaves some.
    drift_sizes: Floats
    drift_counts: Integers
    variance_left: Floats
    log_factorial: Floats  # by number of drifts
    # What it made of its latest decision
    voi: Floats
    q_voi: Floats
    choice_value: Floats  # kept only if a variant replaces that rule
    log_weight: Floats  # in the softmax; the highest is 0
    policy: Floats


def new_agent(arm_count: int, most_drifts: int) -> Agent:
    """Allocate an agent, who serves one run after another once `tabulate_factorials` is called.

    `most_drifts` is the most that an arm on the lattice can drift unseen.
    """
    return Agent(
        mean=np.zeros(arm_count),
        variance=np.zeros(arm_count),
        pulls=np.zeros(arm_count, np.int64),
        last_pulled=np.zeros(1, np.int64),
        drift_sizes=np.zeros((arm_count, DRIFT_SIZES)),
        drift_counts=np.zeros((arm_count, DRIFT_SIZES), np.int64),
        variance_left=np.zeros(arm_count),
        log_factorial=np.zeros(most_drifts + 1),
        voi=np.zeros(arm_count),
        q_voi=np.zeros(arm_count),
        choice_value=np.zeros(arm_count),
        log_weight=np.zeros(arm_count),
        policy=np.zeros(arm_count),
    )


@helper
def tabulate_factorials(agent: Agent) -> None:
    """Fill the table from which the lattice's binomial chances are found."""
    for count in range(len(agent.log_factorial)):
        agent.log_factorial[count] = math.lgamma(count + 1.0)


# Beliefs


@helper
def _expect_drifts(agent: Agent, run: Run, arms: Arms, arm: int, count: int) -> None:
    """Allow in one arm's belief for so many unseen drifts."""
    drift = arms.drift[arm]
    persistence = arms.persistence[arm]
    if persistence != 1.0:
        agent.mean[arm] = equations.decayed(agent.mean[arm], arms.mean[arm], persistence**count)
    if run.belief != DELTA:
        variance = agent.variance[arm]
        agent.variance[arm] = equations.drifted_variance(variance, drift, persistence, count)
    if run.belief == LATTICE and drift != 0.0:
        # Count them with those of the same size, or else in the first free slot.
        slot = 0
        while agent.drift_counts[arm, slot] != 0 and agent.drift_sizes[arm, slot] != drift:
            slot += 1
        agent.drift_sizes[arm, slot] = drift
        agent.drift_counts[arm, slot] += count


@helper
def _forget_drifts(agent: Agent, run: Run, arm: int) -> None:
    """Count an arm's drifts anew, on top of the variance that its belief has now."""
    for slot in range(DRIFT_SIZES):
        agent.drift_counts[arm, slot] = 0
    if is_replaced(learn, run):
        agent.variance_left[arm] = agent.variance[arm]


@helper
def let_time_pass(agent: Agent, run: Run, arms: Arms, trials: int) -> None:
    """Allow in every belief for the drifts of so many trials."""
    for arm in range(len(agent.mean)):
        _expect_drifts(agent, run, arms, arm, trials)


@helper
def reset_beliefs(agent: Agent, run: Run, arms: Arms) -> None:
    """Forget every pull, and believe only what the arms' parameters say."""
    agent.last_pulled[0] = NO_ARM
    for arm in range(len(agent.mean)):
        agent.pulls[arm] = 0
        agent.mean[arm] = arms.mean[arm]
        agent.variance[arm] = 0.0 if run.belief == DELTA else arms.prior_sd[arm] ** 2
        _forget_drifts(agent, run, arm)
        _expect_drifts(agent, run, arms, arm, arms.age[arm])


@helper
def update_beliefs(agent: Agent, run: Run, arms: Arms, arm: int, reward: float) -> None:
    """Learn from a trial's reward, and allow for the drift after it. NO_ARM is a missed trial."""
    if arm != NO_ARM:
        mean, variance = learn(run, agent.mean[arm], agent.variance[arm], reward, arms.noise[arm])
        if is_replaced(learn, run) and (math.isnan(mean) or math.isnan(variance) or variance < 0.0):
            raise ValueError("the rule learn returned NaN or a negative variance")
        agent.mean[arm] = mean
        agent.variance[arm] = variance
        _forget_drifts(agent, run, arm)
        agent.pulls[arm] += 1
        agent.last_pulled[0] = arm
    let_time_pass(agent, run, arms, 1)


# The value of information


@helper
def need_of(run: Run, trials_left: int) -> float:
    """Find the need (Eq. 12). The trials that are left count only with a finite horizon."""
    horizon = float(trials_left) if run.finite_horizon else math.inf
    return equations.need(run.gamma, horizon)


@helper
def odds_and_lead(means: Floats, arm: int, beta: float) -> tuple[float, float]:
    """Find an arm's log odds under softmax(β m), and its lead over the other arms' mean."""
    rivals = rivals_of(means, arm, beta)
    return log_odds(means[arm], rivals, beta), lead_over(means[arm], rivals)


@helper
def strides_of(agent: Agent, run: Run, arm: int) -> tuple[float, float, float]:
    """Find how far a drift of each size would move an arm's mean, once a pull had shown it."""
    sizes = agent.drift_sizes
    return run.alpha * sizes[arm, 0], run.alpha * sizes[arm, 1], run.alpha * sizes[arm, 2]


@helper
def gain_of(agent: Agent, run: Run, arms: Arms, arm: int) -> float:
    """Find the gain (Eq. 11) from pulling an arm."""
    if agent.variance[arm] == 0.0:
        return 0.0
    odds, lead = odds_and_lead(agent.mean, arm, run.beta)
    if run.belief == LATTICE:
        strides = strides_of(agent, run, arm)
        drifts = agent.drift_counts[arm]
        sd = equations.move_sd(agent.variance_left[arm], 0.0, run.alpha)
        return equations.lattice_gain(
            odds, lead, run.beta, strides, drifts, sd, agent.log_factorial
        )
    sd = equations.move_sd(agent.variance[arm], arms.noise[arm], run.alpha)
    return equations.gaussian_gain(odds, lead, run.beta, sd)


@helper
def set_voi(agent: Agent, arm: int, gain: float, need: float) -> None:
    """Set an arm's VOI (Eq. 9) and Q_VOI (Eq. 2)."""
    voi = equations.voi(gain, need)
    agent.voi[arm] = voi
    agent.q_voi[arm] = equations.q_voi(agent.mean[arm], voi)


@interface
def set_all_voi(agent: Agent, run: Run, arms: Arms, need: float) -> None:
    """Set every arm's VOI and Q_VOI."""
    for arm in range(len(agent.mean)):
        set_voi(agent, arm, gain_of(agent, run, arms, arm), need)


# The policy


@helper
def _first_untried(agent: Agent) -> int:
    """Find the first arm that has never been pulled, or NO_ARM."""
    for arm in range(len(agent.pulls)):
        if agent.pulls[arm] == 0:
            return arm
    return NO_ARM


@helper
def _set_log_weights(agent: Agent, run: Run) -> None:
    """Set each arm's log weight: β times its choice value, plus any stickiness.

    The highest is made 0, so that no weight overflows.
    """
    arm_count = len(agent.mean)
    trials = 0
    if run.choice == BY_UCB:
        untried = _first_untried(agent)
        if untried != NO_ARM:  # its bonus is infinite
            for arm in range(arm_count):
                agent.log_weight[arm] = 0.0 if arm == untried else -math.inf
            return
        for arm in range(arm_count):
            trials += agent.pulls[arm]

    best = -math.inf
    for arm in range(arm_count):
        value = choice_value(run, agent.mean[arm], math.sqrt(agent.variance[arm]), agent.voi[arm])
        if is_replaced(choice_value, run):
            agent.choice_value[arm] = value
        if run.choice == BY_UCB:
            value += run.bonus * equations.ucb_bonus(trials, agent.pulls[arm])
        agent.log_weight[arm] = value
        best = max(best, value)
    for arm in range(arm_count):
        agent.log_weight[arm] = run.beta * (agent.log_weight[arm] - best)

    if run.stickiness != 0.0 and agent.last_pulled[0] != NO_ARM:
        agent.log_weight[agent.last_pulled[0]] += run.stickiness
        highest = -math.inf
        for arm in range(arm_count):
            highest = max(highest, agent.log_weight[arm])
        for arm in range(arm_count):
            agent.log_weight[arm] -= highest


@helper
def set_policy(agent: Agent, run: Run) -> None:
    """Set each arm's probability: the softmax over choice values, with stickiness and lapses."""
    _set_log_weights(agent, run)
    arm_count = len(agent.mean)
    total = 0.0
    for arm in range(arm_count):
        log_weight = agent.log_weight[arm]
        weight = 1.0 if log_weight == 0.0 else math.exp(log_weight)  # the best arm needs no call
        agent.policy[arm] = weight
        total += weight
    for arm in range(arm_count):
        agent.policy[arm] /= total
        if run.lapse != 0.0:
            agent.policy[arm] = equations.with_lapse(agent.policy[arm], run.lapse, arm_count)


@helper
def boredom_of(agent: Agent, run: Run, last_pulled: int) -> float:
    """Find the boredom of the latest decision: by Q_VOI, or by a variant's own `choice_value`."""
    values = agent.choice_value if is_replaced(choice_value, run) else agent.q_voi
    return equations.boredom(values, last_pulled)


@helper
def check_policy(agent: Agent, run: Run) -> None:
    """Fail the run if a variant's rules have left the arms without probabilities."""
    if is_variant(run) and math.isnan(agent.policy[0]):
        raise ValueError("a rule returned NaN or infinity, so the arms have no probabilities")


@helper
def choose(agent: Agent, draw: float) -> int:
    """Choose an arm by the policy, given a uniform draw from [0, 1)."""
    last_arm = len(agent.policy) - 1
    for arm in range(last_arm):
        draw -= agent.policy[arm]
        if draw < 0.0:
            return arm
    return last_arm


@helper
def log_probability(agent: Agent, run: Run, arm: int) -> float:
    """Find the logarithm of an arm's probability in the latest decision."""
    if run.lapse != 0.0:
        return math.log(agent.policy[arm])
    # The probability itself may have underflowed, and an unlikely choice is not impossible.
    total = 0.0
    for other in range(len(agent.log_weight)):
        total += math.exp(agent.log_weight[other])
    return float(agent.log_weight[arm] - math.log(total))
