"""Agrawal et al. (2022), Part 3: replay that serves exploration, in a T-maze (Fig. 7)."""

import numpy as np
import xarray as xr

from ennui.arrays import Array
from ennui.papers.citations import AGRAWAL
from ennui.papers.claims import MARGIN, Claim
from ennui.papers.estimates import relative
from ennui.papers.panels import RATE_LABEL, PaperFigure, bar_panel, episode_panels, maze_panel
from ennui.plots.style import Panel


def _explore_panels(result: xr.Dataset) -> list[Panel]:
    """Make Fig. 7: the maze, replay and reward rate by episode, and the whole run's rate."""
    replay, reward_rate = episode_panels(result, along="hazard", legend_title="Hazard k")
    overall_rate = bar_panel(
        result["overall_rate"],
        [f"{hazard:g}" for hazard in result["hazard"].values],
        title="Reward rate of the whole run",
        xlabel="Hazard k",
        ylabel=RATE_LABEL,
    )
    return [maze_panel(result, "The T-maze"), replay, reward_rate, overall_rate]


FIGURES = [
    PaperFigure(
        name="agrawal_7",
        title=f"{AGRAWAL}, Fig. 7: replaying to explore",
        caption="A and B pay 1 and 5, and are shuffled every five episodes. The hazard k is how "
        "fast the VOI of an unvisited end returns. Panels (c) and (d) rank the hazards differently "
        "because they weigh episodes differently. In (c) each episode counts once, so the many "
        "short ones decide. In (d), all reward over all time, an episode counts by its length, so "
        "the few long ones decide, in which the agent replays at length or dithers before a moved "
        "reward.",
        experiments=["explore"],
        panels=_explore_panels,
    )
]


def _late_replays(result: xr.Dataset) -> xr.DataArray:
    """Average the replays over the last quarter of the episodes: without VOI, then with it."""
    quarter = result.sizes["episode"] // 4
    late = result["replays"].isel(episode=slice(-quarter, None))
    return late.mean("episode").sortby("voi_max")


def _excess_with_voi(means: Array) -> float:
    without_voi, with_voi = means
    return float(with_voi - without_voi)


def _lead_of_moderate_hazard(means: Array) -> float:
    none, moderate, high = means
    return float(relative(moderate, max(none, high)))


CLAIMS = [
    Claim(
        id="replay_before_reward",
        paper=AGRAWAL,
        text="An exploring agent replays before any reward",
        statistic="Replays in episode 1, at the hazard where they are fewest",
        experiment="explore",
        measure=lambda result: result["replays"].isel(episode=0),
        estimate=np.min,
        above=1,
        by_construction=True,
        note="The agent begins with the map, and with VOI at both ends.",
    ),
    Claim(
        id="replay_for_ever",
        paper=AGRAWAL,
        text="VOI keeps it replaying when overtrained",
        statistic="Replays per episode in the last quarter, with VOI less without, where rewards "
        "never move",
        experiment="overtraining",
        measure=_late_replays,
        estimate=_excess_with_voi,
        above=1,
        compares=["voi_max"],
        note="Where rewards are shuffled, as in Fig. 7, replay goes on just as much with no VOI, "
        "so that figure is no test of this.",
    ),
    Claim(
        id="moderate_hazard",
        paper=AGRAWAL,
        text="Reward rate is best at a moderate hazard",
        statistic="Relative lead of k = 0.05 over the better of 0 and 0.5",
        experiment="explore",
        measure=lambda result: result["overall_rate"].sortby("hazard"),
        estimate=_lead_of_moderate_hazard,
        above=MARGIN,
        compares=["hazard"],
    ),
]
