"""The difference that an outcome shows between two conditions, or two phases."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy import stats

from ennui.analysis.views import as_dataset, by_run
from ennui.arrays import Array
from ennui.declare.output import BY_PHASE, PHASE
from ennui.errors import BadInput, located, suggestion
from ennui.store.dataset import Result
from ennui.store.header import read_header
from ennui.store.result import PHASE_NAME

Selection = Mapping[str, Any]


def _matches(labels: Array, wanted: Any, name: str) -> Array:
    found = np.zeros(len(labels), bool)
    for value in wanted if isinstance(wanted, list | tuple | range | np.ndarray) else [wanted]:
        near = labels.dtype.kind == "f" and not isinstance(value, str)
        own = np.isclose(labels, value, 1e-11, 0) if near else labels.astype(object) == value
        if not own.any():
            raise BadInput(
                f"the result has no {name} {value!r}. {suggestion(value, map(str, labels[:50]))}"
            )
        found |= own
    return found


def select(runs: xr.Dataset, outcome: str, place: Selection) -> xr.DataArray:
    """The outcome's values at these coordinates, of which a list asks for several."""
    if {PHASE, PHASE_NAME} & place.keys() and outcome + BY_PHASE in runs:
        outcome += BY_PHASE
    if outcome not in runs.data_vars:
        raise BadInput(
            f'the result has no outcome "{outcome}". {suggestion(outcome, map(str, runs))}'
        )
    values, listed = runs[outcome], set[str]()
    for name, wanted in place.items():
        name = PHASE_NAME if name == PHASE and isinstance(np.ravel(wanted)[0], str) else name
        if name not in values.coords or values[name].ndim != 1:
            known = (str(each) for each in values.coords if values[each].ndim)
            raise BadInput(f'"{name}" is not a coordinate of {outcome}. {suggestion(name, known)}')
        (dim,) = values[name].dims
        values = values.isel({dim: _matches(values[name].values, wanted, name)})
        listed |= {name, str(dim)} if np.ndim(wanted) and dim != "condition" else {name}
    for dim in (dim for dim in values.dims if dim != "seed" and values.sizes[dim] > 1):
        varying = [
            n for n, c in values.coords.items() if c.dims == (dim,) and len(set(c.values)) > 1
        ]
        open_ = [str(name) for name in varying if name not in listed and name != "condition"]
        asked_for = np.prod([np.size(place[name]) for name in place if name in varying])
        if dim not in listed and open_ and values.sizes[dim] > asked_for:
            raise BadInput(
                f"{open_[0]} still varies. Choose one value of it, or list those to average over."
            )
    return values


class Samples(NamedTuple):
    a: Array
    b: Array
    within: bool  # the two have the same people, in the same order
    shares_noise: bool  # only because the study is paired

    @property
    def difference(self) -> float:
        return float(self.a.mean() - self.b.mean())

    @property
    def sd(self) -> float:
        """Of the differences within people; or else the groups', pooled."""
        if self.within:
            return float((self.a - self.b).std(ddof=1))
        return float(np.sqrt((self.a.var(ddof=1) + self.b.var(ddof=1)) / 2))


def sides(runs: xr.Dataset, outcome: str, a: Selection, b: Selection) -> list[xr.DataArray]:
    """The outcome's values on each side."""
    chosen = []
    for name, place in {"a": a, "b": b}.items():
        with located(f"{name}:"):
            chosen.append(select(runs, outcome, place))
    return chosen


def by_seed(side: xr.DataArray) -> Array:
    """A side's mean for each seed. It is NaN if any of that seed's runs is."""
    return side.mean([dim for dim in side.dims if dim != "seed"], skipna=False).values.astype(float)


def samples(result: Result, outcome: str, a: Selection, b: Selection) -> Samples:
    dataset = as_dataset(result)
    header, chosen = read_header(dataset.attrs), sides(by_run(dataset), outcome, a, b)
    same_seeds = np.array_equal(chosen[0]["seed"], chosen[1]["seed"])
    same_runs = same_seeds and np.isin(chosen[0]["condition"], chosen[1]["condition"]).any()
    paired = same_seeds and header["paired"]
    within = same_runs or paired or (same_seeds and bool(header["participants"] or header["fit"]))
    first, second = map(by_seed, chosen)
    good = [np.isfinite(first + second if within else each) for each in (first, second)]
    if min(map(np.count_nonzero, good)) < 2:
        raise BadInput(
            "a contrast needs at least two good runs a side. Add seeds, or participants."
        )
    if left_out := sum(np.count_nonzero(~np.isfinite(each)) for each in (first, second)):
        text = f"{left_out:,} runs are flagged or lack {outcome}: left out, with any partners."
        warnings.warn(text, RuntimeWarning, stacklevel=3)
    return Samples(first[good[0]], second[good[1]], bool(within), bool(paired and not same_runs))


def contrast(result: Result, outcome: str, a: Selection, b: Selection) -> xr.Dataset:
    """Test an outcome's difference between two conditions, or two phases.

    It is taken within seeds if the study is paired or has participants, or if both sides are of
    the same runs; otherwise between them, by Welch's test.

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
    found = samples(result, outcome, a, b)
    difference, sd = np.float64(found.difference), found.sd
    low, high, p_value = difference, difference, float(difference == 0)
    if sd > 0:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Precision loss")  # one side may be constant
            test = (
                stats.ttest_rel(found.a, found.b)
                if found.within
                else stats.ttest_ind(found.a, found.b, equal_var=False)
            )
        (low, high), p_value = test.confidence_interval(), test.pvalue
    with np.errstate(divide="ignore"):
        effect_size = difference / sd if difference else 0.0
    numbers = {"difference": difference, "low": low, "high": high, "effect_size": effect_size}
    numbers |= {"p_value": p_value, "runs": min(len(found.a), len(found.b))}
    return xr.Dataset(
        numbers, attrs={"outcome": outcome, "design": "within" if found.within else "between"}
    )
