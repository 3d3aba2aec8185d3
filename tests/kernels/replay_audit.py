"""Follows a run's log with the twin, and holds every decision and output to what it finds."""

import ennui
import numpy as np
import pytest
from helpers import numpy_stream
from twins.replay import ReplayTwin, weighted

CHOICES, FAILURES = 0, 7


class Audit:
    def __init__(self, params, seed, phases):
        self.phases = [params | phase for phase in phases or [{}]]
        given, self.seed = {name: x for name, x in params.items() if name != "table"}, seed
        fields = {"phases": phases} if phases else {}
        record = ["events", "values", "rest_map"]
        result = ennui.simulate("replay", [seed], record=record, **fields, **given)
        self.run, self.log = result.isel(condition=0, seed=0), ennui.events(result)
        self.events = list(self.log.itertuples())[::-1]
        self.twin, self.time = ReplayTwin(**self.phases[0]), 0
        self.choices, self.failures = (
            numpy_stream("replay", given, seed, each, **fields) for each in (CHOICES, FAILURES)
        )
        self.rests = np.zeros(self.run.rest_map.size)
        largest = max(1, abs(self.log.event_reward).max(), abs(self.run.q).max().item())
        self.slack = 1e-12 * max(largest, *(phase.get("voi_max", 0) for phase in self.phases))

    def replay(self, event, priority):
        twin, pair = self.twin, (event.event_state, event.event_action)
        assert priority[pair] >= priority.max() - self.slack
        arrival = twin.next[pair] % len(self.rests)
        assert (event.event_next, event.event_reward) == (arrival, twin.reward[pair])
        if twin.replay_success == 1 or self.failures.random() < twin.replay_success:
            twin.back_up(*pair)

    def take_break(self, episode):
        twin, replays = self.twin, 0
        twin.begin(episode)
        need = twin.m[twin.world.starts].mean(axis=0)
        while twin.break_time and twin.tau * (replays + 1) <= twin.break_time + 1e-9:
            evb = weighted(twin.gains(), need)
            due = self.events and self.events[-1].event_episode == -1
            if not due or self.events[-1].event_time > self.time + twin.break_time - 1e-9:
                assert evb.max() <= twin.replay_tolerance + self.slack
                break
            assert evb.max() >= twin.replay_tolerance - self.slack
            self.replay(self.events.pop(), evb)
            replays += 1
        assert not self.events or self.events[-1].event_episode >= 0 or twin.episodes == 0
        self.time += twin.break_time
        return replays

    def decide(self, event, bout_due):
        """Gives the least and the most fatigue that rounding allows."""
        twin, slack = self.twin, self.slack
        gain, benefit, evb_c = twin.scores(event.event_position)
        if evb_c.max() > -np.inf:
            assert abs(event.event_evb - evb_c.max()) <= slack
        else:
            assert np.isnan(event.event_evb)
        margin = min(evb_c.max(), benefit.max()) - twin.replay_tolerance
        if twin.rest == "rational":
            assert margin >= -slack if event.event_kind else margin <= slack
        else:
            assert event.event_kind == bout_due
        if event.event_kind:
            known = np.where(gain > -np.inf, 1.0, -np.inf)
            need = weighted(known, twin.m[event.event_position])
            by_rule = {"evb": evb_c, "gain": gain, "need": need, "random": known}
            self.replay(event, by_rule["evb" if twin.rest == "rational" else twin.priority])
        return np.array([max(evb_c.max(), 0) * (margin > bar) for bar in (slack, -slack)])

    def move(self, event, episode):
        """Gives where it arrives."""
        twin, world = self.twin, self.twin.world
        state, action, arrival = event.event_state, event.event_action, event.event_next
        assert state == event.event_position
        assert action == twin.policy(state).cumsum().searchsorted(self.choices.random(), "right")
        if twin.table:
            done = not self.events or self.events[-1].event_episode != episode
            outcomes = [
                (to, twin.reward_scale * r, end) for _, to, r, end in world.table[state][action]
            ]
            assert (arrival, event.event_reward, done) in outcomes
            arrival += world.count * done
        else:
            assert (
                arrival in world.next[state] if twin.slip else arrival == world.next[state, action]
            )
            shuffled = any(phase.get("shuffle_every") for phase in self.phases)
            paid = world.rewards.values() if shuffled else [world.rewards.get(arrival)]
            paid = paid if arrival in world.rewards else [0]
            noisy = twin.reward_noise and arrival in world.rewards
            assert noisy or event.event_reward in [
                twin.reward_scale * r + twin.step_reward for r in paid
            ]
        twin.move(state, action, arrival, event.event_reward, episode)
        return arrival

    def live_episode(self, episode):
        twin, position, starts = self.twin, self.events[-1].event_position, self.twin.world.starts
        assert position in (
            [starts[episode % len(starts)]] if twin.start_order == "cycle" else starts
        )
        twin.begin(episode)
        twin.see(position)
        steps = replays = reward = fatigue = 0
        while position not in twin.world.rewards:
            event = self.events.pop()
            assert (event.event_episode, event.event_position) == (episode, position)
            assert event.event_time == pytest.approx(self.time)
            fatigue = fatigue + self.decide(
                event, twin.rest == "fixed" and episode > 0 and replays < twin.bout
            )
            if event.event_kind:
                replays, self.time = replays + 1, self.time + twin.tau
                self.rests[position] += 1
            else:
                steps, self.time, reward = steps + 1, self.time + 1, reward + event.event_reward
                position = self.move(event, episode)
        found, room = self.run.isel(episode=episode), self.slack * (steps + replays)
        assert (found.steps, found.replays, found.reward) == (steps, replays, reward)
        assert fatigue[0] - room <= found.fatigue <= fatigue[1] + room
        assert found.reward_rate == pytest.approx(reward / (steps + twin.tau * replays))
        np.testing.assert_allclose(found.q, twin.q[: len(found.q)], rtol=0, atol=self.slack)


def audit(params, seed=0, phases=None):
    """Gives the log."""
    own, episode = Audit(params, seed, phases), 0
    run, twin, break_replays = own.run, own.twin, []
    for index, phase in enumerate(own.phases):
        twin.enter_phase(**phase)
        began, episodes = own.time, slice(episode, episode + twin.episodes)
        break_replays.append(own.take_break(episode))
        for episode in range(episodes.start, episodes.stop):
            own.live_episode(episode)
        episode = episodes.stop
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
