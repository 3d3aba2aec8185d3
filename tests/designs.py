"""Designs in which a careless regression model finds an effect that is not there.

Each simulates delta-rule learners on two arms that pay 1 or 0, and swap their chances every 25
trials. It returns the fit that a researcher would write. With `is_real`, the effect is there. All
were fixed before any was fitted.
"""

import numpy as np
from choices import BETA, delta_learners
from scipy import special

LEARNING_RATE = {"from": 0, "to": 1}
DELTA = {"belief": "delta", "choice": "mean", "arm_mean": [0, 0]}


def learners(rng, beta, learning_rate=0.3, stickiness=0.0):
    """Their data. `beta` is by person and trial."""
    is_swapped = np.arange(beta.shape[1]) // 25 % 2
    chances = np.where(is_swapped[:, None], [0.25, 0.75], [0.75, 0.25])
    data = delta_learners(rng, beta, learning_rate, stickiness, chances=chances)
    return data.drop(columns=["pays_0", "pays_1"])


def fit_of_beta(data, **fields):
    params = DELTA | {"learning_rate": 0.3}
    return {"model": "bandit", "data": data, "params": params, "free": {"beta": BETA}} | fields


def people_about(rng, median, sd, people, trials):
    """Each person's beta on each trial, log-normal between people and constant within them."""
    return median * np.exp(sd * rng.normal(size=(people, 1))) * np.ones(trials)


def trait(rng, is_real=False):
    """Sleepy people have a lower beta. Their own changes in sleepiness do nothing."""
    usual = rng.normal(size=(24, 1))
    change = 0.5 * rng.normal(size=(24, 100))
    beta = people_about(rng, 5, 0.2, 24, 100) * np.exp(-0.5 * (usual + is_real * change))
    data = learners(rng, beta).assign(sleepy=(usual + change).ravel())
    return fit_of_beta(data, effects="sleepy")


def link(rng, is_real=False):
    """Beta falls to a third in both groups, from 15 and from 4.5. Or the second group's stays."""
    is_patient = np.arange(24)[:, None] % 2 == 1
    fall = np.where(is_patient & is_real, 1, 3) ** np.linspace(0, 1, 300)
    beta = people_about(rng, np.where(is_patient, 4.5, 15), 0.2, 24, 300) / fall
    data = learners(rng, beta).assign(group=np.where(is_patient, "patient", "control").repeat(300))
    return fit_of_beta(data, effects="trial * group")


def spread(rng, is_real=False):
    """Six patients vary more than 20 controls. Or they vary alike, about a third of the median."""
    is_patient = np.arange(26)[:, None] < 6
    median = np.where(is_patient & is_real, 4 / 3, 4)
    beta = people_about(rng, median, np.where(is_patient & (not is_real), 0.9, 0.25), 26, 150)
    data = learners(rng, beta).assign(group=np.where(is_patient, "patient", "control").repeat(150))
    return fit_of_beta(data, effects="group")


def wrong_parameter(rng, is_real=False):
    """Only the learning rate falls, from 0.6 to 0.1. Or only beta does, to a third."""
    time = np.linspace(0, 1, 150)
    start, end = special.logit([0.3, 0.3] if is_real else [0.6, 0.1])
    rate = special.expit(start + (end - start) * time + 0.3 * rng.normal(size=(16, 1)))
    beta = people_about(rng, 5, 0.2, 16, 150) * (3 ** (0.5 - time) if is_real else 1)
    free = {"beta": BETA, "learning_rate": LEARNING_RATE}
    return fit_of_beta(learners(rng, beta, rate), params=DELTA, free=free, effects="trial")


def slopes(rng, mean=0.0, sd=0.5):
    """People's slopes of log beta, per SD of the trial, have this mean and SD."""
    time = (np.arange(150) - 74.5) / np.arange(150).std()
    beta = people_about(rng, 4, 0.2, 14, 150) * np.exp(rng.normal(mean, sd, (14, 1)) * time)
    candidates = {"steady": {}, "tiring": {"effects": "trial"}}
    return fit_of_beta(learners(rng, beta), candidate=candidates)


def curve(rng):
    """Beta goes from 2 to 6 and back."""
    beta = people_about(rng, 2, 0.2, 16, 300) * 3 ** (1 - np.linspace(-1, 1, 300) ** 2)
    return fit_of_beta(learners(rng, beta), effects="poly(trial, 2)")


def bound(rng):
    """Beta is about 50, beyond the end of its range."""
    return fit_of_beta(learners(rng, people_about(rng, 50, 0.2, 12, 200)), effects="trial")


def sticky(rng, stickiness=0.2):
    """Everyone has this stickiness, which is fitted from -5 to 5."""
    data = learners(rng, people_about(rng, 4, 0.2, 20, 150), stickiness=stickiness)
    candidates = {"plain": {}, "sticky": {"stickiness": {"from": -5, "to": 5}}}
    return fit_of_beta(data, candidate=candidates)
