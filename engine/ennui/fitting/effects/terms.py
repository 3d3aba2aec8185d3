"""The terms of a hierarchy, and the covariates of which they are products.

For person i on trial t, a parameter on its link scale is a_i + Σ c_i x_it. The intercept a_i and
the slopes c_i are the person's *coefficients*. Each is normal about a group mean, which the terms
between people shift: a term x_i shifts the mean of a, and a term x_it x_i that of c.
"""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from ennui.arrays import Array


class Covariate(NamedTuple):
    """One column of numbers that a formula makes from a column of the data.

    It is that column itself, its log, one degree of its polynomial, or the indicator of one level.
    """

    column: str
    is_log: bool = False
    degree: int = 1
    # Above degree 1, the coefficients of the orthogonal polynomials' recurrence.
    recurrence: Mapping[str, list[float]] = {}
    level: str | None = None
    levels: tuple[str, ...] = ()  # of a factor, beginning with the reference level
    # One that is split gives two: the departure from the person's own mean, and that mean.
    part: Literal["whole", "departure", "mean"] = "whole"
    is_within: bool = False  # it varies within a person
    divides_groups: bool = False  # it is constant within each person, and takes two values
    centre: float = 0.0
    scale: float = 1.0
    # The ends of its course, as `along_course` takes them.
    low: float = 0.0
    high: float = 1.0

    @property
    def name(self) -> str:
        """Its label, such as "trial", "trial^2", "log(dose)", "group=patient" or "mean(sleepy)"."""
        name = f"log({self.column})" if self.is_log else self.column
        if self.degree > 1:
            name += f"^{self.degree}"
        if self.level is not None:
            name += f"={self.level}"
        return f"mean({name})" if self.part == "mean" else name

    @property
    def variable(self) -> str:
        """What it is a function of. The covariates of one variable move together in a course."""
        return self.name if self.part == "mean" else self.column

    @property
    def is_factor(self) -> bool:
        """Whether its variable is a factor. A person's share of a level is a number."""
        return self.level is not None and self.part != "mean"

    def basis(self, numbers: Array) -> Array:
        """Transform the numbers of its column, or the indicator of its level."""
        if self.degree == 1:
            return np.log(numbers) if self.is_log else numbers
        from formulaic.transforms import poly

        state = {key: dict(enumerate(values)) for key, values in self.recurrence.items()}
        return np.asarray(poly(numbers, self.degree, _state=state))[:, -1]

    def standardised(self, basis: Array) -> Array:
        """Centre and scale values of the basis."""
        return (basis - self.centre) / self.scale

    def along_course(self, values: Array) -> Array:
        """Give its standardised values where its variable has these values."""
        return self.standardised(values if self.part == "mean" else self.basis(values))


class Term(NamedTuple):
    """The effect of a product of covariates on a parameter. With none, it is the intercept."""

    parameter: str
    covariates: tuple[Covariate, ...] = ()
    # The term whose coefficient it shifts. It is None if each person has their own coefficient.
    shifts: str | None = None
    # The SD of the effect's prior. An intercept, whose prior is its range, has the default here.
    prior_sd: float = 1.0

    @property
    def name(self) -> str:
        """Its label in a result, such as "beta", "beta:trial" or "beta:trial:group=patient"."""
        return ":".join([self.parameter, *(covariate.name for covariate in self.covariates)])

    @property
    def key(self) -> tuple[str, frozenset[str]]:
        """What identifies it, in whichever order a formula has its covariates."""
        return self.parameter, frozenset(covariate.name for covariate in self.covariates)

    @property
    def is_personal(self) -> bool:
        """Whether each person has their own coefficient of it."""
        return self.shifts is None

    @property
    def is_slope(self) -> bool:
        """Whether it is personal, and not the intercept."""
        return self.is_personal and bool(self.covariates)

    @property
    def multipliers(self) -> list[Covariate]:
        """The covariates whose product multiplies a person's slope, or the shift of a mean."""
        return [each for each in self.covariates if self.is_personal or not each.is_within]

    @property
    def group_indicator(self) -> Covariate | None:
        """The covariate whose two groups differ in the spread of the coefficient that it shifts."""
        if self.is_personal or len(self.multipliers) > 1:
            return None
        return self.multipliers[0] if self.multipliers[0].divides_groups else None

    def as_stored(self) -> dict[str, Any]:
        """Describe it as a result's header does."""
        covariates = [covariate._asdict() for covariate in self.covariates]
        return {"name": self.name, **self._asdict(), "covariates": covariates}


def stored_terms(candidate: Mapping[str, Any]) -> list[Term]:
    """Read the terms from a result's description of a candidate."""
    terms = []
    for stored in candidate["terms"]:
        covariates = tuple(
            Covariate(**each | {"levels": tuple(each["levels"])}) for each in stored["covariates"]
        )
        terms.append(Term(stored["parameter"], covariates, stored["shifts"], stored["prior_sd"]))
    return terms
