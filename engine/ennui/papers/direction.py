"""Mattar & Daw (2018): which way replay runs."""

import functools

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ennui.papers.citations import MATTAR
from ennui.papers.claims import MARGIN, Claim
from ennui.papers.panels import PaperFigure, maze_panel
from ennui.plots import marks
from ennui.plots.style import COLOURS, Panel


def _direction(result: xr.Dataset) -> list[Panel]:
    def chains(axes: Axes) -> None:
        for offset, way, colour in zip(
            (-0.18, 0.18), ("forward", "reverse"), COLOURS, strict=False
        ):
            counts = [result[f"{way}_{when}"].mean("episode") for when in ("before", "after")]
            mean, margin = marks.mean_and_margin(xr.concat(counts, "condition"))
            axes.bar(
                np.arange(2) + offset,
                mean,
                0.34,
                yerr=margin,
                color=colour,
                capsize=3,
                label=way.title(),
            )
        axes.set_xticks([0, 1], ["Before a run", "After a run"])
        axes.set(title="Direction of replay", xlabel="Bout", ylabel="Chains per episode")
        axes.legend()

    return [functools.partial(maze_panel, result, "The linear track, one row each way"), chains]


FIGURES = [
    PaperFigure(
        "direction",
        f"{MATTAR}: forward and reverse replay",
        "A chain is five or more backups in a row that run one way along the track.",
        ("direction",),
        _direction,
    )
]


def _prevails(way: str, other: str, when: str) -> Claim:
    return Claim(
        f"{way}_{when}",
        MATTAR,
        f"Replay runs {'forward' if way == 'forward' else 'in reverse'} {when} a run",
        f"{way.title()} chains less {other} ones, per episode",
        "direction",
        lambda r: (r[f"{way}_{when}"] - r[f"{other}_{when}"]).mean("episode"),
        lambda m: m[0],
        above=MARGIN,
    )


CLAIMS = [_prevails("forward", "reverse", "before"), _prevails("reverse", "forward", "after")]
