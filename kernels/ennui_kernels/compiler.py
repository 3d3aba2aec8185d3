"""How functions are compiled and cached.

Numba's own cache watches only the file that defines a function, so it serves stale code after an
edit to a callee. Here the cache folder is named after every kernel source and the processor.
"""

import contextlib
import functools
import hashlib
import logging
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import config, types
from numba.extending import lower_builtin, overload, register_jitable, type_callable

from ennui_kernels import numba_internals
from ennui_kernels.numba_internals import (
    CPU_FEATURES,
    CPU_NAME,
    Cache,
    CheckedCompiler,
    HelperCompiler,
)

Function = TypeVar("Function", bound=Callable[..., Any])

_CALLED = {
    "_nrt": False,
    "error_model": "numpy",
    "forceinline": False,  # or it would inherit that from a helper that calls it
    "no_cfunc_wrapper": True,
    "pipeline_class": HelperCompiler,
}
INLINED = {**_CALLED, "forceinline": True}
_FAILURE = threading.local()


def _fingerprint() -> str:
    """Hash all that compiled code depends on: every kernel's source, the CPU and the libraries."""
    versions = sys.version, numba.__version__, np.__version__
    digest = hashlib.sha256(repr((CPU_NAME, CPU_FEATURES, config.BOUNDSCHECK, versions)).encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:20]


_FINGERPRINT = _fingerprint()


@functools.cache
def _announce_compilation() -> None:
    logging.getLogger("ennui").warning("Compiling the model for this machine; this happens once.")


def _before_compiling() -> bool:
    """Tell the user of the wait, and decide whether what is compiled may be cached.

    It may not if a source was edited since this process began, which may have read either version.
    """
    _announce_compilation()
    with contextlib.suppress(OSError):
        return _fingerprint() == _FINGERPRINT
    return False


def _cache(function: Callable[..., Any], stamp: str) -> Cache:
    """Make a function's cache. A researcher's has a `stamp`, and Ennui's own have none."""
    chosen = config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME")
    root = Path(chosen or os.path.expanduser("~/.cache")) / "ennui"  # noqa: PTH111 (never raises)
    name = f"{function.__module__}.{function.__qualname__}:{function.__code__.co_firstlineno}"
    return Cache(root / (_FINGERPRINT + stamp), name, _before_compiling, lean=not stamp)


def kernel(function: Function) -> Function:
    """Compile an entry point. It cannot allocate, which frees it from counting references."""
    options = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
    compiled = numba.njit(**options)(function)
    if function.__module__.startswith(__package__) and not config.DISABLE_JIT:
        numba_internals.use_cache(compiled, _cache(function, ""))
    return cast(Function, compiled)


def checked_kernel(function: Function) -> Function:
    """Compile a function of your own model with Numba.

    An index out of bounds, or a whole number divided by 0, is an error that names its line.

    Parameters
    ----------
    function
        A kernel, or a helper that one calls.

    Examples
    --------
    >>> @ennui.kernel
    ... def double(runs, y):
    ...     for row, run in enumerate(runs):
    ...         y[row] = 2 * run.x
    """
    # Without `_nrt`, a rule could not allocate: it would inherit that from the kernel calling it.
    options = {"nogil": True, "error_model": "numpy", "boundscheck": True, "_nrt": True}
    compiled = numba.njit(pipeline_class=CheckedCompiler, **options)(function)
    compiled.is_checked_kernel = True
    return cast(Function, compiled)


def renew(dispatcher: Any, stamp: str) -> None:
    """Drop a function's compiled code, which froze the values that it read.

    A checked kernel is then cached under `stamp`, a hash of all that it reads.
    """
    if hasattr(dispatcher, "is_checked_kernel"):
        numba_internals.use_cache(dispatcher, _cache(dispatcher.py_func, stamp))
    else:
        numba_internals.recompile(dispatcher, numba_internals.declared_signatures(dispatcher))


def helper(function: Function) -> Function:
    """Mark a function for kernels to inline. Called from Python, it runs as Python."""
    return cast(Function, register_jitable(**INLINED)(function))


def subroutine(function: Function) -> Function:
    """Mark a function like `helper`, if it is too large or too rare to be worth inlining."""
    return cast(Function, register_jitable(**_CALLED)(function))


def interface(function: Function) -> Function:
    """Mark a `helper` that `tuned` may replace for one NamedTuple class of its first argument."""
    versions = functools.singledispatch(function)
    overload(versions, jit_options=INLINED, strict=False)(
        lambda first, *rest: versions.dispatch(first.instance_class)
    )
    return cast(Function, versions)


def tuned(plain: Any, kind: type) -> Callable[[Function], Function]:
    """Send calls of the interface `plain` to the decorated function, when given a `kind`."""
    return cast(Callable[[Function], Function], plain.register(kind))


def primitive(
    typer: Callable[..., Any], emit: Callable[..., Any]
) -> Callable[[Function], Function]:
    """Compile calls to the decorated function with `emit`. Its body serves uncompiled runs."""

    def register(function: Function) -> Function:
        type_callable(function)(lambda context: typer)
        lower_builtin(function, types.VarArg(types.Any))(emit)
        return function

    return register


def wait_for_compiler() -> None:
    """Wait until no thread is compiling."""
    with numba_internals.global_compiler_lock:
        pass


def take_failure_location() -> tuple[str, int] | None:
    """Give, and forget, the file and line at which a checked kernel last raised on this thread."""
    return cast(tuple[str, int] | None, vars(_FAILURE).pop("location", None))


# The innermost function reports first.
numba_internals.FAILURE_LISTENERS.append(
    lambda file, line: vars(_FAILURE).setdefault("location", (file, line))
)
