"""Breaks and disrupted replay, whose effects Agrawal et al. (2022) explain and do not simulate."""

from typing import Any

import xarray as xr
from matplotlib.axes import Axes

from ennui.papers.citations import AGRAWAL
from ennui.papers.claims import MARGIN, Claim, relative
from ennui.papers.panels import (
    RATE_LABEL,
    PaperFigure,
    bar_panel,
    course_panel,
    episode_panels,
    sweep_panel,
)
from ennui.papers.results import in_order, practised_rate
from ennui.plots import marks
from ennui.plots.style import Panel

_BREAKS = "no break", "break", "filled break"


def _after(result: xr.Dataset, outcome: str, *labels: str) -> xr.DataArray:
    return in_order(result, "label", *labels)[f"{outcome}_by_phase"].isel(phase=-1)


def _rest_break(result: xr.Dataset) -> list[Panel]:
    names, episodes = [name.capitalize() for name in _BREAKS], result["episode"].values + 1

    def steps(axes: Axes) -> None:
        course_panel(result["steps"], episodes, names, "Path length", "Episode", "Steps")(axes)
        marks.phase_lines(axes, ["0", "1"], [len(episodes) // 2] * 2, first=1)

    rate, fatigue = (_after(result, name, *_BREAKS) for name in ("overall_rate", "total_fatigue"))
    return [
        steps,
        bar_panel(rate, names, "Performance afterwards", "In between", RATE_LABEL),
        bar_panel(fatigue, names, "Fatigue afterwards", "In between", "Summed EVB_C"),
    ]


def _disruption(result: xr.Dataset) -> list[Panel]:
    along, chance = "replay_success", "Chance that a replay succeeds"
    return [
        episode_panels(result, along, chance)[0],
        sweep_panel({"": result["total_fatigue"]}, along, "Fatigue", chance, "Summed EVB_C"),
        sweep_panel(
            {"": practised_rate(result)}, along, "Reward rate from episode 2 on", chance, RATE_LABEL
        ),
    ]


FIGURES = [
    PaperFigure(
        "rest_break",
        "Beyond the paper: a break, empty or filled",
        "After Helton & Russell (2015). The agent may not pause during its episodes. At the dotted "
        "line it gets no break, one of 20 steps, or one as long in which nine replays in ten fail.",
        ("rest_break",),
        _rest_break,
    ),
    PaperFigure(
        "disruption",
        "Beyond the paper: disrupted replay",
        "A replay that fails takes its time and changes nothing, so the agent tries it again.",
        ("disruption",),
        _disruption,
    ),
]


def _of_breaks(name: str, text: str, statistic: str, outcome: str, *labels: str) -> Claim:
    return Claim(
        name,
        AGRAWAL,
        text,
        statistic,
        "rest_break",
        lambda r: _after(r, outcome, *labels),
        lambda m: relative(m[0], m[1]),
        above=MARGIN,
        compares=["break_time", "replay_success"],
        note="The paper explains this in words. The break's length and filling are our choice.",
    )


def _of_disruption(
    name: str, text: str, statistic: str, measure: Any, estimate: Any, **rest: Any
) -> Claim:
    return Claim(
        name,
        AGRAWAL,
        text,
        statistic,
        "disruption",
        lambda r: measure(r).sortby("replay_success"),
        estimate,
        above=MARGIN,
        compares=["replay_success"],
        **rest,
    )


CLAIMS = [
    _of_breaks(
        "break_restores",
        "A break restores performance",
        "Relative lead in reward rate after a break over none",
        "overall_rate",
        "break",
        "no break",
    ),
    _of_breaks(
        "break_relieves",
        "A break lowers the fatigue that follows",
        "Relative excess of fatigue after no break over a break",
        "total_fatigue",
        "no break",
        "break",
    ),
    _of_breaks(
        "filled_break",
        "A filled break restores less",
        "Relative lead in reward rate after an empty break over a filled one",
        "overall_rate",
        "break",
        "filled break",
    ),
    _of_disruption(
        "disruption_fatigue",
        "Failing replay brings more fatigue",
        "Relative excess of fatigue where replay fails most over where it never does",
        lambda r: r["total_fatigue"],
        lambda m: relative(m[0], m[-1]),
        by_construction=True,
        note="The agent tries a failed replay again, and each try adds the same EVB_C.",
    ),
    _of_disruption(
        "disruption_benefit",
        "Failing replay brings less benefit",
        "Relative loss of reward rate where replay fails most, from episode 2 on",
        practised_rate,
        lambda m: relative(m[-1], m[0]),
        note="The agent rests until its replays succeed, so it learns as much and loses only time.",
    ),
]
