"""Li et al. (2024), Experiment 2."""

from typing import Any

import numpy as np
import xarray as xr

from ennui.papers.claims import MARGIN, Claim, relative
from ennui.papers.common import LI, Illustration, courses, sweeps
from ennui.papers.forgetting import CUMULATED, STEP, cumulated_course
from ennui.plots.style import Panel, ordered_colours

_METRICS = {
    "fatigue": "Forgetting",
    "control_amount": "Amount of control",
    "control_change": "Change of control",
}


def _experiment_2(result: xr.Dataset) -> list[Panel]:
    ratios = [f"{ratio:g}" for ratio in result["reward_ratio"].values]
    over_time = courses(
        cumulated_course(result, "fatigue_rate"),
        result["time"].values,
        ratios,
        "Forgetting over time",
        STEP,
        CUMULATED,
        ordered_colours(len(ratios)),
        "Reward ratio",
    )
    scaled = {
        label: result[name] / result[name].mean("seed").max() for name, label in _METRICS.items()
    }
    metrics = sweeps(
        scaled,
        "reward_ratio",
        "Three metrics of fatigue",
        "Reward ratio",
        "Share of its greatest mean",
    )
    return [over_time, metrics]


FIGURES = [
    Illustration(
        "li_3",
        f"{LI}, Fig. 3: incentives, at our defaults",
        "Two tasks. The ratio is the present task's reward over the past one's. These are not the "
        "paper's shapes.",
        ("incentive",),
        _experiment_2,
    ),
    Illustration(
        "li_3_ascent",
        f"{LI}, Fig. 3: incentives, under plain ascent",
        "The paper's shapes appear when control also acts on the past task's loss, rewards are not "
        "normalised, and G takes 200 small steps of gradient ascent. That setting loses the early "
        "peak of Fig. 2.",
        ("incentive_ascent",),
        _experiment_2,
    ),
]

_NO_COST = (
    "With no cost of control the objective is fatigue plus the ratio times the present loss, so at "
    "an optimum fatigue cannot fall as the ratio grows."
)


def _incentive_claims(
    experiment: str, setting: str, reasons: dict[str, dict[str, str]]
) -> list[Claim]:
    def claim(
        name: str, text: str, statistic: str, outcome: str, estimate: Any, **margin: float
    ) -> Claim:
        told = reasons.get(name, {})
        return Claim(
            f"{experiment}_{name}", LI, f"{text} ({setting})", statistic, experiment,
            lambda r: r[outcome].sortby("reward_ratio"), estimate,
            above=margin.get("above", -np.inf), below=margin.get("below", np.inf),
            why_not=told.get("why_not", ""), note=told.get("note", ""),
        )  # fmt: skip

    return [
        claim(
            "amount_flat", "The amount of control is flat in the reward ratio",
            "Its relative range over the ratios", "control_amount",
            lambda m: relative(m.max(), m.min()), below=MARGIN,
        ),
        claim(
            "lowers_fatigue", "A higher reward ratio at first lowers fatigue",
            "Relative fall from the least ratio to the best inner one", "fatigue",
            lambda m: relative(m[0], m[1:-1].min()), above=MARGIN,
        ),
        claim(
            "falls_then_rises", "Fatigue falls with the reward ratio, then rises",
            "Relative depth of the best inner ratio below the lower end", "fatigue",
            lambda m: relative(min(m[0], m[-1]), m[1:-1].min()), above=MARGIN,
        ),
        claim(
            "change_rises", "The change of control rises with the reward ratio",
            "Its relative rise from the least ratio to the greatest", "control_change",
            lambda m: relative(m[-1], m[0]), above=MARGIN,
        ),
    ]  # fmt: skip


CLAIMS = [
    *_incentive_claims(
        "incentive",
        "our defaults",
        {
            "amount_flat": {"note": "Most of G sits on its bound, whatever the ratio."},
            "lowers_fatigue": {"why_not": f"It only rises. {_NO_COST}"},
            "falls_then_rises": {"why_not": f"It only rises. {_NO_COST}"},
            "change_rises": {
                "why_not": "It falls: the less the past task counts, the less G has to switch "
                "to protect it."
            },
        },
    ),
    *_incentive_claims(
        "incentive_ascent",
        "plain ascent",
        {
            "amount_flat": {"why_not": "It is U-shaped, and lowest at the middle ratios."},
            "lowers_fatigue": {
                "note": "Unnormalised rewards scale the gradient, so a higher ratio also "
                "optimises further."
            },
            "falls_then_rises": {
                "why_not": "The last rise is about as large as the margin.",
                "note": "That rise is an artefact of the step size: it vanishes under 1,000 "
                "steps of 0.01.",
            },
        },
    ),
]
