"""Computing pools in a worker: a few megabytes of runs at a time, each added to its pool's sums."""

import dataclasses
import math

import numpy as np
from ennui_kernels.pooling import Sums, add_runs

from ennui.arrays import Array
from ennui.declare.output import INTEGRATION_ERROR, STATUS, output_bytes
from ennui.dispatch.batch import Failures
from ennui.running.call import Call, compute_call
from ennui.store.part import Part, this_provenance
from ennui.study.pools import COUNT, RUNS, RUNS_BY_STATUS, SD, WORST_ERROR

_BYTES_AT_ONCE = 16_000_000  # of outputs: so many that the calls from Python cost little


def compute_pools(call: Call, stop: Array, pause: Array, failures: Failures) -> Part | None:
    """Compute a call whose rows are pools. One that has a failing run is added to `failures`.

    The runs of all its pools are numbered through, and the kernel takes them across pools' ends.
    """
    assert call.pool_sizes is not None
    ends = call.pool_sizes.cumsum()
    starts = ends - call.pool_sizes
    pools = _Pools(call)
    has_failed = np.zeros(len(ends), bool)
    at_once = _runs_at_once(call)
    first = 0
    end = ends[-1]
    while first < end:
        runs = np.arange(first, min(first + at_once, end))
        pool_of_run = ends.searchsorted(runs, "right")
        of_runs = _call_of_runs(call, pool_of_run, runs - starts[pool_of_run])
        if first > 0:
            of_runs = dataclasses.replace(of_runs, is_audited=False)
        failed_runs: Failures = {}
        part = compute_call(of_runs, stop, pause, failed_runs)
        if stop[0]:
            return None

        # The runs go in order. So those that are done or failed come first, even after a pause.
        first += len(failed_runs)
        if part:
            first += len(part.numbers)
            pools.add(pool_of_run[part.numbers], part.arrays)
        del part  # so that the next runs take its memory, which is still in the cache
        for run, reason in failed_runs.items():
            seed = of_runs.inputs["runs"]["seed"][run]
            failures.setdefault(int(call.numbers[pool_of_run[run]]), f"seed {seed}: {reason}")
            has_failed[pool_of_run[run]] = True

        under_way = ends.searchsorted(first - 1, "right")
        if has_failed[under_way]:
            first = ends[under_way]
        if pause[0]:  # half a pool cannot be handed in, so this one is finished first
            end = ends[under_way]
            pause = np.zeros_like(pause)  # a flag that nobody sets

    done = np.flatnonzero((ends <= end) & ~has_failed)
    if not len(done):
        return None
    return Part(call.numbers, pools.arrays(), this_provenance()).select(done, call.stored)


def _runs_at_once(call: Call) -> int:
    """Choose how many runs the kernel is given: whole vectors of them."""
    lanes = call.model.lanes
    inputs = sum(each[0].nbytes for each in call.inputs.values() if isinstance(each, np.ndarray))
    run_bytes = inputs + output_bytes(call.computed, call.sizes)
    return lanes * max(1, int(_BYTES_AT_ONCE // (lanes * run_bytes)))


def _call_of_runs(call: Call, pool_of_run: Array, place_in_pool: Array) -> Call:
    """Make the call of some single runs. Each is like its pool's first, but for its seed."""
    inputs = dict(call.inputs)
    for name, value in inputs.items():
        if isinstance(value, np.ndarray):
            inputs[name] = value.take(pool_of_run, axis=0)
    inputs["runs"]["seed"] += place_in_pool
    inputs["phases"]["seed"] += place_in_pool[:, None]
    return dataclasses.replace(
        call,
        numbers=np.arange(len(pool_of_run)),
        points=call.points[pool_of_run],
        shape_of_run=call.shape_of_run[pool_of_run],
        inputs=inputs,
        pool_sizes=None,
    )


class _Pools:
    """The sums of a call's pools, over the runs that have been added."""

    def __init__(self, call: Call) -> None:
        pool_count = len(call.numbers)
        self._outputs = [output for output in call.stored if output.name != STATUS.name]
        self._shapes = {}
        self._sums = {}
        for output in self._outputs:
            shape = output.shape(call.sizes)
            self._shapes[output.name] = pool_count, *shape
            self._sums[output.name] = Sums(*np.zeros((4, pool_count, math.prod(shape))))
        self._by_status = np.zeros((pool_count, 1 + len(call.model.flags)), RUNS_BY_STATUS.dtype)
        self._worst_error = None
        if self._shapes.get(INTEGRATION_ERROR) == (pool_count,):
            self._worst_error = np.full(pool_count, np.nan)

    def add(self, pool_of_run: Array, arrays: dict[str, Array]) -> None:
        """Add runs, in the order of their seeds. A flagged one has only missing values."""
        cells = pool_of_run * self._by_status.shape[1] + arrays[STATUS.name]
        counts = np.bincount(cells, minlength=self._by_status.size)
        self._by_status += counts.reshape(self._by_status.shape)
        for output in self._outputs:
            values = arrays[output.name].reshape(len(pool_of_run), -1)
            add_runs(self._sums[output.name], pool_of_run, values, float(output.fill))
            if output.name == INTEGRATION_ERROR and self._worst_error is not None:
                errors = np.where(values == output.fill, np.nan, values)
                np.fmax.at(self._worst_error, pool_of_run, errors[:, 0])

    def arrays(self) -> dict[str, Array]:
        """Give all that is stored of the pools. A mean needs one value, and an SD two."""
        arrays = {RUNS.name: self._by_status[:, 0], RUNS_BY_STATUS.name: self._by_status}
        for name, sums in self._sums.items():
            count = sums.counted
            mean = sums.origin + sums.total / count.clip(min=1)
            sd = np.sqrt(sums.squares / (count - 1).clip(min=1))
            shape = self._shapes[name]
            arrays[name] = np.where(count > 0, mean, np.nan).reshape(shape)
            arrays[name + SD] = np.where(count > 1, sd, np.nan).reshape(shape)
            arrays[name + COUNT] = count.astype(RUNS.dtype).reshape(shape)
        if self._worst_error is not None:
            arrays[WORST_ERROR] = self._worst_error
        return arrays
