"""Treating subnormal numbers as 0. Some x86 processors take a hundred times as long over them."""

import platform
from typing import Any

from llvmlite import ir
from numba import types

from ennui_kernels.compiler import primitive
from ennui_kernels.numba_internals import cgutils

_X86 = platform.machine() in ("x86_64", "AMD64")
_FLUSHING = 0x8040  # the bits FTZ and DAZ of the register MXCSR
_WORD = ir.IntType(32)


def _access(builder: Any, instruction: str, value: Any) -> Any:
    """Emit a load or a store of MXCSR through a slot that holds `value`, and give the slot's value.

    Other processors have no such register, and nothing happens there.
    """
    slot = cgutils.alloca_once_value(builder, value)
    if _X86:
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
        name = f"llvm.x86.sse.{instruction}"
        function = cgutils.get_or_insert_function(builder.module, prototype, name)
        builder.call(function, [builder.bitcast(slot, cgutils.voidptr_t)])
    return builder.load(slot)


def _emit_flush(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    before = _access(builder, "stmxcsr", _WORD(0))
    _access(builder, "ldmxcsr", builder.or_(before, _WORD(_FLUSHING)))
    return before


@primitive(lambda: types.int32, _emit_flush)
def flush_subnormals() -> int:
    """Treat subnormals as 0 on this thread, until `restore_subnormals` is given the result."""
    return 0


def _emit_restore(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    _access(builder, "ldmxcsr", args[0])
    return context.get_dummy_value()


@primitive(lambda before: types.none, _emit_restore)
def restore_subnormals(before: int) -> None:
    """Undo the call of `flush_subnormals` that gave `before`."""
