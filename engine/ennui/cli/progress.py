"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

import typer

INTERRUPTED = 130
_LOG_SECONDS = 10.0


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.1f} s"


class _Pace:
    """Timed from the first finished batch, so that a compilation does not count."""

    def __init__(self) -> None:
        self._first: tuple[float, int] | None = None

    def describe(self, done: int, total: int) -> str:
        text, now = f"{done:,}/{total:,} runs", time.monotonic()
        if not done or not self._first:
            self._first = (now, done) if done else None
            return text
        rate = (done - self._first[1]) / max(now - self._first[0], 1e-9)
        left = duration((total - done) / rate)
        return f"{text}, {rate:,.{0 if rate >= 10 else 2}f} runs/s, {left} left"


@contextlib.contextmanager
def showing_progress(title: str) -> Iterator[Callable[[int, int], None]]:
    pace = _Pace()
    if not sys.stderr.isatty():
        last = time.monotonic()

        def log(done: int, total: int) -> None:
            nonlocal last
            text = pace.describe(done, total)
            if done and (done == total or time.monotonic() - last > _LOG_SECONDS):
                last = time.monotonic()
                print(f"{title}: {text}", file=sys.stderr, flush=True)

        yield log
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = (
        TextColumn(f"{{task.{key}}}", markup=False) for key in ("description", "fields[pace]")
    )
    with Progress(next(columns), BarColumn(), next(columns), console=Console(stderr=True)) as bar:
        task = bar.add_task(title, total=None, pace="")
        yield lambda done, total: bar.update(
            task, completed=done, total=total, pace=pace.describe(done, total)
        )


@contextlib.contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print(
            "Interrupted. Finished runs are kept: run the same command again to resume.",
            file=sys.stderr,
        )
        raise typer.Exit(INTERRUPTED) from None
