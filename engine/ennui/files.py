"""Reading users' text, and writing files that are either whole or absent."""

import contextlib
import errno
import os
import shutil
import sys
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from ennui import limits
from ennui.errors import BadInput

SAVE_AS_UTF_8 = "Save it with the encoding UTF-8."
_CANNOT_SYNC = (errno.EINVAL, errno.ENOTSUP, errno.ENOTTY, errno.ENOSYS, errno.EBADF)
_RENAME_ATTEMPTS = 20
# Windows would open a file as text, and remove its last byte if that is Ctrl-Z.
_BINARY = getattr(os, "O_BINARY", 0)


def check_readable(path: Path, most_bytes: int = limits.TEXT_FILE) -> None:
    """Refuse a file that cannot be opened, or that is too large."""
    try:
        size = path.stat().st_size
        if not path.is_fifo():  # opening a pipe would use it up
            path.open("rb").close()
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}.") from None
    if size > most_bytes:
        raise BadInput(f"{path} is larger than the limit of {limits.in_bytes(most_bytes)}.")


def read_text(
    path: Path,
    most_bytes: int = limits.TEXT_FILE,
    encoding: str = "utf-8",
    advice: str = SAVE_AS_UTF_8,
) -> str:
    """Read a user's text file, without the byte order mark that Excel puts before it.

    `advice` ends the message about a file that is not in this encoding.
    """
    check_readable(path, most_bytes)
    try:
        return path.read_text(encoding).removeprefix("\ufeff")
    except UnicodeError:
        raise BadInput(f"{path} is not {encoding.upper()} text. {advice}") from None


@contextlib.contextmanager
def replacing(path: Path, folder: Path | None = None, owner: str = "") -> Iterator[Path]:
    """Give a temporary file to write, which becomes `path` once it is whole and on disk.

    It lies in `folder`, or else beside `path`, and its name begins with a dot and `owner`. It takes
    the permissions of the file that it replaces. After an error, `path` is as it was.
    """
    temporary = (folder or path.parent) / f".{owner}{uuid.uuid4().hex}.tmp"
    try:
        yield temporary
        _sync(temporary, os.O_RDWR)
        _copy_permissions(path, temporary)
        _rename(temporary, path)
        with contextlib.suppress(PermissionError):  # not every folder can be opened
            _sync(path.parent, os.O_RDONLY)
    finally:
        with contextlib.suppress(FileNotFoundError, PermissionError):  # on Windows, if still open
            temporary.unlink()


def _rename(source: Path, target: Path) -> None:
    """Rename a file over another. Windows refuses while that is open, as it may be for a moment."""
    for _ in range(_RENAME_ATTEMPTS if os.name == "nt" else 0):
        with contextlib.suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(0.05)
    try:
        source.replace(target)
    except PermissionError as error:
        advice = "If another program has it open, close it there"
        raise PermissionError(error.errno, f"{error.strerror}. {advice}") from None


def release_cache(path: Path) -> None:
    """Tell the system that a file will not be read again, so that it can reuse its cache."""
    if hasattr(os, "posix_fadvise"):  # macOS has none
        with contextlib.suppress(OSError), path.open("rb", buffering=0) as stream:
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _copy_permissions(source: Path, target: Path) -> None:
    """Give `target` the mode and the group of `source`, if that exists and it is allowed."""
    with contextlib.suppress(FileNotFoundError, PermissionError):
        shutil.copymode(source, target)
        if os.name == "posix":
            os.chown(target, uid=-1, gid=source.stat().st_gid)  # -1 leaves the user as it is


def _sync(path: Path, mode: int) -> None:
    """Wait until a file or a folder is on disk, where the file system can promise that."""
    descriptor = os.open(path, mode | _BINARY)
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":  # there fsync stops at the drive's own cache
            import fcntl

            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    except OSError as error:
        if error.errno not in _CANNOT_SYNC:
            raise
    finally:
        os.close(descriptor)
