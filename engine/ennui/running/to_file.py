"""Studies to a file: running, resuming and extending them, and merging their shards."""

import contextlib
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ennui import limits
from ennui.analysis.summaries import summarise
from ennui.arrays import Array
from ennui.dispatch.progress import Progress, logging_progress
from ennui.dispatch.workers import Workers
from ennui.errors import BadInput, RunFailed, note
from ennui.running.batch import tasks_of, worker_count
from ennui.running.sources import Source, prepare
from ennui.running.trial import events_per_run
from ennui.store.inventory import Inventory
from ennui.store.join import MissingRuns, join
from ennui.store.result import stored_study, verify
from ennui.store.shards import Shard, unfinished_shards
from ennui.store.study_folder import StudyFolder, identical
from ennui.study.compare import aligned_with, difference
from ennui.study.study import Study

_JOIN_ATTEMPTS = 3
_RUNS_WORTH_A_TRIAL = 1000  # to see how much disk their events will take


def run(
    study: Source,
    out: str | Path | None = None,
    *,
    seeds: int | Sequence[int] | None = None,
    pool: int | None = None,
    settings: Mapping[str, Any] | None = None,
    model: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    shard: str | None = None,
    scheduler: str | None = None,
) -> Path:
    """Run a study into a file, or resume or extend the one that is there.

    Parameters
    ----------
    study
        A TOML file, a bundled study's name, an earlier result, or a dict of a study's keys.
    out
        The result file. By default the study's name with ".h5".
    seeds, pool, settings, model
        In place of the study's own, as --seeds, --pool, --set and --model.
    workers
        By default the cores that may be used. They are threads, unless `joblib.parallel_config`
        chooses another backend.
    overwrite
        Replace a file that holds another study.
    shard, scheduler
        "I/N" to do one share of N; or the address of a Dask scheduler.

    Returns
    -------
    The result's path.

    Examples
    --------
    >>> path = ennui.run("fatigue", seeds=10, settings={"tau": [0.04, 1]})
    """
    ready, path = prepare(study, out, seeds, settings, model, pool)
    run_study(ready, path, logging_progress(str(path)), workers, overwrite, shard, scheduler)
    if not shard:
        for text in summarise(path).notes():
            warnings.warn(text, RuntimeWarning, stacklevel=2)
    return path


def run_study(
    study: Study,
    path: Path,
    progress: Progress,
    workers: int | None = None,
    overwrite: bool = False,
    shard: str | None = None,
    scheduler: str | None = None,
) -> None:
    """Compute the runs that `path` and its folder of parts lack, and join them into that file."""
    folder = StudyFolder(path, None if shard is None else Shard.parse(shard), overwrite)
    study = _aligned_with_stored(study, folder)
    if _is_finished(study, folder):
        return
    # These refusals come before the manifest, which is large for a study that is too large.
    folder.result_to_extend(study)
    if not folder.has_work():
        shares = folder.shard.of if folder.shard else 1
        size = study.design.row_count * study.bytes_per_row / shares
        limits.require_disk(folder.name, size, study.how_to_shrink)
    count = worker_count(workers, study.design.row_count, study.run_memory)
    with Workers(count, scheduler) as started, folder.locked_for(study):
        for _ in range(_JOIN_ATTEMPTS):
            inventory = Inventory(study, folder, folder.result_to_extend(study))
            wanted = _missing_runs(inventory)
            with inventory.saving() as save:
                started.run(tasks_of(study, wanted, save, progress))
            if folder.shard:
                return
            with contextlib.suppress(MissingRuns):  # a part was damaged, so compute it again
                join(inventory, count)
                folder.clear()
                return
    raise RunFailed(f"the parts in {folder.path} keep being damaged. Check the disk.")


def _aligned_with_stored(study: Study, folder: StudyFolder) -> Study:
    """Take over the stored values that differ from the study's only past their twelfth digit."""
    manifest = folder.manifest()
    for stored in (manifest.study if manifest else None, folder.finished_study()):
        if stored and stored.model_name == study.model_name and difference(stored, study):
            aligned = aligned_with(study, stored)
            if not difference(stored, aligned):
                study = aligned
    return study


def _is_finished(study: Study, folder: StudyFolder) -> bool:
    """Tell whether the file is this study's whole result already. Refuse it if it is another's."""
    if not folder.earlier_result(study) or not identical(stored_study(folder.result), study):
        return False
    manifest = folder.manifest()
    if manifest and identical(manifest.study, study):
        return False  # it is being computed anew
    verify(folder.result)
    folder.remove_if_abandoned()
    if manifest:
        note(f"{folder.name} is finished. Another study was begun over it. {folder.how_to_drop}")
    return True


def _missing_runs(inventory: Inventory) -> Array:
    """Mark the rows to compute, and require room for their parts and for the joined file."""
    study = inventory.study
    folder = inventory.folder
    wanted = ~inventory.is_done
    if folder.shard:
        wanted &= folder.shard.mask(study.design)
    missing = int(np.count_nonzero(wanted))
    size = missing * study.bytes_per_row
    if not folder.shard:
        size += inventory.file_bytes
    limits.require_disk(folder.name, size, study.how_to_shrink)
    if study.event_outputs and missing > _RUNS_WORTH_A_TRIAL:
        events = missing * events_per_run(study) * study.bytes_per_event
        copies = 1 if folder.shard else 2
        limits.require_disk(folder.name, size + copies * events, study.how_to_shrink)
    return wanted


def merge(path: str | Path) -> Path:
    """Join the finished shards of a study into its result file. It needs no model code.

    Parameters
    ----------
    path
        The result file that the shards were given.

    Returns
    -------
    That path.

    Examples
    --------
    >>> shards = [ennui.run("boredom", "b.h5", seeds=4, shard=f"{i}/2") for i in range(2)]
    >>> path = ennui.merge("b.h5")
    """
    folder = StudyFolder(Path(path))
    if not folder.manifest():
        _require_merged(folder)
        folder.remove_if_abandoned()
        return Path(path)
    with folder.locked():
        if manifest := folder.manifest():  # another merge may have ended since the last look
            folder.overwrite = manifest.overwrite
            _join_shards(manifest.study, manifest.shards, folder)
        folder.clear()
    return Path(path)


def _require_merged(folder: StudyFolder) -> None:
    """With no manifest there is nothing to merge, which is fine only if the result is whole."""
    if folder.has_parts():
        raise BadInput(
            f"the parts of {folder.name} are a fit's, or have lost their manifest. "
            "Run it again: it will use them."
        )
    if not folder.result.exists():
        raise BadInput(f"there is nothing to merge: no shard has written to {folder.name}.parts.")
    stored_study(folder.result)
    verify(folder.result)


def _join_shards(study: Study, shards: int, folder: StudyFolder) -> None:
    """Join the parts of a study that was run in so many shards, or say which of them lack runs."""
    inventory = Inventory(study, folder, folder.result_to_extend(study))
    is_done = inventory.is_done
    if not is_done.all():
        design = study.design
        lacking = design.count_runs(~is_done)
        lack = f"{folder.name} lacks {lacking:,} of its {design.run_count:,} runs."
        advice = "Run its study again to finish it."
        if shards:
            unfinished = unfinished_shards(design, is_done, shards)
            missing = ", ".join(f"{each}/{shards}" for each in unfinished)
            advice = f"These shards are missing or unfinished: {missing}. Run them, then merge."
        raise BadInput(f"{lack} {advice} {folder.how_to_drop}")
    limits.require_disk(folder.result, inventory.file_bytes)
    try:
        join(inventory, limits.cores())
    except MissingRuns:
        raise RunFailed("a part changed during the merge. Merge again.") from None
