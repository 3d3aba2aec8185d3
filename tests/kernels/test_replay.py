import ennui
import numpy as np
import pytest
from helpers import numpy_stream
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from mazes import mazes, some_of
from scipy import stats
from twins.replay import ReplayTwin
from twins.world import HARD, softmax

pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered in scalar")
T_MAZE = "####B\n####.\nS....\n####.\n####A\nA = 1\nB = 5"
PIT = HARD.replace(".....#...", "...A.#...") + "\nA = -2"
EXPLORING = {
    "gain": "residual",
    "successor": "uniform",
    "known_map": True,
    "voi_max": 5,
    "shuffle_every": 2,
}


def check_rest(twin, event, bout_due, slack):
    """Asserts that the twin would decide likewise, and gives the EVB_C of the logged pair."""
    gain, benefit, evb_c = twin.scores(event.event_position)
    pair = event.event_state, event.event_action
    if twin.known.any():
        assert abs(event.event_evb - evb_c.max()) <= slack
    else:
        assert np.isnan(event.event_evb)
    margin = min(evb_c.max(), benefit.max()) - twin.replay_tolerance
    if event.event_kind == 0:
        assert margin <= slack if twin.rest == "rational" else not bout_due
        return 0
    assert margin >= -slack if twin.rest == "rational" else bout_due
    need = np.where(twin.known, twin.m[event.event_position][:, None], -np.inf)
    by_rule = {
        "evb": evb_c,
        "gain": gain,
        "need": need,
        "random": np.where(twin.known, 0.0, -np.inf),
    }
    priority = by_rule["evb" if twin.rest == "rational" else twin.priority]
    assert priority[pair] >= priority.max() - slack
    assert (event.event_next, event.event_reward) == (twin.next[pair], twin.reward[pair])
    return evb_c[pair]


def check_move(twin, event, u):
    world, state, arrival = twin.world, event.event_state, event.event_next
    assert state == event.event_position
    assert event.event_action == softmax(twin.q[state], twin.beta).cumsum().searchsorted(u, "right")
    assert (
        arrival in world.next[state]
        if twin.slip
        else arrival == world.next[state, event.event_action]
    )
    possible = world.rewards.values() if twin.shuffle_every else [world.rewards.get(arrival)]
    if arrival not in world.rewards:
        assert event.event_reward == 0
    elif not twin.reward_noise:
        assert event.event_reward in [twin.reward_scale * reward for reward in possible]


def audit(params, seed=0):
    """Follow one run's log with the twin, and hold every output to what it finds."""
    result = ennui.simulate("replay", [seed], record=["events", "values", "rest_map"], **params)
    run, log, twin = result.isel(condition=0, seed=0), ennui.events(result), ReplayTwin(**params)
    choices, time, rests = numpy_stream("replay", params, seed, 0), 0, np.zeros(twin.world.size)
    scale = max(1, abs(log.event_reward).max(), twin.voi_max)
    slack = 1e-12 * scale
    assert log.event_episode.unique().tolist() == list(range(twin.episodes))
    for episode, events in log.groupby("event_episode"):
        twin.begin(episode)
        starts, position = twin.world.starts, events.event_position.iloc[0]
        assert (
            position == starts[episode % len(starts)]
            if twin.start_order == "cycle"
            else position in starts
        )
        steps = replays = fatigue = 0
        for event in events.itertuples():
            assert event.event_position == position
            assert position not in twin.world.rewards
            assert event.event_time == pytest.approx(time)
            bout_due = twin.rest == "fixed" and episode > 0 and replays < twin.bout
            fatigue += check_rest(twin, event, bout_due, slack)
            if event.event_kind:
                twin.back_up(event.event_state, event.event_action)
                replays, time, rests[position] = replays + 1, time + twin.tau, rests[position] + 1
            else:
                check_move(twin, event, choices.random())
                twin.move(
                    position, event.event_action, event.event_next, event.event_reward, episode
                )
                steps, time, position = steps + 1, time + 1, event.event_next
        assert position in twin.world.rewards
        found = run.isel(episode=episode)
        assert (found.steps, found.replays, found.reward) == (steps, replays, event.event_reward)
        assert abs(found.fatigue.item() - fatigue) <= slack * (1 + replays)
        assert found.reward_rate == pytest.approx(event.event_reward / (steps + twin.tau * replays))
        np.testing.assert_allclose(found.q, twin.q, rtol=0, atol=slack)
    np.testing.assert_allclose(run.m, twin.m, atol=1e-12)
    assert (run.rest_map.values.ravel() == rests).all()
    assert run.overall_rate == pytest.approx(log.event_reward[log.event_kind == 0].sum() / time)
    for name in ("steps", "replays", "reward", "fatigue"):
        assert run[f"total_{name}"] == pytest.approx(run[name].sum().item())
    return log


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"maze": PIT, "episodes": 6},
        {"maze": T_MAZE, "episodes": 8, **EXPLORING},
        *({"maze": T_MAZE, "episodes": 5, name: value} for name, value in EXPLORING.items()),
        *(
            {"episodes": 3, "rest": "fixed", "priority": p}
            for p in ("evb", "gain", "need", "random")
        ),
    ],
    ids=str,
)
def test_the_twin_confirms_each_decision(params):
    assert audit(params).event_kind.sum() > 0


def test_one_short_run():
    params = {"maze": "S..\n.#A\n..G\nA = -1", "episodes": 4, "voi_max": 1}
    assert audit(params).event_kind.sum() > 0


SWITCHES = {
    "alpha": [0.3, 1.0],
    "beta": [0.0, 1.0, 1000.0],
    "gamma": [0.0, 0.5, 0.98],
    "tau": [0.0, 0.5, 1e6],
    "sr_rate": [0.0, 0.2, 1.0],
    "reward_scale": [-1.0, 3.0],
    "gain": ["residual"],
    "rho": [0.5],
    "successor": ["uniform"],
    "known_map": [True],
    "voi_max": [2.0],
    "hazard": [0.0, 0.5],
    "shuffle_every": [1, 2],
    "reward_noise": [0.3],
    "slip": [0.3],
    "start_order": ["cycle"],
    "pessimism": [0.4, 1.0],
    "rest": ["never", "fixed"],
    "bout": [0, 7],
    "priority": ["gain", "need", "random"],
}


@settings(max_examples=120)
@given(mazes(st.sampled_from([1, 5, -2, 0, 0.001, 1000, -1000])), st.integers(0, 10**6))
@pytest.mark.filterwarnings("ignore:.*ended capped")
def test_the_twin_confirms_random_worlds_under_every_switch(maze, seed):
    params = some_of(SWITCHES, 0.3, seed) | {"maze": maze, "episodes": 4}
    # An agent that fears every exit may never leave, and the twin is slow.
    trial = ennui.simulate("replay", [seed], max_steps=500, **params)
    assume(trial.status == 0 and trial.total_replays < 2000)
    audit(params, seed)


def test_ties_go_to_the_lowest_cell_then_action():
    log = ennui.events(
        ennui.simulate("replay", maze=T_MAZE, episodes=1, record="events", **EXPLORING)
    )
    assert (log.event_state[0], log.event_action[0]) == (9, 0)  # the mirror image is (19, 1)
    log = ennui.events(
        ennui.simulate("replay", maze="GSG", episodes=1, record="events", known_map=True, voi_max=1)
    )
    assert (log.event_kind[0], log.event_action[0]) == (1, 2)


def test_a_fixed_bout_breaks_ties_evenly():
    result = ennui.simulate(
        "replay",
        40,
        maze="S.G",
        episodes=2,
        rest="fixed",
        bout=200,
        priority="random",
        known_map=True,
        record="events",
    )
    counts = (
        ennui.events(result).query("event_kind == 1").value_counts(["event_state", "event_action"])
    )
    assert len(counts) == 8
    assert stats.chisquare(counts).pvalue > 0.001


def test_a_pit_caps_no_run():
    assert not ennui.simulate("replay", 2000, maze=PIT).status.any()


@pytest.mark.parametrize("cap", ["max_steps", "max_bout"])
def test_a_run_is_capped_only_if_it_would_pass_a_cap(cap):
    free = ennui.simulate("replay", record="events")
    kinds = "".join(map(str, free.event_kind.values))
    reached = int(free.steps.max()) if cap == "max_steps" else max(map(len, kinds.split("0")))
    assert ennui.simulate("replay", **{cap: reached}).total_steps == free.total_steps
    with pytest.warns(RuntimeWarning, match=f"1 of 1 runs ended capped.*{cap}"):
        capped = ennui.simulate("replay", record=["events", "values"], **{cap: reached - 1})
    assert (capped.status, capped.event_count, capped.sizes["event"]) == (1, 0, 0)
    assert all(capped[name].isnull().all() for name in ("steps", "fatigue", "total_steps", "q"))


def test_slips_noise_and_shuffles_have_their_stated_distributions():
    log = ennui.events(
        ennui.simulate(
            "replay", 300, maze=T_MAZE, slip=0.4, reward_noise=0.5, rest="never", record="events"
        )
    )
    rightward = log.query("event_state == 11 and event_action == 2")
    assert (
        stats.binomtest(int((rightward.event_next == 12).sum()), len(rightward), 0.7).pvalue > 0.001
    )
    assert (
        stats.kstest(log.query("event_next == 4").event_reward, stats.norm(5, 0.5).cdf).pvalue
        > 0.001
    )
    ends = ennui.events(
        ennui.simulate("replay", 600, maze=T_MAZE, episodes=10, shuffle_every=5, record="events")
    )
    ends = ends.query("event_kind == 0 and event_reward > 0")
    swapped = ((ends.event_next == 4) != (ends.event_reward == 5)).values.reshape(600, 2, 5)
    assert not swapped[:, 0].any()
    assert (swapped[:, 1] == swapped[:, 1, :1]).all()
    assert stats.binomtest(int(swapped[:, 1, 0].sum()), 600).pvalue > 0.001


def test_paired_agents_meet_the_same_world():
    result = ennui.simulate(
        "replay",
        20,
        maze="S..G..S",
        reward_noise=1,
        grid={"beta": [0, 5]},
        paired=True,
        record="events",
    )
    starts = (
        ennui.events(result).groupby(["condition", "seed", "event_episode"]).event_position.first()
    )
    assert (starts[0] == starts[1]).all()
    assert set(starts) == {0, 6}
    assert (result.reward[0] == result.reward[1]).all()
    assert (result.steps[0] != result.steps[1]).any()


def test_a_log_that_outgrows_its_buffer_changes_nothing(monkeypatch):
    record = ["events", "rest_map"]
    roomy = ennui.simulate("replay", 30, record=record)
    monkeypatch.setattr("ennui.models.maze_agents._LOG_ROWS", 2500)
    assert ennui.simulate("replay", 30, record=record).equals(roomy)
