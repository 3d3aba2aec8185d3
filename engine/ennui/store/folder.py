"""FILE.parts: the folder of an unfinished result, and who may write to it.

It holds the parts, a manifest that names their study, and locks. A writer has it alone, or is one
shard among others. The locks are of the POSIX kind that GPFS, BeeGFS, Lustre and NFS share among
their nodes. The system releases them however a process ends, so none is ever stale.
"""

import contextlib
import hashlib
import json
import os
import shlex
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ennui.errors import BadInput
from ennui.files import replacing
from ennui.store.header import header_text
from ennui.store.layout import new_file
from ennui.store.part import Part, read_part, write_part
from ennui.store.result import (
    additions,
    format_version,
    open_result,
    store_checksums,
    stored_study,
    study_in,
    verify,
)
from ennui.store.shards import Shard
from ennui.study.compare import difference
from ennui.study.study import Study

SUFFIX = ".parts"
_PARTS = "part-*.h5"
_ENTRY_LOCK = "door.lock"  # held for a moment, by whoever enters the folder or clears it
_WRITER_LOCK = "writer.lock"  # held by the sole writer, or shared among shards
_HELD_HERE: dict[Path, object] = {}  # a POSIX lock does not keep out its own process


class Manifest(NamedTuple):
    """What the parts in a folder are for."""

    study: Study
    shards: int  # 0 when it is not run in shards
    overwrite: bool


def _what_was_asked(study: Study) -> dict[str, Any]:
    """Give a study's header without what a later release may change in the same study.

    That is the wording of descriptions, parameters that stand at their defaults, and the clocks.
    """
    header: dict[str, Any] = json.loads(header_text(study))
    defaults = {each["name"]: each["default"] for each in header.pop("parameters")}
    header["params"] = {
        k: value for k, value in header["params"].items() if value != defaults.get(k)
    }
    header["outputs"] = [each["name"] for each in header["outputs"]]
    header["flags"] = list(header["flags"])
    del header["clocks"]
    return header


def identical(old: Study, new: Study) -> bool:
    """Tell whether two studies have the same runs in the same order, under the same labels."""
    if _what_was_asked(old) != _what_was_asked(new):
        return False
    if old.design.seed_count != new.design.seed_count:  # the last pool may differ in size alone
        return False
    old_columns = old.design.coordinates | old.design.participants
    for name, column in (new.design.coordinates | new.design.participants).items():
        are_floats = column.dtype.kind == "f" and old_columns[name].dtype.kind == "f"
        if not np.array_equal(old_columns[name], column, equal_nan=are_floats):
            return False
    return True


def _family(study: Study) -> str:
    """Give the beginning of the name of any part that could serve this study."""
    shared = json.dumps([format_version(study), study.basis])
    return "part-" + hashlib.sha256(shared.encode()).hexdigest()[:12]


class Folder:
    """The folder beside a result file, as one command sees it.

    With a `shard`, it touches only that shard's files. With `overwrite`, the result file counts as
    absent, though it stays until its successor is whole.
    """

    def __init__(self, result: Path, shard: Shard | None = None, overwrite: bool = False) -> None:
        self.name = result  # as the user gave it, for messages
        self.result = result.expanduser().resolve()
        self.path = self.result.with_name(self.result.name + SUFFIX)
        self.shard = shard
        self.overwrite = overwrite
        self._manifest_path = self.path / "study.h5"
        self._owner = f"shard{shard.number}-" if shard else ""  # begins temporary files' names

    @property
    def how_to_drop(self) -> str:
        shown = self.path if self.name.is_symlink() else f"{self.name}{SUFFIX}"
        return f"To drop the unfinished runs: rm -r {shlex.quote(str(shown))}"

    def has_parts(self) -> bool:
        return any(self.path.glob(_PARTS))

    def has_work(self) -> bool:
        """Tell whether a study has been begun here."""
        return self._manifest_path.exists() or self.has_parts()

    def manifest(self) -> Manifest | None:
        """Read the manifest. The parts do not depend on it, so a damaged one counts as none."""
        with contextlib.suppress(BadInput), open_result(self._manifest_path) as file:
            shards = int(file.attrs["shards"])
            return Manifest(study_in(file), shards, bool(file.attrs["overwrite"]))
        return None

    def _write_manifest(self, manifest: Manifest) -> None:
        with (
            replacing(self._manifest_path, owner=self._owner) as temporary,
            temporary.open("w+b") as stream,
            new_file(stream, manifest.study, {}) as file,
        ):
            file.attrs.update(shards=manifest.shards, overwrite=int(manifest.overwrite))
            store_checksums(file, {})

    def stem(self, study: Study) -> str:
        """Give the beginning of the names of this writer's parts."""
        if self.shard is None:
            return _family(study)
        runs = hashlib.sha256(study.ids.tobytes() + study.design.last_seeds.tobytes()).hexdigest()
        return f"{_family(study)}-{runs[:8]}-of{self.shard.of}-shard{self.shard.number}"

    def save(self, part: Part, study: Study, stem: str) -> Path:
        """Write a part, under a name that begins with this writer's `stem`."""
        return write_part(part, study, self.path / f"{stem}-{part.numbers[0]:09d}", self._owner)

    def parts(self, study: Study) -> list[Path]:
        """List the parts that may hold the study's runs, but for those of fellow shards."""
        paths = sorted(self.path.glob(f"{_family(study)}-*.h5"))
        if self.shard is None:
            return paths
        own = self.stem(study)
        fellows = own.rstrip("0123456789")
        return [p for p in paths if p.name.startswith(f"{own}-") or not p.name.startswith(fellows)]

    def finished_study(self) -> Study | None:
        """Read the study of the result file, if there is one to extend."""
        if self.result.is_dir():
            raise BadInput(f"{self.name} is a folder. Name the result file, such as result.h5.")
        if self.overwrite or not self.result.exists():
            return None
        try:
            return stored_study(self.result)
        except BadInput as error:
            raise BadInput(f"{error} Write elsewhere, or replace it with --overwrite.") from None

    def earlier_result(self, study: Study) -> Path | None:
        """Give the result file, if there is one. Refuse it unless `study` contains its study."""
        finished = self.finished_study()
        if not finished:
            return None
        if reason := difference(finished, study):
            raise BadInput(
                f"{self.name} holds another study: {reason}. Write elsewhere with -o, or replace "
                "it with --overwrite."
            )
        return self.result

    def result_to_extend(self, study: Study) -> Path | None:
        """Like `earlier_result`, for a writer, which must not lose what others added to it."""
        earlier = self.earlier_result(study)
        if not earlier:
            return None
        with open_result(earlier) as file:
            added = additions(file)
        if added:
            raise BadInput(
                f"{self.name} holds {', '.join(added)}, which Ennui did not write and cannot "
                "extend. Move that to a file of its own, write elsewhere with -o, or drop it "
                "and compute all anew with --overwrite."
            )
        return earlier

    def is_in_the_way(self, study: Study) -> bool:
        """Tell whether the result file is damaged, or holds a study that this one lacks."""
        try:
            if earlier := self.earlier_result(study):
                verify(earlier)
        except BadInput:
            return True
        return False

    @contextlib.contextmanager
    def locked(self, study: Study | None = None) -> Iterator[None]:
        """Hold the folder for writing, and make it this study's. With none, it keeps its own."""
        busy = BadInput(f"another process is writing {self.name}. Wait for it, or write elsewhere.")
        with contextlib.ExitStack() as held:
            if _HELD_HERE.setdefault(self.path, held) is not held:
                raise busy
            held.callback(_HELD_HERE.pop, self.path)
            with _trying_lock(self.path / _ENTRY_LOCK, wait=True):
                with _trying_lock(self.path / _WRITER_LOCK) as is_alone:
                    pass
                if not self._take_writer_locks(held):
                    raise busy
                self._remove(f".{self._owner}*.tmp")
                if study:
                    self._dedicate_to(study, is_alone or not self.shard)
            try:
                yield
            except BadInput:
                if not self.shard and not self.has_parts():
                    self.clear()
                raise

    def _take_writer_locks(self, held: contextlib.ExitStack) -> bool:
        """Lock out all other writers or, for a shard, all but the other shards."""
        if not self.shard:
            return held.enter_context(_trying_lock(self.path / _WRITER_LOCK))
        if not held.enter_context(_trying_lock(self.path / _WRITER_LOCK, shared=True)):
            return False
        return held.enter_context(_trying_lock(self.path / f"{self.shard.number}.lock"))

    def _dedicate_to(self, study: Study, is_alone: bool) -> None:
        """Write the study's manifest, unless that would cross other writers or lose their runs."""
        shards = self.shard.of if self.shard else 0
        found = self.manifest()
        is_same = found is not None and identical(found.study, study)
        if found and not is_alone and not (is_same and found.shards == shards):
            raise BadInput(f"shards of another study, or of another N, are writing {self.name}.")
        reason = None if is_same else self._why_parts_would_be_lost(found, study)
        if reason and not self.overwrite:
            raise BadInput(
                f"{self.name}{SUFFIX}, which is unfinished, holds another study: {reason}. "
                f"Finish that one, write elsewhere with -o, or use --overwrite. {self.how_to_drop}"
            )
        if reason and not self.shard:
            self._remove(_PARTS)
        if not (found and is_same and (found.shards, found.overwrite) == (shards, self.overwrite)):
            self._write_manifest(Manifest(study, shards, self.overwrite))

    def _why_parts_would_be_lost(self, found: Manifest | None, study: Study) -> str | None:
        if not self.has_parts():
            return None
        if found:
            return difference(found.study, study)
        for path in self.path.glob(_PARTS):
            part = read_part(path, study, ())
            if part and (not path.name.startswith(_family(study)) or part.numbers.min() < 0):
                return "its manifest is lost, and it has runs that this study lacks"
        return None

    def _remove(self, pattern: str) -> None:
        for path in self.path.glob(pattern):
            path.unlink(missing_ok=True)

    def clear(self) -> None:
        """Remove the folder. This is for the sole writer, once nothing in it is needed."""
        self._remove(_PARTS)
        self._remove(".*.tmp")
        self._manifest_path.unlink(missing_ok=True)
        with _trying_lock(self.path / _ENTRY_LOCK, wait=True):
            entry_last = sorted(self.path.glob("*.lock"), key=lambda p: p.name == _ENTRY_LOCK)
            for lock in entry_last:
                lock.unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # someone else's files stay, and so does their folder
            self.path.rmdir()


@contextlib.contextmanager
def _trying_lock(path: Path, shared: bool = False, wait: bool = False) -> Iterator[bool]:
    """Try to lock a file, and give whether that worked.

    Its last holder may remove the file and its folder meanwhile. It is then made and tried anew.
    """
    from fasteners import InterProcessReaderWriterLock

    while True:
        lock = InterProcessReaderWriterLock(path)
        acquire = lock.acquire_read_lock if shared else lock.acquire_write_lock
        try:
            is_taken = acquire(blocking=wait)
        except FileNotFoundError:
            continue
        except threading.ThreadError as error:
            raise OSError(f"its file system gives no locks ({error})") from None
        try:
            if _is_still_at(path, lock.lockfile.fileno()):
                yield is_taken
                return
        finally:
            lock.release_write_lock()  # of either kind; it closes the file too


def _is_still_at(path: Path, descriptor: int) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False
