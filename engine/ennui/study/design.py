"""Which runs a study has, and the values that it gives each."""

import dataclasses
import functools
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ennui.arrays import Array
from ennui.declare.parameter import Parameter, find_parameter, plain
from ennui.errors import BadInput

LABEL = "label"


@dataclass(frozen=True)
class Axis:
    """Columns that advance together. A study's conditions are the product of its axes.

    A column holds numbers or booleans, or text: a choice, a document's name, or a list in JSON.
    """

    kind: str
    columns: dict[str, Array]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))


@dataclass(frozen=True, eq=False, kw_only=True)
class Design:
    """A key is a parameter's name, an entry's as in `arm_drift_0`, or a phase's as in `break.tau`.

    A *cell* is a set of values: a condition's or, with participants, one person's in a condition.
    """

    parameters: list[Parameter]
    params: dict[str, Any]  # by key: all that does not vary, defaults included
    axes: list[Axis]
    seeds: Array
    participants: dict[str, Array] = field(default_factory=dict)  # columns along the seeds
    carried: list[str] = field(default_factory=list)  # the columns that set nothing, but `label`
    phases: list[str] = field(default_factory=list)
    documents: dict[str, dict[str, str]] = field(default_factory=dict)  # by parameter, then name

    @functools.cached_property
    def condition_count(self) -> int:
        return math.prod(len(axis) for axis in self.axes)

    @property
    def run_count(self) -> int:
        """Runs are numbered by condition, then by seed."""
        return self.condition_count * len(self.seeds)

    @property
    def runs_per_cell(self) -> int:
        return 1 if self.participants else len(self.seeds)

    @property
    def cell_count(self) -> int:
        return self.run_count // self.runs_per_cell

    @functools.cached_property
    def coordinates(self) -> dict[str, Array]:
        """Each column of the axes, along the conditions."""
        found, outer = {}, 1
        for axis in self.axes:
            inner = self.condition_count // (outer * len(axis))
            for name, column in axis.columns.items():
                found[name] = (
                    column if outer == inner == 1 else np.tile(column.repeat(inner), outer)
                )
            outer *= len(axis)
        return found

    @functools.cached_property
    def keys(self) -> dict[str, None]:
        """All that set a value, in order."""
        names = (*self.params, *self.coordinates, *self.participants)
        return {name: None for name in names if name != LABEL and name not in self.carried}

    def by_cell(self, key: str) -> Array | None:
        """None for a key that does not vary."""
        if key in self.coordinates:
            column = self.coordinates[key]
            return column.repeat(len(self.seeds)) if self.participants else column
        if key in self.participants:
            return np.tile(self.participants[key], self.condition_count)
        return None

    def parameter(self, key: str) -> Parameter:
        found = find_parameter(key.rpartition(".")[2], self.parameters, "the model")
        return dataclasses.replace(found, name=key)

    def describe(self, cell: int) -> str:
        condition, seed = divmod(cell, len(self.seeds)) if self.participants else (cell, 0)
        values = (f"{name} = {plain(c[condition])!r}" for name, c in self.coordinates.items())
        text = f"condition {condition} ({', '.join(values)})" if self.axes else "the one condition"
        return f"{text}, participant {self.seeds[seed]}" if self.participants else text

    def refuse_where(self, faulty: Array, reason: str) -> None:
        if faulty.any():
            place = f"{self.describe(int(faulty.argmax()))}: " if len(faulty) > 1 else ""
            raise BadInput(place + reason)
