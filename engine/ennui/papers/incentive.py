"""Li et al. (2024), Experiment 2."""

from typing import Any

import numpy as np
import xarray as xr

from ennui.papers.citations import LI
from ennui.papers.claims import MARGIN, Claim, relative
from ennui.papers.forgetting import (
    CUMULATED,
    SEARCHED,
    TIME,
    cumulated_course,
    times,
    under_each_controller,
)
from ennui.papers.panels import PaperFigure, course_panel, sweep_panel
from ennui.papers.results import parameter_value
from ennui.plots.style import Panel, ordered_colours

_METRICS = {
    "fatigue": "Forgetting",
    "control_amount": "Amount of control",
    "control_change": "Change of control",
}


def _experiment_2(result: xr.Dataset) -> list[Panel]:
    ratios = [f"{ratio:g}" for ratio in result["reward_ratio"].values]
    over_time = course_panel(
        cumulated_course(result, "fatigue_rate"),
        times(result),
        ratios,
        "Forgetting over time",
        TIME,
        CUMULATED,
        ordered_colours(len(ratios)),
        "Reward ratio",
    )
    scaled = {
        label: result[name] / result[name].mean("seed").max() for name, label in _METRICS.items()
    }
    metrics = sweep_panel(
        scaled,
        "reward_ratio",
        "Three metrics of fatigue",
        "Reward ratio",
        "Share of its greatest mean",
    )
    return [over_time, metrics]


FIGURES = [
    PaperFigure(
        "li_3",
        f"{LI}, Fig. 3: incentives, under Adam",
        "Two tasks. The ratio is the present task's reward over the past one's. These are not the "
        "paper's shapes.",
        ("incentive",),
        _experiment_2,
    ),
    PaperFigure(
        "li_3_ascent",
        f"{LI}, Fig. 3: incentives, under plain ascent",
        f"The paper's fall and rise in forgetting appear, and its two metabolic shapes do not. "
        f"{SEARCHED} It is farthest at low ratios, which is where the fall comes from: under Adam "
        "the fall vanishes.",
        ("incentive_ascent",),
        _experiment_2,
    ),
]

_ON_THE_BOUND = 0.9


def _sits_on_its_bound(result: xr.Dataset) -> bool:
    """Whether the amount of control is near the most that the bound on G allows."""
    inputs, hidden, outputs, steps, dt, bound = (
        parameter_value(result, name)
        for name in ("inputs", "hidden", "outputs", "steps", "dt", "gain_bound")
    )
    most = steps * dt * bound * (np.sqrt(hidden * inputs) + np.sqrt(outputs * hidden))
    return bool((result["control_amount"].mean("seed") >= _ON_THE_BOUND * most).all())


def _claim(name: str, text: str, statistic: str, outcome: str, estimate: Any, **rest: Any) -> Claim:
    return Claim(
        f"incentive_{name}",
        LI,
        text,
        statistic,
        under_each_controller("incentive"),
        lambda r: r[outcome].sortby("reward_ratio"),
        estimate,
        compares=["reward_ratio"],
        turns_on="optimizer",
        **rest,
    )


CLAIMS = [
    _claim(
        "amount_flat",
        "The amount of control is flat in the reward ratio",
        "Its relative range over the ratios",
        "control_amount",
        lambda m: relative(m.max(), m.min()),
        below=MARGIN,
        by_construction=_sits_on_its_bound,
        why_not="Under Adam G sits on its bound. Under plain ascent it does not, and the amount "
        "falls.",
        note="An amount within a tenth of the most that the bound allows has no room to vary, so "
        "it counts as flat by construction.",
    ),
    _claim(
        "falls_then_rises",
        "Fatigue falls with the reward ratio, then rises",
        "Relative depth of the best inner ratio below the lower end",
        "fatigue",
        lambda m: relative(min(m[0], m[-1]), m[1:-1].min()),
        above=MARGIN,
        why_not="Under Adam it only rises. With no cost of control the objective is fatigue plus "
        "the ratio times the present loss, so at an optimum fatigue cannot fall as the ratio "
        "grows.",
        note=SEARCHED,
    ),
    _claim(
        "change_rises",
        "The change of control rises with the reward ratio",
        "Its relative rise from the least ratio to the greatest",
        "control_change",
        lambda m: relative(m[-1], m[0]),
        above=MARGIN,
        why_not="It falls: the less the past task counts, the less G has to switch to protect it.",
    ),
]
