import numpy as np

from twins.world import HARD, World, gains, softmax

DEFAULTS = {
    "maze": HARD,
    "episodes": 20,
    "alpha": 0.9,
    "beta": 5,
    "gamma": 0.9,
    "tau": 0.04,
    "sr_rate": 0.9,
    "reward_scale": 1,
    "gain": "policy",
    "rho": 1,
    "successor": "td",
    "known_map": False,
    "voi_max": 0,
    "hazard": 0.05,
    "shuffle_every": 0,
    "reward_noise": 0,
    "slip": 0,
    "start_order": "random",
    "pessimism": 0,
    "rest": "rational",
    "bout": 20,
    "priority": "evb",
    "replay_tolerance": 1e-12,
}


class ReplayTwin:
    """The agent of Agrawal et al. (2022), which rescores every pair at every decision."""

    def __init__(self, precision=np.longdouble, **params):
        vars(self).update(DEFAULTS | params)
        self.precision, self.world = precision, World(self.maze)
        size = self.world.size
        self.q, self.reward, self.next = (
            np.zeros((size, 4)),
            np.zeros((size, 4)),
            self.world.next.copy(),
        )
        self.known = np.tile(self.world.walkable[:, None] & self.known_map, 4)
        self.m = np.eye(size)
        if self.successor == "uniform":
            self.m = np.linalg.inv(self.m - self.gamma * self.world.uniform_transitions())
        self.voi, self.last_visit = np.zeros(size), {}

    def begin(self, episode):
        for cell in self.world.rewards:
            self.voi[cell] = self.voi_max
            if cell in self.last_visit:
                self.voi[cell] *= -np.expm1(-self.hazard * (episode - self.last_visit[cell] - 1))

    def residuals(self):
        worth = (1 - self.pessimism) * self.q.max(axis=1) + self.pessimism * self.q.min(axis=1)
        return self.reward + (self.voi + self.gamma * worth)[self.next] - self.q

    def scores(self, state):
        """Each pair's gain, the first term of Eq. 8, and EVB_C; -inf where it is not remembered."""
        residual = self.residuals()
        q, new_q = (
            self.q.astype(self.precision),
            (self.q + self.alpha * residual).astype(self.precision),
        )
        gain = (
            gains(q, new_q, self.beta)
            if self.gain == "policy"
            else self.rho * abs(residual) * (new_q != q)
        )
        delay = self.gamma**self.tau
        benefit = delay * gain * self.m[state][:, None]
        cost = (1 - delay) * softmax(q[state], self.beta) @ q[state]
        return [np.where(self.known, x, -np.inf) for x in (gain, benefit, benefit - cost)]

    def back_up(self, state, action):
        self.q[state, action] += self.alpha * self.residuals()[state, action]

    def move(self, state, action, arrival, reward, episode):
        self.known[state, action], self.next[state, action], self.reward[state, action] = (
            True,
            arrival,
            reward,
        )
        if arrival in self.world.rewards:
            self.voi[arrival], self.last_visit[arrival] = 0, episode
        self.back_up(state, action)
        if self.successor == "td":
            onehot = np.arange(self.world.size) == state
            self.m[state] += self.sr_rate * (onehot + self.gamma * self.m[arrival] - self.m[state])

    def live(self, rng):
        """A run at the default switches, for timing."""
        for episode in range(self.episodes):
            state = self.world.starts[0]
            while state not in self.world.rewards:
                evb_c = self.scores(state)[2]
                if evb_c.max() > self.replay_tolerance:
                    self.back_up(*divmod(evb_c.argmax(), 4))
                    continue
                action = rng.choice(4, p=softmax(self.q[state], self.beta))
                arrival = self.world.next[state, action]
                self.move(state, action, arrival, self.world.rewards.get(arrival, 0), episode)
                state = arrival
