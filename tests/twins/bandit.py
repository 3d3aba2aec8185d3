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
    """The bracket of Eq. 11, for each change in the arm's mean."""
    after = means + np.multiply.outer(changes, np.arange(len(means)) == arm)
    return ((softmax(after, beta) - softmax(means, beta)) * after).sum(axis=-1)


def gaussian_gain(means, arm, sd, beta):
    def integrand(z):
        return (
            improvement(means, arm, np.array(sd * z), beta)
            * math.exp(-z * z / 2)
            / math.sqrt(2 * math.pi)
        )

    turn = (np.delete(means, arm).max() - means[arm]) / sd
    near = turn + np.array([-30, -5, 0, 5, 30]) / (beta * sd or 1)
    return integrate.quad(
        integrand, -10, 10, points=near[abs(near) < 10], limit=300, epsabs=1e-11 * sd
    )[0]


class BanditTwin:
    """Part 2 of Agrawal et al. (2022)."""

    def __init__(self, **params):
        self.enter_phase(**params)
        self.mean, self.last = np.array(self.arm_mean, float), None
        self.pulls = np.zeros(len(self.mean))
        self.variance = self.pulls + np.square(self.arm_prior_sd) * (self.belief != "delta")
        self.unseen = [[] for _ in self.mean]  # each arm's drifts since it was pulled
        for arm, age in enumerate(np.broadcast_to(self.arm_age, len(self.mean))):
            for _ in range(age):
                self.expect_drift(arm)

    def enter_phase(self, **params):
        vars(self).update(DEFAULTS | params)
        self.drift, self.noise, self.persistence = (
            np.broadcast_to(each, len(self.arm_mean))
            for each in (self.arm_drift, self.arm_noise, self.arm_persistence)
        )

    def expect_drift(self, arm):
        kept = self.persistence[arm]
        self.mean[arm] = kept * self.mean[arm] + (1 - kept) * self.arm_mean[arm]
        self.variance[arm] = kept**2 * self.variance[arm] + self.drift[arm] ** 2
        self.variance[arm] *= self.belief != "delta"
        self.unseen[arm].append(self.drift[arm])

    def gain(self, arm):
        if self.belief == "lattice":
            chances, changes = np.ones(1), np.zeros(1)
            for size, n in Counter(filter(None, self.unseen[arm])).items():
                chances = np.outer(
                    chances, [math.comb(n, ups) / 2**n for ups in range(n + 1)]
                ).ravel()
                changes = np.add.outer(changes, size * (2 * np.arange(n + 1) - n)).ravel()
            return chances @ improvement(self.mean, arm, self.alpha * changes, self.beta)
        if self.variance[arm] * self.alpha == 0:
            return 0
        sd = self.alpha * self.variance[arm] / math.sqrt(self.variance[arm] + self.noise[arm] ** 2)
        return gaussian_gain(self.mean, arm, sd, self.beta)

    def decide(self, trial):
        """Each arm's VOI and probability."""
        if self.finite_horizon:
            need = sum(self.gamma**i for i in range(1, self.trials - trial))
        else:
            need = self.gamma / (1 - self.gamma)
        voi = need * np.array([self.gain(arm) for arm in range(len(self.mean))])
        if self.choice == "ucb" and not self.pulls.all():
            policy = np.eye(len(voi))[self.pulls.argmin()]
        else:
            bonus = {
                "voi": lambda: voi,
                "mean": lambda: 0,
                "sd": lambda: self.bonus * np.sqrt(self.variance),
                "ucb": lambda: self.bonus * np.sqrt(2 * np.log(self.pulls.sum()) / self.pulls),
            }[self.choice]()
            habit = self.stickiness * (np.arange(len(voi)) == self.last)
            policy = softmax(self.beta * (self.mean + bonus) + habit, 1)
        return voi, (1 - self.lapse) * policy + self.lapse / len(voi)

    def observe(self, arm, reward):
        """An `arm` of None is a missed trial."""
        if arm is not None:
            total = self.variance[arm] + self.noise[arm] ** 2
            trust = self.variance[arm] / total if total else 1
            rate = self.learning_rate if self.belief == "delta" else trust
            self.mean[arm] += rate * (reward - self.mean[arm])
            self.variance[arm] *= 1 - trust
            self.unseen[arm], self.pulls[arm], self.last = [], self.pulls[arm] + 1, arm
        for each in range(len(self.mean)):
            self.expect_drift(each)

    def live(self, rng):
        """A run on the lattice, for timing."""
        truth = self.mean.copy()
        for trial in range(self.trials):
            arm = rng.choice(len(truth), p=self.decide(trial)[1])
            self.observe(arm, truth[arm])
            truth += self.drift * rng.choice([-1, 1], len(truth))
