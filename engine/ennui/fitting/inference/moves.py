"""Making a person's final draws independent, by Metropolis-Hastings moves.

The draws of a hierarchy are picked from a pool, one under each draw of the group, so about half are
copies. No diagnostic would see that, since the copies are scattered. Moves that keep each draw's
conditional posterior replace them (Gilks & Berzuini, 2001).
"""

from typing import NamedTuple

import numpy as np

from ennui.arrays import Array
from ennui.fitting.inference import mixture
from ennui.fitting.inference.person import Person

_DISTINCT_SHARE = 0.9  # the moves end when the draws are worth this share of their number
_MOST_MOVES = 20  # of each draw
_BATCH = 512
_LEAST_VARIANCE = 1e-12  # as a share of the prior's, in case all picks are one draw
_ROUGH_COMPONENTS = 8  # of the proposal, for a discontinuous likelihood


class Picks(NamedTuple):
    """A person's draws from their pool, with a row for each draw of the group."""

    positions: Array  # in the pool
    coefficients: Array
    log_likelihood: Array
    means: Array  # of the normal distribution that the group's draw gives the coefficients
    sds: Array


def _conditional_moments(picks: Picks) -> tuple[Array, Array]:
    """Approximate each coefficient's posterior mean and SD under each draw of the group.

    The likelihood is taken as the normal factor that turns the average prior into the picks.
    """
    prior_precision = 1 / ((picks.sds**2).mean(axis=0) + picks.means.var(axis=0))
    variance = np.maximum(picks.coefficients.var(axis=0), _LEAST_VARIANCE / prior_precision)
    own_precision = np.maximum(1 / variance - prior_precision, 0)
    weighted = (own_precision + prior_precision) * picks.coefficients.mean(axis=0)
    weighted -= prior_precision * picks.means.mean(axis=0)
    precisions = own_precision + picks.sds**-2
    return (weighted + picks.means / picks.sds**2) / precisions, precisions**-0.5


def moved_apart(person: Person, picks: Picks, rng: np.random.Generator) -> Array:
    """Move the picks by an independence sampler until few are copies, and give the coefficients."""
    count = len(picks.positions)
    centres, scales = _conditional_moments(picks)
    points = (picks.coefficients - centres) / scales
    if person.is_smooth:
        proposal = mixture.nearly_normal(points, np.ones(count))
    else:
        proposal = mixture.fitted_to(points, np.ones(count), _ROUGH_COMPONENTS, rng)

    def log_weights_of(points: Array, log_likelihood: Array, rows: Array | slice) -> Array:
        standard = (centres[rows] + scales[rows] * points - picks.means[rows]) / picks.sds[rows]
        log_posterior = log_likelihood + mixture.log_prior(standard)
        return np.asarray(log_posterior - np.log(proposal.density(points)))

    log_weights = log_weights_of(points, picks.log_likelihood, slice(None))
    has_moved = np.zeros(count, bool)
    for step in range(_MOST_MOVES * count // _BATCH):
        copies = np.bincount(picks.positions[~has_moved])
        if count / (has_moved.sum() + copies @ copies) >= _DISTINCT_SHARE:
            break
        # The draws take turns. Choosing those that are copies would bias them.
        rows = (step * _BATCH + np.arange(min(_BATCH, count))) % count
        proposed = rng.permutation(proposal.draw(rng, len(rows)))  # they come sorted by component
        log_likelihood = person.at_coefficients(centres[rows] + scales[rows] * proposed)
        of_proposed = log_weights_of(proposed, log_likelihood, rows)
        is_accepted = of_proposed - log_weights[rows] > -rng.exponential(size=len(rows))
        accepted = rows[is_accepted]
        points[accepted] = proposed[is_accepted]
        log_weights[accepted] = of_proposed[is_accepted]
        has_moved[accepted] = True
    return np.asarray(centres + scales * points)
