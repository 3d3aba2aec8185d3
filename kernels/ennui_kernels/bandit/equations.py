"""The value of information (Agrawal et al., 2022, Eq. 9 to 13).

Pulling an arm would move its mean from m to m + x, and its probability from p to p'(x). Eq. 11 is

    gain = E[(p'(x) - p) (lead + x)] = E[p'(x) (lead + x)] - p lead,

where `lead` is m less the other arms' softmax-weighted mean. The distribution of x is symmetric, so
the gain is unchanged when the log odds and the lead both change sign. The sums below take the sign
that makes p at most a half, which leaves them only a tail to add up.
"""

import math

import numpy as np

from ennui_kernels.arrays import Floats
from ennui_kernels.compiler import helper, subroutine
from ennui_kernels.simd import quad
from ennui_kernels.softmax import sigmoid

_SATURATED = 38.0  # log odds past which a sigmoid is 0 or 1 in double precision
_NEGLIGIBLE = 1e-18  # a probability
_TAIL_SDS = 9.0

# Trapezoid rules, which converge geometrically on smooth functions over the whole line.
_NORMAL_NODES = 0.4 * np.arange(-20, 21)
_NORMAL_WEIGHTS = np.exp(-(_NORMAL_NODES**2) / 2)
_NORMAL_WEIGHTS /= _NORMAL_WEIGHTS.sum()
_LOGISTIC_NODES = 0.7 * np.arange(-36, 37)
_LOGISTIC_WEIGHTS = 1 / np.cosh(_LOGISTIC_NODES / 2) ** 2
_LOGISTIC_WEIGHTS /= _LOGISTIC_WEIGHTS.sum()
_SHARP = 2.0  # beta × SD from which the normal is the smoother of the two


@helper
def voi(gain: float, need: float) -> float:
    """Eq. 9."""
    return gain * need


@helper
def need(gamma: float, trials_left: float) -> float:
    """Eq. 12: the discounted trials after this one. `trials_left` may be infinite."""
    return (
        trials_left if gamma == 1.0 else float(gamma * (1.0 - gamma**trials_left) / (1.0 - gamma))
    )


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
        ways = log_factorial[drifts] - log_factorial[ups] - log_factorial[drifts - ups]
        chance = math.exp(ways - drifts * math.log(2.0))
        while ups <= drifts and (chance > _NEGLIGIBLE or 2 * ups < drifts):
            x = (2 * ups - drifts) * stride
            if (
                odds + beta * x > _SATURATED
            ):  # p' is 1 from here on, and Σ chance x has a closed form
                total += lead * _upper_tail(ups, drifts, chance) + stride * ups * chance
                break
            total += chance * (lead + x) * sigmoid(odds + beta * x)
            chance *= (drifts - ups) / (ups + 1)
            ups += 1
    return total - sigmoid(odds) * lead


@subroutine
def gaussian_gain(odds: float, lead: float, beta: float, sd: float) -> float:
    """Eq. 11, where x is normal."""
    sharpness = beta * sd
    if sharpness == 0.0:
        return 0.0
    if odds > 0.0:
        odds, lead = -odds, -lead
    p, total = sigmoid(odds), 0.0
    if sharpness < _SHARP:
        for node in range(len(_NORMAL_NODES)):
            z = _NORMAL_NODES[node]
            total += _NORMAL_WEIGHTS[node] * (sigmoid(odds + sharpness * z) - p) * (lead + sd * z)
        return total
    # A softmax is a hard choice at a logistic threshold, and past each threshold the normal
    # integral has a closed form.
    for node in range(len(_LOGISTIC_NODES)):
        z = (_LOGISTIC_NODES[node] - odds) / sharpness
        density, tail = (
            math.exp(-z * z / 2) / math.sqrt(2 * math.pi),
            math.erfc(z / math.sqrt(2)) / 2,
        )
        total += _LOGISTIC_WEIGHTS[node] * (sd * density + lead * tail)
    return total - p * lead
