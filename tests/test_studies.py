"""What a study file means, and what is refused."""

from pathlib import Path

import ennui
import numpy as np
import pandas as pd
import pytest
from ennui.running.sources import prepare
from ennui.study.file import bundled_texts
from ennui.study.settings import parse_setting
from helpers import ROOT, assert_same, cli, loaded
from twins.world import HARD


def coordinates(text, **settings):
    Path("study.toml").write_text(text)
    study = prepare("study.toml", settings=settings)[0]
    return {name: column.tolist() for name, column in study.design.coordinates.items()}


def test_designs_cross_in_the_order_written_with_the_last_fastest():
    Path("people.csv").write_text("label,beta\nann,1\nbo,2\n")
    found = coordinates(
        'model = "replay"\nconditions = "people.csv"\n[grid]\ntau = [1, 2]\nalpha = [0.1, 0.2]\n'
        '[zip]\nmaze = ["hard", "easy"]\nepisodes = [2, 3]'
    )
    assert found["label"] == ["ann"] * 8 + ["bo"] * 8
    assert found["tau"] == ([1] * 4 + [2] * 4) * 2
    assert found["alpha"] == [0.1, 0.1, 0.2, 0.2] * 4
    assert (
        list(zip(found["maze"], found["episodes"], strict=True)) == [("hard", 2), ("easy", 3)] * 8
    )


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("gamma = { from = 0.8, to = 0.99, count = 20 }", [n / 100 for n in range(80, 100)]),
        ('tau = { from = 0.001, to = 10, count = 5, scale = "log" }', [0.001, 0.01, 0.1, 1, 10]),
        ("reward_scale = { from = -0.1, to = 0.2, count = 4 }", [-0.1, 0, 0.1, 0.2]),
        ("episodes = { from = 10, to = 40, count = 4 }", [10, 20, 30, 40]),
    ],
)
def test_a_range_gives_the_numbers_that_one_would_type(line, expected):
    assert list(coordinates(f'model = "replay"\n[grid]\n{line}').values()) == [expected]


@pytest.mark.parametrize("method", ["sobol", "latin_hypercube"])
def test_a_sample_is_seeded_and_fills_every_stratum(method):
    text = f'model = "replay"\n[sample]\ncount = 16\nmethod = "{method}"\n'
    text += "alpha = { from = 0, to = 1 }\nepisodes = { from = 1, to = 4 }"
    found = coordinates(text)
    assert sorted(int(16 * alpha) for alpha in found["alpha"]) == list(range(16))
    assert np.bincount(found["episodes"]).tolist() == [0, 4, 4, 4, 4]
    assert found == coordinates(text)
    assert found != coordinates(text, root_seed=1)


def test_a_setting_replaces_what_the_study_says():
    text = 'model = "replay"\n[params]\nbeta = 2\n[grid]\ntau = [1, 2]\nalpha = [0.5, 0.6]'
    settings = dict(map(parse_setting, ["tau=.5", "beta=[3, 4]", "maze=easy", "paired=true"]))
    assert coordinates(text, **settings) == {"alpha": [0.5, 0.5, 0.6, 0.6], "beta": [3, 4, 3, 4]}
    study = prepare("study.toml", settings=settings)[0]
    params = study.design.params
    assert (params["tau"], params["maze"], study.paired) == (0.5, "easy", True)


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("0.1,0.5", [0.1, 0.5]),
        ("[.1,.5]", [0.1, 0.5]),
        ("True", True),
        ("TRUE", True),
        ("hard,easy", ["hard", "easy"]),
        ("x.csv", "x.csv"),
        ("{from=.1,to=1,count=2}", {"from": 0.1, "to": 1, "count": 2}),
    ],
)
def test_a_setting_is_read_as_people_type_it(typed, value):
    assert parse_setting(f"key={typed}") == ("key", value)


def test_a_setting_leaves_no_false_label(caplog):
    result = loaded(ennui.run("forgetting", seeds=1, settings={"iterations": 5}))
    assert "label" not in result.coords
    Path("rows.csv").write_text("group,beta\nsharp,9\nnoisy,1")
    study = {"model": "replay", "conditions": "rows.csv"}
    assert prepare(study, settings={"beta": 2})[0].design.values[0]["beta"].tolist() == [2]
    assert "group will be kept, though its values of beta are replaced" in caplog.text
    replaced = ennui.run(
        {"model": "replay", "grid": {"beta": [3]}}, settings={"conditions": "rows.csv"}
    )
    assert loaded(replaced).beta.values.tolist() == [9, 1]


def test_a_setting_gives_all_participants_one_value_and_keeps_their_ids():
    study = {"model": "bandit", "participants": {"id": ["a", "b"], "beta": [1, 9]}}
    result = loaded(ennui.run(study, settings={"beta": 2}))
    expected = ennui.simulate("bandit", participants={"id": ["a", "b"], "beta": [2, 2]})
    assert_same(result, expected.drop_vars("beta"))


def test_carry_may_name_a_column_of_conditions_which_are_all_carried():
    conditions = {"group": ["a", "b"], "beta": [1, 9]}
    result = ennui.simulate("bandit", conditions=conditions, carry="group")
    assert result.group.values.tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("fields", "stored"),
    [
        ({"keep": ["steps"]}, {"steps"}),
        (
            {"keep": ["outcomes"]},
            {"total_steps", "total_replays", "total_reward", "total_fatigue", "overall_rate"}
            | {"break_replays"},
        ),
        ({"keep": ["steps"], "record": ["values"]}, {"steps", "q", "m"}),
        ({"keep": ["q"], "record": ["values"]}, {"q"}),
        ({"keep": ["event_kind"]}, {"event_kind", "event_count"}),
    ],
)
def test_keep_stores_only_what_it_names_and_changes_no_number(fields, stored):
    kept = ennui.simulate("replay", 3, **fields)
    whole = ennui.simulate("replay", 3, record=["values", "events"])
    assert set(kept.data_vars) == stored | {"status"}
    assert all(kept[name].equals(whole[name]) for name in stored)


def test_files_from_windows_editors_and_paths_relative_to_the_study():
    Path("deep").mkdir()
    Path("deep/maze.txt").write_bytes(
        ("\ufeff" + HARD.replace("\n", " \r\n") + "\r\n\r\nG=1\r\n").encode()
    )
    Path("deep/study.toml").write_bytes(
        '\ufeffmodel = "replay"\r\nseeds = 3\r\n[params]\r\nmaze = "maze.txt"\r\n'.encode()
    )
    assert_same(ennui.run("deep/study.toml", "out.h5"), ennui.simulate("replay", 3))


def test_conditions_may_be_a_data_frame_a_mapping_or_a_file():
    frame = pd.DataFrame(
        {
            "tau": [0.1, 0.2],
            "episodes": [3, 4],
            "known_map": [True, False],
            "maze": ["easy", "hard"],
        },
        index=[7, 3],
    )
    frame.to_csv("rows.csv")
    expected = ennui.simulate("replay", conditions=frame)
    assert expected.row_name.values.tolist() == [7, 3]
    mapping = frame.to_dict("list")
    assert_same(expected.drop_vars("row_name"), ennui.simulate("replay", conditions=mapping))
    columns = {"tau": frame.tau, **frame.iloc[::-1, 1:]}
    assert_same(expected, ennui.simulate("replay", conditions=columns))
    assert_same(expected, ennui.simulate("replay", conditions="rows.csv"))


def test_an_arm_is_addressed_alone_or_in_a_list_of_lists():
    alone = ennui.simulate("bandit", 2, grid={"arm_drift_0": [1, 2]})
    listed = ennui.simulate("bandit", 2, conditions={"arm_drift": np.array([[1, 0], [2, 0]])})
    np.testing.assert_array_equal(alone.q_voi, listed.q_voi)
    np.testing.assert_array_equal(
        alone.q_voi[0], ennui.simulate("bandit", 2, arm_noise=[0, 0]).q_voi[0]
    )
    ragged = ennui.simulate("bandit", grid={"arm_mean": [[0, 1], [0, 1, 2]]}, arm_drift=1)
    assert ragged.voi.isnull().all("trial")[:, 0].values.tolist() == [
        [False, False, True],
        [False] * 3,
    ]


@pytest.mark.parametrize("name", bundled_texts())
def test_each_bundled_study_runs(name):
    assert not loaded(ennui.run(name, seeds=2)).status.any()


def test_a_users_own_folder_of_runs_hides_nothing_that_is_bundled():
    Path("runs/mazes").mkdir(parents=True)
    Path("runs/__init__.py").touch()
    Path("runs/fatigue.toml").write_text('model = "bandit"')
    Path("runs/mazes/hard.txt").write_text("SG")
    assert cli("run", "fatigue", "--seeds", 2).returncode == 0
    assert_same("fatigue.h5", ennui.run(ROOT / "runs/fatigue.toml", "direct.h5", seeds=2))


REPLAY, BANDIT = 'model = "replay"\n', 'model = "bandit"\n[params]\n'
MILLION = "{ from = 1, to = 2, count = 1e6 }"
REFUSED = {
    "seeds = 3": "names no model",
    'model = "repaly"': 'Did you mean "replay"',
    "model = ": "not valid TOML",
    REPLAY + "[grid]\ngama = [1]": (
        r'study.toml: \[grid\] "gama" is not a parameter of replay. Did you mean "gamma"\?'
    ),
    REPLAY + "tau = 1": r"Put it under \[params\]",
    REPLAY + "seed = 1": 'Did you mean "seeds"',
    REPLAY + "seeds = 0": "seeds must be a whole number ≥ 1",
    REPLAY + "seeds = [1, 1]": "more than once",
    REPLAY + "seeds = [-1]": "seeds must be",
    REPLAY + "seeds = true": "seeds must be",
    REPLAY + 'paired = "yes"': "true or false",
    REPLAY + 'record = ["event"]': 'Did you mean "events"',
    REPLAY + 'keep = ["step"]': 'Did you mean "steps"',
    REPLAY + "params = 3": "must map",
    REPLAY + '[params]\ntau = "1"': "tau must be a number",
    REPLAY + "[params]\ntau = true": "tau must be a number",
    REPLAY + "[params]\ntau = nan": "not nan",
    REPLAY + "[params]\nreward_scale = inf": "not inf",
    REPLAY + "[params]\nalpha = 1.5": "≤ 1, not 1.5",
    REPLAY + "[params]\nepisodes = 2.5": "whole number",
    REPLAY + "[params]\ntau = [1, 2]": "give it in the grid.*use phases",
    REPLAY + '[params]\nrest = "often"': '"rational" or "never" or "fixed"',
    REPLAY + '[params]\ngamma = 1\nsuccessor = "uniform"': "gamma < 1",
    REPLAY + "[params]\ntau = 1\n[grid]\ntau = [2]": "both params and grid",
    REPLAY + "[grid]\ntau = 1": "must be a list",
    REPLAY + "[grid]\ntau = []": "has 0 values",
    REPLAY + "[grid]\ntau = [1, -1]": "entry 2: tau must be",
    REPLAY + "[grid]\ntau = { from = 1, to = 2 }": 'lacks "count"',
    REPLAY + '[grid]\ntau = { from = 0, to = 2, count = 3, scale = "log" }': "above 0",
    REPLAY + "[zip]\ntau = [1, 2]\nbeta = [1]": "tau has 2, beta has 1",
    REPLAY + "[sample]\ntau = { from = 1, to = 2 }": 'lacks "count"',
    REPLAY + 'conditions = "absent.csv"': "cannot read absent.csv",
    REPLAY + '[params]\nmaze = "hrad"': 'Did you mean "hard"',
    REPLAY + '[params]\nmaze = "S..\\n.G"': "line 2: the maze is ragged",
    REPLAY + '[params]\nmaze = "..G"': "no start",
    REPLAY + '[params]\nmaze = "SG#S"': r"row 0, column 3.*reaches no terminal",
    REPLAY + '[params]\nmaze = "S.A"': "no reward for its terminal cell A",
    REPLAY + '[params]\nmaze = "S..\\n\\n..G"': "blank .* ambiguous",
    REPLAY + '[params]\nmaze = "SFFF\\nFHFG"': r"Floor is \. and a wall is #",
    REPLAY + '[params]\nmaze = "SG#A\\nA = 1"': "terminal cell A .* no start can reach",
    REPLAY + "[params]\nreplay_success = 0": "replay_success = 0 .* for ever",
    REPLAY + '[[phase]]\n[[phase]]\nsuccessor = "uniform"': "successor cannot change",
    REPLAY + '[[phase]]\n[[phase]]\nmaze = "easy"': "same height and width",
    REPLAY + "[[phase]]\nepisodes = 0": "every phase has 0 episodes",
    REPLAY + '[[phase]]\nname = "a"\n[grid]\n"b.tau" = [1]': "names no phase",
    REPLAY + "[[phase]]\ntau = 1\n[grid]\ntau = [1, 2]": "would go unused",
    'model = "sequences"\n[[phase]]': "takes no phases",
    'model = "control"\n[[phase]]\nhidden = 3': "hidden cannot change",
    REPLAY + "[population]\nalpha = { mean = 2, sd = 1 }": "within its bounds",
    REPLAY + '[sample]\nmethod = "saltelli"\ncount = 5\nalpha = [0.1, 1]': "power of 2",
    REPLAY + '[params]\nmaze = "S.G\\nB = 2"': "not in its grid",
    REPLAY + '[params]\nmaze = "S.G\\nG = nan"': "must be finite",
    REPLAY + '[params]\nmaze = "S.g\\n..."': "'g' is not a cell",
    REPLAY + f'[params]\nmaze = "SG{"." * 10_000}"': "limit of 10,000 cells",
    REPLAY + "[params]\nepisodes = 1e12": "output would take .* past the limit",
    REPLAY + "seeds = 1e8\n[grid]\ntau = [1, 2, 3]": "runs, past the limit",
    REPLAY + "seeds = 1e7\n[params]\nepisodes = 1e6": "disk space",
    REPLAY + f"[grid]\ntau = {MILLION}\nbeta = {MILLION}": "conditions, past the limit",
    'model = "control"\n[params]\nhidden = 100000': "memory would take .* past the limit",
    BANDIT + "arm_noise = 1": 'must be 0 with belief = "lattice"',
    BANDIT + "arm_mean = [0, 1, 2]": "unequal length",
    BANDIT + "arm_mean = [0]\narm_drift = 1": "at least two arms",
    BANDIT + "gamma = 1": "infinite horizon",
    BANDIT + "arm_drift_2 = 1": "addresses no arm",
    BANDIT
    + "[grid]\nforced_arm = [1, 2]": r"condition 1 \(forced_arm = 2\): forced_arm is not an arm",
}


@pytest.mark.parametrize(("text", "message"), REFUSED.items(), ids=REFUSED.values())
def test_bad_input_is_named_and_nothing_is_written(text, message):
    Path("study.toml").write_text(text)
    with pytest.raises(ennui.BadInput, match=message):
        ennui.run("study.toml", "out.h5")
    assert [path.name for path in Path().iterdir()] == ["study.toml"]


@pytest.mark.parametrize(
    "args",
    [
        ["run", "fatigue", "--set", "tau"],
        ["run", "fatigue", "--workers", "0"],
        ["run", "fatigue", "--shard", "3/3"],
        ["run", "fatigue", "-o", "."],
        ["run", "fatigeu"],
        ["summary", "absent.h5"],
        ["merge", "absent.h5"],
        ["plot", "absent.h5", "-o", "figure.gif"],
        ["models", "nothing"],
        ["studies", "nothing"],
        ["fit", "nothing"],
        ["sensitivity", "absent.h5"],
        ["reproduce", "--only", "phase_9"],
        ["reproduce", "--set", "gama=0.8"],
        ["reproduce", "--only", "tau_replay", "--set", "tau=1"],
        ["reproduce", "--only", "phase_1", "--set", "gamma=0.8,0.9"],
    ],
    ids=" ".join,
)
def test_the_command_refuses_with_one_line_and_code_2(args):
    done = cli(*args)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert not list(Path().iterdir())


def test_a_result_too_large_for_memory_is_refused():
    with pytest.raises(ennui.BadInput, match="would not fit in memory"):
        ennui.simulate("replay", 10**6, episodes=10**6)
