"""Calls on other threads of this process.

Python handles Ctrl-C on the main thread, and only between its own instructions. Long calls of
compiled code therefore run on another thread, while the main one waits.
"""

import concurrent.futures
import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import joblib

Item = TypeVar("Item")
Value = TypeVar("Value")

TICK_SECONDS = 0.1


def in_background(function: Callable[..., Value], *args: Any) -> concurrent.futures.Future[Value]:
    """Start a call on a new thread. Unlike an executor's thread, it never delays Python's exit."""
    future: concurrent.futures.Future[Value] = concurrent.futures.Future()

    def call() -> None:
        try:
            future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return future


def failed_future(error: BaseException) -> concurrent.futures.Future[Any]:
    """Wrap an error in a future. joblib loses one that a backend raises as it submits a call."""
    future: concurrent.futures.Future[Any] = concurrent.futures.Future()
    future.set_exception(error)
    return future


def ends_within(future: concurrent.futures.Future[Any], seconds: float) -> bool:
    """Wait for a call to end, and tell whether it did so in time."""
    # Ctrl-C does not interrupt a wait on Windows, so the main thread waits in short steps.
    is_main = threading.current_thread() is threading.main_thread()
    step = TICK_SECONDS if is_main else threading.TIMEOUT_MAX
    while seconds > 0 and not future.done():
        with contextlib.suppress(TimeoutError):
            future.exception(min(seconds, step))
        seconds -= step
    return future.done()


def result_of(future: concurrent.futures.Future[Value]) -> Value:
    """Wait for a call to end, and return its result or raise its error."""
    ends_within(future, float("inf"))
    return future.result()


def map_on_threads(
    function: Callable[[Item], Value], items: Iterable[Item], thread_count: int
) -> Iterator[Value]:
    """Yield the function's value for each item in order, whichever backend joblib is set to use."""
    parallel = joblib.Parallel(thread_count, "threading", return_as="generator", verbose=0)
    yield from parallel(joblib.delayed(function)(item) for item in items)
