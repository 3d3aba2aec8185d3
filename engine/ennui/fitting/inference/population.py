"""The group's parameters, their priors, and the distribution that they give each person.

Each of a person's coefficients is normal, with the group's own mean and SD. With s for the
parameter's unit on its link scale, the priors are:

    the mean of an intercept             such that the group's median has the prior of its range
    any other effect                     normal with SD s, unless [priors] gives another
    each SD between people               half-normal of scale 1.5 s
    the log ratio of two groups' SDs     standard normal
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from ennui.arrays import Array
from ennui.declare.likelihood import Observed
from ennui.fitting.free import Free

_SD_SCALE = 1.5
_FARTHEST_GUESS = 3.0  # in SDs of the prior


class GroupDraws(NamedTuple):
    """Draws of the group's parameters, with a row for each."""

    effects: Array  # of each term
    spreads: Array  # the SD of each personal term's coefficient
    log_spread_ratios: Array  # of each term that has a `group_indicator`


class Population:
    """The distribution of one candidate's coefficients over these people.

    The sampler works with *points* that are standard normal under the prior. Their coordinates
    stand for the effects, the spreads and the ratios, in that order.
    """

    def __init__(self, free: Free, everyone: Sequence[Observed]) -> None:
        self._free = free
        terms = free.terms
        personal = [term for term in terms if term.is_personal]
        positions = {term.name: position for position, term in enumerate(personal)}
        units = {term.parameter: term.prior_sd for term in terms if not term.covariates}
        self.units = np.array([units[term.parameter] for term in personal])  # by coefficient
        self._prior_sds = np.array([term.prior_sd for term in terms])

        # A person's means are the effects times their matrix of these.
        self._mean_designs = np.zeros((len(everyone), len(terms), len(personal)))
        # The logs of their SDs over the spreads are the log ratios times their matrix of these.
        self._spread_designs = np.zeros((len(everyone), 0, len(personal)))
        for index, term in enumerate(terms):
            of_term = self._mean_designs[:, index]
            if term.shifts is None:
                of_term[:, positions[term.name]] = 1.0
                continue
            for person, observed in enumerate(everyone):
                assert observed.covariates is not None
                of_term[person, positions[term.shifts]] = observed.covariates[0, index]
            if term.group_indicator:
                step = np.ptp(of_term[:, positions[term.shifts]])
                self._spread_designs = np.hstack([self._spread_designs, of_term[:, None] / step])

    def parameters_at(self, points: Array) -> GroupDraws:
        """Map points of the standard normal to the group's parameters, under their priors."""
        ends = np.cumsum([len(self._prior_sds), len(self.units)])
        of_effects, of_spreads, log_ratios = np.split(points, ends, axis=1)
        count = len(self._free.names)
        effects = of_effects * self._prior_sds
        medians = self._free.box.values(special.ndtr(of_effects[:, :count]))
        effects[:, :count] = self._free.linked(medians)
        # Past 37 the normal's tail rounds to 0.
        half_normals = -special.ndtri(special.ndtr(-of_spreads.clip(max=37)) / 2)
        return GroupDraws(effects, _SD_SCALE * self.units * half_normals, log_ratios.clip(-37, 37))

    def point_near(self, coefficients: Array, least_spreads: Array) -> Array:
        """Guess the posterior's peak, by a regression of a row of coefficients for each person."""
        count = len(self._free.names)
        regressors = self._mean_designs.transpose(0, 2, 1).reshape(-1, len(self._prior_sds))
        penalties = np.append(np.zeros(count), np.ones(len(self._prior_sds) - count))
        gram = regressors.T @ regressors + np.diag(penalties)
        effects = np.linalg.solve(gram, regressors.T @ coefficients.ravel())
        spreads = np.hypot((coefficients - effects @ self._mean_designs).std(axis=0), least_spreads)

        of_effects = effects / self._prior_sds
        [places] = self._free.box.points(self._free.unlinked(effects[None]))
        of_effects[:count] = special.ndtri(places)
        of_spreads = -special.ndtri(2 * special.ndtr(-spreads / (_SD_SCALE * self.units)))
        point = np.concatenate([of_effects, of_spreads, np.zeros(self._spread_designs.shape[1])])
        return point.clip(-_FARTHEST_GUESS, _FARTHEST_GUESS)

    def normals_of(self, person: int, group: GroupDraws) -> tuple[Array, Array]:
        """Give the means and SDs of a person's coefficients under each draw of the group."""
        means = group.effects @ self._mean_designs[person]
        if not group.log_spread_ratios.size:
            return means, group.spreads
        return means, group.spreads * np.exp(group.log_spread_ratios @ self._spread_designs[person])
