"""Locks on files. The system releases them however a process ends, so none is ever stale."""

import contextlib
import fcntl
import os
from pathlib import Path
from typing import IO


def take(lock: IO[bytes], shared: bool = False) -> bool:
    """Take the lock if nobody is in the way."""
    try:
        fcntl.flock(lock, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def wait_for(path: Path) -> IO[bytes]:
    """An exclusive lock on a file that its last holder may have removed, with its folder."""
    while True:
        path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileNotFoundError), contextlib.ExitStack() as unless_kept:
            lock = unless_kept.enter_context(path.open("a+b"))
            fcntl.flock(lock, fcntl.LOCK_EX)
            if os.path.samestat(os.fstat(lock.fileno()), path.stat()):
                unless_kept.pop_all()
                return lock
