"""The text that a terminal shows of a fit, of its recovery, and of a sensitivity analysis.

A recovery is a fit to participants who were simulated from its own candidates.
"""

import numpy as np
import xarray as xr

from ennui.analysis.tables import format_value, text_table
from ennui.errors import printable
from ennui.store.header import read_header

# What a free parameter's `..._flag` says of its estimate.
FINE = 0
ON_BOUND = 1
UNDETERMINED = 2

_FLAG_HEADINGS = {ON_BOUND: "on a bound", UNDETERMINED: "undetermined"}
_SCORE_HEADINGS = {
    "log_likelihood": "log_likelihood",
    "aic": "aic",
    "bic": "bic",
    "log_evidence": "log_evidence",
    "heldout_log_likelihood": "heldout",
}
_TROUBLES = {
    "starts_disagree": "the starts ended at different optima, and only one at the best",
    "capped": "some sets of values hit a cap, and counted as impossible",
}


def with_fit_dimensions(fit: xr.Dataset) -> xr.Dataset:
    """Give back the dimension that selecting one candidate, or one participant, took away."""
    return fit.expand_dims([dim for dim in ("candidate", "participant") if dim not in fit.dims])


def free_parameters(fit: xr.Dataset) -> dict[str, list[str]]:
    """List each candidate's free parameters, as far as the dataset still has them."""
    declared = read_header(fit.attrs)["fit"]["candidates"]
    free = {}
    for candidate in fit["candidate"].values.tolist():
        free[candidate] = [name for name in declared[candidate]["free"] if name in fit]
    return free


def recovery_pairs(fit: xr.Dataset, candidate: str, name: str) -> tuple[xr.DataArray, xr.DataArray]:
    """Give a parameter's true and recovered values, for those simulated from this candidate."""
    simulated = fit.isel(participant=fit["simulated_from"].values == candidate)
    return simulated[f"true_{name}"], simulated[name].sel(candidate=candidate)


def fit_lines(fit: xr.Dataset) -> list[str]:
    """Describe a fit or a recovery: its data, how its candidates compare, and its estimates."""
    fit = with_fit_dimensions(fit)
    title = f"{fit.sizes['participant']:,} participants"
    if "trials" in fit:
        trials = int(fit["trials"][0].sum())  # every candidate scores the same ones
        title += f", {trials:,} scored trials"

    lines = [title, ""]
    if "confusion" in fit:
        lines += _confusion_lines(fit)
    else:
        lines += _comparison_lines(fit)
    lines += _estimate_lines(fit)
    lines += _trouble_lines(fit)
    return lines


def _printable_labels(labels: xr.DataArray) -> list[str]:
    return [printable(label) for label in labels.values]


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
    for name, heading in _SCORE_HEADINGS.items():
        if name in fit:
            totals = fit[name].sum("participant", skipna=False).values
            columns[heading] = [f"{total:,.1f}" for total in totals]
    if fit.sizes["candidate"] > 1 and "log_evidence" in fit:
        highest = fit["log_evidence"].max("candidate", skipna=False)
        if np.isfinite(highest).all():
            columns |= _selection_columns(fit)
    return text_table(columns)


def _selection_columns(fit: xr.Dataset) -> dict[str, list[str]]:
    """Say for how many participants each candidate is best, and what `compare` makes of that."""
    from ennui.analysis.comparison import compare  # it needs SciPy, which is slow to import

    best = fit["log_evidence"].argmax("candidate").values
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
    if not rows:
        return []
    columns = {}
    for heading in rows[0]:
        columns[heading] = [row[heading] for row in rows]
    return ["", *text_table(columns)]


def _estimate_row(fit: xr.Dataset, candidate: str, name: str) -> dict[str, str]:
    """Describe one parameter's estimates over the participants, by column heading."""
    row = {"candidate": printable(candidate), "parameter": name}
    estimates = fit.sel(candidate=candidate)
    if "simulated_from" in fit:
        true, recovered = recovery_pairs(fit, candidate, name)
        estimates = estimates.sel(participant=true["participant"])
        row["correlation"] = f"{xr.corr(true, recovered).item():.2f}"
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
    return lines


def sensitivity_lines(answer: xr.Dataset) -> list[str]:
    """Describe what `sensitivity` found, with a table for each outcome."""
    lines = ["Shares of the variance of each outcome's expected value, with 95% intervals"]
    for outcome in answer["outcome"].values:
        indices = answer.sel(outcome=outcome)
        lines.append("")
        if indices["first_order"].isnull().all():
            lines.append(f"{outcome}: no indices. No parameter moves it, or some runs lack it.")
            continue
        seed_share = _with_interval(indices, "seed_share")
        lines.append(f"{outcome}; the seeds' share of single runs' variance is {seed_share}")
        parameters = indices["parameter"].values.tolist()
        by_parameter = [indices.sel(parameter=parameter) for parameter in parameters]
        columns = {"parameter": parameters}
        for name in ("first_order", "total_order"):
            columns[name] = [_with_interval(each, name) for each in by_parameter]
        lines += text_table(columns)
    return lines


def _with_interval(indices: xr.Dataset, name: str) -> str:
    """Write one index, followed by its interval."""
    value = indices[name].item()
    if np.isnan(value):
        return format_value(value)
    low = indices[f"{name}_low"].item()
    high = indices[f"{name}_high"].item()
    return f"{value:.2f} ({low:.2f} to {high:.2f})"
