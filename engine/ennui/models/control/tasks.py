"""The `control` model's kernels, on a researcher's own tasks."""

from typing import Any, NamedTuple

import numpy as np
from ennui_kernels.control import drivers
from ennui_kernels.control.experiment import INTEGRATION_TOLERANCE
from ennui_kernels.control.problem import (
    INTEGRATORS,
    PRESENT,
    Phase,
    Problem,
    TaskStatistics,
    build_problem,
    halved,
)
from ennui_kernels.control.products import LayerSizes, layers, padded, weight_count
from ennui_kernels.simd import vectors
from numpy.typing import ArrayLike

from ennui import limits
from ennui.arrays import Array
from ennui.declare.parameter import checked_value
from ennui.errors import BadInput, suggestion
from ennui.models.control.declaration import MODEL

_SETTINGS: tuple[str, ...] = ("dt", "tau_w", "weight_decay", "integrator", "substeps", "past_loss")
_SETTINGS += ("control_cost", "discount")


class ControlEvaluation(NamedTuple):
    w1: Array  # (steps + 1, hidden, inputs)
    w2: Array  # (steps + 1, outputs, hidden)
    loss: Array  # (steps,): the present task's, modulated, at each step's start
    task_loss: Array  # (steps + 1, tasks): each task's, unmodulated
    value: float
    grad_g1: Array  # ∂V/∂G1
    grad_g2: Array
    integration_error: float  # the relative change in V at half the step


def _checked_arrays(**given: tuple[ArrayLike, str]) -> tuple[list[Array], dict[str, int]]:
    arrays, sizes = [], dict[str, int]()
    for name, (values, axes) in given.items():
        try:
            array = np.asarray(values, float)
        except (TypeError, ValueError):
            raise BadInput(f"{name} must be an array of numbers, of shape ({axes}).") from None
        names = axes.split(", ")
        found = zip(names, array.shape, strict=False)
        if array.ndim != len(names) or any(sizes.setdefault(n, size) != size for n, size in found):
            known = ", ".join(f"{n} = {sizes[n]}" if n in sizes else n for n in names)
            raise BadInput(f"{name} has the shape {array.shape}, and must be ({known}).")
        if array.size == 0 or not np.isfinite(array).all():
            raise BadInput(f"{name} must hold finite numbers, and at least one.")
        arrays.append(array)
    return arrays, sizes


def _checked_settings(given: dict[str, Any]) -> dict[str, Any]:
    if unknown := sorted(given.keys() - _SETTINGS):
        raise BadInput(f'"{unknown[0]}" is not a setting. {suggestion(unknown[0], _SETTINGS)}')
    parameters = (p for p in MODEL.parameters if p.name in _SETTINGS)
    return {p.name: checked_value(p, given.get(p.name, p.default)) for p in parameters}


def evaluate_control(
    w1: ArrayLike,
    w2: ArrayLike,
    sigma_x: ArrayLike,
    sigma_xy: ArrayLike,
    sigma_y: ArrayLike,
    eta: ArrayLike,
    g1: ArrayLike,
    g2: ArrayLike,
    **settings: Any,
) -> ControlEvaluation:
    """Learn the last of your own tasks under a course of G, in double precision.

    Parameters
    ----------
    w1, w2
        The first weights: (hidden, inputs) and (outputs, hidden).
    sigma_x, sigma_xy, sigma_y
        Each task's moments: (tasks, inputs, inputs), (tasks, inputs, outputs) and
        (tasks, outputs, outputs).
    eta
        Each task's reward, used as given.
    g1, g2
        The gains: (steps, hidden, inputs) and (steps, outputs, hidden).
    **settings
        The model's dt, tau_w, weight_decay, integrator, substeps, past_loss, control_cost and
        discount, with its defaults.

    Returns
    -------
    The trajectory, the losses, V and ∂V/∂G, as named fields.

    Examples
    --------
    >>> none = np.zeros((10, 1, 1))
    >>> found = ennui.evaluate_control([[0.1]], [[0.1]], [[[1]]], [[[2]]], [[[4]]], [1], none, none)
    """
    use = _checked_settings(settings)
    (first, second, sxx, sxy, syy, rewards, *course), sizes = _checked_arrays(
        w1=(w1, "hidden, inputs"),
        w2=(w2, "outputs, hidden"),
        sigma_x=(sigma_x, "tasks, inputs, inputs"),
        sigma_xy=(sigma_xy, "tasks, inputs, outputs"),
        sigma_y=(sigma_y, "tasks, outputs, outputs"),
        eta=(eta, "tasks"),
        g1=(g1, "steps, hidden, inputs"),
        g2=(g2, "steps, outputs, hidden"),
    )
    if (rewards < 0).any():
        raise BadInput("eta must not be negative.")
    if not np.allclose(sxx, sxx.swapaxes(1, 2), rtol=1e-9, atol=1e-12 * abs(sxx).max()):
        raise BadInput("sigma_x must be symmetric.")
    if MODEL.memory({**sizes, **use, "pretrain_steps": 0, "iterations": 1}) > limits.RUN_MEMORY:
        raise BadInput(f"this needs more than the limit of {limits.in_bytes(limits.RUN_MEMORY)}.")

    shape, steps = LayerSizes(sizes["inputs"], sizes["hidden"], sizes["outputs"]), sizes["steps"]
    start, gains = vectors(weight_count(padded(shape))), vectors(steps, weight_count(padded(shape)))
    views = (*layers(start, shape), *layers(gains, shape))
    for view, values in zip(views, (first, second, *course), strict=True):
        view[:] = values[..., None]

    def mixture(weights: Array) -> TaskStatistics:
        x, xy, y = (np.tensordot(weights, moments, 1) for moments in (sxx, sxy, syy))
        return TaskStatistics(x[..., None], xy.T[..., None], np.trace(y))

    tasks, past = [mixture(alone) for alone in np.eye(len(rewards))], np.append(rewards[:-1], 0)
    phases = [Phase(steps, PRESENT, rewards[-1], past.sum())]
    problem = build_problem(shape, tasks[-1], mixture(past / (past.sum() or 1.0)), phases, use)
    return _evaluate(problem, tasks, shape, start, gains)


@np.errstate(all="ignore")
def _evaluate(
    problem: Problem, tasks: list[TaskStatistics], shape: LayerSizes, start: Any, gains: Any
) -> ControlEvaluation:
    stop = np.zeros(1, np.uint8)
    course = drivers.integrate(problem, start, gains, stop)
    value = float(course.value[0])
    change = abs(float(drivers.integrate(halved(problem), start, gains, stop).value[0]) - value)
    error = change / abs(value) if value else change
    exact = problem.integrator is INTEGRATORS["rk4"]
    if not np.isfinite(value) or (exact and not error <= INTEGRATION_TOLERANCE):
        raise BadInput(f"the integration is unstable: {MODEL.flags['unstable']}.")
    w1, w2 = (layer[..., 0].copy() for layer in layers(course.weights, shape))
    gradient = drivers.gradient(problem, start, gains, stop)
    grad_g1, grad_g2 = (layer[..., 0].copy() for layer in layers(gradient, shape))
    loss = drivers.losses(problem, shape, tasks[-1:], course.weights, gains)[:, 0, 0]
    task_loss = drivers.losses(problem, shape, tasks, course.weights)[..., 0]
    return ControlEvaluation(w1, w2, loss, task_loss, value, grad_g1, grad_g2, error)
