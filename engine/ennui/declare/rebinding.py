"""`y = x` in a kernel makes a new variable, and leaves the output y at 0. This finds that slip.

It reads bytecode, since a function that was typed at Python's prompt has no source.
"""

import dis
import itertools
import types
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ennui.declare.model import Model
from ennui.errors import BadInput

_VIEWS = {"reshape", "ravel", "view", "T", "transpose", "squeeze", "swapaxes"}


class _Assignment(NamedTuple):
    name: str
    line: int
    was_read_before: bool


def _stored_and_loaded(instruction: dis.Instruction) -> tuple[list[str], list[str]]:
    """List the variables that an instruction stores, and the names that it loads.

    From Python 3.13 one instruction may do two things, as STORE_FAST_LOAD_FAST does.
    """
    operation = instruction.opname
    given = instruction.argval
    names = list(given) if "FAST" in operation and isinstance(given, tuple) else [str(given)]
    if operation.startswith(("STORE_FAST", "STORE_DEREF")):
        stores = operation.count("STORE")
        return names[:stores], names[stores:]
    if "LOAD" in operation and "CONST" not in operation:
        return [], names
    return [], []


def _line_of(instruction: dis.Instruction) -> int:
    return (instruction.positions and instruction.positions.lineno) or 0


def _assignments(code: types.CodeType, outputs: set[str]) -> Iterator[_Assignment]:
    """Yield each plain assignment to an argument that is named like an output.

    `y += 1` writes into y, and `y = y.ravel()` is a view of it, so neither counts.
    """
    arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    watched = outputs.intersection(arguments)
    read_so_far: set[str] = set()
    read_in_statement: set[str] = set()
    is_in_place = False
    for instruction in dis.get_instructions(code):
        stored, loaded = _stored_and_loaded(instruction)
        for name in watched.intersection(stored):
            is_a_view = name in read_in_statement and read_in_statement & _VIEWS
            if not is_in_place and not is_a_view:
                yield _Assignment(name, _line_of(instruction), name in read_so_far)
        if stored:
            read_in_statement = set()
        read_in_statement.update(loaded)
        read_so_far.update(loaded)
        is_in_place = instruction.opname == "BINARY_OP" and instruction.argrepr.endswith("=")


def _reads_variable(instructions: list[dis.Instruction], name: str) -> bool:
    of_variables = [i for i in instructions if "LOAD_FAST" in i.opname or "LOAD_DEREF" in i.opname]
    return any(name in _stored_and_loaded(each)[1] for each in of_variables)


def _returns_a_value(instructions: list[dis.Instruction]) -> bool:
    for before, last in itertools.pairwise(instructions):
        gives_none = before.opname == "LOAD_CONST" and before.argval is None
        if last.opname == "RETURN_VALUE" and not gives_none:
            return True
    return False


def _helper_meant_to_fill(code: types.CodeType, assignment: _Assignment) -> bool:
    """Tell whether a helper meant to fill an output. The name may well be a plain number there."""
    instructions = list(dis.get_instructions(code))
    if not _reads_variable(instructions, assignment.name):
        return True  # nothing uses the new value
    if _returns_a_value(instructions):
        return False
    if code.co_varnames[0] in ("runs", "phases"):
        return True  # it is a kernel in all but name
    branches = [each for each in instructions if "_IF_" in each.opname]
    is_conditional = any(_line_of(branch) <= assignment.line for branch in branches)
    return not assignment.was_read_before and not is_conditional


def refuse_rebound_outputs(model: Model, functions: Iterable[types.FunctionType]) -> None:
    """Refuse a model if its kernels, or any of these helpers, assign to an output's name."""
    kernels = [model.kernel]
    outputs = {"status", *(output.name for output in model.all_outputs)}
    if model.likelihood:
        kernels.append(model.likelihood.kernel)
        outputs |= {"log_likelihood", *(output.name for output in model.likelihood.values)}
    entry_points = [getattr(kernel, "py_func", kernel) for kernel in kernels]
    for function in functions:
        for assignment in _assignments(function.__code__, outputs):
            if function in entry_points or _helper_meant_to_fill(function.__code__, assignment):
                name, line, _ = assignment
                raise BadInput(
                    f'line {line} assigns to the name "{name}", which leaves that output unfilled. '
                    f"Write into it, as in {name}[row] = ... or {name}[:] = ..."
                )
