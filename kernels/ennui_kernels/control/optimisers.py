"""The rules by which G climbs V's gradient. Each keeps G within its bound."""

import math
from typing import NamedTuple

from ennui_kernels.compiler import helper
from ennui_kernels.simd import Vector, Vectors, fma, larger, rolled, smaller, sqrt, vectors_like

OPTIMIZERS = ("adam", "ascent")
ADAM, ASCENT = range(2)
GRADIENT_ONLY = -1
"""Leaves G as it is, and stores the gradient in `Search.mean`, so that it can be timed alone."""

_BETA = 0.9  # Adam's β1 and β2
_EPSILON = 1e-8


class Search(NamedTuple):
    """The state of a search for G."""

    optimizer: int
    step_size: Vectors  # one vector
    gain_bound: Vectors  # one vector
    gains: Vectors  # G, with a row for each step
    mean: Vectors  # Adam's running mean of the gradient
    mean_square: Vectors  # and that of its square
    values: Vectors  # V before each iteration


def new_search(
    optimizer: int, gains: Vectors, iterations: int, step_size: Vectors, gain_bound: Vectors
) -> Search:
    """Prepare a search that begins at `gains` and changes them in place, in their precision."""
    steps, count, _ = gains.shape
    mean_rows = 0 if optimizer == ASCENT else steps
    mean_square_rows = steps if optimizer == ADAM else 0
    return Search(
        optimizer=optimizer,
        step_size=step_size,
        gain_bound=gain_bound,
        gains=gains,
        mean=vectors_like(gains, mean_rows, count),
        mean_square=vectors_like(gains, mean_square_rows, count),
        values=vectors_like(gains, iterations),
    )


@helper
def clip(gain: Vector, bound: Vector) -> Vector:
    """Limit a gain to ±bound. With the arguments in this order, a NaN stays a NaN."""
    return smaller(bound, larger(0.0 - bound, gain))


@helper
def adam(search: Search, step: int, gradient: Vectors, iteration: int) -> None:
    """Move one step's G by Adam, at a rate that falls along half a cosine over the search."""
    gains = search.gains[step]
    bound = search.gain_bound[0]
    means = search.mean[step]
    mean_squares = search.mean_square[step]
    bias_correction = 1.0 / (1.0 - _BETA ** (iteration + 1.0))
    schedule = (1.0 + math.cos(math.pi * iteration / len(search.values))) / 2
    rate = search.step_size[0] * (schedule * bias_correction)
    for i in rolled(len(gains)):
        derivative = gradient[i]
        mean = fma(_BETA, means[i], (1.0 - _BETA) * derivative)
        mean_square = fma(_BETA, mean_squares[i], (1.0 - _BETA) * derivative * derivative)
        means[i] = mean
        mean_squares[i] = mean_square
        direction = mean / (sqrt(bias_correction * mean_square) + _EPSILON)
        gains[i] = clip(fma(rate, direction, gains[i]), bound)


@helper
def ascent(search: Search, step: int, gradient: Vectors, dt: Vector) -> None:
    """Move one step's G by `step_size` times the gradient per unit of time."""
    gains = search.gains[step]
    bound = search.gain_bound[0]
    rate = search.step_size[0] / dt
    for i in rolled(len(gains)):
        gains[i] = clip(fma(rate, gradient[i], gains[i]), bound)


@helper
def climb(search: Search, step: int, gradient: Vectors, dt: Vector, iteration: int) -> None:
    """Move one step's G by the search's optimiser, given V's gradient in that G."""
    if search.optimizer == ADAM:
        adam(search, step, gradient, iteration)
    elif search.optimizer == ASCENT:
        ascent(search, step, gradient, dt)
    elif search.optimizer == GRADIENT_ONLY:
        for i in rolled(len(gradient)):
            search.mean[step][i] = gradient[i]
