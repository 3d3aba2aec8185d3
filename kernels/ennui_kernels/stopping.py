"""Flags through which another thread asks a kernel to give up, or to hand in what it has."""

from typing import Any

from numba import types

from ennui_kernels.arrays import Integers
from ennui_kernels.compiler import helper, primitive


def _emit_atomic_load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    # LLVM would hoist a plain load out of the loop.
    flag = context.make_array(signature.args[0])(context, builder, args[0])
    value = builder.load_atomic(flag.data, "monotonic", signature.args[0].dtype.bitwidth // 8)
    return builder.icmp_unsigned("!=", value, value.type(0))


@primitive(lambda stop: types.boolean, _emit_atomic_load)
def stopped(stop: Integers) -> bool:
    """Whether the batch has been abandoned, so that its kernel may return at once.

    Parameters
    ----------
    stop
        The kernel's argument of that name.
    """
    return bool(stop[0])


@helper
def paused(pause: Integers, done: int) -> bool:
    """Whether to return before the next run. If so, `pause` learns that `done` runs are whole."""
    if done > 0 and stopped(pause):
        pause[1] = done
        return True
    return False
