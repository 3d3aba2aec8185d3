"""The adjoint of Eq. 10 to 12 at one point: how V's gradient passes back through them.

The *adjoint* of a quantity x is ∂V/∂x, and a variable `to_x` holds it. Let s be the adjoint of the
slope, and let V lose `duration` times `weighted_loss` at this point. The descent's adjoint is then
D = s ∘ (1 + G). With backpropagate(E, W) for the gradient of <E, W2 W1> in W, the adjoints of the
map M = W̃2 W̃1 and of the modulated weights are

    ∂V/∂M = duration η E - (D2 W̃1 + W̃2 D1) Σx,
    ∂V/∂W̃ = backpropagate(∂V/∂M, W̃) + backpropagate(E, D).

Then ∂V/∂W = ∂V/∂W̃ ∘ (1 + G) - λ s, and ∂V/∂G grows by ∂V/∂W̃ ∘ W + s ∘ descent. The other tasks'
losses, and weight decay's part of all the losses, add their own terms.
"""

from typing import NamedTuple

from ennui_kernels.compiler import helper, subroutine
from ennui_kernels.control.equations import Intermediates, modulate, modulation
from ennui_kernels.control.problem import Problem, StepConstants
from ennui_kernels.control.products import (
    add_scaled,
    backpropagate_into,
    fill,
    residual,
    weight_count,
)
from ennui_kernels.simd import Vector, Vectors, fma, rolled, splat_like, vectors_like


class Adjoints(NamedTuple):
    """V's gradient in each quantity of the equations, at one point."""

    to_slope: Vectors  # s, from which `flow_adjoint` finds the rest
    to_descent: Vectors  # D
    crossed: Vectors  # D2 W̃1 + W̃2 D1
    to_mapping: Vectors
    via_mapping: Vectors  # the first term of ∂V/∂W̃
    via_descent: Vectors  # its second term
    via_others: Vectors  # the part of ∂V/∂W that the other tasks' unmodulated error adds
    to_weights: Vectors


def new_adjoints(problem: Problem) -> Adjoints:
    sizes = problem.sizes
    count = weight_count(sizes)
    entries = sizes.outputs * sizes.inputs
    return Adjoints(
        to_slope=vectors_like(problem.dt, count),
        to_descent=vectors_like(problem.dt, count),
        crossed=vectors_like(problem.dt, entries),
        to_mapping=vectors_like(problem.dt, entries),
        via_mapping=vectors_like(problem.dt, count),
        via_descent=vectors_like(problem.dt, count),
        via_others=vectors_like(problem.dt, count),
        to_weights=vectors_like(problem.dt, count),
    )


@helper
def weight_adjoint(
    to_modulated: Vector,
    to_slope: Vector,
    factor: Vector,
    weight_decay: Vector,
    weighted: Vector,
    via_others: Vector,
) -> Vector:
    """Give ∂V/∂W for one weight.

    `weighted` is the weight times duration Σ η. Every task's loss has the term λ ‖W‖² / 2, so V
    loses λ times that.
    """
    direct = fma(0.0 - weight_decay, weighted + to_slope, via_others)
    return fma(to_modulated, factor, direct)


@helper
def gain_adjoint(to_modulated: Vector, to_slope: Vector, weight: Vector, descent: Vector) -> Vector:
    """Give this point's part of ∂V/∂G, for one weight."""
    return fma(to_modulated, weight, to_slope * descent)


@subroutine
def flow_adjoint(
    adjoints: Adjoints,
    gradient: Vectors,
    constants: StepConstants,
    weights: Vectors,
    gains: Vectors,
    intermediates: Intermediates,
    duration: Vector,
) -> None:
    """Pass `adjoints.to_slope` back through `flow` and `weighted_loss`.

    It fills `adjoints.to_weights`, and adds to `gradient`, which is ∂V/∂G. `intermediates` must be
    as those two functions left them at `weights`.
    """
    sizes = constants.sizes
    modulated, descent, learned, others = intermediates
    to_descent = adjoints.to_descent
    to_mapping = adjoints.to_mapping
    learned_stake = duration * constants.learned_reward  # what V loses for a unit of that loss
    others_stake = duration * constants.others_reward

    modulate(to_descent, adjoints.to_slope, gains)
    terms = ((to_descent, modulated), (modulated, to_descent))
    task = constants.learned
    residual(to_mapping, adjoints.crossed, terms, task, learned.error, learned_stake, sizes)
    if constants.others_modulated:
        add_scaled(to_mapping, to_mapping, others_stake, others.error)
        fill(adjoints.via_others, 0.0)
    else:
        backpropagate_into(adjoints.via_others, others_stake, weights, others.error, sizes)

    one = splat_like(weights, 1.0)
    backpropagate_into(adjoints.via_mapping, one, modulated, to_mapping, sizes)
    backpropagate_into(adjoints.via_descent, one, to_descent, learned.error, sizes)
    for i in rolled(len(weights)):
        to_modulated = adjoints.via_mapping[i] + adjoints.via_descent[i]
        to_slope = adjoints.to_slope[i]
        factor = modulation(gains[i])
        weighted = (learned_stake + others_stake) * weights[i]
        adjoints.to_weights[i] = weight_adjoint(
            to_modulated, to_slope, factor, constants.weight_decay, weighted, adjoints.via_others[i]
        )
        gradient[i] = gradient[i] + gain_adjoint(to_modulated, to_slope, weights[i], descent[i])
