"""`ennui recover`: can these data's design tell the values, and the candidates, apart? After Wilson
& Collins (2019)."""

from pathlib import Path

import numpy as np
import xarray as xr

from ennui.arrays import Array
from ennui.declare.likelihood import Observed
from ennui.dispatch.progress import logging_progress
from ennui.errors import BadInput
from ennui.fitting.fits import best_candidates, label, request_of
from ennui.fitting.fitter import SIMULATIONS, Case
from ennui.fitting.prepared import Sets, can_simulate
from ennui.fitting.request import Fit, read_fit
from ennui.fitting.search import spread_points
from ennui.fitting.stages import Extras, Stages, Where, described
from ennui.running.sources import Source, result_path
from ennui.study.study import Variable


def _as_seen_by(reader: Observed, simulated: Observed) -> Observed:
    """One candidate's simulated trials, in the records of another's."""
    if reader.data.dtype == simulated.data.dtype:
        return reader._replace(data=simulated.data)
    if len(reader.data) != len(simulated.data):
        raise BadInput("recovery needs candidates that read the same kind of data.")
    data = reader.data.copy()
    for name in set(data.dtype.names or ()) & set(simulated.data.dtype.names or ()):
        data[name] = simulated.data[name]
    return reader._replace(data=data)


def run_recovery(fit: Fit, where: Where, at_estimates: bool) -> xr.Dataset:
    candidates, count = fit.candidates, len(fit.data.labels)
    if mute := [candidate.name for candidate in candidates if not can_simulate(candidate.model)]:
        raise BadInput(
            f'{mute[0]} cannot simulate on given trials: its likelihood takes no "simulating".'
        )
    stages = Stages(
        fit, "recovery at the estimates" if at_estimates else "recovery over the ranges"
    )
    names = np.array([candidate.name for candidate in candidates], object)
    labels = {
        "participant": label(np.arange(len(names) * count), "Simulated, and counted from 0"),
        "simulated_from": label(names.repeat(count), "The candidate that made their choices"),
        "trials_of": label(
            np.tile(fit.data.labels, len(names)), "The participant whose trials they had"
        ),
        "simulated": Variable(("simulated",), names, {"description": "The candidate simulated"}),
    }

    def prepare() -> tuple[list[dict[str, Case]], Extras]:
        fitted = (
            stages.estimates("data", stages.cases("data", fit.observed)[0]) if at_estimates else {}
        )
        truth, observed = Extras(), [list[Observed]() for _ in candidates]
        for index, candidate in enumerate(candidates):
            free, people = candidate.box.names, slice(index * count, (index + 1) * count)
            values = np.array([fitted[name][index] for name in free if fitted]).reshape(-1, count).T
            if free and not fitted:
                values = candidate.box.values(
                    spread_points(len(free), count, fit.settings["root_seed"] + 1)
                )
            for name, own in zip(free, values.T, strict=True):
                blank = described(
                    ("participant",), np.full(len(names) * count, np.nan), "As simulated"
                )
                truth.setdefault(f"true_{name}", blank).values[people] = own
            sets = Sets(candidate.study, free, 1, np.zeros(1, np.uint8))
            for person, original in enumerate(fit.observed[index]):
                sets.write(values[person])
                seed = (SIMULATIONS * len(names) + index) * count + person  # each has their own
                simulated = sets.simulated(original, seed)
                for everyone, readers in zip(observed, fit.observed, strict=True):
                    everyone.append(_as_seen_by(readers[person], simulated))
        return stages.cases("", observed, groups=len(candidates))[0], truth

    def conclude(arrays: dict[str, Array]) -> Extras:
        best, extras = best_candidates(fit, arrays)
        shares = [
            np.bincount(own, minlength=len(names)) / count for own in best.reshape(len(names), -1)
        ]
        text = "Share of those simulated from a candidate that each candidate fits best"
        return extras | {"confusion": described(("simulated", "candidate"), shares, text)}

    return stages.result(labels, prepare, conclude, where)


def recover(
    fit: Source,
    out: str | Path | None = None,
    *,
    at_estimates: bool = False,
    workers: int | None = None,
    overwrite: bool = False,
    scheduler: str | None = None,
) -> xr.Dataset:
    """Simulate participants from each candidate on the data's own trials, and fit all to them.

    Parameters
    ----------
    fit, out, workers, overwrite, scheduler
        As for `fit`.
    at_estimates
        Simulate at the values fitted to the data. By default they are spread over the free ranges.

    Returns
    -------
    A fit's dataset, with each participant's `simulated_from` and `true_...` values, and the
    `confusion` matrix along (simulated, candidate).

    Examples
    --------
    >>> data = {"choice": [0, 1] * 20, "reward": [0.0, 1.0] * 20}
    >>> free = {"beta": {"from": 0.1, "to": 10, "scale": "log"}}
    >>> ennui.recover({"model": "bandit", "data": data, "free": free}).true_beta.shape
    (1,)
    """
    request = request_of(fit)
    path = None if out is None else result_path(out, request)
    where = Where(path, logging_progress("recovery"), workers, overwrite, scheduler)
    return run_recovery(read_fit(request), where, at_estimates)
