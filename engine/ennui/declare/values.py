"""Checking the values that are given to parameters."""

import dataclasses
import json
import operator
import re
import reprlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ennui import limits
from ennui.declare.model import Array, Parameter
from ennui.errors import BadInput, suggestion

_WIDEST = {float: limits.MAGNITUDE, int: 2**53}
_RELATIONS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}
_NOUNS = {float: "a number", int: "a whole number", bool: "true or false", str: "text"}


def plain(value: Any) -> Any:
    """Python's own value in place of NumPy's or pandas', and a list in place of any sequence."""
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def entry_of(key: str, parameters: Sequence[Parameter]) -> tuple[Parameter, int] | None:
    """The list parameter and the index that a key such as `arm_drift_0` addresses."""
    match = re.fullmatch(r"(.+)_(0|[1-9]\d{0,8})", key) if key[-1:].isdigit() else None
    if match and all(p.name != key for p in parameters):
        for parameter in parameters:
            if parameter.along and parameter.name == match[1]:
                return parameter, int(match[2])
    return None


def find_parameter(key: object, parameters: Sequence[Parameter], model: str) -> Parameter:
    for parameter in parameters:
        if parameter.name == key:
            return parameter
    if entry := entry_of(str(key), parameters):
        whole, index = entry
        text = f"{whole.description}, for {whole.along} {index}"
        return dataclasses.replace(whole, name=str(key), description=text, along=None)
    hint = suggestion(key, (parameter.name for parameter in parameters))
    raise BadInput(f'"{key}" is not a parameter of {model}. {hint}')


def allowed(parameter: Parameter) -> str:
    if parameter.choices:
        return " or ".join(f'"{choice}"' for choice in parameter.choices)
    bounds = (f"{_RELATIONS[name]} {bound:.12g}" for name, bound in parameter.bounds.items())
    one = f"{_NOUNS[parameter.kind]} {' and '.join(bounds)}".strip()
    return f"{one}, or a list of them" if parameter.along else one


def _refusal(parameter: Parameter, value: Any) -> BadInput:
    message = f"{parameter.name} must be {allowed(parameter)}, not {reprlib.repr(value)}."
    widest = _WIDEST.get(parameter.kind)
    if isinstance(value, list | dict) and not parameter.along:
        message += " To sweep it, give it in the grid. To change it within a run, use phases."
    elif widest and isinstance(value, int | float) and abs(value) > widest:
        message += f" The limit of its size is {widest:.3g}."
    return BadInput(message)


def _fits(parameter: Parameter, numbers: Any) -> Any:
    """Of one number, or of each in an array."""
    fits = abs(numbers) <= _WIDEST[parameter.kind]
    for relation, bound in parameter.bounds.items():
        fits = fits & getattr(operator, relation)(numbers, bound)
    return fits & (numbers % 1 == 0) if parameter.kind is int else fits


def _checked_item(parameter: Parameter, value: Any) -> Any:
    if parameter.kind in _WIDEST:
        if type(value) in (int, float) and _fits(parameter, value):
            return parameter.kind(value)
    elif isinstance(value, parameter.kind):
        known = parameter.choices
        if parameter.kind is bool or (value in known if known else "\0" not in str(value)):
            return value
    raise _refusal(parameter, value)


def checked_value(parameter: Parameter, value: Any) -> Any:
    value = plain(value)
    if parameter.along and isinstance(value, list) and value:
        return [_checked_item(parameter, item) for item in value]
    return _checked_item(parameter, value)


def checked_column(
    parameter: Parameter, values: Any, place: Callable[[int], str] = lambda i: ""
) -> Array:
    """A value for each condition; lists become JSON. `place` says where one of them was given."""
    if hasattr(values, "__array__"):
        values = np.asarray(values)
    if not isinstance(values, list | tuple | range | np.ndarray) or getattr(values, "ndim", 1) == 0:
        raise BadInput(f"{parameter.name} must be a list of values, not {reprlib.repr(values)}.")
    if not 0 < len(values) <= limits.CONDITIONS:
        count = f"{len(values):,} values, and may have from 1 to {limits.CONDITIONS:,}"
        raise BadInput(f"{parameter.name} has {count}.")
    is_text = parameter.along or parameter.kind is str
    numeric = isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "fiu"
    if numeric and parameter.kind in _WIDEST and not is_text:
        with np.errstate(invalid="ignore"):
            if _fits(parameter, values).all():
                return np.array(values, parameter.kind)
    column: Array = np.empty(len(values), object if is_text else parameter.kind)
    for index, value in enumerate(values):
        try:
            checked = checked_value(parameter, value)
        except BadInput as error:
            raise BadInput(f"{place(index)} {error}".lstrip()) from None
        column[index] = json.dumps(checked) if parameter.along else checked
    return column
