"""The `bandit` model."""

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
from ennui_kernels.bandit import agent, drivers, fast_likelihood
from ennui_kernels.bandit.world import new_world

from ennui.arrays import Array
from ennui.declare.likelihood import Column, Likelihood, Observed
from ennui.declare.model import Model
from ennui.declare.output import Output
from ennui.declare.parameter import Columns, Faults, Parameter

_BY_ARM = ("trial", "arm")
_OF_CHOOSING = {"beta", "gamma", "alpha", "bonus", "stickiness", "lapse"}


def _arms(given: Mapping[str, Any]) -> agent.Arms:
    return agent.Arms(*(given[f"arm_{name}"] for name in agent.Arms._fields))


def _new_agent(runs: Array, arms: agent.Arms, trials: int) -> agent.Agent:
    on_lattice = (runs["belief"] == agent.LATTICE).any()
    return agent.new_agent(arms.mean.shape[-1], on_lattice * (trials + arms.age.max()))


def _run(phases: Array, stop: Array, pause: Array, stored: Collection[str], **out: Array) -> None:
    arms, values = _arms(out), drivers.Values(*(out[name] for name in drivers.Values._fields))
    arrays = drivers.Outputs(out["chosen"], out["reward"], out["arm_value"], values)
    _, trials, count = values.voi.shape
    with_voi = any("voi" in name or "boredom" in name for name in stored)
    mind, world = _new_agent(phases, arms, trials), new_world(count)
    drivers.simulate(phases, arms, mind, world, arrays, with_voi, stop, pause)

    def sum_up(first: int, end: int, suffix: str, where: Any) -> None:
        later, before = slice(max(first, 1), end), slice(max(first, 1) - 1, max(end, 1) - 1)
        boredom = out["boredom"][:, later]
        out["total_reward" + suffix][where] = out["reward"][:, first:end].sum(axis=1)
        out["mean_boredom" + suffix][where] = boredom.mean(axis=1) if boredom.size else np.nan
        out["switches" + suffix][where] = (out["chosen"][:, later] != out["chosen"][:, before]).sum(
            axis=1
        )

    sum_up(0, trials, "", ...)
    bounds = [0, *phases["trials"][0].cumsum()] if len(out["switches_by_phase"]) else []
    for phase, (first, end) in enumerate(itertools.pairwise(bounds)):
        sum_up(first, end, "_by_phase", (..., phase))


def _follow(
    runs: Array, data: Array, simulating: bool, log_likelihood: Array, **given: Array
) -> None:
    arms = _arms(given)
    mind = _new_agent(runs, arms, len(data) + data["skipped"].sum())
    if simulating:
        drivers.imitate(runs, arms, data, mind, new_world(len(mind.mean)))
    else:
        values = drivers.Values(*(given[name] for name in drivers.Values._fields))
        drivers.follow(runs, arms, data, mind, log_likelihood, values)


def _total(given: Mapping[str, Any], free: list[str]) -> Callable[[Array], None] | None:
    runs, data, arms = given["runs"], given["data"], _arms(given)
    if runs["belief"][0] == agent.LATTICE or runs["choice"][0] == agent.BY_UCB:
        return None
    mind = _new_agent(runs, arms, 0)
    sheet = fast_likelihood.new_sheet(int(data["scored"].sum()), len(mind.mean))
    fixed = runs, arms, data, _OF_CHOOSING.issuperset(free), mind, sheet
    return lambda totals: fast_likelihood.total_log_likelihood(*fixed, totals)


def _behaviour(observed: Observed) -> dict[str, Array]:
    trials = observed.data
    before = np.roll(trials, 1)
    comparable = trials["scored"] & ~trials["begins"] & (before["choice"] >= 0)
    repeats = np.where(comparable, trials["choice"] == before["choice"], np.nan)
    rose = before["reward"] >= np.roll(before["reward"], 1)
    after_rise = np.roll(~trials["begins"] & (trials["choice"] == before["choice"]), 1)
    return {
        "repeats": repeats,
        "repeats_after_better": np.where(after_rise & rose, repeats, np.nan),
        "repeats_after_worse": np.where(after_rise & ~rose, repeats, np.nan),
    }


def _unused(columns: Columns) -> dict[str, str]:
    if columns["choice"][0] == agent.BY_VOI:
        return {}
    return dict.fromkeys(("voi", "q_voi", "boredom"), "gamma")


def _check_phases(phases: Sequence[Columns]) -> Faults:
    if len(phases) > agent.DRIFT_SIZES:
        drifts = np.sort(np.broadcast_arrays(*(phase["arm_drift"] for phase in phases)), axis=0)
        sizes = np.count_nonzero(np.diff(drifts, axis=0, prepend=0), axis=0).max(axis=1)
        yield (
            (phases[0]["belief"] == agent.LATTICE) & (sizes > agent.DRIFT_SIZES),
            f"on the lattice an arm's arm_drift may take {agent.DRIFT_SIZES} sizes in a run, "
            'besides 0. Use belief = "gaussian".',
        )


def _check(columns: Columns) -> Faults:
    lattice = columns["belief"] == agent.LATTICE
    yield columns["arm"] < 2, "a bandit needs at least two arms, and arm_mean gives one."
    for name in ("arm_noise", "arm_prior_sd"):
        yield (
            lattice & columns[name].any(axis=1),
            f'{name} must be 0 with belief = "lattice", which knows a value exactly once it is '
            'seen. Use belief = "gaussian".',
        )
    yield (
        lattice & (columns["arm_persistence"].sum(axis=1) != columns["arm"]),
        'arm_persistence must be 1 with belief = "lattice". Use belief = "gaussian".',
    )
    yield (
        (columns["gamma"] == 1) & ~columns["finite_horizon"],
        "gamma = 1 with an infinite horizon makes need infinite. Lower it, or set finite_horizon.",
    )
    yield (
        columns["forced_arm"] >= columns["arm"],
        "forced_arm is not an arm. Arms are numbered from 0, and -1 forces none.",
    )


def _work(columns: Columns) -> Any:
    quadrature = np.where(columns["belief"] == agent.LATTICE, 1.0, 10.0)
    return columns["trials"] * columns["arm"] * quadrature + columns["arm_age"].sum(axis=1) / 10


MODEL = Model(
    name="bandit",
    description="Boredom as the value of information, among drifting tasks (Agrawal et al., 2022)",
    revision=1,
    parameters=[
        Parameter("arm_mean", [0.0, 1.0], "Each arm's expected first value", along="arm"),
        Parameter("arm_prior_sd", 0.0, "SD of that first value", ge=0, along="arm"),
        Parameter(
            "arm_age", 0, "Unseen drifts before the first trial", ge=0, le=10**6, along="arm"
        ),
        Parameter("arm_drift", [1.0, 0.0], "Size of the drift after each trial", ge=0, along="arm"),
        Parameter("arm_noise", 0.0, "SD of the noise on a pull", ge=0, along="arm"),
        Parameter(
            "arm_persistence",
            1.0,
            "Share λ of its distance from arm_mean that a value keeps",
            ge=0,
            le=1,
            along="arm",
        ),
        Parameter("trials", 100, "Trials in a run", ge=1),
        Parameter("gamma", 0.9, "Discount γ of need (Eq. 12)", ge=0, le=1),
        Parameter("beta", 5.0, "Inverse temperature β of the softmax", ge=0),
        Parameter("alpha", 1.0, "Share of the Bayesian change that VOI expects", ge=0, le=1),
        Parameter(
            "belief",
            "lattice",
            "Bayes for ± or normal drifts, or a delta rule",
            choices=agent.BELIEFS,
        ),
        Parameter("learning_rate", 0.5, "Of the delta rule", ge=0, le=1),
        Parameter("finite_horizon", False, "Need counts only the trials that are left"),
        Parameter(
            "choice",
            "voi",
            "Softmax over Q_VOI, means, UCB (Eq. 3), or means plus SDs",
            choices=agent.CHOICE_RULES,
        ),
        Parameter("bonus", 1.0, "Weight of the SD, or of Eq. 3"),
        Parameter("stickiness", 0.0, "Added to the log weight of the arm chosen last"),
        Parameter("lapse", 0.0, "Share of choices that are at random", ge=0, le=1),
        Parameter("forced_arm", -1, "The arm pulled whatever the choice; -1 is none", ge=-1),
    ],
    dimensions={"trial": "trials"},
    phases_along="trial",
    fixed=["arm_prior_sd", "arm_age", "belief"],
    outputs=[
        Output("chosen", "Arm pulled", "trial", dtype="int32"),
        Output("reward", "Reward received", "trial", units="reward"),
        Output(
            "boredom", "Best other Q_VOI less that of the arm pulled last", "trial", units="reward"
        ),
        Output("q_voi", "Mean plus VOI (Eq. 2)", _BY_ARM, units="reward"),
        Output("voi", "Need × gain (Eq. 9)", _BY_ARM, units="reward"),
        Output("p_choice", "Probability under the choice rule", _BY_ARM),
        Output("total_reward", "Reward in all trials", units="reward"),
        Output("mean_boredom", "Mean boredom from the second trial on", units="reward"),
        Output("switches", "Trials whose arm differs from the last", units="trials", dtype="int64"),
        Output("arm_value", "The hidden value", _BY_ARM, units="reward", record="beliefs"),
        Output(
            "belief_mean", "Its mean before the pull", _BY_ARM, units="reward", record="beliefs"
        ),
        Output("belief_sd", "Its SD before the pull", _BY_ARM, units="reward", record="beliefs"),
    ],
    kernel=_run,
    likelihood=Likelihood(
        kernel=_follow,
        columns=[Column("reward", "What the choice paid")],
        options="arm",
        values=[
            Output("belief_mean", "Each arm's, before the choice", "arm"),
            Output("belief_sd", "Each arm's, before the choice", "arm"),
            Output("voi", "Need × gain (Eq. 9)", "arm"),
            Output("q_voi", "Mean plus VOI (Eq. 2)", "arm"),
            Output("p_choice", "Probability under the choice rule", "arm"),
            Output("boredom", "Best other Q_VOI less that of the arm pulled last"),
        ],
        total=_total,
        behaviour=_behaviour,
        unused=_unused,
    ),
    check=_check,
    check_phases=_check_phases,
    work=_work,
)
