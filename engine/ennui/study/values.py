"""Checking the values that a study gives to parameters."""

import dataclasses
import json
import re
import reprlib
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from ennui import limits
from ennui.errors import BadInput, located, suggestion
from ennui.models.declaration import Array, Parameter
from ennui.study.definition import LABEL, plain

LABEL_PARAMETER = Parameter(LABEL, "", "The condition's label")
_CHUNK = 100_000
_WIDEST = {float: limits.MAGNITUDE, int: 2**53}
_RELATIONS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}
_NOUNS = {float: "a number", int: "a whole number", bool: "true or false", str: "text"}


def entry_of(key: str, parameters: Sequence[Parameter]) -> tuple[Parameter, int] | None:
    """The list parameter and the index that a key such as `arm_drift_0` addresses."""
    match = re.fullmatch(r"(.+)_(0|[1-9]\d{0,8})", key)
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


def _refusal(parameter: Parameter, value: Any) -> str:
    message = f"{parameter.name} must be {allowed(parameter)}, not {reprlib.repr(value)}."
    if isinstance(value, list | dict) and not parameter.along:
        return f"{message} To sweep it, give it in the grid."
    widest = _WIDEST.get(parameter.kind)
    if widest and isinstance(value, int | float) and abs(value) > widest:
        return f"{message} The limit of its size is {widest:.3g}."
    return message


def _adapter(parameter: Parameter) -> TypeAdapter[Any]:
    rules: dict[str, Any] = {"strict": True}
    if widest := _WIDEST.get(parameter.kind):
        rules |= {"ge": -widest, "le": widest} | parameter.bounds
    if parameter.kind is float:
        rules["allow_inf_nan"] = False
    item: Any = Annotated[parameter.kind, Field(**rules)]
    return TypeAdapter(Annotated[list[item], Field(fail_fast=True)])


def _checked_items(
    parameter: Parameter, items: list[Any], place: Callable[[int], str]
) -> list[Any]:
    if parameter.kind is int:
        items = [
            int(x) if isinstance(x, float) and x.is_integer() and abs(x) < 1e18 else x
            for x in items
        ]
    wrong = None
    try:
        items = _adapter(parameter).validate_python(items)
    except ValidationError as error:
        wrong = int(error.errors()[0]["loc"][0])
    if wrong is None and parameter.kind is str:
        known = parameter.choices
        faults = (i for i, x in enumerate(items) if (x not in known if known else "\0" in x))
        wrong = next(faults, None)
    if wrong is not None:
        raise BadInput(f"{place(wrong)} {_refusal(parameter, items[wrong])}".lstrip())
    return items


def _checked_lists(
    parameter: Parameter, items: list[Any], place: Callable[[int], str]
) -> list[Any]:
    rows = [item if isinstance(item, list) and item else [item] for item in items]
    ends = np.cumsum([len(row) for row in rows])
    flat = [entry for row in rows for entry in row]
    entries = iter(
        _checked_items(parameter, flat, lambda i: place(int(ends.searchsorted(i, "right"))))
    )
    return [
        [next(entries) for _ in item] if isinstance(item, list) else next(entries) for item in items
    ]


def checked_value(parameter: Parameter, value: Any) -> Any:
    check = _checked_lists if parameter.along else _checked_items
    return check(parameter, [plain(value)], lambda index: "")[0]


def checked_column(
    parameter: Parameter, values: Any, place: Callable[[int], str] = lambda i: ""
) -> Array:
    """A column of an axis. `place` says where the value with an index was given."""
    if hasattr(values, "__array__"):
        values = np.asarray(values)
    if not isinstance(values, list | tuple | range | np.ndarray) or getattr(values, "ndim", 1) == 0:
        raise BadInput(f"{parameter.name} must be a list of values, not {reprlib.repr(values)}.")
    if not 0 < len(values) <= limits.CONDITIONS:
        with located(parameter.name):
            raise BadInput(
                f"has {len(values):,} values, and may have from 1 to {limits.CONDITIONS:,}."
            )
    is_text = parameter.along or parameter.kind is str
    column: Array = np.empty(len(values), object if is_text else parameter.kind)
    for first in range(0, len(values), _CHUNK):
        chunk = values[first : first + _CHUNK]
        items = plain(list(chunk) if getattr(chunk, "dtype", None) == np.dtype(object) else chunk)

        def shifted(index: int, first: int = first) -> str:
            return place(first + index)

        if parameter is LABEL_PARAMETER:
            items = [str(x) if isinstance(x, int | float) and x == x else x for x in items]
        if parameter.along:
            items = [json.dumps(item) for item in _checked_lists(parameter, items, shifted)]
        else:
            items = _checked_items(parameter, items, shifted)
        column[first : first + _CHUNK] = items
    return column
