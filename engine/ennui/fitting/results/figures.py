"""Panels of a fit and of its recovery."""

import functools

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ennui.analysis.fits import with_fit_dimensions
from ennui.fitting.results.adequacy import observed_measures, pooled
from ennui.fitting.results.effect_figures import candidate_colour, effect_panels
from ennui.fitting.results.evidence import is_comparable_by_participant
from ennui.fitting.results.narrowing import Narrowing, narrowing_of
from ennui.fitting.results.selection import select_among
from ennui.fitting.results.text import (
    free_parameters,
    recovery_correlation,
    recovery_pairs,
    scale_of,
)
from ennui.fitting.results.variables import ON_BOUND
from ennui.plots import marks
from ennui.plots.style import GREY, Panel, ink, literal, shared_legend
from ennui.store.fits import read_description


def fit_panels(fit: xr.Dataset) -> list[Panel]:
    """Choose the panels of a fit or a recovery, from the variables that the dataset still has."""
    fit = with_fit_dimensions(fit)
    # Panels index the arrays by position, and a user may have transposed or reordered them.
    fit = fit.transpose("candidate", "participant", "term", ..., missing_dims="ignore")
    fit = fit.sortby([dim for dim in ("stretch", "course_step") if dim in fit.dims])
    if "confusion" in fit:
        return _recovery_panels(fit)
    panels = effect_panels(fit) + _comparison_panels(fit)
    return panels + _estimate_panels(fit) + _behaviour_panels(fit)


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
    narrowing = narrowing_of(fit)
    panels: list[Panel] = [functools.partial(_draw_evidence, fit, narrowing)]
    if is_comparable_by_participant(fit) and not (narrowing and narrowing.warning):
        panels.append(functools.partial(_draw_frequencies, fit))
    return panels


def _estimate_panels(fit: xr.Dataset) -> list[Panel]:
    """Give a panel for each parameter that is free in any candidate."""
    names = [name for free in free_parameters(fit).values() for name in free]
    return [functools.partial(_draw_estimates, fit, name) for name in dict.fromkeys(names)]


def _behaviour_panels(fit: xr.Dataset) -> list[Panel]:
    """Give a panel for each measure of behaviour that was observed."""
    return [
        functools.partial(_draw_behaviour, fit, measure, index == 0)
        for index, measure in enumerate(observed_measures(fit))
    ]


def _draw_evidence(fit: xr.Dataset, narrowing: Narrowing | None, axes: Axes) -> None:
    """Draw how far each candidate's log evidence is above the lowest, with its sampling error."""
    candidates = fit["candidate"].values
    if "group_log_evidence" in fit:
        title = "Evidence of the whole hierarchy"
        totals = fit["group_log_evidence"].values
        errors = fit.get("group_log_evidence_se")
    else:
        title = "Evidence, summed over participants"
        totals = fit["log_evidence"].sum("participant").values
        errors = fit.get("log_evidence_se")
        errors = None if errors is None else (errors**2).sum("participant") ** 0.5
    x = np.arange(len(candidates))
    bars = axes.bar(
        x,
        totals - totals.min(),
        width=0.6,
        color=[candidate_colour(fit, candidate) for candidate in candidates],
        yerr=None if errors is None else 1.96 * errors.values,
        ecolor=ink(),
        capsize=3,
    )
    axes.bar_label(bars, fmt="{:,.1f}", padding=2, fontsize="small")
    axes.margins(y=0.1)
    marks.set_names_along_x(axes, candidates, "Candidate")
    ylabel = "Log evidence above the lowest" + ("" if errors is None else " (95%)")
    axes.set(title=title, ylabel=ylabel)
    if narrowing and narrowing.deciding:
        narrowed = narrowing.log_evidence.sum(axis=1)
        handles = axes.plot(x + 0.2, narrowed - narrowed.min(), "D", color=ink(), clip_on=False)
        title = f"The range of {' and '.join(narrowing.deciding)} decides"
        marks.legend_above(axes, handles, ["With the ranges narrowed"], literal(title, 36))


def _draw_frequencies(fit: xr.Dataset, axes: Axes) -> None:
    """Draw what random-effects selection says of each candidate."""
    comparison = select_among(fit)
    x = np.arange(fit.sizes["candidate"])
    bars = [
        axes.bar(x - marks.BAR_OFFSET, comparison["frequency"], marks.BAR_WIDTH, color=GREY),
        axes.bar(
            x + marks.BAR_OFFSET, comparison["protected_exceedance"], marks.BAR_WIDTH, color=ink()
        ),
    ]
    marks.set_names_along_x(axes, fit["candidate"].values, "Candidate")
    axes.set_title("Random-effects selection", pad=18)
    axes.set(ylabel="Probability", ylim=(0, 1), yticks=[0, 0.5, 1])
    names = ["Frequency", "Protected exceedance"]
    axes.legend(bars, names, loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)


def _draw_estimates(fit: xr.Dataset, name: str, axes: Axes) -> None:
    """Draw every participant's estimate of a parameter, under each candidate that frees it."""
    candidates = [candidate for candidate, free in free_parameters(fit).items() if name in free]
    jitter = np.random.default_rng(0).uniform(-0.22, 0.22, fit.sizes["participant"])
    for x, candidate in enumerate(candidates):
        estimates = fit[name].sel(candidate=candidate)
        on_bound = np.zeros(len(estimates), bool)
        if f"{name}_flag" in fit:
            on_bound = fit[f"{name}_flag"].sel(candidate=candidate).values == ON_BOUND
        colour = candidate_colour(fit, candidate)
        faces = np.where(on_bound, "white", colour)
        axes.scatter(
            x + jitter, estimates, s=12, c=faces, edgecolors=colour, alpha=0.6, linewidths=0.7
        )
        axes.hlines(estimates.median(), x - 0.32, x + 0.32, ink())
    marks.set_names_along_x(axes, candidates, "Candidate")
    # A logarithmic axis would hide the estimates of 0 or less that a linear range allows.
    is_log = all(scale_of(fit, candidate, name) == "log" for candidate in candidates)
    has_bounds = f"{name}_flag" in fit and not read_description(fit.attrs)["hierarchical"]
    title = "Estimates and median" + ("; open on a bound" if has_bounds else "")
    axes.set(title=title, ylabel=name, yscale="log" if is_log else "linear")


def _is_predicted_from_itself(fit: xr.Dataset, measure: str) -> bool:
    """Tell whether a measure's prediction starts from its observed value, and so has its shape.

    That of a reward does, unless the data say what the other options would have paid.
    """
    roles = read_description(fit.attrs).get("columns") or {}
    has_payoffs = "payoff" in roles or "payoff_chance" in roles
    return measure == "reward" and "predicted_reward" in fit and not has_payoffs


def _draw_behaviour(fit: xr.Dataset, measure: str, has_legend: bool, axes: Axes) -> None:
    """Draw a measure along a block: as observed, and as each candidate expects it.

    If a candidate is right, 95% of the dots lie in its band.
    """
    observed = pooled(fit, f"observed_{measure}", measure)
    predicted = pooled(fit, f"predicted_{measure}", measure)
    margin = 1.96 * pooled(fit, f"predicted_{measure}_sd", measure, power=2)
    simulated = pooled(fit, f"simulated_{measure}", measure)
    is_free = fit["free_simulation"].values if "free_simulation" in fit else [True] * len(observed)
    first = np.isfinite(observed).any(axis=1).argmax()  # all who have it hold the same data
    known = np.isfinite(observed[first])
    x = fit["stretch"].values[known] + 1
    ylabel = measure
    if _is_predicted_from_itself(fit, measure):
        observed, predicted, simulated = (
            each - observed[first] for each in (observed, predicted, simulated)
        )
        ylabel += ", less that in the data"

    handles = axes.plot(x, observed[first, known], "o", color=ink(), zorder=3)
    candidates = fit["candidate"].values.tolist()
    for row, candidate in enumerate(candidates):
        colour = candidate_colour(fit, candidate)
        handles.append(marks.band(axes, x, predicted[row, known], margin[row, known], colour))
        if is_free[row]:
            axes.plot(x, simulated[row, known], "--", color=colour, linewidth=1)

    # Format 2 may have no meaning for a measure, and then has no prediction either.
    meaning = measure.replace("_", " ").capitalize()
    if f"predicted_{measure}" in fit:
        meaning = fit[f"observed_{measure}"].attrs.get("description", meaning)
    axes.set(title=literal(meaning, 38), xlabel="Tenth of a block", ylabel=ylabel)
    if meaning.startswith("Share"):
        bottom, top = axes.get_ylim()
        axes.set_ylim(max(bottom, 0), min(top, 1))
    if has_legend:
        keys = []
        if np.isfinite(predicted).any():
            marked = "Bands" if np.isfinite(margin).any() else "Lines"
            level = ", 95%" if marked == "Bands" else ""
            keys.append(f"{marked}: predicted from each person's own history{level}")
        if any(is_free):
            keys.append("Dashes: free simulation")
        shared_legend(axes, handles, ["data", *marks.wrapped(candidates)], ". ".join(keys))


def _draw_confusion(fit: xr.Dataset, axes: Axes) -> None:
    """Draw the share of each candidate's simulated participants that each candidate fits best."""
    shares = fit["confusion"].transpose("simulated", "candidate").values
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", origin="upper")
    for (row, column), share in np.ndenumerate(shares):
        colour = "white" if share > 0.6 else "black"
        axes.text(column, row, f"{share:.2f}", ha="center", va="center", color=colour)
    marks.set_names_along_x(axes, fit["candidate"].values, "Fitted best by")
    axes.set_yticks(range(len(shares)), marks.wrapped(fit["simulated"].values))
    axes.set(title="Confusion matrix", ylabel="Simulated from")


def _draw_recovered(fit: xr.Dataset, candidate: str, name: str, axes: Axes) -> None:
    """Draw a parameter's recovered values against its true ones, over the line of equality."""
    true, recovered = recovery_pairs(fit, candidate, name)
    lowest = min(true.min(), recovered.min())
    highest = max(true.max(), recovered.max())
    axes.plot([lowest, highest], [lowest, highest], color=GREY, linewidth=0.8)
    axes.scatter(true, recovered, s=12, c=candidate_colour(fit, candidate), alpha=0.6, linewidths=0)
    correlation = recovery_correlation(fit, candidate, name)
    scale = scale_of(fit, candidate, name)
    axes.set(
        title=literal(f"{candidate}: r = {correlation:.2f}"),
        xlabel=f"True {name}",
        ylabel=f"Recovered {name}",
        xscale=scale,
        yscale=scale,
    )
