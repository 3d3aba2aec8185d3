"""Power analysis: how many participants an experiment needs, from a simulation of it.

The experiment is taken to be tested as `contrast` tests it, by a two-sided t-test. A paired study
gives its conditions the same noise, which no experiment can do, so that advantage is taken out.
"""

import dataclasses
import warnings
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import stats

from ennui.analysis.contrasts import Selection, select_sides, take_samples
from ennui.analysis.samples import mean_by_seed
from ennui.analysis.views import as_dataset, by_run, condition_columns
from ennui.arrays import Array
from ennui.declare.parameter import Parameter, checked_column, checked_value
from ennui.errors import BadInput
from ennui.models import BUNDLED, find_model
from ennui.running.in_memory import compute_arrays
from ennui.store.dataset import Result, in_memory
from ennui.store.header import described_study, read_header
from ennui.study.design import Axis
from ennui.study.pools import ENOUGH_POOLS
from ennui.study.study import with_model

_POWER = Parameter("power", 0.8, gt=0, lt=1)
_ALPHA = Parameter("alpha", 0.05, gt=0, lt=1)
_PARTICIPANTS = Parameter("participants", 2, ge=2)
_MOST_PARTICIPANTS = 2**30
_SURE = 4  # standard errors from zero, beyond which an estimate is not put down to chance
_NEGLIGIBLE = 0.01  # a share of the variance
_RUN_UNPAIRED = "Run this study with paired = false: each participant is still in every condition."


class _Effect(NamedTuple):
    """What the power of a t-test depends on."""

    difference: float
    sd: float  # of the differences within people; or else that of the two groups, pooled
    within: bool  # each person is on both sides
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


def _can_simulate_again(runs: xr.Dataset, outcome: str) -> bool:
    """Tell whether a bundled model gave this outcome, and the result still says at what values."""
    header = read_header(runs.attrs)
    is_bundled = header["model"] in BUNDLED and "model_source" not in runs.attrs
    outputs = [output.name for output in header["outputs"]]
    coordinates = [*header["participants"], *condition_columns(header)]
    return (
        is_bundled
        and outcome in outputs
        and all(name in runs.coords for name in coordinates)
        and runs["seed"].dtype.kind == "i"
    )


def _simulate_sides(runs: xr.Dataset, sides: list[xr.DataArray], paired: bool) -> list[Array]:
    """Run the model again, and give each side's mean for each person."""
    again = _simulated_again(runs, paired)
    means = []
    for side in sides:
        values = again[side.name]
        selection = {}
        for dim in values.dims:
            if dim in side.coords and not np.array_equal(side[dim], values[dim]):
                selection[dim] = side[dim].values
        means.append(mean_by_seed(values.sel(selection)))
    return means


def _sd_without_pairing(dataset: xr.Dataset, outcome: str, a: Selection, b: Selection) -> float:
    """Find the SD of the differences within people, had their conditions shared no noise.

    The result cannot tell that noise from the people's own differences, so the model is run again,
    both paired and unpaired. The user may since have changed the outcome. If it is now a multiple
    of the model's, plus noise that is each side's own, the unpaired runs can be changed likewise.
    Of any other change, the part that pairing shares cannot be known.
    """
    runs = by_run(dataset)
    sides = select_sides(runs, outcome, a, b)
    if not _can_simulate_again(runs, str(sides[0].name)):
        raise BadInput(f"pairing removes noise that real people have. {_RUN_UNPAIRED}")
    runs = runs.sel(condition=np.union1d(sides[0]["condition"], sides[1]["condition"]))
    versions = np.array(
        [
            [mean_by_seed(side) for side in sides],
            _simulate_sides(runs, sides, paired=True),
            _simulate_sides(runs, sides, paired=False),
        ]
    )
    is_good = np.isfinite(versions).all(axis=(0, 1))
    if is_good.sum() < 3:
        raise BadInput("power needs at least three participants whose runs are good.")
    versions = versions[..., is_good]

    # Each of these is centred, and has a row for each side and a column for each person.
    given, paired, unpaired = versions - versions.mean(axis=2, keepdims=True)

    # Regress what was given on what the model gives: given = slope × paired + added.
    squares = (paired**2).sum(axis=1, keepdims=True)
    slopes = (given * paired).sum(axis=1, keepdims=True) / np.where(squares > 0, squares, 1)
    added = given - slopes * paired

    unpaired_a, unpaired_b = slopes * unpaired
    variance = (unpaired_a - unpaired_b).var(ddof=1) + added.var(axis=1, ddof=1).sum()
    if _is_more_than_noise(added, given, variance):
        raise BadInput(
            f"{outcome} was changed by more than its units and noise, and pairing hides what that "
            f"does to real people's differences. {_RUN_UNPAIRED}"
        )
    return float(np.sqrt(variance))


def _is_more_than_noise(added: Array, given: Array, variance: float) -> bool:
    """Tell whether what was added to a side covaries with the other side, as noise would not.

    The covariance must be both sure and more than a negligible share of `variance`.
    """
    other_side = given[::-1]
    covariance = (added * other_side).mean(axis=1)
    standard_error = added.std(axis=1) * other_side.std(axis=1) / np.sqrt(given.shape[1])
    threshold = np.maximum(_SURE * standard_error, _NEGLIGIBLE * variance)
    return bool((abs(covariance) > threshold).any())


def _standard_error(sd: float, within: bool, participants: ArrayLike) -> Array:
    """Give the standard error of a difference, with so many people in all or in each group."""
    groups = 1 if within else 2
    return np.asarray(sd * np.sqrt(np.divide(groups, participants)))


def _effect_in_people(result: Result, outcome: str, a: Selection, b: Selection) -> _Effect:
    """Estimate the effect as an experiment would meet it, where conditions share no noise."""
    dataset = as_dataset(result)
    samples = take_samples(dataset, outcome, a, b, as_experiment=True)
    if samples.difference == 0:
        raise BadInput(
            f"{outcome} does not differ between the two, so no experiment is large enough."
        )

    sd = samples.sd
    runs = min(samples.a.runs, samples.b.runs)
    if abs(samples.difference) < _SURE * _standard_error(sd, samples.within, runs):
        text = (
            "the difference is under four of its standard errors, so this is rough. Simulate more."
        )
        warnings.warn(text, RuntimeWarning, stacklevel=3)
    for sample in samples.tested:
        if sample.freedom < min(ENOUGH_POOLS, sample.runs) - 1:
            text = (
                f"the SD rests on only {sample.freedom + 1} pools, so this has an error of about "
                f"{np.sqrt(2 / sample.freedom):.0%}. Run the study with a smaller pool."
            )
            warnings.warn(text, RuntimeWarning, stacklevel=3)
            break
    if samples.shares_noise and read_header(dataset.attrs)["participants"]:
        sd = _sd_without_pairing(dataset, outcome, a, b)
    variances = np.array([samples.a.variance, samples.b.variance])
    return _Effect(samples.difference, sd, samples.within, variances)


def _power_at(effect: _Effect, participants: ArrayLike, alpha: float) -> Array:
    """Give the power of the two-sided t-test at each of these numbers of participants."""
    counts = np.asarray(participants, float)
    if effect.sd == 0:
        return np.ones_like(counts)
    freedom = counts - 1
    if not effect.within:  # Welch and Satterthwaite's, for groups of one size
        freedom = freedom * (effect.variances.sum() ** 2 / (effect.variances**2).sum())
    noncentrality = abs(effect.difference) / _standard_error(effect.sd, effect.within, counts)
    critical_t = stats.t.isf(alpha / 2, freedom)
    # The square of a noncentral t is a noncentral F, whose one tail holds both of the t's.
    return np.asarray(stats.ncf.sf(critical_t**2, 1, freedom, noncentrality.clip(max=1e3) ** 2))


def _participants_needed(effect: _Effect, wanted: float, alpha: float) -> int:
    """Find, by bisection, the fewest participants who give the power wanted."""
    too_few = 1
    enough = _MOST_PARTICIPANTS
    if _power_at(effect, enough, alpha) < wanted:
        raise BadInput(f"the difference is too small: it would take over {enough:,} participants.")
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        if _power_at(effect, middle, alpha) >= wanted:
            enough = middle
        else:
            too_few = middle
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
    wanted = checked_value(_POWER, power)
    alpha = checked_value(_ALPHA, alpha)
    effect = _effect_in_people(result, outcome, a, b)
    return _participants_needed(effect, wanted, alpha)


def power_curve(
    result: Result,
    outcome: str,
    a: Selection,
    b: Selection,
    participants: ArrayLike | None = None,
    alpha: float = 0.05,
) -> xr.DataArray:
    """Find the power of `contrast` against the number of participants. `plot` draws it.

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
    alpha = checked_value(_ALPHA, alpha)
    effect = _effect_in_people(result, outcome, a, b)
    if participants is None:
        most = max(_participants_needed(effect, 0.99, alpha), 5)
        participants = np.unique(np.linspace(2, most, 100).round())
    counts = checked_column(_PARTICIPANTS, participants)
    powers = _power_at(effect, counts, alpha)
    design = "within" if effect.within else "between"
    attributes = {"answer": "power", "outcome": outcome, "design": design}
    return xr.DataArray(powers, {"participants": counts}, name="power", attrs=attributes)
