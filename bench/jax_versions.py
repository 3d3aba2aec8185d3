"""The replay run, the control gradient and the bandit's likelihood, as one writes them in JAX."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from timing import CHOICES
from twins.world import HARD, World

jax.config.update("jax_enable_x64", True)

ALPHA, BETA, GAMMA, TAU, SR_RATE, EPISODES = 0.9, 5.0, 0.9, 0.04, 0.9, 20
DT, DECAY, ETA_NOW, ETA_PAST = 0.025, 0.001, 0.25, 0.75
_WORLD = World(HARD)
_START, (_GOAL,) = _WORLD.starts[0], _WORLD.rewards


def replay_run(key):
    """Gives the run's replays. It rescores every pair at once, which suits array code."""
    moves, delay = jnp.array(_WORLD.next), GAMMA**TAU
    rewards = (moves == _GOAL) * 1.0

    def decide(carry):
        key, q, m, known, state, episode, replays = carry
        policy = jax.nn.softmax(BETA * q)
        value = (policy * q).sum(axis=1, keepdims=True)
        new_q = q + ALPHA * (rewards + GAMMA * q.max(axis=1)[moves] - q)
        shift = policy * jnp.expm1(BETA * (new_q - q))
        gain = shift / (1 + shift) * ((1 - policy) * new_q + policy * q - value)
        evb = jnp.where(known, gain * m[state][:, None], -jnp.inf).ravel()
        best = evb.argmax()
        rests = delay * evb[best] - (1 - delay) * value[state, 0] > 1e-12
        key, draw = jax.random.split(key)
        action = (jax.random.uniform(draw) > policy[state].cumsum()[:3]).sum()
        pair = jnp.divmod(jnp.where(rests, best, 4 * state + action), 4)
        arrival = jnp.where(rests, state, moves[state, action])
        error = jax.nn.one_hot(state, len(m)) + GAMMA * m[arrival] - m[state]
        m = m.at[state].add(jnp.where(rests, 0, SR_RATE) * error)
        q, known, ended = q.at[pair].set(new_q[pair]), known.at[pair].set(True), arrival == _GOAL
        return key, q, m, known, jnp.where(ended, _START, arrival), episode + ended, replays + rests

    blank = jnp.zeros(moves.shape)
    first = key, blank, jnp.eye(len(blank)), blank > 0, _START, 0, 0
    return lax.while_loop(lambda carry: carry[5] < EPISODES, decide, first)[-1]


def _value(gains, start, teacher, past_teacher):
    def flow(weights, factors):
        (w1, w2), (u1, u2) = weights, jax.tree.map(jnp.multiply, weights, factors)
        error, past_error = teacher - u2 @ u1, past_teacher - w2 @ w1
        loss = ETA_NOW * (error**2).sum() + ETA_PAST * (past_error**2).sum()
        loss += DECAY * ((w1**2).sum() + (w2**2).sum())
        pulls = u2.T @ error, error @ u1.T
        return jax.tree.map(lambda p, f, w: p * f - DECAY * w, pulls, factors, weights), loss / 2

    def moved(weights, slope, time):
        return jax.tree.map(lambda w, s: w + time * s, weights, slope)

    def step(weights, gain):
        factors, stage, end, lost = jax.tree.map(lambda g: 1 + g, gain), weights, weights, 0
        for reach, share in ((0.5, 1 / 6), (0.5, 1 / 3), (1, 1 / 3), (0, 1 / 6)):
            slope, loss = flow(stage, factors)
            stage, end = moved(weights, slope, DT * reach), moved(end, slope, DT * share)
            lost += DT * share * loss
        return end, lost

    return -lax.scan(step, start, gains)[1].sum()


def control_gradient(arguments):
    return jax.value_and_grad(_value)(*arguments)


def log_likelihood(beta):
    """That of yardsticks/likelihood.c under `voi`, with its 41 nodes."""
    nodes, others = 0.4 * jnp.arange(-20, 21), 1 - jnp.eye(4)
    weights = 0.4 * jnp.exp(-(nodes**2) / 2) / jnp.sqrt(2 * jnp.pi)

    def trial(beliefs, observed):
        (mean, variance), (choice, reward) = beliefs, observed
        odds, sd = jnp.exp(beta * (mean - mean.max())), variance / jnp.sqrt(variance + 16)
        against, lead = others @ odds / odds, mean - others @ (odds * mean) / (others @ odds)
        moves = sd[:, None] * nodes
        shift = 1 / (1 + against[:, None] * jnp.exp(-beta * moves)) - 1 / (1 + against[:, None])
        gain = (shift * (lead[:, None] + moves)) @ weights
        trust = (jnp.arange(4) == choice) * variance / (variance + 16)
        later = mean + trust * (reward - mean), (1 - trust) * variance + 16
        return later, jax.nn.log_softmax(beta * (mean + gain))[choice]

    trials = jnp.array(CHOICES["choice"]), jnp.array(CHOICES["reward"], float)
    return lax.scan(trial, (jnp.zeros(4), jnp.full(4, 1016.0)), trials)[1].sum()


def replay_inputs(count):
    return jax.random.split(jax.random.key(0), count)


def control_inputs(count):
    """G, the first weights, the teacher, and the past tasks' mean teacher."""
    rng, layers = np.random.default_rng(0), [(10, 8), (5, 10)]
    gains = tuple(rng.uniform(-0.25, 0.25, (count, 200, *shape)) for shape in layers)
    start = tuple(rng.uniform(-0.5, 0.5, (count, *shape)) for shape in layers)
    return jax.device_put((gains, start, *rng.uniform(-2, 2, (2, count, 5, 8))))


def batched(function, inputs):
    """Calls that do all the inputs, by `map` and by `vmap`."""
    ways = jax.jit(lambda each: lax.map(function, each)), jax.jit(jax.vmap(function))
    return [lambda way=way: jax.block_until_ready(way(inputs)) for way in ways]
