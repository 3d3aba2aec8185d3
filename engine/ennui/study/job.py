"""A study bound to its model: the shape and the cost of each condition."""

import dataclasses
from typing import Any

import numpy as np

from ennui import limits
from ennui.errors import BadInput
from ennui.models.declaration import Array, Model, Output
from ennui.study.conditions import Conditions, refuse_where, resolve_conditions
from ennui.study.definition import Study, output_bytes, plain
from ennui.study.identity import Identity
from ennui.study.values import checked_value


def _find_shapes(model: Model, conditions: Conditions) -> tuple[list[dict[str, Any]], Array]:
    names = [*(p.name for p in model.shape_parameters), *model.list_dimensions]
    group, firsts = np.zeros(1, np.int64), np.zeros(1, np.int64)
    for name in (name for name in names if len(conditions.columns[name]) > 1):
        values, codes = np.unique(conditions.columns[name], return_inverse=True)
        _, firsts, group = np.unique(
            group * len(values) + codes, return_index=True, return_inverse=True
        )
    table = {name: plain(conditions.at(name, firsts)) for name in names}
    for name in table.keys() & conditions.texts.keys():
        table[name] = [conditions.texts[name][position] for position in table[name]]
    return [{name: table[name][index] for name in names} for index in range(len(firsts))], group


class Job:
    def __init__(self, model: Model, study: Study) -> None:
        self.model = model
        if model.source:
            for parameter in model.parameters:
                checked_value(parameter, parameter.default)
        conditions = resolve_conditions(study)
        for faulty, reason in model.check(conditions.columns):
            refuse_where(study, np.atleast_1d(faulty), reason)
        self.shapes, group = _find_shapes(model, conditions)
        self.shape_of = np.broadcast_to(group, study.condition_count)
        sizes = [model.sizes(shape) for shape in self.shapes]
        for name in (name for each in sizes for name, size in each.items() if size < 0):
            raise BadInput(f"the dimension {name} would have a negative length.")
        longest = {name: max(each[name] for each in sizes) for name in sizes[0]}
        used = {dim for output in study.outputs for dim in output.dims}
        self.study = dataclasses.replace(study, sizes={n: longest[n] for n in longest if n in used})

        recorded = {output.record for output in study.outputs}
        self.computed: list[Output] = [
            o
            for o in model.outputs
            if not o.is_event and (o.record is None or o.record in recorded)
        ]
        self.bytes_per_run = output_bytes(self.computed, longest)
        self.memory = max(map(model.memory, self.shapes)) + self.bytes_per_run
        _check_size("output", self.bytes_per_run, limits.RUN_OUTPUT, longest)
        _check_size("memory", self.memory, limits.RUN_MEMORY, longest)

        lengths = {name: np.array([each[name] for each in sizes])[group] for name in longest}
        own_bytes = np.array([output_bytes(self.computed, each) for each in sizes])[group]
        work = model.work(conditions.columns | lengths) if model.work else own_bytes
        self.work = np.broadcast_to(np.maximum(work, 1.0), study.condition_count)
        self.identity = Identity(self.study, conditions)


def _check_size(what: str, size: float, limit: int, sizes: dict[str, int]) -> None:
    if size > limit:
        lengths = ", ".join(f"{name} {length:,}" for name, length in sizes.items())
        raise BadInput(
            f"one run's {what} would take {limits.in_bytes(size)}, past the limit of "
            f"{limits.in_bytes(limit)}. Make it smaller (its lengths are {lengths})."
        )
