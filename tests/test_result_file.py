import json
import shutil
import subprocess
import sys
from pathlib import Path

import ennui
import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
from ennui.models import find_model
from ennui.store.result import _blocks
from helpers import DATA, assert_same, cli, loaded
from hypothesis import given
from hypothesis import strategies as st

STUDY = {
    "model": "replay",
    "seeds": [4, 0],
    "record": ["events", "rest_map"],
    "zip": {"label": ["lång", "short"], "maze": ["t_maze", "S.G"], "episodes": [3, 2]},
    "grid": {"known_map": [False, True], "tau": [0.04, 1]},
}
OUTSIDER = """
import sys, h5py, xarray as xr
first, second = (xr.load_dataset("out.h5", engine=engine) for engine in ("h5netcdf", "netcdf4"))
xr.testing.assert_equal(first, second)
assert first.rest_map.dims == ("condition", "seed", "row", "column")
assert first.label.values[0] == "lång" and first.known_map.dtype == bool and "tau" in first.coords
assert first.steps.isnull().sum() == 8 and first.event_count.sum() == first.sizes["event"]
with h5py.File("out.h5") as file:
    assert [dim[0].name for dim in file["steps"].dims] == ["/condition", "/seed", "/episode"]
    assert file["steps"][-1, 0, -1] == file["steps"].attrs["_FillValue"]
assert "ennui" not in sys.modules
"""


def test_other_readers_open_it_without_ennui():
    ennui.run(STUDY, "out.h5")
    subprocess.run([sys.executable, "-c", OUTSIDER], check=True)


@pytest.mark.filterwarnings("ignore:.*ended capped")
@pytest.mark.parametrize(
    ("model", "fields"),
    [
        ("control", {"params": {"iterations": 0}}),
        ("replay", {"params": {"max_steps": 1}, "record": ["events"]}),
    ],
)
def test_a_dimension_may_be_empty(model, fields):
    path = ennui.run({"model": model, **fields}, "out.h5")
    assert 0 in loaded(path).sizes.values()
    assert_same(path, xr.load_dataset(path, engine="netcdf4"))


def test_it_describes_itself():
    with h5py.File(ennui.run(STUDY, "out.h5")) as file:
        assert (file.attrs["format_version"], file.attrs["model_revision"]) == (2, 3)
        assert all(
            file.attrs[name]
            for name in ("cpu_types", "ennui_version", "numba_version", "numpy_version")
        )
        study = json.loads(file.attrs["study"])
        assert study["params"]["beta"] == 5
        assert study["documents"]["maze"]["S.G"] == "S.G\nG = 1.0"
        for output in study["outputs"]:
            attributes = file[output["name"]].attrs
            assert attributes["description"] and attributes["units"]
            assert ("_FillValue" in attributes) != output["name"].startswith(("status", "event"))
        assert file["status"].attrs["flag_meanings"] == "good capped"


def test_the_file_alone_runs_again(tmp_path):
    (tmp_path / "maze.txt").write_text("S..\n..G")
    (tmp_path / "rows.csv").write_text("label,maze,known_map\na,maze.txt,true\nb,easy,false")
    sample = {"count": 3, "tau": {"from": 0.1, "to": 1}}
    ennui.run(
        {"model": "replay", "seeds": 2, "conditions": "rows.csv", "sample": sample, "root_seed": 9},
        "out.h5",
    )
    for name in ("maze.txt", "rows.csv"):
        (tmp_path / name).unlink()
    assert cli("run", "out.h5", "-o", "again.h5").returncode == 0
    assert loaded("out.h5").identical(loaded("again.h5"))


@pytest.mark.parametrize("version", [1, 2])
def test_a_file_of_each_format_opens_whole_and_runs_again(version, caplog):
    """The files stay as they were written. Their study is STUDY."""
    shutil.copy(DATA / f"format_{version}.h5", "old.h5")
    old = loaded("old.h5")
    assert old.attrs["format_version"] == version
    assert_same(old, xr.load_dataset("old.h5", engine="netcdf4"))
    assert (old.steps.sum("episode") == old.total_steps).all()
    assert len(ennui.events(old)) == old.total_steps.sum() + old.total_replays.sum()
    assert "lång" in cli("summary", "old.h5").stdout
    assert ennui.plot("old.h5").axes
    again = loaded(ennui.run("old.h5", "again.h5"))
    assert again.steps.equals(old.steps)
    assert ("made by revision" in caplog.text) == (old.model_revision != again.model_revision)


def test_a_result_of_an_earlier_revision_is_not_extended():
    shutil.copy(DATA / "format_2.h5", "old.h5")
    with pytest.raises(ennui.BadInput, match="revision is 2 there"):
        ennui.run("old.h5", seeds=10)
    assert Path("old.h5").read_bytes() == (DATA / "format_2.h5").read_bytes()


def test_a_result_that_took_the_shortcut_by_default_runs_again_without_it():
    def shortcut(result):
        return json.loads(loaded(result).attrs["study"])["params"]["shortcut"]

    assert shortcut(DATA / "format_2_control.h5")
    assert not shortcut(ennui.run(DATA / "format_2_control.h5", "exact.h5"))
    chosen = ennui.run("exact.h5", "chosen.h5", settings={"shortcut": True})
    assert shortcut(ennui.run(chosen, "again.h5"))


def test_a_result_is_still_finished_though_its_model_has_gained_a_parameter(monkeypatch):
    monkeypatch.setitem(vars(find_model("replay")), "revision", 2)  # as in the file
    shutil.copy(DATA / "format_2.h5", "old.h5")
    assert "tuned" not in loaded("old.h5").attrs["study"]
    ennui.run("old.h5")
    assert Path("old.h5").read_bytes() == (DATA / "format_2.h5").read_bytes()


def test_a_file_of_format_1_is_extended_with_its_padding_intact(monkeypatch):
    """It holds the study below, of 2 seeds."""
    monkeypatch.setitem(vars(find_model("sequences")), "revision", 1)  # as in the file
    shutil.copy(DATA / "format_1_sequences.h5", "old.h5")
    study = {
        "model": "sequences",
        "seeds": 3,
        "record": ["events"],
        "params": {"maze": "S..G", "bout": 2},
    }
    study["grid"] = {"episodes": [1, 2]}
    extended, new = (loaded(ennui.run(study, name)) for name in ("old.h5", "new.h5"))
    # Within a revision, numbers may differ by rounding, and need is found in another way today.
    np.testing.assert_allclose(extended.event_evb, new.event_evb, rtol=1e-13)
    xr.testing.assert_equal(extended.drop_vars("event_evb"), new.drop_vars("event_evb"))


GRID = {"model": "replay", "seeds": 4, "grid": {"tau": [1, 0.04], "episodes": [3, 2]}}


@pytest.mark.parametrize("engine", ["h5netcdf", "netcdf4"])
@pytest.mark.parametrize(
    "change",
    [
        lambda r: r,
        lambda r: r.sortby(["tau", "episodes"]),
        lambda r: r.isel(condition=[3, 0], seed=[2, 1]),
        lambda r: r.isel(condition=2),
    ],
    ids=["whole", "sorted", "some", "one"],
)
def test_a_copy_is_read_by_its_coordinates_and_never_extended(change, engine):
    result = loaded(ennui.run(GRID, "out.h5"))
    copy = change(result)
    copy.to_netcdf("copy.h5", engine=engine)
    for row in ennui.summary("copy.h5").itertuples():
        own = ennui.unstack(result).total_steps.sel(tau=row.tau, episodes=row.episodes)
        assert row.total_steps_mean == own.sel(seed=copy.seed).mean()
        found = ennui.unstack("copy.h5").total_steps
        assert (
            found.sel(tau=row.tau, episodes=row.episodes) if copy.tau.ndim else found
        ).mean() == row.total_steps_mean
    assert ennui.plot("copy.h5").axes
    before = Path("copy.h5").read_bytes()
    for study in ("copy.h5", GRID):
        with pytest.raises(ennui.BadInput, match="another program"):
            ennui.run(study, "copy.h5", seeds=5)
    assert Path("copy.h5").read_bytes() == before


def test_fill_values_and_fractions_survive_saving():
    result = loaded(ennui.run(GRID, "out.h5"))
    result.assign(steps=result.steps.copy(data=result.steps.values / 7)).to_netcdf("divided.nc")
    for name, scale in {"out.h5": 1, "divided.nc": 7}.items():
        with netCDF4.Dataset(name) as file:
            assert file["steps"][:].mean() == pytest.approx(result.steps.mean().item() / scale)


def test_a_loaded_result_never_reads_the_file_that_replaced_it():
    expected = loaded(ennui.run(GRID, "out.h5"))
    held, closed = ennui.load("out.h5"), ennui.load("out.h5")
    closed.close()
    ennui.run(GRID | {"root_seed": 1}, "out.h5", overwrite=True)
    with pytest.raises(ennui.BadInput, match="replaced"):
        closed.load()
    if sys.platform == "win32":  # there a file must be closed to be replaced
        with pytest.raises(ennui.BadInput, match="replaced"):
            held.load()
    else:
        assert_same(held.load(), expected)


@pytest.mark.parametrize("name", ["total_fatigue", "tau"])
def test_damage_is_noticed_before_it_is_summarised_or_extended(name):
    with h5py.File(ennui.run(GRID, "out.h5")) as file:
        start = file[name].id.get_offset()
    with Path("out.h5").open("r+b") as stream:
        stream.seek(start)
        stream.write(bytes(16))
    for use in (ennui.summary, loaded, ennui.plot, lambda path: ennui.run(GRID, path, seeds=5)):
        with pytest.raises(ennui.BadInput, match="damaged"):
            use("out.h5")


def add_a_variable(file):
    file["age"] = [20.0, 21.0]


def add_a_half_labelled_variable(file):
    file["age"] = np.ones((file["status"].shape[1], 3))
    file["age"].dims[0].attach_scale(file[file["status"].dims[1][0].name])


def add_a_group(file):
    file["age/notes"] = "in years"


def add_a_ragged_variable(file):
    file.create_dataset("age", (2,), h5py.vlen_dtype("f8"))[0] = [1.0, 2.0]


def add_a_link(file):
    file["age"] = h5py.ExternalLink("elsewhere.h5", "/age")


def add_attributes(file):
    file.attrs["analysis_version"] = 3
    file.attrs["NAME_OF_LAB"] = "Example"
    file["status"].attrs.update(checked="twice", units="flags")


ADDITIONS = [
    add_a_variable,
    add_a_half_labelled_variable,
    add_a_ragged_variable,
    add_a_group,
    add_a_link,
]


def damage(path, name):
    with h5py.File(path) as file:
        start = file[name].id.get_offset()
    with Path(path).open("r+b") as stream:
        stream.seek(start + 7)
        stream.write(b"\x41")


@pytest.mark.parametrize("add", [*ADDITIONS, add_attributes])
@pytest.mark.parametrize(
    ("name", "output"),
    [("format_2.h5", "total_fatigue"), ("format_2_fit.h5", "beta"), ("format_4_fit.h5", "beta")],
)
def test_what_a_user_adds_is_no_damage_and_hides_none(add, name, output):
    shutil.copy(DATA / name, "out.h5")
    before = loaded("out.h5")
    with h5py.File("out.h5", "r+") as file:
        add(file)
    assert_same(loaded("out.h5").drop_vars("age", errors="ignore"), before)
    assert ennui.summary("out.h5").equals(ennui.summary(DATA / name))
    damage("out.h5", output)
    for use in (loaded, ennui.summary):
        with pytest.raises(ennui.BadInput, match=f"damaged: the numbers of {output}"):
            use("out.h5")


def test_a_released_fit_opens_whole():
    """It is a hierarchical fit of two candidates to four people."""
    old = loaded(DATA / "format_2_fit.h5")
    assert_same(old, xr.load_dataset(DATA / "format_2_fit.h5", engine="netcdf4"))
    assert ennui.compare(old).frequency.equals(old.frequency)
    assert ennui.plot(old).axes


@pytest.mark.parametrize("add", ADDITIONS)
def test_an_extension_never_drops_an_added_variable(add):
    with h5py.File(ennui.run(GRID, "out.h5"), "r+") as file:
        add(file)
    before = Path("out.h5").read_bytes()
    ennui.run(GRID, "out.h5")
    with pytest.raises(ennui.BadInput, match="holds age, which Ennui did not write"):
        ennui.run(GRID, "out.h5", seeds=5)
    assert Path("out.h5").read_bytes() == before
    assert not Path("out.h5.parts").exists()


def test_an_extension_keeps_added_attributes():
    with h5py.File(ennui.run(GRID, "out.h5"), "r+") as file:
        add_attributes(file)
    extended = loaded(ennui.run(GRID, "out.h5", seeds=5))
    assert (extended.analysis_version, extended.NAME_OF_LAB) == (3, "Example")
    assert (extended.status.checked, extended.status.units) == ("twice", "flags")
    assert_same(extended, ennui.run(GRID, "fresh.h5", seeds=5))


def test_a_variable_that_xarray_appends_is_summarised():
    result = loaded(ennui.run(GRID, "out.h5"))
    xr.Dataset({"twice": 2 * result.total_steps}).to_netcdf("out.h5", mode="a", engine="h5netcdf")
    found = ennui.summary("out.h5")
    assert found.twice_mean.equals(2 * found.total_steps_mean)
    damage("out.h5", "total_fatigue")
    with pytest.raises(ennui.BadInput, match="damaged"):
        ennui.summary("out.h5")


@pytest.mark.parametrize("driver", ["core", "stdio"])
def test_another_hdf5_driver_raises_no_false_alarm(driver):
    for command in (["run", "boredom", "--seeds", 2], ["run", "boredom", "--seeds", 3]):
        assert cli(*command, env={"HDF5_DRIVER": driver}).returncode == 0
    assert cli("plot", "boredom.h5", env={"HDF5_DRIVER": driver}).returncode == 0


def test_a_finished_study_that_is_damaged_is_not_called_done():
    damage(ennui.run(GRID, "out.h5"), "fatigue")  # a course, which no summary reads
    for command in ("run", "merge"):
        done = cli(command, "out.h5")
        assert (done.returncode, "damaged" in done.stderr) == (2, True)
    assert_same(ennui.run(GRID, "out.h5", overwrite=True), ennui.run(GRID, "fresh.h5"))


def test_a_newer_format_is_refused():
    with h5py.File(ennui.run(STUDY, "out.h5"), "r+") as file:
        file.attrs["format_version"] = 5
    with pytest.raises(ennui.BadInput, match="newer Ennui"):
        ennui.load("out.h5")


def test_unstack_gives_each_key_a_dimension():
    result = loaded(ennui.run(STUDY, "out.h5"))
    grid = ennui.unstack(result)
    assert grid.steps.dims == ("label", "known_map", "tau", "seed", "episode")
    assert grid.maze.values.tolist() == ["t_maze", "S.G"]
    np.testing.assert_array_equal(
        grid.steps.sel(label="short", known_map=True, tau=0.04), result.steps[6]
    )


def test_the_table_of_events_names_each_run():
    path = ennui.run(STUDY, "out.h5")
    table, result = ennui.events(path), loaded(path)
    replays = table.groupby(["condition", "seed"], sort=False).event_kind.sum()
    assert replays.tolist() == result.total_replays.values.ravel().tolist()
    chosen = ennui.events(path, condition=[1, 6], seed=0)
    assert chosen.equals(table.query("condition in (1, 6) and seed == 0").reset_index(drop=True))
    assert chosen.tau.unique().tolist() == [1, 0.04]
    for part in (result.isel(condition=[1]), result.sortby("seed"), result.sortby("tau")):
        with pytest.raises(ennui.BadInput, match="whole result"):
            ennui.events(part)


def test_a_maze_that_was_damaged_in_a_file_without_checksums_is_refused():
    shutil.copy(DATA / "format_1.h5", "damaged.h5")
    with h5py.File("damaged.h5", "r+") as file:
        header = json.loads(file.attrs["study"])
        mazes = header["documents"]["maze"]
        mazes.update({name: text.replace("S", ".") for name, text in mazes.items()})
        file.attrs["study"] = json.dumps(header)
    with pytest.raises(ennui.BadInput, match="has no start"):
        ennui.run("damaged.h5", "again.h5")


@given(st.lists(st.integers(1, 5), min_size=1, max_size=4), st.integers(1, 40), st.data())
def test_blocks_cover_any_stretch_of_an_array_in_order(shape, most, data):
    numbers = np.arange(np.prod(shape)).reshape(shape)
    first = data.draw(st.integers(0, numbers.size - 1))
    end = data.draw(st.integers(first + 1, numbers.size))
    blocks = [numbers[block].ravel() for block in _blocks(tuple(shape), first, end, most)]
    assert np.concatenate(blocks).tolist() == list(range(first, end))
    assert max(map(len, blocks)) <= most
