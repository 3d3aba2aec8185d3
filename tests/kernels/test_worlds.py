"""Tabular worlds: how they are given, and `replay` in them."""

from pathlib import Path

import ennui
import gymnasium
import numpy as np
import pandas as pd
import pytest
from helpers import assert_same, loaded
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from mazes import some_of
from replay_audit import assert_same_decisions, audit
from scipy import stats
from twins.world import HARD, Table, World

COIN = {0: {0: [(0.25, 1, 1.0, True), (0.75, 0, 0.0, False)], 2: [(1.0, 1, 0.0, True)]}, 1: {}}


def random_table(seed):
    """Actions differ by state, moves go one way, and a state may be both passed and ended in."""
    rng = np.random.default_rng(seed)
    states = rng.integers(2, 9)
    actions = rng.integers(1, 7)

    def outcomes(state):
        # A world keeps 12 digits of a chance, and the twin all. In 1024ths they are the same.
        count = rng.integers(1, 4)
        chances = (1 + rng.multinomial(1024 - count, rng.dirichlet(np.ones(count)))) / 1024
        arrivals = [(state + 1) % states, *rng.integers(states, size=2)]
        return [
            (p, int(to), float(rng.choice([0, 0, 1, -0.5])), bool(to == 0 or rng.random() < 0.1))
            for p, to in zip(chances, arrivals, strict=False)
        ]

    def offers():
        return {0, *np.flatnonzero(rng.random(actions) < 0.6).tolist()}

    return {state: {action: outcomes(state) for action in offers()} for state in range(states)}


SWITCHES = {
    "alpha": [0.3],
    "beta": [0.0, 50.0],
    "gamma": [0.5],
    "gain": ["residual"],
    "voi_max": [2.0],
    "pessimism": [0.4],
    "reward_scale": [3.0],
    "rest": ["never", "fixed"],
    "replay_success": [0.5],
    "break_time": [1.0],
}


@pytest.mark.parametrize("tuned", [True, False], ids=["tuned", "plain"])
@settings(max_examples=80)
@given(st.integers(0, 10**6))
@pytest.mark.filterwarnings("ignore:.*ended capped")
def test_the_twin_confirms_random_worlds(tuned, seed):
    table = random_table(seed)
    starts = [0, 1] if seed % 2 else [0]
    params = {"world": ennui.world(table, starts), "episodes": 4, "tuned": tuned}
    params |= some_of({"successor": ["uniform"]}, 0.3, seed)
    phases = [some_of(SWITCHES, 0.25, seed + n) for n in range(2)]
    trial = ennui.simulate("replay", [seed], phases=phases, max_steps=300, **params)
    assume(trial.status == 0 and trial.total_replays < 2000)
    audit(params | {"table": Table(table, starts)}, seed, phases)


@pytest.mark.parametrize("actions", [1, 7, 20, 300])
def test_a_world_may_have_any_number_of_actions(actions):
    """Vectors of 4, 8 and 32 lanes serve the first three, and the plain table the last."""
    rng = np.random.default_rng(actions)

    def outcomes():
        return [
            (0.5, int(to), rng.random() - (to < 5), to == 5)
            for to in rng.choice(6, 2, replace=False)
        ]

    table = {state: {action: outcomes() for action in range(actions)} for state in range(4)}
    table[4] = {actions - 1: [(1.0, 5, 1.0, True)]}
    params = {"world": ennui.world(table, [0]), "episodes": 6, "record": ["events", "values"]}
    tuned = ennui.simulate("replay", 3, **params)
    plain = ennui.simulate("replay", 3, tuned=False, **params)
    assert tuned.total_steps.sum() > 18
    assert_same_decisions(tuned, plain)
    np.testing.assert_allclose(tuned.q, plain.q, atol=1e-12)


def test_a_maze_given_as_a_table_is_that_maze():
    maze = World(HARD)
    table = {
        cell: {
            a: [(1, to, maze.rewards.get(to, 0), to in maze.rewards)]
            for a, to in enumerate(maze.next[cell])
        }
        for cell in np.flatnonzero(maze.walkable)
    }
    both = (
        ennui.simulate("replay", 20, paired=True, record="events", **place)
        for place in ({}, {"world": ennui.world(table, maze.starts)})
    )
    first, second = (ennui.events(each).drop(columns="event_evb") for each in both)
    assert first.equals(second)


def test_outcomes_come_as_often_as_the_table_says():
    log = ennui.events(ennui.simulate("replay", 200, world=ennui.world(COIN), record="events"))
    tries = log.query("event_kind == 0 and event_action == 0")
    assert set(log.event_action) == {0, 2}
    assert stats.binomtest(int(tries.event_next.sum()), len(tries), 0.25).pvalue > 0.001


def test_a_csv_is_the_same_world_and_the_result_holds_it():
    table = gymnasium.make("FrozenLake-v1").unwrapped.P
    rows = [(s, a, *each) for s in table for a in table[s] for each in table[s][a]]
    names = ["state", "action", "probability", "next_state", "reward", "done"]
    pd.DataFrame(rows, columns=names).sample(frac=1, random_state=0).to_csv("lake.csv")
    Path("lake.toml").write_text(
        'model = "replay"\nseeds = 5\nrecord = ["rest_map"]\nparams.world = "lake.csv"'
    )
    expected = ennui.simulate("replay", 5, world=ennui.world(table), record="rest_map")
    assert_same(ennui.run("lake.toml"), expected)
    Path("lake.csv").unlink()
    assert_same(ennui.run("lake.h5", "again.h5"), expected)
    assert "State" in [axes.get_xlabel() for axes in ennui.plot(loaded("again.h5")).axes]


END = [(1.0, 1, 0.0, True)]


@pytest.mark.parametrize(
    ("table", "starts", "message"),
    [
        ({0: {0: [(0.9, 1, 0.0, True)]}}, [0], "state 0, action 0 sum to 0.9"),
        ({0: {0: END, 1: [(1.0, 2, 0.0, False)]}, 2: {}}, [0], "state 2 has no action"),
        ({0: {0: END, 1: [(1.0, 7, 0.0, False)]}}, [0], "unknown next state 7"),
        ({0: {0: END}, 2: {0: [(1.0, 2, 0.0, False)]}}, [2], "start 2 can reach no end"),
        ({0: {0: END}}, [5], "start 5"),
        ({0: {0: [(1.0, 1, 0.0)]}}, [0], "probability, next state, reward, done"),
        ({0: {0: END}, 10_000: {0: END}}, [0], "limit of 10,000"),
    ],
)
def test_a_faulty_world_is_named(table, starts, message):
    with pytest.raises(ennui.BadInput, match=message):
        ennui.world(table, starts)


ROOMS = pd.DataFrame(
    [
        ("hall", "left", 1, "room", 0, False, True),
        ("hall", "right", 1, "out", 0.2, True, True),
        ("room", "open", 0.9, "out", 1, True, False),
        ("room", "open", 0.1, "hall", 0, False, False),
        ("room", "left", 1, "hall", 0, False, False),
    ],
    columns=["state", "action", "probability", "next_state", "reward", "done", "start"],
)


def through(*tables):
    """A study of runs that pass through these worlds."""
    for index, table in enumerate(tables):
        table.to_csv(f"{index}.csv", index=False)
    phases = [{"world": f"{index}.csv", "episodes": 5} for index in range(len(tables))]
    return {"model": "replay", "seeds": 20, "paired": True, "record": ["values"], "phases": phases}


@pytest.mark.parametrize("seed", range(5))
def test_a_name_means_one_thing_in_all_of_a_runs_worlds(seed):
    reversal = ROOMS.assign(reward=[0, 1, 0.2, 0, 0])
    shuffled = reversal.sample(frac=1, random_state=seed)
    assert_same(
        ennui.simulate(**through(ROOMS, shuffled)), ennui.simulate(**through(ROOMS, reversal))
    )


def test_a_later_world_may_have_other_names():
    before = {"a": {"go": [(1.0, "end", 1.0, True)], "wait": [(1.0, "a", 0.0, False)]}}
    after = {"b": {"go": [(1.0, "end", 2.0, True)]}, "a": {"jump": [(1.0, "b", 0.0, False)]}}
    phases = [{"world": ennui.world(table, ["a"])} for table in (before, after)]
    log = ennui.events(ennui.simulate("replay", 5, phases=phases, record="events"))
    steps = log.query("event_kind == 0 and event_episode >= 20")
    found = steps[["event_state", "event_action", "event_next", "event_reward"]].drop_duplicates()
    assert found.values.tolist() == [[0, 2, 2, 0], [2, 0, 1, 2]]


def test_the_order_of_rows_cannot_move_the_start_within_a_run():
    table = ROOMS.drop(columns="start")
    assert ennui.simulate(**through(table, table.iloc[[1, 0, 4, 3, 2]])).total_reward.all()
    with pytest.raises(ennui.BadInput, match="Give each file a start column"):
        ennui.simulate(**through(table, table[::-1]))


@pytest.mark.parametrize("name", ["FrozenLake", "CliffWalking", "Taxi"])
def test_an_environment_brings_its_own_starts(name):
    latest = max(key for key in gymnasium.registry if key.startswith(f"{name}-"))
    environment = gymnasium.make(latest)
    starts = {environment.reset(seed=seed)[0] for seed in range(4000 if name == "Taxi" else 5)}
    assert ennui.world(environment) == ennui.world(environment.unwrapped.P, sorted(starts))
    assert ennui.world(environment, [4]) == ennui.world(environment.unwrapped.P, [4])


def test_a_wrapper_that_changes_the_task_is_refused():
    lake = gymnasium.make("FrozenLake-v1")
    richer = gymnasium.wrappers.TransformReward(lake, lambda reward: 10 * reward)
    with pytest.raises(ennui.BadInput, match="the wrapper TransformReward"):
        ennui.world(gymnasium.wrappers.RecordEpisodeStatistics(richer))
    assert ennui.world(richer.unwrapped) == ennui.world(lake)


def test_an_environment_that_is_no_world_is_refused():
    with pytest.raises(ennui.BadInput, match="no table of outcomes"):
        ennui.world(gymnasium.make("CartPole-v1"))
    lake = gymnasium.make("FrozenLake-v1")
    lake.unwrapped.initial_state_distrib[:2] = 0.9, 0.1
    with pytest.raises(ennui.BadInput, match="not equally likely"):
        ennui.world(lake)


@pytest.mark.parametrize(
    "outcomes", [5, [(1.0, (1, 2), 0, True)], [(1.0, 1, 0, "no")], [(1.0, 0, 0, 0.5)]], ids=str
)
def test_a_worlds_table_with_a_malformed_outcome_is_refused(outcomes):
    with pytest.raises(ennui.BadInput, match="state 0, action 0 has the outcome"):
        ennui.world({0: {0: outcomes}})


def test_a_world_whose_actions_do_not_fill_a_vector_is_fitted():
    table = {
        0: [[(1, 1, 0, False)], [(1, 2, 0, False)]],
        1: [[(1, 3, 1, True)], [(1, 3, 0, True)]],
        2: [[(1, 3, 0, True)], [(1, 3, 0.5, True)]],
    }
    rows = []
    for episode, action in enumerate([1, 0, 0, 1, 0, 0]):
        rows += [(episode, 0, action, 0), (episode, 1 + action, 0, 1 - action)]
        rows.append((episode, 3, None, None))
    data = pd.DataFrame(rows, columns=["episode", "state", "action", "reward"])
    world = ennui.world(table, [0])
    free = {"beta": {"from": 0.1, "to": 10}}
    fit = ennui.fit({"model": "replay", "data": data, "params": {"world": world}, "free": free})
    plain = ennui.likelihood("replay", data, world=world, beta=fit.beta.item(), tuned=False)
    assert fit.log_likelihood.item() == pytest.approx(plain([]))
