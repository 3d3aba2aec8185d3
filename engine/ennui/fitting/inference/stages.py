"""A fit as stages of tasks, each of which is about one candidate and one participant.

A plain fit has one stage. A hierarchical one has several before it, for its rounds. The tasks go to
the same workers as a study's runs. Each finished batch is saved as a part, so a fit resumes.
"""

import functools
import threading
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ennui.arrays import Array
from ennui.declare.calling import describe_failure
from ennui.declare.output import Output, output_bytes
from ennui.dispatch.backlog import Tasks
from ennui.dispatch.batch import Failures, Step
from ennui.dispatch.progress import Progress
from ennui.dispatch.workers import Workers
from ennui.errors import BadInput
from ennui.fitting.candidates import Candidate
from ennui.fitting.inference.estimation import Case, Found, Settings
from ennui.fitting.reading import Fit
from ennui.fitting.results.parts import FitFolder
from ennui.store.part import Part, Provenance, combined, gathered, this_provenance

Estimates = dict[str, Array]
"""Each output of a stage, by candidate and participant; or by participant, for one candidate."""
Estimator = Callable[[Candidate, Case, Settings, Array], Found]


def _do_task(
    estimator: Estimator,
    number: int,
    task: tuple[Candidate, Case],
    settings: Settings,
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
        absent = np.full(output.shape(sizes), np.nan if output.dtype == "float64" else 0)
        arrays[output.name] = np.array([found.get(output.name, absent)], output.dtype)
    return Part(np.array([number]), arrays, this_provenance())


class Stages:
    """Does the stages of one fit. With a folder, each goes on from the parts that are there."""

    def __init__(
        self, fit: Fit, workers: Workers, progress: Progress, folder: FitFolder | None
    ) -> None:
        self.fit = fit
        self.thread_count = workers.count  # for what is done here, between two stages
        self.provenance: Provenance = {}  # of all tasks so far
        self._workers = workers
        self._progress = progress
        self._folder = folder
        self._lock = threading.Lock()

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
        settings = self.fit.settings
        title = stage or ("the check" if settings["hierarchical"] else "each person")

        def make_steps(numbers: Array) -> list[Step]:
            return [
                functools.partial(_do_task, estimator, each, tasks[each], settings, outputs, sizes)
                for each in numbers.tolist()
            ]

        def describe(number: int) -> str:
            labels = self.fit.data.labels
            return f"{tasks[number][0].name}, participant {labels[number % len(labels)]}"

        by_task = {output.name: output.blank(len(tasks), sizes) for output in outputs}
        is_done = np.zeros(len(tasks), bool)

        def collect(part: Part) -> None:
            for name, array in by_task.items():
                array[part.numbers] = part.arrays[name]
            is_done[part.numbers] = True
            with self._lock:
                self.provenance = combined(self.provenance, part.provenance)

        def save_and_collect(parts: list[Part]) -> None:
            part = gathered(parts, outputs)
            if self._folder:
                self._folder.save(stage, part)
            collect(part)

        for saved in self._folder.parts(stage) if self._folder else ():
            collect(saved)
        remaining = Tasks(
            ~is_done,
            make_steps=make_steps,
            on_products=save_and_collect,
            describe=describe,
            progress=functools.partial(self._progress, stage=title),
            costs=np.ones(1),
            task_bytes=output_bytes(outputs, sizes),
        )
        self._workers.run(remaining)
        return {
            name: array.reshape(len(candidates), -1, *array.shape[1:])
            for name, array in by_task.items()
        }
