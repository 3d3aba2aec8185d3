"""The `replay` model in mazes: against its twin, and its tuned forms against the plain ones."""

import ennui
import numpy as np
import pytest
from choices import paths_of
from helpers import computed_part, study_of
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from mazes import mazes, some_of
from mutation import idle_equations
from replay_audit import assert_same_decisions, audit
from scipy import stats
from twins.world import HARD, World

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


@pytest.mark.parametrize("rest", ["never", "rational"])
@pytest.mark.parametrize("params", [{}, {"bumps": False}, {"tuned": False}], ids=str)
def test_the_twin_confirms_a_trace(params, rest):
    phases = [{"episodes": 3}, {"episodes": 1, "trace": 0}, {"episodes": 2, "trace": 1}]
    assert len(audit({"maze": T_MAZE, "trace": 0.7, "rest": rest} | params, 2, phases))


def test_a_trace_that_diverges_makes_a_path_impossible_and_gives_no_nan():
    walks = paths_of(ennui.simulate("replay", episodes=300, beta=0, rest="never", record="events"))
    function = ennui.likelihood(
        "replay",
        walks.rename(columns={"state": "cell"}),
        ["alpha"],
        rest="never",
        trace=1,
        gamma=0.99,
    )
    assert function([1.0]) == -np.inf
    assert np.isfinite(function([0.001]))


def test_a_trace_spreads_reward_back_along_a_corridor():
    params = {"maze": "S..G", "bumps": False, "episodes": 1, "rest": "never", "trace": 0.5}
    runs = ennui.simulate("replay", 20, record="values", **params).squeeze()
    straight = runs.q.sel(action=2).values[runs.steps == 3]
    assert len(straight)
    np.testing.assert_allclose(straight - 0.9 * np.array([0.45**2, 0.45, 1, 0]), 0, atol=1e-15)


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
    "replay_tolerance": [1e-4],
    "replay_success": [0.4],
    "step_reward": [-0.05],
    "bumps": [False],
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


@pytest.mark.parametrize("tuned", [True, False], ids=["tuned", "plain"])
@settings(max_examples=60)
@given(mazes(st.sampled_from([1, 5, -2])), st.integers(0, 10**6))
@pytest.mark.filterwarnings("ignore:.*ended capped")
def test_the_twin_confirms_every_switch_across_phases(tuned, maze, seed):
    fixed = some_of({name: SWITCHES[name] for name in ("successor", "known_map")}, 0.3, seed)
    fixed["tuned"] = tuned
    # The twin has no uniform policy in a cell that is walled in, and so offers no move.
    without_bumps = World(maze, bumps=False)
    assume("successor" not in fixed or without_bumps.offered[without_bumps.walkable].any(1).all())
    changing = {name: SWITCHES[name] for name in SWITCHES.keys() - {"successor", "known_map"}}
    changing = dict(sorted(changing.items())) | {"break_time": [0.5, 3.0], "tau": [0.5, 0.1]}
    phases = [some_of(changing, 0.2, seed + n) | {"episodes": 2} for n in range(3)]
    trial = ennui.simulate("replay", [seed], phases=phases, maze=maze, max_steps=500, **fixed)
    assume(trial.status == 0 and trial.total_replays < 2000)
    audit(fixed | {"maze": maze}, seed, phases)


DETOUR = HARD.replace("..#......\n.....#...", "..#....#.\n.....#.#.")


@pytest.mark.parametrize(
    "later",
    [
        *({name: value} for name, value in {"alpha": 0.3, "beta": 1, "gamma": 0.7}.items()),
        {"maze": DETOUR},
        {"maze": "\n".join(row[::-1] for row in HARD.split())},
        {"maze": PIT, "reward_scale": 2},
        {"episodes": 0, "break_time": 2, "replay_success": 0.5},
    ],
    ids=str,
)
@pytest.mark.parametrize("bumps", [True, False])
def test_the_twin_confirms_a_change_and_a_return(later, bumps):
    phases = [{"episodes": 3}, {"episodes": 2} | later, {"episodes": 1}]
    assert audit({"bumps": bumps}, 1, phases).event_kind.sum() > 0


def test_the_twin_confirms_a_long_bout():
    log = audit(EXPLORING | {"maze": T_MAZE, "episodes": 2, "tau": 0, "alpha": 0.3})
    assert max(map(len, "".join(map(str, log.event_kind)).split("0"))) > 1000


def test_an_agent_that_is_denied_rest_is_the_more_fatigued():
    result = ennui.simulate("replay", 200, grid={"rest": ["rational", "fixed", "never"]})
    assert (result.fatigue >= 0).all()
    assert (result.total_fatigue.mean("seed").diff("condition") > 0).all()


BREAK = [{"episodes": 2}, {"episodes": 2, "break_time": 3, "alpha": 0.5, "replay_success": 0.8}]
CASES = {
    "default": {},
    "exploring": {"maze": T_MAZE, **EXPLORING},
    "pit": {"maze": PIT, "pessimism": 0.3, "slip": 0.1, "episodes": 6},
    "break": {"phases": BREAK, "rest": "never"},
    "bout": {"rest": "fixed", "priority": "need", "episodes": 4},
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("bumps", [True, False])
def test_the_tuned_forms_decide_as_the_plain_equations(bumps, case):
    params = CASES[case] | {"bumps": bumps}
    plain = ennui.simulate("replay", 20, record="events", tuned=False, **params)
    assert_same_decisions(ennui.simulate("replay", 20, record="events", **params), plain)
    # With no log to fill, the tuned search also skips the decisions before the first reward.
    unlogged = ennui.simulate("replay", 20, **params)
    assert unlogged.replays.equals(plain.replays)
    np.testing.assert_allclose(unlogged.fatigue, plain.fatigue, rtol=1e-9, atol=1e-10)


def simulated_paths(people, **params):
    result = ennui.simulate("replay", people, record="events", **params)
    return paths_of(result).rename(columns={"state": "cell"})


@pytest.mark.parametrize("params", [{}, {"bumps": False, "voi_max": 1}, {"rest": "never"}], ids=str)
def test_the_tuned_forms_follow_a_path_as_the_plain_equations(params):
    paths = simulated_paths(2, episodes=6, **params)
    values = ["log_likelihood", "replays", "evb_c", "fatigue"]
    plain = ennui.follow("replay", paths, tuned=False, **params)
    followed = ennui.follow("replay", paths, **params)
    np.testing.assert_allclose(followed[values], plain[values], rtol=0, atol=1e-10)
    for tuned in (True, False):
        total = ennui.likelihood("replay", paths, tuned=tuned, **params)([])
        assert total == pytest.approx(plain.log_likelihood.sum(), rel=1e-12)


@pytest.mark.parametrize(
    "params", [{}, {"bumps": False, "voi_max": 1}, {"pessimism": 0.3, "beta": 400}], ids=str
)
@pytest.mark.parametrize("rest", ["never", "rational"])
def test_a_trace_along_a_path_has_the_plain_likelihood(params, rest):
    paths = simulated_paths(2, episodes=6, bumps=params.get("bumps", True))
    given = {"trace": 0.8, "alpha": 0.4, "rest": rest, **params}
    expected = ennui.follow("replay", paths, tuned=False, **given).log_likelihood.sum()
    assert ennui.likelihood("replay", paths, **given)([]) == pytest.approx(expected, rel=1e-11)


SMALL = {"maze": "S..\n...\n..G", "episodes": 3}
PLAIN_CASES = [
    {"tuned": False, "max_bout": 200, "max_steps": 200, **SMALL, **settings}
    for settings in (
        {},
        {"gain": "residual", "successor": "uniform", "voi_max": 1, "tau": 0.2},
        {"trace": 0.3},
    )
]


def test_changing_any_equation_of_the_manual_moves_a_simulation():
    assert not idle_equations("replay.md", "replay", PLAIN_CASES)


def test_changing_any_equation_of_the_manual_moves_a_followed_path():
    simulated_paths(1, **SMALL).to_csv("paths.csv", index=False)
    cases = [case | {"data": "paths.csv"} for case in PLAIN_CASES]
    assert not idle_equations("replay.md", "replay", cases)


def test_a_phase_cannot_change_whether_a_run_is_tuned():
    with pytest.raises(ennui.BadInput, match="tuned"):
        ennui.simulate("replay", phases=[{}, {"tuned": False}])


@pytest.mark.parametrize("tuned", [True, False], ids=["tuned", "plain"])
def test_ties_go_to_the_lowest_cell_then_action(tuned):
    given = {"episodes": 1, "record": "events", "tuned": tuned}
    log = ennui.events(ennui.simulate("replay", maze=T_MAZE, **given, **EXPLORING))
    assert (log.event_state[0], log.event_action[0]) == (9, 0)  # the mirror image is (19, 1)
    log = ennui.events(ennui.simulate("replay", maze="GSG", known_map=True, voi_max=1, **given))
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
    monkeypatch.setattr("ennui.models.mazes.common._MOST_LOG_ROWS", 2500)
    assert ennui.simulate("replay", 30, record=record).equals(roomy)


def test_a_worker_keeps_the_uniform_policys_m_only_while_it_holds():
    def batch(**params):
        params = {"successor": "uniform", "episodes": 2} | params
        study = study_of("replay", seeds=1, params=params, record=["values"])
        return computed_part(study, np.arange(1)).arrays["m"][0]

    for params in ({}, {}, {"gamma": 0.5}, {"bumps": False, "gamma": 0.5}, {}):
        maze = World(HARD, params.get("bumps", True))
        inverse = np.linalg.inv(np.eye(54) - params.get("gamma", 0.9) * maze.uniform_transitions())
        np.testing.assert_allclose(batch(**params), inverse, atol=1e-12)
