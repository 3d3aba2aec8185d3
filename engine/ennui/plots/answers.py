"""Panels of a fit, of its recovery, of a sensitivity analysis and of a power curve."""

import functools
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ennui.analysis.answers import ON_BOUND, free_parameters, recovery_pairs, with_fit_dimensions
from ennui.analysis.comparison import compare
from ennui.arrays import Array
from ennui.errors import BadInput
from ennui.plots import marks
from ennui.plots.style import BLUE, COLOURS, GREY, ORANGE, Panel, literal
from ennui.store.header import read_header

_NAME_CHARACTERS = 16  # in a line of a candidate's or a parameter's name
# Of the two bars that stand side by side over one name.
_BAR_OFFSET = 0.19
_BAR_WIDTH = 0.36


def fit_panels(fit: xr.Dataset) -> list[Panel]:
    """Choose the panels of a fit or a recovery, from the variables that the dataset still has."""
    fit = with_fit_dimensions(fit)
    if "confusion" in fit:
        panels = _recovery_panels(fit)
    else:
        panels = _comparison_panels(fit) + _estimate_panels(fit) + _behaviour_panels(fit)
    if not panels:
        raise BadInput("this fit holds no estimate or comparison to draw.")
    return panels


def _recovery_panels(fit: xr.Dataset) -> list[Panel]:
    """Give the confusion matrix, and a panel for each free parameter of each candidate."""
    panels: list[Panel] = []
    if fit.sizes["candidate"] > 1:
        panels.append(functools.partial(_draw_confusion, fit))
    for candidate, names in free_parameters(fit).items():
        panels += [functools.partial(_draw_recovered, fit, candidate, name) for name in names]
    return panels


def _comparison_panels(fit: xr.Dataset) -> list[Panel]:
    """Give the two comparisons of the candidates, if there are several and all have evidence."""
    if fit.sizes["candidate"] < 2 or "log_evidence" not in fit:
        return []
    if not np.isfinite(fit["log_evidence"]).all():
        return []
    return [functools.partial(_draw_evidence, fit), functools.partial(_draw_frequencies, fit)]


def _estimate_panels(fit: xr.Dataset) -> list[Panel]:
    """Give a panel for each parameter that is free in any candidate."""
    names = [name for free in free_parameters(fit).values() for name in free]
    return [functools.partial(_draw_estimates, fit, name) for name in dict.fromkeys(names)]


def _behaviour_panels(fit: xr.Dataset) -> list[Panel]:
    """Give a panel for each measure of behaviour that was both observed and simulated."""
    panels: list[Panel] = []
    for name in map(str, fit.data_vars):
        if not name.startswith("observed_"):
            continue
        measure = name.removeprefix("observed_")
        if f"simulated_{measure}" in fit and fit[f"simulated_{measure}"].count():
            panels.append(functools.partial(_draw_behaviour, fit, measure))
    return panels


def _colour(fit: xr.Dataset, candidate: str) -> str:
    """Give the colour that a candidate has in every panel."""
    position = fit["candidate"].values.tolist().index(candidate)
    return COLOURS[position % len(COLOURS)]


def _scale(fit: xr.Dataset, candidate: str, name: str) -> str:
    """Tell whether a parameter was searched on a "linear" or a "log" scale."""
    ranges = read_header(fit.attrs)["fit"]["candidates"][candidate]["free"]
    return str(ranges[name]["scale"])


def _wrapped(names: Any) -> list[str]:
    return [literal(name, _NAME_CHARACTERS) for name in names]


def _set_names_along_x(axes: Axes, names: Any, xlabel: str) -> None:
    """Put names at 0, 1, 2 and so on, slanted if they would collide."""
    positions = range(len(names))
    if sum(map(len, names)) > 32:
        axes.set_xticks(positions, _wrapped(names), rotation=35, ha="right")
    else:
        axes.set_xticks(positions, _wrapped(names))
    axes.set(xlim=(-0.6, len(names) - 0.4), xlabel=xlabel)


def _draw_evidence(fit: xr.Dataset, axes: Axes) -> None:
    """Draw how far each candidate's summed log evidence falls short of the best."""
    candidates = fit["candidate"].values
    totals = fit["log_evidence"].sum("participant").values
    colours = [_colour(fit, candidate) for candidate in candidates]
    axes.bar(range(len(candidates)), totals - totals.max(), width=0.6, color=colours)
    axes.axhline(0, color="black", linewidth=0.8)
    _set_names_along_x(axes, candidates, "Candidate")
    axes.set(title="Summed over participants", ylabel="Log evidence, less the best")


def _draw_frequencies(fit: xr.Dataset, axes: Axes) -> None:
    """Draw what random-effects selection says of each candidate."""
    comparison = compare(fit)
    x = np.arange(fit.sizes["candidate"])
    bars = [
        axes.bar(x - _BAR_OFFSET, comparison["frequency"], _BAR_WIDTH, color=GREY),
        axes.bar(x + _BAR_OFFSET, comparison["protected_exceedance"], _BAR_WIDTH, color="black"),
    ]
    _set_names_along_x(axes, fit["candidate"].values, "Candidate")
    axes.set(title="Random-effects selection", ylabel="Probability")
    axes.set(ylim=(0, 1), yticks=[0, 0.5, 1])
    marks.legend_above(axes, bars, ["Frequency", "Protected exceedance"])


def _draw_estimates(fit: xr.Dataset, name: str, axes: Axes) -> None:
    """Draw every participant's estimate of a parameter, under each candidate that frees it."""
    candidates = [candidate for candidate, free in free_parameters(fit).items() if name in free]
    jitter = np.random.default_rng(0).uniform(-0.22, 0.22, fit.sizes["participant"])
    for x, candidate in enumerate(candidates):
        estimates = fit[name].sel(candidate=candidate)
        on_bound = np.zeros(len(estimates), bool)
        if f"{name}_flag" in fit:
            on_bound = fit[f"{name}_flag"].sel(candidate=candidate).values == ON_BOUND
        colour = _colour(fit, candidate)
        faces = np.where(on_bound, "white", colour)
        axes.scatter(
            x + jitter, estimates, s=12, c=faces, edgecolors=colour, alpha=0.6, linewidths=0.7
        )
        axes.hlines(estimates.median(), x - 0.32, x + 0.32, "black")
    _set_names_along_x(axes, candidates, "Candidate")
    scale = _scale(fit, candidates[0], name)
    axes.set(title="Estimates and median; open on a bound", ylabel=name, yscale=scale)


def _mean_over_participants(values: xr.DataArray) -> tuple[Array, Array]:
    """Find each candidate's mean over the participants, and the margin of its 95% interval."""
    as_runs = values.reset_coords(drop=True).rename(candidate="condition", participant="seed")
    return marks.mean_and_margin(as_runs)


def _draw_behaviour(fit: xr.Dataset, measure: str, axes: Axes) -> None:
    """Draw a measure along a block: as observed, and as each candidate simulates it."""
    observed, observed_margin = _mean_over_participants(fit[f"observed_{measure}"])
    simulated, simulated_margin = _mean_over_participants(fit[f"simulated_{measure}"])
    known = ~np.isnan(observed[0])  # every candidate's row holds the same observations
    x = fit["stretch"].values[known] + 1

    dots = axes.errorbar(
        x, observed[0, known], observed_margin[0, known], fmt="o", color="black", zorder=3
    )
    handles = [dots]
    candidates = fit["candidate"].values.tolist()
    for row, candidate in enumerate(candidates):
        colour = _colour(fit, candidate)
        line = marks.band(axes, x, simulated[row, known], simulated_margin[row, known], colour)
        handles.append(line)
    ylabel = measure.replace("_", " ").capitalize()
    axes.set(title="Simulated at the fitted values", xlabel="Tenth of a block", ylabel=ylabel)
    marks.legend_above(axes, handles, ["data", *_wrapped(candidates)])


def _draw_confusion(fit: xr.Dataset, axes: Axes) -> None:
    """Draw the share of each candidate's simulated participants that each candidate fits best."""
    shares = fit["confusion"].transpose("simulated", "candidate").values
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), share in np.ndenumerate(shares):
        ink = "white" if share > 0.6 else "black"
        axes.text(column, row, f"{share:.2f}", ha="center", va="center", color=ink)
    _set_names_along_x(axes, fit["candidate"].values, "Fitted best by")
    axes.set_yticks(range(len(shares)), _wrapped(fit["simulated"].values))
    axes.set(title="Confusion matrix", ylabel="Simulated from")


def _draw_recovered(fit: xr.Dataset, candidate: str, name: str, axes: Axes) -> None:
    """Draw a parameter's recovered values against its true ones, over the line of equality."""
    true, recovered = recovery_pairs(fit, candidate, name)
    lowest = min(true.min(), recovered.min())
    highest = max(true.max(), recovered.max())
    axes.plot([lowest, highest], [lowest, highest], color=GREY, linewidth=0.8)
    axes.scatter(true, recovered, s=12, c=_colour(fit, candidate), alpha=0.6, linewidths=0)
    correlation = xr.corr(true, recovered).item()
    scale = _scale(fit, candidate, name)
    axes.set(
        title=literal(f"{candidate}: r = {correlation:.2f}"),
        xlabel=f"True {name}",
        ylabel=f"Recovered {name}",
        xscale=scale,
        yscale=scale,
    )


def answer_panels(answer: Any) -> list[Panel]:
    """Choose the panels of what `power_curve` or `sensitivity` gave."""
    if answer.attrs["answer"] == "power":
        return [functools.partial(_draw_power, answer)]

    if "outcome" not in answer.dims:  # one was selected
        answer = answer.expand_dims("outcome")
    panels: list[Panel] = []
    for outcome in answer["outcome"].values:
        indices = answer.sel(outcome=outcome)
        if indices["first_order"].count():
            panels.append(functools.partial(_draw_indices, indices))
    if not panels:
        raise BadInput("no outcome varies with the parameters, so there is nothing to draw.")
    return panels


def _draw_indices(indices: xr.Dataset, axes: Axes) -> None:
    """Draw one outcome's first-order and total Sobol indices, with their intervals."""

    def draw_bars(name: str, offset: float, colour: str) -> Any:
        x = np.arange(indices.sizes["parameter"]) + offset
        bars = axes.bar(x, indices[name], _BAR_WIDTH, color=colour)
        axes.vlines(x, indices[f"{name}_low"], indices[f"{name}_high"], "black", linewidth=1)
        return bars

    first_order = draw_bars("first_order", -_BAR_OFFSET, BLUE)
    total_order = draw_bars("total_order", _BAR_OFFSET, ORANGE)
    _set_names_along_x(axes, indices["parameter"].values, "Parameter")
    outcome = indices["outcome"].item()
    seed_share = indices["seed_share"].item()
    title = literal(f"{outcome}; seeds make {seed_share:.0%} of a run's variance")
    axes.set(title=title, ylabel="Share of the expected value's variance")
    marks.legend_above(axes, [first_order, total_order], ["First order", "Total"])


def _draw_power(curve: xr.DataArray, axes: Axes) -> None:
    """Draw a power curve, with a dotted line at the customary 0.8."""
    axes.axhline(0.8, color=GREY, linewidth=0.8, linestyle=":")
    axes.plot(curve["participants"], curve, color=BLUE)
    xlabel = "Participants" if curve.attrs["design"] == "within" else "Participants in each group"
    axes.set(title=literal(curve.attrs["outcome"]), xlabel=xlabel, ylabel="Power", ylim=(0, 1.02))
