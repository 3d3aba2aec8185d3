"""Running a model's file as a module, which may import the modules that lie beside it."""

import hashlib
import sys
import types
from collections.abc import Sequence
from importlib.machinery import FileFinder, ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from typing import Any

from ennui.declare.reads import FOUNDATIONS, is_users
from ennui.files import read_text


class _TextLoader(SourceFileLoader):
    """Compiles a module from its text, and keeps that.

    Python's cached bytecode misses an edit that keeps the file's size and falls in the same second.
    """

    text = ""

    def get_code(self, fullname: str) -> types.CodeType:
        self.text = read_text(Path(self.path))
        return compile(self.text, self.path, "exec", dont_inherit=True)


class Neighbours:
    """A finder of the modules and packages in one folder, for `sys.meta_path`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._finder = FileFinder(str(folder), (_TextLoader, [".py"]))
        self._loaders: list[_TextLoader] = []

    def provides(self, module_name: str) -> bool:
        """Tell whether a module's top-level package is in the folder."""
        package = module_name.partition(".")[0]
        if package in FOUNDATIONS or package.startswith("__"):
            return False
        spec = self._finder.find_spec(package)
        if spec is None or spec.origin:
            return spec is not None
        # As in Python, a folder without __init__.py gives way to a module of its name.
        elsewhere = PathFinder.find_spec(package)
        return not (elsewhere and elsewhere.origin)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: Any = None
    ) -> ModuleSpec | None:
        if not self.provides(name):
            return None
        finder = FileFinder(next(iter(path)), (_TextLoader, [".py"])) if path else self._finder
        spec = finder.find_spec(name)
        if spec and isinstance(spec.loader, _TextLoader):
            self._loaders.append(spec.loader)
        return spec

    def texts(self) -> dict[Path, str]:
        """Collect the text of each module that was imported from the folder."""
        return {Path(loader.path): loader.text for loader in self._loaders if loader.text}


def run_file(source: str, path: Path, neighbours: Neighbours) -> dict[str, Any]:
    """Run a file's text, and return its global variables.

    The user's modules that it imports are then removed from `sys.modules`. The next load therefore
    sees any edit to them or their data, and another folder's module may have the same name.
    """
    module = types.ModuleType(f"ennui_model_{hashlib.sha256(source.encode()).hexdigest()[:16]}")
    module.__file__ = str(path)
    packages = {name.partition(".")[0] for name in list(sys.modules)}
    shadowed = {name for name in packages if neighbours.provides(name) and is_users(name)}
    names = [name for name in list(sys.modules) if name.partition(".")[0] in shadowed]
    set_aside = {name: sys.modules.pop(name) for name in names}
    before = set(sys.modules)
    sys.modules[module.__name__] = module  # where `dataclasses` looks for it
    sys.meta_path.insert(0, neighbours)
    try:
        exec(compile(source, str(path), "exec"), vars(module))
    finally:
        sys.meta_path.remove(neighbours)
        imported = [name for name in sys.modules.keys() - before if is_users(name)]
        for name in {module.__name__, *imported}:
            del sys.modules[name]
        sys.modules.update(set_aside)
    return vars(module)
