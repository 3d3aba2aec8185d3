"""The group's posterior, from draws of each person's coefficients.

The likelihood of the group's parameters is the product of each person's evidence under them. That
comes from reweighting the person's draws, so it takes no call of the model. The group's posterior
is then sampled as a person's is (Tran et al., 2013; Gunawan et al., 2020).
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from ennui_kernels import reweighting
from ennui_kernels.simd import LANES, vectors
from scipy import special

from ennui.arrays import Array
from ennui.dispatch.threads import Value
from ennui.fitting.inference import mixture, sampling
from ennui.fitting.inference.pools import LOGISTIC_WIDTH, Pool, Prior
from ennui.fitting.inference.population import GroupDraws, Population
from ennui.fitting.inference.sampling import Sample

# Draws cannot resolve an SD that is far below their own spread, so a smaller one is scored as
# this share of that. The likelihood is nearly flat there, since it goes by the SD's square.
_FINEST_SD = 0.2
_EVALUATIONS_PER_DRAW = 100
_LEAST_WEIGHT = 1e-300
_SMALL_GROUP = 10  # people
_FEWEST_EFFECTIVE = 500  # draws of the group, from which one person is left out


class Hierarchy:
    """The hierarchy of one candidate, given a pool of its people's draws."""

    def __init__(self, population: Population, pool: Pool, thread_count: int) -> None:
        self._population = population
        self._pool = pool
        self._thread_count = thread_count
        weights = pool.weights[..., None]
        self._means = (weights * pool.coefficients).mean(axis=1)
        squares = (pool.coefficients - self._means[:, None]) ** 2
        self._finest_sd = _FINEST_SD * np.sqrt((weights * squares).mean(axis=1))

        _, draws, coefficient_count = pool.coefficients.shape
        self._draws = []
        # A draw's weight multiplies the ratio of the two priors, so it divides the pool's own.
        log_priors = pool.log_prior - np.log(pool.weights.clip(_LEAST_WEIGHT))
        for coefficients, log_prior in zip(pool.coefficients, log_priors, strict=True):
            own = reweighting.Draws(
                vectors(draws // LANES, coefficient_count),
                vectors(draws // LANES),
                float(log_prior.min()),
                vectors(draws // LANES),
                np.zeros(coefficient_count),
            )
            in_vectors = coefficients.reshape(-1, LANES, coefficient_count)
            np.asarray(own.coefficients)[:] = in_vectors.transpose(0, 2, 1)
            np.asarray(own.log_prior)[:] = log_prior.reshape(-1, LANES)
            self._draws.append(own)

    def _by_person(self, work: Callable[[int], Value]) -> Iterator[Value]:
        # joblib looks for results every 10 ms, which is longer than most of these calls take.
        with ThreadPoolExecutor(self._thread_count) as threads:
            yield from threads.map(work, range(len(self._draws)))

    def normals_of(self, person: int, group: GroupDraws) -> tuple[Array, Array]:
        """Give the means and SDs of a person's coefficients under each draw of the group."""
        means, sds = self._population.normals_of(person, group)
        return means, np.maximum(sds, self._finest_sd[person])

    def log_evidence_of(self, person: int, group: GroupDraws) -> Array:
        """Find a person's log evidence under each draw of the group's parameters."""
        log_ratios = np.zeros(len(group.effects))
        means, sds = self.normals_of(person, group)
        reweighting.log_mean_ratios(self._draws[person], means, sds, log_ratios)
        return np.asarray(self._pool.log_evidence[person] + log_ratios)

    def sample(
        self, rng: np.random.Generator, goal: int, draws: int, earlier: Sample | None = None
    ) -> Sample:
        """Sample the group's posterior, until `goal` draws are effective.

        Its budget is in proportion to `draws`. An `earlier` sample shortens the search.
        """

        def log_likelihood(points: Array) -> Array:
            group = self._population.parameters_at(points)
            total = np.zeros(len(points))
            for of_person in self._by_person(lambda person: self.log_evidence_of(person, group)):
                total += of_person
            return total

        if earlier:
            proposal = mixture.nearly_normal(earlier.points, earlier.weights)
        else:
            guess = self._population.point_near(self._means, np.median(self._finest_sd, axis=0))
            proposal = sampling.first_proposal(log_likelihood, guess)
        most = _EVALUATIONS_PER_DRAW * draws
        found = sampling.sample(log_likelihood, proposal, rng, goal=goal, most_evaluations=most)
        assert found  # no parameters of a group are impossible
        return found

    def next_prior(self, group: GroupDraws, round: int) -> Prior:
        """Make a prior a little wider than what the group's posterior expects of each person."""
        centres = []
        variances = []
        for person in range(len(self._draws)):
            means, sds = self._population.normals_of(person, group)
            centres.append(means.mean(axis=0))
            variances.append((sds**2).mean(axis=0) + means.var(axis=0))
        return Prior(np.array(centres), LOGISTIC_WIDTH * np.sqrt(variances), round)

    def draw_people(self, group: GroupDraws, rng: np.random.Generator) -> tuple[Array, Array]:
        """Pick one of each person's draws under each draw of the group.

        Returns
        -------
        The positions of the picks in the pool, by person and draw; and the variance that each
        person's pool adds to a log evidence.
        """
        pool = self._pool
        uniforms = rng.random((len(self._draws), len(group.effects)))

        def draw(person: int) -> tuple[Array, float]:
            own = self._draws[person]
            means, sds = self.normals_of(person, group)
            picks = np.zeros(len(sds), np.int64)
            use = vectors(len(own.weights))
            reweighting.pick_draws(own, means, sds, uniforms[person], picks, use)
            shares = np.asarray(use).ravel() / len(sds)
            # This is the variance of random points. That of quasi-random ones is lower.
            return picks, np.sum((shares - 1 / len(shares)) ** 2)

        picks, variances = zip(*self._by_person(draw), strict=True)
        is_resampled = (pool.weights == 1).all(axis=1)  # which hides the error before that
        return np.array(picks), np.array(variances) + is_resampled * pool.log_evidence_se**2

    def evidence_given_others(self, posterior: Sample) -> tuple[Array, Array]:
        """Find each person's log evidence under the group's posterior from the other people.

        Dividing the sample's weights by the person's own evidence takes them out of it. Give also
        the variance that this sample adds to each.
        """
        # In a large group one person hardly moves the posterior, so a part of the sample serves.
        step = min(len(self._draws) // _SMALL_GROUP, int(posterior.effective) // _FEWEST_EFFECTIVE)
        counted = np.flatnonzero(posterior.weights)[:: max(step, 1)]
        weights = posterior.weights[counted] / posterior.weights[counted].sum()
        group = self._population.parameters_at(posterior.points[counted])

        def leave_out(person: int) -> tuple[float, float]:
            log_weights = np.log(weights) - self.log_evidence_of(person, group)
            log_total = special.logsumexp(log_weights)
            return -log_total, np.sum((np.exp(log_weights - log_total) - weights) ** 2)

        log_evidence, variances = np.transpose(list(self._by_person(leave_out)))
        return log_evidence, variances
