import ennui
import numpy as np
import pytest
from helpers import numpy_stream
from hypothesis import given, settings
from hypothesis import strategies as st
from mazes import some_of
from scipy import stats
from twins.bandit import BanditTwin, gaussian_gain

pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered in scalar")
RIVALS = {"bonus": [-0.5], "learning_rate": [0.2], "stickiness": [-1, 2], "lapse": [0.1]}
GAUSSIAN = {"belief": "gaussian", "arm_drift": 0, "gamma": 0.5, "trials": 1}  # need is 1


def audit(params, seed=0, phases=None):
    run = ennui.simulate("bandit", [seed], record="beliefs", phases=phases, **params).squeeze()
    choices = numpy_stream("bandit", params, seed, 0, phases=phases)
    chosen = run.chosen.values.astype(int)
    settings = [params | each for each in phases for _ in range(each["trials"])] if phases else []
    twin = BanditTwin(**settings[0] if phases else params)
    for trial in range(len(chosen)):
        twin.enter_phase(**(settings[trial] if phases else params) | {"trials": len(chosen)})
        now, (voi, policy) = run.isel(trial=trial), twin.decide(trial)
        np.testing.assert_allclose(now.voi, voi, atol=1e-7)
        np.testing.assert_allclose(now.q_voi, twin.mean + voi, atol=1e-7)
        np.testing.assert_allclose(now.p_choice, policy, atol=1e-6)
        np.testing.assert_allclose(
            [now.belief_mean, now.belief_sd**2], [twin.mean, twin.variance], atol=1e-10
        )
        assert chosen[trial] == policy.cumsum().searchsorted(choices.random(), "right")
        q, last = twin.mean + voi, chosen[trial - 1]
        expected = np.delete(q, last).max() - q[last] if trial else np.nan
        np.testing.assert_allclose(now.boredom, expected, atol=1e-6)
        twin.observe(chosen[trial], now.reward.item())
    assert run.switches == np.count_nonzero(np.diff(chosen))
    np.testing.assert_allclose(
        [run.total_reward, run.mean_boredom], [run.reward.sum(), run.boredom.mean()]
    )


def test_one_short_run():
    audit({"trials": 30})
    audit({"trials": 3, "belief": "gaussian", "arm_noise": 0.5})


@settings(max_examples=50)
@given(
    st.integers(0, 10**6),
    st.booleans(),
    st.sampled_from(["voi", "mean", "ucb", "sd"]),
    st.booleans(),
)
def test_the_twin_confirms_random_bandits(seed, gaussian, choice, finite):
    rng = np.random.default_rng(seed)
    arms = rng.integers(2, 5)
    params = {
        "arm_mean": rng.normal(0, 2, arms).tolist(),
        "arm_drift": rng.choice([0, 0.05, 1], arms).tolist(),
        "arm_age": rng.choice([0, 3, 400], arms).tolist(),
        "beta": rng.choice([0, 0.5, 5, 50]).item(),
        "alpha": rng.choice([0.9, 1]).item(),
        "gamma": rng.choice([0.5, 1 if finite else 0.9]).item(),
        "choice": choice,
        "finite_horizon": finite,
        "trials": 6 if gaussian else 25,
    }
    if gaussian:
        params |= {
            "belief": "gaussian",
            "arm_noise": rng.choice([0, 1], arms).tolist(),
            "arm_prior_sd": 0.7,
        }
        params |= some_of({"arm_persistence": [0.0, 0.8], "belief": ["delta"]}, 0.4, seed)
    audit(params | some_of(RIVALS, 0.4, seed + 1), seed)


@pytest.mark.parametrize("world", [{}, {"belief": "gaussian", "arm_noise": 1}], ids=str)
def test_the_twin_confirms_phases(world):
    phases = [
        {"trials": 5},
        {"trials": 4, "arm_drift": [0.5, 0.2], "beta": 2, "stickiness": 1},
        {"trials": 4, "arm_drift": [0.1, 0], "alpha": 0.5, "gamma": 0.6, "choice": "sd"},
    ]
    for seed in range(3):
        audit(world | {"finite_horizon": True}, seed, phases)


@pytest.mark.parametrize(
    ("alpha", "expected"),
    [
        (1, [0, 0.059827078, 2.265056850, 3.960085791, 7.714696987, 12.190592916]),
        (0.9, [0, -0.110297578, 1.797737413, 3.267763564, 6.593062530, 10.593717235]),
    ],
)
def test_voi_of_a_neglected_arm_matches_the_prototype(alpha, expected):
    voi = ennui.simulate("bandit", forced_arm=1, alpha=alpha).voi[0, 0]
    np.testing.assert_allclose(voi[[0, 1, 2, 4, 10, 20], 0], expected, rtol=0, atol=1e-8)
    assert not voi[:, 1].any()


def test_the_horizon_effect_matches_the_prototype():
    result = ennui.simulate(
        "bandit", grid={"trials": [2, 10], "arm_mean_0": [-1, 0, 0.5, 1]},
        arm_age=20, gamma=0.5, alpha=0.9, finite_horizon=True,
    )  # fmt: skip
    expected = [
        0.000323335,
        0.113316755,
        0.736310780,
        0.981371451,
        0.002281438,
        0.705557295,
        0.989439158,
        0.999634188,
    ]
    np.testing.assert_allclose(result.p_choice[:, 0, 0, 0], expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("lead", [-150, -3, 0, 40])
def test_a_long_neglect_drops_only_negligible_tails(lead):
    params = {"arm_mean": [lead, 0], "arm_age": 5000, "trials": 1}
    voi = ennui.simulate("bandit", **params).voi[0, 0, 0]
    np.testing.assert_allclose(voi, BanditTwin(**params).decide(0)[0], rtol=0, atol=1e-8)


@pytest.mark.parametrize("sharpness", [0.01, 0.3, 1, 1.99, 2.01, 5, 30, 1000])
def test_gaussian_voi_agrees_with_adaptive_quadrature(sharpness):
    sd, rows = 3.0, [[lead, 0.0, -1.0] for lead in (-20.0, -6.0, -1.0, 0.0, 0.01, 2.0, 9.0)]
    result = ennui.simulate(
        "bandit", grid={"arm_mean": rows}, arm_prior_sd=sd, beta=sharpness / sd, **GAUSSIAN
    )
    expected = [gaussian_gain(np.array(row), 0, sd, sharpness / sd) for row in rows]
    np.testing.assert_allclose(result.voi[:, 0, 0, 0], expected, rtol=0, atol=1e-8 * sd)


def test_gaussian_voi_approaches_the_knowledge_gradient():
    result = ennui.simulate(
        "bandit", grid={"beta": [3, 30, 300, 3000]}, arm_prior_sd=2, arm_noise=1, **GAUSSIAN
    )
    sd = 4 / np.sqrt(5)
    errors = abs(
        result.voi.values[:, 0, 0, 0] - (sd * stats.norm.pdf(1 / sd) - stats.norm.cdf(-1 / sd))
    )
    assert (np.diff(errors) < 0).all()
    assert errors[-1] < 1e-7


@pytest.mark.parametrize("world", [{}, {"belief": "gaussian", "arm_noise": 1.5, "arm_prior_sd": 2}])
def test_beliefs_are_calibrated_and_paired_agents_share_the_hidden_values(world):
    result = ennui.simulate(
        "bandit", 3000, grid={"choice": ["voi", "ucb"]}, paired=True, record="beliefs",
        arm_drift=[1, 0.5], arm_age=3, trials=20, **world,
    )  # fmt: skip
    assert (result.arm_value[0] == result.arm_value[1]).all()
    assert (result.chosen[0] != result.chosen[1]).any()
    z = ((result.arm_value - result.belief_mean) / result.belief_sd)[0, :, [0, 19]]
    assert abs(z.mean("seed")).max() < 4 / np.sqrt(3000)
    assert abs((z**2).mean("seed") - 1).max() < 4 * np.sqrt(2 / 3000)
