"""A fit's result file, of each format, and the folder of an unfinished fit."""

import json
import shutil
from pathlib import Path

import ennui
import h5py
import numpy as np
import pytest
import xarray as xr
from choices import fit_of, simulated, small_fit
from ennui.fitting import procedure
from ennui.fitting.inference import estimation
from helpers import DATA, ENNUI, assert_same, cli, loaded, parts, started, wait_until

STUDY = {"model": "bandit", "seeds": 4}
MEAN, VOI = {"candidate": "mean"}, {"candidate": "voi"}


@pytest.fixture
def fit():
    return fit_of(simulated(4, 20), draws=100)


@pytest.fixture
def fitted_cases(monkeypatch):
    """The cases that are fitted in this process from now on."""
    cases = []

    def fit_alone(candidate, case, *others):
        cases.append(case)
        return estimation.fit_alone(candidate, case, *others)

    monkeypatch.setattr(procedure, "fit_alone", fit_alone)
    return cases


def leave_unfinished(fit):
    """Save all of a fit's tasks, and fail to write its result."""

    def fill_the_disk(result, folder):
        raise OSError(28, "No space left on device")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(procedure, "write_fit", fill_the_disk)
        with pytest.raises(ennui.RunFailed, match="No space left"):
            ennui.fit(fit, "fit.h5", workers=1)


def test_the_file_holds_exactly_what_is_returned():
    result = ennui.fit(small_fit(), "fit.h5", workers=1)
    assert_same("fit.h5", result)
    assert loaded("fit.h5").attrs == result.attrs
    assert dict(loaded("fit.h5").dtypes) == dict(result.dtypes)
    assert_same(xr.load_dataset("fit.h5", engine="netcdf4"), result)
    assert (result.format_version, result.model) == (4, "bandit")
    assert list(json.loads(result.attrs["study"])["fit"]["candidates"]) == ["mean", "voi"]


def test_a_fit_of_format_2_serves_wherever_one_of_format_4_does():
    """The two files hold `small_fit`. Release 0.3.0 wrote the first."""
    old, new = DATA / "format_2_fit_with_draws.h5", DATA / "format_4_fit.h5"
    assert (loaded(old).format_version, loaded(new).format_version) == (2, 4)
    assert_same(loaded(old).drop_vars("seed"), new)
    assert_same(old, xr.load_dataset(old, engine="netcdf4"))
    assert ennui.summary(old).equals(ennui.summary(new))
    assert ennui.posterior(old, "voi").equals(ennui.posterior(new, "voi"))
    for use in (
        ennui.compare,
        lambda path: ennui.contrast(path, "aic", MEAN, VOI),
        lambda path: ennui.simulate("bandit", participants={"fit": path, **VOI}),
    ):
        assert_same(use(old), use(new))
    for options in ([], ["--runs", "--csv", "-"]):
        assert cli("summary", old, *options).stdout == cli("summary", new, *options).stdout != ""
    assert len(ennui.plot(old).axes) == len(ennui.plot(new).axes) > 4


def test_a_fit_of_release_0_2_0_can_be_followed_and_simulated():
    """Its candidates have no keys for columns and effects."""
    old = loaded(DATA / "format_2_fit.h5").sel(VOI)
    np.testing.assert_array_equal(ennui.simulate("bandit", participants=old).beta, old.beta)
    data = {"participant": [1, 1], "choice": [0, 1], "reward": [1.0, 0.0]}
    assert ennui.follow("bandit", data, fit=old).log_likelihood[0] == pytest.approx(np.log(1 / 3))


def test_one_participant_of_a_hierarchy_is_summarised():
    one = loaded(DATA / "format_4_fit.h5").isel(participant=1)
    table = ennui.summary(one)
    np.testing.assert_array_equal(table.beta_mean, one.beta)
    np.testing.assert_array_equal(table["beta:trial.effect"], one.effect.sel(term="beta:trial"))


@pytest.mark.parametrize("name", ["participant", "free_simulation", "frequency", "beta_draws"])
def test_a_changed_number_is_found_in_any_kind_of_variable(name):
    shutil.copy(DATA / "format_4_fit.h5", "fit.h5")
    with h5py.File("fit.h5", "r+") as file:
        file[name][0] = 7
    with pytest.raises(ennui.BadInput, match="damaged"):
        loaded("fit.h5")


def test_a_finished_fit_is_not_computed_again_unless_it_is_damaged(fit, fitted_cases):
    expected = ennui.fit(fit, "fit.h5", workers=1)
    for overwrite in (False, True):
        assert_same(ennui.fit(fit, "fit.h5", workers=1, overwrite=overwrite), expected)
    assert len(fitted_cases) == 4
    with h5py.File("fit.h5", "r+") as file:
        file["beta"][0] = 7
    with pytest.raises(ennui.BadInput, match=r"damaged.*--overwrite"):
        ennui.fit(fit, "fit.h5")
    assert_same(ennui.fit(fit, "fit.h5", overwrite=True), expected)


def test_a_fit_and_a_study_replace_each_other_only_with_overwrite(fit):
    ennui.run(STUDY, "out.h5")
    with pytest.raises(ennui.BadInput, match="holds a study"):
        ennui.fit(fit, "out.h5")
    ennui.fit(fit, "out.h5", overwrite=True)
    with pytest.raises(ennui.BadInput, match=r"a fit's result.*--overwrite"):
        ennui.run(STUDY, "out.h5")
    with pytest.raises(ennui.BadInput, match="give it as participants"):
        ennui.run("out.h5", "other.h5")
    assert "reward" in loaded(ennui.run(STUDY, "out.h5", overwrite=True))


def test_a_fit_keeps_a_result_that_arrived_while_it_ran(fit, monkeypatch):
    ennui.run(STUDY, "arriving.h5")

    def fit_beside_another_writer(*arguments):
        shutil.copy("arriving.h5", "fit.h5")
        return estimation.fit_alone(*arguments)

    monkeypatch.setattr(procedure, "fit_alone", fit_beside_another_writer)
    with pytest.raises(ennui.BadInput, match="holds a study"):
        ennui.fit(fit, "fit.h5", workers=1)
    assert_same("fit.h5", "arriving.h5")
    assert parts("fit.h5")


def test_only_the_tasks_of_a_damaged_part_are_done_again(fit, fitted_cases):
    leave_unfinished(fit)
    first = parts("fit.h5")[0]  # the first batch is a single task
    first.write_bytes(first.read_bytes()[:-1])
    fitted_cases.clear()
    resumed = ennui.fit(fit, "fit.h5", workers=1)
    assert len(fitted_cases) == 1
    assert not Path("fit.h5.parts").exists()
    assert_same(resumed, ennui.fit(fit))


def test_an_unfinished_fit_is_kept_from_other_fits_and_from_studies(fit):
    leave_unfinished(fit)
    saved = parts("fit.h5")
    with pytest.raises(ennui.BadInput, match=r"unfinished.*holdout is 0\.0 there, and 0\.2 here"):
        ennui.fit(fit | {"holdout": 0.2}, "fit.h5")
    for use in (lambda path: ennui.run(STUDY, path), ennui.merge, ennui.summary):
        with pytest.raises(ennui.BadInput, match="a fit"):
            use("fit.h5")
    assert parts("fit.h5") == saved
    assert "heldout_trials" in ennui.fit(fit | {"holdout": 0.2}, "fit.h5", overwrite=True)
    assert not Path("fit.h5.parts").exists()


def test_an_unfinished_study_is_kept_from_a_fit(fit):
    ennui.run(STUDY, "out.h5", shard="0/2")
    saved = parts("out.h5")
    with pytest.raises(ennui.BadInput, match="unfinished, holds a study"):
        ennui.fit(fit, "out.h5")
    assert parts("out.h5") == saved != []
    ennui.fit(fit, "out.h5", overwrite=True)
    assert not Path("out.h5.parts").exists()


def test_parts_that_outlived_their_result_are_removed(fit):
    leave_unfinished(fit)
    shutil.copytree("fit.h5.parts", "kept")
    ennui.fit(fit, "fit.h5")
    Path("kept").rename("fit.h5.parts")  # as after a kill just before the clean-up
    ennui.fit(fit, "fit.h5")
    assert not Path("fit.h5.parts").exists()


def test_a_killed_hierarchical_fit_resumes_to_the_same_numbers():
    simulated(12).to_csv("data.csv", index=False)
    text = ennui.show_study("two_rules").replace("two_rules.csv", "data.csv")
    text = text.replace("options = [1, 2, 3]", "hierarchical = true")
    Path("fit.toml").write_text(text, encoding="utf-8")
    with started(*ENNUI, "fit", "fit.toml", "--workers", 1):
        wait_until(lambda: len(parts("fit.h5")) > 2)
    assert not Path("fit.h5").exists()
    assert_same(ennui.fit("fit.toml", "fit.h5"), ennui.fit("fit.toml"))


def test_a_hierarchy_of_release_0_3_0_is_followed_on_its_own_link():
    old = loaded(DATA / "format_2_fit_with_draws.h5").sel(VOI)
    followed = ennui.follow("bandit", small_fit()["data"], fit=old)
    totals = followed.groupby("participant").log_likelihood.sum()
    np.testing.assert_allclose(totals, old.log_likelihood)
