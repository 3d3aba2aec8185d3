"""A tuned form of the search for G: `fast_search` in single precision.

A register holds twice as many singles as doubles, so two vectors of runs are searched as one. A few
runs take narrower vectors, whose arrays stay in the nearest cache. That changes none of their bits.
"""

from typing import Any

import numpy as np

from ennui_kernels.arrays import Flags, Floats, Records
from ennui_kernels.control import fast_search
from ennui_kernels.control.problem import Problem
from ennui_kernels.control.products import PackedTask
from ennui_kernels.control.tasks import Tasks
from ennui_kernels.simd import LANES, Vectors, vectors, width_mark

PRECISIONS = ("single", "double")
_FEW_RUNS = 4  # singles in the narrowest register


def _within(values: Floats, low: float, high: float) -> Flags:
    return (low <= values) & (values <= high)


def _has_ordinary_scales(tasks: Tasks) -> bool:
    """Tell whether every task's inputs and targets are of about the sizes that drawn ones have."""
    mean_square_input = tasks.sigma_x.diagonal(axis1=1, axis2=2).mean(axis=-1)
    is_ordinary = _within(mean_square_input, 1e-2, 1e2) & _within(tasks.trace_y, 1e-2, 1e6)
    return bool(is_ordinary.all())


def covers(phases: Records, own_tasks: Tasks | None) -> Flags:
    """Tell which of these runs it serves. They have a row each, and one shape.

    A run must be covered by `fast_search`, ask for single precision, and have only scales at which
    that loses nothing that matters.
    """
    runs = phases[:, 0]
    step = runs["dt"] / runs["tau_w"]
    all_steps = runs["tasks"] * runs["pretrain_steps"] + phases["steps"].sum(axis=1)
    return np.asarray(
        fast_search.covers(phases)
        & (runs["precision"] == PRECISIONS.index("single"))
        & (own_tasks is None or _has_ordinary_scales(own_tasks))
        & _within(runs["teacher_sd"], 0.1, 10)
        & _within(runs["student_sd"], 1e-4, 10)
        & _within(runs["dt"], 1e-4, 1e4)
        & _within(step / runs["substeps"], 1e-3, 1e4)
        & _within(runs["gain_bound"], 1e-2, 1e4)
        & _within(runs["step_size"], 1e-3, 1e4)
        & _within(runs["control_cost"], 0, 1e4)
        & _within(runs["weight_decay"] * step * all_steps, 0, 10)
        & _within(phases["reward_ratio"].max(axis=1), 0, 1e4)
    )


def lanes_for(run_count: int) -> int:
    """Choose the width of the vectors in which so many runs are searched."""
    return _FEW_RUNS if run_count <= _FEW_RUNS else 2 * LANES


def side_by_side(lanes: int, first: Any, second: Any) -> Any:
    """Join two arrays of vectors, or two problems, into one in single precision.

    It has the lanes of `first`, and then those of `second`, up to `lanes` in all. The two must have
    one shape.
    """
    if isinstance(first, Vectors):
        both = vectors(*first.shape[:-1], width=lanes, dtype=np.float32)
        both[:] = np.concatenate([first, second], axis=-1)[..., :lanes]
        return both
    if isinstance(first, Problem | PackedTask):
        fields = (side_by_side(lanes, *pair) for pair in zip(first, second, strict=True))
        joined = type(first)(*fields)
        return joined._replace(lanes=width_mark(lanes)) if isinstance(joined, Problem) else joined
    if isinstance(first, np.ndarray) and first.dtype == bool:
        return first & second  # a flag speaks for every lane
    return first  # a part of the shape, on which they agree
