"""A person's *pool*: weighted draws of their coefficients, under the prior of one round.

The group's likelihood is computed from the pools, so their error is shared by all of its draws,
where no diagnostic can see it. Quasi-random points make that error several times smaller than
random ones do. A posterior that they do not suit is sampled adaptively, and resampled.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from ennui.arrays import Array
from ennui.fitting.inference import mixture
from ennui.fitting.inference.person import Person, sample_carefully
from ennui.fitting.inference.sampling import from_logits, to_logits
from ennui.fitting.inference.search import spread_points

LOGISTIC_WIDTH = 0.7
"""A logistic distribution with this scale is 1.27 times as wide as the standard normal."""

_PRIOR_SHARE = 1 / 16  # of the quasi-random points. It bounds their weights
_LEAST_EFFICIENCY = 0.3  # of those points
_SOBOL_BITS = 30


class Prior(NamedTuple):
    """A logistic prior on each of a person's coefficients, under which one round draws them.

    Its tails are heavier than a normal's, so reweighting to the group's prior is safe.
    """

    centre: Array  # by coefficient; for a whole group, by person too
    scale: Array  # the same
    round: int = 0

    def log_density(self, coefficients: Array) -> Array:
        standard = (coefficients - self.centre) / self.scale
        return np.asarray(_log_logistic(standard) - np.log(self.scale).sum())

    def of_person(self, person: int) -> "Prior":
        return self._replace(centre=self.centre[person], scale=self.scale[person])

    def serves_for(self, wanted: "Prior") -> bool:
        """Tell whether draws under this prior are nearly as good as those under the one wanted."""
        is_near = abs(self.centre - wanted.centre) <= 0.75 * wanted.scale
        widths = self.scale / wanted.scale
        return bool(is_near.all() and (widths >= 0.8).all() and (widths <= 1.6).all())


class Pool(NamedTuple):
    """One person's pool, by draw; or everyone's, by person and draw."""

    coefficients: Array
    weights: Array  # with a mean of 1
    log_prior: Array
    log_likelihood: Array
    positions: Array  # copies of one draw have the same
    # These have no axis of draws.
    log_evidence: Array
    log_evidence_se: Array
    effective_draws: Array


def _log_logistic(points: Array) -> Array:
    """Give the log density at rows of independent standard logistic variables."""
    distances = abs(points)
    return np.asarray(-(distances + 2 * np.log1p(np.exp(-distances))).sum(axis=-1))


def quasi_random_pool(
    person: Person, prior: Prior, start: Array, count: int, rng: np.random.Generator
) -> Pool | None:
    """Weigh Sobol points that are spread about some earlier draws. Give None if few are effective.

    `count` is a power of two.
    """
    dimensions = len(prior.centre)
    # A random digital shift keeps the points evenly spread, and people's errors independent.
    digits = (spread_points(dimensions, count, 0) * 2**_SOBOL_BITS).astype(np.int64)
    digits ^= rng.integers(2**_SOBOL_BITS, size=dimensions)
    points = special.logit((digits + 0.5) / 2**_SOBOL_BITS)

    centre = start.mean(axis=0)
    covariance = np.atleast_2d(np.cov(start.T)) + np.diag((1e-6 * prior.scale) ** 2)
    root = LOGISTIC_WIDTH * np.linalg.cholesky(covariance)
    of_prior, of_proposal = np.split(points, [int(_PRIOR_SHARE * count)])
    coefficients = np.vstack([prior.centre + prior.scale * of_prior, centre + of_proposal @ root.T])

    log_prior = prior.log_density(coefficients)
    standard = (coefficients - centre) @ np.linalg.inv(root).T
    log_proposal = _log_logistic(standard) - np.log(root.diagonal()).sum()
    log_density = np.logaddexp(
        np.log(_PRIOR_SHARE) + log_prior, np.log1p(-_PRIOR_SHARE) + log_proposal
    )
    log_likelihood = person.at_coefficients(coefficients)
    log_weights = log_likelihood + log_prior - log_density
    if log_weights.max() == -np.inf:
        return None
    log_evidence = special.logsumexp(log_weights) - np.log(count)
    weights = np.exp(log_weights - log_evidence)
    effective = count / np.mean(weights**2)
    if effective < _LEAST_EFFICIENCY * count:
        return None
    error = np.sqrt(weights.var() / count)  # as for random points, which overstates it
    by_draw = coefficients, weights, log_prior, log_likelihood, np.arange(count)
    return Pool(*by_draw, log_evidence, error, effective)


def resampled_pool(
    person: Person, prior: Prior, start: Array, count: int, rng: np.random.Generator
) -> Pool:
    """Sample the posterior adaptively, beginning about some earlier draws."""

    def coefficients_at(points: Array) -> Array:
        return np.asarray(prior.centre + prior.scale * to_logits(points))

    def log_likelihood(points: Array) -> Array:
        return person.at_coefficients(coefficients_at(points))

    earlier = from_logits((start - prior.centre) / prior.scale)
    proposal = mixture.fitted_to(earlier, np.ones(len(earlier)), 1, rng)
    posterior = sample_carefully(person, log_likelihood, proposal, rng, count)
    positions = posterior.resampled_positions(rng, count)
    coefficients = coefficients_at(posterior.points[positions])
    return Pool(
        coefficients,
        weights=np.ones(count),
        log_prior=prior.log_density(coefficients),
        log_likelihood=posterior.heights[positions],
        positions=positions,
        log_evidence=np.array(posterior.log_evidence),
        log_evidence_se=np.array(posterior.log_evidence_se),
        effective_draws=np.array(posterior.effective),
    )
