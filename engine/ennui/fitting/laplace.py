"""The quadratic that fits a log-likelihood at its optimum: standard errors, and the evidence."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import special

from ennui.analysis.answers import FINE, ON_BOUND, UNDETERMINED
from ennui.arrays import Array
from ennui.fitting.search import Objective, spread_points

_SMOOTH_STEP, _ROUGH_STEPS = 1e-4, np.geomspace(2e-3, 0.25, 8)
_ROUGH_DROP = 4.0  # a step must lose so much log-likelihood, to see past the jumps
_WIDENINGS, _JUMPS_SHARE = (1, 3, 9, 27), 0.1
_UNIFORM_VARIANCE = 1 / 12
_FLATTEST = 1e-2  # a curvature that changes the log-likelihood by 0.005 across the cube
_ON_BOUND = 1e-6
_POINTS = 256


class Quadratic(NamedTuple):
    point: Array
    slope: Array  # 0 but where the point is on a bound
    curvature: Array  # less its sign; no direction curves upwards


def _rough_steps(objective: Objective, point: Array) -> Array:
    """For each coordinate, the least step at which the trend outweighs the jumps."""
    moves = _ROUGH_STEPS[:, None, None] * np.eye(len(point))
    heights = [
        objective((point + sign * moves).clip(0, 1).reshape(-1, len(point))) for sign in (1, -1)
    ]
    enough = (
        objective(point[None]) - np.mean(heights, axis=0).reshape(len(moves), -1) >= _ROUGH_DROP
    )
    return np.asarray(
        np.where(enough.any(axis=0), _ROUGH_STEPS[enough.argmax(axis=0)], _ROUGH_STEPS[-1])
    )


def _by_regression(objective: Objective, point: Array) -> tuple[Array, Array]:
    """The slope and curvature of the trend, over a box wide enough for it to outweigh the jumps."""
    count, steps = len(point), _rough_steps(objective, point)
    offsets = 2 * spread_points(count, _POINTS, 0) - 1
    products = (offsets[:, :, None] * offsets[:, None, :]).reshape(_POINTS, -1)
    terms = np.column_stack([np.ones(_POINTS), offsets, -products / 2])
    for widening in _WIDENINGS:
        reach = np.minimum(widening * steps, _ROUGH_STEPS[-1])
        centre = point.clip(reach, 1 - reach)
        heights = objective(centre + reach * offsets)
        known = np.isfinite(heights)
        fitted = np.linalg.lstsq(terms[known], heights[known])[0]
        jumps = heights[known] - terms[known] @ fitted
        if known.any() and jumps.var() <= _JUMPS_SHARE * heights[known].var():
            break
    curvature = fitted[count + 1 :].reshape(count, count) / np.outer(reach, reach)
    return fitted[1 : count + 1] / reach + curvature @ (centre - point), curvature


def _by_differences(objective: Objective, point: Array) -> tuple[Array, Array]:
    """The slope and curvature, about the nearest point that has room for central differences."""
    count, step = len(point), _SMOOTH_STEP
    centre, moves = point.clip(2 * step, 1 - 2 * step), step * np.eye(count)
    signs = np.array([*itertools.product((1, -1), repeat=2)])[..., None, None, None]
    corners = centre + signs[:, 0] * moves[:, None] + signs[:, 1] * moves
    heights = objective(corners.reshape(-1, count)).reshape(4, count, count)
    heights = np.where(np.isfinite(heights), heights, heights[np.isfinite(heights)].min(initial=0))
    both_up, up_down, down_up, both_down = heights
    curvature = (up_down + down_up - both_up - both_down) / (4 * step**2)
    return (both_up - both_down).diagonal() / (4 * step) + curvature @ (centre - point), curvature


def quadratic_at(objective: Objective, point: Array, smooth: bool) -> Quadratic:
    count = len(point)
    slope, curvature = (_by_differences if smooth else _by_regression)(objective, point)
    outward = np.select([point < _ON_BOUND, point > 1 - _ON_BOUND], [-1.0, 1.0], 0.0)
    # On a bound the surface may curve upwards, which must not spill into the other coordinates.
    curvature = np.where(
        np.outer(outward == 0, outward == 0) | np.eye(count, dtype=bool), curvature, 0.0
    )
    sizes, directions = np.linalg.eigh(curvature)
    curvature = directions * sizes.clip(min=0) @ directions.T
    return Quadratic(point, np.where(slope * outward > 0, slope, 0.0), curvature)


def standard_errors(quadratic: Quadratic) -> tuple[Array, Array]:
    """In the cube's units, NaN where there is none; and each estimate's flag."""
    point, slope, curvature = quadratic
    variances = np.linalg.inv(curvature + _FLATTEST * np.eye(len(point))).diagonal()
    # The data determine a value if they leave less doubt than its range alone does.
    determined = (variances < _UNIFORM_VARIANCE) | (slope**2 > 1 / _UNIFORM_VARIANCE)
    on_bound = np.minimum(point, 1 - point) < _ON_BOUND
    flags = np.select(
        [on_bound & (determined | (slope != 0)), ~determined], [ON_BOUND, UNDETERMINED], FINE
    )
    return np.where(flags == FINE, np.sqrt(variances), np.nan), flags


def log_volume(quadratic: Quadratic) -> float:
    """The log of the integral of exp(quadratic - its top) over the cube.

    It is a normal integral, cut at the bounds one coordinate after another (Genz, 1992).
    """
    order = np.argsort(-abs(quadratic.slope), kind="stable")
    point, slope = quadratic.point[order], quadratic.slope[order]
    covariance = np.linalg.inv(
        quadratic.curvature[np.ix_(order, order)] + _FLATTEST * np.eye(len(point))
    )
    root, mean = np.linalg.cholesky((covariance + covariance.T) / 2), point + covariance @ slope
    draws, masses = np.zeros((_POINTS, len(point))), np.zeros(_POINTS)
    for k, fractions in enumerate(spread_points(len(point), _POINTS, 0).T):
        low, high = ((end - mean[k] - draws @ root[k]) / root[k, k] for end in (0, 1))
        sign = np.where(low > 0, -1.0, 1.0)  # the lower tail keeps its digits
        below, up_to = special.log_ndtr(np.sort([sign * low, sign * high], axis=0))
        mass = up_to + np.log1p(-np.exp(below - up_to))
        draws[:, k] = sign * special.ndtri_exp(np.logaddexp(below, np.log(fractions) + mass))
        masses += mass
    whole = slope @ covariance @ slope / 2 + np.log(np.sqrt(2 * np.pi) * root.diagonal()).sum()
    return min(0.0, float(whole + special.logsumexp(masses) - np.log(_POINTS)))
