"""Li et al. (2024): the prediction that fatigue is greatest between moderately similar tasks."""

import xarray as xr

from ennui.arrays import Array
from ennui.papers.citations import LI
from ennui.papers.claims import MARGIN, Claim
from ennui.papers.estimates import relative
from ennui.papers.forgetting import CUMULATED_LABEL, under_each_controller
from ennui.papers.panels import PaperFigure, sweep_panel
from ennui.plots.style import Panel


def _similarity_panels(adam: xr.Dataset, ascent: xr.Dataset) -> list[Panel]:
    """Show fatigue against the tasks' similarity, under each controller."""
    forgetting = sweep_panel(
        {"Adam": adam["fatigue"], "Plain ascent": ascent["fatigue"]},
        along="similarity",
        title="Forgetting",
        xlabel="Similarity ρ of the two tasks",
        ylabel=CUMULATED_LABEL,
    )
    return [forgetting]


FIGURES = [
    PaperFigure(
        name="li_similarity",
        title=f"{LI}: the prediction about similarity",
        caption="The paper predicts, without simulating it, most fatigue at moderate similarity.",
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
        experiment=under_each_controller("similarity"),
        measure=lambda result: result["fatigue"].sortby("similarity"),
        estimate=_height_of_peak,
        above=MARGIN,
        compares=["similarity"],
        experiments_differ_in=["optimizer"],
        why_not="It falls steadily. In a linear network forgetting follows the distance between "
        "the two teachers, which shrinks as they grow alike.",
    ),
]
