"""Which of a study's runs are on disk, and where."""

import threading
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ennui.models.declaration import Array
from ennui.store.block import Block, Environment, combined
from ennui.store.reading import unique_runs
from ennui.study.definition import EVENT_COUNT
from ennui.study.identity import Identity


class Inventory:
    def __init__(self, identity: Identity, result: Path | None, parts: Iterable[Path]) -> None:
        study = identity.study
        self.identity, self.result = identity, result
        self.parts: list[Path] = []
        self.done = np.zeros(study.run_count, bool)
        self.event_counts = np.zeros(study.run_count if study.event_outputs else 0, np.int64)
        self.environment: Environment = {}
        self._lock = threading.Lock()
        names = [EVENT_COUNT.name] if study.event_outputs else []
        for found in unique_runs(identity, result, parts, names, self.done):
            self.add(*found)

    def add(self, path: Path, numbers: Array, block: Block) -> None:
        with self._lock:
            if path != self.result:
                self.parts.append(path)
            self.done[numbers] = True
            if len(self.event_counts):
                self.event_counts[numbers] = block.arrays[EVENT_COUNT.name]
            self.environment = combined(self.environment, block.environment)

    @property
    def file_bytes(self) -> int:
        """The size of the joined file, counting only the events that are known."""
        study = self.identity.study
        return (
            study.run_count * study.bytes_per_run
            + int(self.event_counts.sum()) * study.bytes_per_event
        )
