"""As a script, it prints the CPU seconds of some flat fits, under whichever Ennui it imports."""

import json
import time

import ennui
import pandas as pd

TASK = {
    "belief": "gaussian",
    "arm_mean": [0] * 4,
    "arm_prior_sd": 3,
    "arm_drift": 1,
    "arm_noise": 1,
}
BETA = {"from": 0.05, "to": 20, "scale": "log"}
SHARE = {"from": 0, "to": 0.99}
SIGNED = {"from": -3, "to": 3}
COST = {"from": 0.001, "to": 3, "scale": "log"}
# Each has a model, its fixed values, and its free ranges.
FITS = {
    "mean": ("bandit", TASK | {"choice": "mean"}, {}),
    "voi": ("bandit", TASK, {"gamma": SHARE}),
    "sd": ("bandit", TASK | {"choice": "sd"}, {"bonus": SIGNED}),
    "delta": (
        "bandit",
        TASK | {"belief": "delta", "choice": "mean"},
        {"learning_rate": SHARE, "stickiness": SIGNED},
    ),
    "resource": ("resource", {}, dict.fromkeys(["a", "u", "d", "k"], COST)),
}


def seconds_of(model, params, free, data):
    fit = {"model": model, "params": params, "free": {"beta": BETA} | free}
    ennui.fit(fit | {"data": data[data.participant < 2]}, workers=1)
    began = time.process_time()
    found = ennui.fit(fit | {"data": data}, workers=1)
    return time.process_time() - began, found.log_likelihood.sum().item()


if __name__ == "__main__":
    found = {name: seconds_of(*fit, pd.read_csv(f"{name}.csv")) for name, fit in FITS.items()}
    print(json.dumps(found))
