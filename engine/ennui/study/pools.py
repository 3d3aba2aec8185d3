"""Pools: consecutive seeds of a condition that are stored as one row, and what such a row holds."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from ennui import limits
from ennui.declare.output import INTEGRATION_ERROR, STATUS, Output
from ennui.declare.parameter import Parameter, checked_value
from ennui.errors import BadInput
from ennui.study.design import Design

POOL = "pool"
"""The study's key, and the dimension that a result has in place of `seed`."""
POOL_SIZE = "pool_size"
STATUS_CODE = "status_code"
SD = "_sd"
COUNT = "_count"
WORST_ERROR = INTEGRATION_ERROR + "_worst"
HOW_TO_POOL = "store means and SDs in place of single runs, as with `pool = 10000`"
ENOUGH_POOLS = 50
"""A variance that is estimated between so many pools has an error of about a fifth."""

_POOL = Parameter(POOL, 1, ge=1, le=limits.POOL)


@dataclasses.dataclass(frozen=True)
class _Count(Output):
    """A number of runs. It is never missing, so it is padded with 0."""

    @property
    def fill(self) -> None:
        return None


def _count(name: str, description: str, dims: Sequence[str] = ()) -> Output:
    return _Count(name, description, dims, units="runs", dtype="int32")


RUNS = _count("runs", "The pool's runs that are not flagged")
RUNS_BY_STATUS = _count("runs_by_status", "The pool's runs of each status", STATUS_CODE)


def pooled_outputs(outputs: Sequence[Output]) -> list[Output]:
    """List what a pool stores, if each of its runs gives these outputs."""
    pooled = [RUNS, RUNS_BY_STATUS]
    for output in outputs:
        name = output.name
        if name == STATUS.name:
            continue
        mean = dataclasses.replace(output, dtype="float64")
        sd = dataclasses.replace(mean, name=name + SD, description=f"SD of {name} in the pool")
        count = _count(name + COUNT, f"The pool's runs that have a value of {name}", output.dims)
        pooled += [mean, sd, count]
        if name == INTEGRATION_ERROR and not output.dims:
            description = f"The pool's largest {name}"
            pooled.append(dataclasses.replace(mean, name=WORST_ERROR, description=description))
    return pooled


def read_pool(given: Any) -> int | None:
    """Read how many seeds a pool has. With false there are no pools."""
    if given is None or given is False:
        return None
    return int(checked_value(_POOL, given))


def in_pools(design: Design, seeds: range, pool: int) -> Design:
    """Give a design these seeds, in pools of `pool`. The last may be short."""
    firsts = np.arange(seeds.start, seeds.stop, pool)
    sizes = np.full(len(firsts), pool, np.int32)
    sizes[-1] = seeds.stop - firsts[-1]
    return dataclasses.replace(design, seeds=firsts, pool=pool, pool_sizes=sizes)


def refuse_what_cannot_be_pooled(outputs: Sequence[Output], other_names: Collection[str]) -> None:
    """Refuse a log of events, and a name that a pooled result would need twice."""
    if any(output.is_event for output in outputs):
        raise BadInput("events belong to single runs, which pool does not keep. Leave one out.")
    names = [output.name for output in pooled_outputs(outputs)]
    names += [POOL, POOL_SIZE, STATUS_CODE, *other_names]
    for name in names:
        if names.count(name) > 1:
            raise BadInput(
                f'a pooled result needs the name "{name}" twice. Leave an output out with keep, or '
                "rename your own output, parameter or column."
            )
