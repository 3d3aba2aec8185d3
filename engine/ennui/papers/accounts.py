"""The three accounts of fatigue, and how each expresses the same manipulations.

Li et al. (2024) ask for this comparison. Each account's study has a condition for each
manipulation, and ends in a phase named "test", in which the agent works and is measured. The study
also varies that phase's length, the *window*.

A theory can be mapped onto such an experiment in several reasonable ways. A *mapping* is one level
of each of the factors that the model has: work, controller, window and, for fatigue, measure.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import xarray as xr

from ennui.papers.results import in_last_phase, parameter_value, where

FATIGUE = "fatigue"
PERFORMANCE = "performance"
OUTCOMES = FATIGUE, PERFORMANCE

WORK = "work"
IMPOSED = "imposed"
FREE = "free"
WINDOWS = "short", "long"

Levels = Mapping[str, str]
"""A mapping, or a part of one: a level of each factor, such as {"work": "free"}."""


class Manipulation(NamedTuple):
    """Something done to the agent, with the labels of the two conditions that are compared."""

    name: str
    label: str
    baseline: str


MANIPULATIONS = [
    Manipulation("Time on task", label="longer", baseline="straight"),
    Manipulation("A break", label="break", baseline="straight"),
    Manipulation("Filling the break", label="filled", baseline="break"),
    Manipulation("An incentive raised midway", label="incentive", baseline="straight"),
    Manipulation("A harder task", label="straight", baseline="easier"),
    Manipulation("A similar task, and back", label="similar", baseline="longer"),
    Manipulation("A different task, and back", label="different", baseline="longer"),
]


class Totals(NamedTuple):
    """What each run did in the test."""

    fatigue: xr.DataArray  # cumulated
    length: xr.DataArray  # in the model's decisions, steps or trials
    performance: xr.DataArray | None  # None if the model does not predict it


@dataclass(frozen=True, kw_only=True)
class Account:
    """A theory of fatigue, and how its model expresses the manipulations and the outcomes."""

    name: str
    experiments: Mapping[str, Levels]
    """The factors that take a run of their own: their levels, by the experiment's name."""
    rests_on: Sequence[str]
    """The parameters on which its mappings and manipulations rest, so that `--set` is refused."""
    window: str
    """The key that sets the test's length."""
    totals: Callable[[xr.Dataset], Totals]
    meanings: Mapping[str, str]
    """What each of OUTCOMES is, in words."""
    expressions: Mapping[str, str]
    """What each manipulation is, in words, by its name. One that it cannot express is absent."""
    baselines: Mapping[str, str] = field(default_factory=dict)
    """The label of a baseline that is not the usual one, by the manipulation's name."""

    def measured(
        self, results: Mapping[str, xr.Dataset]
    ) -> Iterator[tuple[str, Levels, xr.Dataset]]:
        """Yield each outcome under each mapping, as the variable "measured" of a result."""
        for experiment, of_experiment in self.experiments.items():
            lengths = np.unique(results[experiment][self.window])
            for window, window_length in zip(WINDOWS, lengths, strict=True):
                result = where(results[experiment], **{self.window: window_length})
                runs = result[["status"]]
                levels = {**of_experiment, "window": window}
                fatigue, length, performance = self.totals(result)
                yield FATIGUE, levels | {"measure": "rate"}, runs.assign(measured=fatigue / length)
                yield FATIGUE, levels | {"measure": "cumulated"}, runs.assign(measured=fatigue)
                if performance is not None:
                    yield PERFORMANCE, levels, runs.assign(measured=performance)


def _sum_in_test(course: xr.DataArray, length: xr.DataArray) -> xr.DataArray:
    """Add up a time course over the test, which has this length.

    Conditions end at different times, so the test is counted back from each run's last number.
    """
    time = str(course.dims[-1])
    present = course.notnull()
    still_to_come = present.sum(time) - present.cumsum(time)
    return course.where(still_to_come < length).sum(time, min_count=1)


def _totals_of_replay(result: xr.Dataset) -> Totals:
    steps = in_last_phase(result, "total_steps")
    replays = in_last_phase(result, "total_replays")
    time = steps + parameter_value(result, "tau") * replays
    return Totals(
        fatigue=in_last_phase(result, "total_fatigue"),
        length=steps + replays,
        # Not reward, which an incentive would multiply even if the agent did nothing new.
        performance=result["test.episodes"] / time,
    )


def _totals_of_forgetting(result: xr.Dataset) -> Totals:
    steps = result["test.steps"]
    return Totals(
        fatigue=in_last_phase(result, "fatigue"),
        length=steps,
        performance=-_sum_in_test(result["loss"], steps),
    )


def _totals_of_resource(result: xr.Dataset) -> Totals:
    trials = result["test.trials"]
    is_free = parameter_value(result, "duty") == "free"
    return Totals(
        fatigue=_sum_in_test(result["fatigue"], trials),
        length=trials,
        # The model says whether the agent works, and not how well.
        performance=in_last_phase(result, "work") if is_free else None,
    )


ACCOUNTS = [
    Account(
        name="replay",
        experiments={"accounts_replay": {WORK: IMPOSED}, "accounts_replay_free": {WORK: FREE}},
        rests_on=["rest"],
        window="test.episodes",
        totals=_totals_of_replay,
        meanings={FATIGUE: "EVB_C", PERFORMANCE: "goals reached per unit of time"},
        expressions={
            "Time on task": "Three more episodes",
            "A break": "20 steps free for replay",
            "Filling the break": "Nine replays in ten fail",
            "An incentive raised midway": "The reward, times 4",
            "A harder task": "The hard maze, against the easy one",
            "A similar task, and back": "Three episodes with a detour, against three without",
            "A different task, and back": "Three episodes in the mirrored maze, against staying",
        },
    ),
    Account(
        name="forgetting",
        # The network has no way to stop working.
        experiments={
            "accounts_forgetting": {WORK: IMPOSED, "controller": "Adam"},
            "accounts_forgetting_ascent": {WORK: IMPOSED, "controller": "plain ascent"},
        },
        rests_on=["optimizer", "tasks"],
        window="test.steps",
        totals=_totals_of_forgetting,
        meanings={FATIGUE: "loss on the other task", PERFORMANCE: "minus the loss on its own"},
        expressions={
            "Time on task": "100 more steps",
            "A break": "50 steps of rehearsing the past task",
            "Filling the break": "No rehearsal: weight decay alone",
            "An incentive raised midway": "The reward ratio, times 4. G foresees it",
            "A harder task": "Teachers of SD 0.65, against 0.5",
            "A similar task, and back": (
                "100 steps performing the other task, at similarity 0.8, against staying"
            ),
            "A different task, and back": (
                "100 steps performing the other task, at similarity 0, against staying"
            ),
        },
        # Similarity holds for the whole run, so the baseline must have it too.
        baselines={"A similar task, and back": "longer, similar"},
    ),
    Account(
        name="resource",
        experiments={
            "accounts_resource_imposed": {WORK: IMPOSED},
            "accounts_resource": {WORK: FREE},
        },
        rests_on=["duty"],
        window="test.trials",
        totals=_totals_of_resource,
        meanings={FATIGUE: "the drained resource", PERFORMANCE: "offers worked for"},
        # One resource serves every task, so it predicts nothing about a switch of tasks.
        expressions={
            "Time on task": "30 more offers",
            "A break": "15 trials of imposed rest",
            "Filling the break": "Imposed work, at a quarter of the effort",
            "An incentive raised midway": "The credits, times 4",
            "A harder task": "The full effort, against half",
        },
    ),
]
EXPERIMENTS = {name: account for account in ACCOUNTS for name in account.experiments}
"""Each experiment's account, by the experiment's name."""
