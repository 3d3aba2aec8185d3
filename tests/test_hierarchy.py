"""The group's posterior, and effects of columns. Each design was fixed before its outcome."""

import json
from pathlib import Path

import ennui
import numpy as np
import pandas as pd
import pytest
from choices import BETA, GAMMA, TASK, delta_learners, fit_of, simulated, table_of, values_at
from helpers import assert_same, cli
from scipy import integrate, special, stats

DELTA = {"belief": "delta", "choice": "mean", "arm_mean": [0, 0]}
FREE = {"beta": BETA, "learning_rate": {"from": 0, "to": 1}}
EFFECTS = {"beta": ["trial"], "learning_rate": ["group"]}


def group_of(rng, people, trials, effects, spreads):
    """People from the hierarchy. Its terms are beta, learning_rate, beta:trial and the group's."""
    is_tired = np.arange(people) % 2
    time = stats.zscore(np.arange(trials))
    beta, rate, slope = (effects[:3] + spreads * rng.normal(size=(people, 3))).T
    rate = special.expit(rate + effects[3] * (is_tired - is_tired.mean()))
    places = special.expit(beta[:, None] + slope[:, None] * time)
    betas = values_at({"beta": BETA}, places.reshape(-1, 1)).reshape(people, trials)
    data = delta_learners(rng, betas, rate)
    return data.assign(group=np.array(["rested", "tired"])[is_tired].repeat(trials)), rate


def effects_fit(data, **fields):
    return fit_of(data, params=DELTA, free=FREE, effects=EFFECTS, draws=128) | fields


@pytest.fixture(scope="module")
def tiring():
    effects, spreads = np.array([0.4, 0, -0.3, 1.5]), np.array([0.3, 0.4, 0.1])
    data, _ = group_of(np.random.default_rng(0), 24, 150, effects, spreads)
    return data, ennui.fit(effects_fit(data), workers=1), effects


def test_effects_within_and_between_people_are_found(tiring):
    _, found, effects = tiring
    found = found.squeeze("candidate")
    assert found.term.values.tolist() == [
        "beta",
        "learning_rate",
        "beta:trial",
        "learning_rate:group=tired",
    ]
    assert (abs(found.effect - effects) < 3 * found.effect_se).all()
    assert found.effect_high[2] < 0 < found.effect_low[3]
    assert found.spread.isnull().values.tolist() == [False, False, False, True]
    assert not found.group_poorly_sampled and not found.poorly_sampled.any()


def test_effects_are_given_in_the_parameters_own_units(tiring):
    found = tiring[1].squeeze("candidate")
    beta, rate, time, group = found.effect_draws.values
    at_the_end = 0.05 * 400 ** special.expit(beta + time * stats.zscore(np.arange(150))[-1])
    assert found.effect_course.sel(term="beta:trial")[-1] == pytest.approx(np.median(at_the_end))
    change = special.expit(rate + group / 2) - special.expit(rate - group / 2)
    assert found.effect_change[3] == pytest.approx(np.median(change))
    assert found.beta_group_median == pytest.approx(
        0.05 * 400 ** special.expit(np.median(beta)), 1e-4
    )


def test_following_a_fit_moves_its_parameters_trial_by_trial(tiring):
    data, found, _ = tiring
    followed = ennui.follow("bandit", data, fit=found)
    totals = followed.groupby("participant").log_likelihood.sum()
    np.testing.assert_allclose(totals, found.log_likelihood[0])
    one = found.squeeze("candidate").sel(participant=3)
    logit = special.logit(np.log(one.beta.item() / 0.05) / np.log(400))
    betas = 0.05 * 400 ** special.expit(
        logit + one.person_effect.item() * stats.zscore(np.arange(150))
    )
    own = data[data.participant == 3].assign(b=betas)
    by_column = ennui.follow(
        "bandit", own, {"beta": "b"}, learning_rate=one.learning_rate.item(), **DELTA
    )
    np.testing.assert_allclose(by_column.log_likelihood, followed.log_likelihood[own.index])


def test_the_summary_and_the_figure_lead_with_the_effects(tiring):
    data, expected, _ = tiring
    assert_same(ennui.fit(effects_fit(data), "fit.h5", workers=2), expected)
    lines = cli("summary", "fit.h5").stdout.splitlines()
    assert "beta:trial" in lines[5] and " at rested, " in lines[6]
    cli("summary", "fit.h5", "--runs", "--csv", "runs.csv")
    np.testing.assert_allclose(pd.read_csv("runs.csv").beta_low, expected.beta_low[0])
    first, second, *_ = ennui.plot(expected).axes
    assert first.get_title("left").startswith("Effects")
    assert (second.get_xlabel(), second.get_ylabel()) == ("trial", "beta")


def test_the_table_of_a_hierarchy_has_its_effects_and_no_error_of_shrunk_estimates(tiring):
    found = tiring[1]
    for given in (found, found.squeeze("candidate")):
        [row] = ennui.summary(given).to_dict("records")
        assert row["beta:trial.effect_low"] == found.effect_low.sel(term="beta:trial")
        assert row["group_log_evidence"] == found.group_log_evidence
        assert "beta_sem" not in row and {"beta_mean", "log_evidence_sem"} <= set(row)


def test_shrunk_estimates_are_not_tested(tiring):
    sides = {"participant": list(range(12))}, {"participant": list(range(12, 24))}
    for outcome in ("beta", "learning_rate_low"):
        with pytest.raises(ennui.BadInput, match=r"shrunk .* \[effects\]"):
            ennui.contrast(tiring[1], outcome, *sides)
    assert ennui.contrast(tiring[1], "log_evidence", *sides).runs == 12


def test_each_persons_evidence_is_that_of_a_flat_fit(tiring):
    data, found, _ = tiring
    flat = ennui.fit(fit_of(data, params=DELTA, free=FREE, draws=128), workers=1)
    np.testing.assert_array_equal(found.log_evidence, flat.log_evidence)


def normal_scores(runs, data, log_likelihood):
    logits = special.logit(runs["place"][:, None].clip(1e-300, 1 - 1e-16))
    log_likelihood[:] = -((data["score"] - logits) ** 2 + np.log(2 * np.pi)) / 2


@pytest.mark.parametrize(("people", "spread"), [(5, 1.0), (40, 1.0), (40, 0.0)])
def test_the_group_agrees_with_a_case_that_can_be_integrated(people, spread):
    """Scores are normal about a person's logit, so the people integrate out in closed form."""
    likelihood = ennui.Likelihood(kernel=normal_scores, response=ennui.Column("score"))
    model = ennui.Model(parameters=[ennui.Parameter("place", 0.5)], likelihood=likelihood)
    rng = np.random.default_rng(people)
    scores = 0.7 + spread * rng.normal(size=(people, 1)) + rng.normal(size=(people, 10))
    data = {"participant": np.arange(people).repeat(10), "score": scores.ravel()}
    fit = {"model": model, "data": data, "free": {"place": {"from": 0, "to": 1}}}
    found = ennui.fit(fit | {"hierarchical": True, "holdout": 0.2}).squeeze()

    means, sds = np.linspace(-4, 5, 901)[:, None], np.linspace(0, 6, 601)

    def log_evidence(own):
        """Of one person, at each mean and SD of the group."""
        count = len(own)
        of_mean = stats.norm.logpdf(own.mean(), means, np.sqrt(sds**2 + 1 / count))
        about_mean = stats.norm.logpdf(own, own.mean()).sum() + np.log(2 * np.pi / count) / 2
        return of_mean + about_mean

    def total(values):
        return integrate.trapezoid(integrate.trapezoid(values, sds), means[:, 0])

    joint = sum(log_evidence(own[:8]) for own in scores)
    joint += stats.logistic.logpdf(means) + stats.halfnorm.logpdf(sds, scale=1.5)
    density = np.exp(joint - joint.max())
    exact = joint.max() + np.log(total(density))
    density /= total(density)
    print(found.group_log_evidence.item() - exact, found.group_log_evidence_se.item())
    assert abs(found.group_log_evidence - exact) < 3 * found.group_log_evidence_se < 0.6
    for name, values in {"effect": means, "spread": sds}.items():
        mean = total(density * values)
        sd = np.sqrt(total(density * (values - mean) ** 2))
        assert found[name] == pytest.approx(mean, abs=0.15 * sd)
        assert found[f"{name}_se"] == pytest.approx(sd, rel=0.12)
    later = [total(density * np.exp(log_evidence(own) - log_evidence(own[:8]))) for own in scores]
    np.testing.assert_allclose(found.heldout_log_likelihood, np.log(later), atol=0.12)


@pytest.mark.parametrize("people", [30, pytest.param(100, marks=pytest.mark.slow)])
def test_a_hierarchical_fit_errs_less_on_few_trials(people):
    population = {"beta": {"median": 1, "sd": 0.3}, "gamma": {"mean": 0.6, "sd": 0.1}}
    truth = ennui.simulate("bandit", people, population=population, trials=50, **TASK)
    fit = fit_of(table_of(truth), free={"beta": BETA, "gamma": GAMMA}, draws=128)
    alone, together = (ennui.fit(fit | {"hierarchical": each}).squeeze() for each in (False, True))
    for name in population:
        errors = [
            np.sqrt(np.mean((each[name].values - truth[name].values) ** 2))
            for each in (alone, together)
        ]
        print(name, errors)
        assert errors[1] < errors[0]
    assert together.beta_group_median == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("sets", [1, pytest.param(6, marks=pytest.mark.slow)])
def test_a_needless_parameter_or_effect_loses(sets):
    candidates = {
        "true": {},
        "sticky": {"stickiness": {"from": -3, "to": 3}},
        "moving": {"effects": {"beta": ["trial"]}},
        "fixed": {"beta": 1, "learning_rate": 0.5},
    }
    for seed in range(sets):
        truth = np.array([0.3, 0, 0, 0]), np.array([0.5, 0.5, 0])
        data, _ = group_of(np.random.default_rng(seed), 16, 100, *truth)
        found = ennui.fit(effects_fit(data, effects={}, hierarchical=True, candidate=candidates))
        print(found.group_log_evidence.values)
        assert found.group_log_evidence.idxmax() == "true"
        assert found.group_log_evidence[-1] == pytest.approx(found.log_likelihood[-1].sum())


def test_candidates_that_differ_in_effects_are_compared_only_as_hierarchies(tiring):
    """Their participants' own evidence is the same, so the first would be best for everyone."""
    candidates = {"steady": {}, "moving": {"effects": {"beta": ["trial"]}}}
    fit = effects_fit(tiring[0], effects={}, candidate=candidates)
    fit["params"] = DELTA | {"arm_prior_sd": 3, "arm_drift": 1, "arm_noise": 1}
    found = ennui.fit(fit, "fit.h5", workers=1)
    assert found.group_log_evidence.idxmax() == "moving"
    assert not {"best_candidate", "frequency"} & set(found)
    assert "best for" not in cli("summary", "fit.h5").stdout
    titles = [axes.get_title(loc) for axes in ennui.plot(found).axes for loc in ("left", "center")]
    assert "Evidence of the whole hierarchy" in titles and "Random-effects selection" not in titles
    with pytest.raises(ennui.BadInput, match="Compare them by group_log_evidence"):
        ennui.compare(found)
    with pytest.raises(ennui.BadInput, match="Give them all the same effects"):
        ennui.recover(fit)


@pytest.mark.slow
def test_no_effect_is_found_where_there_is_none():
    truth = np.array([0.3, 0, 0, 0]), np.array([0.5, 0.5, 0])
    is_found = []
    for seed in range(60):
        data, _ = group_of(np.random.default_rng(seed), 16, 100, *truth)
        found = ennui.fit(effects_fit(data), workers=1).squeeze()
        is_found.append(((found.effect_low > 0) | (found.effect_high < 0))[2:])
    print(np.mean(is_found, axis=0))
    assert (np.mean(is_found, axis=0) <= 0.1).all()


@pytest.mark.slow
def test_the_hierarchy_is_calibrated_when_the_truth_comes_from_its_prior():
    """Simulation-based calibration (Talts et al., 2018), of the group and of its people."""
    group_ranks, own_ranks = [], []
    for seed in range(250):
        rng = np.random.default_rng(seed)
        effects = np.append(rng.logistic(size=2), rng.normal(size=2))
        spreads = 1.5 * abs(rng.normal(size=3))
        data, rates = group_of(rng, 6, 60, effects, spreads)
        found = ennui.fit(effects_fit(data, options=[0, 1], root_seed=seed), workers=1).squeeze()
        draws = np.vstack([found.effect_draws, found.spread_draws[:3]])
        group_ranks.append((draws < np.append(effects, spreads)[:, None]).mean(axis=1))
        own_ranks.append((found.learning_rate_draws.values < rates[:, None]).mean(axis=1))
    for ranks in (np.array(group_ranks), np.array(own_ranks)):
        p_values = stats.kstest(ranks, "uniform").pvalue
        coverage = (abs(ranks - 0.5) <= 0.475).mean()
        print(coverage, p_values.round(3))
        assert 0.93 <= coverage <= 0.97
        assert p_values.min() > 0.001


@pytest.mark.parametrize(
    ("change", "effects", "message"),
    [
        ({}, {"beta": ["trail"]}, 'no column "trail". Did you mean "trial"'),
        ({"x": 1}, {"beta": ["x"]}, "x is the same in every row"),
        ({"x": "a"}, {"beta": ["x"]}, "x is the same in every row"),
        ({"x": [1.0] * 29 + [np.nan]}, {"beta": ["x"]}, "row 29: x has no value"),
        ({"x": ["a", "b"] * 14 + ["a", None]}, {"beta": ["x"]}, "row 29: x has no value"),
        ({"x": ["1", "2"] * 14 + ["1", "2x"]}, {"beta": ["x"]}, 'x is "2x", and in other rows a'),
        ({"x": [f"a{n}" for n in range(30)]}, {"beta": ["x"]}, "x has 30 levels"),
        ({}, {"gamma": ["trial"]}, '"gamma" is not a free parameter'),
        ({}, {"beta": ["trial", "Trial"]}, "lists a column twice"),
        ({}, {"beta": ["reward"]}, "the trial's own reward"),
        ({}, {"beta": ["Choice"]}, "the trial's own choice"),
        ({}, {"beta": [1]}, "must list columns"),
        ({"session": [0, 1] * 15}, {"beta": ["session"]}, 'add block = "session"'),
    ],
)
def test_faulty_effects_are_refused_before_any_fitting(change, effects, message):
    with pytest.raises(ennui.BadInput, match=message):
        ennui.fit(fit_of(simulated(3, 10).assign(**change), effects=effects), "fit.h5")
    assert not list(Path().iterdir())


def test_a_level_that_the_fit_never_met_is_not_followed():
    data = simulated(3, 20).assign(cue=["a", "b"] * 30)
    found = ennui.fit(fit_of(data, effects={"beta": ["cue"]}, draws=100), workers=1)
    with pytest.raises(ennui.BadInput, match='cue is "B" here'):
        ennui.follow("bandit", data.replace({"cue": {"b": "B"}}), fit=found)


def test_text_has_a_centred_term_for_each_level_but_the_first():
    data = simulated(3, 12).assign(drug=["b", "c", "a", "a"] * 9)
    found = ennui.fit(fit_of(data, effects={"beta": "drug"}, draws=100), workers=1)
    terms = json.loads(found.attrs["study"])["fit"]["candidates"]["bandit"]["terms"]
    assert [(t["name"], t["centre"], t["scale"], t["is_within"]) for t in terms[1:]] == [
        ("beta:drug=b", 0.25, 1, True),
        ("beta:drug=c", 0.25, 1, True),
    ]
    np.testing.assert_allclose(*found.effect_course[0, 1:, 0])  # both begin at the level a
    levels = ennui.plot(found).axes[1]
    assert [label.get_text() for label in levels.get_xticklabels()] == ["a", "b", "c"]
    np.testing.assert_allclose(levels.lines[0].get_ydata()[1:], found.effect_course[0, 1:, -1])
