"""A paper's claim as a statistic with a margin, and its verdict on a result."""

import json
import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import xarray as xr

from ennui.models.declaration import Array

MARGIN = 0.05
"""The least relative effect that counts."""
RESAMPLES = 2000
VERDICTS = ("holds", "fails", "unclear")

Measure = Callable[[xr.Dataset], xr.DataArray]


@dataclass(frozen=True)
class Claim:
    """`measure` gives numbers for each run, and `estimate` a statistic of conditions' means."""

    id: str
    paper: str
    claim: str
    statistic: str
    experiment: str
    measure: Measure
    estimate: Callable[[Array], Any]
    _: KW_ONLY
    above: float = -math.inf
    below: float = math.inf
    by_construction: bool = False
    note: str = ""
    why_not: str = ""  # shown when it does not hold

    @property
    def margin(self) -> str:
        return f"> {self.above:g}" if self.below == math.inf else f"< {self.below:g}"


@dataclass(frozen=True)
class Finding:
    claim: Claim
    estimate: float
    interval: tuple[float, float]
    runs: int
    flagged: int

    @property
    def verdict(self) -> str:
        (low, high), claim = self.interval, self.claim
        if claim.above < low and high < claim.below:
            return "holds"
        return "fails" if high <= claim.above or low >= claim.below else "unclear"

    @property
    def reason(self) -> str:
        return " ".join(
            filter(None, ("" if self.verdict == "holds" else self.claim.why_not, self.claim.note))
        )

    def to_json(self) -> dict[str, Any]:
        claim = self.claim
        estimate, *interval = (
            x if math.isfinite(x) else None for x in (self.estimate, *self.interval)
        )
        return {
            "id": claim.id,
            "paper": claim.paper,
            "claim": claim.claim,
            "statistic": claim.statistic,
            "margin": claim.margin,
            "estimate": estimate,
            "interval": interval,
            "runs": self.runs,
            "flagged": self.flagged,
            "verdict": self.verdict,
            "by_construction": claim.by_construction,
            "reason": self.reason,
        }


def relative(value: Any, base: Any) -> Any:
    """Their difference over their mean size: from -2 to 2, and 0 where both are 0."""
    size = (abs(value) + abs(base)) / 2
    return (value - base) / np.where(size > 0, size, 1.0)


def _resampled_means(values: Array, paired: bool) -> Array:
    """`values` has a row for each seed, of the same seeds in every condition."""
    generator, means = np.random.default_rng(0), []
    weights = None
    for runs in values:
        runs = runs[np.isfinite(runs.reshape(len(runs), -1)).all(axis=1)]
        if weights is None or not paired:
            draws = generator.integers(len(runs), size=(RESAMPLES, len(runs)))
            weights = np.array([np.bincount(row, minlength=len(runs)) for row in draws], float)
        means.append(np.tensordot(weights, runs, 1) / len(runs))
    return np.stack(means, axis=1)


def judge(claim: Claim, result: xr.Dataset) -> Finding:
    """The estimate, with a 95% percentile bootstrap interval over seeds.

    Flagged runs are left out; in a paired study, with their partners.
    """
    measured = claim.measure(result).transpose("condition", "seed", ...)
    good = result["status"].sel(condition=measured["condition"], seed=measured["seed"]).values == 0
    paired, flagged = json.loads(result.attrs["study"])["paired"], int((~good).sum())
    if paired:
        good = np.broadcast_to(good.all(axis=0), good.shape)
    if good.sum(axis=1).min() < 2:
        return Finding(claim, math.nan, (math.nan, math.nan), int(good.sum()), flagged)
    values = measured.values.astype(float)
    values[~good] = np.nan
    estimates = [claim.estimate(means) for means in _resampled_means(values, paired)]
    low, high = np.quantile(estimates, [0.025, 0.975]).tolist()
    estimate = float(claim.estimate(np.nanmean(values, axis=1)))
    return Finding(claim, estimate, (low, high), int(good.sum()), flagged)
