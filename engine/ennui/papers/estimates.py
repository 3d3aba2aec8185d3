"""The statistics that several claims share. `means` has a row for each condition."""

from typing import Any

import numpy as np

from ennui.arrays import Array


def relative(value: Any, base: Any) -> Any:
    """Divide the difference of two numbers, or arrays, by their mean size.

    The answer lies between -2 and 2, and is 0 where both are 0.
    """
    size = (abs(value) + abs(base)) / 2
    return (value - base) / np.where(size > 0, size, 1.0)


def lead_of_first(means: Array) -> float:
    """Find the relative lead of the first condition over the last."""
    return float(relative(means[0], means[-1]))


def lead_of_last(means: Array) -> float:
    """Find the relative lead of the last condition over the first."""
    return float(relative(means[-1], means[0]))


def least_lead(means: Array) -> float:
    """Pair the first half of the conditions with the second, and find the least relative lead."""
    leaders, rivals = means.reshape(2, -1)
    return float(relative(leaders, rivals).min())
