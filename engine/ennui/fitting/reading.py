"""Reading a fit file into a `Fit`: its candidates and their data, all checked."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ennui.arrays import Array
from ennui.declare.likelihood import Observed
from ennui.declare.parameter import Parameter, checked_value, plain
from ennui.errors import BadInput, located, note, suggestion
from ennui.fitting.candidates import Candidate, read_candidates
from ennui.fitting.data.choices import MISSED
from ennui.fitting.data.columns import response_role
from ennui.fitting.data.keys import DATA_KEYS, DataKeys
from ennui.fitting.data.reading import Data, read_data
from ennui.fitting.data.trials import account_of
from ennui.fitting.drafts import read_drafts
from ennui.fitting.effects.design import possible_columns
from ennui.fitting.likelihood import ParameterSets, can_simulate, course_of, likelihood_of
from ennui.running.sources import Source
from ennui.study.file import StudyFile, read_toml
from ennui.study.reading import ROOT_SEED

_SETTINGS = [
    Parameter("hierarchical", False),
    Parameter("holdout", 0.0, ge=0, lt=1),
    Parameter("starts", 12, ge=1, le=1000),
    Parameter("draws", 500, ge=100, le=20_000),
    ROOT_SEED,
]
_READING_KEYS = *DATA_KEYS, "columns"
_KEYS = (
    *("model", "data", "options", *_READING_KEYS),
    *("params", "free", "effects", "priors", "unsplit", "candidate"),
    *(setting.name for setting in _SETTINGS),
)


@dataclass(frozen=True)
class Fit:
    """Candidates, and the data that they are to be fitted to."""

    candidates: list[Candidate]
    data: Data
    observed: list[list[Observed]]  # by candidate and participant
    settings: dict[str, Any]
    reading: dict[str, Any]  # the keys that say how the data are read

    @property
    def description(self) -> dict[str, Any]:
        """All that decides the result, as plain JSON, with the data as a hash."""
        described = {
            "data": self._hash_data(),
            "options": self.data.keys.coding.options,
            **self.reading,
            "candidates": {each.name: each.description for each in self.candidates},
            **self.settings,
        }
        plain_json: dict[str, Any] = json.loads(json.dumps(described, default=plain))
        return plain_json

    def _hash_data(self) -> str:
        digest = hashlib.sha256(repr(self.data.labels.tolist()).encode())
        for everyone in self.observed:
            for observed in everyone:
                arrays = [observed.data[name] for name in observed.data.dtype.names or ()]
                arrays += getattr(observed.context, "worlds", ())
                arrays += [*observed.by_option.values(), *observed.parameters.values()]
                arrays += [] if observed.covariates is None else [observed.covariates]
                for array in arrays:
                    digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def group_draws(draws: int) -> int:
    """Count the draws of a hierarchy: four times `draws`, in whole vectors."""
    return 16 * math.ceil(draws / 4)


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
        drafts = read_drafts(file)
        keys = DataKeys(fields)
        effects = [item for draft in drafts for items in draft.effects.values() for item in items]
        if effects and "hierarchical" in fields and not settings["hierarchical"]:
            raise BadInput("effects make a fit hierarchical. Leave out hierarchical = false.")
        settings["hierarchical"] |= bool(effects)

    models = [draft.model for draft in drafts]
    names = possible_columns(dict.fromkeys(effects))
    data = read_data(fields["data"], file.folder, models, fields.get("columns"), keys, names)
    _check_settings(data, settings)
    candidates, observed = read_candidates(file, drafts, data, settings)
    reading = {key: fields[key] for key in _READING_KEYS if key in fields}
    fit = Fit(candidates, data, observed, settings, reading)
    with located(data.location):
        for index in range(len(candidates)):
            _check_trials(fit, index)
    note(account_of(data, observed[0], likelihood_of(models[0])))
    return fit


def _check_settings(data: Data, settings: Mapping[str, Any]) -> None:
    with located(data.location):
        if settings["hierarchical"] and len(data.labels) < 3:
            raise BadInput("a hierarchical fit needs at least three participants.")
        if settings["hierarchical"] and data.person_of is not None:
            raise BadInput(
                "participant splits each person into several, and a hierarchy would count those "
                "as so many people. Name the column that splits them in effects, and as a "
                "part of block, in place of participant."
            )
        if settings["holdout"] and data.order.guessed:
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
    names = candidate.free.names
    moved = candidate.free.moved
    sets = ParameterSets(candidate.study, names, course=course_of(everyone[0], moved))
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
        if course := course_of(observed, moved):
            sets = ParameterSets(candidate.study, names, course=course)
        arrays, _ = sets.call(observed)
        logs = arrays["log_likelihood"][0, observed.data["scored"]]
        sets.refuse_nan(logs.sum(keepdims=True))
        is_possible = np.isfinite(logs)
        if not is_possible.all():
            raise BadInput(
                f"{fit.data.sheet.location(rows[is_possible.argmin()])} this "
                f"{response_role(sets.likelihood)} is impossible under {candidate.name}. "
                "Mark it as forced, or allow for lapses."
            )


def _refuse_idle_simulation(sets: ParameterSets, observed: Observed) -> None:
    """Refuse a kernel that leaves choices as they were, and so would pass any check of behaviour.

    It is given the person's choices, other choices, and none. A trial is left as it was if it
    comes back unchanged each time.
    """
    is_scored = observed.data["scored"]
    field = response_role(sets.likelihood)
    is_choice = not sets.likelihood.response

    def simulated_from(responses: Array) -> Array:
        data = observed.data.copy()
        data[field][is_scored] = responses
        simulated = sets.simulated(observed._replace(data=data), seed=0)
        return np.asarray(simulated.data[field][is_scored])

    own = observed.data[field][is_scored]
    others = (own + 1) % sets.option_count if is_choice else own + 1
    made = simulated_from(own)
    is_left = (made == own) & (simulated_from(others) == others)
    if is_left.any() and is_choice:
        is_left &= simulated_from(np.full_like(own, MISSED)) == MISSED
    is_valid = np.isin(made, np.arange(sets.option_count)) if is_choice else np.isfinite(made)
    if is_left.any() or not is_valid.all():
        what = "an option" if is_choice else "a number"
        raise BadInput(
            f'the likelihood of {sets.model.name} takes "simulating", so it must then write '
            f"{what} of its own choosing into every scored trial, as in data[i].{field} = ... Do "
            "that, or remove the argument."
        )
