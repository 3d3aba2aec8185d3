"""A fit as stages of tasks, each of which is about one candidate and one participant.

A plain fit has one stage. A hierarchical one has several before it, for its rounds. The tasks go to
the same workers as a study's runs, and are saved in parts in the same way, so a fit resumes. A
stage is laid out like a study, with candidates for conditions and participants for seeds.
"""

import functools
import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ennui.arrays import Array
from ennui.declare.calling import describe_failure
from ennui.declare.output import Output
from ennui.dispatch.backlog import Tasks
from ennui.dispatch.batch import Failures, Step
from ennui.dispatch.progress import Progress
from ennui.dispatch.workers import Workers
from ennui.errors import BadInput
from ennui.fitting.candidates import Candidate
from ennui.fitting.inference.estimation import Case, Found, Settings
from ennui.fitting.reading import Fit
from ennui.running.batch import OnPart
from ennui.running.in_memory import Collector
from ennui.running.to_file import save_missing_runs
from ennui.store.part import Part, gathered, this_provenance
from ennui.store.study_folder import StudyFolder
from ennui.study.design import Axis, Design
from ennui.study.study import Study, Variable

REVISION = 4
"""Raised whenever a fit's numbers or its parts change, so that no older one is resumed."""
DIMS = "candidate", "participant"
Estimates = dict[str, Array]
"""Each output of a stage, by candidate and participant; or by participant, for one candidate."""
Variables = dict[str, Variable]
Estimator = Callable[[Candidate, Case, Settings, Array], Found]


def result_variable(dims: tuple[str, ...], values: Any, description: str) -> Variable:
    """Make a variable that is a finding of the fit."""
    return Variable(dims, np.asarray(values), {"description": description, "units": "1"})


def label_variable(dim: str, values: Any, description: str) -> Variable:
    """Make a variable that labels a dimension. Unlike a finding, it has no units."""
    return Variable((dim,), np.asarray(values), {"description": description})


def as_study(
    description: dict[str, Any],
    stage: str,
    candidates: Sequence[Candidate],
    people: int,
    outputs: list[Output],
    sizes: Mapping[str, int],
) -> Study:
    """Describe a stage to the store, as a study with no model.

    Its revision is a hash of the fit and of the stage's name.
    """
    names = np.array([candidate.name for candidate in candidates], object)
    design = Design(
        parameters=[],
        axes=[Axis("grid", {"candidate": names})],
        seeds=np.arange(people),
        carried=["candidate"],
    )
    digest = hashlib.sha256(json.dumps([REVISION, description, stage]).encode()).hexdigest()
    return Study(
        design=design,
        root_seed=description["root_seed"],
        model_name=", ".join(dict.fromkeys(candidate.model.name for candidate in candidates)),
        revision=digest[:16],
        outputs=outputs,
        sizes={dim: sizes[dim] for output in outputs for dim in output.dims},
        dims=DIMS,
        fit=description,
        extras={"candidate": label_variable("candidate", names, "The model and its settings")},
    )


def _do_task(
    estimator: Estimator,
    number: int,
    task: tuple[Candidate, Case],
    settings: Mapping[str, Any],
    outputs: list[Output],
    sizes: Mapping[str, int],
    stop: Array,
    pause: Array,
    failures: Failures,
) -> Part | None:
    """Do one of a stage's tasks, as a step of a batch."""
    try:
        found = estimator(*task, settings, stop)
    except BadInput:
        raise
    except Exception as error:
        failures[number] = describe_failure(error)
        return None
    arrays = {}
    for output in outputs:
        # A candidate has no value of a parameter that is free only in another.
        absent = np.full(output.shape(sizes), output.fill)
        if output.dtype != "float64":
            absent = np.zeros_like(absent, output.dtype)
        arrays[output.name] = np.array([found.get(output.name, absent)], output.dtype)
    return Part(np.array([number]), arrays, this_provenance())


class Stages:
    """Does the stages of one fit. With a folder, each goes on from the parts that are there."""

    def __init__(
        self,
        fit: Fit,
        final: Study,
        workers: Workers,
        thread_count: int,
        progress: Progress,
        folder: StudyFolder | None,
    ) -> None:
        self.fit = fit
        self.final = final
        self.thread_count = thread_count  # for what is done here, between two stages
        self._workers = workers
        self._progress = progress
        self._folder = folder

    def announce(self, stage: str) -> None:
        """Name some work that is done here, between two stages."""
        self._progress(0, 0, stage)

    def do_one(
        self,
        stage: str,
        estimator: Estimator,
        candidate: Candidate,
        cases: Sequence[Case],
        outputs: list[Output],
        sizes: Mapping[str, int],
    ) -> Estimates:
        """Do a stage for one candidate."""
        found = self.do(stage, estimator, [candidate], [cases], outputs, sizes)
        return {name: by_candidate[0] for name, by_candidate in found.items()}

    def do(
        self,
        stage: str,
        estimator: Estimator,
        candidates: Sequence[Candidate],
        cases: Sequence[Sequence[Case]],
        outputs: list[Output],
        sizes: Mapping[str, int],
    ) -> Estimates:
        """Do a stage: call `estimator` on each case of each candidate, and gather its outputs."""
        tasks = []
        for candidate, own_cases in zip(candidates, cases, strict=True):
            tasks += [(candidate, case) for case in own_cases]
        people = len(cases[0])
        settings = self.fit.settings
        study = as_study(self.final.fit, stage, candidates, people, outputs, sizes)
        title = stage or ("the check" if settings["hierarchical"] else "each person")

        def make_steps(numbers: Array) -> list[Step]:
            return [
                functools.partial(_do_task, estimator, each, tasks[each], settings, outputs, sizes)
                for each in numbers.tolist()
            ]

        def describe(number: int) -> str:
            labels = self.fit.data.labels
            return f"{tasks[number][0].name}, participant {labels[number % len(labels)]}"

        def compute(wanted: Array, on_part: OnPart) -> None:
            described = Tasks(
                wanted,
                make_steps=make_steps,
                on_products=lambda parts: on_part(gathered(parts, outputs)),
                describe=describe,
                progress=functools.partial(self._progress, stage=title),
                costs=np.ones(1),
                task_bytes=study.bytes_per_row,
            )
            self._workers.run(described)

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
