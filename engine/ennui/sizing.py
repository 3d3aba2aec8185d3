"""How many participants an experiment needs, from a simulation of it."""

import dataclasses
import warnings
from collections.abc import Sequence

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import stats

from ennui.analysis.contrasts import Place, Samples, samples, select
from ennui.analysis.views import as_dataset, by_run
from ennui.dispatch.dispatcher import Dispatcher, worker_count
from ennui.dispatch.progress import logging_progress
from ennui.errors import BadInput
from ennui.models import BUNDLED, find_model
from ennui.models.declaration import Array, Parameter
from ennui.models.values import checked_column, checked_value
from ennui.simulation import compute_arrays
from ennui.store.dataset import Result, in_memory
from ennui.store.schema import read_header
from ennui.study.definition import build_study
from ennui.study.design import Axis, Design

_POWER, _ALPHA = Parameter("power", 0.8, gt=0, lt=1), Parameter("alpha", 0.05, gt=0, lt=1)
_COUNT = Parameter("participants", 2, ge=2)
_MOST = 2**30


def _unpaired(dataset: xr.Dataset, outcome: str, a: Place, b: Place) -> xr.Dataset:
    """The same people in the two sides' conditions, run again with independent streams."""
    header, runs = read_header(dataset.attrs), by_run(dataset)
    bundled = header.model in BUNDLED and "model_source" not in dataset.attrs
    if not bundled or (model := find_model(header.model)).revision != header.revision:
        raise BadInput(
            "pairing removes noise that real people have. Run this study with paired = false: "
            "each participant is still in every condition."
        )
    runs = runs.sel(condition=np.union1d(*(select(runs, outcome, x)["condition"] for x in (a, b))))

    def columns(names: Sequence[str]) -> dict[str, Array]:
        return {
            n: (v := runs[n].values).astype(object if v.dtype.kind == "U" else v.dtype)
            for n in names
        }

    design = Design(
        parameters=header.parameters,
        params=header.params,
        axes=[Axis("zip", columns([name for axis in header.axes for name in axis.columns]))],
        seeds=runs["seed"].values,
        participants=columns(header.participants),
        carried=header.carried,
        phases=header.phases,
        documents=header.documents,
    )
    study = build_study(model, design, dataclasses.replace(header.options, paired=False))
    dispatcher = Dispatcher(worker_count(study, None), logging_progress(study.model))
    return in_memory(study, compute_arrays(study, dispatcher), {}).assign_coords(
        condition=runs["condition"].values
    )


def _as_people_would(result: Result, outcome: str, a: Place, b: Place) -> Samples:
    dataset = as_dataset(result)
    found = samples(dataset, outcome, a, b)
    if found.shares_noise and read_header(dataset.attrs).participants:
        found = samples(_unpaired(dataset, outcome, a, b), outcome, a, b)
    elif found.shares_noise:  # the seeds differ only in noise, which two people would not share
        found = found._replace(within=False)
    if found.difference == 0:
        raise BadInput(
            f"{outcome} does not differ between the two, so no experiment is large enough."
        )
    error = found.sd * np.sqrt((1 if found.within else 2) / len(found.a))
    if abs(found.difference) < 4 * error:
        text = (
            "the difference is under four of its standard errors, so this is rough. Simulate more."
        )
        warnings.warn(text, RuntimeWarning, stacklevel=3)
    return found


def _power(found: Samples, counts: ArrayLike, alpha: float) -> Array:
    """Of the two-sided t-test that `contrast` makes."""
    count, variances = np.asarray(counts, float), np.array([found.a.var(), found.b.var()])
    if found.sd == 0:
        return np.ones_like(count)
    freedom = (count - 1) * (1 if found.within else variances.sum() ** 2 / (variances**2).sum())
    shift = abs(found.difference) / found.sd * np.sqrt(count / (1 if found.within else 2))
    critical = stats.t.isf(alpha / 2, freedom)
    return np.asarray(stats.ncf.sf(critical**2, 1, freedom, shift.clip(max=1e3) ** 2))


def _needed(found: Samples, wanted: float, alpha: float) -> int:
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
    result: Result, outcome: str, a: Place, b: Place, power: float = 0.8, alpha: float = 0.05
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
    a: Place,
    b: Place,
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
