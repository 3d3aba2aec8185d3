"""The command line: a thin shell over the Python interface."""

import _thread
import atexit
import gc
import io
import multiprocessing
import os
import signal
import sys
from typing import Any

from ennui.cli import fitting, reproducing  # noqa: F401 (they add their commands)
from ennui.cli.commands import app
from ennui.errors import BadInput, RunFailed
from ennui.limits import collect_garbage_rarely

FAILED = 1
BAD_INPUT = 2


def main() -> None:
    """Run the command in sys.argv. An expected failure is one line, and an exit code."""
    _set_up_process()
    code: object = 0

    @atexit.register  # before joblib registers its own clean-up, so that this runs after it
    def exit_at_once_on_failure() -> None:
        # A thread may be deep in a kernel or in the compiler, and could crash a full shutdown.
        if code:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(code if isinstance(code, int) else FAILED)

    try:
        app(prog_name="ennui")
    except SystemExit as exit:
        code = exit.code
    except (BadInput, RunFailed, OSError, MemoryError) as error:
        print(f"error: {str(error) or 'out of memory.'}", file=sys.stderr)
        code = BAD_INPUT if isinstance(error, BadInput) else FAILED
    if code:
        for child in multiprocessing.active_children():
            child.terminate()
    gc.freeze()  # or Python would search all of Numba's objects for garbage as it exits


def _set_up_process() -> None:
    sys.unraisablehook = _keep_interrupts
    # Both raise KeyboardInterrupt, even where a shell started us with SIGINT ignored.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    # As in every file that Ennui writes; other encodings lack τ, or a user's labels.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    collect_garbage_rarely()


def _keep_interrupts(unraisable: Any) -> None:
    """Raise again a Ctrl-C that landed in a finaliser, of which h5py has many. Python drops it."""
    if isinstance(unraisable.exc_value, KeyboardInterrupt):
        _thread.start_new_thread(_thread.interrupt_main, ())
    else:
        sys.__unraisablehook__(unraisable)
