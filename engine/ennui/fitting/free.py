"""A candidate's free parameters, and the values that they take along a person's trials."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ennui.arrays import Array
from ennui.declare.likelihood import Observed
from ennui.fitting.box import Box, stored_ranges
from ennui.fitting.effects.links import Link
from ennui.fitting.effects.terms import Term, stored_terms
from ennui.fitting.likelihood import Course, ParameterSets, course_of
from ennui.study.sections import Range
from ennui.study.study import Study


class Free:
    """The ranges of the free parameters, and their links and terms if there is a hierarchy.

    A person's *coefficients* are on the link scale: their intercept of each parameter, and then
    their slopes.
    """

    def __init__(
        self,
        ranges: Mapping[str, Range],
        links: Mapping[str, Link] = {},
        terms: Sequence[Term] = (),
    ) -> None:
        self.box = Box(ranges)
        self.names = self.box.names
        self.links = [links[name] for name in self.names if links]
        self.terms = list(terms)
        self.slopes = [term for term in terms if term.is_slope]
        self.moved = {term.parameter for term in self.slopes}

    def linked(self, values: Array) -> Array:
        """Map rows of the parameters' values to the link scale."""
        return np.column_stack([link(values[:, k]) for k, link in enumerate(self.links)])

    def unlinked(self, coefficients: Array) -> Array:
        """Give the parameters' values at the intercepts of each row of coefficients."""
        columns = [link.inverse(coefficients[:, k]) for k, link in enumerate(self.links)]
        return np.column_stack(columns)

    def values_by_phase(
        self, coefficients: Array, observed: Observed, course: Course | None
    ) -> list[Array]:
        """Give each parameter's value by set and phase, from a row of coefficients for each set."""
        by_phase = list(coefficients.T[: len(self.names), :, None])
        if self.slopes:
            assert course and observed.covariates is not None
            personal = [term for term in self.terms if term.is_personal]
            is_personal = [term.is_personal for term in self.terms]
            covariates = observed.covariates[course.first_trials][:, is_personal]
            for k, name in enumerate(self.names):
                if name in self.moved:
                    is_own = [term.parameter == name for term in personal]
                    by_phase[k] = coefficients[:, is_own] @ covariates[:, is_own].T
        return [link.inverse(each) for link, each in zip(self.links, by_phase, strict=True)]

    def sets_at(
        self,
        study: Study,
        observed: Observed,
        values: Array,
        slopes: Array,
        stop: Array | None = None,
        reused: ParameterSets | None = None,
    ) -> ParameterSets:
        """Prepare the kernel for one person, at a row of values and of slopes for each set.

        `reused` are as many sets of another person's. They serve if this one has no course.
        """
        course = course_of(observed, self.moved)
        sets = reused
        if course or not sets:
            sets = ParameterSets(study, self.names, len(values), stop, course)
        if self.slopes:
            coefficients = np.hstack([self.linked(values), slopes])
            sets.write(self.values_by_phase(coefficients, observed, course))
        else:
            sets.write(values.T[:, :, None])
        return sets


def free_as_stored(candidate: Mapping[str, Any], without: Collection[str] = ()) -> Free:
    """Make a person's free parameters again from a result's description, but for some of them."""
    ranges = {name: span for name, span in stored_ranges(candidate).items() if name not in without}
    links = {name: Link(**link) for name, link in candidate["links"].items()}
    terms = [term for term in stored_terms(candidate) if term.is_personal]
    return Free(ranges, links, [term for term in terms if term.parameter in ranges])
