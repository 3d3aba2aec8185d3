"""The folder of an unfinished study: which study its parts are for, and which result it extends."""

import contextlib
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ennui.errors import BadInput
from ennui.files import replacing
from ennui.store.folder import PARTS, SUFFIX, Folder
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


class Manifest(NamedTuple):
    """What the parts in a folder are for."""

    study: Study
    shards: int  # 0 when it is not run in shards
    overwrite: bool


def _what_was_asked(study: Study) -> dict[str, Any]:
    """Give a study's header without its descriptions, its clocks and the values left at default.

    A finished result is not written again merely because one of those has changed.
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


def _team(study: Study, shards: int) -> str:
    """Name the writers that compute a study in so many shards."""
    runs = hashlib.sha256(study.ids.tobytes() + study.design.last_seeds.tobytes()).hexdigest()
    return f"{runs[:8]}-of{shards}"


class StudyFolder(Folder):
    """A study's folder as one command sees it. With a `shard`, it touches only that one's files."""

    def __init__(self, result: Path, shard: Shard | None = None, overwrite: bool = False) -> None:
        super().__init__(result, overwrite)
        self.shard = shard
        self._owner = f"shard{shard.number}-" if shard else ""

    def manifest(self) -> Manifest | None:
        """Read the manifest. The parts do not depend on it, so a damaged one counts as none."""
        with contextlib.suppress(BadInput), open_result(self.manifest_path) as file:
            shards = int(file.attrs["shards"])
            return Manifest(study_in(file), shards, bool(file.attrs["overwrite"]))
        return None

    def _write_manifest(self, manifest: Manifest) -> None:
        with (
            replacing(self.manifest_path, owner=self._owner) as temporary,
            temporary.open("w+b") as stream,
            new_file(stream, manifest.study, {}) as file,
        ):
            file.attrs.update(shards=manifest.shards, overwrite=int(manifest.overwrite))
            store_checksums(file, {})

    def stem(self, study: Study) -> str:
        """Give the beginning of the names of this writer's parts."""
        if self.shard is None:
            return _family(study)
        return f"{_family(study)}-{_team(study, self.shard.of)}-shard{self.shard.number}"

    def save(self, part: Part, study: Study, stem: str) -> Path:
        """Write a part, under a name that begins with this writer's `stem`."""
        return write_part(part, study, self.path / f"{stem}-{part.numbers[0]:09d}", self._owner)

    def parts(self, study: Study) -> list[Path]:
        """List the parts that may hold the study's runs, but for those of fellow shards."""
        paths = sorted(self.path.glob(f"{_family(study)}-*"))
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
    def locked_for(self, study: Study) -> Iterator[None]:
        """Hold the folder for writing, and make it this study's."""
        team = ""
        if self.shard:
            team = f"{_family(study).removeprefix('part-')}-{_team(study, self.shard.of)}"
        with self.locked(team, self._owner):
            self._dedicate_to(study)
            yield

    def _dedicate_to(self, study: Study) -> None:
        """Write the study's manifest, unless that would lose the runs of another study."""
        shards = self.shard.of if self.shard else 0
        found = self.manifest()
        is_same = found is not None and identical(found.study, study)
        reason = None if is_same else self._why_parts_would_be_lost(found, study)
        if reason and not self.overwrite:
            raise BadInput(
                f"{self.name}{SUFFIX}, which is unfinished, holds another study: {reason}. "
                f"Finish that one, write elsewhere with -o, or use --overwrite. {self.how_to_drop}"
            )
        if reason and not self.shard:
            self.remove(PARTS)
        if not (found and is_same and (found.shards, found.overwrite) == (shards, self.overwrite)):
            self._write_manifest(Manifest(study, shards, self.overwrite))

    def _why_parts_would_be_lost(self, found: Manifest | None, study: Study) -> str | None:
        if not self.has_parts():
            return None
        if found:
            return difference(found.study, study)
        for path in self.path.glob(PARTS):
            is_foreign = not path.name.startswith(_family(study))
            if is_foreign or ((part := read_part(path, study, ())) and part.numbers.min() < 0):
                return "it is a fit, or its manifest is lost and it has runs that this study lacks"
        return None
