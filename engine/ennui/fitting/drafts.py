"""What a fit file says of each candidate, before the data are read."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ennui.declare.model import Model
from ennui.declare.parameter import Parameter, checked_value, plain
from ennui.errors import BadInput, located, suggestion
from ennui.fitting.effects.design import Effects, read_effects
from ennui.fitting.likelihood import (
    continuous_parameter,
    has_key,
    likelihood_of,
)
from ennui.models import find_model
from ennui.study.file import StudyFile
from ennui.study.keys import Keys
from ennui.study.sections import Range, read_range

_PRIOR_SD = Parameter("the SD", 1.0, gt=0)


class Draft(NamedTuple):
    """What a fit file says of one candidate."""

    name: str
    location: str  # the words that begin a message about it
    model: Model
    fixed: dict[str, Any]
    ranges: dict[str, Range]
    effects: Effects
    priors: dict[str, float]  # SDs by term. A shared one may be of another candidate's term
    own_keys: list[str]  # those of its own table, which override the shared ones and [columns]


def _table(fields: Mapping[str, Any], key: str) -> dict[str, Any]:
    given = fields.get(key, {})
    if not isinstance(given, Mapping):
        raise BadInput(f"{key} must be a table, such as the section [{key}].")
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


def _fixed_and_ranges(
    model: Model, given: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Range]]:
    fixed = {}
    ranges = {}
    for key, value in given.items():
        if not isinstance(value, Mapping):
            Keys(model, []).find(key)  # which refuses an unknown one
            fixed[key] = plain(value)
            continue
        ranges[key] = read_range(continuous_parameter(model, key), value, ("from", "to"))
        if ranges[key].start >= ranges[key].end:
            raise BadInput(f'{key}: "from" must be less than "to". To fix it, give one number.')
    return fixed, ranges


def _refuse_effects_on_fixed(effects: Mapping[str, Any], free: Sequence[str]) -> None:
    for key in effects:
        if key not in free:
            raise BadInput(f'[effects] "{key}" is not a free parameter. {suggestion(key, free)}')


def _read_priors(fields: Mapping[str, Any]) -> dict[str, float]:
    priors = {}
    for term, sd in _table(fields, "priors").items():
        with located(f'[priors] "{term}":'):
            priors[term] = checked_value(_PRIOR_SD, sd)
    return priors


def read_drafts(file: StudyFile) -> list[Draft]:
    """Read each [candidate.NAME]. With none, the file's model is the only candidate."""
    fields = file.fields
    shared_model = find_model(fields["model"], file.folder) if "model" in fields else None
    shared = _read_shared_values(fields)
    shared_effects = fields.get("effects", {})
    shared_priors = _read_priors(fields)
    tables = _table(fields, "candidate")
    drafts = []
    for name in tables or [shared_model.name if shared_model else "model"]:
        location = f"[candidate.{name}]" if tables else ""
        with located(location):
            own = _table(tables, name)
            model = find_model(own.pop("model"), file.folder) if "model" in own else shared_model
            if model is None:
                raise BadInput('names no model. Begin it with a line such as model = "bandit".')
            likelihood_of(model)
            of_hierarchy: dict[str, Any] = {
                key: own.pop(key)
                for key in ("effects", "priors")
                if key in own and not has_key(model, key)
            }
            keys = Keys(model, [])
            # Its own lines come first. Another model takes those of the shared ones that it has.
            given = {
                key: value
                for key, value in shared.items()
                if keys.whole(key) not in own and (model is shared_model or has_key(model, key))
            }
            fixed, ranges = _fixed_and_ranges(model, given | own)
            own_effects = read_effects(of_hierarchy.get("effects", {}), ranges)
            _refuse_effects_on_fixed(own_effects, list(ranges))
            priors = shared_priors | _read_priors(of_hierarchy)
        effects = read_effects(shared_effects, ranges) | own_effects
        effects = {key: items for key, items in effects.items() if key in ranges}
        drafts.append(Draft(str(name), location, model, fixed, ranges, effects, priors, list(own)))
    for key in shared:
        if not any(has_key(draft.model, key) for draft in drafts):
            Keys(drafts[0].model, []).find(key)  # which refuses it
    all_free = [key for draft in drafts for key in draft.ranges]
    _refuse_effects_on_fixed(read_effects(shared_effects, all_free), all_free)
    return drafts
