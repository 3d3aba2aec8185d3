"""A fit as studies of the engine's: one for each round of EM, if any, and one for the result."""

import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from scipy import special
from threadpoolctl import threadpool_limits

from ennui.arrays import Array
from ennui.declare.likelihood import Observed
from ennui.dispatch.dispatcher import dispatching
from ennui.dispatch.progress import Progress
from ennui.errors import BadInput, note
from ennui.fitting import hierarchy
from ennui.fitting.fitter import Case, Fitter, behaviour_of, fitting_model
from ennui.fitting.request import Candidate, Fit
from ennui.running.in_memory import Collector, compute_arrays
from ennui.running.to_file import writing
from ennui.store.block import this_environment
from ennui.store.dataset import in_memory, load
from ennui.store.folder import Folder
from ennui.study.design import Axis, Design
from ennui.study.study import Study, Variable, with_model

REVISION = 2
"""Raised whenever a fit's numbers change, so that no older one is resumed."""
Extras = dict[str, Variable]


@dataclass(frozen=True)
class Where:
    """Where a fit is computed, and where it is kept."""

    path: Path | None
    progress: Progress
    workers: int | None = None
    overwrite: bool = False
    scheduler: str | None = None


def described(dims: tuple[str, ...], values: Any, text: str) -> Variable:
    return Variable(dims, np.asarray(values), {"description": text, "units": "1"})


class Stages:
    """`compute` gives a study's arrays by candidate and participant, and resumes if it can."""

    def __init__(self, fit: Fit, purpose: str) -> None:
        self.fit, self.description = fit, fit.description | {"purpose": purpose}
        self._key = hashlib.sha256(json.dumps([REVISION, self.description]).encode()).hexdigest()[
            :16
        ]
        each = zip(fit.candidates, fit.observed, strict=True)
        self._measures = [
            *dict.fromkeys(n for c, all_of in each for n in behaviour_of(c.model, all_of[0]))
        ]
        self._compute: Callable[[Study], dict[str, Array]]

    def study(
        self,
        stage: str,
        count: int,
        candidates: list[Candidate],
        cases: Any = (),
        is_final: bool = True,
    ) -> Study:
        model = fitting_model(
            Fitter(candidates, self.fit.settings, is_final), self._measures, self._key + stage
        )
        names = np.array([candidate.name for candidate in candidates], object)
        axes = [Axis("grid", {"candidate": names})]
        design = Design(
            parameters=list(model.parameters), params={}, axes=axes, seeds=np.arange(count)
        )
        study = Study(
            design=design,
            cases=cases,
            root_seed=self.fit.settings["root_seed"],
            dims=("candidate", "participant"),
            fit=self.description,
        )
        return with_model(study, model)

    def _by_candidate(self, study: Study) -> dict[str, Array]:
        shape = study.design.condition_count, len(study.design.seeds)
        return {
            name: each.reshape(*shape, *each.shape[1:])
            for name, each in self._compute(study).items()
        }

    def _learn_priors(self, stage: str, cases: list[dict[str, Case]]) -> Extras:
        """Put each candidate's prior into `cases`. Gives what the file says of them."""
        candidates, rounds = self.fit.candidates, dict[str, int]()
        priors = {each.name: hierarchy.first_prior(len(each.box.names)) for each in candidates}
        unsettled = [candidate for candidate in candidates if candidate.box.names]
        for own in cases:
            own |= {name: case._replace(prior=priors[name]) for name, case in own.items()}
        for turn in range(1, hierarchy.MOST_ROUNDS + 1):
            if not unsettled:
                break
            found = self._by_candidate(
                self.study(f"{stage} round {turn}", len(cases), unsettled, cases, False)
            )
            for index, candidate in enumerate(list(unsettled)):
                name, free = candidate.name, candidate.box.names
                logits, variances = (
                    np.array([found[p + kind][index] for p in free]).T
                    for kind in ("_logit", "_logit_variance")
                )
                before = priors[name]
                priors[name] = hierarchy.next_prior(logits, variances)
                rounds[name] = turn
                for own, start in zip(cases, logits, strict=True):
                    own[name] = own[name]._replace(prior=priors[name], start=start)
                if hierarchy.has_settled(before, priors[name]):
                    unsettled.remove(candidate)
        if unsettled:
            names = ", ".join(candidate.name for candidate in unsettled)
            note(f"The group prior of {names} still moved in the last round of EM.")
        extras = {
            "em_rounds": described(
                ("candidate",), [rounds.get(c.name, 0) for c in candidates], "Rounds of EM"
            )
        }
        kinds = {
            "median": "The group's median",
            "logit_mean": "Mean of the prior on the logit",
            "logit_sd": "Its SD",
        }
        for index, candidate in enumerate(candidates):
            prior = priors[candidate.name]
            for kind, values in zip(
                kinds, (candidate.box.values(special.expit(prior.mean)), *prior), strict=True
            ):
                for name, value in zip(candidate.box.names, values, strict=True):
                    blank = described(("candidate",), np.full(len(candidates), np.nan), kinds[kind])
                    extras.setdefault(f"{name}_group_{kind}", blank).values[index] = value
        return extras

    def cases(
        self, stage: str, observed: list[list[Observed]], groups: int = 1
    ) -> tuple[list[dict[str, Case]], Extras]:
        """From data by candidate and participant. Each of the equal groups has its own prior."""
        names = [candidate.name for candidate in self.fit.candidates]
        cases = [
            dict(zip(names, map(Case, own), strict=True)) for own in zip(*observed, strict=True)
        ]
        extras, size = Extras(), len(cases) // groups
        for group in range(groups if self.fit.settings["hierarchical"] else 0):
            extras = self._learn_priors(
                f"{stage} group {group}", cases[group * size : (group + 1) * size]
            )
        return cases, extras if groups == 1 else {}

    def estimates(self, stage: str, cases: list[dict[str, Case]]) -> dict[str, Array]:
        return self._by_candidate(self.study(stage, len(cases), self.fit.candidates, cases))

    @contextlib.contextmanager
    def _opened(self, study: Study, where: Where) -> Iterator[Any]:
        """Gives the writer of the file; or None if there is no file, or it is finished."""
        if where.scheduler and not study.model.kernel.wants_processes:  # type: ignore[attr-defined]
            raise BadInput('to fit on a cluster, name the model as "my_model.py:NAME".')
        if where.path is None:
            with dispatching(study, where.workers, where.scheduler, where.progress) as dispatcher:
                self._compute = lambda each: compute_arrays(each, dispatcher)
                yield None
            return
        if where.path.resolve() in map(Path.resolve, self.fit.data.table.files):
            raise BadInput(f"{where.path} holds the data, so it cannot take the result.")
        folder = Folder(where.path)
        # --overwrite may be meant for the table of trials. The same fit need not be replaced.
        overwrite = where.overwrite and (folder.has_work() or folder.is_in_the_way(study))
        with writing(
            study, where.path, where.progress, where.workers, overwrite, None, where.scheduler
        ) as writer:

            def from_parts(each: Study) -> dict[str, Array]:
                assert writer
                collector = Collector(each)
                for _, numbers, block in writer.fill(each).runs():
                    collector.keep(numbers, block)
                return collector.arrays()

            self._compute = from_parts
            yield writer

    def result(
        self,
        labels: Extras,
        prepare: Callable[[], tuple[list[dict[str, Case]], Extras]],
        conclude: Callable[[dict[str, Array]], Extras],
        where: Where,
    ) -> xr.Dataset:
        """`prepare` gives the last stage's cases, and `conclude` what follows from its arrays."""
        count = len(labels["participant"].values)
        study = dataclasses.replace(self.study("", count, self.fit.candidates), extras=labels)
        # BLAS's threads would spin on the other cores around each tiny product of the search.
        with threadpool_limits(1, "blas"), self._opened(study, where) as writer:
            if writer or not where.path:
                cases, extras = prepare()
                arrays = self.estimates("", cases)
                study = dataclasses.replace(
                    study, cases=cases, extras=labels | extras | conclude(arrays)
                )
            if writer:
                writer.finish(study)
        if not where.path:
            by_run = {name: each.reshape(-1, *each.shape[2:]) for name, each in arrays.items()}
            return in_memory(study, by_run, this_environment())
        with load(where.path) as dataset:
            return dataset.load()
