"""A posterior and its evidence, by adaptive importance sampling.

The prior is the standard normal, so a caller maps these *points* to its own parameters. Points are
drawn from a proposal, and each is weighted by likelihood × prior / proposal. The mean weight is the
evidence. No gradient or curvature is used, so bounds, ridges and jumps need no special care.

A poor proposal is replaced by one that is fitted to all the points so far. The answer comes from
the last proposal's points alone, since those that it was fitted to would bias it.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from ennui.arrays import Array
from ennui.fitting.inference.mixture import Mixture, around, fitted_to, log_prior

LogLikelihood = Callable[[Array], Array]
"""From points, (n, dimensions), to their log-likelihoods. One may be -inf."""

_BATCH = 128  # points come in multiples of it
_STEPS = 8 * 2.5 ** -np.arange(16)  # by which a peak's width is measured
_FIRST_WIDTHS = np.array([[1.0], [1.5], [3.0], [10.0]])  # of the first proposal, in those widths
GOOD_EFFICIENCY = 0.4  # a proposal is kept if this share of its draws is effective
_FLATTENING = 0.3  # the share of the log-likelihood that a late proposal leaves out
_LOST_ERRORS = 3  # by which all the points' evidence may exceed that of the last proposal's
_MOST_COMPONENTS = 12
_MOST_FITTED = 2048  # points, of those with the most weight


def to_logits(points: Array) -> Array:
    """Map the standard normal to the standard logistic, which is the logit of a uniform."""
    log_tail = special.log_ndtr(-abs(points))
    return np.asarray(np.sign(points) * (np.log1p(-np.exp(log_tail)) - log_tail))


def from_logits(logits: Array) -> Array:
    """Undo `to_logits`."""
    return np.asarray(-np.sign(logits) * special.ndtri_exp(special.log_expit(-abs(logits))))


def _relative(log_weights: Array) -> Array:
    """Give the weights as shares of the largest. If all are 0, they stay so."""
    return np.asarray(np.exp(log_weights - max(log_weights.max(), -np.finfo(float).max)))


def _effective_count(weights: Array) -> float:
    """Count the independent draws that weighted ones are worth (Kish, 1965)."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


class Sample(NamedTuple):
    """Weighted points from a posterior."""

    points: Array
    heights: Array  # their log-likelihoods
    weights: Array  # which sum to 1
    log_evidence: float
    effective: float  # draws
    evaluations: int  # of the likelihood, in all
    best_point: Array  # of the highest likelihood among those
    best_height: float  # its log-likelihood

    @property
    def log_evidence_se(self) -> float:
        return math.sqrt(max(1 / self.effective - 1 / len(self.points), 0.0))

    def resampled(self, rng: np.random.Generator, count: int) -> Array:
        """Give so many points of equal weight."""
        return np.asarray(self.points[self.resampled_positions(rng, count)])

    def resampled_positions(self, rng: np.random.Generator, count: int) -> Array:
        """Pick the positions of so many points of equal weight, by systematic resampling.

        The copies of a point stand together, so that their autocorrelation shows what they are
        worth. The points come in a random order.
        """
        order = rng.permutation(len(self.points))
        marks = (np.arange(count) + rng.random()) / count
        picks = self.weights[order].cumsum().searchsorted(marks).clip(max=len(order) - 1)
        return np.asarray(order[picks])


class _History:
    """All the points that have been drawn, and the proposals that they came from."""

    def __init__(self, dimensions: int) -> None:
        self.points = np.zeros((0, dimensions))
        self.heights = np.zeros(0)  # their log-likelihoods
        self._proposals: list[tuple[Mixture, int]] = []  # each with the number of its points
        self._density = np.zeros(0)  # at those points, summed over the proposals by that number

    def add(self, points: Array, heights: Array) -> None:
        self.points = np.vstack([self.points, points])
        self.heights = np.append(self.heights, heights)

    def log_weights_since(self, proposal: Mixture) -> Array:
        """Weigh the latest points, which are all from this proposal, as if there were no others."""
        fresh = slice(len(self._density), None)
        points = self.points[fresh]
        return self.heights[fresh] + log_prior(points) - np.log(proposal.density(points))

    def close(self, proposal: Mixture) -> Array:
        """Draw no more from a proposal. Weigh all points as draws from the mixture of all so far.

        Thus no region that was ever found is forgotten (Cornuet et al., 2012).
        """
        fresh = self.points[len(self._density) :]
        of_earlier = np.zeros(len(fresh))
        for earlier, count in self._proposals:
            of_earlier += count * earlier.density(fresh)
        self._proposals.append((proposal, len(fresh)))
        self._density = np.append(self._density, of_earlier)
        self._density += len(fresh) * proposal.density(self.points)
        return self.heights + log_prior(self.points) - np.log(self._density / len(self.points))

    def as_sample(self, log_weights: Array) -> Sample:
        """Make a sample of the latest points, which have these weights."""
        weights = _relative(log_weights)
        return Sample(
            points=self.points[-len(weights) :],
            heights=self.heights[-len(weights) :],
            weights=weights / weights.sum(),
            log_evidence=float(log_weights.max() + np.log(weights.mean())),
            effective=_effective_count(weights),
            evaluations=len(self.points),
            best_point=self.points[self.heights.argmax()],
            best_height=float(self.heights.max()),
        )


def first_proposal(log_likelihood: LogLikelihood, peak: Array) -> Mixture:
    """Make a proposal from the posterior's mean and SD along each axis through a peak."""
    offsets = np.sort(np.concatenate([-_STEPS, [0.0], _STEPS]))
    lines = peak + offsets[:, None, None] * np.eye(len(peak))  # by offset, axis and coordinate
    points = lines.reshape(-1, len(peak))
    heights = (log_likelihood(points) + log_prior(points)).reshape(len(offsets), -1)
    weights = np.array([_relative(line) for line in heights.T]) * np.gradient(offsets) + 1e-300
    weights /= weights.sum(axis=1, keepdims=True)
    shift = weights @ offsets
    # From the mean distance, which a far plateau moves less than it does the variance. A peak that
    # only one offset hits is as wide as that offset's share of the line.
    distances = abs(offsets - shift[:, None]) + np.gradient(offsets) / 4
    sd = math.sqrt(math.pi / 2) * (weights * distances).sum(axis=1)
    sds = np.minimum(_FIRST_WIDTHS * sd, 1.0)
    return around(np.tile(peak + shift, (len(sds), 1)), sds)


def _next_proposal(
    points: Array, log_weights: Array, may_split: bool, rng: np.random.Generator
) -> Mixture | None:
    """Fit a proposal to weighted points, or give None if too few of them are possible."""
    dimensions = points.shape[1]
    heaviest = np.argsort(-log_weights)[:_MOST_FITTED]
    heaviest = heaviest[log_weights[heaviest] > -np.inf]
    if len(heaviest) < dimensions + 2:
        return None
    log_weights = log_weights[heaviest]
    # A few points may hold all the weight, and would give too narrow a proposal. The heaviest
    # then count alike (Koblents & Míguez, 2015).
    per_component = 8 * (dimensions + 1)
    effective = _effective_count(_relative(log_weights))
    wanted = min(max(per_component, int(math.sqrt(len(points)))), len(heaviest))
    if effective < wanted:
        log_weights = np.minimum(log_weights, log_weights[wanted - 1])
    weights = _relative(log_weights) + 1e-300
    count = int(_effective_count(weights) / per_component) if may_split else 1
    return fitted_to(points[heaviest], weights, min(max(count, 1), _MOST_COMPONENTS), rng)


def _whole_batches(count: float) -> int:
    return _BATCH * max(1, math.ceil(count / _BATCH))


def sample(
    log_likelihood: LogLikelihood,
    proposal: Mixture,
    rng: np.random.Generator,
    *,
    goal: int,
    most_evaluations: int,
    most_proposals: float = math.inf,
    least_batch: int = _BATCH,
) -> Sample | None:
    """Sample until `goal` draws are effective, beginning with this proposal.

    Past either limit it gives what it has. That is None if no point was possible.
    """
    history = _History(proposal.dimensions)
    least_batch = max(least_batch, 48 * proposal.dimensions)
    count = _whole_batches(least_batch)
    proposals = 1
    while True:
        points = proposal.draw(rng, count)
        history.add(points, log_likelihood(points))
        # The log weights of this proposal's points; and, below, of all points so far.
        log_latest = history.log_weights_since(proposal)
        effective = _effective_count(_relative(log_latest))
        spent = len(history.points)
        efficiency = effective / len(log_latest)
        still_needed = (goal - effective) / max(efficiency, 1e-9)
        # Adapting again is likely to cost about as much as it has so far.
        is_kept = efficiency >= GOOD_EFFICIENCY or (effective >= goal / 5 and still_needed <= spent)
        if effective < goal and is_kept and spent < most_evaluations:
            count = _whole_batches(min(still_needed, most_evaluations - spent))
            continue

        log_all = history.close(proposal)
        if effective >= goal:
            found = history.as_sample(log_latest)
            # A proposal can fit one region well, and have lost another that earlier points found.
            lost = history.as_sample(log_all).log_evidence - found.log_evidence
            if lost <= _LOST_ERRORS * goal**-0.5:
                return found
        if spent >= most_evaluations or proposals >= most_proposals:
            return history.as_sample(log_all) if log_all.max() > -np.inf else None
        wanted = log_all
        if proposals > 2:
            # The posterior is no simple peak, so cover a flatter one, which reaches into its arms.
            wanted = log_all - _FLATTENING * np.nan_to_num(history.heights, neginf=0.0)
        proposal = _next_proposal(history.points, wanted, proposals > 1, rng) or proposal
        proposals += 1
        count = _whole_batches(max(least_batch, spent / 4))
