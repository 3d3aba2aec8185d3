"""Link functions, which map a parameter's allowed values onto the whole real line.

A hierarchy is linear on that *link scale*.
"""

from typing import Literal, NamedTuple

import numpy as np

from ennui import limits
from ennui.arrays import Array

_LARGEST_EXPONENT = np.log(limits.MAGNITUDE)
_SMALLEST_DISTANCE = 1 / limits.MAGNITUDE  # from a bound, so that every link value is finite


class Link(NamedTuple):
    """The link function of a parameter that has these bounds. It is increasing.

    It is the log of the distance from a single bound, the logit of the position between two, and
    the identity if there is none. Distance from an upper bound is negated after its log is taken.
    """

    lower: float | None = None
    upper: float | None = None
    # Fits of release 0.3.0 took the logit of the position in the range, which could be logarithmic.
    is_of_logarithm: bool = False

    @property
    def name(self) -> Literal["identity", "log", "logit"]:
        if self.lower is None and self.upper is None:
            return "identity"
        return "log" if self.lower is None or self.upper is None else "logit"

    def __call__(self, values: Array) -> Array:
        """Map a parameter's values to the link scale."""
        if self.is_of_logarithm:
            return self._of_logarithms()(np.log(values))
        if self.name == "identity":
            return values
        above_lower, below_upper = self._log_distances(values)
        return above_lower - below_upper

    def inverse(self, linked: Array) -> Array:
        """Map values on the link scale to the parameter's own. None lies on a bound."""
        if self.is_of_logarithm:
            return np.asarray(np.exp(self._of_logarithms().inverse(linked)))
        if self.name == "identity":
            return linked
        # A fit spends much of its time here, so the steps share one array.
        values = linked.clip(-_LARGEST_EXPONENT, _LARGEST_EXPONENT)
        if self.upper is None:
            np.exp(values, out=values)
            values += self.lower
        elif self.lower is None:
            values = self.upper - np.exp(-values)
        else:
            np.exp(np.negative(values, out=values), out=values)
            values += 1
            np.divide(self.upper - self.lower, values, out=values)
            values += self.lower
        # Rounding could reach a bound that the model excludes.
        least = -np.inf if self.lower is None else np.nextafter(self.lower, np.inf)
        greatest = np.inf if self.upper is None else np.nextafter(self.upper, -np.inf)
        return np.asarray(values.clip(least, greatest, out=values))

    def log_jacobian(self, values: Array) -> Array:
        """Give the log of the inverse's derivative at these values, up to a constant."""
        above_lower, below_upper = self._log_distances(values)
        return above_lower + below_upper

    def _log_distances(self, values: Array) -> tuple[Array, Array]:
        """Give the log of the distance from each bound, or 0 where there is no bound."""
        above = np.ones_like(values) if self.lower is None else values - self.lower
        below = np.ones_like(values) if self.upper is None else self.upper - values
        return np.log(above.clip(_SMALLEST_DISTANCE)), np.log(below.clip(_SMALLEST_DISTANCE))

    def _of_logarithms(self) -> "Link":
        assert self.lower and self.upper
        return Link(np.log(self.lower), np.log(self.upper))
