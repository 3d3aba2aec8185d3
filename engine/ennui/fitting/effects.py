"""The terms of a hierarchy: each free parameter, and each column of the data that moves one.

For person i on trial t, a parameter's logit is a_i + Σ b x_i + Σ c_i x_it. A column x_i is constant
within every person, so its effect b is *between* people. The effect c_i of any other is *within*.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ennui import limits
from ennui.arrays import Array
from ennui.errors import BadInput, located
from ennui.fitting.data.reading import Data
from ennui.sheets.sheet import NUMERAL, Sheet


class Term(NamedTuple):
    """A parameter's own a, if it has no column; or else the effect of a column on it."""

    parameter: str
    column: str = ""
    level: str | None = None  # of a column of text: this term's x is 1 there, and 0 elsewhere
    baseline: str | None = None  # that column's first level, which has no term
    is_within: bool = False
    # The x that is used is (x - centre) / scale. As the data have it, it runs from low to high.
    centre: float = 0.0
    scale: float = 1.0
    low: float = 0.0
    high: float = 1.0

    @property
    def name(self) -> str:
        """Its label in a result: "beta", "beta:trial" or "beta:group=tired"."""
        if not self.column:
            return self.parameter
        name = f"{self.parameter}:{self.column}"
        return name if self.level is None else f"{name}={self.level}"

    @property
    def is_personal(self) -> bool:
        """Whether each person has their own value of it, as they do of a and c."""
        return self.is_within or not self.column

    def standardised(self, x: Array | float) -> Array:
        """Centre and scale values of x."""
        return np.asarray((x - self.centre) / self.scale)


def read_effects(given: Mapping[str, Any]) -> dict[str, list[str]]:
    """Check the form of [effects], and give each parameter's columns."""
    example = 'as in beta = ["trial", "group"]'
    effects = {}
    for parameter, listed in given.items():
        columns = list(listed) if isinstance(listed, list | tuple) else [listed]
        if not all(isinstance(column, str) for column in columns):
            raise BadInput(f"[effects] {parameter} must list columns of the data, {example}.")
        effects[parameter] = columns
    return effects


def terms_of(free: Sequence[str], effects: Mapping[str, list[str]], data: Data) -> list[Term]:
    """List a candidate's terms: first its free parameters, and then the effects on each."""
    terms = [Term(name) for name in free]
    for parameter in free:
        columns = effects.get(parameter, [])
        with located(f"{data.location} [effects]"):
            if len({data.effect_header(column) for column in columns}) < len(columns):
                raise BadInput(f"{parameter} lists a column twice.")
            for column in columns:
                terms += _terms_of_column(parameter, column, data)
    return terms


def _levels(sheet: Sheet, header: str) -> list[str]:
    """List the levels of a column of text, sorted. A column of numbers has none."""
    sheet.refuse(sheet.lacks_label(header), lambda _: f"{header} has no value.")
    codes, texts = sheet.distinct(header)
    is_number = np.array([bool(NUMERAL.fullmatch(text)) for text in texts])
    if is_number.any():
        sheet.refuse(
            ~is_number[codes],
            lambda row: f'{header} is "{texts[codes[row]]}", and in other rows a number.',
        )
        return []
    _, labels = sheet.required_labels(header)
    return sorted(labels.tolist())


def _refuse_outcome(column: str, data: Data) -> None:
    """Refuse a column that a trial's choice decides. It would seem to explain that choice."""
    for role in data.roles.outcomes:
        if data.effect_header(column) in data.table.headers.get(role, ()):
            raise BadInput(
                f"{column} is the trial's own {role}, so it would seem to have an effect where "
                f"there is none. Add a column with the {role} of the trial before."
            )


def _terms_of_column(parameter: str, column: str, data: Data) -> list[Term]:
    _refuse_outcome(column, data)
    levels = _levels(data.columns, data.effect_header(column))
    if len(levels) > limits.EFFECT_LEVELS:
        raise BadInput(
            f"{column} has {len(levels):,} levels, and the limit is {limits.EFFECT_LEVELS}."
        )
    terms = [Term(parameter, column)]
    if len(levels) > 1:
        terms = [Term(parameter, column, level, levels[0]) for level in levels[1:]]
    if len(levels) == 1 or np.ptp(_x_of(terms[0], data)) == 0:
        raise BadInput(f"{column} is the same in every row, so it can have no effect.")

    by_term = np.array([_x_of(term, data) for term in terms])
    person = data.people.codes
    _, first_rows = np.unique(person, return_index=True)
    is_within = bool((by_term != by_term[:, first_rows[person]]).any())
    return [
        term._replace(
            is_within=is_within,
            centre=float(x.mean()),
            scale=1.0 if levels else float(x.std()),
            low=float(x.min()),
            high=float(x.max()),
        )
        for term, x in zip(terms, by_term, strict=True)
    ]


def _x_of(term: Term, data: Data) -> Array:
    """Read an effect's x in each row, before it is centred."""
    sheet = data.columns
    header = data.effect_header(term.column)
    if term.level is None:
        return data.numbers(header)
    codes, labels = sheet.required_labels(header)
    return np.asarray(labels[codes] == term.level, float)


def covariates_of(terms: Sequence[Term], data: Data) -> Array:
    """Give the centred and scaled x of each term in each row. That of a parameter's own a is 1."""
    covariates = np.ones((len(data.sheet), len(terms)))
    for index, term in enumerate(terms):
        if term.column:
            covariates[:, index] = term.standardised(_x_of(term, data))
    return covariates


def refuse_new_levels(terms: Sequence[Term], data: Data) -> None:
    """Refuse a level of text that the fit never met, which would count as the first."""
    known: dict[str, set[str | None]] = {}
    for term in terms:
        if term.level is not None:
            known.setdefault(term.column, {term.baseline}).add(term.level)
    for column, levels in known.items():
        _, labels = data.columns.required_labels(data.effect_header(column))
        if new := [label for label in labels if label not in levels]:
            raise BadInput(f'{column} is "{new[0]}" here, and never was in the fit.')
