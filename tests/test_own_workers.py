"""A model gives the same bits in a process that has none of its author's files."""

import importlib
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import cloudpickle
import ennui
import pytest
from ennui.declare import pickling
from ennui.models import find_model
from helpers import assert_same

HELPER = """
from pathlib import Path
from typing import NamedTuple
import ennui
import numpy as np

with Path(__file__).with_name("data.txt").open() as file:
    DATA = np.loadtxt(file)
LARGE = np.resize(DATA, (200_000, 2))[:, 1]  # compiled code points to it

class Pair(NamedTuple):
    low: float
    high: float

@ennui.kernel
def bounds(index):
    return Pair(DATA[0], DATA[index])

@ennui.kernel
def large(index):
    return LARGE[index]
"""
MODELS = """
import ennui
import helper
import numpy as np

@ennui.kernel
def simulate(runs, y):
    for row, run in enumerate(runs):
        y[row] = helper.bounds(run.index).high + ennui.normal(ennui.stream(run, 0))

@ennui.kernel
def follow(runs, data, log_likelihood):
    for row, run in enumerate(runs):
        log_likelihood[row] = -((run.x - helper.DATA[1]) ** 2)

@ennui.kernel
def choice_value(run, mean, sd, voi):
    return mean + helper.large(1) * sd

MODEL = ennui.Model(
    parameters=[ennui.Parameter("index", 1), ennui.Parameter("x", 0.0)],
    outputs=[ennui.Output("y", "")],
    kernel=simulate,
    likelihood=ennui.Likelihood(kernel=follow),
)
VARIANT = ennui.variant("bandit", {"choice_value": choice_value})
"""
WORKER = """
import pickle, sys
results = [pickle.loads(task)() for task in pickle.load(sys.stdin.buffer)]
sys.stdout.buffer.write(pickle.dumps(results))
"""


@pytest.fixture(autouse=True)
def _lab(_in_an_empty_folder):
    Path("lab").mkdir()
    Path("lab/data.txt").write_text("0.5 1.5 2.5")
    Path("lab/helper.py").write_text(HELPER)
    Path("lab/mine.py").write_text(MODELS)


def on_a_worker(*tasks, **environment):
    """Call pickled functions in a new process, after deleting the user's files."""
    shutil.rmtree("lab", ignore_errors=True)
    done = subprocess.run(
        [sys.executable, "-c", WORKER],
        input=pickle.dumps(tasks),
        capture_output=True,
        env=os.environ | environment,
    )
    assert done.returncode == 0, done.stderr.decode()
    return pickle.loads(done.stdout), done.stderr.decode()


def simulation(model, **params):
    return cloudpickle.dumps(lambda: ennui.simulate(model, 5, workers=1, **params))


@pytest.mark.parametrize("name", ["MODEL", "VARIANT"])
def test_a_model_arrives_with_its_data_and_the_module_beside_it(name):
    model = find_model(f"lab/mine.py:{name}")
    (there,), _ = on_a_worker(simulation(model))
    assert_same(there, ennui.simulate(model, 5))
    assert there.model_source == model.source


@pytest.mark.parametrize("name", ["MODEL", pytest.param("VARIANT", marks=pytest.mark.slow)])
def test_a_model_that_a_script_imports_arrives_too(name, monkeypatch):
    monkeypatch.syspath_prepend("lab")
    model = getattr(importlib.import_module("mine"), name)
    tasks = simulation(model), simulation(find_model(model))
    here = ennui.simulate(model, 5)
    del sys.modules["mine"], sys.modules["helper"]
    for there in on_a_worker(*tasks)[0]:
        assert_same(there, here)


def test_a_likelihood_arrives_with_its_data():
    function = ennui.likelihood("lab/mine.py:MODEL", {"choice": [0, 1]}, ["x"])
    assert on_a_worker(cloudpickle.dumps(lambda: function([0.5])))[0] == [-2.0]


def test_a_worker_still_checks_bounds_and_names_the_line():
    model = find_model("lab/mine.py:MODEL")

    def failure():
        try:
            ennui.simulate(model, index=3)
        except ennui.RunFailed as error:
            return str(error)

    (message,), _ = on_a_worker(cloudpickle.dumps(failure))
    assert "helper.py, line 17: IndexError" in message


def test_a_worker_unpickles_a_model_once_and_the_next_worker_starts_from_the_cache(tmp_path):
    model = find_model("lab/mine.py:MODEL")
    sent = cloudpickle.dumps(model)
    is_same = cloudpickle.dumps(lambda: pickle.loads(sent) is pickle.loads(sent))
    tasks = simulation(model), is_same
    (_, was_same), first_log = on_a_worker(*tasks, NUMBA_CACHE_DIR=str(tmp_path / "cache"))
    _, second_log = on_a_worker(*tasks, NUMBA_CACHE_DIR=str(tmp_path / "cache"))
    assert was_same
    assert "Compiling" in first_log
    assert "Compiling" not in second_log


NOTEBOOK = """
import dataclasses, enum, functools
import ennui, numba.experimental
import numpy as np
from numba.extending import register_jitable
{top}

def kernel(runs, y):
    y[:] = scaled(3)

MODEL = ennui.Model(parameters=[], outputs=[ennui.Output("y", "")], kernel={kernel})
"""
DATACLASS = """
@dataclasses.dataclass
class Task:
    scale: float
    @functools.cached_property
    def double(self):
        return 2 * self.scale
@functools.cache
def scaled(x):
    return Task(x).double
"""
JITCLASS = """
@numba.experimental.jitclass
class Agent:
    q: float
    def __init__(self, q):
        self.q = 2 * q
@ennui.kernel
def scaled(x):
    return Agent(x).q
"""
SIGNATURE = """
@register_jitable
def unrounded(x):
    return 2.1 * x
@numba.njit("int64(float64)")
def scaled(x):
    return unrounded(x)
"""
HELPERS = {
    "njit": "@numba.njit(fastmath=True)\ndef scaled(x):\n    return 2 * x",
    "signature": SIGNATURE,
    "ufunc": "@numba.vectorize(['int64(float64)'])\ndef scaled(x):\n    return 2.1 * x",
    "jitable": "@register_jitable\ndef scaled(x):\n    return 2 * x",
    "vectorize": "@numba.vectorize\ndef scaled(x):\n    return 2 * x",
    "recursive": "@ennui.kernel\ndef scaled(x):\n    return 0 if x == 0 else 2 + scaled(x - 1)",
    "enum": "N = enum.IntEnum('N', 'A B')\n@ennui.kernel\ndef scaled(x):\n    return x * N.B",
    "jitclass": JITCLASS,
    "dataclass": DATACLASS,
}


def test_each_kind_of_helper_arrives():
    tasks = []
    for kind, top in HELPERS.items():
        kernel = "kernel" if kind == "dataclass" else "ennui.kernel(kernel)"
        Path("lab/mine.py").write_text(NOTEBOOK.format(top=top, kernel=kernel))
        tasks.append(simulation(find_model("lab/mine.py:MODEL")))
    for _ in range(2):  # the second worker loads what the first has cached
        results, _ = on_a_worker(*tasks)
        assert [result.y.mean().item() for result in results] == [6] * len(HELPERS)


def test_a_module_arrives_whole_if_its_names_are_computed():
    Path("lab/rules.py").write_text("NAMES = ['double']\ndef double(x):\n    return 2 * x")
    top = "import rules\ndef scaled(x):\n    return getattr(rules, rules.NAMES[0])(x)"
    Path("lab/mine.py").write_text(NOTEBOOK.format(top=top, kernel="kernel"))
    (result,), _ = on_a_worker(simulation(find_model("lab/mine.py:MODEL")))
    assert result.y.mean() == 6


def test_a_worker_gets_the_globals_of_a_notebook_as_they_were_at_each_use():
    notebook = {"__name__": "__main__"}
    top = "@ennui.kernel\ndef scaled(x):\n    return SCALE * x"
    exec(NOTEBOOK.format(top=top, kernel="ennui.kernel(kernel)"), notebook)
    models = []
    for scale in (2, 5):
        notebook["SCALE"] = scale
        models.append(find_model(notebook["MODEL"]))
    results, _ = on_a_worker(*map(simulation, [*models, notebook["MODEL"]]))
    assert [result.y.mean().item() for result in results] == [6, 15, 15]


def test_a_bundled_model_travels_by_name():
    for name in ("bandit", "resource"):
        sent = cloudpickle.dumps(find_model(name))
        assert len(sent) < 200
        assert pickle.loads(sent).kernel is find_model(name).kernel


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [("_PYTHON", "2.7", "has Python 2.7"), ("installation_hash", lambda name: "", "of pandas")],
)
def test_a_worker_with_other_software_refuses_the_model(name, value, message, monkeypatch):
    top = "import pandas\ndef scaled(x):\n    return pandas.Series([x]).sum()"
    Path("lab/mine.py").write_text(NOTEBOOK.format(top=top, kernel="kernel"))
    sent = cloudpickle.dumps(find_model("lab/mine.py:MODEL"))
    monkeypatch.setattr(pickling, name, value)
    with pytest.raises(ennui.RunFailed, match=message):
        pickle.loads(sent)
