"""Every parameter's value in every condition, as arrays.

A parameter that does not vary has one row, which broadcasts against the others.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ennui.errors import BadInput
from ennui.models.declaration import Array, Parameter
from ennui.study.definition import Study
from ennui.study.values import entry_of


@dataclass(frozen=True)
class Conditions:
    columns: dict[
        str, Array
    ]  # text as positions in `texts`; lists padded with 0, and their lengths
    texts: dict[str, list[str]]  # the choices, or the documents' contents
    changed: dict[str, Array]  # whether each parameter differs from its default

    def at(self, name: str, conditions: Any) -> Any:
        column = self.columns[name]
        return column[conditions if len(column) > 1 else np.zeros_like(conditions)]


def refuse_where(study: Study, faulty: Array, reason: str) -> None:
    if faulty.any():
        place = f"{study.describe(int(faulty.argmax()))}: " if len(faulty) > 1 else ""
        raise BadInput(place + reason)


def _given(study: Study, name: str) -> Any:
    return study.coordinates[name] if name in study.coordinates else [study.params[name]]


def _positions(items: Iterable[str], known: list[str]) -> Array:
    position = {text: index for index, text in enumerate(known)}
    return np.fromiter((position[item] for item in items), np.int64)


def _padded(rows: list[Any], parameter: Parameter, width: int) -> tuple[Array, Array]:
    """The rows as a matrix, and their lengths. One number fills its row, and has length 0."""
    matrix = [
        (row + [0] * width)[:width] if isinstance(row, list) else [row] * width for row in rows
    ]
    lengths = [len(row) if isinstance(row, list) else 0 for row in rows]
    return np.array(matrix, parameter.kind), np.array(lengths)


def _add_list(study: Study, parameter: Parameter, found: Conditions) -> None:
    name, dimension = parameter.name, str(parameter.along)
    rows = _given(study, name)
    rows = [json.loads(row) for row in rows] if name in study.coordinates else rows
    leader = next(p.name for p in study.parameters if p.along == dimension)
    if name == leader:
        found.columns[dimension] = np.array([len(r) if isinstance(r, list) else 1 for r in rows])
    count = found.columns[dimension]
    matrix, lengths = _padded(rows, parameter, int(count.max()))
    refuse_where(
        study, (lengths != 0) & (lengths != count),
        f"{name} and {leader} are lists of unequal length. Give {name} (by default "
        f"{parameter.default}) an entry for each {dimension}, or one number for all.",
    )  # fmt: skip
    for key in (*study.params, *study.coordinates):
        if (entry := entry_of(key, study.parameters)) and entry[0].name == name:
            reason = f"{key} addresses no {dimension}. They are numbered from 0, as in {leader}."
            refuse_where(study, entry[1] >= count, reason)
            values = _given(study, key)
            matrix = matrix.repeat(len(values), axis=0) if len(matrix) < len(values) else matrix
            matrix[:, entry[1]] = values
    present = np.arange(matrix.shape[1]) < count[:, None]
    default, default_length = _padded([parameter.default], parameter, matrix.shape[1])
    found.columns[name] = np.where(present, matrix, 0)
    other_length = (default_length != 0) & (default_length != count)
    found.changed[name] = ((matrix != default) & present).any(axis=1) | other_length


def resolve_conditions(study: Study) -> Conditions:
    found = Conditions({}, {}, {})
    for parameter in study.parameters:
        name, default = parameter.name, parameter.default
        if parameter.along:
            _add_list(study, parameter, found)
            continue
        if parameter.kind is str:
            content = study.documents.get(name) or {choice: choice for choice in parameter.choices}
            texts = found.texts[name] = list(dict.fromkeys(content.values()))
            found.columns[name] = _positions((content[item] for item in _given(study, name)), texts)
            default = texts.index(content[default])
        else:
            found.columns[name] = np.asarray(_given(study, name), parameter.kind)
        found.changed[name] = found.columns[name] != default
    return found
