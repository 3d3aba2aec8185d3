from pathlib import Path

import ennui
import numpy as np
import pytest
from helpers import assert_same, cli, loaded

SPLITS = {
    "replay": (
        "episodes",
        {"record": ["events", "values"], "voi_max": 1, "shuffle_every": 2, "maze": "t_maze"},
    ),
    "bandit": ("trials", {"record": ["beliefs"], "finite_horizon": True}),
    "control": ("steps", {"record": ["weights"], "iterations": 3, "discount": 0.5}),
    "resource": ("trials", {}),
}


@pytest.mark.parametrize("model", SPLITS)
def test_splitting_a_paired_run_changes_nothing(model):
    length, options = SPLITS[model]
    whole = ennui.simulate(model, 3, paired=True, **{length: 12}, **options)
    split = ennui.simulate(
        model, 3, paired=True, phases=[{length: n} for n in (5, 0, 1, 6)], **options
    )
    assert_same(split.drop_dims("phase"), whole)
    for name in {"total_steps", "total_reward", "switches", "fatigue", "value", "work"} & {*whole}:
        if whole[name].ndim == 2:
            np.testing.assert_allclose(split[f"{name}_by_phase"].sum("phase"), whole[name])


BREAK = """
model = "replay"
seeds = 4
params.rest = "never"
phase = [{ episodes = 3 }, { name = "break", episodes = 0, break_time = 20 }, { episodes = 3 }]
grid."break.replay_success" = [0.1, 1]
"""


def test_a_study_with_phases_is_swept_extended_sharded_and_run_again():
    Path("study.toml").write_text(BREAK)
    ennui.run("study.toml")
    wider = {"break.replay_success": [0.1, 0.5, 1], "2.episodes": [3, 4]}
    for shard in ("0/2", "1/2"):
        ennui.run("study.toml", seeds=6, settings=wider, shard=shard)
    extended = loaded(ennui.merge("study.h5"))
    assert_same(extended, ennui.run("study.toml", "fresh.h5", seeds=6, settings=wider))
    assert_same(extended, ennui.run("study.h5", "again.h5"))
    assert extended.phase_name.values.tolist() == ["0", "break", "2"]
    assert ennui.unstack(extended).steps.dims[:2] == ("break.replay_success", "2.episodes")


def test_summaries_and_plots_show_the_phases():
    Path("study.toml").write_text(BREAK)
    result = loaded(ennui.run("study.toml"))
    means = result.break_replays_by_phase.mean("seed")[:, 1]
    np.testing.assert_allclose(ennui.summary(result)["break.break_replays_mean"], means)
    assert cli("summary", "study.h5").stdout.count(" break ") == 2
    figure = ennui.plot(result)
    assert "break" in [text.get_text().strip() for text in figure.axes[0].texts]
    assert "phase" in [axes.get_xlabel() for axes in figure.axes]


def test_the_order_of_phases_tells_conditions_apart():
    result = ennui.simulate(
        "bandit", phases=[{}, {}], conditions={"0.beta": [1, 2], "1.beta": [2, 1]}
    )
    swapped = ennui.simulate("bandit", phases=[{"beta": 2}, {"beta": 1}])
    np.testing.assert_array_equal(result.reward[1], swapped.reward[0])
