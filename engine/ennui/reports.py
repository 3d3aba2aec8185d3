"""The functions that take any result, and so choose between the code for studies and for fits.

Matplotlib, pandas and xarray are slow to import, so each function imports them only if needed.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ennui.analysis.outcomes import read_outcomes
from ennui.analysis.summaries import summarise, summarise_dataset
from ennui.analysis.tables import summary_lines
from ennui.arrays import Array
from ennui.errors import BadInput
from ennui.store.fits import FIT_DIMS
from ennui.store.header import is_fit
from ennui.store.result import holds_fit

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from ennui.plots.style import Panel
    from ennui.store.dataset import Result


def summary(result: Result) -> pd.DataFrame:
    """Summarise a result, as `ennui summary` does.

    Parameters
    ----------
    result
        A dataset, or the path of a result file, finished or not.

    Returns
    -------
    A row for each condition: its values, its runs and flagged runs, and each outcome's mean and
    standard error over the good runs. If some of those lack an outcome, a column counts them.

    Examples
    --------
    >>> table = ennui.summary(ennui.simulate("replay", seeds=10, grid={"tau": [0.04, 1]}))
    >>> table.runs.tolist()
    [10, 10]
    """
    import pandas as pd

    return pd.DataFrame(summary_table(result)).set_index("condition")


def summary_table(result: Result) -> dict[str, Array]:
    """Give a result's summary as named columns."""
    if (fit := _as_fit(result)) is not None:
        from ennui.fitting.results.tables import candidate_table

        return candidate_table(fit)
    if isinstance(result, str | Path):
        return summarise(Path(result)).table()
    return summarise_dataset(result).table()


def row_tables(path: Path) -> Iterator[dict[str, Array]]:
    """Give in pieces the table of a study's runs, or of a fit's candidates and participants."""
    if (fit := _as_fit(path)) is not None:
        from ennui.fitting.results.tables import participant_tables

        return participant_tables(fit)
    return read_outcomes(path).run_tables()


def summary_text(path: Path) -> tuple[list[str], list[str]]:
    """Write a result's summary as lines for a terminal, with any notes on flagged runs."""
    if (fit := _as_fit(path)) is not None:
        from ennui.fitting.results.text import fit_lines

        return fit_lines(fit), []
    found = summarise(path)
    return summary_lines(found), found.notes()


def _as_fit(result: Result) -> xr.Dataset | None:
    """Give a fit's dataset, loading it if need be. Give None for a study's result."""
    if not isinstance(result, str | Path):
        return result if is_fit(result.attrs) else None
    if not holds_fit(Path(result).expanduser()):
        return None
    from ennui.store.dataset import load

    return load(result)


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
    if not panels:
        raise BadInput("this result holds no outcome, course, map, events or estimate to draw.")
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

    from ennui.analysis.fits import estimates_by_run
    from ennui.plots.answers import answer_panels
    from ennui.plots.result import study_panels
    from ennui.store.dataset import load

    if not isinstance(result, xr.DataArray | xr.Dataset):
        result = load(result)
    if "answer" in result.attrs:
        return answer_panels(result), ""
    if isinstance(result, xr.DataArray):
        result = result.to_dataset(name=result.name or "value")
    if is_fit(result.attrs):
        from ennui.fitting.results.figures import fit_panels

        return fit_panels(result), ""
    if set(FIT_DIMS) <= set(result.coords) and "seed" not in result.coords:
        result = estimates_by_run(result)  # one variable of a fit, which has no header
    return study_panels(result)
