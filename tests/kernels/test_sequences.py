"""The `sequences` model, against its twin."""

import ennui
import numpy as np
import pytest
from ennui_kernels.sequences import drivers, equations
from helpers import numpy_stream
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from mazes import mazes, some_of
from mutation import idle_equations
from twins.sequences import SequencesTwin
from twins.world import softmax

pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered in scalar")
TRACK = {
    "maze": "S........A\n##########\nB........S\nA = 1\nB = 1",
    "start_order": "cycle",
    "reward_noise": 0.1,
}


def check_bout(twin, origin, events):
    """Hold a bout's backups to the twin. Give their pairs, and how many lengthened a sequence."""
    sequence = []
    pairs = []
    extensions = 0
    for event in events:
        pair = event.event_state, event.event_action
        priority = event.event_evb
        single, longer = twin.candidates(origin, sequence)
        # A target's last digit moves a gain by about beta × Q times as much.
        slack = 1e-9 * abs(priority) + 1e-15 * (1 + twin.beta) * max(1, abs(twin.q).max()) ** 2
        assert event.event_kind == 1
        assert priority >= single.max() - slack
        assert priority >= min(longer.values(), default=-np.inf) - slack  # one of them was drawn
        if abs(single[pair] - priority) <= abs(longer.get(pair, np.inf) - priority):
            assert abs(single[pair] - priority) <= slack
            sequence = [pair]
        else:
            assert abs(longer[pair] - priority) <= slack
            sequence = [*sequence, pair]
            extensions += 1
        twin.back_up(sequence)
        pairs.append(pair)
    return pairs, extensions


def audit(params, seed=0):
    """Hold a run's log and outputs to the twin. Give the result, and its count of extensions."""
    result = ennui.simulate("sequences", [seed], record="events", **params)
    twin = SequencesTwin(**params)
    choices = numpy_stream("sequences", params, seed, 0)
    starts = twin.world.starts
    is_rewarded = False
    extensions = 0
    for episode, log in ennui.events(result).groupby("event_episode"):
        state = log.event_position.iloc[0]
        if twin.start_order == "cycle":
            assert state == starts[episode % len(starts)]
        assert state in starts

        events = log.itertuples()
        steps = 0
        chains = {"before": (0, 0), "after": (0, 0)}
        for move in events:
            policy = softmax(twin.q[state], twin.beta)
            action = policy.cumsum().searchsorted(choices.random(), "right")
            assert (move.event_kind, move.event_state, move.event_action) == (0, state, action)
            twin.move(state, action, move.event_reward)
            origin = state
            state = twin.world.next[state, action]
            steps += 1
            is_rewarded = is_rewarded or move.event_reward != 0
            has_ended = state in twin.world.rewards
            if is_rewarded and (has_ended or steps == 1):
                pairs, longer = check_bout(twin, origin, [next(events) for _ in range(twin.bout)])
                chains["after" if has_ended else "before"] = twin.chains(pairs)
                extensions += longer

        found = result.isel(condition=0, seed=0, episode=episode)
        assert has_ended
        assert (found.steps, found.reward) == (steps, move.event_reward)
        for when, counts in chains.items():
            assert (found[f"forward_{when}"], found[f"reverse_{when}"]) == counts
    return result, extensions


@pytest.mark.parametrize(
    "params", [{"episodes": 8}, {"episodes": 20, **TRACK}], ids=["hard", "track"]
)
def test_the_twin_confirms_each_backup(params):
    result, extensions = audit(params)
    assert extensions > 0
    assert result.total_forward_before + result.total_reverse_after > 0


CORRIDOR = {"maze": "S.....G", "episodes": 3, "bout": 6}


def test_one_short_run():
    result, _ = audit(CORRIDOR)
    assert result.total_reverse_after > 0


def test_changing_any_equation_of_the_manual_moves_the_result(monkeypatch):
    case = CORRIDOR | {"record": "events", "max_steps": 2000}
    # `direction` gives a category, which `idle_equations` leaves alone. It is changed below.
    assert idle_equations("sequences.md", "sequences", [case]) == {"direction"}
    uncompiled = getattr(drivers.simulate, "py_func", drivers.simulate)
    monkeypatch.setattr(drivers, "simulate", uncompiled)
    assert ennui.simulate("sequences", **CORRIDOR).total_reverse_after > 0
    monkeypatch.setattr(drivers, "direction", lambda *cells: equations.FORWARD)
    assert ennui.simulate("sequences", **CORRIDOR).total_reverse_after == 0


SWITCHES = {
    "alpha": [0.4],
    "beta": [1.0, 20.0],
    "gamma": [0.5],
    "bout": [0, 5],
    "transition_rate": [0.0, 0.3],
    "gain_floor": [1e-3],
    "extend": [False],
    "reward_noise": [0.2],
    "start_order": ["cycle"],
}


@settings(max_examples=40)
@given(mazes(st.sampled_from([1, 3, -0.5, 0])), st.integers(0, 10**6))
@pytest.mark.filterwarnings("ignore:.*ended capped")
def test_the_twin_confirms_random_worlds(maze, seed):
    params = some_of(SWITCHES, 0.35, seed) | {"maze": maze, "episodes": 4}
    assume(ennui.simulate("sequences", [seed], max_steps=1000, **params).status == 0)
    audit(params, seed)
