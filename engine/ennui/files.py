"""Reading users' text, and writing files that are either whole or absent."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

from ennui import limits
from ennui.errors import BadInput


def read_text(path: Path, most_bytes: int = limits.TEXT_FILE) -> str:
    try:
        if path.stat().st_size > most_bytes:
            raise BadInput(f"{path} is larger than the limit of {limits.in_bytes(most_bytes)}.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text. Save it with the encoding UTF-8.") from None


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def replacing(path: Path, folder: Path | None = None) -> Iterator[Path]:
    """A temporary file, in `folder` or beside `path`, that becomes `path` once it is on disk."""
    temporary = (folder or path.parent) / f".{uuid.uuid4().hex}.tmp"
    try:
        yield temporary
        _sync(temporary)
        temporary.replace(path)
        _sync(path.parent)
    finally:
        temporary.unlink(missing_ok=True)


@contextlib.contextmanager
def exporting(path: Path) -> Iterator[Path]:
    """Like `replacing`, for a table or an image, which must never take a result's place."""
    import h5py

    if path.is_file() and h5py.is_hdf5(path):
        raise BadInput(f"{path} is an HDF5 file, and is left as it is. Choose another name.")
    if path.exists() and not path.is_file():
        raise BadInput(f"{path} is not a plain file. Choose another name.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}.") from None
    with replacing(path.resolve()) as temporary:
        yield temporary
