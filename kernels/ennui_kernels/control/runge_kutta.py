"""One substep of a Runge-Kutta rule, and the same substep in reverse.

V is integrated on the rule's own stages, as one more state, so the reverse is its exact gradient.
"""

from typing import NamedTuple

from ennui_kernels.compiler import subroutine
from ennui_kernels.control.adjoint import Adjoints, flow_adjoint
from ennui_kernels.control.equations import Intermediates, flow, new_intermediates, weighted_loss
from ennui_kernels.control.problem import Problem, StepConstants
from ennui_kernels.control.products import add_scaled, copy, fill, weight_count
from ennui_kernels.simd import Vector, Vectors, fma, rolled, splat_like, vectors


class RungeKuttaStages(NamedTuple):
    weights: Vectors  # a row a stage; the first is where the substep starts
    slope: Vectors
    carried: Vectors
    point: Intermediates


def new_stages(problem: Problem) -> RungeKuttaStages:
    count = weight_count(problem.shape)
    weights = vectors(len(problem.integrator.share), count)
    return RungeKuttaStages(
        weights, vectors(count), vectors(count), new_intermediates(problem.shape)
    )


@subroutine
def forward_substep(
    weights: Vectors, setting: StepConstants, gains: Vectors, stages: RungeKuttaStages, valued: bool
) -> Vector:
    """Move `weights` on. If `valued`, gives the mean rate at which reward is lost on the way."""
    (reach, share), point = setting.integrator, stages.point
    lost, start = splat_like(weights, 0.0), stages.weights[0]
    copy(start, weights)
    for n in rolled(len(share)):
        here = stages.weights[n]
        flow(stages.slope, setting, here, gains, point)
        if valued:
            rate = weighted_loss(setting, here, point.gained, point.learned, point.others)
            lost = fma(share[n], rate, lost)
        add_scaled(weights, weights, setting.h * share[n], stages.slope)
        if n + 1 < len(share):
            add_scaled(stages.weights[n + 1], start, setting.h * reach[n + 1], stages.slope)
    return lost


@subroutine
def reverse_substep(
    adjoint: Vectors,
    gradient: Vectors,
    setting: StepConstants,
    gains: Vectors,
    stages: RungeKuttaStages,
    back: Adjoints,
    span: Vector,
) -> None:
    """Carry `adjoint`, ∂V/∂W, back through the substep in `stages`, and add to `gradient`, ∂V/∂G.

    `span` is the substep's discounted duration.
    """
    (reach, share), point = setting.integrator, stages.point
    copy(stages.carried, adjoint)
    fill(back.slope, 0.0)
    for n in range(len(share) - 1, -1, -1):
        here = stages.weights[n]
        flow(stages.slope, setting, here, gains, point)
        weighted_loss(setting, here, point.gained, point.learned, point.others)
        add_scaled(back.slope, back.slope, setting.h * share[n], stages.carried)
        flow_adjoint(back, gradient, setting, here, gains, point, span * share[n])
        add_scaled(adjoint, adjoint, splat_like(adjoint, 1.0), back.weights)
        fill(back.slope, 0.0)
        add_scaled(back.slope, back.slope, setting.h * reach[n], back.weights)
