"""Picking conditions, parameters and measures out of a result."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from ennui.arrays import Array
from ennui.models.mazes import plots as maze_plots
from ennui.papers.citations import TAU
from ennui.store.header import read_header


def is_paired(result: xr.Dataset) -> bool:
    """Say whether a seed draws the same random numbers in every condition."""
    return bool(read_header(result.attrs)["paired"])


def parameter_value(result: xr.Dataset, name: str) -> Any:
    """Look up a parameter: its one value, or its value in each condition if it varies."""
    if name in result.coords:
        return result[name]
    return read_header(result.attrs)["params"][name]


def maze_characters(result: xr.Dataset) -> Array:
    """Get the first condition's maze, as a grid with one character for each cell."""
    names = np.ravel(parameter_value(result, "maze"))
    mazes = read_header(result.attrs)["documents"]["maze"]
    return maze_plots.maze_characters([mazes[str(names[0])]])


def where(result: xr.Dataset, **values: Any) -> xr.Dataset:
    """Select the conditions that have all these values. A list allows any value in it."""
    matches = [np.isin(result[name].values, value) for name, value in values.items()]
    return result.isel(condition=np.flatnonzero(np.all(matches, axis=0)))


def in_order(result: xr.Dataset, name: str, *values: Any) -> xr.Dataset:
    """Select the conditions where `name` has the first value, then the second, and so on."""
    positions = [np.flatnonzero(result[name].values == value) for value in values]
    return result.isel(condition=np.concatenate(positions))


def at_usual_tau(result: xr.Dataset) -> xr.Dataset:
    """Select the conditions at the paper's τ. A result that has only one τ is kept whole."""
    if "tau" in result.coords:
        return where(result, tau=TAU)
    return result


def best_of_each(values: xr.DataArray, groups: Sequence[xr.Dataset]) -> xr.DataArray:
    """Select from each group the condition with the highest mean of `values`.

    A winner looks too good on the seeds that chose it. So if any group offers a choice, the first
    half of the seeds makes it, and only the second half is returned.
    """
    has_choice = any(group.sizes["condition"] > 1 for group in groups)
    spent = values.sizes["seed"] // 2 if has_choice else 0
    choosing = values.isel(seed=slice(spent)) if spent else values
    means = choosing.mean("seed").fillna(-np.inf)
    best = [means.sel(condition=group["condition"]).idxmax().item() for group in groups]
    return values.sel(condition=best).isel(seed=slice(spent, None))


def in_last_phase(result: xr.Dataset, outcome: str) -> xr.DataArray:
    """Get an outcome of each run's last phase alone."""
    return result[f"{outcome}_by_phase"].isel(phase=-1, drop=True)


def practised_rate(result: xr.Dataset) -> xr.DataArray:
    """Compute reward per unit time from the second episode on. The first is a random walk."""
    practised = result[["reward", "steps", "replays"]].isel(episode=slice(1, None))
    totals = practised.sum("episode", skipna=False)
    time: xr.DataArray = totals["steps"] + parameter_value(result, "tau") * totals["replays"]
    return totals["reward"] / time
