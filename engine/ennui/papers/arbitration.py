"""Resting by EVB_C, which Agrawal et al. (2022) argue for, against no rest and fixed bouts."""

import functools

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ennui.papers.citations import AGRAWAL
from ennui.papers.claims import MARGIN, Claim
from ennui.papers.estimates import least_lead
from ennui.papers.panels import RATE_LABEL, PaperFigure
from ennui.papers.results import at_usual_tau, best_of_each, practised_rate, where
from ennui.plots import marks
from ennui.plots.style import BLUE, GREY, VERMILION, Panel

_REST_COLOURS = {"rational": VERMILION, "never": GREY, "fixed": BLUE}


def _bar_name(label: str) -> str:
    """Shorten a condition's label to go under its bar."""
    if label == "rational":
        return r"$\mathrm{EVB_C}$"
    return label.removeprefix("fixed ")


def _arbitration_panels(result: xr.Dataset) -> list[Panel]:
    """Make a panel for each τ, of the reward rate under each way to rest. All share one scale."""
    rate = practised_rate(result)
    top = 1.1 * float(rate.mean("seed").max())

    def draw(tau: float, axes: Axes) -> None:
        at_tau = where(result, tau=tau)
        mean, margin = marks.mean_and_margin(rate.sel(condition=at_tau["condition"]))
        names = [_bar_name(str(label)) for label in at_tau["label"].values]
        colours = [_REST_COLOURS[rest] for rest in at_tau["rest"].values]
        x = range(len(names))
        axes.bar(x, mean, width=0.7, yerr=margin, color=colours, capsize=2, tick_label=names)
        axes.set(title=f"τ = {tau:g}", xlabel="Way to rest, or replays in a fixed bout")
        axes.set(ylabel=RATE_LABEL, ylim=(0, top))

    return [functools.partial(draw, tau) for tau in np.unique(result["tau"])]


FIGURES = [
    PaperFigure(
        name="arbitration",
        title="Beyond the paper: is resting by EVB_C worth it?",
        caption="Reward rate from episode 2 on, in the hard maze. A fixed bout replays the pairs "
        "of highest gain × need before each episode.",
        experiments=["arbitration"],
        panels=_arbitration_panels,
    )
]


def _rates_against(result: xr.Dataset, rival: str) -> xr.DataArray:
    """Get the reward rate at each τ of the rational agent, then that of a rival way to rest.

    A rival with several lengths of bout is taken at its best one.
    """
    if "tau" in result.coords:
        by_tau = [where(result, tau=tau) for tau in np.unique(result["tau"])]
    else:
        by_tau = [result]
    rational = [where(at_tau, rest="rational") for at_tau in by_tau]
    rivals = [where(at_tau, rest=rival) for at_tau in by_tau]
    return best_of_each(practised_rate(result), rational + rivals)


CLAIMS = [
    Claim(
        id="rest_helps",
        paper=AGRAWAL,
        text="Replay beats none",
        statistic="Relative lead in reward rate over never resting",
        experiment="arbitration",
        measure=lambda result: _rates_against(at_usual_tau(result), rival="never"),
        estimate=least_lead,
        above=MARGIN,
        compares=["rest"],
    ),
    Claim(
        id="arbitration_never",
        paper=AGRAWAL,
        text="Resting by EVB_C earns more than never resting, at each τ",
        statistic="Relative lead in reward rate from episode 2 on, at the τ where it is least",
        experiment="arbitration",
        measure=lambda result: _rates_against(result, rival="never"),
        estimate=least_lead,
        above=MARGIN,
        compares=["rest"],
        note="The paper argues this, and does not simulate it.",
    ),
    Claim(
        id="arbitration_fixed",
        paper=AGRAWAL,
        text="Resting by EVB_C earns more than the best fixed bout, at each τ",
        ours=True,
        statistic="Relative lead in reward rate over the bout that did best on the other half of "
        "the seeds, at the τ where it is least",
        experiment="arbitration",
        measure=lambda result: _rates_against(result, rival="fixed"),
        estimate=least_lead,
        above=MARGIN,
        compares=["rest", "bout"],
        note="The paper makes no such comparison. The bouts are 5, 20, 100 and 400 replays; 800 "
        "and more earn less than 400. They come only before an episode, while the rational agent "
        "may rest anywhere, so its lead is in where it rests as well as how long.",
    ),
]
