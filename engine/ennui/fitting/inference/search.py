"""The search for the best values of a fit's free parameters.

It works in the unit cube, which `Box` maps to their ranges. A *point* is a position in that cube,
and its *height* is the log-likelihood there.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.stats import qmc

from ennui.arrays import Array

Objective = Callable[[Array], Array]
"""From points, (n, k), to their heights, (n,). A height may be -inf."""

_SCREENED_POINTS = 128
_DIFFERENCE_STEP = 1e-6
_NEAR_SDS = 20
_IMPOSSIBLE_COST = 1e12  # SciPy minimises a cost, which must be finite

# Two searches found the same optimum if their heights are this close.
_SAME_SMOOTH_HEIGHT = 0.01
_SAME_ROUGH_HEIGHT = 1.0

_NUDGE = 1e-4  # the height is level if a step of this size leaves it exactly as it was
_STAIR_NUDGE = 1e-10  # once there are known to be steps, which may be narrow
_LINE_POINTS = 16
_ZOOMS = 8
_MOST_PLATEAUS = 20

_EVOLUTIONS = 2
_GENERATIONS = 100
_MEMBERS_PER_PARAMETER = 8


End = tuple[Array, float]
"""Where a search ended, and the height there."""


class Optimum(NamedTuple):
    """The best point that some searches found."""

    point: Array
    height: float
    agreeing: int  # the searches that ended at about this height


@functools.lru_cache(maxsize=32)
def spread_points(dimensions: int, count: int, seed: int) -> Array:
    """Spread points evenly over the cube: the first `count` of a scrambled Sobol sequence."""
    exponent = (count - 1).bit_length()  # the sequence comes in powers of two
    points = qmc.Sobol(dimensions, rng=seed).random_base2(exponent)
    return np.asarray(points[:count])


def starting_points(objective: Objective, dimensions: int, starts: int, seed: int) -> Array:
    """Choose points from which to climb a smooth objective.

    Every third is simply spread over the cube. The others are the highest of many such points, with
    the best first.
    """
    points = spread_points(dimensions, max(_SCREENED_POINTS, 2 * starts), seed)
    is_unscreened = np.arange(starts) % 3 == 2
    unscreened, screened = np.split(points, [is_unscreened.sum()])
    highest_first = np.argsort(-objective(screened), kind="stable")
    chosen = np.zeros((starts, dimensions))
    chosen[is_unscreened] = unscreened
    chosen[~is_unscreened] = screened[highest_first[: starts - len(unscreened)]]
    return chosen


def by_evolution(objective: Objective, dimensions: int, seed: int) -> list[End]:
    """Search a cube that has jumps, several times over."""
    generators = [np.random.default_rng([seed, attempt]) for attempt in range(_EVOLUTIONS)]
    return [_evolve(objective, dimensions, rng) for rng in generators]


def climb(objective: Objective, start: Array) -> End:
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
        cost_and_gradient, start, bounds=[(0, 1)] * count, factr=1e6, maxiter=300
    )
    return point, -float(cost)


def _evolve(objective: Objective, dimensions: int, rng: np.random.Generator) -> End:
    """Maximise an objective that has jumps, by differential evolution (Storn & Price, 1997).

    A generation is one call.
    """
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


def near(objective: Objective, start: Array, sd: Array, is_smooth: bool) -> End:
    """Climb from a good point, within some posterior SDs of it. With jumps, stay at that point.

    The climb has that small box as its cube, so it finds a narrow peak in a wide range too.
    """
    if not is_smooth:
        return start, float(objective(start[None])[0])
    low = np.maximum(start - _NEAR_SDS * sd, 0.0)
    width = np.minimum(start + _NEAR_SDS * sd, 1.0) - low + np.finfo(float).tiny
    point, height = climb(lambda points: objective(low + width * points), (start - low) / width)
    return low + width * point, height


def off_plateau(objective: Objective, end: End) -> End:
    """Look for higher ground at the edges of a plateau, if a search ended on one.

    A step in a wide range leaves two plateaus, and a peak between them that no point may hit.
    """
    nudge = _NUDGE
    for _ in range(_MOST_PLATEAUS):
        point, height = end
        nudged = (point + nudge * np.vstack([np.eye(len(point)), -np.eye(len(point))])).clip(0, 1)
        is_level = (objective(nudged) == height) & (nudged != point).any(axis=1)
        towards_bounds = np.where(nudged == point, point, nudged > point)[is_level]
        edges = [_past_the_edge(objective, end, bound) for bound in towards_bounds]
        end = max([end, *edges], key=lambda each: each[1])
        if end[1] == height:
            break
        nudge = _STAIR_NUDGE
    return end


def _past_the_edge(objective: Objective, end: End, far: Array) -> End:
    """Close in on where the height first changes on the way to `far`, until a point is higher."""
    near_side, height = end
    for _ in range(_ZOOMS):
        line = np.linspace(near_side, far, _LINE_POINTS + 1)[1:]
        heights = objective(line)
        if heights.max() > height + _SAME_SMOOTH_HEIGHT:
            return line[heights.argmax()], float(heights.max())
        first_lower = (heights != height).argmax()
        if heights[first_lower] == height:
            break
        near_side = line[first_lower - 1] if first_lower else near_side
        far = line[first_lower]
    return end


def _costs(objective: Objective, points: Array) -> Array:
    """Give what SciPy minimises at each point: the negative of its height, kept finite."""
    costs: Array = np.minimum(-objective(points), _IMPOSSIBLE_COST)
    return costs


def best_of(ends: list[End], is_smooth: bool) -> Optimum:
    """Take the highest of the searches' ends, and count those that are about as high."""
    tolerance = _SAME_SMOOTH_HEIGHT if is_smooth else _SAME_ROUGH_HEIGHT
    point, top = max(ends, key=lambda end: end[1])
    return Optimum(point, top, agreeing=sum(height >= top - tolerance for _, height in ends))
