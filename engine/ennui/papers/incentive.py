"""Li et al. (2024), Experiment 2: how the reward for the present task moves fatigue (Fig. 3)."""

import numpy as np
import xarray as xr

from ennui.arrays import Array
from ennui.papers.citations import LI
from ennui.papers.claims import MARGIN, Claim
from ennui.papers.estimates import lead_of_last, relative
from ennui.papers.forgetting import (
    ASCENT_CAVEAT,
    CUMULATED_LABEL,
    TIME_LABEL,
    cumulated_course,
    times,
    under_each_controller,
)
from ennui.papers.panels import PaperFigure, course_panel, sweep_panel
from ennui.papers.results import parameter_value
from ennui.plots.style import Panel, ordered_colours

_METRIC_NAMES = {
    "fatigue": "Forgetting",
    "control_amount": "Amount of control",
    "control_change": "Change of control",
}
_NEAR_THE_BOUND = 0.9


def _incentive_panels(result: xr.Dataset) -> list[Panel]:
    """Make Fig. 3: forgetting over time, and three metrics of fatigue, by the reward ratio."""
    ratios = [f"{ratio:g}" for ratio in result["reward_ratio"].values]
    over_time = course_panel(
        cumulated_course(result, "fatigue_rate"),
        times(result),
        title="Forgetting over time",
        xlabel=TIME_LABEL,
        ylabel=CUMULATED_LABEL,
        names=ratios,
        colours=ordered_colours(len(ratios)),
        legend_title="Reward ratio",
    )
    scaled = {}
    for output, name in _METRIC_NAMES.items():
        greatest_mean = result[output].mean("seed").max()
        scaled[name] = result[output] / greatest_mean
    metrics = sweep_panel(
        scaled,
        along="reward_ratio",
        title="Three metrics of fatigue",
        xlabel="Reward ratio",
        ylabel="Share of its greatest mean",
    )
    return [over_time, metrics]


FIGURES = [
    PaperFigure(
        name="li_3",
        title=f"{LI}, Fig. 3: incentives, under Adam",
        caption="Two tasks. The ratio is the present task's reward over the past one's. These are "
        "not the paper's shapes.",
        experiments=["incentive"],
        panels=_incentive_panels,
    ),
    PaperFigure(
        name="li_3_ascent",
        title=f"{LI}, Fig. 3: incentives, under plain ascent",
        caption="The paper's fall and rise in forgetting appear, and its two metabolic shapes do "
        f"not. {ASCENT_CAVEAT} It is farthest at low ratios, which is where the fall comes from: "
        "under Adam the fall vanishes.",
        experiments=["incentive_ascent"],
        panels=_incentive_panels,
    ),
]


def _sits_on_its_bound(result: xr.Dataset) -> bool:
    """Say whether the amount of control is always near the most that the bound on G allows."""
    inputs = parameter_value(result, "inputs")
    hidden = parameter_value(result, "hidden")
    outputs = parameter_value(result, "outputs")
    duration = parameter_value(result, "steps") * parameter_value(result, "dt")
    bound = parameter_value(result, "gain_bound")
    # The amount integrates the norms of the two layers' G. With all n of a layer's entries on
    # the bound, its norm is bound × √n.
    most = duration * bound * (np.sqrt(hidden * inputs) + np.sqrt(outputs * hidden))
    amounts = result["control_amount"].mean("seed")
    return bool((amounts >= _NEAR_THE_BOUND * most).all())


def _relative_range(means: Array) -> float:
    return float(relative(means.max(), means.min()))


def _depth_of_dip(means: Array) -> float:
    """Find how far, relatively, the lowest inner condition lies below the lower of the two ends."""
    lower_end = min(means[0], means[-1])
    return float(relative(lower_end, means[1:-1].min()))


CLAIMS = [
    Claim(
        id="incentive_amount_flat",
        paper=LI,
        text="The amount of control is flat in the reward ratio",
        statistic="Its relative range over the ratios",
        experiment=under_each_controller("incentive"),
        measure=lambda result: result["control_amount"].sortby("reward_ratio"),
        estimate=_relative_range,
        below=MARGIN,
        compares=["reward_ratio"],
        experiments_differ_in=["optimizer"],
        by_construction=_sits_on_its_bound,
        why_not="Under Adam G sits on its bound. Under plain ascent it does not, and the amount "
        "falls.",
        note="An amount within a tenth of the most that the bound allows has no room to vary, so "
        "it counts as flat by construction.",
    ),
    Claim(
        id="incentive_falls_then_rises",
        paper=LI,
        text="Fatigue falls with the reward ratio, then rises",
        statistic="Relative depth of the best inner ratio below the lower end",
        experiment=under_each_controller("incentive"),
        measure=lambda result: result["fatigue"].sortby("reward_ratio"),
        estimate=_depth_of_dip,
        above=MARGIN,
        compares=["reward_ratio"],
        experiments_differ_in=["optimizer"],
        why_not="Under Adam it only rises. With no cost of control the objective is fatigue plus "
        "the ratio times the present loss, so at an optimum fatigue cannot fall as the ratio "
        "grows.",
        note=ASCENT_CAVEAT,
    ),
    Claim(
        id="incentive_change_rises",
        paper=LI,
        text="The change of control rises with the reward ratio",
        statistic="Its relative rise from the least ratio to the greatest",
        experiment=under_each_controller("incentive"),
        measure=lambda result: result["control_change"].sortby("reward_ratio"),
        estimate=lead_of_last,
        above=MARGIN,
        compares=["reward_ratio"],
        experiments_differ_in=["optimizer"],
        why_not="It falls: the less the past task counts, the less G has to switch to protect it.",
    ),
]
