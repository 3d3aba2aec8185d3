"""Rules: the equations that a variant of a model may replace.

Every rule takes the run's record first. A variant's records have one more field, its *mark*, whose
name is a hash of its rules. Numba therefore compiles and caches each kernel anew for a variant, and
as it does so, each call of a rule goes to the version that the mark stands for.
"""

import functools
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, cast, get_args

from numba import types
from numba.extending import overload

from ennui_kernels import numba_internals
from ennui_kernels.arrays import Records, Run
from ennui_kernels.compiler import INLINED, Function

Rule = Callable[..., Any]

_MARK = re.compile("rules_[0-9a-f]{16}")
_REPLACEMENTS: dict[str, Mapping[Rule, Rule]] = {}  # by mark


def register_replacements(digest: str, replacements: Mapping[Rule, Rule]) -> str:
    """Give the mark under which these functions, of this 16-digit hash, replace these rules."""
    mark = f"rules_{digest}"
    numba_internals.load_implementations()  # a cached kernel may call whatever the rules do
    _REPLACEMENTS[mark] = replacements
    return mark


@functools.cache
def _mark_among(fields: tuple[str, ...]) -> str | None:
    return next(filter(_MARK.fullmatch, fields), None)


def _replacement(default: Rule, fields: Iterable[str]) -> Rule | None:
    """Find what replaces a rule in records with these fields, if anything does."""
    mark = _mark_among(tuple(fields))
    if mark is None:
        return None
    if mark not in _REPLACEMENTS:  # the bundled rules must never stand in for a variant's
        raise RuntimeError("this process has not loaded the variant's rules")
    return _REPLACEMENTS[mark].get(default)


class FaultyRule(Exception):
    """A replacement cannot stand for its rule. Numba's own error, if any, is the cause."""

    def __init__(self, rule: str, fault: str) -> None:
        super().__init__(fault)
        self.rule = rule


def _compile_alone(theirs: Any, equation: Rule, arguments: tuple[Any, ...]) -> None:
    """Compile a replacement by itself, so that no error is buried under those of its callers."""
    arguments = tuple(map(types.unliteral, arguments))
    try:
        theirs.compile(arguments)
    except numba_internals.NumbaError as error:
        raise FaultyRule(equation.__name__, "does not compile.") from error
    returned = theirs.overloads[arguments].signature.return_type
    given = returned.types if isinstance(returned, types.BaseTuple) else [returned]
    wanted = get_args(equation.__annotations__["return"]) or [float]
    are_numbers = all(isinstance(each, types.Float | types.Integer) for each in given)
    if len(given) != len(wanted) or not are_numbers:
        count = "one number" if len(wanted) == 1 else f"{len(wanted)} numbers"
        raise FaultyRule(equation.__name__, f"must return {count}, not {returned}.")


def rule(equation: Function) -> Function:
    """Like `helper`, for an equation that a variant may replace."""

    @functools.wraps(equation)
    def replaceable(run: Run, *rest: Any) -> Any:
        version = _replacement(replaceable, run.dtype.names) or equation
        return version(run, *rest)

    @overload(replaceable, jit_options=INLINED, strict=False)  # type: ignore[untyped-decorator]
    def compile_version(run: Any, *rest: Any) -> Rule:
        theirs = _replacement(replaceable, run.fields)
        if theirs is None:
            return equation
        _compile_alone(theirs, equation, (run, *rest))
        return lambda run, *rest: theirs(run, *rest)

    return cast(Function, replaceable)


def is_replaced(default: Rule, runs: Run | Records) -> bool:
    """Tell whether a variant replaces this rule. In a kernel, which gives one run, it is free."""
    return _replacement(default, runs.dtype.names or ()) is not None


@overload(is_replaced, jit_options=INLINED, strict=False)  # type: ignore[untyped-decorator]
def _compile_is_replaced(default: Any, runs: Any) -> Rule:
    answer = _replacement(default.typing_key, runs.fields) is not None
    return lambda default, runs: answer
