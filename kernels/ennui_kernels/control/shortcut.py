"""An optional approximation in the search for G: most iterations integrate by Euler's rule.

That costs a third of RK4, and its gradient points nearly the same way. The first iterations keep
RK4, since they decide which optimum the search approaches, and so do the last, which converge on
it. Unlike the tuned forms, this changes the G that is found, and it biases `control_change` upward.
"""

from ennui_kernels.control.problem import INTEGRATORS, Problem

# Where Euler's rule takes over and hands back, as shares of the iterations.
_EULER_FROM = 1 / 12
_EULER_UNTIL = 3 / 4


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
