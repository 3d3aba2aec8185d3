"""A loop that LLVM leaves as it is written.

Ours are short and already vectorised. Unrolled, they spend more on choosing a remainder and on
spilled addresses than they save, and they take twice as long to compile.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model

from ennui_kernels.compiler import primitive
from ennui_kernels.numba_internals import RefType, cgutils, iternext_impl


class _RolledType(types.SimpleIteratorType):  # type: ignore[misc]
    """Numba's type for what `rolled` gives."""

    def __init__(self) -> None:
        super().__init__("rolled", types.intp)


@register_model(_RolledType)
class _RolledModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _RolledType) -> None:
        counter = types.EphemeralPointer(types.intp)
        super().__init__(manager, kind, [("index", counter), ("left", counter)])


def _emit_rolled(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    loop = context.make_helper(builder, signature.return_type)
    count = context.cast(builder, args[0], signature.args[0], types.intp)
    loop.index = cgutils.alloca_once_value(builder, cgutils.intp_t(0))
    loop.left = cgutils.alloca_once_value(builder, count)
    return loop._getvalue()


@primitive(lambda count: _RolledType(), _emit_rolled)
def rolled(count: int) -> range:
    """Count like `range(count)`, in a loop that is never unrolled."""
    return range(count)


def _emit_natural(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    index = context.cast(builder, args[0], signature.args[0], types.intp)
    builder.assume(builder.icmp_signed(">=", index, index.type(0)))
    return index


@primitive(lambda index: types.intp, _emit_natural)
def natural(index: int) -> int:
    """Promise that an index is not negative, which spares each use of it Numba's wrap-around."""
    return index


def _emit_next(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    """Emit one turn of a `rolled` loop."""
    loop = context.make_helper(builder, signature.args[0], args[0])
    word = cgutils.intp_t
    index = builder.load(loop.index)
    left = builder.load(loop.left)
    result.set_valid(builder.icmp_signed(">", left, word(0)))
    result.yield_(index)
    builder.store(builder.add(index, word(1), flags=["nsw"]), loop.index)
    # An empty instruction that the count passes through hides the number of turns.
    hide = ir.InlineAsm(ir.FunctionType(word, [word]), "", "=r,0")
    one_fewer = builder.sub(left, word(1))
    hidden = builder.call(hide, [one_fewer], attrs=["readnone", "nounwind"])
    builder.store(hidden, loop.left)


lower_builtin("iternext", _RolledType)(iternext_impl(RefType.UNTRACKED)(_emit_next))
