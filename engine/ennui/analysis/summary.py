"""Outcomes by condition, or by run, of a finished result or of one that is still being written."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ennui.analysis.moments import Moments
from ennui.models.declaration import Array
from ennui.store.folder import Folder
from ennui.store.layout import read_study
from ennui.store.reading import unique_runs
from ennui.study.definition import STATUS, Study
from ennui.study.identity import Identity

Columns = dict[str, Array]
WORST = "integration_error"
"""An outcome of this name, in any model, is summarised by its largest value too."""


def flag_notes(study: Study, counts: Array) -> list[str]:
    """`counts` has the number of runs of each status."""
    return [
        f"{count:,} of {counts.sum():,} runs ended {flag}, and their outputs are fill "
        f"values: {advice}."
        for count, (flag, advice) in zip(counts[1:], study.flags.items(), strict=False)
        if count
    ]


class Outcomes:
    """The runs of a result, as far as they are on disk."""

    def __init__(self, path: Path) -> None:
        folder = Folder(path)
        manifest = folder.manifest()
        self.study = manifest.study if manifest else read_study(path)
        self._identity, self._parts = Identity(self.study), list[Path]()
        self._result: Path | None = folder.result
        if manifest:
            self._result = folder.earlier_result(self._identity, manifest.overwrite)
            self._parts = folder.parts(self._identity)

    def blocks(self) -> Iterator[tuple[Array, Array, Columns]]:
        """Runs' numbers, their status, and their outcomes with NaN for a fill value."""
        outcomes, seen = self.study.outcomes, np.zeros(self.study.run_count, bool)
        names = [STATUS.name, *(output.name for output in outcomes)]
        for _, numbers, block in unique_runs(
            self._identity, self._result, self._parts, names, seen
        ):
            stored = block.arrays
            values = {
                o.name: np.where(stored[o.name] == o.fill, np.nan, stored[o.name]) for o in outcomes
            }
            yield numbers, stored[STATUS.name], values

    def run_tables(self) -> Iterator[Columns]:
        meanings = np.array(["good", *self.study.flags], object)
        for numbers, status, values in self.blocks():
            condition, seed = np.divmod(numbers, len(self.study.seeds))
            yield {
                "condition": condition,
                **{name: column[condition] for name, column in self.study.coordinates.items()},
                "seed": self.study.seeds[seed],
                "status": meanings[status],
                **values,
            }


@dataclass(frozen=True)
class Summary:
    study: Study
    statuses: Array  # runs, by condition and status
    moments: dict[str, Moments]
    worst: Array | None

    def notes(self) -> list[str]:
        return flag_notes(self.study, self.statuses.sum(axis=0))

    def heading_columns(self) -> Columns:
        columns: dict[str, Any] = {
            "condition": np.arange(len(self.statuses)),
            **self.study.coordinates,
        }
        return columns | {
            "runs": self.statuses.sum(axis=1),
            "flagged": self.statuses[:, 1:].sum(axis=1),
        }

    def table(self) -> Columns:
        columns = self.heading_columns()
        for name, moments in self.moments.items():
            columns |= {f"{name}_mean": moments.mean, f"{name}_sem": moments.sem}
        return columns | ({} if self.worst is None else {f"{WORST}_worst": self.worst})


def summarise(path: Path) -> Summary:
    outcomes = Outcomes(path)
    study, count = outcomes.study, outcomes.study.condition_count
    statuses = np.zeros((count, len(study.flags) + 1), np.int64)
    moments = {output.name: Moments(count) for output in study.outcomes}
    worst = np.full(count, np.nan) if WORST in moments else None
    for numbers, status, values in outcomes.blocks():
        conditions = numbers // len(study.seeds)
        np.add.at(statuses.ravel(), conditions * statuses.shape[1] + status, 1)
        for name, gathered in moments.items():
            gathered.add(conditions, values[name])
        if worst is not None:
            np.fmax.at(worst, conditions, values[WORST])
    if statuses.sum() < study.run_count and not Folder(path).manifest():
        return summarise(path)  # the study ended meanwhile, and its parts are gone
    return Summary(study, statuses, moments, worst)
