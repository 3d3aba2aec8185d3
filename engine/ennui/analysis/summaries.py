"""A result's summary: each outcome's mean and standard error in each condition.

The runs are read a block at a time, so a result of any size is summarised in little memory.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ennui.analysis.moments import Moments
from ennui.analysis.outcomes import Outcomes, of_dataset, read_outcomes
from ennui.arrays import Array
from ennui.declare.output import INTEGRATION_ERROR
from ennui.store.folder import Folder


def flag_notes(flags: Mapping[str, str], counts: Array) -> list[str]:
    """Write a sentence, with the model's advice, for each flag that some run ended with.

    `counts` has the number of runs of each status, beginning with the good ones.
    """
    notes = []
    for count, (flag, advice) in zip(counts[1:], flags.items(), strict=False):
        if count:
            ended = f"{count:,} of {counts.sum():,} runs ended {flag}"
            notes.append(f"{ended}, and their outputs are missing: {advice}.")
    return notes


@dataclass(frozen=True)
class Summary:
    """What the runs of each condition add up to."""

    outcomes: Outcomes
    status_counts: Array  # runs by (condition, status), where status 0 is a good run
    moments: dict[str, Moments]  # by outcome
    worst_error: Array | None  # the largest integration error by condition, if there is one

    def notes(self) -> list[str]:
        """Say how many runs were flagged, if any were, and what to do about it."""
        return flag_notes(self.outcomes.flags, self.status_counts.sum(axis=0))

    def run_counts(self) -> dict[str, Array]:
        """Count each condition's finished runs, and the flagged ones among them."""
        return {
            "runs": self.status_counts.sum(axis=1),
            "flagged": self.status_counts[:, 1:].sum(axis=1),
        }

    def missing(self, name: str) -> Array:
        """Count each condition's good runs that have no value of this outcome."""
        lacking = self.status_counts[:, 0] - self.moments[name].count
        return np.asarray(lacking.clip(min=0), np.int64)

    def table(self) -> dict[str, Array]:
        """Give the summary as named columns, with a row for each condition."""
        columns = self.outcomes.conditions | self.run_counts()
        for name, moments in self.moments.items():
            columns[f"{name}_mean"] = moments.mean
            columns[f"{name}_sem"] = moments.sem
        if self.worst_error is not None:
            columns[f"{INTEGRATION_ERROR}_worst"] = self.worst_error
        for name in self.moments:
            missing = self.missing(name)
            if missing.any():
                columns[f"{name}_missing"] = missing
        return columns


def add_up(outcomes: Outcomes) -> Summary:
    """Read every run once, and add it to its condition's summary."""
    condition_count, seed_count = outcomes.shape
    status_count = 1 + len(outcomes.flags)
    status_counts = np.zeros((condition_count, status_count), np.int64)
    moments = {name: Moments(condition_count) for name in outcomes.names}
    worst_error = None
    if INTEGRATION_ERROR in outcomes.names:
        worst_error = np.full(condition_count, np.nan)

    for block in outcomes.blocks():
        conditions = block.numbers // seed_count
        if outcomes.is_pooled:
            np.add.at(status_counts, conditions, block.status)
        else:  # with a flat index, since `at` is fast only in one dimension
            np.add.at(status_counts.ravel(), conditions * status_count + block.status, 1)
        for name in outcomes.names:
            moments[name].add(conditions, block.outcomes[name])
        if worst_error is not None:
            np.fmax.at(worst_error, conditions, block.worst_error)
    return Summary(outcomes, status_counts, moments, worst_error)


def summarise(path: Path) -> Summary:
    """Summarise a result file, or the runs so far of a study that is unfinished."""
    found = add_up(read_outcomes(path))
    lacks_runs = found.status_counts.sum() < found.outcomes.run_count
    if lacks_runs and Folder(path).result.is_file():
        # The study finished meanwhile, and its parts were removed as they were being read.
        return add_up(read_outcomes(path))
    return found


def summarise_dataset(dataset: Any) -> Summary:
    """Summarise a study's dataset."""
    found = add_up(of_dataset(dataset))
    for name, moments in found.moments.items():
        moments.require_matching_sds(name)
    return found
