"""Breaks and disrupted replay, which Agrawal et al. (2022) discuss and do not simulate."""

from collections.abc import Sequence

import xarray as xr
from matplotlib.axes import Axes

from ennui.papers.citations import AGRAWAL
from ennui.papers.claims import MARGIN, Claim
from ennui.papers.estimates import lead_of_first, lead_of_last
from ennui.papers.panels import (
    RATE_LABEL,
    PaperFigure,
    bar_panel,
    course_panel,
    episode_panels,
    sweep_panel,
)
from ennui.papers.results import in_last_phase, in_order, practised_rate
from ennui.plots import marks
from ennui.plots.style import Panel

_BREAKS = "no break", "break", "filled break"
_FATIGUE_LABEL = "Summed EVB_C"


def _afterwards(result: xr.Dataset, outcome: str, labels: Sequence[str]) -> xr.DataArray:
    """Get an outcome of the phase after the break, in the conditions with these labels."""
    return in_last_phase(in_order(result, "label", *labels), outcome)


def _break_panels(result: xr.Dataset) -> list[Panel]:
    """Show the path's length across a break, and the performance and fatigue after it."""
    names = [label.capitalize() for label in _BREAKS]
    episodes = result["episode"].values + 1
    draw_steps = course_panel(
        result["steps"],
        episodes,
        title="Path length",
        xlabel="Episode",
        ylabel="Steps",
        names=names,
    )

    def draw_steps_and_break(axes: Axes) -> None:
        draw_steps(axes)
        half = len(episodes) // 2
        # A phase that is named by a number gets a line and no label.
        marks.phase_lines(axes, ["0", "1"], [0.5, half + 0.5, 2 * half + 0.5])

    performance = bar_panel(
        _afterwards(result, "overall_rate", _BREAKS),
        names,
        title="Performance afterwards",
        xlabel="In between",
        ylabel=RATE_LABEL,
    )
    fatigue = bar_panel(
        _afterwards(result, "total_fatigue", _BREAKS),
        names,
        title="Fatigue afterwards",
        xlabel="In between",
        ylabel=_FATIGUE_LABEL,
    )
    return [draw_steps_and_break, performance, fatigue]


def _disruption_panels(result: xr.Dataset) -> list[Panel]:
    """Show replay, fatigue and reward rate against the chance that a replay succeeds."""
    chance = "Chance that a replay succeeds"
    replay, _ = episode_panels(result, along="replay_success", legend_title=chance)
    fatigue = sweep_panel(
        {"": result["total_fatigue"]},
        along="replay_success",
        title="Fatigue",
        xlabel=chance,
        ylabel=_FATIGUE_LABEL,
    )
    reward_rate = sweep_panel(
        {"": practised_rate(result)},
        along="replay_success",
        title="Reward rate from episode 2 on",
        xlabel=chance,
        ylabel=RATE_LABEL,
    )
    return [replay, fatigue, reward_rate]


FIGURES = [
    PaperFigure(
        name="rest_break",
        title="Beyond the paper: a break, empty or filled",
        caption="After Helton & Russell (2015). The agent may not pause during its episodes. At "
        "the dotted line it gets no break, one of 20 steps, or one as long in which nine replays "
        "in ten fail.",
        experiments=["rest_break"],
        panels=_break_panels,
    ),
    PaperFigure(
        name="disruption",
        title="Beyond the paper: disrupted replay",
        caption="A replay that fails takes its time and changes nothing, so the agent tries it "
        "again.",
        experiments=["disruption"],
        panels=_disruption_panels,
    ),
]

_BREAK_PARAMETERS = "break_time", "replay_success"
_OUR_CHOICE = "The paper explains this in words. The break's length and filling are our choice."
_NO_DIRECTION = "The paper proposes this experiment, and gives no direction."
CLAIMS = [
    Claim(
        id="break_restores",
        paper=AGRAWAL,
        text="A break restores performance",
        statistic="Relative lead in reward rate after a break over none",
        experiment="rest_break",
        measure=lambda result: _afterwards(result, "overall_rate", ["break", "no break"]),
        estimate=lead_of_first,
        above=MARGIN,
        compares=_BREAK_PARAMETERS,
        note=_OUR_CHOICE,
    ),
    Claim(
        id="break_relieves",
        paper=AGRAWAL,
        text="A break lowers the fatigue that follows",
        statistic="Relative excess of fatigue after no break over a break",
        experiment="rest_break",
        measure=lambda result: _afterwards(result, "total_fatigue", ["no break", "break"]),
        estimate=lead_of_first,
        above=MARGIN,
        compares=_BREAK_PARAMETERS,
        note=_OUR_CHOICE,
    ),
    Claim(
        id="filled_break",
        paper=AGRAWAL,
        text="A filled break restores less",
        statistic="Relative lead in reward rate after an empty break over a filled one",
        experiment="rest_break",
        measure=lambda result: _afterwards(result, "overall_rate", ["break", "filled break"]),
        estimate=lead_of_first,
        above=MARGIN,
        compares=_BREAK_PARAMETERS,
        note=_OUR_CHOICE,
    ),
    Claim(
        id="disruption_fatigue",
        paper=AGRAWAL,
        text="Failing replay brings more fatigue",
        ours=True,
        statistic="Relative excess of fatigue where replay fails most over where it never does",
        experiment="disruption",
        measure=lambda result: result["total_fatigue"].sortby("replay_success"),
        estimate=lead_of_first,
        above=MARGIN,
        compares=["replay_success"],
        by_construction=True,
        note=f"{_NO_DIRECTION} The agent tries a failed replay again, and each try adds the same "
        "EVB_C.",
    ),
    Claim(
        id="disruption_benefit",
        paper=AGRAWAL,
        text="Failing replay brings less benefit",
        ours=True,
        statistic="Relative loss of reward rate where replay fails most, from episode 2 on",
        experiment="disruption",
        measure=lambda result: practised_rate(result).sortby("replay_success"),
        estimate=lead_of_last,
        above=MARGIN,
        compares=["replay_success"],
        note=f"{_NO_DIRECTION} The agent rests until its replays succeed, so it learns as much "
        "and loses only time.",
    ),
]
