"""Resting by EVB_C against its baselines, which Agrawal et al. (2022) argue for."""

import functools

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ennui.arrays import Array
from ennui.papers.citations import AGRAWAL
from ennui.papers.claims import MARGIN, Claim, relative
from ennui.papers.panels import RATE_LABEL, PaperFigure
from ennui.papers.results import at_usual_tau, best_of_each, practised_rate, where
from ennui.plots import marks
from ennui.plots.style import COLOURS, Panel


def _arbitration(result: xr.Dataset) -> list[Panel]:
    rate = practised_rate(result)
    top = 1.1 * float(rate.mean("seed").max())

    def draw(tau: float, axes: Axes) -> None:
        chosen = where(result, tau=tau)
        mean, margin = marks.mean_and_margin(rate.sel(condition=chosen["condition"]))
        names = [
            str(label).replace("fixed ", "").replace("rational", r"$\mathrm{EVB_C}$")
            for label in chosen["label"].values
        ]
        shades = {"rational": COLOURS[1], "never": COLOURS[7], "fixed": COLOURS[0]}
        colours = [shades[rest] for rest in chosen["rest"].values]
        axes.bar(
            range(len(names)), mean, 0.7, yerr=margin, color=colours, capsize=2, tick_label=names
        )
        axes.set(
            title=f"τ = {tau:g}",
            xlabel="Way to rest, or replays in a fixed bout",
            ylabel=RATE_LABEL,
        )
        axes.set_ylim(0, top)

    return [functools.partial(draw, tau) for tau in np.unique(result["tau"])]


FIGURES = [
    PaperFigure(
        "arbitration",
        "Beyond the paper: is resting by EVB_C worth it?",
        "Reward rate from episode 2 on, in the hard maze. A fixed bout replays the pairs of "
        "highest gain × need before each episode.",
        ("arbitration",),
        _arbitration,
    )
]


def _against(rest: str, result: xr.Dataset) -> xr.DataArray:
    """The rational agent's rate at each τ, then its rival's. A bout is chosen on other seeds."""
    taus = np.unique(result["tau"]) if "tau" in result.coords else np.zeros(0)
    each = [where(result, tau=tau) for tau in taus] or [result]
    groups = [where(own, rest=which) for which in ("rational", rest) for own in each]
    return best_of_each(practised_rate(result), groups)


def _least_lead(means: Array) -> float:
    return float(relative(*means.reshape(2, -1)).min())


CLAIMS = [
    Claim(
        "rest_helps",
        AGRAWAL,
        "Replay beats none",
        "Relative lead in reward rate over never resting",
        "arbitration",
        lambda r: _against("never", at_usual_tau(r)),
        _least_lead,
        above=MARGIN,
        compares=["rest"],
    ),
    Claim(
        "arbitration_never",
        AGRAWAL,
        "Resting by EVB_C earns more than never resting, at each τ",
        "Relative lead in reward rate from episode 2 on, at the τ where it is least",
        "arbitration",
        functools.partial(_against, "never"),
        _least_lead,
        above=MARGIN,
        compares=["rest"],
        note="The paper argues this, and does not simulate it.",
    ),
    Claim(
        "arbitration_fixed",
        AGRAWAL,
        "It earns more than the best fixed bout, at each τ",
        "The same, against the bout that did best on the other half of the seeds",
        "arbitration",
        functools.partial(_against, "fixed"),
        _least_lead,
        above=MARGIN,
        compares=["rest", "bout"],
        note="The bouts are 5, 20, 100 and 400 replays; 800 and more earn less than 400. They come "
        "only before an episode, while the rational agent may rest anywhere, so its lead is in "
        "where it rests as well as how long.",
    ),
]
