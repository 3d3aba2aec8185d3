"""`evaluate_control`: the `control` model's plain equations, on a researcher's own tasks."""

from typing import Any, NamedTuple

import numpy as np
from ennui_kernels.control import drivers
from ennui_kernels.control.measures import INTEGRATION_TOLERANCE
from ennui_kernels.control.problem import (
    PRESENT,
    Phase,
    TaskStatistics,
    build_problem,
    quotient,
    refined,
)
from ennui_kernels.control.products import LayerSizes, layers, pack_layers
from numpy.typing import ArrayLike

from ennui import limits
from ennui.arrays import Array
from ennui.declare.parameter import checked_value
from ennui.errors import BadInput, suggestion
from ennui.models.control.declaration import MODEL
from ennui.models.control.matrices import checked_arrays, checked_covariances

_LANES = 2  # the narrowest vectors. One problem needs no more, and they keep it in the cache
_SETTINGS = (
    "dt",
    "tau_w",
    "weight_decay",
    "integrator",
    "substeps",
    "past_loss",
    "control_cost",
    "discount",
)


class ControlEvaluation(NamedTuple):
    """What `evaluate_control` finds."""

    w1: Array  # (steps + 1, hidden, inputs)
    w2: Array  # (steps + 1, outputs, hidden)
    loss: Array  # (steps,): the present task's, modulated, at each step's start
    task_loss: Array  # (steps + 1, tasks): each task's, unmodulated
    value: float
    grad_g1: Array  # ∂V/∂G1
    grad_g2: Array
    integration_error: float  # the relative change in V at half the step


def _checked_settings(given: dict[str, Any]) -> dict[str, Any]:
    """Check the settings that are given, and add the model's defaults for the rest."""
    unknown = sorted(given.keys() - _SETTINGS)
    if unknown:
        raise BadInput(f'"{unknown[0]}" is not a setting. {suggestion(unknown[0], _SETTINGS)}')
    settings = {}
    for parameter in MODEL.parameters:
        if parameter.name in _SETTINGS:
            value = given.get(parameter.name, parameter.default)
            settings[parameter.name] = checked_value(parameter, value)
    return settings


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
    """Learn the last of your own tasks under the gains G that you give, in double precision.

    Parameters
    ----------
    w1, w2
        The first weights: (hidden, inputs) and (outputs, hidden).
    sigma_x, sigma_xy, sigma_y
        Each task's second moments: (tasks, inputs, inputs), (tasks, inputs, outputs) and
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
    settings = _checked_settings(settings)
    arrays, lengths = checked_arrays(
        w1=w1, w2=w2, sigma_x=sigma_x, sigma_xy=sigma_xy, sigma_y=sigma_y, eta=eta, g1=g1, g2=g2
    )
    shape = {**lengths, **settings, "pretrain_steps": 0, "iterations": 1, "phases": [{}]}
    if MODEL.memory(shape) > limits.RUN_MEMORY:
        raise BadInput(f"this needs more than the limit of {limits.in_bytes(limits.RUN_MEMORY)}.")
    if (arrays["eta"] < 0).any():
        raise BadInput("eta must not be negative.")
    for name in ("sigma_x", "sigma_y"):
        arrays[name] = checked_covariances(name, arrays[name])
    return _evaluate(arrays, lengths, settings)


def _mixture(arrays: dict[str, Array], shares: Array) -> TaskStatistics:
    """Mix the tasks in the given shares, into one task that is the same in every lane."""
    sigma_x = np.tensordot(shares, arrays["sigma_x"], 1)
    sigma_xy = np.tensordot(shares, arrays["sigma_xy"], 1)
    sigma_y = np.tensordot(shares, arrays["sigma_y"], 1)
    return TaskStatistics(sigma_x[..., None], sigma_xy.T[..., None], np.trace(sigma_y))


def _first_lane(weights: Array, sizes: LayerSizes) -> tuple[Array, Array]:
    """Take both layers out of the first lane. The other only repeats it."""
    first, second = layers(weights, sizes)
    return first[..., 0].copy(), second[..., 0].copy()


@np.errstate(all="ignore")  # an integration that diverges is refused in words
def _evaluate(
    arrays: dict[str, Array], lengths: dict[str, int], settings: dict[str, Any]
) -> ControlEvaluation:
    """Do the work of `evaluate_control`, on arguments that have been checked."""
    sizes = LayerSizes(lengths["inputs"], lengths["hidden"], lengths["outputs"])
    start = pack_layers(arrays["w1"][..., None], arrays["w2"][..., None], sizes, _LANES)
    gains = pack_layers(arrays["g1"][..., None], arrays["g2"][..., None], sizes, _LANES)

    tasks = [_mixture(arrays, alone) for alone in np.eye(lengths["tasks"])]
    present_reward = arrays["eta"][-1]
    past_rewards = np.append(arrays["eta"][:-1], 0)
    past_reward = past_rewards.sum()
    past = _mixture(arrays, quotient(past_rewards, past_reward))
    phase = Phase(lengths["steps"], PRESENT, tasks[-1], present_reward, past, past_reward)
    problem = build_problem(sizes, [phase], settings, _LANES)

    never_stop = np.zeros(1, np.uint8)
    trajectory = drivers.integrate(problem, start, gains, never_stop)
    value = float(trajectory.value[0])
    finer_value = float(drivers.integrate(refined(problem), start, gains, never_stop).value[0])
    change = abs(finer_value - value)
    error = change / abs(value) if value != 0 else change
    is_accurate = error <= INTEGRATION_TOLERANCE  # false for a NaN too
    if not np.isfinite(value) or (settings["integrator"] == "rk4" and not is_accurate):
        raise BadInput(f"the integration is unstable: {MODEL.flags['unstable']}.")

    w1, w2 = _first_lane(trajectory.weights, sizes)
    gradient = drivers.value_gradient(problem, trajectory, gains, never_stop)
    grad_g1, grad_g2 = _first_lane(gradient, sizes)
    loss = drivers.losses(problem, sizes, tasks[-1:], trajectory.weights, gains)[:, 0, 0]
    task_loss = drivers.losses(problem, sizes, tasks, trajectory.weights)[..., 0]
    return ControlEvaluation(w1, w2, loss, task_loss, value, grad_g1, grad_g2, error)
