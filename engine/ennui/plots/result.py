"""`ennui.plot`: choosing the panels for any result of any model, which is read in little memory."""

from collections.abc import Callable, Mapping
from typing import Any

import xarray as xr
from matplotlib.figure import Figure

from ennui.analysis.views import as_dataset, is_pooled
from ennui.declare.output import EVENT_COUNT, STATUS
from ennui.errors import BadInput
from ennui.models import BUNDLED, find_model
from ennui.plots.answers import answer_panels
from ennui.plots.courses import course_panels
from ennui.plots.fits import fit_panels
from ennui.plots.outcomes import outcome_panels
from ennui.plots.plotted import PlottedResult
from ennui.plots.style import Panel, compose
from ennui.store.dataset import Result
from ennui.store.header import read_header
from ennui.study.pools import RUNS
from ennui.study.study import RUN_DIMS


def plot(result: Result | xr.DataArray) -> Figure:
    """Draw a result.

    Parameters
    ----------
    result
        A dataset or a result file's path; a selection of it, such as `result[["steps"]]`, or one
        variable; a fit; or what `sensitivity` or `power_curve` gave.

    Returns
    -------
    A matplotlib figure: courses by condition, outcomes against what varies, and the model's own
    plots of what was recorded. What is the same in every run gets no panel.

    Examples
    --------
    >>> result = ennui.simulate("replay", seeds=50, grid={"tau": [0.04, 1]})
    >>> ennui.plot(result.replays).savefig("replays.png")
    """
    if isinstance(result, xr.DataArray | xr.Dataset) and "answer" in result.attrs:
        return compose(answer_panels(result))
    if isinstance(result, xr.DataArray):
        dataset = result.to_dataset(name=result.name or "value")
    else:
        dataset = as_dataset(result)
        if read_header(dataset.attrs)["fit"]:
            return compose(fit_panels(dataset))

    plotted = PlottedResult(dataset)
    panels = _panels(plotted, constants_too=False)
    if not panels:
        panels = _panels(plotted, constants_too=True)
    if not panels:
        raise BadInput("this result holds no outcome, course, map or events to draw.")
    return compose(panels, remark=_flag_remark(plotted))


def _panels(plotted: PlottedResult, constants_too: bool) -> list[Panel]:
    """Choose the panels of every output, and put those of the outcomes last."""
    special_plots = _special_plots(plotted)
    panels: list[Panel] = []
    outcomes = []
    for name, variable in plotted.variables.items():
        # A special plot takes a column of events or a whole map, and no slice of one.
        if name in special_plots and variable.ndim in (1, 4):
            panels += special_plots[name](plotted, variable)
        elif not _is_drawable(variable):
            continue
        elif variable.dims == RUN_DIMS:
            outcomes.append(variable)
        else:
            panels += course_panels(plotted, variable, constants_too)
    for variable in outcomes:
        panels += outcome_panels(plotted, variable, constants_too)
    return panels


def _is_drawable(variable: xr.DataArray) -> bool:
    """Tell whether a variable holds values for each run that are more than bookkeeping."""
    is_bookkeeping = variable.name in (STATUS.name, EVENT_COUNT.name)
    return variable.dims[:2] == RUN_DIMS and variable.size > 0 and not is_bookkeeping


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


def _flag_remark(plotted: PlottedResult) -> str:
    """Say how many runs the figure leaves out, if any, or that it cannot tell."""
    can_be_flagged = plotted.header is None or plotted.header["flags"]
    if is_pooled(plotted.runs) and RUNS.name not in plotted.runs and can_be_flagged:
        return "Any flagged runs are left out, and not marked. The whole result would count them."
    flagged = plotted.flagged.sum()
    if not flagged:
        return ""
    return (
        f"{flagged:,} of {plotted.run_count:,} runs are flagged, and left out. "
        "A cross marks a mean of the other runs."
    )
