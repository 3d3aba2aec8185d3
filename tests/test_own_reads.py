"""An own model runs the code and data that its author has now, or is refused."""

import dataclasses
import sys
from pathlib import Path

import ennui
import numpy as np
import pytest
from ennui.declare.reads import Reads
from helpers import loaded

MODEL = """
from pathlib import Path
import numpy as np
import ennui
{top}

{decorator}
def kernel(runs, y):
    for row, run in enumerate(runs):
        {line}

MODEL = ennui.Model(
    parameters=[ennui.Parameter("x", 1)],
    outputs=[ennui.Output("y", "", dtype="{dtype}")],
    kernel=kernel,
)
"""


def write_model(line, top="", dtype="float64", decorator="@ennui.kernel"):
    Path("mine.py").write_text(MODEL.format(line=line, top=top, dtype=dtype, decorator=decorator))
    return "mine.py:MODEL"


def test_a_changed_data_file_is_used_and_its_result_is_not_extended():
    model = write_model(
        "y[row] = DATA.sum()", 'DATA = np.loadtxt(Path(__file__).with_name("data.txt"))'
    )
    Path("data.txt").write_text("1 2 3")
    assert loaded(ennui.run({"model": model}, "first.h5")).y == 6
    Path("data.txt").write_text("10 20 30")
    assert loaded(ennui.run({"model": model}, "second.h5")).y == 60
    with pytest.raises(ennui.BadInput, match="revision"):
        ennui.run({"model": model, "seeds": 2}, "first.h5")


def test_a_renamed_file_extends_its_result_and_its_errors_have_the_new_name():
    model = write_model("y[row] = 6 // run.x")
    ennui.run({"model": model, "seeds": 2}, "out.h5")
    Path("elsewhere").mkdir()
    Path("mine.py").rename("elsewhere/renamed.py")
    renamed = "elsewhere/renamed.py:MODEL"
    assert loaded(ennui.run({"model": renamed, "seeds": 3}, "out.h5")).y.shape == (1, 3)
    with pytest.raises(ennui.RunFailed, match=r"renamed\.py, line"):
        ennui.simulate(renamed, x=0)


@pytest.mark.parametrize("decorator", ["ennui.kernel", "numba.njit"])
def test_a_changed_helper_is_used(decorator, monkeypatch):
    Path("lab").mkdir()
    monkeypatch.syspath_prepend("lab")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    model = write_model("y[row] = labtools.scaled(run.x)", "import labtools")
    for factor in (2, 300):
        helper = f"import ennui, numba\n@{decorator}\ndef scaled(x):\n    return {factor} * x"
        Path("lab/labtools.py").write_text(helper)
        assert ennui.simulate(model).y == factor


def test_a_changed_global_of_a_notebook_is_used():
    notebook = {"__name__": "__main__"}
    write_model("y[row] = SCALE * TABLE[0]", "SCALE, TABLE = 2, np.ones(3)")
    exec(Path("mine.py").read_text(), notebook)
    assert ennui.simulate(notebook["MODEL"]).y == 2
    notebook["SCALE"] = 5
    assert ennui.simulate(notebook["MODEL"]).y == 5
    notebook["TABLE"][0] = 3
    assert ennui.simulate(notebook["MODEL"]).y == 15


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"line": "y[row] = np.random.random()"}, "ennui.stream"),
        ({"line": "y[row] = np.random.default_rng().random()", "decorator": ""}, "ennui.stream"),
        ({"line": "np.random.seed(run.seed); y[row] = np.random.random()"}, "ignore root_seed"),
        *(
            ({"line": f"y[row] = {draw}", "top": top, "decorator": ""}, "ignore root_seed")
            for top, draw in [
                ("", "np.random.default_rng(run.seed).random()"),
                ("from numpy.random import RandomState", "RandomState(run.seed).rand()"),
                ("import random", "random.Random(int(run.seed)).random()"),
                ("from scipy import stats", "stats.norm(0, 1).rvs(random_state=run.seed)"),
                ("import pandas", 'pandas.Series([1, 2]).sample(random_state=run["seed"]).sum()'),
            ]
        ),
        ({"line": "fill(y)", "top": "@ennui.kernel\ndef fill(y):\n    y = 1.0"}, "line 7 assigns"),
        (
            {
                "line": "fill(y)",
                "top": "def fill(y):\n    y = np.ones(3)\n    y[0] = 2",
                "decorator": "",
            },
            "line 6 assigns",
        ),
        ({"line": 'y[row] = run.x == "fast"'}, "Line 10 compares a number with text"),
        ({"line": 'y[row] = run.x in ("fast", "slow")'}, "compares a number with text"),
        ({"line": "y[row] = row"}, "cannot be repeated"),
        ({"line": "y = run.x"}, 'assigns to the name "y"'),
        ({"line": "y[row] = 200", "dtype": "int8"}, "gave y a value that does not fit"),
        ({"line": 'y[row] = len(open("mine.py.txt").read())', "decorator": ""}, "as it runs"),
    ],
)
def test_what_would_give_a_wrong_number_is_refused(model, message):
    Path("mine.py.txt").touch()
    with pytest.raises(ennui.BadInput, match=message):
        ennui.run({"model": write_model(**model), "seeds": 40}, "out.h5")
    assert not Path("out.h5").exists()


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("y[row] = 5 // (run.x - 7)", "ZeroDivisionError"),
        ("y[row] = 2 ** (1 - 2 * (run.x == 7))", "ValueError: a whole number has no negative"),
        ("y[row] = np.ones(3).flat[3 * (run.x == 7)]", "IndexError"),
    ],
)
def test_an_error_names_its_line_and_condition_and_costs_only_its_runs(line, error):
    study = {"model": write_model(line), "seeds": 50, "grid": {"x": list(range(20))}}
    with pytest.raises(ennui.RunFailed, match=rf"50 of 1,000 .*x = 7.*mine.py, line 10: {error}"):
        ennui.run(study, "out.h5")
    assert ennui.summary("out.h5").runs.tolist() == [50] * 7 + [0] + [50] * 12


def test_a_summary_counts_missing_values():
    result = ennui.simulate(write_model("y[row] = np.nan if run.seed % 2 else 1.0"), 10)
    np.testing.assert_array_equal(ennui.summary(result)[["y_mean", "y_missing"]], [[1, 5]])


@pytest.mark.parametrize(
    "name", ["subject-info/ages.txt", "r-packages/ages.txt", "ages-info.txt", "ages.tmp"]
)
@pytest.mark.parametrize("mode", ["r", "r+"])
def test_no_name_hides_a_file_that_is_read_on_the_way(name, mode):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("3")
    with pytest.raises(ennui.BadInput, match="as it runs"):
        ennui.simulate(write_model(f'y[row] = open("{name}", "{mode}").read()', decorator=""))


@pytest.mark.parametrize("first", ["run", "runs"])
def test_a_helpers_number_may_be_named_like_an_output(first):
    helper = f"""
@ennui.kernel
def step({first}, y, rested):
    if rested:
        y = 0.0
    return y + 2
"""
    assert ennui.simulate(write_model("y[row] = step(run, y[row] + 5, True)", helper)).y == 2
    assert ennui.simulate(write_model("y[row] = step(run, y[row], False)", helper)).y == 2


def test_a_generator_may_be_seeded_from_a_stream():
    top = (
        "@ennui.kernel\ndef draw(run):\n    return int(1e15 * ennui.uniform(ennui.stream(run, 0)))"
    )
    model = write_model("y[row] = np.random.default_rng(draw(run)).gamma(2)", top, decorator="")
    assert ennui.simulate(model).y != ennui.simulate(model, root_seed=1).y


def test_chance_at_the_top_of_the_file_is_data():
    model = write_model("y[row] = TABLE[0]", "TABLE = np.random.default_rng(1).random(3)")
    assert ennui.simulate(model).y == np.random.default_rng(1).random()


def test_a_field_that_a_later_release_adds_to_a_declaration_moves_no_revision():
    def revision(*fields, **values):
        kind = dataclasses.make_dataclass("Parameter", fields)
        kind.__module__ = f"ennui.moved_{len(fields)}"
        return Reads().name_of(kind(**values))

    later = "unit", str, ""
    assert revision("name", name="x") == revision("name", later, name="x")
    assert revision("name", name="x") != revision("name", later, name="x", unit="s")
