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


def _is_hdf5(path: Path) -> bool:
    import h5py  # not at the top, so that the command line starts quickly

    return bool(h5py.is_hdf5(path))


def check_export(path: Path, overwrite: bool = False, needed: Iterable[Path] = ()) -> None:
    """Refuse a path where writing would lose something. `needed` are the command's own files."""
    target = path.resolve()  # a symbolic link is written through
    if any(target == each.resolve() for each in needed):
        raise BadInput(f"this command needs {path}, so it cannot write there. Choose another name.")
    if target.suffix.lower() in _RESERVED_SUFFIXES:
        raise BadInput(f"{target} is named like a study, a model or a result. Choose another name.")
    if not path.exists():
        return
    if not path.is_file():
        raise BadInput(f"{path} is not a plain file. Choose another name.")
    if _is_hdf5(path):
        raise BadInput(f"{path} is an HDF5 file, such as a result. Choose another name.")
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
        _record_checksum(_checksum_file(path), checksum)


def _record_checksum(file: Path, checksum: bytes) -> None:
    """Write a checksum's file, and never through a link, which could lead to any other file."""
    if file.parent.is_symlink():
        return
    file.parent.mkdir(exist_ok=True)
    file.unlink(missing_ok=True)
    with file.open("xb") as stream:
        stream.write(checksum)
