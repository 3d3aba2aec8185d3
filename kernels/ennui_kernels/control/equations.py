"""The equations of Li et al. (2024), under the paper's numbers.

The gains G modulate the weights W to W̃ = W ∘ (1 + G). With the error E = Σyx - W̃2 W̃1 Σx on the
task that is being learned,

    τw dW1/dt = (W̃2ᵀ E) ∘ (1 + G1) - λ W1,    τw dW2/dt = (E W̃1ᵀ) ∘ (1 + G2) - λ W2.

W̃2ᵀ E and E W̃1ᵀ are together called the *descent*: the direction in W̃ in which the squared error
falls fastest. The *slope* is the whole right-hand side, τw dW/dt.
"""

from typing import NamedTuple

import numpy as np

from ennui_kernels.arrays import Floats
from ennui_kernels.compiler import helper, subroutine
from ennui_kernels.control.problem import Problem, StepConstants
from ennui_kernels.control.products import (
    LayerSizes,
    PackedTask,
    backpropagate_into,
    dot,
    residual,
    weight_count,
)
from ennui_kernels.simd import Vector, Vectors, fma, rolled, splat_like, vectors_like


class Prediction(NamedTuple):
    """The linear map that some weights compute, and its error on a task."""

    mapping: Vectors  # W2 W1
    error: Vectors  # E


class Intermediates(NamedTuple):
    """What the equations work out at one point of the trajectory. The adjoint reads them."""

    modulated: Vectors  # W̃
    descent: Vectors
    learned: Prediction  # on the task that is being learned
    others: Prediction  # on the other tasks' mean


def new_intermediates(problem: Problem) -> Intermediates:
    sizes = problem.sizes
    modulated, descent = vectors_like(problem.dt, 2, weight_count(sizes))
    learned, others = vectors_like(problem.dt, 2, 2, sizes.outputs * sizes.inputs)
    return Intermediates(modulated, descent, Prediction(*learned), Prediction(*others))


@helper
def modulation(gain: Vector) -> Vector:
    """Give the factor 1 + G by which control multiplies a weight (Eq. 6 and 7)."""
    return 1.0 + gain


@subroutine
def modulate(modulated: Vectors, weights: Vectors, gains: Vectors) -> None:
    """Fill `modulated` with W̃ (Eq. 6 and 7)."""
    for i in rolled(len(weights)):
        modulated[i] = weights[i] * modulation(gains[i])


@helper
def predict(prediction: Prediction, weights: Vectors, task: PackedTask, sizes: LayerSizes) -> None:
    """Fill `prediction` with the map W2 W1 (Eq. 3 and 5), and its error Σyx - W2 W1 Σx."""
    one = splat_like(weights, 1.0)
    terms = ((weights, weights),)
    residual(prediction.error, prediction.mapping, terms, task, task.sigma_yx, one, sizes)


@helper
def loss(
    prediction: Prediction, task: PackedTask, weight_decay: Vector, squared_norm: Vector
) -> Vector:
    """Give a task's loss, averaged over its inputs (Eq. 4).

    For the map M, the mean squared error is tr Σy - 2 <M, Σyx> + <M, M Σx>, and M Σx is Σyx - E.
    `squared_norm` is ‖W‖², of the unmodulated weights.
    """
    mapping, error = prediction
    squared_error = task.trace_y[0] - dot(mapping, task.sigma_yx) - dot(mapping, error)
    return 0.5 * squared_error + 0.5 * weight_decay * squared_norm


@subroutine
def weighted_loss(
    constants: StepConstants,
    weights: Vectors,
    modulated: Vectors,
    learned: Prediction,
    others: Prediction,
) -> Vector:
    """Give Σ η L over all tasks: the integrand of Eq. 10, without its minus sign.

    It reads the prediction on the learned task, and fills that on the others.
    """
    weights_for_others = modulated if constants.others_modulated else weights
    predict(others, weights_for_others, constants.others, constants.sizes)
    squared_norm = dot(weights, weights)
    learned_loss = loss(learned, constants.learned, constants.weight_decay, squared_norm)
    others_loss = loss(others, constants.others, constants.weight_decay, squared_norm)
    return constants.learned_reward * learned_loss + constants.others_reward * others_loss


@helper
def cost_of_control(price: Vector, gains: Vectors) -> Vector:
    """Give price ‖G‖², a cost of control that the paper's V does not have.

    With `control_cost` as the price, this is the cost per unit of time. With that times a step's
    duration, it is the cost of the step.
    """
    return price * dot(gains, gains)


@helper
def cost_adjoint(to_gains: Vectors, price: Vector, gains: Vectors) -> None:
    """Fill `to_gains` with the part of ∂V/∂G that is due to V losing `cost_of_control`."""
    zero = splat_like(gains, 0.0)  # adding it turns -0.0 into 0.0
    for i in rolled(len(gains)):
        to_gains[i] = fma(-2.0 * price, gains[i], zero)


@helper
def value_of_step(
    duration: Vector, mean_loss: Vector, control_cost: Vector, gains: Vectors
) -> Vector:
    """Give one step's part of V (Eq. 10), less the cost of control.

    `duration` is the step's, discounted, and `mean_loss` is the mean of `weighted_loss` over it.
    """
    return 0.0 - duration * (mean_loss + cost_of_control(control_cost, gains))


@helper
def weight_flow(descent: Vector, factor: Vector, weight: Vector, weight_decay: Vector) -> Vector:
    """Give τw dW/dt for one weight, whose `modulation` is `factor` (Eq. 11 and 12)."""
    return fma(descent, factor, (0.0 - weight_decay) * weight)


@subroutine
def flow(
    slope: Vectors,
    constants: StepConstants,
    weights: Vectors,
    gains: Vectors,
    intermediates: Intermediates,
) -> None:
    """Fill `slope` with τw dW/dt for all weights (Eq. 11 and 12), and `intermediates` on the way.

    The prediction on the other tasks is left to `weighted_loss`.
    """
    modulated, descent, learned, _ = intermediates
    modulate(modulated, weights, gains)
    predict(learned, modulated, constants.learned, constants.sizes)
    one = splat_like(weights, 1.0)
    backpropagate_into(descent, one, modulated, learned.error, constants.sizes)
    for i in rolled(len(weights)):
        factor = modulation(gains[i])
        slope[i] = weight_flow(descent[i], factor, weights[i], constants.weight_decay)


# The measures of a whole run, in NumPy. Time is the first axis, and the lane the last.


def task_fatigue_rate(task_loss: Floats, least_in_pretraining: Floats) -> Floats:
    """Give each past task's loss above the least that it has at any time in the run (Eq. 13)."""
    least = np.minimum(least_in_pretraining, task_loss.min(axis=0))
    return np.asarray(task_loss - least)


def fatigue_rate(task_rate: Floats) -> Floats:
    """Add up the past tasks' fatigue rates (Eq. 14)."""
    return np.asarray(task_rate.sum(axis=1))


def cumulated_fatigue(rate_at_start: Floats, rate_at_end: Floats, dt: Floats) -> Floats:
    """Integrate the fatigue rate over some steps, by the trapezoid rule (Eq. 15)."""
    return np.asarray(dt * (rate_at_end + rate_at_start).sum(axis=0) / 2)


def _frobenius_norm(matrices: Floats) -> Floats:
    return np.asarray(np.sqrt(np.square(matrices).sum(axis=(1, 2))))


def control_amount_rate(g1: Floats, g2: Floats) -> Floats:
    """Give the amount of control at each step, ‖G1‖ + ‖G2‖ (Eq. 16)."""
    return _frobenius_norm(g1) + _frobenius_norm(g2)


def control_change_rate(g1: Floats, g2: Floats, dt: Floats) -> Floats:
    """Give ‖dG1/dt‖ + ‖dG2/dt‖ since the step before (Eq. 17). At the first step it is 0."""
    change1 = np.diff(g1, axis=0, prepend=g1[:1])
    change2 = np.diff(g2, axis=0, prepend=g2[:1])
    return (_frobenius_norm(change1) + _frobenius_norm(change2)) / dt
