"""A shortcut in Adam's search for G: most iterations integrate by Euler's rule.

That costs a third of RK4, and its gradient points nearly the same way. The first iterations keep
RK4, since they decide which optimum the search makes for, and so do the last, which settle on it.
Unlike the tuned forms, this is a part of the search, and changes the G that is found.
"""

import numpy as np

from ennui_kernels.arrays import Flags, Floats, Records, Run
from ennui_kernels.control.optimisers import ADAM
from ennui_kernels.control.problem import INTEGRATORS, Problem
from ennui_kernels.control.tasks import Tasks

# Where Euler's rule takes over and hands back, as shares of the iterations.
_EULER_FROM = 1 / 12
_EULER_UNTIL = 3 / 4

FEWEST_ITERATIONS = 100
_MOST_STIFFNESS = 0.45  # the defaults have 0.38. From about 0.5 on, the V that is reached falls


def _stiffness(runs: Records, own_tasks: Tasks | None) -> Floats:
    """Estimate how far a substep reaches along the steepest direction of learning.

    That grows with the largest singular value of Σyx, or of the network's first map.
    """
    of_unit_layers = np.sqrt(runs["hidden"]) * (np.sqrt(runs["inputs"]) + np.sqrt(runs["outputs"]))
    if own_tasks is None:
        c = abs(runs["input_correlation"])
        widest_input = (1 + c) / np.maximum(1 - c, (1 + c) / runs["inputs"])  # Σx's eigenvalue
        of_tasks = runs["teacher_sd"] ** 2 * of_unit_layers * widest_input
    else:
        of_tasks = np.linalg.norm(own_tasks.sigma_yx, ord=2, axis=(1, 2)).max()
    steepness = np.maximum(of_tasks, runs["student_sd"] ** 2 * of_unit_layers)
    h = runs["dt"] / runs["tau_w"] / runs["substeps"]
    return np.asarray(h * (steepness * (1 + runs["gain_bound"]) ** 2 + runs["weight_decay"]))


@np.errstate(all="ignore")  # a stiffness that overflows is too high
def suits(runs: Records, own_tasks: Tasks | None) -> Flags:
    """Tell which runs may take the shortcut: long searches by Adam, with short enough steps."""
    return np.asarray(
        (runs["optimizer"] == ADAM)
        & (runs["integrator"] == list(INTEGRATORS).index("rk4"))
        & (runs["iterations"] >= FEWEST_ITERATIONS)
        & (_stiffness(runs, own_tasks) <= _MOST_STIFFNESS)
    )


def legs(run: Run, problem: Problem) -> list[tuple[Problem, range]]:
    """Cut a search into legs: the problem that each climbs, and its iterations.

    `run.shortcut` must be false unless the shortcut `suits` the run.
    """
    iterations = range(run["iterations"])
    if not run["shortcut"]:
        return [(problem, iterations)]
    first = round(_EULER_FROM * len(iterations))
    end = round(_EULER_UNTIL * len(iterations))
    by_euler = problem._replace(integrator=INTEGRATORS["euler"])
    return [
        (problem, iterations[:first]),
        (by_euler, iterations[first:end]),
        (problem, iterations[end:]),
    ]
