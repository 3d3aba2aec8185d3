"""Where a study comes from: a TOML file, a bundled name, a dict, or an earlier result."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from ennui.arrays import Array
from ennui.declare.model import Model, no_simulation
from ennui.errors import BadInput, located, note, suggestion
from ennui.models import BUNDLED, bundled_model
from ennui.store.fits import read_description
from ennui.store.result import holds_fit, stored_study
from ennui.study.file import StudyFile, read_toml
from ennui.study.reading import model_of, read_study
from ennui.study.study import Study

Source = str | Path | Mapping[str, Any]
_INPUT_SUFFIXES = ".toml", ".py", ".csv", ".tsv", ".txt", ".dat", ".xlsx"


def prepare(
    source: Source | StudyFile,
    out: str | Path | None = None,
    seeds: int | Sequence[int] | None = None,
    settings: Mapping[str, Any] | None = None,
    model: str | None = None,
    pool: int | None = None,
) -> tuple[Study, Path]:
    """Make the study that a command asks for, and name the file that it is to write."""
    settings = dict(settings or {})
    if seeds is not None:
        settings["seeds"] = seeds
    if model is not None:
        settings["model"] = model
    if pool is not None:
        settings["pool"] = pool

    stored = None
    if isinstance(source, StudyFile):
        file = source
    elif isinstance(source, Mapping):
        file = StudyFile(dict(source))
    elif _is_result(Path(source).expanduser()):
        result = Path(source).expanduser()
        if holds_fit(result):
            raise BadInput(
                f"{result} is a fit. To simulate its participants, give it as participants."
            )
        stored = stored_study(result)
        file = _as_study_file(stored, result, "model" in settings)
    else:
        file = read_toml(source)
    if isinstance(settings.get("model", file.fields.get("model")), Model):
        raise BadInput(
            'to write a result, name the model as "my_model.py:NAME". Its file is its revision.'
        )

    path = result_path(out, file)
    study = study_of(file, settings)
    if stored and (stored.model_name, stored.revision) != (study.model_name, study.revision):
        note(
            f"{source} was made by revision {stored.revision} of {stored.model_name}, and this is "
            f"revision {study.revision} of {study.model_name}, so the numbers may differ."
        )
    return study, path


def result_path(out: str | Path | None, file: StudyFile) -> Path:
    """Name the result file: as asked, or else after the study's own."""
    path = file.default_output if out is None else Path(out).expanduser()
    if path.suffix.lower() in _INPUT_SUFFIXES:
        raise BadInput(f"a result is HDF5, and {path} is named like an input. End its name in .h5.")
    if path.resolve().suffix.lower() in _INPUT_SUFFIXES:
        raise BadInput(
            f"a result is HDF5, and {path} is a link to {path.resolve()}, which is named like an "
            "input. Choose another name."
        )
    return path


def study_of(file: StudyFile, settings: Mapping[str, Any]) -> Study:
    """Read a study whose participants may be a fit's, with the values that it held fixed."""
    is_set = "participants" in settings
    with located(f"{file.location} participants:"):
        if is_set:
            fitted = fitted_values(settings["participants"], Path())
        else:
            fitted = fitted_values(file.fields.get("participants"), file.folder)
        if fitted:
            fitted.check_model(model_of(file, settings))
    if fitted:
        people = {"participants": fitted.estimates}
        fields = file.fields if is_set else file.fields | people
        inherited = fitted.params | dict.fromkeys(fitted.parameter_columns)
        file = dataclasses.replace(file, fields=fields, inherited=inherited)
        settings = {**settings, **people} if is_set else settings
    study = read_study(file, settings)
    if study.model.kernel is no_simulation:
        raise BadInput(f"{study.model_name} has no kernel, so it can be fitted but not simulated.")
    return study


def _is_result(path: Path) -> bool:
    if not path.is_file() or path.suffix == ".toml":
        return False
    return path.suffix == ".h5" or bool(h5py.is_hdf5(path))


def _as_study_file(study: Study, path: Path, is_model_given: bool) -> StudyFile:
    """Turn a result's study back into what its author could have written."""
    if (study.source or study.model_name not in BUNDLED) and not is_model_given:
        raise BadInput(
            f"{path} was made by a model from its own file, and Ennui never runs code from a "
            f"result. Name that file with --model FILE.py:{study.model_name}. The attribute "
            "model_source holds its text."
        )
    fields = {
        "model": study.model_name,
        "seeds": study.design.seed_range if study.design.pool else study.design.seeds,
        "pool": study.design.pool,
        "root_seed": study.root_seed,
        "paired": study.paired,
        "record": study.record,
        "keep": study.keep,
        "params": study.design.params | _changed_defaults(study),
        "population": study.population,
        "carry": study.carry,
    }
    return StudyFile(fields, location=f"{path}:", default_output=path, stored=study.design)


def _changed_defaults(study: Study) -> dict[str, Any]:
    """Find today's default of each parameter that a result left at a default that has changed."""
    if study.source or study.model_name not in BUNDLED:
        return {}
    today = {each.name: each.default for each in bundled_model(study.model_name).parameters}
    stored = {each.name: each.default for each in study.design.parameters}
    changed = [name for name in stored if name in today and stored[name] != today[name]]
    return {name: today[name] for name in changed if study.design.params.get(name) == stored[name]}


class Fitted(NamedTuple):
    """What a fit's result says of one candidate."""

    model: str
    revision: int | str
    estimates: dict[str, Array]  # the participants' labels, and their values of what was free
    params: dict[str, Any]  # what was held fixed
    ranges: dict[str, Any]  # of what was free
    parameter_columns: dict[str, str]  # the header of each that a column of the data gave
    description: dict[str, Any]  # all that the header says of it
    result: Any  # the dataset, with this candidate selected

    def check_model(self, model: Model) -> None:
        """Refuse a model other than the one that was fitted."""
        if model.name != self.model:
            raise BadInput(
                f"this is a fit of {self.model}, so its estimates are no values of {model.name}."
            )
        if model.revision == self.revision or not model.own:
            return
        # Variants differ in a line or two, and all models with no file or name are called alike.
        if model.base or (model.name == Model.name and not model.source):
            raise BadInput(
                f"this is a fit of another {model.name}, or of this one before it was changed, so "
                "its estimates are no values of it. Give the model that was fitted, or fit again."
            )
        note(f"{model.name} has another revision than it had in this fit.")


def fitted_values(given: Any, folder: Path) -> Fitted | None:
    """Read a fit's result, its path, or a mapping of "fit" and "candidate". None for all else."""
    fit = given
    candidate = None
    if isinstance(given, Mapping) and "fit" in given:
        fit = given["fit"]
        candidate = given.get("candidate")
    if isinstance(fit, str | Path) and _is_result(folder / Path(fit).expanduser()):
        from ennui.store.dataset import load

        fit = load(folder / Path(fit).expanduser())
    if not hasattr(fit, "data_vars"):
        return None

    descriptions = read_description(fit.attrs)["candidates"]
    candidate = _chosen_candidate(candidate, np.atleast_1d(fit["candidate"].values).tolist())
    if "candidate" in fit.dims:
        fit = fit.sel(candidate=candidate)
    description = descriptions[candidate]
    columns = ("participant", *description["free"])
    estimates = {name: np.atleast_1d(fit[name].values) for name in columns}
    return Fitted(
        model=description["model"],
        revision=description["revision"],
        estimates=estimates,
        params=description["params"],
        ranges=description["free"],
        parameter_columns=description["columns"],
        description=description,
        result=fit,
    )


def _chosen_candidate(asked: str | None, names: list[str]) -> str:
    if asked is None and len(names) > 1:
        example = f'{{ fit = "...", candidate = "{names[0]}" }}'
        raise BadInput(
            f"the fit has the candidates {', '.join(names)}. Choose one, as in {example}."
        )
    if asked and asked not in names:
        raise BadInput(f'the fit has no candidate "{asked}". {suggestion(asked, names)}')
    return asked or names[0]
