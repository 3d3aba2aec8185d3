"""Random-effects model selection (Stephan et al., 2009), protected against the chance that no
candidate is better than another (Rigoux et al., 2014)."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from scipy import integrate, special

from ennui.errors import BadInput
from ennui.models.declaration import Array
from ennui.store.dataset import load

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
        A fit's result or its path, or an array of (candidates, participants).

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
    given = load(log_evidence) if isinstance(log_evidence, str | Path) else log_evidence
    if isinstance(given, xr.Dataset):
        if "log_evidence" not in given:
            raise BadInput("this result has no log_evidence. Give a fit's.")
        given = given["log_evidence"]
    labelled = isinstance(given, xr.DataArray) and "candidate" in given.dims
    evidence = np.asarray(given.transpose("candidate", ...) if labelled else given, float)
    if evidence.ndim != 2 or not evidence.size:
        raise BadInput(f"log_evidence must be (candidates, participants), not {evidence.shape}.")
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
    names = given["candidate"].values if labelled else np.arange(len(counts))
    return xr.Dataset(variables | {"omnibus_risk": risk}, {"candidate": names})
