"""The check of a fit: a person's behaviour beside the model's own at their estimates."""

import hashlib

import numpy as np

from ennui.arrays import Array
from ennui.declare.likelihood import Observed
from ennui.declare.model import Model
from ennui.fitting.likelihood import ParameterSets, can_simulate, likelihood_of

STRETCHES = 10
"""A block is cut into so many, and each measure is averaged within them."""
SIMULATIONS = 10


def _ratio(sums: Array, counts: Array) -> Array:
    """Divide sums by counts, with NaN where nothing was counted."""
    return np.asarray(sums / np.where(counts, counts, np.nan))


def _progress(trials: Array) -> Array:
    """Find how far through its block each trial is, from 0 to below 1."""
    if "trials_left" not in (trials.dtype.names or ()):
        return np.arange(len(trials)) / len(trials)
    firsts = trials[trials["begins"]]
    block_lengths = firsts["skipped"] + 1 + firsts["trials_left"]
    length = block_lengths[trials["begins"].cumsum() - 1]
    return np.asarray((length - 1 - trials["trials_left"]) / length)


def behaviour_of(model: Model, observed: Observed) -> dict[str, Array]:
    """Average each of the model's measures of behaviour within each stretch of a block.

    A model that has none is measured by how often the first option is chosen.
    """
    trials = observed.data
    if measure := likelihood_of(model).behaviour:
        by_trial = measure(observed)
    else:
        by_trial = {"first_option": np.where(trials["scored"], trials["choice"] == 0, np.nan)}
    stretch = (STRETCHES * _progress(trials)).astype(int)
    means = {}
    for name, values in by_trial.items():
        is_known = ~np.isnan(values)
        sums = np.bincount(stretch[is_known], values[is_known], STRETCHES)
        means[name] = _ratio(sums, np.bincount(stretch[is_known], minlength=STRETCHES))
    return means


def _seed_of(observed: Observed) -> int:
    """Make a seed of a person's own responses, so that it does not depend on who else is fitted."""
    scored = observed.data[observed.data["scored"]]
    digest = hashlib.blake2b(digest_size=6)
    for name in scored.dtype.names or ():
        if scored[name].dtype.kind == "i":
            digest.update(scored[name].tobytes())
    return int.from_bytes(digest.digest())


def check_behaviour(sets: ParameterSets, observed: Observed) -> dict[str, Array]:
    """Measure a person's behaviour, and the mean of simulations on their trials at these values."""
    model = sets.model
    simulated = []
    if can_simulate(model):
        first_seed = SIMULATIONS * _seed_of(observed)
        for seed in range(first_seed, first_seed + SIMULATIONS):
            simulated.append(behaviour_of(model, sets.simulated(observed, seed)))
    found = {}
    for name, means in behaviour_of(model, observed).items():
        by_simulation = np.array([each[name] for each in simulated]).reshape(-1, STRETCHES)
        counts = np.count_nonzero(~np.isnan(by_simulation), axis=0)
        found[f"observed_{name}"] = means
        found[f"simulated_{name}"] = _ratio(np.nansum(by_simulation, axis=0), counts)
    return found
