"""Participants drawn from a population. Each one's values depend on its number alone."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ennui.arrays import Array
from ennui.declare.parameter import Parameter, checked_column, checked_value
from ennui.errors import BadInput, located, suggestion
from ennui.study.axes import read_range, rounded
from ennui.study.identity import hash_numbers
from ennui.study.keys import Keys

_KIND = Parameter("distribution", "normal", choices=("normal", "lognormal", "uniform"))
_SD = Parameter("sd", 1.0, gt=0)
_CENTRES = {"normal": Parameter("mean", 0.0), "lognormal": Parameter("median", 1.0, gt=0)}


def _bell(parameter: Parameter, kind: str, given: dict[str, Any], fractions: Array) -> Array:
    """Cut off at `from` and `to`, and at the parameter's own bounds."""
    from scipy.stats import truncnorm

    known = _CENTRES[kind].name, "sd", "from", "to"
    if wrong := sorted(given.keys() - known):
        raise BadInput(f'"{wrong[0]}" is not part of a {kind}. {suggestion(wrong[0], known)}')
    if not given.keys() >= set(known[:2]):
        raise BadInput(f'a {kind} needs "{known[0]}" and "sd".')
    centre, sd = checked_value(_CENTRES[kind], given[known[0]]), checked_value(_SD, given["sd"])
    ends = {key: checked_value(parameter, given[key]) for key in ("from", "to") if key in given}
    low = max(x for x in (-math.inf, parameter.ge, parameter.gt, ends.get("from")) if x is not None)
    high = min(x for x in (math.inf, parameter.le, parameter.lt, ends.get("to")) if x is not None)
    if not low <= centre <= high or low == high:
        raise BadInput(f"its {known[0]} must lie within its bounds, {low:g} to {high:g}.")
    if kind == "lognormal":
        centre, low, high = (math.log(x) if x > 0 else -math.inf for x in (centre, low, high))
    drawn = truncnorm.ppf(fractions, (low - centre) / sd, (high - centre) / sd, centre, sd)
    drawn = rounded(drawn if kind == "normal" else map(math.exp, drawn.clip(max=700)))
    return np.asarray(drawn.round() if parameter.kind is int else drawn)


def draw_population(
    given: Mapping[str, Any], keys: Keys, seeds: Array, root_seed: int
) -> dict[str, Array]:
    if not given:
        raise BadInput("names no parameter. Add one, such as beta = { mean = 5, sd = 1 }.")
    columns = {}
    for key, described in given.items():
        parameter = keys.find(key)
        if not isinstance(described, Mapping) or parameter.kind not in (int, float):
            raise BadInput(
                f"{key} must be a number with a distribution, as {{ mean = 5, sd = 1 }}."
            )
        shape = dict(described)
        usual = "normal" if "mean" in shape else "lognormal" if "median" in shape else "uniform"
        bits = hash_numbers(f"population {root_seed} {key}", seeds)[:, 0] >> 12
        fractions = (bits + 0.5) / 2**52
        with located(f"{key}:"):
            kind = str(shape.pop("distribution", usual)).replace("-", "").replace("_", "")
            if checked_value(_KIND, kind) == "uniform":
                values = read_range(parameter, shape, ("from", "to")).sampled(parameter, fractions)
            else:
                values = _bell(parameter, kind, shape, fractions)
        columns[key] = checked_column(parameter, values)
    return columns
