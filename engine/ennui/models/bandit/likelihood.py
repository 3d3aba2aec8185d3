"""How `bandit` follows people's choices, and what a fit of it is checked against."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from ennui_kernels.bandit import drivers, fast_beliefs, fast_likelihood
from ennui_kernels.bandit.fast_likelihood import Changing
from ennui_kernels.bandit.rules import BY_MEAN, BY_SD, BY_UCB, LATTICE
from ennui_kernels.bandit.task import NO_ARM
from ennui_kernels.bandit.world import Payoffs, new_world

from ennui.arrays import Array
from ennui.declare.likelihood import Column, Likelihood, Observed
from ennui.declare.output import Output
from ennui.declare.parameter import Columns
from ennui.declare.syntax import reads_argument
from ennui.errors import BadInput
from ennui.models.bandit.simulation import agent_for, agent_outputs_of, all_arms_of
from ennui.models.bandit.task import check_task

_VOI_ARGUMENT = 3  # of the rule `choice_value`


def _follow(
    phases: Array,
    phase_of: Array,
    data: Array,
    simulating: bool,
    log_likelihood: Array,
    **arrays: Any,
) -> None:
    """Score a person's choices under each run; or, if `simulating`, write the first run's own."""
    if "arm_drift" in arrays["changing"] and (phases["belief"] == LATTICE).any():
        raise BadInput(
            'on the lattice, arm_drift cannot change from trial to trial. Use belief = "gaussian".'
        )
    all_arms = all_arms_of(arrays)
    agent = agent_for(phases[:, 0], all_arms, len(data) + data["skipped"].sum())
    if simulating:
        payoffs = Payoffs(arrays["payoff"], arrays["payoff_chance"])
        world = new_world(len(agent.mean))
        drivers.imitate(phases, all_arms, phase_of, data, payoffs, agent, world)
    else:
        out = agent_outputs_of(arrays)
        drivers.follow(phases, all_arms, phase_of, data, agent, log_likelihood, out)


def _fast_total(arguments: Mapping[str, Any], free: list[str]) -> Callable[[Array], None] | None:
    """Prepare the fast likelihood, as a function that fills each run's total.

    Where that does not cover the runs, return None, and the engine sums what `_follow` gives.
    """
    runs = arguments["runs"]
    if not fast_likelihood.covers(runs, [*free, *arguments["changing"]]):
        return None
    data = arguments["data"]
    all_arms = all_arms_of(arguments)
    share_beliefs = fast_likelihood.learn_alike(free)
    agent = agent_for(runs, all_arms, 0)
    scored_count = int(data["scored"].sum())
    scored = fast_likelihood.new_scored_trials(scored_count, len(agent.mean))
    can_use_lanes = fast_likelihood.can_learn_in_lanes(arguments["changing"])
    learn_in_lanes = len(runs) > 2 and not share_beliefs and can_use_lanes
    learners = fast_beliefs.new_learners(scored_count if learn_in_lanes else 0, len(agent.mean))
    phase_of = arguments["phase_of"] if arguments["changing"] else None
    changing = Changing._make(name in arguments["changing"] for name in Changing._fields)
    of_runs = arguments["phases"], all_arms, phase_of, changing
    return functools.partial(
        fast_likelihood.total_log_likelihood, *of_runs, data, share_beliefs, agent, scored, learners
    )


_MEASURES = {
    "repeats": "Share of choices that repeat the last",
    "repeats_after_better": "Share of repeats after an arm paid as much as just before, or more",
    "repeats_after_worse": "Share of repeats after an arm paid less than just before",
    "reward": "Reward earned",
}


def _last_rewards(trials: Array, arms: Array) -> Array:
    """Find what each arm had last paid in the block, before each trial.

    One that has not paid yet takes the last reward of any.
    """
    index = np.arange(len(trials))[:, None]
    pulled_at = np.where(trials["choice"][:, None] == arms, index, -1)
    last_pull = np.roll(np.maximum.accumulate(pulled_at), 1, axis=0)
    block_start = np.maximum.accumulate(np.where(trials["begins"][:, None], index, 0))
    last_pull = np.where((block_start <= last_pull) & (last_pull < index), last_pull, -1)
    last_pull = np.where(last_pull < 0, last_pull.max(axis=1, keepdims=True), last_pull)
    return np.where(last_pull < 0, 0.0, trials["reward"][last_pull])


def _rewards(observed: Observed, arms: Array) -> Array:
    """Find what each arm would have paid on each trial.

    Without payoffs, another arm is taken to differ from the chosen one by what they last paid. That
    is rough, but it rests on the past alone, so it is no bias against a model that is right.
    """
    trials = observed.data
    reward = trials["reward"][:, None]
    is_chosen = trials["choice"][:, None] == arms
    if observed.by_option:
        [payoffs] = observed.by_option.values()
        return np.where(is_chosen, reward, payoffs)
    last = _last_rewards(trials, arms)
    return np.asarray(reward + (last - (last * is_chosen).sum(axis=1, keepdims=True)))


def _behaviour(observed: Observed) -> dict[str, Array]:
    """Find what each measure would be on each trial, for each arm that might be chosen."""
    trials = observed.data
    arms = np.arange(observed.option_count)
    previous = np.roll(trials, 1)
    has_previous = ~trials["begins"] & (previous["choice"] != NO_ARM)
    repeats = np.where(has_previous[:, None], previous["choice"][:, None] == arms, np.nan)

    after_two_pulls = np.roll(has_previous & (trials["choice"] == previous["choice"]), 1)
    after_better = np.roll(trials["reward"] >= previous["reward"], 1)
    return {
        "repeats": repeats,
        "repeats_after_better": np.where(
            (after_two_pulls & after_better)[:, None], repeats, np.nan
        ),
        "repeats_after_worse": np.where(
            (after_two_pulls & ~after_better)[:, None], repeats, np.nan
        ),
        "reward": _rewards(observed, arms),
    }


def unused_values(
    columns: Columns, replaced: Mapping[str, Callable[..., Any]] | None = None
) -> dict[str, str]:
    """Map each reported value that affects no choice to the parameter needed to compute it.

    `replaced` holds a variant's rules. Its own `choice_value` gets VOI whatever `choice` says.
    """
    of_voi = {"voi": "gamma", "q_voi": "gamma"}
    if replaced and "choice_value" in replaced:  # boredom follows that rule, so it is in use
        return {} if reads_argument(replaced["choice_value"], _VOI_ARGUMENT) else of_voi
    if columns["choice"][0] in (BY_MEAN, BY_UCB, BY_SD):
        return of_voi | {"boredom": "gamma"}
    return {}


LIKELIHOOD = Likelihood(
    kernel=_follow,
    columns=[Column("reward", "What the choice paid", is_outcome=True)],
    options="arm",
    values=[
        Output("belief_mean", "Mean of each arm's belief, before the choice", "arm"),
        Output("belief_sd", "SD of each arm's belief, before the choice", "arm"),
        Output("voi", "Need × gain (Eq. 9)", "arm"),
        Output("q_voi", "Mean plus VOI (Eq. 2)", "arm"),
        Output("p_choice", "Probability under the choice rule", "arm"),
        Output("boredom", "Best other arm's value less that of the arm pulled last"),
    ],
    total=_fast_total,
    behaviour=_behaviour,
    measures=_MEASURES,
    by_option=[
        Column("payoff", "What each arm would have paid"),
        Column("payoff_chance", "Each arm's chance of paying 1"),
    ],
    task=check_task,
    unused=unused_values,
)
