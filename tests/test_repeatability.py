"""A run's numbers depend on the root seed, its seed and its condition's values, and no more."""

import dataclasses
import json
import os

import ennui
import numpy as np
import pytest
from ennui.models import BUNDLED, find_model
from ennui.store.part import gathered
from helpers import DATA, assert_same, computed_part, study_of
from twins.world import HARD

STUDIES = {
    "replay": {
        "record": ["events", "rest_map", "values"],
        "grid": {"tau": [0.04, 1], "maze": ["hard", "easy"], "episodes": [4, 2]},
    },
    "sequences": {"record": ["events"], "grid": {"gamma": [0.9, 0.5], "episodes": [3, 2]}},
    "bandit": {
        "record": ["beliefs"],
        "grid": {"belief": ["lattice", "gaussian"], "trials": [9, 4]},
    },
    "resource": {"grid": {"k": [0.1, 0.3], "trials": [9, 4]}},
    "control": {
        "record": ["weights"],
        "grid": {"reward_ratio": [1, 3], "iterations": [0, 2], "steps": [9, 5]},
    },
}


@pytest.mark.parametrize("model", BUNDLED)
def test_workers_batches_and_the_file_change_nothing(model, monkeypatch):
    expected = ennui.simulate(model, 7, workers=1, **STUDIES[model])
    assert_same(expected, ennui.simulate(model, 7, workers=2, **STUDIES[model]))
    assert_same(expected, ennui.run({"model": model, "seeds": 7, **STUDIES[model]}, "out.h5"))
    monkeypatch.setattr("ennui.dispatch.backlog.BATCH_BYTES", 1)
    assert_same(expected, ennui.run("out.h5", "again.h5"))


@pytest.mark.parametrize("model", BUNDLED)
def test_one_seed_alone_is_that_seed_among_others(model):
    grid = STUDIES[model]["grid"]
    among = ennui.simulate(model, 7, **STUDIES[model]).isel(condition=0, seed=5)
    alone = ennui.simulate(model, [5], **{name: values[0] for name, values in grid.items()})
    for name, values in alone.data_vars.items():
        np.testing.assert_array_equal(
            values[0, 0], among[name][tuple(map(slice, values.shape[2:]))]
        )


def keys(model="replay", **fields):
    return study_of(model, **fields).stream_keys.tolist()


def test_what_counts_towards_a_stream():
    (default,) = keys()
    assert keys(params={"beta": 5, "episodes": 20.0, "maze": f"{HARD}\nG = 1", "max_steps": 9}) == [
        default
    ]
    assert keys(grid={"max_bout": [5, 6]}) == [default, default]
    assert keys(grid={"tau": [1, 2]}, paired=True) == [default, default]
    assert keys(zip={"label": ["a", "b"], "tau": [1, 0.04]}) == [
        *keys(params={"tau": 1.0}),
        default,
    ]
    assert keys(params={"reward_scale": -0.0}) == keys(params={"reward_scale": 0})
    different = [
        *keys(grid={"tau": [0.04, 0.04, 0.04]}),
        *keys(root_seed=1),
        *keys(zip={"alpha": [0.1, 0.2], "gamma": [0.2, 0.1]}),
        *keys(
            "bandit",
            grid={"arm_mean": [[1, 0], [0, 0], [0, 1, 0], [0, 1]]},
            params={"arm_drift": 0},
        ),
    ]
    assert len(set(map(tuple, different))) == len(different)


def test_a_new_parameter_reseeds_nothing():
    model = find_model("replay")
    grown = dataclasses.replace(
        model, parameters=[ennui.Parameter("novel", 1.0), *model.parameters]
    )
    assert keys(grown, grid={"tau": [1, 2]}) == keys(grid={"tau": [1, 2]})


def test_a_drawn_root_seed_is_recorded():
    first, second = (ennui.simulate("replay", 2, root_seed=None) for _ in range(2))
    assert not first.equals(second)
    assert_same(first, ennui.simulate("replay", 2, root_seed=first.attrs["root_seed"]))


PINNED = [
    ("replay", {}),
    (
        "replay",
        {
            "maze": "t_maze",
            "gain": "residual",
            "successor": "uniform",
            "voi_max": 5,
            "shuffle_every": 5,
        },
    ),
    (
        "replay",
        {"rest": "fixed", "priority": "random", "slip": 0.1, "reward_noise": 0.2, "pessimism": 0.1},
    ),
    ("sequences", {"maze": "linear_track", "start_order": "cycle", "reward_noise": 0.1}),
    ("bandit", {}),
    ("bandit", {"belief": "gaussian", "arm_noise": 1, "arm_age": 2, "arm_prior_sd": 1}),
    ("resource", {}),
    ("control", {"iterations": 3}),
    (
        "control",
        {"iterations": 3, "optimizer": "ascent", "similarity": 0.3, "input_correlation": 0.2},
    ),
    ("control", {"iterations": 3, "input_rank": 3, "input_similarity": 0.5, "task": 1}),
]


@pytest.mark.parametrize(("model", "params"), PINNED, ids=str)
def test_a_models_numbers_change_only_with_its_revision(model, params):
    """After raising a revision, run this with PIN=1. A revision's numbers are never replaced."""
    path, key = DATA / "pinned.json", f"{model} {find_model(model).revision} {json.dumps(params)}"
    exact = {"precision": "double"} if model == "control" else {}  # singles differ by processor
    result = ennui.simulate(model, 3, **params | exact).drop_vars(
        "integration_error", errors="ignore"
    )
    found = {name: float(values.sum()) for name, values in result.data_vars.items()}
    pinned = json.loads(path.read_text())
    if os.environ.get("PIN") and key not in pinned:
        pinned[key] = found
        path.write_text(json.dumps(pinned, indent=1) + "\n")
    assert found == pytest.approx(pinned[key], rel=1e-7)
    earlier = pinned.get(f"{model} 1 {json.dumps(params)}", {})
    redefined = ("fatigue", "total_fatigue") if "rest" in params else ()
    for name in earlier.keys() - redefined:
        assert found[name] == pytest.approx(earlier[name], rel=1e-7)


@pytest.mark.parametrize("fields", [{"record": ["events", "values"]}, {"pool": 2}], ids=str)
def test_runs_that_share_arrays_keep_their_own_shapes(fields):
    mazes = ["S..\n...\n..G", "S.G", "S#.\n...\n.#G", "G..\n.#.\n..S"]
    grid = {"bumps": [True, False], "maze": mazes}
    study = study_of("replay", seeds=4, params={"episodes": 3}, grid=grid, **fields)
    rows = np.random.default_rng(0).permutation(study.design.row_count)

    together = computed_part(study, rows)
    assert sorted(together.numbers) == sorted(rows)
    alone = [computed_part(study, np.array([number])) for number in together.numbers]
    for name, values in gathered(alone, study.stored_outputs).arrays.items():
        np.testing.assert_array_equal(together.arrays[name], values)
