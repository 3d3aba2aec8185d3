"""Summaries, plots, contrasts, power and sensitivity of pools, against those of their runs."""

import ennui
import numpy as np
import pandas as pd
import pytest
from ennui.analysis.moments import Moments, Rows
from ennui.analysis.pools import as_equal_pools
from helpers import cli, loaded
from matplotlib.collections import PolyCollection
from scipy import stats

pytestmark = pytest.mark.filterwarnings("ignore:.*(ended capped|are flagged or lack)")

CAPPED = {
    "model": "replay",
    "seeds": 90,
    "params": {"max_steps": 1200},
    "phases": [{"name": "first", "episodes": 2}, {"name": "then", "episodes": 3}],
    "grid": {"tau": [0.04, 1], "beta": [3, 5]},
}
GRID = {"k": [0.2, 0.25]}
LOW = {"k": 0.2}
HIGH = {"k": 0.25}


def both(model, seeds, pool, **fields):
    return (ennui.simulate(model, seeds, pool=each, **fields) for each in (pool, None))


def files(study, pool):
    return ennui.run(study, "pooled.h5", pool=pool), ennui.run(study, "single.h5")


@pytest.mark.parametrize(
    "study",
    [
        CAPPED,
        {"model": "control", "seeds": 20, "params": {"iterations": 2}},
        {"model": "sequences", "seeds": 30, "params": {"episodes": 1}},
    ],
    ids=["flags and phases", "a worst error", "missing values"],
)
def test_the_summary_is_that_of_the_runs(study):
    pooled, single = files(study, 8)
    expected = ennui.summary(single)
    for given in (pooled, loaded(pooled), ennui.unstack(pooled)):
        pd.testing.assert_frame_equal(
            ennui.summary(given), expected, check_index_type=False, rtol=1e-11
        )
    assert cli("summary", pooled).stdout == cli("summary", single).stdout


def test_a_selection_of_pools_is_summarised_as_its_runs():
    pooled, single = map(loaded, files(CAPPED, 20))
    for pools, seeds in ((80, slice(80, 99)), (slice(20, 40), slice(20, 59))):
        found = ennui.summary(pooled.sel(condition=1, pool=pools))
        expected = ennui.summary(single.sel(condition=1, seed=seeds))
        pd.testing.assert_frame_equal(found, expected, rtol=1e-11)


def test_unstack_keeps_the_sds_and_counts():
    pooled = loaded(ennui.run(CAPPED, pool=20))
    grid = ennui.unstack(pooled).sel(tau=1, beta=3)
    for name in ("steps", "steps_sd", "steps_count", "runs"):
        np.testing.assert_array_equal(grid[name], pooled[name].sel(condition=2))


def drawn(figure):
    """The points of every line and band."""
    points = []
    for axes in figure.axes:
        points += [line.get_xydata() for line in axes.lines]
        points += [np.ma.filled(image.get_array(), np.nan) for image in axes.images]
        for bands in axes.collections:
            if isinstance(bands, PolyCollection):
                points += [path.vertices for path in bands.get_paths()]
    return np.concatenate([np.ravel(each) for each in points])


def test_the_plot_is_that_of_the_runs():
    pooled, single = map(ennui.plot, files(CAPPED | {"record": ["rest_map"]}, 20))
    assert [axes.get_title() for axes in pooled.axes] == [axes.get_title() for axes in single.axes]
    assert [text.get_text() for text in pooled.texts] == [text.get_text() for text in single.texts]
    assert any("of 360 runs are flagged" in text.get_text() for text in pooled.texts)
    np.testing.assert_allclose(drawn(pooled), drawn(single), atol=1e-9)


def band_area(axes):
    x, y = axes.collections[0].get_paths()[0].vertices.T
    return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1))


def test_one_variable_is_drawn_from_its_pools_means():
    pooled, single = both("resource", 4010, 20)
    ours, theirs = (ennui.plot(each.fatigue).axes[0] for each in (pooled, single))
    np.testing.assert_allclose(ours.lines[0].get_ydata(), theirs.lines[0].get_ydata())
    assert band_area(ours) == pytest.approx(
        band_area(theirs), rel=0.15
    )  # 3 SE of an SD from 200 pools


def numbers(contrast):
    return contrast.to_dataarray().values


def test_an_unpaired_contrast_and_its_power_are_those_of_the_runs():
    pooled, single = files(CAPPED, 100)  # one pool a condition
    question = "total_replays", {"tau": 0.04, "beta": 5}, {"tau": 1, "beta": 5}
    found = ennui.contrast(pooled, *question)
    np.testing.assert_allclose(numbers(found), numbers(ennui.contrast(single, *question)))
    assert found.runs < 90
    assert ennui.power(pooled, *question) == ennui.power(single, *question)


def test_an_average_of_independent_conditions_needs_only_one_pool():
    pooled, single = both("resource", 4000, 4000, grid=GRID | {"beta": [1, 2]})
    question = "work", LOW | {"beta": [1, 2]}, HIGH | {"beta": [1, 2]}
    found, expected = (ennui.contrast(each, *question) for each in (pooled, single))
    assert found.difference == pytest.approx(expected.difference.item())
    # The runs' chance correlation, of SE 1 / √4000, is all that differs.
    assert found.effect_size == pytest.approx(expected.effect_size.item(), rel=0.03)


def test_a_paired_contrast_is_the_t_test_of_equal_pools_and_keeps_its_precision():
    pooled, single = both("resource", 4000, 20, grid=GRID, paired=True)
    found, expected = (ennui.contrast(each, "work", LOW, HIGH) for each in (pooled, single))
    test = stats.ttest_rel(*pooled.work.values)
    np.testing.assert_allclose([found.low, found.high], test.confidence_interval())
    assert (found.attrs["design"], found.runs) == ("within", 4000)
    assert found.difference == pytest.approx(expected.difference.item())
    assert found.effect_size == pytest.approx(expected.effect_size.item(), rel=0.15)
    assert ennui.power(pooled, "work", LOW, HIGH) == ennui.power(single, "work", LOW, HIGH)


def test_pools_of_one_run_give_the_paired_contrast_of_the_runs_flags_and_all():
    pooled, single = files(CAPPED | {"paired": True}, 1)
    for a, b in [
        ({"tau": 0.04, "beta": [3, 5]}, {"tau": 1, "beta": [3, 5]}),
        ({"condition": 1, "phase": "first"}, {"condition": 1, "phase": "then"}),
    ]:
        found, expected = (ennui.contrast(each, "total_steps", a, b) for each in (pooled, single))
        np.testing.assert_allclose(numbers(found), numbers(expected))


def test_pools_of_unequal_size_give_intervals_that_cover():
    sizes = np.array([1000, 1000, 600, 3])
    means = np.random.default_rng(0).normal(5, 1 / np.sqrt(sizes), (20_000, 4))
    equal = as_equal_pools(means, np.broadcast_to(sizes, means.shape), sizes)
    np.testing.assert_allclose(equal.mean(axis=1), means @ sizes / sizes.sum())
    false_alarms = stats.ttest_1samp(equal, 5, axis=1).pvalue < 0.05
    assert false_alarms.mean() == pytest.approx(0.05, abs=0.006)  # 4 SE


def test_a_difference_that_a_user_adds_is_tested_between_pools():
    pooled, single = both("resource", 4000, 20, grid=GRID)
    for result in (pooled, single):
        result["rested"] = 200 - result.work
    pooled["rested_count"] = pooled.work_count
    found, expected = (ennui.contrast(each, "rested", LOW, HIGH) for each in (pooled, single))
    assert found.difference == pytest.approx(expected.difference.item())
    assert found.effect_size == pytest.approx(expected.effect_size.item(), rel=0.15)


def test_a_variable_without_its_counts_is_not_taken_to_have_all_runs(caplog):
    pooled = loaded(ennui.run(CAPPED, pool=10))
    question = "total_steps", {"condition": 0}, {"condition": 1}
    bare = pooled[["total_steps", "total_steps_sd"]]
    for ask in (ennui.summary, lambda result: ennui.power(result, *question)):
        with pytest.raises(ennui.BadInput, match="without total_steps_count"):
            ask(bare)
    whole = pooled[["total_steps", "total_steps_sd", "total_steps_count"]]
    assert ennui.contrast(whole, *question).identical(ennui.contrast(pooled, *question))
    assert "twice_mean" not in ennui.summary(pooled.assign(twice=2 * pooled.total_steps))
    assert "twice comes without twice_count" in caplog.text
    with pytest.raises(ennui.BadInput, match="counts of runs were changed"):
        ennui.summary((pooled / 10).assign_attrs(pooled.attrs))


def paired_pools(differences, pool):
    """The contrast of two paired conditions whose runs differ by these amounts."""

    def kernel(runs, y):
        y[:] = runs["seed"] % 7 + runs["on"] * differences[runs["seed"]]

    on, y = ennui.Parameter("on", 0), ennui.Output("y", "A count")
    model = ennui.Model(parameters=[on], outputs=[y], kernel=kernel)
    result = ennui.simulate(model, len(differences), pool=pool, paired=True, grid={"on": [0, 1]})
    return ennui.contrast(result, "y", {"on": 1}, {"on": 0})


def test_neither_a_tiny_pool_nor_a_chance_tie_makes_a_rare_difference_look_sure():
    rare = np.zeros(2001)
    rare[5] = 1
    with pytest.raises(ennui.BadInput, match="several pools"):
        paired_pools(rare[:1001], 1000)
    assert paired_pools(rare, 1000).p_value == pytest.approx(0.5, abs=0.01)  # t = 1, on 1 degree
    rare[1005] = 1
    with pytest.raises(ennui.BadInput, match="same in all 2 pools"):
        paired_pools(rare[:2000], 1000)
    assert paired_pools(np.ones(2000), 100).p_value < 1e-9
    rare[6] = np.nan
    assert paired_pools(rare, 100).runs == 1901  # without the pool that lacks a run


@ennui.kernel
def censored(runs, y, course):
    """The same normal draw in every condition and trial. It is missing above `limit`."""
    for row, run in enumerate(runs):
        draw = ennui.normal(ennui.stream(run, 0))
        y[row] = course[row, 1] = draw if draw < run.limit else np.nan
        course[row, 0] = draw


CENSORED = ennui.Model(
    parameters=[ennui.Parameter("limit", 9.0)],
    outputs=[ennui.Output("y", "Y"), ennui.Output("course", "Y twice", "trial")],
    dimensions={"trial": 2},
    kernel=censored,
)


@pytest.mark.parametrize(
    "question",
    [
        ("y", {"limit": 9}, {"limit": 1}),
        ("course", {"limit": 1, "trial": 0}, {"limit": 1, "trial": 1}),
    ],
    ids=["paired conditions", "trials of the same runs"],
)
def test_a_paired_contrast_of_pools_is_refused_where_missing_values_would_bias_it(question):
    pooled, single = both(CENSORED, 2000, 20, grid={"limit": [9, 1]}, paired=True)
    assert ennui.contrast(single, *question).difference == 0
    with pytest.raises(ennui.BadInput, match="cannot leave out their partners"):
        ennui.contrast(pooled, *question)


def test_an_average_over_trials_that_lack_different_runs_is_refused():
    pooled = ennui.simulate(CENSORED, 2000, pool=20, grid={"limit": [9, 1]})
    with pytest.raises(ennui.BadInput, match="cannot leave out their partners"):
        ennui.contrast(pooled, "course", *({"limit": each, "trial": [0, 1]} for each in (9, 1)))


def test_a_paired_contrast_leaves_out_the_few_pools_that_lack_a_run():
    pooled = ennui.simulate(CENSORED, 4000, pool=20, grid={"limit": [9, 3]}, paired=True)
    whole_pools = (pooled.y_count[1] == 20).sum().item()
    found = ennui.contrast(pooled, "y", {"limit": 9}, {"limit": 3})
    assert whole_pools < 200
    assert (found.difference, found.runs) == (0, 20 * whole_pools)


def test_flagged_runs_do_not_stop_a_contrast_within_the_same_runs():
    pooled, single = files(CAPPED, 10)
    phases = [{"condition": 1, "phase": phase} for phase in ("first", "then")]
    found, expected = (ennui.contrast(each, "total_steps", *phases) for each in (pooled, single))
    assert found.runs == expected.runs < 81
    assert found.difference == pytest.approx(expected.difference.item())


def test_power_for_two_groups_keeps_the_partners_of_missing_runs():
    pooled, single = both(CENSORED, 4000, 20, grid={"limit": [9, 1]}, paired=True)
    question = "y", {"limit": 9}, {"limit": 1}
    assert 100 < ennui.power(single, *question) == ennui.power(pooled, *question) < 200


@pytest.mark.parametrize("factor", [1 / 20, 1 / 2, 2, 20])
def test_a_mean_that_was_rescaled_without_its_sd_is_refused(factor):
    pooled = ennui.simulate("resource", 5000, pool=50, grid=GRID)
    needed = ennui.power(pooled, "work", LOW, HIGH)
    pooled["work"] = factor * pooled.work
    for ask in (ennui.contrast, ennui.power, ennui.power_curve):
        with pytest.raises(ennui.BadInput, match="times as much as work_sd implies"):
            ask(pooled, "work", LOW, HIGH)
    with pytest.raises(ennui.BadInput, match="times as much as work_sd implies"):
        ennui.summary(pooled)
    pooled["work_sd"] = factor * pooled.work_sd
    assert ennui.power(pooled, "work", LOW, HIGH) == needed


def test_a_mean_that_was_rescaled_without_its_sd_is_drawn_with_a_rescaled_band():
    pooled = ennui.simulate("resource", 4000, pool=20)[["fatigue", "fatigue_sd", "fatigue_count"]]
    before = band_area(ennui.plot(pooled).axes[0])
    pooled["fatigue"] = pooled.fatigue / 20
    assert 20 * band_area(ennui.plot(pooled).axes[0]) == pytest.approx(before, rel=0.15)


@pytest.mark.parametrize(("pools", "size"), [(2, 2), (3, 100), (12, 3), (50, 20), (1000, 2)])
@pytest.mark.parametrize("distribution", ["normal", "rare", "coin", "heavy"])
def test_unchanged_pools_are_not_taken_for_rescaled_ones(distribution, pools, size):
    rng = np.random.default_rng(0)
    shape = 200, pools, size
    all_runs = {
        "normal": rng.normal(size=shape),
        "rare": 1.0 * (rng.random(shape) < 3 / (pools * size)),
        "coin": 1.0 * (rng.random(shape) < 0.5),
        "heavy": rng.lognormal(0, 3, shape),
    }
    for runs in all_runs[distribution]:
        moments = Moments(1)
        rows = Rows(runs.mean(axis=1), np.full(pools, size), runs.std(axis=1, ddof=1))
        moments.add(np.zeros(pools, int), rows)
        assert moments.sd_mismatch() is None


def test_an_outcome_that_varies_only_by_rounding_is_not_taken_for_a_rescaled_one():
    def kernel(runs, y):
        y[:] = 0.1 + np.spacing(0.1) * (runs["seed"] ** 2 % 1009 % 2)

    model = ennui.Model(parameters=[], outputs=[ennui.Output("y", "Nearly 0.1")], kernel=kernel)
    assert ennui.summary(ennui.simulate(model, 20_000, pool=500)).y_mean.item() == pytest.approx(
        0.1
    )


@pytest.mark.parametrize(
    ("fields", "is_advised"),
    [({}, True), ({"pool": 2}, False), ({"paired": False}, False), ({"grid": {}}, False)],
    ids=str,
)
def test_a_plan_says_when_a_paired_study_has_too_few_pools(fields, is_advised):
    study = {"model": "resource", "seeds": 100, "pool": 100, "paired": True, "grid": GRID}
    advice = ennui.plan(study | fields).advice
    assert ("this study has 1. Set `pool` to 2 or less" in advice) == is_advised


def test_an_infinite_run_is_refused_by_a_contrast():
    pooled = ennui.simulate("resource", 40, pool=10, grid=GRID)
    pooled.work[0, 0] = np.inf
    with pytest.raises(ennui.BadInput, match="infinite in some runs"):
        ennui.contrast(pooled, "work", LOW, HIGH)


def test_power_within_runs_says_when_few_pools_make_it_rough():
    question = "fatigue", {"trial": 3}, {"trial": 4}
    pooled, single = both("resource", 20_000, 10)
    assert ennui.power(pooled, *question) == pytest.approx(ennui.power(single, *question), abs=1)
    with pytest.warns(RuntimeWarning, match="only 9 pools.*50%"):
        ennui.power(pooled.isel(pool=slice(9)), *question)


def test_what_needs_single_runs_or_more_pools_is_refused_by_name():
    path = ennui.run({"model": "resource", "seeds": 9, "pool": 9, "paired": True, "grid": GRID})
    with pytest.raises(ennui.BadInput, match="several pools"):
        ennui.contrast(path, "work", LOW, HIGH)
    with pytest.raises(ennui.BadInput, match="seed is a single run"):
        ennui.contrast(path, "work", LOW | {"seed": 0}, HIGH)
    with pytest.raises(ennui.BadInput, match="events belong to single runs"):
        ennui.events(path)
    with pytest.raises(ennui.BadInput, match="before it is averaged"):
        ennui.plot(loaded(path).work.mean("pool"))
    for options in ([], ["--csv", "runs.csv"]):
        refused = cli("summary", path, "--runs", *options)
        assert (refused.returncode, "has pools" in refused.stderr) == (2, True)


@ennui.kernel
def noisy_sum(runs, y):
    for row, run in enumerate(runs):
        y[row] = run.a + 2 * run.b + run.a * ennui.normal(ennui.stream(run, 0)) * 6


@pytest.mark.parametrize(("paired", "pool"), [(False, 40), (False, 12), (True, 3)])
def test_sensitivity_takes_the_noise_out_as_it_does_for_runs(paired, pool):
    parameters = [ennui.Parameter("a", 0.0), ennui.Parameter("b", 0.0)]
    model = ennui.Model(parameters=parameters, outputs=[ennui.Output("y", "Y")], kernel=noisy_sum)
    ranges = {name: {"from": -1, "to": 1} for name in "ab"}
    sample = {"method": "saltelli", "count": 1024, **ranges}
    seeds = 1000 if paired else 40
    results = both(model, seeds, pool, sample=sample, paired=paired)
    pooled, single = (ennui.sensitivity(each).isel(outcome=0) for each in results)
    for name in ("first_order", "total_order", "seed_share"):
        np.testing.assert_allclose(pooled[name], single[name], atol=0.01)
        np.testing.assert_allclose(pooled[f"{name}_low"], single[f"{name}_low"], atol=0.03)
        np.testing.assert_allclose(pooled[f"{name}_high"], single[f"{name}_high"], atol=0.03)
    assert (pooled.total_order_low < [0.2, 0.8]).all()
    assert (pooled.total_order_high > [0.2, 0.8]).all()


def test_sensitivity_refuses_flagged_runs_and_a_single_pool_whose_noise_is_shared():
    sample = {"method": "saltelli", "count": 4, "beta": {"from": 3, "to": 6}}
    with pytest.raises(ennui.BadInput, match="runs are flagged"):
        ennui.sensitivity(ennui.simulate("replay", 9, pool=9, sample=sample, max_steps=900))
    with pytest.raises(ennui.BadInput, match="several pools"):
        ennui.sensitivity(ennui.simulate("resource", 9, pool=9, sample=sample, paired=True))
