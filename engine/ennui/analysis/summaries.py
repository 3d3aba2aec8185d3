"""Outcomes by condition."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ennui.analysis.outcomes import Outcomes, of_dataset, read_outcomes
from ennui.arrays import Array
from ennui.declare.parameter import Columns
from ennui.store.folder import Folder

if TYPE_CHECKING:
    import pandas as pd

WORST = "integration_error"
"""An outcome of this name, in any model, is summarised by its largest value too."""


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


def flag_notes(flags: Mapping[str, str], counts: Array) -> list[str]:
    """`counts` has the number of runs of each status."""
    return [
        f"{count:,} of {counts.sum():,} runs ended {flag}, and their outputs are fill "
        f"values: {advice}."
        for count, (flag, advice) in zip(counts[1:], flags.items(), strict=False)
        if count
    ]


@dataclass(frozen=True)
class Summary:
    outcomes: Outcomes
    statuses: Array  # runs, by condition and status
    moments: dict[str, Moments]
    worst: Array | None

    def notes(self) -> list[str]:
        return flag_notes(self.outcomes.flags, self.statuses.sum(axis=0))

    def heading_columns(self) -> Columns:
        counts = {"runs": self.statuses.sum(axis=1), "flagged": self.statuses[:, 1:].sum(axis=1)}
        return self.outcomes.conditions | counts

    def missing(self, name: str) -> Array:
        """The good runs that have no value."""
        return np.asarray((self.statuses[:, 0] - self.moments[name].count).clip(min=0), np.int64)

    def table(self) -> Columns:
        columns = self.heading_columns()
        for name, moments in self.moments.items():
            columns |= {f"{name}_mean": moments.mean, f"{name}_sem": moments.sem}
        columns |= {} if self.worst is None else {f"{WORST}_worst": self.worst}
        return columns | {
            f"{name}_missing": n for name in self.moments if (n := self.missing(name)).any()
        }


def gather(outcomes: Outcomes) -> Summary:
    count, seeds = outcomes.shape
    statuses = np.zeros((count, len(outcomes.flags) + 1), np.int64)
    moments = {name: Moments(count) for name in outcomes.names}
    worst = np.full(count, np.nan) if WORST in moments else None
    for numbers, status, values in outcomes.blocks():
        conditions = numbers // seeds
        np.add.at(statuses.ravel(), conditions * statuses.shape[1] + status, 1)
        for name, gathered in moments.items():
            gathered.add(conditions, values[name])
        if worst is not None:
            np.fmax.at(worst, conditions, values[WORST])
    return Summary(outcomes, statuses, moments, worst)


def summarise(path: Path) -> Summary:
    found = gather(read_outcomes(path))
    ended = found.statuses.sum() < np.prod(found.outcomes.shape) and Folder(path).result.is_file()
    return gather(read_outcomes(path)) if ended else found  # its parts went while they were read


def summary(result: Any) -> "pd.DataFrame":
    """Summarise a result, as `ennui summary` does.

    Parameters
    ----------
    result
        A dataset, or the path of a result file, finished or not.

    Returns
    -------
    A row a condition: its values, its runs and flagged runs, and each outcome's mean and standard
    error over the good runs. An outcome that some of those lack has a column that counts them.

    Examples
    --------
    >>> table = ennui.summary(ennui.simulate("replay", seeds=10, grid={"tau": [0.04, 1]}))
    >>> table.runs.tolist()
    [10, 10]
    """
    import pandas as pd

    found = (
        summarise(Path(result)) if isinstance(result, str | Path) else gather(of_dataset(result))
    )
    return pd.DataFrame(found.table()).set_index("condition")
