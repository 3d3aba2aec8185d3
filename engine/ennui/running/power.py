"""How many participants an experiment needs, from a simulation of it."""

import dataclasses
import warnings
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import stats

from ennui.analysis.contrasts import Selection, by_seed, samples, sides
from ennui.analysis.views import as_dataset, by_run
from ennui.arrays import Array
from ennui.declare.parameter import Parameter, checked_column, checked_value
from ennui.errors import BadInput
from ennui.models import BUNDLED, find_model
from ennui.running.in_memory import compute_arrays
from ennui.store.dataset import Result, in_memory
from ennui.store.header import described_study, read_header
from ennui.study.design import Axis
from ennui.study.study import with_model

_POWER, _ALPHA = Parameter("power", 0.8, gt=0, lt=1), Parameter("alpha", 0.05, gt=0, lt=1)
_COUNT = Parameter("participants", 2, ge=2)
_MOST = 2**30
_SURE = 4  # standard errors
_NEGLIGIBLE = 0.01  # a share of the variance
_RUN_UNPAIRED = "Run this study with paired = false: each participant is still in every condition."


class _Effect(NamedTuple):
    """What the power of a t-test depends on."""

    difference: float
    sd: float  # of the differences within people; or else the groups', pooled
    within: bool
    variances: Array  # of the two sides


def _simulated_again(runs: xr.Dataset, paired: bool) -> xr.Dataset:
    """The same people in the same conditions, as the model gives them."""
    header = read_header(runs.attrs)

    def column(name: str) -> Array:
        values = runs[name].values
        return values.astype(object) if values.dtype.kind == "U" else values

    columns = {name: column(name) for axis in header["axes"] for name in axis["columns"]}
    study = described_study(header, [Axis("zip", columns)], column)
    study = with_model(dataclasses.replace(study, paired=paired), find_model(header["model"]))
    if study.revision != header["revision"]:
        raise BadInput(f"pairing removes noise that real people have. {_RUN_UNPAIRED}")
    again = in_memory(study, compute_arrays(study), {})
    return again.assign_coords(condition=runs["condition"].values)


def _as_the_model_gives(runs: xr.Dataset, given: list[xr.DataArray], paired: bool) -> list[Array]:
    """Each side's values by seed, from running the model again."""
    again, found = _simulated_again(runs, paired), []
    for side in given:
        values = again[side.name]
        dims = [dim for dim in values.dims if dim in side.coords]
        place = {d: side[d].values for d in dims if not np.array_equal(side[d], values[d])}
        found.append(by_seed(values.sel(place)))
    return found


def _sd_without_pairing(dataset: xr.Dataset, outcome: str, a: Selection, b: Selection) -> float:
    """The SD of the differences within people, had their conditions shared no noise.

    The result cannot tell that noise from the people's own differences, so the model is run again.
    The outcome may by now be a multiple of the model's, plus noise that is each side's own. Only
    the first is run unpaired. Of any other change, the part that pairing shares cannot be known.
    """
    header, runs = read_header(dataset.attrs), by_run(dataset)
    given = sides(runs, outcome, a, b)
    keys = [*header["participants"], *(name for axis in header["axes"] for name in axis["columns"])]
    if not (
        header["model"] in BUNDLED
        and "model_source" not in dataset.attrs
        and given[0].name in [output.name for output in header["outputs"]]
        and all(key in runs.coords for key in keys)
        and runs["seed"].dtype.kind == "i"
    ):
        raise BadInput(f"pairing removes noise that real people have. {_RUN_UNPAIRED}")
    runs = runs.sel(condition=np.union1d(given[0]["condition"], given[1]["condition"]))
    rerun = (_as_the_model_gives(runs, given, paired) for paired in (True, False))
    values = np.array([[by_seed(side) for side in given], *rerun])
    values = values[..., np.isfinite(values).all(axis=(0, 1))]
    count = values.shape[2]
    if count < 3:
        raise BadInput("power needs at least three participants whose runs are good.")

    # Each of these is centred, and has a row for each side.
    shown, paired, unpaired = values - values.mean(axis=2, keepdims=True)
    spread = (paired**2).sum(axis=1, keepdims=True)
    slopes = (shown * paired).sum(axis=1, keepdims=True) / np.where(spread > 0, spread, 1)
    added = shown - slopes * paired
    variance = np.subtract(*(slopes * unpaired)).var(ddof=1) + added.var(axis=1, ddof=1).sum()

    with_other_side = abs((added * shown[::-1]).mean(axis=1))  # a covariance; 0 for mere noise
    its_error = added.std(axis=1) * shown[::-1].std(axis=1) / np.sqrt(count)
    if (with_other_side > np.maximum(_SURE * its_error, _NEGLIGIBLE * variance)).any():
        raise BadInput(
            f"{outcome} was changed by more than its units and noise, and pairing hides what that "
            f"does to real people's differences. {_RUN_UNPAIRED}"
        )
    return float(np.sqrt(variance))


def _as_people_would(result: Result, outcome: str, a: Selection, b: Selection) -> _Effect:
    dataset = as_dataset(result)
    found = samples(dataset, outcome, a, b)
    has_people = bool(read_header(dataset.attrs)["participants"])
    if found.shares_noise and not has_people:  # two people would not share a seed's noise
        found = found._replace(within=False)
    if found.difference == 0:
        raise BadInput(
            f"{outcome} does not differ between the two, so no experiment is large enough."
        )
    sd = found.sd
    if abs(found.difference) < _SURE * sd * np.sqrt((1 if found.within else 2) / len(found.a)):
        text = (
            "the difference is under four of its standard errors, so this is rough. Simulate more."
        )
        warnings.warn(text, RuntimeWarning, stacklevel=3)
    if found.shares_noise and has_people:
        sd = _sd_without_pairing(dataset, outcome, a, b)
    return _Effect(found.difference, sd, found.within, np.array([found.a.var(), found.b.var()]))


def _power(found: _Effect, counts: ArrayLike, alpha: float) -> Array:
    """Of the two-sided t-test that `contrast` makes."""
    count, variances = np.asarray(counts, float), found.variances
    if found.sd == 0:
        return np.ones_like(count)
    freedom = (count - 1) * (1 if found.within else variances.sum() ** 2 / (variances**2).sum())
    shift = abs(found.difference) / found.sd * np.sqrt(count / (1 if found.within else 2))
    critical = stats.t.isf(alpha / 2, freedom)
    return np.asarray(stats.ncf.sf(critical**2, 1, freedom, shift.clip(max=1e3) ** 2))


def _needed(found: _Effect, wanted: float, alpha: float) -> int:
    too_few, enough = 1, _MOST
    if _power(found, enough, alpha) < wanted:
        raise BadInput(f"the difference is too small: it would take over {_MOST:,} participants.")
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        too_few, enough = (
            (too_few, middle) if _power(found, middle, alpha) >= wanted else (middle, enough)
        )
    return enough


def power(
    result: Result,
    outcome: str,
    a: Selection,
    b: Selection,
    power: float = 0.8,
    alpha: float = 0.05,
) -> int:
    """Find how many participants `contrast` needs to detect the difference in a result.

    Pairing removes noise that real people have, so this always goes by independent streams.

    Parameters
    ----------
    result, outcome, a, b
        As for `contrast`.
    power
        The chance of detecting it.
    alpha
        The chance of a false alarm, in a two-sided test.

    Returns
    -------
    The participants in all, if each is on both sides: that is so with `participants`, and for two
    phases of one run. Otherwise the participants in each of the two groups.

    Examples
    --------
    >>> result = ennui.simulate("replay", seeds=1000, grid={"tau": [0.04, 1]})
    >>> 10 < ennui.power(result, "total_steps", {"tau": 0.04}, {"tau": 1}) < 10_000
    True
    """
    wanted, alpha = checked_value(_POWER, power), checked_value(_ALPHA, alpha)
    return _needed(_as_people_would(result, outcome, a, b), wanted, alpha)


def power_curve(
    result: Result,
    outcome: str,
    a: Selection,
    b: Selection,
    participants: ArrayLike | None = None,
    alpha: float = 0.05,
) -> xr.DataArray:
    """The power of `contrast` against the number of participants. `plot` draws it.

    Parameters
    ----------
    result, outcome, a, b, alpha
        As for `power`.
    participants
        The numbers to try. By default from 2 to the number that gives a power of 0.99.

    Returns
    -------
    The power, along `participants`.

    Examples
    --------
    >>> result = ennui.simulate("replay", seeds=200, grid={"tau": [0.04, 1]})
    >>> curve = ennui.power_curve(result, "total_fatigue", {"tau": 0.04}, {"tau": 1})
    """
    found, alpha = _as_people_would(result, outcome, a, b), checked_value(_ALPHA, alpha)
    if participants is None:
        participants = np.unique(np.linspace(2, max(_needed(found, 0.99, alpha), 5), 100).round())
    counts = checked_column(_COUNT, participants)
    attributes = {
        "answer": "power",
        "outcome": outcome,
        "design": "within" if found.within else "between",
    }
    return xr.DataArray(
        _power(found, counts, alpha), {"participants": counts}, name="power", attrs=attributes
    )
