"""Eq. 6 for a vector of pairs at once, as `fast_scoring` computes it.

Let an action have the weight w = exp(β q), let its rivals' weights sum to o, and let a backup move
q by d, which multiplies w by g = exp(β d). Its probability moves by

    w g / (w g + o) - w / (w + o) = w o (g - 1) / ((w + o) (w g + o)).

With lead = Σ over the rivals b of w[b] (q - q[b]), the new q exceeds their value by d + lead / o.
The gain is the product of the two:

    w (g - 1) (o d + lead) / ((w + o) (w g + o)).

w, o and lead change only with the state's own Q, so they are kept.

A fixed bout ranks gains however small they are, so each needs a small relative error. The plain
equation therefore takes over in three cases: where β d is too large to exponentiate, where o d and
lead cancel, and in a *saturated* state, in which some action's weight is near underflow.
"""

import math
from typing import NamedTuple

from ennui_kernels.compiler import helper
from ennui_kernels.simd import (
    Vector,
    exp_and_expm1,
    first_at_least,
    fma,
    highest,
    if_less,
    larger,
    quad,
    smaller,
    sums_of_lanes,
)
from ennui_kernels.softmax import MODERATE

INACCURATE = math.inf
"""Stands in place of a gain that the plain equation must compute."""

_LOWEST_LOG_WEIGHT = -400.0  # below this, a state is saturated
_CANCELLATION = 1e-6  # where o d + lead is a smaller share of lead, under ten digits are left


class Policy(NamedTuple):
    """w, o and lead of the derivation above, of one pair or with a pair in each lane."""

    weight: Vector
    rival_weight: Vector
    lead: Vector  # NaN in a saturated state


@helper
def is_moderate(logs: Vector) -> bool:
    """Tell whether every lane can be exponentiated with no loss."""
    return first_at_least(abs(logs), MODERATE) == len(logs)


@helper
def only_offered(values: Vector, offered: Vector) -> Vector:
    """Put -inf in place of each action that is not offered. `offered` is 1 or 0."""
    return if_less(0.0, offered, values, -math.inf)


@helper
def safe_weights(q: Vector, offered: Vector, beta: float) -> tuple[Vector, bool]:
    """Compute a state's softmax weights at any β Q, and tell whether the state is saturated.

    The weights that saturate it are given as 0. That serves for the policy and V, but not for gain.
    """
    log_weight = beta * q * offered
    if not is_moderate(log_weight):
        log_weight = beta * ((q - highest(only_offered(q, offered))) * offered)
    weight, _ = exp_and_expm1(larger(log_weight, _LOWEST_LOG_WEIGHT))
    is_saturated = highest(0.0 - log_weight) > -_LOWEST_LOG_WEIGHT
    return if_less(log_weight, _LOWEST_LOG_WEIGHT, 0.0, weight), is_saturated


@helper
def policy_and_value(q: Vector, offered: Vector, weight: Vector) -> tuple[Policy, float]:
    """Find a state's policy and its V, from its Q and their softmax weights."""
    weight = if_less(0.0, offered, weight, 0.0)
    top = highest(only_offered(q, offered))
    rival_weight, total_weight = sums_of_lanes(weight)
    rival_shortfall, total_shortfall = sums_of_lanes(weight * (q - top))
    lead = rival_weight * (q - top) - rival_shortfall
    return Policy(weight, rival_weight, lead), top + total_shortfall[0] / total_weight[0]


@helper
def fused_gains(d: Vector, policy: Policy, g: Vector, g_less_1: Vector) -> Vector:
    """Compute Eq. 6 in each lane, in the symbols of the derivation above, or give `INACCURATE`."""
    w, o, lead = policy
    new_lead = fma(o, d, lead)
    gains = w * g_less_1 * new_lead / ((w + o) * fma(w, g, o))
    gains = smaller(gains, INACCURATE)  # this replaces the NaN of a saturated state
    return if_less(abs(new_lead), _CANCELLATION * abs(lead), INACCURATE, gains)


@helper
def one_gain(d: float, policy: Policy, beta: float) -> float:
    """Compute Eq. 6 for one pair, to the very bits that it would have among others."""
    change = quad(d, d, d, d)
    growth, growth_less_1 = exp_and_expm1(beta * change)
    return float(fused_gains(change, policy, growth, growth_less_1)[0])
