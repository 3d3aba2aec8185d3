"""Models in a researcher's own file. The hash of the file is their revision and their cache key."""

import ast
import dataclasses
import hashlib
import linecache
import sys
import threading
import traceback
import types
from pathlib import Path

# Numba must know these before it begins to compile a kernel that calls them.
from ennui_kernels import stopping, streams  # noqa: F401
from ennui_kernels.compiler import SOURCE_HASH, checked_kernel

from ennui.errors import BadInput, suggestion
from ennui.files import read_text
from ennui.models.declaration import Model

kernel = checked_kernel
_LOADING = threading.Lock()


def load_file(path: Path, name: str) -> Model:
    source = read_text(path)
    try:
        _refuse_local_imports(source, path)
        return load_source(source, name, path.name)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [
            f", line {frame.lineno}" for frame in frames if frame.filename.endswith(f"{path.name}>")
        ]
        kind = "" if isinstance(error, BadInput) else f"{type(error).__name__}: "
        raise BadInput(f"{path}{''.join(lines[-1:])}: {kind}{error}") from error


def _refuse_local_imports(source: str, path: Path) -> None:
    for node in ast.walk(ast.parse(source, path.name)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            modules = [getattr(node, "module", None) or alias.name for alias in node.names]
            for top in (module.partition(".")[0] for module in modules):
                if (
                    path.with_name(f"{top}.py").exists()
                    or (path.parent / top / "__init__.py").exists()
                ):
                    raise BadInput(
                        f'it imports "{top}" from beside it. A model is one file, so that its '
                        "revision and its result files cover all of its code."
                    )


def load_source(source: str, name: str, file_name: str = "model") -> Model:
    """Run the text of a model's file, once in each process, and take the model `name` from it."""
    revision = hashlib.sha256(source.encode()).hexdigest()[:16]
    module_name = f"ennui_model_{revision}"
    with _LOADING:
        if module_name not in sys.modules:
            _execute(source, module_name, revision, f"<{revision} {file_name}>")
    members = vars(sys.modules[module_name])
    models = {key: value for key, value in members.items() if isinstance(value, Model)}
    if name not in models:
        raise BadInput(f'it has no ennui.Model named "{name}". {suggestion(name, models)}')
    return dataclasses.replace(models[name], name=name, revision=revision, source=source)


def _execute(source: str, module_name: str, revision: str, title: str) -> None:
    module = sys.modules[module_name] = types.ModuleType(module_name)
    setattr(module, SOURCE_HASH, revision)
    linecache.cache[title] = (len(source), None, source.splitlines(keepends=True), title)
    try:
        exec(compile(source, title, "exec"), vars(module))
    except BaseException:
        del sys.modules[module_name]
        raise
