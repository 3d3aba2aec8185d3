"""Studies in memory."""

import secrets
import threading
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ennui import limits
from ennui.analysis.summary import flag_notes
from ennui.dispatch.backlog import Backlog
from ennui.dispatch.threads import run_on_threads, worker_count
from ennui.errors import BadInput, RunFailed
from ennui.models.declaration import Array, Model
from ennui.store.block import Block, place, this_environment
from ennui.store.dataset import in_memory
from ennui.study.definition import STATUS
from ennui.study.request import Request
from ennui.study.resolve import resolve


def simulate(
    model: str | Model,
    seeds: int | Sequence[int] = 1,
    *,
    grid: Mapping[str, Any] | None = None,
    sample: Mapping[str, Any] | None = None,
    conditions: Any = None,
    record: Sequence[str] = (),
    keep: Sequence[str] | None = None,
    root_seed: int | None = 0,
    paired: bool = False,
    workers: int | None = None,
    **params: Any,
) -> xr.Dataset:
    """Run a model in memory, and return a dataset laid out like a result file.

    The keywords are those of a study file, and the model's parameters. `conditions` is a mapping
    of equal-length arrays, a DataFrame, or a CSV file's path. With `root_seed=None` one is drawn,
    and kept in the dataset's attributes.
    """
    designs = {"conditions": conditions, "sample": sample, "grid": grid}
    fields = {
        "model": model,
        "seeds": seeds,
        "root_seed": secrets.randbits(53) if root_seed is None else root_seed,
        "paired": paired,
        "record": record,
        "keep": keep,
        "params": params,
        **{kind: design for kind, design in designs.items() if design is not None},
    }
    job = resolve(Request(fields))
    study, workers = job.study, worker_count(job, workers)
    # Half of memory, since decoding whole numbers and joining events each make a copy.
    room = limits.physical_memory() // 2 - study.run_count * study.bytes_per_run
    too_large = "the result would not fit in memory. Use ennui.run, or store less with keep."
    if room < 0:
        raise BadInput(too_large)
    arrays = {
        o.name: np.full(
            (study.run_count, *map(study.sizes.__getitem__, o.dims)), o.fill or 0, o.dtype
        )
        for o in study.run_outputs
    }
    logs, lock = dict[int, dict[str, Array]](), threading.Lock()

    def collect(numbers: Array, block: Block) -> None:
        nonlocal room
        for name, whole in arrays.items():
            place(whole, numbers, block.arrays[name])
        with lock:
            logs[numbers[0]] = {
                output.name: block.arrays[output.name] for output in study.event_outputs
            }
            room -= sum(column.nbytes for column in logs[numbers[0]].values())
        if room < 0:
            raise RunFailed(too_large)

    run_on_threads(Backlog(job, np.ones(study.run_count, bool), workers), collect)
    for output in study.event_outputs:
        arrays[output.name] = np.concatenate(
            [logs[first].pop(output.name) for first in sorted(logs)]
        )
    for note in flag_notes(study, np.bincount(arrays[STATUS.name])):
        warnings.warn(note, RuntimeWarning, stacklevel=2)
    return in_memory(study, arrays, this_environment())
