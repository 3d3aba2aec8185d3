"""Likelihoods and fits. The assertions check that both sides did the same work."""

import json
import statistics
import time

import commands
import ennui
import flat_fits
import numpy as np
import pandas as pd
import pytest
from choices import delta_learners, paths_of, table_of
from ennui.fitting.inference.search import climb, starting_points
from scipy.special import expit, log_softmax
from timing import CHOICES, RESTLESS, Work, c_likelihood, fastest, likelihoods, runs, side_by_side

FREE = {"beta": {"from": 0.001, "to": 0.06, "scale": "log"}, "gamma": {"from": 0, "to": 0.9}}


@pytest.mark.parametrize(
    ("choice", "count", "target"), [("voi", 2000, "≥ 5"), ("mean", 20_000, "≥ 2")]
)
def test_the_likelihood_against_c(choice, count, target, benchmark, yardstick, note):
    work = likelihoods(choice, count)
    assert work.call().mean() == pytest.approx(
        yardstick("likelihood", choice, count)["log_likelihood"], rel=1e-7
    )
    found = side_by_side(benchmark, work, c_likelihood(yardstick, choice))
    note(f"likelihood, {choice}: speed against C", found.speed, "×", target, str(found))


@pytest.mark.parametrize("choice", ["voi", "mean"])
def test_a_likelihood_whose_sets_learn_differently(choice, benchmark, yardstick, note):
    """The yardstick's sets differ only in beta, so ours share their beliefs. These cannot."""
    fixed = {name: value for name, value in RESTLESS.items() if name != "arm_noise"}
    function = ennui.likelihood(
        "bandit", CHOICES, ["beta", "arm_noise"], choice=choice, gamma=0.5, **fixed
    )
    sets = np.linspace([0.02, 3], [0.06, 5], 2000)
    assert np.isfinite(function(sets)).all()
    found = side_by_side(
        benchmark, Work(lambda: function(sets), 2000), c_likelihood(yardstick, choice)
    )
    note(
        f"likelihood, {choice}, with the noise free: speed against C",
        found.speed,
        "×",
        "≥ 4",
        str(found),
    )


def test_the_likelihood_against_jax(benchmark, note):
    versions, work = pytest.importorskip("jax_versions"), likelihoods("voi", 500)
    rival = fastest(
        versions.batched(versions.log_likelihood, 0.02 + 0.04 * np.arange(500) / 500), 500
    )
    np.testing.assert_allclose(rival.call(), work.call(), rtol=1e-7)
    found = side_by_side(benchmark, work, rival.seconds, rounds=5)
    note("likelihood, voi: speed against JAX", found.speed, "×", detail=str(found))


def test_one_call_against_its_kernel(benchmark, note):
    """In a batch whose sets share nothing, a set costs its kernel's time."""
    fixed = {name: value for name, value in RESTLESS.items() if name != "arm_noise"}
    function = ennui.likelihood("bandit", CHOICES, ["beta", "arm_noise"], gamma=0.5, **fixed)
    sets = np.linspace([0.02, 3], [0.06, 5], 2048)
    singly, batched = Work(lambda: [*map(function, sets)], 2048), Work(lambda: function(sets), 2048)
    assert singly.call() == batched.call().tolist()
    found = side_by_side(benchmark, singly, batched.seconds)
    note(
        "likelihood: a call, beyond its kernel",
        1e6 * (found.ours - found.theirs),
        "µs",
        "< 10",
        str(found),
    )


def numpy_likelihood(trials, beta, gamma):
    """That of the yardstick, for one set of values."""
    nodes, others = 0.4 * np.arange(-20, 21), 1 - np.eye(4)
    weights = 0.4 * np.exp(-(nodes**2) / 2) / np.sqrt(2 * np.pi)
    mean, variance, values = np.zeros(4), np.full(4, 1016.0), []
    for choice, reward in trials:
        odds, moves = (
            np.exp(beta * (mean - mean.max())),
            np.outer(variance / np.sqrt(variance + 16), nodes),
        )
        against, lead = others @ odds / odds, mean - others @ (odds * mean) / (others @ odds)
        shift = 1 / (1 + against[:, None] * np.exp(-beta * moves)) - 1 / (1 + against[:, None])
        values.append(mean + gamma / (1 - gamma) * (shift * (lead[:, None] + moves)) @ weights)
        trust = variance[choice] / (variance[choice] + 16)
        mean[choice] += trust * (reward - mean[choice])
        variance[choice] *= 1 - trust
        variance += 16
    return log_softmax(beta * np.array(values), axis=1)[
        range(len(trials)), [c for c, _ in trials]
    ].sum()


def participants(count):
    return table_of(ennui.simulate("bandit", count, trials=200, beta=0.04, gamma=0.5, **RESTLESS))


def test_a_fit_against_numpy(benchmark, note):
    data = participants(8)
    work = Work(
        lambda: ennui.fit(
            {"model": "bandit", "data": data, "params": RESTLESS, "free": FREE}, workers=1
        ),
        8,
    )
    began, heights = time.process_time(), []
    for _, own in data.groupby("participant"):
        trials = list(zip(own.choice, own.reward, strict=True))

        def objective(points, trials=trials):
            return np.array([numpy_likelihood(trials, 0.001 * 60**x, 0.9 * y) for x, y in points])

        heights.append(max(climb(objective, x)[1] for x in starting_points(objective, 2, 12, 0)))
    theirs = (time.process_time() - began) / 8
    np.testing.assert_allclose(work.call().log_likelihood[0], heights, atol=1e-3)
    found = side_by_side(benchmark, work, lambda: theirs, rounds=5)
    note("whole voi fit: speed against NumPy", found.speed, "×", "≥ 100", str(found))


def labourers(count):
    """People who choose between work and rest as `resource` does."""
    rng = np.random.default_rng(0)
    offers = {"effort": rng.uniform(1, 3, 200 * count), "credits": rng.uniform(2, 10, 200 * count)}
    data = pd.DataFrame(offers).assign(participant=np.arange(count).repeat(200), choice=0)
    draws = rng.random(len(data))
    for trial in range(200):  # each choice sets the fatigue before the next
        fatigue = ennui.follow("resource", data).fatigue
        log_odds = 2 * (data.credits - 0.3 * fatigue * data.effort**2 - 1)
        data.loc[data.index % 200 == trial, "choice"] = 1 * (draws < expit(log_odds))[trial::200]
    return data


def test_a_flat_fit_against_one_with_no_posterior(release, note, tmp_path, monkeypatch):
    """Release 0.2.0 found the maximum and its curvature alone."""
    monkeypatch.chdir(tmp_path)
    for name, (model, params, _) in flat_fits.FITS.items():
        if model == "bandit":
            data = table_of(ennui.simulate(model, 60, trials=200, beta=1, **params))
        else:
            data = labourers(30)
        data.to_csv(f"{name}.csv", index=False)

    rounds = [
        [json.loads(commands.python(flat_fits.__file__, **each).output) for each in ({}, release)]
        for _ in range(3)
    ]
    for name, (_, _, free) in flat_fits.FITS.items():
        (seconds, height), (_, earlier_height) = (each[name] for each in rounds[0])
        assert height > earlier_height - 0.5
        ratio = statistics.median(now[name][0] / then[name][0] for now, then in rounds)
        what = f"flat fit, {name}, {len(free) + 1} free: time against 0.2.0"
        note(what, ratio, "×", "≤ 1", f"{seconds:.2g} s")


def restless_group(slope):
    """80 people on 200 trials of four arms, like those of Speekenbrink & Konstantinidis (2015)."""
    rng = np.random.default_rng(0)
    means, sds = [-2.9, 2.1, 0.9, slope], [0.47, 2.1, 1.0, 1.8 * slope]
    beta, rate, stickiness, slopes = rng.normal(means, sds, (80, 4)).T
    time_on_task = (np.arange(200) - 99.5) / np.arange(200).std()
    betas = np.exp(beta[:, None] + slopes[:, None] * time_on_task)
    # The learners' arms drift by 0.3 a trial, so rewards are scaled up to a drift of 6.
    data = delta_learners(rng, 20 * betas, expit(rate), stickiness, arms=4)
    return data.assign(reward=20 * data.reward, group=data.participant % 2)


@pytest.mark.parametrize("has_effects", [False, True])
def test_a_hierarchy_against_nuts(has_effects, note):
    nuts = pytest.importorskip("nuts_version")
    from numpyro.diagnostics import effective_sample_size

    data = restless_group(0.16 * has_effects)
    fit = {
        "model": "bandit",
        "data": data,
        "params": {"belief": "delta", "choice": "mean", "arm_mean": [0] * 4, "arm_drift": 0},
        "free": {
            "beta": {"from": 0.001, "to": 2, "scale": "log"},
            "learning_rate": {"from": 0, "to": 1},
            "stickiness": {"from": -5, "to": 10},
        },
        "hierarchical": True,
        "effects": {"beta": ["trial"], "stickiness": ["group"]} if has_effects else {},
    }
    ennui.fit(fit | {"data": data[data.participant < 4]}, workers=1)
    times = []

    def timed_fit():
        began = time.process_time()
        found = ennui.fit(fit, workers=1).squeeze()
        times.append(time.process_time() - began)
        return found

    found = timed_fit()
    of_spreads = found.spread_draws.dropna("term"), np.log(found.spread_ratio_draws.dropna("term"))
    draws = np.vstack([found.effect_draws, *of_spreads]).T

    choices, rewards = (data[name].values.reshape(80, 200).T for name in ("choice", "reward"))
    group = np.arange(80) % 2 if has_effects else None
    theirs = 0
    for is_centred in ([False] * 4, [True, False, True, True]):
        rival, rival_seconds = nuts.sample(choices, rewards, group, is_centred)
        assert (abs(rival.mean(axis=0) - draws.mean(axis=0)) < 0.4 * draws.std(axis=0)).all()
        theirs = max(theirs, effective_sample_size(rival[None]).min() / rival_seconds)
        timed_fit()  # NUTS takes minutes, in which the machine's speed drifts
    seconds = statistics.median(times)
    ours = effective_sample_size(draws[None]).min() / seconds
    what = f"hierarchy{', with effects' * has_effects}: effective draws a second against NUTS"
    note(what, ours / theirs, "×", "≥ 50", f"{ours:.3g} against {theirs:.3g}; {seconds:.1f} s")


def test_two_workers_against_one(note, tmp_path):
    participants(1500).to_csv(tmp_path / "data.csv")
    lines = [f"params.{name} = {value!r}" for name, value in RESTLESS.items()]
    lines += [
        "free.beta = { from = 0.001, to = 2, scale = 'log' }",
        "free.gamma = { from = 0, to = 0.99 }",
    ]
    (fit := tmp_path / "fit.toml").write_text(
        "\n".join(['model = "bandit"\ndata = "data.csv"', *lines])
    )
    ratios = []
    for turn in range(3):
        one, two = (
            commands.ennui("fit", fit, "-o", tmp_path / f"{turn}{n}.h5", "--workers", n)
            for n in (1, 2)
        )
        assert one.output == two.output
        ratios.append(one.seconds / two.seconds)
    note(
        "ennui fit: 2 workers against 1",
        statistics.median(ratios),
        "×",
        "≥ 1.7",
        f"{two.seconds:.3g} s",
    )


def test_a_hierarchy_on_two_workers_against_one(note, tmp_path):
    participants(400).to_csv(tmp_path / "data.csv")
    lines = ['model = "bandit"', 'data = "data.csv"', 'params.choice = "mean"']
    lines += [f"params.{name} = {value!r}" for name, value in RESTLESS.items()]
    lines += ["free.beta = { from = 0.001, to = 2, scale = 'log' }", "effects.beta = ['trial']"]
    (fit := tmp_path / "fit.toml").write_text("\n".join(lines))
    _, one, two = (  # the first compiles
        commands.ennui("fit", fit, "-o", tmp_path / f"{turn}.h5", "--workers", workers)
        for turn, workers in enumerate([2, 1, 2])
    )
    assert one.output == two.output
    what = "ennui fit of a hierarchy: 2 workers against 1"
    note(what, one.seconds / two.seconds, "×", "", f"{two.seconds:.3g} s")


def test_following_against_simulating(benchmark, note):
    result = ennui.simulate("replay", 200, record="events")
    function = ennui.likelihood(
        "replay", paths_of(result).rename(columns={"state": "cell"}), ["tau"]
    )
    simulating = runs("replay", 200)
    assert (simulating.call()["total_steps"] == result.total_steps.values).all()
    found = side_by_side(benchmark, Work(lambda: function([0.04]), 200), simulating.seconds)
    note("following a replay run against simulating it", 1 / found.speed, "×", "≤ 1.3", str(found))


def long_table(decimals):
    """200,000 choices of 1,000 people, in blocks of 10."""
    rng, row = np.random.default_rng(0), np.arange(200_000)
    columns = {
        "participant": [f"s{person}" for person in row // 200],
        "block": row // 10 % 20,
        "trial": row % 10,
        "choice": rng.integers(2, size=len(row)),
        "reward": rng.normal(size=len(row)).round(decimals),
    }
    return pd.DataFrame(columns)


@pytest.mark.parametrize("decimals", [2, 17])
def test_reading_choices_against_pandas(decimals, benchmark, note, tmp_path):
    table, path = long_table(decimals), tmp_path / "choices.csv"
    table.to_csv(path, index=False)
    work = Work(lambda: ennui.likelihood("bandit", path, belief="gaussian"), 1)
    expected = ennui.likelihood("bandit", table, belief="gaussian")([])
    assert work.call()([]) == pytest.approx(expected)
    found = side_by_side(benchmark, work, Work(lambda: pd.read_csv(path), 1).seconds)
    what = f"reading 200,000 choices, to {decimals} decimals: time against pandas.read_csv"
    note(what, 1 / found.speed, "×", "< 6", str(found))
