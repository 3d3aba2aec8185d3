"""Two hints on what LLVM should move out of a loop. Neither changes any number."""

from typing import Any

from llvmlite import ir
from numba import types

from ennui_kernels.arrays import Run
from ennui_kernels.compiler import primitive
from ennui_kernels.numba_internals import cgutils


def _emit_local_copy(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    record = args[0]
    copy = cgutils.alloca_once(builder, record.type.pointee)
    copy.align = 8
    cgutils.raw_memcpy(builder, copy, record, cgutils.intp_t(1), signature.args[0].size)
    return copy


@primitive(lambda run: run, _emit_local_copy)
def local_copy(run: Run) -> Run:
    """Copy a run's record to the stack. The copy lasts until the calling function returns.

    LLVM will not read a field ahead of a loop that might write to it, or that might never read it.
    So a rule would compute its powers anew for each pair. Neither doubt applies to the copy.
    """
    return run


def _emit_unhoisted(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    word = cgutils.intp_t
    index = context.cast(builder, args[0], signature.args[0], types.intp)
    # An empty instruction that the index passes through.
    hide = ir.InlineAsm(ir.FunctionType(word, [word]), "", "=r,0")
    hidden = builder.call(hide, [index], attrs=["readnone", "nounwind"])
    builder.assume(builder.icmp_signed(">=", hidden, word(0)))
    return hidden


@primitive(lambda index: types.intp, _emit_unhoisted)
def unhoisted(index: int) -> int:
    """Give back an index, which must not be negative, as if it were a new one.

    Renewed so at each turn of a loop, it keeps LLVM from computing and storing ahead of the loop
    every address that depends on it. That is waste where most passes take a single turn.
    """
    return index
