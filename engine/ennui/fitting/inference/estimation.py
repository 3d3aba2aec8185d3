"""Fitting one candidate to one participant: the maximum, the posterior and the evidence.

`fit_alone` does so under the ranges' own prior, and `draw_for_group` and `draw_finally` under one
that a hierarchy gives. Each is one task of a stage.
"""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ennui.arrays import Array
from ennui.declare.likelihood import Observed
from ennui.errors import RunFailed
from ennui.fitting.candidates import Candidate
from ennui.fitting.inference import mixture, search
from ennui.fitting.inference.moves import Picks, moved_apart
from ennui.fitting.inference.person import (
    LEAST_SHARE,
    Person,
    sample_carefully,
    sd_in_cube,
    search_and_sample,
)
from ennui.fitting.inference.pools import Prior, quasi_random_pool, resampled_pool
from ennui.fitting.inference.sampling import Sample
from ennui.fitting.reading import count_fitted
from ennui.fitting.results.variables import FINE, ON_BOUND, UNDETERMINED

Settings = Mapping[str, Any]
Found = dict[str, Any]
"""Some of what a fit's result holds of one candidate and participant, by name."""

_PRIOR_SD = 12**-0.5  # along the unit cube
_UNMOVED_SD = 0.9  # a posterior with this share of the prior's has learned next to nothing
_TOUCHING = 0.01  # an estimate is on a bound if it is within so many posterior SDs of it
_FINAL_STREAM = 1000  # of a person's random numbers. Those of the rounds have the rounds' numbers


class Case(NamedTuple):
    """One participant, as one candidate is fitted to them."""

    observed: Observed
    prior: Prior | None = None  # in a round of a hierarchical fit
    draws: int = 0  # of their coefficients, that a hierarchy wants from this stage
    start: Array | None = None  # some draws of their coefficients from the round before
    is_near: bool = False  # those draws are from nearly the posterior that is wanted
    picks: Picks | None = None  # from the last round's draws
    found: Found | None = None  # after the last round


def split_for_holdout(observed: Observed, share: float) -> tuple[Observed, Observed]:
    """Split a person's scored trials into those to fit, and the last `share` of them.

    Both keep every trial, since the agent learns from all. They differ in which are scored.
    """
    scored = np.flatnonzero(observed.data["scored"])
    cut = count_fitted(len(scored), share)
    fitted = observed.data.copy()
    fitted["scored"][scored[cut:]] = False
    held_out = observed.data.copy()
    held_out["scored"][scored[:cut]] = False
    return observed._replace(data=fitted), observed._replace(data=held_out)


def seed_of(observed: Observed) -> int:
    """Make a seed of a person's own trials, so that it does not depend on who else is fitted."""
    scored = observed.data[observed.data["scored"]]
    digest = hashlib.blake2b(digest_size=6)
    for name in scored.dtype.names or ():
        digest.update(scored[name].tobytes())
    return int.from_bytes(digest.digest())


def _generator(person: Person, settings: Settings, *more: int) -> np.random.Generator:
    return np.random.default_rng([settings["root_seed"], seed_of(person.observed), *more])


def _precision(effective: float, draws: int) -> Found:
    return {"effective_draws": effective, "poorly_sampled": effective < int(LEAST_SHARE * draws)}


def summarise(names: list[str], values: Array, weights: Array | None = None) -> Found:
    """Give each parameter's posterior SD and central 95% interval, from a column of draws each."""
    mean = np.average(values, axis=0, weights=weights)
    sd = np.sqrt(np.average((values - mean) ** 2, axis=0, weights=weights))
    low, high = np.quantile(values, [0.025, 0.975], 0, weights=weights, method="inverted_cdf")
    found: Found = {}
    for k, name in enumerate(names):
        found |= {f"{name}_se": sd[k], f"{name}_low": low[k], f"{name}_high": high[k]}
    return found


def _criteria(height: float, free_count: int, fitted: Observed) -> Found:
    trials = fitted.data["scored"].sum()
    return {
        "log_likelihood": height,
        "aic": 2 * free_count - 2 * height,
        "bic": free_count * np.log(trials) - 2 * height,
        "trials": trials,
    }


def _score_fixed_values(candidate: Candidate, case: Case, settings: Settings, stop: Array) -> Found:
    """Score a candidate with no free parameter. Its evidence is its likelihood."""
    fitted, held_out = split_for_holdout(case.observed, settings["holdout"])
    [height] = Person(candidate, fitted, stop).in_cube(np.zeros((1, 0)))
    if height == -np.inf:
        raise RunFailed("at these values a trial is impossible, or a cap is hit")
    [held_out_height] = Person(candidate, held_out, stop).in_cube(np.zeros((1, 0)))
    return _criteria(height, 0, fitted) | {
        "log_evidence": height,
        "log_evidence_se": 0.0,
        "starts_agreeing": 1,
        "heldout_log_likelihood": held_out_height,
        "heldout_trials": held_out.data["scored"].sum(),
    }


def _flags(best: search.Optimum, posterior: Sample) -> Array:
    sd = sd_in_cube(posterior)
    is_on_bound = np.minimum(best.point, 1 - best.point) <= _TOUCHING * sd
    return np.select([sd > _UNMOVED_SD * _PRIOR_SD, is_on_bound], [UNDETERMINED, ON_BOUND], FINE)


def fit_alone(candidate: Candidate, case: Case, settings: Settings, stop: Array) -> Found:
    """Find a person's maximum likelihood, and their posterior under the ranges' prior."""
    names = candidate.free.names
    box = candidate.free.box
    if not names:
        return _score_fixed_values(candidate, case, settings, stop)
    fitted, held_out = split_for_holdout(case.observed, settings["holdout"])
    person = Person(candidate, fitted, stop)
    rng = _generator(person, settings)
    draws = settings["draws"]
    best, posterior = search_and_sample(person, len(names), rng, settings)

    found = _criteria(best.height, len(names), fitted) | _precision(posterior.effective, draws)
    found |= summarise(names, box.values(special.ndtr(posterior.points)), posterior.weights)
    found |= {
        "log_evidence": posterior.log_evidence,
        "log_evidence_se": posterior.log_evidence_se,
        "evaluations": posterior.evaluations,
        "starts_agreeing": best.agreeing,
        "starts_disagree": best.agreeing == 1,
        "capped": person.impossible_count,
    }
    flags = _flags(best, posterior)
    drawn = box.values(special.ndtr(posterior.resampled(rng, draws)))
    for k, (name, value) in enumerate(zip(names, box.values(best.point), strict=True)):
        found |= {name: value, f"{name}_flag": flags[k], f"{name}_draws": drawn[:, k]}

    if case.draws:
        places = special.ndtr(posterior.resampled(rng, case.draws))
        found["coefficients"] = candidate.free.linked(box.values(places))
    elif settings["holdout"]:
        # The later trials' chance, given the earlier, is the ratio of the two evidences.
        start = mixture.fitted_to(posterior.points, posterior.weights, 1, rng)
        whole = Person(candidate, case.observed, stop)
        of_all = sample_carefully(whole, whole.at_points, start, rng, draws)
        found["heldout_log_likelihood"] = of_all.log_evidence - posterior.log_evidence
        found["poorly_sampled"] |= _precision(of_all.effective, draws)["poorly_sampled"]
    found["heldout_trials"] = held_out.data["scored"].sum()
    return found


def draw_for_group(candidate: Candidate, case: Case, settings: Settings, stop: Array) -> Found:
    """Draw a person's coefficients under the prior of a round, and find their evidence under it."""
    prior = case.prior
    assert prior and case.start is not None
    person = Person(candidate, case.observed, stop, with_effects=True)
    rng = _generator(person, settings, prior.round)
    given = person, prior, case.start, case.draws, rng
    pool = quasi_random_pool(*given) if person.is_smooth and case.is_near else None
    pool = pool or resampled_pool(*given)
    return pool._asdict() | _precision(float(pool.effective_draws), case.draws)


def draw_finally(candidate: Candidate, case: Case, settings: Settings, stop: Array) -> Found:
    """Turn a person's picks from their last pool into independent draws of their coefficients."""
    assert case.picks
    person = Person(candidate, case.observed, stop, with_effects=True)
    rng = _generator(person, settings, _FINAL_STREAM)
    return {"coefficients": moved_apart(person, case.picks, rng)}
