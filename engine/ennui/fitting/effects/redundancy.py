"""Refusing formulas whose columns are functions of each other.

Collinear columns would share an effect, so that neither shows it. A column that is a square or a
product would stay at its mean while its source moves along a course, which is impossible.
"""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from ennui.arrays import Array
from ennui.errors import BadInput
from ennui.fitting.effects.coding import Coded
from ennui.fitting.effects.formula import Factor, Product, formula_text
from ennui.fitting.effects.terms import Covariate

TermValues = tuple[tuple[Covariate, ...], Array]
"""A term's covariates, and their product in each row."""

# A column is a function of others if they leave less than this share of its variance. That allows
# for numbers that were rounded when they were saved.
_RESIDUAL_SHARE = 1e-4


def _is_explained(target: Array, regressors: Sequence[Array]) -> bool:
    """Tell whether a column is a linear function of some others and a constant."""
    matrix = np.column_stack([np.ones(len(target)), *regressors])
    is_known = ~np.isnan(target + matrix.sum(axis=1))
    matrix = matrix[is_known]
    target = target[is_known]
    residuals = target - matrix @ np.linalg.lstsq(matrix, target)[0]
    return bool(residuals.var() <= _RESIDUAL_SHARE * target.var() + 1e-20)


def refuse_derived_column(
    products: Sequence[Product], values: Mapping[Factor, Sequence[Coded]], person_count: int
) -> None:
    """Refuse a column that is the square of another or the product of two, and give the formula.

    `values` has each factor's covariates, unsplit.
    """
    all_coded = [(factor, coded) for factor, own in values.items() for coded in own]
    # Squares come first, so that a cube is not taken for the product of a column and its square.
    pairs = [*zip(all_coded, all_coded, strict=True), *itertools.combinations(all_coded, 2)]
    for (first, x), (second, y) in pairs:
        linear = [x.values] if x is y else [x.values, y.values]
        for factor, (target, *others) in reversed(list(values.items())):
            is_plain = not others and not target.covariate.levels and factor.call != "log"
            if not is_plain or factor.column in (first.column, second.column):
                continue
            is_between = not any(each.covariate.is_within for each in (target, x, y))
            if is_between and person_count <= len(linear) + 2:
                continue  # with so few people, any column fits
            is_product = _is_explained(target.values, [*linear, x.values * y.values])
            if is_product and not _is_explained(target.values, linear):
                raise _derived_error(products, factor, first, second)


def _derived_error(
    products: Sequence[Product], derived: Factor, first: Factor, second: Factor
) -> BadInput:
    what = f"the product of {first.column} and {second.column}"
    replacements: dict[Factor, Product] = {derived: (first, second)}
    if first == second:
        what = f"{'the square' if first.degree == 1 else 'a power'} of {first.column}"
        curve = Factor(first.column, "poly", first.degree + 1)
        replacements = {derived: (curve,), first: (curve,)}
    rewritten = [
        tuple(dict.fromkeys(new for old in product for new in replacements.get(old, (old,))))
        for product in products
    ]
    return BadInput(
        f"{derived.column} is {what}, so it cannot stay fixed while that changes. Leave the column "
        f'out, and write "{formula_text(list(dict.fromkeys(rewritten)))}".'
    )


def independent_terms(terms: Sequence[TermValues]) -> list[TermValues]:
    """Refuse a term that is a linear function of those before it, and name them.

    An interaction with people's means of a split covariate is dropped instead, since the user did
    not ask for it. It is redundant if, for example, only one group has dropouts.
    """
    kept: list[TermValues] = []
    for covariates, values in terms:
        if not _is_explained(values, [each for _, each in kept]):
            kept.append((covariates, values))
        elif len(covariates) == 1 or all(each.part != "mean" for each in covariates):
            raise _collinear_error(_fewest_explaining(values, kept), covariates)
    return kept


def _fewest_explaining(values: Array, terms: list[TermValues]) -> list[TermValues]:
    """Leave out every term that is not needed to explain some values."""
    for position in reversed(range(len(terms))):
        fewer = terms[:position] + terms[position + 1 :]
        if _is_explained(values, [each for _, each in fewer]):
            terms = fewer
    return terms


def _collinear_error(others: Sequence[TermValues], last: Sequence[Covariate]) -> BadInput:
    culprits = [*(covariates for covariates, _ in others), last]
    *names, name = (":".join(each.name for each in covariates) for covariates in culprits)
    if names == [name]:
        return BadInput(f"{name} enters twice. Write it once.")
    cause = f"{name} is the same in every row"
    if names:
        cause = (
            f"{', '.join(names)} and {name} are collinear, so their effects cannot be told apart"
        )
    advice = f"Leave out {last[0].column}."
    if len(last) > 1:
        advice = "Some combination of their values is missing. Leave out the interaction."
    elif means := [each for own in culprits for each in own if each.part == "mean"]:
        column = means[0].column
        advice = (
            f"{means[0].name} is added because people differ in their mean of {column}. If "
            f'{column} acts alike within and between people, add unsplit = ["{column}"]. '
            "Otherwise leave out one of these columns."
        )
    return BadInput(f"{cause}. {advice}")
