import numpy as np

from twins.world import HARD, World, gains, softmax

DEFAULTS = {
    "maze": HARD,
    "episodes": 20,
    "alpha": 0.9,
    "beta": 5,
    "gamma": 0.9,
    "tau": 0.04,
    "trace": 0,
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
    "break_time": 0,
    "replay_success": 1,
    "step_reward": 0,
    "bumps": True,
    "table": None,
}


def weighted(gain, need):
    return np.multiply(gain, need[:, None], where=gain > -np.inf, out=gain.copy())


class ReplayTwin:
    """The agent of Agrawal et al. (2022), which rescores every pair at every decision."""

    def __init__(self, precision=np.longdouble, **params):
        self.precision, self.last_visit, self.m = precision, {}, None
        self.enter_phase(**params)
        self.q, self.reward = np.zeros((2, *self.world.next.shape))
        self.next, self.offered = self.world.next.copy(), self.world.offered.copy()
        self.known = self.offered & self.known_map

    def enter_phase(self, **params):
        vars(self).update(DEFAULTS | params)
        self.world = self.table or World(self.maze, self.bumps)
        if self.m is None:
            self.m, self.first_world = np.eye(self.world.size), self.world
        if self.successor == "uniform":
            transitions = self.first_world.uniform_transitions()
            self.m = np.linalg.inv(np.eye(self.world.size) - self.gamma * transitions)

    def begin(self, episode):
        self.voi, self.taken = np.zeros(self.world.size), []
        for cell in self.world.rewards:
            self.voi[cell] = self.voi_max
            if cell in self.last_visit:
                self.voi[cell] *= -np.expm1(-self.hazard * (episode - self.last_visit[cell] - 1))

    def see(self, state):
        self.offered[state] = self.world.offered[state]

    def policy(self, state):
        return softmax(self.q[state], self.beta, self.offered[state])

    def residuals(self):
        best = np.where(self.offered, self.q, -1e300).max(axis=1)
        worst = np.where(self.offered, self.q, 1e300).min(axis=1)
        worth = self.gamma * ((1 - self.pessimism) * best + self.pessimism * worst)
        return self.reward + np.where(self.offered.any(axis=1), worth, self.voi)[self.next] - self.q

    def gains(self):
        """-inf where a pair cannot be replayed."""
        residual = self.residuals()
        q, new_q = (x.astype(self.precision) for x in (self.q, self.q + self.alpha * residual))
        gain = self.rho * abs(residual) * (new_q != q)
        gain = gains(q, new_q, self.beta, self.offered) if self.gain == "policy" else gain
        return np.where(self.known & self.offered, gain, -np.inf)

    def scores(self, state):
        """Each pair's gain, the first term of Eq. 8, and EVB_C."""
        gain, delay = self.gains(), self.gamma**self.tau
        benefit = weighted(gain, delay * self.m[state])
        return gain, benefit, benefit - (1 - delay) * self.policy(state) @ self.q[state]

    def back_up(self, state, action):
        self.q[state, action] += self.alpha * self.residuals()[state, action]

    def move(self, state, action, arrival, reward, episode):
        self.see(arrival)
        self.known[state, action] = True
        self.next[state, action] = arrival
        self.reward[state, action] = reward
        if arrival in self.world.rewards:
            self.voi[arrival], self.last_visit[arrival] = 0, episode
        error = self.residuals()[state, action]
        self.back_up(state, action)
        if self.trace:
            ago = {pair: len(self.taken) - time for time, pair in enumerate(self.taken)}
            for pair in ago.keys() - {(state, action)}:
                self.q[pair] += self.alpha * (self.gamma * self.trace) ** ago[pair] * error
            self.taken.append((state, action))
        if self.successor == "td":
            onehot = np.arange(self.world.size) == state
            self.m[state] += self.sr_rate * (onehot + self.gamma * self.m[arrival] - self.m[state])

    def simulate(self, rng):
        """A run at the default switches, for timing."""
        for episode in range(self.episodes):
            self.begin(episode)
            state = self.world.starts[0]
            while state not in self.world.rewards:
                evb_c = self.scores(state)[2]
                if evb_c.max() > self.replay_tolerance:
                    self.back_up(*divmod(evb_c.argmax(), 4))
                    continue
                action = rng.choice(4, p=self.policy(state))
                arrival = self.world.next[state, action]
                self.move(state, action, arrival, self.world.rewards.get(arrival, 0), episode)
                state = arrival
