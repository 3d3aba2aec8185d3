"""From a request to a study in which everything is checked and nothing is left implicit."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ennui import limits
from ennui.arrays import Array
from ennui.declare.model import STUDY_KEYS, Model
from ennui.declare.output import STATUS
from ennui.declare.parameter import Document, Parameter, checked_column, checked_value, plain
from ennui.errors import BadInput, located, note, suggestion
from ennui.models import BUNDLED, find_model
from ennui.study.axes import COUNT, check_condition_count
from ennui.study.design import Design
from ennui.study.file import StudyFile
from ennui.study.keys import Keys, flattened, read_phases
from ennui.study.population import draw_population
from ennui.study.settings import SECTIONS, Draft
from ennui.study.study import Options, Study, build_study
from ennui.study.table import without_unnamed

CARRY = "carry"
_KEYS = (*STUDY_KEYS, *SECTIONS, "phase", "phases", "population", CARRY)
_SEED_COUNT = Parameter("seeds", 1, ge=1, le=limits.RUNS)
_SEED = Parameter("seeds", 0, ge=0)
ROOT_SEED = Parameter("root_seed", 0, ge=0)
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
    if counts.max() > 1:
        raise BadInput(f"seeds lists {unique[counts.argmax()]} more than once.")
    return seeds


def _names(key: str, given: Any, known: list[str], model: Model) -> list[str]:
    names = [given] if isinstance(given, str) else plain(given)
    if not isinstance(names, list):
        raise BadInput(f"{key} must be a list of names, not {given!r}.")
    for name in names:
        if name not in known:
            raise BadInput(f'{model.name} cannot {key} "{name}". {suggestion(name, known)}')
    return sorted(set(names))


def _options(fields: Mapping[str, Any], model: Model, population: dict[str, Any]) -> Options:
    keep = fields.get("keep")
    if keep is not None:
        known = ["outcomes", *(output.name for output in model.all_outputs), *model.recordable]
        keep = _names("keep", keep, [*known, STATUS.name], model)
    return Options(
        root_seed=checked_value(ROOT_SEED, fields.get("root_seed", 0)),
        paired=checked_value(_PAIRED, fields.get("paired", False)),
        record=_names("record", fields.get("record", []), model.recordable, model),
        keep=keep,
        population=population,
        carry=_columns_to_carry(fields.get(CARRY, [])),
    )


def _place(request: StudyFile, section: str) -> str:
    if not request.place:
        return "" if section == "params" else f"{section}:"
    return f"{section}:" if section in ("conditions", "participants") else f"[{section}]"


def _columns_to_carry(given: Any) -> list[str]:
    names = [given] if isinstance(given, str) else plain(given)
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise BadInput(f"carry must list columns of the table of participants, not {given!r}.")
    return names


def _read_draft(
    request: StudyFile, fields: dict[str, Any], model: Model, root_seed: int, new_people: bool
) -> Draft:
    draft, stored = Draft(Keys(model, [])), request.stored
    carry = _columns_to_carry(fields.get(CARRY, []))
    if stored:
        keys, drawn = Keys(model, stored.phases), bool(fields.get("population"))
        people: dict[str, Array] = {}
        if stored.participants and not (drawn or new_people):
            people = without_unnamed(stored.participants, stored.carried, keys, carry)
        carried = [name for name in stored.carried if name in people or name in stored.coordinates]
        draft = Draft(keys, {}, list(stored.axes), people, carried)
        for key in draft.set_keys():
            keys.find(key)
    draft.carry = carry
    if (phases := fields.get("phase", fields.get("phases"))) is not None:
        names, settings = read_phases(phases, model)
        draft.keys = Keys(model, names)
        draft.add("params", settings, request.folder, root_seed)
    for section in (key for key in fields if key in SECTIONS):
        with located(_place(request, section)):
            draft.add(section, fields[section], request.folder, root_seed)
    draft.check()
    return draft


def _embedded(given: Any) -> Iterator[Document]:
    """The documents that came with their text, wherever they were given."""
    if isinstance(given, Document):
        yield given
    elif hasattr(given, "keys"):
        for key in given.keys():  # noqa: SIM118 (a DataFrame, perhaps)
            yield from _embedded(given[key])
    elif isinstance(given, list | tuple) or getattr(given, "dtype", None) == np.dtype(object):
        for item in given:
            yield from _embedded(item)


def _read_documents(
    request: StudyFile, draft: Draft, settings: Mapping[str, Any]
) -> dict[str, dict[str, str]]:
    model, documents = draft.keys.model, dict[str, dict[str, str]]()
    given = {key: [value] for key, value in draft.params.items()} | draft.participants
    given |= {key: column for axis in draft.axes for key, column in axis.columns.items()}
    tables = {"conditions", "participants"} & settings.keys()
    from_command = {key for key, section in draft.places() if key in settings or section in tables}
    for parameter in (p for p in model.parameters if p.is_document):
        read = model.readers[parameter.name]
        stored = request.stored.documents if request.stored else {}
        texts = documents[parameter.name] = {parameter.default: read(parameter.default, Path())}
        for key in (key for key in given if key.rpartition(".")[2] == parameter.name):
            known = {} if key in from_command else stored.get(parameter.name, {})
            folder = Path() if key in from_command else request.folder
            for name in (name for name in dict.fromkeys(given[key]) if name not in texts):
                found = (
                    each.text for each in _embedded([request.fields, settings]) if each == name
                )
                with located(key):
                    texts[str(name)] = next(found, None) or known.get(name) or read(name, folder)
    return documents


def _take_seeds(fields: dict[str, Any], draft: Draft, options: Options) -> Array:
    """With participants, each takes the place of a seed."""
    population = options.population
    if population and draft.participants:
        raise BadInput("has both participants and a population. Keep one.")
    count = len(next(iter(draft.participants.values()), ()))
    seeds = _seeds(fields.get("seeds", count or 1))
    if count and len(seeds) != count:
        raise BadInput(f"its {count:,} participants take the place of seeds. Leave seeds out.")
    conditions = math.prod(len(axis) for axis in draft.axes)
    check_condition_count(conditions * (len(seeds) if count or population else 1))
    if conditions * len(seeds) > limits.RUNS:
        raise BadInput(f"has {conditions * len(seeds):,} runs, past the limit of {limits.RUNS:,}.")
    if population:
        with located("population:"):
            draft.participants = draw_population(population, draft.keys, seeds, options.root_seed)
        draft.check()
    return seeds


def model_of(request: StudyFile, settings: Mapping[str, Any]) -> Model:
    if "model" in settings:
        return find_model(settings["model"])
    if "model" not in request.fields:
        raise BadInput(f'names no model. Begin it with a line such as model = "{BUNDLED[0]}".')
    return find_model(request.fields["model"], request.folder)


def _check_keys(fields: dict[str, Any], model: Model) -> None:
    for key in (key for key in fields if key not in _KEYS):
        misplaced = any(p.name == key for p in model.parameters)
        hint = "Put it under [params]." if misplaced else suggestion(key, _KEYS)
        raise BadInput(f'"{key}" is not a key of a study. {hint}')


def resolve(request: StudyFile, settings: Mapping[str, Any] | None = None) -> Study:
    """`settings` override the request's parameters and its own keys, as --set does."""
    settings = dict(settings or {})
    with located(request.place):
        model = model_of(request, settings)
    seeds_set = "seeds" in settings
    fields = request.fields | {key: settings.pop(key) for key in STUDY_KEYS if key in settings}
    for table in ("conditions", "participants"):
        if table in settings:
            fields.pop(table, None)
    if "participants" in settings:
        fields = {
            k: v for k, v in fields.items() if k != "population" and (k != "seeds" or seeds_set)
        }
    with located(request.place):
        _check_keys(fields, model)
        if CARRY in settings and all(parameter.name != CARRY for parameter in model.parameters):
            fields[CARRY] = settings.pop(CARRY)
        has_table = "participants" in fields | settings or (
            request.stored and request.stored.participants
        )
        if fields.get(CARRY) and not has_table:
            raise BadInput("carry names columns of a table of participants, and there is none.")
        root_seed = checked_value(ROOT_SEED, fields.get("root_seed", 0))
        draft = _read_draft(request, fields, model, root_seed, "participants" in settings)
        with located("population:"):
            population = flattened(fields.get("population", {}), draft.keys.phases)
            if "count" in population:
                count = checked_value(COUNT, population.pop("count"))
                fields["seeds"] = fields["seeds"] if seeds_set else count
    if settings:
        with located("--set:"):
            draft.override(settings, root_seed)
        population = {key: each for key, each in population.items() if key not in settings}
    with located(request.place):
        options = _options(fields, model, population)
        seeds = _take_seeds(fields, draft, options)
        given = draft.set_keys()
        draft.refuse_idle([key for key in given if key not in draft.params])
        inherited = {
            k: v for k, v in request.inherited.items() if not {k, draft.keys.whole(k)} & {*given}
        }
        defaults = {p.name: p.default for p in model.parameters if p.name not in given}
        draft.add("params", inherited, request.folder, root_seed)
        if options.paired and len(draft.axes) > 1 and {*draft.carried} - draft.participants.keys():
            note("Paired conditions all share their noise. Give a table of people as participants.")
        design = Design(
            parameters=list(model.parameters),
            params=defaults | draft.params,
            axes=draft.axes,
            seeds=seeds,
            participants=draft.participants,
            carried=draft.carried,
            phases=draft.keys.phases,
            documents=_read_documents(request, draft, settings),
        )
        return build_study(model, design, options)
