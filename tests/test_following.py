"""Likelihoods of choices and of paths, and the tables that they are read from."""

import pickle
from pathlib import Path

import ennui
import numpy as np
import pandas as pd
import pytest
from choices import TASK, paths_of, simulated, table_of
from twins.bandit import BanditTwin
from twins.replay import ReplayTwin
from twins.world import HARD

RULES = [
    {"trials": 30},
    TASK | {"beta": 1, "gamma": 0.7, "alpha": 0.8},
    TASK | {"beta": 30, "finite_horizon": True, "stickiness": 1, "lapse": 0.1},
    TASK | {"choice": "sd", "bonus": -0.5, "arm_persistence": 0.9, "arm_age": 2},
    TASK | {"choice": "mean", "belief": "delta", "learning_rate": 0.3, "stickiness": -1},
    TASK | {"choice": "ucb", "bonus": 2},
]


@pytest.mark.parametrize("params", RULES, ids=str)
def test_following_a_simulated_run_gives_back_its_values(params):
    result = ennui.simulate("bandit", 3, record="beliefs", **params)
    table = table_of(result)
    followed = ennui.follow("bandit", table, **params)
    for name in ("p_choice", "voi", "belief_mean", "belief_sd"):
        found = followed.filter(regex=f"^{name}_").to_numpy()
        np.testing.assert_allclose(found, result[name].values.reshape(found.shape), atol=1e-6)
    np.testing.assert_allclose(followed.boredom, result.boredom.values.ravel(), atol=1e-6)
    chance = followed.filter(like="p_choice").to_numpy()[table.index, table.choice]
    np.testing.assert_allclose(followed.log_likelihood, np.log(chance), atol=1e-12)
    assert ennui.likelihood("bandit", table, **params)([]) == pytest.approx(
        np.log(chance).sum(), rel=1e-7
    )


def test_blocks_forced_and_missed_trials_are_followed_as_the_twin_does():
    params = TASK | {"beta": 1, "finite_horizon": True, "stickiness": 0.5}
    table = (
        simulated(2, 12)
        .rename(columns={"participant": "block"})
        .assign(forced=lambda t: t.trial < 2)
    )
    table.loc[[4, 5, 17], ["choice", "reward"]] = np.nan
    expected = []
    for row in table.itertuples():
        if row.trial == 0:
            twin = BanditTwin(trials=12, **params)
        arm = None if np.isnan(row.choice) else int(row.choice)
        expected.append(
            np.nan if arm is None or row.forced else np.log(twin.decide(row.trial)[1][arm])
        )
        twin.observe(arm, row.reward)
    for given in (table, table.dropna()):
        found = ennui.follow("bandit", given, **params).log_likelihood
        np.testing.assert_allclose(found, np.array(expected)[given.index], atol=1e-6)
        assert ennui.likelihood("bandit", given, **params)([]) == pytest.approx(np.nansum(expected))


def test_a_very_unlikely_choice_is_not_impossible():
    data = {"choice": [0], "reward": [0.0]}
    assert ennui.follow("bandit", data, beta=5000).log_likelihood.item() == -5000
    assert ennui.likelihood("bandit", data, ["beta"], belief="gaussian")([5000]) == -5000


def test_the_function_takes_one_set_or_many_and_can_be_pickled():
    table, free = simulated(2), ["beta", "gamma", "arm_noise", "arm_drift_1"]
    function = pickle.loads(
        pickle.dumps(
            ennui.likelihood(
                "bandit",
                table,
                free,
                **{name: value for name, value in TASK.items() if name != "arm_noise"},
            )
        )
    )
    sets = np.random.default_rng(0).uniform(0.1, 0.9, (300, 4))
    sets[7, 1] = 1.5
    many = function(sets)
    assert many.tolist() == [function(values) for values in sets]
    assert many[7] == -np.inf
    followed = ennui.follow("bandit", table, **TASK | dict(zip(free, sets[0], strict=True)))
    assert many[0] == pytest.approx(followed.log_likelihood.sum(), rel=1e-7)


def test_data_as_people_have_it_reads_as_the_clean_table():
    clean = simulated(3, 20).assign(block=lambda t: t.trial // 8)
    clean.loc[5, ["choice", "reward"]] = np.nan
    messy = clean.assign(
        participant="s" + clean.participant.astype(str),
        trial=clean.trial % 8 + 1,
        choice=clean.choice.map({0: "left", 1: "middle", 2: "right"}),
        rt=0.4,
    ).rename(columns={"participant": "Subject", "choice": "key", "reward": "Reward"})
    messy = messy.sample(frac=1, random_state=0)
    messy.to_csv("data.csv", sep=";", decimal=",", na_rep="NA", index=False, encoding="utf-8-sig")
    given = {
        "columns": {"participant": "Subject", "choice": "key"},
        "options": ["left", "middle", "right"],
    }
    expected = ennui.follow("bandit", clean, **TASK).log_likelihood[messy.index]
    for data in (messy, "data.csv"):
        np.testing.assert_allclose(
            ennui.follow("bandit", data, **given, **TASK).log_likelihood, expected
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("trial,choice,reward\n1,0,1\n1,1,1", "row 3: trial 1 is repeated"),
        ("choice,reward\n0,1\n5,1", 'row 3: the choice "5" is not an option'),
        ("choice,reward\n0,1\n1,NA", "row 3: this choice has no reward"),
        ("choice,reward\n1,1\n2,1", r"options = \[1, 2\]"),
        ("choice,payoff\n0,1", 'no column "reward"'),
        ("blocks,choice,reward\n1,0,1", 'none named "block"'),
    ],
)
def test_faulty_choices_are_named(text, message):
    Path("data.csv").write_text(text)
    with pytest.raises(ennui.BadInput, match=message):
        ennui.follow("bandit", "data.csv")


def test_the_resource_account_follows_its_equations():
    data = {
        "effort": [2, 3, 1, 2],
        "credits": [4, 6, 2, 9],
        "choice": ["work", "work", "rest", "work"],
    }
    found = ennui.follow("resource", data, options=["rest", "work"], f0=1)
    fatigue = np.array([0, 0.64, 1.6, 0.8])
    lead = 2 * (np.array(data["credits"]) - (1 + fatigue) * 0.3 * np.square(data["effort"]) - 1)
    np.testing.assert_allclose(found.fatigue, fatigue)
    np.testing.assert_allclose(found.log_likelihood, -np.log1p(np.exp(-lead * [1, 1, -1, 1])))


FORK = {
    0: {0: [(0.7, 1, 0.0, False), (0.3, 2, 0.0, False)], 1: [(1.0, 2, 0.1, False)]},
    1: {0: [(0.5, 3, 1.0, True), (0.5, 3, 0.0, True)], 2: [(1.0, 0, 0.0, False)]},
    2: {0: [(1.0, 3, 0.2, True)]},
}


@pytest.mark.parametrize("params", [{}, {"bumps": False}, {"world": ennui.world(FORK)}], ids=str)
def test_following_a_simulated_path_gives_back_its_replays(params):
    result = ennui.simulate("replay", 2, record="events", episodes=8, **params)
    table = paths_of(result).rename(columns={} if "world" in params else {"state": "cell"})
    followed = ennui.follow("replay", table, **params)
    np.testing.assert_array_equal(followed.replays, table.rests)
    assert table.rests.sum() > 0
    np.testing.assert_allclose(
        followed.groupby("participant").fatigue.sum(), result.total_fatigue[0]
    )
    total = ennui.likelihood("replay", table, ["tau"], **params)([0.04])
    assert total == pytest.approx(followed.log_likelihood.sum())


def test_a_paths_likelihood_is_the_twins_through_a_change_of_maze():
    params = {"bumps": False, "rest": "never"}
    phases = [{"episodes": 3}, {"episodes": 2, "maze": "detour"}]
    table = paths_of(ennui.simulate("replay", record="events", phases=phases, **params))
    table["maze"] = np.where(table.episode < 3, "hard", "detour")
    twin, expected = ReplayTwin(**params), []
    twin.begin(0)
    for row, arrival in zip(table.itertuples(), table.state.shift(-1), strict=True):
        detour = HARD.replace("..#......\n.....#...", "..#....#.\n.....#.#.")
        twin.enter_phase(maze=HARD if row.maze == "hard" else detour, **params)
        expected.append(
            np.nan if np.isnan(row.action) else np.log(twin.policy(row.state)[int(row.action)])
        )
        if not np.isnan(row.action):
            twin.move(row.state, int(row.action), int(arrival), row.reward, row.episode)
    data = pd.DataFrame(
        {
            "episode": table.episode,
            "maze": table.maze,
            "row": table.state // 9,
            "column": table.state % 9,
        }
    )
    np.testing.assert_allclose(ennui.follow("replay", data, **params).log_likelihood, expected)


@pytest.mark.parametrize(
    ("cells", "params", "message"),
    [
        ([18, 19, 21], {}, "row 4: .* not neighbours"),
        ([18, 19, 20], {}, "row 4: this cell is a wall"),
        ([17, 8, 17], {}, "row 3: .* after this terminal cell"),
        ([0, 0], {}, "Add a column action"),
        ([18, 19], {"replay_success": 0.5}, "replay_success under 1 .* no exact likelihood"),
        ([18, 19], {"rest": "fixed"}, "ties at random"),
    ],
)
def test_a_faulty_path_is_named(cells, params, message):
    pd.DataFrame({"episode": 1, "cell": cells}).to_csv("paths.csv", index=False)
    with pytest.raises(ennui.BadInput, match=message):
        ennui.follow("replay", "paths.csv", **params)
