"""Simulated participants, as tables."""

import ennui
import numpy as np
import pandas as pd

TASK = {
    "belief": "gaussian",
    "arm_mean": [0, 0, 0],
    "arm_prior_sd": 2,
    "arm_drift": 0.5,
    "arm_noise": 1,
}
BETA, GAMMA = {"from": 0.05, "to": 20, "scale": "log"}, {"from": 0, "to": 0.99}


def table_of(result):
    table = result[["chosen", "reward"]].isel(condition=0).to_dataframe().reset_index()
    table = table.rename(columns={"seed": "participant", "chosen": "choice"})
    return table[["participant", "trial", "choice", "reward"]].astype({"choice": int})


def simulated(people, trials=100, **params):
    return table_of(ennui.simulate("bandit", people, trials=trials, **TASK | {"beta": 1} | params))


def paths_of(result):
    """A row a state visited, with the move from it and the rests before that."""
    rows, rests = [], 0
    for (seed, episode), log in ennui.events(result).groupby(["seed", "event_episode"]):
        for event in log.itertuples():
            if not event.event_kind:
                rows.append(
                    (
                        seed,
                        episode,
                        event.event_state,
                        event.event_action,
                        event.event_reward,
                        rests,
                    )
                )
            rests = event.event_kind * (rests + 1)
        rows.append((seed, episode, event.event_next, None, None, None))
    return pd.DataFrame(
        rows, columns=["participant", "episode", "state", "action", "reward", "rests"]
    )


def fit_of(data, **fields):
    return {"model": "bandit", "data": data, "params": TASK, "free": {"beta": BETA}} | fields


def values_at(free, places):
    """Each range's value at these places, from 0 to 1, with a column for each."""
    columns = []
    for span, place in zip(free.values(), np.transpose(places), strict=True):
        low, high = span["from"], span["to"]
        is_log = span.get("scale") == "log"
        columns.append(low * (high / low) ** place if is_log else low + (high - low) * place)
    return np.stack(columns, axis=-1)


def from_the_prior(free, people, **params):
    """Values that are uniform over the ranges, and the choices of people who have them."""
    places = np.random.default_rng(0).random((people, len(free)))
    truth = dict(zip(free, values_at(free, places).T, strict=True))
    return truth, table_of(ennui.simulate("bandit", participants=truth, **params))


def delta_learners(rng, beta, learning_rate, stickiness=0.0, arms=2, chances=None):
    """Choices of the delta rule, written apart from Ennui. `beta` is by person and trial.

    `learning_rate` is one number, or by person, or by person and trial. The arms drift, or
    pay 1 with these `chances`.
    """
    people, trials = beta.shape
    if chances is None:
        payoffs = 0.3 * rng.normal(size=(people, trials, arms)).cumsum(axis=1)
        payoffs += rng.normal(size=payoffs.shape)
    else:
        payoffs = 1.0 * (rng.random((people, trials, arms)) < chances)
    rates = np.broadcast_to(np.transpose(learning_rate), (trials, people)).T
    everyone, means = np.arange(people), np.zeros((people, arms))
    choices, habit = np.zeros((people, trials), int), np.zeros((people, arms))
    for trial in range(trials):
        weights = beta[:, [trial]] * means + np.reshape(stickiness, (-1, 1)) * habit
        choice = choices[:, trial] = (weights + rng.gumbel(size=means.shape)).argmax(axis=1)
        means[everyone, choice] += rates[:, trial] * (
            payoffs[everyone, trial, choice] - means[everyone, choice]
        )
        habit = np.eye(arms)[choice]
    table = {
        "participant": everyone.repeat(trials),
        "trial": np.tile(np.arange(trials), people),
        "choice": choices.ravel(),
        "reward": np.take_along_axis(payoffs, choices[..., None], 2).ravel(),
    }
    return pd.DataFrame(table | {f"pays_{arm}": payoffs[..., arm].ravel() for arm in range(arms)})


def small_fit():
    """The fit that tests/data holds, as release 0.3.0 wrote it and in format 4."""
    data = delta_learners(np.random.default_rng(0), np.full((3, 30), 2.0), 0.3)
    return {
        "model": "bandit",
        "data": data,
        "params": TASK | {"arm_mean": [0, 0]},
        "free": {"beta": BETA},
        "effects": {"beta": ["trial"]},
        "candidate": {"mean": {"choice": "mean"}, "voi": {"gamma": 0.5}},
        "draws": 100,
    }
