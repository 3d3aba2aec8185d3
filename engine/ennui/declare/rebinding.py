"""`y = x` in a kernel makes a new variable, and leaves the output y at 0. This finds that slip."""

import ast
import contextlib
import sys
import types
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ennui.declare.model import Model
from ennui.declare.syntax import Definition, tree_of
from ennui.errors import BadInput

_VIEWS = {"asarray", "atleast_2d", "ravel", "reshape", "squeeze", "swapaxes", "transpose", "view"}
_SCOPES = ast.FunctionDef, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp
_WATCHED: weakref.WeakSet[Callable[..., Any]] = weakref.WeakSet()
"""The kernels that `watch_for_rebinding` has found to be correct."""


def _refusal(where: str, name: str) -> BadInput:
    return BadInput(
        f'{where} assigns to the name "{name}", which leaves that output unfilled. '
        f"Write into it, as in {name}[row] = ... or {name}[:] = ..."
    )


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Walk a function's tree, but not the scopes within it, which have variables of their own."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, _SCOPES):
            yield child
            yield from _own_nodes(child)


def _assignments(tree: Definition) -> Iterator[tuple[ast.Name, ast.expr]]:
    """Yield each name that is assigned, with its value. `y += 1` writes into y, so it is none."""
    pending: list[tuple[ast.expr, ast.expr]] = []
    for node in _own_nodes(tree):
        if isinstance(node, ast.Assign):
            pending += [(target, node.value) for target in node.targets]
        elif isinstance(node, ast.AnnAssign | ast.NamedExpr) and node.value:
            pending.append((node.target, node.value))
    for target, value in pending:
        if isinstance(target, ast.Name):
            yield target, value
        elif isinstance(target, ast.Tuple):
            values = value.elts if isinstance(value, ast.Tuple) else [value] * len(target.elts)
            pending += zip(target.elts, values, strict=False)


def _may_be_view(value: ast.expr, name: str, helpers: Collection[str]) -> bool:
    """Tell whether an expression may be a view of an array, as `y[:n]` and `y.ravel()` are of y."""
    sources: list[ast.expr] = []
    match value:
        case ast.Name():
            return value.id == name
        case ast.Subscript(array) | ast.Attribute(array, "T" | "flat"):
            sources = [array]
        case ast.IfExp(_, one, other):
            sources = [one, other]
        case ast.Call(ast.Attribute(array, called), arguments) if called in {*_VIEWS, *helpers}:
            sources = [array, *arguments]
        case ast.Call(ast.Name(called), arguments) if called in {*_VIEWS, *helpers}:
            sources = arguments
        case ast.Call(keywords=keywords):
            sources = [each.value for each in keywords if each.arg == "out"]
    return any(_may_be_view(each, name, helpers) for each in sources)


def _is_kept(tree: Definition, name: str) -> bool:
    """Tell whether a kernel gives an output a second name, or returns it in a dict."""
    has_alias = any(getattr(value, "id", "") == name for _, value in _assignments(tree))
    keys = [key for node in ast.walk(tree) if isinstance(node, ast.Dict) for key in node.keys]
    return has_alias or any(isinstance(key, ast.Constant) and key.value == name for key in keys)


def _is_used(tree: Definition, target: ast.Name, value: ast.expr) -> bool:
    """Tell whether a function reads a variable, other than to assign to it or to its entries."""
    nodes = list(ast.walk(tree))
    entries = [n for n in nodes if isinstance(n, ast.Subscript) and isinstance(n.ctx, ast.Store)]
    ignored = {*ast.walk(value), *(entry.value for entry in entries)}
    reads = [n for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)]
    return any(each.id == target.id and each not in ignored for each in reads)


def refuse_rebound_outputs(model: Model, functions: Sequence[types.FunctionType]) -> None:
    """Raise an error if the source of a kernel or of a helper assigns to an output's name.

    A helper's argument of that name may be a plain number, so there only an assignment whose value
    is never used counts.
    """
    kernels = [model.kernel]
    outputs = {"status", *(output.name for output in model.all_outputs)}
    if model.likelihood:
        kernels.append(model.likelihood.kernel)
        outputs |= {"log_likelihood", *(output.name for output in model.likelihood.values)}
    kernels = [getattr(kernel, "py_func", kernel) for kernel in kernels]
    helpers = {function.__name__ for function in functions}
    for function in functions:
        tree = tree_of(function)
        if tree is None:
            continue
        arguments = {each.arg for each in ast.walk(tree.args) if isinstance(each, ast.arg)}
        returns_value = any(isinstance(n, ast.Return) and n.value for n in _own_nodes(tree))
        is_kernel = function in kernels or (arguments & {"runs", "phases"} and not returns_value)
        for target, value in _assignments(tree):
            name = target.id
            if name not in outputs & arguments or _may_be_view(value, name, helpers):
                continue
            if not (_is_kept(tree, name) if is_kernel else _is_used(tree, target, value)):
                raise _refusal(f"line {target.lineno}", name)


def outputs_to_watch(model: Model, functions: Sequence[types.FunctionType]) -> tuple[str, ...]:
    """Name the outputs about which the kernel's source leaves doubt: all, if it has no source."""
    kernel: Any = getattr(model.kernel, "py_func", model.kernel)
    if kernel not in functions:
        return ()
    names = [output.name for output in model.all_outputs if not output.is_event]
    if tree := tree_of(kernel):
        assigned = {target.id for target, _ in _assignments(tree)}
        names = [name for name in names if name in assigned and not _is_kept(tree, name)]
    return tuple(names)


def _final_variables(function: Callable[..., Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Call a function, and collect its local variables as it returns."""
    variables: dict[str, Any] = {}

    def collect(frame: types.FrameType, event: str, _: Any) -> None:
        if event == "return" and frame.f_code is function.__code__:
            variables.update(frame.f_locals)

    profiler = sys.getprofile()
    sys.setprofile(collect)
    try:
        with contextlib.suppress(Exception):  # not all that compiles also runs as Python
            function(**arguments)
    finally:
        sys.setprofile(profiler)
    return variables


def watch_for_rebinding(model: Model, arguments: Mapping[str, Any]) -> None:
    """Find the slip by behaviour, in a kernel that has just been called.

    If its first call left a watched output at 0, it is run once more, uncompiled, to see whether
    that name still stands for the output at the end.
    """
    function = getattr(model.kernel, "py_func", model.kernel)
    if function in _WATCHED:
        return
    names = [output.name for output in model.all_outputs if not output.is_event]
    watched = [name for name in model.watched_outputs if name in arguments]
    unfilled = [name for name in watched if arguments[name].size and not arguments[name].any()]
    if unfilled:
        copies = {name: np.zeros_like(arguments[name]) for name in names if name in arguments}
        variables = _final_variables(function, {**arguments, **copies})
        for name in unfilled:
            if not np.may_share_memory(variables.get(name, copies[name]), copies[name]):
                raise _refusal(f"the kernel of {model.name}", name)
    _WATCHED.add(function)
