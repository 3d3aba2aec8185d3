"""Laplace's approximation: standard errors and evidence, from a quadratic at the optimum.

Points and heights are as in `search`, so all lengths are in the units of the cube.
"""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import special

from ennui.analysis.answers import FINE, ON_BOUND, UNDETERMINED
from ennui.arrays import Array
from ennui.fitting.search import Objective, spread_points

_SMOOTH_STEP = 1e-4
_ROUGH_STEPS = np.geomspace(2e-3, 0.25, 8)
_ROUGH_DROP = 4.0  # a step must lose so much log-likelihood, to see past the jumps
_WIDENINGS = (1, 3, 9, 27)
_JUMPS_SHARE = 0.1  # the most of the heights' variance that the trend may leave unexplained
_UNIFORM_VARIANCE = 1 / 12
_LEAST_CURVATURE = 1e-2  # it changes the log-likelihood by 0.005 across the cube
_NEAR_BOUND = 1e-6
_POINTS = 256


class Quadratic(NamedTuple):
    """A log-likelihood near its optimum.

    A move d from `point` changes it by slope·d − d·curvature·d / 2.
    """

    point: Array
    slope: Array  # 0, except where the point is on a bound
    curvature: Array  # the negative of the Hessian, with no direction that curves upwards


def quadratic_at(objective: Objective, point: Array, smooth: bool) -> Quadratic:
    """Approximate the objective at its optimum. If it has jumps, approximate its trend."""
    if smooth:
        slope, curvature = _by_differences(objective, point)
    else:
        slope, curvature = _by_regression(objective, point)
    outward = np.select([point < _NEAR_BOUND, point > 1 - _NEAR_BOUND], [-1.0, 1.0], 0.0)
    rises_outward = slope * outward > 0
    slope = np.where(rises_outward, slope, 0.0)

    # On a bound the surface may curve upwards, which must not spill into the other coordinates.
    is_inside = outward == 0
    is_kept = np.outer(is_inside, is_inside) | np.eye(len(point), dtype=bool)
    curvature = np.where(is_kept, curvature, 0.0)
    eigenvalues, eigenvectors = np.linalg.eigh(curvature)
    curvature = (eigenvectors * eigenvalues.clip(min=0)) @ eigenvectors.T
    return Quadratic(point, slope, curvature)


def _by_differences(objective: Objective, point: Array) -> tuple[Array, Array]:
    """Give the slope and curvature, from central differences at the nearest point with room."""
    count = len(point)
    step = _SMOOTH_STEP
    centre = point.clip(2 * step, 1 - 2 * step)
    moves = step * np.eye(count)
    corners = []  # for each pair of signs: the centre moved along coordinates i and j, by (i, j)
    for first_sign, second_sign in itertools.product((1, -1), repeat=2):
        corners.append(centre + first_sign * moves[:, None] + second_sign * moves)
    heights = objective(np.reshape(corners, (-1, count))).reshape(4, count, count)
    is_finite = np.isfinite(heights)
    heights = np.where(is_finite, heights, heights[is_finite].min(initial=0))

    both_up, up_down, down_up, both_down = heights
    curvature = (up_down + down_up - both_up - both_down) / (4 * step**2)
    slope_at_centre = (both_up - both_down).diagonal() / (4 * step)
    return slope_at_centre + curvature @ (centre - point), curvature


def _by_regression(objective: Objective, point: Array) -> tuple[Array, Array]:
    """Give the trend's slope and curvature, over a region wide enough to outweigh the jumps."""
    count = len(point)
    steps = _rough_steps(objective, point)
    offsets = 2 * spread_points(count, _POINTS, 0) - 1
    products = (offsets[:, :, None] * offsets[:, None, :]).reshape(_POINTS, -1)
    regressors = np.column_stack([np.ones(_POINTS), offsets, -products / 2])
    for widening in _WIDENINGS:
        reach = np.minimum(widening * steps, _ROUGH_STEPS[-1])
        centre = point.clip(reach, 1 - reach)
        heights = objective(centre + reach * offsets)
        is_finite = np.isfinite(heights)
        coefficients = np.linalg.lstsq(regressors[is_finite], heights[is_finite])[0]
        jumps = heights[is_finite] - regressors[is_finite] @ coefficients
        if is_finite.any() and jumps.var() <= _JUMPS_SHARE * heights[is_finite].var():
            break
    slope_at_centre = coefficients[1 : count + 1] / reach
    curvature = coefficients[count + 1 :].reshape(count, count) / np.outer(reach, reach)
    return slope_at_centre + curvature @ (centre - point), curvature


def _rough_steps(objective: Objective, point: Array) -> Array:
    """Find, for each coordinate, the least step at which the trend outweighs the jumps."""
    count = len(point)
    moves = _ROUGH_STEPS[:, None, None] * np.eye(count)
    ahead = objective((point + moves).clip(0, 1).reshape(-1, count))
    behind = objective((point - moves).clip(0, 1).reshape(-1, count))
    heights = np.mean([ahead, behind], axis=0).reshape(len(moves), -1)  # by step and coordinate
    drops_enough = objective(point[None]) - heights >= _ROUGH_DROP
    least = _ROUGH_STEPS[drops_enough.argmax(axis=0)]
    return np.asarray(np.where(drops_enough.any(axis=0), least, _ROUGH_STEPS[-1]))


def _covariance(curvature: Array) -> Array:
    """Invert a curvature. A little is added first, so that a flat direction has an inverse."""
    return np.linalg.inv(curvature + _LEAST_CURVATURE * np.eye(len(curvature)))


def standard_errors(quadratic: Quadratic) -> tuple[Array, Array]:
    """Give each estimate's standard error, which is NaN unless all is well, and its flag."""
    point, slope, curvature = quadratic
    variances = _covariance(curvature).diagonal()
    # The data determine a value if they leave less doubt than its range alone does.
    is_determined = (variances < _UNIFORM_VARIANCE) | (slope**2 > 1 / _UNIFORM_VARIANCE)
    is_near_bound = np.minimum(point, 1 - point) < _NEAR_BOUND
    is_held_by_bound = is_near_bound & (is_determined | (slope != 0))
    flags = np.select([is_held_by_bound, ~is_determined], [ON_BOUND, UNDETERMINED], FINE)
    errors = np.where(flags == FINE, np.sqrt(variances), np.nan)
    return errors, flags


def log_volume(quadratic: Quadratic) -> float:
    """Give the log of the integral over the cube of exp(quadratic − its height at `point`).

    It is a normal integral, cut at the bounds one coordinate after another (Genz, 1992).
    """
    steepest_first = np.argsort(-abs(quadratic.slope), kind="stable")
    point = quadratic.point[steepest_first]
    slope = quadratic.slope[steepest_first]
    covariance = _covariance(quadratic.curvature[np.ix_(steepest_first, steepest_first)])
    cholesky = np.linalg.cholesky((covariance + covariance.T) / 2)
    mean = point + covariance @ slope

    draws = np.zeros((_POINTS, len(point)))  # standard normal, and cut so as to land in the cube
    log_masses = np.zeros(_POINTS)
    for k, quantiles in enumerate(spread_points(len(point), _POINTS, 0).T):
        shift = draws @ cholesky[k]
        low = (0 - mean[k] - shift) / cholesky[k, k]
        high = (1 - mean[k] - shift) / cholesky[k, k]
        sign = np.where(low > 0, -1.0, 1.0)  # mirrored, since the lower tail keeps its digits
        log_below, log_up_to = special.log_ndtr(np.sort([sign * low, sign * high], axis=0))
        log_mass = log_up_to + np.log1p(-np.exp(log_below - log_up_to))
        log_quantiles = np.logaddexp(log_below, np.log(quantiles) + log_mass)
        draws[:, k] = sign * special.ndtri_exp(log_quantiles)
        log_masses += log_mass

    log_peak = slope @ covariance @ slope / 2
    log_uncut = log_peak + np.log(np.sqrt(2 * np.pi) * cholesky.diagonal()).sum()
    log_cut = log_uncut + special.logsumexp(log_masses) - np.log(_POINTS)
    return min(0.0, float(log_cut))
