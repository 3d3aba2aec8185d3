"""A fit as its author wrote it -> its candidates and their data, all checked."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ennui.declare.likelihood import Observed
from ennui.declare.model import Model
from ennui.declare.parameter import Parameter, checked_value, plain
from ennui.errors import BadInput, located, note, suggestion
from ennui.fitting.choices import Coding
from ennui.fitting.data import Data, read_data
from ennui.fitting.prepared import (
    Sets,
    can_simulate,
    checked_study,
    free_parameter,
    likelihood_of,
    refuse_idle_simulation,
)
from ennui.fitting.search import Box
from ennui.fitting.trials import account_of, observations
from ennui.models import find_model
from ennui.study.file import StudyFile
from ennui.study.keys import Keys
from ennui.study.reading import ROOT_SEED
from ennui.study.sections import read_range
from ennui.study.study import Study

_SETTINGS = [
    Parameter("hierarchical", False),
    Parameter("holdout", 0.0, ge=0, lt=1),
    Parameter("starts", 12, ge=1, le=1000),
    ROOT_SEED,
]
_KEYS = (
    "model",
    "data",
    "options",
    "missed",
    "mostly_missed",
    "columns",
    "params",
    "free",
    "candidate",
    *(p.name for p in _SETTINGS),
)


@dataclass(frozen=True, eq=False)
class Candidate:
    name: str
    study: Study  # of one condition, with each free value in the middle of its range
    box: Box
    description: dict[str, Any]

    @property
    def model(self) -> Model:
        return self.study.model


@dataclass(frozen=True)
class Fit:
    candidates: list[Candidate]
    data: Data
    observed: list[list[Observed]]  # by candidate and participant
    settings: dict[str, Any]

    @property
    def description(self) -> dict[str, Any]:
        """All that decides the result, with the data as a hash."""
        digest = hashlib.sha256(repr(self.data.labels.tolist()).encode())
        for observed in (each for everyone in self.observed for each in everyone):
            arrays = [observed.data[name] for name in observed.data.dtype.names or ()]
            for array in (*arrays, *getattr(observed.context, "worlds", ())):
                digest.update(np.ascontiguousarray(array).data)
        candidates = {candidate.name: candidate.description for candidate in self.candidates}
        described = {
            "data": digest.hexdigest(),
            "options": self.data.coding.options,
            "candidates": candidates,
        }
        plain_json: dict[str, Any] = json.loads(json.dumps(described | self.settings))
        return plain_json


def _table(fields: Mapping[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(given := fields.get(key, {}), Mapping):
        raise BadInput(f"{key} must be a table.")
    return dict(given)


def _candidate(
    name: str, own: dict[str, Any], request: StudyFile, usual: Model | None, root_seed: int
) -> Candidate:
    """Its own lines come first. Of the shared ones, another model takes those that it has."""
    model = find_model(own.pop("model"), request.folder) if "model" in own else usual
    if model is None:
        raise BadInput('names no model. Begin it with a line such as model = "bandit".')
    keys = Keys(model, [])
    shared = _table(request.fields, "params") | _table(request.fields, "free")
    has = {parameter.name for parameter in model.parameters}
    given = {k: v for k, v in shared.items() if model is usual or keys.whole(k) in has}
    given = {k: v for k, v in given.items() if keys.whole(k) not in own} | own
    ranges = {
        k: read_range(free_parameter(model, k), v, ("from", "to"))
        for k, v in given.items()
        if isinstance(v, Mapping)
    }
    if narrow := [key for key, span in ranges.items() if not span.start < span.end]:
        raise BadInput(f'{narrow[0]}: "from" must be less than "to". To fix it, give one number.')
    box = Box(ranges)
    fixed = {key: plain(value) for key, value in given.items() if key not in ranges}
    studies = [
        checked_study(
            model,
            fixed | dict(zip(ranges, box.values(np.full(len(ranges), at)), strict=True)),
            request.folder,
            root_seed,
        )
        for at in (0.5, 0.0, 1.0)
    ]
    free = {
        key: {"from": s.start, "to": s.end, "scale": "log" if s.log else "linear"}
        for key, s in ranges.items()
    }
    texts = {key: each for key, each in studies[0].design.documents.items() if key in fixed}
    described = {"model": model.name, "revision": model.revision, "params": fixed, "free": free}
    return Candidate(
        name, studies[0], box, described | {"documents": texts, "source": model.source}
    )


def _candidates(request: StudyFile, root_seed: int) -> list[Candidate]:
    fields = request.fields
    usual = find_model(fields["model"], request.folder) if "model" in fields else None
    params, free = _table(fields, "params"), _table(fields, "free")
    if both := sorted(params.keys() & free.keys()):
        raise BadInput(f"{both[0]} is given in both params and free. Keep one.")
    if misplaced := [
        k for k, v in (params | free).items() if isinstance(v, Mapping) != (k in free)
    ]:
        raise BadInput(
            f"{misplaced[0]}: a range, such as {{ from = 0, to = 1 }}, goes under [free], "
            "and a value under [params]."
        )
    rivals, found = _table(fields, "candidate"), []
    for name in rivals or [usual.name if usual else "model"]:
        with located(f"[candidate.{name}]" if rivals else ""):
            found.append(_candidate(str(name), _table(rivals, name), request, usual, root_seed))
    for key in params | free:
        if not any(Keys(c.model, []).whole(key) in c.study.design.params for c in found):
            Keys(found[0].model, []).find(key)
    return found


def _check_trials(fit: Fit) -> None:
    """All are scored on the same trials, and each can give those a likelihood."""
    sheet, first = fit.data.sheet, fit.candidates[0]
    for candidate, everyone in zip(fit.candidates, fit.observed, strict=True):
        sets = Sets(candidate.study, candidate.box.names, 1, np.zeros(1, np.uint8))
        if (
            candidate.model.has_own_kernel
            and can_simulate(candidate.model)
            and not sets.likelihood.read
        ):
            refuse_idle_simulation(sets, everyone[0])
        for label, own, reference in zip(fit.data.labels, everyone, fit.observed[0], strict=True):
            scored = own.rows[own.data["scored"]]
            if not np.array_equal(
                np.sort(scored), np.sort(reference.rows[reference.data["scored"]])
            ):
                raise BadInput(f"{candidate.name} and {first.name} would score different trials.")
            if not int(len(scored) * (1 - fit.settings["holdout"]) + 1e-9):
                raise BadInput(
                    f"participant {label} has no trial to fit: all are forced, missed or held out."
                )
            if sets.likelihood.smooth:
                logs = sets.call(own, False)[0]["log_likelihood"][0, own.data["scored"]]
                sets.refuse_nan(logs.sum(keepdims=True))
                if not np.isfinite(logs).all():
                    place = sheet.place(scored[np.isfinite(logs).argmin()])
                    raise BadInput(
                        f"{place} this choice is impossible under {candidate.name}. Mark it as "
                        "forced, or allow for lapses."
                    )


def read_fit(request: StudyFile) -> Fit:
    fields = request.fields
    with located(request.place):
        if unknown := [key for key in fields if key not in _KEYS]:
            raise BadInput(f'"{unknown[0]}" is not a key of a fit. {suggestion(unknown[0], _KEYS)}')
        if "data" not in fields:
            raise BadInput('names no data. Add a line such as data = "choices.csv".')
        settings = {p.name: checked_value(p, fields.get(p.name, p.default)) for p in _SETTINGS}
        candidates = _candidates(request, settings["root_seed"])
        coding = Coding(
            fields.get("options"), fields.get("missed"), fields.get("mostly_missed", False)
        )
    likelihoods = [likelihood_of(candidate.model) for candidate in candidates]
    data = read_data(fields["data"], request.folder, likelihoods, fields.get("columns"), coding)
    read: dict[str, list[Observed]] = {}  # candidates of one model and shape share their data
    for candidate in candidates:
        if _shape(candidate) not in read:
            read[_shape(candidate)] = observations(data, candidate.study)
    fit = Fit(candidates, data, [read[_shape(candidate)] for candidate in candidates], settings)
    with located(data.place):
        if settings["hierarchical"] and len(data.labels) < 3:
            raise BadInput("a hierarchical fit needs at least three participants.")
        if settings["holdout"] and data.order.guessed:
            raise BadInput(
                f"the rows of participant {data.labels[data.order.guessed[0]]} are out of order, "
                "and their blocks have no numbers, so holdout cannot tell which came last. Sort "
                "the rows by time."
            )
        _check_trials(fit)
    note(account_of(data, fit.observed[0]))
    return fit


def _shape(candidate: Candidate) -> str:
    return repr((candidate.model.name, candidate.model.revision, candidate.study.shapes))
