"""A vector of doubles, or of singles, that lives in a register, and its arithmetic.

Wherever an operation takes several vectors, a number may stand for any but one of them.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from ennui_kernels.compiler import primitive
from ennui_kernels.numba_internals import CPU_FEATURES, cgutils

Vector: TypeAlias = Any

_FEATURES = CPU_FEATURES.split(",")
LANES = 8 if "+avx512f" in _FEATURES else 4 if "+avx" in _FEATURES else 2
"""The doubles in this processor's widest register."""

_INDEX, _WORD = ir.IntType(32), ir.IntType(64)


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, width: int, number: Any = types.float64) -> None:
        self.width, self.number = width, number
        super().__init__(f"Vector({width}, {number})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: VectorType) -> None:
        number = manager.lookup(kind.number).get_value_type()
        super().__init__(manager, kind, ir.VectorType(number, kind.width))


def _shuffle(builder: Any, vector: Any, order: Sequence[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, len(order))(list(order)))


def _broadcast(builder: Any, scalar: Any, width: int) -> Any:
    blank = ir.VectorType(scalar.type, width)(ir.Undefined)
    return _shuffle(builder, builder.insert_element(blank, scalar, _INDEX(0)), [0] * width)


def as_vector(context: Any, builder: Any, value: Any, kind: Any, wanted: VectorType) -> Any:
    if isinstance(kind, VectorType):
        return value
    return _broadcast(builder, context.cast(builder, value, kind, wanted.number), wanted.width)


def _common_type(*kinds: Any) -> VectorType | None:
    found = {kind for kind in kinds if not isinstance(kind, types.Number)}
    kind = found.pop() if len(found) == 1 else None
    return kind if isinstance(kind, VectorType) else None


def _lanewise(operation: Callable[..., Any]) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wanted = next(kind for kind in signature.args if isinstance(kind, VectorType))
        pairs = zip(args, signature.args, strict=True)
        return operation(builder, *(as_vector(context, builder, *pair, wanted) for pair in pairs))

    return emit


def _llvm(name: str) -> Callable[..., Any]:
    def call(builder: Any, *args: Any) -> Any:
        kind = args[0].type
        prototype = ir.FunctionType(kind, [kind] * len(args))
        full_name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
        return builder.call(
            cgutils.get_or_insert_function(builder.module, prototype, full_name), args
        )

    return call


for _operator, _instruction in [
    (operator.add, ir.IRBuilder.fadd),
    (operator.sub, ir.IRBuilder.fsub),
    (operator.mul, ir.IRBuilder.fmul),
    (operator.truediv, ir.IRBuilder.fdiv),
]:
    type_callable(_operator)(lambda context: lambda a, b: _common_type(a, b))
    for _operands in (VectorType,) * 2, (VectorType, types.Number), (types.Number, VectorType):
        lower_builtin(_operator, *_operands)(_lanewise(_instruction))

type_callable(abs)(lambda context: lambda a: _common_type(a))
lower_builtin(abs, VectorType)(_lanewise(_llvm("fabs")))

type_callable(len)(lambda context: lambda a: types.intp if _common_type(a) else None)
lower_builtin(len, VectorType)(lambda context, builder, signature, args: _WORD(args[0].type.count))

type_callable(operator.getitem)(
    lambda context: lambda a, lane: a.number if isinstance(a, VectorType) else None
)
lower_builtin(operator.getitem, VectorType, types.Integer)(
    lambda context, builder, signature, args: builder.extract_element(*args)
)


@primitive(lambda a, b, c: _common_type(a, b, c), _lanewise(_llvm("fmuladd")))
def fma(a: Vector, b: Vector, c: Vector) -> Vector:
    """a * b + c, in one instruction where the processor has it."""
    return a * b + c


@primitive(lambda a: _common_type(a), _lanewise(_llvm("sqrt")))
def sqrt(a: Vector) -> Vector:
    return np.sqrt(a)


@primitive(lambda a: _common_type(a), _lanewise(_llvm("log")))
def log(a: Vector) -> Vector:
    return np.log(a)


def _emit_if_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


@primitive(lambda a, b, c, d: _common_type(a, b, c, d), _lanewise(_emit_if_less))
def if_less(a: Vector, b: Vector, then: Vector, otherwise: Vector) -> Vector:
    return np.where(a < b, then, otherwise)


def _select_if(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


@primitive(lambda a, b: _common_type(a, b), _lanewise(_select_if(">")))
def larger(a: Vector, b: Vector) -> Vector:
    """The larger in each lane; `b` where either is NaN."""
    return np.where(a > b, a, b)


@primitive(lambda a, b: _common_type(a, b), _lanewise(_select_if("<")))
def smaller(a: Vector, b: Vector) -> Vector:
    """The smaller in each lane; `b` where either is NaN."""
    return np.where(a < b, a, b)


def _swap(builder: Any, vector: Any, distance: int) -> Any:
    return _shuffle(builder, vector, [lane ^ distance for lane in range(vector.type.count)])


@primitive(lambda a: _common_type(a), _lanewise(lambda builder, a: _swap(builder, a, 1)))
def swap_pairs(a: Vector) -> Vector:
    return a[[1, 0, 3, 2]]


@primitive(lambda a: _common_type(a), _lanewise(lambda builder, a: _swap(builder, a, 2)))
def swap_halves(a: Vector) -> Vector:
    return a[[2, 3, 0, 1]]


def _emit_highest(builder: Any, vector: Any) -> Any:
    while (width := vector.type.count) > 1:
        low, high = (_shuffle(builder, vector, range(i, i + width // 2)) for i in (0, width // 2))
        vector = _select_if(">")(builder, high, low)
    return builder.extract_element(vector, _INDEX(0))


@primitive(lambda a: a.number, _lanewise(_emit_highest))
def highest(a: Vector) -> float:
    """The highest lane of a vector that holds no NaN."""
    return float(a.max())


def _emit_first_at_least(builder: Any, vector: Any, bar: Any) -> Any:
    width = vector.type.count
    hits = builder.bitcast(builder.fcmp_ordered(">=", vector, bar), ir.IntType(width))
    return builder.cttz(builder.or_(builder.zext(hits, _WORD), _WORD(1 << width)), cgutils.true_bit)


@primitive(lambda a, bar: types.int64, _lanewise(_emit_first_at_least))
def first_at_least(a: Vector, bar: float) -> int:
    """The first lane that reaches `bar`, or the number of lanes."""
    return int(np.append(a >= bar, True).argmax())


def _emit_with_lane(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    # A blend: inserting at a variable index would go through memory.
    vector, lane, value = args
    width = vector.type.count
    lane = _broadcast(builder, context.cast(builder, lane, signature.args[1], types.int64), width)
    chosen = builder.icmp_signed("==", lane, ir.VectorType(_WORD, width)(list(range(width))))
    value = as_vector(context, builder, value, signature.args[2], signature.args[0])
    return builder.select(chosen, value, vector)


@primitive(lambda a, lane, value: a, _emit_with_lane)
def with_lane(a: Vector, lane: int, value: float) -> Vector:
    return np.where(np.arange(len(a)) == lane, value, a)


def _emit_splat(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return as_vector(context, builder, args[0], signature.args[0], signature.return_type)


@primitive(lambda value: VectorType(LANES), _emit_splat)
def splat(value: float) -> Vector:
    return np.full(LANES, value)


def _emit_quad(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    vector = ir.VectorType(ir.DoubleType(), 4)(ir.Undefined)
    for lane, value in enumerate(args):
        vector = builder.insert_element(vector, value, _INDEX(lane))
    return vector


@primitive(lambda a, b, c, d: VectorType(4), _emit_quad)
def quad(a: float, b: float, c: float, d: float) -> Vector:
    return np.array([a, b, c, d])


def _emit_join(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    def joined(first: Any, second: Any, width: int) -> Any:
        return builder.shuffle_vector(
            first, second, ir.VectorType(_INDEX, width)(list(range(width)))
        )

    return joined(joined(args[0], args[1], 8), joined(args[2], args[2], 8), 16)  # a power of two


@primitive(lambda a, b, c: VectorType(16), _emit_join)
def join_quads(a: Vector, b: Vector, c: Vector) -> Vector:
    """One vector of three, so that the instructions on them interleave and none waits."""
    return np.concatenate([a, b, c])


def _emit_split(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    quads = [_shuffle(builder, args[0], range(first, first + 4)) for first in (0, 4, 8)]
    return context.make_tuple(builder, signature.return_type, quads)


@primitive(lambda a: types.UniTuple(VectorType(4), 3), _emit_split)
def split_quads(a: Vector) -> tuple[Vector, Vector, Vector]:
    return a[:4], a[4:8], a[8:12]


def _emit_bits_to_exponent(builder: Any, vector: Any) -> Any:
    words = ir.VectorType(_WORD, vector.type.count)
    shifted = builder.shl(builder.bitcast(vector, words), words([52] * words.count))
    return builder.bitcast(shifted, vector.type)


@primitive(lambda a: _common_type(a), _lanewise(_emit_bits_to_exponent))
def low_bits_to_exponent(a: Vector) -> Vector:
    return (np.asarray(a).view(np.int64) << 52).view(np.float64)
