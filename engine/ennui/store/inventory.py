"""Which of a study's runs are on disk, and where."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ennui.arrays import Array
from ennui.declare.output import EVENT_COUNT
from ennui.store.block import Block, Environment, combined
from ennui.store.reading import UniqueRuns
from ennui.study.study import Study


class Inventory:
    def __init__(self, study: Study, result: Path | None, parts: Iterable[Path]) -> None:
        self.study, self.result = study, result
        self.parts: dict[Path, None] = {}
        self.done = np.zeros(study.design.run_count, bool)
        self.event_counts = np.zeros(len(self.done) if study.event_outputs else 0, np.int64)
        self.environment: Environment = {}
        names = [EVENT_COUNT.name] if study.event_outputs else []
        for found in UniqueRuns(study, result, parts, names):
            self.add(*found)

    def add(self, path: Path, numbers: Array, block: Block) -> None:
        if path != self.result:
            self.parts[path] = None
        self.done[numbers] = True
        if len(self.event_counts):
            self.event_counts[numbers] = block.arrays[EVENT_COUNT.name]
        self.environment = combined(self.environment, block.environment)

    def runs(self) -> UniqueRuns:
        names = [output.name for output in self.study.outputs]
        runs = UniqueRuns(self.study, self.result, list(self.parts), names)
        runs.event_counts = self.event_counts if len(self.event_counts) else None
        return runs

    @property
    def file_bytes(self) -> int:
        """The size of the joined file, counting only the events that are known."""
        events = int(self.event_counts.sum())
        return len(self.done) * self.study.bytes_per_run + events * self.study.bytes_per_event
