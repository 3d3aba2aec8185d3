"""Sensitivity analysis: the Sobol indices of each outcome's expected value.

A Saltelli sample is a set of points. Each point is several conditions: two independent draws of the
parameters, A and B, and then for each parameter a cross AB, which is A with that one taken from B.

SciPy's estimators (Saltelli et al., 2010) are products of these conditions' means. A mean over few
seeds is noisy, and the noise adds to each product the covariance of its two means. The spread over
seeds gives that covariance, whether or not the study is paired, so it is taken out again.

Here an outcome's `values` are an array of (point, condition of the point, seed). Its `indices` are
one vector: each parameter's first-order index, then each one's total index, then the seeds' share.
Pools take the place of seeds, and their SDs give the variance of single runs.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import stats

from ennui.analysis.moments import Moments, Rows
from ennui.analysis.outcomes import Block, Outcomes, of_dataset
from ennui.analysis.pools import as_equal_pools, conditions_are_independent
from ennui.analysis.views import as_dataset
from ennui.arrays import Array
from ennui.errors import BadInput
from ennui.store.dataset import Result
from ennui.store.header import Header, read_header
from ennui.study.sections import SALTELLI

_RESAMPLES = 499
_REWEIGHTINGS_AT_ONCE = 25
_FIRST_ORDER = "Share of the expected outcome's variance that a parameter explains alone"
_TOTAL_ORDER = "The same, with all its interactions"

# A point's conditions.
_A = slice(0, 1)
_B = slice(1, 2)
_A_AND_B = slice(0, 2)
_CROSSES = slice(2, None)


class _Points(NamedTuple):
    """What the indices are estimated from, with a row for each point of the sample."""

    means: Array  # over seeds, of each of its conditions
    explained_bias: Array  # what the means' noise adds to each index's numerator
    variance_bias: Array  # what it adds to their denominator, the variance of the means
    seed_variance: Array  # of single runs

    def take(self, rows: Array) -> "_Points":
        """Resample the points."""
        return _Points(*(field.take(rows, axis=0) for field in self))


def _reduce_seeds(values: Array) -> _Points:
    """Average over the seeds, and estimate from their spread how noisy the averages are."""
    seed_count = values.shape[2]
    freedom = max(seed_count - 1, 1)
    means = values.mean(axis=2)
    noise = values - means[..., None]
    seed_variance = noise[:, _A_AND_B].var(axis=2).mean(axis=1) * seed_count / freedom

    def covariance_of_means(first: Array, second: Array) -> Array:
        return np.asarray((first * second).sum(axis=2) / (seed_count * freedom))

    noise = noise - noise[:, _A_AND_B].mean(axis=(0, 1))  # a shift of all points moves no index
    change = noise[:, _CROSSES] - noise[:, _A]
    first_order_bias = covariance_of_means(noise[:, _B], change)
    total_order_bias = covariance_of_means(change, change) / 2
    variance_bias = covariance_of_means(noise[:, _A_AND_B], noise[:, _A_AND_B]).mean(axis=1)
    explained_bias = np.hstack([first_order_bias, total_order_bias])
    return _Points(means, explained_bias, variance_bias, seed_variance)


def _reduce_independent(means: Array, variances: Array, seed_count: int) -> _Points:
    """Do as `_reduce_seeds`, from the means and variances of conditions that share no noise."""
    noise = variances / seed_count
    total_order_bias = (noise[:, _CROSSES] + noise[:, _A]) / 2
    explained_bias = np.hstack([np.zeros_like(total_order_bias), total_order_bias])
    variance_bias = noise[:, _A_AND_B].mean(axis=1)
    return _Points(means, explained_bias, variance_bias, variances[:, _A_AND_B].mean(axis=1))


def _indices(points: _Points) -> Array:
    """Estimate the indices. They are NaN if the expected outcome does not vary."""
    means = points.means.T
    seed_variance = points.seed_variance.mean()
    shares = np.full(points.explained_bias.shape[1], np.nan)
    variance = means[_A_AND_B].var()
    if variance == 0:
        seed_share = 1.0 if seed_variance else np.nan
        return np.append(shares, seed_share)

    # Copies, since SciPy centres them in place. It fails on one parameter, so the last is doubled.
    crosses = np.vstack([means[_CROSSES], means[-1]])
    given = {"f_A": means[_A].copy(), "f_B": means[_B].copy(), "f_AB": crosses[:, None]}
    biased = stats.sobol_indices(func=given, n=len(points.means))
    explained = np.append(biased.first_order[:-1], biased.total_order[:-1]) * variance
    true_variance = max(variance - points.variance_bias.mean(), 0.0)
    if true_variance:
        shares = (explained - points.explained_bias.mean(axis=0)) / true_variance
    seed_share = seed_variance / (seed_variance + true_variance)
    return np.append(shares, seed_share)


def _reweight_seeds(
    values: Array, points: _Points, runs_each: float, generator: np.random.Generator
) -> Iterator[_Points]:
    """Yield the points again and again, each time with the seeds weighted anew at random.

    Normal weights would shift the means by as much as the choice of seeds does. Scaled by a
    chi-square they follow Student's t, which suits few seeds. The shift's variance is `added` times
    that of the means' own noise, so the biases grow by 1 + `added`. Each value is the mean of
    `runs_each` runs, whose variance is known so much the better.
    """
    seed_count = values.shape[2]
    freedom = seed_count - 1
    noise = values - values.mean(axis=2, keepdims=True)
    variance_by_seed = (noise[:, _A_AND_B] ** 2).mean(axis=(0, 1))
    while True:
        added = freedom / generator.chisquare(freedom, _REWEIGHTINGS_AT_ONCE)
        weights = generator.normal(size=(seed_count, _REWEIGHTINGS_AT_ONCE))
        weights = (weights - weights.mean(axis=0)) * np.sqrt(added / (seed_count * freedom))
        shifts = noise @ weights
        # The same weights move the variance over seeds; on a log scale, so that it stays positive.
        log_growth = variance_by_seed @ weights / variance_by_seed.mean() / np.sqrt(runs_each)
        growth = np.exp(log_growth.clip(max=100))
        for draw in range(_REWEIGHTINGS_AT_ONCE):
            yield _Points(
                means=points.means + shifts[..., draw],
                explained_bias=points.explained_bias * (1 + added[draw]),
                variance_bias=points.variance_bias * (1 + added[draw]),
                seed_variance=points.seed_variance * growth[draw],
            )


def _indices_with_intervals(
    points: _Points, values: Array, points_share_seeds: bool, runs_each: float = 1.0
) -> Array:
    """Give three rows: the indices, and the low and high ends of their 95% bootstrap intervals."""
    indices = _indices(points)
    if np.isnan(indices[0]):
        return np.array([indices, indices, indices])

    generator = np.random.default_rng(0)
    resamples = generator.integers(len(values), size=(_RESAMPLES, len(values)))
    if points_share_seeds and np.ptp(values[:, _A_AND_B], axis=2).any():
        # Resampling the points would keep the same noisy seeds, so those are weighted anew too.
        reweighted = _reweight_seeds(values, points, runs_each, generator)
        resampled = np.array([_indices(next(reweighted).take(rows)) for rows in resamples])
        # Where noise drowns the parameters' effects an index is NaN, and may be any share.
        least = np.minimum(indices, 0)
        most = np.maximum(indices, 1)
        low = np.quantile(np.fmax(resampled, least), 0.025, axis=0)
        high = np.quantile(np.fmin(resampled, most), 0.975, axis=0)
    else:
        resampled = np.array([_indices(points.take(rows)) for rows in resamples])
        low, high = np.nanquantile(resampled, [0.025, 0.975], axis=0)
    return np.array([indices, low, high])


def _indices_of_pools(name: str, rows: Rows, sizes: Array, header: Header) -> Array:
    """Like `_indices_with_intervals`, for pools of these sizes in place of seeds."""
    assert rows.counts is not None
    shape = rows.values.shape[:2]
    seed_count = int(sizes.sum())
    moments = Moments(math.prod(shape))
    conditions = np.arange(math.prod(shape)).repeat(len(sizes))
    moments.add(conditions, rows.mapped(np.ravel))
    moments.require_matching_sds(name)
    variances = np.nan_to_num(moments.variance).reshape(shape)

    has_no_covariance = conditions_are_independent(header) or not header["random"]
    if has_no_covariance and rows.sds is not None:
        points = _reduce_independent(moments.mean.reshape(shape), variances, seed_count)
        return _indices_with_intervals(points, rows.values, points_share_seeds=False)
    values = as_equal_pools(rows.values, rows.counts, sizes)
    points = _reduce_seeds(values)._replace(seed_variance=variances[:, _A_AND_B].mean(axis=1))
    runs_each = 1.0 if rows.sds is None else seed_count / values.shape[2]
    return _indices_with_intervals(points, values, header["paired"], runs_each)


def _is_saltelli_sample(conditions: Array) -> bool:
    """Tell whether these rows of parameter values are whole points: A, B and their crosses."""
    condition_count, parameter_count = conditions.shape
    if condition_count % (parameter_count + 2):
        return False
    points = conditions.reshape(-1, parameter_count + 2, parameter_count)
    from_b = np.eye(parameter_count, dtype=bool)
    crosses = np.where(from_b, points[:, _B], points[:, _A])
    return bool((points[:, _CROSSES] == crosses).all())


def _find_sample(dataset: xr.Dataset) -> tuple[list[str], Array]:
    """Find the sampled parameters, and the order that puts the conditions as they were drawn."""
    samples = [axis for axis in read_header(dataset.attrs)["axes"] if axis["kind"] == SALTELLI]
    if not samples:
        raise BadInput('sensitivity needs a study whose [sample] has method = "saltelli".')
    if dataset.sizes.get("condition") != samples[0]["length"]:
        raise BadInput(
            "sensitivity needs the whole sample, once. If it is crossed with another sweep, "
            "first select one of that sweep's entries."
        )
    parameters = samples[0]["columns"]
    order = dataset["condition"].values.argsort()
    conditions = np.array([dataset[name].values[order] for name in parameters], object).T
    if not _is_saltelli_sample(conditions):
        raise BadInput(
            "these conditions are no longer a Saltelli sample. Run the study from its file."
        )
    return parameters, order


def _read_good_runs(outcomes: Outcomes) -> list[Block]:
    """Read the outcomes of all runs, and refuse a result in which any is flagged."""
    blocks = list(outcomes.blocks())
    flagged = 0
    for block in blocks:
        is_flagged = block.status[:, 1:] if outcomes.is_pooled else block.status > 0
        flagged += int(is_flagged.sum())
    if flagged:
        advice = "; or ".join(outcomes.flags.values())
        raise BadInput(
            f"{flagged:,} runs are flagged, and leaving them out would bias the indices. Narrow "
            f"the ranges, or {advice}."
        )
    return blocks


def _labelled_indices(found: Array, outcomes: list[str], parameters: list[str]) -> xr.Dataset:
    """Make a dataset of an array of (estimate or end of its interval, outcome, index)."""
    coordinates = {"outcome": outcomes, "parameter": parameters}
    answer = xr.Dataset(coords=coordinates, attrs={"answer": "sensitivity"})
    dims = ("outcome", "parameter")
    for suffix, indices in zip(("", "_low", "_high"), found, strict=True):
        first_order, total_order = np.split(indices[:, :-1], 2, axis=1)
        answer["first_order" + suffix] = (dims, first_order, {"description": _FIRST_ORDER})
        answer["total_order" + suffix] = (dims, total_order, {"description": _TOTAL_ORDER})
        answer["seed_share" + suffix] = ("outcome", indices[:, -1])
    return answer


def sensitivity(result: Result) -> xr.Dataset:
    """Find how much of each outcome's variance is due to each sampled parameter.

    Parameters
    ----------
    result
        A dataset, or a result file's path, whose [sample] has method = "saltelli".

    Returns
    -------
    `first_order` and `total_order` along (outcome, parameter), each with a 95% interval
    in `..._low` and `..._high`; and `seed_share`, the share of single runs' variance that is due to
    the seeds. An outcome that is constant, or that some good run lacks, has NaN. `plot` draws it.

    Examples
    --------
    >>> ranges = {"beta": {"from": 1, "to": 9}, "gamma": {"from": 0.5, "to": 0.9}}
    >>> result = ennui.simulate("bandit", 4, sample={"method": "saltelli", "count": 64, **ranges})
    >>> ennui.sensitivity(result).total_order.dims
    ('outcome', 'parameter')
    """
    dataset = as_dataset(result)
    header = read_header(dataset.attrs)
    parameters, order = _find_sample(dataset)
    outcomes = of_dataset(dataset)
    condition_count, row_count = outcomes.shape
    if outcomes.run_count < 2 * condition_count and header["random"]:
        raise BadInput(
            "to tell the seeds' noise from the parameters' effects, run at least 2 seeds."
        )
    points_share_seeds = header["paired"] or bool(header["participants"])
    blocks = _read_good_runs(outcomes)

    def by_point(values: Array) -> Array:
        return values.reshape(-1, row_count)[order].reshape(-1, len(parameters) + 2, row_count)

    found = np.full((3, len(outcomes.names), 2 * len(parameters) + 1), np.nan)
    for position, name in enumerate(outcomes.names):
        rows = Rows.joined([block.outcomes[name] for block in blocks]).mapped(by_point)
        if not np.isfinite(rows.values).all():
            continue
        if outcomes.pool_sizes is None:
            points = _reduce_seeds(rows.values)
            found[:, position] = _indices_with_intervals(points, rows.values, points_share_seeds)
        elif np.all(rows.counts == outcomes.pool_sizes):
            found[:, position] = _indices_of_pools(name, rows, outcomes.pool_sizes, header)
    return _labelled_indices(found, outcomes.names, parameters)
