"""The variables of a hierarchical fit's result that describe the group."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ennui.arrays import Array
from ennui.fitting.candidates import Candidate
from ennui.fitting.effects.courses import STEPS, Course, course_design, course_of_term, courses_of
from ennui.fitting.effects.terms import Term
from ennui.fitting.free import Free
from ennui.fitting.inference.outputs import DRAW
from ennui.fitting.inference.rounds import Group
from ennui.fitting.results.variables import Variables, label_variable, result_variable

_TERM = "term"
_SIMPLE = "simple_effect"
_STEP = "course_step"
_SPLIT = "split_covariate"
_PERSON_MEAN = "person_mean"
_INTERVAL = 0.025, 0.975
# A normal posterior that a range's end cuts off one SD past its peak has its mean so many of its
# own SDs from that end. If the peak lies at the end or beyond, it has 1.3 or less.
_PRESSED_SDS = 1.6


def _with_ends(name: str, text: str) -> dict[str, str]:
    low = "The lower end of its central 95% interval"
    return {name: text, f"{name}_low": low, f"{name}_high": "The upper end"}


_OF_GROUP = {
    "group_log_evidence": "Of the whole hierarchy, which pays for its own parameters",
    "group_log_evidence_se": "Its error from sampling",
    "group_effective_draws": "The independent draws that the group's sample is worth",
    "group_poorly_sampled": "1 if the rounds did not settle, or too few draws were effective",
}
_OF_PARAMETER = {
    "median": "The group's median",
    "flag": "1 if the group's median is pressed against an end of its range, and otherwise 0",
}
_CHANGE = "In the parameter's own units: from the start of its course to the end"
_COURSE = "The median person's parameter, from the variable's lowest value to its highest"
# The descriptions of the variables that have these dimensions, besides candidate.
_BY_DIMS: dict[tuple[str, ...], dict[str, str]] = {
    (_TERM,): {
        **_with_ends("effect", "The group's posterior mean, on the link scale"),
        "effect_se": "Its posterior SD",
        **_with_ends("spread", "Posterior mean of the SD between people, on the link scale"),
        "spread_se": "Its posterior SD",
        **_with_ends("spread_ratio", "Posterior median of this group's spread over the first's"),
        **_with_ends("effect_change", _CHANGE),
    },
    (_TERM, _STEP): _with_ends("effect_course", _COURSE),
    (_TERM, DRAW): dict.fromkeys(
        ["effect_draws", "spread_draws", "spread_ratio_draws"], "Draws from its posterior"
    ),
    (_SIMPLE,): _with_ends("simple_change", _CHANGE),
    (_SIMPLE, _STEP): _with_ends("simple_course", f"{_COURSE}, at one value of another"),
}
GROUP_NAMES = (
    *(_TERM, _SIMPLE, _STEP, _SPLIT, _PERSON_MEAN, *_OF_GROUP),
    *(name for descriptions in _BY_DIMS.values() for name in descriptions),
)


def _with_interval(name: str, centre: Any, draws: Array) -> dict[str, Any]:
    low, high = np.quantile(draws, _INTERVAL, axis=0)
    return {name: centre, f"{name}_low": low, f"{name}_high": high}


def _describe_course(free: Free, group: Group, course: Course, prefix: str) -> dict[str, Any]:
    """Summarise the posterior of a course, and of the change along it."""
    link = free.links[free.names.index(course.parameter)]
    values = link.inverse(group.draws.effects @ course_design(course, free.terms))
    change = values[:, -1] - values[:, 0]
    found = _with_interval(f"{prefix}_course", np.median(values, axis=0), values)
    return found | _with_interval(f"{prefix}_change", np.median(change), change)


def _describe_term(free: Free, group: Group, term: Term) -> dict[str, Any]:
    """Summarise the posterior of one term."""
    index = free.terms.index(term)
    earlier = free.terms[:index]
    by_name = {"effect": group.draws.effects[:, index]}
    if term.is_personal:
        by_name["spread"] = group.draws.spreads[:, sum(each.is_personal for each in earlier)]
    found: dict[str, Any] = {}
    for name, draws in by_name.items():
        found |= _with_interval(name, draws.mean(), draws)
        found |= {f"{name}_se": draws.std(), f"{name}_draws": draws}
    if term.group_indicator:
        position = sum(each.group_indicator is not None for each in earlier)
        ratios = np.exp(group.draws.log_spread_ratios[:, position])
        found |= _with_interval("spread_ratio", np.median(ratios), ratios)
        found["spread_ratio_draws"] = ratios
    if course := course_of_term(term):
        found |= _describe_course(free, group, course, "effect")
    if not term.covariates:  # an intercept's course is level, at the group's median
        medians = free.links[index].inverse(by_name["effect"])
        found |= _with_interval("effect_course", np.median(medians), medians)
    return found


def _describe_medians(free: Free, group: Group) -> dict[str, dict[str, float]]:
    """Give each parameter's median over the group, and say whether its range holds that back."""
    medians = free.unlinked(group.draws.effects)
    places = free.box.points(medians)
    found = {}
    for k, (name, link) in enumerate(zip(free.names, free.links, strict=True)):
        distances = np.array([places[:, k].mean(), 1 - places[:, k].mean()])
        could_widen = free.box.ends[:, k] != [link.lower, link.upper]
        is_pressed = could_widen & (distances <= _PRESSED_SDS * places[:, k].std())
        found[name] = {"median": np.median(medians[:, k]), "flag": is_pressed.any()}
    return found


def _simple_courses(candidate: Candidate) -> list[Course]:
    return [course for course in courses_of(candidate.free.terms) if course.setting]


def group_variables(candidates: Sequence[Candidate], groups: Sequence[Group]) -> Variables:
    """Describe each candidate's group. What a candidate does not have is NaN."""
    labels = {
        _TERM: list(dict.fromkeys(term.name for each in candidates for term in each.free.terms)),
        _SIMPLE: list(dict.fromkeys(c.name for each in candidates for c in _simple_courses(each))),
    }
    sizes = {dim: len(names) for dim, names in labels.items()}
    sizes |= {_STEP: len(STEPS), DRAW: len(groups[0].draws.effects)}
    variables = {}
    if labels[_TERM]:
        variables[_TERM] = label_variable(_TERM, labels[_TERM], "Of the hierarchy")
        variables[_STEP] = label_variable(_STEP, STEPS, "From a variable's lowest value, at 0")
    if labels[_SIMPLE]:
        text = "An effect at one value of a variable with which it interacts"
        variables[_SIMPLE] = label_variable(_SIMPLE, labels[_SIMPLE], text)

    def put(
        name: str, text: str, index: tuple[int, ...], value: Any, dims: tuple[str, ...] = ()
    ) -> None:
        if name not in variables:
            blank = np.full((len(candidates), *(sizes[dim] for dim in dims)), np.nan)
            variables[name] = result_variable(("candidate", *dims), blank, text)
        variables[name].values[index] = value

    def put_along(dim: str, row: int, label: str, found: Mapping[str, Any]) -> None:
        for dims, descriptions in _BY_DIMS.items():
            for name, text in descriptions.items() if dims[0] == dim else ():
                put(name, text, (row, labels[dim].index(label)), found.get(name, np.nan), dims)

    for row, (candidate, group) in enumerate(zip(candidates, groups, strict=True)):
        free = candidate.free
        for name, text in _OF_GROUP.items():
            put(name, text, (row,), getattr(group, name.removeprefix("group_")))
        for term in free.terms:
            put_along(_TERM, row, term.name, _describe_term(free, group, term))
        for course in _simple_courses(candidate):
            put_along(_SIMPLE, row, course.name, _describe_course(free, group, course, "simple"))
        for parameter, found in _describe_medians(free, group).items() if free.names else ():
            for kind, text in _OF_PARAMETER.items():
                put(f"{parameter}_group_{kind}", text, (row,), found[kind])
    return variables | _person_means(candidates)


def _person_means(candidates: Sequence[Candidate]) -> Variables:
    """Give the means about which the covariates were split. Following a fit needs them."""
    means = {name: own for each in candidates for name, own in each.split_means.items()}
    if not means:
        return {}
    text = "The person's own mean of the standardised covariate"
    return {
        _SPLIT: label_variable(_SPLIT, list(means), "Split into parts within and between people"),
        _PERSON_MEAN: result_variable(
            ("participant", _SPLIT), np.column_stack(list(means.values())), text
        ),
    }
