"""Whether one study contains another and, if not, what differs."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from ennui.arrays import Array
from ennui.declare.parameter import plain
from ennui.study.conditions import Values
from ennui.study.design import Axis, Design
from ennui.study.study import Study, build_study

_TWELVE_DIGITS = 1e-11


def basis(study: Study) -> dict[str, Any]:
    """What two studies must share for the runs of one to serve in the other."""
    return {
        "the model": study.model,
        "the model's revision": study.revision,
        "root_seed": study.options.root_seed,
        "paired": study.options.paired,
        "the number of phases": len(study.design.phases),
        "having participants": bool(study.design.participants),
        "the stored outputs (record, keep)": sorted(output.name for output in study.outputs),
    }


def _shown(values: Values, name: str, cells: Any) -> list[Any]:
    found = plain(values.at(name, cells))
    return [values.texts[name][each] for each in found] if name in values.texts else list(found)


def _missing_cell(old: Study, new: Study, cell: int) -> str:
    for phase, before, after in zip(old.design.phases or [""], old.values, new.values, strict=True):
        for name in (p.name for p in old.design.parameters if p.name in after.columns):
            (was,) = _shown(before, name, [cell])
            now = _shown(after, name, np.arange(len(after.columns[name])))
            key = f"{phase}.{name}".lstrip(".")
            if was not in now and name in old.design.documents:
                return f"it has another {key}"
            if was not in now:
                shown = json.dumps(now[0]) if all(x == now[0] for x in now) else "other values"
                return f"it has {key} = {json.dumps(was)}, and this study has {shown}"
    order = " (new participants go after the stored ones)" * bool(old.design.participants)
    return f"this study lacks its {old.design.describe(cell)}{order}"


def _changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, str]:
    """Each key whose value differs, with a clause that gives both."""

    def shown(values: Mapping[str, Any], key: str) -> str:
        return json.dumps(values[key]) if key in values else "not given"

    changed = (key for key in {**old, **new} if old.get(key) != new.get(key))
    return {key: f"{key} is {shown(old, key)} there, and {shown(new, key)} here" for key in changed}


def _candidate_difference(old: Mapping[str, Any], new: Mapping[str, Any]) -> str | None:
    if old["model"] != new["model"]:
        return f"the model is {old['model']} there, and {new['model']} here"
    if old["revision"] != new["revision"]:
        return f"the revision of {old['model']} has changed"
    if values := _changes(old["params"] | old["free"], new["params"] | new["free"]):
        return "; ".join(values.values())
    if documents := _changes(old["documents"], new["documents"]):
        return f"it has another {' and '.join(documents)}"
    if json.dumps(old) != json.dumps(new):
        return "the parameters stand in another order"
    return None


def _fit_difference(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    """What differs between two fits. The data come last, since the options shape them too."""
    before, after = old["candidates"], new["candidates"]
    if list(before) != list(after):
        return f"its candidates are {', '.join(before)}, and these are {', '.join(after)}"
    for name in before:
        if reason := _candidate_difference(before[name], after[name]):
            return f"in the candidate {name}, {reason}"
    options = _changes(old, new)
    other_data = options.pop("data", None)
    if "purpose" in options:
        return f"it is a {old['purpose']}, and this is a {new['purpose']}"
    if options:
        return "; ".join(options.values())
    if other_data:
        return "it was fitted to other data, or to the same under other [columns] or missed"
    return "an earlier release of Ennui fitted it"


def difference(old: Study, new: Study) -> str | None:
    """Why `new` does not contain `old`, or None if it does."""
    if old.options.fit and new.options.fit and old.revision != new.revision:
        return _fit_difference(old.options.fit, new.options.fit)
    for (what, was), now in zip(basis(old).items(), basis(new).values(), strict=True):
        if isinstance(was, list) and was != now:
            return f"{what} differ in {', '.join(sorted(set(was) ^ set(now)))}"
        if was != now:
            return f"{what} is {json.dumps(was)} there, and {json.dumps(now)} here"
    lost = new.find_seeds(old.design.seeds) < 0
    if lost.any():
        return f"this study lacks {lost.sum():,} of its {len(lost):,} seeds"
    lost = new.find_cells(old.ids) < 0
    return _missing_cell(old, new, int(lost.argmax())) if lost.any() else None


def _numbers(design: Design, key: str) -> Array:
    column = (design.coordinates | design.participants).get(key)
    if column is not None and column.dtype == object:
        return np.hstack([json.loads(text) for text in set(column)])
    return np.ravel(design.params[key] if column is None else column)


def _nearest(values: Any, stored: Array) -> Any:
    """Each value that is not stored gives way to a stored one that it agrees with."""
    given, known = np.asarray(values, float), np.unique(stored)
    above = known.searchsorted(given).clip(max=len(known) - 1)
    higher, lower = known[above], known[(above - 1).clip(min=0)]
    near = np.where(abs(higher - given) <= abs(lower - given), higher, lower)
    return np.where(abs(near - given) <= _TWELVE_DIGITS * abs(near), near, given)


def aligned_with(new: Study, old: Study) -> Study:
    """`new`, with the values of `old` where they agree to 12 digits, as after a trip through R."""
    design = new.design
    shared = (key for key in design.keys if key in old.design.keys)
    stored = {
        key: _numbers(old.design, key) for key in shared if design.parameter(key).kind is float
    }

    def column(key: str, values: Array) -> Array:
        if key not in stored:
            return values
        if values.dtype != object:
            return np.asarray(_nearest(values, stored[key]))
        lists = (_nearest(json.loads(text), stored[key]).tolist() for text in values)
        return np.array([json.dumps(each) for each in lists], object)

    params = {
        k: _nearest(design.params[k], stored[k]).tolist() for k in stored if k in design.params
    }
    changed = dataclasses.replace(
        design,
        params=design.params | params,
        axes=[Axis(a.kind, {k: column(k, c) for k, c in a.columns.items()}) for a in design.axes],
        participants={key: column(key, c) for key, c in design.participants.items()},
    )
    return build_study(new.load.model, changed, new.options, new.data)
