"""The group's posterior, from draws of each person's logits.

Each person's a and c are normal, with the group's own mean and SD. The priors are:

    the mean of a             standard logistic, so that the group's median is uniform in its range
    b, and the mean of c      standard normal
    each SD                   half-normal of scale 1.5

The likelihood of the group's parameters is the product of each person's evidence under them. That
comes from reweighting the person's draws, so it takes no call of the model. The group's posterior
is then sampled as a person's is (Tran et al., 2013; Gunawan et al., 2020).
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from ennui_kernels import reweighting
from ennui_kernels.simd import LANES, vectors
from scipy import special

from ennui.arrays import Array
from ennui.dispatch.threads import Value
from ennui.fitting.effects import Term
from ennui.fitting.inference import mixture, sampling
from ennui.fitting.inference.sampling import Sample, from_logits, to_logits

_SD_SCALE = 1.5
# Draws cannot resolve an SD that is far below their own spread, so a smaller one is scored as
# this share of that. The likelihood is nearly flat there, since it goes by the SD's square.
_FINEST_SD = 0.2
_PRIOR_WIDTH = 0.7  # a logistic with this scale is 1.27 times as wide as the standard normal
_EVALUATIONS_PER_DRAW = 100


class Prior(NamedTuple):
    """A logistic prior on each of a person's logits, under which they are drawn in one round.

    Its tails are heavier than a normal's, so reweighting to the group's prior is safe.
    """

    centre: Array  # by logit; for a whole group, by person too
    scale: Array
    round: int = 0

    def log_density(self, logits: Array) -> Array:
        standard = (logits - self.centre) / self.scale
        by_logit = special.log_expit(standard) + special.log_expit(-standard) - np.log(self.scale)
        return np.asarray(by_logit.sum(axis=-1))

    def of_person(self, person: int) -> "Prior":
        return self._replace(centre=self.centre[person])

    def serves_for(self, wanted: "Prior") -> bool:
        """Tell whether draws under this prior are nearly as good as those under the one wanted."""
        is_near = abs(self.centre - wanted.centre) <= 0.75 * wanted.scale
        widths = self.scale / wanted.scale
        return bool(is_near.all() and (widths >= 0.8).all() and (widths <= 1.6).all())


class Pool(NamedTuple):
    """Everyone's draws under one prior, by person."""

    prior: Prior
    logits: Array  # by draw and logit too
    log_evidence: Array
    log_evidence_se: Array
    effective_draws: Array


class GroupDraws(NamedTuple):
    """Draws of the group's parameters, with a row for each."""

    effects: Array  # of each term: the mean of a or c, or b itself
    spreads: Array  # the SD of each personal term


class Hierarchy:
    """The hierarchy of one candidate, given a pool of its people's draws.

    `traits` has each person's x of each term. Only those of the effects between people are read.
    """

    def __init__(self, terms: Sequence[Term], traits: Array, pool: Pool, thread_count: int) -> None:
        self._thread_count = thread_count
        self._pool = pool
        self._is_intercept = np.array([not term.column for term in terms])
        # A person's mean logits are the effects times their matrix in `_designs`.
        personal = [term for term in terms if term.is_personal]
        self._designs = np.zeros((len(traits), len(terms), len(personal)))
        for index, term in enumerate(terms):
            if term.is_personal:
                self._designs[:, index, personal.index(term)] = 1.0
            else:
                self._designs[:, index, personal.index(Term(term.parameter))] = traits[:, index]
        self._finest_sd = _FINEST_SD * np.median(pool.logits.std(axis=1), axis=0)

        _, draws, logit_count = pool.logits.shape
        self._draws = []
        for person, logits in enumerate(pool.logits):
            own = reweighting.Draws(
                vectors(logit_count, draws // LANES),
                vectors(draws // LANES),
                vectors(draws // LANES),
            )
            np.asarray(own.logits).flat[:] = logits.T
            np.asarray(own.log_prior).flat[:] = pool.prior.of_person(person).log_density(logits)
            self._draws.append(own)

    def _by_person(self, work: Callable[[int], Value]) -> Iterator[Value]:
        # joblib looks for results every 10 ms, which is longer than most of these calls take.
        with ThreadPoolExecutor(self._thread_count) as threads:
            yield from threads.map(work, range(len(self._draws)))

    def parameters_at(self, points: Array) -> GroupDraws:
        """Map points of the standard normal to the group's parameters, under their priors."""
        of_effects, of_spreads = np.split(points, [len(self._is_intercept)], axis=1)
        effects = np.where(self._is_intercept, to_logits(of_effects), of_effects)
        return GroupDraws(effects, -_SD_SCALE * special.ndtri(special.ndtr(-of_spreads) / 2))

    def _first_guess(self) -> Array:
        """Guess the posterior's peak, by a regression of the people's posterior means."""
        _, term_count, _ = self._designs.shape
        means = self._pool.logits.mean(axis=1)
        regressors = self._designs.transpose(0, 2, 1).reshape(-1, term_count)
        gram = regressors.T @ regressors + np.eye(term_count)
        effects = np.linalg.solve(gram, regressors.T @ means.ravel())
        spreads = np.hypot((means - effects @ self._designs).std(axis=0), self._finest_sd)
        of_effects = np.where(self._is_intercept, from_logits(effects), effects)
        of_spreads = -special.ndtri(2 * special.ndtr(-spreads / _SD_SCALE))
        return np.append(of_effects, of_spreads)

    def log_evidence_of(self, person: int, group: GroupDraws) -> Array:
        """Find a person's log evidence under each draw of the group's parameters."""
        means = group.effects @ self._designs[person]
        sds = np.maximum(group.spreads, self._finest_sd)
        log_ratios = np.zeros(len(means))
        reweighting.log_mean_ratios(self._draws[person], means, sds, log_ratios)
        return np.asarray(self._pool.log_evidence[person] + log_ratios)

    def sample(self, rng: np.random.Generator, goal: int, earlier: Sample | None = None) -> Sample:
        """Sample the group's posterior. An `earlier` sample of it shortens the search."""

        def log_likelihood(points: Array) -> Array:
            group = self.parameters_at(points)
            total = np.zeros(len(points))
            for of_person in self._by_person(lambda person: self.log_evidence_of(person, group)):
                total += of_person
            return total

        if earlier:
            proposal = mixture.fitted_to(earlier.points, earlier.weights, 1, rng)
        else:
            proposal = sampling.first_proposal(log_likelihood, self._first_guess())
        most = _EVALUATIONS_PER_DRAW * self._pool.logits.shape[1]
        found = sampling.sample(log_likelihood, proposal, rng, goal=goal, most_evaluations=most)
        assert found  # no parameters of a group are impossible
        return found

    def next_prior(self, group: GroupDraws) -> Prior:
        """Make a prior a little wider than what the group's posterior expects of each person."""
        centre = group.effects.mean(axis=0) @ self._designs
        covariance = np.atleast_2d(np.cov(group.effects.T))
        doubt = np.einsum("pti,tu,pui->pi", self._designs, covariance, self._designs)
        variance = (group.spreads**2).mean(axis=0) + doubt.max(axis=0)
        return Prior(centre, _PRIOR_WIDTH * np.sqrt(variance), self._pool.prior.round + 1)

    def draw_people(self, group: GroupDraws, rng: np.random.Generator) -> tuple[Array, float]:
        """Draw everyone's logits under each draw of the group, by person, draw and logit.

        Give also the variance that the pool adds to the group's log evidence.
        """
        pool = self._pool
        sds = np.maximum(group.spreads, self._finest_sd)
        uniforms = rng.random((len(self._draws), len(sds)))

        def draw(person: int) -> tuple[Array, float]:
            own = self._draws[person]
            means = group.effects @ self._designs[person]
            picks = np.zeros(len(sds), np.int64)
            use = vectors(len(own.weights))
            reweighting.pick_draws(own, means, sds, uniforms[person], picks, use)
            ratios = np.asarray(use) / np.asarray(use).mean()
            effective = min(pool.effective_draws[person], ratios.size)
            return pool.logits[person, picks], ratios.var() / effective

        drawn = []
        variance = float(np.sum(pool.log_evidence_se**2))
        for logits, own_variance in self._by_person(draw):
            drawn.append(logits)
            variance += own_variance
        return np.array(drawn), variance
