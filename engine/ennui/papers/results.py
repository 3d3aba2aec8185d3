"""Picking conditions, parameters and measures out of a result."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from ennui.arrays import Array
from ennui.models.mazes import plots as maze_plots
from ennui.papers.citations import TAU
from ennui.store.header import read_header


def where(result: xr.Dataset, **values: Any) -> xr.Dataset:
    """The conditions with these values; a list allows any of its own."""
    matches = [np.isin(result[name].values, value) for name, value in values.items()]
    return result.isel(condition=np.flatnonzero(np.all(matches, axis=0)))


def parameter_value(result: xr.Dataset, name: str) -> Any:
    """A parameter's value: by condition, if it varies."""
    return result[name] if name in result.coords else read_header(result.attrs)["params"][name]


def at_usual_tau(result: xr.Dataset) -> xr.Dataset:
    return where(result, tau=TAU) if "tau" in result.coords else result


def in_order(result: xr.Dataset, name: str, *values: Any) -> xr.Dataset:
    """The conditions with the first of these values, then those with the next."""
    positions = [np.flatnonzero(result[name].values == value) for value in values]
    return result.isel(condition=np.concatenate(positions))


def best_of_each(values: xr.DataArray, groups: Sequence[xr.Dataset]) -> xr.DataArray:
    """Each group's best condition. If there is a choice, half of the seeds are spent on it."""
    half = values.sizes["seed"] // 2 * any(group.sizes["condition"] > 1 for group in groups)
    trial = values.isel(seed=slice(half or None)).mean("seed").fillna(-np.inf)
    best = [trial.sel(condition=group["condition"]).idxmax().item() for group in groups]
    return values.sel(condition=best).isel(seed=slice(half, None))


def maze_marks(result: xr.Dataset) -> Array:
    """Of the first condition."""
    name = str(np.ravel(parameter_value(result, "maze"))[0])
    return maze_plots.maze_marks([read_header(result.attrs)["documents"]["maze"][name]])


def practised_rate(result: xr.Dataset) -> xr.DataArray:
    """Reward per unit time from the second episode on. The first is a random walk."""
    later = (
        result[["reward", "steps", "replays"]]
        .isel(episode=slice(1, None))
        .sum("episode", skipna=False)
    )
    time: xr.DataArray = later["steps"] + parameter_value(result, "tau") * later["replays"]
    return later["reward"] / time
