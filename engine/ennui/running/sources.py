"""Where a study comes from: a TOML file, a bundled name, a mapping, or an earlier result."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from ennui.arrays import Array
from ennui.declare.model import Model
from ennui.errors import BadInput, located, note, suggestion
from ennui.models import BUNDLED
from ennui.store.header import read_header
from ennui.store.result import stored_study
from ennui.study.file import StudyFile, read_toml
from ennui.study.reading import model_of, read_study
from ennui.study.study import Study

Source = str | Path | Mapping[str, Any]


def _is_result(path: Path) -> bool:
    return (
        path.is_file() and path.suffix != ".toml" and (path.suffix == ".h5" or h5py.is_hdf5(path))
    )


def _from_result(path: Path, study: Study, model_given: bool) -> StudyFile:
    if study.fit:
        raise BadInput(f"{path} is a fit. To simulate its participants, give it as participants.")
    if (study.source or study.model_name not in BUNDLED) and not model_given:
        raise BadInput(
            f"{path} was made by a model from its own file, and Ennui never runs code from a "
            f"result. Name that file with --model FILE.py:{study.model_name}. The attribute "
            "model_source holds its text."
        )
    design = study.design
    fields = {"model": study.model_name, "seeds": design.seeds, "root_seed": study.root_seed}
    fields |= {"paired": study.paired, "record": study.record, "keep": study.keep}
    fields |= {"params": design.params, "population": study.population, "carry": study.carry}
    return StudyFile(fields, f"{path}:", Path(), path, design)


class Fitted(NamedTuple):
    """What a fit's result says of one candidate."""

    model: str
    estimates: dict[str, Array]  # the participants' labels, and their values of what was free
    params: dict[str, Any]  # what was held fixed

    def check_model(self, model: Model) -> None:
        if model.name != self.model:
            raise BadInput(
                f"this is a fit of {self.model}, so its estimates are no values of {model.name}."
            )


def fitted_values(given: Any, folder: Path) -> Fitted | None:
    """Read a fit's result, its path, or a mapping of "fit" and "candidate". None for all else."""
    named = given if isinstance(given, Mapping) and "fit" in given else {"fit": given}
    fit, candidate = named["fit"], named.get("candidate")
    if isinstance(fit, str | Path) and _is_result(folder / Path(fit).expanduser()):
        from ennui.store.dataset import load

        fit = load(folder / Path(fit).expanduser())
    if not hasattr(fit, "data_vars"):
        return None
    candidates = read_header(fit.attrs)["fit"].get("candidates")
    if not candidates:
        raise BadInput("this result is a study's, and not a fit's.")
    names = np.atleast_1d(fit["candidate"].values).tolist()
    if candidate is None and len(names) > 1:
        choice = f'{{ fit = "...", candidate = "{names[0]}" }}'
        raise BadInput(
            f"the fit has the candidates {', '.join(names)}. Choose one, as in {choice}."
        )
    if (candidate := candidate or names[0]) not in names:
        raise BadInput(f'the fit has no candidate "{candidate}". {suggestion(candidate, names)}')
    chosen = fit.sel(candidate=candidate) if "candidate" in fit.dims else fit
    described = candidates[candidate]
    columns = ("participant", *described["free"])
    estimates = {name: np.atleast_1d(chosen[name].values) for name in columns}
    return Fitted(described["model"], estimates, described["params"])


def study_of(request: StudyFile, settings: Mapping[str, Any]) -> Study:
    settings = dict(settings)
    given, folder = settings, Path()
    if "participants" not in settings:
        given, folder = request.fields, request.folder
    with located(f"{request.place} participants:"):
        if fitted := fitted_values(given.get("participants"), folder):
            fitted.check_model(model_of(request, settings))
            given["participants"], request.inherited = fitted.estimates, fitted.params
    return read_study(request, settings)


def result_path(out: str | Path | None, request: StudyFile) -> Path:
    path = request.default_output if out is None else Path(out).expanduser()
    if path.suffix.lower() in (".toml", ".py", ".csv", ".tsv", ".txt", ".dat", ".xlsx"):
        raise BadInput(f"a result is HDF5, and {path} is named like an input. End its name in .h5.")
    return path


def prepare(
    source: Source | StudyFile,
    out: str | Path | None = None,
    seeds: int | Sequence[int] | None = None,
    settings: Mapping[str, Any] | None = None,
    model: str | None = None,
) -> tuple[Study, Path]:
    """The study that a command asks for, and the file that it is to write."""
    given = {
        key: value for key, value in {"seeds": seeds, "model": model}.items() if value is not None
    }
    settings, stored = {**(settings or {}), **given}, None
    if isinstance(source, StudyFile):
        request = source
    elif isinstance(source, Mapping):
        request = StudyFile(dict(source))
    elif _is_result(file := Path(source).expanduser()):
        request = _from_result(file, stored := stored_study(file), "model" in settings)
    else:
        request = read_toml(source)
    if isinstance(settings.get("model", request.fields.get("model")), Model):
        raise BadInput(
            'to write a result, name the model as "my_model.py:NAME". Its file is its revision.'
        )
    path, study = result_path(out, request), study_of(request, settings)
    if stored and (stored.model_name, stored.revision) != (study.model_name, study.revision):
        note(
            f"{source} was made by revision {stored.revision} of {stored.model_name}, and this is "
            f"revision {study.revision} of {study.model_name}, so the numbers may differ."
        )
    return study, path
