"""Li et al. (2024): the prediction that fatigue is greatest between moderately similar tasks."""

import functools

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from ennui.arrays import Array
from ennui.papers.citations import LI
from ennui.papers.claims import MARGIN, MOST_LEFT_OUT, Claim
from ennui.papers.estimates import relative
from ennui.papers.forgetting import CUMULATED_LABEL, under_each_controller
from ennui.papers.panels import PaperFigure, sweep_panel
from ennui.papers.results import where
from ennui.plots.style import Panel


def _draw_map(title: str, result: xr.Dataset, axes: Axes) -> None:
    """Draw mean fatigue over the two similarities. A star marks a cell that lost too many runs."""
    by_cell = result[["fatigue", "status"]].set_index(condition=["input_similarity", "similarity"])
    grid = by_cell.unstack("condition")
    means = grid["fatigue"].mean("seed")
    is_biased = (grid["status"] != 0).mean("seed") > MOST_LEFT_OUT

    shades = np.asarray(LogNorm()(np.ma.masked_invalid(means.values)))
    axes.imshow(shades, cmap="Blues", origin="lower", aspect="auto")
    for (row, column), mean in np.ndenumerate(means.values):
        text = f"{float(f'{mean:.2g}'):g}" + ("*" if is_biased[row, column] else "")
        colour = "white" if shades[row, column] > 0.6 else "black"
        axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=8)
    for axis, name in (axes.xaxis, "similarity"), (axes.yaxis, "input_similarity"):
        axis.set_ticks(range(grid.sizes[name]), [f"{value:g}" for value in grid[name].values])
    axes.set(title=title, xlabel="Similarity of the teachers", ylabel="Similarity of the inputs")


def _map_panels(result: xr.Dataset) -> list[Panel]:
    """Make a column for each controller: fatigue over both similarities, and along the diagonal."""
    maps: list[Panel] = []
    diagonals = []
    for label in dict.fromkeys(result["label"].values):
        own = where(result, label=label)
        name = str(label).capitalize()
        maps.append(functools.partial(_draw_map, f"{name}: cumulated fatigue", own))
        on_diagonal = own.isel(condition=own["similarity"] == own["input_similarity"])
        diagonal = sweep_panel(
            {"": on_diagonal["fatigue"]},
            along="similarity",
            title=f"{name}: along the diagonal",
            xlabel="Similarity of both teachers and inputs",
            ylabel=CUMULATED_LABEL,
        )
        diagonals.append(diagonal)
    return maps + diagonals


def _similarity_panels(adam: xr.Dataset, ascent: xr.Dataset) -> list[Panel]:
    """Show fatigue against the teachers' similarity, under each controller."""
    forgetting = sweep_panel(
        {"Adam": adam["fatigue"], "Plain ascent": ascent["fatigue"]},
        along="similarity",
        title="Forgetting",
        xlabel="Similarity ρ of the teachers",
        ylabel=CUMULATED_LABEL,
    )
    return [forgetting]


FIGURES = [
    PaperFigure(
        name="li_input_similarity",
        title=f"{LI}: the prediction about similarity, with structured inputs",
        caption="The paper predicts most fatigue where tasks share a moderate amount, and names "
        "structured inputs as the way to test that. Each of two tasks has its inputs in 4 of the 8 "
        "dimensions. Each map has its own logarithmic shading, and a star marks a mean from which "
        f"over {MOST_LEFT_OUT:.0%} of the runs are missing, being flagged.",
        experiments=["input_similarity"],
        panels=_map_panels,
    ),
    PaperFigure(
        name="li_similarity",
        title=f"{LI}: the same prediction, with the teachers alone",
        caption="Both tasks have the same inputs, of full rank.",
        experiments=["similarity", "similarity_ascent"],
        panels=_similarity_panels,
    ),
]


def _height_of_peak(means: Array) -> float:
    """Find how far, relatively, the highest inner condition lies above the higher of the ends."""
    higher_end = max(means[0], means[-1])
    return float(relative(means[1:-1].max(), higher_end))


CLAIMS = [
    Claim(
        id="similarity_peak",
        paper=LI,
        text="Fatigue peaks at moderate similarity (a prediction)",
        statistic="Relative height of the worst inner similarity above the higher end",
        experiment=under_each_controller("joint_similarity", "teachers and inputs")
        | under_each_controller("similarity", "teachers alone"),
        measure=lambda result: result["fatigue"].sortby("similarity"),
        estimate=_height_of_peak,
        above=MARGIN,
        compares=["similarity", "input_similarity"],
        experiments_differ_in=["input_similarity", "optimizer"],
        why_not="With the teachers alone it falls steadily: on the same inputs, forgetting follows "
        "the distance between the teachers.",
        note="The paper does not say how similarity is to be varied, so raising both together, and "
        "the inputs' rank of 4, are our choice. Under plain ascent a few runs end with much "
        "fatigue at low similarity, so the mean's peak is not established, though a small study "
        "may miss those runs.",
    ),
]
