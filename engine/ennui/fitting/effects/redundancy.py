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
    for factor, (target, *others) in reversed(list(values.items())):
        if others or target.covariate.levels or factor.call == "log":
            continue
        sources = [
            (source, coded)
            for source, own in values.items()
            for coded in own
            if source.column != factor.column
        ]
        for (first, x), (second, y) in itertools.combinations_with_replacement(sources, 2):
            linear = [x.values] if x is y else [x.values, y.values]
            is_between = not any(each.covariate.is_within for each in (target, x, y))
            if is_between and person_count <= len(linear) + 2:
                continue  # with so few people, any column fits
            is_product = _is_explained(target.values, [*linear, x.values * y.values])
            if is_product and not _is_explained(target.values, linear):
                raise _derived_error(products, factor, first, second)


def _derived_error(
    products: Sequence[Product], derived: Factor, first: Factor, second: Factor
) -> BadInput:
    kept = [product for product in products if derived not in product]
    if first == second:
        what = f"the square of {first.column}"
        curve = Factor(first.column, "poly", first.degree + 1)
        kept = [tuple(curve if each == first else each for each in product) for product in kept]
    else:
        what = f"the product of {first.column} and {second.column}"
        kept.append((first, second))
    return BadInput(
        f"{derived.column} is {what}, so it cannot stay fixed while that changes. Leave the column "
        f'out, and write "{formula_text(kept)}".'
    )


def refuse_collinear(terms: Sequence[tuple[Sequence[Covariate], Array]]) -> None:
    """Refuse a term that is a linear function of those before it, and name them.

    Each term is given as its covariates, and their product in each row.
    """
    for index, (covariates, values) in enumerate(terms):
        needed = list(terms[:index])
        if not _is_explained(values, [each for _, each in needed]):
            continue
        for position in reversed(range(index)):
            fewer = needed[:position] + needed[position + 1 :]
            if _is_explained(values, [each for _, each in fewer]):
                needed = fewer
        raise _collinear_error([*(each for each, _ in needed), covariates])


def _collinear_error(culprits: Sequence[Sequence[Covariate]]) -> BadInput:
    *others, last = (":".join(each.name for each in covariates) for covariates in culprits)
    cause = f"{last} is the same in every row"
    if others:
        names = f"{', '.join(others)} and {last}"
        cause = f"{names} are collinear, so their effects cannot be told apart"
    advice = f"Leave out {last}."
    if len(culprits[-1]) > 1:
        advice = "Some combination of their values is missing. Leave out the interaction."
    means = [each for covariates in culprits for each in covariates if each.part == "mean"]
    if means:
        column = means[0].column
        advice = (
            f"{means[0].name} is added because people differ in their mean of {column}. Leave out "
            f'the other, or add unsplit = ["{column}"] if {column} acts alike within and between '
            "people."
        )
    return BadInput(f"{cause}. {advice}")
