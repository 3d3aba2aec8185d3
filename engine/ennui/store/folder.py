"""FILE.parts: the folder in which finished work is kept until the result file is whole."""

import contextlib
import shlex
from collections.abc import Iterator
from pathlib import Path

from ennui.errors import BadInput, RunFailed

SUFFIX = ".parts"
PARTS = "part-*"
_HOW_TO_RESUME = "Finished runs are kept, and the same command goes on from them."


class Folder:
    """The folder beside a result file. It holds parts, a manifest that describes them, and locks.

    With `overwrite`, the result file counts as absent, though it stays until it is replaced.
    """

    def __init__(self, result: Path, overwrite: bool = False) -> None:
        self.name = result  # as the user gave it, for messages
        self.result = result.expanduser().resolve()
        self.path = self.result.with_name(self.result.name + SUFFIX)
        self.manifest_path = self.path / "study.h5"
        self.overwrite = overwrite

    @property
    def how_to_drop(self) -> str:
        shown = self.path if self.name.is_symlink() else f"{self.name}{SUFFIX}"
        return f"To drop the unfinished runs: rm -r {shlex.quote(str(shown))}"

    def has_parts(self) -> bool:
        return any(self.path.glob(PARTS))

    def has_work(self) -> bool:
        """Tell whether any work has been begun here."""
        return self.manifest_path.exists() or self.has_parts()

    @contextlib.contextmanager
    def locked(self, team: str = "", owner: str = "") -> Iterator[None]:
        """Hold the folder for writing, and say how to go on after any failure in that time.

        A writer has the folder to itself, or shares it with the other owners of its `team`.
        `owner` begins the names of its temporary files.
        """
        from ennui.store.locks import try_claim  # readers do not need its libraries

        role = f"{team}+{owner}"

        def is_rival(other: str) -> bool:
            return not team or other == role or not other.startswith(f"{team}+")

        is_claimed = False
        try:
            with try_claim(self.path, role, is_rival) as is_claimed:
                if not is_claimed:
                    raise BadInput(
                        f"another process is writing {self.name}. Wait for it, or write elsewhere. "
                        "Only different shards of one study, with the same N, can run side by side."
                    )
                self.remove(f".{owner}*.tmp")
                try:
                    yield
                except BadInput:
                    if not team and not self.has_parts():
                        self.clear()
                    raise
        except RunFailed as error:
            raise RunFailed(f"{error} {_HOW_TO_RESUME}") from None
        except OSError as error:
            reason = f"cannot write {self.name}: {error.strerror or error}."
            if not is_claimed:
                raise BadInput(reason) from None
            raise RunFailed(f"{reason} {_HOW_TO_RESUME}") from None

    def remove(self, pattern: str) -> None:
        """Remove the files whose names match a pattern."""
        for path in self.path.glob(pattern):
            path.unlink(missing_ok=True)

    def clear(self) -> None:
        """Remove all work. The folder itself goes when its last writer leaves."""
        self.remove(PARTS)
        self.remove(".*.tmp")
        self.manifest_path.unlink(missing_ok=True)

    def remove_if_abandoned(self) -> None:
        """Remove a folder that holds no work, as a kill during the clean-up leaves it."""
        if self.path.is_dir() and not self.has_work():
            with contextlib.suppress(BadInput, RunFailed), self.locked():
                pass
