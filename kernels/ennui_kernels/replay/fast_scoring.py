"""How `fast_table` keeps its policies and gains up to date.

When a state's Q changes, `fast_gain` scores its pairs together. So it does the pairs that lead in,
one for each action. In a maze there are seldom more. Any others are then scored one at a time.
"""

import math

from ennui_kernels.compiler import helper, subroutine
from ennui_kernels.replay import fast_gain
from ennui_kernels.replay.equations import (
    backup,
    future_value,
    policy_gain,
    residual_gain,
)
from ennui_kernels.replay.fast_gain import (
    INACCURATE,
    Policy,
    fused_gains,
    is_moderate,
    only_offered,
)
from ennui_kernels.replay.fast_layout import (
    FastTable,
    Learning,
    end_of_list,
    inward,
    state_and_action,
    target_of,
    targets_of,
)
from ennui_kernels.simd import (
    Vector,
    exp_and_expm1,
    first_at_least,
    highest,
    if_less,
    join_three,
    larger,
    natural,
    rolled,
    split_in_three,
    with_lane,
)
from ennui_kernels.softmax import MODERATE

_MOST_GATHERED = 16  # gathering costs the square of the lanes, so past this pairs go one at a time


# Changing one Q


@helper
def set_q(table: FastTable, state: int, action: int, new_q: float, learning: Learning) -> None:
    """Change one Q, and everything that depends on it.

    Names that end in `_in` are of the pairs that `inward` gathers.
    """
    q = with_lane(table.q[state], action, new_q)
    old_future = table.future.flat[state]
    future = _set_future(table, state, action, new_q, learning)
    table.q[state] = q
    if len(q) > _MOST_GATHERED:
        rescore(table, state, learning, future != old_future)
        return

    q_in = inward(table, table.q, state)
    target_in = inward(table, table.reward, state) + future
    target = targets_of(table, state)
    change = backup(q, target, learning.alpha) - q
    change_in = backup(q_in, target_in, learning.alpha) - q_in
    widest = larger(larger(abs(q), abs(change_in)), abs(change))
    if not is_moderate(learning.beta * widest):
        rescore(table, state, learning, future != old_future)
        return

    # The usual case: the policy, the state's own gains and the inward ones share one exponential.
    exp, expm1 = exp_and_expm1(learning.beta * join_three(q, change, change_in))
    weight, growth, growth_in = split_in_three(exp)
    _, growth_less_1, growth_in_less_1 = split_in_three(expm1)

    policy_in = Policy(
        inward(table, table.weight, state),
        inward(table, table.rival_weight, state),
        inward(table, table.lead, state),
    )
    replayable_in = inward(table, table.replayable, state)
    policy = _set_policy(table, state, q, weight)
    if learning.by_residual:  # as in `_score`, there is none where Q would not move
        gains = if_less(0.0, abs(change), residual_gain(q, target, learning.rho), 0.0)
        gains_in = if_less(0.0, abs(change_in), residual_gain(q_in, target_in, learning.rho), 0.0)
    else:
        gains = fused_gains(change, policy, growth, growth_less_1)
        gains_in = fused_gains(change_in, policy_in, growth_in, growth_in_less_1)
    set_gains(table, state, gains)
    gains_in = only_offered(gains_in, replayable_in)
    if table.best_gain.flat[state] == INACCURATE or first_at_least(gains_in, INACCURATE) < len(q):
        rescore(table, state, learning, True)
        return

    has_more_in = False
    for lane in range(len(q)):
        pair = table.first_in[natural(len(q) * state + lane)]
        set_gain(table, pair // len(q), lane, gains_in[lane])
        has_more_in |= table.next_in[pair] != end_of_list(table)
    if has_more_in:
        _score_inward(table, state, learning, 1)


@helper
def set_q_alone(
    table: FastTable, state: int, action: int, new_q: float, learning: Learning
) -> None:
    """Change one Q and its state's future value, but no gain. V is NaN until `renew_policy`."""
    _set_future(table, state, action, new_q, learning)
    table.q[state] = with_lane(table.q[state], action, new_q)
    table.value.flat[state] = math.nan


@helper
def _set_future(
    table: FastTable, state: int, action: int, new_q: float, learning: Learning
) -> float:
    """Set and return a state's future value, given that one offered action's Q becomes `new_q`."""
    q = table.q[state]
    offered = table.offered[state]
    top_of_others = highest(with_lane(only_offered(q, offered), action, -math.inf))
    top = max(top_of_others, new_q)  # only this waits for `new_q`
    future = future_value(top, top, learning.gamma, 0.0)
    # This loop is an `if`. Written as one, LLVM would compute its body anyway, and wait for it.
    turns = 1 if learning.pessimism != 0.0 else 0
    for _ in rolled(turns):
        lowest = -highest(only_offered(0.0 - with_lane(q, action, new_q), offered))
        future = future_value(top, lowest, learning.gamma, learning.pessimism)
    table.future.flat[state] = future
    return future


@helper
def _set_policy(table: FastTable, state: int, q: Vector, weight: Vector) -> Policy:
    """Set a state's policy and its V, from its Q and their softmax weights."""
    policy, value = fast_gain.policy_and_value(q, table.offered[state], weight)
    table.weight[state] = policy.weight
    table.rival_weight[state] = policy.rival_weight
    table.lead[state] = policy.lead
    table.value.flat[state] = value
    return policy


# Computing a state again, under any settings


@subroutine
def renew_future(table: FastTable, state: int, learning: Learning) -> None:
    """Compute a state's future value again, from its Q, its actions or its VOI."""
    action = first_at_least(table.offered[state], 1.0)
    if action == len(table.actions):  # a terminal state
        table.future.flat[state] = table.voi[state]
    else:
        _set_future(table, state, action, table.q[state][action], learning)  # no Q changes


@helper
def renew_policy(table: FastTable, state: int, beta: float) -> None:
    """Compute a state's policy and V again, if it offers any action."""
    q = table.q[state]
    offered = table.offered[state]
    if highest(offered) > 0.0:
        weight, is_saturated = fast_gain.safe_weights(q, offered, beta)
        _set_policy(table, state, q, weight)
        if is_saturated:
            table.lead[state] = math.nan


@subroutine
def rescore(table: FastTable, state: int, learning: Learning, inward_too: bool) -> None:
    """Compute a state's policy and gains again, and perhaps the gains of the pairs into it."""
    renew_policy(table, state, learning.beta)
    for action in rolled(len(table.actions)):
        _score(table, len(table.actions) * state + action, learning)
    if inward_too:
        _score_inward(table, state, learning, 0)


@subroutine
def _score_inward(table: FastTable, state: int, learning: Learning, done: int) -> None:
    """Score the pairs that lead into a state, past the first `done` of each list."""
    for action in rolled(len(table.actions)):
        pair = table.first_in[len(table.actions) * state + action]
        for _ in rolled(done):
            pair = table.next_in[pair]
        while pair != end_of_list(table):
            _score(table, pair, learning)
            pair = table.next_in[pair]


@helper
def _score(table: FastTable, pair: int, learning: Learning) -> None:
    """Compute one pair's gain."""
    state, action = state_and_action(table, pair)
    q = table.q.flat[pair]
    target = target_of(table, pair)
    new_q = backup(q, target, learning.alpha)
    if table.replayable.flat[pair] == 0.0:
        gain = -math.inf
    elif new_q == q:  # or a residual too small to move Q would be replayed for ever
        gain = 0.0
    elif learning.by_residual:
        gain = residual_gain(q, target, learning.rho)
    else:
        gain = _policy_gain_of(table, pair, new_q, learning.beta)
    set_gain(table, state, action, gain)


@helper
def _policy_gain_of(table: FastTable, pair: int, new_q: float, beta: float) -> float:
    """Compute Eq. 6 for one pair: by the fused form where that is accurate, and else plainly."""
    policy = Policy(table.weight.flat[pair], table.rival_weight.flat[pair], table.lead.flat[pair])
    if policy.rival_weight == 0.0 and not math.isnan(policy.lead):  # the only action
        return 0.0
    change = new_q - table.q.flat[pair]
    if abs(beta * change) < MODERATE:
        gain = fast_gain.one_gain(change, policy, beta)
        if gain != INACCURATE:
            return gain
    state, action = state_and_action(table, pair)
    return policy_gain(only_offered(table.q[state], table.offered[state]), action, new_q, beta)


@helper
def set_gains(table: FastTable, state: int, gains: Vector) -> None:
    """Set the gains of those of a state's pairs that can be replayed, and -inf for the rest."""
    gains = only_offered(gains, table.replayable[state])
    table.gain[state] = gains
    table.best_gain.flat[state] = highest(gains)


@helper
def set_gain(table: FastTable, state: int, action: int, gain: float) -> None:
    """Set one pair's gain, by way of its state's vector."""
    set_gains(table, state, with_lane(table.gain[state], action, gain))
