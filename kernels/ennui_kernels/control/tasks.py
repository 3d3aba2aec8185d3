"""A run's tasks: their inputs' covariances, their statistics, and which are past in each phase."""

import math
from typing import NamedTuple

import numpy as np

from ennui_kernels.arrays import Flags, Floats, Integers, Records
from ennui_kernels.control.problem import TaskStatistics, no_task, powers
from ennui_kernels.control.teachers import draw_directions
from ennui_kernels.streams import new_streams


class Tasks(NamedTuple):
    """All tasks of a vector of runs. The last axis is the lane, or has one entry for all lanes."""

    teachers: Floats  # (task, output, input, lane)
    sigma_x: Floats  # (task, input, input, lane)
    sigma_yx: Floats  # (task, output, input, lane)
    trace_y: Floats  # (task, lane)

    def one(self, task: int) -> TaskStatistics:
        """Give one task's statistics."""
        return TaskStatistics(self.sigma_x[task], self.sigma_yx[task], self.trace_y[task])

    def mean(self, chosen: Flags) -> TaskStatistics:
        """Average the statistics of the chosen tasks, which may be none."""
        if not chosen.any():
            return no_task(self.one(0))
        sigma_x = self.sigma_x[chosen]
        # By way of the differences, so that the mean of equal covariances is exactly theirs.
        mean_sigma_x = sigma_x[0] + (sigma_x - sigma_x[0]).mean(axis=0)
        mean_sigma_yx = self.sigma_yx[chosen].mean(axis=0)
        return TaskStatistics(mean_sigma_x, mean_sigma_yx, self.trace_y[chosen].mean(axis=0))


def _orthonormal(columns: Floats) -> Floats:
    """Give what Gram-Schmidt makes of the columns. Of normal draws, that is uniformly random."""
    basis, triangle = np.linalg.qr(columns)
    return np.asarray(basis * np.sign(np.diag(triangle)))


def _subspace_covariances(directions: Floats, similarity: float) -> list[Floats]:
    """Give each task's Σx = A Aᵀ, from normal draws of (task, input unit, rank).

    The first task's basis A is random. Each later one is c A + √(1 - c²) B, where A is the one
    before, and B is a random basis that is orthogonal to it.
    """
    rank = directions.shape[-1]
    basis = _orthonormal(directions[0])
    covariances = [basis @ basis.T]
    for new_directions in directions[1:]:
        if similarity < 1:
            orthogonal = _orthonormal(np.hstack([basis, new_directions]))[:, rank:]
            basis = similarity * basis + math.sqrt(1 - similarity**2) * orthogonal
        covariances.append(basis @ basis.T)
    return covariances


def _input_covariances(runs: Records, tasks: int, inputs: int) -> Floats:
    """Give each task's Σx: that of a subspace or, at full rank, Σx[i, j] = c^|i - j|."""
    units = np.arange(inputs)
    distances = abs(units[:, None] - units)
    at_full_rank = powers(runs["input_correlation"], distances[..., None])
    sigma_x = np.repeat(at_full_rank[None], tasks, axis=0)

    ranks = runs["input_rank"]
    is_lower = (ranks > 0) & (ranks < inputs)  # 0 stands for full rank
    if is_lower.any():
        directions = np.zeros((len(runs), tasks, ranks.max(), inputs))
        draw_directions(runs, new_streams(), directions)
        for lane in np.flatnonzero(is_lower):
            columns = directions[lane, :, : ranks[lane]].swapaxes(1, 2)
            sigma_x[..., lane] = _subspace_covariances(columns, runs["input_similarity"][lane])
    return sigma_x


def tasks_of_teachers(runs: Records, teachers: Floats) -> Tasks:
    """Give each teacher T its inputs. Then Σyx = T Σx, and tr Σy = <Σyx, T>."""
    tasks, _, inputs, _ = teachers.shape
    sigma_x = _input_covariances(runs, tasks, inputs)
    sigma_yx: Floats = np.zeros(teachers.shape)
    for unit in range(inputs):
        sigma_yx += teachers[:, :, unit, None] * sigma_x[:, None, unit]
    trace_y = (sigma_yx * teachers).sum(axis=(1, 2))
    return Tasks(teachers, sigma_x, sigma_yx, trace_y)


def _last_is_past(tasks: int, performed: Integers, lengths: Integers) -> Flags:
    """Tell in which phases the last task is past: once a step has performed it, and it is left."""
    is_performed = performed % tasks == tasks - 1  # -1 is the last
    was_met = np.logical_or.accumulate(is_performed & (lengths > 0))
    return np.asarray(was_met & ~is_performed)


def past_in_each_phase(tasks: int, performed: Integers, lengths: Integers) -> Flags:
    """Tell which tasks are past, as (phase, task), from each phase's task and number of steps.

    A pre-trained task is past whenever another is performed.
    """
    is_past = np.arange(tasks) != performed[:, None]
    is_past[:, -1] = _last_is_past(tasks, performed, lengths)
    return np.asarray(is_past)


def count_ever_past(tasks: int, performed: Integers, lengths: Integers) -> int:
    """Count the tasks whose forgetting is followed: all but the last, and that if it is left."""
    is_left = _last_is_past(tasks, performed, lengths) & (lengths > 0)
    return tasks if is_left.any() else tasks - 1
