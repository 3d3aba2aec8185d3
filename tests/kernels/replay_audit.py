"""Follows a run's log with the twin, and holds every decision and output to what it finds."""

import ennui
import numpy as np
import pytest
from helpers import numpy_stream
from twins.replay import ReplayTwin, weighted

CHOICES, FAILURES = 0, 7  # the substreams that the audit draws again


def assert_same_decisions(result, expected):
    """Two results have the same events, with EVB_C the same up to rounding."""
    log = ennui.events(result)
    expected_log = ennui.events(expected)
    assert log.drop(columns="event_evb").equals(expected_log.drop(columns="event_evb"))
    np.testing.assert_allclose(log.event_evb, expected_log.event_evb, rtol=0, atol=1e-12)


def audit(params, seed=0, phases=None, model="replay", twin_class=ReplayTwin):
    """Simulate a run, and check it against the twin. Give its log.

    With a world, `params` also has the twin's own form of it, as "table".
    """
    own = Audit(params, seed, phases, model, twin_class)
    run = own.run
    twin = own.twin
    first = 0
    break_replays = []
    for index, phase in enumerate(own.phases):
        twin.enter_phase(**phase)
        began = own.time
        episodes = slice(first, first + twin.episodes)
        break_replays.append(own.check_break(first))
        for episode in range(episodes.start, episodes.stop):
            own.check_episode(episode)
        first = episodes.stop
        if phases:
            assert run.break_replays_by_phase[index] == break_replays[-1]
            assert run.total_steps_by_phase[index] == run.steps[episodes].sum()
        if phases and own.time > began:
            rate = run.reward[episodes].sum().item() / (own.time - began)
            assert run.overall_rate_by_phase[index] == pytest.approx(rate)

    assert not own.events
    assert run.break_replays == sum(break_replays)
    if not twin.table:
        np.testing.assert_allclose(run.m, twin.m, atol=1e-12)
    assert (run.rest_map.values.ravel() == own.rests).all()
    assert run.overall_rate == pytest.approx(run.reward.sum().item() / own.time)
    for name in ("steps", "replays", "reward", "fatigue"):
        assert run[f"total_{name}"] == pytest.approx(run[name].sum().item())
    return own.log


class Audit:
    """A run, and a twin that has come as far as the events checked so far."""

    def __init__(self, params, seed, phases, model, twin_class):
        given = {name: value for name, value in params.items() if name != "table"}
        fields = {"phases": phases} if phases else {}
        record = ["events", "values", "rest_map"]
        result = ennui.simulate(model, [seed], record=record, **fields, **given)
        self.run = result.isel(condition=0, seed=0)
        self.log = ennui.events(result)
        self.events = list(self.log.itertuples())[::-1]  # those left, with the next one last

        self.phases = [params | phase for phase in phases or [{}]]
        self.twin = twin_class(**self.phases[0])
        self.time = 0
        self.rests = np.zeros(self.run.rest_map.size)
        self.choices = numpy_stream(model, given, seed, CHOICES, **fields)
        self.failures = numpy_stream(model, given, seed, FAILURES, **fields)
        largest = max(1, abs(self.log.event_reward).max(), abs(self.run.q).max().item())
        self.slack = 1e-12 * max(largest, *(phase.get("voi_max", 0) for phase in self.phases))

    def check_break(self, episode):
        """Check the break that opens a phase, and give its number of replays."""
        twin = self.twin
        twin.begin(episode)
        need = twin.m[twin.world.starts].mean(axis=0)
        replays = 0
        while twin.break_time and twin.tau * (replays + 1) <= twin.break_time + 1e-9:
            evb = weighted(twin.gains(), need)
            next_is_in_a_break = self.events and self.events[-1].event_episode == -1
            end = self.time + twin.break_time - 1e-9
            if not next_is_in_a_break or self.events[-1].event_time > end:
                assert evb.max() <= twin.replay_tolerance + self.slack
                break
            assert evb.max() >= twin.replay_tolerance - self.slack
            self.check_replay(self.events.pop(), evb)
            replays += 1
        assert not self.events or self.events[-1].event_episode >= 0 or twin.episodes == 0
        self.time += twin.break_time
        return replays

    def check_episode(self, episode):
        """Check an episode's events, and its outputs."""
        twin = self.twin
        position = self.events[-1].event_position
        starts = twin.world.starts
        if twin.start_order == "cycle":
            assert position == starts[episode % len(starts)]
        assert position in starts
        twin.begin(episode)
        twin.see(position)

        steps = replays = reward = 0
        fatigue_bounds = np.zeros(2)
        while position not in twin.world.rewards:
            event = self.events.pop()
            assert (event.event_episode, event.event_position) == (episode, position)
            assert event.event_time == pytest.approx(self.time)
            is_in_bout = twin.rest == "fixed" and episode > 0 and replays < twin.bout
            fatigue_bounds = fatigue_bounds + self.check_decision(event, is_in_bout)
            if event.event_kind:
                replays += 1
                self.time += twin.tau
                self.rests[position] += 1
            else:
                steps += 1
                self.time += 1
                reward += event.event_reward
                position = self.check_move(event, episode)

        found = self.run.isel(episode=episode)
        room = self.slack * (steps + replays)
        assert (found.steps, found.replays, found.reward) == (steps, replays, reward)
        assert fatigue_bounds[0] - room <= found.fatigue <= fatigue_bounds[1] + room
        assert found.reward_rate == pytest.approx(reward / (steps + twin.tau * replays))
        np.testing.assert_allclose(found.q, twin.q[: len(found.q)], rtol=0, atol=self.slack)

    def check_decision(self, event, is_in_bout):
        """Check whether to rest, and on what. Give the least and most fatigue rounding allows."""
        twin = self.twin
        gain, benefit, evb_c = twin.scores(event.event_position)
        if evb_c.max() > -np.inf:
            assert abs(event.event_evb - evb_c.max()) <= self.slack
        else:
            assert np.isnan(event.event_evb)

        margin = min(evb_c.max(), benefit.max()) - twin.replay_tolerance
        if twin.rest != "rational":
            assert event.event_kind == is_in_bout
        elif event.event_kind:
            assert margin >= -self.slack
        else:
            assert margin <= self.slack

        if event.event_kind:
            known = np.where(gain > -np.inf, 1.0, -np.inf)
            need = weighted(known, twin.m[event.event_position])
            priorities = {"evb": evb_c, "gain": gain, "need": need, "random": known}
            kind = "evb" if twin.rest == "rational" else twin.priority
            self.check_replay(event, priorities[kind])

        fatigue = max(evb_c.max(), 0)
        least = fatigue if margin > self.slack else 0
        most = fatigue if margin > -self.slack else 0
        return np.array([least, most])

    def check_replay(self, event, priority):
        """Check that a replay was of the highest priority, and let the twin make it."""
        twin = self.twin
        pair = event.event_state, event.event_action
        assert priority[pair] >= priority.max() - self.slack
        arrival = twin.next[pair] % len(self.rests)
        assert (event.event_next, event.event_reward) == (arrival, twin.reward[pair])
        if twin.replay_success == 1 or self.failures.random() < twin.replay_success:
            twin.back_up(*pair)

    def check_move(self, event, episode):
        """Check a move's action and outcome, and let the twin make it. Give where it arrives."""
        twin = self.twin
        state = event.event_state
        action = event.event_action
        assert state == event.event_position
        assert action == twin.policy(state).cumsum().searchsorted(self.choices.random(), "right")
        if twin.table:
            arrival = self.check_outcome_in_world(event, episode)
        else:
            arrival = self.check_outcome_in_maze(event)
        twin.move(state, action, arrival, event.event_reward, episode)
        return arrival

    def check_outcome_in_world(self, event, episode):
        """Give the twin's state of arrival. It numbers the ends after all other states."""
        world = self.twin.world
        is_last = not self.events or self.events[-1].event_episode != episode
        outcomes = [
            (arrival, self.twin.reward_scale * reward, done)
            for _, arrival, reward, done in world.table[event.event_state][event.event_action]
        ]
        assert (event.event_next, event.event_reward, is_last) in outcomes
        return event.event_next + world.count if is_last else event.event_next

    def check_outcome_in_maze(self, event):
        """Give the cell of arrival."""
        twin = self.twin
        world = twin.world
        arrival = event.event_next
        if twin.slip:
            assert arrival in world.next[event.event_state]
        else:
            assert arrival == world.next[event.event_state, event.event_action]

        if arrival not in world.rewards:
            possible = [0]
        elif twin.reward_noise:
            return arrival
        elif any(phase.get("shuffle_every") for phase in self.phases):
            possible = world.rewards.values()
        else:
            possible = [world.rewards[arrival]]
        assert event.event_reward in [twin.reward_scale * r + twin.step_reward for r in possible]
        return arrival
