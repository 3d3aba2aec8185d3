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
UNITS = np.array([1, 1, 15 / 4, 1])  # of beta, the learning rate, stickiness and the slope of beta


def model(choices, rewards, group, is_centred):
    """The data are by trial and person. With a 0/1 `group` by person, there are two effects too."""
    trials, people = choices.shape
    count = 3 if group is None else 4
    mean = jnp.array(
        [
            numpyro.sample("log_beta", dist.Uniform(np.log(0.001), np.log(2))),
            numpyro.sample("logit_rate", dist.Logistic(0, 1)),
            numpyro.sample("stickiness", dist.Uniform(-5, 10)),
        ]
    )
    sd = numpyro.sample("sd", dist.HalfNormal(1.5 * UNITS[:count]))
    if group is not None:
        effects = numpyro.sample("effects", dist.Normal(0, UNITS[[3, 2]]))
        of_stickiness = np.outer(group - group.mean(), [0, 0, 1, 0])
        mean = jnp.append(mean, effects[0]) + effects[1] * of_stickiness / group.std()
        sd = sd * jnp.exp(numpyro.sample("log_ratio", dist.Normal(0, 1)) * of_stickiness)
    # Centring suits a parameter that each person's data settle, and the other form the rest.
    centred = jnp.array(is_centred[:count])
    own = dist.Normal(jnp.where(centred, mean, 0), jnp.where(centred, sd, 1))
    raw = numpyro.sample("raw", own.expand((people, count)))
    coefficients = jnp.where(centred, raw, mean + sd * raw).T

    beta, rate, stickiness = coefficients[:3]
    if group is not None:
        time_on_task = (jnp.arange(trials) - (trials - 1) / 2) / jnp.arange(trials).std()
        beta = beta + coefficients[3] * time_on_task[:, None]
    beta = jnp.exp(beta)
    rate = jax.nn.sigmoid(rate)[:, None]

    def learn(means, trial):
        chosen, reward = trial
        return means + rate * chosen * (reward[:, None] - means), means

    chosen = jax.nn.one_hot(choices, 4)
    _, means = jax.lax.scan(learn, jnp.zeros((people, 4)), (chosen, rewards))
    last = jnp.concatenate([jnp.zeros((1, people, 4)), chosen[:-1]])
    weights = beta[..., None] * means + stickiness[:, None] * last
    numpyro.factor("choices", (jax.nn.log_softmax(weights) * chosen).sum())


def sample(*given):
    """Gives the group's draws, in the order of Ennui's, and the CPU seconds that they took.

    Those count the warm-up, and leave out compilation.
    """
    kernel = NUTS(lambda: model(*given))
    state = kernel.init(jax.random.key(0), WARM_UP, model_args=(), model_kwargs={})

    def step(state, _):
        state = kernel.sample(state, (), {})
        return state, state.z

    def run(state):
        return jax.lax.scan(step, state, length=WARM_UP + DRAWS)[1]

    compiled = jax.jit(run).lower(state).compile()
    began = time.process_time()
    draws = jax.block_until_ready(compiled(state))
    seconds = time.process_time() - began
    draws = jax.vmap(kernel.postprocess_fn((), {}))(draws)
    names = "log_beta", "logit_rate", "stickiness", "effects", "sd", "log_ratio"
    return np.column_stack([draws[name] for name in names if name in draws])[WARM_UP:], seconds
