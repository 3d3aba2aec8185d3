"""A fit as stages of tasks, each of which fits one candidate to one participant.

A plain fit has one stage. A hierarchical one has a stage before it for each round of EM. The tasks
go to the same workers as a study's runs, and are saved in parts in the same way, so a fit resumes.
Its result is laid out like a study's, with candidates for conditions and participants for seeds.
"""

import contextlib
import dataclasses
import functools
import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from ennui.arrays import Array
from ennui.declare.calling import describe_failure
from ennui.declare.model import RESERVED
from ennui.declare.output import Output
from ennui.dispatch.backlog import Backlog, Batch, Failures
from ennui.dispatch.progress import Progress
from ennui.dispatch.workers import Workers, start_workers
from ennui.errors import BadInput
from ennui.fitting.behaviour import STRETCHES, behaviour_of
from ennui.fitting.estimation import (
    STRETCH,
    Case,
    estimate,
    estimate_logits,
    estimate_outputs,
    logit_outputs,
)
from ennui.fitting.reading import Candidate, Fit
from ennui.running.batch import OnPart, worker_count
from ennui.running.in_memory import Collector
from ennui.running.to_file import is_finished, save_missing_runs, write_result, writing
from ennui.store.dataset import in_memory, load
from ennui.store.folder import Folder
from ennui.store.part import Part, this_provenance
from ennui.study.design import Axis, Design
from ennui.study.study import Study, Variable

REVISION = 3
"""Raised whenever a fit's numbers or its parts change, so that no older one is resumed."""
DIMS = "candidate", "participant"
Cases = dict[str, list[Case]]
"""For each candidate's name, the participants as it is fitted to them."""
Estimates = dict[str, Array]
"""Each output of a stage, by candidate and participant."""
Variables = dict[str, Variable]
Estimator = Callable[[Candidate, Case, Mapping[str, Any], Array], dict[str, Any]]


@dataclass(frozen=True)
class Where:
    """Where a fit is computed, and where it is kept."""

    path: Path | None
    progress: Progress
    workers: int | None = None
    overwrite: bool = False
    scheduler: str | None = None


def result_variable(dims: tuple[str, ...], values: Any, description: str) -> Variable:
    """Make a variable that is a finding of the fit."""
    return Variable(dims, np.asarray(values), {"description": description, "units": "1"})


def label_variable(dim: str, values: Any, description: str) -> Variable:
    """Make a variable that labels a dimension. Unlike a finding, it has no units."""
    return Variable((dim,), np.asarray(values), {"description": description})


def _as_study(
    fit: Fit,
    description: dict[str, Any],
    stage: str,
    candidates: Sequence[Candidate],
    people: int,
    outputs: list[Output],
) -> Study:
    """Describe a stage to the store, as a study with no model.

    Its revision is a hash of the fit, and the stage's name.
    """
    names = np.array([candidate.name for candidate in candidates], object)
    design = Design(
        parameters=[],
        axes=[Axis("grid", {"candidate": names})],
        seeds=np.arange(people),
        carried=["candidate"],
    )
    digest = hashlib.sha256(json.dumps([REVISION, description]).encode()).hexdigest()
    return Study(
        design=design,
        root_seed=fit.settings["root_seed"],
        model_name=", ".join(dict.fromkeys(candidate.model.name for candidate in candidates)),
        revision=digest[:16] + stage,
        outputs=outputs,
        sizes={STRETCH: STRETCHES} if any(output.dims for output in outputs) else {},
        dims=DIMS,
        fit=description,
        extras={"candidate": label_variable("candidate", names, "The model and its settings")},
    )


def _do_tasks(
    estimator: Estimator,
    tasks: dict[int, tuple[Candidate, Case]],
    settings: Mapping[str, Any],
    outputs: list[Output],
    stop: Array,
    pause: Array,
) -> tuple[Part | None, Failures]:
    """Do a batch of a stage's tasks, on whichever worker."""
    done = {}
    failures = {}
    for number, (candidate, case) in tasks.items():
        try:
            done[number] = estimator(candidate, case, settings, stop)
        except Exception as error:
            if isinstance(error, BadInput) and not stop[0]:
                raise
            failures[number] = describe_failure(error)
        if stop[0]:  # a kernel may have returned early, so whatever came of this task is void
            done.pop(number, None)
            failures.pop(number, None)
            break
        if pause[0]:
            break
    if not done:
        return None, failures
    arrays = {}
    for output in outputs:
        # A candidate has no value of a parameter that is free only in another.
        absent = np.full(output.shape({STRETCH: STRETCHES}), output.fill)
        if output.dtype != "float64":
            absent = np.zeros_like(absent, output.dtype)
        rows = [found.get(output.name, absent) for found in done.values()]
        arrays[output.name] = np.array(rows, output.dtype)
    return Part(np.array(list(done)), arrays, this_provenance()), failures


class Stages:
    """Does the stages of one fit. With a folder, each goes on from the parts that are there."""

    def __init__(
        self, fit: Fit, final: Study, workers: Workers, progress: Progress, folder: Folder | None
    ) -> None:
        self.fit = fit
        self._final = final
        self._workers = workers
        self._progress = progress
        self._folder = folder

    def estimates(self, cases: Cases, stage: str = "") -> Estimates:
        """Fit every candidate to its cases. The stage with no name is the result's own."""
        return self._do(stage, estimate, self.fit.candidates, cases, self._final.outputs)

    def logits(self, candidates: Sequence[Candidate], cases: Cases, stage: str) -> Estimates:
        """Do the E step of a round of EM for some candidates."""
        return self._do(stage, estimate_logits, candidates, cases, logit_outputs(candidates))

    def _do(
        self,
        stage: str,
        estimator: Estimator,
        candidates: Sequence[Candidate],
        cases: Cases,
        outputs: list[Output],
    ) -> Estimates:
        """Do a stage: call `estimator` on each case of each candidate, and gather its outputs."""
        tasks = [(candidate, case) for candidate in candidates for case in cases[candidate.name]]
        people = len(tasks) // len(candidates)
        study = _as_study(self.fit, self._final.fit, stage, candidates, people, outputs)

        def make_batch(numbers: Array) -> Batch:
            chosen = {number: tasks[number] for number in numbers.tolist()}
            return functools.partial(_do_tasks, estimator, chosen, self.fit.settings, outputs)

        def describe(number: int) -> str:
            labels = self.fit.data.labels
            return f"{tasks[number][0].name}, participant {labels[number % len(labels)]}"

        def compute(wanted: Array, on_part: OnPart) -> None:
            backlog = Backlog(
                wanted,
                make_batch=make_batch,
                on_product=on_part,
                describe=describe,
                progress=self._progress,
                costs=np.ones(1),
                task_bytes=study.bytes_per_run,
            )
            self._workers(backlog)

        collector = Collector(study)
        if self._folder:
            is_read = np.zeros(len(tasks), bool)
            for _, part in save_missing_runs(study, self._folder, compute).reader():
                collector.add(part)
                is_read[part.numbers] = True
            compute(~is_read, collector.add)  # nothing, unless a part was damaged just now
        else:
            compute(np.ones(len(tasks), bool), collector.add)
        return {
            name: array.reshape(len(candidates), people, *array.shape[1:])
            for name, array in collector.arrays().items()
        }


def _final_study(fit: Fit, purpose: str, labels: Variables) -> Study:
    """Describe the last stage, which is the result's own, to the store."""
    measures: dict[str, Array] = {}
    for candidate, everyone in zip(fit.candidates, fit.observed, strict=True):
        measures |= behaviour_of(candidate.model, everyone[0])
    outputs = estimate_outputs(fit.candidates, list(measures), fit.settings["holdout"] > 0)
    names = [output.name for output in outputs] + [*DIMS, STRETCH]
    for name in names[1:]:  # all but `status`
        if names.count(name) > 1 or name in RESERVED:
            raise BadInput(f'a fit has its own "{name}", so no free parameter can be called so.')
    people = len(labels["participant"].values)
    description = fit.description | {"purpose": purpose}
    study = _as_study(fit, description, "", fit.candidates, people, outputs)
    return dataclasses.replace(study, extras=study.extras | labels)


def _folder_for(fit: Fit, final: Study, path: Path, overwrite: bool) -> Folder:
    if path.resolve() in [file.resolve() for file in fit.data.table.files]:
        raise BadInput(f"{path} holds the data, so it cannot take the result.")
    folder = Folder(path)
    # --overwrite may be meant for the table of trials. The same fit need not be replaced.
    folder.overwrite = overwrite and (folder.has_work() or folder.is_in_the_way(final))
    return folder


def _loaded(folder: Folder) -> xr.Dataset:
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
    count = worker_count(where.workers, final.design.run_count, memory)
    with (
        # BLAS's threads would spin on the other cores around each tiny product of the search.
        threadpool_limits(1, "blas"),
        # SciPy's optimisers hold the GIL, so processes do better than threads.
        start_workers(count, where.scheduler, __name__ if can_travel else None) as workers,
        writing(final, folder) if folder else contextlib.nullcontext(),
    ):
        estimates, others = compute(Stages(fit, final, workers, where.progress, folder))
        final = dataclasses.replace(final, extras=final.extras | others)
        by_task = {name: each.reshape(-1, *each.shape[2:]) for name, each in estimates.items()}
        if not folder:
            return in_memory(final, by_task, this_provenance())
        whole = Part(np.arange(final.design.run_count), by_task, this_provenance())

        def save_again(wanted: Array, on_part: OnPart) -> None:
            if wanted.any():  # their part was damaged
                on_part(whole.select(np.flatnonzero(wanted), final.outputs))

        write_result(final, folder, save_again, count)
    return _loaded(folder)
