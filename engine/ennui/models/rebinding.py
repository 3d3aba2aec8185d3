"""`y = x` in a kernel makes a new variable, and leaves the output y at 0. This finds that slip."""

import ast
import dis
import inspect
import textwrap
import types
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ennui.errors import BadInput
from ennui.models.declaration import Model
from ennui.models.likelihoods import value_dims

_VIEWS = {"reshape", "ravel", "view", "T", "transpose", "squeeze", "swapaxes"}


def _rebindings(code: types.CodeType, names: set[str]) -> Iterator[tuple[str, int | None, bool]]:
    """Each plain assignment to one of these arguments: its line, and whether it was read before."""
    names = names & set(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    read, statement, before = set[str](), set[str](), ""
    for instruction in dis.get_instructions(code):
        operation, given = instruction.opname, instruction.argval
        first, *others = given if isinstance(given, tuple) and "FAST" in operation else (given,)
        if operation.startswith(("STORE_FAST", "STORE_DEREF")):
            in_place = before.endswith("=")
            for name in names & {first, *(others if operation.count("STORE") == 2 else ())}:
                if not (in_place or (name in statement and statement & _VIEWS)):
                    yield name, instruction.positions and instruction.positions.lineno, name in read
            statement = set()
        if "LOAD" in operation and "CONST" not in operation:
            loaded = others if operation.startswith("STORE") else (first, *others)
            statement.update(map(str, loaded))
            read |= statement
        before = instruction.argrepr if operation == "BINARY_OP" else ""


def _axes_left(argument: ast.expr, arrays: Mapping[str, int]) -> int:
    """The axes of an argument such as `y` or `y[row]`, if it is part of one of these arrays."""
    if isinstance(argument, ast.Subscript):
        index = argument.slice
        entries = index.elts if isinstance(index, ast.Tuple) else [index]
        taken = sum(not isinstance(entry, ast.Slice) for entry in entries)
        return _axes_left(argument.value, arrays) - taken
    return arrays.get(argument.id, 0) if isinstance(argument, ast.Name) else 0


def _calls(function: types.FunctionType) -> list[ast.Call]:
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    except (OSError, SyntaxError):  # it was typed at a prompt, or is a lambda among other code
        return []
    return [node for node in ast.walk(tree) if isinstance(node, ast.Call)]


def _handed_on(
    caller: types.FunctionType, arrays: Mapping[str, int], helpers: Sequence[types.FunctionType]
) -> Iterator[tuple[types.FunctionType, dict[str, int]]]:
    """Each helper that gets some of these arrays, with their axes by its own arguments' names."""
    for call in _calls(caller):
        called = ast.unparse(call.func).rpartition(".")[2]
        for helper in (helper for helper in helpers if helper.__name__ == called):
            names = helper.__code__.co_varnames[: helper.__code__.co_argcount]
            arguments = dict(zip(names, call.args, strict=False))
            arguments |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
            axes = {name: _axes_left(argument, arrays) for name, argument in arguments.items()}
            if handed := {name: count for name, count in axes.items() if count > 0}:
                yield helper, handed


def _refuse_in(kernel: Any, outputs: dict[str, int], helpers: Sequence[types.FunctionType]) -> None:
    """`outputs` has each one's axes. A helper counts only for the arrays that it is handed."""
    entry = getattr(kernel, "py_func", kernel)
    reached = [(entry, outputs)] if entry in helpers else []
    for function, arrays in reached:
        is_kernel = function is entry or {"runs", "phases"} & set(function.__code__.co_varnames[:1])
        for name, line, was_read in _rebindings(function.__code__, arrays.keys() & outputs.keys()):
            if is_kernel or not was_read:
                raise BadInput(
                    f'line {line} assigns to the name "{name}", which leaves that output unfilled. '
                    f"Write into it, as in {name}[row] = ... or {name}[:] = ..."
                )
        reached += [each for each in _handed_on(function, arrays, helpers) if each not in reached]


def refuse_rebound_outputs(model: Model, functions: Sequence[types.FunctionType]) -> None:
    """`functions` are all of the user's that the model can reach."""
    outputs = {output.name: 1 + len(output.dims) for output in model.all_outputs}
    _refuse_in(model.kernel, outputs | {"status": 1}, functions)
    if likelihood := model.likelihood:
        values = {o.name: 2 + len(value_dims(model, o)) for o in likelihood.values}
        _refuse_in(likelihood.kernel, values | {"log_likelihood": 2}, functions)
