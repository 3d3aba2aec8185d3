"""The `bandit` model: its parameters, its outputs, and the settings that it refuses."""

from collections.abc import Sequence

import numpy as np
from ennui_kernels.bandit import rules
from ennui_kernels.bandit.agent import DRIFT_SIZES

from ennui.arrays import Array
from ennui.declare.model import Model
from ennui.declare.output import Output
from ennui.declare.parameter import Columns, Faults, Parameter
from ennui.models.bandit.likelihood import LIKELIHOOD
from ennui.models.bandit.simulation import simulate

_PARAMETERS = [
    Parameter("arm_mean", [0.0, 1.0], "Each arm's expected first value", along="arm"),
    Parameter("arm_prior_sd", 0.0, "SD of that first value", ge=0, along="arm"),
    Parameter("arm_age", 0, "Unseen drifts before the first trial", ge=0, le=10**6, along="arm"),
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
        choices=rules.BELIEFS,
    ),
    Parameter("learning_rate", 0.5, "Share of the error that the delta rule corrects", ge=0, le=1),
    Parameter("finite_horizon", False, "Need counts only the trials that are left"),
    Parameter(
        "choice",
        "voi",
        "Softmax over Q_VOI, means, UCB (Eq. 3), or means plus SDs",
        choices=rules.CHOICE_RULES,
    ),
    Parameter("bonus", 1.0, "Weight of the SD, or of Eq. 3, in the choice"),
    Parameter("stickiness", 0.0, "Added to the log weight of the arm chosen last"),
    Parameter("lapse", 0.0, "Share of choices that are at random", ge=0, le=1),
    Parameter("forced_arm", -1, "The arm pulled whatever the choice; -1 is none", ge=-1),
    Parameter(
        "tuned",
        True,
        "Use faster forms of the equations where they apply",
        numerical=True,
        shape=True,
    ),
]

_BY_ARM = ("trial", "arm")
_OUTPUTS = [
    Output("chosen", "Arm pulled", "trial", dtype="int32"),
    Output("reward", "Reward received", "trial", units="reward"),
    Output(
        "boredom",
        "Best other arm's value less that of the arm pulled last",
        "trial",
        units="reward",
    ),
    Output("q_voi", "Mean plus VOI (Eq. 2)", _BY_ARM, units="reward"),
    Output("voi", "Need × gain (Eq. 9)", _BY_ARM, units="reward"),
    Output("p_choice", "Probability under the choice rule", _BY_ARM),
    Output("total_reward", "Reward in all trials", units="reward"),
    Output("mean_boredom", "Mean boredom from the second trial on", units="reward"),
    Output("switches", "Trials whose arm differs from the last", units="trials", dtype="int64"),
    Output("arm_value", "The arm's hidden value", _BY_ARM, units="reward", record="beliefs"),
    Output(
        "belief_mean",
        "Mean of the belief, before the pull",
        _BY_ARM,
        units="reward",
        record="beliefs",
    ),
    Output(
        "belief_sd", "SD of the belief, before the pull", _BY_ARM, units="reward", record="beliefs"
    ),
]


def _check(columns: Columns) -> Faults:
    """Find the conditions whose parameters do not go together."""
    arm_count = columns["arm"]
    on_lattice = columns["belief"] == rules.LATTICE
    yield arm_count < 2, "a bandit needs at least two arms, and arm_mean gives one."
    for name in ("arm_noise", "arm_prior_sd"):
        yield (
            on_lattice & columns[name].any(axis=1),
            f'{name} must be 0 with belief = "lattice", which knows a value exactly once it is '
            'seen. Use belief = "gaussian".',
        )
    # A sum, since lists shorter than the longest are padded with zeros.
    decays = columns["arm_persistence"].sum(axis=1) != arm_count
    yield (
        on_lattice & decays,
        'arm_persistence must be 1 with belief = "lattice". Use belief = "gaussian".',
    )
    yield (
        (columns["gamma"] == 1) & ~columns["finite_horizon"],
        "gamma = 1 with an infinite horizon makes need infinite. Lower it, or set finite_horizon.",
    )
    yield (
        columns["forced_arm"] >= arm_count,
        "forced_arm is not an arm. Arms are numbered from 0, and -1 forces none.",
    )


def _check_phases(phases: Sequence[Columns]) -> Faults:
    """Find the conditions whose phases give an arm more sizes of drift than the lattice holds."""
    if len(phases) <= DRIFT_SIZES:
        return
    drifts = np.broadcast_arrays(*(phase["arm_drift"] for phase in phases))
    ascending = np.sort(drifts, axis=0)  # by phase, condition and arm
    is_new_size = np.diff(ascending, axis=0, prepend=0) != 0
    most_sizes = is_new_size.sum(axis=0).max(axis=1)
    yield (
        (phases[0]["belief"] == rules.LATTICE) & (most_sizes > DRIFT_SIZES),
        f"on the lattice an arm's arm_drift may take {DRIFT_SIZES} sizes in a run, "
        'besides 0. Use belief = "gaussian".',
    )


def _check_own_choice_value(choice_value: object, columns: Columns) -> Faults:
    """Find the conditions that a variant's own `choice_value` cannot serve."""
    yield (
        columns["choice"] == rules.BY_UCB,
        'choice = "ucb" needs the counts of pulls, which the rule choice_value is not given. '
        "Leave choice out, or keep the bundled choice_value.",
    )


def _work(columns: Columns) -> Array:
    """Estimate each condition's cost, in units of one arm's trial on the lattice."""
    cost_of_gain = np.where(columns["belief"] == rules.LATTICE, 1.0, 10.0)
    cost_of_past = columns["arm_age"].sum(axis=1) / 10
    cost: Array = columns["trials"] * columns["arm"] * cost_of_gain + cost_of_past
    return cost


MODEL = Model(
    name="bandit",
    description="Boredom as the value of information, among drifting tasks (Agrawal et al., 2022)",
    revision=1,
    parameters=_PARAMETERS,
    outputs=_OUTPUTS,
    dimensions={"trial": "trials"},
    phases_along="trial",
    fixed=["arm_prior_sd", "arm_age", "belief", "tuned"],
    kernel=simulate,
    fills_outputs=True,
    likelihood=LIKELIHOOD,
    rules={"choice_value": rules.choice_value, "learn": rules.learn},
    rule_checks={"choice_value": _check_own_choice_value},
    check=_check,
    check_phases=_check_phases,
    work=_work,
)
