"""Whether the arms that a fit describes could have paid the rewards in its data.

The arms' parameters tell the agent what to expect, and are also the world in which it is
simulated. Left at defaults that belong to another task, they would spoil both in silence.
"""

from collections.abc import Collection, Mapping, Sequence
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
_CHANCE_ERRORS = 3.5  # standard errors, within which a disagreement may be chance
# By these logs of a ratio, rewards may vary more than a default says, and than a stated value does.
_SLACK_OF_DEFAULT = np.log(1.2)
_SLACK_OF_STATED = np.log(2)
_ANY_SD = 1e50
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


def _log_ratios(errors: Array, variances: Array, arm: Array, arm_count: int) -> Array:
    """Compare each arm's errors with their expected size, as the log of the ratio.

    It is 0 for an arm whose ratio could be chance.
    """

    def by_arm(values: Array) -> Array:
        return np.bincount(arm, values, arm_count) + 1e-18

    log_ratios = np.log(by_arm(errors**2) / by_arm(variances)) / 2
    # A few large variances make the sum no surer than those few would.
    counts = by_arm(variances + 1e-9) ** 2 / by_arm((variances + 1e-9) ** 2)
    return np.where(abs(log_ratios) > _CHANCE_ERRORS / np.sqrt(counts + 1e-9), log_ratios, 0.0)


def _first_pulls_against(pulls: _Pulls, arms: Arms) -> Array:
    """Compare each arm's first reward in a block with `arm_mean` and `arm_prior_sd`."""
    arm = pulls.arm[pulls.is_first]
    drifts = pulls.drifts[pulls.is_first] + arms.age[arm]
    variances = arms.prior_sd[arm] ** 2 + drifts * arms.drift[arm] ** 2 + arms.noise[arm] ** 2
    errors = pulls.reward[pulls.is_first] - arms.mean[arm]
    return _log_ratios(errors, variances, arm, len(arms.mean))


def _later_pulls_against(pulls: _Pulls, arms: Arms) -> Array:
    """Compare how far an arm's reward moves between pulls with `arm_drift` and `arm_noise`."""
    is_later = ~pulls.is_first
    arm = pulls.arm[is_later]
    of_a_drift = arms.drift**2 * 2 / (1 + arms.persistence)  # at most, with the decay before it
    variances = pulls.drifts[is_later] * of_a_drift[arm] + 2 * arms.noise[arm] ** 2
    return _log_ratios(pulls.change[is_later], variances, arm, len(arms.mean))


def _begins_far_off(pulls: _Pulls, arms: Arms) -> Array:
    """Tell which arms' means lie outside nearly all the rewards, and far from the first ones."""
    low, high = np.quantile(pulls.reward, [0.05, 0.95])
    firsts = pulls.reward[pulls.is_first]
    far = pulls.reward.std() * max(1, _CHANCE_ERRORS / np.sqrt(len(firsts)))
    return np.asarray(
        ((arms.mean < low) | (arms.mean > high)) & (abs(firsts.mean() - arms.mean) > far)
    )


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


def _contradictions(
    pulls: _Pulls, arms: Arms, belief: int, is_default: Mapping[str, Array]
) -> dict[str, Array]:
    """Tell for which arms the rewards contradict each parameter that the agent goes by."""
    if belief == DELTA:  # which knows nothing of the arms but where to begin
        # One arm alone may seem far off, if it is hardly ever pulled.
        are_all_off = _begins_far_off(pulls, arms)[is_default["arm_mean"]].all()
        return {"arm_mean": np.full(len(arms.mean), are_all_off)}
    begins_off = _first_pulls_against(pulls, arms) > _SLACK_OF_DEFAULT
    moves_more = _later_pulls_against(pulls, arms) > _SLACK_OF_DEFAULT
    # With no decay, the drift alone is the least that rewards can move.
    of_drift = _later_pulls_against(pulls, arms._replace(noise=0 * arms.noise))
    moves_less = (of_drift < -_SLACK_OF_DEFAULT) & is_default["arm_persistence"]
    return {
        "arm_mean": begins_off,
        "arm_prior_sd": begins_off,
        "arm_drift": moves_more | moves_less,
        "arm_noise": moves_more,
    }


def _refuse_defaults(
    pulls: _Pulls, arms: Arms, belief: int, is_default: Mapping[str, Array]
) -> None:
    """Refuse rewards that contradict a default which the agent goes by."""
    contradictions = _contradictions(pulls, arms, belief, is_default)
    at_fault = [name for name, by_arm in contradictions.items() if any(by_arm & is_default[name])]
    if not at_fault:
        return
    values = _values_to_try(pulls, len(arms.mean))
    lines = [f"{name} = {values[name]}" for name in at_fault]
    if belief == LATTICE:
        lines.insert(0, 'belief = "gaussian"')
    raise BadInput(
        f"the rewards contradict the default of {', '.join(at_fault)}. Under [params], give "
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


def _is_among(keys: Collection[str], name: str, arm_count: int) -> Array:
    """Tell for which arms these keys set a parameter, as a whole list or entry by entry."""
    return np.array([name in keys or f"{name}_{arm}" in keys for arm in range(arm_count)])


def check_task(
    columns: Columns, stated: Collection[str], free: Collection[str], everyone: Sequence[Observed]
) -> str:
    """Refuse data that contradict the task. Say what simulating it lacks, or "" if nothing."""
    arms = Arms(*(columns[name][0] for name in _ARM_PARAMETERS))
    count = len(arms.mean)
    belief = columns["belief"][0]
    pulls = _pulls_of(everyone)
    is_default = {name: ~_is_among({*stated, *free}, name, count) for name in _ARM_PARAMETERS}
    # A free mean may lie anywhere in its range.
    has_free_mean = _is_among(free, "arm_mean", count)
    arms = arms._replace(prior_sd=np.where(has_free_mean, _ANY_SD, arms.prior_sd))
    if len(pulls.reward) >= _FEWEST_PULLS:
        _refuse_defaults(pulls, arms, belief, is_default)

    if everyone[0].by_option:
        _check_payoffs(everyone)
        return ""
    if free_arms := [name for name in _ARM_PARAMETERS if _is_among(free, name, count).any()]:
        return f"{free_arms[0]} is free, so the arms are not known. {_PAYOFF_ADVICE}."
    if belief != LATTICE and len(np.unique(pulls.reward)) <= 2:
        return f"the rewards take two values, which drifting arms would not. {_PAYOFF_ADVICE}."
    needed = ["arm_mean", "arm_drift"]
    if belief != LATTICE:  # on which these must be 0
        needed += ["arm_prior_sd", "arm_noise"]
    if unstated := [name for name in needed if is_default[name].any()]:
        return (
            f"[params] does not describe the arms. {_PAYOFF_ADVICE}; or give "
            f"{', '.join(unstated)} under [params]."
        )
    excess = np.maximum(_first_pulls_against(pulls, arms), _later_pulls_against(pulls, arms))
    if excess.max() > _SLACK_OF_STATED:
        return (
            f"the rewards vary too much to be from the arms under [params]. {_PAYOFF_ADVICE}; or "
            "correct arm_mean, arm_prior_sd, arm_drift and arm_noise."
        )
    return ""
