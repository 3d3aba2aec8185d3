"""The functions that take any result, and so choose between the code for studies and for fits.

Each imports what it needs when it runs, since Matplotlib and xarray are slow to import.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ennui.errors import BadInput
from ennui.store.header import read_header

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from ennui.plots.style import Panel
    from ennui.store.dataset import Result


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
    from matplotlib.axes import Axes

    from ennui.plots.style import compose, draw_into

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
    import xarray as xr

    from ennui.plots.answers import answer_panels
    from ennui.plots.result import study_panels
    from ennui.store.dataset import load

    if not isinstance(result, xr.DataArray | xr.Dataset):
        result = load(result)
    if "answer" in result.attrs:
        return answer_panels(result), ""
    if isinstance(result, xr.DataArray):
        result = result.to_dataset(name=result.name or "value")
    if "study" in result.attrs and read_header(result.attrs)["fit"]:
        from ennui.fitting.results.figures import fit_panels

        return fit_panels(result), ""
    return study_panels(result)
