"""Small matrix products and sums, on a vector of runs at a time.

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
from ennui_kernels.simd import LANES, Vector, Vectors, fma, rolled, splat_like, vectors

# Ten sums and three operands fit the sixteen registers of the narrowest processors. A tile has five
# rows of outputs or four of inputs, so that hidden units need padding only to an even number.
_TILE_OUTPUTS = 5
_TILE_INPUTS = 4
_TILE_COLUMNS = 2

Finish = Callable[[Any, int, Vector], None]
Terms = tuple[tuple[Vectors, Vectors], ...]
"""Pairs of factors, whose products are to be added up."""


class LayerSizes(NamedTuple):
    """The number of units in each layer of the network."""

    inputs: int
    hidden: int
    outputs: int


class PackedTask(NamedTuple):
    """A task's statistics, padded for the products. Several tasks have a row each in each field."""

    sigma_x: Vectors
    sigma_yx: Vectors
    trace_y: Vectors  # tr Σy, as one vector
    is_white: Any  # whether Σx is the identity in every lane


class _Strides(NamedTuple):
    """Where a matrix begins in its array, and how far apart its rows and its columns lie."""

    first: int
    row: int
    column: int


class _Layout(NamedTuple):
    """Where the factors of a product lie, and how large they are."""

    left: _Strides
    right: _Strides
    result: _Strides
    rows: int
    inner: int  # the left factor's columns, and the right one's rows
    columns: int
    tile_rows: int


def _round_up(size: int, multiple: int) -> int:
    return (int(size) + multiple - 1) // multiple * multiple


def padded(sizes: LayerSizes) -> LayerSizes:
    """Round the sizes up to whole tiles."""
    return LayerSizes(
        inputs=_round_up(sizes.inputs, _TILE_INPUTS),
        hidden=_round_up(sizes.hidden, _TILE_COLUMNS),
        outputs=_round_up(sizes.outputs, _TILE_OUTPUTS),
    )


def weight_count(sizes: LayerSizes) -> int:
    """Count the entries of W1 and W2 together."""
    return sizes.hidden * (sizes.inputs + sizes.outputs)


def layers(weights: Floats, sizes: LayerSizes) -> tuple[Floats, Floats]:
    """Split an array of (..., weight, lane) into views of W1 and W2, without their padding."""
    inputs, hidden, outputs = padded(sizes)
    *leading, _, lanes = weights.shape
    flat1, flat2 = np.split(np.asarray(weights), [hidden * inputs], axis=-2)
    w1 = flat1.reshape(*leading, hidden, inputs, lanes)
    w2 = flat2.reshape(*leading, outputs, hidden, lanes)
    return w1[..., : sizes.hidden, : sizes.inputs, :], w2[..., : sizes.outputs, : sizes.hidden, :]


def pack_layers(w1: Floats, w2: Floats, sizes: LayerSizes, lanes: int = LANES) -> Vectors:
    """Join two arrays of (..., row, column, lane) into one padded array. It undoes `layers`."""
    packed = vectors(*w1.shape[:-3], weight_count(padded(sizes)), width=lanes)
    first, second = layers(packed, sizes)
    first[:] = w1
    second[:] = w2
    return packed


@helper
def _product(finish: Finish, context: Any, terms: Terms, layout: _Layout) -> None:
    """Add up A B over the terms (A, B), and hand each entry of the sum to `finish`.

    A tile's sums have a variable each, so that they stay in registers: s0 to s4 are its first
    column, and t0 to t4 its second.
    """
    a_strides, b_strides, result, rows, inner, columns, tile_rows = layout
    for down in rolled(rows // tile_rows):
        for across in rolled(columns // _TILE_COLUMNS):
            row = tile_rows * down
            column = _TILE_COLUMNS * across
            s0 = s1 = s2 = s3 = s4 = t0 = t1 = t2 = t3 = t4 = splat_like(terms[0][0], 0.0)
            for a, b in terms:
                i = a_strides.first + row * a_strides.row
                j = b_strides.first + column * b_strides.column
                for _ in rolled(inner):
                    first_column = b[j]
                    second_column = b[j + b_strides.column]
                    x = a[i]
                    s0 = fma(x, first_column, s0)
                    t0 = fma(x, second_column, t0)
                    x = a[i + a_strides.row]
                    s1 = fma(x, first_column, s1)
                    t1 = fma(x, second_column, t1)
                    x = a[i + 2 * a_strides.row]
                    s2 = fma(x, first_column, s2)
                    t2 = fma(x, second_column, t2)
                    x = a[i + 3 * a_strides.row]
                    s3 = fma(x, first_column, s3)
                    t3 = fma(x, second_column, t3)
                    if tile_rows == 5:
                        x = a[i + 4 * a_strides.row]
                        s4 = fma(x, first_column, s4)
                        t4 = fma(x, second_column, t4)
                    i = i + a_strides.column
                    j = j + b_strides.row
            index = result.first + row * result.row + column * result.column
            sums = (s0, t0), (s1, t1), (s2, t2), (s3, t3), (s4, t4)
            for in_tile in range(tile_rows):
                first_column, second_column = sums[in_tile]
                finish(context, index, first_column)
                finish(context, index + result.column, second_column)
                index += result.row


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
    store, subtraction = context
    store[index] = entry
    _subtract(subtraction, index, entry)


@subroutine
def residual(
    out: Vectors,
    mapping: Vectors,
    terms: Terms,
    task: PackedTask,
    target: Vectors,
    scale: Vector,
    sizes: LayerSizes,
) -> None:
    """Fill `mapping` with Σ A2 B1 over the terms (A, B), and `out` with scale target - mapping Σx.

    A and B are laid out like the weights: A2 is A's second layer, and B1 is B's first.
    """
    inputs, hidden, outputs = sizes
    second_layer = _Strides(hidden * inputs, hidden, 1)
    by_rows = _Strides(0, inputs, 1)
    subtraction = (out, target, scale)
    layout = _Layout(second_layer, by_rows, by_rows, outputs, hidden, inputs, _TILE_OUTPUTS)
    _product(_store_and_subtract, (mapping, subtraction), terms, layout)
    if not task.is_white:  # a product with the identity would change no bit of `out`
        layout = _Layout(by_rows, by_rows, by_rows, outputs, inputs, inputs, _TILE_OUTPUTS)
        _product(_subtract, subtraction, ((mapping, task.sigma_x),), layout)


@helper
def backpropagate(finish: Finish, context: Any, terms: Terms, sizes: LayerSizes) -> None:
    """Hand `finish` the entries of Σ W2ᵀ E, and then of Σ E W1ᵀ, indexed like the weights.

    These are the gradient of Σ <E, W2 W1> in W1 and in W2. `terms` are the pairs (E, W) of the sum.
    The first is worked out as its transpose, Eᵀ W2.
    """
    inputs, hidden, outputs = sizes
    by_rows = _Strides(0, inputs, 1)
    transposed = _Strides(0, 1, inputs)  # E or W1
    w2 = _Strides(hidden * inputs, hidden, 1)
    first_layer = _Layout(transposed, w2, transposed, inputs, outputs, hidden, _TILE_INPUTS)
    second_layer = _Layout(by_rows, transposed, w2, outputs, inputs, hidden, _TILE_OUTPUTS)
    _product(finish, context, terms, first_layer)
    _product(finish, context, terms, second_layer)


@subroutine
def backpropagate_into(
    out: Vectors, scale: Vector, weights: Vectors, error: Vectors, sizes: LayerSizes
) -> None:
    """Fill `out`, which is laid out like the weights, with scale W2ᵀ E and scale E W1ᵀ."""
    backpropagate(_store_scaled, (out, scale), ((error, weights),), sizes)


@subroutine
def dot(a: Vectors, b: Vectors) -> Vector:
    """Add up a[i] b[i] over two arrays, in five sums that do not wait for one another."""
    s0 = s1 = s2 = s3 = s4 = splat_like(a, 0.0)
    blocks = len(a) // 5
    for block in rolled(blocks):
        i = 5 * block
        s0 = fma(a[i], b[i], s0)
        s1 = fma(a[i + 1], b[i + 1], s1)
        s2 = fma(a[i + 2], b[i + 2], s2)
        s3 = fma(a[i + 3], b[i + 3], s3)
        s4 = fma(a[i + 4], b[i + 4], s4)
    for left_over in rolled(len(a) - 5 * blocks):
        i = 5 * blocks + left_over
        s0 = fma(a[i], b[i], s0)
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
def add_scaled(out: Vectors, start: Vectors, scale: Vector, direction: Vectors) -> None:
    """Set `out` to start + scale direction. `out` may be `start` itself."""
    for i in rolled(len(out)):
        out[i] = fma(scale, direction[i], start[i])
