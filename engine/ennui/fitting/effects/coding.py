"""Making covariates from the columns of the data, by formulaic's contrasts and polynomials."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ennui import limits
from ennui.arrays import Array
from ennui.declare.likelihood import Observed
from ennui.errors import BadInput
from ennui.fitting.data.choices import MISSED
from ennui.fitting.data.reading import Data
from ennui.fitting.effects.formula import Factor
from ennui.fitting.effects.terms import Covariate, Term
from ennui.sheets.names import PARTICIPANT, is_usual_name
from ennui.sheets.sheet import NUMERAL, appearance, as_text, object_array

_SPLIT_SHARE = 0.1  # a covariate is split if the SD of people's means is over this share of its own
_GROUP_CODE_COUNTS = range(3, 7)  # so many whole numbers between people may be codes of groups


class Coded(NamedTuple):
    """A covariate with its standardised value in each row of the data, or NaN in a gap."""

    covariate: Covariate
    values: Array


class Columns:
    """Reads the columns that effects name.

    A row that is not scored may lack a value, and that of a missed choice is never read. Such a
    gap counts in no mean or SD, and takes the value of the person's previous trial.
    """

    def __init__(self, data: Data, everyone: Sequence[Observed]) -> None:
        self.data = data
        self.person = data.people.codes  # by row
        is_scored = np.zeros(len(self.person), bool)
        self._is_read = np.ones(len(self.person), bool)
        for observed in everyone:
            is_scored[observed.rows[observed.data["scored"]]] = True
            if "choice" in (observed.data.dtype.names or ()):
                self._is_read[observed.rows] = observed.data["choice"] != MISSED
        if not (counts := np.bincount(self.person, self._is_read)).all():
            raise BadInput(f"participant {data.labels[counts.argmin()]} missed every trial.")
        # These two have only the rows that are read.
        self._sheet = data.columns.select(self._is_read)
        self._is_scored = is_scored[self._is_read]

    def _in_all_rows(self, values: Array) -> Array:
        """Spread values over all rows, with NaN in those that are not read."""
        spread = np.full((len(self.person), *values.shape[1:]), np.nan, values.dtype)
        spread[self._is_read] = values
        return spread

    def is_categorical(self, factor: Factor) -> bool:
        """Tell whether a factor has levels: by C(), as a pandas category, or as text."""
        if factor.call:
            return factor.call == "C"
        header = self.data.effect_header(factor.column)
        if header in self._sheet.categories:
            return True
        if self._sheet.columns[header].dtype.kind in "fiu":
            return False
        return not self._sheet.matches(header, lambda text: bool(NUMERAL.fullmatch(text))).any()

    def numbers(self, column: str, for_log: bool = False) -> Array:
        """Read a column of numbers, with NaN where one is missing."""
        header = self.data.effect_header(column)
        try:
            numbers = self._sheet.numbers(header)
        except BadInput as error:
            raise BadInput(f"{error} If it is a factor, write {Factor(column, 'C')}.") from None
        is_known = abs(numbers) <= limits.MAGNITUDE
        self._sheet.refuse(self._is_scored & ~is_known, lambda _: f"{header} has no value.")
        if for_log:
            reason = "which has no log. Add a column in which all are above 0."
            self._sheet.refuse(numbers <= 0, lambda row: f"{header} is {numbers[row]:g}, {reason}")
        return self._in_all_rows(np.where(is_known, numbers, np.nan))

    def labels(self, column: str) -> tuple[Array, list[str]]:
        """Read a factor's label in each row, or NaN. List also its levels in their own order.

        A level that no scored trial has comes last, so that it is not the reference.
        """
        header = self.data.effect_header(column)
        is_missing = self._sheet.lacks_label(header)
        self._sheet.refuse(self._is_scored & is_missing, lambda _: f"{header} has no value.")
        known = self._sheet.select(~is_missing)
        codes, distinct = known.labels(header)
        known.refuse_spreadsheet_errors(header, codes, distinct)
        texts = [as_text(label) for label in distinct.tolist()]
        levels = sorted(texts)
        if all(map(NUMERAL.fullmatch, texts)):
            numbers = known.numbers(header)[np.unique(codes, return_index=True)[1]]
            texts = [as_text(number) for number in numbers.tolist()]  # so that 1.0 is 1
            levels = [as_text(number) for number in np.unique(numbers).tolist()]
        labels = np.full(len(is_missing), np.nan, object)
        labels[~is_missing] = object_array(texts)[codes]
        levels = _in_stated_order(levels, self._sheet.categories.get(header, []))
        scored_levels = set(labels[self._is_scored])
        return self._in_all_rows(labels), sorted(levels, key=lambda each: each not in scored_levels)

    def indicators(self, column: str, levels: Sequence[str], whose: str) -> Array:
        """Give the 0/1 column of each level but the first, with NaN where the label is missing."""
        from formulaic.transforms import encode_contrasts

        labels, _ = self.labels(column)
        is_known = pd.notna(labels)
        self.data.columns.refuse(
            is_known & ~pd.Index(labels, object).isin(levels),
            lambda row: f'{column} is "{labels[row]}", which is not among {whose}.',
        )
        coded = np.full((len(labels), len(levels) - 1), np.nan)
        coded[is_known] = encode_contrasts(
            labels[is_known], levels=levels, reduced_rank=True, output="numpy"
        )
        return coded.T

    def person_means(self, values: Array) -> Array:
        """Average the known values of each person."""
        return np.asarray(pd.Series(values).groupby(self.person).mean())

    def varies_within(self, values: Array) -> bool:
        """Tell whether any person has two different values."""
        by_person = pd.Series(values).groupby(self.person)
        return bool((by_person.max() > by_person.min()).any())

    def filled(self, values: Array) -> Array:
        """Fill each gap with the person's previous value or, at their start, with their first."""
        rows = self.data.order.rows
        person = self.person[rows]
        filled = np.empty(len(rows))
        filled[rows] = pd.Series(values[rows]).groupby(person).ffill().groupby(person).bfill()
        return filled


def _in_stated_order(levels: Sequence[str], stated: Sequence[str]) -> list[str]:
    """Put levels in the stated order, if that has them all. Unused levels are dropped."""
    if not set(levels) <= set(stated):
        return list(levels)
    return [level for level in dict.fromkeys(stated) if level in levels]


def code_factor(columns: Columns, factor: Factor) -> list[Coded]:
    """Make the covariates of one factor of a formula, and standardise them."""
    _refuse_outcome_or_id(columns.data, factor.column)
    if columns.is_categorical(factor):
        covariates, bases = _code_levels(columns, factor)
    else:
        covariates, bases = _code_numbers(columns, factor)

    is_within = any(map(columns.varies_within, bases))
    coded = []
    for covariate, basis in zip(covariates, bases, strict=True):
        known = basis[~np.isnan(basis)]
        standardised = covariate._replace(
            is_within=is_within,
            divides_groups=not is_within and len(np.unique(known)) == 2,
            centre=float(known.mean()),
            scale=1.0 if covariate.levels else float(known.std()),
        )
        coded.append(Coded(standardised, standardised.standardised(basis)))
    return coded


def _refuse_outcome_or_id(data: Data, column: str) -> None:
    """Refuse a column that the trial's choice decides, and one that identifies the participant."""
    header = data.effect_header(column)
    for role in data.roles.outcomes:
        if header in data.table.headers.get(role, ()):
            raise BadInput(
                f"{column} is the trial's own {role}, so it would seem to have an effect where "
                f"there is none. Add a column with the {role} of the trial before."
            )
    labels = data.people.columns.get(header)
    if labels is None:
        return
    if is_usual_name(header, PARTICIPANT) or len(set(labels)) == len(labels):
        raise _id_error(column)


def _id_error(column: str) -> BadInput:
    return BadInput(
        f"{column} identifies the participant, and each has their own values already. Leave it out."
    )


def _code_levels(columns: Columns, factor: Factor) -> tuple[list[Covariate], Array]:
    """Give the covariate and the indicator of each level but the first."""
    column = factor.column
    labels, levels = columns.labels(column)
    if len(levels) == 1:
        raise _constant_error(column)
    codes, _ = pd.factorize(labels)
    is_between = not columns.varies_within(np.where(codes < 0, np.nan, codes))
    if is_between and len(levels) == len(columns.data.labels):
        raise _id_error(column)
    if len(levels) > limits.EFFECT_LEVELS:
        raise BadInput(
            f"{column} has {len(levels):,} levels, and the limit is {limits.EFFECT_LEVELS}."
        )
    if factor.levels:
        levels = [level for level in factor.levels if level in levels] or list(factor.levels)
    else:
        _refuse_similar_levels(column, levels)
    indicators = columns.indicators(column, levels, f"the levels of {factor}")
    return [Covariate(column, level=each, levels=tuple(levels)) for each in levels[1:]], indicators


def _refuse_similar_levels(column: str, levels: Sequence[str]) -> None:
    """Refuse levels that differ only in letter case or in spaces, which is probably a typo."""
    first_alike: dict[str, str] = {}
    for level in levels:
        if (first := first_alike.setdefault(appearance(level), level)) != level:
            raise BadInput(
                f'{column} has the levels "{first}" and "{level}", which is probably a typo. Write '
                f"them alike in the data. If they do differ, write "
                f"{Factor(column, 'C', levels=tuple(levels))}."
            )


def _constant_error(column: str) -> BadInput:
    return BadInput(f"{column} is the same in every row, so it can have no effect.")


def _code_numbers(columns: Columns, factor: Factor) -> tuple[list[Covariate], Array]:
    """Give the covariates and the bases of a column of numbers: one, or one for each degree."""
    from formulaic.transforms import poly

    column = factor.column
    numbers = columns.numbers(column, for_log=factor.call == "log")
    distinct = np.unique(numbers[~np.isnan(numbers)])
    if len(distinct) == 1:
        raise _constant_error(column)
    if len(distinct) <= factor.degree:
        raise BadInput(f"{column} has {len(distinct)} different values, too few for {factor}.")
    are_codes = len(distinct) in _GROUP_CODE_COUNTS and (distinct == distinct.round()).all()
    if are_codes and not factor.call and not columns.varies_within(numbers):
        raise BadInput(
            f"{column} has only the values {', '.join(map(as_text, distinct.tolist()))} between "
            f"people, which may be codes of groups. Write {Factor(column, 'C')} if they are, or "
            f"{Factor(column, 'scale')} if they are amounts."
        )

    low, high = distinct[[0, -1]].tolist()
    covariates = [Covariate(column, is_log=factor.call == "log", low=low, high=high)]
    for degree in range(2, factor.degree + 1):
        state: dict[str, dict[int, float]] = {}
        poly(numbers, degree, _state=state)
        recurrence = {key: [float(own[k]) for k in sorted(own)] for key, own in state.items()}
        covariates.append(covariates[0]._replace(degree=degree, recurrence=recurrence))
    return covariates, np.array([covariate.basis(numbers) for covariate in covariates])


def _ends_within(columns: Columns, coded: Coded) -> dict[str, Any]:
    """Shorten a number's course to the departures that people have from their own means."""
    covariate, values = coded
    if covariate.is_factor:
        return {}
    departures = values - columns.person_means(values)[columns.person]
    ends = covariate.centre + covariate.scale * np.nanquantile(departures, [0, 1])
    low, high = np.clip(np.exp(ends) if covariate.is_log else ends, covariate.low, covariate.high)
    return {"low": float(low), "high": float(high)}


def split_if_needed(columns: Columns, coded: list[Coded]) -> list[Coded]:
    """Split a factor's covariates if they vary both within and between people.

    Each gives the departure from a person's own mean, and that mean. Means that add nothing to
    those before them are left out. That happens if, for example, the sessions have only two
    lengths, and there is a polynomial of the trial.
    """
    shares = [columns.person_means(each.values).std() / np.nanstd(each.values) for each in coded]
    if not coded[0].covariate.is_within or max(shares) <= _SPLIT_SHARE:
        return coded
    ends = _ends_within(columns, coded[0])
    departures = []
    means = []
    kept_means = [np.ones(len(columns.data.labels))]
    for covariate, values in coded:
        own_means = columns.person_means(values)
        by_row = own_means[columns.person]
        departures.append(Coded(covariate._replace(part="departure", **ends), values - by_row))
        if np.linalg.matrix_rank([*kept_means, own_means], tol=1e-6) > len(kept_means):
            kept_means.append(own_means)
            unscaled = covariate.centre + covariate.scale * own_means
            low, high = float(unscaled.min()), float(unscaled.max())
            of_means = covariate._replace(part="mean", is_within=False, low=low, high=high)
            means.append(Coded(of_means, by_row))
    if coded[0].covariate.is_factor:
        _refuse_partly_within(columns, departures)
    return departures + means


def _refuse_partly_within(columns: Columns, departures: Sequence[Coded]) -> None:
    """Refuse a factor of which some levels differ only between people, as after a stray label."""
    values = np.nan_to_num([each.values for each in departures])
    if np.linalg.matrix_rank(values, tol=1e-6) == len(departures):
        return
    column = departures[0].covariate.column
    row = int(abs(values).max(axis=0).argmax())
    labels, _ = columns.labels(column)
    raise BadInput(
        f'{columns.data.columns.location(row)} {column} is "{labels[row]}", unlike in this '
        "participant's other rows, while some of its levels differ only between people. If that is "
        "a typo, correct it. Otherwise use one column for the groups and one for the conditions, "
        f'or add unsplit = ["{column}"].'
    )


def _whole_values(columns: Columns, covariate: Covariate) -> Array:
    """Give a known covariate's standardised values before any split, with NaN in the gaps."""
    if covariate.level is None:
        numbers = columns.numbers(covariate.column, for_log=covariate.is_log)
    else:
        indicators = columns.indicators(covariate.column, covariate.levels, "the fit's levels")
        numbers = indicators[covariate.levels.index(covariate.level) - 1]
    return covariate.standardised(covariate.basis(numbers))


def split_means(columns: Columns, terms: Sequence[Term]) -> dict[str, Array]:
    """Give each person's mean of each covariate that is split, by the covariate's name."""
    return {
        covariate.name: columns.person_means(_whole_values(columns, covariate))
        for term in terms
        for covariate in term.covariates
        if covariate.part == "departure"
    }


def design_matrix(columns: Columns, terms: Sequence[Term], means: Mapping[str, Array]) -> Array:
    """Give the product of each term's multipliers in each row. `means` are from `split_means`."""
    matrix = np.ones((len(columns.person), len(terms)))
    for index, term in enumerate(terms):
        for covariate in term.multipliers:
            values = _whole_values(columns, covariate)
            if covariate.part == "departure":
                values = values - means[covariate.name][columns.person]
            elif covariate.part == "mean":
                values = means[covariate._replace(part="departure").name][columns.person]
            matrix[:, index] *= columns.filled(values)
    return matrix
