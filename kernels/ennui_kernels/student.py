"""The density of multivariate Student's t distributions, of which a fit's proposals are made."""

import math

from ennui_kernels.arrays import Floats
from ennui_kernels.compiler import kernel


@kernel
def falloffs(
    points: Floats, centres: Floats, whiteners: Floats, freedom: int, work: Floats, out: Floats
) -> None:
    """Give each distribution's density at each point, as a share of that at its centre.

    That is (1 + |W (x − centre)|² / ν) to the power −(ν + dimensions) / 2, where W is lower
    triangular. `points` and `out` have a column for each point, so the inner loops are vectorised.
    """
    dimensions, count = points.shape
    for k in range(len(centres)):
        own = out[k]
        for point in range(count):
            own[point] = 0.0
        for row in range(dimensions):
            for point in range(count):
                work[point] = 0.0
            for axis in range(row + 1):
                weight = whiteners[k, row, axis]
                centre = centres[k, axis]
                along = points[axis]
                for point in range(count):
                    work[point] += weight * (along[point] - centre)
            for point in range(count):
                own[point] += work[point] ** 2

        for point in range(count):
            work[point] = 1 / math.sqrt(1 + own[point] / freedom)
            own[point] = 1.0
        for _ in range(freedom + dimensions):
            for point in range(count):
                own[point] *= work[point]
