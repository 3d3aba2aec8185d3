"""A paper's claim as a statistic with a margin, and its verdict on a result.

A `Claim` says what to compute. `judge` computes it on one result, which gives a `Finding`.
Some claims are tested under several settings, so a `Judgement` holds all the findings of one claim.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from ennui.arrays import Array
from ennui.papers.results import is_paired

MARGIN = 0.05
"""The least relative effect that counts."""
RESAMPLES = 2000
MOST_LEFT_OUT = 0.05
"""The share of a condition's runs that may be left out. They fail for a reason, so more would bias
the mean of the rest."""

# A verdict says only where an interval lies against the margin.
HOLDS = "holds"
FAILS = "fails"
UNCLEAR = "unclear"

# A conclusion is a verdict, or one of these two.
BY_CONSTRUCTION = "holds by construction"
DEPENDS = "depends"
CONCLUSIONS = HOLDS, BY_CONSTRUCTION, DEPENDS, FAILS, UNCLEAR

Measure = Callable[[xr.Dataset], xr.DataArray]
"""Takes a result, and gives a number or an array for each run, along `condition` and `seed`."""
Estimate = Callable[[Array], Any]
"""Takes a measure's means over seeds, with a row for each condition, and gives one number."""


@dataclass(frozen=True, kw_only=True)
class Claim:
    """Something that is said of a model, as a statistic that must lie past a margin."""

    id: str
    paper: str
    text: str
    ours: bool = False
    """Whether it is a question of ours about the paper's model, and not the paper's own claim."""
    statistic: str
    """What `measure` and `estimate` compute, in words."""
    experiment: str | Mapping[str, str]
    """The experiment that tests it, or several by label. The first is the main one."""
    measure: Measure
    estimate: Estimate
    above: float = -math.inf
    below: float = math.inf
    compares: Sequence[str] = ()
    """The parameters whose values it compares, which `--set` may therefore not fix."""
    experiments_differ_in: Sequence[str] = ()
    """The parameters in which they differ. A label has a part for each, as in "2 tasks, Adam"."""
    by_construction: bool | Callable[[xr.Dataset], bool] = False
    """Whether the equations or a bound make it hold: always, or in a given result."""
    note: str = ""
    why_not: str = ""
    """An explanation that is shown only when it does not hold."""

    @property
    def heading(self) -> str:
        """What it is listed under."""
        return f"Our questions about the model of {self.paper}" if self.ours else self.paper

    @property
    def experiments(self) -> dict[str, str]:
        """The names of its experiments, by label. A sole experiment has the empty label."""
        if isinstance(self.experiment, str):
            return {"": self.experiment}
        return dict(self.experiment)

    def experiments_under(self, fixed: Collection[str]) -> dict[str, str]:
        """Leave out the experiments that differ from the first in a parameter that is `fixed`."""
        if not self.experiments_differ_in:
            return self.experiments
        is_fixed = np.isin(self.experiments_differ_in, list(fixed))
        parts = np.array([label.split(", ") for label in self.experiments])
        kept = {}
        for own_parts, name in zip(parts, self.experiments.values(), strict=True):
            if (own_parts == parts[0])[is_fixed].all():
                kept[", ".join(own_parts[~is_fixed])] = name
        return kept

    @property
    def default_experiment(self) -> str:
        """The name of its first experiment."""
        return next(iter(self.experiments.values()))

    @property
    def margin(self) -> str:
        """What the statistic needs, such as "> 0.05"."""
        if self.below == math.inf:
            return f"> {self.above:g}"
        return f"< {self.below:g}"

    def is_by_construction_in(self, result: xr.Dataset) -> bool:
        if callable(self.by_construction):
            return self.by_construction(result)
        return self.by_construction


@dataclass(frozen=True)
class Finding:
    """A claim's statistic in one result, with its 95% interval."""

    claim: Claim
    estimate: float
    interval: tuple[float, float]
    runs: int
    """How many runs were used."""
    flagged: int
    by_construction: bool = False
    left_out: float = 0.0
    """The greatest share of a condition's runs that were not used."""

    @property
    def verdict(self) -> str:
        """Whether the interval is wholly past the margin, wholly short of it, or neither."""
        if self.left_out > MOST_LEFT_OUT:
            return UNCLEAR
        low, high = self.interval
        if self.claim.above < low and high < self.claim.below:
            return HOLDS
        if high <= self.claim.above or low >= self.claim.below:
            return FAILS
        return UNCLEAR

    @property
    def conclusion(self) -> str:
        """The verdict, with a claim that holds by construction set apart."""
        if self.verdict == HOLDS and self.by_construction:
            return BY_CONSTRUCTION
        return self.verdict

    def to_json(self) -> dict[str, Any]:
        return {
            "estimate": finite_or_none(self.estimate),
            "interval": [finite_or_none(end) for end in self.interval],
            "runs": self.runs,
            "flagged": self.flagged,
            "left_out": self.left_out,
            "verdict": self.verdict,
            "by_construction": self.by_construction,
        }


def finite_or_none(number: float) -> float | None:
    """Replace NaN and infinity, which JSON lacks."""
    return number if math.isfinite(number) else None


@dataclass(frozen=True)
class Judgement:
    """A claim with its finding in each of its experiments, so that it is counted once."""

    claim: Claim
    findings: dict[str, Finding]
    """By the experiment's label."""
    as_bundled: bool = True
    """False under a user's own settings, where the claim's `why_not` may be untrue."""

    @property
    def conclusion(self) -> str:
        """The conclusion that the findings share. If they disagree, the claim "depends"."""
        conclusions = {finding.conclusion for finding in self.findings.values()}
        if len(conclusions) == 1:
            return conclusions.pop()
        return DEPENDS

    @property
    def reason(self) -> str:
        """Why the claim does not hold, if it does not; any loss of runs; and the claim's note."""
        always_holds = all(finding.verdict == HOLDS for finding in self.findings.values())
        sentences = [] if always_holds or not self.as_bundled else [self.claim.why_not]
        for label, finding in self.findings.items():
            if finding.left_out > MOST_LEFT_OUT:
                where = f' under "{label}"' if label else ""
                sentences.append(
                    f"It is unclear{where}, since flags took {finding.left_out:.0%} of a "
                    "condition's runs."
                )
        return " ".join(filter(None, [*sentences, self.claim.note]))

    def to_json(self) -> dict[str, Any]:
        """Make the claim's entry in claims.json, where the conclusion is called "standing"."""
        findings = {label: finding.to_json() for label, finding in self.findings.items()}
        at_defaults = next(iter(findings.values()))
        return {
            "id": self.claim.id,
            "paper": self.claim.paper,
            "ours": self.claim.ours,
            "claim": self.claim.text,
            "statistic": self.claim.statistic,
            "margin": self.claim.margin,
            **at_defaults,
            "standing": self.conclusion,
            "under": findings if len(findings) > 1 else {},
            "reason": self.reason,
        }


def usable_runs(status: Array, paired: bool) -> Array:
    """Mark the runs that are not flagged and, in a paired study, have no flagged partner.

    `status` lies along condition and seed.
    """
    is_good = status == 0
    return np.broadcast_to(is_good.all(axis=0), status.shape) if paired else np.asarray(is_good)


def share_left_out(usable: Array) -> float:
    """Find the greatest share of a condition's runs that cannot be used."""
    return float((~usable).mean(axis=1).max())


def widened(low: float, high: float, shift: float) -> tuple[float, float]:
    """Stretch an interval to cover where it would lie after a shift too.

    The partners of flagged runs are no random sample. So an interval must allow for the shift in
    its estimate that keeping them would cause, or leaving them out could decide a verdict.
    """
    return min(low, low + shift), max(high, high + shift)


def judge(claim: Claim, result: xr.Dataset, resamples: int = RESAMPLES) -> Finding:
    """Estimate a claim's statistic, with a 95% percentile bootstrap interval over seeds.

    Only usable runs count. If a condition has fewer than two, the estimate is NaN.
    """
    measured = claim.measure(result).transpose("condition", "seed", ...)
    status = result["status"].sel(condition=measured["condition"], seed=measured["seed"]).values
    flagged = int(np.count_nonzero(status))

    paired = is_paired(result)
    usable = usable_runs(status, paired)
    runs = int(usable.sum())
    left_out = share_left_out(usable)
    if usable.sum(axis=1).min() < 2:
        return Finding(claim, math.nan, (math.nan, math.nan), runs, flagged, left_out=left_out)

    values = measured.values.astype(float)
    values[status != 0] = np.nan
    with_partners = float(claim.estimate(np.nanmean(values, axis=1)))
    values[~usable] = np.nan
    estimate = float(claim.estimate(np.nanmean(values, axis=1)))
    resampled = [claim.estimate(means) for means in _resampled_means(values, paired, resamples)]
    low, high = np.quantile(resampled, [0.025, 0.975]).tolist()
    interval = widened(low, high, with_partners - estimate)
    by_construction = claim.is_by_construction_in(result)
    return Finding(claim, estimate, interval, runs, flagged, by_construction, left_out)


def _resampled_means(values: Array, paired: bool, resamples: int) -> Array:
    """Bootstrap each condition's mean over its finite runs.

    `values` lies along condition and seed, and the means along resample and condition.
    In a paired study every condition takes the same draws, which keeps partners together.
    """
    generator = np.random.default_rng(0)
    times_drawn = None
    means = []
    for every_run in values:
        finite = np.isfinite(every_run.reshape(len(every_run), -1)).all(axis=1)
        runs = every_run[finite]
        if times_drawn is None or not paired:
            draws = generator.integers(len(runs), size=(resamples, len(runs)))
            times_drawn = np.array([np.bincount(row, minlength=len(runs)) for row in draws], float)
        means.append(np.tensordot(times_drawn, runs, 1) / len(runs))
    return np.stack(means, axis=1)
