"""The rules by which G climbs V."""

import math
from typing import NamedTuple

from ennui_kernels.compiler import helper
from ennui_kernels.simd import Vector, Vectors, fma, larger, rolled, smaller, sqrt, vectors_like

OPTIMIZERS = ("adam", "ascent")
ADAM, ASCENT, GRADIENT_ONLY = range(3)
_MEMORY, _EPSILON = 0.9, 1e-8  # Adam's β1 = β2, and its ε


class Search(NamedTuple):
    optimizer: int
    step_size: Vectors  # these two hold one vector each
    gain_bound: Vectors
    gains: Vectors
    momentum: Vectors  # under GRADIENT_ONLY, the gradient
    power: Vectors
    values: Vectors  # V before each iteration


def new_search(
    optimizer: int, gains: Vectors, iterations: int, step_size: Vectors, gain_bound: Vectors
) -> Search:
    steps, count, _ = gains.shape
    momentum = vectors_like(gains, 0 if optimizer == ASCENT else steps, count)
    power = vectors_like(gains, steps if optimizer == ADAM else 0, count)
    values = vectors_like(gains, iterations)
    return Search(optimizer, step_size, gain_bound, gains, momentum, power, values)


@helper
def _clip(gain: Vector, bound: Vector) -> Vector:
    return smaller(bound, larger(0.0 - bound, gain))  # in this order a NaN stays a NaN


@helper
def climb(search: Search, step: int, gradient: Vectors, dt: Vector, iteration: int) -> None:
    """Move one step's G."""
    gains, bound = search.gains[step], search.gain_bound[0]
    if search.optimizer == ADAM:
        momentum, power = search.momentum[step], search.power[step]
        unbias = 1.0 / (1.0 - _MEMORY ** (iteration + 1.0))
        schedule = (1.0 + math.cos(math.pi * iteration / len(search.values))) / 2
        rate = search.step_size[0] * (schedule * unbias)
        for i in rolled(len(gains)):
            slope = gradient[i]
            mean = fma(_MEMORY, momentum[i], (1.0 - _MEMORY) * slope)
            square = fma(_MEMORY, power[i], (1.0 - _MEMORY) * slope * slope)
            momentum[i], power[i] = mean, square
            gains[i] = _clip(fma(rate, mean / (sqrt(unbias * square) + _EPSILON), gains[i]), bound)
    elif search.optimizer == ASCENT:
        rate = search.step_size[0] / dt
        for i in rolled(len(gains)):
            gains[i] = _clip(fma(rate, gradient[i], gains[i]), bound)
    else:
        for i in rolled(len(gains)):
            search.momentum[step][i] = gradient[i]
