"""A flag through which another thread asks a kernel to give up."""

from typing import Any

from numba.core import types

from ennui_kernels.arrays import Integers
from ennui_kernels.compiler import primitive


def _emit_atomic_load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    # LLVM would hoist a plain load out of the loop.
    flag = context.make_array(signature.args[0])(context, builder, args[0])
    value = builder.load_atomic(flag.data, "monotonic", 1)
    return builder.icmp_unsigned("!=", value, value.type(0))


@primitive(lambda stop: types.boolean, _emit_atomic_load)
def stopped(stop: Integers) -> bool:
    """Whether the batch has been abandoned, so that its kernel may return at once."""
    return bool(stop[0])
