"""The mean, variance and standard error of each condition's runs, a block of rows at a time."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ennui.arrays import Array
from ennui.errors import BadInput

_FALSE_ALARM = 1e-6  # the chance that pools of independent runs are taken to have the wrong SDs
_TIE = 1e-12  # a ratio of mean squares below which the pools' means count as equal
_LEAST_SD = 1e-9  # as a share of the mean. Below this, rounding decides how pools' means vary


class Rows(NamedTuple):
    """An output in some rows of a result: each run's value, or each pool's mean. NaN is missing."""

    values: Array
    counts: Array | None = None  # of the runs in each mean
    sds: Array | None = None  # of those runs, if it is known

    def mapped(self, change: Callable[[Array], Array]) -> "Rows":
        """Select from the arrays, or rearrange them, all in one way."""
        changed: list[Any] = [None if each is None else change(each) for each in self]
        return Rows(*changed)

    @staticmethod
    def joined(pieces: Sequence["Rows"]) -> "Rows":
        """Put pieces end to end."""
        fields: list[Any] = list(zip(*pieces, strict=True))
        whole: list[Any] = [None if each[0] is None else np.concatenate(each) for each in fields]
        return Rows(*whole)


def _sum_products(starts: Array, *factors: Array) -> Array:
    """Multiply the factors, and sum each stretch of rows from one of `starts` to the next."""
    if len(starts) > 1:
        return np.add.reduceat(functools.reduce(np.multiply, factors), starts)
    rows = ",".join(["r..."] * len(factors))  # several times as fast, for one long stretch
    return np.asarray(np.einsum(f"{rows}->...", *factors))[None]


def _moments_of_block(starts: Array, rows: Rows) -> tuple[Array, Array, Array]:
    """Give the count, the mean and the summed squares between the rows of each stretch."""
    values = rows.values
    lengths = np.diff(starts, append=len(values))
    is_missing = np.isnan(values)
    if rows.counts is None and not is_missing.any():
        weights = []
        count = lengths.reshape(-1, *[1] * (values.ndim - 1))
    else:
        values = np.where(is_missing, 0, values)
        weights = [np.where(is_missing, 0.0, 1.0 if rows.counts is None else rows.counts)]
        count = _sum_products(starts, *weights)

    mean = _sum_products(starts, *weights, values) / count.clip(min=1)
    deviations = values - (mean.repeat(lengths, axis=0) if len(starts) > 1 else mean)
    return count, mean, _sum_products(starts, *weights, deviations, deviations)


class Moments:
    """The count, mean and variance of an output in each condition, over the runs so far.

    Blocks combine as in Chan et al. (1979), which keeps the digits that a plain sum of squares
    would lose. `shape` is that of one run's value. Pools give the same figures as their runs. If
    their SDs are not known, the variance is estimated from how their means differ.
    """

    def __init__(self, conditions: int, shape: tuple[int, ...] = ()) -> None:
        self.count = np.zeros((conditions, *shape))
        self._mean = np.zeros_like(self.count)
        # Sums of squared deviations: of the rows from the mean, and of pools' runs from their own.
        self._between = np.zeros_like(self.count)
        self._within: Array | None = None
        self._within_squared: Array | None = None  # the sum of the square of each pool's part
        self._pools: Array | None = None  # the number that have a value

    def add(self, conditions: Array, rows: Rows) -> None:
        """Take in a block of rows. `conditions` has each row's condition, and must be sorted."""
        starts = np.flatnonzero(np.diff(conditions, prepend=-1))
        count, mean, squares = _moments_of_block(starts, rows)

        here = conditions[starts]
        shift = mean - self._mean[here]
        weight = count / (self.count[here] + count).clip(min=1)
        self._between[here] += squares + shift**2 * self.count[here] * weight
        self._mean[here] += shift * weight
        self.count[here] += count

        if rows.counts is None:
            return
        if self._pools is None:
            self._pools = np.zeros_like(self.count)
        has_value = ~np.isnan(rows.values)
        self._pools[here] += _sum_products(starts, has_value.astype(float))

        if rows.sds is None:
            return
        if self._within is None or self._within_squared is None:
            self._within, self._within_squared = np.zeros((2, *self.count.shape))
        within = np.where(has_value & (rows.counts > 1), (rows.counts - 1) * rows.sds**2, 0)
        self._within[here] += _sum_products(starts, within)
        with np.errstate(over="ignore"):  # SDs of such a size go untested
            self._within_squared[here] += _sum_products(starts, within, within)

    @property
    def mean(self) -> Array:
        """The mean, or NaN where there is no value."""
        return np.where(self.count > 0, self._mean, np.nan)

    @property
    def freedom(self) -> Array:
        """The degrees of freedom of the variance, or NaN where it has none."""
        known = self._pools if self._pools is not None and self._within is None else self.count
        return np.where(known > 1, known - 1, np.nan)

    @property
    def variance(self) -> Array:
        """The variance of single runs."""
        squares = self._between if self._within is None else self._between + self._within
        return np.asarray(squares / self.freedom)

    @property
    def sem(self) -> Array:
        """The standard error of the mean."""
        return np.asarray(np.sqrt(self.variance / self.count))

    @np.errstate(all="ignore")  # where the ratio is undefined, there is nothing to test
    def sd_mismatch(self) -> float | None:
        """Test whether the pools' means vary as much as their SDs imply, by analysis of variance.

        If they do not, return how many times as much they vary, as a ratio of SDs.
        """
        if self._pools is None or self._within is None or self._within_squared is None:
            return None
        from scipy import special  # not at the top, since `ennui run` needs none

        mean_square_within = self._within / (self.count - self._pools)
        ratio = self._between / (self._pools - 1) / mean_square_within
        # Rare large values leave the variance to a few pools. The degrees of freedom count only
        # those, as in Satterthwaite's approximation.
        effective_pools = self._within**2 / self._within_squared
        freedoms = effective_pools - 1, effective_pools * (self.count / self._pools - 1)
        tail = np.minimum(special.fdtr(*freedoms, ratio), special.fdtrc(*freedoms, ratio))
        # Counts may tie by chance, and no change of units makes unequal means equal.
        is_tested = np.isfinite(ratio) & (ratio > _TIE) & (effective_pools > 1.5)
        is_tested &= mean_square_within > (_LEAST_SD * self._mean) ** 2
        tail = np.where(is_tested, tail, 1)
        if not is_tested.any() or 2 * tail.min() * is_tested.sum() > _FALSE_ALARM:
            return None
        return float(np.sqrt(ratio.flat[tail.argmin()]))

    def require_matching_sds(self, name: str) -> None:
        """Refuse the pools of the output `name` if their means and SDs disagree."""
        if factor := self.sd_mismatch():
            raise BadInput(
                f"the pools' means of {name} vary {factor:.2g} times as much as {name}_sd implies. "
                f"If you rescaled one, rescale the other too. Or drop {name}_sd, and the variance "
                "is estimated between pools."
            )
