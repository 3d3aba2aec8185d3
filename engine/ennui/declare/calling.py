"""Calling a model's kernel, and saying in a researcher's terms why a call failed."""

import contextlib
import functools
import os
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ennui_kernels.compiler import take_failure_location
from ennui_kernels.numba_internals import NumbaError, UnknownField
from ennui_kernels.rules import FaultyRule

from ennui.declare.model import Model
from ennui.declare.reads import failure_location
from ennui.declare.rebinding import watch_for_rebinding
from ennui.errors import BadInput, RunFailed, suggestion

_THIS_THREAD = threading.local()
_CODE_SUFFIXES = ".py", ".pyc", ".so", ".nbc", ".nbi"
_METADATA_SUFFIXES = ".dist-info", ".egg-info"
_PACKAGE_FOLDERS = "site-packages", "dist-packages"
_SYSTEM_FOLDERS = "/proc", "/sys", "/etc", "/usr/share", "/usr/lib"


def call_kernel(model: Model, kernel: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    """Call one of a model's kernels. Code that does not compile is bad input."""
    take_failure_location()  # forget that of an earlier call
    try:
        # Compiled code cannot open a file.
        if model.has_own_kernel and not hasattr(kernel, "py_func"):
            with _refusing_files(model):
                returned = kernel(**arguments)
        else:
            returned = kernel(**arguments)
    except (NumbaError, FaultyRule) as error:
        raise BadInput(_why_not_compiled(model, error, arguments)) from None
    if model.watched_outputs and kernel is model.kernel and returned is None:
        watch_for_rebinding(model, arguments)
    return returned


def _why_not_compiled(model: Model, error: Exception, arguments: Mapping[str, Any]) -> str:
    cause: BaseException | None = error
    culprit = f"the kernel of {model.name}"
    if isinstance(error, FaultyRule):
        cause = error.__cause__
        culprit = f"the rule {error.rule} of {model.name}"
    if cause is None:
        return f"{culprit} {error}"
    if not isinstance(cause, UnknownField):
        text = f"{culprit} does not compile. {cause}"
        if "Untyped global name" in text:
            text += "\nIf that is a function of yours, put @ennui.kernel above it."
        return text
    if any(parameter.name == cause.field for parameter in model.parameters):
        return f"{culprit} reads run.{cause.field}, but a run's record holds no list or document."
    fields = []
    for argument in arguments.values():
        if hasattr(argument, "dtype"):
            fields += [name for name in argument.dtype.names or () if name != model.mark]
    return f"{culprit} reads '{cause.field}' of a record. {suggestion(cause.field, fields)}"


def describe_failure(error: BaseException) -> str:
    """Describe an error that a kernel raised on this thread, with the researcher's own line."""
    if isinstance(error, RunFailed):
        return str(error)
    text = f"{type(error).__name__}: {error}"
    if location := take_failure_location() or failure_location(error):
        file, line = location
        return f"{Path(file).name}, line {line}: {text}"
    return text


def _note_opened_file(event: str, arguments: tuple[Any, ...]) -> None:
    """An audit hook. A file that the kernel wrote first is its own, and does not count as read."""
    if event != "open":
        return
    opened = getattr(_THIS_THREAD, "opened", None)
    path, _, flags = arguments
    if opened is not None and not isinstance(path, int):
        is_read = not flags & (os.O_WRONLY | os.O_APPEND | os.O_TRUNC | os.O_EXCL)
        opened.setdefault(Path(os.fsdecode(path)).absolute(), is_read)


@functools.cache
def _install_audit_hook() -> None:
    sys.addaudithook(_note_opened_file)


def _is_software(path: Path) -> bool:
    """Tell whether a file is code, or belongs to the system or to an installed package."""
    homes = *_SYSTEM_FOLDERS, sysconfig.get_path("stdlib"), f"{sys.prefix}/share"
    return (
        path.suffix in _CODE_SUFFIXES
        or path.parent.suffix in _METADATA_SUFFIXES
        or any(folder in _PACKAGE_FOLDERS for folder in path.parts)
        or any(path.is_relative_to(home) for home in homes)
    )


@contextlib.contextmanager
def _refusing_files(model: Model) -> Iterator[None]:
    """Refuse a kernel that reads a file. A revision covers only what is read as the model loads."""
    _install_audit_hook()
    opened: dict[Path, bool] = {}
    _THIS_THREAD.opened = opened
    try:
        yield
    finally:
        _THIS_THREAD.opened = None
    for path, is_read in opened.items():
        if is_read and path.is_file() and not _is_software(path):
            raise BadInput(
                f"the kernel of {model.name} reads {path} as it runs, where a change would go "
                "unnoticed. Read it at the top of the model's file."
            )
