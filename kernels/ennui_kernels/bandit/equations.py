"""The equations of Agrawal et al. (2022), Part 2, and of its rivals.

Pulling an arm would move its mean from m to m + x, and its probability from p to p'(x). Eq. 11 is

    gain = E[(p'(x) - p) (lead + x)] = E[p'(x) (lead + x)] - p lead,

where `lead` is m less the other arms' softmax-weighted mean. The distribution of x is symmetric, so
the gain is unchanged when the log odds and the lead both change sign. The sums below take the sign
that makes p at most a half, which leaves them only a tail to add up.
"""

import math

import numpy as np

from ennui_kernels.arrays import Floats, Integers
from ennui_kernels.compiler import helper, subroutine
from ennui_kernels.simd import Vector, quad
from ennui_kernels.softmax import sigmoid

_SATURATED = 38.0  # log odds past which a sigmoid is 0 or 1 in double precision
_NEGLIGIBLE = 1e-18  # a probability
_TAIL_SDS = 9.0

# Trapezoid rules, which converge geometrically on smooth functions over the whole line.
NORMAL_STEP, LOGISTIC_STEP = 0.4, 0.7
NORMAL_NODES = NORMAL_STEP * np.arange(-20, 21)
NORMAL_WEIGHTS = np.exp(-(NORMAL_NODES**2) / 2)
NORMAL_WEIGHTS /= NORMAL_WEIGHTS.sum()
LOGISTIC_NODES = LOGISTIC_STEP * np.arange(-36, 37)
LOGISTIC_WEIGHTS = 1 / np.cosh(LOGISTIC_NODES / 2) ** 2
LOGISTIC_WEIGHTS /= LOGISTIC_WEIGHTS.sum()
SHARP = 2.0  # beta × SD from which the normal is the smoother of the two


@helper
def ucb_bonus(trials: int, pulls: int) -> float:
    """Eq. 3, after so many trials, for an arm with so many pulls."""
    return math.sqrt(2.0 * math.log(trials) / pulls)


@helper
def voi(gain: Vector, need: Vector) -> Vector:
    """Eq. 9."""
    return gain * need


@helper
def boredom(q_voi: Floats, last_pulled: int) -> float:
    """How much more the best other task is worth than the present one."""
    best = -math.inf
    for arm in range(len(q_voi)):
        if arm != last_pulled:
            best = max(best, q_voi[arm])
    return float(best - q_voi[last_pulled])


@helper
def kalman_update(mean: float, variance: float, reward: float, noise: float) -> tuple[float, float]:
    """Bayes' rule for a normal belief. Without noise it is also the lattice's."""
    if noise == 0.0:
        return reward, 0.0
    trust = variance / (variance + noise**2)
    return mean + trust * (reward - mean), trust * noise**2


@helper
def update_sd(variance: float, noise: float, alpha: float) -> float:
    """The SD of x, the move that a pull would make in a normal belief's mean."""
    return alpha * variance / math.sqrt(variance + noise**2) if variance else 0.0


@helper
def delta_update(mean: float, reward: float, learning_rate: float) -> float:
    return mean + learning_rate * (reward - mean)


@helper
def decayed(value: float, centre: float, persistence: float) -> float:
    return value if persistence == 1.0 else centre + persistence * (value - centre)


@helper
def drifted_variance(variance: float, drift: float, persistence: float, drifts: int) -> float:
    if persistence == 1.0:
        return variance + drifts * drift**2
    kept = persistence ** (2 * drifts)
    return kept * variance + drift**2 * (1.0 - kept) / (1.0 - persistence**2)


@helper
def need(gamma: float, trials_left: float) -> float:
    """Eq. 12: the discounted trials after this one. `trials_left` may be infinite."""
    if gamma == 1.0:
        return trials_left
    return float(gamma * (1.0 - gamma**trials_left) / (1.0 - gamma))


@helper
def _binomial_chance(ups: int, drifts: int, log_factorial: Floats) -> float:
    ways = log_factorial[drifts] - log_factorial[ups] - log_factorial[drifts - ups]
    return math.exp(ways - drifts * math.log(2.0))


@helper
def _upper_tail(ups: int, drifts: int, chance: float) -> float:
    """The chance of at least `ups` strides up, given that of exactly so many. Four terms a turn."""
    up = ups + quad(1.0, 2.0, 3.0, 4.0)
    down = drifts + 1.0 - up
    ratio = down / up
    terms = total = chance * quad(
        1.0, ratio[0], ratio[0] * ratio[1], ratio[0] * ratio[1] * ratio[2]
    )
    while terms[0] > _NEGLIGIBLE or up[0] < down[0]:
        fewer = down * (down - 1.0) * ((down - 2.0) * (down - 3.0))
        terms = terms * (fewer / (up * (up + 1.0) * ((up + 2.0) * (up + 3.0))))
        total, up, down = total + terms, up + 4.0, down - 4.0
    return float(total[0] + total[1] + total[2] + total[3])


@subroutine
def lattice_gain(
    odds: float, lead: float, beta: float, stride: float, drifts: int, log_factorial: Floats
) -> float:
    """Eq. 11, where x is the sum of `drifts` strides, each up or down with equal chance."""
    if drifts == 0 or beta * stride == 0.0:
        return 0.0
    if odds > 0.0:
        odds, lead = -odds, -lead
    first_that_counts = max((-_SATURATED - odds) / (beta * stride), -_TAIL_SDS * math.sqrt(drifts))
    ups = max(0, math.ceil((drifts + min(first_that_counts, drifts + 1.0)) / 2))
    total = 0.0
    if ups <= drifts:
        chance = _binomial_chance(ups, drifts, log_factorial)
        while ups <= drifts and (chance > _NEGLIGIBLE or 2 * ups < drifts):
            x = (2 * ups - drifts) * stride
            if odds + beta * x > _SATURATED:  # p' is 1 from here on: Σ chance x has a closed form
                total += lead * _upper_tail(ups, drifts, chance) + stride * ups * chance
                break
            total += chance * (lead + x) * sigmoid(odds + beta * x)
            chance *= (drifts - ups) / (ups + 1)
            ups += 1
    return total - sigmoid(odds) * lead


@subroutine
def mixed_lattice_gain(
    odds: float,
    lead: float,
    beta: float,
    strides: tuple[float, float, float],
    drifts: Integers,
    log_factorial: Floats,
) -> float:
    """Eq. 11, where x sums strides of three sizes: `lattice_gain` at each sum of the last two."""
    total = 0.0
    for second in range(drifts[1] + 1):
        second_chance = _binomial_chance(second, drifts[1], log_factorial)
        for third in range(drifts[2] + 1 if second_chance > _NEGLIGIBLE else 0):
            chance = second_chance * _binomial_chance(third, drifts[2], log_factorial)
            if chance > _NEGLIGIBLE:
                x = (2 * second - drifts[1]) * strides[1] + (2 * third - drifts[2]) * strides[2]
                moved = odds + beta * x
                further = lattice_gain(moved, lead + x, beta, strides[0], drifts[0], log_factorial)
                total += chance * (further + (sigmoid(moved) - sigmoid(odds)) * (lead + x))
    return total


@subroutine
def gaussian_gain(odds: float, lead: float, beta: float, sd: float) -> float:
    """Eq. 11, where x is normal."""
    sharpness = beta * sd
    if sharpness == 0.0:
        return 0.0
    if odds > 0.0:
        odds, lead = -odds, -lead
    p, total = sigmoid(odds), 0.0
    if sharpness < SHARP:
        for node in range(len(NORMAL_NODES)):
            z = NORMAL_NODES[node]
            total += NORMAL_WEIGHTS[node] * (sigmoid(odds + sharpness * z) - p) * (lead + sd * z)
        return total
    # A softmax is a hard choice at a logistic threshold, and past each threshold the normal
    # integral has a closed form.
    for node in range(len(LOGISTIC_NODES)):
        z = (LOGISTIC_NODES[node] - odds) / sharpness
        density = math.exp(-z * z / 2) / math.sqrt(2 * math.pi)
        tail = math.erfc(z / math.sqrt(2)) / 2
        total += LOGISTIC_WEIGHTS[node] * (sd * density + lead * tail)
    return total - p * lead
