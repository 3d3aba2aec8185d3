"""Sobol indices of a Saltelli sample, of the outcomes' expected values: the seeds' noise is out.

SciPy's estimators (Saltelli et al., 2010) are products of the conditions' means. Noise adds to each
product the covariance of those two means, which the spread over seeds gives, paired or not.
"""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from scipy import stats

from ennui.analysis.outcomes import of_dataset
from ennui.analysis.views import as_dataset
from ennui.arrays import Array
from ennui.errors import BadInput
from ennui.store.dataset import Result
from ennui.store.header import read_header
from ennui.study.sections import SALTELLI

_RESAMPLES = 499
_AT_ONCE = 25
_MEANINGS = {
    "first_order": "Share of the expected outcome's variance that a parameter explains alone",
    "total_order": "The same, with all its interactions",
}


def _moments(values: Array) -> Array:
    """From (point, group member, seed): each point's means, and their noise's covariances."""
    seeds, means = values.shape[2], values.mean(axis=2)
    noise = values - means[..., None]
    own = noise[:, :2].var(axis=2).mean(axis=1) * seeds / max(seeds - 1, 1)
    noise = noise - noise[:, :2].mean(axis=(0, 1))  # what a seed adds everywhere moves no index
    a = noise[:, :1]
    b = noise[:, 1:2]
    crossed = noise[:, 2:]
    scale = seeds * max(seeds - 1, 1)
    spread = ((a**2 + b**2) / 2).sum(axis=2) / scale
    first = (b * (crossed - a)).sum(axis=2) / scale
    total = ((a - crossed) ** 2).sum(axis=2) / scale / 2
    return np.column_stack([means, first, total, spread, own])


def _indices(moments: Array) -> Array:
    """First and total order of each parameter, and last the seeds' share of all variance."""
    count = (moments.shape[1] - 4) // 3
    means, noise = moments[:, : count + 2].T, moments[:, count + 2 :].mean(axis=0)
    variance = means[:2].var()
    if variance == 0:
        return np.append(np.full(2 * count, np.nan), 1.0 if noise[-1] else np.nan)
    given = {"f_A": means[:1], "f_B": means[1:2], "f_AB": means[2:, None]}
    raw = stats.sobol_indices(func={k: v.copy() for k, v in given.items()}, n=len(moments))
    explained = np.concatenate([np.ravel(raw.first_order), np.ravel(raw.total_order)]) * variance
    signal = max(variance - noise[-2], 0.0)
    shares = (explained - noise[:-2]) / signal if signal else np.full(2 * count, np.nan)
    return np.append(shares, noise[-1] / (noise[-1] + signal))


def _with_other_seeds(
    values: Array, moments: Array, generator: np.random.Generator
) -> Iterator[Array]:
    """The moments again and again, each time with the seeds weighted anew at random.

    Normal weights would shift the means by as much as the choice of seeds does. Scaled by a
    chi-square they follow Student's t, which suits few seeds. The shift is then noise of its own,
    `added` times that of the seeds, so it is taken out of the indices along with that.
    """
    _, members, seeds = values.shape
    noise = values - values.mean(axis=2, keepdims=True)
    seed_variances = (noise[:, :2] ** 2).mean(axis=(0, 1))
    while True:
        added = (seeds - 1) / generator.chisquare(seeds - 1, _AT_ONCE)  # in units of the noise
        weights = generator.normal(size=(seeds, _AT_ONCE))
        weights = (weights - weights.mean(axis=0)) * np.sqrt(added / (seeds * (seeds - 1)))
        shifts = noise @ weights
        # The same weights move the variance over seeds; on a log scale, so that it stays positive.
        growth = np.exp((seed_variances @ weights / seed_variances.mean()).clip(max=100))
        for index in range(_AT_ONCE):
            others = moments.copy()
            others[:, :members] += shifts[..., index]  # the means
            others[:, members:-1] *= 1 + added[index]  # their noise's covariances
            others[:, -1] *= growth[index]  # the variance over seeds
            yield others


def _with_intervals(values: Array, share_seeds: bool) -> Array:
    """The indices, and the low and the high ends of their intervals.

    Resampling the points resamples their seeds too, unless all points share the same ones.
    """
    moments, generator = _moments(values), np.random.default_rng(0)
    found = _indices(moments)
    if np.isnan(found[0]):
        return np.array([found] * 3)
    rows = generator.integers(len(moments), size=(_RESAMPLES, len(moments)))
    if not (share_seeds and np.ptp(values[:, :2], axis=2).any()):
        resampled = np.array([_indices(moments[each]) for each in rows])
        return np.array([found, *np.nanquantile(resampled, [0.025, 0.975], axis=0)])
    others = _with_other_seeds(values, moments, generator)
    resampled = np.array([_indices(next(others)[each]) for each in rows])
    # Where noise drowns the parameters' effects, an index may be any share.
    least, most = np.minimum(found, 0), np.maximum(found, 1)
    low = np.quantile(np.fmax(resampled, least), 0.025, axis=0)
    high = np.quantile(np.fmin(resampled, most), 0.975, axis=0)
    return np.array([found, low, high])


def _sampled(dataset: xr.Dataset) -> tuple[list[str], Array]:
    """The parameters, and the conditions' positions in the order in which they were drawn."""
    axes = read_header(dataset.attrs)["axes"]
    sample = next((axis for axis in axes if axis["kind"] == SALTELLI), None)
    if sample is None:
        raise BadInput('sensitivity needs a study whose [sample] has method = "saltelli".')
    if "condition" not in dataset.dims or dataset.sizes["condition"] != sample["length"]:
        raise BadInput(
            "sensitivity needs the whole sample, once. If it is crossed with another design, "
            "first select one of that design's entries."
        )
    order, count = dataset["condition"].values.argsort(), len(sample["columns"])
    points = np.array([dataset[name].values[order] for name in sample["columns"]], object).T
    if not sample["length"] % (count + 2):
        a, b, crossed = np.split(points.reshape(-1, count + 2, count), [1, 2], axis=1)
        if (crossed == np.where(np.eye(count, dtype=bool), b, a)).all():
            return sample["columns"], order
    raise BadInput("these conditions are no longer a Saltelli sample. Run the study from its file.")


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
    (parameters, order), outcomes = _sampled(dataset), of_dataset(dataset)
    seeds = outcomes.shape[1]
    header = read_header(dataset.attrs)
    share_seeds = header["paired"] or bool(header["participants"])
    if seeds < 2 and header["random"]:
        raise BadInput(
            "to tell the seeds' noise from the parameters' effects, run at least 2 seeds."
        )
    _, status, blocks = zip(*outcomes.blocks(), strict=True)
    if flagged := np.count_nonzero(np.concatenate(status)):
        raise BadInput(
            f"{flagged:,} runs are flagged, and leaving them out would bias the indices. Narrow "
            f"the ranges, or {'; or '.join(outcomes.flags.values())}."
        )
    found = np.full((3, len(outcomes.names), 2 * len(parameters) + 1), np.nan)
    count = len(parameters)
    for index, name in enumerate(outcomes.names):
        values = np.concatenate([block[name] for block in blocks]).reshape(-1, seeds)[order]
        if np.isfinite(values).all():
            found[:, index] = _with_intervals(values.reshape(-1, count + 2, seeds), share_seeds)
    answer = xr.Dataset(
        coords={"outcome": outcomes.names, "parameter": parameters}, attrs={"answer": "sensitivity"}
    )
    for suffix, each in zip(("", "_low", "_high"), found, strict=True):
        for (name, text), shares in zip(
            _MEANINGS.items(), np.split(each[:, :-1], 2, axis=1), strict=True
        ):
            answer[name + suffix] = ("outcome", "parameter"), shares, {"description": text}
        answer["seed_share" + suffix] = "outcome", each[:, -1]
    return answer
