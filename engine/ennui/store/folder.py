"""FILE.parts: the parts of an unfinished result, and the manifest that names their study."""

import contextlib
import hashlib
import shlex
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ennui.errors import BadInput
from ennui.files import replacing
from ennui.store import checksums, result
from ennui.store.header import header_text
from ennui.store.layout import new_file
from ennui.store.parts import family
from ennui.store.result import additions, open_result, study_in, verify
from ennui.store.shards import Shard
from ennui.study.compare import difference
from ennui.study.study import Study

PARTS, SUFFIX = "part-*.h5", ".parts"


class Manifest(NamedTuple):
    study: Study
    shards: int  # 0 when it is not run in shards
    overwrite: bool


def identical(old: Study, new: Study) -> bool:
    """Whether the two would make the same file, labels and order included."""
    before, after = (each.design.coordinates | each.design.participants for each in (old, new))
    return header_text(old) == header_text(new) and all(
        np.array_equal(
            before[name], column, equal_nan=column.dtype.kind == before[name].dtype.kind == "f"
        )
        for name, column in after.items()
    )


class Folder:
    def __init__(self, result: Path) -> None:
        self.name, self.result = result, result.expanduser().resolve()
        self.path = self.result.with_name(self.result.name + SUFFIX)
        self.manifest_path = self.path / "study.h5"

    @property
    def how_to_drop(self) -> str:
        shown = self.path if self.name.is_symlink() else f"{self.name}{SUFFIX}"
        return f"To drop the unfinished runs: rm -r {shlex.quote(str(shown))}"

    def has_work(self) -> bool:
        return self.manifest_path.exists() or any(self.path.glob(PARTS))

    def manifest(self) -> Manifest | None:
        """None if there is none. The parts do not depend on it, so a damaged one is none too."""
        with contextlib.suppress(BadInput), open_result(self.manifest_path) as file:
            shards, overwrite = int(file.attrs["shards"]), bool(file.attrs["overwrite"])
            return Manifest(study_in(file), shards, overwrite)
        return None

    def write_manifest(self, manifest: Manifest, owner: str) -> None:
        with (
            replacing(self.manifest_path, owner=owner) as temporary,
            temporary.open("w+b") as stream,
            new_file(stream, manifest.study, {}) as file,
        ):
            file.attrs.update(shards=manifest.shards, overwrite=int(manifest.overwrite))
            checksums.seal(file, {})

    def stem(self, study: Study, shard: Shard | None) -> str:
        """How a writer's parts are named."""
        if shard is None:
            return family(study)
        runs = hashlib.sha256(study.ids.tobytes() + study.design.seeds.tobytes()).hexdigest()
        return f"{family(study)}-{runs[:8]}-of{shard.of}-shard{shard.number}"

    def parts(self, study: Study, shard: Shard | None = None) -> list[Path]:
        """Those that may hold the study's runs, less those of this shard's fellows."""
        found = sorted(self.path.glob(f"{family(study)}-*.h5"))
        if shard is None:
            return found
        mine = self.stem(study, shard)
        fellows = mine.rstrip("0123456789")
        return [p for p in found if p.name.startswith(f"{mine}-") or not p.name.startswith(fellows)]

    def stored_study(self, overwrite: bool) -> Study | None:
        """That of the result file, if there is one to extend."""
        if self.result.is_dir():
            raise BadInput(f"{self.name} is a folder. Name the result file, such as result.h5.")
        if overwrite or not self.result.exists():
            return None
        try:
            return result.stored_study(self.result)
        except BadInput as error:
            raise BadInput(f"{error} Write elsewhere, or replace it with --overwrite.") from None

    def earlier_result(self, study: Study, overwrite: bool) -> Path | None:
        """The result file, if there is one that `study` extends."""
        if not (stored := self.stored_study(overwrite)):
            return None
        if reason := difference(stored, study):
            raise BadInput(
                f"{self.name} holds another study: {reason}. Write elsewhere with -o, or replace "
                "it with --overwrite."
            )
        return self.result

    def is_in_the_way(self, study: Study) -> bool:
        """Whether the result file must be replaced for `study`: it is another's, or is damaged."""
        try:
            if earlier := self.earlier_result(study, overwrite=False):
                verify(earlier)
        except BadInput:
            return True
        return False

    def result_to_extend(self, study: Study, overwrite: bool) -> Path | None:
        """As `earlier_result`, for a writer. What others added to the file must not be lost."""
        if not (earlier := self.earlier_result(study, overwrite)):
            return None
        with open_result(earlier) as file:
            if added := additions(file):
                raise BadInput(
                    f"{self.name} holds {', '.join(added)}, which Ennui did not write and cannot "
                    "extend. Move that to a file of its own, write elsewhere with -o, or drop it "
                    "and compute all anew with --overwrite."
                )
        return earlier

    def remove(self, pattern: str) -> None:
        for path in self.path.glob(pattern):
            path.unlink(missing_ok=True)
