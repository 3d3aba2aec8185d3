"""How functions are compiled and cached.

Numba's own cache watches only the file that defines a function, so it serves stale code after an
edit to a callee. Here the cache folder is named after every kernel source and the processor.
"""

import contextlib
import functools
import hashlib
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding
import numba
import numpy as np
from numba.core import caching, codegen, config, types
from numba.core.runtime import rtsys
from numba.extending import lower_builtin, register_jitable, type_callable

Function = TypeVar("Function", bound=Callable[..., Any])

CPU_NAME: str = config.CPU_NAME or llvmlite.binding.get_host_cpu_name()
CPU_FEATURES: str = (
    codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
)
SOURCE_HASH = "__source_hash__"
"""The global that a loader sets in a module outside this package, to have its kernels cached."""


def _fingerprint() -> str:
    settings = CPU_NAME, CPU_FEATURES, config.BOUNDSCHECK, numba.__version__, np.__version__
    digest = hashlib.sha256(repr(settings).encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:20]


_FINGERPRINT = _fingerprint()


def _cache_root() -> Path:
    chosen = config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME")
    return Path(chosen or os.path.expanduser("~/.cache")) / "ennui"  # noqa: PTH111 (never raises)


class _Locator(caching._CacheLocator):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        self._py_file = function.__code__.co_filename
        self._line = function.__code__.co_firstlineno
        self._stamp = _FINGERPRINT + str(function.__globals__.get(SOURCE_HASH, ""))

    def get_cache_path(self) -> str:
        return str(_cache_root() / self._stamp)

    def get_source_stamp(self) -> str:
        return self._stamp

    def get_disambiguator(self) -> str:
        return str(self._line)


class _Storage(caching.CompileResultCacheImpl):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        self._lineno = function.__code__.co_firstlineno
        self._locator = _Locator(function)
        name = f"{function.__module__}.{function.__qualname__}"
        self._filename_base = self.get_filename_base(name, "")


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """A cache that cannot be read or written costs a compilation, never a run."""

    _impl_class = _Storage

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(OSError):
            if (compiled := self._load(signature, context)) is not None:
                return compiled
        _announce_compilation()
        return None

    def _load(self, signature: Any, context: Any) -> Any:
        if SOURCE_HASH in self._py_func.__globals__:
            return super().load_overload(signature, context)
        # Numba would first import all that it can compile, which takes longer than a small study.
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # A source edited since this process began may not be the one that was compiled.
        with contextlib.suppress(OSError):
            if _fingerprint() == _FINGERPRINT:
                super().save_overload(signature, compiled)


@functools.cache
def _announce_compilation() -> None:
    logging.getLogger("ennui").warning("Compiling the model for this machine; this happens once.")


def _compile(function: Function, **options: bool) -> Function:
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    sources_known = function.__module__.startswith(__package__) or (
        SOURCE_HASH in function.__globals__
    )
    if sources_known and not config.DISABLE_JIT:
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Compile an entry point. It cannot allocate, which frees it from counting references."""
    return _compile(function, _nrt=False, no_cfunc_wrapper=True)


def checked_kernel(function: Function) -> Function:
    """Compile a function of your own model with Numba. An index out of bounds is an error."""
    return _compile(function, boundscheck=True)


def helper(function: Function) -> Function:
    """A function that kernels inline. Called from Python, it runs as Python."""
    options = {"_nrt": False, "error_model": "numpy", "forceinline": True}
    return cast(Function, register_jitable(**options)(function))


def subroutine(function: Function) -> Function:
    """Like `helper`, for a function too large or too rarely reached to be worth inlining."""
    return cast(Function, register_jitable(_nrt=False, error_model="numpy")(function))


def primitive(
    typer: Callable[..., Any], emit: Callable[..., Any]
) -> Callable[[Function], Function]:
    """Compile calls to the decorated function with `emit`. Its body serves uncompiled runs."""

    def register(function: Function) -> Function:
        type_callable(function)(lambda context: typer)
        lower_builtin(function, types.VarArg(types.Any))(emit)
        return function

    return register
