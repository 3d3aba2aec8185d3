"""The equations of Agrawal et al. (2022), Parts 1 and 3, under the paper's numbers.

Those marked @rule are the ones that a variant may replace. By default, tuned forms stand in for
those three, so if you edit one here, run with `tuned = false`.
"""

import math

from ennui_kernels.arrays import Floats, Records, Run
from ennui_kernels.compiler import helper, subroutine
from ennui_kernels.rules import Rule, is_replaced, rule
from ennui_kernels.simd import Vector, Vectors
from ennui_kernels.softmax import lead_over, probability_shift, rivals_of, softmax_weight

GAINS = ("policy", "residual")
POLICY = GAINS.index("policy")  # Eq. 6
RESIDUAL = GAINS.index("residual")  # Eq. 14


@rule
def target(run: Run, reward: float, next_q: Floats) -> float:
    """Compute what a backup moves Q toward: r + γ max Q(s'), in Eq. 1.

    `next_q` holds the Q of the actions that the next state offers. At an episode's end it is empty,
    and `reward` includes the terminal state's VOI.
    """
    if len(next_q) == 0:
        return reward
    return reward + future_value(max(next_q), min(next_q), run.gamma, run.pessimism)


@helper
def future_value(highest_q: float, lowest_q: float, gamma: float, pessimism: float) -> float:
    """Compute Eq. 1's γ max Q(s'). A pessimist mixes in the lowest Q (Zorowitz et al., 2020)."""
    if pessimism == 0.0:
        return gamma * highest_q
    return gamma * ((1.0 - pessimism) * highest_q + pessimism * lowest_q)


@helper
def backup(q: Vector, target: Vector, alpha: float) -> Vector:
    """Move Q toward its target (Eq. 1). It takes numbers, or vectors of them."""
    return q + alpha * (target - q)


@rule
def gain(run: Run, q: Floats, action: int, new_q: float) -> float:
    """Compute what the policy of a state would earn by moving `q[action]` to `new_q` (Eq. 6).

    `q` holds the Q of the actions that the state offers.
    """
    if len(q) == 1:  # the policy cannot change
        return 0.0
    return policy_gain(q, action, new_q, run.beta)


@subroutine
def policy_gain(q: Vector, action: int, new_q: float, beta: float) -> float:
    """Compute Eq. 6, Σ_a (π_new(a) - π_old(a)) Q_new(a), for a state with several actions.

    What one action gains in probability its rivals lose, in proportion, so the sum is a product.
    """
    rivals = rivals_of(q, action, beta)
    weight = softmax_weight(q[action], rivals.level, beta)
    return probability_shift(q[action], weight, new_q, rivals, beta) * lead_over(new_q, rivals)


@helper
def need(successor: Vectors, position: int, state: int) -> float:
    """Give the discounted visits to `state` that are expected from `position` (Eq. 7)."""
    return float(successor[position].flat[state])


@rule
def evb_c(run: Run, gain: float, need: float, value: float) -> float:
    """Compute the value of replaying one pair, less the cost of the delay (Eq. 8).

    `value` is V of the state where the agent stands.
    """
    discount: float = run.gamma**run.tau
    return discount * gain * need - (1.0 - discount) * value


@helper
def residual_gain(q: Vector, target: Vector, rho: float) -> Vector:
    """Compute gain as the size of the Bellman residual (Eq. 14), for numbers or vectors."""
    return rho * abs(target - q)


@helper
def voi(voi_max: float, hazard: float, episodes_unseen: int) -> float:
    """Compute the value of information of a terminal state, which grows back unseen (Eq. 15)."""
    return voi_max * -math.expm1(-hazard * episodes_unseen)


RULES: dict[str, Rule] = {"target": target, "gain": gain, "evb_c": evb_c}


def replaced_rules(runs: Records) -> set[str]:
    """Name the rules that these runs' model replaces."""
    return {name for name, default in RULES.items() if is_replaced(default, runs)}
