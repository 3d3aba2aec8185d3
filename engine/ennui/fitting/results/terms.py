"""Reading a hierarchy's terms and courses from a fit's result, of which a part may be selected."""

import numpy as np
import xarray as xr

from ennui.arrays import Array
from ennui.fitting.effects.courses import Course, courses_of
from ennui.fitting.effects.terms import Term, stored_terms
from ennui.store.fits import read_description

_ENDS = "", "_low", "_high"


def _all_terms(fit: xr.Dataset, candidate: str) -> list[Term]:
    if "term" not in fit.dims or "effect_course" not in fit:
        return []
    return stored_terms(read_description(fit.attrs)["candidates"][candidate])


def terms_of(fit: xr.Dataset, candidate: str) -> list[Term]:
    """List the terms of a candidate's hierarchy that the dataset still has."""
    return [term for term in _all_terms(fit, candidate) if term.name in fit["term"].values]


def courses_in(fit: xr.Dataset, candidate: str) -> list[Course]:
    """List the courses of a candidate that the dataset still has."""
    courses = courses_of(_all_terms(fit, candidate))
    labels = [label for dim in ("term", "simple_effect") for label in fit.indexes.get(dim, [])]
    return [course for course in courses if course.name in labels]


def course_values(found: xr.Dataset, course: Course) -> tuple[Array, Array]:
    """Read a course and its change from one candidate's result.

    Each has three rows: the posterior median, and the two ends of its interval.
    """
    prefix, dim = ("simple", "simple_effect") if course.setting else ("effect", "term")
    own = found.sel({dim: course.name})
    values = np.array([own[f"{prefix}_course{end}"] for end in _ENDS])
    return values, np.array([own[f"{prefix}_change{end}"] for end in _ENDS])
