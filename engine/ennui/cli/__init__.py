"""The command line: a thin shell over the Python interface."""

import gc
import io
import multiprocessing
import os
import signal
import sys

from ennui.cli.commands import app
from ennui.errors import BadInput, RunFailed

FAILED, BAD_INPUT = 1, 2


def main() -> None:
    # Both raise KeyboardInterrupt, even where a shell started us with SIGINT ignored.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    # As in every file that Ennui writes; other encodings lack τ, or a user's labels.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    gc.set_threshold(100_000)  # importing and compiling make many objects, and little garbage
    # Nothing forks. Under another method the thread pool gets a tracker, which warns at os._exit.
    multiprocessing.set_start_method("fork", force=True)
    code: object = 0
    try:
        app(prog_name="ennui")
    except SystemExit as exit:
        code = exit.code
    except (BadInput, RunFailed, OSError, MemoryError) as error:
        print(f"error: {str(error) or 'out of memory.'}", file=sys.stderr)
        code = BAD_INPUT if isinstance(error, BadInput) else FAILED
    if code:
        # A worker may be deep in a kernel or in the compiler, and need not be waited for.
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
        os._exit(code if isinstance(code, int) else FAILED)
    gc.freeze()  # or Python would search all of Numba's objects for garbage as it exits
