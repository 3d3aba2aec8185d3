"""Participants drawn from a population. Each one's values depend on their number alone."""

import math
from collections.abc import Mapping
from typing import Any

from ennui.arrays import Array
from ennui.declare.parameter import Parameter, checked_column, checked_value
from ennui.errors import BadInput, located, suggestion
from ennui.study.identity import hash_numbers
from ennui.study.keys import Keys
from ennui.study.sections import read_range, rounded

_DISTRIBUTION = Parameter("distribution", "normal", choices=("normal", "lognormal", "uniform"))
_SD = Parameter("sd", 1.0, gt=0)
_CENTRES = {"normal": Parameter("mean", 0.0), "lognormal": Parameter("median", 1.0, gt=0)}
_LARGEST_LOG = 700  # whose exponential is still finite


def draw_population(
    given: Mapping[str, Any], keys: Keys, seeds: Array, root_seed: int
) -> dict[str, Array]:
    """Draw a value of each key for each participant, from the distribution given for that key."""
    columns = {}
    for key, distribution in given.items():
        parameter = keys.find(key)
        if not isinstance(distribution, Mapping) or parameter.kind not in (int, float):
            example = "{ mean = 5, sd = 1 }"
            raise BadInput(f"{key} must be a number with a distribution, as {example}.")
        bits = hash_numbers(f"population {root_seed} {key}", seeds)[:, 0] >> 12
        fractions = (bits + 0.5) / 2**52
        with located(f"{key}:"):
            values = _quantiles(parameter, dict(distribution), fractions)
        columns[key] = checked_column(parameter, values)
    return columns


def _quantiles(parameter: Parameter, given: dict[str, Any], fractions: Array) -> Array:
    """Find a distribution's quantiles. If it is not named, its keys tell which it is."""
    implied = "uniform"
    if "mean" in given:
        implied = "normal"
    elif "median" in given:
        implied = "lognormal"
    name = str(given.pop("distribution", implied)).replace("-", "").replace("_", "")
    if checked_value(_DISTRIBUTION, name) == "uniform":
        return read_range(parameter, given, ("from", "to")).sampled(parameter, fractions)
    return _normal_quantiles(parameter, name, given, fractions)


def _limits(parameter: Parameter, given: Mapping[str, Any]) -> tuple[float, float]:
    """Find where a distribution is cut off: at `from` and `to`, and at the parameter's bounds."""
    lows = [bound for bound in (parameter.ge, parameter.gt) if bound is not None]
    highs = [bound for bound in (parameter.le, parameter.lt) if bound is not None]
    if "from" in given:
        lows.append(checked_value(parameter, given["from"]))
    if "to" in given:
        highs.append(checked_value(parameter, given["to"]))
    return max(lows, default=-math.inf), min(highs, default=math.inf)


def _log(x: float) -> float:
    return math.log(x) if x > 0 else -math.inf


def _normal_quantiles(
    parameter: Parameter, name: str, given: Mapping[str, Any], fractions: Array
) -> Array:
    """Find the quantiles of a truncated normal or lognormal distribution."""
    from scipy.stats import truncnorm

    centre_key = _CENTRES[name].name
    known = centre_key, "sd", "from", "to"
    if wrong := sorted(given.keys() - known):
        raise BadInput(f'"{wrong[0]}" is not part of a {name}. {suggestion(wrong[0], known)}')
    if centre_key not in given or "sd" not in given:
        raise BadInput(f'a {name} needs "{centre_key}" and "sd".')
    centre = checked_value(_CENTRES[name], given[centre_key])
    sd = checked_value(_SD, given["sd"])
    low, high = _limits(parameter, given)
    if not low <= centre <= high or low == high:
        raise BadInput(f"its {centre_key} must lie within its bounds, {low:g} to {high:g}.")

    if name == "lognormal":
        centre, low, high = map(_log, (centre, low, high))
    drawn = truncnorm.ppf(fractions, (low - centre) / sd, (high - centre) / sd, centre, sd)
    if name == "lognormal":
        drawn = map(math.exp, drawn.clip(max=_LARGEST_LOG))
    values = rounded(drawn)
    return values.round() if parameter.kind is int else values
