"""Summaries, plans and plots."""

import csv
import dataclasses
import io
import json
import tracemalloc
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import ennui
import numpy as np
import pandas as pd
import pytest
from ennui.analysis.moments import Moments, Rows
from ennui.analysis.summaries import summarise
from ennui.analysis.tables import with_error
from ennui.dispatch.progress import logging_progress
from ennui.models import find_model
from ennui.plots.style import save
from helpers import cli, loaded, make_symlink, walk_study

AWKWARD = ["=1+1", '<b>$x^$ & "q"', "_[red]\x1b[2J", "@a"]


@pytest.mark.parametrize(
    ("mean", "sem", "text"),
    [
        (2004.4, 11.3, "2004 ± 11"),
        (0.01078912, 9.8e-6, "0.0107891 ± 0.0000098"),
        (1.234567e-9, 2.5e-12, "1.2346e-09 ± 2.5e-12"),
        (0.0, 2.5e-12, "0 ± 2.5e-12"),
        (20.0, 0.0, "20"),
    ],
)
def test_a_mean_is_shown_to_its_errors_second_digit(mean, sem, text):
    assert with_error(mean, sem) == text


def test_moments_do_not_depend_on_the_blocks_and_keep_their_digits():
    values = 1e9 + np.random.default_rng(0).normal(size=(3, 50, 2))
    values[1, ::3] = np.nan
    moments, conditions = Moments(3, (2,)), np.arange(150) // 50
    for rows in np.split(np.arange(150), [1, 70, 71, 140]):
        moments.add(conditions[rows], Rows(values.reshape(150, 2)[rows]))
    np.testing.assert_allclose(moments.mean, np.nanmean(values, axis=1), rtol=1e-15)
    np.testing.assert_allclose(
        moments.sem, np.nanstd(values, axis=1, ddof=1) / np.sqrt(moments.count), rtol=1e-6
    )


@pytest.mark.filterwarnings("ignore:.*ended capped")
def test_the_summary_is_that_of_the_good_runs():
    result = loaded(
        ennui.run(
            {"model": "replay", "seeds": 40, "grid": {"max_steps": [1, 800, 10**6]}}, "out.h5"
        )
    )
    assert cli("summary", "out.h5", "--csv", "means.csv").returncode == 0
    means = pd.read_csv("means.csv")
    runs = pd.read_csv(io.StringIO(cli("summary", "out.h5", "--runs", "--csv", "-").stdout))
    assert means.flagged.tolist() == result.status.sum("seed").values.tolist()
    assert 0 < means.flagged[1] < 40
    np.testing.assert_array_equal(runs.total_steps, result.total_steps.values.ravel())
    np.testing.assert_allclose(
        means.total_fatigue_mean, runs.groupby("condition").total_fatigue.mean()
    )
    np.testing.assert_allclose(means.total_steps_sem, runs.groupby("condition").total_steps.sem())
    assert len(cli("summary", "out.h5", "--runs").stdout.splitlines()) == 121


def test_the_summary_shows_the_worst_integration_error():
    result = loaded(
        ennui.run({"model": "control", "seeds": 5, "params": {"iterations": 0}}, "out.h5")
    )
    assert f"{float(result.integration_error.max()):.2g}" in cli("summary", "out.h5").stdout


def test_users_text_stays_text():
    ennui.run(
        {
            "model": "replay",
            "seeds": 2,
            "zip": {"label": AWKWARD, "reward_scale": [-1, 1, 2, 3]},
            "params": {"episodes": 2},
        },
        "out.h5",
    )
    shown = cli("summary", "out.h5").stdout
    assert AWKWARD[1] in shown
    assert "_[red]" in shown
    assert "\x1b" not in shown
    rows = list(csv.DictReader(io.StringIO(cli("summary", "out.h5", "--csv", "-").stdout)))
    assert [row["label"] for row in rows] == ["'=1+1", *AWKWARD[1:3], "'@a"]
    assert rows[0]["reward_scale"] == "-1"
    assert cli("plot", "out.h5", "-o", "out.svg").returncode == 0
    assert AWKWARD[1] in [element.text for element in ElementTree.parse("out.svg").iter()]


def test_a_notebook_shows_a_models_text_as_text():
    bandit = find_model("bandit")
    outputs = [dataclasses.replace(output, description=AWKWARD[1]) for output in bandit.outputs]
    model = dataclasses.replace(bandit, description=AWKWARD[1], outputs=outputs)
    page = ElementTree.fromstring(f"<div>{ennui.describe_model(model)._repr_html_()}</div>")
    assert page.find("p").text.endswith(AWKWARD[1])
    assert AWKWARD[1] in [element.text for element in page.iter("td")]


def test_a_model_lists_its_rules_and_a_variant_marks_those_replaced():
    def bonus(run, sd):
        """Give the bonus for doubt.

        This line is not listed.
        """

    def decay(run, mean):
        pass

    def rules_of(**changes):
        model = dataclasses.replace(find_model("bandit"), **changes)
        tables = ennui.describe_model(model).tables
        return [rows for rows in tables if rows[0][0] == "Rule"]

    rules = {"bonus": bonus, "decay": decay}
    assert rules_of(rules={}) == []
    assert rules_of(rules=rules) == [
        [
            ["Rule", "Meaning"],
            ["bonus(run, sd)", "Give the bonus for doubt."],
            ["decay(run, mean)", ""],
        ]
    ]
    (rows,) = rules_of(rules=rules, replaced={"decay": decay})
    assert [row[-1] for row in rows] == ["Replaced", "no", "yes"]


def test_a_summary_does_not_depend_on_the_locale():
    ennui.run({"model": "replay", "zip": {"label": ["τ", "é"]}}, "out.h5")
    assert "τ" in cli("summary", "out.h5", env={"PYTHONIOENCODING": "latin-1"}).stdout


def test_an_export_never_replaces_a_result():
    before = ennui.run({"model": "replay"}, "out.h5").read_bytes()
    assert cli("summary", "out.h5", "--csv", "out.h5", "--overwrite").returncode == 2
    assert Path("out.h5").read_bytes() == before


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (["summary", "out.h5", "--csv", "mine.csv"], "mine.csv"),
        (["plot", "out.h5", "-o", "mine.svg"], "mine.svg"),
        (["reproduce", "--only", "voi_grows", "-o", "."], "index.html"),
    ],
    ids=["summary", "plot", "reproduce"],
)
def test_an_export_replaces_only_its_own_unchanged_file(command, name):
    ennui.run({"model": "bandit", "keep": ["switches"]}, "out.h5")
    assert [cli(*command).returncode for _ in range(2)] == [0, 0]
    edited = Path(name).read_text() + "a note of mine\n"
    Path(name).write_text(edited)
    refused = cli(*command)
    assert (refused.returncode, "--overwrite" in refused.stderr) == (2, True)
    assert Path(name).read_text() == edited
    assert cli(*command, "--overwrite").returncode == 0
    assert "a note of mine" not in Path(name).read_text()


@pytest.mark.parametrize(
    ("command", "link", "target"),
    [
        (["summary", "out.h5", "--csv"], "link.csv", "other.h5"),
        (["summary", "out.h5", "--csv"], "link.csv", "other.hdf5"),
        (["summary", "out.h5", "--csv"], "link.csv", "study.toml"),
        (["plot", "out.h5", "-o"], "link.png", "other.h5"),
        (["run", "study.toml", "-o"], "link.h5", "study.toml"),
    ],
    ids=str,
)
def test_a_link_does_not_lead_an_output_over_a_result_or_a_study(command, link, target):
    Path("study.toml").write_text('model = "bandit"')
    for name in ("out.h5", "other.h5", "other.hdf5"):
        ennui.run("study.toml", name)
    before = Path(target).read_bytes()
    make_symlink(Path(link), target)
    assert cli(*command, link, "--overwrite").returncode == 2
    assert Path(target).read_bytes() == before


@pytest.mark.parametrize("linked", ["file", "hard link", "folder"])
def test_a_checksum_is_never_written_through_a_link(linked):
    ennui.run({"model": "bandit"}, "out.h5")
    mine = Path("mine", "table.csv.sha256").absolute()
    mine.parent.mkdir()
    mine.write_text("a file of mine")
    if linked == "folder":
        make_symlink(Path(".ennui"), mine.parent)
    else:
        Path(".ennui").mkdir()
        link = Path(".ennui", mine.name)
        (make_symlink if linked == "file" else Path.hardlink_to)(link, mine)
    assert cli("summary", "out.h5", "--csv", "table.csv").returncode == 0
    assert mine.read_text() == "a file of mine"


def test_a_copy_of_an_export_is_the_users():
    ennui.run({"model": "bandit"}, "out.h5")
    Path("mine.csv").write_text(cli("summary", "out.h5", "--csv", "-").stdout)
    assert cli("summary", "out.h5", "--csv", "mine.csv").returncode == 2


def test_a_fits_trials_neither_replace_its_data_nor_join_it():
    Path("a.csv").write_text("choice,reward\n0,1\n1,0\n")
    Path("fit.toml").write_text('model = "bandit"\ndata = "*.csv"')
    assert cli("fit", "fit.toml", "--trials", "a.csv", "--overwrite").returncode == 2
    for _ in range(2):
        assert "Read 1 participant," in cli("fit", "fit.toml", "--trials", "trials.csv").stderr
    before = Path("fit.h5").stat().st_ino
    assert cli("fit", "fit.toml", "--trials", "trials.csv", "--overwrite").returncode == 0
    assert Path("fit.h5").stat().st_ino == before


@pytest.mark.filterwarnings("ignore:.*ended capped")
def test_a_figure_counts_the_flagged_runs():
    result = ennui.simulate("replay", 40, grid={"max_steps": [800, 10**6]})
    count = result.status.sum().item()
    assert f"{count} of 80 runs are flagged" in ennui.plot(result).get_supxlabel()
    assert f"{count} of 80 runs have no value" in ennui.plot(result.steps).get_supxlabel()


def test_a_crossed_sample_gets_a_legend_and_a_constant_no_panel():
    sample = {"count": 8, "beta": {"from": 1, "to": 5}}
    result = ennui.simulate(
        "replay", sample=sample, grid={"tau": [0.1, 1]}, keep=["total_steps", "total_reward"]
    )
    (axes,) = ennui.plot(result).axes
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["tau=0.1", "tau=1"]


def test_a_plan_of_endless_runs_is_a_bound():
    assert ennui.plan({"model": "sequences", "params": {"bout": 10**12}}).is_lower_bound


def test_a_log_shows_signs_of_life_and_the_pace_of_late(monkeypatch, capsys):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr("ennui.dispatch.progress.time", clock)
    now = 0
    log = logging_progress("slow")
    for step, done in enumerate([0, 0, 10, 9000, 9011, 9022, 9033]):
        now = 11 * step
        log(done, 9133)
    first, *_, last = capsys.readouterr().err.splitlines()
    assert first == "slow: 0/9,133 runs after 11.0 s"
    assert last == "slow: 9,033/9,133 runs, 1.00 runs/s, 100.0 s left"


def test_a_plan_gives_the_size_and_writes_nothing():
    study = {
        "model": "replay",
        "seeds": 300,
        "record": ["events"],
        "grid": {"maze": ["easy", "hard"]},
    }
    plan = ennui.plan(study, "out.h5")
    assert not list(Path().iterdir())
    assert (plan.conditions, plan.runs) == (2, 600)
    assert plan.file_bytes == pytest.approx(ennui.run(study, "out.h5").stat().st_size, rel=0.3)


def test_a_plan_of_pools_gives_the_size_and_need_not_compute_a_whole_one():
    study = {"model": "bandit", "seeds": 950, "pool": 10, "grid": {"trials": [50, 100]}}
    plan = ennui.plan(study, "out.h5")
    assert (plan.runs, plan.pools, plan.advice) == (1900, 190, "")
    assert plan.file_bytes == pytest.approx(ennui.run(study, "out.h5").stat().st_size, rel=0.01)

    huge = ennui.plan(study, seeds=10**9, pool=10**9, workers=8)
    assert (huge.runs, huge.workers, huge.is_lower_bound) == (2 * 10**9, 2, False)
    assert "A smaller `pool`" in huge.advice


def test_a_plan_stores_a_part_of_a_large_study_whose_conditions_differ_in_shape():
    people = {"population": {"beta": {"mean": 5, "sd": 1}}, "seeds": 4000}
    study = {"model": "replay", "record": ["events"], "grid": {"maze": ["easy", "hard"] * 9}}
    plan = ennui.plan(study | people)
    assert 0 < plan.storing_seconds < plan.seconds
    assert not list(Path().iterdir())


def test_a_plan_names_pool_if_the_disk_is_too_small():
    done = cli("plan", "boredom", "--seeds", 10**6, "--set", "trials=100000", "--set", "record=[]")
    assert "too little" in done.stdout
    assert "`pool = " in done.stdout
    assert not list(Path().iterdir())


def labels(figure):
    assert all(
        axes.get_xlabel() and axes.get_ylabel()
        for axes in figure.axes
        if axes.get_label() != "<colorbar>"
    )
    return [(axes.get_xlabel(), axes.get_ylabel()) for axes in figure.axes]


def test_a_sweep_is_drawn_with_its_means_and_its_maps_and_rasters():
    result = ennui.simulate("replay", 5, grid={"tau": [1, 0.1, 0.5]}, record=["events", "rest_map"])
    figure = ennui.plot(result)
    found = labels(figure)
    assert (found.count(("Column", "Row")), found.count(("Time (steps)", "Run"))) == (3, 3)
    (line,) = figure.axes[found.index(("tau", "total_steps"))].lines
    np.testing.assert_allclose(line.get_ydata(), result.total_steps.mean("seed").sortby("tau"))
    course = figure.axes[found.index(("episode (from 0)", "replays"))]
    np.testing.assert_allclose(
        [line.get_ydata() for line in course.lines], result.replays.mean("seed")
    )


def test_a_variant_gets_its_bases_plots_and_a_namesake_does_not():
    result = ennui.simulate("replay", 2, record=["events", "rest_map"])

    def as_if_from_a_file(**header):
        study = json.dumps(json.loads(result.study) | header)
        return result.assign_attrs(study=study, model_source="# a researcher's file")

    variant = as_if_from_a_file(model="COSTLY", base="replay")
    assert labels(ennui.plot(variant)) == labels(ennui.plot(result))
    assert ("Column", "Row") in labels(ennui.plot(variant))
    assert ("Column", "Row") not in labels(ennui.plot(as_if_from_a_file(model="replay")))


def test_conditions_that_have_lost_their_values_are_drawn_by_number():
    result = ennui.simulate("bandit", 2, grid={"beta": [1, 3]})
    (axes,) = ennui.plot(result.switches.drop_vars("beta")).axes
    assert axes.get_xlabel() == "condition"
    assert [tick.get_text() for tick in axes.get_xticklabels()] == ["0", "1"]


def test_two_parameters_make_a_heat_map_and_a_sample_a_scatter():
    result = ennui.simulate(
        "bandit", 2, grid={"beta": [3, 1], "gamma": [0.1, 0.5, 0.9]}, keep=["switches"]
    )
    figure = ennui.plot(result)
    assert labels(figure)[0] == ("gamma", "beta")
    np.testing.assert_allclose(
        figure.axes[0].collections[0].get_array(),
        ennui.unstack(result).switches.mean("seed").sortby("beta"),
    )
    sample = {"count": 16, "beta": {"from": 1, "to": 5}, "gamma": {"from": 0, "to": 0.9}}
    figure = ennui.plot(ennui.simulate("bandit", sample=sample, keep=["switches"]))
    assert [x for x, _ in labels(figure)] == ["beta", "gamma"]
    assert len(figure.axes[0].collections[0].get_offsets()) == 16


@pytest.mark.filterwarnings("ignore:.*ended capped")
@pytest.mark.parametrize(
    ("model", "options", "kind", "magic"),
    [
        ("control", {"iterations": 0, "record": "weights"}, "pdf", b"%PDF"),
        (
            "bandit",
            {"grid": {"arm_mean": [[0, 1], [1, 2]], "trials": [1, 5], "choice": ["voi", "ucb"]}},
            "png",
            b"\x89PNG",
        ),
        ("sequences", {"record": "events", "episodes": 3}, "svg", b"<?xml"),
        (
            "replay",
            {"max_steps": 1, "record": ["events", "rest_map", "values"], "grid": {"tau": [1, 2]}},
            "png",
            b"\x89PNG",
        ),
    ],
)
def test_any_result_is_drawn(model, options, kind, magic):
    save(ennui.plot(ennui.simulate(model, **options)), Path(f"figure.{kind}"))
    assert Path(f"figure.{kind}").read_bytes().startswith(magic)


def test_summaries_and_plots_hold_a_small_part_of_the_file():
    path = ennui.run(walk_study("[params]\nlength = 200", seeds=120_000), "out.h5")
    ennui.plot(ennui.simulate("replay"))  # so that no import is counted
    tracemalloc.start()
    summarise(path)
    ennui.plot(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 4
