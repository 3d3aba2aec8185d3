"""`y = x` in a kernel makes a new variable, and leaves the output y at 0. This finds that slip."""

import dis
import types
from collections.abc import Iterable, Iterator

from ennui.errors import BadInput
from ennui.models.declaration import Model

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


def refuse_rebound_outputs(model: Model, functions: Iterable[types.FunctionType]) -> None:
    """In a helper, the same name may well be a plain number: it need only be read first."""
    kernels, names = [model.kernel], {"status", *(output.name for output in model.all_outputs)}
    if model.likelihood:
        kernels.append(model.likelihood.kernel)
        names |= {"log_likelihood", *(output.name for output in model.likelihood.values)}
    entries = [getattr(kernel, "py_func", kernel) for kernel in kernels]
    for function in functions:
        takes_runs = {"runs", "phases"} & set(function.__code__.co_varnames[:1])
        for name, line, was_read in _rebindings(function.__code__, names):
            if function in entries or takes_runs or not was_read:
                raise BadInput(
                    f'line {line} assigns to the name "{name}", which leaves that output unfilled. '
                    f"Write into it, as in {name}[row] = ... or {name}[:] = ..."
                )
