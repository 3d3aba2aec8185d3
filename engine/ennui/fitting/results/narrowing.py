"""Whether the comparison in a fit with no hierarchy rests on the width of a range.

A range is a prior, so a wide one lowers a candidate's evidence for every participant. Here each is
narrowed to where the participants' estimates lie. The evidence under the narrower prior is the
original one, times the posterior's mass inside it, over the prior's.
"""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from ennui.analysis.fits import with_fit_dimensions
from ennui.arrays import Array
from ennui.errors import printable
from ennui.fitting.box import Box, stored_ranges
from ennui.fitting.results.selection import select_among
from ennui.store.fits import FIT_DIMS, read_description

_CLEAR_EXCEEDANCE = 0.95

Spans = Mapping[str, tuple[float, float]]
"""The two ends of a narrowed range, by parameter."""


class Narrowing(NamedTuple):
    """What narrowing the ranges does to a comparison."""

    log_evidence: Array  # by candidate and participant, with all ranges narrowed
    has_winner: bool = True  # the same candidate leads as before
    deciding: Sequence[str] = ()  # the parameters on whose ranges the conclusion rests
    warning: str = ""


def narrowing_of(fit: xr.Dataset) -> Narrowing | None:
    """Narrow a fit's ranges. Give None for a hierarchy, a lone candidate, or without draws."""
    if "study" not in fit.attrs or "log_evidence" not in fit or "draw" not in fit.dims:
        return None
    fit = with_fit_dimensions(fit).transpose(*FIT_DIMS, ...)
    description = read_description(fit.attrs)
    names = fit["candidate"].values.tolist()
    boxes = [Box(stored_ranges(description["candidates"][name])) for name in names]
    free = list(dict.fromkeys(name for box in boxes for name in box.names))
    has_draws = all(f"{name}_draws" in fit for name in free)
    if description["hierarchical"] or len(names) < 2 or not has_draws:
        return None
    if not np.isfinite(fit["log_evidence"]).all():
        return None

    draws = {name: fit[f"{name}_draws"].values for name in free}
    spans = {name: _span_of_estimates(own) for name, own in draws.items()}
    given = fit["log_evidence"]

    def narrowed(parameters: Collection[str]) -> xr.DataArray:
        own_spans = {name: spans[name] for name in parameters}
        gains = np.zeros(given.shape)
        for row, box in enumerate(boxes):
            gains[row] = _log_gain(box, {name: draws[name][row] for name in box.names}, own_spans)
        return given.copy(data=given.values + gains)

    return _judge([printable(name) for name in names], spans, narrowed)


def _judge(
    names: Sequence[str], spans: Spans, narrowed: Callable[[Collection[str]], xr.DataArray]
) -> Narrowing:
    """Compare the conclusions before and after. `narrowed` gives the evidence for some ranges."""
    before = narrowed([])
    after = narrowed(spans)

    def explained(margin: Callable[[xr.DataArray], float]) -> tuple[list[str], str]:
        """Find the ranges that each make a margin negative, or else the one that lowers it most."""
        margins = {name: margin(narrowed([name])) for name in spans}
        deciding = [name for name in spans if margins[name] < 0]
        deciding = deciding or [min(spans, key=margins.__getitem__)]
        ranges = [f"{name} from {spans[name][0]:.3g} to {spans[name][1]:.3g}" for name in deciding]
        return deciding, (
            f"once the ranges are narrowed to where the estimates lie ({', '.join(ranges)}). Add "
            "hierarchical = true, which learns that distribution from the data."
        )

    for criterion, score in {"summed evidence": _summed, "frequency": _exceedance}.items():
        leader = int(score(before).argmax())
        rival = int(score(after).argmax())
        if rival != leader:
            deciding, reason = explained(functools.partial(_lead, score, leader, rival))
            warning = (
                f"No winner: the range of {' and '.join(deciding)} decides. {names[leader]} leads "
                f"in {criterion}, but {names[rival]} does {reason}"
            )
            return Narrowing(after.values, False, deciding, warning)

    leader = int(_exceedance(before).argmax())
    if _exceedance(after)[leader] < _CLEAR_EXCEEDANCE <= _exceedance(before)[leader]:
        deciding, reason = explained(lambda each: _exceedance(each)[leader] - _CLEAR_EXCEEDANCE)
        warning = (
            f"No clear winner: the range of {' and '.join(deciding)} decides. The protected "
            f"exceedance of {names[leader]} falls to {_exceedance(after)[leader]:.2f} {reason}"
        )
        return Narrowing(after.values, True, deciding, warning)
    return Narrowing(after.values)


def _span_of_estimates(draws: Array) -> tuple[float, float]:
    """Find where a parameter's posterior medians lie, from draws by candidate and participant.

    The span is never narrower than the typical participant's 95% interval.
    """
    of_free = draws[~np.isnan(draws[:, 0, 0])]
    low, median, high = np.quantile(of_free, [0.025, 0.5, 0.975], axis=-1)
    return float(min(median.min(), np.median(low))), float(max(median.max(), np.median(high)))


def _log_gain(box: Box, draws: Mapping[str, Array], spans: Spans) -> Array | float:
    """Find how much one candidate's log evidence rises for each participant."""
    if not box.names:
        return 0.0
    ends = np.transpose([spans.get(name, box.ends[:, k]) for k, name in enumerate(box.names)])
    values = np.stack(list(draws.values()), axis=-1)
    is_inside = ((values >= ends[0]) & (values <= ends[1])).all(axis=-1)
    posterior_mass = is_inside.mean(axis=-1).clip(0.5 / is_inside.shape[-1])
    prior_mass = np.diff(box.points(ends), axis=0).prod()
    return np.asarray(np.log(posterior_mass / prior_mass)) if prior_mass else 0.0


def _lead(
    score: Callable[[xr.DataArray], Array], leader: int, rival: int, log_evidence: xr.DataArray
) -> float:
    scores = score(log_evidence)
    return float(scores[leader] - scores[rival])


def _summed(log_evidence: xr.DataArray) -> Array:
    return np.asarray(log_evidence.sum("participant"))


def _exceedance(log_evidence: xr.DataArray) -> Array:
    """Give the protected exceedance probabilities, which rank candidates as frequencies do."""
    return np.asarray(select_among(log_evidence)["protected_exceedance"])
