"""One person's posterior and evidence, against sums over a grid."""

from pathlib import Path

import ennui
import numpy as np
import pandas as pd
import pytest
from choices import BETA, GAMMA, TASK, fit_of, from_the_prior, paths_of, simulated, values_at
from ennui.fitting.inference import mixture, person, sampling
from helpers import DATA
from scipy import special, stats

SD = TASK | {"choice": "sd"}


def on_a_grid(model, data, free, size, **params):
    """The log evidence, and each parameter's posterior mean and SD, by the midpoint rule."""
    middles = (np.arange(size) + 0.5) / size
    places = np.stack(np.meshgrid(*[middles] * len(free)), axis=-1).reshape(-1, len(free))
    values = values_at(free, places)
    heights = ennui.likelihood(model, data, list(free), **params)(values)
    weights = special.softmax(heights)
    mean = weights @ values
    sd = np.sqrt(weights @ (values - mean) ** 2)
    return special.logsumexp(heights) - np.log(len(heights)), heights.max(), mean, sd


SURFACES = {
    "a peak": ({"gamma": 0.5}, TASK, {"beta": BETA, "gamma": GAMMA}),
    "a bound": ({"gamma": 0}, TASK, {"beta": {"from": 1.2, "to": 9}, "gamma": GAMMA}),
    "a ridge": (
        {"choice": "sd", "beta": 0.05, "bonus": 15},
        SD,
        {"beta": {"from": 0.001, "to": 2, "scale": "log"}, "bonus": {"from": -50, "to": 200}},
    ),
    "greedy": ({"choice": "sd", "beta": 200}, SD, {"beta": BETA, "lapse": {"from": 0, "to": 1}}),
}


@pytest.mark.parametrize("people", [3, pytest.param(30, marks=pytest.mark.slow)])
@pytest.mark.parametrize("surface", SURFACES)
def test_the_evidence_and_the_posterior_agree_with_a_grid(surface, people):
    truth, params, free = SURFACES[surface]
    data = simulated(people, **truth)
    found = ennui.fit(fit_of(data, params=params, free=free), workers=1).squeeze("candidate")
    size = 1000 if surface == "greedy" else 200
    errors = []
    for label, own in data.groupby("participant"):
        one = found.sel(participant=label)
        evidence, top, _, sd = on_a_grid("bandit", own, free, size, options=[0, 1, 2], **params)
        errors.append(one.log_evidence.item() - evidence)
        assert top - 1e-3 <= one.log_likelihood <= top + 1
        np.testing.assert_allclose([one[f"{name}_se"] for name in free], sd, rtol=0.25)
    print(surface, np.sqrt(np.mean(np.square(errors))))
    assert np.sqrt(np.mean(np.square(errors))) < 0.1
    assert (np.abs(errors) < 4 * found.log_evidence_se + 0.01).all()
    assert not found.poorly_sampled.any()


@pytest.mark.slow
def test_the_evidence_of_paths_agrees_with_a_grid():
    params = {"maze": "easy", "bumps": False}
    free = {"alpha": {"from": 0, "to": 1}, "tau": {"from": 0.001, "to": 10, "scale": "log"}}
    result = ennui.simulate("replay", 8, record="events", episodes=20, alpha=0.5, **params)
    data = paths_of(result).rename(columns={"state": "cell"})
    found = ennui.fit({"model": "replay", "data": data, "params": params, "free": free})
    exact = [
        on_a_grid("replay", own, free, 400, **params)[0] for _, own in data.groupby("participant")
    ]
    error = np.sqrt(np.mean((found.log_evidence.values - exact) ** 2))
    print(error)
    assert error < 0.3


def test_a_very_wide_range_changes_only_the_evidence():
    data = simulated(2, 200)
    narrow, wide = (
        ennui.fit(fit_of(data, free={"beta": {"from": 0, "to": to}})) for to in (20, 1e5)
    )
    np.testing.assert_allclose(wide.beta, narrow.beta, rtol=1e-3)
    np.testing.assert_allclose(wide.beta_se, narrow.beta_se, rtol=0.15)
    np.testing.assert_allclose(narrow.log_evidence - wide.log_evidence, np.log(1e5 / 20), atol=0.15)
    assert not wide.beta_flag.any()


def step(runs, data, log_likelihood):
    accepts = data["offer"] > runs["cut"][:, None]
    log_likelihood[:] = np.log(np.where(accepts == (data["choice"] == 1), 0.95, 0.05))


@pytest.mark.parametrize("end", [20, 1000, 1e5])
@pytest.mark.parametrize("smooth", [True, False])
def test_a_step_is_found_in_a_wide_range(smooth, end):
    likelihood = ennui.Likelihood(kernel=step, columns=[ennui.Column("offer")], smooth=smooth)
    model = ennui.Model(parameters=[ennui.Parameter("cut", 1.0)], likelihood=likelihood)
    cuts, offer = np.array([3, 9, 15]), np.tile(np.arange(60) % 20 + 0.5, 3)
    data = {"participant": cuts.repeat(60), "offer": offer, "choice": 1 * (offer > cuts.repeat(60))}
    free = {"cut": {"from": -end, "to": end}}
    found = ennui.fit({"model": model, "data": data, "free": free}).squeeze()
    np.testing.assert_allclose([found.cut_low, found.cut_high], [cuts - 0.5, cuts + 0.5], atol=0.15)
    np.testing.assert_allclose(found.log_evidence, 60 * np.log(0.95) - np.log(2 * end), atol=0.3)


def test_a_person_is_flagged_if_sampling_gives_up(monkeypatch):
    monkeypatch.setattr(person, "_EVALUATIONS_PER_DRAW", 0)
    found = ennui.fit(fit_of(simulated(1, 2000), free={"beta": BETA, "gamma": GAMMA}), workers=1)
    assert found.poorly_sampled == 1 and found.effective_draws < 100


@pytest.mark.parametrize("dimensions", [1, 2, 9])
def test_a_proposals_density_is_that_of_scipys_t_distributions(dimensions):
    rng = np.random.default_rng(0)
    centres, roots = rng.normal(size=(2, dimensions)), rng.normal(size=(2, dimensions, dimensions))
    scales = roots @ roots.transpose(0, 2, 1)
    points = rng.normal(size=(37, dimensions))
    expected = 0.05 * stats.multivariate_normal(np.zeros(dimensions)).pdf(points)
    for share, centre, scale in zip([0.25, 0.75], centres, scales, strict=True):
        component = stats.multivariate_t(centre, scale, max(3, dimensions // 2))
        expected += 0.95 * share * component.pdf(points)
    found = mixture.Mixture(np.array([1.0, 3.0]), centres, scales).density(points)
    np.testing.assert_allclose(found, expected, rtol=1e-9)


def test_logits_and_points_convert_both_ways_far_into_the_tails():
    points = np.array([-30, -8, -1, 0, 0.3, 8, 30])
    np.testing.assert_allclose(
        sampling.to_logits(points[2:5]), special.logit(stats.norm.cdf(points[2:5]))
    )
    np.testing.assert_allclose(sampling.from_logits(sampling.to_logits(points)), points)


@pytest.mark.slow
def test_the_posterior_is_calibrated_when_the_truth_comes_from_the_prior():
    """Simulation-based calibration (Talts et al., 2018). A beta up to 20 is nearly greedy here."""
    free = {"beta": BETA, "bonus": {"from": -2, "to": 2}, "lapse": {"from": 0, "to": 0.3}}
    truth, data = from_the_prior(free, 1500, trials=100, **SD)
    found = ennui.fit(fit_of(data, params=SD, free=free)).squeeze()
    for name in free:
        is_covered = (found[f"{name}_low"] <= truth[name]) & (truth[name] <= found[f"{name}_high"])
        ranks = (found[f"{name}_draws"].values < truth[name][:, None]).mean(axis=1)
        print(name, is_covered.mean().item(), stats.kstest(ranks, "uniform").pvalue)
        assert 0.93 <= is_covered.mean() <= 0.97
        assert stats.kstest(ranks, "uniform").pvalue > 0.001


def test_held_out_trials_are_scored_over_the_posterior_and_not_fitted():
    data = simulated(1)
    found = ennui.fit(fit_of(data, holdout=0.25)).squeeze()
    whole, early = (
        on_a_grid("bandit", d, {"beta": BETA}, 2000, **TASK)[0] for d in (data, data[:75])
    )
    assert (found.trials, found.heldout_trials) == (75, 25)
    assert found.heldout_log_likelihood == pytest.approx(whole - early, abs=0.1)
    assert found.beta == pytest.approx(ennui.fit(fit_of(data[:75])).beta.item(), rel=1e-4)


def test_what_the_data_do_not_settle_is_flagged():
    free = {"bonus": {"from": 0, "to": 1}, "beta": {"from": 2, "to": 9}}
    data = simulated(1, choice="mean")
    found = ennui.fit(fit_of(data, free=free, params=TASK | {"choice": "mean"})).squeeze()
    assert (found.beta, found.beta_flag, found.bonus_flag) == (2, 1, 2)
    assert found.bonus_se == pytest.approx(12**-0.5, rel=0.1)


def test_a_person_has_the_same_numbers_whoever_else_is_fitted():
    data = simulated(3)
    together, alone = (ennui.fit(fit_of(each)) for each in (data, data[data.participant == 1]))
    assert together.sel(participant=1).log_evidence == alone.log_evidence


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:Estimated shape parameter")
@pytest.mark.parametrize("more", [{"holdout": 0.1}, {"effects": {"beta": ["trial"]}}], ids=str)
def test_arviz_summarises_the_draws_and_finds_loo(more):
    import arviz

    simulated(4).rename(columns={"choice": "key"}).to_csv("data.csv")
    found = ennui.fit(fit_of("data.csv", columns={"choice": "key"}, **more), "fit.h5").squeeze()
    tree = ennui.posterior("fit.h5", "bandit", data="data.csv")
    if arviz.__version__ < "1":
        tree = arviz.from_datatree(tree)
    summary = arviz.summary(tree, var_names=["beta"], round_to=6)
    np.testing.assert_allclose(summary["sd"], found.beta_se, rtol=0.15)
    assert summary["ess_bulk"].min() > 200 and summary["r_hat"].max() < 1.03
    assert tree.log_likelihood.sizes["trial"] == found.trials.sum()
    first_trial = tree.log_likelihood.choice.values[:, :, 0]  # which no parameter bears on
    assert 0 < np.ptp(first_trial) < 1e-9
    loo = arviz.loo(tree)
    elpd = loo.elpd_loo if arviz.__version__ < "1" else loo.elpd
    assert 1 < found.log_likelihood.sum() - elpd < 12
    if "effects" in more:
        assert tree.posterior.effect.dims == ("chain", "draw", "term")
        np.testing.assert_allclose(tree.posterior.effect.mean(["chain", "draw"]), found.effect)

    pd.read_csv("data.csv").eval("reward = -reward").to_csv("other.csv")
    with pytest.raises(ennui.BadInput, match="not the data that were fitted"):
        ennui.posterior("fit.h5", data="other.csv")


def test_an_old_fit_says_that_it_has_no_draws_and_is_still_drawn():
    old = ennui.load(DATA / "format_2_fit.h5")
    with pytest.raises(ennui.BadInput, match="an earlier release"):
        ennui.posterior(old, old.candidate.values[0])
    ennui.plot(old).savefig("old.png")
    assert Path("old.png").exists()


def sizes_by_arviz_and_by_copies(tree):
    """Each person's effective sample size of beta: as ArviZ has it, and as its copies allow."""
    import arviz

    draws = tree.posterior.beta.transpose("participant", "chain", "draw").values
    copies = [np.unique(own, return_counts=True)[1] for own in draws]
    by_copies = [own.sum() ** 2 / (own @ own) for own in copies]
    return np.array([arviz.ess(own) for own in draws]), np.array(by_copies)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_does_not_overstate_the_effective_sample_size_in_a_hierarchy():
    tree = ennui.posterior(ennui.fit(fit_of(simulated(12), effects="trial"), workers=1))
    by_arviz, by_copies = sizes_by_arviz_and_by_copies(tree)
    assert by_copies.min() > 1600
    assert by_arviz.mean() < 1.1 * by_copies.mean()
    # These people hardly differ, so each one's draws must follow those of the group.
    log_betas = np.log(tree.posterior.beta).mean("participant")
    of_group = tree.posterior.effect.sel(term="beta")
    assert np.corrcoef(log_betas.values.flat, of_group.values.flat)[0, 1] > 0.6


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_copies_in_a_hierarchy_of_release_0_3_0_are_thinned_away():
    tree = ennui.posterior(DATA / "format_2_fit_with_draws.h5", "voi")
    _, by_copies = sizes_by_arviz_and_by_copies(tree)
    assert by_copies.min() > 0.75 * tree.posterior.beta.count() / 3


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_gives_the_error_that_a_persons_mean_has_from_seed_to_seed():
    """These people do not differ, which is the hardest case for the sampler."""
    import arviz

    fit = fit_of(simulated(20), free={"beta": BETA, "gamma": GAMMA}, effects={"beta": "trial"})
    trees = [ennui.posterior(ennui.fit(fit | {"root_seed": seed})) for seed in range(20)]
    ratios = {}
    for name in ("beta", "effect"):
        # By seed, variable, chain and draw
        draws = np.array([tree.posterior[name].transpose(..., "chain", "draw") for tree in trees])
        between_seeds = draws.mean(axis=(2, 3)).var(axis=0, ddof=1)
        actual = 1 / np.mean(between_seeds / draws.var(axis=(2, 3)).mean(axis=0))
        reported = np.mean([[arviz.ess(own) for own in of_seed] for of_seed in draws])
        print(name, f"{reported=:.0f} {actual=:.0f}")
        ratios[name] = reported / actual
    assert ratios["beta"] < 1.3
