"""From a fit file's `effects` to the terms of a candidate's hierarchy.

A parameter's effects are a list of *items*, which are summed. Each is a column's name or a formula.
"""

import contextlib
import itertools
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ennui import limits
from ennui.errors import BadInput, bare, located
from ennui.fitting.data.reading import Data
from ennui.fitting.effects.coding import Coded, Columns, code_factor, split_if_needed
from ennui.fitting.effects.formula import Factor, Product, formula_text, parse_formula
from ennui.fitting.effects.redundancy import independent_terms, refuse_derived_column
from ennui.fitting.effects.terms import Covariate, Term

Effects = dict[str, list[str]]
"""The items of each parameter."""


def read_effects(given: Any, free: Iterable[str]) -> Effects:
    """Check the form of `effects`. Unless it is a table by parameter, it is for all free ones."""
    if isinstance(given, Mapping):
        return {key: _items(each, f"[effects] {key}") for key, each in given.items()}
    return dict.fromkeys(free, _items(given, "effects"))


def _items(given: Any, key: str) -> list[str]:
    items = list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(item, str) for item in items):
        raise BadInput(
            f'{key} must be a formula, such as "trial * group", or must list columns of the data.'
        )
    return [item for item in items if item.strip()]


def possible_columns(items: Iterable[str]) -> list[str]:
    """List the names that items could refer to. Only the data tell if one is a column's name."""
    names = []
    for item in items:
        names.append(item)
        with contextlib.suppress(BadInput):
            names += [factor.column for product in parse_formula(item) for factor in product]
    return names


def _parse_item(item: str, data: Data) -> list[Product]:
    """Read an item as a formula, unless it is the name of a column, such as "RT (ms)"."""
    if item not in data.columns.columns:
        try:
            return parse_formula(item)
        except BadInput:
            # It may be a name in other letter case or punctuation, but trial^2 is not trial2.
            if re.search(r"[+*^|~]|^\s*-", item) or not data.columns.find(item):
                raise
    return [(Factor(item),)]


def _with_lower_orders(products: Sequence[Product]) -> list[Product]:
    """Add the main effects and the lower interactions of each interaction, and drop repeats.

    Covariates are centred. So without its main effects, trial:group would force the groups to
    meet in the middle of the session, which nobody means.
    """
    distinct: dict[frozenset[Factor], Product] = {}
    for product in products:
        distinct.setdefault(frozenset(product), product)
    for product in products:
        if 2 ** len(product) > limits.TERMS:
            raise BadInput(f"{formula_text([product])} passes the limit of {limits.TERMS} terms.")
        for size in range(1, len(product)):
            for lower in itertools.combinations(product, size):
                distinct.setdefault(frozenset(lower), lower)
    return sorted(distinct.values(), key=len)


def _shifted_term(
    parameter: str, own: Sequence[Covariate], all_terms: Sequence[Sequence[Covariate]]
) -> str | None:
    """Name the term whose coefficient a product of covariates shifts, or None if it is a slope."""
    within = {covariate.name for covariate in own if covariate.is_within}
    if len(within) == len(own):
        return None
    [shifted] = [each for each in [(), *all_terms] if {c.name for c in each} == within]
    return Term(parameter, tuple(shifted)).name


def effect_terms(
    parameter: str, items: Sequence[str], columns: Columns, unsplit: Collection[str], unit: float
) -> list[Term]:
    """Make the terms of the effects on one parameter. `unit` is the SD of their prior."""
    with located(f"{columns.data.location} [effects] {parameter}:"):
        products = [product for item in items for product in _parse_item(item, columns.data)]
        products = _with_lower_orders(products)
        factors = dict.fromkeys(factor for product in products for factor in product)
        whole = {factor: code_factor(columns, factor) for factor in factors}
        coded: dict[Factor, list[Coded]] = {}
        for factor, own in whole.items():
            stays_whole = bare(factor.column) in map(bare, unsplit)
            coded[factor] = own if stays_whole else split_if_needed(columns, own)

        count = sum(math.prod(len(coded[factor]) for factor in product) for product in products)
        if count >= limits.TERMS:
            raise BadInput(f"has {count} terms. The limit of a hierarchy is {limits.TERMS}.")
        with_values = []
        for product in products:
            for parts in itertools.product(*(coded[factor] for factor in product)):
                values = np.prod([columns.filled(part.values) for part in parts], axis=0)
                with_values.append((tuple(part.covariate for part in parts), values))
        refuse_derived_column(products, whole, len(columns.data.labels))
        with_values = independent_terms(with_values)

    all_terms = [covariates for covariates, _ in with_values]
    return [
        Term(parameter, covariates, _shifted_term(parameter, covariates, all_terms), unit)
        for covariates in all_terms
    ]
