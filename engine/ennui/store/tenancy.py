"""Holding a folder of parts: alone, or as one shard among others."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from ennui.errors import BadInput
from ennui.store import locks
from ennui.store.folder import PARTS, SUFFIX, Folder, Manifest, identical
from ennui.store.parts import family, read_part
from ennui.store.shards import Shard
from ennui.study.compare import difference
from ennui.study.study import Study

_DOOR, _WRITER = "door.lock", "writer.lock"
_HELD_HERE: dict[Path, object] = {}  # a POSIX lock does not keep out its own process


def owner_of(shard: Shard | None) -> str:
    """How a writer's temporary files are named."""
    return f"shard{shard.number}-" if shard else ""


def _holds_other_runs(folder: Folder, study: Study) -> bool:
    for path in folder.path.glob(PARTS):
        block = read_part(path, ())
        if block and not (
            path.name.startswith(family(study))
            and study.number_runs(block.ids, block.seeds).min() >= 0
        ):
            return True
    return False


def _adopt(folder: Folder, wanted: Manifest, shard: Shard | None, alone: bool) -> None:
    """Make this the folder's study."""
    found = folder.manifest()
    same = found is not None and identical(found.study, wanted.study)
    if found and not alone and not (same and found.shards == wanted.shards):
        raise BadInput(f"shards of another study, or of another N, are writing {folder.name}.")
    if not same and any(folder.path.glob(PARTS)):
        reason = difference(found.study, wanted.study) if found else None
        if not found and _holds_other_runs(folder, wanted.study):
            reason = "its manifest is lost, and it has runs that this study lacks"
        if reason and not wanted.overwrite:
            raise BadInput(
                f"{folder.name}{SUFFIX}, which is unfinished, holds another study: {reason}. "
                "Finish that one, write elsewhere with -o, or use --overwrite. "
                f"{folder.how_to_drop}"
            )
        if reason and not shard:
            folder.remove(PARTS)
    if not (found and same and found[1:] == wanted[1:]):
        folder.write_manifest(wanted, owner_of(shard))


def _enter(folder: Folder, shard: Shard | None, held: contextlib.ExitStack) -> tuple[bool, bool]:
    """Take the writer's locks. Gives whether that worked, and whether nobody else is here."""
    if not shard:
        alone = held.enter_context(locks.trying(folder.path / _WRITER))
        return alone, alone
    with locks.trying(folder.path / _WRITER) as alone:
        pass
    beside = held.enter_context(locks.trying(folder.path / _WRITER, shared=True))
    return beside and held.enter_context(locks.trying(folder.path / f"{shard.number}.lock")), alone


@contextlib.contextmanager
def writing(
    folder: Folder, study: Study | None = None, shard: Shard | None = None, overwrite: bool = False
) -> Iterator[None]:
    """With no study, the folder keeps the one that it has. A shard touches only its own files."""
    busy = BadInput(f"another process is writing {folder.name}. Wait for it, or write elsewhere.")
    with contextlib.ExitStack() as held:
        if _HELD_HERE.setdefault(folder.path, held) is not held:
            raise busy
        held.callback(_HELD_HERE.pop, folder.path)
        with locks.trying(folder.path / _DOOR, wait=True):
            entered, alone = _enter(folder, shard, held)
            if not entered:
                raise busy
            folder.remove(f".{owner_of(shard)}*.tmp")
            if study:
                _adopt(folder, Manifest(study, shard.of if shard else 0, overwrite), shard, alone)
        try:
            yield
        except BadInput:
            if not shard and not any(folder.path.glob(PARTS)):
                clear(folder)
            raise


def clear(folder: Folder) -> None:
    """For the sole writer, once nothing here is needed."""
    folder.remove(PARTS)
    folder.remove(".*.tmp")
    folder.manifest_path.unlink(missing_ok=True)
    with locks.trying(folder.path / _DOOR, wait=True):
        for lock in sorted(folder.path.glob("*.lock"), key=lambda path: path.name == _DOOR):
            lock.unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # someone else's files stay, and so does their folder
        folder.path.rmdir()
