"""Arrays of vectors. A kernel sees one as a bare pointer and a shape.

Indexing all but the last axis loads or stores a whole vector; `flat` reaches single numbers.
Indices are never negative.
"""

import functools
import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, from_dtype, types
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

from ennui_kernels.compiler import primitive
from ennui_kernels.numba_internals import AttributeTemplate, cgutils, infer_getattr
from ennui_kernels.simd.vector import LANES, Vector, VectorType, as_vector

_CACHE_LINE = 64


class Vectors(np.ndarray[Any, np.dtype[Any]]):
    """A contiguous array of doubles, or of singles, whose last axis is a vector's lanes."""

    # Without this mark, Numba would take plain arrays for `Vectors` once it had met those first,
    # and find each later call's types the slow way.
    __numba_array_subtype_dispatch__ = True


def vectors(*shape: int, width: int = LANES, dtype: Any = np.float64) -> Vectors:
    """Make an array of zeros, aligned so that no vector straddles two cache lines."""
    size = math.prod(shape) * width
    room = np.zeros(size + _CACHE_LINE, dtype)
    address = room.__array_interface__["data"][0]
    bytes_to_next_line = -address % _CACHE_LINE
    first = bytes_to_next_line // room.itemsize
    aligned: Vectors = room[first : first + size].reshape(*shape, width).view(Vectors)
    return aligned


def vectors_like(example: Vectors, *shape: int) -> Vectors:
    """Make an array of zeros with the lanes and the precision of `example`."""
    return vectors(*shape, width=example.shape[-1], dtype=example.dtype)


def width_mark(width: int) -> tuple[bool, ...]:
    """Make a value whose type tells a width. A kernel that serves several must be given one.

    Numba picks a kernel's compiled form without looking at any array's lengths. Without the mark it
    would take vectors of one width for those of another.
    """
    return (True,) * width


class _VectorsType(types.Type):  # type: ignore[misc]
    """Numba's type for `Vectors`. `axes` does not count the lanes."""

    def __init__(self, axes: int, width: int, number: Any) -> None:
        self.axes = axes
        self.width = width
        self.number = number
        super().__init__(f"Vectors({axes}, {width}, {number})")

    @property
    def item(self) -> Any:
        """The type that one index gives: a smaller array, a vector, or through `flat` a number."""
        if self.axes > 1:
            return _VectorsType(self.axes - 1, self.width, self.number)
        return VectorType(self.width, self.number) if self.width > 1 else self.number


@register_model(_VectorsType)
class _VectorsModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _VectorsType) -> None:
        shape = types.UniTuple(types.intp, kind.axes)
        super().__init__(manager, kind, [("data", types.CPointer(kind.number)), ("shape", shape)])


@functools.cache
def _kind(axes: int, width: int, dtype: Any) -> _VectorsType:
    return _VectorsType(axes, width, from_dtype(dtype))


@typeof_impl.register(Vectors)  # type: ignore[untyped-decorator]
def _typeof(array: Vectors, context: Any) -> _VectorsType | None:
    return _kind(array.ndim - 1, array.shape[-1], array.dtype) if array.flags.c_contiguous else None


def _pack(context: Any, builder: Any, kind: _VectorsType, data: Any, shape: Any) -> Any:
    """Emit the pair of a pointer and a shape, which is how a kernel holds `Vectors`."""
    blank = context.get_value_type(kind)(ir.Undefined)
    with_data = builder.insert_value(blank, data, 0)
    return builder.insert_value(with_data, cgutils.pack_array(builder, shape), 1)


def _unpack(builder: Any, value: Any) -> tuple[Any, list[Any]]:
    shape = cgutils.unpack_tuple(builder, builder.extract_value(value, 1))
    return builder.extract_value(value, 0), shape


@unbox(_VectorsType)  # type: ignore[untyped-decorator]
def _unbox(kind: _VectorsType, boxed: Any, c: Any) -> Any:
    """Emit the conversion of a Python argument, by way of Numba's own for a plain array."""
    plain = types.Array(kind.number, kind.axes + 1, "C")
    native = c.unbox(plain, boxed)
    array = c.context.make_array(plain)(c.context, c.builder, native.value)
    *shape, width = cgutils.unpack_tuple(c.builder, array.shape)
    is_mistaken = c.builder.icmp_signed("!=", width, width.type(kind.width))
    with cgutils.if_unlikely(c.builder, is_mistaken):
        c.pyapi.err_set_string("PyExc_TypeError", "vectors of another width need a width_mark")
    is_error = c.builder.or_(native.is_error, is_mistaken)
    return NativeValue(_pack(c.context, c.builder, kind, array.data, shape), is_error)


def _numbers(builder: Any, width: int, shape: list[Any]) -> Any:
    """Emit the count of single numbers in vectors of this width and shape."""
    count = cgutils.intp_t(width)
    for length in shape:
        count = builder.mul(count, length)
    return count


def _locate(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Any, list[Any]]:
    """Emit the address of `array[index]`, and give it with that item's shape."""
    data, shape = _unpack(builder, args[0])
    length, *inner = shape
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    if config.BOUNDSCHECK:
        cgutils.do_boundscheck(context, builder, index, length)
    offset = builder.mul(index, _numbers(builder, signature.args[0].width, inner))
    return builder.gep(data, [offset], inbounds=True), inner


def _typed_pointer(context: Any, builder: Any, pointer: Any, kind: Any) -> Any:
    return builder.bitcast(pointer, context.get_value_type(kind).as_pointer())


def _emit_getitem(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    pointer, inner = _locate(context, builder, signature, args)
    if inner:
        return _pack(context, builder, signature.return_type, pointer, inner)
    return builder.load(_typed_pointer(context, builder, pointer, signature.return_type), align=4)


def _emit_setitem(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind, _, given = signature.args
    pointer, _ = _locate(context, builder, signature, args)
    if kind.width > 1:
        value = as_vector(context, builder, args[2], given, kind.item)
    else:
        value = context.cast(builder, args[2], given, kind.number)
    builder.store(value, _typed_pointer(context, builder, pointer, kind.item), align=4)
    return context.get_dummy_value()


def _type_getitem(array: Any, index: Any) -> Any:
    return array.item if isinstance(array, _VectorsType) else None


def _type_setitem(array: Any, index: Any, value: Any) -> Any:
    return types.none if isinstance(array, _VectorsType) and array.axes == 1 else None


def _type_len(array: Any) -> Any:
    return types.intp if isinstance(array, _VectorsType) else None


def _emit_len(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    _, shape = _unpack(builder, args[0])
    return shape[0]


type_callable(operator.getitem)(lambda context: _type_getitem)
lower_builtin(operator.getitem, _VectorsType, types.Integer)(_emit_getitem)
type_callable(operator.setitem)(lambda context: _type_setitem)
lower_builtin(operator.setitem, _VectorsType, types.Integer, types.Any)(_emit_setitem)
type_callable(len)(lambda context: _type_len)
lower_builtin(len, _VectorsType)(_emit_len)


@infer_getattr
class _Attributes(AttributeTemplate):  # type: ignore[misc]
    key = _VectorsType

    def resolve_flat(self, kind: _VectorsType) -> _VectorsType:
        return _VectorsType(1, 1, kind.number)


@lower_getattr(_VectorsType, "flat")  # type: ignore[untyped-decorator]
def _emit_flat(context: Any, builder: Any, kind: _VectorsType, value: Any) -> Any:
    data, shape = _unpack(builder, value)
    flat = _VectorsType(1, 1, kind.number)
    return _pack(context, builder, flat, data, [_numbers(builder, kind.width, shape)])


def _emit_filled(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return as_vector(context, builder, args[1], signature.args[1], signature.return_type)


@primitive(lambda example, value: VectorType(example.width, example.number), _emit_filled)
def splat_like(example: Vectors, value: float) -> Vector:
    """Make a vector like those of `example`, with `value` in every lane."""
    return np.full(example.shape[-1], value, example.dtype)


def _emit_in_lanes(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    shape = cgutils.unpack_tuple(builder, array.shape)[:-1]
    return _pack(context, builder, signature.return_type, array.data, shape)


@primitive(lambda array: _VectorsType(array.ndim - 1, LANES, array.dtype), _emit_in_lanes)
def in_lanes(array: Any) -> Any:
    """View a plain contiguous array, whose last axis is LANES long, as vectors.

    Numba takes a plain array from Python in a tenth of the time.
    """
    return array
