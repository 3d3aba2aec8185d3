"""Panels of a sensitivity analysis and of a power curve."""

import functools
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ennui.errors import BadInput
from ennui.plots import marks
from ennui.plots.style import BLUE, GREY, ORANGE, Panel, literal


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
        bars = axes.bar(x, indices[name], marks.BAR_WIDTH, color=colour)
        axes.vlines(x, indices[f"{name}_low"], indices[f"{name}_high"], "black", linewidth=1)
        return bars

    first_order = draw_bars("first_order", -marks.BAR_OFFSET, BLUE)
    total_order = draw_bars("total_order", marks.BAR_OFFSET, ORANGE)
    marks.set_names_along_x(axes, indices["parameter"].values, "Parameter")
    outcome = indices["outcome"].item()
    seed_share = indices["seed_share"].item()
    title = literal(f"{outcome}; seeds make {seed_share:.0%} of a run's variance")
    axes.set(title=title, ylabel="Share of the expected value's variance")
    marks.legend_above(axes, [first_order, total_order], ["First order", "Total"])


def _draw_power(curve: xr.DataArray, axes: Axes) -> None:
    """Draw a power curve, with a dotted line at the customary 0.8."""
    axes.axhline(0.8, color=GREY, linewidth=0.8, linestyle=":")
    axes.plot(curve["participants"], curve, color=BLUE, clip_on=False)
    xlabel = "Participants" if curve.attrs["design"] == "within" else "Participants in each group"
    axes.set(title=literal(curve.attrs["outcome"]), xlabel=xlabel, ylabel="Power", ylim=(0, 1))
