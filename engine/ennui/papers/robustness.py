"""How far each claim survives the settings that its paper leaves out."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from scipy import stats

from ennui.analysis.tables import shown
from ennui.arrays import Array
from ennui.papers.claims import BY_CONSTRUCTION, FAILS, HOLDS, UNCLEAR, Claim, Finding, judge
from ennui.papers.experiments import Experiment
from ennui.plots import marks
from ennui.plots.style import COLOURS, Panel, literal

SETTINGS = 64
_RESAMPLES, _SHUFFLES = 500, 1000
_LOG = {"scale": "log"}
# Fixed before any verdict was seen.
RANGES: dict[str, dict[str, Any]] = {
    "replay": {"gamma": {"from": 0.7, "to": 0.99}, "sr_rate": {"from": 0.1, "to": 1}},
    "bandit": {"gamma": {"from": 0.5, "to": 0.99}, "beta": {"from": 0.5, "to": 20, **_LOG}},
    "control": {
        "teacher_sd": {"from": 0.3, "to": 0.7},
        "student_sd": {"from": 0.01, "to": 0.3, **_LOG},
        "dt": {"from": 0.005, "to": 0.025, **_LOG},
        "gain_bound": {"from": 0.2, "to": 0.7},
        "control_cost": {"from": 0.001, "to": 1, **_LOG},
        "step_size": {"from": 0.01, "to": 1, **_LOG},
        "optimizer": ["adam", "ascent"],
        "past_loss": ["unmodulated", "modulated"],
        "pretraining": ["sequential", "interleaved"],
    },
}
_STATED = {"boredom": ("gamma", "beta"), "horizon": ("gamma", "beta")}  # by the paper
_RATES = ["outcomes", "steps", "replays", "reward"]
_SIZES: dict[str, dict[str, Any]] = {  # in place of each experiment's own
    "fatigue": {"seeds": 200, "keep": [*_RATES, "rest_map"]},
    "convergence": {"seeds": 50},
    "difficulty": {"seeds": 400, "keep": ["outcomes"]},
    "explore": {"seeds": 200, "keep": ["outcomes", "replays"]},
    "overtraining": {"seeds": 100, "keep": ["replays"]},
    "arbitration": {"seeds": 200},
    "rest_break": {"seeds": 2000, "keep": ["outcomes"]},
    "disruption": {"seeds": 500, "keep": _RATES},
    "switching": {"seeds": 500, "keep": ["outcomes"]},
    "temperature": {"seeds": 2000, "keep": ["total_reward"]},
    "stimulation": {"seeds": 100, "keep": ["voi"]},
    "forgetting": {"seeds": 256, "zip": {"iterations": [100]}},
    "incentive": {"seeds": 32, "iterations": 100, "keep": ["outcomes"]},
    "similarity": {"seeds": 32, "iterations": 100, "keep": ["outcomes"]},
}
_COLOURS = {HOLDS: COLOURS[0], BY_CONSTRUCTION: COLOURS[5], UNCLEAR: COLOURS[7], FAILS: COLOURS[1]}


def sampled(usual: Experiment, asked: Mapping[str, Any]) -> Experiment | None:
    """The experiment crossed with a sample of what is left open. What was `asked` for is not."""
    closed = {*_STATED.get(usual.name, ()), *usual.prepared().design.coordinates, *asked}
    ranges = {
        name: each for name, each in RANGES.get(usual.model, {}).items() if name not in closed
    }
    if not ranges:
        return None
    sizes = {k: v for k, v in _SIZES[usual.name].items() if k != "zip" or "iterations" not in asked}
    return usual.changed(sizes | dict(asked) | {"sample": {"count": SETTINGS, **ranges}})


class Cut(NamedTuple):
    parameter: str
    cut: str
    inside: Array  # which settings meet it

    def __str__(self) -> str:
        return f"{self.parameter} {self.cut}"


def _rules(name: str, values: Array) -> list[Cut]:
    """Every way to cut the settings in two by this parameter."""
    levels = np.unique(values)
    if values.dtype.kind != "f":
        return [Cut(name, f"= {level}", values == level) for level in levels]
    cuts = [float(f"{cut:.3g}") for cut in (levels[1:] + levels[:-1]) / 2]
    above = [Cut(name, f"> {cut:g}", values > cut) for cut in cuts]
    return above + [Cut(name, f"< {cut:g}", values < cut) for cut in cuts]


@dataclass(frozen=True)
class Robustness:
    claim: Claim
    settings: dict[str, Array]
    findings: list[Finding]

    @functools.cached_property
    def holds(self) -> Array:
        """A claim that a setting makes vacuous does not hold there."""
        counted = BY_CONSTRUCTION if self.claim.by_construction is True else HOLDS
        return np.array([finding.conclusion == counted for finding in self.findings])

    @functools.cached_property
    def deciding(self) -> Cut | None:
        """The cut that goes best with holding, if 19 shuffles in 20 have none as good."""
        every = (rule for name, values in self.settings.items() for rule in _rules(name, values))
        rules = [rule for rule in every if rule.inside.std()]
        if not rules or not self.holds.std():
            return None
        scores = stats.zscore([rule.inside * 1.0 for rule in rules], axis=1)
        shuffled = np.random.default_rng(0).permuted(np.tile(self.holds, (_SHUFFLES, 1)), axis=1)
        fits, by_chance = scores @ self.holds, (shuffled @ scores.T).max(axis=1)
        return rules[fits.argmax()] if np.mean(by_chance > fits.max() - 1e-9) < 0.05 else None

    @property
    def text(self) -> str:
        text = f"holds in {self.holds.mean():.0%} of {len(self.holds)} settings"
        if unclear := np.mean([finding.verdict == UNCLEAR for finding in self.findings]):
            text += f", and is unclear in {unclear:.0%}"
        if rule := self.deciding:
            inside, outside = self.holds[rule.inside].mean(), self.holds[~rule.inside].mean()
            return f"{text}; holds in {inside:.0%} where {rule}, and {outside:.0%} elsewhere"
        return f"{text}; no one setting decides it" if self.holds.std() else text

    def to_json(self) -> dict[str, Any]:
        return {
            "share": float(self.holds.mean()),
            "settings": len(self.holds),
            "standings": Counter(finding.conclusion for finding in self.findings),
            "flagged": sum(finding.flagged for finding in self.findings),
            "decided_by": self.deciding and self.deciding.parameter,
            "holds_where": self.deciding and str(self.deciding),
            "text": self.text,
        }


def try_claim(claim: Claim, experiment: Experiment, result: xr.Dataset) -> Robustness:
    """The sample is the study's last axis, so each of its points recurs at even strides."""
    count, names = experiment.settings["sample"]["count"], [*experiment.settings["sample"]][1:]
    each = (result.isel(condition=slice(point, None, count)) for point in range(count))
    findings = [judge(claim, own, _RESAMPLES) for own in each]
    return Robustness(claim, {name: result[name].values[:count] for name in names}, findings)


def _shares(tried: Sequence[Robustness], axes: Axes) -> None:
    rows, left, bars = np.arange(len(tried)), np.zeros(len(tried)), []
    for standing, colour in _COLOURS.items():
        shares = np.array([np.mean([f.conclusion == standing for f in r.findings]) for r in tried])
        bars.append(axes.barh(rows, shares, 0.7, left, color=colour))
        left += shares
    for row, each in enumerate(tried):
        axes.text(1.02, row, literal(each.deciding or ""), va="center", fontsize=7)
    axes.set_yticks(rows, [literal(each.claim.id) for each in tried], fontsize=8)
    axes.set(title=tried[0].claim.paper, xlabel="Share of settings", ylabel="Claim", xlim=(0, 1))
    axes.set_ylim(len(tried) - 0.5, -0.5)
    marks.legend_above(axes, bars, [name.removeprefix("holds ") for name in _COLOURS])


def _against_its_setting(tried: Robustness, axes: Axes) -> None:
    assert tried.deciding
    claim, values = tried.claim, tried.settings[tried.deciding.parameter]
    colours = [_COLOURS[finding.conclusion] for finding in tried.findings]
    if values.dtype.kind == "f":
        marks.log_x_if_wide(axes, values)
    else:
        levels, places = np.unique(values, return_inverse=True)
        axes.set_xticks(range(len(levels)), [shown(level) for level in levels.tolist()])
        values = places + np.linspace(-0.2, 0.2, len(values))
    axes.scatter(values, [finding.estimate for finding in tried.findings], 14, colours)
    axes.axhline(claim.above if np.isfinite(claim.above) else claim.below, color="black", lw=0.8)
    axes.set(
        title=literal(claim.claim), xlabel=tried.deciding.parameter, ylabel=f"Needs {claim.margin}"
    )


def share_panels(tried: Sequence[Robustness]) -> list[Panel]:
    papers = dict.fromkeys(each.claim.paper for each in tried)
    return [functools.partial(_shares, [r for r in tried if r.claim.paper == p]) for p in papers]


def setting_panels(tried: Sequence[Robustness]) -> list[Panel]:
    return [functools.partial(_against_its_setting, each) for each in tried if each.deciding]
