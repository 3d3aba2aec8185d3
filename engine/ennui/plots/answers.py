"""Panels of a sensitivity analysis and of a power curve."""

import functools
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ennui.errors import BadInput
from ennui.plots import marks
from ennui.plots.scales import whole_ticks
from ennui.plots.style import GREY, Panel, distinct_colours, ink, literal

_MOST_MARKERS = 12  # a power curve of more points is a bare line


def answer_panels(answer: Any) -> list[Panel]:
    """Choose the panels of what `power_curve` or `sensitivity` gave."""
    if answer.attrs["answer"] == "power":
        return [functools.partial(_draw_power, answer)]

    # Selecting one outcome or one parameter takes its dimension away.
    answer = answer.expand_dims([dim for dim in ("outcome", "parameter") if dim not in answer.dims])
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
        axes.vlines(x, indices[f"{name}_low"], indices[f"{name}_high"], ink(), linewidth=1)
        return bars

    first_colour, total_colour = distinct_colours(2)
    first_order = draw_bars("first_order", -marks.BAR_OFFSET, first_colour)
    total_order = draw_bars("total_order", marks.BAR_OFFSET, total_colour)
    marks.set_names_along_x(axes, indices["parameter"].values, "Parameter")
    outcome = indices["outcome"].item()
    seed_share = indices["seed_share"].item()
    title = literal(f"{outcome}; seeds make {seed_share:.0%} of a run's variance")
    axes.set(title=title, ylabel="Share of the expected value's variance")
    marks.legend_above(axes, [first_order, total_order], ["First order", "Total"])


def _draw_power(curve: xr.DataArray, axes: Axes) -> None:
    """Draw a power curve, with a dotted line at the customary 0.8."""
    axes.axhline(0.8, color=GREY, linewidth=0.8, linestyle=":")
    if not curve.dims:  # one number of participants was selected
        curve = curve.expand_dims("participants")
    curve = curve.sortby("participants")
    (colour,) = distinct_colours(1)
    marker = "o" if len(curve) <= _MOST_MARKERS else ""
    axes.plot(curve["participants"], curve, color=colour, marker=marker, clip_on=False)
    whole_ticks(axes.xaxis)
    xlabel = "Participants" if curve.attrs["design"] == "within" else "Participants in each group"
    axes.set(title=literal(curve.attrs["outcome"]), xlabel=xlabel, ylabel="Power", ylim=(0, 1))
