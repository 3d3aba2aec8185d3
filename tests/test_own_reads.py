"""An own model runs the code and data that its author has now, or is refused."""

import importlib
import sys
from pathlib import Path

import ennui
import numpy as np
import pytest
from ennui.models import find_model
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


@pytest.mark.parametrize(
    "line",
    [
        "z = y; y = 0.0; z[row] = 1 + y",
        "y = y[: len(runs)]; y[:] = 1",
        "y, n = y.reshape(-1), 1; y[row] = n",
        "y = np.asarray(y); y[row] = 1",
        "y = np.add(y, 1, out=y)",
        "y += 1",
        "y = filled(y)",
        "y[row] = sum([y for y in (0.5, 0.5)])",
        "clip(y, 3.0)",
    ],
)
def test_a_kernel_that_fills_its_output_is_not_refused(line):
    top = "def filled(a):\n    a[:] = 1\n    return a\n"
    top += "def clip(out, y):\n    y = min(y, 1)\n    out[:] = y"
    assert ennui.simulate(write_model(line, top, decorator="")).y == 1


@pytest.mark.parametrize(
    "line", ["y = y + 1", "y = np.zeros_like(y); y[row] = 1", "y = y.copy()", "y, n = 1, 2"]
)
def test_an_assignment_that_leaves_an_output_unfilled_is_refused(line):
    with pytest.raises(ennui.BadInput, match='line 10 assigns to the name "y"'):
        ennui.simulate(write_model(line))


@pytest.mark.parametrize("line", ["y = learn(y, run.x)", "y = y[0]", "y = y[y == 0]; y[row] = 1"])
def test_a_copy_that_looks_like_a_view_is_refused(line):
    top = "def learn(y, x):\n    return y + x"
    with pytest.raises(ennui.BadInput, match='assigns to the name "y"'):
        ennui.simulate(write_model(line, top, decorator=""))


def test_a_view_may_be_filled_with_zeros():
    assert ennui.simulate(write_model("y = y[: len(runs)]; y[row] = 0")).y == 0


DECLARED_TYPES = {
    "locals": "@numba.njit(locals={'z': numba.TYPE})\ndef f(x):\n    z = x\n    return z",
    "argument": "@numba.njit('float64(TYPE)')\ndef f(x):\n    return x",
    "result": "@numba.njit('TYPE(float64)')\ndef f(x):\n    return x",
    "vectorize": "@numba.vectorize(['TYPE(float64)'])\ndef f(x):\n    return x",
    "jitclass": (
        "@numba.experimental.jitclass([('q', numba.TYPE)])\n"
        "class Agent:\n    def __init__(self, q):\n        self.q = q\n"
        "@ennui.kernel\ndef f(x):\n    return Agent(x).q"
    ),
}


@pytest.mark.parametrize("kind", DECLARED_TYPES)
def test_a_helpers_declared_types_are_part_of_what_a_kernel_reads(kind):
    model = write_model("y[row] = f(0.1)", "from helper import f")

    def result_with(dtype):
        text = DECLARED_TYPES[kind].replace("TYPE", dtype)
        Path("helper.py").write_text(f"import ennui, numba.experimental\n{text}")
        return ennui.simulate(model)

    assert result_with("float32").y == float(np.float32(0.1))
    assert result_with("float64").y == 0.1
    assert find_model(model).revision == find_model(model).revision


@pytest.mark.parametrize(
    "table",
    [
        "TABLE = collections.defaultdict(lambda: VALUE)",
        "class T(dict):\n    def __missing__(self, key):\n        return VALUE\nTABLE = T()",
        "class T(list):\n    __getitem__ = lambda self, i: self.x\nTABLE = T()\nTABLE.x = VALUE",
    ],
)
def test_a_container_is_more_than_its_items(table):
    top = f"import collections\nVALUE = float(Path('value.txt').read_text())\n{table}"
    model = write_model("y[row] = TABLE[0]", top, decorator="")
    for value in (2, 5):
        Path("value.txt").write_text(str(value))
        assert ennui.simulate(model).y == value


def typed_at_the_prompt(line, **options):
    write_model(line, **options)
    names = {"__name__": "__main__"}
    exec(Path("mine.py").read_text(), names)
    return names


@pytest.mark.parametrize("decorator", ["@ennui.kernel", ""])
def test_slips_are_found_without_source(decorator):
    for line, message in [("y = run.x", "assigns"), ("y[row] = np.random.rand()", "np.random")]:
        with pytest.raises(ennui.BadInput, match=message):
            ennui.simulate(typed_at_the_prompt(line, decorator=decorator)["MODEL"])
    correct = typed_at_the_prompt("y = y[: len(runs)]; y[row] = run.seed", decorator=decorator)
    assert ennui.simulate(correct["MODEL"], 3).y.values.tolist() == [[0, 1, 2]]


DRAW = """
@ennui.kernel
def draw(run):
    return int(1e15 * ennui.uniform(ennui.stream(run, 0)))
def generator(seed):
    return np.random.default_rng(seed)
"""


@pytest.mark.parametrize(
    "seeded",
    ["np.random.default_rng(draw(run))", "generator(draw(run))", "generator(run.stream_key)"],
)
def test_the_seed_may_be_read_beside_a_properly_seeded_generator(seeded):
    line = f"group = run.seed % 2; rng = {seeded}; y[row] = group + rng.random()"
    result = ennui.simulate(write_model(line, DRAW, decorator=""), 4)
    assert np.floor(result.y.values).tolist() == [[0, 1, 0, 1]]


@pytest.mark.parametrize(
    "line",
    [
        "y[row] = generator(run.seed).random()",
        "key = 7 + int(run.seed); y[row] = draw(run) + generator(seed=key).random()",
        "y[row] = np.random.Generator(np.random.PCG64(run.seed)).random()",
    ],
)
def test_the_seed_is_followed_to_a_generator(line):
    with pytest.raises(ennui.BadInput, match="ignore root_seed"):
        ennui.simulate(write_model(line, DRAW, decorator=""))


def test_a_distribution_of_scipy_may_be_evaluated():
    model = write_model("y[row] = norm.cdf(0)", "from scipy.stats import norm", decorator="")
    assert ennui.simulate(model).y == 0.5


def test_a_global_named_like_a_parameter_is_not_part_of_the_revision():
    notebook = typed_at_the_prompt("y[row] = run.x")
    before = find_model(notebook["MODEL"]).revision
    notebook["x"] = 5
    assert find_model(notebook["MODEL"]).revision == before


def test_a_dataclass_and_a_private_constant_of_a_class_are_part_of_the_revision():
    top = """
import dataclasses
@dataclasses.dataclass
class Task:
    scale: float = 2.0
    offsets: list = dataclasses.field(default_factory=list)
    _BIAS = 1
TASK = Task()
"""
    notebook = typed_at_the_prompt("y[row] = TASK.scale + TASK._BIAS", top=top, decorator="")
    assert ennui.simulate(notebook["MODEL"]).y == 3
    revisions = [find_model(notebook["MODEL"]).revision for _ in range(2)]
    notebook["TASK"].scale = 3.0
    revisions.append(find_model(notebook["MODEL"]).revision)
    notebook["Task"]._BIAS = 2
    revisions.append(find_model(notebook["MODEL"]).revision)
    assert revisions[0] == revisions[1]
    assert len(set(revisions)) == 3


def write_with_helper(folder, factor):
    Path(folder).mkdir(exist_ok=True)
    helper = f"import ennui\n@ennui.kernel\ndef scaled(x):\n    return {factor} * x\n"
    Path(folder, "helper.py").write_text(helper)
    write_model("y[row] = helper.scaled(run.x)", "import helper")
    Path("mine.py").replace(Path(folder, "mine.py"))
    return f"{folder}/mine.py:MODEL"


def test_each_model_imports_the_module_beside_it_and_sees_an_edit(monkeypatch):
    first, second = write_with_helper("first", 2), write_with_helper("second", 3)
    monkeypatch.syspath_prepend("second")
    imported_by_the_script = importlib.import_module("helper")
    try:
        assert [ennui.simulate(each).y.item() for each in (first, second, first)] == [2, 3, 2]
        write_with_helper("second", 4)  # of the same size, and perhaps in the same second
        assert ennui.simulate(second).y == 4
    finally:
        assert sys.modules.pop("helper") is imported_by_the_script


def test_a_result_keeps_the_text_of_the_module_beside_its_model():
    model = write_with_helper("lab", 2)
    ennui.run({"model": model}, "out.h5")
    texts = [Path("lab", name).read_text() for name in ("mine.py", "helper.py")]
    assert loaded("out.h5").model_source == "\n\n# ===== helper.py =====\n".join(texts)
    write_with_helper("lab", 3)
    with pytest.raises(ennui.BadInput, match="revision"):
        ennui.run({"model": model, "seeds": 2}, "out.h5")


@pytest.mark.parametrize("files", [["tools/sizes.py"], ["tools/sizes.py", "tools/__init__.py"]])
def test_a_package_may_lie_beside_a_model(files):
    Path("tools").mkdir()
    model = write_model("y[row] = tools.sizes.SIZE", "import tools.sizes")
    for size in (2, 3):
        for file in files:
            Path(file).write_text(f"SIZE = {size}")
        result = ennui.simulate(model)
        assert result.y == size
        assert f"# ===== tools/sizes.py =====\nSIZE = {size}" in result.model_source


def test_a_module_beside_a_model_must_be_imported_at_the_top():
    Path("helper.py").write_text("SIZE = 2")
    with pytest.raises(ennui.BadInput, match="Import it at the top of the file"):
        ennui.simulate(write_model("import helper; y[row] = helper.SIZE", decorator=""))
