"""The bandit against its twin and known answers, and its tuned forms against the plain ones."""

import ennui
import numpy as np
import pytest
from bandit_audit import audit
from choices import TASK, simulated
from ennui.models import find_model
from ennui_kernels.bandit import fast_gain, fast_likelihood, fast_spectrum, rules, trial
from ennui_kernels.compiler import kernel
from hypothesis import given, settings
from hypothesis import strategies as st
from mazes import some_of
from mutation import idle_equations
from scipy import special, stats
from twins.bandit import BanditTwin, gaussian_gain

pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered in scalar")
RIVALS = {"bonus": [-0.5], "learning_rate": [0.2], "stickiness": [-1, 2], "lapse": [0.1]}
GAUSSIAN = {"belief": "gaussian", "arm_drift": 0, "gamma": 0.5, "trials": 1}  # need is 1
tuned_and_plain = pytest.mark.parametrize("tuned", [True, False], ids=["tuned", "plain"])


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
    params |= some_of(RIVALS, 0.4, seed + 1)
    audit(params, seed)
    audit(params | {"tuned": False}, seed)


@tuned_and_plain
@pytest.mark.parametrize("world", [{}, {"belief": "gaussian", "arm_noise": 1}], ids=str)
def test_the_twin_confirms_phases(world, tuned):
    phases = [
        {"trials": 5},
        {"trials": 4, "arm_drift": [0.5, 0.2], "beta": 2, "stickiness": 1},
        {"trials": 4, "arm_drift": [0.1, 0], "alpha": 0.5, "gamma": 0.6, "choice": "sd"},
    ]
    for seed in range(3):
        audit(world | {"finite_horizon": True, "tuned": tuned}, seed, phases)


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


@tuned_and_plain
@pytest.mark.parametrize("lead", [-150, -3, 0, 40])
def test_a_long_neglect_drops_only_negligible_tails(lead, tuned):
    params = {"arm_mean": [lead, 0], "arm_age": 5000, "trials": 1, "tuned": tuned}
    voi = ennui.simulate("bandit", **params).voi[0, 0, 0]
    np.testing.assert_allclose(voi, BanditTwin(**params).decide(0)[0], rtol=0, atol=1e-8)


@tuned_and_plain
@pytest.mark.parametrize("sharpness", [0.01, 0.3, 1, 1.99, 2.01, 5, 30, 1000])
def test_gaussian_voi_agrees_with_adaptive_quadrature(sharpness, tuned):
    sd = 3.0
    rows = [[lead, 0.0, -1.0] for lead in (-20.0, -6.0, -1.0, 0.0, 0.01, 2.0, 9.0)]
    params = GAUSSIAN | {"arm_prior_sd": sd, "beta": sharpness / sd, "tuned": tuned}
    result = ennui.simulate("bandit", grid={"arm_mean": rows}, **params)
    expected = [gaussian_gain(np.array(row), 0, sd, sharpness / sd) for row in rows]
    np.testing.assert_allclose(result.voi[:, 0, 0, 0], expected, rtol=0, atol=1e-8 * sd)


def test_gaussian_voi_approaches_the_knowledge_gradient():
    result = ennui.simulate(
        "bandit", grid={"beta": [3, 30, 300, 3000]}, arm_prior_sd=2, arm_noise=1, **GAUSSIAN
    )
    sd = 4 / np.sqrt(5)
    knowledge_gradient = sd * stats.norm.pdf(1 / sd) - stats.norm.cdf(-1 / sd)
    errors = abs(result.voi.values[:, 0, 0, 0] - knowledge_gradient)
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


def test_a_forced_phase_leaves_each_later_trial_its_own_draw():
    phases = [{"trials": 7, "forced_arm": 1}, {"trials": 30}]
    forced = ennui.simulate("bandit", 3, beta=0, paired=True, phases=phases)
    free = ennui.simulate("bandit", 3, beta=0, paired=True, trials=37)
    np.testing.assert_array_equal(forced.chosen[..., 7:], free.chosen[..., 7:])


# The tuned forms


def run_record(**settings):
    """Make a kernel's record of one run, for `covers`. Choices are their positions."""
    runs = np.zeros(1, find_model("bandit").run_record)
    for name, value in ({"tuned": True, "belief": rules.GAUSSIAN} | settings).items():
        runs[name] = value
    return runs


def gappy_trials():
    """Make a person's trials with two blocks, forced and missed trials, and rows left out."""
    table = simulated(2, 45).rename(columns={"participant": "block"})
    table["forced"] = table.trial < 2
    table.loc[[4, 60], ["choice", "reward"]] = np.nan
    return table.drop([9, 10])


@pytest.mark.parametrize("arm_count", [2, 3, 9])  # a single rival; several; more than a vector
@pytest.mark.parametrize(
    "world", [{}, {"belief": "gaussian", "arm_noise": 1, "arm_prior_sd": 1}], ids=str
)
def test_the_fast_gain_gives_the_plain_one(world, arm_count):
    study = world | {
        "grid": {"choice": list(rules.CHOICE_RULES), "beta": [0, 0.5, 5, 50]},
        "phases": [{"trials": 15}, {"trials": 5, "arm_drift": 0.2}, {"trials": 5, "arm_drift": 2}],
        "arm_mean": np.linspace(0, 1, arm_count).tolist(),
        "arm_drift": 0.5,
        "arm_age": 30,
        "alpha": 0.9,
    }
    fast = ennui.simulate("bandit", 2, **study)
    plain = ennui.simulate("bandit", 2, tuned=False, **study)
    np.testing.assert_array_equal(fast.chosen, plain.chosen)
    np.testing.assert_allclose(fast.voi, plain.voi, rtol=0, atol=1e-8)
    assert (fast.voi != plain.voi).any()  # they do round differently, so both ran


def test_runs_that_share_a_call_each_take_their_own_way():
    beliefs = ["delta", "lattice", "gaussian"]
    study = {"paired": True, "arm_drift": 0.5, "trials": 20, "workers": 1}
    together = ennui.simulate("bandit", 2, grid={"belief": beliefs}, **study)
    for condition, belief in enumerate(beliefs):
        alone = ennui.simulate("bandit", 2, grid={"belief": [belief]}, **study)
        np.testing.assert_array_equal(together.q_voi[condition], alone.q_voi[0])


def test_skipping_voi_changes_no_choice():
    study = TASK | {"grid": {"choice": list(rules.CHOICE_RULES)}, "keep": ["chosen"]}
    fast = ennui.simulate("bandit", 3, **study)
    plain = ennui.simulate("bandit", 3, tuned=False, **study)
    np.testing.assert_array_equal(fast.chosen, plain.chosen)


@pytest.mark.parametrize("belief", ["gaussian", "delta"])
@pytest.mark.parametrize("choice", ["voi", "mean", "sd"])
@pytest.mark.parametrize("more", [{}, {"finite_horizon": True, "lapse": 0.1, "stickiness": 1}])
def test_the_fast_likelihood_gives_the_plain_one_whatever_is_free(belief, choice, more):
    data = gappy_trials()
    params = TASK | {"belief": belief, "choice": choice, "beta": 2} | more
    continuous = [p.name for p in find_model("bandit").parameters if p.kind is float]
    for name in [*continuous, "arm_drift_1"]:
        if name == "arm_mean":  # it also says how many arms there are
            name = "arm_mean_2"
        fixed = {key: value for key, value in params.items() if key != name}
        fast = ennui.likelihood("bandit", data, [name], **fixed)
        plain = ennui.likelihood("bandit", data, [name], tuned=False, **fixed)
        sets = [[0.0], [0.3], [0.9]]
        np.testing.assert_allclose(fast(sets), plain(sets), rtol=1e-9, err_msg=name)


@pytest.mark.parametrize(
    ("params", "is_fast"),
    [
        (TASK, True),
        (TASK | {"belief": "delta", "choice": "sd"}, True),
        (TASK | {"tuned": False}, False),
        (TASK | {"choice": "ucb", "lapse": 0.1}, False),
        ({"arm_mean": [0, 0, 0], "arm_drift": 1}, False),
    ],
    ids=str,
)
def test_only_covered_cases_reach_the_fast_likelihood(params, is_fast, monkeypatch):
    data = gappy_trials()
    monkeypatch.setattr(fast_likelihood, "total_log_likelihood", lambda *given: given[-1].fill(1))
    total = ennui.likelihood("bandit", data, ["arm_drift_1"], **params)([0.7])
    followed = ennui.follow("bandit", data, arm_drift_1=0.7, **params)
    assert total == pytest.approx(1 if is_fast else followed.log_likelihood.sum())


@pytest.mark.parametrize(
    "settings", [{"tuned": False}, {"choice": len(rules.CHOICE_RULES)}], ids=str
)
def test_no_tuned_form_covers_a_new_choice_rule_or_a_plain_run(settings):
    covered = run_record(choice=rules.BY_MEAN)
    assert fast_gain.covers(covered)
    assert trial.covers_skipping_voi(covered[0])
    assert fast_likelihood.covers(covered, [])

    uncovered = run_record(**{"choice": rules.BY_MEAN} | settings)
    assert not fast_gain.covers(uncovered)
    assert not trial.covers_skipping_voi(uncovered[0])
    assert not fast_likelihood.covers(uncovered, [])


def test_no_tuned_form_covers_a_new_belief_or_a_new_free_parameter():
    new_belief = run_record(belief=len(rules.BELIEFS))
    assert not fast_gain.covers(new_belief)
    assert not fast_likelihood.covers(new_belief, [])
    assert not fast_likelihood.covers(np.concatenate([run_record(), new_belief]), [])
    assert not fast_likelihood.covers(run_record(), ["beta", "novel"])


def test_a_phase_cannot_set_tuned():
    with pytest.raises(ennui.BadInput, match="tuned"):
        ennui.simulate("bandit", phases=[{"trials": 2}, {"trials": 2, "tuned": False}])


# Each equation runs

PLAIN_CASES = [
    {"tuned": False},
    {"tuned": False, "belief": "gaussian", "arm_noise": 1, "arm_persistence": 0.9},
    {"tuned": False, "belief": "delta", "choice": "ucb", "lapse": 0.1},
]


def test_each_equation_of_the_manual_moves_a_simulation():
    cases = [case | {"trials": 6} for case in PLAIN_CASES]
    assert idle_equations("bandit.md", "bandit", cases) == set()


def test_each_equation_of_the_agent_moves_what_it_makes_of_a_persons_trials():
    data = {"choice": [0, 1, 1, 0, 1], "reward": [1.0, 0.5, 2.0, -1.0, 1.0]}
    cases = [case | {"data": data} for case in PLAIN_CASES]
    of_the_world = {"draw_values", "drift_values", "pull"}
    assert idle_equations("bandit.md", "bandit", cases) == of_the_world


@pytest.mark.parametrize("beta", [0.01, 5, 100, 1e5])
@pytest.mark.parametrize("sizes", [(1, 0.7, 0.3), (1, 2**0.5, 0), (30, 0.001, 2)], ids=str)
@pytest.mark.parametrize("other_mean", [1, 20])
def test_the_gain_of_several_sizes_of_drift_is_the_plain_sum(beta, sizes, other_mean):
    phases = [{"trials": 20, "arm_drift": [size, 0]} for size in sizes]
    params = {"beta": beta, "arm_mean": [0, other_mean], "forced_arm": 1, "phases": phases}
    tuned, plain = ennui.simulate("bandit", grid={"tuned": [True, False]}, **params).voi.values
    assert plain.max() > 0
    np.testing.assert_allclose(tuned, plain, rtol=1e-11, atol=1e-11)


@kernel
def spectrum_gain(odds, lead, beta, strides, drifts):
    return fast_spectrum.gain(odds, lead, beta, strides, drifts)


@pytest.mark.parametrize("counts", [(257, 256, 1), (400, 300, 0), (1, 2, 513), (150, 90, 129)])
@pytest.mark.parametrize("sizes", [(1, 0.7, 0.3), (1, 2, 0.5), (1, 2**0.5, 0.01)], ids=str)
@pytest.mark.parametrize(("beta", "lead"), [(0.3, 4.0), (5.0, -11.0), (40.0, 0.25)])
def test_the_integral_skips_nothing_that_counts_after_many_drifts(counts, sizes, beta, lead):
    x, chance = np.zeros(1), np.ones(1)
    for count, size in zip(counts, sizes, strict=True):
        ups = np.arange(count + 1)
        x = np.add.outer(x, size * (2 * ups - count)).ravel()
        chance = np.outer(chance, stats.binom.pmf(ups, count, 0.5)).ravel()
    shift = special.expit(beta * (lead + x)) - special.expit(beta * lead)
    found = spectrum_gain(beta * lead, lead, beta, tuple(map(float, sizes)), np.array(counts))
    assert found == pytest.approx(np.sum(chance * shift * (lead + x)), abs=1e-11)


@pytest.mark.parametrize("belief", ["lattice", "gaussian"])
@pytest.mark.parametrize("beta", [0, 0.5, 500])
def test_many_arms_with_ties_have_the_plain_gains(belief, beta):
    params = {"arm_mean": np.arange(21) % 5, "arm_drift": 1, "belief": belief, "beta": beta}
    result = ennui.simulate("bandit", 2, grid={"tuned": [True, False]}, trials=30, **params)
    np.testing.assert_allclose(*result.voi.values, atol=1e-8)


@pytest.mark.parametrize(
    "params",
    [{"choice": "mean"}, {"choice": "sd"}, {"choice": "voi"}, {"belief": "delta"}],
    ids=str,
)
def test_sets_that_learn_in_lanes_have_the_bits_that_they_have_alone(params):
    rng = np.random.default_rng(0)
    data = {
        "block": np.repeat([1, 2], [30, 23]),
        "trial": np.cumsum(rng.choice([1, 1, 1, 3], 53)),
        "choice": np.where(rng.random(53) < 0.1, np.nan, rng.integers(0, 3, 53)),
        "forced": rng.random(53) < 0.1,
        "reward": rng.normal(size=53),
    }
    free = ["beta", "learning_rate", "arm_noise", "arm_drift_1", "arm_persistence", "arm_mean_0"]
    params = {"belief": "gaussian", "arm_mean": [0, 0, 0], "arm_drift": 1} | params
    sets = rng.random((21, len(free)))
    sets[3, 2] = 0  # no noise
    sets[5, 4] = 1  # no decay
    function = ennui.likelihood("bandit", data, free, arm_prior_sd=2, arm_age=2, **params)
    plain = ennui.likelihood("bandit", data, free, arm_prior_sd=2, arm_age=2, tuned=False, **params)
    assert function(sets).tolist() == [function(each) for each in sets]
    np.testing.assert_allclose(function(sets), plain(sets), rtol=1e-8)


@pytest.mark.parametrize("beta", [150, 1e19, 1e100])
def test_the_lattices_gain_is_finite_at_any_beta(beta):
    result = ennui.simulate("bandit", 30, trials=60, beta=beta, arm_mean=[0] * 3, arm_drift=0.7)
    assert np.isfinite(result.voi).all()


@pytest.mark.parametrize("belief", ["gaussian", "delta"])
@pytest.mark.parametrize("changing", ["beta", "bonus", "lapse", "learning_rate", "arm_noise"])
def test_sets_that_learn_differently_follow_a_column_as_the_plain_likelihood_does(belief, changing):
    data = gappy_trials()
    data["x"] = np.linspace(0.1, 0.9, len(data))
    params = TASK | {"belief": belief, "choice": "sd", "beta": 2}
    params = {key: value for key, value in params.items() if key != changing}
    given = "bandit", data, ["arm_drift_1", "arm_mean_2"], {changing: "x"}
    sets = np.linspace([0, -1], [1, 1], 19)
    fast, plain = (ennui.likelihood(*given, tuned=each, **params)(sets) for each in (True, False))
    np.testing.assert_allclose(fast, plain, rtol=1e-9)
