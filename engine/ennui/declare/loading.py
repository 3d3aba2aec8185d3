"""A researcher's own models: loading them, and giving each a revision that covers all it reads."""

import ast
import dataclasses
import hashlib
import linecache
import sys
import threading
import traceback
import types
from pathlib import Path

from ennui_kernels.rules import register_replacements

from ennui.declare import toolkit  # noqa: F401
from ennui.declare.model import Model
from ennui.declare.reads import Reads, is_users
from ennui.declare.rebinding import refuse_rebound_outputs
from ennui.declare.values import checked_value
from ennui.errors import BadInput, RunFailed, suggestion
from ennui.files import read_text

_LOADING = threading.RLock()
_LOADED: dict[tuple[str, Path, str], Model] = {}  # by revision, so that compiled code is used again
_IMPORTED: set[str] = set()  # the user's modules that models' files brought in


def adopt(model: Model, source: str = "") -> Model:
    """The model, with its revision and its compiled code true to what it reads now."""
    for parameter in model.parameters:
        checked_value(parameter, parameter.default)
    if model.base:
        return _adopt_variant(model, source)
    reads = Reads()
    with _LOADING:
        declared = {field.name: getattr(model, field.name) for field in dataclasses.fields(model)}
        del declared["corrected"]  # it moves no number, and a study's revision shows it
        revision = reads.digest((source, declared)).hex()[:16]
    reads.refuse_other_randomness()
    refuse_rebound_outputs(model, reads.functions)
    return dataclasses.replace(
        model, revision=revision, source=source, own=True, random=reads.draws_at_random
    )


def _adopt_variant(model: Model, source: str) -> Model:
    reads = Reads()
    with _LOADING:
        mark = f"rules_{reads.digest(model.replaced).hex()[:16]}"
        declared = source, model.base, model.base_revision, model.replaced, model.parameters
        revision = reads.digest(declared).hex()[:16]
    reads.refuse_other_randomness()
    register_replacements(mark, {model.rules[name]: rule for name, rule in model.replaced.items()})
    return dataclasses.replace(model, revision=revision, source=source, own=True, mark=mark)


def load_file(path: Path, name: str) -> Model:
    source = read_text(path)
    try:
        _refuse_local_imports(source, path)
        return _load(source, path.resolve(), name)
    except Exception as error:
        place = failure_place(error)
        where = f"{path}, line {place[1]}" if place and place[0] == str(path.resolve()) else path
        kind = "" if isinstance(error, BadInput) else f"{type(error).__name__}: "
        raise BadInput(f"{where}: {kind}{error}") from error


def failure_place(error: BaseException) -> tuple[str, int] | None:
    """The file and line of the user's own Python that an error last passed through."""
    frames = traceback.walk_tb(error.__traceback__)
    places = [
        (frame.f_code.co_filename, line)
        for frame, line in frames
        if is_users(frame.f_globals.get("__name__", ""))
    ]
    return places[-1] if places else None


def _refuse_local_imports(source: str, path: Path) -> None:
    for node in ast.walk(ast.parse(source, path.name)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            modules = [getattr(node, "module", None) or alias.name for alias in node.names]
            for top in (module.partition(".")[0] for module in modules):
                beside = path.with_name(f"{top}.py"), path.parent / top / "__init__.py"
                if any(file.exists() for file in beside):
                    raise BadInput(
                        f'it imports "{top}" from beside it. A model is one file, so that its '
                        "result files hold its code."
                    )


def _load(source: str, path: Path, name: str) -> Model:
    """The file is run anew each time, with the user's modules that it imports: so is their data."""
    module = types.ModuleType(f"ennui_model_{hashlib.sha256(source.encode()).hexdigest()[:16]}")
    module.__file__ = str(path)
    linecache.cache[str(path)] = (len(source), None, source.splitlines(keepends=True), str(path))
    with _LOADING:
        for stale in _IMPORTED:
            sys.modules.pop(stale, None)
        before = set(sys.modules)
        sys.modules[module.__name__] = module
        try:
            exec(compile(source, str(path), "exec"), vars(module))
            models = {key: each for key, each in vars(module).items() if isinstance(each, Model)}
            if name not in models:
                raise BadInput(f'it has no ennui.Model named "{name}". {suggestion(name, models)}')
            model = adopt(dataclasses.replace(models[name], name=name), source)
        finally:
            _IMPORTED.clear()
            _IMPORTED.update(filter(is_users, sys.modules.keys() - before - {module.__name__}))
        rebuild = _reload, (source, path, name, model.revision)
        model = dataclasses.replace(model, rebuild=rebuild)
        return _LOADED.setdefault((str(model.revision), path, name), model)


def _reload(source: str, path: Path, name: str, revision: str) -> Model:
    model = _LOADED.get((revision, path, name)) or _load(source, path, name)
    if model.revision != revision:
        raise RunFailed(f"on a worker, {name} reads other code or data than it does here")
    return model
