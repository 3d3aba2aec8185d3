"""The ranges of the free parameters, as a map from the unit cube."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ennui.arrays import Array
from ennui.study.sections import Range


class Box:
    """The ranges of the free parameters. Each is one side of the unit cube, on its own scale."""

    def __init__(self, ranges: Mapping[str, Range]) -> None:
        self.names = list(ranges)
        self._is_log = np.array([span.log for span in ranges.values()], bool)
        pairs = [[span.start, span.end] for span in ranges.values()]
        self.ends = np.array(pairs, float).reshape(-1, 2).T  # the lower ones, and the upper ones
        scaled_ends = np.log(self.ends, where=self._is_log, out=self.ends.copy())
        self._scaled_start = scaled_ends[0]
        self._scaled_width = scaled_ends[1] - scaled_ends[0]

    def values(self, points: Array) -> Array:
        """Give the parameters' values at one point, (k,), or at several, (n, k)."""
        values = self._scaled_start + self._scaled_width * points
        np.exp(values, where=self._is_log, out=values)
        # Rounding must not take a value past its range.
        return np.asarray(np.minimum(np.maximum(values, self.ends[0]), self.ends[1]))

    def points(self, values: Array) -> Array:
        """Give the points at which the parameters have these values, or are nearest to them."""
        inside = values.clip(*self.ends)
        scaled = np.log(inside, where=self._is_log, out=inside)
        return np.asarray(((scaled - self._scaled_start) / self._scaled_width).clip(0, 1))

    def log_density(self, values: Array) -> Array:
        """Give the log density of the ranges' prior at rows of values, up to a constant."""
        return np.asarray(-np.log(values[..., self._is_log]).sum(axis=-1))


def stored_ranges(candidate: Mapping[str, Any]) -> dict[str, Range]:
    """Read the ranges from a result's description of a candidate."""
    return {
        name: Range(span["from"], span["to"], log=span["scale"] == "log")
        for name, span in candidate["free"].items()
    }
