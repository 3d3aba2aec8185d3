"""The group's posterior, and effects of columns. Each design was fixed before its outcome."""

import ennui
import numpy as np
import pandas as pd
import pytest
from choices import BETA, GAMMA, TASK, delta_learners, fit_of, table_of
from helpers import assert_same, cli
from scipy import integrate, special, stats

DELTA = {"belief": "delta", "choice": "mean", "arm_mean": [0, 0]}
FREE = {"beta": BETA, "learning_rate": {"from": 0, "to": 1}}
EFFECTS = {"beta": ["trial"], "learning_rate": ["group"]}


def group_of(rng, people, trials, effects, spreads, log_ratio=0.0):
    """People from the hierarchy. Its terms are beta, learning_rate, beta:trial and the group's."""
    is_tired = np.arange(people) % 2
    group = is_tired - is_tired.mean()
    time = stats.zscore(np.arange(trials))
    sds = spreads * np.exp(np.outer(group, [0, log_ratio, 0]))
    beta, rate, slope = (effects[:3] + sds * rng.normal(size=(people, 3))).T
    rate = special.expit(rate + effects[3] * group)
    data = delta_learners(rng, np.exp(beta[:, None] + slope[:, None] * time), rate)
    return data.assign(group=np.array(["rested", "tired"])[is_tired].repeat(trials)), rate


def effects_fit(data, **fields):
    return fit_of(data, params=DELTA, free=FREE, effects=EFFECTS, draws=128) | fields


@pytest.fixture(scope="module")
def tiring():
    effects, spreads = np.array([0.6, 0, -0.45, 1.5]), np.array([0.45, 0.4, 0.15])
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
    at_the_end = np.exp(beta + time * stats.zscore(np.arange(150))[-1])
    assert found.effect_course.sel(term="beta:trial")[-1] == pytest.approx(np.median(at_the_end))
    change = special.expit(rate + group / 2) - special.expit(rate - group / 2)
    assert found.effect_change[3] == pytest.approx(np.median(change))
    assert found.beta_group_median == pytest.approx(np.exp(np.median(beta)), 1e-4)


def test_following_a_fit_moves_its_parameters_trial_by_trial(tiring):
    data, found, _ = tiring
    followed = ennui.follow("bandit", data, fit=found)
    totals = followed.groupby("participant").log_likelihood.sum()
    np.testing.assert_allclose(totals, found.log_likelihood[0])
    one = found.squeeze("candidate").sel(participant=3)
    betas = one.beta.item() * np.exp(one.person_effect.item() * stats.zscore(np.arange(150)))
    own = data[data.participant == 3].assign(b=betas)
    by_column = ennui.follow(
        "bandit", own, {"beta": "b"}, learning_rate=one.learning_rate.item(), **DELTA
    )
    np.testing.assert_allclose(by_column.log_likelihood, followed.log_likelihood[own.index])


def test_the_summary_and_the_figure_lead_with_the_effects(tiring):
    data, expected, _ = tiring
    assert_same(ennui.fit(effects_fit(data), "fit.h5", workers=2), expected)
    lines = cli("summary", "fit.h5").stdout.splitlines()
    assert "own units" in lines[2] and lines[3].startswith("  beta:trial: ")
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
        with pytest.raises(ennui.BadInput, match=r"shrunk .* in effects"):
            ennui.contrast(tiring[1], outcome, *sides)
    assert ennui.contrast(tiring[1], "log_evidence", *sides).runs == 12


def test_each_persons_evidence_alone_is_that_of_a_flat_fit(tiring):
    data, found, _ = tiring
    flat = ennui.fit(fit_of(data, params=DELTA, free=FREE, draws=128), workers=1)
    np.testing.assert_array_equal(found.log_evidence_alone, flat.log_evidence)


PLACE = ennui.Parameter("place", 0.5, ge=0, le=1)


def normal_scores(runs, data, log_likelihood):
    logits = special.logit(runs["place"][:, None].clip(1e-300, 1 - 1e-16))
    log_likelihood[:] = -((data["score"] - logits) ** 2 + np.log(2 * np.pi)) / 2


@pytest.mark.parametrize(("people", "spread"), [(5, 1.0), (40, 1.0), (40, 0.0)])
def test_the_group_agrees_with_a_case_that_can_be_integrated(people, spread):
    """Scores are normal about a person's logit, so the people integrate out in closed form."""
    likelihood = ennui.Likelihood(kernel=normal_scores, response=ennui.Column("score"))
    model = ennui.Model(parameters=[PLACE], likelihood=likelihood)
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
    given_others = [-np.log(total(density / np.exp(log_evidence(own[:8])))) for own in scores]
    errors = found.log_evidence - given_others
    assert (abs(errors) < 4 * found.log_evidence_se).all() and errors.std() < 0.08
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
        truth = np.array([0.45, 0, 0, 0]), np.array([0.75, 0.5, 0])
        data, _ = group_of(np.random.default_rng(seed), 16, 100, *truth)
        found = ennui.fit(effects_fit(data, effects={}, hierarchical=True, candidate=candidates))
        print(found.group_log_evidence.values)
        assert found.group_log_evidence.idxmax() == "true"
        assert found.group_log_evidence[-1] == pytest.approx(found.log_likelihood[-1].sum())


def test_candidates_that_differ_in_effects_are_compared_person_by_person_too(tiring):
    candidates = {"steady": {}, "moving": {"effects": {"beta": ["trial"]}}}
    fit = effects_fit(tiring[0], effects={}, candidate=candidates)
    fit["params"] = DELTA | {"arm_prior_sd": 3, "arm_drift": 1, "arm_noise": 1}
    found = ennui.fit(fit, "fit.h5", workers=1)
    assert found.group_log_evidence.idxmax() == "moving"
    assert found.protected_exceedance.sel(candidate="moving") > 0.9
    np.testing.assert_array_equal(ennui.compare(found.log_evidence).frequency, found.frequency)
    lines = cli("summary", "fit.h5").stdout.splitlines()
    assert lines[2].split()[:2] == ["candidate", "group_log_evidence"]
    assert lines[7].startswith("  beta:trial gains by its mean")
    titles = [axes.get_title("left") for axes in ennui.plot(found).axes]
    assert titles.index("Evidence of the whole hierarchy") < titles.index(
        "Random-effects selection"
    )
    with pytest.raises(ennui.BadInput, match="Give them all the same effects"):
        ennui.recover(fit)


@pytest.mark.slow
def test_no_effect_is_found_where_there_is_none():
    truth = np.array([0.45, 0, 0, 0]), np.array([0.75, 0.5, 0])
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
        log_beta = rng.uniform(np.log(BETA["from"]), np.log(BETA["to"]))
        effects = np.array([log_beta, rng.logistic(), *rng.normal(size=2)])
        spreads = 1.5 * abs(rng.normal(size=3))
        log_ratio = rng.normal()
        data, rates = group_of(rng, 6, 60, effects, spreads, log_ratio)
        found = ennui.fit(effects_fit(data, options=[0, 1], root_seed=seed), workers=1).squeeze()
        draws = [found.effect_draws, found.spread_draws[:3], found.spread_ratio_draws[3]]
        truth = np.array([*effects, *spreads, np.exp(log_ratio)])
        group_ranks.append((np.vstack(draws) < truth[:, None]).mean(axis=1))
        own_ranks.append((found.learning_rate_draws.values < rates[:, None]).mean(axis=1))
    for ranks in (np.array(group_ranks), np.array(own_ranks)):
        p_values = stats.kstest(ranks, "uniform").pvalue
        coverage = (abs(ranks - 0.5) <= 0.475).mean()
        print(coverage, p_values.round(3))
        assert 0.93 <= coverage <= 0.97
        assert p_values.min() > 0.001
