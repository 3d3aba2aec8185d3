"""FILE.parts: the parts of an unfinished result, their study, and their writers' locks."""

import contextlib
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ennui.errors import BadInput
from ennui.files import replacing
from ennui.store import locks
from ennui.store.layout import new_file, open_result, read_study, study_in
from ennui.store.parts import family
from ennui.store.shards import Shard
from ennui.study.compare import difference, identical
from ennui.study.definition import Study
from ennui.study.identity import Identity

_OURS = ("part-*.h5", ".*.tmp", "*.lock")


class Manifest(NamedTuple):
    study: Study
    shards: int  # 0 when it is not run in shards
    overwrite: bool


class Folder:
    def __init__(self, result: Path) -> None:
        self.name, self.result = result, result.expanduser().resolve()
        self.path = self.result.with_name(f"{self.result.name}.parts")
        self._manifest, self._door = self.path / "study.h5", self.path / "door.lock"

    def manifest(self) -> Manifest | None:
        """None if there is none. The parts do not depend on it, so a damaged one is none too."""
        with contextlib.suppress(BadInput, KeyError, OSError), open_result(self._manifest) as file:
            return Manifest(
                study_in(file), int(file.attrs["shards"]), bool(file.attrs["overwrite"])
            )
        return None

    def stem(self, identity: Identity, shard: Shard | None) -> str:
        """How a writer's parts are named."""
        if shard is None:
            return family(identity.study)
        runs = hashlib.sha256(identity.ids.tobytes() + identity.study.seeds.tobytes()).hexdigest()
        return f"{family(identity.study)}-{runs[:8]}-of{shard.of}-shard{shard.number}"

    def parts(self, identity: Identity, shard: Shard | None = None) -> list[Path]:
        """Those that may hold the study's runs, less those of this shard's fellows."""
        found = sorted(self.path.glob(f"{family(identity.study)}-*.h5"))
        if shard is None:
            return found
        mine = self.stem(identity, shard)
        fellows = mine.rstrip("0123456789")
        return [p for p in found if p.name.startswith(f"{mine}-") or not p.name.startswith(fellows)]

    def earlier_result(self, identity: Identity, overwrite: bool) -> Path | None:
        """The result file, if there is one to extend."""
        if self.result.is_dir():
            raise BadInput(f"{self.name} is a folder. Name the result file, such as result.h5.")
        if overwrite or not self.result.exists():
            return None
        try:
            stored = Identity(read_study(self.result))
        except BadInput as error:
            raise BadInput(f"{error} Write elsewhere, or replace it with --overwrite.") from None
        self._refuse_other(stored, identity, str(self.name))
        return self.result

    def _refuse_other(self, stored: Identity, identity: Identity, holder: str) -> None:
        if reason := difference(stored, identity):
            raise BadInput(
                f"{holder} holds another study: {reason}. Write elsewhere with -o, or replace it "
                "with --overwrite."
            )

    def _adopt(self, identity: Identity, manifest: Manifest, alone: bool) -> None:
        """Make this the folder's study."""
        found = self.manifest()
        same = found is not None and identical(found.study, manifest.study)
        if found and not alone and not (same and found.shards == manifest.shards):
            raise BadInput(f"shards of another study, or of another N, are writing {self.name}.")
        if found and not same and any(self.path.glob(_OURS[0])):
            stored = Identity(found.study)
            if not manifest.overwrite:
                self._refuse_other(stored, identity, f"{self.name}.parts, which is unfinished,")
            elif difference(stored, identity):
                self._remove(_OURS[0])
        if not (found and same and found[1:] == manifest[1:]):
            with (
                replacing(self._manifest) as temporary,
                temporary.open("w+b") as stream,
                new_file(stream, manifest.study, {}) as file,
            ):
                file.attrs.update(shards=manifest.shards, overwrite=int(manifest.overwrite))

    @contextlib.contextmanager
    def writing(
        self, identity: Identity | None = None, shard: Shard | None = None, overwrite: bool = False
    ) -> Iterator[None]:
        """Hold the folder, alone or beside other shards. With no study, keep the one it has."""
        busy = BadInput(f"another process is writing {self.name}. Wait for it, or write elsewhere.")
        with contextlib.ExitStack() as held:
            with locks.wait_for(self._door):
                writer = held.enter_context((self.path / "writer.lock").open("a+b"))
                alone = locks.take(writer)
                if not (locks.take(writer, shared=True) if shard else alone):
                    raise busy
                if shard and not locks.take(
                    held.enter_context((self.path / f"{shard.number}.lock").open("a+b"))
                ):
                    raise busy
                if alone:
                    self._remove(_OURS[1])
                if identity:
                    self._adopt(
                        identity,
                        Manifest(identity.study, shard.of if shard else 0, overwrite),
                        alone,
                    )
            try:
                yield
            except BadInput:
                if not shard and not any(self.path.glob(_OURS[0])):
                    self.clear()
                raise

    def _remove(self, pattern: str) -> None:
        for path in self.path.glob(pattern):
            path.unlink(missing_ok=True)

    def clear(self) -> None:
        """For the sole writer, once nothing here is needed."""
        self._manifest.unlink(missing_ok=True)
        for pattern in _OURS[:2]:
            self._remove(pattern)
        with locks.wait_for(self._door):
            for lock in sorted(self.path.glob(_OURS[2]), key=lambda path: path == self._door):
                lock.unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # someone else's files stay, and so does their folder
            self.path.rmdir()
