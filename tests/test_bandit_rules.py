"""Variants of `bandit`. Each costs a compilation, so there are few."""

import math
from types import SimpleNamespace

import ennui
import numpy as np
import pytest
from bandit_audit import audit
from choices import BETA, TASK, simulated, table_of
from ennui.models.bandit.likelihood import unused_values
from ennui_kernels.bandit.rules import BY_MEAN, BY_SD, BY_VOI, DELTA
from twins.bandit import BanditTwin, gaussian_gain, sums_of_steps


@ennui.kernel
def restated_choice_value(run, mean, sd, voi):
    if run.choice == BY_VOI:
        return mean + voi
    if run.choice == BY_SD:
        return mean + run.bonus * sd
    return mean


@ennui.kernel
def restated_learn(run, mean, variance, reward, noise):
    if run.belief == DELTA:
        return mean + run.learning_rate * (reward - mean), variance
    if noise == 0:
        return reward, 0.0
    trust = variance / (variance + noise**2)
    return mean + trust * (reward - mean), (1 - trust) * variance


@ennui.kernel
def curious_choice_value(run, mean, sd, voi):
    return mean + run.curiosity * sd + math.sqrt(run.foresight) * voi


@ennui.kernel
def learn_with_progress(run, mean, variance, reward, noise):
    change = run.learning_rate * (reward - mean) / (1 + noise)
    return mean + change, variance + run.recency * (change**2 - variance)


RESTATED = ennui.variant("bandit", {"choice_value": restated_choice_value, "learn": restated_learn})
CURIOUS = ennui.variant(
    "bandit",
    {"choice_value": curious_choice_value, "learn": learn_with_progress},
    [
        ennui.Parameter("curiosity", 1.0),
        ennui.Parameter("foresight", 0.25),  # unbounded, as is recency, so that a rule can go wrong
        ennui.Parameter("recency", 0.3),
    ],
)
WORLDS = {
    "lattice": {"arm_mean": [0, 0, 0], "arm_drift": 0.5},
    "gaussian": TASK,
    "delta": TASK | {"belief": "delta"},
}
in_each_world = pytest.mark.parametrize("world", WORLDS.values(), ids=WORLDS)


class CuriousTwin(BanditTwin):
    def enter_phase(self, **params):
        super().enter_phase(**{"curiosity": 1, "foresight": 0.25, "recency": 0.3} | params)

    def choice_values(self, voi):
        return self.mean + self.curiosity * np.sqrt(self.variance) + self.foresight**0.5 * voi

    def learn(self, arm, reward):
        change = self.learning_rate * (reward - self.mean[arm]) / (1 + self.noise[arm])
        self.mean[arm] += change
        self.variance[arm] = (1 - self.recency) * self.variance[arm] + self.recency * change**2

    def gain(self, arm):
        """On the lattice, the variance that the drifts do not explain is that of a normal part."""
        unexplained = self.variance[arm] - np.square(self.unseen[arm]).sum()
        if self.belief != "lattice" or unexplained < 1e-14:
            return super().gain(arm)
        sd = self.alpha * math.sqrt(unexplained)
        sums, chances = sums_of_steps(self.unseen[arm])
        return chances @ [
            gaussian_gain(self.mean, arm, sd, self.beta, self.alpha * x) for x in sums
        ]


@in_each_world
def test_restating_the_rules_gives_the_bundled_runs(world):
    study = world | {"grid": {"choice": ["voi", "mean", "sd"]}, "trials": 30, "record": "beliefs"}
    bundled = ennui.simulate("bandit", 3, **study)
    restated = ennui.simulate(RESTATED, 3, **study)
    for name in bundled.data_vars:
        # The bundled boredom is by Q_VOI under any `choice`, and a variant's is by its rule.
        conditions = 0 if "boredom" in name else slice(None)
        found, expected = restated[name][conditions], bundled[name][conditions]
        np.testing.assert_allclose(found, expected, atol=1e-8, err_msg=name)


@in_each_world
@pytest.mark.parametrize("choice", ["voi", "mean"])
def test_a_variant_agrees_with_its_twin_through_phases(world, choice):
    phases = [{"trials": 4}, {"trials": 3, "curiosity": -1, "recency": 0.8, "arm_drift": 0.2}]
    params = world | {"choice": choice, "beta": 2, "alpha": 0.9, "stickiness": 0.5, "lapse": 0.1}
    audit(params, 1, phases, CURIOUS, CuriousTwin)


def test_a_replaced_choice_value_gets_voi_even_if_nobody_records_it():
    params = TASK | {"choice": "mean", "foresight": 4, "trials": 40}
    recorded = ennui.simulate(CURIOUS, 3, **params)
    unrecorded = ennui.simulate(CURIOUS, 3, keep=["p_choice"], **params)
    np.testing.assert_array_equal(unrecorded.p_choice, recorded.p_choice)


@in_each_world
def test_a_variant_follows_its_own_run(world):
    result = ennui.simulate(CURIOUS, 2, trials=20, record="beliefs", **world)
    followed = ennui.follow(CURIOUS, table_of(result), **world)
    for name in ("p_choice", "voi", "belief_mean", "belief_sd", "boredom"):
        found = followed.filter(regex=f"^{name}(_|$)").to_numpy()
        np.testing.assert_allclose(found, result[name].values.reshape(found.shape), atol=1e-12)


@in_each_world
@pytest.mark.parametrize("name", ["beta", "gamma", "curiosity", "recency"])
def test_a_variants_likelihood_is_the_sum_of_what_it_follows(world, name):
    data = simulated(2, 20)
    params = world | {"choice": "mean"}
    values = [0.2, 0.7]
    totals = ennui.likelihood(CURIOUS, data, [name], **params)(np.c_[values])
    followed = [ennui.follow(CURIOUS, data, **params, **{name: value}) for value in values]
    np.testing.assert_allclose(totals, [each.log_likelihood.sum() for each in followed])
    assert totals[0] != totals[1]


def assert_finds_curiosity(fit, truth):
    """The estimates are near the truth, and together far from the 0 of the bundled rules."""
    assert (abs(fit.curiosity - truth) < 4 * fit.curiosity_se).all()
    z = (fit.curiosity / fit.curiosity_se).values
    assert z.sum() / math.sqrt(z.size) > 4


def test_a_variants_own_parameter_is_fitted_and_recovered():
    params = WORLDS["delta"] | {"foresight": 0, "arm_persistence": 0.8}
    data = table_of(ennui.simulate(CURIOUS, 4, trials=300, beta=2, curiosity=2, **params))
    free = {"beta": BETA, "curiosity": {"from": -4, "to": 4}}
    request = {"model": CURIOUS, "data": data, "params": params, "free": free, "starts": 3}

    fit = ennui.fit(request, workers=1)
    assert_finds_curiosity(fit, 2)
    recovery = ennui.recover(request, at_estimates=True, workers=1)
    assert_finds_curiosity(recovery, recovery.true_curiosity)


def test_ucb_is_refused_with_a_replaced_choice_value():
    message = 'choice = "ucb" needs the counts of pulls'
    with pytest.raises(ennui.BadInput, match=message):
        ennui.simulate(CURIOUS, choice="ucb")
    with pytest.raises(ennui.BadInput, match=message):
        ennui.simulate(CURIOUS, phases=[{"trials": 2}, {"trials": 2, "choice": "ucb"}])
    with pytest.raises(ennui.BadInput, match=message):
        ennui.follow(CURIOUS, {"choice": [0], "reward": [1.0]}, choice="ucb")


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"recency": -1}, "learn returned NaN or a negative variance"),
        ({"foresight": -1}, "returned NaN"),
        ({"foresight": -1, "forced_arm": 0}, "returned NaN"),
    ],
)
def test_a_rule_that_returns_nonsense_stops_the_run(params, message):
    with pytest.raises(ennui.RunFailed, match=message):
        ennui.simulate(CURIOUS, **WORLDS["delta"], **params)


@pytest.mark.parametrize("keep", [None, ["total_reward"]])
def test_a_rule_that_makes_an_output_nan_flags_the_run(keep):
    """The huge noise leaves an infinite variance. Choices by the mean go on, and VOI is NaN."""
    forgetful = ennui.variant("bandit", {"learn": learn_nothing})
    study = {"belief": "gaussian", "choice": "mean", "grid": {"arm_noise": [1, 1e100]}}
    with pytest.warns(RuntimeWarning, match="3 of 6 runs ended nonfinite"):
        result = ennui.simulate(forgetful, 3, keep=keep, **study)
    assert result.status.values.tolist() == [[0] * 3, [1] * 3]
    assert result.total_reward.isnull().values.tolist() == [[False] * 3, [True] * 3]


def test_ruling_an_arm_out_flags_no_run():
    def choice_value(run, mean, sd, voi):
        return mean if mean > -0.5 else -math.inf

    result = ennui.simulate(ennui.variant("bandit", {"choice_value": choice_value}), 40, trials=20)
    assert np.isinf(result.boredom).any()
    assert not result.status.any()
    finite_boredom = result.boredom.where(np.isfinite(result.boredom))
    np.testing.assert_allclose(result.mean_boredom, finite_boredom.mean("trial"))


def learn_nothing(run, mean, variance, reward, noise):
    return mean, noise**4


def test_voi_counts_as_used_if_the_rule_in_force_reads_it():
    def without_voi(run, mean, sd, voi):
        return mean + sd

    by_mean = {"choice": np.array([BY_MEAN])}
    by_voi = {"choice": np.array([BY_VOI])}
    assert "voi" in unused_values(by_mean, {"learn": learn_with_progress})
    assert "voi" in unused_values(by_voi, {"choice_value": without_voi})
    assert not unused_values(by_voi, {"learn": learn_with_progress})
    assert not unused_values(by_mean, {"choice_value": curious_choice_value})


@pytest.mark.parametrize("keep", [None, ["outcomes"], ["voi", "switches_by_phase"]])
@pytest.mark.parametrize("belief", ["lattice", "gaussian"])
def test_the_kernel_writes_every_entry_of_its_outputs(keep, belief, monkeypatch):
    phases = [{"trials": 0}, {"trials": 1}, {"trials": 5, "forced_arm": 0}, {"trials": 0}]
    results = []
    for junk in (0, 0x55):

        def filled(size, dtype, junk=junk):
            return np.full(size, junk, dtype)

        monkeypatch.setattr(
            "ennui.running.call.np", SimpleNamespace(**vars(np) | {"empty": filled})
        )
        fields = {"phases": phases, "record": ["beliefs"], "keep": keep, "belief": belief}
        results.append(ennui.simulate("bandit", 3, **fields))
    assert results[0].identical(results[1])
