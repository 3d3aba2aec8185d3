"""A mixture of Student's t distributions: what importance sampling draws its points from.

A small share of its draws comes from the prior, which is the standard normal. That bounds the
weights, however far the mixture is from the posterior (Hesterberg, 1995).
"""

import math

import numpy as np
from ennui_kernels import student

from ennui.arrays import Array

_PRIOR_SHARE = 0.05
_EM_STEPS = 5
_LIGHT_TAILS = 8  # degrees of freedom


def log_prior(points: Array) -> Array:
    """Give the standard normal's log density at each point."""
    squared_lengths = np.einsum("ij,ij->i", points, points)
    return np.asarray(-0.5 * (squared_lengths + points.shape[1] * math.log(2 * math.pi)))


class Mixture:
    """Components that each have a share of the draws, a centre, and a matrix of scale.

    `freedom` is a lower limit of their degrees of freedom.
    """

    def __init__(self, shares: Array, centres: Array, scales: Array, freedom: int = 0) -> None:
        dimensions = centres.shape[1]
        self.dimensions: int = dimensions
        # Heavy tails find the thin arms of a ridge, but in many dimensions they waste most draws.
        self._freedom = max(3, dimensions // 2, freedom)
        self._shares = (1 - _PRIOR_SHARE) * shares / shares.sum()
        self._centres = np.ascontiguousarray(centres)
        self._roots = np.linalg.cholesky(scales)
        self._whiteners: Array = np.linalg.inv(self._roots)
        log_constant = math.lgamma((self._freedom + dimensions) / 2)
        log_constant -= math.lgamma(self._freedom / 2)
        log_constant -= dimensions / 2 * math.log(self._freedom * math.pi)
        volumes = self._roots.diagonal(axis1=1, axis2=2).prod(axis=1)
        self._peaks = self._shares * math.exp(log_constant) / volumes

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """Draw points, with a row for each."""
        points = rng.standard_normal((count, self.dimensions))
        *counts, _ = rng.multinomial(count, [*self._shares, _PRIOR_SHARE])
        first = 0
        for centre, root, own_count in zip(self._centres, self._roots, counts, strict=True):
            own = slice(first, first + own_count)
            stretch = np.sqrt(self._freedom / rng.chisquare(self._freedom, (own_count, 1)))
            points[own] = centre + stretch * points[own] @ root.T
            first += own_count
        return points

    def component_densities(self, points: Array) -> Array:
        """Give each component's part of the density at each point."""
        densities = np.empty((len(self._centres), len(points)))
        by_axis = np.ascontiguousarray(points.T)
        work = np.empty(len(points))
        student.falloffs(by_axis, self._centres, self._whiteners, self._freedom, work, densities)
        densities *= self._peaks[:, None]
        return densities

    def density(self, points: Array) -> Array:
        """Give the density at each point."""
        of_prior = _PRIOR_SHARE * np.exp(log_prior(points))
        return np.asarray(self.component_densities(points).sum(axis=0) + of_prior)


def around(centres: Array, sds: Array) -> Mixture:
    """Make a mixture of equal components, each with a row of `centres` and of SDs by axis."""
    return Mixture(np.ones(len(sds)), centres, sds[:, :, None] ** 2 * np.eye(sds.shape[1]))


def _from_memberships(
    points: Array, memberships: Array, effective: float, freedom: int = 0
) -> Mixture:
    """Take the M step of EM. `memberships` has each point's weight in each component.

    A component with few points leans on the others' covariance, so that it cannot collapse.
    """
    memberships = memberships[memberships.sum(axis=1) * effective > 1]
    shares = memberships.sum(axis=1)
    centres = memberships @ points / shares[:, None]
    deviations = points - centres[:, None]
    scatters = (memberships[:, :, None] * deviations).transpose(0, 2, 1) @ deviations
    pooled = scatters.sum(axis=0) / shares.sum()
    pooled += np.diag(1e-6 * pooled.diagonal() + 1e-18)
    lean = (points.shape[1] + 1) / effective
    scales = (scatters + lean * pooled) / (shares + lean)[:, None, None]
    return Mixture(shares, centres, scales, freedom)


def nearly_normal(points: Array, weights: Array) -> Mixture:
    """Fit one component with light tails, which wastes few draws on a well-behaved posterior."""
    weights = weights / weights.sum()
    return _from_memberships(points, weights[None], 1 / (weights @ weights), _LIGHT_TAILS)


def fitted_to(points: Array, weights: Array, count: int, rng: np.random.Generator) -> Mixture:
    """Fit up to `count` components to weighted points, by EM (Cappé et al., 2008)."""
    weights = weights / weights.sum()
    effective = 1 / (weights @ weights)
    if count == 1:
        return _from_memberships(points, weights[None], effective)

    # Each point begins in the component of the nearest of some points that are picked by weight.
    spread = np.sqrt(weights @ (points - weights @ points) ** 2) + 1e-12
    picked = points[rng.choice(len(points), count, replace=False, p=weights)]
    distances = (((points - picked[:, None]) / spread) ** 2).sum(axis=2)
    is_nearest = distances.argmin(axis=0) == np.arange(count)[:, None]
    mixture = _from_memberships(points, is_nearest * weights, effective)
    for _ in range(_EM_STEPS):
        densities = mixture.component_densities(points) + 1e-300
        mixture = _from_memberships(points, densities / densities.sum(axis=0) * weights, effective)
    return mixture
