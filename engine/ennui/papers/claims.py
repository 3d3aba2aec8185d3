"""A paper's claim as a statistic with a margin, and its verdict on a result."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import xarray as xr

from ennui.arrays import Array
from ennui.store.header import read_header

MARGIN = 0.05
"""The least relative effect that counts."""
RESAMPLES = 2000
HOLDS, FAILS, UNCLEAR = "holds", "fails", "unclear"
BY_CONSTRUCTION, DEPENDS = "holds by construction", "depends"
CONCLUSIONS = HOLDS, BY_CONSTRUCTION, DEPENDS, FAILS, UNCLEAR

Measure = Callable[[xr.Dataset], xr.DataArray]


@dataclass(frozen=True)
class Claim:
    """`measure` gives numbers for each run, and `estimate` a statistic of conditions' means."""

    id: str
    paper: str
    claim: str
    statistic: str
    experiment: str | Mapping[str, str]  # or one for each setting of `turns_on`, by its label
    measure: Measure
    estimate: Callable[[Array], Any]
    _: KW_ONLY
    above: float = -math.inf
    below: float = math.inf
    compares: Sequence[str] = ()  # the parameters that its study must go on varying
    turns_on: str = ""
    by_construction: bool | Callable[[xr.Dataset], bool] = False
    note: str = ""
    why_not: str = ""  # shown when it does not hold

    @property
    def experiments(self) -> dict[str, str]:
        """By the setting's label. The first is at the model's defaults."""
        return {"": self.experiment} if isinstance(self.experiment, str) else dict(self.experiment)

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
    by_construction: bool = False

    @property
    def verdict(self) -> str:
        (low, high), claim = self.interval, self.claim
        if claim.above < low and high < claim.below:
            return HOLDS
        return FAILS if high <= claim.above or low >= claim.below else UNCLEAR

    @property
    def conclusion(self) -> str:
        return BY_CONSTRUCTION if self.by_construction and self.verdict == HOLDS else self.verdict

    def to_json(self) -> dict[str, Any]:
        numbers = (x if math.isfinite(x) else None for x in (self.estimate, *self.interval))
        return {
            "estimate": next(numbers),
            "interval": list(numbers),
            "runs": self.runs,
            "flagged": self.flagged,
            "verdict": self.verdict,
            "by_construction": self.by_construction,
        }


@dataclass(frozen=True)
class Judgement:
    """A claim, counted once, with its finding under each of its settings."""

    claim: Claim
    findings: dict[str, Finding]
    as_bundled: bool = True

    @property
    def conclusion(self) -> str:
        standings = {finding.conclusion for finding in self.findings.values()}
        return standings.pop() if len(standings) == 1 else DEPENDS

    @property
    def reason(self) -> str:
        doubted = any(finding.verdict != HOLDS for finding in self.findings.values())
        return f"{self.claim.why_not * (doubted and self.as_bundled)} {self.claim.note}".strip()

    def to_json(self) -> dict[str, Any]:
        claim, each = self.claim, {label: f.to_json() for label, f in self.findings.items()}
        return {
            "id": claim.id,
            "paper": claim.paper,
            "claim": claim.claim,
            "statistic": claim.statistic,
            "margin": claim.margin,
            **next(iter(each.values())),
            "standing": self.conclusion,
            "under": each if len(each) > 1 else {},
            "reason": self.reason,
        }


def relative(value: Any, base: Any) -> Any:
    """Their difference over their mean size: from -2 to 2, and 0 where both are 0."""
    size = (abs(value) + abs(base)) / 2
    return (value - base) / np.where(size > 0, size, 1.0)


def _resampled_means(values: Array, paired: bool, resamples: int) -> Array:
    """`values` has a row for each seed, of the same seeds in every condition."""
    generator, means = np.random.default_rng(0), []
    weights = None
    for runs in values:
        runs = runs[np.isfinite(runs.reshape(len(runs), -1)).all(axis=1)]
        if weights is None or not paired:
            draws = generator.integers(len(runs), size=(resamples, len(runs)))
            weights = np.array([np.bincount(row, minlength=len(runs)) for row in draws], float)
        means.append(np.tensordot(weights, runs, 1) / len(runs))
    return np.stack(means, axis=1)


def judge(claim: Claim, result: xr.Dataset, resamples: int = RESAMPLES) -> Finding:
    """The estimate, with a 95% percentile bootstrap interval over seeds.

    Flagged runs are left out; in a paired study, with their partners.
    """
    measured = claim.measure(result).transpose("condition", "seed", ...)
    good = result["status"].sel(condition=measured["condition"], seed=measured["seed"]).values == 0
    paired, flagged = read_header(result.attrs)["paired"], int((~good).sum())
    if paired:
        good = np.broadcast_to(good.all(axis=0), good.shape)
    if good.sum(axis=1).min() < 2:
        return Finding(claim, math.nan, (math.nan, math.nan), int(good.sum()), flagged)
    values = measured.values.astype(float)
    values[~good] = np.nan
    estimates = [claim.estimate(means) for means in _resampled_means(values, paired, resamples)]
    low, high = np.quantile(estimates, [0.025, 0.975]).tolist()
    estimate = float(claim.estimate(np.nanmean(values, axis=1)))
    built_in = claim.by_construction
    built_in = built_in(result) if callable(built_in) else built_in
    return Finding(claim, estimate, (low, high), int(good.sum()), flagged, built_in)
