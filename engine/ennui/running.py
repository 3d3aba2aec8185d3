"""Studies to a file: running, resuming and extending them, and merging their shards."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ennui import limits
from ennui.analysis.summary import summarise
from ennui.dispatch.backlog import Backlog, Progress
from ennui.dispatch.threads import run_on_threads, worker_count
from ennui.errors import BadInput, RunFailed
from ennui.models.declaration import Array
from ennui.planning import events_per_run
from ennui.store.block import Block
from ennui.store.folder import Folder
from ennui.store.inventory import Inventory
from ennui.store.join import MissingRuns, join
from ennui.store.layout import read_study
from ennui.store.parts import write_part
from ennui.store.shards import Shard, unfinished_shards
from ennui.study.compare import identical
from ennui.study.identity import Identity
from ennui.study.job import Job
from ennui.study.request import Source
from ennui.study.resolve import prepare

Runner = Callable[[Backlog, Callable[[Array, Block], None]], None]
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
    """Run a study into the file `out`, or resume or extend the one there. Returns its path.

    `study` is a TOML file, a bundled study's name, an earlier result file, or a mapping with a
    study file's keys. The keywords are the options of `ennui run`; `settings` is --set.
    """
    job, path = prepare(study, out, seeds, settings, model)
    run_job(job, path, workers, overwrite, shard, scheduler)
    for note in [] if shard else summarise(path).notes():
        warnings.warn(note, RuntimeWarning, stacklevel=2)
    return path


@contextlib.contextmanager
def _runner(scheduler: str | None) -> Iterator[Runner]:
    if scheduler is None:
        yield run_on_threads
        return
    try:
        from ennui.dispatch.cluster import connected, run_on_cluster
    except ImportError:
        raise BadInput(
            '--scheduler needs Dask. In Ennui\'s folder: pip install ".[cluster]"'
        ) from None
    with connected(scheduler) as client:
        yield functools.partial(run_on_cluster, client)


@contextlib.contextmanager
def _explaining_disk_errors(folder: Folder) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = f"cannot write {folder.name}: {error.strerror or error}."
        if not folder.path.is_dir():
            raise BadInput(reason) from None
        raise RunFailed(f"{reason} {_GO_ON}") from None


def _require_disk(job: Job, path: Path, inventory: Inventory, missing: int, joining: bool) -> None:
    """Room for the parts that are to come and, beside them, the joined file."""
    study = job.study
    certain = missing * study.bytes_per_run + joining * inventory.file_bytes
    limits.require_disk(path, certain)
    if study.event_outputs and missing > 1000:
        events = missing * events_per_run(job) * study.bytes_per_event
        limits.require_disk(path, certain + events * (1 + joining))


def run_job(
    job: Job,
    path: Path,
    workers: int | None = None,
    overwrite: bool = False,
    shard: str | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> None:
    identity, folder, workers = job.identity, Folder(path), worker_count(job, workers)
    share = Shard.parse(shard) if shard is not None else None
    earlier = folder.earlier_result(identity, overwrite)
    if not folder.path.exists():
        if earlier and identical(read_study(earlier), job.study):
            return
        limits.require_disk(
            path, job.study.run_count * job.study.bytes_per_run / (share.of if share else 1)
        )
    stem = folder.stem(identity, share)

    def keep(numbers: Array, block: Block) -> None:
        inventory.add(write_part(folder.path, f"{stem}-{numbers[0]:09d}", block), numbers, block)

    with (
        _runner(scheduler) as runner,
        _explaining_disk_errors(folder),
        folder.writing(identity, share, overwrite),
    ):
        earlier = folder.earlier_result(identity, overwrite)  # another writer may just have ended
        for _ in range(3):
            inventory = Inventory(identity, earlier, folder.parts(identity, share))
            wanted = ~inventory.done & (share.mask(len(inventory.done)) if share else True)
            _require_disk(job, path, inventory, int(np.count_nonzero(wanted)), joining=not share)
            try:
                runner(Backlog(job, wanted, workers, progress), keep)
            except RunFailed as error:
                raise RunFailed(f"{error} {_GO_ON}") from None
            with contextlib.suppress(MissingRuns):
                if not share:
                    join(inventory, folder.result, folder.path)
                    folder.clear()
                return
        raise RunFailed(f"the parts in {folder.path} keep being damaged. Check the disk.")


def merge(path: str | Path) -> Path:
    """Join the finished shards of a study into its result file. It needs no model code."""
    folder = Folder(Path(path))
    if not folder.manifest():
        if not folder.result.exists():
            raise BadInput(f"there is nothing to merge: no shard has written to {path}.parts.")
        read_study(folder.result)
        return Path(path)
    with _explaining_disk_errors(folder), folder.writing():
        if manifest := folder.manifest():
            identity = Identity(manifest.study)
            earlier = folder.earlier_result(identity, manifest.overwrite)
            inventory = Inventory(identity, earlier, folder.parts(identity))
            if not inventory.done.all():
                raise BadInput(_unfinished(inventory.done, manifest.shards, path))
            limits.require_disk(folder.result, inventory.file_bytes)
            try:
                join(inventory, folder.result, folder.path)
            except MissingRuns:
                raise RunFailed("a part changed during the merge. Merge again.") from None
        folder.clear()
    return Path(path)


def _unfinished(done: Array, shards: int, path: str | Path) -> str:
    lack = f"{path} lacks {np.count_nonzero(~done):,} of its {len(done):,} runs."
    if not shards:
        return f"{lack} Run its study again to finish it."
    missing = ", ".join(f"{number}/{shards}" for number in unfinished_shards(done, shards))
    return f"{lack} These shards are missing or unfinished: {missing}. Run them, then merge."
