"""Fitting as a model of the engine's: a run fits one candidate to one participant."""

import hashlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ennui.analysis.answers import FINE, UNDETERMINED
from ennui.arrays import Array
from ennui.declare.likelihood import Observed
from ennui.declare.model import Model
from ennui.declare.output import Output
from ennui.declare.parameter import Parameter
from ennui.errors import RunFailed
from ennui.fitting import hierarchy, laplace, search
from ennui.fitting.hierarchy import Prior
from ennui.fitting.prepared import LogLikelihood, Sets, can_simulate, likelihood_of
from ennui.fitting.request import Candidate

STRETCHES, SIMULATIONS = 10, 10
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


class Case(NamedTuple):
    """One participant, for one candidate."""

    observed: Observed
    prior: Prior | None = None
    start: Array | None = None  # logits from the last round of EM


def behaviour_of(model: Model, observed: Observed) -> dict[str, Array]:
    """The model's measures, each as its mean in each tenth of a block."""
    data, own = observed.data, likelihood_of(model).behaviour
    first_option = (
        {"first_option": np.where(data["scored"], data["choice"] == 0, np.nan)} if not own else {}
    )
    progress = np.arange(len(data)) / len(data)
    if "trials_left" in (data.dtype.names or ()):
        length = (data["trials_left"] + data["skipped"] + 1)[data["begins"]][
            data["begins"].cumsum() - 1
        ]
        progress = (length - 1 - data["trials_left"]) / length
    stretch, found = (STRETCHES * progress).astype(int), {}
    for name, values in (own(observed) if own else first_option).items():
        known = ~np.isnan(values)
        counts = np.bincount(stretch[known], minlength=STRETCHES)
        found[name] = np.bincount(stretch[known], values[known], STRETCHES) / np.where(
            counts, counts, np.nan
        )
    return found


def _split(observed: Observed, holdout: float) -> tuple[Observed, Observed]:
    """The same trials, with only the earlier ones scored; and with only the later ones."""
    scored, (early, late) = observed.data["scored"], (observed.data.copy() for _ in range(2))
    early["scored"] = scored & (scored.cumsum() <= scored.sum() * (1 - holdout) + 1e-9)
    late["scored"] = scored & ~early["scored"]
    return observed._replace(data=early), observed._replace(data=late)


class _Stopped(Exception):
    pass


@dataclass(frozen=True, eq=False)
class Fitter:
    candidates: list[Candidate]
    settings: dict[str, Any]
    is_final: bool  # otherwise a round of EM, which needs only each posterior's mean and variance

    @property
    def wants_processes(self) -> bool:
        return all(candidate.model.rebuild for candidate in self.candidates)

    def __call__(self, runs: Array, data: list[dict[str, Case]], stop: Array, **out: Array) -> None:
        for row, run in enumerate(runs):
            candidate = self.candidates[run["candidate"]]
            try:
                found = self._fit(candidate, data[row][candidate.name], stop)
            except _Stopped:
                return
            for name, array in out.items():
                if name not in ("status", "event_count"):
                    array[row] = found.get(name, np.nan if array.dtype.kind == "f" else 0)

    def _search(
        self, objective: search.Objective, candidate: Candidate, start: Array | None
    ) -> search.Optimum:
        count, smooth = len(candidate.box.names), likelihood_of(candidate.model).smooth
        if not count:
            return search.Optimum(np.zeros(0), float(objective(np.zeros((1, 0)))[0]), 1, 1)
        warm = (
            None if start is None else search.refine(objective, hierarchy.point_of(start), smooth)
        )
        if warm and not self.is_final:
            return warm
        seed = self.settings["root_seed"]
        if smooth:
            found = search.from_many_starts(objective, count, self.settings["starts"], seed)
        else:
            found = search.by_evolution(objective, count, seed)
        return warm if warm and warm.height > found.height + 0.01 else found

    def _fit(self, candidate: Candidate, case: Case, stop: Array) -> dict[str, Any]:
        box = candidate.box
        smooth = likelihood_of(candidate.model).smooth
        capped = [0]
        fitted, held_out = _split(case.observed, self.settings["holdout"])
        function = LogLikelihood(candidate.study, box.names, [fitted], stop)

        def log_likelihood(points: Array) -> Array:
            heights: Array = function(box.values(points))
            capped[0] += int(np.isneginf(heights).sum())
            if stop[0]:
                raise _Stopped
            return heights

        prior = case.prior if box.names else None
        objective = hierarchy.log_posterior(log_likelihood, prior) if prior else log_likelihood
        best = self._search(objective, candidate, case.start)
        point = special.expit(hierarchy.logits_of(best.point)) if prior else best.point
        top = log_likelihood(point[None])[0]
        trials = fitted.data["scored"].sum()
        count = len(point)
        if top == -np.inf:
            raise RunFailed("every set of values hit a cap. Narrow the ranges, or raise the cap")
        found: dict[str, Any] = {"log_evidence": top}
        errors, flags = np.zeros((2, 0))
        if prior:
            covariance = hierarchy.posterior_covariance(log_likelihood, prior, best.point, smooth)
            found["log_evidence"] = best.height + np.linalg.slogdet(2 * np.pi * covariance)[1] / 2
            for name, logit, variance in zip(
                box.names, hierarchy.logits_of(best.point), covariance.diagonal(), strict=True
            ):
                found |= {f"{name}_logit": logit, f"{name}_logit_variance": variance}
            errors = np.sqrt(covariance.diagonal()) * point * (1 - point)
            flags = np.where(covariance.diagonal() > 0.9 * prior.sd**2, UNDETERMINED, FINE)
        elif count:
            quadratic = laplace.quadratic_at(log_likelihood, point, smooth)
            errors, flags = laplace.standard_errors(quadratic)
            found["log_evidence"] = top + laplace.log_volume(quadratic)
        if not self.is_final:
            return found
        values = box.values(point)
        for name, value, error, flag in zip(
            box.names, values, errors * box.slopes(point), flags, strict=True
        ):
            found |= {name: value, f"{name}_se": error, f"{name}_flag": flag}
        found |= {"log_likelihood": top, "trials": trials, "capped": capped[0]}
        found |= {"aic": 2 * count - 2 * top, "bic": count * np.log(trials) - 2 * top}
        found |= {
            "starts_agreeing": best.agreeing,
            "starts_disagree": best.agreeing == 1 < best.searches,
        }
        if self.settings["holdout"]:
            found["heldout_log_likelihood"] = LogLikelihood(
                candidate.study, box.names, [held_out], stop
            )(values)
            found["heldout_trials"] = held_out.data["scored"].sum()
        return found | _check_behaviour(candidate, case.observed, values, stop)


def _own_seed(observed: Observed) -> int:
    """A seed from a person's own responses, so that it does not depend on who else is fitted."""
    scored, digest = observed.data[observed.data["scored"]], hashlib.blake2b(digest_size=6)
    for name in scored.dtype.names or ():
        if scored[name].dtype.kind == "i":
            digest.update(scored[name].tobytes())
    return int.from_bytes(digest.digest())


def _check_behaviour(
    candidate: Candidate, observed: Observed, values: Array, stop: Array
) -> dict[str, Array]:
    model, sets = candidate.model, Sets(candidate.study, candidate.box.names, 1, stop)
    sets.write(values)
    seed = _own_seed(observed)
    seeds = range(SIMULATIONS * seed, SIMULATIONS * (seed + 1)) if can_simulate(model) else ()
    simulated = [behaviour_of(model, sets.simulated(observed, each)) for each in seeds]
    found: dict[str, Array] = {}
    for name, means in behaviour_of(model, observed).items():
        each = np.array([own[name] for own in simulated]).reshape(-1, STRETCHES)
        counts = np.count_nonzero(~np.isnan(each), axis=0)
        found |= {
            f"observed_{name}": means,
            f"simulated_{name}": np.nansum(each, axis=0) / np.where(counts, counts, np.nan),
        }
    return found


def _outputs(fitter: Fitter, measures: list[str]) -> list[Output]:
    free = {
        name: c.study.design.parameter(name).description
        for c in fitter.candidates
        for name in c.box.names
    }
    if not fitter.is_final:
        return [Output(f"{name}_logit{kind}", "") for name in free for kind in ("", "_variance")]
    flag = "0 if all is well, 1 on a bound, 2 if the data do not determine it"
    outputs = [
        each
        for name, text in free.items()
        for each in (
            Output(name, text or name),
            Output(f"{name}_se", "Its standard error"),
            Output(f"{name}_flag", flag, dtype="int8"),
        )
    ]
    outputs += [Output(name, text) for name, text in _CRITERIA.items()]
    outputs += [Output(name, text, dtype="int64") for name, text in _COUNTS.items()]
    kinds = {"observed": "In the data", "simulated": "In simulations at the estimates"}
    outputs += [
        Output(f"{kind}_{name}", text, "stretch")
        for name in measures
        for kind, text in kinds.items()
    ]
    return [o for o in outputs if fitter.settings["holdout"] or not o.name.startswith("heldout_")]


def fitting_model(fitter: Fitter, measures: list[str], revision: str) -> Model:
    names = [candidate.name for candidate in fitter.candidates]
    return Model(
        name="fit",
        revision=revision,
        parameters=[Parameter("candidate", names[0], "The model and its settings", choices=names)],
        dimensions={"stretch": STRETCHES},
        outputs=_outputs(fitter, measures),
        kernel=fitter,
    )
