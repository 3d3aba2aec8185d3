"""Studies in memory."""

import secrets
import threading
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ennui import limits
from ennui.analysis.summaries import flag_notes
from ennui.arrays import Array
from ennui.declare.model import Model
from ennui.declare.output import EVENT_COUNT, STATUS
from ennui.dispatch.dispatcher import Dispatcher, worker_count
from ennui.dispatch.progress import logging_progress
from ennui.errors import BadInput, RunFailed
from ennui.models import find_model
from ennui.running.sources import study_of
from ennui.store.block import Block, event_rows, place, this_environment
from ennui.store.dataset import in_memory
from ennui.study.file import StudyFile
from ennui.study.study import Study

_TOO_LARGE = "the result would not fit in memory. Use ennui.run, or store less with keep."


class Collector:
    """Gathers a study's runs into whole arrays. Any thread may `keep`."""

    def __init__(self, study: Study) -> None:
        self._study, count = study, study.design.run_count
        # Half of memory, since decoding whole numbers and joining events each make a copy.
        self._room = limits.memory() // 2 - count * study.bytes_per_run
        if self._room < 0:
            raise BadInput(_TOO_LARGE)
        self._arrays = {
            o.name: np.full((count, *(study.sizes[dim] for dim in o.dims)), o.fill or 0, o.dtype)
            for o in study.run_outputs
        }
        self._logs, self._lock = list[tuple[Array, dict[str, Array]]](), threading.Lock()

    def keep(self, numbers: Array, block: Block) -> None:
        for name, whole in self._arrays.items():
            place(whole, numbers, block.arrays[name])
        log = {output.name: block.arrays[output.name] for output in self._study.event_outputs}
        with self._lock:
            self._logs += [(numbers, log)] if log else []
            self._room -= sum(column.nbytes for column in log.values())
        if self._room < 0:
            raise RunFailed(_TOO_LARGE)

    def arrays(self) -> dict[str, Array]:
        for output in self._study.event_outputs:
            counts = self._arrays[EVENT_COUNT.name]
            whole, starts = np.empty(counts.sum(), output.dtype), counts.cumsum() - counts
            for numbers, log in self._logs:
                whole[event_rows(starts[numbers], counts[numbers])] = log.pop(output.name)
            self._arrays[output.name] = whole
        return self._arrays


def compute_arrays(study: Study, dispatcher: Dispatcher) -> dict[str, Array]:
    collector = Collector(study)
    dispatcher.compute(study, np.ones(study.design.run_count, bool), collector.keep)
    return collector.arrays()


def simulate(
    model: str | Model,
    seeds: int | Sequence[int] | None = None,
    *,
    grid: Mapping[str, Any] | None = None,
    sample: Mapping[str, Any] | None = None,
    conditions: Any = None,
    participants: Any = None,
    carry: Sequence[str] | None = None,
    population: Mapping[str, Any] | None = None,
    phases: Sequence[Mapping[str, Any]] | None = None,
    record: Sequence[str] = (),
    keep: Sequence[str] | None = None,
    root_seed: int | None = 0,
    paired: bool = False,
    workers: int | None = None,
    **params: Any,
) -> xr.Dataset:
    """Run a model in memory.

    Parameters
    ----------
    model
        A bundled model's name, "file.py:NAME", or a `Model`.
    seeds
        Runs per condition, 1 by default; or a list of seed numbers.
    grid, sample
        Each maps parameters to the lists or ranges that they vary over.
    conditions
        A row a condition: a DataFrame, a dict of columns, or a CSV file's path.
    participants, population
        People in place of seeds: such a table or a fit's result; or a distribution by parameter.
    carry
        The columns of the table of participants to keep in the result, beside its id.
    phases
        A dict for each phase of a run, with the parameters that it sets, and perhaps a "name".
    record, keep
        Extra groups of outputs; and the only outputs to keep.
    root_seed
        Chooses all random streams. With None one is drawn, and kept in the result's `attrs`.
    paired
        Give every condition the same streams.
    workers
        Threads. By default the cores that may be used.
    **params
        The model's parameters.

    Returns
    -------
    A dataset along condition and seed, laid out like a result file.

    Examples
    --------
    >>> result = ennui.simulate("replay", seeds=100, grid={"tau": [0.04, 1]}, beta=4)
    >>> result.total_replays.mean("seed").shape
    (2,)
    """
    found = find_model(model)
    optional = {"seeds": seeds, "conditions": conditions, "sample": sample, "grid": grid}
    optional |= {"participants": participants, "carry": carry}
    optional |= {"population": population, "phases": phases}
    fields: dict[str, Any] = {key: value for key, value in optional.items() if value is not None}
    fields |= {"model": found, "paired": paired, "record": record, "keep": keep, "params": params}
    fields["root_seed"] = secrets.randbits(53) if root_seed is None else root_seed
    study = study_of(StudyFile(fields), {})
    arrays = compute_arrays(
        study, Dispatcher(worker_count(study, workers), logging_progress(found.name))
    )
    for text in flag_notes(study.flags, np.bincount(arrays[STATUS.name])):
        warnings.warn(text, RuntimeWarning, stacklevel=2)
    return in_memory(study, arrays, this_environment())
