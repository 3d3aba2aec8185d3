"""Parsing a formula such as "poly(trial, 2) * C(dose)" into products of factors.

Formulaic splits the text into tokens, and expands the operators. It would evaluate a call as
Python, so it never receives one: each call is matched here against the four that are allowed.
"""

import ast
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ennui import limits
from ennui.errors import BadInput
from ennui.sheets.sheet import as_text

_OPERATORS = "+", "*", ":"
_STRING_OR_BACKTICKS = re.compile(r"""'[^']*'|"[^"]*"|`([^`]*)`""")
_PLAIN_NAME = re.compile(r"[^\W\d]\w*")
_ALLOWED_CALLS = (
    "A formula may call C(column), C(column, levels=['first', 'second']), scale(column), "
    "log(column) and poly(column, degree). Put a name with spaces or punctuation in backticks."
)


class Factor(NamedTuple):
    """One operand of a formula: a column of the data, or a call on one."""

    column: str
    call: str = ""  # "C", "scale", "log" or "poly"
    degree: int = 1  # of poly
    levels: tuple[str, ...] = ()  # of C, if their order is stated

    def __str__(self) -> str:
        """Write it as a formula would."""
        column = self.column if _PLAIN_NAME.fullmatch(self.column) else f"`{self.column}`"
        if self.call == "poly":
            return f"poly({column}, {self.degree})"
        if self.levels:
            return f"C({column}, levels={list(self.levels)})"
        return f"{self.call}({column})" if self.call else column


Product = tuple[Factor, ...]
"""A main effect, which has one factor, or an interaction."""


def formula_text(products: Sequence[Product]) -> str:
    """Write products as a formula."""
    return " + ".join(":".join(map(str, product)) for product in products)


def parse_formula(text: str) -> list[Product]:
    """Expand a formula into its products, main effects first. The intercept is left out."""
    # Formulaic takes 0.2 s to import, which a fit with no effects need not pay.
    from formulaic import SimpleFormula
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    try:
        of_aliases, factors = _with_aliases(text.strip().removeprefix("~"))
        terms = SimpleFormula(DefaultFormulaParser().get_terms(of_aliases).root)
    except FormulaicError:
        raise BadInput(
            f'"{text}" is no formula. Join columns by +, * or :, as in "trial * group", and put a '
            "name with spaces or punctuation in backticks."
        ) from None
    products = [[factors[f.expr] for f in term.factors if f.expr != "1"] for term in terms]
    return [tuple(product) for product in products if product]


def _with_aliases(text: str) -> tuple[str, dict[str, Factor]]:
    """Replace each factor of a formula by a plain alias. Give also the factor of each alias."""
    from formulaic.parser.algos.tokenize import tokenize

    aliases: dict[Factor, str] = {}
    words = []
    for token in tokenize(text):
        word = token.token
        kind = token.kind.value if token.kind else ""
        if kind in ("name", "python"):
            factor = Factor(word) if kind == "name" else _parse_call(word)
            word = aliases.setdefault(factor, f"factor{len(aliases)}")
        elif word == "|":
            raise BadInput(
                "every person has their own intercept and slopes already. Leave out the part with "
                '"|".'
            )
        elif word not in (*_OPERATORS, "(", ")", "1"):
            raise BadInput(
                f'"{word}" has no meaning in "{text}". Join columns by +, * or :, write a square '
                "as poly(column, 2), and put a name with spaces or punctuation in backticks."
            )
        words.append(word)
    if words.count("*") > limits.TERMS // 3:  # each can double the number of products
        raise BadInput(f'"{text}" has more than the limit of {limits.TERMS} terms.')
    return " ".join(words), {alias: factor for factor, alias in aliases.items()}


def _parse_call(text: str) -> Factor:
    """Match a call against the allowed ones, without evaluating it."""
    quoted_names: dict[str, str] = {}

    def as_identifier(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        identifier = f"_quoted_{len(quoted_names)}"
        quoted_names[identifier] = match[1]
        return identifier

    try:
        match ast.parse(_STRING_OR_BACKTICKS.sub(as_identifier, text), mode="eval").body:
            case ast.Call(ast.Name(call), [ast.Name(column), *others], keywords):
                positional = [ast.literal_eval(each) for each in others]
                named = {each.arg: ast.literal_eval(each.value) for each in keywords}
                factor = Factor(quoted_names.get(column, column), call)
                if with_arguments := _with_arguments(factor, positional, named):
                    return with_arguments
    except (SyntaxError, ValueError, TypeError):
        pass
    raise BadInput(f"{text} is not allowed. {_ALLOWED_CALLS}")


def _with_arguments(factor: Factor, positional: list[Any], named: dict[Any, Any]) -> Factor | None:
    """Add a call's arguments after its column. Give None unless the call takes them."""
    match factor.call, positional, list(named.items()):
        case "C" | "scale" | "log", [], []:
            return factor
        case "C", [], [("levels", [*levels])] if levels:
            return factor._replace(levels=tuple(dict.fromkeys(map(as_text, levels))))
        case ("poly", [int(degree)], []) | ("poly", [], [("degree", int(degree))]):
            return factor._replace(degree=degree) if 1 <= degree <= limits.TERMS else None
    return None
