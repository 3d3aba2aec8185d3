"""Random-effects model selection, which lets participants differ in the candidate that fits them.

Each participant's candidate is drawn with frequencies that have a Dirichlet prior (Stephan et al.,
2009). The answer is protected against the chance that no candidate is more frequent than another
(Rigoux et al., 2014). Throughout, log evidence is an array of (candidates, participants).
"""

from typing import Any

import numpy as np
import xarray as xr
from scipy import integrate, special

from ennui.arrays import Array
from ennui.errors import BadInput
from ennui.fitting.results.evidence import read_evidence
from ennui.fitting.results.variables import result_variable

_PRIOR_COUNT = 1.0  # of the Dirichlet, for each candidate
_MOST_ITERATIONS = 100_000
_TOLERANCE = 1e-10  # of the counts


def _log_beta(counts: Array) -> float:
    """Give the log of the multivariate beta function, which normalises a Dirichlet."""
    return float(special.gammaln(counts).sum() - special.gammaln(counts.sum()))


def _posterior(log_evidence: Array) -> tuple[Array, float]:
    """Find the posterior Dirichlet's counts by variational Bayes, and the free energy there."""
    prior = np.full(len(log_evidence), _PRIOR_COUNT)
    counts = prior
    for _ in range(_MOST_ITERATIONS):
        previous = counts
        expected_log_frequency = special.digamma(counts) - special.digamma(counts.sum())
        log_joint = log_evidence + expected_log_frequency[:, None]
        assignments = special.softmax(log_joint, axis=0)  # each person's chance of each candidate
        counts = prior + assignments.sum(axis=1)
        if abs(counts - previous).max() < _TOLERANCE:
            break

    divergence = _log_beta(prior) - _log_beta(counts) + (counts - prior) @ expected_log_frequency
    free_energy = special.logsumexp(log_joint, axis=0).sum() - divergence
    return counts, free_energy


def _exceedance(counts: Array) -> Array:
    """Find each candidate's chance of being the most frequent.

    A Dirichlet is a set of independent gamma variables, divided by their sum. So this is the chance
    that a candidate's variable is the largest, which is one integral over its quantiles.
    """

    def chance_that_others_are_lower(quantile: float, candidate: int) -> float:
        level = special.gammaincinv(counts[candidate], quantile)
        return float(special.gammainc(np.delete(counts, candidate), level).prod())

    chances = np.empty(len(counts))
    for candidate in range(len(counts)):
        chance, _ = integrate.quad(chance_that_others_are_lower, 0, 1, (candidate,), limit=200)
        chances[candidate] = chance
    return np.asarray(chances / chances.sum())


def _omnibus_risk(log_evidence: Array, free_energy: float) -> float:
    """Find the posterior chance that all candidates are equally frequent, at even prior odds."""
    by_participant = special.logsumexp(log_evidence, axis=0) - np.log(len(log_evidence))
    return float(special.expit(by_participant.sum() - free_energy))


def _by_candidate(values: Array, description: str) -> xr.Variable:
    return result_variable(("candidate",), values, description)


def select_among(log_evidence: Any) -> xr.Dataset:
    """Find the candidates' frequencies and exceedance probabilities, from any log evidence."""
    evidence, candidates = read_evidence(log_evidence)
    best = evidence.max(axis=0)
    unusable = np.flatnonzero(~np.isfinite(best))
    if len(unusable):
        raise BadInput(f"log_evidence is not a number for the participant in column {unusable[0]}.")
    relative = evidence - best  # only the differences within a participant count

    counts, free_energy = _posterior(relative)
    exceedance = _exceedance(counts)
    risk = _omnibus_risk(relative, free_energy)
    protected = (1 - risk) * exceedance + risk / len(candidates)
    variables = {
        "frequency": _by_candidate(
            counts / counts.sum(), "Expected share of the population that each candidate describes"
        ),
        "exceedance": _by_candidate(exceedance, "Chance that it is the most frequent"),
        "protected_exceedance": _by_candidate(
            protected, "The same, allowing that all may be equally frequent"
        ),
        "omnibus_risk": risk,
    }
    return xr.Dataset(variables, {"candidate": candidates})
