"""Agrawal et al. (2022), Parts 1 and 3, and the test of resting by EVB_C against its baselines."""

import functools

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from scipy.ndimage import gaussian_filter1d

from ennui.models.declaration import Array
from ennui.report import marks
from ennui.report.claims import MARGIN, Claim, relative
from ennui.report.papers.common import (
    AGRAWAL,
    Illustration,
    categories,
    courses,
    practised_rate,
    where,
)
from ennui.report.style import COLOURS, Panel, ordered_colours

TAU = 0.04  # the paper's estimate
_SMOOTHING_STEPS = 5  # the paper's σ
_RATE = "Reward per step of time"


def _maze_panel(result: xr.Dataset, title: str, axes: Axes) -> None:
    marks.maze(axes, marks.maze_rows(result, 0))
    axes.set_title(title)


def _by_episode(result: xr.Dataset, along: str, legend: str) -> list[Panel]:
    result = result.isel(episode=np.isfinite(result["steps"]).any(("condition", "seed")))
    names, episodes = [f"{value:g}" for value in result[along].values], result["episode"].values + 1
    look = ordered_colours(len(names)), legend
    return [
        courses(result["replays"], episodes, names, "Replay", "Episode", "Replays", *look),
        courses(result["reward_rate"], episodes, names, "Reward rate", "Episode", _RATE, *look),
    ]


def _maze_figure(name: str, result: xr.Dataset, logged: xr.Dataset) -> list[Panel]:
    result = where(result, maze=name) if "maze" in result.coords else result
    times = marks.replay_times(
        logged, int(where(logged, maze=name)["condition"][0]), from_episode=1
    )
    since = "Time since the first reward (steps)"

    def spikes(axes: Axes) -> None:
        marks.raster(axes, times)
        axes.set(title=f"Replays in ten runs, τ = {TAU}", xlabel=since)

    def smoothed(axes: Axes) -> None:
        counts = np.bincount(np.concatenate(times).astype(int), minlength=1) / len(times)
        axes.plot(gaussian_filter1d(counts, _SMOOTHING_STEPS), color=COLOURS[0], linewidth=1)
        axes.set(title="Their mean, smoothed", xlabel=since, ylabel="Replays per step of time")

    maze = functools.partial(_maze_panel, result, f"The {name} maze")
    return [maze, *_by_episode(result, "tau", "τ"), spikes, smoothed]


def _rest_map(result: xr.Dataset) -> list[Panel]:
    def draw(tau: float, axes: Axes) -> None:
        chosen = where(result, tau=tau)
        marks.maze(
            axes, marks.maze_rows(chosen, 0), marks.mean_and_margin(chosen["rest_map"])[0][0]
        )
        axes.set_title(f"τ = {tau:g}")

    return [functools.partial(draw, tau) for tau in (TAU, 1.0)]


def _explore(result: xr.Dataset) -> list[Panel]:
    names = [f"{hazard:g}" for hazard in result["hazard"].values]
    overall = categories(
        result["overall_rate"], names, "Reward rate of the whole run", "Hazard k", _RATE
    )
    return [
        functools.partial(_maze_panel, result, "The T-maze"),
        *_by_episode(result, "hazard", "Hazard k"),
        overall,
    ]


def _arbitration(result: xr.Dataset) -> list[Panel]:
    def draw(tau: float, axes: Axes) -> None:
        chosen = where(result, tau=tau)
        mean, margin = marks.mean_and_margin(practised_rate(chosen))
        names = [
            str(label).replace("fixed ", "").replace("rational", "EVB_C")
            for label in chosen["label"].values
        ]
        shades = {"rational": COLOURS[1], "never": COLOURS[7], "fixed": COLOURS[0]}
        colours = [shades[rest] for rest in chosen["rest"].values]
        axes.bar(
            range(len(names)), mean, 0.7, yerr=margin, color=colours, capsize=2, tick_label=names
        )
        axes.set(
            title=f"τ = {tau:g}", xlabel="Way to rest, or replays in a fixed bout", ylabel=_RATE
        )
        axes.set_ylim(0, 1.1 * float(practised_rate(result).mean("seed").max()))

    return [functools.partial(draw, tau) for tau in np.unique(result["tau"])]


_MAZE_CAPTION = (
    "Replay and reward rate by episode, for replays of duration τ. The agent finds the goal by "
    "chance in episode 1; the last two panels begin there."
)
FATIGUE_FIGURES = [
    Illustration(
        "agrawal_2", f"{AGRAWAL}, Fig. 2: fatigue in a hard maze", _MAZE_CAPTION,
        ("fatigue", "raster"), functools.partial(_maze_figure, "hard"),
    ),
    Illustration(
        "agrawal_3", f"{AGRAWAL}, Fig. 3: less of it in an easy one", _MAZE_CAPTION,
        ("difficulty", "raster"), functools.partial(_maze_figure, "easy"),
    ),
    Illustration(
        "agrawal_4", f"{AGRAWAL}, Fig. 4: where the agent rests",
        "Mean replays made while standing in each cell, over the 20 episodes of a run.",
        ("fatigue",), _rest_map,
    ),
]  # fmt: skip
EXPLORE_FIGURE = Illustration(
    "agrawal_7", f"{AGRAWAL}, Fig. 7: replaying to explore",
    "A and B pay 1 and 5, and are shuffled every five episodes. The hazard k is how fast the VOI of "
    "an unvisited end returns.",
    ("explore",), _explore,
)  # fmt: skip
ARBITRATION_FIGURE = Illustration(
    "arbitration", "Beyond the paper: is resting by EVB_C worth it?",
    "Reward rate from episode 2 on, in the hard maze. A fixed bout replays the pairs of highest "
    "gain × need before each episode.",
    ("arbitration",), _arbitration,
)  # fmt: skip


def _replays(result: xr.Dataset) -> xr.DataArray:
    return where(result, tau=TAU)["replays"]


def _hard_over_easy(outcome: str, what: str, note: str = "") -> Claim:
    return Claim(
        f"hard_maze_{outcome.removeprefix('total_')}", AGRAWAL, f"The hard maze brings more {what} than the easy one",
        f"Relative excess of the hard maze's {outcome}, at the τ where it is least", "difficulty",
        lambda r: xr.concat([where(r, maze=maze)[outcome] for maze in ("hard", "easy")], "condition"),
        lambda m: relative(*m.reshape(2, -1)).min(), above=MARGIN, note=note,
    )  # fmt: skip


def _rests_beside(mark: str, result: xr.Dataset) -> xr.DataArray:
    """Replays in a start, or beside a goal; and in the mean cell where the agent can stand."""
    chosen = where(result, tau=TAU)
    cells = np.array([list(row) for row in marks.maze_rows(chosen, 0)])
    standing, place = np.isin(cells, [".", "S"]), cells == mark
    if mark != "S":
        around = np.pad(place, 1)
        place = standing & (
            around[:-2, 1:-1] | around[2:, 1:-1] | around[1:-1, :-2] | around[1:-1, 2:]
        )
    shares = xr.DataArray(
        [place / place.sum(), standing / standing.sum()], dims=("place", "row", "column")
    )
    return xr.dot(chosen["rest_map"], shares, dim=("row", "column"))


def _against(rest: str, result: xr.Dataset) -> xr.DataArray:
    """The rational agent's rate at each τ, then the rival's. The best bout is chosen on other seeds."""
    rate, half = practised_rate(result), result.sizes["seed"] // 2 if rest == "fixed" else 0
    rivals = []
    for tau in np.unique(result["tau"]):
        entrants = rate.sel(condition=where(result, rest=rest, tau=tau)["condition"])
        rivals.append(
            entrants["condition"].values[entrants[:, : half or None].mean("seed").values.argmax()]
        )
    rational = where(result, rest="rational").sortby("tau")["condition"].values
    return rate.sel(condition=[*rational, *rivals]).isel(seed=slice(half, None))


def _least_lead(means: Array) -> float:
    return float(relative(*means.reshape(2, -1)).min())


FATIGUE_CLAIMS = [
    Claim(
        "phase_1", AGRAWAL, "Phase 1: no replay before the first reward",
        f"Replays in episode 1, at τ = {TAU}", "fatigue", _replays, lambda m: m[0, 0], below=1,
        by_construction=True, note="With every Q and every remembered reward at 0, no backup has any gain.",
    ),
    Claim(
        "phase_2", AGRAWAL, "Phase 2: then much replay",
        f"Replays in the peak episode less those in the first, at τ = {TAU}", "fatigue", _replays,
        lambda m: m.max() - m[0, 0], above=1,
    ),
    Claim(
        "phase_3", AGRAWAL, "Phase 3: replay ends as values converge",
        f"Share of the peak episode's replays that is gone by the last, at τ = {TAU}", "fatigue", _replays,
        lambda m: (m.max() - m[0, -1]) / (m.max() or 1), above=0.9,
    ),
    Claim(
        "tau_replay", AGRAWAL, "Slower replay is used less",
        "Least relative fall in replays from one τ to the next", "fatigue",
        lambda r: r["total_replays"].sortby("tau"), lambda m: relative(m[:-1], m[1:]).min(), above=MARGIN,
    ),
    Claim(
        "tau_reward_rate", AGRAWAL, "Slower replay lowers the reward rate",
        "Relative fall in reward rate from the least τ to the greatest, from episode 2 on", "fatigue",
        lambda r: practised_rate(r).sortby("tau"), lambda m: relative(m[0], m[-1]), above=MARGIN,
    ),
    _hard_over_easy("total_replays", "replay"),
    _hard_over_easy("total_fatigue", "fatigue (summed EVB_C)", "The paper plots replays, and not this sum."),
    Claim(
        "rest_helps", AGRAWAL, "Replay beats none",
        f"Relative lead in reward rate over never resting, at τ = {TAU}", "arbitration",
        lambda r: _against("never", where(r, tau=TAU)), _least_lead, above=MARGIN,
    ),
    Claim(
        "rests_at_start", AGRAWAL, "The agent rests most at the start of a trial",
        f"Relative excess of replays in the start cell over the mean cell, at τ = {TAU}", "fatigue",
        functools.partial(_rests_beside, "S"), lambda m: relative(*m[0]), above=MARGIN,
    ),
    Claim(
        "rests_at_end", AGRAWAL, "It also rests near the end of a trial",
        f"Relative excess of replays beside the goal over the mean cell, at τ = {TAU}", "fatigue",
        functools.partial(_rests_beside, "G"), lambda m: relative(*m[0]), above=MARGIN,
        why_not="Beside the goal V is at its highest, so delay costs most there. An episode ends on "
        "arrival, so the rest that follows a reward is taken at the start.",
        note="The paper cites this pattern from rodents, and shows one run.",
    ),
]  # fmt: skip
EXPLORE_CLAIMS = [
    Claim(
        "replay_before_reward", AGRAWAL, "An exploring agent replays before any reward",
        "Replays in episode 1, at the hazard where they are fewest", "explore",
        lambda r: r["replays"][:, :, 0], lambda m: m.min(), above=1, by_construction=True,
        note="The agent begins with the map, and with VOI at both ends.",
    ),
    Claim(
        "replay_for_ever", AGRAWAL, "It goes on replaying when overtrained",
        "Replays per episode in the last quarter, at the hazard where they are fewest", "explore",
        lambda r: r["replays"][:, :, -(r.sizes["episode"] // 4) :].mean("episode"), lambda m: m.min(), above=1,
        note="It does so at k = 0 too, where only the shuffled rewards keep replay going.",
    ),
    Claim(
        "moderate_hazard", AGRAWAL, "Reward rate is best at a moderate hazard",
        "Relative lead of k = 0.05 over the better of 0 and 0.5", "explore",
        lambda r: r["overall_rate"].sortby("hazard"), lambda m: relative(m[1], max(m[0], m[2])), above=MARGIN,
    ),
]  # fmt: skip
ARBITRATION_CLAIMS = [
    Claim(
        "arbitration_never", AGRAWAL, "Resting by EVB_C earns more than never resting, at each τ",
        "Relative lead in reward rate from episode 2 on, at the τ where it is least", "arbitration",
        functools.partial(_against, "never"), _least_lead, above=MARGIN,
        note="The paper argues this, and does not simulate it.",
    ),
    Claim(
        "arbitration_fixed", AGRAWAL, "It earns more than the best fixed bout, at each τ",
        "The same, against the bout that did best on the other half of the seeds", "arbitration",
        functools.partial(_against, "fixed"), _least_lead, above=MARGIN,
        note="The bouts are 5, 20, 100 and 400 replays. They come only before an episode, while the "
        "rational agent may rest anywhere, so its lead is in where it rests as well as how long.",
    ),
]  # fmt: skip
