"""A variant is a model like any other. These are the manual's two."""

import pickle
import subprocess
import sys
from pathlib import Path

import ennui
import numpy as np
import pytest
from ennui.models import find_model
from helpers import ROOT, assert_same, cli, loaded
from manual import write_files

COSTLY = "costly.py:COSTLY"
PROGRESS = "progress.py:PROGRESS"
TASK = {"belief": "delta", "arm_mean": [0, 0], "arm_persistence": 0.5}


@pytest.fixture(autouse=True)
def _the_manuals_files(_in_an_empty_folder):
    write_files(ROOT / "docs" / "variants.md")


def edit(file, old, new):
    text = Path(file).read_text("utf-8")
    assert old in text
    Path(file).write_text(text.replace(old, new), "utf-8")


def test_at_no_cost_it_is_its_base_and_a_higher_cost_leaves_fewer_replays():
    swept = ennui.simulate(COSTLY, 30, grid={"cost": [0, 0.01, 0.1]})
    base = ennui.simulate("replay", 30)
    np.testing.assert_array_equal(swept.replays[0], base.replays[0])
    np.testing.assert_allclose(swept.fatigue[0], base.fatigue[0], rtol=1e-9)
    assert (swept.total_replays.mean("seed").diff("condition") < 0).all()


def test_boredom_follows_a_replaced_choice_value():
    grid = {"curiosity": [0, 1, 2]}
    result = ennui.simulate(PROGRESS, 5, grid=grid, forced_arm=0, record="beliefs", **TASK)
    value = result.belief_mean + result.curiosity * result.belief_sd
    expected = (value.sel(arm=1) - value.sel(arm=0)).isel(trial=slice(1, None))
    np.testing.assert_allclose(result.boredom[..., 1:], expected, atol=1e-12)
    np.testing.assert_allclose(result.mean_boredom, expected.mean("trial"), atol=1e-12)
    assert (result.mean_boredom.diff("condition") < 0).all()  # only the forced arm teaches


def test_it_resumes_and_extends_and_is_drawn_like_its_base():
    study = {"model": COSTLY, "seeds": 6, "record": ["rest_map"], "grid": {"cost": [0, 0.01]}}
    ennui.run(study, "out.h5", seeds=3, shard="0/2")
    ennui.run(study, "out.h5", seeds=3)
    assert_same(ennui.run(study, "out.h5"), ennui.run(study, "fresh.h5"))
    of_base = ennui.simulate("replay", 2, record=["rest_map"], grid={"tau": [0.04, 1]})
    panels = [ennui.plot(each[["rest_map"]]).axes for each in (of_base, loaded("out.h5"))]
    base_labels, own_labels = ([axes.get_ylabel() for axes in each] for each in panels)
    assert own_labels == base_labels


def test_its_rules_are_in_its_result_and_in_its_revision():
    ennui.run({"model": COSTLY}, "out.h5")
    assert loaded("out.h5").model_source == Path("costly.py").read_text("utf-8")
    with pytest.raises(ennui.BadInput, match="--model"):
        ennui.run("out.h5", "again.h5")
    edit("costly.py", "- run.cost", "- 2 * run.cost")
    with pytest.raises(ennui.BadInput, match="revision"):
        ennui.run({"model": COSTLY, "seeds": 2}, "out.h5")


def test_its_revision_does_not_depend_on_its_files_name():
    Path("renamed.py").write_text(Path("progress.py").read_text("utf-8"))
    assert find_model("renamed.py:PROGRESS").revision == find_model(PROGRESS).revision


def choice_value(run, mean, sd, voi):
    return mean


def test_without_a_file_its_result_still_has_its_rules():
    plain = ennui.variant("bandit", {"choice_value": choice_value})
    result = ennui.simulate(plain, 3, paired=True)
    assert "def choice_value(run, mean, sd, voi):\n    return mean" in result.model_source
    assert result.chosen.equals(ennui.simulate("bandit", 3, choice="mean", paired=True).chosen)


def test_without_a_file_its_likelihood_keeps_its_rules_in_another_process():
    notebook = {"__name__": "__main__"}
    exec(Path("progress.py").read_text("utf-8"), notebook)
    data = {"choice": [0, 0, 1, 0], "reward": [2.0, -1.0, 0.0, 1.0]}
    function = ennui.likelihood(notebook["PROGRESS"], data, ["curiosity"], **TASK)
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer)([2.0]))"
    there = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(function))
    assert float(there) == function([2.0]) != function([0.0])


def test_a_rule_that_does_not_compile_is_bad_input_for_a_likelihood_too():
    edit("costly.py", "- run.cost", "- run.cots")
    with pytest.raises(ennui.BadInput, match='Did you mean "cost"'):
        ennui.likelihood(COSTLY, {"episode": [1, 1], "cell": [18, 19]})([])


NOTEBOOK = """
import ennui

@ennui.kernel
def choice_value(run, mean, sd, voi):
    return mean + WEIGHTS[1] * run.bonus * sd

VARIANT = ennui.variant("bandit", {"choice_value": choice_value})
"""
CHOICES = {"choice": [0, 1, 1, 0], "reward": [2.0, 1.0, 1.0, -1.0]}


@pytest.fixture
def notebook():
    names = {"__name__": "__main__"}
    exec(NOTEBOOK, names)
    return names


def by_sd(bonus):
    return pytest.approx(ennui.likelihood("bandit", CHOICES, choice="sd", bonus=bonus)([]))


def test_a_likelihood_keeps_the_globals_that_it_was_made_with(notebook):
    functions = []
    for weight in (1.0, -1.0):
        notebook["WEIGHTS"] = 0.0, weight
        functions.append(ennui.likelihood(notebook["VARIANT"], CHOICES))
    assert [function([]) for function in functions] == [by_sd(1), by_sd(-1)]


def test_a_column_of_an_array_is_not_taken_for_an_earlier_one_that_has_since_changed(notebook):
    notebook["WEIGHTS"] = earlier = np.ones((2, 2))[:, 1]
    assert ennui.likelihood(notebook["VARIANT"], CHOICES)([]) == by_sd(1)
    earlier *= 80
    notebook["WEIGHTS"] = np.ones((2, 2))[:, 1]
    assert ennui.likelihood(notebook["VARIANT"], CHOICES)([]) == by_sd(1)


def test_one_variants_fit_gives_no_values_to_another(notebook):
    notebook["WEIGHTS"] = 0.0, 1.0
    variant = notebook["VARIANT"]
    fit = ennui.fit({"model": variant, "data": CHOICES, "free": {"bonus": {"from": 0, "to": 2}}})
    assert ennui.follow(variant, CHOICES, fit=fit).log_likelihood.notna().all()
    notebook["WEIGHTS"] = 0.0, -1.0
    with pytest.raises(ennui.BadInput, match="a fit of another bandit_variant"):
        ennui.follow(variant, CHOICES, fit=fit)
    with pytest.raises(ennui.BadInput, match="a fit of another bandit_variant"):
        ennui.simulate(variant, participants=fit)


def test_it_takes_phases_and_worlds():
    world = ennui.world(
        {
            0: {0: [(1.0, 1, 0, False)], 1: [(1.0, 0, 0, False)]},
            1: {0: [(1.0, 2, 1, True)], 1: [(1.0, 0, 0, False)]},
        }
    )
    phases = [{"episodes": 3, "cost": 100.0}, {"episodes": 3, "cost": 0.0}]
    result = ennui.simulate(COSTLY, 20, world=world, phases=phases, alpha=0.3)
    assert result.total_replays_by_phase.sum("seed").squeeze().astype(bool).values.tolist() == [
        False,
        True,
    ]


def test_it_is_fitted_beside_its_base_and_its_new_parameter_is_found():
    people = ennui.simulate(PROGRESS, 6, trials=400, curiosity=2, beta=2, **TASK).squeeze()
    data = {
        "participant": np.repeat(np.arange(6), 400),
        "choice": people.chosen.values.ravel(),
        "reward": people.reward.values.ravel(),
    }
    candidates = {
        "base": {"model": "bandit", "choice": "mean"},
        "curious": {"model": PROGRESS, "curiosity": {"from": 0, "to": 5}},
    }
    fit = {"data": data, "params": TASK | {"beta": 2}, "candidate": candidates}
    found = ennui.fit(fit, "fit.h5")
    assert found.model == "bandit, PROGRESS"
    assert (found.best_candidate == "curious").all()
    curious = found.sel(candidate="curious")
    assert (abs(curious.curiosity - 2) < 4 * curious.curiosity_se).all()
    values = ennui.follow(PROGRESS, data, fit=curious)
    assert values.log_likelihood.sum() == pytest.approx(curious.log_likelihood.sum().item())
    assert values.voi_0.isna().all()  # its choices never read VOI
    assert values.boredom.isna().sum() == 6  # each person's first trial


FOLLOW = """
import sys, ennui
path = {"episode": [0, 0, 0, 0, 1, 1, 1, 1], "cell": [0, 1, 2, 3, 0, 1, 2, 3]}
for file in sys.argv[1:]:
    print(ennui.likelihood(file + ":COSTLY", path, maze="S..G", cost=0.1)([]))
"""


@pytest.mark.slow
def test_two_variants_start_from_the_cache_and_never_run_each_others_rules(tmp_path, monkeypatch):
    """Each is compiled by a process of its own, and Numba would give the two the same symbols."""

    def follow(*files):
        done = subprocess.run(
            [sys.executable, "-c", FOLLOW, *files], capture_output=True, text=True, check=True
        )
        return done.stdout.split(), "Compiling" in done.stderr

    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    Path("dearer.py").write_text(Path("costly.py").read_text("utf-8"))
    edit("dearer.py", "- run.cost", "- 100 * run.cost")
    (costly,), was_compiled = follow("costly.py")
    (dearer,), _ = follow("dearer.py")
    assert was_compiled
    assert costly != dearer
    assert follow("costly.py", "dearer.py") == ([costly, dearer], False)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('{"evb_c"', '{"evbc"', r'Did you mean "evb_c"\?.*gain\(run, q, action, new_q\)'),
        ("need, value)", "need)", r"must be evb_c\(run, gain, need, value\), not evb_c\(run, g"),
        ("gain, need, value)", "need, gain, value)", r"must be evb_c\(run, gain, need, value\)"),
        ("need, value)", "need, *, value)", r"must be evb_c\(run, gain, need, value\)"),
        (": evb_c}", ": 3}", "must be a function"),
        ('"replay"', '"control"', "control has no rules"),
        ('"replay"', '"reply"', 'Did you mean "replay"'),
        ('Parameter("cost"', 'Parameter("tau"', "clashes"),
        ("- run.cost", "- run.cots", 'the rule evb_c of COSTLY reads .*Did you mean "cost"'),
        ("- run.cost", "- run.maze", "holds no list or document"),
        ('[ennui.Parameter("cost", 0.0)]', 'ennui.Parameter("cost", 0.0)', "must be a list"),
        ("return discount", "discount", "must return one number"),
        ("- run.cost", "- __import__('nothing')", "the rule evb_c of COSTLY does not compile"),
    ],
)
def test_a_faulty_variant_is_refused_with_what_is_right(old, new, message):
    edit("costly.py", old, new)
    with pytest.raises(ennui.BadInput, match=message):
        ennui.run("costly.toml")
    assert not list(Path().glob("*.h5*"))


@pytest.mark.parametrize("draw", ["numpy.random.random()", "ennui.normal(ennui.stream(run, 7))"])
def test_a_rule_that_draws_at_random_is_refused(draw):
    edit("costly.py", "import ennui\n", "import ennui, numpy\n")
    edit("costly.py", "- run.cost", f"- {draw}")
    with pytest.raises(ennui.BadInput, match="a rule cannot draw random numbers"):
        ennui.run("costly.toml")


def test_the_rules_are_listed_with_the_model():
    assert "evb_c(run, gain, need, value)" in cli("models", "replay").stdout
    assert cli("models", COSTLY, "--source").stdout == Path("costly.py").read_text("utf-8")
