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
_MOST_MOVES = 20
_ROUGH_COMPONENTS = 8  # of the proposal, for a discontinuous likelihood


class Picks(NamedTuple):
    """A person's draws from their pool, with a row for each draw of the group."""

    positions: Array  # in the pool
    coefficients: Array
    log_likelihood: Array
    means: Array  # of the normal distribution that the group's draw gives the coefficients
    sds: Array


def moved_apart(person: Person, picks: Picks, rng: np.random.Generator) -> Array:
    """Move the picks by an independence sampler until few are copies, and give the coefficients."""
    count = len(picks.positions)
    centre = picks.coefficients.mean(axis=0)
    scale = np.hypot(picks.coefficients.std(axis=0), 1e-6 * picks.sds.mean(axis=0))
    points = (picks.coefficients - centre) / scale
    components = 1 if person.is_smooth else _ROUGH_COMPONENTS
    proposal = mixture.fitted_to(points, np.ones(count), components, rng)

    def log_weights_of(points: Array, log_likelihood: Array) -> Array:
        standard = (centre + scale * points - picks.means) / picks.sds
        log_posterior = log_likelihood + mixture.log_prior(standard)
        return np.asarray(log_posterior - np.log(proposal.density(points)))

    log_weights = log_weights_of(points, picks.log_likelihood)
    has_moved = np.zeros(count, bool)
    for _ in range(_MOST_MOVES):
        copies = np.bincount(picks.positions[~has_moved])
        if count / (has_moved.sum() + copies @ copies) >= _DISTINCT_SHARE:
            break
        proposed = rng.permutation(proposal.draw(rng, count))  # they come sorted by component
        of_proposed = log_weights_of(proposed, person.at_coefficients(centre + scale * proposed))
        is_accepted = of_proposed - log_weights > -rng.exponential(size=count)
        points[is_accepted] = proposed[is_accepted]
        log_weights[is_accepted] = of_proposed[is_accepted]
        has_moved |= is_accepted
    return np.asarray(centre + scale * points)
