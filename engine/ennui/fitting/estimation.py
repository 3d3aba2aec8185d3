"""Fitting one candidate to one participant: the estimates, their errors, and the evidence."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ennui.analysis.answers import FINE, UNDETERMINED
from ennui.arrays import Array
from ennui.declare.likelihood import Observed
from ennui.declare.output import STATUS, Output
from ennui.errors import RunFailed
from ennui.fitting import hierarchy, laplace, search
from ennui.fitting.behaviour import check_behaviour
from ennui.fitting.hierarchy import Prior
from ennui.fitting.likelihood import LogLikelihood, ParameterSets, likelihood_of
from ennui.fitting.reading import Candidate, count_fitted

STRETCH = "stretch"
_FLAG = "0 if all is well, 1 on a bound, 2 if the data do not determine it"
_CRITERIA = {
    "log_likelihood": "Of the fitted trials, at the estimates",
    "aic": "2 k - 2 log_likelihood",
    "bic": "k log(trials) - 2 log_likelihood",
    "log_evidence": "By Laplace's approximation, under the prior",
    "heldout_log_likelihood": "Of the trials that were held out",
}
_COUNTS = {
    "trials": "Scored trials that were fitted",
    "heldout_trials": "Scored trials that were held out",
    "starts_agreeing": "Searches that ended at the best optimum",
    "starts_disagree": "1 if only one of several did",
    "capped": "Sets of values that hit a cap, or were otherwise impossible",
}
_CLEARLY_HIGHER = 0.01
_UNMOVED_VARIANCE = 0.9  # a posterior with this share of the prior's has learned next to nothing


class Case(NamedTuple):
    """One participant, as one candidate is fitted to them."""

    observed: Observed
    prior: Prior | None = None  # the group's, in a hierarchical fit
    start: Array | None = None  # their logits from the last round of EM


class _Stopped(Exception):
    """The search was told to give up."""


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


class _Objective:
    """The log-likelihood of a person's fitted trials, at points of the candidate's unit cube."""

    def __init__(self, candidate: Candidate, fitted: Observed, stop: Array) -> None:
        self.impossible_count = 0
        self._box = candidate.box
        self._function = LogLikelihood(candidate.study, candidate.box.names, [fitted], stop)
        self._stop = stop

    def __call__(self, points: Array) -> Array:
        heights: Array = self._function(self._box.values(points))
        self.impossible_count += int(np.isneginf(heights).sum())
        if self._stop[0]:
            raise _Stopped
        return heights


def _search_from_start(
    objective: search.Objective, candidate: Candidate, start: Array
) -> search.Optimum:
    smooth = likelihood_of(candidate.model).smooth
    return search.refine(objective, hierarchy.point_of(start), smooth)


def _search_everywhere(
    objective: search.Objective,
    candidate: Candidate,
    start: Array | None,
    settings: Mapping[str, Any],
) -> search.Optimum:
    """Search the whole cube. A search from `start` is preferred only if it ends clearly higher."""
    dimensions = len(candidate.box.names)
    if not dimensions:
        return search.Optimum(np.zeros(0), float(objective(np.zeros((1, 0)))[0]), 1, 1)
    from_start = None if start is None else _search_from_start(objective, candidate, start)
    seed = settings["root_seed"]
    if likelihood_of(candidate.model).smooth:
        best = search.from_many_starts(objective, dimensions, settings["starts"], seed)
    else:
        best = search.by_evolution(objective, dimensions, seed)
    if from_start and from_start.height > best.height + _CLEARLY_HIGHER:
        return from_start
    return best


def _height_at(log_likelihood: _Objective, point: Array) -> float:
    """Give the log-likelihood at the best point found, which must be possible."""
    height = float(log_likelihood(point[None])[0])
    if height == -np.inf:
        raise RunFailed("every set of values hit a cap. Narrow the ranges, or raise the cap")
    return height


def estimate_logits(
    candidate: Candidate, case: Case, settings: Mapping[str, Any], stop: Array
) -> dict[str, Any]:
    """Do one person's E step of EM: find the mode and the variance of each logit's posterior."""
    assert case.prior
    fitted, _ = split_for_holdout(case.observed, settings["holdout"])
    log_likelihood = _Objective(candidate, fitted, stop)
    log_posterior = hierarchy.log_posterior(log_likelihood, case.prior)
    if case.start is None:
        best = _search_everywhere(log_posterior, candidate, None, settings)
    else:
        best = _search_from_start(log_posterior, candidate, case.start)
    logits = hierarchy.logits_of(best.point)
    _height_at(log_likelihood, special.expit(logits))
    smooth = likelihood_of(candidate.model).smooth
    covariance = hierarchy.posterior_covariance(log_likelihood, case.prior, best.point, smooth)
    found = {}
    for k, name in enumerate(candidate.box.names):
        found[f"{name}_logit"] = logits[k]
        found[f"{name}_logit_variance"] = covariance[k, k]
    return found


def logit_outputs(candidates: Sequence[Candidate]) -> list[Output]:
    """Declare what `estimate_logits` gives for these candidates."""
    outputs = [STATUS]
    for name in _free_parameters(candidates):
        outputs += [Output(f"{name}_logit", ""), Output(f"{name}_logit_variance", "")]
    return outputs


class _Estimate(NamedTuple):
    """The best point of the unit cube, and what is known there."""

    best: search.Optimum
    point: Array
    log_likelihood: float
    log_evidence: float
    errors: Array  # along the cube
    flags: Array


def _maximum_likelihood(
    log_likelihood: _Objective, candidate: Candidate, settings: Mapping[str, Any]
) -> _Estimate:
    """Estimate under the flat prior of the ranges."""
    best = _search_everywhere(log_likelihood, candidate, None, settings)
    height = _height_at(log_likelihood, best.point)
    if not candidate.box.names:
        return _Estimate(best, best.point, height, height, np.zeros(0), np.zeros(0))
    smooth = likelihood_of(candidate.model).smooth
    quadratic = laplace.quadratic_at(log_likelihood, best.point, smooth)
    errors, flags = laplace.standard_errors(quadratic)
    log_evidence = height + laplace.log_volume(quadratic)
    return _Estimate(best, best.point, height, log_evidence, errors, flags)


def _maximum_posterior(
    log_likelihood: _Objective, candidate: Candidate, case: Case, settings: Mapping[str, Any]
) -> _Estimate:
    """Estimate under the group's prior on the logits."""
    assert case.prior
    log_posterior = hierarchy.log_posterior(log_likelihood, case.prior)
    best = _search_everywhere(log_posterior, candidate, case.start, settings)
    point = special.expit(hierarchy.logits_of(best.point))
    height = _height_at(log_likelihood, point)
    smooth = likelihood_of(candidate.model).smooth
    covariance = hierarchy.posterior_covariance(log_likelihood, case.prior, best.point, smooth)
    log_evidence = best.height + np.linalg.slogdet(2 * np.pi * covariance)[1] / 2
    variances = covariance.diagonal()
    errors = np.sqrt(variances) * point * (1 - point)
    flags = np.where(variances > _UNMOVED_VARIANCE * case.prior.sd**2, UNDETERMINED, FINE)
    return _Estimate(best, point, height, log_evidence, errors, flags)


def estimate(
    candidate: Candidate, case: Case, settings: Mapping[str, Any], stop: Array
) -> dict[str, Any]:
    """Fit a candidate to a participant, and give all that a fit's result holds of the two."""
    box = candidate.box
    fitted, held_out = split_for_holdout(case.observed, settings["holdout"])
    log_likelihood = _Objective(candidate, fitted, stop)
    if case.prior and box.names:
        found = _maximum_posterior(log_likelihood, candidate, case, settings)
    else:
        found = _maximum_likelihood(log_likelihood, candidate, settings)

    values = box.values(found.point)
    errors = found.errors * box.slopes(found.point)
    trials = fitted.data["scored"].sum()
    result: dict[str, Any] = {
        "log_likelihood": found.log_likelihood,
        "aic": 2 * len(values) - 2 * found.log_likelihood,
        "bic": len(values) * np.log(trials) - 2 * found.log_likelihood,
        "log_evidence": found.log_evidence,
        "trials": trials,
        "starts_agreeing": found.best.agreeing,
        "starts_disagree": found.best.agreeing == 1 and found.best.searches > 1,
        "capped": log_likelihood.impossible_count,
    }
    for k, name in enumerate(box.names):
        result[name] = values[k]
        result[f"{name}_se"] = errors[k]
        result[f"{name}_flag"] = found.flags[k]
    if settings["holdout"]:
        of_held_out = LogLikelihood(candidate.study, box.names, [held_out], stop)
        result["heldout_log_likelihood"] = of_held_out(values)
        result["heldout_trials"] = held_out.data["scored"].sum()
    sets = ParameterSets(candidate.study, box.names, stop=stop)
    sets.write(values)
    return result | check_behaviour(sets, case.observed)


def estimate_outputs(
    candidates: Sequence[Candidate], measures: Sequence[str], has_holdout: bool
) -> list[Output]:
    """Declare what `estimate` gives for these candidates, with these measures of behaviour."""
    outputs = [STATUS]
    for name, description in _free_parameters(candidates).items():
        outputs.append(Output(name, description or name))
        outputs.append(Output(f"{name}_se", "Its standard error"))
        outputs.append(Output(f"{name}_flag", _FLAG, dtype="int8"))
    summaries = [Output(name, description) for name, description in _CRITERIA.items()]
    summaries += [Output(name, text, dtype="int64") for name, text in _COUNTS.items()]
    outputs += [each for each in summaries if has_holdout or not each.name.startswith("heldout_")]
    for name in measures:
        outputs.append(Output(f"observed_{name}", "In the data", STRETCH))
        outputs.append(Output(f"simulated_{name}", "In simulations at the estimates", STRETCH))
    return outputs


def _free_parameters(candidates: Sequence[Candidate]) -> dict[str, str]:
    """Collect the description of each parameter that is free in any candidate."""
    descriptions = {}
    for candidate in candidates:
        for name in candidate.box.names:
            descriptions[name] = candidate.study.design.parameter(name).description
    return descriptions
