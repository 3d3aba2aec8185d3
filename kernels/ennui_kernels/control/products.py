"""Small matrix products, on a vector of runs at a time.

A network's weights are one array: W1, then W2, each by rows. Every size is padded with zeros to
whole tiles of the product; a padded weight stays zero and adds nothing to any sum.

A product does not store its entries. It hands each to `finish(context, index, entry)` while it is
still in a register, so that the elementwise work overlaps the next tile's multiplications.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ennui_kernels.arrays import Floats
from ennui_kernels.compiler import helper, subroutine
from ennui_kernels.simd import Vector, Vectors, fma, rolled, splat_like

# Ten sums and three operands fit the sixteen registers of the narrowest processors.
_TALL, _WIDE = 5, 2

Finish = Callable[[Any, int, Vector], None]
Terms = tuple[tuple[Vectors, Vectors], ...]


class LayerSizes(NamedTuple):
    inputs: int
    hidden: int
    outputs: int


class PackedTask(NamedTuple):
    """A task's moments. For the several tasks of a problem, each field has a row a task."""

    sigma_x: Vectors
    sigma_yx: Vectors
    trace_y: Vectors  # one vector
    white: Any  # Σx is the identity


class Strides(NamedTuple):
    """Where a matrix lies in its array."""

    first: int
    row: int
    column: int


def padded(shape: LayerSizes) -> LayerSizes:
    tiles = _WIDE, _TALL * _WIDE, _TALL
    return LayerSizes(
        *(-(-int(size) // tile) * tile for size, tile in zip(shape, tiles, strict=True))
    )


def weight_count(shape: LayerSizes) -> int:
    return shape.hidden * (shape.inputs + shape.outputs)


def layers(weights: Floats, shape: LayerSizes) -> tuple[Floats, Floats]:
    """Views of W1 and W2, without their padding, in an array of (..., weight, lane)."""
    inputs, hidden, outputs = padded(shape)
    *before, _, lanes = weights.shape
    w1, w2 = np.split(np.asarray(weights), [hidden * inputs], axis=-2)
    return (
        w1.reshape(*before, hidden, inputs, lanes)[..., : shape.hidden, : shape.inputs, :],
        w2.reshape(*before, outputs, hidden, lanes)[..., : shape.outputs, : shape.hidden, :],
    )


class Layout(NamedTuple):
    """Of the factors of a product, and where its result begins."""

    left: Strides
    right: Strides
    first: int
    rows: int
    inner: int
    columns: int


@helper
def _product(finish: Finish, context: Any, terms: Terms, layout: Layout) -> None:
    """The sum of A B over the terms (A, B), a tile at a time."""
    at, bt, first, rows, inner, columns = layout
    for down in rolled(rows // _TALL):
        for across in rolled(columns // _WIDE):
            row, column = _TALL * down, _WIDE * across
            s0 = s1 = s2 = s3 = s4 = t0 = t1 = t2 = t3 = t4 = splat_like(terms[0][0], 0.0)
            for a, b in terms:
                i, j = at.first + row * at.row, bt.first + column * bt.column
                for _ in rolled(inner):
                    left, right = b[j], b[j + bt.column]
                    x = a[i]
                    s0, t0 = fma(x, left, s0), fma(x, right, t0)
                    x = a[i + at.row]
                    s1, t1 = fma(x, left, s1), fma(x, right, t1)
                    x = a[i + 2 * at.row]
                    s2, t2 = fma(x, left, s2), fma(x, right, t2)
                    x = a[i + 3 * at.row]
                    s3, t3 = fma(x, left, s3), fma(x, right, t3)
                    x = a[i + 4 * at.row]
                    s4, t4 = fma(x, left, s4), fma(x, right, t4)
                    i, j = i + at.column, j + bt.row
            index = first + row * columns + column
            for left, right in ((s0, t0), (s1, t1), (s2, t2), (s3, t3), (s4, t4)):
                finish(context, index, left)
                finish(context, index + 1, right)
                index += columns


@helper
def _store_scaled(context: tuple[Vectors, Vector], index: int, entry: Vector) -> None:
    out, scale = context
    out[index] = scale * entry


@helper
def _subtract(context: tuple[Vectors, Vectors, Vector], index: int, entry: Vector) -> None:
    out, target, scale = context
    out[index] = scale * target[index] - entry


@helper
def _store_and_subtract(context: tuple[Vectors, Any], index: int, entry: Vector) -> None:
    context[0][index] = entry
    _subtract(context[1], index, entry)


@subroutine
def residual(
    out: Vectors,
    mapping: Vectors,
    terms: Terms,
    task: PackedTask,
    target: Vectors,
    scale: Vector,
    shape: LayerSizes,
) -> None:
    """mapping = the sum of A2 B1 over the terms (A, B), and out = scale target - mapping Σx."""
    inputs, hidden, outputs = shape
    second, by_rows = Strides(hidden * inputs, hidden, 1), Strides(0, inputs, 1)
    difference = out, target, scale
    layout = Layout(second, by_rows, 0, outputs, hidden, inputs)
    _product(_store_and_subtract, (mapping, difference), terms, layout)
    if not task.white:  # skipping the product with the identity changes no bit
        layout = Layout(by_rows, by_rows, 0, outputs, inputs, inputs)
        _product(_subtract, difference, ((mapping, task.sigma_x),), layout)


@helper
def backpropagate(
    finish: Finish, context: Any, terms: Terms, flipped: Terms, shape: LayerSizes
) -> None:
    """The gradient of Σ <E, W2 W1> in the weights: W2ᵀ E, then E W1ᵀ.

    `terms` are the pairs (W, E), and `flipped` the same pairs as (E, W).
    """
    inputs, hidden, outputs = shape
    second = hidden * inputs
    e, w1_t, w2_t = Strides(0, inputs, 1), Strides(0, 1, inputs), Strides(second, 1, hidden)
    _product(finish, context, terms, Layout(w2_t, e, 0, hidden, outputs, inputs))
    _product(finish, context, flipped, Layout(e, w1_t, second, outputs, inputs, hidden))


@subroutine
def backpropagate_into(
    out: Vectors, scale: Vector, weights: Vectors, error: Vectors, shape: LayerSizes
) -> None:
    backpropagate(_store_scaled, (out, scale), ((weights, error),), ((error, weights),), shape)


@subroutine
def dot(a: Vectors, b: Vectors) -> Vector:
    s0 = s1 = s2 = s3 = s4 = splat_like(a, 0.0)
    for block in rolled(len(a) // _TALL):
        i = _TALL * block
        s0, s1, s2 = fma(a[i], b[i], s0), fma(a[i + 1], b[i + 1], s1), fma(a[i + 2], b[i + 2], s2)
        s3, s4 = fma(a[i + 3], b[i + 3], s3), fma(a[i + 4], b[i + 4], s4)
    return s0 + s1 + (s2 + s3) + s4


@subroutine
def copy(out: Vectors, source: Vectors) -> None:
    for i in rolled(len(out)):
        out[i] = source[i]


@subroutine
def fill(out: Vectors, value: float) -> None:
    for i in rolled(len(out)):
        out[i] = value


@subroutine
def add_scaled(out: Vectors, start: Vectors, scale: Vector, step: Vectors) -> None:
    """out = start + scale step."""
    for i in rolled(len(out)):
        out[i] = fma(scale, step[i], start[i])
