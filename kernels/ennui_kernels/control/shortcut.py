"""A shortcut in Adam's search for G: most iterations integrate by Euler's rule.

That costs a third of RK4, and its gradient points nearly the same way. The first iterations keep
RK4, since they decide which optimum the search makes for, and so do the last, which settle on it.
Unlike the tuned forms, this is a part of the search, and changes the G that is found.
"""

import numpy as np

from ennui_kernels.arrays import Flags, Floats, Records
from ennui_kernels.control.optimisers import ADAM
from ennui_kernels.control.problem import INTEGRATORS, PAST_LOSSES, Problem
from ennui_kernels.control.tasks import Tasks

# Where Euler's rule takes over and hands back, as shares of the iterations.
_EULER_FROM = 1 / 12
_EULER_UNTIL = 3 / 4

FEWEST_ITERATIONS = 100
MOST_STEPS = 250  # the V that is reached falls by 0.5% at 300 steps, and by 2% at 500
_MOST_STIFFNESS = 0.45  # the defaults have 0.38. From about 0.5 on, the V that is reached falls


def _stiffness(runs: Records, own_tasks: Tasks | None) -> Floats:
    """Estimate how far a substep reaches along the steepest direction of learning.

    The loss's curvature there is about Σx's largest eigenvalue times the largest singular value of
    the network's map, which begins as its first and ends as the teacher. G scales it by (1 + G)².
    """
    # About the largest singular value of a product of two layers of standard normal weights.
    of_unit_layers = np.sqrt(runs["hidden"]) * (np.sqrt(runs["inputs"]) + np.sqrt(runs["outputs"]))
    if own_tasks is None:
        of_teachers = runs["teacher_sd"] ** 2 * of_unit_layers
        # Σx[i, j] = c^|i - j| has no eigenvalue above its trace, or above a row's endless sum.
        c = abs(runs["input_correlation"])
        of_inputs = np.minimum(runs["inputs"], (1 + c) / (1 - c))
    else:
        of_teachers = np.linalg.norm(own_tasks.teachers, ord=2, axis=(1, 2)).max()
        of_inputs = np.linalg.norm(own_tasks.sigma_x, ord=2, axis=(1, 2)).max()
    steepness = of_inputs * np.maximum(of_teachers, runs["student_sd"] ** 2 * of_unit_layers)
    h = runs["dt"] / runs["tau_w"] / runs["substeps"]
    return np.asarray(h * (steepness * (1 + runs["gain_bound"]) ** 2 + runs["weight_decay"]))


@np.errstate(all="ignore")  # a stiffness that overflows is too high
def suits(phases: Records, own_tasks: Tasks | None) -> Flags:
    """Tell which runs may take the shortcut: long searches by Adam, over few and short steps.

    Where G acts on the past tasks' losses, V hardly holds fatigue in place, and it would move.
    """
    runs = phases[:, 0]
    return np.asarray(
        (runs["optimizer"] == ADAM)
        & (runs["integrator"] == list(INTEGRATORS).index("rk4"))
        & (runs["past_loss"] == PAST_LOSSES.index("unmodulated"))
        & (runs["iterations"] >= FEWEST_ITERATIONS)
        & (phases["steps"].sum(axis=1) <= MOST_STEPS)
        & (_stiffness(runs, own_tasks) <= _MOST_STIFFNESS)
    )


def legs(problem: Problem, iterations: range) -> list[tuple[Problem, range]]:
    """Cut a search that takes the shortcut into legs: the problem of each, and its iterations."""
    first = round(_EULER_FROM * len(iterations))
    end = round(_EULER_UNTIL * len(iterations))
    by_euler = problem._replace(integrator=INTEGRATORS["euler"])
    return [
        (problem, iterations[:first]),
        (by_euler, iterations[first:end]),
        (problem, iterations[end:]),
    ]
