"""Courses: the median person's parameter as one variable goes from its lowest value to its highest.

Every term that the variable enters moves with it, and the other covariates stay at their means. A
*simple* course holds one other variable, with which the first interacts, at one value.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ennui.arrays import Array
from ennui.fitting.effects.terms import Covariate, Term

STEPS = np.linspace(0, 1, 21)


def place_text(number: float) -> str:
    """Write a value of a variable to four digits, or to all that precede its decimal point."""
    return f"{number:.0f}" if 1000 <= abs(number) < 1e15 else f"{number:.4g}"


class Setting(NamedTuple):
    """A variable that is held at a level, or at a number."""

    variable: str
    value: str | float

    def __str__(self) -> str:
        value = self.value if isinstance(self.value, str) else place_text(self.value)
        return f"{self.variable}={value}"


class Course(NamedTuple):
    """The course of a parameter along a number, or from a factor's first level to another."""

    parameter: str
    covariate: Covariate  # the first of its variable, or the indicator of the level that is reached
    setting: Setting | None = None

    @property
    def name(self) -> str:
        """Its label in a result, such as "beta:trial" or "beta:trial | group=patient"."""
        name = Term(self.parameter, (self.covariate,)).name
        return f"{name} | {self.setting}" if self.setting else name


def covariates_on(parameter: str, terms: Sequence[Term]) -> list[Covariate]:
    """List the covariates of a parameter's terms, each once."""
    own = [term for term in terms if term.parameter == parameter]
    return list({each.name: each for term in own for each in term.covariates}.values())


def course_of_term(term: Term) -> Course | None:
    """Give the course of a main effect. An intercept and an interaction have none."""
    return Course(term.parameter, *term.covariates) if len(term.covariates) == 1 else None


def courses_of(terms: Sequence[Term]) -> list[Course]:
    """List the distinct courses: that of each main effect, followed by its simple ones.

    The simple courses are at each level of a factor, and at the two ends of a number.
    """
    main_effects = {term.name for term in terms}
    courses = []
    for parameter in dict.fromkeys(term.parameter for term in terms):
        for covariate in covariates_on(parameter, terms):
            if covariate.degree > 1 and covariate.part != "mean":
                continue  # it moves with the first degree
            course = Course(parameter, covariate)
            if course.name in main_effects:
                courses.append(course)
            courses += [course._replace(setting=each) for each in _settings(course, terms)]
    return courses


def _settings(course: Course, terms: Sequence[Term]) -> list[Setting]:
    """List the settings of the variables with which a course's own interacts."""
    moving = course.covariate
    settings = []
    for term in terms:
        variables = [covariate.variable for covariate in term.covariates]
        if term.parameter != course.parameter or moving.variable not in variables:
            continue
        for other in term.covariates:
            if other.variable == moving.variable:
                continue
            if other.is_factor:
                settings += [Setting(other.variable, level) for level in other.levels]
            elif not moving.is_factor:  # whose levels are set in the number's own courses
                settings += [Setting(other.variable, end) for end in (other.low, other.high)]
    return list(dict.fromkeys(settings))


def _values_along(course: Course, covariate: Covariate) -> Array:
    """Give a covariate's standardised value at each step of a course."""
    moving = course.covariate
    if (covariate.variable, covariate.is_factor) == (moving.variable, moving.is_factor):
        if moving.is_factor:
            return covariate.standardised(STEPS * (covariate.level == moving.level))
        return covariate.along_course(moving.low + (moving.high - moving.low) * STEPS)
    if course.setting and course.setting.variable == covariate.variable:
        value = course.setting.value
        number = covariate.level == value if covariate.is_factor else value
        return covariate.along_course(np.full(len(STEPS), number, float))
    return np.zeros(len(STEPS))


def course_design(course: Course, terms: Sequence[Term]) -> Array:
    """Give the matrix, by term and step, that takes the effects to a course on the link scale."""
    design = np.zeros((len(terms), len(STEPS)))
    for row, term in zip(design, terms, strict=True):
        if term.parameter == course.parameter:
            row[:] = np.prod([_values_along(course, each) for each in term.covariates], axis=0)
    return design
