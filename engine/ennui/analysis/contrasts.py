"""Contrasts: t-tests of an outcome between two conditions, or two phases.

The two things compared are the contrast's sides, `a` and `b`. Each is given as a selection of
coordinates, such as {"tau": 1}.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from scipy import stats

from ennui.analysis.fits import estimates_by_run, paired_by_person, refuse_shrunk
from ennui.analysis.pools import conditions_are_independent, variables_of, why_uncounted
from ennui.analysis.samples import Samples, samples_of_pools, samples_of_runs
from ennui.analysis.views import as_dataset, by_run, is_pooled
from ennui.arrays import Array
from ennui.declare.output import BY_PHASE, PHASE
from ennui.errors import BadInput, located, suggestion
from ennui.store.clocks import is_clock
from ennui.store.dataset import Result
from ennui.store.header import is_fit, read_header
from ennui.store.result import PHASE_NAME
from ennui.study.pools import RUNS

Selection = Mapping[str, Any]
"""Coordinates, each with the value wanted or a list of those to average over."""

_MOST_SUGGESTED = 50


def _matches(name: str, labels: Array, wanted: Any) -> Array:
    """Mark the labels of a coordinate that are wanted. Floats need agree only to rounding."""
    if not isinstance(wanted, list | tuple | range | np.ndarray):
        wanted = [wanted]
    matches = np.zeros(len(labels), bool)
    for value in wanted:
        if labels.dtype.kind == "f" and not isinstance(value, str):
            equal = np.isclose(labels, value, rtol=1e-11, atol=0)
        else:
            equal = labels.astype(object) == value
        if not equal.any():
            hint = suggestion(value, map(str, labels[:_MOST_SUGGESTED]))
            raise BadInput(f"the result has no {name} {value!r}. {hint}")
        matches |= equal
    return matches


def _find_outcome(runs: xr.Dataset, outcome: str, selection: Selection) -> xr.DataArray:
    """Find an outcome's variable: the one by phase, if the selection names a phase."""
    variables = variables_of(runs)
    names_a_phase = PHASE in selection or PHASE_NAME in selection
    if names_a_phase and outcome + BY_PHASE in variables:
        outcome += BY_PHASE
    if outcome not in variables:
        raise BadInput(f'the result has no outcome "{outcome}". {suggestion(outcome, variables)}')
    if reason := why_uncounted(runs, outcome):
        raise BadInput(reason)
    return variables[outcome]


def _with_one_clock(values: xr.DataArray, name: str) -> xr.DataArray:
    """Reduce an elapsed time to one value a step, on which all the selected runs must agree."""
    times = values[name].variable
    first = times.isel(condition=0, seed=0, missing_dims="ignore")
    if (times != first).any():
        raise BadInput(f"{name} differs among the selected runs. Select one duration of a step.")
    return values.assign_coords({name: first})


def _select(runs: xr.Dataset, outcome: str, selection: Selection) -> xr.DataArray:
    """Take the values of an outcome that one side selects."""
    values = _find_outcome(runs, outcome, selection)
    if "seed" in selection and is_pooled(runs):
        raise BadInput('a seed is a single run, and this result has pools. Select by "pool".')
    settled = set()  # the coordinates and dimensions that the selection speaks for
    # An elapsed time comes last, since its values depend on the conditions that are selected.
    clocks = [name for name, coordinate in values.coords.items() if is_clock(coordinate)]
    for name, wanted in sorted(selection.items(), key=lambda item: item[0] in clocks):
        if name in clocks:
            values = _with_one_clock(values, name)
        if name == PHASE and isinstance(np.ravel(wanted)[0], str):
            name = PHASE_NAME
        if name not in values.coords or values[name].ndim != 1:
            known = [str(each) for each in values.coords if values[each].ndim == 1]
            if is_pooled(runs):
                known.remove("seed")
            hint = suggestion(name, known)
            raise BadInput(f'"{name}" is not a coordinate of {values.name}. {hint}')
        dim = str(values[name].dims[0])
        values = values.isel({dim: _matches(name, values[name].values, wanted)})
        settled.add(name)
        # A list settles its whole dimension; but conditions may differ in other parameters too.
        if np.ndim(wanted) and dim != "condition":
            settled.add(dim)

    for dim in map(str, values.dims):
        if dim != "seed" and dim not in settled:
            _refuse_unasked_average(values, dim, selection, settled)
    return values


def _refuse_unasked_average(
    values: xr.DataArray, dim: str, selection: Selection, settled: set[str]
) -> None:
    """Refuse a side that would average over a coordinate of `dim` that it does not mention.

    On a grid of tau and gamma, {"tau": 1} is refused, and {"tau": 1, "gamma": [0.8, 0.9]} is
    averaged. A coordinate may vary along with those that were listed, as the columns of a zip do.
    """
    varying = []
    for name, coordinate in values.coords.items():
        if coordinate.dims == (dim,) and len(set(coordinate.values)) > 1:
            varying.append(str(name))
    unsettled = [name for name in varying if name not in settled and name != "condition"]
    asked_for = math.prod(np.size(selection[name]) for name in varying if name in selection)
    if unsettled and values.sizes[dim] > asked_for:
        raise BadInput(
            f"{unsettled[0]} still varies. Choose one value of it, or list those to average over."
        )


def select_sides(runs: xr.Dataset, outcome: str, a: Selection, b: Selection) -> list[xr.DataArray]:
    """Take the outcome's values on each of the two sides."""
    with located("a:"):
        side_a = _select(runs, outcome, a)
    with located("b:"):
        side_b = _select(runs, outcome, b)
    return [side_a, side_b]


def take_samples(
    result: Result, outcome: str, a: Selection, b: Selection, as_experiment: bool = False
) -> Samples:
    """Take a contrast's two samples from a result, within people if the design allows that.

    With `as_experiment`, the runs that a seed has in two paired conditions stand for two people.
    """
    dataset = as_dataset(result)
    if is_fit(dataset.attrs):
        refuse_shrunk(dataset, outcome)
        sides = select_sides(estimates_by_run(dataset), outcome, a, b)
        return samples_of_runs(*paired_by_person(*sides))

    header = read_header(dataset.attrs)
    runs = by_run(dataset)
    side_a, side_b = select_sides(runs, outcome, a, b)
    within = False
    shares_noise = False
    if np.array_equal(side_a["seed"], side_b["seed"]):
        same_runs = bool(np.isin(side_a["condition"], side_b["condition"]).any())
        within = same_runs or header["paired"] or bool(header["participants"])
        shares_noise = header["paired"] and not same_runs
    if as_experiment and shares_noise and not header["participants"]:
        within = False

    if header["pool"]:
        are_independent = conditions_are_independent(header)
        samples = samples_of_pools(side_a, side_b, within, are_independent, runs.get(RUNS.name))
    else:
        samples = samples_of_runs(side_a, side_b, within)
    return samples._replace(shares_noise=shares_noise)


def _t_test(samples: Samples) -> tuple[float, float, float]:
    """Find the two ends of the difference's 95% interval, and its two-sided p-value."""
    difference = samples.difference
    if not samples.sd > 0:  # nothing varies, so the difference is certain
        return difference, difference, 1.0 if difference == 0 else 0.0
    squared_errors = np.array([each.variance / each.runs for each in samples.tested])
    freedoms = np.array([each.freedom for each in samples.tested])
    error = math.sqrt(squared_errors.sum())
    shares = squared_errors / squared_errors.sum()
    freedom = 1 / (shares**2 / freedoms).sum()  # Welch and Satterthwaite's; one sample's is its own
    margin = error * stats.t.isf(0.025, freedom)
    p_value = 2 * stats.t.sf(abs(difference) / error, freedom)
    return difference - margin, difference + margin, p_value


def _effect_size(samples: Samples) -> float:
    """Give the difference in SDs. It is infinite if the sides differ and nothing else varies."""
    if samples.difference == 0:
        return 0.0
    with np.errstate(divide="ignore"):
        return float(np.divide(samples.difference, samples.sd))


def contrast(result: Result, outcome: str, a: Selection, b: Selection) -> xr.Dataset:
    """Test an outcome's difference between two conditions, or two phases.

    It is taken within seeds if the study is paired or has participants, or if both sides are of
    the same runs; otherwise between them, by Welch's test. A fit whose participants are sessions
    of its people is tested by person. With pools, a test within seeds is taken within pools.

    Parameters
    ----------
    result
        A dataset, or a result file's path.
    outcome
        Its name.
    a, b
        Coordinates, such as {"tau": 1} or {"phase": "break"}. A list is averaged over.

    Returns
    -------
    `difference` (a - b), its 95% interval from `low` to `high`, `p_value`, the `runs` a side, and
    `effect_size`: Cohen's d, or d_z within seeds.

    Examples
    --------
    >>> result = ennui.simulate("replay", seeds=100, grid={"tau": [0.04, 1]})
    >>> bool(ennui.contrast(result, "total_replays", {"tau": 0.04}, {"tau": 1}).low > 0)
    True
    """
    samples = take_samples(result, outcome, a, b)
    low, high, p_value = _t_test(samples)
    numbers = {
        "difference": samples.difference,
        "low": low,
        "high": high,
        "effect_size": _effect_size(samples),
        "p_value": p_value,
        "runs": min(samples.a.runs, samples.b.runs),
    }
    design = "within" if samples.within else "between"
    return xr.Dataset(numbers, attrs={"outcome": outcome, "design": design})
