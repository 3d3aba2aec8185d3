"""Reading a fit file into a `Fit`: its candidates and their data, all checked."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ennui.arrays import Array
from ennui.declare.likelihood import Observed
from ennui.declare.model import Model
from ennui.declare.parameter import Parameter, checked_value, plain
from ennui.errors import BadInput, located, note, suggestion
from ennui.fitting.choices import MISSED, Coding
from ennui.fitting.data import Data, read_data
from ennui.fitting.likelihood import (
    ParameterSets,
    can_simulate,
    checked_study,
    free_parameter,
    likelihood_of,
)
from ennui.fitting.search import Box
from ennui.fitting.trials import account_of, observations
from ennui.models import find_model
from ennui.running.sources import Source
from ennui.study.file import StudyFile, read_toml
from ennui.study.keys import Keys
from ennui.study.reading import ROOT_SEED
from ennui.study.sections import Range, read_range
from ennui.study.study import Study

_SETTINGS = [
    Parameter("hierarchical", False),
    Parameter("holdout", 0.0, ge=0, lt=1),
    Parameter("starts", 12, ge=1, le=1000),
    ROOT_SEED,
]
_KEYS = (
    *("model", "data", "options", "missed", "mostly_missed", "columns"),
    *("params", "free", "candidate"),
    *(setting.name for setting in _SETTINGS),
)


@dataclass(frozen=True, eq=False)
class Candidate:
    """A model with some values fixed and others free: one account of the data."""

    name: str
    study: Study  # of one condition, with each free value in the middle of its range
    box: Box  # the ranges of the free values
    description: dict[str, Any]  # as the result stores it

    @property
    def model(self) -> Model:
        return self.study.model


@dataclass(frozen=True)
class Fit:
    """Candidates, and the data that they are to be fitted to."""

    candidates: list[Candidate]
    data: Data
    observed: list[list[Observed]]  # by candidate and participant
    settings: dict[str, Any]

    @property
    def description(self) -> dict[str, Any]:
        """All that decides the result, as plain JSON, with the data as a hash."""
        described = {
            "data": self._hash_data(),
            "options": self.data.coding.options,
            "candidates": {each.name: each.description for each in self.candidates},
            **self.settings,
        }
        plain_json: dict[str, Any] = json.loads(json.dumps(described))
        return plain_json

    def _hash_data(self) -> str:
        digest = hashlib.sha256(repr(self.data.labels.tolist()).encode())
        for everyone in self.observed:
            for observed in everyone:
                fields = [observed.data[name] for name in observed.data.dtype.names or ()]
                for array in (*fields, *getattr(observed.context, "worlds", ())):
                    digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def count_fitted(scored_count: int, holdout: float) -> int:
    """Count the scored trials that are fitted, if this share of them is held out."""
    return int(scored_count * (1 - holdout) + 1e-9)  # 10 × (1 - 0.9) is just under 1


def fit_file(fit: Source) -> StudyFile:
    """Read a fit's TOML file or a bundled fit, or take a dict of its keys."""
    if isinstance(fit, Mapping):
        return StudyFile(dict(fit), default_output=Path("fit.h5"))
    return read_toml(fit, "fits")


def read_fit(file: StudyFile) -> Fit:
    """Check a fit file, read its data, and refuse what could not be fitted."""
    fields = file.fields
    with located(file.location):
        for key in fields:
            if key not in _KEYS:
                raise BadInput(f'"{key}" is not a key of a fit. {suggestion(key, _KEYS)}')
        if "data" not in fields:
            raise BadInput('names no data. Add a line such as data = "choices.csv".')
        settings = {p.name: checked_value(p, fields.get(p.name, p.default)) for p in _SETTINGS}
        candidates = _read_candidates(file, settings["root_seed"])
        coding = Coding(
            fields.get("options"), fields.get("missed"), fields.get("mostly_missed", False)
        )
    likelihoods = [likelihood_of(candidate.model) for candidate in candidates]
    data = read_data(fields["data"], file.folder, likelihoods, fields.get("columns"), coding)
    fit = Fit(candidates, data, _observations_by_candidate(data, candidates), settings)
    with located(data.location):
        _check_settings(fit)
        for index in range(len(candidates)):
            _check_trials(fit, index)
    note(account_of(data, fit.observed[0]))
    return fit


def _table(fields: Mapping[str, Any], key: str) -> dict[str, Any]:
    given = fields.get(key, {})
    if not isinstance(given, Mapping):
        raise BadInput(f"{key} must be a table.")
    return dict(given)


def _read_shared_values(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Read [params] and [free], which hold for every candidate, into one table."""
    params = _table(fields, "params")
    free = _table(fields, "free")
    if both := sorted(params.keys() & free.keys()):
        raise BadInput(f"{both[0]} is given in both params and free. Keep one.")
    for key, value in (params | free).items():
        if isinstance(value, Mapping) != (key in free):
            raise BadInput(
                f"{key}: a range, such as {{ from = 0, to = 1 }}, goes under [free], "
                "and a value under [params]."
            )
    return params | free


def _read_candidates(file: StudyFile, root_seed: int) -> list[Candidate]:
    """Read each [candidate.NAME]. With none, the file's model is the only candidate."""
    fields = file.fields
    shared_model = find_model(fields["model"], file.folder) if "model" in fields else None
    shared = _read_shared_values(fields)
    tables = _table(fields, "candidate")
    candidates = []
    for name in tables or [shared_model.name if shared_model else "model"]:
        with located(f"[candidate.{name}]" if tables else ""):
            own = _table(tables, name)
            model = find_model(own.pop("model"), file.folder) if "model" in own else shared_model
            if model is None:
                raise BadInput('names no model. Begin it with a line such as model = "bandit".')
            keys = Keys(model, [])
            # Its own lines come first. Another model takes those of the shared ones that it has.
            given = {
                key: value
                for key, value in shared.items()
                if keys.whole(key) not in own and (model is shared_model or _has_key(model, key))
            }
            candidates.append(_candidate(str(name), model, given | own, file.folder, root_seed))
    for key in shared:
        if not any(_has_key(candidate.model, key) for candidate in candidates):
            Keys(candidates[0].model, []).find(key)  # which refuses it
    return candidates


def _has_key(model: Model, key: str) -> bool:
    name = Keys(model, []).whole(key)
    return any(parameter.name == name for parameter in model.parameters)


def _candidate(
    name: str, model: Model, given: Mapping[str, Any], folder: Path, root_seed: int
) -> Candidate:
    """Make a candidate from its values, of which each range is free."""
    fixed = {}
    ranges: dict[str, Range] = {}
    for key, value in given.items():
        if not isinstance(value, Mapping):
            fixed[key] = plain(value)
            continue
        ranges[key] = read_range(free_parameter(model, key), value, ("from", "to"))
        if ranges[key].start >= ranges[key].end:
            raise BadInput(f'{key}: "from" must be less than "to". To fix it, give one number.')
    box = Box(ranges)

    def study_at(fraction: float) -> Study:
        values = box.values(np.full(len(ranges), fraction))
        free_values = dict(zip(ranges, values, strict=True))
        return checked_study(model, fixed | free_values, folder, root_seed)

    study = study_at(0.5)
    study_at(0.0)  # the model must accept both ends of the ranges too
    study_at(1.0)
    free = {
        key: {"from": span.start, "to": span.end, "scale": "log" if span.log else "linear"}
        for key, span in ranges.items()
    }
    description = {
        "model": model.name,
        "revision": model.revision,
        "params": fixed,
        "free": free,
        "documents": {key: each for key, each in study.design.documents.items() if key in fixed},
        "source": model.source,
    }
    return Candidate(name, study, box, description)


def _observations_by_candidate(data: Data, candidates: list[Candidate]) -> list[list[Observed]]:
    """Put the data into each candidate's records. Those of one model and shape share them."""
    known: dict[str, list[Observed]] = {}
    observed = []
    for candidate in candidates:
        key = repr((candidate.model.name, candidate.model.revision, candidate.study.shapes))
        if key not in known:
            known[key] = observations(data, candidate.study)
        observed.append(known[key])
    return observed


def _check_settings(fit: Fit) -> None:
    data = fit.data
    if fit.settings["hierarchical"] and len(data.labels) < 3:
        raise BadInput("a hierarchical fit needs at least three participants.")
    if fit.settings["holdout"] and data.order.guessed:
        raise BadInput(
            f"the rows of participant {data.labels[data.order.guessed[0]]} are out of order, "
            "and their blocks have no numbers, so holdout cannot tell which came last. Sort "
            "the rows by time."
        )


def _scored_rows(observed: Observed) -> Array:
    return np.asarray(observed.rows[observed.data["scored"]])


def _check_trials(fit: Fit, index: int) -> None:
    """Refuse a candidate unless it scores the same trials as the first, and can explain each."""
    candidate = fit.candidates[index]
    everyone = fit.observed[index]
    sets = ParameterSets(candidate.study, candidate.box.names)
    model = candidate.model
    if model.has_own_kernel and can_simulate(model) and not sets.likelihood.read:
        _refuse_idle_simulation(sets, everyone[0])
    for label, observed, of_first in zip(fit.data.labels, everyone, fit.observed[0], strict=True):
        rows = _scored_rows(observed)
        if not np.array_equal(np.sort(rows), np.sort(_scored_rows(of_first))):
            first = fit.candidates[0]
            raise BadInput(f"{candidate.name} and {first.name} would score different trials.")
        if not count_fitted(len(rows), fit.settings["holdout"]):
            raise BadInput(
                f"participant {label} has no trial to fit: all are forced, missed or held out."
            )
        if not sets.likelihood.smooth:
            continue  # a trial that is impossible at these values may be possible at others
        arrays, _ = sets.call(observed)
        logs = arrays["log_likelihood"][0, observed.data["scored"]]
        sets.refuse_nan(logs.sum(keepdims=True))
        is_possible = np.isfinite(logs)
        if not is_possible.all():
            raise BadInput(
                f"{fit.data.sheet.location(rows[is_possible.argmin()])} this choice is impossible "
                f"under {candidate.name}. Mark it as forced, or allow for lapses."
            )


def _refuse_idle_simulation(sets: ParameterSets, observed: Observed) -> None:
    """Refuse a kernel that leaves choices as they were, and so would pass any check of behaviour.

    It is given the person's choices, other choices, and none. A trial is left as it was if it
    comes back unchanged each time.
    """
    is_scored = observed.data["scored"]

    def simulated_from(choices: Array) -> Array:
        data = observed.data.copy()
        data["choice"][is_scored] = choices
        simulated = sets.simulated(observed._replace(data=data), seed=0)
        return np.asarray(simulated.data["choice"][is_scored])

    own = observed.data["choice"][is_scored]
    others = (own + 1) % sets.option_count
    made = simulated_from(own)
    is_left = (made == own) & (simulated_from(others) == others)
    if is_left.any():
        is_left &= simulated_from(np.full_like(own, MISSED)) == MISSED
    if is_left.any() or not np.isin(made, np.arange(sets.option_count)).all():
        raise BadInput(
            f'the likelihood of {sets.model.name} takes "simulating", so it must then write an '
            "option of its own choosing into every scored trial, as in data[i].choice = ... Do "
            "that, or remove the argument."
        )
