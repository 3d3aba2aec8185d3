"""How `bandit` follows people's choices, and what a fit of it is checked against."""

import dis
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from ennui_kernels.bandit import drivers, fast_likelihood
from ennui_kernels.bandit.rules import BY_MEAN, BY_SD, BY_UCB
from ennui_kernels.bandit.task import NO_ARM
from ennui_kernels.bandit.world import new_world

from ennui.arrays import Array
from ennui.declare.likelihood import Column, Likelihood, Observed
from ennui.declare.output import Output
from ennui.declare.parameter import Columns
from ennui.models.bandit.simulation import agent_for, agent_outputs_of, all_arms_of


def _follow(
    runs: Array, data: Array, simulating: bool, log_likelihood: Array, **arrays: Array
) -> None:
    """Score a person's choices under each run; or, if `simulating`, write the first run's own."""
    all_arms = all_arms_of(arrays)
    agent = agent_for(runs, all_arms, len(data) + data["skipped"].sum())
    if simulating:
        drivers.imitate(runs, all_arms, data, agent, new_world(len(agent.mean)))
    else:
        drivers.follow(runs, all_arms, data, agent, log_likelihood, agent_outputs_of(arrays))


def _fast_total(arguments: Mapping[str, Any], free: list[str]) -> Callable[[Array], None] | None:
    """Prepare the fast likelihood, as a function that fills each run's total.

    Where that does not cover the runs, return None, and the engine sums what `_follow` gives.
    """
    runs = arguments["runs"]
    if not fast_likelihood.covers(runs, free):
        return None
    data = arguments["data"]
    all_arms = all_arms_of(arguments)
    share_beliefs = fast_likelihood.learn_alike(free)
    agent = agent_for(runs, all_arms, 0)
    scored = fast_likelihood.new_scored_trials(int(data["scored"].sum()), len(agent.mean))
    return functools.partial(
        fast_likelihood.total_log_likelihood, runs, all_arms, data, share_beliefs, agent, scored
    )


def _behaviour(observed: Observed) -> dict[str, Array]:
    """Mark each trial 1 if it repeats the last choice, 0 if not, and NaN if that cannot be said.

    The other two measures keep only the trials after two pulls of one arm, by whether the second
    paid at least as much as the first.
    """
    trials = observed.data
    previous = np.roll(trials, 1)
    same_arm = ~trials["begins"] & (trials["choice"] == previous["choice"])
    comparable = trials["scored"] & ~trials["begins"] & (previous["choice"] != NO_ARM)
    repeats = np.where(comparable, same_arm, np.nan)

    after_two_pulls = np.roll(same_arm, 1)
    after_better = np.roll(trials["reward"] >= previous["reward"], 1)
    return {
        "repeats": repeats,
        "repeats_after_better": np.where(after_two_pulls & after_better, repeats, np.nan),
        "repeats_after_worse": np.where(after_two_pulls & ~after_better, repeats, np.nan),
    }


def _reads_voi(choice_value: Callable[..., Any]) -> bool:
    """Tell whether a variant's `choice_value` ever mentions its last argument, which is VOI."""
    function = getattr(choice_value, "py_func", choice_value)
    *_, name = inspect.signature(function).parameters
    for instruction in dis.get_instructions(function):
        operand = instruction.argval  # an instruction may load two variables at once
        if operand == name or (isinstance(operand, tuple) and name in operand):
            return True
    return False


def unused_values(
    columns: Columns, replaced: Mapping[str, Callable[..., Any]] | None = None
) -> dict[str, str]:
    """Map each reported value that affects no choice to the parameter needed to compute it.

    `replaced` holds a variant's rules. Its own `choice_value` gets VOI whatever `choice` says.
    """
    if replaced and "choice_value" in replaced:
        ignores_voi = not _reads_voi(replaced["choice_value"])
    else:
        ignores_voi = columns["choice"][0] in (BY_MEAN, BY_UCB, BY_SD)
    if ignores_voi:
        return {"voi": "gamma", "q_voi": "gamma", "boredom": "gamma"}
    return {}


LIKELIHOOD = Likelihood(
    kernel=_follow,
    columns=[Column("reward", "What the choice paid")],
    options="arm",
    values=[
        Output("belief_mean", "Mean of each arm's belief, before the choice", "arm"),
        Output("belief_sd", "SD of each arm's belief, before the choice", "arm"),
        Output("voi", "Need × gain (Eq. 9)", "arm"),
        Output("q_voi", "Mean plus VOI (Eq. 2)", "arm"),
        Output("p_choice", "Probability under the choice rule", "arm"),
        Output("boredom", "Best other Q_VOI less that of the arm pulled last"),
    ],
    total=_fast_total,
    behaviour=_behaviour,
    unused=unused_values,
)
