"""A model's outputs, and the two that Ennui adds to them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

EVENT = "event"
"""The dimension of a log, along which the rows of all runs lie end to end."""
PHASE = "phase"
BY_PHASE = "_by_phase"
INTEGRATION_ERROR = "integration_error"
"""An outcome of this name, in any model, is summarised by its largest value too."""
FILLS = {"float64": np.nan, "int64": 1 - 2**53, "int32": 1 - 2**31, "int8": -127}
"""What marks a missing number of each type. Each is a double too, as netCDF's readers need."""


@dataclass(frozen=True)
class Output:
    """Something that a run produces.

    Parameters
    ----------
    name, description, units
        As the result file gives them.
    dims
        Its dimensions after the run. With none it is an outcome.
    dtype
        float64, int64, int32 or int8.
    record
        It is produced only when a study records this name.

    Examples
    --------
    >>> fatigue = ennui.Output("fatigue", "Fatigue before the choice", "trial")
    """

    name: str
    description: str
    dims: Sequence[str] = ()
    _: KW_ONLY
    units: str = "1"
    dtype: str = "float64"
    record: str | None = None

    def __post_init__(self) -> None:
        dims = (self.dims,) if isinstance(self.dims, str) else tuple(self.dims)
        object.__setattr__(self, "dims", dims)
        object.__setattr__(self, "dtype", np.dtype(self.dtype).name)

    @property
    def is_event(self) -> bool:
        """Whether it is a column of the log, with a row for each event and not for each run."""
        return self.dims == (EVENT,)

    @property
    def fill(self) -> Any:
        """What marks a missing number, or None for an output that never lacks one."""
        if self.is_event or self.name in (STATUS.name, EVENT_COUNT.name):
            return None
        return np.dtype(self.dtype).type(FILLS[self.dtype])

    def shape(self, sizes: Mapping[str, int]) -> tuple[int, ...]:
        """Give the shape that it has in one run, from the length of each dimension."""
        return tuple(sizes[dim] for dim in self.dims)

    def blank(self, runs: int, sizes: Mapping[str, int]) -> Any:
        """Make its array for so many runs, with every number missing."""
        return np.full((runs, *self.shape(sizes)), self.fill or 0, self.dtype)


STATUS = Output("status", "0 for a good run", dtype="int8")
EVENT_COUNT = Output("event_count", "The run's rows along event", units="events", dtype="int64")


def outcomes_among(outputs: Sequence[Output]) -> list[Output]:
    """Select the outputs that are one number for each run, or for each phase of a run."""
    return [each for each in outputs if each.dims in ((), (PHASE,)) and each.fill is not None]


def output_bytes(outputs: Sequence[Output], sizes: Mapping[str, int]) -> int:
    """Count the bytes that these outputs take in one run."""
    return sum(np.dtype(each.dtype).itemsize * math.prod(each.shape(sizes)) for each in outputs)
