"""The equations of Agrawal et al. (2022), Part 2, and of its rivals.

Pulling an arm would move its mean from m to m + x, and its probability under softmax(β m) from p to
p'(x). The other arms keep their odds among themselves, so Eq. 11 comes down to

    gain = E[(p'(x) - p) (lead + x)],    p'(x) = sigmoid(odds + β x),

where `odds` is the logarithm of p / (1 - p), and `lead` is m less the other arms' softmax-weighted
mean. The distribution of x is symmetric, so the gain is unchanged when `odds` and `lead` both
change sign.

`voi`, `q_voi`, `with_lapse`, `noisy_update`, `delta_update` and `shrunk` also serve vectors, and so
must keep to plain arithmetic.
"""

import math

import numpy as np

from ennui_kernels.arrays import Floats, Integers
from ennui_kernels.compiler import helper, subroutine
from ennui_kernels.softmax import sigmoid

NEGLIGIBLE = 1e-18
"""A probability that a sum may leave out."""
TAIL_SDS = 9.0
"""A binomial's chance of ending farther from its mean than so many SDs is negligible."""

# The nodes and weights of two trapezoid rules, for a normal variable and for a logistic one. Over
# the whole line such a rule converges geometrically, if what it integrates is smooth.
NORMAL_STEP = 0.4
NORMAL_NODES = NORMAL_STEP * np.arange(-20, 21)
NORMAL_WEIGHTS = np.exp(-(NORMAL_NODES**2) / 2)
NORMAL_WEIGHTS /= NORMAL_WEIGHTS.sum()
LOGISTIC_STEP = 0.7
LOGISTIC_NODES = LOGISTIC_STEP * np.arange(-36, 37)
LOGISTIC_WEIGHTS = 1 / np.cosh(LOGISTIC_NODES / 2) ** 2
LOGISTIC_WEIGHTS /= LOGISTIC_WEIGHTS.sum()
SHARP = 2.0
"""From this β × SD on, the softmax is too sharp for the normal's nodes."""


# Values and choices


@helper
def q_voi(mean: float, voi: float) -> float:
    """Add to an arm's expected reward the value of what it would teach (Eq. 2)."""
    return mean + voi


@helper
def ucb_bonus(trials: int, pulls: int) -> float:
    """Compute the upper confidence bound's bonus (Eq. 3), for an arm pulled `pulls` times."""
    return math.sqrt(2.0 * math.log(trials) / pulls)


@helper
def voi(gain: float, need: float) -> float:
    """Compute the value of information (Eq. 9)."""
    return gain * need


@helper
def need(gamma: float, trials_left: float) -> float:
    """Count the trials after this one, discounted (Eq. 12). `trials_left` may be infinite."""
    if gamma == 1.0:
        return trials_left
    if trials_left == math.inf:
        return gamma / (1.0 - gamma)
    return float(gamma * (1.0 - gamma**trials_left) / (1.0 - gamma))


@helper
def with_lapse(probability: float, lapse: float, arm_count: int) -> float:
    """Mix an arm's probability with that of a choice at random."""
    return (1.0 - lapse) * probability + lapse / arm_count


@helper
def boredom(values: Floats, last_pulled: int) -> float:
    """Find how much more the best other task is worth than the present one."""
    best = -math.inf
    for arm in range(len(values)):
        if arm != last_pulled:
            best = max(best, values[arm])
    return float(best - values[last_pulled])


# Beliefs


@helper
def kalman_update(mean: float, variance: float, reward: float, noise: float) -> tuple[float, float]:
    """Apply Bayes' rule to a normal belief, and return its new mean and variance.

    Without noise the reward shows the value exactly, so this serves the lattice too.
    """
    if noise == 0.0:
        return reward, 0.0
    return noisy_update(mean, variance, reward, noise)


@helper
def noisy_update(mean: float, variance: float, reward: float, noise: float) -> tuple[float, float]:
    """Do as `kalman_update`, where there is noise."""
    noise_variance = noise * noise
    trust = variance / (variance + noise_variance)  # the Kalman gain
    return mean + trust * (reward - mean), trust * noise_variance


@helper
def delta_update(mean: float, reward: float, learning_rate: float) -> float:
    """Move a mean a fixed share of the way toward a reward."""
    return mean + learning_rate * (reward - mean)


@helper
def decayed(value: float, centre: float, persistence: float) -> float:
    """Shrink a value's distance from `centre` to the share `persistence` of itself."""
    if persistence == 1.0:
        return value  # to the bit
    return shrunk(value, centre, persistence)


@helper
def shrunk(value: float, centre: float, persistence: float) -> float:
    """Do as `decayed`, where `persistence` is under 1."""
    return centre + persistence * (value - centre)


@helper
def drifted_variance(variance: float, drift: float, persistence: float, drifts: int) -> float:
    """Find a belief's variance after so many unseen drifts, each of SD `drift`."""
    if persistence == 1.0:
        return variance + drifts * drift**2
    kept = persistence ** (2 * drifts)
    return kept * variance + drift**2 * (1.0 - kept) / (1.0 - persistence**2)


# Gain


@helper
def move_sd(variance: float, noise: float, alpha: float) -> float:
    """Find the SD of x, the move that a pull would make in a normal belief's mean."""
    if variance == 0.0:
        return 0.0
    return alpha * variance / math.sqrt(variance + noise**2)


@helper
def improvement(odds: float, lead: float, beta: float, x: float) -> float:
    """Find what the change of policy is worth if the mean moves by x: the bracket of Eq. 11."""
    return (sigmoid(odds + beta * x) - sigmoid(odds)) * (lead + x)


@subroutine
def gaussian_gain(odds: float, lead: float, beta: float, sd: float) -> float:
    """Compute the gain (Eq. 11) where x is normal, with this SD."""
    sharpness = beta * sd
    if sharpness == 0.0:
        return 0.0
    if odds > 0.0:  # a probability near 0 has more digits than one near 1
        odds = -odds
        lead = -lead
    total = 0.0
    if sharpness < SHARP:
        for node in range(len(NORMAL_NODES)):
            total += NORMAL_WEIGHTS[node] * improvement(odds, lead, beta, sd * NORMAL_NODES[node])
        return total

    # The gain is also E[p'(x) (lead + x)] - p lead. A softmax is a hard choice at a threshold that
    # has a logistic distribution, and past each threshold the normal integral has a closed form.
    for node in range(len(LOGISTIC_NODES)):
        z = (LOGISTIC_NODES[node] - odds) / sharpness
        density = math.exp(-z * z / 2) / math.sqrt(2 * math.pi)
        tail = math.erfc(z / math.sqrt(2)) / 2
        total += LOGISTIC_WEIGHTS[node] * (sd * density + lead * tail)
    return total - sigmoid(odds) * lead


@helper
def binomial_chance(ups: int, drifts: int, log_factorial: Floats) -> float:
    """Find the chance that exactly `ups` of so many drifts go up."""
    log_ways = log_factorial[drifts] - log_factorial[ups] - log_factorial[drifts - ups]
    return math.exp(log_ways - drifts * math.log(2.0))


@helper
def _likely_ups(drifts: int) -> range:
    """List the numbers of drifts up whose chance is not negligible."""
    sd = math.sqrt(drifts) / 2
    fewest = max(0, int(drifts / 2 - TAIL_SDS * sd))
    return range(fewest, drifts - fewest + 1)


@subroutine
def lattice_gain(
    odds: float,
    lead: float,
    beta: float,
    strides: tuple[float, float, float],
    drifts: Integers,
    sd: float,
    log_factorial: Floats,
) -> float:
    """Compute the gain (Eq. 11) where x is a sum of strides, each up or down with equal chance.

    There are `drifts[i]` strides of the size `strides[i]`. Only phases bring more than one size.
    To them x adds a normal part with SD `sd`, which is 0 unless a variant's `learn` leaves doubt.
    """
    total = 0.0
    for first in _likely_ups(drifts[0]):
        first_chance = binomial_chance(first, drifts[0], log_factorial)
        for second in _likely_ups(drifts[1]):
            second_chance = binomial_chance(second, drifts[1], log_factorial)
            for third in _likely_ups(drifts[2]):
                third_chance = binomial_chance(third, drifts[2], log_factorial)
                x = (
                    (2 * first - drifts[0]) * strides[0]
                    + (2 * second - drifts[1]) * strides[1]
                    + (2 * third - drifts[2]) * strides[2]
                )
                worth = improvement(odds, lead, beta, x)
                worth += gaussian_gain(odds + beta * x, lead + x, beta, sd)
                total += first_chance * second_chance * third_chance * worth
    return total
