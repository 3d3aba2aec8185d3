"""One person's log-likelihood under one candidate: its maximum, and a sample of its posterior."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from ennui.arrays import Array
from ennui.declare.likelihood import Observed
from ennui.errors import RunFailed
from ennui.fitting.candidates import Candidate
from ennui.fitting.inference import mixture, sampling, search
from ennui.fitting.inference.sampling import Sample
from ennui.fitting.likelihood import LogLikelihood, likelihood_of

LEAST_SHARE = 0.2
"""Of `draws`. With fewer effective ones, a posterior is poorly sampled."""

_EVALUATIONS_PER_DRAW = 200  # at the most, for each effective draw that `draws` asks for
_CALLS_TOGETHER = 4  # of the kernel, whose values are computed at once
_SMOOTH_BATCH = 512  # the fewest points at a time
_ROUGH_BATCH = 1024  # and where the likelihood may have narrow spikes

# The quick way serves a single peak in a few dimensions.
_QUICK_DIMENSIONS = 3
_QUICK_STARTS = 6  # one in so many of `starts` is climbed
_QUICK_PROPOSALS = 3

# The careful way begins about every search's end that is within so many nats of the best.
_RIVAL_PEAK = 8.0
_MOST_PEAKS = 12
_WIDE_SDS = (1.0, 0.25)  # in SDs of the prior, as is the next
_FARTHEST_START = 5.0
_MISSED_PEAK = 2.0  # nats above every draw, and one more for each parameter


class _Stopped(Exception):
    """The task was told to give up."""


class Person:
    """A person's log-likelihood of their scored trials, in each of the forms that a fit needs."""

    def __init__(
        self, candidate: Candidate, observed: Observed, stop: Array, with_effects: bool = False
    ) -> None:
        self.impossible_count = 0
        self.is_smooth = likelihood_of(candidate.model).smooth
        self.observed = observed
        self._free = candidate.free
        self._stop = stop
        moved = self._free.moved if with_effects else ()
        self._function = LogLikelihood(candidate.study, self._free.names, [observed], stop, moved)

    def _counted(self, heights: Array) -> Array:
        self.impossible_count += int(np.isneginf(heights).sum())
        if self._stop[0]:
            raise _Stopped
        return heights

    def in_cube(self, points: Array) -> Array:
        """Score points of the unit cube of the ranges."""
        return self._counted(self._function(self._free.box.values(points)))

    def at_points(self, points: Array) -> Array:
        """Score points of the standard normal, whose distribution function maps to that cube."""
        return self.in_cube(special.ndtr(points))

    def at_coefficients(self, coefficients: Array) -> Array:
        """Score rows of a hierarchy's coefficients."""
        [course] = self._function.courses
        totals = []
        for rows in _in_pieces(coefficients, _CALLS_TOGETHER * self._function.most_sets):
            by_parameter = self._free.values_by_phase(rows, self.observed, course)
            pieces = [_in_pieces(each, self._function.most_sets) for each in by_parameter]
            for values in zip(*pieces, strict=True):
                totals.append(self._function.of_sets(values, len(values[0]), self._free.box.ends))
            if self._stop[0]:
                raise _Stopped
        return self._counted(np.concatenate(totals))


def _in_pieces(rows: Array, size: int) -> list[Array]:
    return [rows[first : first + size] for first in range(0, len(rows), size)]


def sample_carefully(
    person: Person,
    log_likelihood: sampling.LogLikelihood,
    proposal: mixture.Mixture,
    rng: np.random.Generator,
    draws: int,
) -> Sample:
    """Sample a person's posterior. One with jumps is dear, so fewer of its draws need count."""
    found = sampling.sample(
        log_likelihood,
        proposal,
        rng,
        goal=draws if person.is_smooth else int(LEAST_SHARE * draws),
        most_evaluations=_EVALUATIONS_PER_DRAW * draws,
        least_batch=_SMOOTH_BATCH if person.is_smooth else _ROUGH_BATCH,
    )
    if found is None:
        raise RunFailed("every set of values hit a cap. Narrow the ranges, or raise the cap")
    return found


def sd_in_cube(posterior: Sample) -> Array:
    """Find the posterior's SD along each side of the ranges' unit cube."""
    points = special.ndtr(posterior.points)
    return np.asarray(np.sqrt(posterior.weights @ (points - posterior.weights @ points) ** 2))


class _Searches:
    """The searches for a person's maximum so far, and the proposals that they suggest."""

    def __init__(self, person: Person, dimensions: int, settings: Mapping[str, Any]) -> None:
        self._person = person
        seed = settings["root_seed"]
        if person.is_smooth:
            starts = search.starting_points(person.in_cube, dimensions, settings["starts"], seed)
            first, self._other_starts = np.split(starts, [math.ceil(len(starts) / _QUICK_STARTS)])
            self._ends = [search.climb(person.in_cube, start) for start in first]
        else:
            self._other_starts = np.zeros((0, dimensions))
            self._ends = search.by_evolution(person.in_cube, dimensions, seed)
        higher = search.off_plateau(person.in_cube, (self.best.point, self.best.height))
        if higher[1] > self.best.height:
            self._ends.append(higher)

    @property
    def best(self) -> search.Optimum:
        return search.best_of(self._ends, self._person.is_smooth)

    @property
    def all_agree(self) -> bool:
        return self.best.agreeing == len(self._ends)

    def climb_from_best_of(self, posterior: Sample) -> None:
        start = special.ndtr(posterior.best_point)
        person = self._person
        self._ends.append(
            search.near(person.in_cube, start, sd_in_cube(posterior), person.is_smooth)
        )

    def climb_more_if_they_disagree(self) -> None:
        """Climb from the starts that are left, unless all searches so far agree."""
        if self.all_agree:
            return
        self._ends += [search.climb(self._person.in_cube, start) for start in self._other_starts]
        self._other_starts = self._other_starts[:0]

    def narrow_proposal(self) -> mixture.Mixture:
        """Make a proposal that is about as wide as the highest peak."""
        peak = special.ndtri(self.best.point).clip(-_FARTHEST_START, _FARTHEST_START)
        return sampling.first_proposal(self._person.at_points, peak)

    def wide_proposal(self) -> mixture.Mixture:
        """Make one that closes in on the peaks from afar, and so meets their ridges on the way."""
        highest_first = sorted(self._ends, key=lambda end: -end[1])[:_MOST_PEAKS]
        lowest = self.best.height - _RIVAL_PEAK
        peaks = special.ndtri([point for point, height in highest_first if height >= lowest])
        centres = peaks.clip(-3, 3).repeat(len(_WIDE_SDS), axis=0)
        sds = np.tile(_WIDE_SDS, len(peaks))[:, None] * np.ones(centres.shape)
        return mixture.around(centres, sds)


def search_and_sample(
    person: Person, dimensions: int, rng: np.random.Generator, settings: Mapping[str, Any]
) -> tuple[search.Optimum, Sample]:
    """Find the maximum in the unit cube, and sample the posterior. Each helps the other.

    The searches show the sampler where to begin, and its best point begins one more. The quick way
    stands if its proposal soon fits and all the searches agree. Otherwise it is done with care.
    """
    draws = settings["draws"]
    searches = _Searches(person, dimensions, settings)
    if person.is_smooth and dimensions <= _QUICK_DIMENSIONS and searches.all_agree:
        quick = sampling.sample(
            person.at_points,
            searches.narrow_proposal(),
            rng,
            goal=draws,
            most_evaluations=_EVALUATIONS_PER_DRAW * draws,
            most_proposals=_QUICK_PROPOSALS,
        )
        if quick and quick.effective >= draws:
            searches.climb_from_best_of(quick)
            if searches.all_agree:
                return searches.best, quick

    searches.climb_more_if_they_disagree()
    posterior = sample_carefully(person, person.at_points, searches.wide_proposal(), rng, draws)
    searches.climb_from_best_of(posterior)
    searches.climb_more_if_they_disagree()
    if searches.best.height > posterior.best_height + _MISSED_PEAK + dimensions:
        again = sample_carefully(person, person.at_points, searches.narrow_proposal(), rng, draws)
        posterior = max(posterior, again, key=lambda each: each.log_evidence)
    return searches.best, posterior
