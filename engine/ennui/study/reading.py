"""Reading a study file into a `Study`. `read_study` has the steps."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ennui import limits
from ennui.arrays import Array
from ennui.declare.model import STUDY_KEYS, Model
from ennui.declare.output import STATUS
from ennui.declare.parameter import (
    Document,
    Parameter,
    checked_column,
    checked_value,
    is_count,
    kind_of_document,
    plain,
)
from ennui.errors import BadInput, located, note, suggestion
from ennui.models import BUNDLED, find_model
from ennui.study.design import Design
from ennui.study.file import StudyFile
from ennui.study.keys import Keys, flattened, read_phases
from ennui.study.pools import HOW_TO_POOL, POOL, in_pools, read_pool
from ennui.study.population import draw_population
from ennui.study.sections import (
    COUNT,
    SECTIONS,
    TABLES,
    check_condition_count,
    refuse_repeated_keys,
    refuse_unused_keys,
    with_section,
)
from ennui.study.settings import with_settings
from ennui.study.study import Study, with_model
from ennui.study.table import without_unnamed

ROOT_SEED = Parameter("root_seed", 0, ge=0)
_KEYS = (*STUDY_KEYS, *SECTIONS, "phase", "phases", "population", "carry", POOL)
_SET_WHOLE = (*STUDY_KEYS, "carry", POOL)
"""The keys of a study that a setting simply replaces."""
_SEED_COUNT = Parameter("seeds", 1, ge=1)
_SEED = Parameter("seeds", 0, ge=0)
_PAIRED = Parameter("paired", False)


def read_study(file: StudyFile, settings: Mapping[str, Any] | None = None) -> Study:
    """Check a study file, and make its study. `settings` override it, as --set does."""
    settings = settings or {}
    fields = _fields_under(settings, file)
    set_values = {key: value for key, value in settings.items() if key not in _SET_WHOLE}

    with located(file.location):
        model = model_of(file, settings)
        _refuse_unknown_keys(fields, model)
        root_seed = checked_value(ROOT_SEED, fields.get("root_seed", 0))
        carry = _read_names("carry", fields.get("carry", []))
        design = _read_sections(file, fields, model, root_seed, carry, "participants" in settings)
        keys = Keys(model, design.phases)
        population, people_count = _read_population(fields, keys, set_values)
        if people_count and "seeds" not in settings:
            fields["seeds"] = people_count

    if set_values:
        with located("--set:"):
            design = with_settings(design, set_values, keys, root_seed, carry)

    with located(file.location):
        paired = checked_value(_PAIRED, fields.get("paired", False))
        record = _read_outputs("record", fields.get("record", []), model.recordable, model)
        keep = _read_keep(fields.get("keep"), model)
        design = _with_seeds(design, fields, population, keys, root_seed)
        design = _with_defaults(design, file, keys)
        design = _with_documents(design, file, set_values, model)
        describes_conditions = set(design.carried) - design.participants.keys()
        if paired and len(design.axes) > 1 and describes_conditions:
            note("Paired conditions all share their noise. Give a table of people as participants.")
        study = Study(
            design=design,
            root_seed=root_seed,
            paired=paired,
            record=record,
            keep=keep,
            population=population,
            carry=carry,
        )
        return with_model(study, model)


def model_of(file: StudyFile, settings: Mapping[str, Any]) -> Model:
    """Find the model that a setting names, or else the one that the file does."""
    if "model" in settings:
        return find_model(settings["model"])
    if "model" not in file.fields:
        raise BadInput(f'names no model. Begin it with a line such as model = "{BUNDLED[0]}".')
    return find_model(file.fields["model"], file.folder)


def _fields_under(settings: Mapping[str, Any], file: StudyFile) -> dict[str, Any]:
    """Give the file's keys as settings leave them. A table that they replace is never read."""
    replaced = [table for table in TABLES if table in settings]
    if "participants" in settings:
        replaced += ["population", "seeds"]
    fields = {key: value for key, value in file.fields.items() if key not in replaced}
    return fields | {key: settings[key] for key in _SET_WHOLE if key in settings}


def _refuse_unknown_keys(fields: Mapping[str, Any], model: Model) -> None:
    for key in fields:
        if key not in _KEYS:
            is_parameter = any(parameter.name == key for parameter in model.parameters)
            hint = "Put it under [params]." if is_parameter else suggestion(key, _KEYS)
            raise BadInput(f'"{key}" is not a key of a study. {hint}')


def _read_names(key: str, given: Any) -> list[str]:
    """Read a key's list of names. One name may stand for a list of one."""
    names = [given] if isinstance(given, str) else plain(given)
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise BadInput(f"{key} must be a list of names, not {given!r}.")
    return names


def _read_outputs(key: str, given: Any, known: list[str], model: Model) -> list[str]:
    """Read `record` or `keep`, each of whose names must be a known one."""
    names = _read_names(key, given)
    for name in names:
        if name not in known:
            raise BadInput(f'{model.name} cannot {key} "{name}". {suggestion(name, known)}')
    return sorted(set(names))


def _read_keep(given: Any, model: Model) -> list[str] | None:
    if given is None:
        return None
    outputs = [output.name for output in model.all_outputs]
    known = ["outcomes", *outputs, *model.recordable, STATUS.name]
    return _read_outputs("keep", given, known, model)


def _stored_design(
    stored: Design, model: Model, carry: list[str], keeps_participants: bool
) -> Design:
    """Begin a design with the conditions, and perhaps the participants, of an earlier result."""
    keys = Keys(model, stored.phases)
    people: dict[str, Array] = {}
    if stored.participants and keeps_participants:
        people = without_unnamed(stored.participants, stored.carried, keys, carry)
    design = Design(
        parameters=list(model.parameters),
        axes=list(stored.axes),
        participants=people,
        carried=[name for name in stored.carried if name in people or name in stored.coordinates],
        phases=stored.phases,
    )
    for key in design.set_keys:
        keys.find(key)  # the model may be another one now
    return design


def _read_sections(
    file: StudyFile,
    fields: Mapping[str, Any],
    model: Model,
    root_seed: int,
    carry: list[str],
    has_new_participants: bool,
) -> Design:
    """Read the phases, and then each section that gives values, in the file's order."""
    if file.stored:
        keeps_participants = not (has_new_participants or fields.get("population"))
        design = _stored_design(file.stored, model, carry, keeps_participants)
    else:
        design = Design(parameters=list(model.parameters))
    phases = fields.get("phase", fields.get("phases"))
    if phases is not None:
        names, values = read_phases(phases, model)
        design = dataclasses.replace(design, phases=names)
        design = with_section(design, "params", values, Keys(model, names))
    keys = Keys(model, design.phases)
    for section, given in fields.items():
        if section in SECTIONS:
            with located(_location_of(section, file)):
                design = with_section(design, section, given, keys, file.folder, root_seed, carry)
    refuse_repeated_keys(design)
    return design


def _location_of(section: str, file: StudyFile) -> str:
    """Name a section for a message as its author wrote it: in TOML, or as a keyword in Python."""
    if file.location and section not in TABLES:
        return f"[{section}]"
    return "" if section == "params" else f"{section}:"


def _read_population(
    fields: Mapping[str, Any], keys: Keys, set_values: Mapping[str, Any]
) -> tuple[dict[str, Any], int | None]:
    """Read the distributions that no setting replaces, and how many people to draw, if it says."""
    with located("population:"):
        given = flattened(fields.get("population", {}), keys.phases)
        count = checked_value(COUNT, given.pop("count")) if "count" in given else None
    return {key: each for key, each in given.items() if key not in set_values}, count


def _read_seeds(given: Any) -> range | Array:
    """Read a number of seeds, or a list of them. Consecutive ones are given as a range."""
    if isinstance(given, range) and given.step == 1 and given:
        checked_column(_SEED, [given[0], given[-1]])
        return given
    if not isinstance(given, list | tuple | range | np.ndarray):
        return range(checked_value(_SEED_COUNT, given))
    if isinstance(given, np.ndarray) and given.size:
        counted = np.arange(given.size)
        if np.array_equal(given, counted):  # as a result has them: there may be more than a list's
            return range(given.size)
    seeds = checked_column(_SEED, given)
    if (np.diff(seeds) == 1).all():
        return range(seeds[0], seeds[-1] + 1)
    unique, counts = np.unique(seeds, return_counts=True)
    if counts.max() > 1:
        raise BadInput(f"seeds lists {unique[counts.argmax()]} more than once.")
    return seeds


def _check_row_count(conditions: int, seeds: int, pool: int | None) -> None:
    """Refuse a study whose result would have too many rows."""
    rows = conditions * math.ceil(seeds / (pool or 1))
    if rows <= limits.ROWS:
        return
    limit = f"past the limit of {limits.ROWS:,}"
    if pool:
        raise BadInput(f"has {rows:,} pools, {limit}. Raise `pool`.")
    raise BadInput(f"has {rows:,} runs, {limit}. To run more, {HOW_TO_POOL}.")


def _with_seeds(
    design: Design,
    fields: Mapping[str, Any],
    population: Mapping[str, Any],
    keys: Keys,
    root_seed: int,
) -> Design:
    """Give a design its seeds. Each participant, listed or drawn, takes the place of one."""
    pool = read_pool(fields.get(POOL))
    if population and design.participants:
        raise BadInput("has both participants and a population. Keep one.")
    if pool and (population or design.participants):
        who = "a population" if population else "participants"
        raise BadInput(f"has {who}, and each person is a single run, which pool does not keep.")
    listed = len(next(iter(design.participants.values()), ()))
    seeds = _read_seeds(fields.get("seeds", listed or 1))
    if listed and len(seeds) != listed:
        raise BadInput(f"its {listed:,} participants take the place of seeds. Leave seeds out.")
    runs = design.condition_count * len(seeds)
    check_condition_count(runs if listed or population else design.condition_count)
    _check_row_count(design.condition_count, len(seeds), pool)
    if pool:
        if not isinstance(seeds, range):
            raise BadInput("pool needs consecutive seeds in rising order. Give their number.")
        return in_pools(design, seeds, pool)

    if isinstance(seeds, range):
        seeds = np.arange(seeds.start, seeds.stop)
    design = dataclasses.replace(design, seeds=seeds)
    if population:
        with located("population:"):
            people = draw_population(population, keys, seeds, root_seed)
        design = dataclasses.replace(design, participants=people)
        refuse_repeated_keys(design)
    return design


def _with_defaults(design: Design, file: StudyFile, keys: Keys) -> Design:
    """Give each parameter that nothing sets the value that a fit held fixed, or its default."""
    given = design.set_keys
    refuse_unused_keys(design, [key for key in given if key not in design.params], keys)
    if inherited := {k: v for k, v in file.inherited.items() if not keys.is_set_by(k, given)}:
        for key, value in inherited.items():
            if value is None:
                raise BadInput(
                    f"in the fit, {key} came from a column of the data. Give it a value."
                )
        design = with_section(design, "params", inherited, keys)
    defaults = {p.name: p.default for p in design.parameters if p.name not in given}
    return dataclasses.replace(design, params=defaults | design.params)


def _documents_within(given: Any) -> Iterator[Document]:
    """Yield the documents that came with their text, however deep they were given."""
    if isinstance(given, Document):
        yield given
    elif hasattr(given, "keys"):
        for key in given.keys():  # noqa: SIM118 (a DataFrame, perhaps)
            yield from _documents_within(given[key])
    elif isinstance(given, list | tuple) or getattr(given, "dtype", None) == np.dtype(object):
        for item in given:
            yield from _documents_within(item)


def _check_made_in_python(name: str, parameter: Parameter, embedded: Mapping[str, str]) -> None:
    """Refuse a document from Python that is for another parameter, or that has lost its text."""
    kind = kind_of_document(name)
    if name in embedded and kind != parameter.name:
        raise BadInput(f"cannot take what ennui.{kind} made.")
    if name not in embedded and kind == parameter.name:
        raise BadInput(
            f'"{name}" is only the name of what ennui.{kind} made. Give that itself, and several '
            "in a list: an array of text keeps only their names."
        )


def _with_documents(
    design: Design, file: StudyFile, set_values: Mapping[str, Any], model: Model
) -> Design:
    """Read the text of every maze, world or other document that the design names.

    A name that a setting gave is relative to the current folder. One that the file gave is
    relative to the file or, if that is a result, stands for the text that it holds.
    """
    if not model.readers:
        return design

    @functools.cache
    def embedded() -> dict[str, str]:
        return {each: each.text for each in _documents_within([file.fields, set_values])}

    names_by_key = {key: [value] for key, value in design.params.items()} | design.participants
    for axis in design.axes:
        names_by_key |= axis.columns
    documents = {}
    for parameter in (each for each in model.parameters if each.name in model.readers):
        read = model.readers[parameter.name]
        texts = {}
        if parameter.is_document:
            texts[parameter.default] = read(parameter.default, Path())
        for key, names in names_by_key.items():
            if key.rpartition(".")[2] != parameter.name:
                continue
            section = design.set_keys.get(key)
            is_set = key in set_values or (section in TABLES and section in set_values)
            folder = Path() if is_set else file.folder
            stored = {}
            if file.stored and not is_set:
                stored = file.stored.documents.get(parameter.name, {})
            for name in dict.fromkeys(names):
                if name in texts or (parameter.or_document and is_count(name)):
                    continue
                with located(key):
                    if name not in stored:
                        _check_made_in_python(name, parameter, embedded())
                    text = embedded().get(name) or stored.get(name) or read(name, folder)
                texts[str(name)] = text
        if texts:
            documents[parameter.name] = texts
    return dataclasses.replace(design, documents=documents)
