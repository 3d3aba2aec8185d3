"""The check of a fit: a person's behaviour beside the model's own at their estimates.

Each choice is *predicted* from the person's own history, which needs no knowledge of the task.
Where the task is known, the model is also *simulated* freely, on a history of its own making.
"""

from collections.abc import Mapping

import numpy as np

from ennui.arrays import Array
from ennui.declare.likelihood import Likelihood, Observed
from ennui.fitting.likelihood import ParameterSets

STRETCHES = 10
"""A block is cut into so many, and each measure is averaged within them."""
SIMULATIONS = 10

_FIRST_OPTION = "first_option"


def _measures(likelihood: Likelihood, observed: Observed) -> Mapping[str, Array]:
    """Give each measure by trial; or by trial and option, as it would be if that were chosen."""
    if likelihood.behaviour:
        return likelihood.behaviour(observed)
    if likelihood.response:
        return {likelihood.response.name: observed.data[likelihood.response.name]}
    is_first = np.arange(observed.option_count) == 0
    return {_FIRST_OPTION: np.tile(is_first.astype(float), (len(observed.data), 1))}


def meanings_of(likelihood: Likelihood, observed: Observed) -> dict[str, str]:
    """Say what each of a model's measures of behaviour means."""
    known = {_FIRST_OPTION: "Share of choices of the first option", **likelihood.measures}
    if likelihood.response and likelihood.response.description:
        known[likelihood.response.name] = likelihood.response.description
    return {name: known.get(name, name) for name in _measures(likelihood, observed)}


def _options_taken(trials: Array) -> Array:
    """Give the option of each trial. In a path, that is the action."""
    return np.asarray(trials["choice" if "choice" in (trials.dtype.names or ()) else "action"])


def _as_taken(measure: Array, trials: Array) -> Array:
    """Give a measure on each trial. It is NaN where it is not scored, or not known of an option."""
    if measure.ndim == 1:
        return np.where(trials["scored"], measure, np.nan)
    counts = trials["scored"] & ~np.isnan(measure).any(axis=1)
    return np.where(counts, measure[np.arange(len(trials)), _options_taken(trials)], np.nan)


def _stretches(trials: Array) -> Array:
    """Find the stretch of its block in which each trial lies."""
    if "trials_left" not in (trials.dtype.names or ()):
        return STRETCHES * np.arange(len(trials)) // len(trials)
    firsts = trials[trials["begins"]]
    block_lengths = firsts["skipped"] + 1 + firsts["trials_left"]
    length = block_lengths[trials["begins"].cumsum() - 1].astype(np.int64)
    return np.asarray(STRETCHES * (length - 1 - trials["trials_left"]) // length)


def _totals(values: Array, stretches: Array) -> Array:
    """Give two rows by stretch: the sum of the values that are known, and their number."""
    is_known = ~np.isnan(values)
    sums = np.bincount(stretches[is_known], values[is_known], STRETCHES)
    return np.array([sums, np.bincount(stretches[is_known], minlength=STRETCHES)])


def _ratio(sums: Array, counts: Array) -> Array:
    """Divide sums by counts, with NaN where nothing was counted."""
    return np.asarray(sums / np.where(counts, counts, np.nan))


def _chance_of_first_option(sets: ParameterSets, observed: Observed) -> Array:
    """Find it on each scored trial, by scoring the history up to there with that choice put in."""
    chances = np.zeros(len(observed.data))
    for index in np.flatnonzero(observed.data["scored"]).tolist():
        history = observed.data[: index + 1].copy()
        history["choice"][index] = 0
        arrays, _ = sets.call(observed._replace(data=history))
        chances[index] = np.exp(arrays["log_likelihood"][0, index])
    return chances


def _chances(sets: ParameterSets, observed: Observed, values: Mapping[str, Array]) -> Array | None:
    """Give the chance of each option on each trial, as far as the model's measures need it."""
    if "p_choice" in values and values["p_choice"].ndim == 2:
        return values["p_choice"]
    if sets.likelihood.response or sets.likelihood.read:
        return None
    options = observed.option_count
    if options == 2:
        of_chosen = np.exp(values["log_likelihood"])
        first = np.where(observed.data["choice"] == 0, of_chosen, 1 - of_chosen)
    elif not sets.likelihood.behaviour:  # so the other options need not be told apart
        first = _chance_of_first_option(sets, observed)
    else:
        return None
    return np.where(np.arange(options) == 0, first[:, None], (1 - first[:, None]) / (options - 1))


def _expectation(
    measure: Array, chances: Array | None, prediction: Array | None
) -> tuple[Array, Array]:
    """Give a measure's mean and variance on each trial. They are NaN if the model gives none."""
    if measure.ndim == 2 and chances is not None:
        mean = (chances * measure).sum(axis=1)
        return mean, (chances * (measure - mean[:, None]) ** 2).sum(axis=1)
    if prediction is not None:
        return prediction, np.full(len(measure), np.nanmean((measure - prediction) ** 2))
    unknown = np.full(len(measure), np.nan)
    return unknown, unknown


def _simulate(sets: ParameterSets, observed: Observed, seed: int) -> dict[str, Array]:
    """Average each measure over several free simulations on a person's trials.

    They are measured as one, end to end, which is quicker. Each begins a block.
    """
    seeds = range(SIMULATIONS * seed, SIMULATIONS * (seed + 1))
    simulations = [sets.simulated(observed, each).data for each in seeds]
    by_option = {name: np.tile(each, (SIMULATIONS, 1)) for name, each in observed.by_option.items()}
    joined = observed._replace(data=np.concatenate(simulations), by_option=by_option)
    stretches = np.concatenate([_stretches(trials) for trials in simulations])
    return {
        name: _ratio(*_totals(_as_taken(measure, joined.data), stretches))
        for name, measure in _measures(sets.likelihood, joined).items()
    }


def check_behaviour(
    sets: ParameterSets, observed: Observed, values: Mapping[str, Array], seed: int | None
) -> dict[str, Array]:
    """Measure a person's behaviour, and what the model makes of it at the values in `sets`.

    `values` are the model's on each of their trials. With a `seed`, it is also simulated freely.
    """
    trials = observed.data
    stretches = _stretches(trials)
    chances = _chances(sets, observed, values)
    response = sets.likelihood.response
    simulated = {} if seed is None else _simulate(sets, observed, seed)
    found = {}
    for name, measure in _measures(sets.likelihood, observed).items():
        taken = _as_taken(measure, trials)
        prediction = values.get("prediction") if response and name == response.name else None
        mean, variance = np.where(
            np.isnan(taken), np.nan, _expectation(measure, chances, prediction)
        )
        sums, counts = _totals(taken, stretches)
        variances, predicted_counts = _totals(variance, stretches)
        found[f"observed_{name}"] = _ratio(sums, counts)
        found[f"counted_{name}"] = counts
        found[f"predicted_{name}"] = _ratio(*_totals(mean, stretches))
        found[f"predicted_{name}_sd"] = _ratio(np.sqrt(variances.clip(min=0)), predicted_counts)
        found[f"simulated_{name}"] = simulated.get(name, found[f"predicted_{name}"])
    return found
