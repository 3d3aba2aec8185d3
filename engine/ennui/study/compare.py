"""Whether one study contains another and, if not, what differs."""

import json
from typing import Any

import numpy as np

from ennui.study.definition import Study, plain
from ennui.study.identity import Identity


def basis(study: Study) -> dict[str, Any]:
    """What two studies must share for the runs of one to serve in the other."""
    return {
        "the model": study.model,
        "the model's revision": study.revision,
        "root_seed": study.root_seed,
        "paired": study.paired,
        "the stored outputs (record, keep)": sorted(output.name for output in study.outputs),
    }


def _values(identity: Identity, name: str, conditions: Any) -> list[Any]:
    texts = identity.conditions.texts.get(name)
    values = plain(identity.conditions.at(name, conditions))
    return [texts[value] for value in values] if texts else list(values)


def _missing_condition(old: Identity, new: Identity, condition: int) -> str:
    for name in (p.name for p in old.study.parameters if p.name in new.conditions.columns):
        (was,) = _values(old, name, [condition])
        now = _values(new, name, np.arange(len(new.conditions.columns[name])))
        if was not in now:
            if name in old.study.documents:
                return f"it has another {name}"
            shown = json.dumps(now[0]) if all(x == now[0] for x in now) else "other values"
            return f"it has {name} = {json.dumps(was)}, and this study has {shown}"
    return f"this study lacks its {old.study.describe(condition)}"


def difference(old: Identity, new: Identity) -> str | None:
    """Why `new` does not contain `old`, or None if it does."""
    for (what, was), now in zip(basis(old.study).items(), basis(new.study).values(), strict=True):
        if isinstance(was, list) and was != now:
            return f"{what} differ in {', '.join(sorted(set(was) ^ set(now)))}"
        if was != now:
            return f"{what} is {json.dumps(was)} there, and {json.dumps(now)} here"
    lost = new.find_conditions(old.ids) < 0
    if lost.any():
        return _missing_condition(old, new, int(lost.argmax()))
    lost = new.find_seeds(old.study.seeds) < 0
    if lost.any():
        return f"this study lacks {lost.sum():,} of its {len(lost):,} seeds"
    return None


def identical(old: Study, new: Study) -> bool:
    """Whether the two would make the same file, labels and order included."""
    return (
        old.to_json() == new.to_json()
        and np.array_equal(old.seeds, new.seeds)
        and all(np.array_equal(old.coordinates[name], c) for name, c in new.coordinates.items())
    )
