"""Figures of fits, of their recovery, of sensitivity and of power."""

import functools
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ennui.analysis.answers import ON_BOUND, free_parameters, recovery_pairs
from ennui.analysis.comparison import compare
from ennui.errors import BadInput
from ennui.plots import marks
from ennui.plots.style import COLOURS, Panel, literal
from ennui.store.header import read_header


def _colour(fit: xr.Dataset, candidate: str) -> str:
    return COLOURS[fit["candidate"].values.tolist().index(candidate) % len(COLOURS)]


def _scale(fit: xr.Dataset, candidate: str, name: str) -> str:
    return str(read_header(fit.attrs)["fit"]["candidates"][candidate]["free"][name]["scale"])


def _name_ticks(axes: Axes, names: Any) -> None:
    slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if sum(map(len, names)) > 32 else {}
    axes.set_xticks(range(len(names)), [literal(name, 16) for name in names], **slant)
    axes.set(xlim=(-0.6, len(names) - 0.4), xlabel="Candidate")


def _estimates(fit: xr.Dataset, name: str, axes: Axes) -> None:
    having = [candidate for candidate, free in free_parameters(fit).items() if name in free]
    jitter = np.random.default_rng(0).uniform(-0.22, 0.22, fit.sizes["participant"])
    for place, candidate in enumerate(having):
        own, colour = fit.sel(candidate=candidate), _colour(fit, candidate)
        on_bound = own.get(f"{name}_flag", own[name] * 0).values == ON_BOUND
        faces = np.where(on_bound, "white", colour)
        axes.scatter(
            place + jitter, own[name], 12, faces, edgecolors=colour, alpha=0.6, linewidths=0.7
        )
        axes.hlines(own[name].median(), place - 0.32, place + 0.32, "black")
    _name_ticks(axes, having)
    axes.set(
        title="Estimates and median; open on a bound",
        ylabel=name,
        yscale=_scale(fit, having[0], name),
    )


def _evidence(fit: xr.Dataset, axes: Axes) -> None:
    summed, names = fit["log_evidence"].sum("participant").values, fit["candidate"].values
    axes.bar(
        range(len(names)), summed - summed.max(), 0.6, color=[_colour(fit, name) for name in names]
    )
    axes.axhline(0, color="black", linewidth=0.8)
    _name_ticks(axes, names)
    axes.set(title="Summed over participants", ylabel="Log evidence, less the best")


def _frequencies(fit: xr.Dataset, axes: Axes) -> None:
    group, places = compare(fit), np.arange(fit.sizes["candidate"])
    bars = [
        axes.bar(places + offset, group[name], 0.36, color=colour)
        for offset, name, colour in (
            (-0.19, "frequency", COLOURS[7]),
            (0.19, "protected_exceedance", "black"),
        )
    ]
    _name_ticks(axes, fit["candidate"].values)
    axes.set(
        title="Random-effects selection", ylabel="Probability", ylim=(0, 1), yticks=[0, 0.5, 1]
    )
    marks.legend_above(axes, bars, ["Frequency", "Protected exceedance"])


def _behaviour(fit: xr.Dataset, measure: str, axes: Axes) -> None:
    observed, simulated = (
        fit[f"{kind}_{measure}"]
        .rename(candidate="condition", participant="person")
        .drop_vars("seed")
        .rename(person="seed")
        for kind in ("observed", "simulated")
    )
    x, names = fit["stretch"].values + 1, fit["candidate"].values.tolist()
    mean, margin = (each[0] for each in marks.mean_and_margin(observed))
    known = ~np.isnan(mean)
    lines = [axes.errorbar(x[known], mean[known], margin[known], fmt="o", color="black", zorder=3)]
    for name, mean, margin in zip(names, *marks.mean_and_margin(simulated), strict=True):
        lines.append(marks.band(axes, x[known], mean[known], margin[known], _colour(fit, name)))
    axes.set(
        title="Simulated at the fitted values",
        xlabel="Tenth of a block",
        ylabel=measure.replace("_", " ").capitalize(),
    )
    marks.legend_above(axes, lines, ["data", *(literal(name, 16) for name in names)])


def _recovered(fit: xr.Dataset, candidate: str, name: str, axes: Axes) -> None:
    true, found = recovery_pairs(fit, candidate, name)
    ends = [min(true.min(), found.min()), max(true.max(), found.max())]
    scale = _scale(fit, candidate, name)
    axes.plot(ends, ends, color=COLOURS[7], linewidth=0.8)
    axes.scatter(true, found, 12, _colour(fit, candidate), alpha=0.6, linewidths=0)
    title = literal(f"{candidate}: r = {xr.corr(true, found).item():.2f}")
    axes.set(
        title=title, xlabel=f"True {name}", ylabel=f"Recovered {name}", xscale=scale, yscale=scale
    )


def _confusion(fit: xr.Dataset, axes: Axes) -> None:
    shares = fit["confusion"].transpose("simulated", "candidate").values
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), share in np.ndenumerate(shares):
        axes.text(
            column,
            row,
            f"{share:.2f}",
            ha="center",
            va="center",
            color="white" if share > 0.6 else "black",
        )
    _name_ticks(axes, fit["candidate"].values)
    axes.set_yticks(range(len(shares)), [literal(name, 16) for name in fit["simulated"].values])
    axes.set(title="Confusion matrix", xlabel="Fitted best by", ylabel="Simulated from")


def fit_panels(fit: xr.Dataset) -> list[Panel]:
    fit = fit.expand_dims([dim for dim in ("candidate", "participant") if dim not in fit.dims])
    free, drawings = free_parameters(fit), list[tuple[Any, ...]]()
    if "confusion" in fit:
        drawings += [(_confusion,)] * (len(free) > 1)
        drawings += [
            (_recovered, candidate, name) for candidate in free for name in free[candidate]
        ]
    else:
        comparable = (
            len(free) > 1 and "log_evidence" in fit and np.isfinite(fit["log_evidence"]).all()
        )
        drawings += [(_evidence,), (_frequencies,)] if comparable else []
        drawings += [
            (_estimates, name) for name in dict.fromkeys(p for each in free.values() for p in each)
        ]
        measures = (
            str(name).removeprefix("observed_") for name in fit if str(name).startswith("observed_")
        )
        drawings += [
            (_behaviour, m)
            for m in measures
            if f"simulated_{m}" in fit and fit[f"simulated_{m}"].count()
        ]
    if not drawings:
        raise BadInput("this fit holds no estimate or comparison to draw.")
    return [functools.partial(draw, fit, *details) for draw, *details in drawings]


def _indices(own: xr.Dataset, axes: Axes) -> None:
    places, bars = np.arange(own.sizes["parameter"]), []
    for offset, name, colour in (
        (-0.19, "first_order", COLOURS[0]),
        (0.19, "total_order", COLOURS[4]),
    ):
        bars.append(axes.bar(places + offset, own[name], 0.36, color=colour))
        axes.vlines(places + offset, own[f"{name}_low"], own[f"{name}_high"], "black", linewidth=1)
    _name_ticks(axes, own["parameter"].values)
    title = (
        f"{own['outcome'].item()}; seeds make {own['seed_share'].item():.0%} of a run's variance"
    )
    axes.set(
        title=literal(title), xlabel="Parameter", ylabel="Share of the expected value's variance"
    )
    marks.legend_above(axes, bars, ["First order", "Total"])


def _power(curve: xr.DataArray, axes: Axes) -> None:
    axes.axhline(0.8, color=COLOURS[7], linewidth=0.8, linestyle=":")
    axes.plot(curve["participants"], curve, color=COLOURS[0])
    each = "Participants" if curve.attrs["design"] == "within" else "Participants in each group"
    axes.set(title=literal(curve.attrs["outcome"]), xlabel=each, ylabel="Power", ylim=(0, 1.02))


def answer_panels(answer: Any) -> list[Panel]:
    if answer.attrs["answer"] == "power":
        return [functools.partial(_power, answer)]
    each = (
        (answer.sel(outcome=name) for name in answer["outcome"].values)
        if answer["outcome"].ndim
        else [answer]
    )
    if panels := [functools.partial(_indices, own) for own in each if own["first_order"].count()]:
        return list(panels)
    raise BadInput("no outcome varies with the parameters, so there is nothing to draw.")
