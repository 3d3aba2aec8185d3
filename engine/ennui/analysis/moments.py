"""The mean, variance and standard error of each condition's runs, a block of rows at a time."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ennui.arrays import Array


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
    """Give the count, the mean and the summed squares of each stretch of rows."""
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
    squares = _sum_products(starts, *weights, deviations, deviations)
    if rows.sds is not None:
        (counts,) = weights
        squares += _sum_products(starts, np.where(counts > 1, (counts - 1) * rows.sds**2, 0))
    return count, mean, squares


class Moments:
    """The count, mean and variance of an output in each condition, over the runs so far.

    Blocks combine as in Chan et al. (1979), which keeps the digits that a plain sum of squares
    would lose. `shape` is that of one run's value. Pools give the same figures as their runs. If
    their SDs are not known, the variance is estimated from how their means differ.
    """

    def __init__(self, conditions: int, shape: tuple[int, ...] = ()) -> None:
        self.count = np.zeros((conditions, *shape))
        self._mean = np.zeros_like(self.count)
        self._squares = np.zeros_like(self.count)  # of the deviations from the mean, summed
        self._pools_without_sd: Array | None = None

    def add(self, conditions: Array, rows: Rows) -> None:
        """Take in a block of rows. `conditions` has each row's condition, and must be sorted."""
        starts = np.flatnonzero(np.diff(conditions, prepend=-1))
        count, mean, squares = _moments_of_block(starts, rows)

        here = conditions[starts]
        shift = mean - self._mean[here]
        weight = count / (self.count[here] + count).clip(min=1)
        self._squares[here] += squares + shift**2 * self.count[here] * weight
        self._mean[here] += shift * weight
        self.count[here] += count

        if rows.counts is not None and rows.sds is None:
            if self._pools_without_sd is None:
                self._pools_without_sd = np.zeros_like(self.count)
            self._pools_without_sd[here] += _sum_products(starts, 1.0 - np.isnan(rows.values))

    @property
    def mean(self) -> Array:
        """The mean, or NaN where there is no value."""
        return np.where(self.count > 0, self._mean, np.nan)

    @property
    def freedom(self) -> Array:
        """The degrees of freedom of the variance, or NaN where it has none."""
        known = self.count if self._pools_without_sd is None else self._pools_without_sd
        return np.where(known > 1, known - 1, np.nan)

    @property
    def variance(self) -> Array:
        """The variance of single runs."""
        return np.asarray(self._squares / self.freedom)

    @property
    def sem(self) -> Array:
        """The standard error of the mean."""
        return np.asarray(np.sqrt(self.variance / self.count))
