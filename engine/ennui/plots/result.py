"""Choosing the panels for a study's result, of any model. The result is read in little memory."""

from collections.abc import Callable, Mapping
from typing import Any

import xarray as xr

from ennui.models import BUNDLED, find_model
from ennui.plots.courses import course_panels
from ennui.plots.outcomes import outcome_panels
from ennui.plots.plotted import PlottedResult, is_drawable
from ennui.plots.style import Panel
from ennui.study.study import RUN_DIMS


def study_panels(result: xr.Dataset) -> tuple[list[Panel], str]:
    """Choose the panels of a study's result, and the remark that goes beneath them."""
    plotted = PlottedResult(result)
    for constants_too in (False, True):
        others, outcomes = _panels(plotted, constants_too)
        if others or outcomes:
            remark = plotted.omissions.remark
            if outcomes and plotted.omissions.counts.any():
                remark += " A cross marks a mean that leaves some out."
            return others + outcomes, remark
    return [], ""


def _panels(plotted: PlottedResult, constants_too: bool) -> tuple[list[Panel], list[Panel]]:
    """Choose the panels of the courses, maps and events; and those of the outcomes."""
    special_plots = _special_plots(plotted)
    panels: list[Panel] = []
    outcomes: list[Panel] = []
    for name, variable in plotted.variables.items():
        # A special plot takes a column of events or a map, and gives None if it cannot draw that.
        is_special = name in special_plots and variable.ndim in (1, 4)
        special = special_plots[name](plotted, variable) if is_special else None
        if special is not None:
            panels += special
        elif not is_drawable(variable):
            continue
        elif variable.dims == RUN_DIMS:
            outcomes += outcome_panels(plotted, variable, constants_too)
        else:
            panels += course_panels(plotted, variable, constants_too)
    return panels, outcomes


def _special_plots(plotted: PlottedResult) -> Mapping[str, Callable[..., Any]]:
    """Find the plots that a bundled model has for some of its outputs, by the output's name.

    A variant has those of its base. A user's own model has none, whatever it is called.
    """
    header = plotted.header
    if header is None:
        return {}
    if header["base"] in BUNDLED:
        return find_model(header["base"]).plots
    if header["model"] in BUNDLED and "model_source" not in plotted.runs.attrs:
        return find_model(header["model"]).plots
    return {}
