"""Li et al. (2024): the prediction about similarity."""

import xarray as xr

from ennui.papers.citations import LI
from ennui.papers.claims import MARGIN, Claim, relative
from ennui.papers.forgetting import CUMULATED, under_each_controller
from ennui.papers.panels import PaperFigure, sweep_panel
from ennui.plots.style import Panel


def _similarity(adam: xr.Dataset, ascent: xr.Dataset) -> list[Panel]:
    labels = "Similarity ρ of the two tasks", CUMULATED
    return [
        sweep_panel(
            {"Adam": adam["fatigue"], "Plain ascent": ascent["fatigue"]},
            "similarity",
            "Forgetting",
            *labels,
        )
    ]


FIGURES = [
    PaperFigure(
        "li_similarity",
        f"{LI}: the prediction about similarity",
        "The paper predicts, without simulating it, most fatigue at moderate similarity.",
        ("similarity", "similarity_ascent"),
        _similarity,
    ),
]
CLAIMS = [
    Claim(
        "similarity_peak",
        LI,
        "Fatigue peaks at moderate similarity (a prediction)",
        "Relative height of the worst inner similarity above the higher end",
        under_each_controller("similarity"),
        lambda r: r["fatigue"].sortby("similarity"),
        lambda m: relative(m[1:-1].max(), max(m[0], m[-1])),
        above=MARGIN,
        compares=["similarity"],
        turns_on="optimizer",
        why_not="It falls steadily. In a linear network forgetting follows the distance between "
        "the two teachers, which shrinks as they grow alike.",
    ),
]
