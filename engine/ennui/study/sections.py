"""The sections of a study, each of which adds values to its design."""

import dataclasses
import math
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ennui import limits
from ennui.arrays import Array
from ennui.declare.parameter import Parameter, checked_column, checked_value
from ennui.errors import BadInput, located, suggestion
from ennui.study.design import LABEL, Axis, Design
from ennui.study.keys import Keys, flattened
from ennui.study.table import PARTICIPANT_LABEL, labels, read_table

TABLES = ("conditions", "participants")
SECTIONS = ("params", "grid", "zip", "sample", *TABLES)
SALTELLI = "saltelli"
COUNT = Parameter("count", 1, ge=1, le=limits.CONDITIONS)
_SCALE = Parameter("scale", "linear", choices=("linear", "log"))
_METHOD = Parameter("method", "sobol", choices=("sobol", "latin_hypercube", SALTELLI))
_SEED = Parameter("seed", 0, ge=0)


def with_section(
    design: Design,
    section: str,
    given: Any,
    keys: Keys,
    folder: Path = Path(),
    root_seed: int = 0,
    carry: Sequence[str] = (),
) -> Design:
    """Add one section of a study to its design.

    A table's path is relative to `folder`, and a sample is drawn by `root_seed`. Of a table of
    participants, only the parameters, an id and the columns in `carry` are kept: results get
    shared, and such a table may hold names and addresses.
    """
    if section not in TABLES or _has_ranges(given):
        values = flattened(given, keys.phases)
        if section == "params":
            return _with_params(design, values, keys)
        axes = _read_axes(section, values, keys, root_seed)
        return dataclasses.replace(design, axes=design.axes + axes)
    if section == "conditions":
        columns, carried = read_table(given, keys, folder)
        axes = [*design.axes, Axis(section, columns)]
        return dataclasses.replace(design, axes=axes, carried=design.carried + carried)
    columns, carried = read_table(given, keys, folder, carry)
    if LABEL in columns:
        carried.append(PARTICIPANT_LABEL)
    people = {PARTICIPANT_LABEL if name == LABEL else name: c for name, c in columns.items()}
    return dataclasses.replace(design, participants=people, carried=design.carried + carried)


def _has_ranges(given: Any) -> bool:
    """Conditions from Python may give a range for a column, as [zip] may."""
    return isinstance(given, Mapping) and any(isinstance(each, Mapping) for each in given.values())


def _with_params(design: Design, values: Mapping[str, Any], keys: Keys) -> Design:
    params = dict(design.params)
    for key, value in values.items():
        if key in params:
            raise BadInput(f"{key} is given in both params and its phase. Keep one.")
        params[key] = checked_value(keys.find(key), value)
    return dataclasses.replace(design, params=params)


def refuse_repeated_keys(design: Design) -> None:
    """Refuse a key that two sections give."""
    seen: dict[str, str] = {}
    for key, section in design.sections():
        if key in seen:
            raise BadInput(f"{key} is given in both {seen[key]} and {section}. Keep one.")
        seen[key] = section


def refuse_unused_keys(design: Design, asked: Collection[str], keys: Keys) -> None:
    """Refuse a key that every phase overrides. It would stand in the result as if it counted."""
    if not design.phases:
        return
    for key in asked:
        if all(keys.is_set_by(f"{phase}.{key}", design.set_keys) for phase in design.phases):
            raise BadInput(
                f"every phase sets its own {key}, so the study's would go unused. Name the "
                f'phase, as in "{design.phases[-1]}.{key}".'
            )


def check_condition_count(count: int) -> None:
    if count > limits.CONDITIONS:
        raise BadInput(f"makes {count:,} conditions, past the limit of {limits.CONDITIONS:,}.")


def rounded(values: Iterable[float]) -> Array:
    """Round to 12 significant digits, so that a generated 0.82 is the one that a user types."""
    return np.fromiter((float(f"{value:.12g}") for value in values), float)


class Range(NamedTuple):
    """Values from one number to another, spaced evenly or on a log scale."""

    start: float
    end: float
    log: bool

    def at(self, fractions: Array) -> Array:
        """Find the values that lie these fractions of the way."""
        if self.log:
            logs = math.log(self.start) * (1 - fractions) + math.log(self.end) * fractions
            return rounded(map(math.exp, logs))  # NumPy's last digit depends on the processor
        values = self.start * (1 - fractions) + self.end * fractions
        is_zero_but_for_rounding = abs(values) < 1e-14 * min(abs(self.start), abs(self.end))
        values[is_zero_but_for_rounding] = 0.0
        return rounded(values)

    def sampled(self, parameter: Parameter, fractions: Array) -> Array:
        """Like `at`, but for whole numbers each one, the last too, gets its share."""
        if parameter.kind is not int:
            return self.at(fractions)
        low, high = sorted((self.start, self.end))
        values = Range(low, high + 1, self.log).at(fractions)
        return np.asarray(np.floor(values).clip(low, high))


def read_range(parameter: Parameter, given: Any, needed: tuple[str, ...]) -> Range:
    """Read a table such as { from = 0.1, to = 1 }, which has the `needed` keys and any scale."""
    if parameter.kind not in (int, float):
        raise BadInput(f"{parameter.name} is not a number, so it has no range. List its values.")
    known = (*needed, "scale")
    with located(f"{parameter.name}:"):
        if not isinstance(given, Mapping):
            raise BadInput("must be a range, such as { from = 0.1, to = 1 }.")
        if wrong := sorted(given.keys() - known):
            raise BadInput(f'"{wrong[0]}" is not part of this range. {suggestion(wrong[0], known)}')
        if lacking := [key for key in needed if key not in given]:
            raise BadInput(f'the range lacks "{lacking[0]}".')
        is_log = checked_value(_SCALE, given.get("scale", "linear")) == "log"
    start = checked_value(parameter, given["from"])
    end = checked_value(parameter, given["to"])
    if isinstance(start, list) or isinstance(end, list):
        raise BadInput(f"{parameter.name}: a range runs from one number to another.")
    if is_log and min(start, end) <= 0:
        raise BadInput(f"{parameter.name}: both ends of a range on a log scale must be above 0.")
    return Range(start, end, is_log)


def _length(given: Any) -> int:
    """Count the values of a list or a range, without making them."""
    if isinstance(given, Mapping):
        return int(checked_value(COUNT, given.get("count", 1)))
    try:
        return len(given)
    except TypeError:
        return 1


def _read_column(key: str, given: Any, keys: Keys) -> Array:
    """Read a key's list of values, or its range with a count."""
    if key == LABEL:
        is_list = isinstance(given, Iterable) and not isinstance(given, str)
        return labels(given if is_list else [None])  # which is refused
    parameter = keys.find(key)
    if isinstance(given, Mapping):
        span = read_range(parameter, given, ("from", "to", "count"))
        given = span.at(np.linspace(0, 1, _length(given)))
    return checked_column(parameter, given, lambda index: f"entry {index + 1}:")


def _read_axes(section: str, given: Mapping[str, Any], keys: Keys, root_seed: int) -> list[Axis]:
    """Read a grid, which has an axis for each key; or lists in step or a sample, which have one."""
    if section == "sample":
        return [_read_sample(given, keys, root_seed)]
    if section == "grid":
        if LABEL in given:
            raise BadInput("cannot hold labels. Give them in [zip], or in a table of conditions.")
        check_condition_count(math.prod(map(_length, given.values())))
        return [Axis(section, {key: _read_column(key, each, keys)}) for key, each in given.items()]
    columns = {key: _read_column(key, each, keys) for key, each in given.items()}
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(column)}" for name, column in columns.items())
        raise BadInput(f"needs lists of equal length, but {lengths}.")
    return [Axis(section, columns)] if columns else []


def _read_sample(given: Mapping[str, Any], keys: Keys, root_seed: int) -> Axis:
    if "count" not in given:
        raise BadInput('lacks "count", the number of conditions to draw.')
    count = _length(given)
    method = checked_value(_METHOD, given.get("method", "sobol"))
    seed = checked_value(_SEED, given.get("seed", root_seed))
    sampled_keys = [key for key in given if key not in ("count", "method", "seed")]
    if not sampled_keys:
        raise BadInput("names no parameter. Add a range, such as tau = { from = 0.1, to = 1 }.")
    samplers = {key: _sampler(key, given[key], keys) for key in sampled_keys}
    fractions = _draw_fractions(method, count, len(samplers), seed)
    columns = {key: samplers[key](fractions[:, index]) for index, key in enumerate(sampled_keys)}
    return Axis(SALTELLI if method == SALTELLI else "sample", columns)


def _sampler(key: str, given: Any, keys: Keys) -> Callable[[Array], Array]:
    """Make a function from fractions to values: within a range, or among a list of choices."""
    if isinstance(given, list | tuple | np.ndarray):
        choices = _read_column(key, given, keys)
        return lambda fractions: choices[(fractions * len(choices)).astype(int)]
    parameter = keys.find(key)
    span = read_range(parameter, given, ("from", "to"))
    return lambda fractions: checked_column(parameter, span.sampled(parameter, fractions))


def _draw_fractions(method: str, count: int, dimensions: int, seed: int) -> Array:
    """Draw points of the unit cube, a row each.

    Saltelli's come in groups: a point A, a point B, and A with each coordinate in turn from B.
    """
    from scipy.stats import qmc

    if method == "latin_hypercube":
        return np.asarray(qmc.LatinHypercube(dimensions, rng=seed).random(count))
    if method == "sobol":
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The balance properties")  # any count is allowed
            return np.asarray(qmc.Sobol(dimensions, rng=seed).random(count))
    if count.bit_count() != 1:
        example = 2 ** count.bit_length()
        raise BadInput(f"count must be a power of 2 for a Saltelli sample, such as {example}.")
    check_condition_count(count * (dimensions + 2))
    pairs = qmc.Sobol(2 * dimensions, rng=seed).random(count)
    a, b = np.split(pairs[:, None], 2, axis=2)
    crossed = np.where(np.eye(dimensions, dtype=bool), b, a)
    return np.concatenate([a, b, crossed], axis=1).reshape(-1, dimensions)
