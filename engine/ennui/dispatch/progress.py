"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

import contextlib
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator

Progress = Callable[[int, int], None]
"""Told the runs that are done and the runs in all: after each batch, and twice a second."""
_LOG_SECONDS = 10.0


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.1f} s"


class _Pace:
    """That of late, since conditions differ in cost. A compilation does not count."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self._marks: deque[tuple[float, int]] = deque(maxlen=3)  # the time, and the runs done

    def describe(self, done: int, total: int) -> str:
        text, now, marks = f"{done:,}/{total:,} runs", time.monotonic(), self._marks
        if marks and done < marks[-1][1]:  # a fit's next stage
            marks.clear()
        if done and (not marks or (done > marks[-1][1] and now - marks[-1][0] > _LOG_SECONDS)):
            marks.append((now, done))
        if not marks or done == marks[0][1]:
            return f"{text} after {duration(now - self._began)}"
        rate = (done - marks[0][1]) / max(now - marks[0][0], 1e-9)
        left = duration((total - done) / rate)
        return f"{text}, {rate:,.{0 if rate >= 10 else 2}f} runs/s, {left} left"


def logging_progress(title: str) -> Progress:
    """It says nothing of what takes under ten seconds."""
    pace, last = _Pace(), time.monotonic()

    def log(done: int, total: int) -> None:
        nonlocal last
        text = pace.describe(done, total)
        if time.monotonic() - last > _LOG_SECONDS:
            last = time.monotonic()
            print(f"{title}: {text}", file=sys.stderr, flush=True)

    return log


@contextlib.contextmanager
def showing_progress(title: str) -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield logging_progress(title)
        return
    from rich import console, progress

    pace = _Pace()
    name, text = (
        progress.TextColumn(f"{{task.{key}}}", markup=False)
        for key in ("description", "fields[pace]")
    )
    with progress.Progress(
        name, progress.BarColumn(), text, console=console.Console(stderr=True)
    ) as bar:
        task = bar.add_task(title, total=None, pace="")
        yield lambda done, total: bar.update(
            task, completed=done, total=total, pace=pace.describe(done, total)
        )
