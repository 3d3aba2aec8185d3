"""Each model's tuned forms against its plain equations, in random settings of extreme scales.

`resource` has no tuned form. `sequences` has no plain one, and takes its gains from `replay`'s
tuned table, which is held to exact arithmetic in `test_gain_and_need.py`.
"""

import ennui
import numpy as np
import pytest
from choices import paths_of
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from mazes import some_of

pytestmark = pytest.mark.filterwarnings("ignore:.*runs ended")

SEEDS = st.integers(0, 10**6)
BOTH_FORMS = {"tuned": [True, False]}

GOAL_ABOVE = "..S.#\n.G...\n#....\n....."
GOAL_BELOW = "..S.#\n.....\n#....\n..G.."
GOAL_AND_PIT = "..S.#\n.A...\n#..B.\n.....\nA = 1\nB = -2"


def log_uniform(rng, low, high, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size)).tolist()


@pytest.mark.parametrize("priority", ["evb", "gain"])
@pytest.mark.parametrize("reward_scale", [1, 30, 100, 1000])
def test_fixed_bouts_give_the_plain_fatigue_after_the_goal_moves(reward_scale, priority):
    """A bout ranks gains of any size, so it shows errors that are far below any tolerance."""
    phases = [{"maze": GOAL_ABOVE, "episodes": 4}, {"maze": GOAL_BELOW, "episodes": 4}]
    params = {"rest": "fixed", "priority": priority, "reward_scale": reward_scale}
    result = ennui.simulate("replay", 200, grid=BOTH_FORMS, phases=phases, **params)
    np.testing.assert_allclose(*result.total_fatigue.values, rtol=1e-9)


def replay_settings(seed):
    """Draw rewards from 1e-6 to 1e6, and β times the reward from 0.01 to 100,000."""
    rng = np.random.default_rng(seed)
    scale = log_uniform(rng, 1e-6, 1e6)
    switches = {
        "alpha": [0.3, 1.0],
        "gamma": [0.0, 0.5, 0.98],
        "tau": [0.5, 1e6],
        "gain": ["residual"],
        "successor": ["uniform"],
        "known_map": [True],
        "voi_max": [2 * scale],
        "pessimism": [0.4, 1.0],
        "step_reward": [-0.05 * scale],
        "trace": [0.8],
        "bumps": [False],
    }
    scales = {"reward_scale": scale, "beta": log_uniform(rng, 1e-2, 1e5) / scale}
    return scales | some_of(switches, 0.25, seed + 1)


@settings(max_examples=100)
@given(
    SEEDS,
    st.sampled_from([("rational", "evb"), ("never", "evb"), ("fixed", "evb"), ("fixed", "gain")]),
    st.permutations([GOAL_ABOVE, GOAL_BELOW, GOAL_AND_PIT]),
)
def test_replay_simulates_the_plain_runs(seed, rest_and_priority, mazes):
    params = replay_settings(seed) | dict(zip(["rest", "priority"], rest_and_priority, strict=True))
    phases = [{"maze": maze, "episodes": 3} for maze in mazes[:2]]
    limits = {"max_steps": 2000, "max_bout": 2000}
    result = ennui.simulate("replay", 50, grid=BOTH_FORMS, phases=phases, **limits, **params)

    agrees = np.ones(50, bool)
    for name in ("total_steps", "total_replays", "total_fatigue"):
        tolerance = 1e-9 * params["reward_scale"] if name == "total_fatigue" else 0
        agrees &= np.isclose(*result[name].values, rtol=1e-9, atol=tolerance, equal_nan=True)
    assert agrees.sum() >= 49  # rounding settles a near tie the other way in about 1 run of 10,000


@settings(max_examples=40)
@given(SEEDS, st.sampled_from(["rational", "never"]))
def test_replay_gives_paths_the_plain_likelihood(seed, rest):
    params = replay_settings(seed) | {"maze": GOAL_AND_PIT, "rest": rest}
    walker = {"maze": GOAL_AND_PIT, "bumps": False, "beta": 1, "episodes": 5}
    walks = ennui.simulate("replay", [seed], record="events", **walker)
    paths = paths_of(walks).rename(columns={"state": "cell"})
    tuned, plain = (ennui.likelihood("replay", paths, tuned=t, **params)([]) for t in (True, False))
    assert tuned == pytest.approx(plain, rel=1e-9)


def bandit_settings(seed):
    """Draw a unit of reward from 1e-6 to 1e6, and arms that differ by several orders of it."""
    rng = np.random.default_rng(seed)
    scale = log_uniform(rng, 1e-6, 1e6)
    arms = rng.choice([2, 3, 9])
    params = {
        "arm_mean": (scale * log_uniform(rng, 1e-2, 1e3) * rng.normal(size=arms)).tolist(),
        "arm_drift": log_uniform(rng, 1e-3 * scale, 1e2 * scale, arms),
        "beta": log_uniform(rng, 1e-3, 1e5) / scale,
        "belief": rng.choice(["lattice", "gaussian", "gaussian", "delta"]).item(),
    }
    if params["belief"] != "lattice":
        params["arm_noise"] = log_uniform(rng, 1e-3 * scale, 1e2 * scale, arms)
        params["arm_prior_sd"] = log_uniform(rng, 1e-3 * scale, 1e2 * scale, arms)
    switches = {
        "arm_age": [30],
        "alpha": [0.9],
        "choice": ["mean", "sd"],
        "lapse": [0.1],
        "stickiness": [2.0, 1000.0],
    }
    return params | some_of(switches, 0.4, seed + 1)


@settings(max_examples=100)
@given(SEEDS)
def test_bandit_simulates_the_plain_runs(seed):
    params = bandit_settings(seed)
    phases = [{"trials": 10}, {"trials": 10, "arm_drift": params["arm_drift"][::-1]}]
    result = ennui.simulate("bandit", 4, grid=BOTH_FORMS, phases=phases, record="beliefs", **params)
    np.testing.assert_array_equal(*result.chosen.values)
    tuned, plain = result.voi.values
    largest_sd = result.belief_sd.values[1].max(axis=-1, keepdims=True)
    assert (abs(tuned - plain) <= 1e-7 * largest_sd).all()


@settings(max_examples=100)
@given(SEEDS, st.sampled_from(["beta", "arm_drift_0"]))
def test_bandit_gives_choices_the_plain_likelihood(seed, free):
    params = bandit_settings(seed)
    chooser = params | {"lapse": 0.3, "trials": 20}  # so that some choices are very unlikely
    run = ennui.simulate("bandit", **chooser).isel(condition=0, seed=0)
    data = {"choice": run.chosen.values, "reward": run.reward.values}
    params["options"] = list(range(len(params["arm_mean"])))
    centre = params.pop("beta") if free == "beta" else params["arm_drift"][0]
    sets = centre * np.array([[0.1], [1], [10]])
    tuned, plain = (
        ennui.likelihood("bandit", data, [free], tuned=each, **params)(sets)
        for each in (True, False)
    )
    np.testing.assert_allclose(tuned, plain, rtol=1e-7, atol=1e-7)


def control_settings(seed):
    """Draw weights from 1e-4 to 1e4, with a time constant that keeps their learning stable."""
    rng = np.random.default_rng(seed)
    scale = log_uniform(rng, 1e-4, 1e4) if rng.random() < 0.5 else log_uniform(rng, 0.2, 10)
    bound = log_uniform(rng, 1e-2, 4)
    dt = log_uniform(rng, 1e-4, 1e2)
    params = {
        "teacher_sd": 0.65 * scale,
        "student_sd": scale * log_uniform(rng, 1e-2, 0.3),
        "dt": dt,
        "tau_w": 20 * dt * (scale * (1 + bound)) ** 2,
        "weight_decay": 1e-3 * scale**2,
        "gain_bound": bound,
        "step_size": bound / 4,
        "reward_ratio": log_uniform(rng, 1e-3, 1e3),
    }
    switches = {
        "integrator": ["euler"],
        "past_loss": ["modulated"],
        "substeps": [2],
        "control_cost": [1e-3 * scale**4],
        "normalize_rewards": [False],
        "input_correlation": [0.5],
        "shortcut": [True],
    }
    sizes = {"inputs": 3, "hidden": 4, "outputs": 2, "tasks": 3, "pretrain_steps": 15, "steps": 10}
    return params | sizes | {"iterations": 6} | some_of(switches, 0.3, seed + 1)


@settings(max_examples=40)
@given(SEEDS)
@pytest.mark.parametrize(("precision", "tolerance"), [("double", 1e-7), ("single", 1e-2)])
def test_control_finds_the_plain_gains(precision, tolerance, seed):
    params = control_settings(seed) | {"precision": precision}
    result = ennui.simulate("control", 4, grid=BOTH_FORMS, **params)
    assume(not result.status.all())
    for name in ("value", "fatigue", "control_amount", "control_change"):
        np.testing.assert_allclose(*result[name].values, rtol=tolerance, err_msg=name)
