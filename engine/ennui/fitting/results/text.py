"""The text that a terminal shows of a fit or of its recovery.

A recovery is a fit to participants who were simulated from its own candidates.
"""

from typing import Any

import numpy as np
import xarray as xr

from ennui.analysis.fits import with_fit_dimensions
from ennui.analysis.tables import text_table
from ennui.errors import counted, printable
from ennui.fitting.results.evidence import by_person, is_comparable_by_participant
from ennui.fitting.results.variables import ON_BOUND, UNDETERMINED
from ennui.sheets.names import PERSON
from ennui.store.fits import read_description

_FLAG_HEADINGS = {ON_BOUND: "on a bound", UNDETERMINED: "undetermined"}
_SCORE_HEADINGS = {
    "log_likelihood": "log_likelihood",
    "aic": "aic",
    "bic": "bic",
    "log_evidence": "log_evidence",
    "heldout_log_likelihood": "heldout",
}
_HIERARCHY_HEADINGS = {
    "log_likelihood": "log_likelihood",
    "heldout_log_likelihood": "heldout",
    "log_evidence": "log_evidence, each alone",
}
_TROUBLES = {
    "poorly_sampled": "sampling gave up, so that the evidence and the intervals are in doubt",
    "starts_disagree": "the starts ended at different optima, and only one at the best",
    "capped": "some sets of values hit a cap, and counted as impossible",
}


def free_parameters(fit: xr.Dataset) -> dict[str, list[str]]:
    """List each candidate's free parameters, as far as the dataset still has them."""
    declared = read_description(fit.attrs)["candidates"]
    free = {}
    for candidate in fit["candidate"].values.tolist():
        free[candidate] = [name for name in declared[candidate]["free"] if name in fit]
    return free


def recovery_pairs(fit: xr.Dataset, candidate: str, name: str) -> tuple[xr.DataArray, xr.DataArray]:
    """Give a parameter's true and recovered values, for those simulated from this candidate."""
    simulated = fit.isel(participant=fit["simulated_from"].values == candidate)
    return simulated[f"true_{name}"], simulated[name].sel(candidate=candidate)


def terms_of(fit: xr.Dataset, candidate: str) -> dict[str, dict[str, Any]]:
    """Describe each term of a candidate's hierarchy by its label, if the dataset still has it."""
    if "term" not in fit.dims or "effect_course" not in fit:
        return {}
    declared = read_description(fit.attrs)["candidates"][candidate]["terms"]
    return {term["name"]: term for term in declared if term["name"] in fit["term"].values}


def scale_of(fit: xr.Dataset, candidate: str, name: str) -> str:
    """Tell whether a parameter's range has a "linear" or a "log" scale."""
    ranges = read_description(fit.attrs)["candidates"][candidate]["free"]
    return str(ranges[name]["scale"])


def recovery_correlation(fit: xr.Dataset, candidate: str, name: str) -> float:
    """Correlate a parameter's true and recovered values, on the scale of its range."""
    true, recovered = recovery_pairs(fit, candidate, name)
    if scale_of(fit, candidate, name) == "log":
        true = true.copy(data=np.log(true.values))
        recovered = recovered.copy(data=np.log(recovered.values))
    return float(xr.corr(true, recovered))


def fit_lines(fit: xr.Dataset) -> list[str]:
    """Describe a fit or a recovery: its data, how its candidates compare, and its estimates."""
    fit = with_fit_dimensions(fit)
    title = counted(fit.sizes["participant"], "participant")
    if PERSON in fit.coords:
        title += f" ({len(np.unique(fit[PERSON])):,} people)"
    if "trials" in fit:
        trials = int(fit["trials"][0].sum())  # every candidate scores the same ones
        title += f", {trials:,} scored trials"

    lines = [title, "", *_effect_lines(fit)]
    if "confusion" in fit:
        lines += _confusion_lines(fit)
    else:
        lines += _comparison_lines(fit)
    lines += _estimate_lines(fit)
    lines += _trouble_lines(fit)
    return lines


def _printable_labels(labels: xr.DataArray) -> list[str]:
    return [printable(label) for label in labels.values]


def _as_table(rows: list[dict[str, str]]) -> list[str]:
    return text_table({heading: [row[heading] for row in rows] for heading in rows[0]})


def _effect_lines(fit: xr.Dataset) -> list[str]:
    """Lay out what a hierarchy says of the group: the effects of columns, and then the rest."""
    of_columns: list[dict[str, str]] = []
    of_parameters: list[dict[str, str]] = []
    for candidate in fit["candidate"].values.tolist():
        for name, term in terms_of(fit, candidate).items():
            found = fit.sel(candidate=candidate, term=name)
            rows = of_columns if term["column"] else of_parameters
            row = {"candidate": printable(candidate), "term": printable(name)}
            rows.append(row | _term_row(found, term))
    if not of_parameters and not of_columns:
        return []
    title = "The group, with 95% intervals. Effects and spreads are in logits, per SD of a number"
    return [title, "", *_as_table(of_columns + of_parameters), ""]


def _term_row(found: xr.Dataset, term: dict[str, Any]) -> dict[str, str]:
    """Describe one term, by column heading."""

    def with_interval(of: xr.Dataset, name: str) -> str:
        value, low, high = (of[name + end].item() for end in ("", "_low", "_high"))
        return f"{value:.3g} ({low:.3g} to {high:.3g})"

    if term["column"]:
        first, last = found["effect_course"].values[[0, -1]]
        ends = f"{term['low']:.6g}", f"{term['high']:.6g}"
        if term["level"] is not None:
            ends = printable(term["baseline"]), printable(term["level"])
        in_units = f"{first:.3g} at {ends[0]}, {last:.3g} at {ends[1]}: a change of "
        in_units += with_interval(found, "effect_change")
    else:
        in_units = with_interval(found.isel(course_step=0), "effect_course")
    spread = found["spread"].item()
    return {
        "effect": with_interval(found, "effect"),
        "spread": "(between people)" if np.isnan(spread) else f"{spread:.3g}",
        "the median person, in the parameter's units": in_units,
    }


def _confusion_lines(fit: xr.Dataset) -> list[str]:
    """Lay out a recovery's confusion matrix."""
    columns = {"simulated from": _printable_labels(fit["simulated"])}
    for candidate in fit["candidate"].values:
        shares = fit["confusion"].sel(candidate=candidate).values
        columns[printable(candidate)] = [f"{share:.2f}" for share in shares]
    title = "Share of each candidate's simulated participants that each fits best"
    return [title, "", *text_table(columns)]


def _comparison_lines(fit: xr.Dataset) -> list[str]:
    """Lay out each candidate's scores, summed over participants, and its rank among the others."""
    columns = {"candidate": _printable_labels(fit["candidate"])}
    headings = _HIERARCHY_HEADINGS if "group_log_evidence" in fit else _SCORE_HEADINGS
    for name, heading in headings.items():
        if name in fit:
            totals = fit[name].sum("participant", skipna=False).values
            columns[heading] = [f"{total:,.1f}" for total in totals]
    if "group_log_evidence" in fit:
        pairs = zip(
            fit["group_log_evidence"].values, fit["group_log_evidence_se"].values, strict=True
        )
        columns["group_log_evidence"] = [f"{value:,.1f} ± {error:.2f}" for value, error in pairs]
    if fit.sizes["candidate"] > 1 and "log_evidence" in fit and is_comparable_by_participant(fit):
        highest = fit["log_evidence"].max("candidate", skipna=False)
        if np.isfinite(highest).all():
            columns |= _selection_columns(fit)
    return text_table(columns)


def _selection_columns(fit: xr.Dataset) -> dict[str, list[str]]:
    """Say for how many participants each candidate is best, and what `compare` makes of that."""
    from ennui.fitting.results.comparison import compare  # it needs SciPy, which is slow to import

    best = by_person(fit["log_evidence"]).argmax("candidate").values
    wins = np.bincount(best, minlength=fit.sizes["candidate"])
    columns = {"best for": [str(count) for count in wins]}
    comparison = compare(fit)
    for name in ("frequency", "protected_exceedance"):
        columns[name] = [f"{value:.3f}" for value in comparison[name].values]
    return columns


def _estimate_lines(fit: xr.Dataset) -> list[str]:
    """Lay out the estimates, with a row for each free parameter of each candidate."""
    rows = []
    for candidate, names in free_parameters(fit).items():
        rows += [_estimate_row(fit, candidate, name) for name in names]
    return ["", *_as_table(rows)] if rows else []


def _estimate_row(fit: xr.Dataset, candidate: str, name: str) -> dict[str, str]:
    """Describe one parameter's estimates over the participants, by column heading."""
    row = {"candidate": printable(candidate), "parameter": name}
    estimates = fit.sel(candidate=candidate)
    if "simulated_from" in fit:
        true, recovered = recovery_pairs(fit, candidate, name)
        estimates = estimates.sel(participant=true["participant"])
        row["correlation"] = f"{recovery_correlation(fit, candidate, name):.2f}"
        row["median error"] = f"{abs(recovered - true).median().item():.3g}"

    low, median, high = estimates[name].quantile([0.25, 0.5, 0.75]).values
    row["median"] = f"{median:.3g}"
    row["quartiles"] = f"{low:.3g} to {high:.3g}"
    if f"{name}_flag" in estimates:
        flags = estimates[f"{name}_flag"].values
        for flag, heading in _FLAG_HEADINGS.items():
            row[heading] = str(np.count_nonzero(flags == flag))
    return row


def _trouble_lines(fit: xr.Dataset) -> list[str]:
    """Say for how many participants each candidate's search ran into trouble."""
    lines = []
    for name, trouble in _TROUBLES.items():
        if name not in fit:
            continue
        counts = (fit[name] > 0).sum("participant").values
        affected = []
        for candidate, count in zip(_printable_labels(fit["candidate"]), counts, strict=True):
            if count:
                affected.append(f"{candidate} ({count})")
        if affected:
            lines += ["", f"Participants for whom {trouble}: {', '.join(affected)}."]
    if "group_poorly_sampled" in fit and fit["group_poorly_sampled"].any():
        names = ", ".join(_printable_labels(fit["candidate"][fit["group_poorly_sampled"] > 0]))
        lines += ["", f"Sampling of the group gave up, so its figures are in doubt: {names}."]
    return lines
