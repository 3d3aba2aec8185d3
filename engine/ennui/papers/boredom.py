"""Agrawal et al. (2022), Part 2: boredom as the value of information, VOI (Figs. 5 and 6)."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ennui.arrays import Array
from ennui.papers.citations import AGRAWAL
from ennui.papers.claims import MARGIN, Claim
from ennui.papers.estimates import lead_of_first
from ennui.papers.panels import PaperFigure, as_conditions, bar_panel, course_panel, sweep_panel
from ennui.papers.results import best_of_each, in_order, where
from ennui.plots.style import BLUE, VERMILION, Panel

# In every experiment here the agent is unsure of the first arm, and knows what the second pays.
_UNCERTAIN = 0
_SAFE = 1
_ARM_NAMES = ["Drifting arm", "Safe arm"]
_ARM_COLOURS = [VERMILION, BLUE]
_Q_VOI = r"$Q_\mathrm{VOI}$"
_RULE_NAMES = {"voi": _Q_VOI, "mean": "Mean", "ucb": "UCB"}
_SHOWN_RUNS = 20


def _voi(result: xr.Dataset) -> xr.DataArray:
    """Get the uncertain arm's VOI on each trial."""
    return result["voi"].isel(arm=_UNCERTAIN)


def _first_choice(result: xr.Dataset) -> xr.DataArray:
    """Get the probability of choosing the uncertain arm on the first trial."""
    return result["p_choice"].isel(trial=0, arm=_UNCERTAIN)


def _neglect_panels(result: xr.Dataset) -> list[Panel]:
    """Make Fig. 5: the arms' hidden values, and their Q_VOI while only the safe one is pulled."""
    trials = result["trial"].values + 1

    def draw_hidden_values(axes: Axes) -> None:
        values = result["arm_value"].isel(condition=0, seed=slice(_SHOWN_RUNS))
        walks = values.isel(arm=_UNCERTAIN).values.T
        constant = values.isel(arm=_SAFE, seed=0).values
        drifting = axes.plot(
            trials, walks, color=_ARM_COLOURS[_UNCERTAIN], alpha=0.35, linewidth=0.9
        )
        safe = axes.plot(trials, constant, color=_ARM_COLOURS[_SAFE])
        axes.legend([drifting[0], safe[0]], _ARM_NAMES)
        axes.set(title=f"Hidden values in {_SHOWN_RUNS} runs", xlabel="Trial", ylabel="Reward")

    q_voi = course_panel(
        as_conditions(result["q_voi"], "arm"),
        trials,
        title="Value while the safe arm is pulled",
        xlabel="Trial",
        ylabel=_Q_VOI,
        names=_ARM_NAMES,
        colours=_ARM_COLOURS,
    )
    return [draw_hidden_values, q_voi]


def _horizon_panels(result: xr.Dataset) -> list[Panel]:
    """Make Fig. 6: the first choice against the uncertain arm's mean, for each horizon."""
    lines = {}
    for horizon in np.unique(result["trials"]):
        lines[f"{horizon} trials"] = _first_choice(where(result, trials=horizon))
    choice = sweep_panel(
        lines,
        along="arm_mean_0",
        title="The uncertain arm, on the first trial",
        xlabel="Its mean less the safe arm's",
        ylabel="Probability of choosing it",
    )
    return [choice]


def _switching_panels(
    switching: xr.Dataset, temperature: xr.Dataset, stimulation: xr.Dataset
) -> list[Panel]:
    """Show the switches and the reward under each choice rule, and the VOI of three tasks."""
    switches = bar_panel(
        switching["switches"],
        [_RULE_NAMES[rule] for rule in switching["choice"].values],
        title="Switching",
        xlabel="Softmax over",
        ylabel="Switches in 100 trials",
    )
    rewards = {}
    for rule in ("voi", "mean"):
        rewards[_RULE_NAMES[rule]] = where(temperature, choice=rule)["total_reward"]
    reward = sweep_panel(
        rewards,
        along="beta",
        title="Reward",
        xlabel="Inverse temperature β",
        ylabel="Reward in 100 trials",
    )
    return [switches, reward, _stimulation_panel(stimulation)]


def _stimulation_panel(result: xr.Dataset) -> Panel:
    """Show the VOI of a task that is too easy, learnable or too hard."""
    trials = result["trial"].values + 1
    draw_voi = course_panel(
        _voi(result), trials, title="VOI of a task", xlabel="Trial", ylabel="VOI"
    )

    def draw(axes: Axes) -> None:
        draw_voi(axes)
        axes.lines[-1].set_linestyle((0, (3, 3)))  # dashed, because it lies on the first
        axes.legend(axes.lines, result["label"].values)

    return draw


FIGURES = [
    PaperFigure(
        name="agrawal_5",
        title=f"{AGRAWAL}, Fig. 5: boredom grows with neglect",
        caption="The agent is held to the safe arm. The other's mean stays at 0, and its VOI grows "
        "with its uncertainty. Q_VOI is the same in every run.",
        experiments=["boredom"],
        panels=_neglect_panels,
    ),
    PaperFigure(
        name="agrawal_6",
        title=f"{AGRAWAL}, Fig. 6: a longer horizon invites exploration",
        caption="The uncertain arm has drifted unseen 20 times. The probabilities are exact.",
        experiments=["horizon"],
        panels=_horizon_panels,
    ),
    PaperFigure(
        name="switching",
        title="Switching between tasks, and tasks too easy or too hard",
        caption="The free agent in the paper's bandit under each choice rule, at β = 5 and across "
        "β; and the VOI of the three conditions of Geana et al. (2016), as Gaussian arms.",
        experiments=["switching", "temperature", "stimulation"],
        panels=_switching_panels,
    ),
]


def _least_rise_in_five_trials(means: Array) -> float:
    (by_trial,) = means
    return float((by_trial[5:] - by_trial[:-5]).min())


def _lead_of_uncertain_arm(result: xr.Dataset) -> xr.DataArray:
    """Subtract the safe arm's Q_VOI from the uncertain arm's, on each trial."""
    q_voi = result["q_voi"]
    return q_voi.isel(arm=_UNCERTAIN) - q_voi.isel(arm=_SAFE)


def _lag_then_lead(means: Array) -> float:
    """Take the lesser of the first trial's lag and the last one's lead: both must be positive."""
    (lead,) = means
    return float(min(-lead[0], lead[-1]))


def _rise_with_horizon(means: Array) -> float:
    """Average the rise from the short horizon's conditions to the long one's, which follow them."""
    short, long = means.reshape(2, -1)
    return float((long - short).mean())


def _fall_over_trials(means: Array) -> float:
    (by_trial,) = means
    return float(by_trial[0] - by_trial[-1])


def _reward_at_best_beta(result: xr.Dataset) -> xr.DataArray:
    """Get the reward under Q_VOI and under the means alone, each at its own best β."""
    rules = [where(result, choice="voi"), where(result, choice="mean")]
    return best_of_each(result["total_reward"], rules)


_TASK_PARAMETERS = "arm_prior_sd", "arm_noise"  # they tell the three tasks of Geana et al. apart
_EXACT = "It is the same in every run, so its interval is a point."
CLAIMS = [
    Claim(
        id="voi_grows",
        paper=AGRAWAL,
        text="A neglected task's VOI grows",
        statistic="Least rise in the drifting arm's VOI over any five trials",
        experiment="boredom",
        measure=_voi,
        estimate=_least_rise_in_five_trials,
        above=MARGIN,
        note=_EXACT,
    ),
    Claim(
        id="voi_overtakes",
        paper=AGRAWAL,
        text="It overtakes the safe task, though its mean is lower",
        statistic="The lesser of its Q_VOI's lag on the first trial and its lead on the last",
        experiment="boredom",
        measure=_lead_of_uncertain_arm,
        estimate=_lag_then_lead,
        above=MARGIN,
        note=_EXACT,
    ),
    Claim(
        id="horizon",
        paper=AGRAWAL,
        text="A longer horizon brings more exploration",
        statistic="Rise in the first choice's probability from 2 trials to 10, averaged over the "
        "means",
        experiment="horizon",
        measure=lambda result: _first_choice(result).sortby("trials"),
        estimate=_rise_with_horizon,
        above=MARGIN,
        compares=["trials"],
        by_construction=True,
        note="Need grows with the horizon, and multiplies a positive gain.",
    ),
    Claim(
        id="no_voi_at_extremes",
        paper=AGRAWAL,
        text="A task too easy or too hard has no VOI",
        statistic="Greatest VOI on any trial of the Certain and Random conditions",
        experiment="stimulation",
        measure=lambda result: abs(_voi(where(result, label=["Certain", "Random"]))),
        estimate=np.max,
        below=MARGIN,
        compares=_TASK_PARAMETERS,
        by_construction=True,
        note="As we model those conditions, a pull cannot change the belief.",
    ),
    Claim(
        id="voi_fades",
        paper=AGRAWAL,
        text="A learnable task has VOI, which fades with practice",
        statistic="Fall in the Gaussian condition's VOI from the first trial to the last",
        experiment="stimulation",
        measure=lambda result: _voi(where(result, label="Gaussian")),
        estimate=_fall_over_trials,
        above=MARGIN,
        compares=_TASK_PARAMETERS,
    ),
    Claim(
        id="switching",
        paper=AGRAWAL,
        text="Valuing information makes the agent switch tasks",
        statistic="Switches under Q_VOI less those under the means alone",
        experiment="switching",
        measure=lambda result: in_order(result, "choice", "voi", "mean")["switches"],
        estimate=lambda means: means[0] - means[1],
        above=1,
        compares=["choice"],
    ),
    Claim(
        id="switching_pays",
        paper=AGRAWAL,
        text="That switching earns more in the long run",
        statistic="Relative lead in reward of Q_VOI over the means alone, each at its best β",
        experiment="temperature",
        measure=_reward_at_best_beta,
        estimate=lead_of_first,
        above=MARGIN,
        compares=["choice", "beta"],
        why_not="A softmax over the means explores nearly as well, once its β is low enough.",
        note="Each rule's β is chosen on the other half of the seeds. At the paper's β = 5 the "
        "means alone are nearly greedy, which would flatter Q_VOI.",
    ),
]
