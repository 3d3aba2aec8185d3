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
_MOST_INCOMPLETE = 0.1  # the share of pools that may be left out for lacking some runs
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
    side_a: xr.DataArray,
    side_b: xr.DataArray,
    within: bool,
    are_independent: bool,
    unflagged: xr.DataArray | None,
) -> Samples:
    """Take the samples of sides whose seeds are pools.

    A pool holds no covariances. So the variance of a difference within seeds, or of an average of
    values that covary, is estimated from how that difference or average varies between pools.

    `are_independent` is said of conditions. `unflagged` counts each pool's runs that have no flag.
    """
    side_a = side_a.compute()
    side_b = side_b.compute()
    if np.isinf(side_a).any() or np.isinf(side_b).any():
        raise BadInput(f"{side_a.name} is infinite in some runs, which a pool cannot leave out.")
    all_runs = int(side_a[POOL_SIZE].sum() + side_b[POOL_SIZE].sum())
    if within:
        side_a, side_b = _comparable_pools([side_a, side_b], unflagged)
    else:
        side_a = _usable_pools(side_a, are_independent, unflagged)
        side_b = _usable_pools(side_b, are_independent, unflagged)
    runs = min(_count_runs(side_a), _count_runs(side_b))
    if runs < 2:
        raise BadInput(_TOO_FEW_RUNS)
    if left_out := all_runs - _count_runs(side_a) - _count_runs(side_b):
        text = f"{left_out:,} runs are flagged or lack {side_a.name}, or are pooled with such runs"
        warnings.warn(f"{text}: left out.", RuntimeWarning, stacklevel=_CALLER)
    a = _sample_of_pools(side_a, are_independent, rests_on_sds=not within)
    b = _sample_of_pools(side_b, are_independent, rests_on_sds=not within)
    if not within:
        return Samples(a, b, None)
    differences = _sample_of(_equal_pools(side_a) - _equal_pools(side_b), runs)
    _refuse_chance_tie(differences, a.variance + b.variance)
    return Samples(a, b, differences)


def _usable_pools(
    side: xr.DataArray, are_independent: bool, unflagged: xr.DataArray | None
) -> xr.DataArray:
    """Select the pools of a side that is not paired with the other."""
    if _is_uncorrelated(side, are_independent):
        return side.isel(seed=np.isfinite(mean_by_seed(side)))
    (comparable,) = _comparable_pools([side], unflagged)
    return comparable


def _comparable_pools(
    sides: list[xr.DataArray], unflagged: xr.DataArray | None
) -> list[xr.DataArray]:
    """Select the pools in which all the means of these sides are over the same seeds.

    Means over different seeds cannot be paired: whether a value is missing may depend on it. The
    runs are independent, so the pools that lack none are a fair sample of the complete runs.
    """
    has_values = np.all([np.isfinite(mean_by_seed(side)) for side in sides], axis=0)
    counts = np.vstack([_by_entry(side[COUNTS]) for side in sides])
    complete_counts = sides[0][POOL_SIZE]
    conditions = np.unique(np.concatenate([side["condition"].values for side in sides]))
    if len(conditions) == 1 and unflagged is not None:  # a flagged run is missing from every mean
        complete_counts = unflagged.sel(condition=conditions[0], seed=sides[0]["seed"])
    is_complete = has_values & (counts == complete_counts.values).all(axis=0)

    incomplete = np.count_nonzero(has_values & ~is_complete)
    if incomplete > _MOST_INCOMPLETE * has_values.sum():
        raise BadInput(
            f"{incomplete:,} of {has_values.sum():,} pools have runs that are flagged or lack "
            f"{sides[0].name}. A pool cannot leave out their partners, which could bias the "
            "contrast. Run the study with a smaller pool, or with none."
        )
    return [side.isel(seed=is_complete) for side in sides]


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


def _equal_pools(side: xr.DataArray) -> Array:
    """Average a side for each pool, as if all pools were of one size."""
    pools = as_equal_pools(_by_entry(side), _by_entry(side[COUNTS]), side[POOL_SIZE].values)
    return np.asarray(pools.mean(axis=0))


def _is_uncorrelated(side: xr.DataArray, are_independent: bool) -> bool:
    """Tell whether a side averages nothing that covaries."""
    entries = side.size // side.sizes["seed"]
    is_one_entry_a_condition = entries == side.sizes["condition"]
    return entries == 1 or (is_one_entry_a_condition and are_independent)


def _sample_of_pools(side: xr.DataArray, are_independent: bool, rests_on_sds: bool) -> Sample:
    """Describe one side: from its runs' own variances, if it averages nothing that covaries.

    If the answer `rests_on_sds`, they must agree with the means.
    """
    runs = _count_runs(side)
    if not _is_uncorrelated(side, are_independent) or SDS not in side.coords:
        return _sample_of(_equal_pools(side), runs)
    moments = moments_of(side)
    if rests_on_sds:
        moments.require_matching_sds(str(side.name))
    variance = moments.variance.sum() / moments.mean.size**2
    return Sample(float(moments.mean.mean()), float(variance), runs, runs - 1)
