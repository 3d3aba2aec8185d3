"""A batch: some runs, with all that a worker anywhere needs to compute them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ennui.arrays import Array
from ennui.declare.model import Model
from ennui.declare.output import Output
from ennui.study.design import at_points
from ennui.study.study import Study


@dataclass(frozen=True)
class Call:
    """The runs of a batch that have one shape."""

    rows: Array
    cells: Array
    sizes: dict[str, int]
    by_run: dict[str, Any]  # the kernel's arguments that have a row a run
    shared: dict[str, Any]


@dataclass(frozen=True)
class Batch:
    ids: Array
    seeds: Array
    calls: list[Call]
    stored: list[Output]
    computed: list[Output]
    audited: bool = False  # one run is computed twice, to see that it can be repeated


def _records(model: Model, phases: list[dict[str, Array]], cells: Array) -> Array:
    """A row a run, and a column a phase."""
    fields = [name for name in (model.run_record.names or ())[2:] if name != model.mark]
    mark = [0] if model.mark else []
    firsts = [((0, 0), 0, *(v[name][0] for name in fields), *mark) for v in phases]
    # As bytes, since NumPy copies records a field at a time.
    row = np.array(firsts, model.run_record).view(np.uint8)
    records = np.tile(row, (len(cells), 1)).view(model.run_record)
    for phase, values in enumerate(phases):
        for name in (name for name in fields if len(values[name]) > 1):
            records[name][:, phase] = values[name][cells]
    return records


def make_call(study: Study, rows: Array, numbers: Array) -> Call:
    design, model = study.design, study.model
    cells, positions = numbers // design.runs_per_point, numbers % len(design.seeds)
    shape, records = (
        study.shapes[study.shape_of_point[cells[0]]],
        _records(model, study.design.values, cells),
    )
    records["stream_key"] = study.stream_keys[cells, None]
    records["seed"] = design.seeds[positions, None]
    by_run: dict[str, Any] = {"phases": records, "runs": np.ascontiguousarray(records[:, 0])}
    shared: dict[str, Any] = {"stored": frozenset(output.name for output in study.outputs)}
    for p in model.parameters:
        if p.along:
            each = [
                at_points(values[p.name], cells)[:, : shape[p.along]]
                for values in study.design.values
            ]
            by_run[p.name] = np.stack(each, 1) if model.phases_along else each[0].copy()
        elif p.is_document:
            shared[p.name] = (
                [x[p.name] for x in shape["phases"]] if model.phases_along else shape[p.name]
            )
    if study.cases:
        by_run["data"] = [study.cases[position] for position in positions]
    return Call(rows, cells, study.shape_sizes[study.shape_of_point[cells[0]]], by_run, shared)


def make_batch(study: Study, numbers: Array, audited: bool = False) -> Batch:
    rows = [np.arange(len(numbers))]
    if len(study.shapes) > 1:
        groups = study.shape_of_point[numbers // study.design.runs_per_point]
        order = groups.argsort(kind="stable")
        rows = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    calls = [make_call(study, each, numbers[each]) for each in rows]
    return Batch(*study.name_runs(numbers), calls, study.outputs, study.computed_outputs, audited)
