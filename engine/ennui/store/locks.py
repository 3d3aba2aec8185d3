"""Keeping rival writers out of a folder.

A writer creates a lock file, whose name gives its role and its process, and then looks at the
other lock files. Of two rivals, at least one therefore sees the other.

A lock file counts only while its owner is alive, so a killed writer leaves nothing in the way.
On the same machine, the process shows that. From another machine, the file's lock shows it, if
the file system has locks.
"""

import contextlib
import os
import random
import socket
import threading
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil
from fasteners import InterProcessLock

_ATTEMPTS = 4
_LONGEST_RETREAT_SECONDS = 0.05


@contextlib.contextmanager
def try_claim(folder: Path, role: str, is_rival: Callable[[str], bool]) -> Iterator[bool]:
    """Try to claim a folder in a role, and yield whether that succeeded.

    It fails if a live writer has a role for which `is_rival` is true. The folder is created if it
    is missing, and is removed at the end if it is empty.
    """
    own = folder / f"{role}@{os.getpid()}@{_identity(os.getpid())}@{uuid.uuid4().hex[:8]}.lock"
    try:
        for _ in range(_ATTEMPTS):
            with contextlib.ExitStack() as held:
                held.callback(_remove, own)
                if _try_lock(own, held) and not _has_rival(own, is_rival):
                    yield True
                    return
            # Two writers that start together each see the other. One comes back sooner.
            time.sleep(random.SystemRandom().uniform(0, _LONGEST_RETREAT_SECONDS))
        yield False
    finally:
        with contextlib.suppress(OSError):
            folder.rmdir()


def _identity(pid: int) -> str | None:
    """Identify a live process by its machine and its start, since process ids are reused."""
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return f"{zlib.crc32(socket.gethostname().encode()):x}-{process.create_time():.0f}"
    return None


def _try_lock(path: Path, held: contextlib.ExitStack) -> bool:
    """Create a file and lock it until `held` closes. Return False if another process has it."""
    lock = InterProcessLock(path)
    try:
        is_locked = lock.acquire(blocking=False)
    except FileNotFoundError:  # the last writer has just removed the folder
        return False
    except threading.ThreadError:  # this file system has no locks
        held.callback(lock.lockfile.close)
        return True
    held.callback(lock.release if is_locked else lock.lockfile.close)
    return bool(is_locked)


def _has_rival(own: Path, is_rival: Callable[[str], bool]) -> bool:
    """Tell whether a rival is alive, and remove the lock files of those that are not."""
    for path in own.parent.glob("*.lock"):
        role, *owner = path.stem.split("@")
        if path == own or not is_rival(role):
            continue
        if owner and _identity(int(owner[0])) == owner[1]:
            return True
        with contextlib.ExitStack() as held:
            if not _try_lock(path, held):
                return True
        _remove(path)
    return False


def _remove(path: Path) -> None:
    """Remove a lock file, unless it is gone or, on Windows, another writer is looking at it."""
    with contextlib.suppress(FileNotFoundError, PermissionError):
        path.unlink()
