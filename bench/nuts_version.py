"""The hierarchy of a delta-rule learner, as one writes it in NumPyro."""

import time

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import NUTS

jax.config.update("jax_enable_x64", True)

WARM_UP, DRAWS = 500, 1000


def model(choices, rewards, trend, is_centred):
    """The data are by trial and person. With a `trend` by person, there are two effects too."""
    trials, people = choices.shape
    count = 3 if trend is None else 4
    mean = numpyro.sample("mean", dist.Logistic(jnp.zeros(3), 1))
    if trend is not None:
        effects = numpyro.sample("effects", dist.Normal(jnp.zeros(2), 1))
        mean = jnp.append(mean, effects[0])
    sd = numpyro.sample("sd", dist.HalfNormal(jnp.full(count, 1.5)))
    # Centring suits a parameter that each person's data settle, and the other form the rest.
    centred = jnp.array(is_centred[:count])
    own = dist.Normal(jnp.where(centred, mean, 0), jnp.where(centred, sd, 1))
    raw = numpyro.sample("raw", own.expand((people, count)))
    logits = jnp.where(centred, raw, mean + sd * raw).T

    beta, rate, stickiness = logits[:3]
    if trend is not None:
        time_on_task = (jnp.arange(trials) - (trials - 1) / 2) / jnp.arange(trials).std()
        beta = beta + logits[3] * time_on_task[:, None]
        stickiness = stickiness + effects[1] * (trend - trend.mean()) / trend.std()
    beta = 0.001 * 2000 ** jax.nn.sigmoid(beta)
    rate = jax.nn.sigmoid(rate)[:, None]
    stickiness = -5 + 15 * jax.nn.sigmoid(stickiness)

    def learn(means, trial):
        chosen, reward = trial
        return means + rate * chosen * (reward[:, None] - means), means

    chosen = jax.nn.one_hot(choices, 4)
    _, means = jax.lax.scan(learn, jnp.zeros((people, 4)), (chosen, rewards))
    last = jnp.concatenate([jnp.zeros((1, people, 4)), chosen[:-1]])
    weights = beta[..., None] * means + stickiness[:, None] * last
    numpyro.factor("choices", (jax.nn.log_softmax(weights) * chosen).sum())


def sample(*given):
    """Gives the group's draws, with the effects before the SDs, and the CPU seconds they took.

    Those count the warm-up, and leave out compilation.
    """
    kernel = NUTS(lambda: model(*given))
    state = kernel.init(jax.random.key(0), WARM_UP, model_args=(), model_kwargs={})

    def step(state, _):
        state = kernel.sample(state, (), {})
        return state, {name: value for name, value in state.z.items() if name != "raw"}

    def run(state):
        return jax.lax.scan(step, state, length=WARM_UP + DRAWS)[1]

    compiled = jax.jit(run).lower(state).compile()
    began = time.process_time()
    draws = jax.block_until_ready(compiled(state))
    seconds = time.process_time() - began
    effects = [draws[name] for name in ("mean", "effects") if name in draws]
    return np.hstack([*effects, np.exp(draws["sd"])])[WARM_UP:], seconds
