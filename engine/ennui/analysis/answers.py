"""The text that a terminal shows of a sensitivity analysis."""

import numpy as np
import xarray as xr

from ennui.analysis.tables import format_value, text_table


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
