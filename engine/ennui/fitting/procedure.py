"""A fit from its data to its result: the stages that it takes, and where the result is kept."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from ennui.arrays import Array
from ennui.declare.likelihood import Observed
from ennui.declare.model import RESERVED
from ennui.declare.output import Output
from ennui.dispatch.progress import Progress
from ennui.dispatch.workers import Workers
from ennui.errors import BadInput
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
from ennui.fitting.inference.stages import (
    DIMS,
    Estimates,
    Stages,
    Variables,
    as_study,
    label_variable,
    result_variable,
)
from ennui.fitting.likelihood import likelihood_of
from ennui.fitting.reading import Fit, group_draws
from ennui.running.batch import OnPart, worker_count
from ennui.running.to_file import is_finished, write_result, writing
from ennui.store.dataset import in_memory, load
from ennui.store.part import Part, this_provenance
from ennui.store.study_folder import StudyFolder
from ennui.study.study import Study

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
    if free.within:
        places = [all_within.index(term.name) for term in free.within]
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


def estimates_of(stages: Stages, cases: Cases, stage: str = "") -> Estimates:
    """Finish every case. The stage with no name is the result's own."""
    candidates = stages.fit.candidates
    task = functools.partial(_finish, within_terms(candidates))
    return stages.do(stage, task, candidates, cases, stages.final.outputs, stages.final.sizes)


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


def _refuse_clashes(fit: Fit, declared: list[Output], labels: Mapping[str, object]) -> None:
    """Refuse a free parameter that has the name of another of the result's variables."""
    names = [output.name for output in declared]
    names += {*DIMS, *labels, STRETCH, DRAW, WITHIN_TERM}
    if fit.settings["hierarchical"]:
        names += GROUP_NAMES
    for name in names[1:]:  # all but `status`
        if names.count(name) > 1 or name in RESERVED:
            raise BadInput(f'a fit has its own "{name}", so no free parameter can be called so.')


def _final_study(fit: Fit, purpose: str, labels: Variables) -> Study:
    """Describe the last stage, which is the result's own, to the store."""
    declared = _final_outputs(fit, keeps_draws=purpose == "fit")
    _refuse_clashes(fit, declared, labels)
    draws = fit.settings["draws"]
    within = np.array(within_terms(fit.candidates), object)
    sizes = {
        STRETCH: STRETCHES,
        DRAW: group_draws(draws) if fit.settings["hierarchical"] else draws,
        WITHIN_TERM: len(within),
    }
    people = len(labels["participant"].values)
    description = fit.description | {"purpose": purpose}
    study = as_study(description, "", fit.candidates, people, declared, sizes)

    extras = study.extras | labels
    if len(within):
        extras[WITHIN_TERM] = label_variable(WITHIN_TERM, within, "The effects within people")
    is_simulated = [not candidate.cannot_simulate for candidate in fit.candidates]
    text = "Whether the task is known, so that simulated_... comes from free simulation"
    extras["free_simulation"] = result_variable(("candidate",), is_simulated, text)
    return dataclasses.replace(study, extras=extras)


def _folder_for(fit: Fit, final: Study, path: Path, overwrite: bool) -> StudyFolder:
    if path.resolve() in [file.resolve() for file in fit.data.table.files]:
        raise BadInput(f"{path} holds the data, so it cannot take the result.")
    folder = StudyFolder(path)
    # --overwrite may be meant for the table of trials. The same fit need not be replaced.
    folder.overwrite = overwrite and (folder.has_work() or folder.is_in_the_way(final))
    return folder


def _loaded(folder: StudyFolder) -> xr.Dataset:
    with load(folder.name) as dataset:
        return dataset.load()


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
    final = _final_study(fit, purpose, labels)
    can_travel = all(candidate.model.rebuild for candidate in fit.candidates)
    if where.scheduler and not can_travel:
        raise BadInput('to fit on a cluster, name the model as "my_model.py:NAME".')
    folder = _folder_for(fit, final, where.path, where.overwrite) if where.path else None
    if folder and is_finished(final, folder):
        return _loaded(folder)

    memory = max(candidate.study.run_memory for candidate in fit.candidates)
    count = worker_count(where.workers, final.design.row_count, memory)
    with (
        # BLAS's threads would spin on the other cores around each tiny product of the search.
        threadpool_limits(1, "blas"),
        # SciPy's optimisers hold the GIL, so processes do better than threads.
        Workers(count, where.scheduler, __name__ if can_travel else None) as workers,
        writing(final, folder) if folder else contextlib.nullcontext(),
    ):
        estimates, others = compute(Stages(fit, final, workers, count, where.progress, folder))
        final = dataclasses.replace(final, extras=final.extras | others)
        by_task = {name: each.reshape(-1, *each.shape[2:]) for name, each in estimates.items()}
        if not folder:
            return in_memory(final, by_task, this_provenance())
        whole = Part(np.arange(final.design.row_count), by_task, this_provenance())

        def save_again(wanted: Array, on_part: OnPart) -> None:
            if wanted.any():  # their part was damaged
                on_part(whole.select(np.flatnonzero(wanted), final.outputs))

        write_result(final, folder, save_again, count)
    return _loaded(folder)
