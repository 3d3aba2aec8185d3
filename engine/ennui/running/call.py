"""Calling a model's kernel on some runs: its arguments, and the part that it makes."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ennui.arrays import Array
from ennui.declare.calling import call_kernel, describe_failure
from ennui.declare.model import Model
from ennui.declare.output import EVENT_COUNT, STATUS, Output
from ennui.declare.parameter import Columns, Shape
from ennui.dispatch.batch import Failures
from ennui.errors import BadInput
from ennui.store.part import Part, this_provenance
from ennui.study.design import at_points
from ennui.study.study import Study

_LONGEST_SLICE = 256
_FEW_SEEDS = 64
_ALIGNMENT = 64


def _records(model: Model, phases: Sequence[Columns], points: Array) -> Array:
    """Make the record of each run in each phase, with its parameters."""
    names = [parameter.name for parameter in model.record_parameters]
    mark = [0] if model.mark else []
    # All runs begin as the first point. They are copied as bytes: NumPy goes field by field.
    firsts = [((0, 0), 0, *(values[name][0] for name in names), *mark) for values in phases]
    row = np.array(firsts, model.run_record).view(np.uint8)
    records = np.tile(row, (len(points), 1)).view(model.run_record)
    for phase, values in enumerate(phases):
        for name in names:
            if len(values[name]) > 1:
                records[name][:, phase] = values[name][points]
    return records


def kernel_inputs(study: Study, numbers: Array) -> dict[str, Any]:
    """Make all inputs but the documents, for runs of equal sizes. Arrays have a row a run."""
    design = study.design
    model = study.model
    points = design.points_of(numbers)
    shape = study.shapes[study.shape_of_point[points[0]]]
    records = _records(model, design.values, points)
    records["stream_key"] = study.stream_keys[points, None]
    records["seed"] = design.seeds_of(numbers)[:, None]
    inputs: dict[str, Any] = {
        "phases": records,
        "runs": np.ascontiguousarray(records[:, 0]),
        "stored": frozenset(output.name for output in study.outputs),
    }
    for parameter in model.parameters:
        name = parameter.name
        if parameter.along:
            length = shape[parameter.along]
            lists = [at_points(values[name], points)[:, :length] for values in design.values]
            inputs[name] = np.stack(lists, axis=1) if model.phases_along else lists[0].copy()
    return inputs


def documents_of(model: Model, shape: Shape) -> dict[str, Any]:
    """Give a kernel's documents, such as its maze, in runs of one shape."""
    documents = {}
    for parameter in model.parameters:
        name = parameter.name
        if parameter.is_document and model.phases_along:
            documents[name] = [phase[name] for phase in shape["phases"]]
        elif name in model.readers and not parameter.along:
            documents[name] = shape[name]
    return documents


@dataclass(frozen=True)
class Call:
    """The runs of a batch that have equal sizes, and so share their arrays.

    They are in order of shape, since the kernel takes only runs of one shape together.
    """

    model: Model
    numbers: Array
    points: Array
    shape_of_run: Array  # a place among the study's shapes
    inputs: dict[str, Any]
    documents: dict[int, dict[str, Any]]  # by shape
    sizes: dict[str, int]
    stored: list[Output]
    computed: list[Output]
    is_audited: bool  # one run is computed twice, to see that it can be repeated
    pool_sizes: Array | None  # if each row is the first run of a pool, how many runs that has


def compute_call(call: Call, stop: Array, pause: Array, failures: Failures) -> Part | None:
    """Compute runs until all are done or a flag is set, and add those that fail to `failures`.

    Where the kernel raises an error, its runs are halved until the one at fault is alone.
    """
    arrays = _allocate(call)
    is_done = np.zeros(len(call.numbers), bool)
    logs = []
    longest = slice(0, 0)  # the most runs that the kernel did at once
    to_do = deque(_slices(call))
    while to_do and not stop[0]:
        rows = to_do.popleft()
        try:
            arguments = _arguments(call, rows, arrays, stop, pause)
            returned = call_kernel(call.model, call.model.kernel, arguments)
            logs.append(_take_returned(returned, rows, arrays))
        except BadInput:
            raise
        except Exception as error:
            for array in arrays.values():
                array[rows] = 0
            if _length(rows) > 1:
                middle = (rows.start + rows.stop) // 2
                to_do.appendleft(slice(middle, rows.stop))
                to_do.appendleft(slice(rows.start, middle))
            else:
                failures[int(call.numbers[rows.start])] = describe_failure(error)
        else:
            count = pause[1] or _length(rows)  # a kernel that pauses says how many it did
            is_done[rows.start : rows.start + count] = True
            longest = max(longest, rows, key=_length)
        if pause[0] and (failures or is_done.any()):
            break
    if stop[0] or not is_done.any():
        return None
    if call.is_audited and is_done[longest.stop - 1]:
        _audit(call, longest.stop - 1, arrays, stop)
    outputs = _stored_arrays(call, arrays, logs, is_done)
    return Part(call.numbers[is_done], outputs, this_provenance())


def _length(rows: slice) -> int:
    return int(rows.stop - rows.start)


def _spans(labels: Array, first: int = 0) -> Iterator[slice]:
    """Find the stretches of equal labels, in rows that are counted from `first`."""
    changes = np.flatnonzero(np.diff(labels)) + 1
    edges = first + np.concatenate([[0], changes, [len(labels)]])
    return itertools.starmap(slice, itertools.pairwise(edges.tolist()))


def _slices(call: Call) -> Iterator[slice]:
    """Cut a call's runs by shape, and further if its kernel cannot pause by itself."""
    model = call.model
    for rows in _spans(call.shape_of_run):
        if "pause" in model.arguments and not model.has_own_kernel:
            yield rows
        else:
            yield from _pausable_slices(call, rows)


def _pausable_slices(call: Call, rows: slice) -> Iterator[slice]:
    """Cut some runs of one shape so that a pause need never wait long for the end of a slice.

    Any condition may be far slower than the last. So each begins with one run, unless they have so
    few seeds that this would cost more than the runs do. Slices then double, so none takes much
    longer than all before it.
    """
    lanes = call.model.lanes
    spans = list(_spans(call.points[rows], rows.start))
    longest = _LONGEST_SLICE
    if _length(rows) < _FEW_SEEDS * len(spans):
        spans = [rows]
        longest = _FEW_SEEDS
    for span in spans:
        first = span.start
        length = lanes
        while first < span.stop:
            yield slice(first, min(first + length, span.stop))
            first += length
            length = max(lanes, min(2 * length, longest))


def _in_one_block(
    layouts: Mapping[str, tuple[tuple[int, ...], str]], allocate: Callable[..., Array]
) -> dict[str, Array]:
    """Make arrays as views of one block.

    The allocator recycles one large block, where many small ones would each cause page faults.
    """
    starts = {}
    end = 0
    for name, (shape, dtype) in layouts.items():
        starts[name] = end
        size = math.prod(shape) * np.dtype(dtype).itemsize
        end += math.ceil(size / _ALIGNMENT) * _ALIGNMENT
    memory = allocate(end, np.uint8)
    return {name: np.ndarray(*layouts[name], memory, start) for name, start in starts.items()}


def _allocate(call: Call) -> dict[str, Array]:
    """Make the arrays that the kernel fills. One that is not to be computed has no rows."""
    stored_names = {output.name for output in call.stored}
    wanted_names = stored_names | {output.name for output in call.computed}
    stored = {}
    others = {}  # allocated apart, so that they are freed when the call ends
    for output in (STATUS, EVENT_COUNT, *call.model.all_outputs):
        if output.is_event:
            continue
        rows = len(call.numbers) if output.name in wanted_names else 0
        dtype = output.dtype
        if call.model.has_own_kernel and dtype != "float64":
            dtype = "int64"  # so that a number too large for its output can be seen
        layout = (rows, *output.shape(call.sizes)), dtype
        if output.name in stored_names:
            stored[output.name] = layout
        else:
            others[output.name] = layout
    allocate = np.empty if call.model.fills_outputs and not call.model.has_own_kernel else np.zeros
    arrays = _in_one_block(stored, allocate) | _in_one_block(others, allocate)
    arrays[STATUS.name][:] = 0
    return arrays


def _arguments(
    call: Call, rows: slice, arrays: dict[str, Array], stop: Array, pause: Array
) -> dict[str, Any]:
    """Choose the arguments with which the kernel fills some rows of the arrays."""
    documents = call.documents[call.shape_of_run[rows.start]]
    offered = {"stop": stop, "pause": pause, **documents}
    for name, value in (call.inputs | arrays).items():
        offered[name] = value[rows] if isinstance(value, np.ndarray) else value
    pause[1] = 0
    return {name: offered[name] for name in call.model.arguments}


def _take_returned(returned: Any, rows: slice, arrays: dict[str, Array]) -> dict[str, Array]:
    """Copy the outputs that a kernel returned by name, and return the columns of its event log."""
    log = dict(returned) if isinstance(returned, Mapping) else {}
    for name in log.keys() & arrays.keys():
        target = arrays[name][rows]
        target[:] = log.pop(name)[: len(target)]
    return log


def _stored_arrays(
    call: Call, arrays: dict[str, Array], logs: list[dict[str, Array]], is_done: Array
) -> dict[str, Array]:
    """Give the stored outputs of the runs that are done. Those of a flagged run are missing."""
    model = call.model
    rows = slice(None) if is_done.all() else is_done
    status = arrays[STATUS.name][rows]
    if status.min() < 0 or status.max() > len(model.flags):
        raise BadInput(f"the kernel set a status for which {model.name} declares no flag.")
    flagged = np.flatnonzero(status)
    stored = {}
    for output in call.stored:
        if output.is_event:
            pieces = [log[output.name] for log in logs]
            values = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
            if len(values) != arrays[EVENT_COUNT.name][rows].sum():
                raise BadInput(f"the kernel's {output.name} does not match its event_count.")
        else:
            values = arrays[output.name][rows]
        if model.has_own_kernel:
            values = _in_declared_type(model, output, np.asarray(values), flagged)
        if len(flagged) and output.fill is not None:
            values[flagged] = output.fill
        stored[output.name] = values
    return stored


def _in_declared_type(model: Model, output: Output, values: Array, flagged: Array) -> Array:
    """Convert what a researcher's kernel gave to its output's type, if it fits."""
    if output.dtype != "float64" and values.size:
        most = min(np.iinfo(output.dtype).max, 2**53)
        least = 1 - most if output.fill is None else output.fill + 1
        is_outside = (values < least) | (values > most)
        if output.fill is not None:
            is_outside[flagged] = False
        if is_outside.any():
            raise BadInput(
                f"the kernel of {model.name} gave {output.name} a value that does not fit its "
                f"type, {output.dtype}, which holds {least} to {most}. Declare a wider dtype."
            )
    return np.asarray(values, output.dtype)


def _audit(call: Call, row: int, arrays: dict[str, Array], stop: Array) -> None:
    """Raise an error if a run's result depends on the earlier runs in its batch."""
    from ennui.declare.reads import NOT_REPEATABLE

    again = _allocate(call)
    alone = slice(row, row + 1)
    arguments = _arguments(call, alone, again, stop, np.zeros(2, np.int64))
    try:
        _take_returned(call_kernel(call.model, call.model.kernel, arguments), alone, again)
    except Exception:  # it did not fail among the others, so its numbers there stand
        return
    for name, values in arrays.items():
        if not len(values) or stop[0]:
            continue
        largest = np.abs(np.nan_to_num(values[row], posinf=0, neginf=0)).max(initial=0)
        if not np.allclose(values[row], again[name][row], 0, 1e-9 * largest, equal_nan=True):
            raise BadInput(
                f"the runs of {call.model.name} cannot be repeated: one gave another {name} "
                f"when it was computed again. {NOT_REPEATABLE}"
            )
