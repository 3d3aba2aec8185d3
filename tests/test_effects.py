"""Links, courses, splits, spreads and priors, as a fit shows them."""

import designs
import ennui
import numpy as np
import pytest
from choices import fit_of, simulated
from ennui.fitting.effects.links import Link
from helpers import assert_same, cli
from scipy import stats


def fitted(design, seed=0, **fields):
    fit = design(np.random.default_rng(seed)) | {"draws": 128} | fields
    return fit["data"], ennui.fit(fit, workers=1)


@pytest.mark.parametrize(
    ("link", "value", "linked"),
    [
        (Link(), -3, -3),
        (Link(lower=1), 1 + np.e, 1),
        (Link(upper=1), 1 - np.e, -1),
        (Link(-1, 3), 2, np.log(3)),
        (Link(0.1, 1000, is_of_logarithm=True), 100, np.log(3)),
    ],
)
def test_a_link_follows_from_the_bounds_and_never_reaches_them(link, value, linked):
    assert link(np.array([value], float)) == pytest.approx(linked)
    assert link.inverse(np.array([linked], float)) == pytest.approx(value)
    low, high = link.inverse(np.array([-1e4, 1e4]))
    assert low < high and np.isfinite(link(np.array([low, high]))).all()
    assert link.is_of_logarithm or (low != link.lower and high != link.upper)


def test_a_curve_moves_all_of_its_terms():
    _, found = fitted(designs.curve)
    found = found.squeeze("candidate")
    intercept, linear, square = found.effect_draws.values[:, :, None]
    trials, steps = np.arange(300), np.linspace(0, 299, 21)
    squares = (trials - 149.5) ** 2
    of_square = ((steps - 149.5) ** 2 - squares.mean()) / squares.std()
    betas = np.exp(intercept + linear * (steps - 149.5) / trials.std() + square * of_square)
    course = found.sel(term="beta:trial")
    np.testing.assert_allclose(course.effect_course, np.median(betas, axis=0))
    np.testing.assert_allclose(course.effect_course[[0, 10, 20]], [2, 6, 2], rtol=0.25)
    assert course.effect_change_low < 0 < course.effect_change_high
    np.testing.assert_array_equal(found.effect_course[1], found.effect_course[2])


def test_a_course_is_given_and_drawn_for_each_level_that_it_interacts_with():
    _, found = fitted(designs.link)
    one = found.squeeze("candidate")
    labels = ["beta:trial | group=control", "beta:trial | group=patient"]
    assert one.simple_effect.values.tolist() == labels
    np.testing.assert_allclose(one.simple_course[:, [0, -1]], [[15, 5], [4.5, 1.5]], rtol=0.25)
    assert ennui.summary(found)[f"{labels[1]}.simple_change"].item() == one.simple_change[1]
    axes = ennui.plot(found).axes[1]
    legend = [text.get_text() for text in axes.get_legend().get_texts()]
    assert legend == ["group=control", "group=patient"]
    np.testing.assert_array_equal([line.get_ydata() for line in axes.lines], one.simple_course)


def test_each_level_of_a_factor_is_reached_from_the_first():
    data = simulated(3, 12).assign(drug=["b", "c", "a", "a"] * 9)
    found = ennui.fit(fit_of(data, effects="drug", draws=100), workers=1)
    np.testing.assert_allclose(*found.effect_course[0, 1:, 0])
    levels = ennui.plot(found).axes[1]
    assert [label.get_text() for label in levels.get_xticklabels()] == ["a", "b", "c"]
    np.testing.assert_allclose(levels.lines[0].get_ydata()[1:], found.effect_course[0, 1:, -1])
    with pytest.raises(ennui.BadInput, match='drug is "B", which is not among the fit'):
        ennui.follow("bandit", data.replace({"drug": {"b": "B"}}), fit=found)


def test_a_trait_shows_between_people_and_part_of_the_data_is_followed_alike():
    data, found = fitted(designs.trait)
    between = found.squeeze("candidate").sel(term="beta:mean(sleepy)")
    assert abs(between.effect + 0.5 * data.sleepy.std()) < 3 * between.effect_se < 0.3
    whole = ennui.follow("bandit", data, fit=found)
    totals = whole.groupby("participant").log_likelihood.sum()
    np.testing.assert_allclose(totals, found.log_likelihood[0])
    early = data[(data.trial < 30) & (data.participant > 20)]
    part = ennui.follow("bandit", early, fit=found)
    np.testing.assert_allclose(part.log_likelihood, whole.log_likelihood[early.index])


def test_groups_have_their_own_spreads():
    rng = np.random.default_rng(0)
    is_patient = np.arange(40) % 2
    means = np.where(is_patient, 2, 0.5) * stats.zscore(rng.normal(size=(20, 2))).ravel()
    scores = means[:, None] + rng.normal(size=(40, 50))
    data = {"participant": np.arange(40).repeat(50), "score": scores.ravel()}
    fit = {"model": score_model(), "data": data | {"patient": is_patient.repeat(50)}}
    found = ennui.fit(fit | {"free": {"mean": {"from": -2, "to": 2}}, "effects": "patient"})
    found = found.squeeze("candidate")
    assert found.spread_ratio[1] == pytest.approx(4, rel=0.15)
    assert found.spread[0] == pytest.approx(1, rel=0.15)
    assert found["mean"].max() > 2  # the range bounds no person


def scores(runs, data, log_likelihood):
    mean = runs["mean"][:, None]
    log_likelihood[:] = np.where(mean < 10, -((data["score"] - mean) ** 2) / 2, np.nan)


def score_model():
    """Its kernel gives NaN far outside the range, as one that overflows would."""
    likelihood = ennui.Likelihood(kernel=scores, response=ennui.Column("score"))
    return ennui.Model(parameters=[ennui.Parameter("mean", 0.0, le=np.inf)], likelihood=likelihood)


def test_a_prior_sets_the_sd_of_an_effect_that_the_data_leave_open():
    """The mean rule does not read the bonus, so its posterior is its prior."""
    data = simulated(6, 10).assign(group=["a"] * 30 + ["b"] * 30)
    fit = fit_of(data, free={"bonus": {"from": -4, "to": 4}}, effects="trial + group")
    fit["params"] = fit["params"] | {"choice": "mean"}
    found = ennui.fit(fit | {"priors": {"bonus:trial": 0.3}}, workers=1).squeeze()
    np.testing.assert_allclose(found.effect_se, [8 / 12**0.5, 0.3, 2], rtol=0.12)
    np.testing.assert_allclose(found.spread[:2], 1.5 * 2 * np.sqrt(2 / np.pi), rtol=0.12)
    assert not found.bonus_group_flag


def test_a_median_at_the_end_of_its_range_is_flagged_at_the_top(caplog):
    fit = designs.bound(np.random.default_rng(0)) | {"draws": 128}
    found = ennui.fit(fit, "fit.h5", workers=1)
    assert found.beta_group_flag == 1 and found.beta.median() > 20
    assert "median of beta is on a bound" in caplog.text
    assert "median of beta is on a bound" in cli("summary", "fit.h5").stdout.splitlines()[2]
    assert_same("fit.h5", found)
    wider = ennui.fit(fit | {"free": {"beta": {"from": 0.05, "to": 500, "scale": "log"}}})
    assert wider.beta_group_flag == 0
    assert wider.beta_group_median == pytest.approx(50, rel=0.3)
