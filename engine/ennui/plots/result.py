"""`ennui.plot`: choosing the panels for any result of any model, which is read in little memory."""

from collections.abc import Callable, Mapping
from typing import Any

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ennui.errors import BadInput
from ennui.models import BUNDLED, find_model
from ennui.plots.answers import answer_panels
from ennui.plots.courses import course_panels
from ennui.plots.fits import fit_panels
from ennui.plots.outcomes import outcome_panels
from ennui.plots.plotted import PlottedResult, is_drawable
from ennui.plots.style import Panel, compose, draw_into
from ennui.store.dataset import Result, load
from ennui.store.header import read_header
from ennui.study.study import RUN_DIMS


def plot(result: Result | xr.DataArray, *, ax: Axes | None = None) -> Figure:
    """Draw a result.

    Parameters
    ----------
    result
        A dataset or a result file's path; a selection of it, such as `result[["steps"]]`, or one
        variable; a fit; or what `sensitivity` or `power_curve` gave. It may have been unstacked,
        or be a difference of two, but must not have been averaged over its seeds.
    ax
        Matplotlib axes to draw into, if the result makes one panel. By default a figure is made.

    Returns
    -------
    A matplotlib figure: courses by condition, outcomes against what varies, and the model's own
    plots of what was recorded. What is the same in every run gets no panel.

    Examples
    --------
    >>> result = ennui.simulate("replay", seeds=50, grid={"tau": [0.04, 1]})
    >>> ennui.plot(result.replays).savefig("replays.png")
    """
    if ax is not None and not isinstance(ax, Axes):
        raise BadInput(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    panels, remark = _panels_and_remark(result)
    if ax is None:
        return compose(panels, remark=remark)
    if len(panels) > 1:
        raise BadInput(
            f"ax holds one panel, and this makes {len(panels)}. Select one output, and one level "
            "of whatever gets a panel for each; or leave out ax."
        )
    return draw_into(ax, panels[0], remark)


def _panels_and_remark(result: Result | xr.DataArray) -> tuple[list[Panel], str]:
    """Choose the panels of anything that can be drawn, and the remark that goes beneath them."""
    if not isinstance(result, xr.DataArray | xr.Dataset):
        result = load(result)
    if "answer" in result.attrs:
        return answer_panels(result), ""
    if isinstance(result, xr.DataArray):
        result = result.to_dataset(name=result.name or "value")
    if "study" in result.attrs and read_header(result.attrs)["fit"]:
        return fit_panels(result), ""

    plotted = PlottedResult(result)
    for constants_too in (False, True):
        others, outcomes = _panels(plotted, constants_too)
        if others or outcomes:
            remark = plotted.omissions.remark
            if outcomes and plotted.omissions.counts.any():
                remark += " A cross marks a mean that leaves some out."
            return others + outcomes, remark
    raise BadInput("this result holds no outcome, course, map or events to draw.")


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
