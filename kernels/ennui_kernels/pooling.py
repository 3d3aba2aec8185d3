"""The sums from which a pool's means and SDs follow, taken in one run after another.

The update is that of Youngs and Cramer (1971), on each value's distance from the pool's first. So
no digits are lost where the mean dwarfs the SD, and the bits do not depend on how many runs one
call is given.
"""

import math
from typing import Any, NamedTuple

from numpy.typing import NDArray

from ennui_kernels.arrays import Floats, Integers
from ennui_kernels.compiler import kernel


class Sums(NamedTuple):
    """What is known of an output, by pool and by entry of that output. All begin at 0."""

    counted: Floats  # the runs that had a value
    origin: Floats  # the first value
    total: Floats  # of the values' distances from the origin
    squares: Floats  # of the values' distances from their mean


@kernel
def add_runs(sums: Sums, pool_of_run: Integers, values: NDArray[Any], fill: float) -> None:
    """Add each run, a row of `values`, to its pool's sums. NaN and `fill` are left out."""
    for run, pool in enumerate(pool_of_run):
        for entry in range(values.shape[1]):
            # Each sum is read and written whatever the value, since that vectorises better.
            counted = sums.counted[pool, entry]
            origin = sums.origin[pool, entry]
            total = sums.total[pool, entry]
            squares = sums.squares[pool, entry]

            value = float(values[run, entry])
            if counted == 0 and math.isfinite(value):
                origin = value
            if not (math.isnan(value) or value == fill):
                distance = value - origin
                surprise = counted * distance - total
                squares += surprise * surprise / max(counted * (counted + 1), 1.0)
                total += distance
                counted += 1

            sums.counted[pool, entry] = counted
            sums.origin[pool, entry] = origin
            sums.total[pool, entry] = total
            sums.squares[pool, entry] = squares
