"""A vector of doubles, or of singles, that lives in a register, and its arithmetic.

Wherever an operation takes several vectors, a number may stand for any but one of them.

An operation is a `primitive`: a rule for its type, a function that emits its LLVM instructions, and
a body in NumPy, which says what it means and serves uncompiled runs.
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


def _count_lanes() -> int:
    features = CPU_FEATURES.split(",")
    if "+avx512f" in features:
        return 8
    if "+avx" in features:
        return 4
    return 2


LANES = _count_lanes()
"""The doubles in this processor's widest register."""

_INDEX = ir.IntType(32)
_WORD = ir.IntType(64)


class VectorType(types.Type):  # type: ignore[misc]
    """Numba's type for a vector of `width` numbers."""

    def __init__(self, width: int, number: Any = types.float64) -> None:
        self.width = width
        self.number = number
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
    """Emit `value` as a vector: a number goes into every lane."""
    if isinstance(kind, VectorType):
        return value
    return _broadcast(builder, context.cast(builder, value, kind, wanted.number), wanted.width)


def _common_type(*kinds: Any) -> VectorType | None:
    """Find the one vector type among the operands. None tells Numba that they do not fit."""
    found = {kind for kind in kinds if not isinstance(kind, types.Number)}
    kind = found.pop() if len(found) == 1 else None
    return kind if isinstance(kind, VectorType) else None


def _lanewise(operation: Callable[..., Any]) -> Callable[..., Any]:
    """Make an emitter that turns all operands into vectors, and hands them to `operation`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wanted = next(kind for kind in signature.args if isinstance(kind, VectorType))
        pairs = zip(args, signature.args, strict=True)
        operands = [as_vector(context, builder, value, kind, wanted) for value, kind in pairs]
        return operation(builder, *operands)

    return emit


def _llvm(name: str) -> Callable[..., Any]:
    """Make an operation that calls LLVM's intrinsic of this name."""

    def call(builder: Any, *args: Any) -> Any:
        kind = args[0].type
        prototype = ir.FunctionType(kind, [kind] * len(args))
        full_name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
        function = cgutils.get_or_insert_function(builder.module, prototype, full_name)
        return builder.call(function, args)

    return call


# Python's own operators on vectors: + - * /, abs, len and indexing.
_OPERANDS = [(VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)]
for _operator, _instruction in [
    (operator.add, ir.IRBuilder.fadd),
    (operator.sub, ir.IRBuilder.fsub),
    (operator.mul, ir.IRBuilder.fmul),
    (operator.truediv, ir.IRBuilder.fdiv),
]:
    type_callable(_operator)(lambda context: lambda a, b: _common_type(a, b))
    for _operands in _OPERANDS:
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
    """Give a * b + c, in one instruction where the processor has it."""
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
    """Give `then` in the lanes where a < b, and `otherwise` in the rest."""
    return np.where(a < b, then, otherwise)


def _select_if(comparison: str) -> Callable[..., Any]:
    """Make an operation that gives `a` where the comparison with `b` holds, and else `b`."""
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


@primitive(lambda a, b: _common_type(a, b), _lanewise(_select_if(">")))
def larger(a: Vector, b: Vector) -> Vector:
    """Give the larger in each lane; `b` where either is NaN."""
    return np.where(a > b, a, b)


@primitive(lambda a, b: _common_type(a, b), _lanewise(_select_if("<")))
def smaller(a: Vector, b: Vector) -> Vector:
    """Give the smaller in each lane; `b` where either is NaN."""
    return np.where(a < b, a, b)


def _emit_sums(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Add neighbours, then their pairs, and so on. With no subtraction, no digit is lost."""
    total = args[0]
    others = None
    width = total.type.count
    for level in range(width.bit_length() - 1):
        across = _shuffle(builder, total, [lane ^ (1 << level) for lane in range(width)])
        others = across if others is None else builder.fadd(others, across)
        total = builder.fadd(total, across)
    return context.make_tuple(builder, signature.return_type, (others, total))


@primitive(lambda a: types.UniTuple(a, 2), _emit_sums)
def sums_of_lanes(a: Vector) -> tuple[Vector, Vector]:
    """Give, in each lane, the sum over the other lanes; and the sum over all."""
    others = np.array([np.delete(a, lane).sum() for lane in range(len(a))])
    return others, np.full(len(a), a.sum())


def _emit_highest(builder: Any, vector: Any) -> Any:
    while vector.type.count > 1:
        half = vector.type.count // 2
        low = _shuffle(builder, vector, range(half))
        high = _shuffle(builder, vector, range(half, 2 * half))
        vector = _select_if(">")(builder, high, low)
    return builder.extract_element(vector, _INDEX(0))


@primitive(lambda a: a.number, _lanewise(_emit_highest))
def highest(a: Vector) -> float:
    """Give the highest number in a vector that holds no NaN."""
    return float(a.max())


def _emit_first_at_least(builder: Any, vector: Any, bar: Any) -> Any:
    width = vector.type.count
    hits = builder.bitcast(builder.fcmp_ordered(">=", vector, bar), ir.IntType(width))
    bits = ir.IntType(max(64, 2 * width))
    with_end_mark = builder.or_(builder.zext(hits, bits), bits(1 << width))
    return builder.trunc(builder.cttz(with_end_mark, cgutils.true_bit), _WORD)


@primitive(lambda a, bar: types.int64, _lanewise(_emit_first_at_least))
def first_at_least(a: Vector, bar: float) -> int:
    """Find the first lane that reaches `bar`. If none does, give the number of lanes."""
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
    """Give a copy of `a` that has `value` in one lane."""
    return np.where(np.arange(len(a)) == lane, value, a)


def _emit_splat(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return as_vector(context, builder, args[0], signature.args[0], signature.return_type)


@primitive(lambda value: VectorType(LANES), _emit_splat)
def splat(value: float) -> Vector:
    """Make a vector of LANES doubles, with `value` in every lane."""
    return np.full(LANES, value)


def _emit_quad(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    vector = ir.VectorType(ir.DoubleType(), 4)(ir.Undefined)
    for lane, value in enumerate(args):
        vector = builder.insert_element(vector, value, _INDEX(lane))
    return vector


@primitive(lambda a, b, c, d: VectorType(4), _emit_quad)
def quad(a: float, b: float, c: float, d: float) -> Vector:
    """Make a vector of four doubles, whatever the processor's width."""
    return np.array([a, b, c, d])


def _emit_join(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    def joined(first: Any, second: Any, width: int) -> Any:
        in_order = ir.VectorType(_INDEX, width)(list(range(width)))
        return builder.shuffle_vector(first, second, in_order)

    a, b, c = args
    width = a.type.count
    # `c` comes twice, to reach a power of two.
    return joined(joined(a, b, 2 * width), joined(c, c, 2 * width), 4 * width)


@primitive(lambda a, b, c: VectorType(4 * a.width), _emit_join)
def join_three(a: Vector, b: Vector, c: Vector) -> Vector:
    """Join three vectors into one, so that their instructions interleave and none waits."""
    return np.concatenate([a, b, c])


def _emit_split(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    width = signature.return_type.dtype.width
    parts = [_shuffle(builder, args[0], range(n * width, (n + 1) * width)) for n in range(3)]
    return context.make_tuple(builder, signature.return_type, parts)


@primitive(lambda a: types.UniTuple(VectorType(a.width // 4), 3), _emit_split)
def split_in_three(a: Vector) -> tuple[Vector, Vector, Vector]:
    """Undo `join_three`."""
    first, second, third = np.split(a, 3)
    return first, second, third


def _emit_bits_to_exponent(builder: Any, vector: Any) -> Any:
    words = ir.VectorType(_WORD, vector.type.count)
    shifted = builder.shl(builder.bitcast(vector, words), words([52] * words.count))
    return builder.bitcast(shifted, vector.type)


@primitive(lambda a: _common_type(a), _lanewise(_emit_bits_to_exponent))
def low_bits_to_exponent(a: Vector) -> Vector:
    """Shift each double's lowest 12 bits into its sign and exponent, to make a power of two."""
    return (np.asarray(a).view(np.int64) << 52).view(np.float64)
