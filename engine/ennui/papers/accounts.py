"""The three accounts of fatigue against the same manipulations, as Li et al. (2024) ask.

Each account's study has a condition for each manipulation, and ends in a phase named "test".
"""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ennui.analysis.contrasts import contrast
from ennui.papers.results import parameter_value, where
from ennui.plots import marks
from ennui.plots.style import COLOURS, Panel

SMALLEST = 0.2
"""The least standardised effect that counts."""
RISES = "rises"
FALLS = "falls"
NO_CHANGE = "no change"
NO_PREDICTION = "no prediction"
MEASURES = "fatigue", "performance"
MANIPULATIONS = {  # each with the labels of its condition and of the one that it is set against
    "Time on task": ("longer", "straight"),
    "A break": ("break", "straight"),
    "Filling the break": ("filled", "break"),
    "An incentive raised midway": ("incentive", "straight"),
    "A harder task": ("straight", "easier"),
    "A similar task, and back": ("similar", "longer"),
    "A different task, and back": ("different", "longer"),
}


def _in_test(name: str) -> Callable[[xr.Dataset], xr.DataArray]:
    return lambda result: result[f"{name}_by_phase"].isel(phase=-1, drop=True)


def _mean_in_test(name: str, length: str, sign: int = 1) -> Callable[[xr.Dataset], xr.DataArray]:
    """Of a course, whose last numbers are the test's."""

    def measure(result: xr.Dataset) -> xr.DataArray:
        course = result[name]
        along, present = str(course.dims[-1]), course.notnull()
        later = present.sum(along) - present.cumsum(along)
        return sign * course.where(later < parameter_value(result, f"test.{length}")).mean(along)

    return measure


@dataclass(frozen=True)
class Account:
    name: str
    measures: Mapping[str, tuple[str, Callable[[xr.Dataset], xr.DataArray]]]
    expressions: Sequence[str]  # of each manipulation; empty where it makes no prediction
    references: Mapping[str, str]  # by a condition's label, where it is set against another

    @property
    def experiment(self) -> str:
        return f"accounts_{self.name}"


ACCOUNTS = [
    Account(
        "replay",
        {
            "fatigue": ("summed EVB_C", _in_test("total_fatigue")),
            "performance": ("goals reached per step", lambda r: 1 / _in_test("total_steps")(r)),
        },
        [
            "Three more episodes",
            "20 steps free for replay",
            "Nine replays in ten fail",
            "The reward, times 4",
            "The hard maze, against the easy one",
            "Three episodes with a detour, against three without",
            "Three in the mirrored maze, in the same table of Q",
        ],
        {},
    ),
    Account(
        "forgetting",
        {
            "fatigue": ("forgetting", _in_test("fatigue")),
            "performance": ("less loss on the task", _mean_in_test("loss", "steps", -1)),
        },
        [
            "100 more steps",
            "50 steps of rehearsing the past task",
            "No rehearsal: weight decay alone",
            "The reward ratio, times 4. G foresees it",
            "Teachers of SD 0.65, against 0.5",
            "100 steps on the past task at similarity 0.8, against staying",
            "The same at similarity 0",
        ],
        {"similar": "longer, similar"},
    ),
    Account(
        "resource",
        {
            "fatigue": ("the drained resource", _mean_in_test("fatigue", "trials")),
            "performance": ("offers worked for", _in_test("work")),
        },
        [
            "30 more offers",
            "15 trials of imposed rest",
            "Imposed work, at a quarter of the effort",
            "The credits, times 4",
            "The full effort, against half",
            "",  # one resource serves every task
            "",
        ],
        {},
    ),
]


class Effect(NamedTuple):
    """In SDs between runs, with its 95% interval."""

    size: float
    low: float
    high: float

    @property
    def sign(self) -> str:
        if self.low > SMALLEST or self.high < -SMALLEST:
            return RISES if self.size > 0 else FALLS
        return NO_CHANGE if self.low >= -SMALLEST and self.high <= SMALLEST else "unclear"


Effects = dict[tuple[str, str, str], Effect]
"""By manipulation, account and measure. What an account does not predict is absent."""


def _effect(result: xr.Dataset, values: xr.DataArray, labels: Sequence[str]) -> Effect:
    """Pairing narrows the interval. The SD is that between runs, which pairing does not shrink."""
    measured = result[["status"]].assign(measured=values)
    found = contrast(measured, "measured", {"label": labels[0]}, {"label": labels[1]})
    sd = np.sqrt(where(measured, label=labels)["measured"].var("seed", ddof=1).mean())
    return Effect(
        *(float(found[name] / sd) if sd else 0.0 for name in ("difference", "low", "high"))
    )


def find_effects(results: Mapping[str, xr.Dataset]) -> Effects:
    effects = {}
    for account, measure in itertools.product(ACCOUNTS, MEASURES):
        result = results[account.experiment]
        values = account.measures[measure][1](result)
        for name, expressed in zip(MANIPULATIONS, account.expressions, strict=True):
            label, usual = MANIPULATIONS[name]
            if expressed:
                labels = [label, account.references.get(label, usual)]
                effects[name, account.name, measure] = _effect(result, values, labels)
    return effects


def telling_apart(effects: Effects) -> list[str]:
    """A sentence for each manipulation and measure on which two accounts clearly differ."""
    sentences = []
    for name, measure in itertools.product(MANIPULATIONS, MEASURES):
        signs = {a: e.sign for (n, a, m), e in effects.items() if (n, m) == (name, measure)}
        groups = {
            verb: [account for account in signs if signs[account] == sign]
            for sign, verb in {RISES: RISES, FALLS: FALLS, NO_CHANGE: "stays"}.items()
        }
        clauses = [f"{verb} under {' and '.join(each)}" for verb, each in groups.items() if each]
        if len(clauses) > 1:
            sentences.append(f"{name}: {measure} {', and '.join(clauses)}.")
    return sentences


def effect_rows(effects: Effects) -> list[list[str]]:
    def cell(effect: Effect | None) -> str:
        return (
            "{}, {:+.2f} ({:+.2f} to {:+.2f})".format(effect.sign, *effect)
            if effect
            else NO_PREDICTION
        )

    rows = [["Manipulation", "Account", "As we express it", *map(str.capitalize, MEASURES)]]
    for (index, name), account in itertools.product(enumerate(MANIPULATIONS), ACCOUNTS):
        cells = (cell(effects.get((name, account.name, measure))) for measure in MEASURES)
        rows.append([name, account.name, account.expressions[index], *cells])
    return rows


def to_json(effects: Effects) -> dict[str, Any]:
    keys = "manipulation", "account", "measure"
    cells = []
    for place in itertools.product(MANIPULATIONS, (a.name for a in ACCOUNTS), MEASURES):
        effect = effects.get(place)
        numbers = {"effect": effect.size, "interval": effect[1:]} if effect else {}
        sign = effect.sign if effect else NO_PREDICTION
        cells.append(dict(zip(keys, place, strict=True)) | {"sign": sign, **numbers})
    return {"effects": cells, "rows": effect_rows(effects), "tell_apart": telling_apart(effects)}


def _draw(effects: Effects, measure: str, axes: Axes) -> None:
    handles = []
    axes.axvspan(-SMALLEST, SMALLEST, color="#e8e8e8", linewidth=0)
    for index, (account, colour, marker) in enumerate(zip(ACCOUNTS, COLOURS, "osD", strict=False)):
        for row, name in enumerate(MANIPULATIONS):
            y, effect = row + 0.26 * (index - 1), effects.get((name, account.name, measure))
            if effect:
                axes.hlines(y, effect.low, effect.high, colour, linewidth=1.2)
                (point,) = axes.plot(effect.size, y, marker, color=colour)
            else:
                axes.text(0, y, NO_PREDICTION, color=colour, fontsize=7, ha="center", va="center")
        handles.append(point)
    axes.set_xscale("symlog", linthresh=1)
    ticks = [x for x in (-10, -3, -1, 0, 1, 3, 10) if abs(x) <= 3 * max(map(abs, axes.get_xlim()))]
    axes.set_xticks(ticks, map(str, ticks))
    axes.set_yticks(range(len(MANIPULATIONS)), list(MANIPULATIONS))
    axes.set_yticks(np.arange(len(MANIPULATIONS)) - 0.5, minor=True)
    axes.grid(axis="y", which="minor", color="#dddddd")
    axes.tick_params(which="minor", length=0)
    axes.set(ylim=(len(MANIPULATIONS) - 0.5, -0.5), title=f"Effect on {measure}")
    axes.set(xlabel="SDs between runs (logarithmic past 1)", ylabel="Manipulation")
    marks.legend_above(axes, handles, [account.name for account in ACCOUNTS])


def panels(effects: Effects) -> list[Panel]:
    return [functools.partial(_draw, effects, measure) for measure in MEASURES]


CAPTION = (
    "Each account works, perhaps does something else, and works again; the effect is measured in "
    "that last stretch. How each manipulation is expressed in each model is our choice, and was "
    "fixed before any outcome was seen. The models' units differ, so only signs and standardised "
    f"effects can be compared. An effect within ±{SMALLEST}, the grey band, counts as no change. "
    + " ".join(
        f"Under {a.name}, fatigue is {a.measures['fatigue'][0]} and performance is "
        f"{a.measures['performance'][0]}."
        for a in ACCOUNTS
    )
)
