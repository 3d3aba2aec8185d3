"""A normal group prior on the logits of the unit cube, learned by EM (Huys et al., 2011).

The search needs a cube of its own, so under a prior a *point* stands for logits from −12 to 12.
The logistic function takes those to the cube of the ranges, where the log-likelihood is defined.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from ennui.arrays import Array
from ennui.fitting.laplace import quadratic_at
from ennui.fitting.search import Objective

MOST_ROUNDS = 100
_SETTLED_CHANGE = 0.002  # in a round, in logits
_GREATEST_LOGIT = 12.0
_LEAST_SD = 0.01


class Prior(NamedTuple):
    """The group's mean and SD of each free parameter's logit."""

    mean: Array
    sd: Array


def first_prior(dimensions: int) -> Prior:
    """Give the prior that EM begins with, which is about as wide as the ranges themselves."""
    return Prior(mean=np.zeros(dimensions), sd=np.full(dimensions, 2.0))


def logits_of(points: Array) -> Array:
    """Give the logits that points of the search's cube stand for."""
    return np.asarray(_GREATEST_LOGIT * (2 * points - 1))


def point_of(logits: Array) -> Array:
    """Give the point of the search's cube that stands for these logits, or the nearest one."""
    return np.asarray((logits / _GREATEST_LOGIT + 1) / 2).clip(0, 1)


def log_posterior(log_likelihood: Objective, prior: Prior) -> Objective:
    """Make the objective of one participant's search: log-likelihood plus log prior density."""
    log_normaliser = np.log(np.sqrt(2 * np.pi) * prior.sd).sum()

    def objective(points: Array) -> Array:
        logits = logits_of(points)
        z_scores = (logits - prior.mean) / prior.sd
        squared_distances = (z_scores**2).sum(axis=1)
        heights = log_likelihood(special.expit(logits))
        return np.asarray(heights - squared_distances / 2 - log_normaliser)

    return objective


def posterior_covariance(
    log_likelihood: Objective, prior: Prior, point: Array, smooth: bool
) -> Array:
    """Give the covariance of one participant's logits, by Laplace's approximation at `point`."""

    def at_points(points: Array) -> Array:
        return log_likelihood(special.expit(logits_of(points)))

    curvature = quadratic_at(at_points, point, smooth).curvature
    data_precision = curvature / (2 * _GREATEST_LOGIT) ** 2  # from the cube's units to logits
    prior_precision = np.diag(prior.sd**-2)
    return np.asarray(np.linalg.inv(data_precision + prior_precision))


def next_prior(logits: Array, variances: Array) -> Prior:
    """Take the M step, from the mode and the variance of each participant's posterior."""
    sd = np.sqrt(logits.var(axis=0) + variances.mean(axis=0))
    return Prior(mean=logits.mean(axis=0), sd=sd.clip(min=_LEAST_SD))


def has_settled(before: Prior, after: Prior) -> bool:
    """Say whether a round of EM left every mean and SD nearly as it was."""
    changes = abs(np.subtract(before, after))
    return bool(changes.max(initial=0) < _SETTLED_CHANGE)
