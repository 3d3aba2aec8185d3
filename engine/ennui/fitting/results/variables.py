"""The variables that a fit's result is made of."""

from typing import Any

import xarray as xr

# What a free parameter's `..._flag` says of its estimate.
FINE = 0
ON_BOUND = 1
UNDETERMINED = 2

Variables = dict[str, xr.Variable]


def result_variable(dims: tuple[str, ...], values: Any, description: str) -> xr.Variable:
    """Make a variable that is a finding of the fit."""
    return xr.Variable(dims, values, {"description": description, "units": "1"})


def label_variable(dim: str, values: Any, description: str) -> xr.Variable:
    """Make a variable that labels a dimension. Unlike a finding, it has no units."""
    return xr.Variable(dim, values, {"description": description})
