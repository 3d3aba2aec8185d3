"""The text that a terminal shows of a fit or of its recovery.

A recovery is a fit to participants who were simulated from its own candidates.
"""

import numpy as np
import xarray as xr

from ennui.analysis.fits import with_fit_dimensions
from ennui.errors import counted, printable
from ennui.fitting.results.adequacy import failed_measures
from ennui.fitting.results.comparison_text import comparison_lines
from ennui.fitting.results.group_text import bound_lines, group_lines
from ennui.fitting.results.layout import as_columns, folded_table, joined, paragraph
from ennui.fitting.results.variables import ON_BOUND, UNDETERMINED
from ennui.sheets.names import PERSON
from ennui.store.fits import read_description

_FLAG_HEADINGS = {ON_BOUND: "on a bound", UNDETERMINED: "undetermined"}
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

    blocks = [[title], bound_lines(fit), _group_trouble_lines(fit)]
    if "confusion" in fit:
        blocks.append(_confusion_lines(fit))
    elif fit.sizes["candidate"] > 1:
        blocks += [comparison_lines(fit), group_lines(fit)]
    else:
        blocks += [group_lines(fit), comparison_lines(fit)]
    return joined([*blocks, _estimate_lines(fit), _behaviour_lines(fit), _trouble_lines(fit)])


def _printable_labels(labels: xr.DataArray) -> list[str]:
    return [printable(label) for label in labels.values]


def _confusion_lines(fit: xr.Dataset) -> list[str]:
    """Lay out a recovery's confusion matrix."""
    columns = {"simulated from": _printable_labels(fit["simulated"])}
    for candidate in fit["candidate"].values:
        shares = fit["confusion"].sel(candidate=candidate).values
        columns[printable(candidate)] = [f"{share:.2f}" for share in shares]
    title = "Share of each candidate's simulated participants that each fits best"
    return [title, "", *folded_table(columns)]


def _estimate_lines(fit: xr.Dataset) -> list[str]:
    """Lay out the estimates, with a row for each free parameter of each candidate."""
    rows = []
    for candidate, names in free_parameters(fit).items():
        rows += [_estimate_row(fit, candidate, name) for name in names]
    if not rows:
        return []
    columns = as_columns(rows)
    if not read_description(fit.attrs)["hierarchical"]:
        return folded_table(columns, key_count=2)
    columns.pop(_FLAG_HEADINGS[ON_BOUND], None)  # the range bounds only the group's median
    return ["People's own estimates", *folded_table(columns, key_count=2)]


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


def _behaviour_lines(fit: xr.Dataset) -> list[str]:
    """Name the candidates that fail the check of behaviour, with the measures that they fail."""
    if "confusion" in fit:
        return []
    lines = []
    for candidate, measures in failed_measures(fit).items():
        if measures:
            lines += paragraph(
                f"The check of behaviour fails for {printable(candidate)}: the data depart from "
                f"its predictions of {', '.join(measures)}."
            )
    return [*lines, "`ennui plot` shows where."] if lines else []


def _trouble_lines(fit: xr.Dataset) -> list[str]:
    """Say for how many participants each candidate's search ran into trouble."""
    blocks = []
    for name, trouble in _TROUBLES.items():
        if name not in fit:
            continue
        counts = (fit[name] > 0).sum("participant").values
        affected = []
        for candidate, count in zip(_printable_labels(fit["candidate"]), counts, strict=True):
            if count:
                affected.append(f"{candidate} ({count})")
        if affected:
            blocks.append(paragraph(f"Participants for whom {trouble}: {', '.join(affected)}."))
    return joined(blocks)


def _group_trouble_lines(fit: xr.Dataset) -> list[str]:
    """Name the candidates for which sampling of the group gave up."""
    if "group_poorly_sampled" not in fit or not fit["group_poorly_sampled"].any():
        return []
    names = ", ".join(_printable_labels(fit["candidate"][fit["group_poorly_sampled"] > 0]))
    return paragraph(f"Sampling of the group gave up, so its figures are in doubt: {names}.")
