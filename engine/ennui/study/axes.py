"""The ways to lay conditions out from values and ranges: a grid, lists in step, or a sample."""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ennui import limits
from ennui.arrays import Array
from ennui.declare.parameter import Parameter, checked_column, checked_value
from ennui.errors import BadInput, located, suggestion
from ennui.study.design import LABEL, Axis
from ennui.study.keys import Keys
from ennui.study.table import labels

COUNT = Parameter("count", 1, ge=1, le=limits.CONDITIONS)
SALTELLI = "saltelli"
_SCALE = Parameter("scale", "linear", choices=("linear", "log"))
_METHOD = Parameter("method", "sobol", choices=("sobol", "latin_hypercube", SALTELLI))
_SEED = Parameter("seed", 0, ge=0)


def rounded(values: Iterable[float]) -> Array:
    """To 12 significant digits, so that a generated 0.82 is the one that a user types."""
    return np.fromiter((float(f"{value:.12g}") for value in values), float)


@dataclass(frozen=True)
class Range:
    start: float
    end: float
    log: bool

    def at(self, fractions: Array) -> Array:
        if self.log:  # the last digit of NumPy's exp depends on the processor's vectors
            logs = math.log(self.start) * (1 - fractions) + math.log(self.end) * fractions
            return rounded(map(math.exp, logs))
        values = self.start * (1 - fractions) + self.end * fractions
        values[abs(values) < 1e-14 * min(abs(self.start), abs(self.end))] = 0.0
        return rounded(values)

    def sampled(self, parameter: Parameter, fractions: Array) -> Array:
        if parameter.kind is not int:
            return self.at(fractions)
        low, high = sorted((self.start, self.end))  # every whole number gets its share
        return np.asarray(np.floor(Range(low, high + 1, self.log).at(fractions)).clip(low, high))


def read_range(parameter: Parameter, given: Any, needed: tuple[str, ...]) -> Range:
    if parameter.kind not in (int, float):
        raise BadInput(f"{parameter.name} is not a number, so it has no range. List its values.")
    keys = (*needed, "scale")
    with located(f"{parameter.name}:"):
        if not isinstance(given, Mapping):
            raise BadInput("must be a range, such as { from = 0.1, to = 1 }.")
        if wrong := sorted(given.keys() - keys):
            raise BadInput(f'"{wrong[0]}" is not part of this range. {suggestion(wrong[0], keys)}')
        if lacking := [key for key in needed if key not in given]:
            raise BadInput(f'the range lacks "{lacking[0]}".')
        log = checked_value(_SCALE, given.get("scale", "linear")) == "log"
    start, end = (checked_value(parameter, given[key]) for key in ("from", "to"))
    if isinstance(start, list) or isinstance(end, list):
        raise BadInput(f"{parameter.name}: a range runs from one number to another.")
    if log and min(start, end) <= 0:
        raise BadInput(f"{parameter.name}: both ends of a range on a log scale must be above 0.")
    return Range(start, end, log)


def _length(given: Any) -> int:
    if isinstance(given, Mapping):
        return int(checked_value(COUNT, given.get("count", 1)))
    try:
        return len(given)
    except TypeError:
        return 1


def _column(key: str, given: Any, keys: Keys) -> Array:
    if key == LABEL:
        return labels(
            given if isinstance(given, Iterable) and not isinstance(given, str) else [None]
        )
    parameter = keys.find(key)
    if isinstance(given, Mapping):
        span = read_range(parameter, given, ("from", "to", "count"))
        given = span.at(np.linspace(0, 1, _length(given)))
    return checked_column(parameter, given, lambda index: f"entry {index + 1}:")


def check_condition_count(count: int) -> None:
    if count > limits.CONDITIONS:
        raise BadInput(f"makes {count:,} conditions, past the limit of {limits.CONDITIONS:,}.")


def _points(method: str, count: int, dimensions: int, seed: int) -> Array:
    """In the unit cube. Saltelli's come in groups: A, B, then A with each column in turn from B."""
    from scipy.stats import qmc

    if method == "latin_hypercube":
        return np.asarray(qmc.LatinHypercube(dimensions, rng=seed).random(count))
    if method == "sobol":
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The balance properties")  # any count is allowed
            return np.asarray(qmc.Sobol(dimensions, rng=seed).random(count))
    if count & (count - 1):
        raise BadInput(
            f"count must be a power of 2 for a Saltelli sample, such as {2 ** count.bit_length()}."
        )
    check_condition_count(count * (dimensions + 2))
    a, b = np.split(qmc.Sobol(2 * dimensions, rng=seed).random(count)[:, None], 2, axis=2)
    crossed = np.where(np.eye(dimensions, dtype=bool), b, a)
    return np.concatenate([a, b, crossed], axis=1).reshape(-1, dimensions)


def _sampler(key: str, given: Any, keys: Keys) -> Callable[[Array], Array]:
    """From fractions to values: within a range, or among a list of choices."""
    if isinstance(given, list | tuple | np.ndarray):
        choices = _column(key, given, keys)
        return lambda fractions: choices[(fractions * len(choices)).astype(int)]
    parameter = keys.find(key)
    span = read_range(parameter, given, ("from", "to"))
    return lambda fractions: checked_column(parameter, span.sampled(parameter, fractions))


def _sample(given: Mapping[str, Any], keys: Keys, root_seed: int) -> Axis:
    if "count" not in given:
        raise BadInput('lacks "count", the number of conditions to draw.')
    count, method = _length(given), checked_value(_METHOD, given.get("method", "sobol"))
    seed = checked_value(_SEED, given["seed"]) if "seed" in given else root_seed
    names = [name for name in given if name not in ("count", "method", "seed")]
    if not names:
        raise BadInput("names no parameter. Add a range, such as tau = { from = 0.1, to = 1 }.")
    samplers = [_sampler(name, given[name], keys) for name in names]
    points = _points(method, count, len(names), seed).T
    columns = {name: at(x) for name, at, x in zip(names, samplers, points, strict=True)}
    return Axis(SALTELLI if method == SALTELLI else "sample", columns)


def read_axes(kind: str, given: Mapping[str, Any], keys: Keys, root_seed: int) -> list[Axis]:
    if kind == "sample":
        return [_sample(given, keys, root_seed)]
    if kind == "grid":
        if LABEL in given:
            raise BadInput("cannot hold labels. Give them in [zip], or in a table of conditions.")
        check_condition_count(math.prod(map(_length, given.values())))
        return [Axis(kind, {key: _column(key, values, keys)}) for key, values in given.items()]
    columns = {key: _column(key, values, keys) for key, values in given.items()}
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(column)}" for name, column in columns.items())
        raise BadInput(f"needs lists of equal length, but {lengths}.")
    return [Axis(kind, columns)] if columns else []
