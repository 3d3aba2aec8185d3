"""A batch: some runs, with all that a worker anywhere needs to compute them."""

from dataclasses import dataclass
from traceback import extract_tb
from typing import Any

import numpy as np
from numba.core.errors import NumbaError

from ennui.errors import BadInput, suggestion
from ennui.models.declaration import Array, Model, Output
from ennui.store.block import Block, event_rows, place, this_environment
from ennui.study.definition import EVENT_COUNT, STATUS
from ennui.study.job import Job


@dataclass(frozen=True)
class Call:
    """The runs of a batch that have one shape."""

    rows: Array
    sizes: dict[str, int]
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Batch:
    ids: Array
    seeds: Array
    calls: list[Call]
    stored: list[Output]
    computed: list[Output]


def run_record(model: Model) -> np.dtype[Any]:
    fields = [
        (p.name, np.int64 if p.choices else p.kind)
        for p in model.parameters
        if not (p.along or p.is_document)
    ]
    layout = np.dtype([("stream_key", np.uint64, 2), ("seed", np.int64), *fields], align=True)
    return np.dtype((np.record, layout))  # so that `run.beta` works uncompiled too


def make_batch(job: Job, numbers: Array) -> Batch:
    model, values = job.model, job.identity.conditions
    ids, seeds = job.identity.name_runs(numbers)
    conditions = numbers // len(job.study.seeds)
    groups, calls = job.shape_of[conditions], []
    order = groups.argsort(kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        chosen, shape = conditions[rows], job.shapes[groups[rows[0]]]
        runs = np.zeros(1, run_record(model))
        fields = (runs.dtype.names or ())[2:]
        for name in fields:
            runs[name] = values.columns[name][0]
        runs = runs.repeat(len(rows))
        runs["stream_key"], runs["seed"] = job.identity.stream_keys[chosen], seeds[rows]
        for name in (name for name in fields if len(values.columns[name]) > 1):
            runs[name] = values.columns[name][chosen]
        arguments = {"runs": runs} | {
            p.name: shape[p.name] for p in model.parameters if p.is_document
        }
        for p in (p for p in model.parameters if p.along):
            arguments[p.name] = np.ascontiguousarray(values.at(p.name, chosen)[:, : shape[p.along]])
        calls.append(Call(rows, model.sizes(shape), arguments))
    return Batch(ids, seeds, calls, job.study.outputs, job.computed)


def _call_kernel(model: Model, batch: Batch, call: Call, stop: Array) -> dict[str, Array]:
    wanted = {output.name for output in (*batch.computed, *batch.stored)}
    arrays = {
        o.name: np.zeros(
            (len(call.rows) * (o.name in wanted), *(call.sizes[d] for d in o.dims)), o.dtype
        )
        for o in (STATUS, EVENT_COUNT, *model.outputs)
        if not o.is_event
    }
    offered = arrays | call.arguments | {"stop": stop}
    try:
        arrays |= model.kernel(**{name: offered[name] for name in model.arguments}) or {}
    except NumbaError as error:
        raise BadInput(f"the kernel of {model.name} does not compile. {error}") from None
    except KeyError as error:
        # This is how Numba reports that a record lacks a field.
        if not any("typing" in frame.filename for frame in extract_tb(error.__traceback__)):
            raise
        hint = suggestion(error.args[0], call.arguments["runs"].dtype.names)
        raise BadInput(f"the kernel of {model.name} reads {error} of a run. {hint}") from None
    status = arrays[STATUS.name]
    if status.min() < 0 or status.max() > len(model.flags):
        raise ValueError(f"the kernel set a status for which {model.name} declares no flag")
    if status.any():
        for output in (o for o in batch.stored if o.fill is not None):
            arrays[output.name][status != 0] = output.fill
    return arrays


def _gather(output: Output, batch: Batch, results: list[dict[str, Array]], counts: Array) -> Array:
    pieces = [np.asarray(result[output.name], output.dtype) for result in results]
    if output.is_event and sum(map(len, pieces)) != counts.sum():
        raise ValueError(f"the kernel's {output.name} does not match its event_count")
    if len(pieces) == 1:
        return pieces[0]
    if output.is_event:
        whole, starts = np.empty(counts.sum(), output.dtype), counts.cumsum() - counts
        for call, piece in zip(batch.calls, pieces, strict=True):
            whole[event_rows(starts[call.rows], counts[call.rows])] = piece
        return whole
    longest = np.max([piece.shape for piece in pieces], axis=0)[1:]
    whole = np.full((len(batch.ids), *longest), output.fill or 0, output.dtype)
    for call, piece in zip(batch.calls, pieces, strict=True):
        place(whole, call.rows, piece)
    return whole


def compute(model: Model, batch: Batch, stop: Array) -> Block | None:
    """The batch's outputs, or None if it was stopped."""
    results, counts = [], np.zeros(len(batch.ids), np.int64)
    for call in batch.calls:
        results.append(_call_kernel(model, batch, call, stop))
        if stop[0]:
            return None
        if EVENT_COUNT in batch.stored:
            counts[call.rows] = results[-1][EVENT_COUNT.name]
    arrays = {output.name: _gather(output, batch, results, counts) for output in batch.stored}
    return Block(batch.ids, batch.seeds, arrays, this_environment())
