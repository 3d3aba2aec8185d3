"""The coordinates of elapsed time, in a result file and in a dataset.

Each lies along its own dimension, and also along the conditions or seeds if a step's duration
differs among those.
"""

from collections.abc import Iterable
from typing import Any

import h5py
import numpy as np

from ennui.arrays import Array
from ennui.declare.clock import Clock
from ennui.store.result import windows
from ennui.study.study import Study, Variable

STEP_UNITS = "steps"
"""The units of a dimension that has a clock."""
TIME_AXIS = {"axis": "T"}
"""The attribute by which the CF conventions mark a coordinate as time."""


def attributes(clock: Clock) -> dict[str, Any]:
    return {"description": clock.description, "units": "time", **TIME_AXIS}


def is_clock(coordinate: Any) -> bool:
    """Tell whether a dataset's coordinate is an elapsed time."""
    return bool(TIME_AXIS.items() <= coordinate.attrs.items())


def _durations(study: Study, clock: Clock) -> tuple[tuple[str, ...], Array]:
    """Find the dimension along which a step's duration varies, if any, and its values."""
    design = study.design
    condition_dim, seed_dim = study.dims
    if clock.duration in design.params:
        return (), np.asarray(design.params[clock.duration], float)
    if clock.duration in design.participants:
        return (seed_dim,), np.asarray(design.participants[clock.duration], float)
    return (condition_dim,), np.asarray(design.coordinates[clock.duration], float)


def dims_of(study: Study, clock: Clock) -> tuple[str, ...]:
    """Give the dimensions of a clock's coordinate."""
    dims, _ = _durations(study, clock)
    return (*dims, clock.dim)


def size_of(study: Study, clock: Clock) -> int:
    """Count the numbers in a clock's coordinate."""
    _, durations = _durations(study, clock)
    return int(np.size(durations)) * study.sizes[clock.dim]


def variable_of(study: Study, clock: Clock) -> Variable:
    """Compute a clock's coordinate."""
    dims, durations = _durations(study, clock)
    times = np.multiply.outer(durations, np.arange(study.sizes[clock.dim]))
    return Variable((*dims, clock.dim), times, attributes(clock))


def fill(file: h5py.File, study: Study) -> None:
    """Write the coordinates that a file has reserved, a few megabytes at a time."""
    for clock in study.clocks:
        dims, durations = _durations(study, clock)
        steps = np.arange(study.sizes[clock.dim])
        if not dims:
            file[clock.name][:] = durations * steps
            continue
        for rows, _, _ in windows(len(durations), 1, steps.nbytes):
            file[clock.name][rows] = np.multiply.outer(durations[rows], steps)


def names_along(dims: Iterable[str], study: Study) -> list[str]:
    """List the clocks of a variable that has these dimensions."""
    return [clock.name for clock in study.clocks if clock.dim in dims]
