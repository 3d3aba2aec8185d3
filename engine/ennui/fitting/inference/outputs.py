"""The variables of a fit's result that have an entry for each candidate and participant."""

from collections.abc import Mapping, Sequence
from typing import Any

from ennui.declare.output import STATUS, Output
from ennui.fitting.candidates import Candidate

STRETCH = "stretch"
DRAW = "draw"
WITHIN_TERM = "within_term"

_FLAG = "0 if all is well, 1 on a bound, 2 if the data do not determine it"
_SCORES = {
    "log_likelihood": "Of the fitted trials, at the estimates",
    "aic": "2 k - 2 × the highest log-likelihood",
    "bic": "k log(trials) - 2 × the highest log-likelihood",
    "log_evidence": "Log of the likelihood's mean under the ranges' prior",
    "log_evidence_se": "Its error from sampling",
    "effective_draws": "The independent draws that the sample behind log_evidence is worth",
    "heldout_log_likelihood": "Of the trials that were held out, averaged over the posterior",
}
_SCORES_IN_HIERARCHY = {
    "log_evidence": "Log of the likelihood's mean under the group's posterior from the others",
    "effective_draws": "The independent draws that the sample behind log_evidence_alone is worth",
    "log_evidence_alone": "Log of the likelihood's mean under the ranges' prior, with no effects",
}
_COUNTS = {
    "trials": "Scored trials that were fitted",
    "heldout_trials": "Scored trials that were held out",
    "evaluations": "Of the likelihood, for log_evidence",
    "poorly_sampled": "1 if sampling gave up with too few effective draws",
    "starts_agreeing": "Searches that ended at the best optimum",
    "starts_disagree": "1 if only one of several did",
    "capped": "Sets of values that hit a cap, or were otherwise impossible",
}


def _free_parameters(candidates: Sequence[Candidate]) -> dict[str, str]:
    """Collect the description of each parameter that is free in any candidate."""
    descriptions = {}
    for candidate in candidates:
        for name in candidate.free.names:
            descriptions[name] = candidate.study.design.parameter(name).description
    return descriptions


def within_terms(candidates: Sequence[Candidate]) -> list[str]:
    """Name the effects within people that any candidate has."""
    return list(dict.fromkeys(term.name for each in candidates for term in each.free.slopes))


def person_outputs(candidates: Sequence[Candidate], settings: Mapping[str, Any]) -> list[Output]:
    """Declare the estimates and the scores."""
    outputs = [STATUS]
    for name, description in _free_parameters(candidates).items():
        outputs.append(Output(name, description or name))
        outputs.append(Output(f"{name}_se", "Its posterior SD"))
        outputs.append(Output(f"{name}_low", "The lower end of its central 95% interval"))
        outputs.append(Output(f"{name}_high", "The upper end"))
        outputs.append(Output(f"{name}_flag", _FLAG, dtype="int8"))
    scores = _SCORES | _SCORES_IN_HIERARCHY if settings["hierarchical"] else _SCORES
    summaries = [Output(name, description) for name, description in scores.items()]
    summaries += [Output(name, text, dtype="int64") for name, text in _COUNTS.items()]
    has_holdout = settings["holdout"] > 0
    return outputs + [each for each in summaries if has_holdout or "heldout" not in each.name]


def slope_outputs(candidates: Sequence[Candidate]) -> list[Output]:
    """Declare each person's own effects, if there are any."""
    if not within_terms(candidates):
        return []
    return [
        Output("person_effect", "Posterior median of their slope, on the link scale", WITHIN_TERM)
    ]


def draw_outputs(candidates: Sequence[Candidate]) -> list[Output]:
    """Declare the draws from each person's posterior."""
    text = "Draws from its posterior"
    outputs = [Output(f"{name}_draws", text, DRAW) for name in _free_parameters(candidates)]
    if within_terms(candidates):
        outputs.append(Output("person_effect_draws", text, (WITHIN_TERM, DRAW)))
    return outputs


def check_outputs(measures: Mapping[str, str]) -> list[Output]:
    """Declare the check of each measure of behaviour, given what each means."""
    outputs = []
    for name, meaning in measures.items():
        descriptions = {
            f"observed_{name}": meaning,
            f"counted_{name}": "The trials that it is measured on",
            f"predicted_{name}": "As expected at the estimates, from the person's own history",
            f"predicted_{name}_sd": "The SD of the observed value, if that expectation is right",
            f"simulated_{name}": "In free simulation if there is any, and else as predicted",
        }
        outputs += [Output(each, text, STRETCH) for each, text in descriptions.items()]
    return outputs
