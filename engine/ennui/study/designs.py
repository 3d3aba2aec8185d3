"""The ways to lay conditions out: a grid, lists in step, a sample, or a table."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ennui import limits
from ennui.errors import BadInput, located, suggestion
from ennui.models.declaration import Array, Model, Parameter
from ennui.study.definition import LABEL, Axis
from ennui.study.table import read_table
from ennui.study.values import LABEL_PARAMETER, checked_column, checked_value, find_parameter

DESIGNS = ("grid", "zip", "sample", "conditions")
_COUNT = Parameter("count", 1, ge=1, le=limits.CONDITIONS)
_SCALE = Parameter("scale", "linear", choices=("linear", "log"))
_METHOD = Parameter("method", "sobol", choices=("sobol", "latin_hypercube"))
_SEED = Parameter("seed", 0, ge=0)


@dataclass(frozen=True)
class _Range:
    start: float
    end: float
    log: bool

    def at(self, fractions: Array) -> Array:
        """Rounded to 12 significant digits, so that a generated 0.82 is the one a user types."""
        if self.log:
            values = np.exp(math.log(self.start) * (1 - fractions) + math.log(self.end) * fractions)
        else:
            values = self.start * (1 - fractions) + self.end * fractions
            values[abs(values) < 1e-14 * min(abs(self.start), abs(self.end))] = 0.0
        return np.fromiter((float(f"{value:.12g}") for value in values), float, len(values))


def _read_range(parameter: Parameter, given: Any, needed: tuple[str, ...]) -> _Range:
    if parameter.kind not in (int, float):
        raise BadInput(f"{parameter.name} is not a number, so it has no range. List its values.")
    keys = (*needed, "scale")
    with located(f"{parameter.name}:"):
        if not isinstance(given, Mapping):
            raise BadInput("must be a range, such as { from = 0.1, to = 1 }.")
        for key in given.keys() - keys:
            raise BadInput(f'"{key}" is not part of this range. {suggestion(key, keys)}')
        for key in (key for key in needed if key not in given):
            raise BadInput(f'the range lacks "{key}".')
        log = checked_value(_SCALE, given.get("scale", "linear")) == "log"
    start, end = (checked_value(parameter, given[key]) for key in ("from", "to"))
    if isinstance(start, list) or isinstance(end, list):
        raise BadInput(f"{parameter.name}: a range runs from one number to another.")
    if log and min(start, end) <= 0:
        raise BadInput(f"{parameter.name}: both ends of a range on a log scale must be above 0.")
    return _Range(start, end, log)


def _length(given: Any) -> int:
    if isinstance(given, Mapping):
        return int(checked_value(_COUNT, given.get("count", 1)))
    try:
        return len(given)
    except TypeError:
        return 1


def _column(parameter: Parameter, given: Any) -> Array:
    if isinstance(given, Mapping):
        span = _read_range(parameter, given, ("from", "to", "count"))
        given = span.at(np.linspace(0, 1, _length(given)))
    return checked_column(parameter, given, lambda index: f"entry {index + 1}:")


def _in_step(kind: str, columns: dict[str, Array]) -> list[Axis]:
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(column)}" for name, column in columns.items())
        raise BadInput(f"needs lists of equal length, but {lengths}.")
    return [Axis(kind, columns)] if columns else []


def _sample(given: Mapping[str, Any], model: Model, root_seed: int) -> dict[str, Array]:
    from scipy.stats import qmc

    if "count" not in given:
        raise BadInput('lacks "count", the number of conditions to draw.')
    count, method = _length(given), checked_value(_METHOD, given.get("method", "sobol"))
    seed = checked_value(_SEED, given["seed"]) if "seed" in given else root_seed
    names = [name for name in given if name not in ("count", "method", "seed")]
    if not names:
        raise BadInput("names no parameter. Add a range, such as tau = { from = 0.1, to = 1 }.")
    parameters = [find_parameter(name, model.parameters, model.name) for name in names]
    spans = [_read_range(p, given[p.name], ("from", "to")) for p in parameters]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The balance properties")  # any count is allowed
        engine = qmc.Sobol if method == "sobol" else qmc.LatinHypercube
        points = engine(len(names), rng=seed).random(count)
    columns = {}
    for parameter, span, fractions in zip(parameters, spans, points.T, strict=True):
        if parameter.kind is int:  # every whole number of the range gets its share
            low, high = sorted((span.start, span.end))
            values = np.floor(_Range(low, high + 1, span.log).at(fractions)).clip(low, high)
        else:
            values = span.at(fractions)
        columns[parameter.name] = checked_column(parameter, values)
    return columns


def check_condition_count(count: int) -> None:
    if count > limits.CONDITIONS:
        raise BadInput(f"makes {count:,} conditions, past the limit of {limits.CONDITIONS:,}.")


def read_axes(kind: str, given: Any, model: Model, folder: Path, root_seed: int) -> list[Axis]:
    def find(key: str) -> Parameter:
        if key == LABEL and kind == "grid":
            raise BadInput("cannot hold labels. Give them in [zip], or in a table of conditions.")
        return (
            LABEL_PARAMETER if key == LABEL else find_parameter(key, model.parameters, model.name)
        )

    if kind == "conditions" and isinstance(given, str | Path):
        return _in_step(kind, read_table(folder / Path(given).expanduser(), find))
    if not hasattr(given, "keys"):
        raise BadInput("must map parameters to their values.")
    given = {key: given[key] for key in given.keys()}  # noqa: SIM118 (a DataFrame, perhaps)
    if kind == "sample":
        return _in_step(kind, _sample(given, model, root_seed))
    if kind == "grid":
        check_condition_count(math.prod(map(_length, given.values())))
        return [Axis(kind, {key: _column(find(key), values)}) for key, values in given.items()]
    return _in_step(kind, {key: _column(find(key), values) for key, values in given.items()})
