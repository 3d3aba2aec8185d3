"""The samples of a t-test, from the values on its two sides: those of runs, or of pools."""

import math
import warnings
from typing import NamedTuple

import numpy as np
import xarray as xr

from ennui.analysis.pools import COUNTS, SDS, as_equal_pools, moments_of
from ennui.arrays import Array
from ennui.errors import BadInput
from ennui.study.pools import POOL_SIZE

_TOO_FEW_RUNS = "a contrast needs at least two good runs a side. Add seeds, or participants."
_ROUNDING = 1e-18  # a share of a variance
_POOLS_PAST_CHANCE = 12  # the signs of so many agree once in 2,000 times
_CALLER = 4  # the user's own line, in the stack of a warning


class Sample(NamedTuple):
    """All that a t-test needs to know of some runs, or of their differences."""

    mean: float
    variance: float  # of single runs
    runs: int
    freedom: int  # of that variance


class Samples(NamedTuple):
    """The two samples of a t-test."""

    a: Sample
    b: Sample
    differences: Sample | None  # within people, if the two have the same ones
    shares_noise: bool = False  # they are different runs, which pairing gave the same streams

    @property
    def within(self) -> bool:
        return self.differences is not None

    @property
    def difference(self) -> float:
        return self.a.mean - self.b.mean

    @property
    def sd(self) -> float:
        """The SD of the differences within people; or else that of the two groups together."""
        if self.differences:
            return math.sqrt(self.differences.variance)
        return math.sqrt((self.a.variance + self.b.variance) / 2)

    @property
    def tested(self) -> list[Sample]:
        """The samples whose variances give the standard error of the difference."""
        return [self.differences] if self.differences else [self.a, self.b]


def _sample_of(means: Array, runs: int) -> Sample:
    """Describe so many runs from the means of equal groups of them, which may be single runs."""
    variance = means.var(ddof=1) * (runs / len(means))
    return Sample(float(means.mean()), float(variance), runs, len(means) - 1)


def mean_by_seed(side: xr.DataArray) -> Array:
    """Average a side's values for each seed. The mean is NaN if any of that seed's values is."""
    other_dims = [dim for dim in side.dims if dim != "seed"]
    return side.mean(other_dims, skipna=False).values.astype(float)


def samples_of_runs(side_a: xr.DataArray, side_b: xr.DataArray, within: bool) -> Samples:
    """Take a value from each seed whose runs are good: on both sides, if `within`."""
    a = mean_by_seed(side_a)
    b = mean_by_seed(side_b)
    good_a = np.isfinite(a)
    good_b = np.isfinite(b)
    left_out = np.count_nonzero(~good_a) + np.count_nonzero(~good_b)
    if within:
        good_a = good_b = good_a & good_b
    a = a[good_a]
    b = b[good_b]
    if len(a) < 2 or len(b) < 2:
        raise BadInput(_TOO_FEW_RUNS)
    if left_out:
        text = f"{left_out:,} runs are flagged or lack {side_a.name}: left out, with any partners."
        warnings.warn(text, RuntimeWarning, stacklevel=_CALLER)
    differences = _sample_of(a - b, len(a)) if within else None
    return Samples(_sample_of(a, len(a)), _sample_of(b, len(b)), differences)


def samples_of_pools(
    side_a: xr.DataArray, side_b: xr.DataArray, within: bool, are_independent: bool
) -> Samples:
    """Take the samples of sides whose seeds are pools. `are_independent` is said of conditions.

    A pool holds no covariances. So the variance of a difference within seeds, or of an average of
    values that covary, is estimated from how that difference or average varies between pools.
    """
    side_a = side_a.compute()
    side_b = side_b.compute()
    if np.isinf(side_a).any() or np.isinf(side_b).any():
        raise BadInput(f"{side_a.name} is infinite in some runs, which a pool cannot leave out.")
    left_out = _count_left_out(side_a) + _count_left_out(side_b)
    good_a = np.isfinite(mean_by_seed(side_a))
    good_b = np.isfinite(mean_by_seed(side_b))
    if within:
        good_a = good_b = good_a & good_b
    side_a = side_a.isel(seed=good_a)
    side_b = side_b.isel(seed=good_b)
    runs = min(_count_runs(side_a), _count_runs(side_b))
    if runs < 2:
        raise BadInput(_TOO_FEW_RUNS)
    if left_out:
        text = f"{left_out:,} runs are flagged or lack {side_a.name}: left out"
        text += ", though their partners in a pool cannot be." if within else "."
        warnings.warn(text, RuntimeWarning, stacklevel=_CALLER)
    a = _sample_of_pools(side_a, are_independent)
    b = _sample_of_pools(side_b, are_independent)
    if not within:
        return Samples(a, b, None)
    differences = _sample_of(_equal_pools(side_a) - _equal_pools(side_b), runs)
    _refuse_chance_tie(differences, a.variance + b.variance)
    return Samples(a, b, differences)


def _refuse_chance_tie(differences: Sample, variance_of_runs: float) -> None:
    """Refuse a few pools that agree exactly, as counts may by chance. They would look certain."""
    pools = differences.freedom + 1
    are_tied = differences.variance < _ROUNDING * variance_of_runs
    if are_tied and differences.mean != 0 and pools < _POOLS_PAST_CHANCE:
        raise BadInput(
            f"the difference is the same in all {pools} pools, which may be chance, so its error "
            "is unknown. Run the study with a smaller pool."
        )


def _by_entry(values: xr.DataArray) -> Array:
    """Give a side's values a row for each entry that it averages, and a column for each pool."""
    by_pool = values.transpose(..., "seed").values
    return np.asarray(by_pool, float).reshape(math.prod(by_pool.shape[:-1]), by_pool.shape[-1])


def _count_runs(side: xr.DataArray) -> int:
    """Count the runs that have a value, in the side's entry with the fewest, to be safe."""
    return int(np.nansum(_by_entry(side[COUNTS].where(np.isfinite(side))), axis=1).min())


def _count_left_out(side: xr.DataArray) -> int:
    return int(side[POOL_SIZE].sum()) - _count_runs(side)


def _equal_pools(side: xr.DataArray) -> Array:
    """Average a side for each pool, as if all pools were of one size."""
    pools = as_equal_pools(_by_entry(side), _by_entry(side[COUNTS]), side[POOL_SIZE].values)
    return np.asarray(pools.mean(axis=0))


def _sample_of_pools(side: xr.DataArray, are_independent: bool) -> Sample:
    """Describe one side: from its runs' own variances, if it averages nothing that covaries."""
    runs = _count_runs(side)
    entries = side.size // side.sizes["seed"]
    is_one_entry_a_condition = entries == side.sizes["condition"]
    is_uncorrelated = entries == 1 or (is_one_entry_a_condition and are_independent)
    if not is_uncorrelated or SDS not in side.coords:
        return _sample_of(_equal_pools(side), runs)
    moments = moments_of(side)
    variance = moments.variance.sum() / entries**2
    return Sample(float(moments.mean.mean()), float(variance), runs, runs - 1)
