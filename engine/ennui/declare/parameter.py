"""A model's parameters, and checking the values that users give them."""

import dataclasses
import functools
import hashlib
import json
import operator
import re
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import PurePath
from typing import Any, TypeAlias

import numpy as np

from ennui import limits
from ennui.arrays import Array
from ennui.errors import BadInput, suggestion

Shape: TypeAlias = Mapping[str, Any]
"""What all runs of one kernel call agree on: the shape parameters, and the lengths of the lists.

With phases these are the first phase's. The parameter that gives a phase's length then has the
whole run's, and the key "phases" has the shape of each phase."""
Columns: TypeAlias = Mapping[str, Array]
"""Every parameter, with a row for each condition or one row for all. A choice is its position.

Where a count is given as a document, its entry is negative."""
Faults: TypeAlias = Iterable[tuple[Array, str]]
"""Masks of the conditions that are impossible, each with its reason."""

_LARGEST = {float: limits.MAGNITUDE, int: 2**53}
_RELATIONS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}
_NOUNS = {float: "a number", int: "a whole number", bool: "true or false", str: "text"}
_ENTRY = re.compile(r"(.+)_(0|[1-9]\d{0,8})")


@dataclass(frozen=True)
class Parameter:
    """A setting of a model.

    Parameters
    ----------
    name, description
        What studies call it, and what it means.
    default
        Its type is the parameter's: bool, int, float or str.
    ge, gt, le, lt
        Bounds.
    choices
        The texts allowed. A kernel gets the position of the one chosen.
    shape
        Runs share a kernel call only if they agree on it.
    numerical
        A setting of the computation, such as a cap: it does not choose the random streams.
    along
        Makes it a list, with an entry for each index of this dimension.

    Examples
    --------
    >>> beta = ennui.Parameter("beta", 2.0, "Inverse temperature", ge=0)
    """

    name: str
    default: Any
    description: str = ""
    _: KW_ONLY
    ge: float | None = None
    gt: float | None = None
    le: float | None = None
    lt: float | None = None
    choices: Sequence[str] = ()
    shape: bool = False
    numerical: bool = False
    along: str | None = None

    # The bundled models use these too.
    or_document: str = ""  # for a count: in words, the document that may be given in its place
    # For a default that stands for another parameter plus a number: that parameter, and the number.
    default_means: tuple[str, int] | None = None

    @functools.cached_property
    def kind(self) -> type:
        """The type of its value or, if it is a list, of an entry."""
        if isinstance(self.default, list):
            return type(self.default[0])
        return type(self.default)

    @property
    def is_document(self) -> bool:
        """Whether its value names a text, such as a maze, that counts by its content."""
        return self.kind is str and not self.choices

    @property
    def bounds(self) -> dict[str, float]:
        """Those of `ge`, `gt`, `le` and `lt` that it has."""
        given = {"ge": self.ge, "gt": self.gt, "le": self.le, "lt": self.lt}
        return {name: bound for name, bound in given.items() if bound is not None}


class Document(str):
    """The name of a document that comes with its text, and so needs no file."""

    text: str


def named_by_content(kind: str, text: str) -> Document:
    """Make a document that has no file, with a name such as `world_3f2a9c01`."""
    digest = hashlib.sha256(text.encode()).hexdigest()
    document = Document(f"{kind}_{digest[:8]}")
    document.text = text
    return document


def kind_of_document(name: str) -> str:
    """Give the kind in a name from `named_by_content`, or "" for any other name."""
    match = re.fullmatch(r"([a-z]+)_[0-9a-f]{8}", name)
    return match[1] if match else ""


def is_count(value: int | str) -> bool:
    """Tell a count from a document's name. In a column that has both, a count is text too."""
    return str(value).isdecimal()


def no_faults(columns: Any) -> Faults:
    """The check of a model under which every condition is possible."""
    return ()


def plain(value: Any) -> Any:
    """Give Python's own value for NumPy's or pandas', a list for any sequence, text for a path."""
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, PurePath):
        return str(value)
    return value


def entry_of(key: str, parameters: Sequence[Parameter]) -> tuple[Parameter, int] | None:
    """Find the list parameter and the index that a key such as `arm_drift_0` addresses."""
    if not key[-1:].isdigit():
        return None
    match = _ENTRY.fullmatch(key)
    if not match or any(parameter.name == key for parameter in parameters):
        return None
    for parameter in parameters:
        if parameter.along and parameter.name == match[1]:
            return parameter, int(match[2])
    return None


def find_parameter(key: object, parameters: Sequence[Parameter], model: str) -> Parameter:
    """Find a parameter by its name. An entry of a list counts as a parameter of its own."""
    for parameter in parameters:
        if parameter.name == key:
            return parameter
    if entry := entry_of(str(key), parameters):
        whole, index = entry
        description = f"{whole.description}, for {whole.along} {index}"
        return dataclasses.replace(whole, name=str(key), description=description, along=None)
    hint = suggestion(key, (parameter.name for parameter in parameters))
    raise BadInput(f'"{key}" is not a parameter of {model}. {hint}')


def allowed(parameter: Parameter) -> str:
    """Say in words which values a parameter takes."""
    if parameter.choices:
        return " or ".join(f'"{choice}"' for choice in parameter.choices)
    bounds = [f"{_RELATIONS[name]} {bound:.12g}" for name, bound in parameter.bounds.items()]
    one = f"{_NOUNS[parameter.kind]} {' and '.join(bounds)}".strip()
    if parameter.or_document:
        return f"{one}, or {parameter.or_document}"
    return f"{one}, or a list of them" if parameter.along else one


def _refusal(parameter: Parameter, value: Any) -> BadInput:
    message = f"{parameter.name} must be {allowed(parameter)}, not {reprlib.repr(value)}."
    largest = _LARGEST.get(parameter.kind)
    if isinstance(value, list | dict) and not parameter.along:
        message += " To sweep it, give it in the grid. To change it within a run, use phases."
    elif largest and isinstance(value, int | float) and abs(value) > largest:
        message += f" The limit of its size is {largest:.3g}."
    return BadInput(message)


def _is_allowed(parameter: Parameter, numbers: Any) -> Any:
    """Tell whether a number is allowed, or which numbers of an array are."""
    is_allowed = abs(numbers) <= _LARGEST[parameter.kind]
    for relation, bound in parameter.bounds.items():
        is_allowed = is_allowed & getattr(operator, relation)(numbers, bound)
    if parameter.kind is int:
        is_allowed = is_allowed & (numbers % 1 == 0)
    return is_allowed


def _checked_item(parameter: Parameter, value: Any) -> Any:
    if parameter.or_document and isinstance(value, str):
        if not value or is_count(value) or "\0" in value:
            raise _refusal(parameter, value)
        return value
    if parameter.kind is bool:
        is_good = isinstance(value, bool)
    elif parameter.kind is not str:
        is_good = type(value) in (int, float) and _is_allowed(parameter, value)
    elif parameter.choices:
        is_good = isinstance(value, str) and value in parameter.choices
    else:
        is_good = isinstance(value, str) and "\0" not in value
    if not is_good:
        raise _refusal(parameter, value)
    return value if parameter.kind is str else parameter.kind(value)


def checked_value(parameter: Parameter, value: Any) -> Any:
    """Give a value in the parameter's own type, or refuse it."""
    value = plain(value)
    if parameter.along and isinstance(value, list) and value:
        return [_checked_item(parameter, item) for item in value]
    return _checked_item(parameter, value)


def _are_allowed_numbers(parameter: Parameter, values: Any) -> bool:
    """Check a whole array at once, which a million conditions need."""
    if parameter.along or parameter.kind not in (int, float):
        return False
    if not isinstance(values, np.ndarray) or values.ndim != 1 or values.dtype.kind not in "fiu":
        return False
    with np.errstate(invalid="ignore"):
        return bool(_is_allowed(parameter, values).all())


def checked_column(
    parameter: Parameter, values: Any, location: Callable[[int], str] = lambda index: ""
) -> Array:
    """Check a value for each condition, and give them as an array, in which a list is JSON text.

    `location` says where the value of an index was given, to begin a message about it.
    """
    if hasattr(values, "__array__"):
        values = np.asarray(values)
    if not isinstance(values, list | tuple | range | np.ndarray) or getattr(values, "ndim", 1) == 0:
        raise BadInput(f"{parameter.name} must be a list of values, not {reprlib.repr(values)}.")
    if not 0 < len(values) <= limits.CONDITIONS:
        count = f"{len(values):,} values, and may have from 1 to {limits.CONDITIONS:,}"
        raise BadInput(f"{parameter.name} has {count}.")
    if _are_allowed_numbers(parameter, values):
        return np.array(values, parameter.kind)

    has_documents = parameter.or_document and any(isinstance(plain(v), str) for v in values)
    is_text = parameter.along or parameter.kind is str or has_documents
    column: Array = np.empty(len(values), object if is_text else parameter.kind)
    for index, value in enumerate(values):
        try:
            checked = checked_value(parameter, value)
        except BadInput as error:
            raise BadInput(f"{location(index)} {error}".lstrip()) from None
        needs_spelling = is_text and not isinstance(checked, str)
        column[index] = json.dumps(checked) if needs_spelling else checked
    return column
