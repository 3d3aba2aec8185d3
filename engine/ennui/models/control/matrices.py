"""Checking the matrices that a researcher gives: tasks' moments, weights and gains."""

import numpy as np
from numpy.typing import ArrayLike

from ennui import limits
from ennui.arrays import Array
from ennui.errors import BadInput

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
_ROUNDING = 1e-5  # relative. It lets moments be computed in single precision
_LEAST_VARIANCE = 1e-8  # relative to the greatest. Under this, a variance may be rounding


def _as_floats(name: str, values: ArrayLike) -> Array:
    """Convert an argument to an array of floats, or say which of its entries is at fault."""
    axes = _AXES[name]
    try:
        return np.asarray(values).astype(float, casting="same_kind")
    except (TypeError, ValueError):
        message = f"{name} must be an array of real numbers, of shape ({', '.join(axes)})."
    if axes[0] == "tasks" and isinstance(values, list | tuple):
        shapes = [np.array(each, object).shape for each in values]
        for task, shape in enumerate(shapes):
            if shape != shapes[0]:
                message += f" Task {task}'s has the shape {shape}, and task 0's has {shapes[0]}."
                break
    raise BadInput(message)


def _has_axes(array: Array, axes: tuple[str, ...], lengths: dict[str, int]) -> bool:
    """Tell whether an array agrees with the `lengths` of the axes so far, and add its new ones."""
    if array.ndim != len(axes):
        return False
    for axis, length in zip(axes, array.shape, strict=True):
        lengths.setdefault(axis, length)
        if lengths[axis] != length:
            return False
    return True


def checked_arrays(**given: ArrayLike) -> tuple[dict[str, Array], dict[str, int]]:
    """Check that arrays are finite and agree in shape. Give them, and the length of each axis."""
    arrays = {}
    lengths: dict[str, int] = {}
    for name, values in given.items():
        axes = _AXES[name]
        array = _as_floats(name, values)
        if not _has_axes(array, axes, lengths):
            described = [f"{axis} = {lengths[axis]}" if axis in lengths else axis for axis in axes]
            wanted = ", ".join(described)
            raise BadInput(f"{name} has the shape {array.shape}, and must be ({wanted}).")
        if array.size == 0:
            raise BadInput(f"{name} is empty.")
        is_allowed = abs(array) <= limits.MAGNITUDE  # false for a NaN too
        if not is_allowed.all():
            first = np.argwhere(~is_allowed)[0]
            whose = f"{name} of task {first[0]}" if axes[0] == "tasks" else name
            raise BadInput(
                f"{whose} must hold finite numbers, of a size up to {limits.MAGNITUDE:g}, and "
                f"holds {array[tuple(first)]}."
            )
        arrays[name] = array
    return arrays, lengths


def _unit_sizes(covariance: Array) -> Array:
    """Give each unit's root mean square, or a small number in place of one that is next to 0."""
    variances = np.diag(covariance)
    least = _LEAST_VARIANCE * abs(variances).max() or 1.0
    return np.asarray(np.sqrt(np.maximum(variances, least)))


def _has_negative_variance(matrix: Array, unit_sizes: Array) -> bool:
    """Tell whether a symmetric matrix has an eigenvalue under 0, by more than rounding.

    Each unit is measured in its own size, so that large ones hide no fault of a small one.
    """
    eigenvalues = np.linalg.eigvalsh(matrix / unit_sizes / unit_sizes[:, None])
    return not eigenvalues[0] >= -_ROUNDING * abs(eigenvalues).max()  # true of a NaN too


def checked_covariances(name: str, matrices: Array) -> Array:
    """Refuse a task's matrix that is no covariance. Give them all, made exactly symmetric."""
    for task, matrix in enumerate(matrices):
        refusal = f"{name} of task {task} is not a covariance"
        if abs(matrix - matrix.T).max() > _ROUNDING * abs(matrix).max():
            raise BadInput(f"{refusal}: it must be symmetric.")
        if _has_negative_variance(matrix, _unit_sizes(matrix)):
            raise BadInput(f"{refusal}: it has a negative eigenvalue.")
    return np.asarray((matrices + matrices.swapaxes(1, 2)) / 2)


def check_cross_moments(sigma_x: Array, sigma_xy: Array, sigma_y: Array) -> None:
    """Refuse a task whose three moments no data can have together. Its loss could be negative."""
    for task, (xx, xy, yy) in enumerate(zip(sigma_x, sigma_xy, sigma_y, strict=True)):
        joint = np.block([[xx, xy], [xy.T, yy]])
        if _has_negative_variance(joint, np.append(_unit_sizes(xx), _unit_sizes(yy))):
            raise BadInput(
                f"sigma_xy of task {task} is too large for its sigma_x and sigma_y, so together "
                "they are not a covariance. Compute all three from the same samples."
            )
