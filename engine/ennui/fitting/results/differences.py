"""What differs between two fits, from their descriptions, for a message to the user."""

import json
from collections.abc import Mapping
from typing import Any


def _changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, str]:
    """Find each key whose value differs, with a clause that gives both values."""
    changes = {}
    for key in {**old, **new}:
        if old.get(key) != new.get(key):
            was = json.dumps(old[key]) if key in old else "not given"
            now = json.dumps(new[key]) if key in new else "not given"
            changes[key] = f"{key} is {was} there, and {now} here"
    return changes


def _candidate_difference(old: Mapping[str, Any], new: Mapping[str, Any]) -> str | None:
    if old["model"] != new["model"]:
        return f"the model is {old['model']} there, and {new['model']} here"
    if old["revision"] != new["revision"]:
        return f"the revision of {old['model']} has changed"
    if values := _changes(old["params"] | old["free"], new["params"] | new["free"]):
        return "; ".join(values.values())
    if documents := _changes(old["documents"], new["documents"]):
        return f"it has another {' and '.join(documents)}"
    if old["columns"] != new["columns"]:
        return "other parameters come from columns"
    if old["terms"] != new["terms"]:
        return "the hierarchy, its effects, their priors or their columns differ"
    if json.dumps([old["params"], old["free"]]) != json.dumps([new["params"], new["free"]]):
        return "the parameters stand in another order"
    return None


def fit_difference(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    """Say what differs between two fits. The data come last, since the options shape them too."""
    before = old["candidates"]
    after = new["candidates"]
    if list(before) != list(after):
        return f"its candidates are {', '.join(before)}, and these are {', '.join(after)}"
    for name in before:
        if reason := _candidate_difference(before[name], after[name]):
            return f"in the candidate {name}, {reason}"
    changes = _changes(old, new)
    has_other_data = changes.pop("data", None)
    if "purpose" in changes:
        return f"it is a {old['purpose']}, and this is a {new['purpose']}"
    if changes:
        return "; ".join(changes.values())
    if has_other_data:
        return "it was fitted to other data, or to the same under other [columns] or missed"
    return "an earlier release of Ennui fitted it"
