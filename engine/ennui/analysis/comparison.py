"""Random-effects model selection (Stephan et al., 2009), protected against the chance that no
candidate is better than another (Rigoux et al., 2014)."""

from typing import Any

import numpy as np
import xarray as xr
from scipy import integrate, special

from ennui.analysis.evidence import evidence_of
from ennui.arrays import Array
from ennui.errors import BadInput

_PRIOR_COUNT = 1.0
_MOST_ITERATIONS = 100_000
_MEANINGS = {
    "frequency": "Expected share of the population that each candidate describes",
    "exceedance": "Chance that it is the most frequent",
    "protected_exceedance": "The same, allowing that all may be equally frequent",
}


def _posterior(evidence: Array) -> tuple[Array, float]:
    """The Dirichlet's counts by variational Bayes, and the free energy there."""
    counts = np.full(len(evidence), _PRIOR_COUNT)
    for _ in range(_MOST_ITERATIONS):
        expected_logs = special.digamma(counts) - special.digamma(counts.sum())
        joint, before = evidence + expected_logs[:, None], counts
        counts = _PRIOR_COUNT + special.softmax(joint, axis=0).sum(axis=1)
        if abs(counts - before).max() < 1e-10:
            break

    def log_beta(each: Array) -> float:
        return float(special.gammaln(each).sum() - special.gammaln(each.sum()))

    prior = np.full(len(counts), _PRIOR_COUNT)
    divergence = log_beta(prior) - log_beta(counts) + (counts - prior) @ expected_logs
    return counts, special.logsumexp(joint, axis=0).sum() - divergence


def _exceedance(counts: Array) -> Array:
    """A Dirichlet is gamma variables over their sum. This is the chance that each is largest."""

    def beats_the_others(quantile: float, own: int) -> float:
        level = special.gammaincinv(counts[own], quantile)
        return float(special.gammainc(np.delete(counts, own), level).prod())

    found = [
        integrate.quad(beats_the_others, 0, 1, (own,), limit=200)[0] for own in range(len(counts))
    ]
    return np.asarray(np.divide(found, sum(found)))


def compare(log_evidence: Any) -> xr.Dataset:
    """Compare candidates, allowing that participants differ in which describes them.

    Parameters
    ----------
    log_evidence
        A fit's result or its path; an array of (candidates, participants); or a DataFrame, which is
        read by its labels. Higher is better, so give an AIC or a BIC as -0.5 times itself.

    Returns
    -------
    `frequency`, `exceedance` and `protected_exceedance` along candidate; and `omnibus_risk`, the
    chance that all candidates are equally frequent.

    Examples
    --------
    >>> found = ennui.compare([[-10, -12, -9], [-14, -13, -15]])
    >>> found.frequency.values.round(1)
    array([0.8, 0.2])
    """
    evidence, names = evidence_of(log_evidence)
    if not np.isfinite(best := evidence.max(axis=0)).all():
        column = np.isfinite(best).argmin()
        raise BadInput(f"log_evidence is not a number for the participant in column {column}.")
    counts, free_energy = _posterior(evidence - best)
    all_alike = (special.logsumexp(evidence - best, axis=0) - np.log(len(counts))).sum()
    risk, exceedance = special.expit(all_alike - free_energy), _exceedance(counts)
    values = counts / counts.sum(), exceedance, (1 - risk) * exceedance + risk / len(counts)
    variables: dict[str, Any] = {
        name: ("candidate", each, {"description": text, "units": "1"})
        for (name, text), each in zip(_MEANINGS.items(), values, strict=True)
    }
    return xr.Dataset(variables | {"omnibus_risk": risk}, {"candidate": names})
