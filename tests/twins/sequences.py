import itertools
import re

import numpy as np

from twins.world import HARD, World, gains, softmax

DEFAULTS = {
    "maze": HARD,
    "episodes": 50,
    "alpha": 1,
    "beta": 5,
    "gamma": 0.9,
    "bout": 20,
    "transition_rate": 0.9,
    "gain_floor": 1e-10,
    "extend": True,
    "reward_noise": 0,
    "start_order": "random",
}


class SequencesTwin:
    """The agent of Mattar & Daw (2018). A sequence is a list of (state, action)."""

    def __init__(self, precision=np.longdouble, **params):
        vars(self).update(DEFAULTS | params)
        world = self.world = World(self.maze)
        self.precision, self.t = precision, world.uniform_transitions()
        self.q, self.reward = np.zeros((2, world.size, 4))
        for end in world.rewards:
            sources = [i for i, start in enumerate(world.starts) if end in world.reachable(start)]
            if self.start_order == "cycle" and len(sources) == 1:
                self.t[end, world.starts[(sources[0] + 1) % len(world.starts)]] = 1
            else:
                self.t[end, world.starts] = 1 / len(world.starts)

    def backed_up(self, sequence, step):
        rewards = [self.reward[pair] for pair in sequence[step:]] + [
            self.q[self.world.next[sequence[-1]]].max()
        ]
        target = sum(self.gamma**delay * reward for delay, reward in enumerate(rewards))
        return self.q[sequence[step]] + self.alpha * (target - self.q[sequence[step]])

    def back_up(self, sequence):
        for step, pair in enumerate(sequence):
            self.q[pair] = self.backed_up(sequence, step)

    def move(self, state, action, reward):
        self.reward[state, action] = reward
        self.back_up([(state, action)])
        onehot = np.arange(self.world.size) == self.world.next[state, action]
        self.t[state] += self.transition_rate * (onehot - self.t[state])

    def candidates(self, origin, last):
        """The priority of each one-step backup, and of each greedy extension (-inf if barred)."""
        world, q = self.world, self.q.astype(self.precision)
        need = np.linalg.inv(np.eye(world.size) - self.gamma * self.t)[origin]
        new_q = q + self.alpha * (self.reward + self.gamma * q.max(axis=1)[world.next] - q)
        single = need[:, None] * np.maximum(gains(q, new_q, self.beta), self.gain_floor)
        single[~world.walkable[:, None] | (world.next == np.arange(world.size)[:, None])] = -np.inf
        longer = {}
        if self.extend and last and world.walkable[end := world.next[last[-1]]]:
            for action in np.flatnonzero(self.q[end] >= self.q[end].max() - 1e-14):
                sequence, total = [*last, (end, action)], 0
                for step, (state, taken) in enumerate(sequence):
                    moved = np.full(4, self.backed_up(sequence, step), self.precision)
                    total += max(gains(q[state], moved, self.beta)[taken], self.gain_floor)
                loops = world.next[end, action] in [state for state, _ in sequence]
                longer[end, action] = -np.inf if loops else need[end] * total
        return single, longer

    def chains(self, pairs):
        """The forward and the reverse chains among a bout's backups."""
        links = "".join(
            "r" if self.world.next[b] == a[0] else "f" if self.world.next[a] == b[0] else "-"
            for a, b in itertools.pairwise(pairs)
        )
        return len(re.findall("f{4,}", links)), len(re.findall("r{4,}", links))

    def simulate(self, rng):
        """A run in a maze with one start, for timing."""
        for episode in range(self.episodes):
            state, steps = self.world.starts[0], 0
            while state not in self.world.rewards:
                action = rng.choice(4, p=softmax(self.q[state], self.beta))
                origin, state, steps, last = state, self.world.next[state, action], steps + 1, []
                self.move(origin, action, self.world.rewards.get(state, 0))
                for _ in range(
                    self.bout if state in self.world.rewards or (episode and steps == 1) else 0
                ):
                    single, longer = self.candidates(origin, last)
                    pair = list(longer)[rng.integers(len(longer))] if longer else None
                    best = divmod(rng.choice(np.flatnonzero(single == single.max())), 4)
                    last = [*last, pair] if pair and longer[pair] > single.max() else [best]
                    self.back_up(last)
