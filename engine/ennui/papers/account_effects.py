"""What each manipulation does in each account, and which manipulations tell the accounts apart.

A *cell* is one manipulation, account and outcome. It has an effect under each mapping, and it has
a sign only if they all agree.
"""

import itertools
import math
import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ennui.analysis.contrasts import contrast
from ennui.papers.accounts import ACCOUNTS, FREE, IMPOSED, MANIPULATIONS, OUTCOMES, WORK, Levels
from ennui.papers.claims import (
    DEPENDS,
    MOST_LEFT_OUT,
    UNCLEAR,
    finite_or_none,
    share_left_out,
    usable_runs,
    widened,
)
from ennui.papers.results import is_paired, where

SMALLEST = 0.2
"""The least standardised effect that counts."""
RISES = "rises"
FALLS = "falls"
NO_CHANGE = "no change"
NO_PREDICTION = "no prediction"
NOTHING_TELLS_APART = "None: no two accounts have different signs that survive every mapping."
_VERBS = {RISES: "rises", FALLS: "falls", NO_CHANGE: "stays"}
_KINDS_OF_WORK = {IMPOSED: "imposed work", FREE: "free choice"}


class Effect(NamedTuple):
    """A difference of two conditions' means, in SDs between runs, with its 95% interval."""

    mapping: Levels
    size: float
    low: float
    high: float
    left_out: float = 0.0  # the greater share of a condition's runs that flags took

    @property
    def sign(self) -> str:
        """Whether the interval lies above ±SMALLEST, below it, or within it. Else it is unclear."""
        if self.left_out > MOST_LEFT_OUT:
            return UNCLEAR
        if self.low > SMALLEST:
            return RISES
        if self.high < -SMALLEST:
            return FALLS
        if self.low >= -SMALLEST and self.high <= SMALLEST:
            return NO_CHANGE
        return UNCLEAR

    @property
    def text(self) -> str:
        text = f"{self.sign}, {self.size:+.2f} ({self.low:+.2f} to {self.high:+.2f})"
        return f"{text}; {self.left_out:.0%} left out" if self.left_out else text


@dataclass(frozen=True)
class Cell:
    """One manipulation's effects on one outcome of one account: an effect for each mapping."""

    effects: list[Effect]

    @property
    def sign(self) -> str:
        """The sign that every mapping gives. It "depends" if two clear signs differ."""
        signs = {effect.sign for effect in self.effects}
        if len(signs - {UNCLEAR}) > 1:
            return DEPENDS
        return UNCLEAR if UNCLEAR in signs else signs.pop()

    @property
    def has_sign(self) -> bool:
        return self.sign in _VERBS

    def is_decided_by(self, factors: Collection[str]) -> bool:
        """Tell whether mappings that agree in these factors never have different clear signs."""
        sign_at: dict[tuple[str, ...], str] = {}
        for effect in self.effects:
            levels = tuple(effect.mapping[factor] for factor in factors)
            if effect.sign != UNCLEAR and sign_at.setdefault(levels, effect.sign) != effect.sign:
                return False
        return True

    @property
    def depends_on(self) -> list[str]:
        """The fewest factors that decide its sign. If several sets do, the factors of them all."""
        factors = list(self.effects[0].mapping)
        for count in range(len(factors)):
            deciding = list(filter(self.is_decided_by, itertools.combinations(factors, count)))
            if deciding:
                return [factor for factor in factors if any(factor in each for each in deciding)]
        return factors

    @property
    def conclusion(self) -> str:
        """Its sign, or what that depends on."""
        if self.sign != DEPENDS:
            return self.sign
        *others, last = self.depends_on
        return f"depends on {', '.join(others)} and {last}" if others else f"depends on {last}"

    @property
    def text(self) -> str:
        """Its conclusion, and its effects from the least to the greatest."""
        sizes = np.array([effect.size for effect in self.effects])
        return f"{self.conclusion} ({sizes.min():+.2f} to {sizes.max():+.2f})"


Cells = dict[tuple[str, str, str], Cell]
"""By the names of manipulation, account and outcome. What an account cannot predict is absent."""


def find_cells(results: Mapping[str, xr.Dataset]) -> Cells:
    """Find every effect that the accounts predict. `results` are by the experiment's name."""
    cells: Cells = {}
    for account in ACCOUNTS:
        expressed = [each for each in MANIPULATIONS if each.name in account.expressions]
        for outcome, mapping, measured in account.measured(results):
            for name, label, usual_baseline in expressed:
                baseline = account.baselines.get(name, usual_baseline)
                cell = cells.setdefault((name, account.name, outcome), Cell([]))
                cell.effects.append(_effect(mapping, measured, label, baseline))
    return cells


def _effect(mapping: Levels, result: xr.Dataset, label: str, baseline: str) -> Effect:
    """Standardise the difference in the variable "measured" between two labelled conditions.

    Pairing narrows the interval. The SD is that between runs, which pairing does not shrink.
    """
    both = where(result, label=[label, baseline])
    usable = usable_runs(both["status"].values, is_paired(result))
    left_out = share_left_out(usable)
    if usable.sum(axis=1).min() < 2:
        return Effect(mapping, math.nan, math.nan, math.nan, left_out)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* flagged or lack measured")  # the effect says so
        found = contrast(result, "measured", {"label": label}, {"label": baseline})
    sd = np.sqrt(both["measured"].var("seed", ddof=1).mean())
    if sd == 0 and found["difference"] == 0:
        return Effect(mapping, 0.0, 0.0, 0.0, left_out)
    size, low, high = (float(found[name] / sd) for name in ("difference", "low", "high"))
    means = both["measured"].where(both["status"] == 0).mean("seed").swap_dims(condition="label")
    with_partners = float((means.sel(label=label) - means.sel(label=baseline)) / sd)
    return Effect(mapping, size, *widened(low, high, with_partners - size), left_out)


def telling_apart(cells: Cells) -> list[str]:
    """Write a sentence for each experiment in which accounts' signs differ.

    An experiment either imposes work or leaves it free, so it tests only the accounts that predict
    its outcome under that kind of work.
    """
    sentences = []
    for manipulation, outcome, work in itertools.product(MANIPULATIONS, OUTCOMES, _KINDS_OF_WORK):
        signs = _signs_by_account(cells, manipulation.name, outcome, work)
        clauses = []
        for sign, verb in _VERBS.items():
            agreeing = [account for account in signs if signs[account] == sign]
            if agreeing:
                clauses.append(f"{verb} under {' and '.join(agreeing)}")
        if len(clauses) > 1:
            experiment = f"{manipulation.name}, with {_KINDS_OF_WORK[work]}"
            sentences.append(f"{experiment}: {outcome} {', and '.join(clauses)}.")
    return sentences


def _signs_by_account(cells: Cells, manipulation: str, outcome: str, work: str) -> dict[str, str]:
    """Collect the sign of one cell from each account that has a mapping with this kind of work."""
    signs = {}
    for account in ACCOUNTS:
        cell = cells.get((manipulation, account.name, outcome))
        if cell is not None and any(effect.mapping[WORK] == work for effect in cell.effects):
            signs[account.name] = cell.sign
    return signs


def cell_rows(cells: Cells, in_full: bool = True) -> list[list[str]]:
    """Tabulate the cells as text: the headings, then a row for each manipulation and account.

    Unless it is `in_full`, the table has the conclusions alone.
    """
    rows = [["Manipulation", "Account", "As we express it", *map(str.capitalize, OUTCOMES)]]
    for manipulation, account in itertools.product(MANIPULATIONS, ACCOUNTS):
        row = [manipulation.name, account.name, account.expressions.get(manipulation.name, "")]
        for outcome in OUTCOMES:
            cell = cells.get((manipulation.name, account.name, outcome))
            if cell is None:
                row.append(NO_PREDICTION)
            else:
                row.append(cell.text if in_full else cell.conclusion)
        rows.append(row)
    if in_full:
        return rows
    return [[manipulation, account, *rest] for manipulation, account, _, *rest in rows]


def effect_rows(cells: Cells) -> list[list[str]]:
    """Tabulate every effect as text: the headings, then a row for each cell and mapping."""
    rows = [["Manipulation", "Account", "Outcome", "Mapping", "Effect (95% interval)"]]
    for manipulation, account, outcome in itertools.product(MANIPULATIONS, ACCOUNTS, OUTCOMES):
        key = manipulation.name, account.name, outcome
        for effect in cells.get(key, Cell([])).effects:
            rows.append([*key, ", ".join(effect.mapping.values()), effect.text])
    return rows


def _effect_json(effect: Effect) -> dict[str, Any]:
    return {
        "mapping": effect.mapping,
        "sign": effect.sign,
        "effect": finite_or_none(effect.size),
        "interval": [finite_or_none(effect.low), finite_or_none(effect.high)],
        "left_out": effect.left_out,
    }


def to_json(cells: Cells) -> dict[str, Any]:
    """Make the contents of accounts.json."""
    entries = []
    for manipulation, account, outcome in itertools.product(MANIPULATIONS, ACCOUNTS, OUTCOMES):
        cell = cells.get((manipulation.name, account.name, outcome))
        entries.append(
            {
                "manipulation": manipulation.name,
                "account": account.name,
                "measure": outcome,
                "sign": cell.sign if cell else NO_PREDICTION,
                "depends_on": cell.depends_on if cell else [],
                "mappings": [_effect_json(effect) for effect in cell.effects] if cell else [],
            }
        )
    return {"effects": entries, "rows": cell_rows(cells), "tell_apart": telling_apart(cells)}
