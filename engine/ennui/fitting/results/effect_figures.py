"""Panels of a hierarchy's effects, and of the courses that they give its parameters."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ennui.fitting.effects.courses import Course
from ennui.fitting.results.terms import course_values, courses_in, terms_of
from ennui.plots import marks
from ennui.plots.style import GREY, Panel, distinct_colours, literal
from ennui.store.fits import has_natural_links

_EFFECTS_PER_PANEL = 9
_SIDE_BY_SIDE = 0.08  # the distance between the intervals of two series at one level

Series = Mapping[str, tuple[str, Sequence[Course]]]
"""By label, a candidate and its courses: one along a number, or one to each level but the first."""


def candidate_colour(fit: xr.Dataset, candidate: str) -> str:
    """Give the colour that a candidate has in every panel."""
    position: int = fit["candidate"].values.tolist().index(candidate)
    return distinct_colours(fit.sizes["candidate"])[position]


def effect_panels(fit: xr.Dataset) -> list[Panel]:
    """Give the panels of all the effects, and then one of each parameter along each variable."""
    effects = [
        (term.name, candidate)
        for candidate in fit["candidate"].values.tolist()
        for term in terms_of(fit, candidate)
        if term.covariates
    ]
    if not effects:
        return []
    panel_count = -(-len(effects) // _EFFECTS_PER_PANEL)
    size = -(-len(effects) // panel_count)
    groups = [effects[first : first + size] for first in range(0, len(effects), size)]
    return [functools.partial(_draw_effects, fit, each) for each in groups] + _course_panels(fit)


def _course_panels(fit: xr.Dataset) -> list[Panel]:
    """Compare the candidates along each variable. One with an interaction has its own panel."""
    panels: dict[tuple[Any, ...], dict[str, tuple[str, list[Course]]]] = {}
    for candidate in fit["candidate"].values.tolist():
        courses = courses_in(fit, candidate)
        interacting = {(c.parameter, c.covariate.variable) for c in courses if c.setting}
        for course in courses:
            covariate = course.covariate
            along = course.parameter, covariate.variable
            if course.setting:
                key: tuple[Any, ...] = *along, candidate, course.setting.variable
                label = str(course.setting)
            elif along in interacting:
                continue
            else:
                key = *along, covariate.levels, covariate.is_factor
                label = candidate
            _, own = panels.setdefault(key, {}).setdefault(label, (candidate, []))
            own.append(course)
    return [functools.partial(_draw_courses, fit, series) for series in panels.values()]


def _draw_effects(fit: xr.Dataset, effects: Sequence[tuple[str, str]], axes: Axes) -> None:
    """Draw each candidate's effect with its interval, beside the line of no effect."""
    candidates = list(dict.fromkeys(candidate for _, candidate in effects))
    names = []
    for row, (term, candidate) in enumerate(effects):
        found = fit.sel(candidate=candidate, term=term)
        colour = candidate_colour(fit, candidate)
        axes.hlines(row, found["effect_low"], found["effect_high"], colour)
        axes.plot(found["effect"], row, "o", color=colour)
        names.append(term if len(candidates) == 1 else f"{term} ({candidate})")
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.set_yticks(range(len(names)), [literal(name, 28) for name in names], fontsize="small")
    whose = f" in {candidates[0]}" if len(candidates) == 1 < fit.sizes["candidate"] else ""
    axes.set(ylim=(len(names) - 0.5, -0.5), title=literal(f"Effects{whose}, with 95% intervals"))
    axes.locator_params(axis="x", nbins=5)
    scale = "Link scale" if has_natural_links(fit.attrs) else "Logits"
    axes.set(xlabel=f"{scale}, per SD or from the first level")


def _draw_courses(fit: xr.Dataset, series: Series, axes: Axes) -> None:
    """Draw the median person's parameter along a number, or at each level of a factor."""
    handles = []
    for index, (candidate, courses) in enumerate(series.values()):
        first = courses[0]
        covariate = first.covariate
        found = fit.sel(candidate=candidate)
        values = np.stack([course_values(found, course)[0] for course in courses], axis=1)
        colour = candidate_colour(fit, candidate)
        if first.setting:
            # The first colours stand for the candidates, if there are several.
            taken = fit.sizes["candidate"] if fit.sizes["candidate"] > 1 else 0
            colour = distinct_colours(taken + len(series))[taken + index]
        if covariate.is_factor:
            # Every course begins at the first level, and ends at its own.
            middle, low, high = np.hstack([values[:, :1, 0], values[:, :, -1]])
            x = np.arange(len(middle)) + _SIDE_BY_SIDE * (index - (len(series) - 1) / 2)
            axes.vlines(x, low, high, colour)
            handles += axes.plot(x, middle, "o", color=colour)
            levels = [covariate.levels[0], *(course.covariate.level for course in courses)]
            marks.set_names_along_x(axes, levels, "")
        else:
            middle, low, high = values[:, 0]
            x = covariate.low + (covariate.high - covariate.low) * found["course_step"].values
            axes.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
            handles += axes.plot(x, middle, color=colour)

    title = "The median person, with a 95% interval"
    axes.set(title=title, xlabel=literal(covariate.variable), ylabel=first.parameter)
    has_rivals = fit.sizes["candidate"] > 1
    if first.setting or has_rivals:
        whose = literal(candidate) if first.setting and has_rivals else None
        marks.legend_above(axes, handles, marks.wrapped(series), whose)
