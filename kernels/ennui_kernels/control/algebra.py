"""Small matrix products, on a vector of runs at a time.

A network's weights are one array: W1, then W2, each by rows. Every size is padded with zeros to
whole tiles of the product; a padded weight stays zero and adds nothing to any sum.
"""

from typing import NamedTuple

import numpy as np

from ennui_kernels.arrays import Floats
from ennui_kernels.compiler import helper, subroutine
from ennui_kernels.simd import Vector, Vectors, fma, rolled, splat

# Ten sums and three operands fit the sixteen registers of the narrowest processors.
_TALL, _WIDE = 5, 2


class Shape(NamedTuple):
    inputs: int
    hidden: int
    outputs: int


class Strides(NamedTuple):
    """Where a matrix lies in its array."""

    first: int
    row: int
    column: int


def padded(shape: Shape) -> Shape:
    tiles = _WIDE, _TALL * _WIDE, _TALL
    return Shape(*(-(-int(size) // tile) * tile for size, tile in zip(shape, tiles, strict=True)))


def weight_count(shape: Shape) -> int:
    return shape.hidden * (shape.inputs + shape.outputs)


def layers(weights: Floats, shape: Shape) -> tuple[Floats, Floats]:
    """Views of W1 and W2, without their padding, in an array of (..., weight, lane)."""
    inputs, hidden, outputs = padded(shape)
    *before, _, lanes = weights.shape
    w1, w2 = np.split(np.asarray(weights), [hidden * inputs], axis=-2)
    return (
        w1.reshape(*before, hidden, inputs, lanes)[..., : shape.hidden, : shape.inputs, :],
        w2.reshape(*before, outputs, hidden, lanes)[..., : shape.outputs, : shape.hidden, :],
    )


@subroutine
def _product(
    c: Vectors, c_first: int, add: bool, a: Vectors, at: Strides, b: Vectors, bt: Strides,
    rows: int, inner: int, columns: int,
) -> None:  # fmt: skip
    """C = A B, or C += A B, a tile at a time with its sums in registers."""
    for down in rolled(rows // _TALL):
        for across in rolled(columns // _WIDE):
            row, column = _TALL * down, _WIDE * across
            c0 = c_first + row * columns + column
            c1, c2, c3, c4 = c0 + columns, c0 + 2 * columns, c0 + 3 * columns, c0 + 4 * columns
            if add:
                s0, s1, s2, s3, s4 = c[c0], c[c1], c[c2], c[c3], c[c4]
                t0, t1, t2, t3, t4 = c[c0 + 1], c[c1 + 1], c[c2 + 1], c[c3 + 1], c[c4 + 1]
            else:
                s0 = s1 = s2 = s3 = s4 = t0 = t1 = t2 = t3 = t4 = splat(0.0)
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
            c[c0], c[c1], c[c2], c[c3], c[c4] = s0, s1, s2, s3, s4
            c[c0 + 1], c[c1 + 1], c[c2 + 1], c[c3 + 1], c[c4 + 1] = t0, t1, t2, t3, t4


@helper
def compose(out: Vectors, add: bool, second: Vectors, first: Vectors, shape: Shape) -> None:
    """The map (W2 of `second`) (W1 of `first`)."""
    inputs, hidden, outputs = shape
    w2, w1 = Strides(hidden * inputs, hidden, 1), Strides(0, inputs, 1)
    _product(out, 0, add, second, w2, first, w1, outputs, hidden, inputs)


@helper
def spread(out: Vectors, add: bool, error: Vectors, weights: Vectors, shape: Shape) -> None:
    """The gradient of <E, W2 W1> in the weights: W2ᵀ E, then E W1ᵀ."""
    inputs, hidden, outputs = shape
    second = hidden * inputs
    e, w1_t, w2_t = Strides(0, inputs, 1), Strides(0, 1, inputs), Strides(second, 1, hidden)
    _product(out, 0, add, weights, w2_t, error, e, hidden, outputs, inputs)
    _product(out, second, add, error, e, weights, w1_t, outputs, inputs, hidden)


@helper
def correlate(out: Vectors, mapping: Vectors, sigma_x: Vectors, shape: Shape) -> Vectors:
    """`mapping` Σx. An empty Σx is the identity: skipping its product changes no bit."""
    if len(sigma_x) == 0:
        return mapping
    by_rows = Strides(0, shape.inputs, 1)
    _product(
        out, 0, False, mapping, by_rows, sigma_x, by_rows, shape.outputs, shape.inputs, shape.inputs
    )
    return out


@subroutine
def dot(a: Vectors, b: Vectors) -> Vector:
    s0 = s1 = s2 = s3 = s4 = splat(0.0)
    for block in rolled(len(a) // _TALL):
        i = _TALL * block
        s0, s1, s2 = fma(a[i], b[i], s0), fma(a[i + 1], b[i + 1], s1), fma(a[i + 2], b[i + 2], s2)
        s3, s4 = fma(a[i + 3], b[i + 3], s3), fma(a[i + 4], b[i + 4], s4)
    return s0 + s1 + (s2 + s3) + s4


@subroutine
def copy(out: Vectors, source: Vectors) -> None:
    for i in rolled(len(out)):
        out[i] = source[i]
