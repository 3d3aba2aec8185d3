"""Mattar & Daw (2018): replay runs forward before a run on a track, and in reverse after it."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ennui.papers.citations import MATTAR
from ennui.papers.claims import MARGIN, Claim
from ennui.papers.panels import PaperFigure, maze_panel
from ennui.plots import marks
from ennui.plots.style import BLUE, VERMILION, Panel


def _direction_panels(result: xr.Dataset) -> list[Panel]:
    """Show the track, and the chains of replay that run each way, before a run and after it."""

    def draw_bars(axes: Axes, direction: str, offset: float, colour: str) -> None:
        before = result[f"{direction}_before"].mean("episode")
        after = result[f"{direction}_after"].mean("episode")
        mean, margin = marks.mean_and_margin(xr.concat([before, after], "condition"))
        x = np.arange(2) + offset
        axes.bar(x, mean, width=0.34, yerr=margin, color=colour, capsize=3, label=direction.title())

    def draw_chains(axes: Axes) -> None:
        draw_bars(axes, "forward", offset=-0.18, colour=BLUE)
        draw_bars(axes, "reverse", offset=0.18, colour=VERMILION)
        axes.set_xticks([0, 1], ["Before a run", "After a run"])
        axes.set(title="Direction of replay", xlabel="Bout", ylabel="Chains per episode")
        axes.legend()

    return [maze_panel(result, "The linear track, one row each way"), draw_chains]


FIGURES = [
    PaperFigure(
        name="direction",
        title=f"{MATTAR}: forward and reverse replay",
        caption="A chain is five or more backups in a row that run one way along the track.",
        experiments=["direction"],
        panels=_direction_panels,
    )
]


def _excess(result: xr.Dataset, chains: str, over: str) -> xr.DataArray:
    """Average over episodes how many more chains there are of one kind than of another."""
    return (result[chains] - result[over]).mean("episode")


CLAIMS = [
    Claim(
        id="forward_before",
        paper=MATTAR,
        text="Replay runs forward before a run",
        statistic="Forward chains less reverse ones, per episode",
        experiment="direction",
        measure=lambda result: _excess(result, "forward_before", over="reverse_before"),
        estimate=lambda means: means[0],
        above=MARGIN,
    ),
    Claim(
        id="reverse_after",
        paper=MATTAR,
        text="Replay runs in reverse after a run",
        statistic="Reverse chains less forward ones, per episode",
        experiment="direction",
        measure=lambda result: _excess(result, "reverse_after", over="forward_after"),
        estimate=lambda means: means[0],
        above=MARGIN,
    ),
]
