"""Locks on files, of the POSIX kind that GPFS, BeeGFS, Lustre and NFS share among their nodes.

The system releases them however a process ends, so none is ever stale.
"""

import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def trying(path: Path, shared: bool = False, wait: bool = False) -> Iterator[bool]:
    """Gives whether the lock was taken. Its last holder may have removed its file and folder."""
    from fasteners import InterProcessReaderWriterLock

    while True:
        lock = InterProcessReaderWriterLock(path)
        try:
            taken = (lock.acquire_read_lock if shared else lock.acquire_write_lock)(blocking=wait)
        except FileNotFoundError:
            continue
        except threading.ThreadError as error:
            raise OSError(f"its file system gives no locks ({error})") from None
        try:
            if _is_in_place(lock.lockfile.fileno(), path):
                yield taken
                return
        finally:
            lock.release_write_lock()  # of either kind; it closes the file too


def _is_in_place(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False
