"""The `bandit` model."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from ennui_kernels.bandit import drivers as bandit

from ennui.models.declaration import Array, Columns, Model, Output, Parameter

_BY_ARM = ("trial", "arm")


def _run(runs: Array, stop: Array, **arrays: Array) -> None:
    arms = bandit.Arms(*(arrays[f"arm_{name}"] for name in bandit.Arms._fields))
    out = bandit.Outputs(*(arrays[name] for name in bandit.Outputs._fields))
    _, trials, count = out.voi.shape
    bandit.run_bandit(runs, arms, bandit.new_agent(count, trials + arms.age.max()), out, stop)
    out.reward.sum(axis=1, out=arrays["total_reward"])
    arrays["mean_boredom"][:] = out.boredom[:, 1:].mean(axis=1) if trials > 1 else np.nan
    (out.chosen[:, 1:] != out.chosen[:, :-1]).sum(axis=1, out=arrays["switches"])


def _check(columns: Columns) -> Iterable[tuple[Array, str]]:
    lattice = columns["belief"] == bandit.LATTICE
    yield columns["arm"] < 2, "a bandit needs at least two arms, and arm_mean gives one."
    for name in ("arm_noise", "arm_prior_sd"):
        yield (
            lattice & columns[name].any(axis=1),
            f'{name} must be 0 with belief = "lattice", which knows a value exactly once it is '
            'seen. Use belief = "gaussian".',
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
    quadrature = np.where(columns["belief"] == bandit.LATTICE, 1.0, 10.0)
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
        Parameter("trials", 100, "Trials in a run", ge=1),
        Parameter("gamma", 0.9, "Discount γ of need (Eq. 12)", ge=0, le=1),
        Parameter("beta", 5.0, "Inverse temperature β of the softmax", ge=0),
        Parameter("alpha", 1.0, "Share of the Bayesian change that VOI expects", ge=0, le=1),
        Parameter(
            "belief", "lattice", "Drifts are ± their size, or normal", choices=bandit.BELIEFS
        ),
        Parameter("finite_horizon", False, "Need counts only the trials that are left"),
        Parameter(
            "choice",
            "voi",
            "Softmax over Q_VOI, means, or UCB (Eq. 3)",
            choices=bandit.CHOICE_RULES,
        ),
        Parameter("forced_arm", -1, "The arm pulled whatever the choice; -1 is none", ge=-1),
    ],
    dimensions={"trial": "trials"},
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
    check=_check,
    work=_work,
)
