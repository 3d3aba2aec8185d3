"""Means and standard errors by condition, gathered a block of runs at a time."""

import numpy as np

from ennui.arrays import Array


class Moments:
    """NaN counts as missing. Blocks combine as in Chan et al. (1979), which keeps the digits."""

    def __init__(self, conditions: int, shape: tuple[int, ...] = ()) -> None:
        self.count, self._mean, self._squares = np.zeros((3, conditions, *shape))

    def add(self, conditions: Array, values: Array) -> None:
        """`conditions` does not fall, and has an entry for each row of `values`."""
        firsts = np.flatnonzero(np.diff(conditions, prepend=-1))
        rows, present = conditions[firsts], ~np.isnan(values)
        count = np.add.reduceat(present, firsts, dtype=float)
        mean = np.add.reduceat(np.where(present, values, 0), firsts) / count.clip(min=1)
        spread = values - mean.repeat(np.diff(firsts, append=len(values)), axis=0)
        squares = np.add.reduceat(np.where(present, spread, 0) ** 2, firsts)
        shift, share = mean - self._mean[rows], count / (self.count[rows] + count).clip(min=1)
        self._squares[rows] += squares + shift**2 * self.count[rows] * share
        self._mean[rows] += shift * share
        self.count[rows] += count

    @property
    def mean(self) -> Array:
        return np.where(self.count > 0, self._mean, np.nan)

    @property
    def sem(self) -> Array:
        pairs = self.count * (self.count - 1)
        return np.asarray(np.sqrt(self._squares / np.where(pairs > 0, pairs, np.nan)))
