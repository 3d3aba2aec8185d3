"""A candidate's free parameters, and the values that they take along a person's trials."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from ennui.arrays import Array
from ennui.declare.likelihood import Observed
from ennui.fitting.effects import Term
from ennui.fitting.likelihood import Course, ParameterSets, course_of
from ennui.study.sections import Range
from ennui.study.study import Study


def _logistic(logits: Array) -> Array:
    """Do what SciPy's `expit` does, in a third of its time."""
    return np.asarray(1 / (1 + np.exp(np.minimum(-logits, 700))))


class Box:
    """The ranges of the free parameters. Each is one side of the unit cube, on its own scale."""

    def __init__(self, ranges: Mapping[str, Range]) -> None:
        self.names = list(ranges)
        self._is_log = np.array([span.log for span in ranges.values()], bool)
        pairs = [[span.start, span.end] for span in ranges.values()]
        ends = np.array(pairs).reshape(-1, 2).T
        self._least, self._greatest = ends
        scaled_ends = ends.astype(float)
        np.log(ends, where=self._is_log, out=scaled_ends)
        self._scaled_start = scaled_ends[0]
        self._scaled_width = scaled_ends[1] - scaled_ends[0]

    def values(self, points: Array) -> Array:
        """Give the parameters' values at one point, (k,), or at several, (n, k)."""
        values = self._scaled_start + self._scaled_width * points
        np.exp(values, where=self._is_log, out=values)
        # Rounding must not take a value past its range.
        return np.asarray(np.minimum(np.maximum(values, self._least), self._greatest))

    def values_of(self, k: int, places: Array) -> Array:
        """Give one parameter's values at any array of places along its side of the cube."""
        scaled = self._scaled_start[k] + self._scaled_width[k] * places
        values = np.exp(scaled) if self._is_log[k] else scaled
        return np.asarray(values.clip(self._least[k], self._greatest[k]))

    def points(self, values: Array) -> Array:
        """Give the points at which the parameters have these values."""
        scaled = np.log(values, where=self._is_log, out=values.astype(float))
        return np.asarray(((scaled - self._scaled_start) / self._scaled_width).clip(0, 1))


class Free:
    """The ranges of the free parameters, and the terms of the hierarchy if there is one.

    A person's *logits* are their own a of each parameter, and then their c of each effect within
    people. Those c are their *slopes*.
    """

    def __init__(self, ranges: Mapping[str, Range], terms: Sequence[Term] = ()) -> None:
        self.box = Box(ranges)
        self.names = self.box.names
        self.terms = list(terms)
        self.within = [term for term in terms if term.is_within]
        self.moved = {term.parameter for term in self.within}

    def values_by_phase(
        self, logits: Array, observed: Observed, course: Course | None
    ) -> list[Array]:
        """Give each parameter's value by set and phase, from a row of logits for each set."""
        count = len(self.names)
        values = list(self.box.values(special.expit(logits[:, :count])).T[:, :, None])
        if not self.within:
            return values
        assert course and observed.covariates is not None
        is_within = [term.is_within for term in self.terms]
        covariates = observed.covariates[course.first_trials][:, is_within]
        slopes = logits[:, count:]
        for k, name in enumerate(self.names):
            if name in self.moved:
                is_own = [term.parameter == name for term in self.within]
                by_phase = logits[:, k, None] + slopes[:, is_own] @ covariates[:, is_own].T
                values[k] = self.box.values_of(k, _logistic(by_phase))
        return values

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
        if self.within:
            logits = np.hstack([special.logit(self.box.points(values)), slopes])
            sets.write(self.values_by_phase(logits, observed, course))
        else:
            sets.write(values.T[:, :, None])
        return sets


def free_as_stored(
    ranges: Mapping[str, Mapping[str, Any]],
    terms: Sequence[Mapping[str, Any]],
    without: Collection[str] = (),
) -> Free:
    """Make a person's free parameters again from a result's description, but for some of them."""
    kept = {}
    for name, span in ranges.items():
        if name not in without:
            kept[name] = Range(span["from"], span["to"], log=span["scale"] == "log")
    all_terms = [Term._make(term[field] for field in Term._fields) for term in terms]
    return Free(kept, [term for term in all_terms if term.is_personal and term.parameter in kept])
