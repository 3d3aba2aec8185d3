"""Li et al. (2024)."""

import json
from typing import Any

import numpy as np
import xarray as xr

from ennui.models.declaration import Array
from ennui.report.claims import MARGIN, Claim, relative
from ennui.report.papers.common import LI, Illustration, as_conditions, courses, sweeps, where
from ennui.report.style import Panel, ordered_colours

_STEP, _CUMULATED = "Step on the present task", "Cumulated fatigue"
_METRICS = {
    "fatigue": "Forgetting",
    "control_amount": "Amount of control",
    "control_change": "Change of control",
}


def _cumulated(result: xr.Dataset, name: str) -> xr.DataArray:
    dt = json.loads(result.attrs["study"])["params"]["dt"]
    cumulated: xr.DataArray = result[name].cumulative_integrate("time") * dt
    return cumulated.where(result["status"] == 0)


def _experiment_1(result: xr.Dataset) -> list[Panel]:
    steps, controlled = result["time"].values, where(result, label="control")
    names = [str(label).capitalize() for label in result["label"].values]
    tasks = [f"Task {task + 1}" for task in result["past_task"].values]
    rates = as_conditions(controlled["task_fatigue_rate"], "past_task")
    sums = as_conditions(_cumulated(controlled, "task_fatigue_rate"), "past_task")
    shades = ordered_colours(len(tasks))
    return [
        courses(result["fatigue_rate"], steps, names, "All past tasks", _STEP, "Fatigue rate"),
        courses(
            _cumulated(result, "fatigue_rate"), steps, names, "All past tasks", _STEP, _CUMULATED
        ),
        courses(
            rates, steps, tasks, "Each past task, under control", _STEP, "Fatigue rate", shades
        ),
        courses(sums, steps, tasks, "Each past task, under control", _STEP, _CUMULATED, shades),
    ]


def _experiment_2(result: xr.Dataset) -> list[Panel]:
    ratios = [f"{ratio:g}" for ratio in result["reward_ratio"].values]
    over_time = courses(
        _cumulated(result, "fatigue_rate"), result["time"].values, ratios, "Forgetting over time",
        _STEP, _CUMULATED, ordered_colours(len(ratios)), "Reward ratio",
    )  # fmt: skip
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


def _similarity(result: xr.Dataset) -> list[Panel]:
    labels = "Similarity ρ of the two tasks", _CUMULATED
    return [sweeps({"": result["fatigue"]}, "similarity", "Forgetting", *labels)]


FIGURES = [
    Illustration(
        "li_2", f"{LI}, Fig. 2: fatigue as forgetting",
        "The network has learned three tasks, and now learns a fourth. Fatigue is how far the old "
        "tasks' losses stand above their least. The paper shows single runs, all under control.",
        ("forgetting",), _experiment_1,
    ),
    Illustration(
        "li_3", f"{LI}, Fig. 3: incentives, at our defaults",
        "Two tasks. The ratio is the present task's reward over the past one's. These are not the "
        "paper's shapes.",
        ("incentive",), _experiment_2,
    ),
    Illustration(
        "li_3_ascent", f"{LI}, Fig. 3: incentives, under plain ascent",
        "The paper's shapes appear when control also acts on the past task's loss, rewards are not "
        "normalised, and G takes 200 small steps of gradient ascent. That setting loses the early "
        "peak of Fig. 2.",
        ("incentive_ascent",), _experiment_2,
    ),
    Illustration(
        "li_similarity", f"{LI}: the prediction about similarity",
        "The paper predicts, without simulating it, most fatigue at moderate similarity.",
        ("similarity",), _similarity,
    ),
]  # fmt: skip


def _rate(result: xr.Dataset) -> xr.DataArray:
    return where(result, label="control")["fatigue_rate"]


def _linearity(means: Array) -> float:
    late = means[0, means.shape[1] // 2 :]
    cumulated = (late[1:] + late[:-1]).cumsum()
    return (
        float(np.corrcoef(cumulated, np.arange(len(cumulated)))[0, 1] ** 2)
        if np.ptp(cumulated)
        else 0.0
    )


def _early_peak(means: Array) -> float:
    early, later = np.split(means[0], [means.shape[1] // 10])
    return float(relative(early.max(), later.max()))


def _oldest_suffers_most(result: xr.Dataset) -> xr.DataArray:
    totals = where(result, label="control")["task_fatigue_rate"].sum("time")
    return totals[..., 0] > totals[..., 1:].max("past_task")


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
    Claim(
        "fatigue_linear", LI, "Cumulated fatigue grows about linearly with time on task",
        "R² of a line through the second half of its mean course", "forgetting", _rate, _linearity,
        above=0.99, note="The integral of any steady positive rate passes this test.",
    ),
    Claim(
        "highest_at_start", LI, "The fatigue rate is highest at the start",
        "Relative excess of its peak in the first tenth over its peak afterwards", "forgetting", _rate,
        _early_peak, above=MARGIN,
        note="The high start is forgetting left from pre-training, which control then repairs.",
    ),
    Claim(
        "levels_off", LI, "The fatigue rate then levels off",
        "Its range in the last quarter, as a share of its whole range", "forgetting", _rate,
        lambda m: np.ptp(m[0, -(m.shape[1] // 4) :]) / (np.ptp(m) or 1), below=0.1,
        note="The teachers' scale was chosen to put the plateau near the paper's 80, so that level is no evidence.",
    ),
    Claim(
        "oldest_suffers_most", LI, "The oldest task suffers most, in some runs",
        "Share of runs in which it has the most cumulated fatigue", "forgetting", _oldest_suffers_most,
        lambda m: m[0], above=MARGIN,
    ),
    *_incentive_claims("incentive", "our defaults", {
        "amount_flat": {"note": "Most of G sits on its bound, whatever the ratio."},
        "lowers_fatigue": {"why_not": f"It only rises. {_NO_COST}"},
        "falls_then_rises": {"why_not": f"It only rises. {_NO_COST}"},
        "change_rises": {"why_not": "It falls: the less the past task counts, the less G has to switch to protect it."},
    }),
    *_incentive_claims("incentive_ascent", "plain ascent", {
        "amount_flat": {"why_not": "Larger rewards take larger steps, which carry more of G to its bound."},
        "lowers_fatigue": {"note": "Unnormalised rewards scale the gradient, so a higher ratio also optimises further."},
        "falls_then_rises": {
            "why_not": "The last rise is about as large as the margin.",
            "note": "That rise is an artefact of the step size: it goes with 1,000 steps of 0.01.",
        },
    }),
    Claim(
        "similarity_peak", LI, "Fatigue peaks at moderate similarity (a prediction)",
        "Relative height of the worst inner similarity above the higher end", "similarity",
        lambda r: r["fatigue"].sortby("similarity"), lambda m: relative(m[1:-1].max(), max(m[0], m[-1])),
        above=MARGIN,
        why_not="It falls steadily. In a linear network forgetting follows the distance between the "
        "two teachers, which shrinks as they grow alike.",
    ),
]  # fmt: skip
