"""Whether the arms that a fit describes could have paid the rewards in its data.

The arms' parameters tell the agent what to expect, and are also the world in which it is
simulated. Left at defaults that belong to another task, they would spoil both in silence.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from ennui_kernels.bandit.rules import DELTA, LATTICE
from ennui_kernels.bandit.task import NO_ARM, Arms

from ennui.arrays import Array
from ennui.declare.likelihood import Observed
from ennui.declare.parameter import Columns
from ennui.errors import BadInput

_ARM_PARAMETERS = [f"arm_{name}" for name in Arms._fields]
_ROUNDING = 0.01  # the share of the rewards' SD by which a payoff may differ from its reward
_FEWEST_PULLS = 20  # from which values to try can be estimated
_PAYOFF_ADVICE = (
    'Under [columns], add payoff = ["...", "..."] with what each arm would have paid, or '
    "payoff_chance with its chance of paying 1"
)


class _Pulls(NamedTuple):
    """Every pull of every person, beside the last pull of the same arm in the same block."""

    arm: Array
    reward: Array
    is_first: Array  # there was no such pull
    drifts: Array  # trials since that pull, or since the block began
    change: Array  # of the reward, since that pull


def _pulls_of(everyone: Sequence[Observed]) -> _Pulls:
    trials = np.concatenate([observed.data for observed in everyone])
    block = trials["begins"].cumsum() - 1
    time = (trials["skipped"] + 1).cumsum()
    block_start = (time - trials["skipped"])[trials["begins"]][block]

    order = np.lexsort((block, trials["choice"]))  # which keeps the order of time
    order = order[trials["choice"][order] != NO_ARM]
    arm = trials["choice"][order]
    reward = trials["reward"][order]
    is_first = (np.diff(block[order], prepend=-1) != 0) | (np.diff(arm, prepend=-1) != 0)
    since = np.where(is_first, block_start[order], np.roll(time[order], 1))
    return _Pulls(arm, reward, is_first, time[order] - since, reward - np.roll(reward, 1))


def _exceed(errors: Array, variances: Array, arm: Array) -> bool:
    """Tell whether any arm's errors are over twice their expected size, and not by chance."""
    counts = np.bincount(arm).clip(min=1)
    size = np.sqrt(np.bincount(arm, errors**2))
    expected_size = np.sqrt(np.bincount(arm, variances))
    return bool((size > (2 + 4 / np.sqrt(counts)) * expected_size + 1e-9).any())


def _first_pulls_contradict(pulls: _Pulls, arms: Arms) -> bool:
    """Test each arm's first reward in a block against `arm_mean` and `arm_prior_sd`.

    This test and the next leave out `arm_persistence`, which makes them a little more lenient.
    """
    arm = pulls.arm[pulls.is_first]
    drifts = pulls.drifts[pulls.is_first] + arms.age[arm]
    variances = arms.prior_sd[arm] ** 2 + drifts * arms.drift[arm] ** 2 + arms.noise[arm] ** 2
    return _exceed(pulls.reward[pulls.is_first] - arms.mean[arm], variances, arm)


def _later_pulls_contradict(pulls: _Pulls, arms: Arms) -> bool:
    """Test how far an arm's reward moves between pulls against `arm_drift` and `arm_noise`."""
    is_later = ~pulls.is_first
    arm = pulls.arm[is_later]
    variances = pulls.drifts[is_later] * arms.drift[arm] ** 2 + 2 * arms.noise[arm] ** 2
    return _exceed(pulls.change[is_later], variances, arm)


def _begins_far_off(pulls: _Pulls, arms: Arms) -> bool:
    """Tell whether an arm's mean lies outside nearly all the rewards, and far from its first."""
    low, high = np.quantile(pulls.reward, [0.05, 0.95])
    is_outside = ((arms.mean < low) | (arms.mean > high)).any()
    arm = pulls.arm[pulls.is_first]
    errors = pulls.reward[pulls.is_first] - arms.mean[arm]
    return bool(is_outside) and _exceed(errors, np.full(len(arm), pulls.reward.var()), arm)


def _values_to_try(pulls: _Pulls, arm_count: int) -> dict[str, str]:
    """Estimate the arms' parameters roughly, from the moments of the rewards."""
    is_later = ~pulls.is_first
    causes = np.column_stack([np.full(is_later.sum(), 2.0), pulls.drifts[is_later]])
    variances, *_ = np.linalg.lstsq(causes, pulls.change[is_later] ** 2)
    noise, drift = np.sqrt(variances.clip(min=0))
    firsts = pulls.reward[pulls.is_first]
    prior_sd = np.sqrt(max(firsts.var() - noise**2, 0.0))

    def rounded(value: float) -> str:
        return f"{float(f'{value:.2g}'):g}"

    return {
        "arm_mean": f"[{', '.join([rounded(firsts.mean())] * arm_count)}]",
        "arm_prior_sd": rounded(prior_sd),
        "arm_drift": rounded(drift),
        "arm_noise": rounded(noise),
    }


def _refuse_defaults(pulls: _Pulls, arms: Arms, belief: int, defaults: list[str]) -> None:
    """Refuse rewards that contradict a default which the agent goes by."""
    contradicted = []
    if belief == DELTA:  # which knows nothing of the arms but where to begin
        if _begins_far_off(pulls, arms):
            contradicted = ["arm_mean"]
    else:
        if _first_pulls_contradict(pulls, arms):
            contradicted += ["arm_mean", "arm_prior_sd"]
        if _later_pulls_contradict(pulls, arms):
            contradicted += ["arm_drift", "arm_noise"]
    at_fault = [name for name in contradicted if name in defaults]
    if not at_fault:
        return
    values = _values_to_try(pulls, len(arms.mean))
    lines = [f"{name} = {values[name]}" for name in at_fault]
    if belief == LATTICE:
        lines.insert(0, 'belief = "gaussian"')
    raise BadInput(
        f"the rewards contradict the default of {' and '.join(at_fault)}. Under [params], give "
        f"what the participants knew of the task. The rewards suggest {', '.join(lines)}."
    )


def _check_payoffs(everyone: Sequence[Observed]) -> None:
    """Refuse payoffs that disagree with the rewards, as those of swapped columns do."""
    trials = np.concatenate([observed.data for observed in everyone])
    pulled = np.flatnonzero(trials["choice"] != NO_ARM)
    reward = trials["reward"][pulled]
    if len(everyone[0].by_option) > 1:
        raise BadInput("[columns] gives both payoff and payoff_chance. Keep one.")
    [name] = everyone[0].by_option
    by_arm = np.concatenate([observed.by_option[name] for observed in everyone])
    of_chosen = by_arm[pulled, trials["choice"][pulled]]
    if name == "payoff":
        differs = abs(of_chosen - reward) > _ROUNDING * reward.std()
        if differs.any():
            raise BadInput(
                f"in {differs.sum():,} trials the chosen arm's payoff is not the reward. List the "
                "columns in the order of the options, with what each arm would have paid."
            )
    elif ((by_arm < 0) | (by_arm > 1)).any():
        raise BadInput("payoff_chance must be from 0 to 1.")
    elif not np.isin(reward, (0, 1)).all():
        raise BadInput("payoff_chance is the chance of paying 1, so each reward must be 0 or 1.")
    elif abs((reward - of_chosen).sum()) > 6 * np.sqrt((of_chosen * (1 - of_chosen)).sum()):
        raise BadInput(
            f"the chosen arms paid in {reward.mean():.0%} of trials, and payoff_chance says "
            f"{of_chosen.mean():.0%}. List its columns in the order of the options."
        )


def check_task(
    columns: Columns, stated: Collection[str], free: Collection[str], everyone: Sequence[Observed]
) -> str:
    """Refuse data that contradict the task. Say what simulating it lacks, or "" if nothing."""
    arms = Arms(*(columns[name][0] for name in _ARM_PARAMETERS))
    belief = columns["belief"][0]
    pulls = _pulls_of(everyone)
    defaults = [name for name in _ARM_PARAMETERS if name not in stated and name not in free]
    if "arm_mean" in free:  # it may lie anywhere in its range
        arms = arms._replace(prior_sd=np.full(len(arms.mean), np.inf))
    if len(pulls.reward) >= _FEWEST_PULLS:
        _refuse_defaults(pulls, arms, belief, defaults)

    if everyone[0].by_option:
        _check_payoffs(everyone)
        return ""
    if free_arms := [name for name in _ARM_PARAMETERS if name in free]:
        return f"{free_arms[0]} is free, so the arms are not known. {_PAYOFF_ADVICE}."
    if belief != LATTICE and len(np.unique(pulls.reward)) <= 2:
        return f"the rewards take two values, which drifting arms would not. {_PAYOFF_ADVICE}."
    is_another_task = _first_pulls_contradict(pulls, arms) or _later_pulls_contradict(pulls, arms)
    if is_another_task or defaults == _ARM_PARAMETERS:
        return (
            f"[params] does not describe the arms that paid these rewards. {_PAYOFF_ADVICE}; or "
            "give arm_mean, arm_prior_sd, arm_drift and arm_noise under [params]."
        )
    return ""
