"""Writing tables, images and pages, without ever losing a file of the user's.

A table has no room for a signature. So each export's checksum is kept beside it, in the hidden
folder `.ennui`, and a file is replaced only if it still has that checksum.
"""

import contextlib
import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from ennui.errors import BadInput
from ennui.files import replacing

_CHECKSUM_FOLDER = ".ennui"
_RESERVED_SUFFIXES = (".toml", ".py", ".h5")  # of studies, models and results


def _checksum_file(path: Path) -> Path:
    """Give the path at which an export's checksum is kept."""
    path = path.resolve()
    return path.parent / _CHECKSUM_FOLDER / f"{path.name}.sha256"


def _checksum(path: Path) -> bytes:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest().encode()


def is_export(path: Path) -> bool:
    """Say whether Ennui wrote this file, and nothing has changed it since."""
    try:
        return _checksum_file(path).read_bytes() == _checksum(path)
    except OSError:
        return False


def check_export(path: Path, overwrite: bool = False, needed: Iterable[Path] = ()) -> None:
    """Refuse a path where writing would lose something. `needed` are the command's own files."""
    if any(path.resolve() == each.resolve() for each in needed):
        raise BadInput(f"this command needs {path}, so it cannot write there. Choose another name.")
    if path.suffix.lower() in _RESERVED_SUFFIXES:
        raise BadInput(f"{path} is named like a study, a model or a result. Choose another name.")
    if not path.exists():
        return
    if not path.is_file():
        raise BadInput(f"{path} is not a plain file. Choose another name.")
    is_empty = path.stat().st_size == 0
    if not (is_empty or overwrite or is_export(path)):
        raise BadInput(
            f"{path} is not an earlier output of Ennui's, or was changed since, so it is left as "
            "it is. Choose another name, or replace it with --overwrite."
        )


@contextlib.contextmanager
def exporting(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """Give a temporary file to write, which then becomes `path` if that loses nothing."""
    check_export(path, overwrite)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}.") from None
    with replacing(path.resolve()) as temporary:
        yield temporary
        checksum = _checksum(temporary)
        check_export(path, overwrite)  # it may have been saved to meanwhile
    with contextlib.suppress(OSError):  # without its checksum, the file is merely not replaced
        checksum_file = _checksum_file(path)
        checksum_file.parent.mkdir(exist_ok=True)
        checksum_file.write_bytes(checksum)
