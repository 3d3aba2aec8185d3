"""The adjoint of Eq. 10 to 12 at one point: how V's gradient passes back through them.

Let s be ∂V/∂slope, and let V lose `span` times `weighted_loss` here. With L = s ∘ (1 + G) and
backpropagate(E, W) the gradient of <E, W2 W1> in W, the gradient in the gained weights U is

    ∂V/∂U = backpropagate(span η E - (L2 U1 + U2 L1) Σx, U) + backpropagate(E, L).

Then ∂V/∂W = ∂V/∂U ∘ (1 + G) - λ s, and ∂V/∂G gains ∂V/∂U ∘ W + s ∘ pull. The other tasks' losses
and weight decay's part of all the losses add their own terms.
"""

from typing import NamedTuple

from ennui_kernels.compiler import helper, subroutine
from ennui_kernels.control.equations import Intermediates, Prediction, modulate, modulation
from ennui_kernels.control.problem import StepConstants
from ennui_kernels.control.products import (
    LayerSizes,
    add_scaled,
    backpropagate_into,
    fill,
    residual,
    weight_count,
)
from ennui_kernels.simd import Vector, Vectors, fma, rolled, splat_like, vectors


class Adjoints(NamedTuple):
    """V's gradient in each intermediate value of the equations."""

    slope: Vectors  # s, which is given
    pull: Vectors  # L
    fit: Prediction  # in `error`, that of U2 U1
    gained: Vectors
    weights: Vectors
    others: Vectors  # the other tasks' share of `weights`
    scratch: Vectors


def new_adjoints(shape: LayerSizes) -> Adjoints:
    slope, pull, gained, weights, others, scratch = vectors(6, weight_count(shape))
    fit = Prediction(*vectors(2, shape.outputs * shape.inputs))
    return Adjoints(slope, pull, fit, gained, weights, others, scratch)


@helper
def to_weight(
    to_gained: Vector, to_slope: Vector, factor: Vector, decay: Vector, own: Vector, others: Vector
) -> Vector:
    """∂V/∂W for one weight. `own` is the weight times V's stake in all the losses here."""
    return fma(to_gained, factor, fma(0.0 - decay, own + to_slope, others))


@helper
def to_gain(to_gained: Vector, to_slope: Vector, weight: Vector, pull: Vector) -> Vector:
    """∂V/∂G for one weight."""
    return fma(to_gained, weight, to_slope * pull)


@subroutine
def flow_adjoint(
    back: Adjoints,
    gradient: Vectors,
    setting: StepConstants,
    weights: Vectors,
    gains: Vectors,
    point: Intermediates,
    span: Vector,
) -> None:
    """From `back.slope`, fill `back.weights` and add to `gradient`, which is ∂V/∂G."""
    shape, one, error = setting.shape, splat_like(weights, 1.0), point.learned.error
    learned, others = span * setting.learned_reward, span * setting.others_reward
    modulate(back.pull, back.slope, gains)
    crossed = (back.pull, point.gained), (point.gained, back.pull)
    residual(back.fit.error, back.fit.mapping, crossed, setting.learned, error, learned, shape)
    if setting.others_modulated:
        add_scaled(back.fit.error, back.fit.error, others, point.others.error)
        fill(back.others, 0.0)
    else:
        backpropagate_into(back.others, others, weights, point.others.error, shape)
    backpropagate_into(back.gained, one, point.gained, back.fit.error, shape)
    backpropagate_into(back.scratch, one, back.pull, error, shape)
    for i in rolled(len(weights)):
        gained, slope = back.gained[i] + back.scratch[i], back.slope[i]
        factor, own = modulation(gains[i]), (learned + others) * weights[i]
        back.weights[i] = to_weight(
            gained, slope, factor, setting.weight_decay, own, back.others[i]
        )
        gradient[i] = gradient[i] + to_gain(gained, slope, weights[i], point.pull[i])
