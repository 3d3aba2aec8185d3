"""One substep of a Runge-Kutta rule, and the same substep in reverse.

V is integrated on the rule's own stages, as one more state, so the reverse is its exact gradient.
"""

from typing import NamedTuple

from ennui_kernels.compiler import subroutine
from ennui_kernels.control.adjoint import Adjoints, flow_adjoint
from ennui_kernels.control.equations import Intermediates, flow, new_intermediates, weighted_loss
from ennui_kernels.control.problem import Problem, StepConstants
from ennui_kernels.control.products import add_scaled, copy, fill, weight_count
from ennui_kernels.simd import Vector, Vectors, fma, rolled, splat_like, vectors_like


class RungeKuttaStages(NamedTuple):
    """The working arrays of one substep."""

    weights: Vectors  # a row for each stage; the first is where the substep starts
    slope: Vectors
    to_end: Vectors  # in reverse, ∂V/∂W at the substep's end
    intermediates: Intermediates


def new_stages(problem: Problem) -> RungeKuttaStages:
    count = weight_count(problem.sizes)
    return RungeKuttaStages(
        weights=vectors_like(problem.dt, len(problem.integrator.share), count),
        slope=vectors_like(problem.dt, count),
        to_end=vectors_like(problem.dt, count),
        intermediates=new_intermediates(problem),
    )


@subroutine
def forward_substep(
    weights: Vectors,
    constants: StepConstants,
    gains: Vectors,
    stages: RungeKuttaStages,
    with_value: bool,
) -> Vector:
    """Move `weights` on by one substep, and leave each stage's weights in `stages`.

    Give the mean of `weighted_loss` over the substep if `with_value`, and otherwise 0.
    """
    reach, share = constants.integrator
    modulated, _, learned, others = stages.intermediates
    mean_loss = splat_like(weights, 0.0)
    start = stages.weights[0]
    copy(start, weights)
    for stage in rolled(len(share)):
        here = stages.weights[stage]
        flow(stages.slope, constants, here, gains, stages.intermediates)
        if with_value:
            loss = weighted_loss(constants, here, modulated, learned, others)
            mean_loss = fma(share[stage], loss, mean_loss)
        add_scaled(weights, weights, constants.h * share[stage], stages.slope)
        later = stage + 1
        if later < len(share):
            add_scaled(stages.weights[later], start, constants.h * reach[later], stages.slope)
    return mean_loss


@subroutine
def reverse_substep(
    to_weights: Vectors,
    gradient: Vectors,
    constants: StepConstants,
    gains: Vectors,
    stages: RungeKuttaStages,
    adjoints: Adjoints,
    duration: Vector,
) -> None:
    """Carry `to_weights`, ∂V/∂W, from a substep's end to its start, and add to `gradient`, ∂V/∂G.

    `stages` must be as `forward_substep` left them. `duration` is the substep's, discounted.
    """
    reach, share = constants.integrator
    intermediates = stages.intermediates
    modulated, _, learned, others = intermediates
    to_slope = adjoints.to_slope
    one = splat_like(to_weights, 1.0)
    copy(stages.to_end, to_weights)
    fill(to_slope, 0.0)
    for stage in range(len(share) - 1, -1, -1):
        # Only the stage's weights were kept, so work its intermediates out again.
        here = stages.weights[stage]
        flow(stages.slope, constants, here, gains, intermediates)
        weighted_loss(constants, here, modulated, learned, others)

        # `to_slope` holds the part through the next stage. Add the part through the substep's end.
        add_scaled(to_slope, to_slope, constants.h * share[stage], stages.to_end)
        stage_duration = duration * share[stage]
        flow_adjoint(adjoints, gradient, constants, here, gains, intermediates, stage_duration)

        # The stage's weights came from the substep's start, and from the slope before.
        add_scaled(to_weights, to_weights, one, adjoints.to_weights)
        fill(to_slope, 0.0)
        add_scaled(to_slope, to_slope, constants.h * reach[stage], adjoints.to_weights)
