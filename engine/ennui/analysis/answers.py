"""A fit's result, and a sensitivity analysis, as text for a terminal."""

import numpy as np
import xarray as xr

from ennui.analysis.tables import shown, text_table
from ennui.errors import printable
from ennui.store.header import read_header

FINE, ON_BOUND, UNDETERMINED = range(3)
"""What a free parameter's `..._flag` says of its estimate."""


def free_parameters(fit: xr.Dataset) -> dict[str, list[str]]:
    """By candidate, of those that the dataset still has."""
    candidates = read_header(fit.attrs)["fit"]["candidates"]
    return {
        name: [p for p in candidates[name]["free"] if p in fit]
        for name in fit["candidate"].values.tolist()
    }


def recovery_pairs(fit: xr.Dataset, candidate: str, name: str) -> tuple[xr.DataArray, xr.DataArray]:
    """The true and the recovered values, of those who were simulated from this candidate."""
    own = fit.isel(participant=fit["simulated_from"].values == candidate)
    return own[f"true_{name}"], own[name].sel(candidate=candidate)


def _comparison(fit: xr.Dataset) -> dict[str, list[str]]:
    from ennui.analysis.comparison import compare

    summed = ["log_likelihood", "aic", "bic", "log_evidence", "heldout_log_likelihood"]
    columns = {"candidate": [printable(name) for name in fit["candidate"].values]}
    for name in (name for name in summed if name in fit):
        totals = fit[name].sum("participant", skipna=False).values
        columns[name.replace("_log_likelihood", "")] = [f"{total:,.1f}" for total in totals]
    if (
        len(columns["candidate"]) > 1
        and "log_evidence" in fit
        and np.isfinite(fit["log_evidence"].max("candidate", skipna=False)).all()
    ):
        best, group = fit["log_evidence"].argmax("candidate").values, compare(fit)
        columns["best for"] = [
            str(n) for n in np.bincount(best, minlength=len(columns["candidate"]))
        ]
        columns |= {
            name: [f"{x:.3f}" for x in group[name].values]
            for name in ("frequency", "protected_exceedance")
        }
    return columns


def _estimates(fit: xr.Dataset) -> list[dict[str, str]]:
    rows = []
    for candidate, names in free_parameters(fit).items():
        for name in names:
            own = fit.sel(candidate=candidate)
            row = {"candidate": printable(candidate), "parameter": name}
            if "simulated_from" in fit:
                true, found = recovery_pairs(fit, candidate, name)
                own = own.sel(participant=true["participant"])
                row["correlation"] = f"{xr.corr(true, found).item():.2f}"
                row["median error"] = f"{abs(found - true).median().item():.3g}"
            low, middle, high = own[name].quantile([0.25, 0.5, 0.75]).values
            row |= {"median": f"{middle:.3g}", "quartiles": f"{low:.3g} to {high:.3g}"}
            for title, flag in {"on a bound": ON_BOUND, "undetermined": UNDETERMINED}.items():
                row |= (
                    {title: str((own[f"{name}_flag"] == flag).sum().item())}
                    if f"{name}_flag" in own
                    else {}
                )
            rows.append(row)
    return rows


def fit_lines(fit: xr.Dataset) -> list[str]:
    fit = fit.expand_dims([dim for dim in ("candidate", "participant") if dim not in fit.dims])
    trials = f", {int(fit['trials'][0].sum()):,} scored trials" if "trials" in fit else ""
    lines = [f"{fit.sizes['participant']:,} participants{trials}", ""]
    if "confusion" in fit:
        shares = {
            printable(c): [f"{x:.2f}" for x in fit["confusion"].sel(candidate=c).values]
            for c in fit["candidate"].values
        }
        lines += ["Share of each candidate's simulated participants that each fits best", ""]
        lines += text_table(
            {"simulated from": [printable(s) for s in fit["simulated"].values], **shares}
        )
    else:
        lines += text_table(_comparison(fit))
    if rows := _estimates(fit):
        lines += ["", *text_table({key: [row[key] for row in rows] for key in rows[0]})]
    warnings = {
        "starts_disagree": "the starts ended at different optima, and only one at the best",
        "capped": "some sets of values hit a cap, and counted as impossible",
    }
    for name, text in warnings.items():
        counts = (fit[name] > 0).sum("participant").values if name in fit else np.zeros(0)
        if places := [
            f"{printable(c)} ({n})"
            for c, n in zip(fit["candidate"].values, counts, strict=False)
            if n
        ]:
            lines += ["", f"Participants for whom {text}: {', '.join(places)}."]
    return lines


def sensitivity_lines(answer: xr.Dataset) -> list[str]:
    def cell(own: xr.Dataset, name: str) -> str:
        value, low, high = (own[name + suffix].item() for suffix in ("", "_low", "_high"))
        return shown(value) if np.isnan(value) else f"{value:.2f} ({low:.2f} to {high:.2f})"

    lines = ["Shares of the variance of each outcome's expected value, with 95% intervals"]
    for outcome in answer["outcome"].values:
        own = answer.sel(outcome=outcome)
        if own["first_order"].isnull().all():
            lines += [
                "",
                f"{outcome}: no indices. No parameter moves it, or some runs lack it.",
            ]
            continue
        each = [own.sel(parameter=name) for name in own["parameter"].values]
        columns = {name: [cell(x, name) for x in each] for name in ("first_order", "total_order")}
        lines += [
            "",
            f"{outcome}; the seeds' share of single runs' variance is {cell(own, 'seed_share')}",
        ]
        lines += text_table({"parameter": own["parameter"].values.tolist(), **columns})
    return lines
