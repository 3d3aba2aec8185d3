"""The equations of Li et al. (2024), under the paper's numbers.

With gained weights U = W ∘ (1 + G) and the error E = Σyx - U2 U1 Σx,

    τw dW1/dt = (U2ᵀ E) ∘ (1 + G1) - λ W1,    τw dW2/dt = (E U1ᵀ) ∘ (1 + G2) - λ W2.

U2ᵀ E and E U1ᵀ are together called the pull.
"""

from typing import NamedTuple

import numpy as np

from ennui_kernels.arrays import Floats
from ennui_kernels.compiler import helper, subroutine
from ennui_kernels.control.problem import StepConstants
from ennui_kernels.control.products import (
    LayerSizes,
    PackedTask,
    backpropagate_into,
    dot,
    residual,
    weight_count,
)
from ennui_kernels.simd import Vector, Vectors, fma, rolled, splat_like, vectors


class Prediction(NamedTuple):
    """How some weights do on a task."""

    mapping: Vectors  # W2 W1
    error: Vectors


class Intermediates(NamedTuple):
    """What the equations leave behind at one point of the trajectory, for the adjoint to use."""

    gained: Vectors
    pull: Vectors
    learned: Prediction
    others: Prediction


def new_intermediates(shape: LayerSizes) -> Intermediates:
    gained, pull = vectors(2, weight_count(shape))
    learned, others = vectors(2, 2, shape.outputs * shape.inputs)
    return Intermediates(gained, pull, Prediction(*learned), Prediction(*others))


@helper
def modulation(gain: Vector) -> Vector:
    """What control multiplies a weight by."""
    return 1.0 + gain


@subroutine
def modulate(gained: Vectors, weights: Vectors, gains: Vectors) -> None:
    for i in rolled(len(weights)):
        gained[i] = weights[i] * modulation(gains[i])


@helper
def find_error(fit: Prediction, weights: Vectors, task: PackedTask, shape: LayerSizes) -> None:
    one = splat_like(weights, 1.0)
    residual(fit.error, fit.mapping, ((weights, weights),), task, task.sigma_yx, one, shape)


@helper
def loss(fit: Prediction, task: PackedTask, weight_decay: Vector, squared_norm: Vector) -> Vector:
    """Eq. 4, averaged over the inputs. `squared_norm` is that of the unmodulated weights."""
    squared_error = task.trace_y[0] - dot(fit.mapping, task.sigma_yx) - dot(fit.mapping, fit.error)
    return 0.5 * squared_error + 0.5 * weight_decay * squared_norm


@subroutine
def weighted_loss(
    setting: StepConstants,
    weights: Vectors,
    gained: Vectors,
    learned: Prediction,
    others: Prediction,
) -> Vector:
    """The integrand of Eq. 10, less its sign. `learned` is given, and `others` is filled."""
    judged = gained if setting.others_modulated else weights
    find_error(others, judged, setting.others, setting.shape)
    decay, squared_norm = setting.weight_decay, dot(weights, weights)
    own = setting.learned_reward * loss(learned, setting.learned, decay, squared_norm)
    return own + setting.others_reward * loss(others, setting.others, decay, squared_norm)


@helper
def weight_flow(pull: Vector, factor: Vector, weight: Vector, weight_decay: Vector) -> Vector:
    """Eq. 11 and 12, times τw, for one weight. `factor` is its modulation."""
    return fma(pull, factor, (0.0 - weight_decay) * weight)


@subroutine
def flow(
    slope: Vectors, setting: StepConstants, weights: Vectors, gains: Vectors, point: Intermediates
) -> None:
    """Eq. 11 and 12, times τw, for all weights."""
    modulate(point.gained, weights, gains)
    find_error(point.learned, point.gained, setting.learned, setting.shape)
    one = splat_like(weights, 1.0)
    backpropagate_into(point.pull, one, point.gained, point.learned.error, setting.shape)
    for i in rolled(len(weights)):
        factor = modulation(gains[i])
        slope[i] = weight_flow(point.pull[i], factor, weights[i], setting.weight_decay)


# The measures of a whole run. Time is the first axis, and the lane the last.


def task_fatigue_rate(task_loss: Floats, least_before: Floats) -> Floats:
    """Eq. 13, along time and task."""
    return np.asarray(task_loss - np.minimum(least_before, task_loss.min(axis=0)))


def fatigue_rate(task_rate: Floats) -> Floats:
    """Eq. 14."""
    return np.asarray(task_rate.sum(axis=1))


def cumulated_fatigue(rate: Floats, dt: Floats) -> Floats:
    """Eq. 15, by the trapezoid rule."""
    return np.asarray(dt * (rate[1:] + rate[:-1]).sum(axis=0) / 2)


def control_amount_rate(layers: tuple[Floats, ...]) -> Floats:
    """Eq. 16."""
    first, second = (np.sqrt(np.square(gains).sum(axis=(1, 2))) for gains in layers)
    return np.asarray(first + second)


def control_change_rate(layers: tuple[Floats, ...], dt: Floats) -> Floats:
    """Eq. 17."""
    changes = tuple(np.diff(gains, axis=0, prepend=gains[:1]) for gains in layers)
    return control_amount_rate(changes) / dt
