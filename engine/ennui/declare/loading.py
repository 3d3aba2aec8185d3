"""Loading a researcher's model, and giving it a revision that covers all that it reads."""

import ast
import contextlib
import dataclasses
import hashlib
import inspect
import linecache
import sys
import threading
import types
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ennui_kernels.rules import register_replacements

from ennui.declare import toolkit  # noqa: F401 (Numba must know it before it compiles a kernel)
from ennui.declare.model import Model
from ennui.declare.parameter import checked_value
from ennui.declare.reads import Reads, failure_location, file_name, is_users
from ennui.declare.rebinding import refuse_rebound_outputs
from ennui.errors import BadInput, RunFailed, suggestion
from ennui.files import read_text

_LOADING = threading.RLock()
_LOADED: dict[tuple[str, Path, str], Model] = {}
"""Models by revision, file and name, so that an unchanged one keeps its compiled code."""
_POINTED_TO: dict[str, list[Any]] = {}
"""The arrays that variants' compiled code points to, which Numba would let be freed."""
_IMPORTED: set[str] = set()
"""The user's modules that the last model's file imported. They are imported anew with the next."""


def adopt(model: Model, source: str = "", file: Path | None = None) -> Model:
    """Check a researcher's model, and set its revision from all that it reads at this moment.

    `source` is the text of its file, if it has one.
    """
    for parameter in model.parameters:
        checked_value(parameter, parameter.default)
    if model.base:
        return _adopt_variant(model, source, file)
    reads = Reads()
    with _LOADING:
        revision = reads.name_of((source, model))
    reads.refuse_other_randomness()
    refuse_rebound_outputs(model, reads.functions)
    return dataclasses.replace(
        model, revision=revision, source=source, own=True, random=reads.draws_at_random
    )


def _adopt_variant(model: Model, source: str, file: Path | None) -> Model:
    """Like `adopt`. The base counts by its revision, and only the rules are the researcher's."""
    reads = Reads()
    with _LOADING:
        base = model.base, model.base_revision
        revision = reads.name_of((source, base, model.replaced, model.added_parameters))
        # Code that points to one array cannot serve for another, even of the same content.
        arrays = reads.arrays_by_address
        addresses = [(array.ctypes.data, array.strides) for array in arrays]
        files = [file_name(each) for each in reads.functions]  # which its errors name
        digest = reads.name_of((model.replaced, addresses, files))
        _POINTED_TO[digest] = arrays
    if reads.draws_at_random or reads.shares_a_generator:
        raise BadInput(
            "a rule cannot draw random numbers: it must be a function of its arguments alone. For "
            "an agent with noise of its own, write a whole model."
        )
    replacements = {model.rules[name]: own for name, own in model.replaced.items()}
    mark = register_replacements(digest, replacements)
    elsewhere = [each for each in reads.functions if each.__code__.co_filename != str(file)]
    texts = [source, *_sources_of(elsewhere)]
    source = "\n\n".join(text for text in texts if text)
    return dataclasses.replace(model, revision=revision, source=source, own=True, mark=mark)


def _sources_of(functions: Iterable[types.FunctionType]) -> list[str]:
    """Find the text of each function. Python keeps none of one that was typed at its prompt."""
    texts = []
    for function in functions:
        text = f"# Python has no source of {function.__name__}.\n"
        with contextlib.suppress(OSError):
            text = inspect.getsource(function)
        texts.append(text)
    return texts


def load_file(path: Path, name: str) -> Model:
    """Run a Python file, and give the model of this name in it. Any error in it is bad input."""
    source = read_text(path)
    try:
        _refuse_local_imports(source, path)
        return _load(source, path.resolve(), name)
    except Exception as error:
        where = str(path)
        location = failure_location(error)
        if location and location[0] == str(path.resolve()):
            where += f", line {location[1]}"
        kind = "" if isinstance(error, BadInput) else f"{type(error).__name__}: "
        raise BadInput(f"{where}: {kind}{error}") from error


def _refuse_local_imports(source: str, path: Path) -> None:
    for node in ast.walk(ast.parse(source, path.name)):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        for alias in node.names:
            module = getattr(node, "module", None) or alias.name
            top = module.partition(".")[0]
            beside = path.with_name(f"{top}.py"), path.parent / top / "__init__.py"
            if any(file.exists() for file in beside):
                raise BadInput(
                    f'it imports "{top}" from beside it. A model is one file, so that its '
                    "result files hold its code."
                )


def _load(source: str, path: Path, name: str) -> Model:
    """Run the text as a module, and adopt its model.

    It is run anew each time, with the user's modules that it imports, since any data that those
    read may have changed.
    """
    module = types.ModuleType(f"ennui_model_{hashlib.sha256(source.encode()).hexdigest()[:16]}")
    module.__file__ = str(path)
    linecache.cache[str(path)] = (len(source), None, source.splitlines(keepends=True), str(path))
    with _LOADING:
        for stale in _IMPORTED:
            sys.modules.pop(stale, None)
        sys.modules[module.__name__] = module
        before = set(sys.modules)
        try:
            exec(compile(source, str(path), "exec"), vars(module))
            models = {key: each for key, each in vars(module).items() if isinstance(each, Model)}
            if name not in models:
                raise BadInput(f'it has no ennui.Model named "{name}". {suggestion(name, models)}')
            model = adopt(dataclasses.replace(models[name], name=name), source, path)
        finally:
            _IMPORTED.clear()
            _IMPORTED.update(filter(is_users, sys.modules.keys() - before))
        rebuild = _load_on_worker, (source, path, name, model.revision)
        model = dataclasses.replace(model, rebuild=rebuild)
        return _LOADED.setdefault((str(model.revision), path, name), model)


def _load_on_worker(source: str, path: Path, name: str, revision: str) -> Model:
    model = _LOADED.get((revision, path, name)) or _load(source, path, name)
    if model.revision != revision:
        raise RunFailed(f"on a worker, {name} reads other code or data than it does here")
    return model
