"""Whether one study contains another, so that it can extend its result; and what differs if not."""

import dataclasses
import json
from typing import Any

import numpy as np

from ennui.arrays import Array
from ennui.declare.parameter import Columns, plain
from ennui.study.design import Axis, Design, at_points
from ennui.study.study import Study, with_model

_TWELVE_DIGITS = 1e-11


def difference(old: Study, new: Study) -> str | None:
    """Say why `new` does not contain `old`. None means that it does."""
    for what in old.basis | new.basis:
        was = old.basis.get(what, False)
        now = new.basis.get(what, False)
        if was != now and isinstance(was, list):
            return f"{what} differ in {', '.join(sorted(set(was) ^ set(now)))}"
        if was != now:
            return f"{what} is {json.dumps(was)} there, and {json.dumps(now)} here"
    if lost_seeds := _count_lost_seeds(old, new):
        return f"this study lacks {lost_seeds:,} of its {old.design.seed_count:,} seeds"
    is_lost = new.find_points(old.ids) < 0
    if is_lost.any():
        return _why_point_is_lost(old.design, new.design, int(is_lost.argmax()))
    return None


def _count_lost_seeds(old: Study, new: Study) -> int:
    """Count the seeds that `old` has and `new` lacks. Both have pools, or neither has."""
    if not old.design.pool:
        return int(np.count_nonzero(new.find_seeds(old.design.seeds) < 0))
    before = old.design.seed_range
    after = new.design.seed_range
    in_both = range(max(before.start, after.start), min(before.stop, after.stop))
    return len(before) - len(in_both)


def _readable(design: Design, values: Columns, name: str, points: Any) -> list[Any]:
    """Give a parameter's values at some points, with text as text."""
    return [design.decoded(name, entry) for entry in plain(at_points(values[name], points))]


def _why_point_is_lost(old: Design, new: Design, point: int) -> str:
    """Name a value of the old point that the new design has nowhere, or else the point itself."""
    for phase, before, after in zip(old.phases or [""], old.values, new.values, strict=True):
        for name in (p.name for p in old.parameters if p.name in after):
            (was,) = _readable(old, before, name, [point])
            now = _readable(new, after, name, np.arange(len(after[name])))
            if was in now:
                continue
            key = f"{phase}.{name}" if phase else name
            if name in old.documents or name in new.documents:
                other = "another" if old.parameter(name).is_document else "other"
                return f"it has {other} {key}"
            shown = json.dumps(now[0]) if all(each == now[0] for each in now) else "other values"
            return f"it has {key} = {json.dumps(was)}, and this study has {shown}"
    reason = f"this study lacks its {old.describe(point)}"
    if old.participants:
        reason += " (new participants go after the stored ones)"
    return reason


def _all_numbers(design: Design, key: str) -> Array:
    """Collect the numbers that a key takes anywhere in a design, those within lists too."""
    column = (design.coordinates | design.participants).get(key)
    if column is None:
        return np.ravel(design.params[key])
    if column.dtype == object:
        return np.hstack([json.loads(text) for text in set(column)])
    return column


def _snapped(values: Any, stored: Array) -> Array:
    """Replace each value by the nearest stored one, if the two agree to 12 digits."""
    given = np.asarray(values, float)
    known = np.unique(stored)
    above = known.searchsorted(given).clip(max=len(known) - 1)
    higher = known[above]
    lower = known[(above - 1).clip(min=0)]
    nearest = np.where(abs(higher - given) <= abs(lower - given), higher, lower)
    return np.where(abs(nearest - given) <= _TWELVE_DIGITS * abs(nearest), nearest, given)


def aligned_with(new: Study, old: Study) -> Study:
    """Give `new` the values of `old` where they agree to 12 digits, as after a trip through R."""
    design = new.design
    stored = {
        key: _all_numbers(old.design, key)
        for key in design.set_keys
        if key in old.design.set_keys and design.parameter(key).kind is float
    }

    def aligned(columns: dict[str, Array]) -> dict[str, Array]:
        columns = dict(columns)
        for key in columns.keys() & stored.keys():
            if columns[key].dtype == object:  # lists, as JSON
                lists = [_snapped(json.loads(text), stored[key]) for text in columns[key]]
                columns[key] = np.array([json.dumps(each.tolist()) for each in lists], object)
            else:
                columns[key] = _snapped(columns[key], stored[key])
        return columns

    params = dict(design.params)
    for key in params.keys() & stored.keys():
        params[key] = _snapped(params[key], stored[key]).tolist()
    design = dataclasses.replace(
        design,
        params=params,
        axes=[Axis(axis.kind, aligned(axis.columns)) for axis in design.axes],
        participants=aligned(design.participants),
    )
    return with_model(dataclasses.replace(new, design=design), new.model)
