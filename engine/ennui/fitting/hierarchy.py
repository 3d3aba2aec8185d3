"""A normal group prior on the logits of the unit cube, learned by EM (Huys et al., 2011)."""

from typing import NamedTuple

import numpy as np
from scipy import special

from ennui.arrays import Array
from ennui.fitting.laplace import quadratic_at
from ennui.fitting.search import Objective

MOST_ROUNDS = 100
_SETTLED = 0.002  # the change in a round, in logits
_WIDEST = 12.0  # the logits that the search's own cube spans, either way
_LEAST_SD = 0.01


class Prior(NamedTuple):
    mean: Array
    sd: Array


def first_prior(dimensions: int) -> Prior:
    """About as wide as the ranges themselves."""
    return Prior(np.zeros(dimensions), np.full(dimensions, 2.0))


def logits_of(points: Array) -> Array:
    return np.asarray(_WIDEST * (2 * points - 1))


def point_of(logits: Array) -> Array:
    return np.asarray((logits / _WIDEST + 1) / 2).clip(0, 1)


def log_posterior(log_likelihood: Objective, prior: Prior) -> Objective:
    """On the cube of the logits."""
    constant = np.log(np.sqrt(2 * np.pi) * prior.sd).sum()

    def objective(points: Array) -> Array:
        logits = logits_of(points)
        distances = (((logits - prior.mean) / prior.sd) ** 2).sum(axis=1)
        return np.asarray(log_likelihood(special.expit(logits)) - distances / 2 - constant)

    return objective


def posterior_covariance(
    log_likelihood: Objective, prior: Prior, point: Array, smooth: bool
) -> Array:
    """Of the logits, by Laplace's approximation."""
    own = quadratic_at(
        lambda points: log_likelihood(special.expit(logits_of(points))), point, smooth
    )
    return np.asarray(np.linalg.inv(own.curvature / (2 * _WIDEST) ** 2 + np.diag(prior.sd**-2)))


def next_prior(logits: Array, variances: Array) -> Prior:
    """The M step, from each participant's posterior."""
    sd = np.sqrt(logits.var(axis=0) + variances.mean(axis=0))
    return Prior(logits.mean(axis=0), sd.clip(min=_LEAST_SD))


def has_settled(before: Prior, after: Prior) -> bool:
    return bool(abs(np.subtract(before, after)).max(initial=0) < _SETTLED)
