"""Studies to a file: running, resuming and extending them, and merging their shards."""

import contextlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from ennui import limits
from ennui.analysis.summaries import summarise
from ennui.arrays import Array
from ennui.dispatch.dispatcher import Dispatcher, dispatching
from ennui.dispatch.progress import Progress, logging_progress
from ennui.dispatch.threads import on_threads
from ennui.errors import BadInput, RunFailed, note
from ennui.running.planning import events_per_run
from ennui.running.sources import Source, prepare
from ennui.store import tenancy
from ennui.store.folder import PARTS, Folder, identical
from ennui.store.inventory import Inventory
from ennui.store.join import MissingRuns, join
from ennui.store.result import stored_study, verify
from ennui.store.saver import Saver
from ennui.store.shards import Shard, unfinished_shards
from ennui.study.compare import aligned_with, difference
from ennui.study.study import Study

_GO_ON = "Finished runs are kept, and the same command goes on from them."


def run(
    study: Source,
    out: str | Path | None = None,
    *,
    seeds: int | Sequence[int] | None = None,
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
    seeds, settings, model
        In place of the study's own, as --seeds, --set and --model.
    workers
        Threads. By default the cores that may be used.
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
    ready, path = prepare(study, out, seeds, settings, model)
    run_study(ready, path, logging_progress(str(path)), workers, overwrite, shard, scheduler)
    for text in [] if shard else summarise(path).notes():
        warnings.warn(text, RuntimeWarning, stacklevel=2)
    return path


@contextlib.contextmanager
def _explaining_disk_errors(folder: Folder) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = f"cannot write {folder.name}: {error.strerror or error}."
        if not folder.path.is_dir():
            raise BadInput(reason) from None
        raise RunFailed(f"{reason} {_GO_ON}") from None


@dataclass(frozen=True)
class Writer:
    """What the holder of a folder of parts can do."""

    folder: Folder
    dispatcher: Dispatcher
    overwrite: bool
    shard: Shard | None

    def _require_disk(self, inventory: Inventory, missing: int) -> None:
        """Room for the parts that are to come and, beside them, the joined file."""
        study, joining = inventory.study, not self.shard
        certain = missing * study.bytes_per_run + joining * inventory.file_bytes
        limits.require_disk(self.folder.name, certain)
        if study.event_outputs and missing > 1000:
            events = missing * events_per_run(study) * study.bytes_per_event
            limits.require_disk(self.folder.name, certain + events * (1 + joining))

    def fill(self, study: Study, earlier: Path | None = None) -> Inventory:
        """Compute the runs that are not on disk."""
        folder, shard = self.folder, self.shard
        inventory = Inventory(study, earlier, folder.parts(study, shard))
        wanted = ~inventory.done & (shard.mask(len(inventory.done)) if shard else True)
        self._require_disk(inventory, int(np.count_nonzero(wanted)))
        try:
            with Saver(
                inventory, folder.path, folder.stem(study, shard), tenancy.owner_of(shard)
            ) as saver:
                self.dispatcher.compute(study, wanted, saver.keep)
        except RunFailed as error:
            raise RunFailed(f"{error} {_GO_ON}") from None
        return inventory

    def finish(self, study: Study) -> None:
        """Compute what is missing and, unless this is a shard, make the result file."""
        folder = self.folder
        # Another writer may just have ended.
        earlier = folder.result_to_extend(study, self.overwrite)
        for _ in range(3):
            inventory = self.fill(study, earlier)
            with contextlib.suppress(MissingRuns):
                if not self.shard:
                    folder.result_to_extend(study, self.overwrite)  # it may have been added to
                    join(inventory, folder.result, folder.path, on_threads, self.dispatcher.workers)
                    tenancy.clear(folder)
                return
        raise RunFailed(f"the parts in {folder.path} keep being damaged. Check the disk.")


@contextlib.contextmanager
def writing(
    study: Study,
    path: Path,
    progress: Progress,
    workers: int | None,
    overwrite: bool,
    shard: Shard | None,
    scheduler: str | None,
) -> Iterator[Writer | None]:
    """None if the file is the study's result already."""
    folder = Folder(path)
    if folder.earlier_result(study, overwrite) and identical(stored_study(folder.result), study):
        attempt = folder.manifest()
        if not (attempt and identical(attempt.study, study)):
            verify(folder.result)
            if attempt:
                note(f"{path} is finished. Another study was begun over it. {folder.how_to_drop}")
            yield None
            return
    folder.result_to_extend(study, overwrite)
    if not folder.has_work():
        limits.require_disk(
            path, study.design.run_count * study.bytes_per_run / (shard.of if shard else 1)
        )
    with (
        dispatching(study, workers, scheduler, progress) as dispatcher,
        _explaining_disk_errors(folder),
        tenancy.writing(folder, study, shard, overwrite),
    ):
        yield Writer(folder, dispatcher, overwrite, shard)


def run_study(
    study: Study,
    path: Path,
    progress: Progress,
    workers: int | None = None,
    overwrite: bool = False,
    shard: str | None = None,
    scheduler: str | None = None,
) -> None:
    folder, share = Folder(path), Shard.parse(shard) if shard is not None else None
    attempt = folder.manifest()
    for stored in (attempt and attempt.study, folder.stored_study(overwrite)):
        if stored and stored.model_name == study.model_name and difference(stored, study):
            aligned = aligned_with(study, stored)
            study = study if difference(stored, aligned) else aligned
    with writing(study, path, progress, workers, overwrite, share, scheduler) as writer:
        if writer:
            writer.finish(study)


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
    folder = Folder(Path(path))
    if not folder.manifest():
        if any(folder.path.glob(PARTS)):
            raise BadInput(
                f"the parts of {path} lost their manifest. Run its study again: it will use them."
            )
        if not folder.result.exists():
            raise BadInput(f"there is nothing to merge: no shard has written to {path}.parts.")
        stored_study(folder.result)
        verify(folder.result)
        return Path(path)
    with _explaining_disk_errors(folder), tenancy.writing(folder):
        if manifest := folder.manifest():
            if manifest.study.fit:
                raise BadInput(f"{path} is an unfinished fit. Run the fit again.")
            earlier = folder.result_to_extend(manifest.study, manifest.overwrite)
            inventory = Inventory(manifest.study, earlier, folder.parts(manifest.study))
            if not inventory.done.all():
                raise BadInput(
                    f"{_unfinished(inventory.done, manifest.shards, path)} {folder.how_to_drop}"
                )
            limits.require_disk(folder.result, inventory.file_bytes)
            try:
                join(inventory, folder.result, folder.path, on_threads, joblib.cpu_count())
            except MissingRuns:
                raise RunFailed("a part changed during the merge. Merge again.") from None
        tenancy.clear(folder)
    return Path(path)


def _unfinished(done: Array, shards: int, path: str | Path) -> str:
    lack = f"{path} lacks {np.count_nonzero(~done):,} of its {len(done):,} runs."
    if not shards:
        return f"{lack} Run its study again to finish it."
    missing = ", ".join(f"{number}/{shards}" for number in unfinished_shards(done, shards))
    return f"{lack} These shards are missing or unfinished: {missing}. Run them, then merge."
