"""What a terminal shows of how a fit's candidates compare."""

import numpy as np
import xarray as xr

from ennui.arrays import Array
from ennui.errors import printable
from ennui.fitting.results.evidence import by_person, is_comparable_by_participant
from ennui.fitting.results.group_text import winning_effect_lines
from ennui.fitting.results.layout import folded_table, joined, paragraph
from ennui.fitting.results.narrowing import narrowing_of
from ennui.fitting.results.selection import select_among
from ennui.store.fits import has_natural_links

_HELDOUT = "heldout_log_likelihood"
_CLEAR_ERRORS = 2  # a lead in log evidence that is within so many errors of sampling is no lead


def comparison_lines(fit: xr.Dataset) -> list[str]:
    """Lay out each candidate's scores, summed over participants, and say which is ahead."""
    if "group_log_evidence" in fit:
        return _of_hierarchies(fit)
    columns = _totals(fit, ["log_likelihood", "aic", "bic", "log_evidence", _HELDOUT])
    narrowing = narrowing_of(fit)
    if not narrowing:
        return folded_table(_names(fit) | columns | _selection_columns(fit))
    columns["with ranges narrowed"] = _numbers(narrowing.log_evidence.sum(axis=1))
    scores = folded_table(_names(fit) | columns)
    if not narrowing.has_winner:
        return joined([paragraph(narrowing.warning), scores])
    leader = _names(fit)["candidate"][narrowing.log_evidence.sum(axis=1).argmax()]
    verdict = f"{leader} has the most evidence, with the ranges as given or narrowed."
    selection = folded_table(_names(fit) | _selection_columns(fit))
    return joined([paragraph(narrowing.warning or verdict), scores, selection])


def _of_hierarchies(fit: xr.Dataset) -> list[str]:
    """Lead with the group's evidence, and then compare the candidates person by person."""
    evidence = fit["group_log_evidence"].values
    errors = fit["group_log_evidence_se"].values
    with_errors = [
        f"{each:,.1f} ± {error:.2f}" for each, error in zip(evidence, errors, strict=True)
    ]
    columns = {"group_log_evidence": with_errors} | _totals(fit, ["log_likelihood", _HELDOUT])
    blocks = [folded_table(_names(fit) | columns)]
    if len(evidence) < 2:
        return blocks[0]

    best, second = np.argsort(-evidence, kind="stable")[:2]
    names = _names(fit)["candidate"]
    lead = evidence[best] - evidence[second]
    if lead <= _CLEAR_ERRORS * np.hypot(errors[best], errors[second]):
        text = f"{names[best]} and {names[second]} are level, within the error of sampling."
        blocks.append(paragraph(text))
    else:
        text = f"{names[best]} has the most evidence, {lead:,.1f} nats above {names[second]}."
        winner, rival = fit["candidate"].values[[best, second]].tolist()
        blocks.append(paragraph(text) + winning_effect_lines(fit, winner, rival))
    if selection := _selection_columns(fit):
        title = "Person by person, each under the group's posterior from the other people"
        if not has_natural_links(fit.attrs):
            title = "Person by person, each alone under the ranges' prior"
        table = folded_table(_names(fit) | _totals(fit, ["log_evidence"]) | selection)
        blocks.append([title, *table])
    return joined(blocks)


def _names(fit: xr.Dataset) -> dict[str, list[str]]:
    return {"candidate": [printable(name) for name in fit["candidate"].values]}


def _numbers(totals: Array) -> list[str]:
    return [f"{total:,.1f}" for total in totals]


def _totals(fit: xr.Dataset, names: list[str]) -> dict[str, list[str]]:
    """Sum over the participants those of these scores that the fit has."""
    totals = {name: fit[name].sum("participant", skipna=False) for name in names if name in fit}
    return {name.replace(_HELDOUT, "heldout"): _numbers(totals[name].values) for name in totals}


def _selection_columns(fit: xr.Dataset) -> dict[str, list[str]]:
    """Say for how many participants each candidate is best, and what `compare` makes of that."""
    if fit.sizes["candidate"] < 2 or "log_evidence" not in fit:
        return {}
    highest = fit["log_evidence"].max("candidate", skipna=False)
    if not is_comparable_by_participant(fit) or not np.isfinite(highest).all():
        return {}
    best = by_person(fit["log_evidence"]).argmax("candidate").values
    wins = np.bincount(best, minlength=fit.sizes["candidate"])
    columns = {"best for": [str(count) for count in wins]}
    comparison = select_among(fit)
    for name in ("frequency", "protected_exceedance"):
        columns[name] = [f"{value:.3f}" for value in comparison[name].values]
    return columns
