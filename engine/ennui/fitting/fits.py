"""`ennui fit`: candidates fitted to each participant, and compared."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import xarray as xr

from ennui.arrays import Array
from ennui.dispatch.progress import logging_progress
from ennui.errors import note
from ennui.fitting.following import (
    as_frame,
    fitted_estimates,
    trial_values,
    unfitted_values,
    with_values,
)
from ennui.fitting.inference.groups import group_variables
from ennui.fitting.inference.stages import Estimates, Stages
from ennui.fitting.likelihood import can_simulate
from ennui.fitting.procedure import Where, cases_of, estimates_of, run_stages
from ennui.fitting.reading import Fit, fit_file, read_fit
from ennui.fitting.results.group_text import bound_lines
from ennui.fitting.results.narrowing import narrowing_of
from ennui.fitting.results.selection import select_among
from ennui.fitting.results.variables import Variables, label_variable, result_variable
from ennui.running.sources import Source, result_path
from ennui.sheets.names import PERSON
from ennui.store.fits import FIT_DIMS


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
    A dataset along candidate and participant: each free parameter with its posterior SD and
    interval, `log_likelihood`, `aic`, `bic` and `log_evidence`; the comparison of candidates; and,
    in a hierarchical fit, the group's `effect` and `spread` of each term.

    Examples
    --------
    >>> data = {"choice": [0, 1, 1, 0, 1], "reward": [0.0, 1.0, 1.0, -1.0, 1.0]}
    >>> free = {"beta": {"from": 0.01, "to": 10, "scale": "log"}}
    >>> ennui.fit({"model": "bandit", "data": data, "free": free}).beta.dims
    ('candidate', 'participant')
    """
    file = fit_file(fit)
    path = None if out is None else result_path(out, file)
    where = Where(path, logging_progress("fit"), workers, overwrite, scheduler)
    result = run_fit(read_fit(file), where)
    # The command line shows these in its summary.
    if (narrowing := narrowing_of(result)) and narrowing.warning:
        note(narrowing.warning)
    if lines := bound_lines(result):
        note(" ".join(lines))
    return result


def run_fit(fit: Fit, where: Where) -> xr.Dataset:
    """Fit every candidate to every participant, and compare the candidates over the group."""
    labels = _participant_labels(fit)
    reasons = [each.cannot_simulate for each in fit.candidates if can_simulate(each.model)]
    for reason in dict.fromkeys(filter(None, reasons)):
        note(f"The check of behaviour has no free simulation: {reason}")

    def compute(stages: Stages) -> tuple[Estimates, Variables]:
        cases, groups = cases_of(stages, fit.observed)
        estimates = estimates_of(stages, cases, keeps_draws=True)
        variables = group_variables(fit.candidates, groups) if groups else {}
        return estimates, variables | _comparison(fit, estimates)

    return run_stages(fit, "fit", labels, compute, where)


def _comparison(fit: Fit, estimates: Estimates) -> Variables:
    """Compare the candidates participant by participant."""
    evidence = xr.DataArray(estimates["log_evidence"], dims=FIT_DIMS, name="log_evidence")
    if fit.data.person_of is not None:
        evidence[PERSON] = "participant", fit.data.person_of
    variables = {"best_candidate": best_candidate(fit, estimates)}
    for name, by_candidate in select_among(evidence).drop_vars("omnibus_risk").items():
        variables[str(name)] = by_candidate.variable
    return variables


def _participant_labels(fit: Fit) -> Variables:
    """Label the participants by their ids, and by each column if several make up an id."""
    labels = {
        "participant": label_variable("participant", fit.data.labels, "As the data names them")
    }
    columns = fit.data.people.columns
    if len(columns) > 1:
        for header, column in columns.items():
            name = "participant_" + re.sub(r"\W+", "_", header)
            description = "One of the columns that make a participant"
            labels[name] = label_variable("participant", column, description)
    if fit.data.person_of is not None:
        text = "Whose trials these are. A person is several participants"
        labels[PERSON] = label_variable("participant", fit.data.person_of, text)
    return labels


def best_candidate(fit: Fit, estimates: Estimates) -> xr.Variable:
    """Name the candidate with the most evidence for each participant."""
    names = np.array([candidate.name for candidate in fit.candidates], object)
    best = names[estimates["log_evidence"].argmax(axis=0)]
    return result_variable(("participant",), best, "Of the highest log_evidence")


def trial_tables(fit: Fit, result: xr.Dataset) -> Iterator[dict[str, Array]]:
    """Yield for each candidate the data, with its values at each participant's estimates.

    All tables have the same columns, so a value that only another candidate has is NaN.
    """
    rows = len(fit.data.sheet)
    values_by_candidate = {}
    blanks: dict[str, Array] = {}
    for candidate, everyone in zip(fit.candidates, fit.observed, strict=True):
        estimates = fitted_estimates(result.sel(candidate=candidate.name), candidate.free)
        unknown = unfitted_values(candidate.study)
        values = trial_values(candidate.study, everyone, rows, candidate.free, estimates, unknown)
        values_by_candidate[candidate.name] = values
        blanks |= dict.fromkeys(values, np.full(rows, np.nan))
    given = as_frame(fit.data)
    for name, values in values_by_candidate.items():
        table = with_values(fit.data, given, blanks | values)
        table = table.rename(columns={"candidate": "data_candidate"})
        columns = {header: column.to_numpy() for header, column in table.items()}
        yield {"candidate": np.full(len(table), name, object), **columns}
