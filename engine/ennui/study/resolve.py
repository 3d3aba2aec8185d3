"""From a request to a study in which everything is checked and nothing is left implicit."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ennui import limits
from ennui.errors import BadInput, located, suggestion
from ennui.models import BUNDLED, find_model
from ennui.models.declaration import STUDY_KEYS, Array, Model, Output, Parameter
from ennui.study.definition import EVENT_COUNT, LABEL, STATUS, Axis, Study, plain
from ennui.study.designs import DESIGNS, check_condition_count, read_axes
from ennui.study.job import Job
from ennui.study.request import Request, Source, read_request
from ennui.study.values import checked_column, checked_value, entry_of, find_parameter

_KEYS = (*STUDY_KEYS, "params", *DESIGNS)
_SEED_COUNT = Parameter("seeds", 1, ge=1, le=limits.RUNS)
_SEED = Parameter("seeds", 0, ge=0)
_ROOT_SEED = Parameter("root_seed", 0, ge=0)
_PAIRED = Parameter("paired", False)


def _seeds(given: Any) -> Array:
    if not isinstance(given, list | tuple | range | np.ndarray):
        return np.arange(checked_value(_SEED_COUNT, given))
    if (
        isinstance(given, np.ndarray)
        and given.size
        and np.array_equal(given, np.arange(given.size))
    ):
        return np.arange(given.size)
    seeds = checked_column(_SEED, given)
    unique, counts = np.unique(seeds, return_counts=True)
    for seed in unique[counts > 1]:
        raise BadInput(f"seeds lists {seed} more than once.")
    return seeds


def _names(key: str, given: Any, known: list[str], model: Model) -> list[str]:
    names = [given] if isinstance(given, str) else plain(given)
    if not isinstance(names, list):
        raise BadInput(f"{key} must be a list of names, not {given!r}.")
    for name in names:
        if name not in known:
            raise BadInput(f'{model.name} cannot {key} "{name}". {suggestion(name, known)}')
    return sorted(set(names))


def _stored_outputs(model: Model, record: list[str], keep: list[str] | None) -> list[Output]:
    def stored(output: Output) -> bool:
        if keep is None:
            return output.record is None or output.record in record
        # Naming some of a recorded group narrows it to those.
        narrowed = any(o.name in keep for o in model.outputs if o.record == output.record)
        grouped = output.record in keep or (output.record in record and not narrowed)
        outcome = "outcomes" in keep and not output.dims and output.record is None
        return output.name in keep or grouped or outcome

    outputs = list(filter(stored, model.outputs))
    return [STATUS, *outputs, *([EVENT_COUNT] if any(o.is_event for o in outputs) else [])]


def _params(given: Any, model: Model) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise BadInput("must map parameters to their values.")
    return {
        key: checked_value(find_parameter(key, model.parameters, model.name), value)
        for key, value in given.items()
    }


def _place(request: Request, kind: str) -> str:
    if not request.place:
        return "" if kind == "params" else f"{kind}:"
    return "conditions:" if kind == "conditions" else f"[{kind}]"


def _read_design(
    request: Request, model: Model, root_seed: int
) -> tuple[dict[str, Any], list[Axis]]:
    with located(_place(request, "params")):
        params = _params(request.fields.get("params", {}), model)
    axes = list(request.axes)
    for name in (name for axis in axes for name in axis.columns if name != LABEL):
        find_parameter(name, model.parameters, model.name)
    for kind, given in request.fields.items():
        if kind in DESIGNS:
            with located(_place(request, kind)):
                axes += read_axes(kind, given, model, request.folder, root_seed)
    places = dict.fromkeys(params, "params")
    for axis in axes:
        for name in axis.columns:
            if name in places:
                raise BadInput(f"{name} is given in both {places[name]} and {axis.kind}. Keep one.")
            places[name] = axis.kind
    return params, axes


def _override(
    params: dict[str, Any], axes: list[Axis], settings: Mapping[str, Any], model: Model
) -> tuple[dict[str, Any], list[Axis]]:
    """A setting replaces what the study says of its parameter. A list or a range is a sweep."""

    def survives(key: str) -> bool:
        entry = entry_of(key, model.parameters)
        return key not in settings and not (entry and entry[0].name in settings)

    params = {key: value for key, value in params.items() if survives(key)}
    axes = [Axis(a.kind, {key: c for key, c in a.columns.items() if survives(key)}) for a in axes]
    for key, given in settings.items():
        parameter, value = find_parameter(key, model.parameters, model.name), plain(given)
        listed = isinstance(value, list) and (
            not parameter.along or any(isinstance(v, list) for v in value)
        )
        if listed or isinstance(value, Mapping):
            axes += read_axes("grid", {key: value}, model, Path(), 0)
        else:
            params[key] = checked_value(parameter, value)
    return params, [axis for axis in axes if axis.columns]


def _read_documents(
    request: Request, model: Model, columns: Mapping[str, Any], settings: Mapping[str, Any]
) -> dict[str, dict[str, str]]:
    documents: dict[str, dict[str, str]] = {}
    for parameter in (p for p in model.parameters if p.is_document):
        key, given = parameter.name, columns[parameter.name]
        known = {} if key in settings else request.documents.get(key, {})
        folder = Path() if key in settings else request.folder
        names = dict.fromkeys([parameter.default, *([given] if isinstance(given, str) else given)])
        with located(key):
            documents[key] = {
                name: known.get(name) or model.readers[key](name, folder) for name in names
            }
    return documents


def resolve(request: Request, settings: Mapping[str, Any] | None = None) -> Job:
    """`settings` override the request's parameters and its own keys, as --set does."""
    settings = dict(settings or {})
    model_folder = Path() if "model" in settings else request.folder
    fields = request.fields | {key: settings.pop(key) for key in STUDY_KEYS if key in settings}
    with located(request.place):
        if "model" not in fields:
            raise BadInput(f'names no model. Begin it with a line such as model = "{BUNDLED[0]}".')
        model = find_model(fields["model"], model_folder)
        for key in (key for key in fields if key not in _KEYS):
            misplaced = any(p.name == key for p in model.parameters)
            hint = "Put it under [params]." if misplaced else suggestion(key, _KEYS)
            raise BadInput(f'"{key}" is not a key of a study. {hint}')
        root_seed = checked_value(_ROOT_SEED, fields.get("root_seed", 0))
        params, axes = _read_design(request, model, root_seed)
    with located("--set:"):
        params, axes = _override(params, axes, settings, model)
    with located(request.place):
        conditions = math.prod(len(axis) for axis in axes)
        check_condition_count(conditions)
        seeds = _seeds(fields.get("seeds", 1))
        if conditions * len(seeds) > limits.RUNS:
            raise BadInput(
                f"has {conditions * len(seeds):,} runs, past the limit of {limits.RUNS:,}."
            )
        varying = {name: column for axis in axes for name, column in axis.columns.items()}
        params = {p.name: p.default for p in model.parameters if p.name not in varying} | params
        record = _names("record", fields.get("record", []), model.recordable, model)
        keep = fields.get("keep")
        if keep is not None:
            known = ["outcomes", *(output.name for output in model.outputs), *model.recordable]
            keep = _names("keep", keep, [*known, STATUS.name], model)
        study = Study(
            model=model.name,
            revision=model.revision,
            source=model.source,
            parameters=list(model.parameters),
            outputs=_stored_outputs(model, record, keep),
            flags=dict(model.flags),
            params=params,
            axes=axes,
            documents=_read_documents(request, model, params | varying, settings),
            sizes={},
            seeds=seeds,
            root_seed=root_seed,
            paired=checked_value(_PAIRED, fields.get("paired", False)),
            record=record,
            keep=keep,
        )
        return Job(model, study)


def prepare(
    source: Source,
    out: str | Path | None = None,
    seeds: int | Sequence[int] | None = None,
    settings: Mapping[str, Any] | None = None,
    model: str | None = None,
) -> tuple[Job, Path]:
    """The job that a command asks for, and the file that it is to write."""
    given = {"seeds": seeds, "model": model}
    settings = {
        **(settings or {}),
        **{key: value for key, value in given.items() if value is not None},
    }
    request = read_request(source, "model" in settings)
    if isinstance(settings.get("model", request.fields.get("model")), Model):
        raise BadInput(
            'to write a result, name the model as "my_model.py:NAME". Its file is its revision.'
        )
    path = request.default_output if out is None else Path(out).expanduser()
    if path.suffix.lower() in (".toml", ".py", ".csv", ".txt"):
        raise BadInput(f"a result is HDF5, and {path} is named like an input. End its name in .h5.")
    return resolve(request, settings), path
