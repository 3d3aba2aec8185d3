"""`ennui fit`."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ennui.analysis.comparison import compare
from ennui.arrays import Array
from ennui.dispatch.progress import logging_progress
from ennui.fitting.following import as_frame, trial_values, unfitted_values, with_values
from ennui.fitting.request import Fit, read_fit
from ennui.fitting.stages import Extras, Stages, Where, described
from ennui.running.sources import Source, result_path
from ennui.study.file import StudyFile, read_toml
from ennui.study.study import Variable


def request_of(fit: Source) -> StudyFile:
    return (
        StudyFile(dict(fit), default_output=Path("fit.h5"))
        if isinstance(fit, Mapping)
        else read_toml(fit, "fits")
    )


def label(values: Any, text: str) -> Variable:
    return Variable(("participant",), np.asarray(values), {"description": text})


def best_candidates(fit: Fit, arrays: dict[str, Array]) -> tuple[Array, Extras]:
    best = arrays["log_evidence"].argmax(axis=0)
    names = np.array([c.name for c in fit.candidates], object)
    return best, {
        "best_candidate": described(("participant",), names[best], "Of the highest log_evidence")
    }


def run_fit(fit: Fit, where: Where) -> xr.Dataset:
    stages = Stages(fit, "fit")
    labels = {"participant": label(fit.data.labels, "As the data names them")}
    details = fit.data.people.columns
    for name, column in details.items() if len(details) > 1 else ():
        labels["participant_" + re.sub(r"\W+", "_", name)] = label(
            column, "One of the columns that make a participant"
        )

    def conclude(arrays: dict[str, Array]) -> Extras:
        group = compare(arrays["log_evidence"]).drop_vars("omnibus_risk")
        shares = {
            str(name): Variable(("candidate",), each.values, each.attrs)
            for name, each in group.items()
        }
        return shares | best_candidates(fit, arrays)[1]

    return stages.result(labels, lambda: stages.cases("", fit.observed), conclude, where)


def trial_tables(fit: Fit, result: xr.Dataset) -> Iterator[dict[str, Array]]:
    """For each candidate, the data with its values at each participant's estimates."""
    rows, each = len(fit.data.sheet), []
    for candidate, everyone in zip(fit.candidates, fit.observed, strict=True):
        estimates = {
            name: result[name].sel(candidate=candidate.name).values for name in candidate.box.names
        }
        unknown = unfitted_values(candidate.study)
        each.append(trial_values(candidate.study, everyone, rows, estimates, unknown))
    blank = {name: np.full(rows, np.nan) for values in each for name in values}
    given = as_frame(fit.data)
    for candidate, values in zip(fit.candidates, each, strict=True):
        table = with_values(fit.data, given, blank | values).rename(
            columns={"candidate": "data_candidate"}
        )
        yield {"candidate": np.full(len(table), candidate.name, object)} | {
            n: c.to_numpy() for n, c in table.items()
        }


def fit(
    fit: Source,
    out: str | Path | None = None,
    *,
    workers: int | None = None,
    overwrite: bool = False,
    scheduler: str | None = None,
) -> xr.Dataset:
    """Fit candidates to each participant's choices, and compare them.

    Parameters
    ----------
    fit
        A fit file, a bundled fit's name, or a dict of its keys, whose "data" may be a DataFrame.
    out
        A result file to write, or to resume. By default none is.
    workers, overwrite, scheduler
        As for `run`.

    Returns
    -------
    A dataset along candidate and participant: each free parameter with its standard error,
    `log_likelihood`, `trials`, `aic`, `bic` and `log_evidence`; and the comparison of candidates.

    Examples
    --------
    >>> data = {"choice": [0, 1, 1, 0, 1], "reward": [0.0, 1.0, 1.0, -1.0, 1.0]}
    >>> free = {"beta": {"from": 0.01, "to": 10, "scale": "log"}}
    >>> ennui.fit({"model": "bandit", "data": data, "free": free}).beta.dims
    ('candidate', 'participant')
    """
    request = request_of(fit)
    path = None if out is None else result_path(out, request)
    return run_fit(
        read_fit(request), Where(path, logging_progress("fit"), workers, overwrite, scheduler)
    )
