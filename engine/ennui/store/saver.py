"""Saving finished runs within seconds, in few parts.

A large block is a part of its own. Small ones wait for each other for a moment, and their parts are
later written again as one, so that a long study leaves about one part for each 2 MB.
"""

import threading
from pathlib import Path

import numpy as np

from ennui.arrays import Array
from ennui.store.block import Block, concatenated
from ennui.store.inventory import Inventory
from ennui.store.parts import write_part

LARGE_BYTES = 2_000_000
WAIT_SECONDS = 2.0
_SMALL_PARTS = 16  # the first so many are written at once, and there are never more


class Saver:
    """Any thread may use it. On leaving its context, all that it was given is on disk."""

    def __init__(self, inventory: Inventory, folder: Path, stem: str, owner: str) -> None:
        self._inventory = inventory
        self._folder = folder
        self._stem = stem
        self._owner = owner
        self._small: list[tuple[Array, Block]] = []  # the first `_saved` are in `_small_parts`
        self._small_parts: list[Path] = []
        self._saved = self._small_bytes = self._written = 0
        self._lock, self._closed = threading.RLock(), False
        self._timer: threading.Timer | None = None
        self._error: OSError | None = None

    def __enter__(self) -> "Saver":
        return self

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._closed = True
            self._flush()
        if self._error and not error[0]:
            raise self._error

    def keep(self, numbers: Array, block: Block) -> None:
        if self._error:
            raise self._error
        size = max(block.size, len(numbers) * self._inventory.study.bytes_per_run)
        if size >= LARGE_BYTES and not self._closed:
            self._write([(numbers, block)])
            return
        with self._lock:
            if self._closed:
                return
            self._small.append((numbers, block))
            self._small_bytes += size
            if self._written < _SMALL_PARTS or self._small_bytes >= LARGE_BYTES:
                self._flush()
            elif not self._timer:
                self._timer = threading.Timer(WAIT_SECONDS, self._flush)
                self._timer.daemon = True
                self._timer.start()

    def _write(self, pieces: list[tuple[Array, Block]]) -> Path:
        study, numbers = self._inventory.study, np.concatenate([each for each, _ in pieces])
        block = concatenated([each for _, each in pieces], study.outputs, study.sizes)
        path = write_part(self._folder, f"{self._stem}-{numbers[0]:09d}", block, self._owner)
        with self._lock:
            self._inventory.add(path, numbers, block)
        return path

    def _flush(self) -> None:
        with self._lock:
            if self._timer:
                self._timer.cancel()
            self._timer, full = None, self._small_bytes >= LARGE_BYTES
            if self._saved == len(self._small):
                return
            gathering = full or (len(self._small_parts) >= _SMALL_PARTS and not self._closed)
            try:
                path = self._write(self._small[0 if gathering else self._saved :])
                while gathering and self._small_parts:
                    self._inventory.parts.pop(self._small_parts[-1])
                    self._small_parts.pop().unlink(missing_ok=True)
            except OSError as error:
                self._error = error
                return
            self._small_parts.append(path)
            self._saved, self._written = len(self._small), self._written + 1
            if full:
                self._small = []
                self._small_parts = []
                self._saved = 0
                self._small_bytes = 0
