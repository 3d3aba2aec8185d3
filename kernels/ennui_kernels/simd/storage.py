"""Arrays of vectors. A kernel sees one as a bare pointer and a shape.

Indexing all but the last axis loads or stores a whole vector; `flat` reaches single numbers.
Indices are never negative.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, config, types
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    NativeValue,
    lower_builtin,
    lower_getattr,
    models,
    register_model,
    type_callable,
    typeof_impl,
    unbox,
)

from ennui_kernels.simd.vector import LANES, VectorType, as_vector

_CACHE_LINE = 64


class Vectors(np.ndarray[Any, np.dtype[np.float64]]):
    """A contiguous array of doubles whose last axis is a vector's lanes."""


def vectors(*shape: int, width: int = LANES) -> Vectors:
    """Zeros, aligned so that no vector straddles two cache lines."""
    size = math.prod(shape) * width
    room = np.zeros(size + _CACHE_LINE // 8)
    first = -room.ctypes.data % _CACHE_LINE // 8
    return room[first : first + size].reshape(*shape, width).view(Vectors)


class _VectorsType(types.Type):  # type: ignore[misc]
    def __init__(self, axes: int, width: int) -> None:
        self.axes, self.width = axes, width
        super().__init__(f"Vectors({axes}, {width})")

    @property
    def item(self) -> Any:
        if self.axes > 1:
            return _VectorsType(self.axes - 1, self.width)
        return VectorType(self.width) if self.width > 1 else types.float64


@register_model(_VectorsType)
class _VectorsModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _VectorsType) -> None:
        shape = types.UniTuple(types.intp, kind.axes)
        super().__init__(manager, kind, [("data", types.CPointer(types.float64)), ("shape", shape)])


@typeof_impl.register(Vectors)  # type: ignore[untyped-decorator]
def _typeof(array: Vectors, context: Any) -> _VectorsType | None:
    usable = array.flags.c_contiguous and array.dtype == np.float64
    return _VectorsType(array.ndim - 1, array.shape[-1]) if usable else None


def _pack(context: Any, builder: Any, kind: _VectorsType, data: Any, shape: Any) -> Any:
    blank = context.get_value_type(kind)(ir.Undefined)
    with_data = builder.insert_value(blank, data, 0)
    return builder.insert_value(with_data, cgutils.pack_array(builder, shape), 1)


def _unpack(builder: Any, value: Any) -> tuple[Any, list[Any]]:
    shape = cgutils.unpack_tuple(builder, builder.extract_value(value, 1))
    return builder.extract_value(value, 0), shape


@unbox(_VectorsType)  # type: ignore[untyped-decorator]
def _unbox(kind: _VectorsType, boxed: Any, c: Any) -> Any:
    plain = types.Array(types.float64, kind.axes + 1, "C")
    native = c.unbox(plain, boxed)
    array = c.context.make_array(plain)(c.context, c.builder, native.value)
    shape = cgutils.unpack_tuple(c.builder, array.shape)[:-1]
    return NativeValue(_pack(c.context, c.builder, kind, array.data, shape), native.is_error)


def _doubles(builder: Any, width: int, shape: list[Any]) -> Any:
    count = cgutils.intp_t(width)
    for length in shape:
        count = builder.mul(count, length)
    return count


def _locate(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Any, list[Any]]:
    data, (length, *inner) = _unpack(builder, args[0])
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    if config.BOUNDSCHECK:
        cgutils.do_boundscheck(context, builder, index, length)
    offset = builder.mul(index, _doubles(builder, signature.args[0].width, inner))
    return builder.gep(data, [offset], inbounds=True), inner


def _typed_pointer(context: Any, builder: Any, pointer: Any, kind: Any) -> Any:
    return builder.bitcast(pointer, context.get_value_type(kind).as_pointer())


def _emit_getitem(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    pointer, inner = _locate(context, builder, signature, args)
    if inner:
        return _pack(context, builder, signature.return_type, pointer, inner)
    return builder.load(_typed_pointer(context, builder, pointer, signature.return_type), align=8)


def _emit_setitem(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind, _, given = signature.args
    pointer, _ = _locate(context, builder, signature, args)
    if kind.width > 1:
        value = as_vector(context, builder, args[2], given, kind.width)
    else:
        value = context.cast(builder, args[2], given, types.float64)
    builder.store(value, _typed_pointer(context, builder, pointer, kind.item), align=8)
    return context.get_dummy_value()


def _type_getitem(array: Any, index: Any) -> Any:
    return array.item if isinstance(array, _VectorsType) else None


def _type_setitem(array: Any, index: Any, value: Any) -> Any:
    return types.none if isinstance(array, _VectorsType) and array.axes == 1 else None


type_callable(operator.getitem)(lambda context: _type_getitem)
lower_builtin(operator.getitem, _VectorsType, types.Integer)(_emit_getitem)
type_callable(operator.setitem)(lambda context: _type_setitem)
lower_builtin(operator.setitem, _VectorsType, types.Integer, types.Any)(_emit_setitem)
type_callable(len)(lambda context: lambda a: types.intp if isinstance(a, _VectorsType) else None)
lower_builtin(len, _VectorsType)(
    lambda context, builder, signature, args: _unpack(builder, args[0])[1][0]
)


@infer_getattr
class _Attributes(AttributeTemplate):  # type: ignore[misc]
    key = _VectorsType

    def resolve_flat(self, kind: _VectorsType) -> _VectorsType:
        return _VectorsType(1, 1)


@lower_getattr(_VectorsType, "flat")  # type: ignore[untyped-decorator]
def _emit_flat(context: Any, builder: Any, kind: _VectorsType, value: Any) -> Any:
    data, shape = _unpack(builder, value)
    return _pack(context, builder, _VectorsType(1, 1), data, [_doubles(builder, kind.width, shape)])
