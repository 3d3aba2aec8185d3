"""`y = x` in a kernel makes a new variable, and leaves the output y at 0. This finds that slip."""

import dis
import itertools
import re
import types
from collections.abc import Iterable, Iterator

from ennui.declare.model import Model
from ennui.errors import BadInput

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


def _returns_a_value(code: types.CodeType) -> bool:
    pairs = itertools.pairwise(dis.get_instructions(code))
    return any(
        last.opname == "RETURN_VALUE" and (before.opname, before.argval) != ("LOAD_CONST", None)
        for before, last in pairs
    )


def _is_a_slip(code: types.CodeType, name: str, line: int | None, was_read: bool) -> bool:
    """Whether a helper meant to fill an output. The same name may well be a plain number there."""
    instructions = list(dis.get_instructions(code))
    loads = (each.argval for each in instructions if re.search("LOAD_(FAST|DEREF)", each.opname))
    if not any(
        name == loaded or (isinstance(loaded, tuple) and name in loaded) for loaded in loads
    ):
        return True  # nothing uses the new value
    if _returns_a_value(code):
        return False
    if code.co_varnames[0] in ("runs", "phases"):
        return True  # it is a kernel in all but name
    branches = (each.positions for each in instructions if "_IF_" in each.opname)
    is_conditional = any(at and (at.lineno or 0) <= (line or 0) for at in branches)
    return not (was_read or is_conditional)


def refuse_rebound_outputs(model: Model, functions: Iterable[types.FunctionType]) -> None:
    kernels, names = [model.kernel], {"status", *(output.name for output in model.all_outputs)}
    if model.likelihood:
        kernels.append(model.likelihood.kernel)
        names |= {"log_likelihood", *(output.name for output in model.likelihood.values)}
    entries = [getattr(kernel, "py_func", kernel) for kernel in kernels]
    for function in functions:
        for name, line, was_read in _rebindings(function.__code__, names):
            if function in entries or _is_a_slip(function.__code__, name, line, was_read):
                raise BadInput(
                    f'line {line} assigns to the name "{name}", which leaves that output unfilled. '
                    f"Write into it, as in {name}[row] = ... or {name}[:] = ..."
                )
