"""A fit in the real task: parameters from columns, payoffs, the check, and split participants."""

import ennui
import numpy as np
import pandas as pd
import pytest
from choices import BETA, TASK, delta_learners, fit_of, paths_of, simulated, table_of
from ennui.fitting import fits, procedure, reading
from ennui.fitting.results.text import fit_lines
from scipy import stats

# Parameters from columns

CHANGES = {
    "arm_noise_1": (0.2, 3),
    "arm_drift": (0.1, 2),
    "beta": (0.3, 2),
    "gamma": (0.2, 0.9),
    "alpha": (0.4, 1),
    "bonus": (-1, 2),
    "stickiness": (0, 1),
    "lapse": (0, 0.2),
}


@pytest.mark.parametrize("choice", ["voi", "sd"])
@pytest.mark.parametrize("key", CHANGES)
def test_a_parameter_from_a_column_is_followed_as_phases_simulate_it(key, choice):
    first, second = CHANGES[key]
    phases = [{"trials": 11, key: first}, {"trials": 9, key: second}, {"trials": 7, key: first}]
    params = {name: value for name, value in TASK.items() if name != key} | {"choice": choice}
    run = ennui.simulate("bandit", phases=phases, **params)
    data = table_of(run).assign(x=np.repeat([first, second, first], [11, 9, 7]))
    given = {"columns": {key: "x"}, "options": [0, 1, 2], **params}
    followed = ennui.follow("bandit", data, **given)
    np.testing.assert_allclose(followed.p_choice_1, run.p_choice[0, 0, :, 1], atol=1e-12)
    total = ennui.likelihood("bandit", pd.concat([data, data.assign(participant=1)]), **given)([])
    assert total == pytest.approx(2 * followed.log_likelihood.sum(), rel=1e-8)


@pytest.mark.parametrize("key", ["beta", "tau", "trace"])
def test_a_path_is_followed_through_a_change_of_a_parameter(key):
    phases = [{"episodes": 3, key: 0.9}, {"episodes": 3, key: 0.2}]
    run = ennui.simulate("replay", maze="easy", phases=phases, record="events")
    data = paths_of(run).rename(columns={"state": "cell"})
    data["x"] = np.where(data.episode < 3, 0.9, 0.2)
    followed = ennui.follow("replay", data, {key: "x"}, maze="easy").dropna(subset="action")
    np.testing.assert_array_equal(followed.replays, followed.rests)
    chances = followed.filter(like="p_choice").values[
        range(len(followed)), followed.action.astype(int)
    ]
    np.testing.assert_allclose(np.log(chances), followed.log_likelihood)


def test_a_move_made_with_no_trace_is_eligible_at_the_next_move_that_has_one():
    run = ennui.simulate("replay", maze="easy", episodes=6, rest="never", record="events")
    data = paths_of(run).rename(columns={"state": "cell"})

    def log_likelihood(low):
        traces = np.where(np.arange(len(data)) % 3, 0.8, low)
        given = {"maze": "easy", "rest": "never", "alpha": 0.5}
        return ennui.follow("replay", data.assign(x=traces), {"trace": "x"}, **given).log_likelihood

    np.testing.assert_allclose(log_likelihood(0), log_likelihood(1e-100), rtol=1e-12)
    assert log_likelihood(0).sum() != pytest.approx(log_likelihood(0.8).sum())


def test_the_resource_account_takes_a_parameter_from_a_column():
    data = pd.DataFrame(
        {"effort": 2.0, "credits": 3, "choice": [1, 1, 1, 0], "x": [0.1, 0.1, 0.5, 0.5]}
    )
    followed = ennui.follow("resource", data, {"a": "x"}, u=0)
    np.testing.assert_allclose(followed.fatigue, [0, 0.2, 0.4, 1.4])


def test_a_candidate_may_set_what_a_column_gives_the_others():
    params = {name: value for name, value in TASK.items() if name != "arm_noise"}
    phases = [{"trials": 100, "arm_noise": noise} for noise in (0.1, 4)]
    data = table_of(ennui.simulate("bandit", 4, phases=phases, beta=2, **params))
    data["sd"] = np.where(data.trial < 100, 0.1, 4)
    rivals = {"by_block": {}, "one_noise": {"arm_noise": 2}}
    found = ennui.fit(fit_of(data, params=params, columns={"arm_noise": "sd"}, candidate=rivals))
    assert (found.best_candidate == "by_block").all()
    winner = found.sel(candidate="by_block")
    followed = ennui.follow("bandit", data, fit=winner)
    assert followed.log_likelihood.sum() == pytest.approx(winner.log_likelihood.sum())
    with pytest.raises(ennui.BadInput, match="arm_noise came from a column"):
        ennui.simulate("bandit", participants=winner)
    assert ennui.simulate("bandit", participants=winner, arm_noise=1).sizes["seed"] == 4


def flat_scores(runs, data, log_likelihood):
    log_likelihood[:] = -1.0


@pytest.mark.parametrize(
    ("columns", "values", "more", "message"),
    [
        ({"lapse": "x"}, [0, 0, 2], {}, "row 2: lapse must be a number ≥ 0 and ≤ 1"),
        ({"lapse": "x"}, [0, np.nan, 0], {}, "row 1: x has no value"),
        ({"lapse": "x"}, 0, {"lapse": 0}, "cannot be given again"),
        ({"arm_age": "x"}, 0, {}, "not a continuous number"),
        ({"arm_drift_0": "x"}, [1, 2, 3], {}, "on the lattice, arm_drift cannot change"),
        ({"lapes": "x"}, 0, {}, "no column or parameter"),
    ],
)
def test_a_faulty_column_of_a_parameter_is_named(columns, values, more, message):
    data = pd.DataFrame({"choice": [0, 1, 0], "reward": 1.0, "x": values})
    with pytest.raises(ennui.BadInput, match=message):
        ennui.follow("bandit", data, columns, **more)


def test_a_kernel_that_would_not_notice_a_change_is_refused():
    likelihood = ennui.Likelihood(kernel=flat_scores)
    model = ennui.Model(parameters=[ennui.Parameter("x", 1.0)], likelihood=likelihood)
    with pytest.raises(ennui.BadInput, match="phase_of"):
        ennui.follow(model, {"choice": [0, 1], "y": [1, 2]}, {"x": "y"})
    with pytest.raises(ennui.BadInput, match="fitted but not simulated"):
        ennui.simulate(model)


# The task, and the check of behaviour

COINS = {"belief": "delta", "choice": "mean", "arm_mean": [0, 0]}
LEARNER = {"beta": BETA, "learning_rate": {"from": 0, "to": 1}}


def coin_fit(people=40, stickiness=0.0, **fields):
    betas = np.full((people, 200), 4.0)
    data = delta_learners(np.random.default_rng(0), betas, 0.3, stickiness, chances=[0.7, 0.4])
    return fit_of(data.assign(p_0=0.7, p_1=0.4), params=COINS, free=LEARNER, **fields)


def misses(found, measure, kind="predicted"):
    """How far the group is from the model in each stretch, in SDs of the band."""
    counts = found[f"counted_{measure}"]
    errors = (counts * (found[f"observed_{measure}"] - found[f"{kind}_{measure}"])).sum(
        "participant"
    )
    variances = ((counts * found[f"predicted_{measure}_sd"]) ** 2).sum("participant")
    return (errors / np.sqrt(variances)).values.ravel()


MEASURES = "repeats", "repeats_after_better", "repeats_after_worse", "reward"


@pytest.mark.parametrize(
    "columns", [{}, {"payoff": ["pays_0", "pays_1"]}, {"payoff_chance": ["p_0", "p_1"]}], ids=str
)
def test_the_true_model_passes_its_check(columns):
    found = ennui.fit(coin_fit(columns=columns))
    sds = np.concatenate([misses(found, measure) for measure in MEASURES])
    assert abs(sds).max() < 3.5 and 0.6 < sds.std() < 1.3
    assert found.free_simulation == bool(columns)
    for measure in ("repeats", "reward"):
        assert found[f"simulated_{measure}"].mean() == pytest.approx(
            found[f"observed_{measure}"].mean().item(), abs=0.02
        )


@pytest.mark.parametrize("columns", [{}, {"payoff": ["pays_0", "pays_1"]}], ids=str)
def test_a_reward_that_is_predicted_from_itself_is_drawn_as_a_difference(columns):
    found = ennui.fit(coin_fit(3, columns=columns))
    axes = ennui.plot(found).axes[-1]
    weights = found.counted_reward
    data, band = (
        found[name].weighted(weights).mean("participant").values[0]
        for name in ("observed_reward", "predicted_reward")
    )
    baseline = 0 if columns else data
    np.testing.assert_allclose(axes.lines[0].get_ydata(), data - baseline, atol=1e-12)
    np.testing.assert_allclose(axes.lines[1].get_ydata(), band - baseline, atol=1e-12)
    assert axes.get_ylabel() == ("reward" if columns else "reward, less that in the data")


def test_a_wrong_model_fails_its_check():
    assert misses(ennui.fit(coin_fit(stickiness=1.0)), "repeats").mean() > 2


def test_recovery_needs_the_task_and_then_uses_it():
    with pytest.raises(ennui.BadInput, match="payoff_chance"):
        ennui.recover(coin_fit(3))
    found = ennui.recover(coin_fit(20, columns={"payoff_chance": ["p_0", "p_1"]}))
    assert 0.4 < found.observed_reward.mean() < 0.7
    correlation = np.corrcoef(np.log(found.beta[0]), np.log(found.true_beta))[0, 1]
    assert correlation > 0.7
    assert f"r = {correlation:.2f}" in ennui.plot(found).axes[0].get_title("left")


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"payoff": ["pays_1", "pays_0"]}, "payoff is not the reward"),
        ({"payoff_chance": ["p_1", "p_0"]}, "in the order of the options"),
        ({"payoff_chance": ["p_0", "trial"]}, "from 0 to 1"),
        ({"payoff": ["pays_0"]}, "lists 1, and there are 2 options"),
        ({"payoff": "pays_0"}, "lists 1, and there are 2 options"),
        ({"payoff": ["pays_0", "pays_1"], "payoff_chance": ["p_0", "p_1"]}, "Keep one"),
    ],
)
def test_faulty_payoffs_are_named(columns, message):
    with pytest.raises(ennui.BadInput, match=message):
        ennui.fit(coin_fit(5, columns=columns))


@pytest.mark.parametrize(
    ("params", "advice"),
    [
        ({}, r'belief = "gaussian", arm_mean = \[50, 50\], arm_prior_sd = \d'),
        ({"belief": "delta"}, r"default of arm_mean\. .* arm_mean = \[50, 50\]\."),
        (
            {"belief": "gaussian", "arm_mean": [50, 50], "arm_prior_sd": 5},
            r"arm_noise = (8|7\.9|8\.1)",
        ),
    ],
)
def test_rewards_that_contradict_a_default_are_refused_with_values_to_try(params, advice):
    task = {"belief": "gaussian", "arm_mean": [50, 50], "arm_prior_sd": 5, "arm_drift": 0}
    data = table_of(ennui.simulate("bandit", 300, trials=30, beta=0.01, arm_noise=8, **task))
    with pytest.raises(ennui.BadInput, match=advice):
        ennui.fit(fit_of(data, params=params))


def test_defaults_are_no_fault_if_the_rewards_agree_with_them():
    data = table_of(ennui.simulate("bandit", 5, beta=1))
    assert not ennui.fit(fit_of(data, params={})).free_simulation
    assert not ennui.fit(fit_of(data, params={"arm_drift": [1, 0]})).free_simulation
    assert ennui.fit(fit_of(data, params={"arm_drift": [1, 0], "arm_mean": [0, 1]})).free_simulation


DRIFTING = {"arm_mean": [50, 50], "arm_prior_sd": 1, "arm_drift": 1, "arm_noise": 1}


@pytest.mark.parametrize(
    ("truth", "left_out", "more"),
    [
        ({}, "arm_drift", {}),  # by default, arm 1 stays put
        ({"arm_drift": 0, "arm_noise": 0.3}, "arm_drift", {}),  # and arm 0 does not
        ({}, "arm_mean", {"arm_mean_0": 50}),
        ({"arm_noise": 3}, "arm_noise", {"arm_noise_0": 3}),
        ({"arm_prior_sd": 10, "arm_drift": 2, "arm_noise": 8}, "arm_mean", {"belief": "delta"}),
    ],
)
def test_one_default_among_stated_values_is_tested_too(truth, left_out, more):
    task = {"belief": "gaussian", "choice": "mean"} | DRIFTING | truth
    data = table_of(ennui.simulate("bandit", 6, trials=200, beta=0.05, **task))
    assert ennui.fit(fit_of(data, params=task), workers=1).free_simulation
    del task[left_out]
    with pytest.raises(ennui.BadInput, match=f"contradict the default of {left_out}"):
        ennui.fit(fit_of(data, params=task | more))


@pytest.mark.parametrize("task", [{}, {"belief": "gaussian"}, {"belief": "delta"}], ids=str)
def test_data_from_the_default_arms_are_never_refused(task):
    for seed in range(40):
        sizes = {"seeds": 1 + seed % 4, "trials": 20 + 10 * seed, "root_seed": seed}
        data = table_of(ennui.simulate("bandit", beta=seed % 5, **sizes, **task))
        reading.read_fit(reading.fit_file(fit_of(data, params=task, options=[0, 1])))


def three_ways(runs, data, log_likelihood):
    first = runs["first"][:, None]
    log_likelihood[:] = np.log(np.where(data["choice"] == 0, first, (1 - first) / 2))


def test_an_own_model_of_many_options_is_checked_with_no_simulator():
    likelihood = ennui.Likelihood(kernel=three_ways, options=3)
    model = ennui.Model(parameters=[ennui.Parameter("first", 0.5)], likelihood=likelihood)
    data = {"choice": [0, 0, 0, 1, 2] * 10}
    found = ennui.fit({"model": model, "data": data, "free": {"first": {"from": 0.01, "to": 0.99}}})
    np.testing.assert_allclose(found.predicted_first_option, 0.6, atol=1e-4)
    np.testing.assert_allclose(found.predicted_first_option_sd, (0.24 / 5) ** 0.5, atol=1e-4)


def test_probability_axes_end_at_1_and_the_winner_has_the_tallest_bar():
    found = ennui.fit("two_rules")
    by_title = {axes.get_title("left"): axes for axes in ennui.plot(found).axes}
    assert by_title["Random-effects selection"].get_ylim() == (0, 1)
    assert by_title["Share of choices that repeat the last"].get_ylim()[1] <= 1
    heights = [bar.get_height() for bar in by_title["Evidence, summed over participants"].patches]
    assert max(heights) > 0 and np.argmax(heights) == found.log_evidence.sum("participant").argmax(
        "candidate"
    )


# A number in place of a choice


def rated(runs, data, log_likelihood, prediction):
    prediction[:] = runs["slope"][:, None] * data["hours"]
    log_likelihood[:] = -((data["rating"] - prediction) ** 2 / 0.01 + np.log(2 * np.pi * 0.01)) / 2


RATINGS = ennui.Model(
    name="ratings",
    parameters=[ennui.Parameter("slope", 1.0)],
    likelihood=ennui.Likelihood(
        kernel=rated,
        columns=[ennui.Column("hours")],
        response=ennui.Column("rating", "How tired"),
        values=[ennui.Output("prediction", "The expected rating")],
    ),
)


def test_sparse_ratings_are_fitted_as_a_regression_would():
    hours = np.arange(60) / 60
    rating = 2 * hours + 0.1 * np.random.default_rng(0).normal(size=60)
    is_given = np.arange(60) % 3 == 0
    data = {"hours": hours, "tired": np.where(is_given, rating, [np.nan, -99] * 30)}
    fit = {"model": RATINGS, "data": data, "columns": {"rating": "tired"}, "missed": [-99]}
    found = ennui.fit(fit | {"free": {"slope": {"from": 0, "to": 10}}}).squeeze()
    x, y = hours[is_given], rating[is_given]
    sd = 0.1 / np.sqrt(x @ x)
    assert found.trials == 20 and found.slope == pytest.approx(x @ y / (x @ x), rel=1e-5)
    assert found.slope_se == pytest.approx(sd, rel=0.1)
    exact = found.log_likelihood.item() + np.log(np.sqrt(2 * np.pi) * sd / 10)
    assert found.log_evidence == pytest.approx(exact, abs=0.1)
    assert abs(found.observed_rating - found.predicted_rating).max() < 0.3


def test_a_number_and_a_choice_are_not_compared():
    rivals = {"ratings": {"model": RATINGS}, "bandit": {"model": "bandit"}}
    with pytest.raises(ennui.BadInput, match="score choice and rating"):
        ennui.fit({"data": simulated(1), "candidate": rivals})


# Participants that several columns make up


@pytest.mark.parametrize("order", [["id", "half"], ["half", "id"]])
def test_a_participant_that_cuts_through_a_block_is_refused(order):
    data = simulated(3).rename(columns={"participant": "id"}).eval("half = trial // 50")
    with pytest.raises(ennui.BadInput, match=r"half changes within a block.*effects = "):
        ennui.fit(fit_of(data, columns={"participant": order}))
    with pytest.raises(ennui.BadInput, match="half changes within a block"):
        ennui.fit(fit_of(data.drop(columns="trial"), columns={"participant": ["id", "half"]}))


def in_two(name):
    halves = [
        simulated(6, beta=beta, root_seed=n).assign(**{name: n}) for n, beta in enumerate((1, 2))
    ]
    return pd.concat(halves).rename(columns={"participant": "id"})


def test_sessions_are_paired_by_person_and_people_count_once():
    data = in_two("session").query("id > 0 or session == 0")
    rivals = {"voi": {}, "mean": {"choice": "mean"}}
    fit = fit_of(data, columns={"participant": ["id", "session"]}, candidate=rivals)
    found = ennui.fit(fit, "fit.h5")
    assert "11 participants (6 people)" in fit_lines(found)[0]
    summed = found.log_evidence.groupby("participant_id").sum()
    np.testing.assert_allclose(found.frequency, ennui.compare(summed.values).frequency)
    np.testing.assert_allclose(found.frequency, ennui.compare("fit.h5").frequency)

    sides = [{"candidate": "voi", "participant_session": session} for session in (0, 1)]
    with pytest.warns(RuntimeWarning, match="left out"):
        tested = ennui.contrast(found, "beta", *sides)
    first, second = found.beta.sel(candidate="voi").values[1:].reshape(5, 2).T
    assert tested.attrs["design"] == "within"
    assert tested.p_value == pytest.approx(stats.ttest_rel(first, second).pvalue)
    with pytest.raises(ennui.BadInput, match="would count those as so many people"):
        ennui.fit(fit | {"hierarchical": True})


@pytest.mark.parametrize(
    ("columns", "people"),
    [
        ({"participant": ["site", "id"]}, 12),
        ({"participant": ["id", "site"]}, 12),
        ({"participant": ["id", "x"]}, 6),
        ({"participant": ["id", "x"], "person": ["id", "x"]}, 12),
        ({"participant": ["x", "id"], "person": "id"}, 6),
    ],
)
def test_ids_that_return_are_other_people_or_the_same(columns, people):
    data = in_two("x").eval("site = x")
    found = ennui.fit(fit_of(data, columns=columns), workers=1)
    assert len(set(found.get("person", found.participant).values)) == people


def test_the_same_ids_under_each_label_of_an_unknown_column_are_ambiguous():
    fit = fit_of(in_two("drug"), columns={"participant": ["drug", "id"]})
    with pytest.raises(ennui.BadInput, match=r'every id comes under every drug.*person = \["id"\]'):
        ennui.fit(fit)
    assert "person" not in ennui.fit(fit | {"data": fit["data"].query("id > 0 or drug == 0")})


def test_progress_names_the_stage():
    stages = {}
    fit = reading.read_fit(reading.fit_file(fit_of(simulated(3, 20), hierarchical=True, draws=100)))
    fits.run_fit(
        fit, procedure.Where(None, lambda done, total, stage: stages.update({stage: 1}), 1)
    )
    assert list(stages)[:3] == ["bandit, each person alone", "bandit, the group", "bandit, round 1"]
    assert list(stages)[-1] == "the check"
