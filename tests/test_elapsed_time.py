"""The elapsed time of `control`, in memory and in files."""

import shutil
from pathlib import Path

import ennui
import h5py
import numpy as np
import pytest
import xarray as xr
from helpers import DATA, assert_same, cli, loaded

BRIEF = {"iterations": 0, "pretrain_steps": 2}
STUDY = {"model": "control", "seeds": 2, "params": BRIEF | {"steps": 4}}
COUNTS = np.arange(5)


@pytest.mark.parametrize(
    ("fields", "dims", "durations"),
    [
        ({}, (), 0.025),
        ({"grid": {"dt": [0.02, 0.01]}}, ("condition",), [0.02, 0.01]),
        ({"grid": {"dt": [0.02, 0.01]}, "pool": 2}, ("condition",), [0.02, 0.01]),
        ({"participants": {"dt": [0.02, 0.01]}}, ("seed",), [0.02, 0.01]),
    ],
)
def test_it_is_the_steps_times_dt_for_every_reader(fields, dims, durations):
    path = ennui.run(STUDY | fields, "out.h5")
    result = ennui.simulate("control", 2, **STUDY["params"], **fields)
    times = np.multiply.outer(durations, COUNTS)
    assert result.fatigue_rate.elapsed_time.dims == (*dims, "time")
    np.testing.assert_array_equal(result.elapsed_time, times)
    np.testing.assert_array_equal(result.loss.step_start_time, times[..., :-1])
    assert result.time.units == result.step.units == "steps"
    xr.testing.assert_identical(loaded(path), result)
    assert_same(path, xr.load_dataset(path, engine="netcdf4"))


def test_it_runs_on_through_phases_and_survives_unstacking():
    phases = [{"steps": 1}, {"steps": 3, "task": 0}]
    grid = {"dt": [0.02, 0.01], "similarity": [0, 1]}
    result = ennui.unstack(ennui.simulate("control", phases=phases, grid=grid, **BRIEF))
    np.testing.assert_array_equal(result.elapsed_time.sel(dt=0.01, similarity=1), 0.01 * COUNTS)


def test_a_result_of_outcomes_has_none():
    assert "elapsed_time" not in loaded(ennui.run(STUDY | {"keep": ["outcomes"]}, "out.h5"))


def test_merged_shards_have_it_and_can_be_extended():
    Path("s.toml").write_text('model = "control"\nseeds = 2\n[params]\niterations = 0\nsteps = 4')
    for shard in ("0/2", "1/2"):
        assert cli("run", "s.toml", "--shard", shard).returncode == 0
    with h5py.File(ennui.merge("s.h5")) as file:
        np.testing.assert_array_equal(file["elapsed_time"], 0.025 * COUNTS)
    assert loaded(ennui.run("s.toml", seeds=3)).sizes["seed"] == 3


def test_a_contrast_selects_by_it():
    lengths = {"dt": [0.02, 0.01], "steps": [4, 8]}
    result = ennui.simulate("control", 3, conditions=lengths, iterations=0, pretrain_steps=5)
    by_time = [{"elapsed_time": 0.04, "dt": dt} for dt in (0.02, 0.01)]
    by_step = [{"dt": 0.02, "time": 2}, {"dt": 0.01, "time": 4}]
    found, expected = (ennui.contrast(result, "fatigue_rate", *each) for each in (by_time, by_step))
    assert found.identical(expected)
    with pytest.raises(ennui.BadInput, match="differs among the selected runs"):
        ennui.contrast(result, "fatigue_rate", {"elapsed_time": 0.04}, {"elapsed_time": 0.08})


def test_damage_to_it_is_found():
    with h5py.File(ennui.run(STUDY, "out.h5"), "r+") as file:
        file["elapsed_time"][1] = 9
    with pytest.raises(ennui.BadInput, match="elapsed_time fail their checksum"):
        loaded("out.h5")


def test_a_file_that_lacks_it_loads_with_it():
    """The file has dt = 0.02 for 4 steps, and dt = 0.01 for 8."""
    shutil.copy(DATA / "format_2_control.h5", "old.h5")
    old = loaded("old.h5")
    np.testing.assert_array_equal(old.elapsed_time, np.outer([0.02, 0.01], np.arange(9)))
    assert old.time.units == "steps"
    as_stored = xr.load_dataset("old.h5", engine="netcdf4")
    assert_same(old.drop_vars(["elapsed_time", "step_start_time"]), as_stored)


def test_a_tables_column_of_its_name_is_carried_beside_it():
    table = {"dt": [0.02, 0.01], "elapsed time": ["long", "short"]}
    result = ennui.simulate("control", participants=table, carry=["elapsed time"], **BRIEF)
    assert result.table_elapsed_time.values.tolist() == ["long", "short"]
