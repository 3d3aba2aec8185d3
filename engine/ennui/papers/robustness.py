"""How far each claim survives the settings that its paper leaves out.

A claim's experiment is crossed with a Sobol sample of those parameters. Each point of the sample
is a "setting" here, and the claim is judged at each.
"""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from scipy import stats

from ennui.analysis.tables import format_value
from ennui.arrays import Array
from ennui.papers.claims import BY_CONSTRUCTION, FAILS, HOLDS, UNCLEAR, Claim, Finding, judge
from ennui.papers.experiments import Experiment
from ennui.plots import marks
from ennui.plots.scales import log_if_wide
from ennui.plots.style import BLUE, GREY, SKY_BLUE, VERMILION, Panel, literal

SAMPLE_SIZE = 64
_RESAMPLES = 500
_SHUFFLES = 1000
_SIGNIFICANCE = 0.05

# What is sampled, by model. The ranges were fixed before any verdict was seen.
RANGES: dict[str, dict[str, Any]] = {
    "replay": {
        "gamma": {"from": 0.7, "to": 0.99},
        "sr_rate": {"from": 0.1, "to": 1},
    },
    "bandit": {
        "gamma": {"from": 0.5, "to": 0.99},
        "beta": {"from": 0.5, "to": 20, "scale": "log"},
    },
    "control": {
        "teacher_sd": {"from": 0.3, "to": 0.7},
        "student_sd": {"from": 0.01, "to": 0.3, "scale": "log"},
        "dt": {"from": 0.005, "to": 0.025, "scale": "log"},
        "gain_bound": {"from": 0.2, "to": 0.7},
        "control_cost": {"from": 0.001, "to": 1, "scale": "log"},
        "step_size": {"from": 0.01, "to": 1, "scale": "log"},
        "optimizer": ["adam", "ascent"],
        "past_loss": ["unmodulated", "modulated"],
        "pretraining": ["sequential", "interleaved"],
    },
}

# The experiments for which the paper gives some of those parameters.
_STATED = {"boredom": ("gamma", "beta"), "horizon": ("gamma", "beta")}

# Each experiment is run at every setting, so it gets fewer runs and keeps only what is judged.
_RATE_OUTPUTS = ["outcomes", "steps", "replays", "reward"]
_REDUCED: dict[str, dict[str, Any]] = {
    "fatigue": {"seeds": 200, "keep": [*_RATE_OUTPUTS, "rest_map"]},
    "convergence": {"seeds": 50},
    "difficulty": {"seeds": 400, "keep": ["outcomes"]},
    "explore": {"seeds": 200, "keep": ["outcomes", "replays"]},
    "overtraining": {"seeds": 100, "keep": ["replays"]},
    "arbitration": {"seeds": 200},
    "rest_break": {"seeds": 2000, "keep": ["outcomes"]},
    "disruption": {"seeds": 500, "keep": _RATE_OUTPUTS},
    "switching": {"seeds": 500, "keep": ["outcomes"]},
    "temperature": {"seeds": 2000, "keep": ["total_reward"]},
    "stimulation": {"seeds": 100, "keep": ["voi"]},
    "forgetting": {"seeds": 256, "zip": {"iterations": [100]}},
    "incentive": {"seeds": 32, "iterations": 100, "keep": ["outcomes"]},
    "similarity": {"seeds": 32, "iterations": 100, "keep": ["outcomes"]},
    "joint_similarity": {"seeds": 32, "iterations": 100, "keep": ["outcomes"]},
}


def with_sobol_sample(usual: Experiment, asked: Mapping[str, Any]) -> Experiment | None:
    """Cross an experiment with a sample of the parameters that are open. Give None if none is.

    A parameter is not open if the paper states it, the study varies it, or the user `asked` for
    a value of it.
    """
    closed = {*_STATED.get(usual.name, ()), *usual.varied(), *asked}
    of_model = RANGES.get(usual.model, {})
    ranges = {name: span for name, span in of_model.items() if name not in closed}
    if not ranges:
        return None
    reduced = dict(_REDUCED[usual.name])
    if "iterations" in asked:
        reduced.pop("zip", None)  # it is there only to set the iterations
    return usual.changed({**reduced, **asked, "sample": {"count": SAMPLE_SIZE, **ranges}})


class Cut(NamedTuple):
    """A split of the settings in two by one parameter, such as `gamma > 0.9`."""

    parameter: str
    comparison: str
    inside: Array
    """For each setting, whether it meets the comparison."""

    def __str__(self) -> str:
        return f"{self.parameter} {self.comparison}"


def _cuts(parameter: str, values: Array) -> list[Cut]:
    """List every way to split the settings by one parameter, given its value at each."""
    levels = np.unique(values)
    if values.dtype.kind == "f":
        midpoints = (levels[1:] + levels[:-1]) / 2
        # Rounded first, so that the cut that is reported is the one that was tested.
        thresholds = [float(f"{midpoint:.3g}") for midpoint in midpoints]
        cuts = [Cut(parameter, f"> {at:g}", values > at) for at in thresholds]
        cuts += [Cut(parameter, f"< {at:g}", values < at) for at in thresholds]
    else:
        cuts = [Cut(parameter, f"= {level}", values == level) for level in levels]
    return [cut for cut in cuts if _is_mixed(cut.inside)]


def _is_mixed(flags: Array) -> bool:
    """Say whether some are true and some are false."""
    return bool(flags.any() and not flags.all())


@dataclass(frozen=True)
class Robustness:
    """A claim's finding at each setting of a sample."""

    claim: Claim
    settings: dict[str, Array]
    """Each sampled parameter's value at each setting."""
    findings: list[Finding]

    @functools.cached_property
    def holds(self) -> Array:
        """For each setting, whether the claim holds there.

        Holding by construction counts for a claim that always does. It does not count where it
        is the setting that makes the claim vacuous.
        """
        counted = BY_CONSTRUCTION if self.claim.by_construction is True else HOLDS
        return np.array([finding.conclusion == counted for finding in self.findings])

    def share(self, conclusion: str) -> float:
        """Find the share of the settings at which the claim comes to this conclusion."""
        return float(np.mean([finding.conclusion == conclusion for finding in self.findings]))

    @functools.cached_property
    def deciding(self) -> Cut | None:
        """The cut that correlates best with holding, unless chance could have given it.

        This is a permutation test. Each shuffle of the verdicts is scored by its own best cut,
        which allows for the number of cuts that are tried.
        """
        cuts = []
        for parameter, values in self.settings.items():
            cuts += _cuts(parameter, values)
        if not cuts or not _is_mixed(self.holds):
            return None
        standardised = stats.zscore([cut.inside.astype(float) for cut in cuts], axis=1)
        scores = standardised @ self.holds  # in proportion to the correlations

        copies = np.tile(self.holds, (_SHUFFLES, 1))
        shuffled = np.random.default_rng(0).permuted(copies, axis=1)
        best_by_chance = (shuffled @ standardised.T).max(axis=1)
        p_value = np.mean(best_by_chance > scores.max() - 1e-9)  # a tie counts for chance
        return cuts[scores.argmax()] if p_value < _SIGNIFICANCE else None

    @property
    def text(self) -> str:
        """How often the claim holds and what decides it, in words."""
        text = f"holds in {self.holds.mean():.0%} of {len(self.holds)} settings"
        if self.share(UNCLEAR) > 0:
            text += f", and is unclear in {self.share(UNCLEAR):.0%}"
        cut = self.deciding
        if cut is not None:
            inside = self.holds[cut.inside].mean()
            outside = self.holds[~cut.inside].mean()
            text += f"; holds in {inside:.0%} where {cut}, and {outside:.0%} elsewhere"
        elif _is_mixed(self.holds):
            text += "; no one setting decides it"
        return text

    def to_json(self) -> dict[str, Any]:
        cut = self.deciding
        return {
            "share": float(self.holds.mean()),
            "settings": len(self.holds),
            "standings": Counter(finding.conclusion for finding in self.findings),
            "flagged": sum(finding.flagged for finding in self.findings),
            "decided_by": None if cut is None else cut.parameter,
            "holds_where": None if cut is None else str(cut),
            "text": self.text,
        }


def judge_across_sample(claim: Claim, experiment: Experiment, result: xr.Dataset) -> Robustness:
    """Judge a claim at each setting, in the result of an experiment from `with_sobol_sample`."""
    sample = experiment.settings["sample"]
    count = sample["count"]
    # The sample is the study's last axis, so each setting recurs every `count` conditions.
    findings = []
    for setting in range(count):
        at_setting = result.isel(condition=slice(setting, None, count))
        findings.append(judge(claim, at_setting, _RESAMPLES))
    settings = {name: result[name].values[:count] for name in sample if name != "count"}
    return Robustness(claim, settings, findings)


# The figures

SHARES_CAPTION = (
    f"Each claim at {SAMPLE_SIZE} settings of what its paper leaves out, from a Sobol "
    "sample. Beside a bar is the one cut through one setting that goes best with its holding."
)
SETTINGS_CAPTION = (
    "Each point is one setting, coloured by its verdict as above. The line is the margin."
)
_COLOURS = {HOLDS: BLUE, BY_CONSTRUCTION: SKY_BLUE, UNCLEAR: GREY, FAILS: VERMILION}


def share_panels(tried: Sequence[Robustness]) -> list[Panel]:
    """Make a panel for each paper, of how often its claims hold."""
    by_paper: dict[str, list[Robustness]] = {}
    for each in tried:
        by_paper.setdefault(each.claim.paper, []).append(each)
    return [functools.partial(_draw_shares, paper, group) for paper, group in by_paper.items()]


def setting_panels(tried: Sequence[Robustness]) -> list[Panel]:
    """Make a panel for each claim that one parameter decides."""
    panels: list[Panel] = []
    for each in tried:
        if each.deciding is not None:
            panels.append(functools.partial(_draw_estimates, each, each.deciding.parameter))
    return panels


def _draw_shares(paper: str, tried: Sequence[Robustness], axes: Axes) -> None:
    """Draw a bar for each claim, divided among its conclusions, with its deciding cut beside it."""
    rows = np.arange(len(tried))
    left = np.zeros(len(tried))
    bars = []
    for conclusion, colour in _COLOURS.items():
        shares = np.array([each.share(conclusion) for each in tried])
        bars.append(axes.barh(rows, shares, height=0.7, left=left, color=colour))
        left += shares
    for row, each in enumerate(tried):
        axes.text(1.02, row, literal(each.deciding or ""), va="center", fontsize=7)
    axes.set_yticks(rows, [literal(each.claim.id) for each in tried], fontsize=8)
    axes.set(title=paper, xlabel="Share of settings", ylabel="Claim", xlim=(0, 1))
    axes.set_ylim(len(tried) - 0.5, -0.5)
    marks.legend_above(axes, bars, [name.removeprefix("holds ") for name in _COLOURS])


def _draw_estimates(tried: Robustness, parameter: str, axes: Axes) -> None:
    """Draw a claim's estimate at each setting against one parameter, and the margin."""
    claim = tried.claim
    values = tried.settings[parameter]
    if values.dtype.kind == "f":
        log_if_wide(axes.xaxis, values)
        x = values
    else:
        levels, positions = np.unique(values, return_inverse=True)
        axes.set_xticks(range(len(levels)), [format_value(level) for level in levels.tolist()])
        x = positions + np.linspace(-0.2, 0.2, len(values))  # spread, so that none is hidden
    estimates = [finding.estimate for finding in tried.findings]
    colours = [_COLOURS[finding.conclusion] for finding in tried.findings]
    axes.scatter(x, estimates, s=14, c=colours)
    margin = claim.above if np.isfinite(claim.above) else claim.below
    axes.axhline(margin, color="black", lw=0.8)
    axes.set(title=literal(claim.text), xlabel=parameter, ylabel=f"Needs {claim.margin}")
