import math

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
        vars(self).update(DEFAULTS | params)
        self.mean = np.array(self.arm_mean, float)
        blank = np.zeros(len(self.mean))
        self.drift, self.noise, self.pulls = (
            blank + self.arm_drift,
            blank + self.arm_noise,
            blank.copy(),
        )
        self.unseen = (blank + self.arm_age).astype(int)
        self.variance = np.square(self.arm_prior_sd) + self.unseen * self.drift**2

    def gain(self, arm):
        if self.belief == "lattice":
            n = int(self.unseen[arm]) if self.drift[arm] else 0
            chances = np.array([math.comb(n, ups) / 2**n for ups in range(n + 1)])
            changes = self.alpha * self.drift[arm] * (2 * np.arange(n + 1) - n)
            return chances @ improvement(self.mean, arm, changes, self.beta)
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
        if self.choice != "ucb":
            return voi, softmax(self.mean + voi * (self.choice == "voi"), self.beta)
        if not self.pulls.all():
            return voi, np.eye(len(voi))[self.pulls.argmin()]
        return voi, softmax(self.mean + np.sqrt(2 * np.log(trial) / self.pulls), self.beta)

    def observe(self, arm, reward):
        total = self.variance[arm] + self.noise[arm] ** 2
        trust = self.variance[arm] / total if total else 1
        self.mean[arm] += trust * (reward - self.mean[arm])
        self.variance[arm] *= 1 - trust
        self.unseen[arm], self.pulls[arm] = 0, self.pulls[arm] + 1
        self.unseen += 1
        self.variance += self.drift**2

    def live(self, rng):
        """A run on the lattice, for timing."""
        truth = self.mean.copy()
        for trial in range(self.trials):
            arm = rng.choice(len(truth), p=self.decide(trial)[1])
            self.observe(arm, truth[arm])
            truth += self.drift * rng.choice([-1, 1], len(truth))
