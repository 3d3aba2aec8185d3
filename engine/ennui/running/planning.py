"""What a study will cost, from a short trial of its runs and of the disk."""

import io
import math
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from ennui import limits
from ennui.declare.output import outcomes_among
from ennui.dispatch.backlog import BATCH_BYTES
from ennui.dispatch.progress import duration
from ennui.running.batch import rows_at_once, worker_count
from ennui.running.sources import Source, prepare
from ennui.running.trial import try_computing
from ennui.store import clocks
from ennui.store.layout import new_file
from ennui.study.pools import ENOUGH_POOLS
from ennui.study.study import Study

_LARGE_FILE_BYTES = 100_000_000
_LONG_POOL_SECONDS = 120
_DISK_TRIAL_BYTES = 4_000_000
_DISK_TRIALS = 3
_ROW_SECONDS = 1e-6  # of storing a row besides its bytes: its id, its labels and its summary
_OUTPUT_HEADER_BYTES = 700  # HDF5's description of one variable
_POINT_BYTES = 100  # its id and its streams' key, and the arrays that those are computed in


@dataclass(frozen=True)
class Plan:
    """The estimated cost of a study on this machine."""

    model: str
    conditions: int
    runs: int
    pools: int  # 0 without `pool`
    workers: int
    seconds: float
    storing_seconds: float  # the part of those that is not computing
    loading_seconds: float  # what a new process takes besides, to load the compiled model
    file_bytes: int
    peak_disk_bytes: int  # the parts and the joined file, side by side
    free_disk_bytes: int
    memory_bytes: int
    trial_runs: int
    is_lower_bound: bool  # some trial runs were too long to wait for
    advice: str  # if the disk would be the cost, or the pools are too large or too few


def plan(
    study: Source,
    out: str | Path | None = None,
    *,
    seeds: int | Sequence[int] | None = None,
    pool: int | None = None,
    settings: Mapping[str, Any] | None = None,
    model: str | None = None,
    workers: int | None = None,
) -> Plan:
    """Estimate the time, disk and memory of a study, from a few seconds of its own runs.

    Parameters
    ----------
    study, out, seeds, pool, settings, model, workers
        As for `run`.

    Returns
    -------
    The estimates, as named fields. With `is_lower_bound`, the study takes at least so much.

    Examples
    --------
    >>> ennui.plan("fatigue", seeds=100).runs
    400
    """
    began = time.perf_counter()
    ready, path = prepare(study, out, seeds, settings, model, pool)
    reading_seconds = time.perf_counter() - began
    design = ready.design
    folder = limits.nearest_folder(path)
    workers = worker_count(workers, design.row_count, ready.run_memory)
    workers = min(workers, _most_workers(ready))

    cores = min(workers, limits.cores())  # further workers only take turns
    computing = try_computing(ready, cores)
    resting_memory = psutil.Process().memory_info().rss
    event_bytes = design.run_count * computing.events_per_run * ready.bytes_per_event
    data_bytes = design.row_count * ready.bytes_per_row + event_bytes

    longest_seconds = _longest_task(ready) * computing.seconds_per_run
    computing_seconds = _runs_of_busiest(ready, cores) * computing.seconds_per_run
    computing_seconds = max(computing_seconds, longest_seconds)
    storing_seconds = _storing_seconds(ready, data_bytes, folder)

    file_bytes = int(_header_bytes(ready) + data_bytes)
    free_bytes = shutil.disk_usage(folder).free
    is_disk_the_cost = file_bytes > _LARGE_FILE_BYTES and storing_seconds > computing_seconds / 2
    advice = ""
    if is_disk_the_cost or 2 * file_bytes > free_bytes:
        advice = ready.how_to_shrink
    elif design.pool and longest_seconds > _LONG_POOL_SECONDS:
        advice = (
            f"A pool takes up to {duration(longest_seconds)} on one worker, and is lost if it is "
            "interrupted. A smaller `pool` is safer, and spreads over more workers."
        )

    return Plan(
        model=ready.model_name,
        conditions=design.condition_count,
        runs=design.run_count,
        pools=design.row_count if design.pool else 0,
        workers=workers,
        seconds=reading_seconds + computing_seconds + storing_seconds,
        storing_seconds=storing_seconds,
        loading_seconds=computing.loading_seconds,
        file_bytes=file_bytes,
        peak_disk_bytes=2 * file_bytes,
        free_disk_bytes=free_bytes,
        memory_bytes=int(resting_memory + _added_memory(ready, workers)),
        trial_runs=computing.trial_runs,
        is_lower_bound=computing.is_lower_bound,
        advice=f"{advice} {_advice_on_pairing(ready)}".strip(),
    )


def _advice_on_pairing(study: Study) -> str:
    """Warn of a paired study that has too few pools for a contrast between its conditions."""
    design = study.design
    pools = len(design.seeds)
    has_few_pools = bool(design.pool) and pools < min(ENOUGH_POOLS, design.seed_count)
    if not (study.paired and design.condition_count > 1 and has_few_pools):
        return ""
    return (
        f"A contrast of paired conditions takes its error from the spread between pools. It needs "
        f"at least 2 in a condition, and {ENOUGH_POOLS} to be precise, and this study has {pools}. "
        f"Set `pool` to {max(design.seed_count // ENOUGH_POOLS, 1):d} or less."
    )


def _most_workers(study: Study) -> int:
    """Count the pieces that a study can be cut into: its pools, its runs, or vectors of those."""
    return math.ceil(study.design.row_count / rows_at_once(study))


def _runs_of_busiest(study: Study, workers: int) -> float:
    """Count the runs of the worker that gets the most."""
    pieces = _most_workers(study)
    return study.design.run_count * math.ceil(pieces / workers) / pieces


def _longest_task(study: Study) -> float:
    """Find what the costliest row takes, in mean runs."""
    design = study.design
    runs = min(design.pool or 1, design.seed_count)
    return float(runs * study.costs.max() / study.costs.mean())


def _storing_seconds(study: Study, data_bytes: float, folder: Path) -> float:
    """Estimate what storing adds to computing. Each byte is written to a part, and then again."""
    try:
        seconds_per_byte = _time_disk(folder)
    except OSError:  # the folder is read-only or full, so the study will be run elsewhere
        seconds_per_byte = _time_disk(None)
    return 2 * data_bytes * seconds_per_byte + study.design.row_count * _ROW_SECONDS


def _time_disk(folder: Path | None) -> float:
    """Find the seconds that writing a byte takes in a folder, or in the system's temporary one."""
    content = os.urandom(_DISK_TRIAL_BYTES)  # which no file system can compress
    times = []
    with tempfile.TemporaryFile(dir=folder) as stream:  # it goes even if this process is killed
        for _ in range(_DISK_TRIALS):
            began = time.perf_counter()
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
            times.append(time.perf_counter() - began)
    return statistics.median(times) / len(content)


def _added_memory(study: Study, workers: int) -> float:
    """Estimate the memory that a study takes beyond what its trial has."""
    design = study.design
    in_batches = min(design.run_count * study.computed_bytes, workers * BATCH_BYTES)
    in_workers = workers * study.run_memory + in_batches
    # At the end the study is read back from its file, and each outcome gets three sums.
    columns = len(design.coordinates) + len(design.participants)
    read_back = design.point_count * (_POINT_BYTES + 16 * columns) + 24 * len(design.seeds)
    outcomes = sum(math.prod(each.shape(study.sizes)) for each in outcomes_among(study.outputs))
    summary = 24 * outcomes * design.condition_count
    marks = 3 * design.row_count
    return in_workers + read_back + summary + marks


def _header_bytes(study: Study) -> int:
    """Estimate what the result file takes besides its outputs' numbers."""
    stream = io.BytesIO()
    with new_file(stream, study, {}):
        pass
    clock_bytes = sum(8 * clocks.size_of(study, clock) for clock in study.clocks)
    return len(stream.getbuffer()) + clock_bytes + _OUTPUT_HEADER_BYTES * len(study.stored_outputs)
