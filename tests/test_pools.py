"""Pools: what they store, that their bits are the same however they are computed, and refusals."""

import math
import shutil
import statistics
import threading
import tracemalloc
from pathlib import Path

import ennui
import h5py
import numpy as np
import pytest
import xarray as xr
from ennui import limits
from ennui.models import find_model
from ennui.running import pooling
from ennui.running.batch import make_steps
from helpers import DATA, ROOT, assert_same, cli, computed_part, loaded, study_of, walk_study
from manual import write_files

pytestmark = pytest.mark.filterwarnings("ignore:.*ended capped")

RAGGED = {  # its conditions differ in length, and a cap flags some runs of each
    "model": "replay",
    "seeds": 50,
    "pool": 12,
    "record": ["rest_map"],
    "params": {"max_steps": 900},
    "zip": {"maze": ["hard", "easy"], "episodes": [5, 3]},
    "grid": {"tau": [0.04, 1]},
}


def assert_pools_of(pooled, single, pool):
    """Against xarray's own statistics of the single runs."""
    first = single.seed.values[0]
    groups = single.astype(float).groupby((single.seed - first) // pool)
    found = groups.mean(), groups.std(ddof=1), groups.count()
    means, sds, counts = (each.transpose("condition", "seed", ...) for each in found)
    assert pooled.pool.values.tolist() == single.seed.values[::pool].tolist()
    assert pooled.pool_size.sum() == single.sizes["seed"]
    for name in single.data_vars.keys() - {"status"}:
        assert pooled[name].dims == ("condition", "pool", *single[name].dims[2:])
        size = float(abs(single[name]).max().fillna(0))
        np.testing.assert_allclose(pooled[name], means[name], rtol=0, atol=1e-13 * size)
        np.testing.assert_allclose(pooled[f"{name}_sd"], sds[name], rtol=0, atol=1e-12 * size)
        np.testing.assert_array_equal(pooled[f"{name}_count"], counts[name])
    for code in pooled.status_code.values:
        with_code = (single.status == code).groupby((single.seed - first) // pool).sum()
        np.testing.assert_array_equal(pooled.runs_by_status.sel(status_code=code), with_code)
    np.testing.assert_array_equal(pooled.runs, pooled.runs_by_status.sel(status_code=0))


@pytest.mark.filterwarnings("ignore:Degrees of freedom")
@pytest.mark.parametrize(
    ("model", "fields"),
    [
        (
            "bandit",
            {"record": ["beliefs"], "grid": {"arm_mean": [[1, 2], [3, 1]], "trials": [4, 9]}},
        ),
        ("bandit", {"phases": [{"trials": 3}, {"trials": 4, "beta": 1}], "paired": True}),
        ("control", {"iterations": 3, "steps": 20}),
        ("sequences", {"episodes": 2}),
        ("resource", {"keep": ["outcomes"], "grid": {"k": [0.1, 0.5]}}),
    ],
)
def test_a_pool_holds_the_means_sds_and_counts_of_its_runs(model, fields):
    seeds = range(7, 48)  # the last pool has one
    single = ennui.simulate(model, seeds, **fields)
    assert_pools_of(ennui.simulate(model, seeds, pool=10, **fields), single, 10)


@pytest.mark.filterwarnings("ignore:Degrees of freedom")
def test_flagged_runs_and_padding_are_left_out_and_counted():
    single = loaded(ennui.run(RAGGED, "single.h5", settings={"pool": False}))
    with pytest.warns(RuntimeWarning, match=f"{int(single.status.sum())} of 200 runs ended capped"):
        pooled = loaded(ennui.run(RAGGED, "pooled.h5"))
    assert 0 < single.status.sum() < 150
    assert_pools_of(pooled, single, 12)


def test_an_own_model_and_a_variant_are_pooled():
    write_files(ROOT / "docs" / "variants.md")
    for study in (walk_study("grid.length = [2, 5]"), "costly.toml"):
        single = ennui.run(study, "single.h5", seeds=30, overwrite=True)
        pooled = ennui.run(study, "pooled.h5", seeds=30, pool=8, overwrite=True)
        assert_pools_of(loaded(pooled), loaded(single), 8)


def model_that_gives(values):
    def kernel(runs, y):
        y[:] = values[runs["seed"]]

    y = ennui.Output("y", "The seed's value")
    return ennui.Model(parameters=[], outputs=[y], kernel=kernel)


@pytest.mark.parametrize(("mean", "first"), [(1e12, 1e12), (-1e9, -1e9), (0.0, 1e9)])
def test_no_digits_are_lost_to_a_large_mean_or_to_a_stray_first_run(mean, first):
    values = mean + np.random.default_rng(0).normal(0, 0.01, 20_000)
    values[0] = first
    pooled = ennui.simulate(model_that_gives(values), len(values), pool=len(values))
    assert pooled.y_sd.item() == pytest.approx(statistics.stdev(values.tolist()), rel=1e-9)
    error = abs(pooled.y.item() - math.fsum(values) / len(values))
    assert error <= max(np.spacing(abs(mean)), 1e-10 * pooled.y_sd.item())


def test_missing_and_infinite_values():
    values = np.array([np.nan, 1, 3, np.nan, np.nan, np.nan, np.inf, 1, 2, np.nan, 5, np.nan])
    pooled = ennui.simulate(model_that_gives(values), 12, pool=3).isel(condition=0)
    np.testing.assert_array_equal(pooled.y, [2, np.nan, np.inf, 5])
    np.testing.assert_array_equal(pooled.y_sd, [2**0.5, np.nan, np.nan, np.nan])
    assert pooled.y_count.values.tolist() == [2, 0, 3, 1]
    assert pooled.runs.values.tolist() == [3, 3, 3, 3]


@pytest.mark.parametrize("runs_at_once", [1, 7])
def test_the_bits_do_not_depend_on_how_many_runs_the_kernel_is_given(runs_at_once, monkeypatch):
    expected = ennui.run(RAGGED, "expected.h5", workers=1)
    monkeypatch.setattr(pooling, "_runs_at_once", lambda call: runs_at_once)
    assert_same(ennui.run(RAGGED, "out.h5", workers=3), expected)


def test_shards_give_the_same_bits_and_a_missing_one_is_named():
    for shard in (0, 2):
        ennui.run(RAGGED, "out.h5", shard=f"{shard}/3")
    with pytest.raises(ennui.BadInput, match=r"of its 200 runs.* unfinished: 1/3\."):
        ennui.merge("out.h5")
    assert "of 200 runs" in cli("summary", "out.h5").stdout
    ennui.run(RAGGED, "out.h5", shard="1/3")
    assert_same(ennui.merge("out.h5"), ennui.run(RAGGED, "whole.h5"))


@pytest.mark.parametrize(("seeds", "computed"), [(51, 3), (60, 12), (75, 27)])
def test_an_extension_computes_only_the_short_pool_and_the_new_ones(seeds, computed, monkeypatch):
    ennui.run(RAGGED, "out.h5")
    expected = ennui.run(RAGGED, "whole.h5", seeds=seeds)
    counts = []
    add = pooling._Pools.add
    monkeypatch.setattr(
        pooling._Pools, "add", lambda *given: (counts.append(len(given[1])), add(*given))
    )
    assert_same(ennui.run("out.h5", seeds=seeds), expected)
    assert sum(counts) == 4 * computed


def test_a_short_pool_of_an_unfinished_study_is_not_taken_for_the_whole_one():
    ennui.run(RAGGED, "out.h5", shard="0/1")
    more = {"seeds": 70, "settings": {"tau": [0.04, 0.2, 1]}}
    assert_same(ennui.run(RAGGED, "out.h5", **more), ennui.run(RAGGED, "whole.h5", **more))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"pool": 6}, "pool is 12 there, and 6 here"),
        ({"settings": {"pool": False}}, "pool is 12 there, and false here"),
        ({"seeds": 49}, "lacks 1 of its 50 seeds"),
        ({"seeds": range(12, 99)}, "lacks 12 of its 50 seeds"),
        ({"seeds": range(1, 99)}, "first seed"),
    ],
)
def test_a_study_that_would_lose_pools_is_refused(change, reason):
    before = ennui.run(RAGGED, "out.h5").read_bytes()
    with pytest.raises(ennui.BadInput, match=reason):
        ennui.run(RAGGED, "out.h5", **change)
    assert Path("out.h5").read_bytes() == before


def test_single_runs_are_not_replaced_by_pools():
    ennui.run("boredom", seeds=4)
    with pytest.raises(ennui.BadInput, match="pool is false there, and 2 here"):
        ennui.run("boredom", seeds=4, pool=2)


def test_a_paused_batch_finishes_the_pool_under_way_and_gives_back_the_others():
    study = study_of("bandit", seeds=50, pool=10)
    whole = computed_part(study, np.arange(5))
    part = computed_part(study, np.arange(5), is_paused=True)
    assert part.numbers.tolist() == [0]
    np.testing.assert_equal(part.arrays, {name: a[:1] for name, a in whole.arrays.items()})


def test_a_stop_ends_a_batch_in_the_middle_of_a_pool():
    stop = np.zeros(1, np.uint8)
    (step,) = make_steps(study_of("bandit", seeds=10**9, pool=10**9), np.arange(1))
    threading.Timer(0.1, stop.fill, [1]).start()
    assert step(stop, np.zeros(2, np.int64), {}) is None


def test_a_failing_run_fails_its_pool_alone_and_is_named(monkeypatch):
    study = walk_study("pool = 20\ngrid.drift = [1, 13, 2]")
    Path("trouble").write_text("raise")
    monkeypatch.setenv("WALK_TROUBLE", "trouble")
    with pytest.raises(ennui.RunFailed, match=r"3 of 9 pools failed.*13\.0\): seed 0: .*unlucky"):
        ennui.run(study)
    assert ennui.summary("study.h5").runs.tolist() == [50, 0, 50]
    Path("trouble").unlink()
    assert_same(ennui.run(study), ennui.run(study, "unbroken.h5"))


def test_a_kernel_that_cannot_be_repeated_is_refused_in_pools_too():
    def kernel(runs, y):
        y[:] = np.arange(len(runs))

    model = ennui.Model(parameters=[], outputs=[ennui.Output("y", "Its row")], kernel=kernel)
    with pytest.raises(ennui.BadInput, match="cannot be repeated"):
        ennui.simulate(model, 100, pool=100)


def test_memory_does_not_grow_with_a_pool():
    def peak(runs):
        tracemalloc.start()
        ennui.simulate("bandit", runs, pool=runs)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(1)
    assert peak(40_000) < 1.2 * peak(4000)


def test_the_limit_counts_rows_and_its_refusal_names_pool():
    assert study_of("bandit", seeds=10**13, pool=10**8).design.run_count == 10**13
    for seeds in (limits.ROWS + 1, range(10**12)):
        with pytest.raises(ennui.BadInput, match=r"runs, past the limit of 200,000,000.*`pool ="):
            study_of("bandit", seeds=seeds)
    with pytest.raises(ennui.BadInput, match=r"1,000,000,000 pools, past.*Raise `pool`"):
        study_of("bandit", seeds=10**12, pool=1000)


def test_a_refusal_for_disk_or_memory_names_pool():
    large = {"model": "bandit", "seeds": 10**6, "params": {"trials": 10**7}}
    with pytest.raises(ennui.BadInput, match=r"disk space.*`pool ="):
        ennui.run(large)
    with pytest.raises(ennui.BadInput, match=r"fit in memory.*`pool ="):
        ennui.simulate("bandit", 10**6, trials=10**7)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"record": ["events"]}, "events belong to single runs"),
        ({"participants": {"beta": [1, 2]}, "seeds": 2}, "has participants.*pool"),
        ({"population": {"beta": {"mean": 5, "sd": 1}}}, "has a population.*pool"),
        ({"seeds": [1, 2, 4]}, "consecutive seeds"),
        ({"conditions": {"beta": [1, 2], "pool_size": [3, 4]}}, 'the name "pool_size"'),
        *(({"pool": bad}, "pool must") for bad in (0, -1, 2.5, True, "all", [2], 10**10)),
    ],
)
def test_what_cannot_be_pooled_is_refused_by_name(fields, reason):
    with pytest.raises(ennui.BadInput, match=reason):
        ennui.simulate("replay", **{"seeds": 4, "pool": 2} | fields)


def test_outputs_whose_names_would_clash_are_refused_unless_one_is_left_out():
    def kernel(runs, y, y_sd):
        y[:] = 1

    outputs = [ennui.Output("y", "One"), ennui.Output("y_sd", "Another")]
    model = ennui.Model(parameters=[], outputs=outputs, kernel=kernel)
    with pytest.raises(ennui.BadInput, match='the name "y_sd"'):
        ennui.simulate(model, 4, pool=2)
    assert ennui.summary(ennui.simulate(model, 4, pool=2, keep=["y_sd"])).y_sd_mean.item() == 0


def test_the_file_is_read_without_ennui_and_runs_again():
    path = ennui.run(RAGGED, "out.h5")
    for engine in ("h5netcdf", "netcdf4"):
        assert_same(path, xr.load_dataset(path, engine=engine))
    with h5py.File(path) as file:
        assert file.attrs["format_version"] == 3
        assert not {"seed", "status"} & file.keys()
        assert file["runs_by_status"].attrs["flag_meanings"] == "good capped"
    assert loaded(path).identical(loaded(ennui.run(path, "again.h5")))


def test_simulate_gives_what_the_file_loads_as():
    assert cli("run", "boredom", "--seeds", 25, "--pool", 10).returncode == 0
    fields = {"trials": 30, "alpha": 0.9, "forced_arm": 1, "record": ["beliefs"]}
    assert_same("boredom.h5", ennui.simulate("bandit", 25, pool=10, **fields))


def test_a_file_of_format_3_opens_whole_and_is_extended(monkeypatch):
    """The file stays as it was written. Its study is RAGGED, without the map."""
    monkeypatch.setitem(vars(find_model("replay")), "revision", 2)  # as in the file
    shutil.copy(DATA / "format_3.h5", "old.h5")
    old = loaded("old.h5")
    assert_same(old, xr.load_dataset("old.h5", engine="netcdf4"))
    np.testing.assert_allclose(old.steps.sum("episode", min_count=1), old.total_steps)
    assert ennui.summary("old.h5").runs.tolist() == [50] * 4
    extended = loaded(ennui.run("old.h5", seeds=60))
    assert_same(extended.isel(pool=slice(4)), old.isel(pool=slice(4)))
