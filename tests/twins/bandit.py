"""Part 2 of Agrawal et al. (2022) in plain NumPy. It shares no code with the kernels."""

import math
from collections import Counter

import numpy as np
from scipy import integrate

from twins.world import softmax

DEFAULTS = {
    "arm_mean": [0, 1],
    "arm_prior_sd": 0,
    "arm_age": 0,
    "arm_drift": [1, 0],
    "arm_noise": 0,
    "trials": 100,
    "gamma": 0.9,
    "beta": 5,
    "alpha": 1,
    "belief": "lattice",
    "finite_horizon": False,
    "choice": "voi",
    "bonus": 1,
    "learning_rate": 0.5,
    "stickiness": 0,
    "lapse": 0,
    "arm_persistence": 1,
}


def improvement(means, arm, changes, beta):
    """Compute the bracket of Eq. 11, for each change in the arm's mean."""
    is_moved = np.arange(len(means)) == arm
    after = means + np.multiply.outer(changes, is_moved)
    shift = softmax(after, beta) - softmax(means, beta)
    return (shift * after).sum(axis=-1)


def gaussian_gain(means, arm, sd, beta, centre=0.0):
    """Integrate Eq. 11 adaptively, for a change that is normal around `centre`."""

    def integrand(z):
        density = math.exp(-z * z / 2) / math.sqrt(2 * math.pi)
        return density * improvement(means, arm, np.array(centre + sd * z), beta)

    # The integrator is told where the softmax turns, since it could step over a sharp turn.
    turn = (np.delete(means, arm).max() - means[arm] - centre) / sd
    near_turn = turn + np.array([-30, -5, 0, 5, 30]) / (beta * sd or 1)
    points = near_turn[abs(near_turn) < 10]
    return integrate.quad(integrand, -10, 10, points=points, limit=300, epsabs=1e-11 * sd)[0]


def sums_of_steps(sizes):
    """List every sum of these steps, each up or down with equal chance, and the sums' chances."""
    sums = np.zeros(1)
    chances = np.ones(1)
    for size, count in Counter(sizes).items():
        ups = np.arange(count + 1)
        binomial = [math.comb(count, up) / 2**count for up in range(count + 1)]
        sums = np.add.outer(sums, size * (2 * ups - count)).ravel()
        chances = np.outer(chances, binomial).ravel()
    return sums, chances


class BanditTwin:
    """The agent. A variant's twin overrides `choice_values` or `learn`."""

    def __init__(self, **params):
        self.enter_phase(**params)
        count = len(self.arm_mean)
        self.mean = np.array(self.arm_mean, float)
        self.variance = np.zeros(count)
        if self.belief != "delta":
            self.variance += np.square(self.arm_prior_sd)
        self.pulls = np.zeros(count)
        self.last = None
        self.unseen = [[] for _ in range(count)]  # each arm's drifts since it was pulled
        for arm, age in enumerate(np.broadcast_to(self.arm_age, count)):
            for _ in range(age):
                self.expect_drift(arm)

    def enter_phase(self, **params):
        """Take on these parameters, and keep all that has been learned."""
        vars(self).update(DEFAULTS | params)
        count = len(self.arm_mean)
        self.drift = np.broadcast_to(self.arm_drift, count)
        self.noise = np.broadcast_to(self.arm_noise, count)
        self.persistence = np.broadcast_to(self.arm_persistence, count)

    def expect_drift(self, arm):
        """Allow for one unseen drift of an arm."""
        kept = self.persistence[arm]
        self.mean[arm] = kept * self.mean[arm] + (1 - kept) * self.arm_mean[arm]
        if self.belief != "delta":
            self.variance[arm] = kept**2 * self.variance[arm] + self.drift[arm] ** 2
        if self.drift[arm]:
            self.unseen[arm].append(self.drift[arm])

    def gain(self, arm):
        """Compute Eq. 11."""
        if self.belief == "lattice":
            sums, chances = sums_of_steps(self.unseen[arm])
            return chances @ improvement(self.mean, arm, self.alpha * sums, self.beta)
        if self.variance[arm] * self.alpha == 0:
            return 0
        sd = self.alpha * self.variance[arm] / math.sqrt(self.variance[arm] + self.noise[arm] ** 2)
        return gaussian_gain(self.mean, arm, sd, self.beta)

    def need(self, trial):
        """Compute Eq. 12."""
        if self.finite_horizon:
            return sum(self.gamma**ahead for ahead in range(1, self.trials - trial))
        return self.gamma / (1 - self.gamma)

    def choice_values(self, voi):
        """Give what the softmax is over."""
        if self.choice == "voi":
            return self.mean + voi
        if self.choice == "sd":
            return self.mean + self.bonus * np.sqrt(self.variance)
        if self.choice == "ucb":
            return self.mean + self.bonus * np.sqrt(2 * np.log(self.pulls.sum()) / self.pulls)
        assert self.choice == "mean"
        return self.mean

    def decide(self, trial):
        """Give each arm's VOI and probability."""
        count = len(self.mean)
        voi = self.need(trial) * np.array([self.gain(arm) for arm in range(count)])
        if self.choice == "ucb" and not self.pulls.all():
            policy = np.eye(count)[self.pulls.argmin()]
        else:
            log_weights = self.beta * self.choice_values(voi)
            if self.last is not None:
                log_weights[self.last] += self.stickiness
            policy = softmax(log_weights, 1)
        return voi, (1 - self.lapse) * policy + self.lapse / count

    def learn(self, arm, reward):
        """Update the pulled arm's mean and variance."""
        if self.belief == "delta":
            self.mean[arm] += self.learning_rate * (reward - self.mean[arm])
            return
        total = self.variance[arm] + self.noise[arm] ** 2
        trust = self.variance[arm] / total if total else 1
        self.mean[arm] += trust * (reward - self.mean[arm])
        self.variance[arm] *= 1 - trust

    def observe(self, arm, reward):
        """Learn from a trial, and let it pass. An `arm` of None is a missed trial."""
        if arm is not None:
            self.learn(arm, reward)
            self.unseen[arm] = []
            self.pulls[arm] += 1
            self.last = arm
        for each in range(len(self.mean)):
            self.expect_drift(each)

    def simulate(self, rng):
        """Simulate a run on the lattice, for timing."""
        truth = self.mean.copy()
        for trial in range(self.trials):
            _, policy = self.decide(trial)
            arm = rng.choice(len(truth), p=policy)
            self.observe(arm, truth[arm])
            truth += self.drift * rng.choice([-1, 1], len(truth))
