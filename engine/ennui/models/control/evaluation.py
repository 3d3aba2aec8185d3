"""`evaluate_control`: the `control` model's plain equations, on a researcher's own tasks."""

from typing import Any, NamedTuple

import numpy as np
from ennui_kernels.control import drivers
from ennui_kernels.control.measures import INTEGRATION_TOLERANCE
from ennui_kernels.control.problem import PRESENT, Phase, TaskStatistics, build_problem, refined
from ennui_kernels.control.products import LayerSizes, layers, pack_layers
from numpy.typing import ArrayLike

from ennui import limits
from ennui.arrays import Array
from ennui.declare.parameter import checked_value
from ennui.errors import BadInput, suggestion
from ennui.models.control.declaration import MODEL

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
_AXES = {
    "w1": ("hidden", "inputs"),
    "w2": ("outputs", "hidden"),
    "sigma_x": ("tasks", "inputs", "inputs"),
    "sigma_xy": ("tasks", "inputs", "outputs"),
    "sigma_y": ("tasks", "outputs", "outputs"),
    "eta": ("tasks",),
    "g1": ("steps", "hidden", "inputs"),
    "g2": ("steps", "outputs", "hidden"),
}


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


def _has_axes(array: Array, axes: tuple[str, ...], lengths: dict[str, int]) -> bool:
    """Tell whether an array agrees with the `lengths` of the axes so far, and add its new ones."""
    if array.ndim != len(axes):
        return False
    for axis, length in zip(axes, array.shape, strict=True):
        lengths.setdefault(axis, length)
        if lengths[axis] != length:
            return False
    return True


def _checked_arrays(**given: ArrayLike) -> tuple[dict[str, Array], dict[str, int]]:
    """Check the arrays against one another. Give them as floats, and the length of each axis."""
    arrays = {}
    lengths: dict[str, int] = {}
    for name, values in given.items():
        axes = _AXES[name]
        try:
            array = np.asarray(values, float)
        except (TypeError, ValueError):
            wanted = ", ".join(axes)
            raise BadInput(f"{name} must be an array of numbers, of shape ({wanted}).") from None
        if not _has_axes(array, axes, lengths):
            described = [f"{axis} = {lengths[axis]}" if axis in lengths else axis for axis in axes]
            wanted = ", ".join(described)
            raise BadInput(f"{name} has the shape {array.shape}, and must be ({wanted}).")
        if array.size == 0 or not np.isfinite(array).all():
            raise BadInput(f"{name} must hold finite numbers, and at least one.")
        arrays[name] = array

    if (arrays["eta"] < 0).any():
        raise BadInput("eta must not be negative.")
    sigma_x = arrays["sigma_x"]
    if not np.allclose(sigma_x, sigma_x.swapaxes(1, 2), rtol=1e-9, atol=1e-12 * abs(sigma_x).max()):
        raise BadInput("sigma_x must be symmetric.")
    return arrays, lengths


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
    arrays, lengths = _checked_arrays(
        w1=w1, w2=w2, sigma_x=sigma_x, sigma_xy=sigma_xy, sigma_y=sigma_y, eta=eta, g1=g1, g2=g2
    )
    shape = {**lengths, **settings, "pretrain_steps": 0, "iterations": 1}
    if MODEL.memory(shape) > limits.RUN_MEMORY:
        raise BadInput(f"this needs more than the limit of {limits.in_bytes(limits.RUN_MEMORY)}.")
    return _evaluate(arrays, lengths, settings)


def _mixture(arrays: dict[str, Array], shares: Array) -> TaskStatistics:
    """Mix the tasks in the given shares, into one task that is the same in every lane."""
    sigma_x = np.tensordot(shares, arrays["sigma_x"], 1)
    sigma_xy = np.tensordot(shares, arrays["sigma_xy"], 1)
    sigma_y = np.tensordot(shares, arrays["sigma_y"], 1)
    return TaskStatistics(sigma_x[..., None], sigma_xy.T[..., None], np.trace(sigma_y))


def _first_lane(weights: Array, sizes: LayerSizes) -> tuple[Array, Array]:
    """Take both layers out of the first lane. The other lanes only repeat it."""
    first, second = layers(weights, sizes)
    return first[..., 0].copy(), second[..., 0].copy()


@np.errstate(all="ignore")  # an integration that diverges is refused in words
def _evaluate(
    arrays: dict[str, Array], lengths: dict[str, int], settings: dict[str, Any]
) -> ControlEvaluation:
    """Do the work of `evaluate_control`, on arguments that have been checked."""
    sizes = LayerSizes(lengths["inputs"], lengths["hidden"], lengths["outputs"])
    start = pack_layers(arrays["w1"][..., None], arrays["w2"][..., None], sizes)
    gains = pack_layers(arrays["g1"][..., None], arrays["g2"][..., None], sizes)

    tasks = [_mixture(arrays, alone) for alone in np.eye(lengths["tasks"])]
    present_reward = arrays["eta"][-1]
    past_rewards = np.append(arrays["eta"][:-1], 0)
    past_reward = past_rewards.sum()
    past_shares = past_rewards / past_reward if past_reward > 0 else past_rewards
    phase = Phase(lengths["steps"], PRESENT, present_reward, past_reward)
    problem = build_problem(sizes, tasks[-1], _mixture(arrays, past_shares), [phase], settings)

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
