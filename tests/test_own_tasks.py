"""A researcher's own tasks for `control`: giving them, sweeping them, and running them again."""

import json
from pathlib import Path

import ennui
import numpy as np
import pytest
from ennui import limits
from helpers import assert_same, cli, loaded

QUICK = {"hidden": 4, "steps": 6, "pretrain_steps": 10, "iterations": 3, "student_sd": 0.3}


def moments(tasks=2, inputs=3, outputs=2, seed=0, dtype=float):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(tasks, 20, inputs)).astype(dtype)
    y = x @ rng.normal(size=(tasks, inputs, outputs)).astype(dtype)
    pairs = {"sigma_x": (x, x), "sigma_xy": (x, y), "sigma_y": (y, y)}
    return {name: a.swapaxes(1, 2) @ b / 20 for name, (a, b) in pairs.items()}


def test_drawn_tasks_given_as_ones_own_have_the_same_run():
    params = QUICK | {"paired": True, "record": "weights", "precision": "double"}
    drawn = ennui.simulate("control", tasks=3, inputs=4, outputs=2, **params)
    teachers = drawn.teacher.values[0, 0]
    transposed = teachers.swapaxes(1, 2)
    own = ennui.tasks(sigma_x=[np.eye(4)] * 3, sigma_xy=transposed, sigma_y=teachers @ transposed)
    for sizes in {}, {"inputs": 4, "outputs": 2}:
        again = ennui.simulate("control", tasks=own, **params, **sizes)
        for name in drawn.data_vars:
            np.testing.assert_allclose(again[name], drawn[name], rtol=1e-7, atol=1e-10)


def test_tasks_of_any_sizes_are_swept_beside_drawn_ones_and_each_run_is_as_it_is_alone():
    values = [ennui.tasks(**moments()), 3, ennui.tasks(**moments(4, 5, 1))]
    swept = ennui.simulate("control", 2, grid={"tasks": values}, **QUICK)
    assert swept.tasks.values.tolist() == [str(value) for value in values]
    assert swept.sizes["past_task"] == 3
    for condition, value in enumerate(values):
        alone = ennui.simulate("control", 2, tasks=value, **QUICK)
        np.testing.assert_array_equal(swept.fatigue[condition], alone.fatigue[0])


def test_a_file_gives_the_runs_that_python_does_and_its_result_runs_again_without_it():
    Path("lab").mkdir()
    np.savez_compressed("lab/own.npz", samples=np.zeros(3), **moments())
    lines = [f"{name} = {value}" for name, value in QUICK.items()]
    text = "\n".join(['model = "control"', "seeds = 2", "[params]", 'tasks = "own.npz"', *lines])
    Path("lab/own.toml").write_text(text)
    assert cli("run", "lab/own.toml", "-o", "first.h5").returncode == 0
    by_path = ennui.simulate("control", 3, tasks=Path("lab/own.npz"), **QUICK)
    Path("lab/own.npz").unlink()

    expected = ennui.simulate("control", 3, tasks=ennui.tasks(**moments()), **QUICK)
    assert_same(by_path, expected)
    assert_same("first.h5", expected.isel(seed=slice(2)))
    assert_same(ennui.run("first.h5", seeds=3), expected)
    held = json.loads(loaded("first.h5").attrs["study"])["documents"]["tasks"]["own.npz"]
    np.testing.assert_allclose(json.loads(held)["sigma_xy"], moments()["sigma_xy"], rtol=0)


def test_a_table_and_a_setting_name_files_too():
    np.savez("a.npz", **moments())
    np.savez("b.npz", **moments(seed=1))
    Path("table.csv").write_text("tasks,dt\na.npz,0.025\nb.npz,0.025\n2,0.025\n")
    from_table = ennui.simulate("control", conditions="table.csv", **QUICK)
    study = {"model": "control", "params": QUICK | {"tasks": 5}}
    from_setting = loaded(ennui.run(study, "set.h5", settings={"tasks": ["a.npz", "b.npz", 2]}))
    assert len(np.unique(from_table.fatigue)) == 3
    np.testing.assert_array_equal(from_table.fatigue, from_setting.fatigue)


def test_a_result_is_not_extended_by_other_tasks_of_the_same_name():
    study = {"model": "control", "params": QUICK | {"tasks": "own.npz"}}
    np.savez("own.npz", **moments())
    ennui.run(study, "own.h5")
    np.savez("own.npz", **moments(seed=1))
    with pytest.raises(ennui.BadInput, match="it has other tasks"):
        ennui.run(study, "own.h5", seeds=2)


def test_moments_from_single_precision_are_taken_though_their_targets_have_no_noise():
    assert ennui.tasks(**moments(inputs=40, outputs=30, dtype=np.float32)).startswith("tasks_")


@pytest.mark.parametrize("scale", [1, 1e25])
def test_the_default_precision_reaches_the_value_of_double_even_past_the_range_of_single(scale):
    given = moments()
    given["sigma_x"] /= scale**2
    given["sigma_y"] *= scale**2
    both = {"precision": ["single", "double"]}
    result = ennui.simulate("control", tasks=ennui.tasks(**given), grid=both, **QUICK)
    single, double = result.value_trace.values[:, 0]
    assert single == pytest.approx(double, rel=1e-5)


def two_inputs(variances, cross):
    sigma_xy = np.reshape(cross, (2, 1))
    return {"sigma_x": [np.diag(variances)] * 2, "sigma_xy": [sigma_xy] * 2, "sigma_y": [[[1]]] * 2}


@pytest.mark.parametrize("unused", [0, -1e-16])
def test_an_input_that_is_never_used_is_taken(unused):
    assert ennui.tasks(**two_inputs([1, unused], [1, 0])).startswith("tasks_")


def spoiled(name, index, value):
    given = moments(tasks=3)
    given[name][index] = value
    return given


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (spoiled("sigma_xy", (1, 0, 0), np.nan), "sigma_xy of task 1 must hold finite"),
        (spoiled("sigma_y", (2, 0, 0), np.inf), "sigma_y of task 2 must hold finite"),
        (spoiled("sigma_x", (1, 0, 1), 9), "sigma_x of task 1 is not a covariance.*symmetric"),
        (spoiled("sigma_x", (2, 0, 0), -1), "sigma_x of task 2 is not a covariance.*negative"),
        (spoiled("sigma_y", 0, [[1, 2], [2, 1]]), "sigma_y of task 0 is not a covariance"),
        (spoiled("sigma_xy", (1, 0, 0), 50), "sigma_xy of task 1 is too large"),
        (moments() | {"sigma_xy": np.zeros((2, 2, 3))}, r"sigma_xy has the shape \(2, 2, 3\)"),
        (moments() | {"sigma_x": [np.eye(3), np.eye(4)]}, r"sigma_x .*Task 1's .* \(4, 4\)"),
        (moments() | {"sigma_x": np.eye(3)}, r"sigma_x has the shape \(3, 3\)"),
        (moments() | {"sigma_y": 1j * np.ones((2, 2, 2))}, "sigma_y must be an array of real"),
        (two_inputs([100, 1e-4], [0, 0.03]), "sigma_xy of task 0 is too large"),
        (two_inputs([1e6, -5], [0, 0]), "sigma_x of task 0 is not a covariance"),
        (moments(tasks=1), "at least two tasks"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_moments_are_refused_by_task_and_name(given, message):
    with pytest.raises(ennui.BadInput, match=message):
        ennui.tasks(**given)


def test_bad_files_are_refused(monkeypatch):
    np.savez("unnamed.npz", *moments().values())
    np.savez("pickled.npz", **moments() | {"sigma_x": np.array([None])})
    np.savez("spoiled.npz", **spoiled("sigma_x", (1, 0, 0), np.nan))
    np.savez("good.npz", **moments())
    np.save("one.npy", np.eye(2))
    Path("cut.npz").write_bytes(Path("good.npz").read_bytes()[:300])
    monkeypatch.setattr(limits, "TASK_NUMBERS", 20)
    messages = {
        "absent.npz": "cannot read absent.npz",
        "unnamed.npz": "has no sigma_x, but only arr_0, arr_1, arr_2",
        "pickled.npz": "not an .npz file of numbers",
        "one.npy": "not an .npz file",
        "cut.npz": "not an .npz file",
        "spoiled.npz": '"spoiled.npz" sigma_x of task 1',
        "good.npz": "more numbers than the limit",
    }
    for name, message in messages.items():
        with pytest.raises(ennui.BadInput, match=message):
            ennui.simulate("control", tasks=name)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"similarity": 0.5}, "similarity is for drawn tasks"),
        ({"grid": {"teacher_sd": [0.65, 1]}}, "teacher_sd is for drawn tasks"),
        ({"input_rank": 2}, "input_rank is for drawn tasks"),
        ({"inputs": 5}, "inputs is 5, but the given tasks have 3"),
        ({"grid": {"inputs": [3, 8]}}, "own tasks settle inputs"),
        ({"task": 2}, "the 2 tasks are numbered from 0 to 1"),
    ],
    ids=str,
)
def test_what_own_tasks_settle_is_refused(params, message):
    with pytest.raises(ennui.BadInput, match=message):
        ennui.simulate("control", tasks=ennui.tasks(**moments()), **params)


def test_a_value_from_python_that_is_of_another_kind_or_only_a_name_is_refused():
    own = ennui.tasks(**moments())
    with pytest.raises(ennui.BadInput, match=r"world cannot take what ennui\.tasks made"):
        ennui.simulate("replay", world=own)
    with pytest.raises(ennui.BadInput, match=r"only the name of what ennui\.tasks made"):
        ennui.simulate("control", grid={"tasks": np.array([own])})
