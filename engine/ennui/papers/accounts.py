"""The three accounts of fatigue against the same manipulations, as Li et al. (2024) ask.

Each account's study has a condition for each manipulation, and ends in a phase named "test".
A manipulation's effect is its difference from a baseline condition in that phase.
"""

import functools
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ennui.analysis.contrasts import contrast
from ennui.papers.claims import UNCLEAR, Measure
from ennui.papers.panels import MARKERS
from ennui.papers.results import in_last_phase, parameter_value, where
from ennui.plots import marks
from ennui.plots.style import COLOURS, Panel

SMALLEST = 0.2
"""The least standardised effect that counts."""
RISES = "rises"
FALLS = "falls"
NO_CHANGE = "no change"
NO_PREDICTION = "no prediction"
MEASURES = "fatigue", "performance"


class Manipulation(NamedTuple):
    """Something done to the agent, with the labels of the two conditions that are compared."""

    name: str
    label: str
    baseline: str


MANIPULATIONS = [
    Manipulation("Time on task", label="longer", baseline="straight"),
    Manipulation("A break", label="break", baseline="straight"),
    Manipulation("Filling the break", label="filled", baseline="break"),
    Manipulation("An incentive raised midway", label="incentive", baseline="straight"),
    Manipulation("A harder task", label="straight", baseline="easier"),
    Manipulation("A similar task, and back", label="similar", baseline="longer"),
    Manipulation("A different task, and back", label="different", baseline="longer"),
]


@dataclass(frozen=True, kw_only=True)
class Account:
    """A theory of fatigue, and how its model expresses the measures and the manipulations."""

    name: str
    measures: Mapping[str, Measure]
    """How to compute each of MEASURES."""
    meanings: Mapping[str, str]
    """What each of MEASURES is, in words."""
    expressions: Mapping[str, str]
    """What each manipulation is, in words, by its name. One that it cannot express is absent."""
    baselines: Mapping[str, str] = field(default_factory=dict)
    """The label of a baseline that is not the usual one, by the manipulation's name."""

    @property
    def experiment(self) -> str:
        return f"accounts_{self.name}"


def _mean_in_test(result: xr.Dataset, output: str, length: str) -> xr.DataArray:
    """Average a time course over the test phase, whose length is the parameter `length`.

    Conditions end at different times, so the test is counted back from each run's last number.
    """
    course = result[output]
    time = str(course.dims[-1])
    present = course.notnull()
    still_to_come = present.sum(time) - present.cumsum(time)
    in_test = still_to_come < parameter_value(result, f"test.{length}")
    return course.where(in_test).mean(time)


ACCOUNTS = [
    Account(
        name="replay",
        measures={
            "fatigue": lambda result: in_last_phase(result, "total_fatigue"),
            "performance": lambda result: 1 / in_last_phase(result, "total_steps"),
        },
        meanings={"fatigue": "summed EVB_C", "performance": "goals reached per step"},
        expressions={
            "Time on task": "Three more episodes",
            "A break": "20 steps free for replay",
            "Filling the break": "Nine replays in ten fail",
            "An incentive raised midway": "The reward, times 4",
            "A harder task": "The hard maze, against the easy one",
            "A similar task, and back": "Three episodes with a detour, against three without",
            "A different task, and back": "Three in the mirrored maze, in the same table of Q",
        },
    ),
    Account(
        name="forgetting",
        measures={
            "fatigue": lambda result: in_last_phase(result, "fatigue"),
            "performance": lambda result: -_mean_in_test(result, "loss", length="steps"),
        },
        meanings={"fatigue": "forgetting", "performance": "less loss on the task"},
        expressions={
            "Time on task": "100 more steps",
            "A break": "50 steps of rehearsing the past task",
            "Filling the break": "No rehearsal: weight decay alone",
            "An incentive raised midway": "The reward ratio, times 4. G foresees it",
            "A harder task": "Teachers of SD 0.65, against 0.5",
            "A similar task, and back": (
                "100 steps on the past task at similarity 0.8, against staying"
            ),
            "A different task, and back": "The same at similarity 0",
        },
        # Similarity holds for the whole run, so the baseline must have it too.
        baselines={"A similar task, and back": "longer, similar"},
    ),
    Account(
        name="resource",
        measures={
            "fatigue": lambda result: _mean_in_test(result, "fatigue", length="trials"),
            "performance": lambda result: in_last_phase(result, "work"),
        },
        meanings={"fatigue": "the drained resource", "performance": "offers worked for"},
        # One resource serves every task, so it predicts nothing about a switch of tasks.
        expressions={
            "Time on task": "30 more offers",
            "A break": "15 trials of imposed rest",
            "Filling the break": "Imposed work, at a quarter of the effort",
            "An incentive raised midway": "The credits, times 4",
            "A harder task": "The full effort, against half",
        },
    ),
]
EXPERIMENTS = [account.experiment for account in ACCOUNTS]


class Effect(NamedTuple):
    """A difference of two conditions' means, in SDs between runs, with its 95% interval."""

    size: float
    low: float
    high: float

    @property
    def sign(self) -> str:
        """Whether the interval lies above ±SMALLEST, below it, within it, or across an edge."""
        if self.low > SMALLEST:
            return RISES
        if self.high < -SMALLEST:
            return FALLS
        if self.low >= -SMALLEST and self.high <= SMALLEST:
            return NO_CHANGE
        return UNCLEAR


Effects = dict[tuple[str, str, str], Effect]
"""By the names of manipulation, account and measure. What an account cannot predict is absent."""


def find_effects(results: Mapping[str, xr.Dataset]) -> Effects:
    """Find every effect that the accounts predict. `results` are by the experiment's name."""
    effects = {}
    for account, measure in itertools.product(ACCOUNTS, MEASURES):
        result = results[account.experiment]
        measured = result[["status"]].assign(measured=account.measures[measure](result))
        for manipulation in MANIPULATIONS:
            if manipulation.name in account.expressions:
                baseline = account.baselines.get(manipulation.name, manipulation.baseline)
                effect = _effect(measured, manipulation.label, baseline)
                effects[manipulation.name, account.name, measure] = effect
    return effects


def _effect(result: xr.Dataset, label: str, baseline: str) -> Effect:
    """Standardise the difference in the output "measured" between two labelled conditions.

    Pairing narrows the interval. The SD is that between runs, which pairing does not shrink.
    """
    found = contrast(result, "measured", {"label": label}, {"label": baseline})
    variances = where(result, label=[label, baseline])["measured"].var("seed", ddof=1)
    sd = np.sqrt(variances.mean())
    if sd == 0:
        return Effect(size=0.0, low=0.0, high=0.0)
    return Effect(
        size=float(found["difference"] / sd),
        low=float(found["low"] / sd),
        high=float(found["high"] / sd),
    )


def telling_apart(effects: Effects) -> list[str]:
    """Write a sentence for each manipulation and measure on which accounts clearly differ."""
    verbs = {RISES: "rises", FALLS: "falls", NO_CHANGE: "stays"}
    sentences = []
    for manipulation, measure in itertools.product(MANIPULATIONS, MEASURES):
        signs = _signs_by_account(effects, manipulation.name, measure)
        clauses = []
        for sign, verb in verbs.items():
            agreeing = [account for account in signs if signs[account] == sign]
            if agreeing:
                clauses.append(f"{verb} under {' and '.join(agreeing)}")
        if len(clauses) > 1:
            sentences.append(f"{manipulation.name}: {measure} {', and '.join(clauses)}.")
    return sentences


def _signs_by_account(effects: Effects, manipulation: str, measure: str) -> dict[str, str]:
    """Collect the sign of one effect from each account that predicts it."""
    signs = {}
    for account in ACCOUNTS:
        effect = effects.get((manipulation, account.name, measure))
        if effect is not None:
            signs[account.name] = effect.sign
    return signs


def effect_rows(effects: Effects) -> list[list[str]]:
    """Tabulate the effects as text: the headings, then a row for each manipulation and account."""
    headings = ["Manipulation", "Account", "As we express it"]
    headings += [measure.capitalize() for measure in MEASURES]
    rows = [headings]
    for manipulation, account in itertools.product(MANIPULATIONS, ACCOUNTS):
        row = [manipulation.name, account.name, account.expressions.get(manipulation.name, "")]
        for measure in MEASURES:
            row.append(_effect_text(effects.get((manipulation.name, account.name, measure))))
        rows.append(row)
    return rows


def _effect_text(effect: Effect | None) -> str:
    if effect is None:
        return NO_PREDICTION
    return f"{effect.sign}, {effect.size:+.2f} ({effect.low:+.2f} to {effect.high:+.2f})"


def to_json(effects: Effects) -> dict[str, Any]:
    """Make the contents of accounts.json."""
    entries = []
    for manipulation, account, measure in itertools.product(MANIPULATIONS, ACCOUNTS, MEASURES):
        entry: dict[str, Any] = {
            "manipulation": manipulation.name,
            "account": account.name,
            "measure": measure,
        }
        effect = effects.get((manipulation.name, account.name, measure))
        if effect is None:
            entry["sign"] = NO_PREDICTION
        else:
            entry["sign"] = effect.sign
            entry["effect"] = effect.size
            entry["interval"] = [effect.low, effect.high]
        entries.append(entry)
    return {"effects": entries, "rows": effect_rows(effects), "tell_apart": telling_apart(effects)}


# The figure


def caption() -> str:
    """Write the figure's caption, which ends with what each account measures."""
    sentences = [
        "Each account works, perhaps does something else, and works again; the effect is measured "
        "in that last stretch. How each manipulation is expressed in each model is our choice, "
        "and was fixed before any outcome was seen. The models' units differ, so only signs and "
        f"standardised effects can be compared. An effect within ±{SMALLEST}, the grey band, "
        "counts as no change."
    ]
    for account in ACCOUNTS:
        sentences.append(
            f"Under {account.name}, fatigue is {account.meanings['fatigue']} and performance is "
            f"{account.meanings['performance']}."
        )
    return " ".join(sentences)


def panels(effects: Effects) -> list[Panel]:
    """Make a panel for each measure."""
    return [functools.partial(_draw_effects, effects, measure) for measure in MEASURES]


def _draw_effects(effects: Effects, measure: str, axes: Axes) -> None:
    """Draw a row for each manipulation, and in it each account's effect with its interval."""
    axes.axvspan(-SMALLEST, SMALLEST, color="#e8e8e8", linewidth=0)
    point_of = {}  # one of each account's, for the legend
    for index, account in enumerate(ACCOUNTS):
        colour = COLOURS[index]
        offset = 0.26 * (index - 1)
        for row, manipulation in enumerate(MANIPULATIONS):
            y = row + offset
            effect = effects.get((manipulation.name, account.name, measure))
            if effect is None:
                axes.text(0, y, NO_PREDICTION, color=colour, fontsize=7, ha="center", va="center")
            else:
                axes.hlines(y, effect.low, effect.high, colour, linewidth=1.2)
                (point,) = axes.plot(effect.size, y, MARKERS[index], color=colour)
                point_of[account.name] = point
    _label_effect_axes(axes, measure)
    marks.legend_above(axes, list(point_of.values()), list(point_of))


def _label_effect_axes(axes: Axes, measure: str) -> None:
    """Scale the effects, name the rows, and rule a line between one row and the next."""
    axes.set_xscale("symlog", linthresh=1)
    farthest = max(abs(limit) for limit in axes.get_xlim())
    ticks = [tick for tick in (-10, -3, -1, 0, 1, 3, 10) if abs(tick) <= 3 * farthest]
    axes.set_xticks(ticks, [str(tick) for tick in ticks])

    rows = np.arange(len(MANIPULATIONS))
    axes.set_yticks(rows, [manipulation.name for manipulation in MANIPULATIONS])
    axes.set_yticks(rows - 0.5, minor=True)
    axes.grid(axis="y", which="minor", color="#dddddd")
    axes.tick_params(which="minor", length=0)
    axes.set(ylim=(len(rows) - 0.5, -0.5), title=f"Effect on {measure}")
    axes.set(xlabel="SDs between runs (logarithmic past 1)", ylabel="Manipulation")
