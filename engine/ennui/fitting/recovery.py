"""`ennui recover`: fit participants who were simulated on the data's own trials.

It shows whether the design can tell values, and candidates, apart (Wilson & Collins, 2019).
"""

from pathlib import Path

import numpy as np
import xarray as xr

from ennui.arrays import Array
from ennui.declare.likelihood import Observed
from ennui.dispatch.progress import logging_progress
from ennui.errors import BadInput
from ennui.fitting.fits import best_candidate
from ennui.fitting.following import Estimated
from ennui.fitting.inference.behaviour import SIMULATIONS
from ennui.fitting.inference.outputs import within_terms
from ennui.fitting.inference.search import spread_points
from ennui.fitting.inference.stages import Estimates, Stages
from ennui.fitting.likelihood import with_other_trials
from ennui.fitting.procedure import Cases, Where, cases_of, estimates_of, run_stages
from ennui.fitting.reading import Fit, fit_file, read_fit
from ennui.fitting.results.evidence import share_effects
from ennui.fitting.results.variables import Variables, label_variable, result_variable
from ennui.running.sources import Source, result_path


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
    >>> ennui.recover("two_rules").confusion.shape
    (2, 2)
    """
    file = fit_file(fit)
    path = None if out is None else result_path(out, file)
    where = Where(path, logging_progress("recovery"), workers, overwrite, scheduler)
    return run_recovery(read_fit(file), where, at_estimates)


def run_recovery(fit: Fit, where: Where, at_estimates: bool) -> xr.Dataset:
    """Simulate a group from each candidate, and fit every candidate to all groups."""
    for candidate in fit.candidates:
        if candidate.cannot_simulate:
            raise BadInput(f"{candidate.name} cannot be simulated: {candidate.cannot_simulate}")
    if not at_estimates and not share_effects(each.description for each in fit.candidates):
        raise BadInput(
            "values that are spread over the ranges have no effects, so they cannot tell apart "
            "candidates that differ in those. Give them all the same effects, or use "
            "--at-estimates."
        )

    def compute(stages: Stages) -> tuple[Estimates, Variables]:
        truths = _fitted_values(stages) if at_estimates else _spread_values(fit)
        cases: Cases = [[] for _ in fit.candidates]
        for source, truth in enumerate(truths):
            # In a hierarchical fit, each simulated group has its own hierarchy.
            title = f" on simulations of {fit.candidates[source].name}"
            of_group, _ = cases_of(stages, _simulate_group(fit, source, truth), title)
            for so_far, more in zip(cases, of_group, strict=True):
                so_far += more
        estimates = estimates_of(stages, cases)
        variables = _truth_variables(fit, truths)
        variables["best_candidate"] = best_candidate(fit, estimates)
        variables["confusion"] = _confusion(estimates["log_evidence"])
        return estimates, variables

    purpose = "recovery at the estimates" if at_estimates else "recovery over the ranges"
    return run_stages(fit, purpose, _simulated_labels(fit), compute, where)


def _simulated_labels(fit: Fit) -> Variables:
    names = np.array([candidate.name for candidate in fit.candidates], object)
    people = fit.data.labels
    by_participant = {
        "participant": (np.arange(len(names) * len(people)), "Simulated, and counted from 0"),
        "simulated_from": (names.repeat(len(people)), "The candidate that made their choices"),
        "trials_of": (np.tile(people, len(names)), "The participant whose trials they had"),
    }
    labels = {name: label_variable("participant", *each) for name, each in by_participant.items()}
    return labels | {"simulated": label_variable("simulated", names, "The candidate simulated")}


def _fitted_values(stages: Stages) -> list[Estimated]:
    """Fit the real data, and give each candidate's estimates."""
    fit = stages.fit
    people = len(fit.data.labels)
    cases, _ = cases_of(stages, fit.observed, " on the data")
    estimates = estimates_of(stages, cases, "the data")
    all_within = within_terms(fit.candidates)
    truths = []
    for index, candidate in enumerate(fit.candidates):
        values = [estimates[name][index] for name in candidate.free.names]
        places = [all_within.index(term.name) for term in candidate.free.slopes]
        slopes = [estimates["person_effect"][index, :, place] for place in places]
        truths.append(Estimated.of_columns(values, slopes, people))
    return truths


def _spread_values(fit: Fit) -> list[Estimated]:
    """Spread each candidate's values over its ranges. No column has any effect on them."""
    people = len(fit.data.labels)
    seed = fit.settings["root_seed"] + 1  # not the points at which the searches start
    truths = []
    for candidate in fit.candidates:
        free = candidate.free
        dimensions = len(free.names)
        points = spread_points(dimensions, people, seed) if dimensions else np.zeros((people, 0))
        truths.append(Estimated(free.box.values(points), np.zeros((people, len(free.slopes)))))
    return truths


def _simulate_group(fit: Fit, source: int, truth: Estimated) -> list[list[Observed]]:
    """Simulate everyone from one candidate. Give their trials as each candidate reads them."""
    candidate = fit.candidates[source]
    first_seed = (SIMULATIONS * len(fit.candidates) + source) * len(truth.values)
    simulated = []
    for person, original in enumerate(fit.observed[source]):
        values = truth.values[[person]]
        sets = candidate.free.sets_at(candidate.study, original, values, truth.slopes[[person]])
        simulated.append(sets.simulated(original, first_seed + person))
    return [list(map(_as_read_by, readings, simulated)) for readings in fit.observed]


def _as_read_by(reading: Observed, simulated: Observed) -> Observed:
    """Put simulated trials into the records in which another candidate reads the same person."""
    if simulated.data.dtype == reading.data.dtype:
        return with_other_trials(reading, simulated.data)
    if len(reading.data) != len(simulated.data):
        raise BadInput("recovery needs candidates that read the same kind of data.")
    data = reading.data.copy()
    for name in set(data.dtype.names or ()) & set(simulated.data.dtype.names or ()):
        data[name] = simulated.data[name]
    return reading._replace(data=data)


def _truth_variables(fit: Fit, truths: list[Estimated]) -> Variables:
    """Give the values that were simulated, with NaN in a group whose candidate had none free."""
    by_group: dict[str, Array] = {}
    for source, candidate in enumerate(fit.candidates):
        for k, name in enumerate(candidate.free.names):
            if name not in by_group:
                by_group[name] = np.full((len(truths), len(fit.data.labels)), np.nan)
            by_group[name][source] = truths[source].values[:, k]
    return {
        f"true_{name}": result_variable(("participant",), values.ravel(), "As simulated")
        for name, values in by_group.items()
    }


def _confusion(log_evidence: Array) -> xr.Variable:
    candidates = len(log_evidence)
    best_by_group = log_evidence.argmax(axis=0).reshape(candidates, -1)
    shares = [np.bincount(best, minlength=candidates) / len(best) for best in best_by_group]
    description = "Share of those simulated from a candidate that each candidate fits best"
    return result_variable(("simulated", "candidate"), shares, description)
