"""A researcher's own tasks, given by the second moments of their inputs and targets.

They come from Python (`tasks`) or from a NumPy archive (`read_tasks`). Either way they become a
text in JSON, which is what a study and its result hold. `parse_tasks` makes arrays of that text.
"""

import functools
import json
import zipfile
import zlib
from pathlib import Path

import numpy as np
from ennui_kernels.control.tasks import Tasks
from numpy.typing import ArrayLike

from ennui import limits
from ennui.declare.parameter import Document, named_by_content
from ennui.errors import BadInput, located
from ennui.files import check_readable
from ennui.models.control.matrices import check_cross_moments, checked_arrays, checked_covariances

_MOMENTS = "sigma_x", "sigma_xy", "sigma_y"


def tasks(sigma_x: ArrayLike, sigma_xy: ArrayLike, sigma_y: ArrayLike) -> Document:
    """Make tasks for `control` from the second moments of their inputs x and targets y.

    Parameters
    ----------
    sigma_x, sigma_xy, sigma_y
        Each task's means of x xᵀ, x yᵀ and y yᵀ, of the shapes (tasks, inputs, inputs),
        (tasks, inputs, outputs) and (tasks, outputs, outputs). All but the last are pre-trained.

    Returns
    -------
    The value to give as `tasks`, which carries the checked moments with it.

    Examples
    --------
    >>> reversal = ennui.tasks([[[1]], [[1]]], [[[2]], [[-2]]], [[[4]], [[4]]])
    >>> result = ennui.simulate("control", tasks=reversal, iterations=10)
    """
    with located("tasks:"):
        return named_by_content("tasks", _as_text(sigma_x, sigma_xy, sigma_y))


def read_tasks(given: str, folder: Path) -> str:
    """Give the text of the tasks in a file that `numpy.savez` wrote. Other arrays are not read."""
    path = folder / Path(given).expanduser()
    check_readable(path)
    with located(f'"{given}"'):
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                moments = [_read_array(archive, name) for name in _MOMENTS]
        except BadInput:
            raise
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
            raise BadInput(f"is not an .npz file of numbers, from numpy.savez: {error}") from None
        return _as_text(*moments)


def _read_array(archive: np.lib.npyio.NpzFile, name: str) -> ArrayLike:
    if name not in archive:
        raise BadInput(
            f"has no {name}, but only {', '.join(archive) or 'nothing'}. Save the moments by name, "
            "as in numpy.savez(path, sigma_x=..., sigma_xy=..., sigma_y=...)."
        )
    return np.asarray(archive[name])


def _as_text(sigma_x: ArrayLike, sigma_xy: ArrayLike, sigma_y: ArrayLike) -> str:
    """Check the moments, and write them so that equal numbers give the same text."""
    moments, lengths = checked_arrays(sigma_x=sigma_x, sigma_xy=sigma_xy, sigma_y=sigma_y)
    if lengths["tasks"] < 2:
        raise BadInput("there must be at least two tasks: a past one, and the present one.")
    if sum(array.size for array in moments.values()) > limits.TASK_NUMBERS:
        raise BadInput(f"the moments have more numbers than the limit of {limits.TASK_NUMBERS:,}.")
    for name in ("sigma_x", "sigma_y"):
        moments[name] = checked_covariances(name, moments[name])
    check_cross_moments(**moments)
    # Adding zero turns -0.0 into 0.0.
    return json.dumps({name: (array + 0.0).tolist() for name, array in moments.items()})


@functools.lru_cache(maxsize=64)
def parse_tasks(text: str) -> Tasks:
    """Make arrays of the tasks' text, with one entry for all lanes.

    A task's teacher is its best linear map, Σyx Σx⁺.
    """
    moments = json.loads(text)
    sigma_x = np.array(moments["sigma_x"])
    sigma_yx = np.array(moments["sigma_xy"]).swapaxes(1, 2)
    trace_y = np.trace(moments["sigma_y"], axis1=1, axis2=2)
    teachers = sigma_yx @ np.linalg.pinv(sigma_x, rtol=1e-12, hermitian=True)
    return Tasks(*(array[..., None] for array in (teachers, sigma_x, sigma_yx, trace_y)))
