"""A study's runs as batches, which any worker can compute."""

import functools
from collections.abc import Callable

import numpy as np

from ennui import limits
from ennui.arrays import Array
from ennui.declare.parameter import Parameter, checked_value
from ennui.dispatch.backlog import Tasks
from ennui.dispatch.batch import Step
from ennui.dispatch.progress import Progress
from ennui.dispatch.workers import default_worker_count
from ennui.errors import BadInput
from ennui.running.call import Call, compute_call, documents_of, kernel_inputs
from ennui.running.pooling import compute_pools
from ennui.store.part import Part, gathered
from ennui.study.study import Study

OnPart = Callable[[Part], None]

_WORKERS = Parameter("workers", 1, ge=1, le=limits.WORKERS)
_AUDITED_RUNS = 16  # from this size of a batch on, repeating one run costs little


def worker_count(asked: int | None, row_count: int, run_memory: float) -> int:
    """Check the number of workers that was asked for, or choose one."""
    if run_memory > limits.memory():
        raise BadInput(
            f"one run needs {limits.in_bytes(run_memory)} of memory, and this process may use "
            f"{limits.in_bytes(limits.memory())}. Ask for more, or make the run smaller."
        )
    if asked is None:
        return default_worker_count(row_count, run_memory)
    return int(checked_value(_WORKERS, asked))


def bytes_in_batch(study: Study) -> int:
    """Count what one row takes in a batch: its outputs, and a record for each phase."""
    outputs = study.pooling_bytes if study.design.pool else study.computed_bytes
    return outputs + study.model.run_record.itemsize * len(study.design.values)


def rows_at_once(study: Study) -> int:
    """Count the fewest rows whose runs leave at most a tenth of the kernel's lanes idle."""
    lanes = study.model.lanes
    if not study.design.pool:
        return lanes
    pool = min(study.design.pool, study.design.seed_count)
    for rows in range(1, lanes):
        runs = rows * pool
        idle_lanes = -runs % lanes
        if idle_lanes <= runs / 10:
            return rows
    return lanes


def tasks_of(study: Study, wanted: Array, on_part: OnPart, progress: Progress) -> Tasks:
    """Describe the rows that `wanted` marks as tasks. Each finished part goes to `on_part`."""
    design = study.design
    wanted_runs = design.count_runs(wanted)
    longest_audited = 0

    def make_audited_steps(numbers: Array) -> list[Step]:
        nonlocal longest_audited
        runs = len(numbers) * (design.pool or 1)
        is_audited = runs >= _AUDITED_RUNS or runs > longest_audited
        longest_audited = max(longest_audited, runs)
        return make_steps(study, numbers, is_audited and study.model.has_own_kernel)

    def describe(number: int) -> str:
        row = np.array(number)
        point = design.describe(int(design.points_of(row)))
        return point if design.pool else f"{point}, seed {design.seeds_of(row)}"

    def progress_in_runs(done: int, total: int, stage: str = "") -> None:
        progress(done * wanted_runs // total, wanted_runs, stage)

    return Tasks(
        wanted,
        make_steps=make_audited_steps,
        on_products=lambda parts: on_part(gathered(parts, study.stored_outputs)),
        describe=describe,
        progress=progress_in_runs,
        costs=study.costs,
        task_bytes=bytes_in_batch(study),
        lanes=rows_at_once(study),
        kinds=study.shape_of_point,
        plural="pools" if design.pool else "runs",
    )


def _by_sizes(study: Study, numbers: Array) -> list[Array]:
    """Group rows by the sizes of their outputs, and sort each group by shape."""
    if len(study.shapes) == 1:
        return [numbers]
    shapes = study.shape_of_point[study.design.points_of(numbers)]
    size_groups = study.size_group_of_shape[shapes]
    order = np.lexsort((shapes, size_groups))
    return np.split(numbers[order], np.flatnonzero(np.diff(size_groups[order])) + 1)


def make_steps(study: Study, numbers: Array, is_audited: bool = False) -> list[Step]:
    """Make the steps that compute some rows: one for each set of sizes among them."""
    design = study.design
    groups = _by_sizes(study, numbers)
    largest = max(groups, key=len)
    calls = []
    for group in groups:
        points = design.points_of(group)
        shapes = study.shape_of_point[points]
        distinct = np.unique(shapes).tolist()
        call = Call(
            model=study.model,
            numbers=group,
            points=points,
            shape_of_run=shapes,
            inputs=kernel_inputs(study, group),
            documents={each: documents_of(study.model, study.shapes[each]) for each in distinct},
            sizes=study.shape_sizes[shapes[0]],
            stored=study.outputs,
            computed=study.computed_outputs,
            is_audited=is_audited and group is largest,
            pool_sizes=design.runs_in(group) if design.pool else None,
        )
        calls.append(call)
    compute = compute_pools if design.pool else compute_call
    return [functools.partial(compute, call) for call in calls]
