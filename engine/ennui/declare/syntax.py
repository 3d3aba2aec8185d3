"""The syntax tree of a researcher's function, and the values that its names stand for."""

import ast
import contextlib
import functools
import linecache
import types
from collections.abc import Mapping
from typing import Any, TypeAlias

from cloudpickle.cloudpickle import _extract_code_globals

Definition: TypeAlias = ast.FunctionDef | ast.Lambda


@functools.lru_cache(maxsize=64)
def _definitions(text: str) -> dict[tuple[Any, ...], Definition]:
    """Index the functions in a file's text by first line, name and positional arguments."""
    found: dict[tuple[Any, ...], Definition] = {}
    with contextlib.suppress(SyntaxError):  # the file was edited after it was imported
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.FunctionDef | ast.Lambda):
                first = [*getattr(node, "decorator_list", ()), node][0]
                arguments = [each.arg for each in (*node.args.posonlyargs, *node.args.args)]
                found[first.lineno, getattr(node, "name", "<lambda>"), *arguments] = node
    return found


def tree_of(function: types.FunctionType) -> Definition | None:
    """Parse a function. Python keeps no source of one that was typed at its prompt."""
    code = function.__code__
    linecache.checkcache(code.co_filename)
    text = "".join(linecache.getlines(code.co_filename))
    key = code.co_firstlineno, code.co_name, *code.co_varnames[: code.co_argcount]
    return _definitions(text).get(key)


def names_in(code: types.CodeType) -> set[str]:
    """Collect the global names, attributes and strings in some code. This needs no source."""
    names = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, str):
            names.add(constant)
        elif isinstance(constant, types.CodeType):
            names |= names_in(constant)
    return names


def outer_values(function: types.FunctionType) -> dict[str, Any]:
    """Collect the globals that a function uses, and the variables that it closes over.

    cloudpickle finds the globals, so they are exactly those that it sends to a worker.
    """
    code = function.__code__
    used = sorted(function.__globals__.keys() & _extract_code_globals(code))
    outer = {name: function.__globals__[name] for name in used}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it is not yet assigned
            outer[name] = cell.cell_contents
    return outer


def value_of(node: ast.AST, outer: Mapping[str, Any]) -> Any:
    """Look up an outer name or a module's attribute, such as `np.random.seed`, or return None."""
    if isinstance(node, ast.Name):
        return outer.get(node.id)
    if isinstance(node, ast.Attribute):
        owner = value_of(node.value, outer)
        if isinstance(owner, types.ModuleType):
            return getattr(owner, node.attr, None)
    return None


def inner_imports(function: types.FunctionType) -> list[str]:
    """List the modules that a function imports by their absolute names as it runs."""
    tree = tree_of(function)
    modules = []
    for node in ast.walk(tree) if tree else ():
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            modules.append(node.module)
    return modules


def reads_argument(function: Any, position: int) -> bool:
    """Tell whether a function may read an argument. Without its source, assume that it does."""
    function = getattr(function, "py_func", function)
    tree = tree_of(function)
    if tree is None:
        return True
    name = function.__code__.co_varnames[position]
    return any(isinstance(node, ast.Name) and node.id == name for node in ast.walk(tree))
