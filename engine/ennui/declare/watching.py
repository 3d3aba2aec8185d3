"""What a researcher's kernel is watched for: numbers that do not fit, and files read on the way."""

import contextlib
import functools
import os
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ennui.declare.model import Array, Model, Output
from ennui.errors import BadInput

_WATCH = threading.local()
_CODE = ".py", ".pyc", ".so", ".nbc", ".nbi"
_SYSTEM = "/proc", "/sys", "/etc", "/usr/share", "/usr/lib"
_OF_PACKAGES = "site-packages", "dist-packages"
_METADATA = ".dist-info", ".egg-info"


def widened(dtype: str) -> str:
    """The type that a kernel fills, so that a number too large for its output can be seen."""
    return dtype if dtype == "float64" else "int64"


def narrowed(model: Model, output: Output, values: Array, flagged: Array) -> Array:
    if output.dtype != "float64" and values.size:
        most = min(np.iinfo(output.dtype).max, 2**53)
        least = 1 - most if output.fill is None else output.fill + 1
        faulty = (values < least) | (values > most)
        faulty[flagged if output.fill is not None else []] = False
        if faulty.any():
            raise BadInput(
                f"the kernel of {model.name} gave {output.name} a value that does not fit its "
                f"type, {output.dtype}, which holds {least} to {most}. Declare a wider dtype."
            )
    return np.asarray(values, output.dtype)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and (opened := getattr(_WATCH, "opened", None)) is not None:
        path, _, flags = arguments
        if not isinstance(path, int):
            is_read = not flags & (os.O_WRONLY | os.O_APPEND | os.O_TRUNC | os.O_EXCL)
            opened.setdefault(Path(os.fsdecode(path)).absolute(), is_read)


@functools.cache
def _listen() -> None:
    sys.addaudithook(_audit)


def _is_software(path: Path) -> bool:
    """Whether a file is code, or belongs to the system or to an installed package."""
    homes = *_SYSTEM, sysconfig.get_path("stdlib"), f"{sys.prefix}/share"
    return (
        path.suffix in _CODE
        or path.parent.suffix in _METADATA
        or any(part in _OF_PACKAGES for part in path.parts)
        or any(map(path.is_relative_to, homes))
    )


@contextlib.contextmanager
def refusing_files(model: Model, kernel: Callable[..., Any]) -> Iterator[None]:
    """A model's revision covers what its file reads as it loads, and nothing that is read later."""
    if hasattr(kernel, "py_func"):
        yield
        return
    _listen()
    opened = _WATCH.opened = dict[Path, bool]()
    try:
        yield
    finally:
        _WATCH.opened = None
    for path, read in opened.items():
        if read and path.is_file() and not _is_software(path):
            raise BadInput(
                f"the kernel of {model.name} reads {path} as it runs, where a change would go "
                "unnoticed. Read it at the top of the model's file."
            )
