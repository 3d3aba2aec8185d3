"""Agrawal et al. (2022), Part 2."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ennui.papers.citations import AGRAWAL
from ennui.papers.claims import MARGIN, Claim, relative
from ennui.papers.panels import PaperFigure, as_conditions, bar_panel, course_panel, sweep_panel
from ennui.papers.results import best_of_each, in_order, where
from ennui.plots.style import COLOURS, Panel

_ARMS = ["Drifting arm", "Safe arm"]
_Q_VOI = r"$Q_\mathrm{VOI}$"
_RULES = {"voi": _Q_VOI, "mean": "Mean", "ucb": "UCB"}
_SHOWN_WALKS = 20


def _neglect(result: xr.Dataset) -> list[Panel]:
    trials = result["trial"].values + 1

    def walks(axes: Axes) -> None:
        values = result["arm_value"][0, :_SHOWN_WALKS].values
        drifting = axes.plot(trials, values[:, :, 0].T, color=COLOURS[1], alpha=0.35, linewidth=0.9)
        safe = axes.plot(trials, values[0, :, 1], color=COLOURS[0])
        axes.legend([drifting[0], safe[0]], _ARMS)
        axes.set(title="Hidden values in 20 runs", xlabel="Trial", ylabel="Reward")

    q_voi = as_conditions(result["q_voi"], "arm")
    title = "Value while the safe arm is pulled"
    return [walks, course_panel(q_voi, trials, _ARMS, title, "Trial", _Q_VOI, COLOURS[1::-1])]


def _first_choice(result: xr.Dataset, trials: int) -> xr.DataArray:
    return where(result, trials=trials)["p_choice"][:, :, 0, 0]


def _horizon(result: xr.Dataset) -> list[Panel]:
    lines = {
        f"{trials} trials": _first_choice(result, trials) for trials in np.unique(result["trials"])
    }
    labels = "Its mean less the safe arm's", "Probability of choosing it"
    return [sweep_panel(lines, "arm_mean_0", "The uncertain arm, on the first trial", *labels)]


def _free_agent(
    switching: xr.Dataset, temperature: xr.Dataset, stimulation: xr.Dataset
) -> list[Panel]:
    rules = [_RULES[rule] for rule in switching["choice"].values]
    trials = stimulation["trial"].values + 1
    voi = course_panel(stimulation["voi"][..., 0], trials, [], "VOI of a task", "Trial", "VOI")

    rewards = {_RULES[c]: where(temperature, choice=c)["total_reward"] for c in ("voi", "mean")}

    def stimulated(axes: Axes) -> None:
        voi(axes)
        axes.lines[-1].set_linestyle((0, (3, 3)))  # it lies on the first
        axes.legend(axes.lines, stimulation["label"].values)

    return [
        bar_panel(
            switching["switches"], rules, "Switching", "Softmax over", "Switches in 100 trials"
        ),
        sweep_panel(rewards, "beta", "Reward", "Inverse temperature β", "Reward in 100 trials"),
        stimulated,
    ]


FIGURES = [
    PaperFigure(
        "agrawal_5",
        f"{AGRAWAL}, Fig. 5: boredom grows with neglect",
        "The agent is held to the safe arm. The other's mean stays at 0, and its VOI grows with "
        "its uncertainty. Q_VOI is the same in every run.",
        ("boredom",),
        _neglect,
    ),
    PaperFigure(
        "agrawal_6",
        f"{AGRAWAL}, Fig. 6: a longer horizon invites exploration",
        "The uncertain arm has drifted unseen 20 times. The probabilities are exact.",
        ("horizon",),
        _horizon,
    ),
    PaperFigure(
        "switching",
        "Switching between tasks, and tasks too easy or too hard",
        "The free agent in the paper's bandit under each choice rule, at β = 5 and across β; and "
        "the VOI of the three conditions of Geana et al. (2016), as Gaussian arms.",
        ("switching", "temperature", "stimulation"),
        _free_agent,
    ),
]


_OF_CONDITIONS = "arm_prior_sd", "arm_noise"
_EXACT = "It is the same in every run, so its interval is a point."
CLAIMS = [
    Claim(
        "voi_grows",
        AGRAWAL,
        "A neglected task's VOI grows",
        "Least rise in the drifting arm's VOI over any five trials",
        "boredom",
        lambda r: r["voi"][..., 0],
        lambda m: (m[0, 5:] - m[0, :-5]).min(),
        above=MARGIN,
        note=_EXACT,
    ),
    Claim(
        "voi_overtakes",
        AGRAWAL,
        "It overtakes the safe task, though its mean is lower",
        "The lesser of its Q_VOI's lag on the first trial and its lead on the last",
        "boredom",
        lambda r: r["q_voi"].diff("arm")[..., 0],
        lambda m: min(m[0, 0], -m[0, -1]),
        above=MARGIN,
        note=_EXACT,
    ),
    Claim(
        "horizon",
        AGRAWAL,
        "A longer horizon brings more exploration",
        "Rise in the first choice's probability from 2 trials to 10, averaged over the means",
        "horizon",
        lambda r: r["p_choice"][:, :, 0, 0].sortby("trials"),
        lambda m: np.diff(m.reshape(2, -1), axis=0).mean(),
        above=MARGIN,
        compares=["trials"],
        by_construction=True,
        note="Need grows with the horizon, and multiplies a positive gain.",
    ),
    Claim(
        "no_voi_at_extremes",
        AGRAWAL,
        "A task too easy or too hard has no VOI",
        "Greatest VOI on any trial of the Certain and Random conditions",
        "stimulation",
        lambda r: abs(where(r, label=["Certain", "Random"])["voi"][..., 0]),
        lambda m: m.max(),
        below=MARGIN,
        compares=_OF_CONDITIONS,
        by_construction=True,
        note="As we model those conditions, a pull cannot change the belief.",
    ),
    Claim(
        "voi_fades",
        AGRAWAL,
        "A learnable task has VOI, which fades with practice",
        "Fall in the Gaussian condition's VOI from the first trial to the last",
        "stimulation",
        lambda r: where(r, label="Gaussian")["voi"][..., 0],
        lambda m: m[0, 0] - m[0, -1],
        above=MARGIN,
        compares=_OF_CONDITIONS,
    ),
    Claim(
        "switching",
        AGRAWAL,
        "Valuing information makes the agent switch tasks",
        "Switches under Q_VOI less those under the means alone",
        "switching",
        lambda r: in_order(r, "choice", "voi", "mean")["switches"],
        lambda m: m[0] - m[1],
        above=1,
        compares=["choice"],
    ),
    Claim(
        "switching_pays",
        AGRAWAL,
        "That switching earns more in the long run",
        "Relative lead in reward of Q_VOI over the means alone, each at its best β",
        "temperature",
        lambda r: best_of_each(r["total_reward"], [where(r, choice=c) for c in ("voi", "mean")]),
        lambda m: relative(m[0], m[1]),
        above=MARGIN,
        compares=["choice", "beta"],
        why_not="A softmax over the means explores nearly as well, once its β is low enough.",
        note="Each rule's β is chosen on the other half of the seeds. At the paper's β = 5 the "
        "means alone are nearly greedy, which would flatter Q_VOI.",
    ),
]
