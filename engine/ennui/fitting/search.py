"""The search for the best values, in the unit cube that the free parameters' ranges map to."""

import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.stats import qmc

from ennui.arrays import Array
from ennui.study.sections import Range

Objective = Callable[[Array], Array]
"""From points, (n, k), to what is maximised, (n,). It may be -inf."""

_SCREENED = 256
_STEP = 1e-6
_IMPOSSIBLE = 1e12  # the optimisers need a finite cost
_SAME_OPTIMUM, _SAME_ROUGH_OPTIMUM = 0.01, 1.0
_EVOLUTIONS, _GENERATIONS, _MEMBERS = 2, 100, 8  # the last is for each free parameter


class Box:
    def __init__(self, ranges: Mapping[str, Range]) -> None:
        self.names = list(ranges)
        self._log = np.array([span.log for span in ranges.values()], bool)
        self._ends = np.array([[span.start, span.end] for span in ranges.values()]).reshape(-1, 2).T
        self._low, high = np.log(self._ends, where=self._log, out=self._ends.astype(float))
        self._width = high - self._low

    def values(self, points: Array) -> Array:
        values = self._low + self._width * points
        np.exp(values, where=self._log, out=values)
        return np.asarray(np.minimum(np.maximum(values, self._ends[0]), self._ends[1]))

    def slopes(self, point: Array) -> Array:
        """Of each value, in its own coordinate."""
        return np.asarray(self._width * np.where(self._log, self.values(point), 1.0))


class Optimum(NamedTuple):
    point: Array
    height: float
    agreeing: int  # the searches that ended there
    searches: int


@functools.lru_cache(maxsize=32)
def spread_points(dimensions: int, count: int, seed: int) -> Array:
    return np.asarray(
        qmc.Sobol(dimensions, rng=seed).random_base2((count - 1).bit_length())[:count]
    )


def _best(ends: list[tuple[Array, float]], tolerance: float) -> Optimum:
    point, height = max(ends, key=lambda end: end[1])
    return Optimum(point, height, sum(own >= height - tolerance for _, own in ends), len(ends))


def climb(objective: Objective, start: Array) -> tuple[Array, float]:
    """By L-BFGS-B. A point and its central differences are one batch."""
    count = len(start)
    stencil = _STEP * np.vstack([np.zeros(count), np.eye(count), -np.eye(count)])

    def cost(point: Array) -> tuple[float, Array]:
        points = np.minimum(np.maximum(point + stencil, 0.0), 1.0)
        costs = np.minimum(-objective(points), _IMPOSSIBLE)
        widths = (points[1 : count + 1] - points[count + 1 :]).diagonal()
        return costs[0], (costs[1 : count + 1] - costs[count + 1 :]) / widths

    found = optimize.fmin_l_bfgs_b(cost, start, bounds=[(0, 1)] * count, factr=1e4, maxiter=300)
    return found[0], -float(found[1])


def from_many_starts(objective: Objective, dimensions: int, starts: int, seed: int) -> Optimum:
    """A third of the starts are spread over the cube. The others are the best of many such."""
    points = spread_points(dimensions, max(_SCREENED, 2 * starts), seed)
    spread = starts // 3
    ranked = spread + np.argsort(-objective(points[spread:]), kind="stable")
    chosen = [*range(spread), *ranked[: starts - spread]]
    return _best([climb(objective, points[index]) for index in chosen], _SAME_OPTIMUM)


def _evolve(objective: Objective, dimensions: int, rng: np.random.Generator) -> tuple[Array, float]:
    try:
        found = optimize.differential_evolution(
            lambda columns: np.minimum(-objective(columns.T), _IMPOSSIBLE),
            [(0, 1)] * dimensions,
            maxiter=_GENERATIONS,
            popsize=_MEMBERS,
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


def by_evolution(objective: Objective, dimensions: int, seed: int) -> Optimum:
    """For a likelihood with jumps: differential evolution (Storn & Price, 1997), in batches."""
    generators = (np.random.default_rng([seed, attempt]) for attempt in range(_EVOLUTIONS))
    return _best([_evolve(objective, dimensions, rng) for rng in generators], _SAME_ROUGH_OPTIMUM)


def refine(objective: Objective, start: Array, smooth: bool) -> Optimum:
    """From one point that is known to be good."""
    if smooth:
        return Optimum(*climb(objective, start), 1, 1)
    found = optimize.minimize(
        lambda point: min(-objective(point[None])[0], _IMPOSSIBLE),
        start,
        method="Nelder-Mead",
        bounds=[(0, 1)] * len(start),
        options={"xatol": 1e-3, "fatol": 0.01},
    )
    return Optimum(found.x, -float(found.fun), 1, 1)
