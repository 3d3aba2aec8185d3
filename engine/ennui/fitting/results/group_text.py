"""What a terminal shows of a hierarchy: its effects, medians and spreads, and how to read them."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from ennui.errors import bare, printable
from ennui.fitting.effects.courses import Course, covariates_on, place_text
from ennui.fitting.effects.links import Link
from ennui.fitting.effects.terms import Term
from ennui.fitting.results.layout import joined, listing, paragraph
from ennui.fitting.results.terms import course_values, courses_in, terms_of
from ennui.store.fits import has_natural_links, read_description

# A posterior that is highest at 0 has its mean within 1.8 SDs of that.
_CLEAR_SPREAD_SDS = 2


def _with_interval(value: float, low: float, high: float) -> str:
    return f"{value:.3g} ({low:.3g} to {high:.3g})"


def _estimate(found: xr.Dataset, name: str) -> str:
    """Write a variable with its interval, or nothing if it is NaN."""
    if name not in found or np.isnan(found[name]):
        return ""
    return _with_interval(*(found[name + end].item() for end in ("", "_low", "_high")))


def bound_lines(fit: xr.Dataset) -> list[str]:
    """Warn of each group's median that is pressed against an end of its range."""
    lines = []
    for candidate in fit["candidate"].values.tolist():
        found = fit.sel(candidate=candidate)
        for name, span in read_description(fit.attrs)["candidates"][candidate]["free"].items():
            if found.get(f"{name}_group_flag", 0) == 1:
                whose = f" in {printable(candidate)}" if fit.sizes["candidate"] > 1 else ""
                lines += paragraph(
                    f"Warning: the group's median of {name}{whose} is on a bound of its range, "
                    f"{span['from']:g} to {span['to']:g}, so the estimates may be biased. "
                    "Widen the range, and fit again."
                )
    return lines


def group_lines(fit: xr.Dataset) -> list[str]:
    """Lay out what each candidate's hierarchy says of the group, with 95% intervals."""
    blocks = []
    for candidate in fit["candidate"].values.tolist():
        terms = terms_of(fit, candidate)
        if terms and fit.sizes["candidate"] > 1:
            blocks.append([f"Candidate {printable(candidate)}"])
        found = fit.sel(candidate=candidate)
        blocks.append(_course_lines(found, terms, courses_in(fit, candidate)))
        blocks.append(_held_fixed_lines(terms))
        blocks.append(_effect_lines(found, terms))
        blocks.append(_spread_ratio_lines(found, terms))
        blocks.append(_intercept_lines(found, terms))
    return joined(blocks)


def _course_lines(found: xr.Dataset, terms: Sequence[Term], courses: Sequence[Course]) -> list[str]:
    """Give each course in its parameter's own units."""
    rows = []
    for course in courses:
        covariate = course.covariate
        (values, _, _), change = course_values(found, course)
        is_curve = any(
            each.variable == covariate.variable and each.degree > 1
            for each in covariates_on(course.parameter, terms)
        )
        count = 3 if is_curve else 2
        places = [place_text(x) for x in np.linspace(covariate.low, covariate.high, count)]
        if covariate.is_factor:
            places = [covariate.levels[0], str(covariate.level)]
        shown = values[np.linspace(0, len(values) - 1, count, dtype=int)]
        pairs = zip(shown, map(printable, places), strict=True)
        along = ", ".join(f"{value:.3g} at {place}" for value, place in pairs)
        text = f"{printable(course.name)}: {along}; a change of {_with_interval(*change)}"
        rows += _wrapped_at_clause(text)
    title = "Effects on the median person, in each parameter's own units, with 95% intervals"
    return [title, *rows] if rows else []


def _wrapped_at_clause(text: str) -> list[str]:
    """Keep a course on one line if it fits. Otherwise give its change a line of its own."""
    if len(lines := paragraph(text, 2, 4)) == 1:
        return lines
    along, _, change = text.rpartition("; ")
    return [*paragraph(f"{along};", 2, 4), *paragraph(change, 6)]


def _held_fixed_lines(terms: Sequence[Term]) -> list[str]:
    """Name the parameters that were not allowed to move with a column that moves others."""
    columns_of = {
        term.parameter: {bare(c.column): c.column for c in covariates_on(term.parameter, terms)}
        for term in terms
    }
    all_columns = {key: column for own in columns_of.values() for key, column in own.items()}
    columns_by_fixed: dict[tuple[str, ...], list[str]] = {}
    for key, column in all_columns.items():
        if fixed := tuple(name for name, own in columns_of.items() if key not in own):
            columns_by_fixed.setdefault(fixed, []).append(printable(column))
    lines = []
    for fixed, columns in columns_by_fixed.items():
        lines += paragraph(f"Held fixed over {', '.join(columns)}: {', '.join(fixed)}.")
    if lines:
        lines += paragraph(
            "A change in a parameter that is held fixed can show as an effect on another. "
            'To let all move, write effects = "...".'
        )
    return lines


def _link_name(found: xr.Dataset, parameter: str) -> str:
    if not has_natural_links(found.attrs):
        return "logit of range"
    candidate = read_description(found.attrs)["candidates"][found["candidate"].item()]
    return Link(**candidate["links"][parameter]).name


def _effect_lines(found: xr.Dataset, terms: Sequence[Term]) -> list[str]:
    """Give each effect on its link scale, with the spread of people's own slopes."""
    rows = []
    for term in terms:
        if term.covariates:
            own = found.sel(term=term.name)
            rows.append([printable(term.name), _estimate(own, "effect"), _estimate(own, "spread")])
    if not rows:
        return []
    scale = "on the link scale" if has_natural_links(found.attrs) else "in logits of the ranges"
    title = f"Effects {scale}, per SD or from the first level"
    return [title, *listing(["term", "effect", "spread (SD between people)"], rows)]


def _spread_ratio_lines(found: xr.Dataset, terms: Sequence[Term]) -> list[str]:
    """Compare the spreads of groups."""
    rows = [
        [printable(term.name), _estimate(found.sel(term=term.name), "spread_ratio")]
        for term in terms
        if term.group_indicator
    ]
    title = "Each group's spread, over that of the first"
    return [title, *listing(["term", "ratio"], rows)] if rows else []


def _intercept_lines(found: xr.Dataset, terms: Sequence[Term]) -> list[str]:
    """Give each parameter's median over the group, and its spread."""
    rows = []
    for term in terms:
        if not term.covariates:
            own = found.sel(term=term.name)
            median = _estimate(own.isel(course_step=0), "effect_course")
            link = _link_name(found, term.parameter)
            rows.append([term.parameter, median, link, _estimate(own, "spread")])
    title = "Intercepts: the group's medians, and the SDs between people on the link scale"
    return [title, *listing(["parameter", "median", "link", "spread"], rows)] if rows else []


def winning_effect_lines(fit: xr.Dataset, winner: str, rival: str) -> list[str]:
    """Say of the effects that a rival lacks whether the winner gains by their mean or spread."""
    of_rival = {term.key for term in terms_of(fit, rival)}
    extra = [term for term in terms_of(fit, winner) if term.key not in of_rival]
    lines = []
    if freed := [term.parameter for term in extra if not term.covariates]:
        lines += paragraph(f"It frees {', '.join(freed)}, which {printable(rival)} does not.", 2, 2)
    unclear = []
    for term in extra:
        if not term.covariates:
            continue
        found = fit.sel(candidate=winner, term=term.name)
        has_mean = bool(found["effect_low"] > 0 or found["effect_high"] < 0)
        if term.group_indicator:
            spread = "the groups' different spreads"
            has_spread = bool(found["spread_ratio_low"] > 1 or found["spread_ratio_high"] < 1)
        else:
            spread = "its spread between people"
            has_spread = bool(found["spread"] > _CLEAR_SPREAD_SDS * found["spread_se"])
        name = printable(term.name)
        if has_mean:
            also = f", and by {spread}" if has_spread else ""
            lines += paragraph(f"{name} gains by its mean{also}.", 2, 2)
        elif has_spread:
            text = f"{name} gains by {spread}, and not by its mean, whose interval includes 0."
            lines += paragraph(text, 2, 2)
        else:
            unclear.append(name)
    if unclear:
        lines += paragraph(f"Neither mean nor spread is clear for {', '.join(unclear)}.", 2, 2)
    return lines
