"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

import contextlib
import sys
import time
from collections import deque
from collections.abc import Iterator
from typing import Protocol

from ennui.errors import printable

_LOG_SECONDS = 10.0


class Progress(Protocol):
    """Is told how many tasks are done, and how many there are: after each batch, and each tick.

    Work that has several stages names the one that it is in.
    """

    def __call__(self, done: int, total: int, stage: str = "") -> None: ...


def duration(seconds: float) -> str:
    """Write a time in the largest unit of which it has at least two."""
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.1f} s"


class _Pace:
    """The pace of the last half minute, since tasks differ in cost. Compiling does not count."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self._marks: deque[tuple[float, int]] = deque(maxlen=3)  # a time, and the tasks done then

    def _mark(self, now: float, done: int) -> None:
        if self._marks:
            marked_at, marked_done = self._marks[-1]
            if done < marked_done:  # another backlog has begun
                self._marks.clear()
            elif done == marked_done or now - marked_at <= _LOG_SECONDS:
                return
        if done:
            self._marks.append((now, done))

    def describe(self, done: int, total: int, stage: str = "") -> str:
        """Say how far the work is, how fast it goes, and how long the rest will take."""
        now = time.monotonic()
        self._mark(now, done)
        count = f"{done:,}/{total:,} runs"
        if stage:
            count = f"{printable(stage)}: {count}" if total else printable(stage)
        since, done_then = self._marks[0] if self._marks else (now, done)
        if done == done_then:
            return f"{count} after {duration(now - self._began)}"
        rate = (done - done_then) / max(now - since, 1e-9)
        decimals = 0 if rate >= 10 else 2
        return f"{count}, {rate:,.{decimals}f} runs/s, {duration((total - done) / rate)} left"


def logging_progress(title: str) -> Progress:
    """Make a report that prints a line every ten seconds, and so none for shorter work."""
    pace = _Pace()
    logged_at = time.monotonic()

    def log(done: int, total: int, stage: str = "") -> None:
        nonlocal logged_at
        text = pace.describe(done, total, stage)
        if time.monotonic() - logged_at > _LOG_SECONDS:
            logged_at = time.monotonic()
            print(f"{title}: {text}", file=sys.stderr, flush=True)

    return log


@contextlib.contextmanager
def showing_progress(title: str) -> Iterator[Progress]:
    """Show a bar if standard error is a terminal, and otherwise log."""
    if not sys.stderr.isatty():
        yield logging_progress(title)
        return
    from rich import console, progress

    pace = _Pace()
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[pace]}", markup=False),
    )
    with progress.Progress(*columns, console=console.Console(stderr=True)) as bar:
        task = bar.add_task(title, total=None, pace="")

        def update(done: int, total: int, stage: str = "") -> None:
            bar.update(task, completed=done, total=total, pace=pace.describe(done, total, stage))

        yield update
