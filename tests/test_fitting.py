import io
import signal
from pathlib import Path

import ennui
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from choices import BETA, GAMMA, TASK, fit_of, paths_of, simulated
from ennui.fitting.inference import search
from helpers import ENNUI, ROOT, assert_same, cli, loaded, parts, sends_signals, started, wait_until
from scipy import special
from threadpoolctl import threadpool_info, threadpool_limits

RIVALS = {"mean": {"choice": "mean"}, "voi": {"gamma": GAMMA}}


def test_the_criteria_follow_from_the_highest_likelihood():
    found = ennui.fit(fit_of(simulated(1, 300), candidate=RIVALS)).sel(candidate="voi").squeeze()
    assert (found.aic, found.trials) == (4 - 2 * found.log_likelihood, 300)
    assert found.bic == pytest.approx(2 * np.log(300) - 2 * found.log_likelihood)


def test_comparison_agrees_with_sampling_and_with_the_definition_of_its_risk():
    evidence = np.random.default_rng(0).normal(size=(3, 12)) * 30 - 1000
    found, wins = ennui.compare(evidence * 1e4), np.bincount(evidence.argmax(axis=0))
    np.testing.assert_allclose(found.frequency, (1 + wins) / 15)
    draws = np.random.default_rng(0).dirichlet(1 + wins, 400_000)
    np.testing.assert_allclose(
        found.exceedance, np.bincount(draws.argmax(axis=1)) / len(draws), atol=0.003
    )
    differ, alike = 2 * special.factorial(wins).prod() / special.factorial(14), 3.0**-12
    risk = alike / (alike + differ)
    np.testing.assert_allclose(found.protected_exceedance, (1 - risk) * found.exceedance + risk / 3)


EVIDENCE = xr.DataArray(
    [[-10.0, -12, -9], [-14, -13, -8]],
    {"candidate": ["voi", "mean"], "participant": [1, 2, 3]},
    name="log_evidence",
)
TABLES = {
    "wide": lambda e: e.to_pandas(),
    "turned": lambda e: e.to_pandas().T,
    "unnamed axes": lambda e: pd.DataFrame({"voi": e[0], "mean": e[1]}),
    "with ids": lambda e: pd.DataFrame({"subject": [*"abc"], "voi": e[0], "mean": e[1]}),
    "ids twice": lambda e: e.T.to_pandas().reset_index().set_index("participant", drop=False),
    "long": lambda e: e.to_dataframe(),
    "long and flat": lambda e: e.T.to_dataframe().reset_index().assign(aic=1),
    "saved and read": lambda e: pd.read_csv(
        io.StringIO(e.T.to_pandas().rename_axis(None).to_csv())
    ),
    "a series": lambda e: e.to_series(),
    "other dimensions": lambda e: e.T.rename(candidate="model", participant="subject"),
    "a negated criterion": lambda e: e.rename("bic"),
}


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
@pytest.mark.filterwarnings("ignore:bic is negative")
def test_comparison_reads_a_table_by_its_labels(table):
    found = ennui.compare(table(EVIDENCE))
    assert found.candidate.values.tolist() == ["voi", "mean"]
    np.testing.assert_array_equal(found.frequency, ennui.compare(EVIDENCE.values).frequency)


@pytest.mark.parametrize("form", [lambda e: e, xr.DataArray.to_dataset, *list(TABLES.values())[:9]])
@pytest.mark.parametrize("name", ["aic", "bic"])
def test_comparison_refuses_a_criterion(name, form):
    with pytest.raises(ennui.BadInput, match="lower is better"):
        ennui.compare(form((-2 * EVIDENCE).rename(name)))


def test_comparison_doubts_what_has_no_telling_labels():
    with pytest.raises(ennui.BadInput, match="which way"):
        ennui.compare(pd.DataFrame(EVIDENCE.values, ["voi", "mean"], [*"abc"]))
    with pytest.raises(ennui.BadInput, match="which way"):
        ennui.compare(pd.DataFrame(EVIDENCE.values, columns=["s1", "s2", "s3"]))
    with pytest.raises(ennui.BadInput, match="the values of age are positive"):
        ennui.compare(EVIDENCE.T.to_pandas().assign(age=30))
    with pytest.raises(ennui.BadInput, match="lower is better"):
        ennui.compare((EVIDENCE.max("candidate") - EVIDENCE).to_pandas())
    with pytest.raises(ennui.BadInput, match="bic is no log evidence"):
        ennui.compare(EVIDENCE.rename("bic").to_dataframe())
    with pytest.warns(RuntimeWarning, match="lower is better"):
        ennui.compare(-EVIDENCE.values)


def test_workers_and_the_file_change_nothing_and_other_data_never_resumes_it():
    fit = fit_of(simulated(40), candidate=RIVALS)
    expected = ennui.fit(fit, workers=1)
    assert_same(ennui.fit(fit, "fit.h5", workers=2), expected)
    assert_same(xr.load_dataset("fit.h5", engine="netcdf4"), expected)
    assert_same(ennui.fit(fit | {"data": fit["data"].iloc[::-1]}, "fit.h5"), expected)
    fit["data"].loc[3, "reward"] += 1
    with pytest.raises(ennui.BadInput, match="other data"):
        ennui.fit(fit, "fit.h5")


@sends_signals
def test_an_interrupted_fit_resumes_to_the_same_numbers():
    text = ennui.show_study("two_rules").replace("[params]", "hierarchical = true\n[params]")
    Path("fit.toml").write_text(
        text.replace("two_rules.csv", (ROOT / "runs/fits/two_rules.csv").as_posix())
    )
    with started(*ENNUI, "fit", "fit.toml") as process:
        wait_until(lambda: len(parts("fit.h5")) > 5)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert_same(ennui.fit("fit.toml", "fit.h5"), ennui.fit("fit.toml"))
    assert not Path("fit.h5.parts").exists()


def test_the_commands_go_from_a_fit_to_regressors_figures_and_participants():
    done = cli("fit", "two_rules", "--trials", "trials.csv")
    assert "protected_exceedance" in done.stdout == cli("summary", "two_rules.h5").stdout
    fit, trials = loaded("two_rules.h5"), pd.read_csv("trials.csv")
    np.testing.assert_allclose(
        trials.groupby("candidate", sort=False).log_likelihood.sum(),
        fit.log_likelihood.sum("participant"),
    )
    cli("summary", "two_rules.h5", "--runs", "--csv", "runs.csv")
    np.testing.assert_allclose(pd.read_csv("runs.csv").beta, fit.beta.values.ravel())
    titles = [axes.get_title("left") for axes in ennui.plot(fit).axes]
    assert {"Random-effects selection", "Reward earned"} <= set(titles)
    again = ennui.simulate("bandit", participants=fit.sel(candidate="voi"))
    np.testing.assert_array_equal(again.gamma, fit.gamma.sel(candidate="voi"))
    assert again.sizes["arm"] == 3


def test_an_impossible_choice_is_named_before_any_fitting():
    with pytest.raises(ennui.BadInput, match=r"row \d+: this choice is impossible under ucb"):
        ennui.fit(fit_of(simulated(5), candidate={"ucb": {"choice": "ucb"}}), "fit.h5")
    assert not list(Path().iterdir())


def test_recovery_finds_the_values_and_the_candidates():
    rivals = {
        "mean": {"choice": "mean"},
        "sticky": {"choice": "mean", "stickiness": {"from": 1, "to": 3}},
    }
    found = ennui.recover(
        fit_of(simulated(20, 200), free={"beta": {"from": 0.2, "to": 2}}, candidate=rivals)
    )
    assert np.diag(found.confusion).min() > 0.8
    own = found.sel(candidate="sticky").where(found.simulated_from == "sticky")
    assert min(xr.corr(own[name], own[f"true_{name}"]) for name in ("beta", "stickiness")) > 0.7
    assert "Confusion matrix" in [axes.get_title("left") for axes in ennui.plot(found).axes]


def test_an_own_model_is_fitted_and_recovered():
    Path("effort.py").write_text(cli("models", "--source").stdout, "utf-8")
    offers = np.random.default_rng(0).uniform([1, 2], [3, 10], (3000, 2))
    data = pd.DataFrame(offers, columns=["effort", "credits"]).assign(
        participant=np.arange(3000) // 300, choice=0
    )
    found = ennui.recover(
        {"model": "effort.py:RESOURCE", "data": data, "free": {"k": {"from": 0.1, "to": 1}}}
    )
    np.testing.assert_allclose(found.k[0], found.true_k, rtol=0.15)


def test_paths_are_fitted_and_a_cap_neither_hangs_the_fit_nor_wins_it():
    params = {"maze": "easy", "bumps": False}
    result = ennui.simulate("replay", record="events", episodes=60, beta=8, tau=1, **params)
    data = paths_of(result).rename(columns={"state": "cell"})
    free = {"tau": {"from": 1e-4, "to": 10, "scale": "log"}}
    fit = {
        "model": "replay",
        "data": data,
        "params": params | {"max_bout": 30},
        "free": free | {"beta": BETA},
    }
    found = ennui.fit(fit).squeeze()
    assert found.capped > 0
    assert (
        found.log_likelihood >= ennui.likelihood("replay", data, beta=8, tau=1, **params)([]) - 0.1
    )
    assert found.beta == pytest.approx(8, rel=0.3)
    assert np.isfinite(ennui.recover(fit).log_evidence).all()


def test_a_fit_of_another_model_gives_no_participants():
    data = simulated(2)
    fit = ennui.fit(fit_of(data, params={"arm_mean": [0, 0, 0], "arm_drift": 1}), "fit.h5")
    with pytest.raises(ennui.BadInput, match=r"a fit of bandit, .* no values of replay"):
        ennui.run({"model": "replay", "participants": "fit.h5"})
    with pytest.raises(ennui.BadInput, match="a fit of bandit"):
        ennui.follow("resource", data.assign(effort=1, credits=1), fit=fit)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"holdout": 0.2}, "holdout is 0.0 there, and 0.2 here"),
        ({"options": [1, 0, 2]}, r"options is null there, and \[1, 0, 2\] here"),
        ({"params": TASK | {"arm_noise": 2}}, "candidate bandit, arm_noise is 1 there, and 2 here"),
        ({"free": {"beta": BETA | {"to": 9}}}, 'beta is .*"to": 20.* there, and .*"to": 9'),
        ({"candidate": RIVALS}, "its candidates are bandit, and these are mean, voi"),
    ],
)
def test_a_changed_option_is_named(change, message):
    fit = fit_of(simulated(1, 20))
    ennui.fit(fit, "fit.h5")
    with pytest.raises(ennui.BadInput, match=message):
        ennui.fit(fit | change, "fit.h5")


def test_what_a_candidate_does_not_use_is_not_given_from_its_fit():
    cli("fit", "two_rules", "--trials", "trials.csv")
    known = pd.read_csv("trials.csv").groupby("candidate").count()
    for name in ("voi_0", "q_voi_2", "boredom"):
        assert known[name]["mean"] == 0 < known[name]["voi"]
    assert (known.belief_sd_0 == known.p_choice_0).all() and known.p_choice_0.all()
    data, fit = simulated(1), loaded("two_rules.h5").sel(candidate="mean")
    data["participant"] = 1
    assert ennui.follow("bandit", data, fit=fit).voi_0.isna().all()
    assert ennui.follow("bandit", data, fit=fit, gamma=0.5).voi_0.notna().all()


def test_blas_has_one_thread_during_a_fit_and_its_own_again_after(monkeypatch):
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    seen, climb = set(), search.climb
    monkeypatch.setattr(search, "climb", lambda *given: seen.update(threads()) or climb(*given))
    with threadpool_limits(2, "blas"):
        ennui.fit(fit_of(simulated(1, 20), starts=1), workers=1)
        assert (seen, threads()) == ({1}, {2})
