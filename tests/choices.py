"""Simulated participants, as tables."""

import ennui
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
