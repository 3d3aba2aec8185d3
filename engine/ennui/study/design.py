"""A study's design: which runs it has, and the values that it gives each."""

import dataclasses
import functools
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ennui.arrays import Array
from ennui.declare.parameter import Parameter, entry_of, find_parameter, is_count, plain
from ennui.errors import BadInput

LABEL = "label"


@dataclass(frozen=True)
class Axis:
    """Columns that advance together. A study's conditions are the product of its axes.

    A column holds numbers or booleans, or text: a choice, a document's name, or a list in JSON.
    """

    kind: str  # the section of the study that gave it, such as "grid"
    columns: dict[str, Array]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))


@dataclass(frozen=True, eq=False, kw_only=True)
class Design:
    """Conditions crossed with seeds.

    A *row* is what is computed and stored as one: a run or, with `pool`, that many runs of one
    condition. Rows are numbered by condition, and then by seed.

    A *key* sets a value. It is a parameter's name, an entry's as in `arm_drift_0`, or a phase's as
    in `break.tau`.

    A *point* is a full set of values. Each condition is one, which all its seeds share. With
    participants, each of them has values of their own, and so each run is a point.
    """

    parameters: list[Parameter]
    params: dict[str, Any] = field(default_factory=dict)  # by key: all that does not vary
    axes: list[Axis] = field(default_factory=list)
    seeds: Array = field(default_factory=lambda: np.arange(1))  # of a pool, its first
    pool: int | None = None
    pool_sizes: Array | None = None  # along the seeds. The last may be less than `pool`
    participants: dict[str, Array] = field(default_factory=dict)  # columns along the seeds
    carried: list[str] = field(default_factory=list)  # the columns that set nothing, but `label`
    phases: list[str] = field(default_factory=list)
    documents: dict[str, dict[str, str]] = field(default_factory=dict)  # by parameter, then name

    @functools.cached_property
    def condition_count(self) -> int:
        return math.prod(len(axis) for axis in self.axes)

    @property
    def row_count(self) -> int:
        return self.condition_count * len(self.seeds)

    @functools.cached_property
    def seed_count(self) -> int:
        """The runs in one condition."""
        return len(self.seeds) if self.pool_sizes is None else int(self.pool_sizes.sum())

    @property
    def run_count(self) -> int:
        return self.condition_count * self.seed_count

    @property
    def seed_range(self) -> range:
        """All seeds of a design with pools, which are consecutive."""
        first = int(self.seeds[0])
        return range(first, first + self.seed_count)

    @functools.cached_property
    def last_seeds(self) -> Array:
        """The last seed of each of a condition's rows."""
        return self.seeds if self.pool_sizes is None else self.seeds + self.pool_sizes - 1

    def runs_in(self, numbers: Array) -> Array:
        """Count the runs in each of these rows."""
        if self.pool_sizes is None:
            return np.ones(len(numbers), np.int64)
        return np.asarray(self.pool_sizes[numbers % len(self.seeds)], np.int64)

    def count_runs(self, is_chosen: Array) -> int:
        """Count the runs in the rows that a mask marks."""
        if self.pool_sizes is None:
            return int(np.count_nonzero(is_chosen))
        return int(is_chosen.reshape(-1, len(self.seeds)).sum(axis=0) @ self.pool_sizes)

    @property
    def rows_per_point(self) -> int:
        return 1 if self.participants else len(self.seeds)

    @property
    def point_count(self) -> int:
        return self.row_count // self.rows_per_point

    def points_of(self, numbers: Array) -> Array:
        """Find the point of each of these rows."""
        return numbers // self.rows_per_point

    def seeds_of(self, numbers: Array) -> Array:
        """Find the seed of each of these rows. That of a pool is its first."""
        return np.asarray(self.seeds[numbers % len(self.seeds)])

    @functools.cached_property
    def coordinates(self) -> dict[str, Array]:
        """Each column of the axes, with an entry for every condition. The last varies fastest."""
        if len(self.axes) == 1:
            return dict(self.axes[0].columns)
        coordinates = {}
        slower = 1  # the combinations of the axes before this one
        for axis in self.axes:
            faster = self.condition_count // (slower * len(axis))
            for name, column in axis.columns.items():
                coordinates[name] = np.tile(column.repeat(faster), slower)
            slower *= len(axis)
        return coordinates

    def sections(self) -> Iterator[tuple[str, str]]:
        """Yield each key or other column, with the section of the study that gives it."""
        for key in self.params:
            yield key, "params"
        for axis in self.axes:
            for key in axis.columns:
                yield key, axis.kind
        for key in self.participants:
            yield key, "participants"

    @functools.cached_property
    def set_keys(self) -> dict[str, str]:
        """All keys that set a value, in order, each with its section."""
        others = {LABEL, *self.carried}
        return {key: section for key, section in self.sections() if key not in others}

    def parameter(self, key: str) -> Parameter:
        """Find the parameter that a key sets, under the key's own name."""
        found = find_parameter(key.rpartition(".")[2], self.parameters, "the model")
        return dataclasses.replace(found, name=key)

    def given(self, key: str) -> Any:
        """Give a key's value at each point or, if it does not vary, a list of its one value."""
        if key in self.params:
            return [self.params[key]]
        if key in self.participants:
            return np.tile(self.participants[key], self.condition_count)
        column = self.coordinates[key]
        return column.repeat(len(self.seeds)) if self.participants else column

    @functools.cached_property
    def texts(self) -> dict[str, list[str]]:
        """For each parameter that has text: its choices, or its documents' distinct contents."""
        texts = {}
        for parameter in self.parameters:
            if parameter.name in self.documents:
                texts[parameter.name] = list(dict.fromkeys(self.documents[parameter.name].values()))
            elif parameter.kind is str:
                texts[parameter.name] = list(parameter.choices)
        return texts

    def text_positions(self, parameter: Parameter, names: Any) -> list[int]:
        """Find where each of these choices, or each named document, stands in `texts`.

        If documents stand in place of counts, a count stays as it is, and the positions 0, 1, 2
        become -1, -2, -3.
        """
        position = {text: index for index, text in enumerate(self.texts[parameter.name])}
        if parameter.name not in self.documents:
            return [position[name] for name in names]
        documents = self.documents[parameter.name]
        if parameter.is_document:
            return [position[documents[name]] for name in names]
        return [int(name) if is_count(name) else ~position[documents[name]] for name in names]

    def decoded(self, name: str, entry: Any) -> Any:
        """Give the text that an entry of `values` stands for or, if it is a number, the entry."""
        if name not in self.texts:
            return entry
        if name not in self._counts:
            return self.texts[name][entry]
        return self.texts[name][~entry] if entry < 0 else entry

    @functools.cached_property
    def _counts(self) -> set[str]:
        return {parameter.name for parameter in self.parameters if parameter.kind is int}

    @functools.cached_property
    def values(self) -> list[dict[str, Array]]:
        """For each phase, every parameter as numbers, with a row for each point or one for all.

        A run without phases counts as one phase. Text is as `text_positions` gives it. Lists are
        padded with 0, and their lengths stand under the name of their dimension.
        """
        prefixes = [f"{phase}." for phase in self.phases] or [""]
        return [_phase_values(self, prefix) for prefix in prefixes]

    def describe(self, point: int) -> str:
        """Name a point for a message, by its condition's values and its participant."""
        condition = point // len(self.seeds) if self.participants else point
        text = "the one condition"
        if self.axes:
            values = [f"{name} = {plain(c[condition])!r}" for name, c in self.coordinates.items()]
            text = f"condition {condition} ({', '.join(values)})"
        if self.participants:
            text += f", participant {self.seeds[point % len(self.seeds)]}"
        return text

    def refuse_where(self, faulty: Any, reason: str) -> None:
        """Refuse the first point that a mask marks, which has an entry for each or one for all."""
        faulty = np.atleast_1d(faulty)
        if not faulty.any():
            return
        if len(faulty) == 1:
            raise BadInput(reason)
        raise BadInput(f"{self.describe(int(faulty.argmax()))}: {reason}")


def at_points(column: Array, points: Any) -> Any:
    """Read a column of `Design.values` at one point, or at an array of them."""
    return column[points if len(column) > 1 else np.zeros_like(points)]


def padded_lists(lists: list[Any], kind: type, width: int) -> tuple[Array, Array]:
    """Make lists into a matrix, and give their lengths. One number fills its row, with length 0."""
    rows = []
    lengths = []
    for each in lists:
        is_list = isinstance(each, list)
        rows.append((each + [0] * width)[:width] if is_list else [each] * width)
        lengths.append(len(each) if is_list else 0)
    return np.array(rows, kind), np.array(lengths)


def _phase_values(design: Design, prefix: str) -> dict[str, Array]:
    """Find the values of the phase whose keys begin with `prefix`. Its own come first."""
    values: dict[str, Array] = {}
    for parameter in design.parameters:
        name = parameter.name
        is_own = prefix + name in design.set_keys
        if parameter.along:
            _add_list(values, design, parameter, [prefix] if is_own else ["", prefix])
            continue
        given = design.given(prefix + name if is_own else name)
        if name in design.texts:
            values[name] = np.array(design.text_positions(parameter, given), np.int64)
        else:
            values[name] = np.asarray(given, parameter.kind)
    return values


def _add_list(
    values: dict[str, Array], design: Design, parameter: Parameter, prefixes: list[str]
) -> None:
    """Add a list parameter's matrix to `values`.

    The whole list is under the first of `prefixes`. Single entries may be under any, and apply in
    that order. The first list of a dimension sets its length.
    """
    dimension = str(parameter.along)
    key = prefixes[0] + parameter.name
    lists = design.given(key)
    if key not in design.params:
        lists = [json.loads(text) for text in lists]
    first_list = next(p.name for p in design.parameters if p.along == dimension)
    if parameter.name == first_list:
        values[dimension] = np.array([len(each) if isinstance(each, list) else 1 for each in lists])
    count = values[dimension]
    matrix, lengths = padded_lists(lists, parameter.kind, int(count.max()))
    design.refuse_where(
        (lengths != 0) & (lengths != count),
        f"{key} and {first_list} are lists of unequal length. Give {key} (by default "
        f"{parameter.default}) an entry for each {dimension}, or one number for all.",
    )
    for entry_key, index in _entry_keys(design, parameter, prefixes):
        design.refuse_where(
            index >= count,
            f"{entry_key} addresses no {dimension}. They are numbered from 0, as in {first_list}.",
        )
        entries = design.given(entry_key)
        if len(matrix) < len(entries):
            matrix = matrix.repeat(len(entries), axis=0)
        matrix[:, index] = entries
    is_present = np.arange(matrix.shape[1]) < count[:, None]
    values[parameter.name] = np.where(is_present, matrix, 0)


def _entry_keys(
    design: Design, parameter: Parameter, prefixes: list[str]
) -> Iterator[tuple[str, int]]:
    """Yield each key that sets one entry of a list, with that entry's index."""
    for prefix in prefixes:
        beginning = f"{prefix}{parameter.name}_"
        for key in design.set_keys:
            if key.startswith(beginning):
                entry = entry_of(key.removeprefix(prefix), design.parameters)
                if entry and entry[0].name == parameter.name:
                    yield key, entry[1]
