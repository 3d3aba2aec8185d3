"""The variables of a hierarchical fit's result that describe the group."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from ennui.arrays import Array
from ennui.fitting.candidates import Candidate
from ennui.fitting.effects import Term
from ennui.fitting.free import Free
from ennui.fitting.inference.outputs import DRAW
from ennui.fitting.inference.rounds import Group
from ennui.fitting.results.variables import Variables, label_variable, result_variable

_TERM = "term"
_PLACE = "course_step"
_PLACES = np.linspace(0, 1, 21)
_INTERVAL = 0.025, 0.975

_OF_GROUP = {
    "group_log_evidence": "Of the whole hierarchy, which pays for its own parameters",
    "group_log_evidence_se": "Its error from sampling",
    "group_effective_draws": "The independent draws that the group's sample is worth",
    "group_poorly_sampled": "1 if the rounds did not settle, or too few draws were effective",
}
_OF_PARAMETER = {
    "median": "The group's median",
    "logit_mean": "The group's mean of the logit, which is its effect",
    "logit_sd": "The logit's SD between people, which is its spread",
}
_OF_TERM = {
    "effect": "The group's posterior mean, in logits",
    "effect_se": "Its posterior SD",
    "effect_low": "The lower end of its central 95% interval",
    "effect_high": "The upper end",
    "spread": "Posterior mean of the SD between people, in logits",
    "spread_se": "Its posterior SD",
    "spread_low": "The lower end of its central 95% interval",
    "spread_high": "The upper end",
    "effect_change": "In the parameter's own units: from the start of its course to the end",
    "effect_change_low": "The lower end of its central 95% interval",
    "effect_change_high": "The upper end",
}
_BY_PLACE = {
    "effect_course": "The median person's parameter, from the column's lowest value to its highest",
    "effect_course_low": "The lower end of its central 95% interval",
    "effect_course_high": "The upper end",
}
_BY_DRAW = {"effect_draws": "Draws from its posterior", "spread_draws": "Draws from its posterior"}
GROUP_NAMES = (_TERM, _PLACE, *_OF_GROUP, *_OF_TERM, *_BY_PLACE, *_BY_DRAW)


def _course(free: Free, effects: Array, term: Term) -> Array:
    """Give the median person's parameter by draw, as a term's x goes from its lowest to highest.

    Other columns stay at their means. A level of text is reached from the column's first level.
    """
    logits = effects[:, free.terms.index(Term(term.parameter))]
    for index, other in enumerate(free.terms):
        if term.column and (other.parameter, other.column) == (term.parameter, term.column):
            logits = logits + effects[:, index] * other.standardised(other.low)
    span = (term.high - term.low) / term.scale if term.column else 0.0
    along = logits[:, None] + effects[:, free.terms.index(term), None] * span * _PLACES
    return free.box.values_of(free.names.index(term.parameter), special.expit(along))


def _with_interval(name: str, centre: Any, draws: Array) -> dict[str, Any]:
    low, high = np.quantile(draws, _INTERVAL, axis=0)
    return {name: centre, f"{name}_low": low, f"{name}_high": high}


def _describe_term(free: Free, group: Group, term: Term) -> dict[str, Any]:
    """Summarise the posterior of one term."""
    by_name = {"effect": group.draws.effects[:, free.terms.index(term)]}
    if term.is_personal:
        personal = [each for each in free.terms if each.is_personal]
        by_name["spread"] = group.draws.spreads[:, personal.index(term)]
    found: dict[str, Any] = {}
    for name, draws in by_name.items():
        found |= _with_interval(name, draws.mean(), draws)
        found |= {f"{name}_se": draws.std(), f"{name}_draws": draws}
    course = _course(free, group.draws.effects, term)
    found |= _with_interval("effect_course", np.median(course, axis=0), course)
    if term.column:
        change = course[:, -1] - course[:, 0]
        found |= _with_interval("effect_change", np.median(change), change)
    return found


def group_variables(candidates: Sequence[Candidate], groups: Sequence[Group]) -> Variables:
    """Describe each candidate's group. What a candidate does not have is NaN."""
    names = list(dict.fromkeys(term.name for each in candidates for term in each.free.terms))
    draws = len(groups[0].draws.effects)
    variables = {}
    if names:
        variables[_TERM] = label_variable(_TERM, np.array(names, object), "Of the hierarchy")
        variables[_PLACE] = label_variable(_PLACE, _PLACES, "From a column's lowest value, at 0")

    def put(
        name: str, text: str, index: tuple[int, ...], value: Any, dims: tuple[str, ...]
    ) -> None:
        if name not in variables:
            sizes = {_TERM: len(names), _PLACE: len(_PLACES), DRAW: draws}
            blank = np.full((len(candidates), *(sizes[dim] for dim in dims)), np.nan)
            variables[name] = result_variable(("candidate", *dims), blank, text)
        variables[name].values[index] = value

    kinds = [(_OF_TERM, (_TERM,)), (_BY_PLACE, (_TERM, _PLACE)), (_BY_DRAW, (_TERM, DRAW))]
    for row, (candidate, group) in enumerate(zip(candidates, groups, strict=True)):
        for name, text in _OF_GROUP.items():
            put(name, text, (row,), getattr(group, name.removeprefix("group_")), ())
        for term in candidate.free.terms:
            found = _describe_term(candidate.free, group, term)
            for descriptions, dims in kinds:
                for name, text in descriptions.items():
                    put(name, text, (row, names.index(term.name)), found.get(name, np.nan), dims)
            if not term.column:
                values = found["effect_course"][0], found["effect"], found["spread"]
                for (kind, text), value in zip(_OF_PARAMETER.items(), values, strict=True):
                    put(f"{term.name}_group_{kind}", text, (row,), value, ())
    return variables
