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
from ennui.dispatch.progress import logging_progress
from ennui.dispatch.workers import Workers
from ennui.errors import BadInput, RunFailed
from ennui.models import find_model
from ennui.running.batch import tasks_of, worker_count
from ennui.running.sources import study_of
from ennui.store.dataset import in_memory
from ennui.store.part import Part, event_rows, put_runs, this_provenance
from ennui.study.file import StudyFile
from ennui.study.pools import RUNS_BY_STATUS
from ennui.study.study import Study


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
    pool: int | None = None,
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
    pool
        Keep only the means, SDs and counts of every so many seeds, along `pool` in place of `seed`.
    root_seed
        Chooses all random streams. With None one is drawn, and kept in the result's `attrs`.
    paired
        Give every condition the same streams.
    workers
        By default the cores that may be used. They are threads, unless `joblib.parallel_config`
        chooses another backend.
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
    fields = {
        "model": find_model(model),
        "seeds": seeds,
        # Axes are crossed in this order, with the last varying fastest.
        "conditions": conditions,
        "sample": sample,
        "grid": grid,
        "participants": participants,
        "carry": carry,
        "population": population,
        "phases": phases,
        "keep": keep,
        "pool": pool,
    }
    fields = {key: value for key, value in fields.items() if value is not None}
    fields |= {"paired": paired, "record": record, "params": params}
    fields["root_seed"] = secrets.randbits(53) if root_seed is None else root_seed
    study = study_of(StudyFile(fields), {})
    arrays = compute_arrays(study, workers)
    if study.design.pool:
        status_counts = arrays[RUNS_BY_STATUS.name].sum(axis=0)
    else:
        status_counts = np.bincount(arrays[STATUS.name])
    for text in flag_notes(study.flags, status_counts):
        warnings.warn(text, RuntimeWarning, stacklevel=2)
    return in_memory(study, arrays, this_provenance())


def compute_arrays(study: Study, workers: int | None = None) -> dict[str, Array]:
    """Compute all runs of a study, and return each output with a row for each run."""
    row_count = study.design.row_count
    count = worker_count(workers, row_count, study.run_memory)
    collector = _Collector(study)
    progress = logging_progress(study.model_name)
    with Workers(count) as started:
        started.run(tasks_of(study, np.ones(row_count, bool), collector.add, progress))
    return collector.arrays()


class _Collector:
    """Gathers a study's parts into whole arrays. Any thread may give it one."""

    def __init__(self, study: Study) -> None:
        row_count = study.design.row_count
        advice = f"Use ennui.run. {study.how_to_shrink}".rstrip()
        self._too_large = f"the result would not fit in memory. {advice}"
        # Half of memory, since decoding whole numbers and joining events each make a copy.
        self._room = limits.memory() // 2 - row_count * study.bytes_per_row
        if self._room < 0:
            raise BadInput(self._too_large)
        self._event_outputs = study.event_outputs
        self._arrays = {each.name: each.blank(row_count, study.sizes) for each in study.row_outputs}
        # The place of a run's events is known only once all runs before it have been counted.
        self._logs: list[tuple[Array, dict[str, Array]]] = []
        self._lock = threading.Lock()

    def add(self, part: Part) -> None:
        for name, whole in self._arrays.items():
            put_runs(whole, part.numbers, part.arrays[name])
        if not self._event_outputs:
            return
        log = {output.name: part.arrays[output.name] for output in self._event_outputs}
        with self._lock:
            self._logs.append((part.numbers, log))
            self._room -= sum(column.nbytes for column in log.values())
        if self._room < 0:
            raise RunFailed(self._too_large)

    def arrays(self) -> dict[str, Array]:
        """Give each output, once all runs are there."""
        for output in self._event_outputs:
            counts = self._arrays[EVENT_COUNT.name]
            starts = counts.cumsum() - counts
            whole = np.empty(counts.sum(), output.dtype)
            for numbers, log in self._logs:
                whole[event_rows(starts[numbers], counts[numbers])] = log.pop(output.name)
            self._arrays[output.name] = whole
        return self._arrays
