"""The search for the best values of a fit's free parameters.

It works in the unit cube, which `Box` maps to their ranges. A *point* is a position in that cube,
and its *height* is what is maximised there: a log-likelihood, or a log posterior.
"""

import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.stats import qmc

from ennui.arrays import Array
from ennui.study.sections import Range

Objective = Callable[[Array], Array]
"""From points, (n, k), to their heights, (n,). A height may be -inf."""

_SCREENED_POINTS = 256
_DIFFERENCE_STEP = 1e-6
_IMPOSSIBLE_COST = 1e12  # SciPy minimises a cost, which must be finite

# Two searches found the same optimum if their heights are this close.
_SAME_SMOOTH_HEIGHT = 0.01
_SAME_ROUGH_HEIGHT = 1.0

_EVOLUTIONS = 2
_GENERATIONS = 100
_MEMBERS_PER_PARAMETER = 8


class Box:
    """The ranges of the free parameters. Each is one side of the unit cube, on its own scale."""

    def __init__(self, ranges: Mapping[str, Range]) -> None:
        self.names = list(ranges)
        self._is_log = np.array([span.log for span in ranges.values()], bool)
        pairs = [[span.start, span.end] for span in ranges.values()]
        ends = np.array(pairs).reshape(-1, 2).T
        self._least, self._greatest = ends
        scaled_ends = ends.astype(float)
        np.log(ends, where=self._is_log, out=scaled_ends)
        self._scaled_start = scaled_ends[0]
        self._scaled_width = scaled_ends[1] - scaled_ends[0]

    def values(self, points: Array) -> Array:
        """Give the parameters' values at one point, (k,), or at several, (n, k)."""
        values = self._scaled_start + self._scaled_width * points
        np.exp(values, where=self._is_log, out=values)
        # Rounding must not take a value past its range.
        return np.asarray(np.minimum(np.maximum(values, self._least), self._greatest))

    def slopes(self, point: Array) -> Array:
        """Give the derivative of each parameter's value along its own side of the cube."""
        return np.asarray(self._scaled_width * np.where(self._is_log, self.values(point), 1.0))


class Optimum(NamedTuple):
    """The best point that some searches found."""

    point: Array
    height: float
    agreeing: int  # the searches that ended at about this height
    searches: int


@functools.lru_cache(maxsize=32)
def spread_points(dimensions: int, count: int, seed: int) -> Array:
    """Spread points evenly over the cube: the first `count` of a scrambled Sobol sequence."""
    exponent = (count - 1).bit_length()  # the sequence comes in powers of two
    points = qmc.Sobol(dimensions, rng=seed).random_base2(exponent)
    return np.asarray(points[:count])


def from_many_starts(objective: Objective, dimensions: int, starts: int, seed: int) -> Optimum:
    """Maximise a smooth objective by climbing from several points.

    A third of the starts are spread over the cube. The others are the highest of many such points.
    """
    points = spread_points(dimensions, max(_SCREENED_POINTS, 2 * starts), seed)
    unscreened = starts // 3
    screened = points[unscreened:]
    highest_first = np.argsort(-objective(screened), kind="stable")
    highest = screened[highest_first[: starts - unscreened]]
    ends = [climb(objective, start) for start in (*points[:unscreened], *highest)]
    return _best_of(ends, _SAME_SMOOTH_HEIGHT)


def climb(objective: Objective, start: Array) -> tuple[Array, float]:
    """Climb from one point by L-BFGS-B, and give the point and the height reached.

    The objective takes a point and those of its central differences in one call.
    """
    count = len(start)
    offsets = _DIFFERENCE_STEP * np.vstack([np.zeros(count), np.eye(count), -np.eye(count)])
    ahead = slice(1, count + 1)
    behind = slice(count + 1, None)

    def cost_and_gradient(point: Array) -> tuple[float, Array]:
        points = np.minimum(np.maximum(point + offsets, 0.0), 1.0)
        costs = _costs(objective, points)
        widths = (points[ahead] - points[behind]).diagonal()  # narrower at a bound
        return costs[0], (costs[ahead] - costs[behind]) / widths

    point, cost, _ = optimize.fmin_l_bfgs_b(
        cost_and_gradient, start, bounds=[(0, 1)] * count, factr=1e4, maxiter=300
    )
    return point, -float(cost)


def by_evolution(objective: Objective, dimensions: int, seed: int) -> Optimum:
    """Maximise an objective that has jumps, by differential evolution (Storn & Price, 1997)."""
    ends = []
    for attempt in range(_EVOLUTIONS):
        rng = np.random.default_rng([seed, attempt])
        ends.append(_evolve(objective, dimensions, rng))
    return _best_of(ends, _SAME_ROUGH_HEIGHT)


def _evolve(objective: Objective, dimensions: int, rng: np.random.Generator) -> tuple[Array, float]:
    """Evolve one population, and give its best point and height. A generation is one call."""
    try:
        found = optimize.differential_evolution(
            lambda members: _costs(objective, members.T),  # SciPy has a member in each column
            [(0, 1)] * dimensions,
            maxiter=_GENERATIONS,
            popsize=_MEMBERS_PER_PARAMETER,
            tol=0,
            atol=0.1,
            rng=rng,
            polish=False,
            init="sobol",
            updating="deferred",
            vectorized=True,
        )
    except RuntimeError as error:  # SciPy hides the objective's own error behind one about shapes
        raise error.__cause__ or error from None
    return found.x, -float(found.fun)


def refine(objective: Objective, start: Array, smooth: bool) -> Optimum:
    """Search from one point that is known to be good. If there are jumps, use Nelder-Mead."""
    if smooth:
        point, height = climb(objective, start)
        return Optimum(point, height, agreeing=1, searches=1)
    found = optimize.minimize(
        lambda point: _costs(objective, point[None])[0],
        start,
        method="Nelder-Mead",
        bounds=[(0, 1)] * len(start),
        options={"xatol": 1e-3, "fatol": 0.01},
    )
    return Optimum(found.x, -float(found.fun), agreeing=1, searches=1)


def _costs(objective: Objective, points: Array) -> Array:
    """Give what SciPy minimises at each point: the negative of its height, kept finite."""
    costs: Array = np.minimum(-objective(points), _IMPOSSIBLE_COST)
    return costs


def _best_of(ends: list[tuple[Array, float]], tolerance: float) -> Optimum:
    """Take the highest of the searches' ends, and count those within `tolerance` of it."""
    point, top = max(ends, key=lambda end: end[1])
    agreeing = sum(height >= top - tolerance for _, height in ends)
    return Optimum(point, top, agreeing, searches=len(ends))
