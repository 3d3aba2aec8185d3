"""Which of a study's runs are on disk: reading them, and saving more within seconds."""

import contextlib
import functools
import threading
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import numpy as np

from ennui.arrays import Array
from ennui.declare.output import EVENT_COUNT
from ennui.store.part import Part, Provenance, combined, gathered, read_part
from ennui.store.result import parts_of_result
from ennui.store.study_folder import StudyFolder
from ennui.study.study import Study

LARGE_BYTES = 2_000_000
WAIT_SECONDS = 2.0
_MOST_SMALL_FILES = 16


class RunReader:
    """Reads each run of a study once, from an earlier result and from parts' files.

    It yields a file, and a part with its runs in rising order. A damaged file holds nothing.
    """

    def __init__(
        self,
        study: Study,
        result: Path | None,
        files: Collection[Path],
        names: Collection[str],
        event_counts: Array | None = None,
    ) -> None:
        """It reads the outputs in `names`, and passes over a run with other `event_counts`."""
        self.is_read = np.zeros(study.design.row_count, bool)
        self._study = study
        self._names = names
        self._event_counts = event_counts
        self._result = result
        self._files = list(files)
        self._lock = threading.Lock()

    def __iter__(self) -> Iterator[tuple[Path, Part]]:
        if self._result:
            for part in self.read_result():
                yield self._result, part
        for path in self._files:
            if unread := self.read_file(path):
                yield path, unread

    def read_result(self) -> Iterator[Part]:
        """Yield the runs of the earlier result, if there is one, a few megabytes at a time."""
        if self._result:
            windows = parts_of_result(self._result, self._study, self._names)
            yield from filter(None, map(self._unread_runs, windows))

    def read_file(self, path: Path) -> Part | None:
        """Read those runs of a part's file that are not yet read. Any thread may call it."""
        part = read_part(path, self._study, self._names)
        return part and self._unread_runs(part)

    def _unread_runs(self, part: Part) -> Part | None:
        numbers = part.numbers
        is_usable = numbers >= 0
        if self._event_counts is not None:
            is_usable &= part.arrays[EVENT_COUNT.name] == self._event_counts[numbers]
        with self._lock:
            rows = np.flatnonzero(is_usable & ~self.is_read[numbers])
            self.is_read[numbers[rows]] = True
        if not len(rows):
            return None
        in_order = rows[numbers[rows].argsort(kind="stable")]
        return part.select(in_order, self._study.stored_outputs)


class Inventory:
    """The runs of a study that its folder and an earlier result hold. Any thread may add to it."""

    def __init__(self, study: Study, folder: StudyFolder, result: Path | None) -> None:
        self.study = study
        self.folder = folder
        self.result = result
        self.is_done = np.zeros(study.design.row_count, bool)
        self.event_counts = np.zeros(len(self.is_done) if study.event_outputs else 0, np.int64)
        self.provenance: Provenance = {}
        self.files: dict[Path, None] = {}  # as a set that keeps its order
        self._lock = threading.RLock()
        names = [EVENT_COUNT.name] if study.event_outputs else []
        for path, part in RunReader(study, result, folder.parts(study), names):
            self._note(path, part)

        # Parts that are too small for a file of their own. See `saving`.
        self._unsaved: list[Part] = []
        self._small: dict[Path, Part] = {}
        self._small_bytes = 0  # of both
        self._small_files_written = 0
        self._timer: threading.Timer | None = None
        self._error: OSError | None = None  # which may arise on the timer's thread
        self._is_saving = False

    @property
    def file_bytes(self) -> int:
        """The size of the joined file, counting only the events that are known."""
        study = self.study
        events = int(self.event_counts.sum())
        return len(self.is_done) * study.bytes_per_row + events * study.bytes_per_event

    def reader(self) -> RunReader:
        """Make a reader of all outputs of these runs."""
        names = [output.name for output in self.study.stored_outputs]
        event_counts = self.event_counts if self.study.event_outputs else None
        return RunReader(self.study, self.result, self.files, names, event_counts)

    def _note(self, path: Path, part: Part) -> None:
        with self._lock:
            if path != self.result:
                self.files[path] = None
            self.is_done[part.numbers] = True
            if len(self.event_counts):
                self.event_counts[part.numbers] = part.arrays[EVENT_COUNT.name]
            self.provenance = combined(self.provenance, part.provenance)

    @functools.cached_property
    def _stem(self) -> str:
        return self.folder.stem(self.study)

    def _write(self, part: Part) -> Path:
        path = self.folder.save(part, self.study, self._stem)
        self._note(path, part)
        return path

    @contextlib.contextmanager
    def saving(self) -> Iterator[Callable[[Part], None]]:
        """Give a function that saves a part. All that it was given is on disk afterwards.

        A large part gets a file at once, and so do a study's first few. Other small ones wait a
        moment for company. Their files are later written again as one, so that a long study leaves
        about one file for each 2 MB.
        """
        self._is_saving = True
        try:
            yield self._save
        finally:
            with self._lock:
                self._is_saving = False
                self._write_small()
        if self._error:
            raise self._error

    def _save(self, part: Part) -> None:
        """Save a part now if it is large, and otherwise soon."""
        if self._error:
            raise self._error
        size = max(part.nbytes, len(part.numbers) * self.study.bytes_per_row)  # once it is padded
        if size >= LARGE_BYTES and self._is_saving:
            self._write(part)
            return
        with self._lock:
            if not self._is_saving:  # a worker outlasted an interruption
                return
            self._unsaved.append(part)
            self._small_bytes += size
            if self._small_files_written < _MOST_SMALL_FILES or self._small_bytes >= LARGE_BYTES:
                self._write_small()
            elif not self._timer:
                self._timer = threading.Timer(WAIT_SECONDS, self._write_small)
                self._timer.daemon = True
                self._timer.start()

    def _write_small(self) -> None:
        """Write the unsaved parts as one, with the earlier small ones if they are enough."""
        with self._lock:
            if self._timer:
                self._timer.cancel()
                self._timer = None
            if not self._unsaved:
                return
            is_large = self._small_bytes >= LARGE_BYTES
            are_many = len(self._small) >= _MOST_SMALL_FILES and self._is_saving
            superseded = dict(self._small) if is_large or are_many else {}
            part = gathered([*superseded.values(), *self._unsaved], self.study.stored_outputs)
            try:
                path = self._write(part)
                for earlier in superseded:
                    del self._small[earlier]
                    del self.files[earlier]
                    earlier.unlink(missing_ok=True)
            except OSError as error:
                self._error = error
                return
            self._unsaved = []
            self._small_files_written += 1
            if is_large:
                self._small_bytes = 0
            else:
                self._small[path] = part
