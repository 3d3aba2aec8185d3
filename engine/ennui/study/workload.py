"""What it takes to compute a design with a model: the shape and the cost of each cell."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from ennui import limits
from ennui.arrays import Array
from ennui.declare.model import Model, arguments_of
from ennui.declare.output import Output, output_bytes
from ennui.declare.parameter import plain
from ennui.errors import BadInput
from ennui.study.conditions import Values
from ennui.study.design import Design


@dataclass(frozen=True)
class Workload:
    model: Model
    shapes: list[dict[str, Any]]
    sizes: list[dict[str, int]]  # of each shape
    shape_of: Array  # these two have an entry a cell
    work: Array
    longest: dict[str, int]
    computed: list[Output]  # what the kernel must be given room for
    bytes_per_run: int
    memory: float


def _check(model: Model, design: Design, phases: list[Values]) -> None:
    for name, values in zip(design.phases or [""], phases, strict=True):
        for faulty, reason in model.check(values.columns):
            design.refuse_where(np.atleast_1d(faulty), f'in phase "{name}", ' * bool(name) + reason)
    for faulty, reason in model.check_phases([values.columns for values in phases]):
        design.refuse_where(np.atleast_1d(faulty), reason)
    if design.phases:
        length = functools.reduce(
            np.add, (each.columns[str(model.phase_length)] for each in phases)
        )
        design.refuse_where(length == 0, f"every phase has 0 {model.phase_length}.")


def _find_shapes(model: Model, phases: list[Values]) -> tuple[list[dict[str, Any]], Array]:
    names = [*(p.name for p in model.shape_parameters), *model.list_dimensions]
    group = firsts = np.zeros(1, np.int64)
    for column in (values.columns[name] for values in phases for name in names):
        if len(column) > 1:
            levels, codes = np.unique(column, return_inverse=True)
            combined = group * len(levels) + codes
            _, firsts, group = np.unique(combined, return_index=True, return_inverse=True)

    def shape(values: Values, cell: int) -> dict[str, Any]:
        found = {name: plain(values.at(name, cell)) for name in names}
        return found | {
            name: values.texts[name][found[name]] for name in names if name in values.texts
        }

    shapes = []
    for cell in firsts.tolist():
        each = [shape(values, cell) for values in phases]
        shapes.append(dict(each[0]))
        if length := model.phase_length:
            shapes[-1] |= {length: sum(phase[length] for phase in each), "phases": each}
    return shapes, group


def _check_size(what: str, size: float, limit: int, sizes: dict[str, int]) -> None:
    if size > limit:
        lengths = ", ".join(f"{name} {length:,}" for name, length in sizes.items())
        raise BadInput(
            f"one run's {what} would take {limits.in_bytes(size)}, past the limit of "
            f"{limits.in_bytes(limit)}. Make it smaller (its lengths are {lengths})."
        )


def workload_of(
    model: Model, design: Design, phases: list[Values], stored: list[Output]
) -> Workload:
    _check(model, design, phases)
    shapes, group = _find_shapes(model, phases)
    sizes = [model.sizes(shape) for shape in shapes]
    if negative := [name for each in sizes for name, size in each.items() if size < 0]:
        raise BadInput(f"the dimension {negative[0]} would have a negative length.")
    longest = {name: max(each[name] for each in sizes) for name in sizes[0]}

    recorded = {None, *(output.record for output in stored)}
    computed = [o for o in model.all_outputs if not o.is_event and o.record in recorded]
    if not design.phases:  # an outcome by phase then has no rows, unless the kernel names it
        named = arguments_of(model.kernel)[0]
        computed = [o for o in computed if o in model.outputs or o.name in named]
    size = output_bytes(computed, longest)
    memory = max(map(model.memory, shapes)) + size
    _check_size("output", size, limits.RUN_OUTPUT, longest)
    _check_size("memory", memory, limits.RUN_MEMORY, longest)

    if design.run_count == 1:
        work = np.ones(1)
    elif model.work:
        lengths = {name: np.array([each[name] for each in sizes])[group] for name in longest}
        work = functools.reduce(np.add, (model.work(each.columns | lengths) for each in phases))
    else:
        work = np.array([output_bytes(computed, each) for each in sizes])[group]
    shape_of, work = (np.broadcast_to(x, design.cell_count) for x in (group, np.maximum(work, 1.0)))
    return Workload(model, shapes, sizes, shape_of, work, longest, computed, size, memory)
