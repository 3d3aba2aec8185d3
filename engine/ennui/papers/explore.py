"""Agrawal et al. (2022), Part 3."""

import functools

import xarray as xr

from ennui.papers.citations import AGRAWAL
from ennui.papers.claims import MARGIN, Claim, relative
from ennui.papers.panels import RATE_LABEL, PaperFigure, bar_panel, episode_panels, maze_panel
from ennui.plots.style import Panel


def _explore(result: xr.Dataset) -> list[Panel]:
    names = [f"{hazard:g}" for hazard in result["hazard"].values]
    overall = bar_panel(
        result["overall_rate"], names, "Reward rate of the whole run", "Hazard k", RATE_LABEL
    )
    return [
        functools.partial(maze_panel, result, "The T-maze"),
        *episode_panels(result, "hazard", "Hazard k"),
        overall,
    ]


FIGURES = [
    PaperFigure(
        "agrawal_7",
        f"{AGRAWAL}, Fig. 7: replaying to explore",
        "A and B pay 1 and 5, and are shuffled every five episodes. The hazard k is how fast the "
        "VOI of an unvisited end returns. Panels (c) and (d) rank the hazards differently because "
        "they weigh episodes differently. In (c) each episode counts once, so the many short ones "
        "decide. In (d), all reward over all time, an episode counts by its length, so the few "
        "long ones decide, in which the agent replays at length or dithers before a moved reward.",
        ("explore",),
        _explore,
    )
]
CLAIMS = [
    Claim(
        "replay_before_reward",
        AGRAWAL,
        "An exploring agent replays before any reward",
        "Replays in episode 1, at the hazard where they are fewest",
        "explore",
        lambda r: r["replays"][:, :, 0],
        lambda m: m.min(),
        above=1,
        by_construction=True,
        note="The agent begins with the map, and with VOI at both ends.",
    ),
    Claim(
        "replay_for_ever",
        AGRAWAL,
        "VOI keeps it replaying when overtrained",
        "Replays per episode in the last quarter, with VOI less without, where rewards never move",
        "overtraining",
        lambda r: (
            r["replays"][:, :, -(r.sizes["episode"] // 4) :].mean("episode").sortby("voi_max")
        ),
        lambda m: m[1] - m[0],
        above=1,
        compares=["voi_max"],
        note="Where rewards are shuffled, as in Fig. 7, replay goes on just as much with no VOI, "
        "so that figure is no test of this.",
    ),
    Claim(
        "moderate_hazard",
        AGRAWAL,
        "Reward rate is best at a moderate hazard",
        "Relative lead of k = 0.05 over the better of 0 and 0.5",
        "explore",
        lambda r: r["overall_rate"].sortby("hazard"),
        lambda m: relative(m[1], max(m[0], m[2])),
        above=MARGIN,
        compares=["hazard"],
    ),
]
