"""A fit from its data to its result: the stages that it takes, and where the result is kept."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from ennui.arrays import Array
from ennui.declare.likelihood import Observed
from ennui.declare.model import RESERVED
from ennui.declare.output import STATUS, Output
from ennui.dispatch.progress import Progress
from ennui.dispatch.workers import Workers
from ennui.errors import BadInput, note
from ennui.fitting.candidates import Candidate
from ennui.fitting.inference import outputs
from ennui.fitting.inference.behaviour import STRETCHES, check_behaviour, meanings_of
from ennui.fitting.inference.estimation import (
    Case,
    Found,
    Settings,
    fit_alone,
    seed_of,
    split_for_holdout,
)
from ennui.fitting.inference.groups import GROUP_NAMES
from ennui.fitting.inference.outputs import DRAW, STRETCH, WITHIN_TERM, within_terms
from ennui.fitting.inference.rounds import Group, fit_group
from ennui.fitting.inference.stages import Estimates, Stages
from ennui.fitting.likelihood import likelihood_of
from ennui.fitting.reading import Fit, group_draws
from ennui.fitting.results.file import finished_fit, fit_dataset, write_fit
from ennui.fitting.results.parts import FitFolder
from ennui.fitting.results.variables import Variables, label_variable, result_variable
from ennui.running.batch import worker_count
from ennui.store.fits import FIT_DIMS
from ennui.store.layout import COUNTED, status_attributes

Cases = list[list[Case]]
"""By candidate and participant."""


@dataclass(frozen=True)
class Where:
    """Where a fit is computed, and where it is kept."""

    path: Path | None
    progress: Progress
    workers: int | None = None
    overwrite: bool = False
    scheduler: str | None = None


def cases_of(
    stages: Stages, observed: Sequence[Sequence[Observed]], title: str = ""
) -> tuple[Cases, list[Group]]:
    """Make the cases of one group of people, from their data by candidate and participant.

    A hierarchical fit does all its rounds here, and gives each candidate's group too.
    """
    if not stages.fit.settings["hierarchical"]:
        return [[Case(each) for each in everyone] for everyone in observed], []
    cases = []
    groups = []
    for candidate, everyone in zip(stages.fit.candidates, observed, strict=True):
        own_cases, group = fit_group(stages, candidate, everyone, title)
        cases.append(own_cases)
        groups.append(group)
    return cases, groups


def _finish(
    all_within: list[str], candidate: Candidate, case: Case, settings: Settings, stop: Array
) -> Found:
    """Give all that a result holds of a candidate and a person, and check it against their data."""
    free = candidate.free
    observed = case.observed
    found = dict(case.found or fit_alone(candidate, case, settings, stop))

    slope_draws = found.get("own_slopes", np.zeros((1, 0)))
    slopes = np.median(slope_draws, axis=0)
    if free.slopes:
        places = [all_within.index(term.name) for term in free.slopes]
        found["person_effect"] = np.full(len(all_within), np.nan)
        found["person_effect"][places] = slopes
        found["person_effect_draws"] = np.full((len(all_within), len(slope_draws)), np.nan)
        found["person_effect_draws"][places] = slope_draws.T

    estimates = np.array([[found[name] for name in free.names]])
    sets = free.sets_at(candidate.study, observed, estimates, slopes[None], stop)
    values = sets.values_by_trial(observed)
    if settings["hierarchical"]:  # whose estimates are not the maximum
        fitted, _ = split_for_holdout(observed, settings["holdout"])
        found["log_likelihood"] = values["log_likelihood"][fitted.data["scored"]].sum()
    seed = None if candidate.cannot_simulate else seed_of(observed)
    return found | check_behaviour(sets, observed, values, seed)


def estimates_of(
    stages: Stages, cases: Cases, stage: str = "", keeps_draws: bool = False
) -> Estimates:
    """Finish every case. The stage with no name is the result's own."""
    fit = stages.fit
    task = functools.partial(_finish, within_terms(fit.candidates))
    declared = _final_outputs(fit, keeps_draws)
    return stages.do(stage, task, fit.candidates, cases, declared, _sizes(fit))


def _final_outputs(fit: Fit, keeps_draws: bool) -> list[Output]:
    measures: dict[str, str] = {}
    for candidate, everyone in zip(fit.candidates, fit.observed, strict=True):
        measures |= meanings_of(likelihood_of(candidate.model), everyone[0])
    return [
        *outputs.person_outputs(fit.candidates, fit.settings),
        *outputs.slope_outputs(fit.candidates),
        *outputs.check_outputs(measures),
        *(outputs.draw_outputs(fit.candidates) if keeps_draws else []),
    ]


def _sizes(fit: Fit) -> dict[str, int]:
    """Give the length of each dimension that an output may have besides the first two."""
    draws = fit.settings["draws"]
    return {
        STRETCH: STRETCHES,
        DRAW: group_draws(draws) if fit.settings["hierarchical"] else draws,
        WITHIN_TERM: len(within_terms(fit.candidates)),
    }


def _refuse_clashes(fit: Fit, labels: Variables) -> None:
    """Refuse a free parameter that has the name of another of the result's variables."""
    names = [output.name for output in _final_outputs(fit, keeps_draws=True)]
    names += {*FIT_DIMS, *labels, *_sizes(fit)}
    if fit.settings["hierarchical"]:
        names += GROUP_NAMES
    for name in names[1:]:  # all but `status`
        if names.count(name) > 1 or name in RESERVED:
            raise BadInput(f'a fit has its own "{name}", so no free parameter can be called so.')


def _variables(fit: Fit, estimates: Estimates, others: Variables) -> Variables:
    """Make the variables of the result from the last stage's estimates, and add the others."""
    names = [candidate.name for candidate in fit.candidates]
    is_simulated = [not candidate.cannot_simulate for candidate in fit.candidates]
    text = "Whether the task is known, so that simulated_... comes from free simulation"
    variables = {
        "candidate": label_variable("candidate", names, "The model and its settings"),
        "free_simulation": result_variable(("candidate",), is_simulated, text),
        **others,
    }
    for output in _final_outputs(fit, keeps_draws=True):
        if output.name in estimates:
            dims = *FIT_DIMS, *output.dims
            values = estimates[output.name]
            variables[output.name] = result_variable(dims, values, output.description)
            for dim, size in zip(output.dims, values.shape[2:], strict=True):
                variables[dim] = label_variable(dim, np.arange(size, dtype=np.int32), COUNTED)
    if within := within_terms(fit.candidates):
        variables[WITHIN_TERM] = label_variable(WITHIN_TERM, within, "The effects within people")
    variables[STATUS.name].attrs |= status_attributes(flags=())
    return variables


def run_stages(
    fit: Fit,
    purpose: str,
    labels: Variables,
    compute: Callable[[Stages], tuple[Estimates, Variables]],
    where: Where,
) -> xr.Dataset:
    """Do a fit or a recovery and make its result, unless its file is finished already.

    `labels` name its participants. `compute` does its stages, and gives the last one's estimates
    with any other variables of the result.
    """
    _refuse_clashes(fit, labels)
    models = [candidate.model for candidate in fit.candidates]
    description = fit.description | {"purpose": purpose}
    task_count = len(fit.candidates) * labels["participant"].size
    memory = max(candidate.study.run_memory for candidate in fit.candidates)
    count = worker_count(where.workers, task_count, memory)

    def compute_result(folder: FitFolder | None) -> xr.Dataset:
        with (
            # BLAS's threads would spin on the other cores around each tiny product of the search.
            threadpool_limits(1, "blas"),
            # SciPy's optimisers hold the GIL, so processes do better than threads.
            Workers(count, where.scheduler, preload=(run_stages, models)) as workers,
        ):
            stages = Stages(fit, workers, where.progress, folder)
            estimates, others = compute(stages)
        variables = labels | _variables(fit, estimates, others)
        return fit_dataset(description, variables, stages.provenance)

    if not where.path:
        return compute_result(None)
    if where.path.resolve() in [file.resolve() for file in fit.data.table.files]:
        raise BadInput(f"{where.path} holds the data, so it cannot take the result.")
    return _kept_in(FitFolder(where.path, description, where.overwrite), compute_result)


def _kept_in(folder: FitFolder, compute_result: Callable[[FitFolder], xr.Dataset]) -> xr.Dataset:
    """Read a fit's result if it is finished. Otherwise compute the rest of it, and write it."""
    result = finished_fit(folder.description, folder)
    if result is not None and not folder.path.exists():
        return result
    if result is not None and folder.foreign_parts() and not folder.overwrite:
        note(f"{folder.name} is finished. Other work was begun over it. {folder.how_to_drop}")
        return result
    with folder.locked():
        result = finished_fit(folder.description, folder)  # another writer may just have ended
        folder.take_over()
        if result is None:
            result = compute_result(folder)
            # This refuses a result that came meanwhile, from a machine that cannot see the lock.
            finished_fit(folder.description, folder)
            write_fit(result, folder)
        folder.clear()
    return result
