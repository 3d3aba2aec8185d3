"""Each parameter's value in each cell of a design, for one phase."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from ennui.arrays import Array
from ennui.declare.parameter import Parameter, entry_of
from ennui.study.design import Design

_UNCHANGED = np.zeros(1, bool)


@dataclass(frozen=True)
class Values:
    """A column has a row a cell, or one row for all."""

    columns: dict[str, Array]  # text as positions in `texts`; lists padded with 0; their lengths
    texts: dict[str, list[str]]  # the choices, or the documents' contents
    changed: dict[str, Array]  # whether each parameter differs from its default

    def at(self, name: str, cells: Any) -> Any:
        column = self.columns[name]
        return column[cells if len(column) > 1 else np.zeros_like(cells)]


def _given(design: Design, key: str) -> Any:
    return [design.params[key]] if key in design.params else design.by_cell(key)


def _padded(rows: list[Any], parameter: Parameter, width: int) -> tuple[Array, Array]:
    """The rows as a matrix, and their lengths. One number fills its row, and has length 0."""
    matrix = [(r + [0] * width)[:width] if isinstance(r, list) else [r] * width for r in rows]
    lengths = [len(row) if isinstance(row, list) else 0 for row in rows]
    return np.array(matrix, parameter.kind), np.array(lengths)


def _entries(design: Design, parameter: Parameter, prefixes: list[str]) -> list[tuple[str, int]]:
    """The keys that set one entry of a list, each with its index, in the order that they apply."""
    found = []
    for prefix in prefixes:
        for key in (key for key in design.keys if key.startswith(f"{prefix}{parameter.name}_")):
            entry = entry_of(key.removeprefix(prefix), design.parameters)
            if entry and entry[0].name == parameter.name:
                found.append((key, entry[1]))
    return found


def _add_list(design: Design, parameter: Parameter, prefixes: list[str], found: Values) -> None:
    name = parameter.name
    dimension = str(parameter.along)
    key = prefixes[0] + parameter.name
    rows = _given(design, key)
    rows = rows if key in design.params else [json.loads(row) for row in rows]
    leader = next(p.name for p in design.parameters if p.along == dimension)
    if name == leader:
        found.columns[dimension] = np.array([len(r) if isinstance(r, list) else 1 for r in rows])
    count = found.columns[dimension]
    matrix, lengths = _padded(rows, parameter, int(count.max()))
    design.refuse_where(
        (lengths != 0) & (lengths != count),
        f"{key} and {leader} are lists of unequal length. Give {key} (by default "
        f"{parameter.default}) an entry for each {dimension}, or one number for all.",
    )
    for entry, index in _entries(design, parameter, prefixes):
        reason = f"{entry} addresses no {dimension}. They are numbered from 0, as in {leader}."
        design.refuse_where(index >= count, reason)
        values = _given(design, entry)
        matrix = matrix.repeat(len(values), axis=0) if len(matrix) < len(values) else matrix
        matrix[:, index] = values
    present = np.arange(matrix.shape[1]) < count[:, None]
    default, default_length = _padded([parameter.default], parameter, matrix.shape[1])
    found.columns[name] = np.where(present, matrix, 0)
    other_length = (default_length != 0) & (default_length != count)
    found.changed[name] = ((matrix != default) & present).any(axis=1) | other_length


def _phase_values(design: Design, prefix: str) -> Values:
    found = Values({}, {}, {})
    for parameter in design.parameters:
        name, default = parameter.name, parameter.default
        own = prefix + name in design.keys
        if parameter.along:
            _add_list(design, parameter, [prefix] if own else ["", prefix], found)
            continue
        given = _given(design, prefix + name if own else name)
        unchanged = isinstance(given, list) and given[0] == default
        if parameter.kind is str:
            content = design.documents.get(name) or {choice: choice for choice in parameter.choices}
            found.texts[name] = list(dict.fromkeys(content.values()))
            position = {text: index for index, text in enumerate(found.texts[name])}
            given, default = [position[content[item]] for item in given], position[content[default]]
        found.columns[name] = np.asarray(
            given, np.int64 if parameter.kind is str else parameter.kind
        )
        found.changed[name] = _UNCHANGED if unchanged else found.columns[name] != default
    return found


def values_of(design: Design) -> list[Values]:
    """By phase. A run without phases is one."""
    prefixes = [f"{phase}." for phase in design.phases] or [""]
    return [_phase_values(design, prefix) for prefix in prefixes]
