"""What an analysis of runs must know to take a fit's estimates in their place."""

import re

import numpy as np
import xarray as xr

from ennui.analysis.views import by_run
from ennui.errors import BadInput
from ennui.sheets.names import PERSON
from ennui.store.fits import FIT_DIMS, read_description

# The variables that describe no single participant.
_OF_GROUP = re.compile(
    r"(effect|spread|spread_ratio|(effect|simple)_(course|change))(_se|_low|_high|_draws)?"
    r"|group_(log_evidence(_se)?|effective_draws|poorly_sampled)|.+_group_(median|flag)"
    r"|free_simulation"
)


def with_fit_dimensions(fit: xr.Dataset) -> xr.Dataset:
    """Give back the dimension that selecting one candidate, or one participant, took away."""
    missing = [dim for dim in FIT_DIMS if dim not in fit.dims]
    expanded = fit.expand_dims(missing)
    if "participant" not in missing:
        return expanded
    of_group = [name for name in fit.data_vars if _OF_GROUP.fullmatch(str(name))]
    return expanded.assign(expanded[of_group].isel(participant=0, drop=True, missing_dims="ignore"))


def estimates_by_run(fit: xr.Dataset) -> xr.Dataset:
    """Arrange a fit's variables as `by_run` does a study's.

    The candidates are numbered along `condition`, and the participants along `seed`.
    """
    if "participant" not in fit.coords:
        raise BadInput("this holds no participants. Give it before it is averaged.")
    fit = with_fit_dimensions(fit).drop_attrs(deep=False)
    fit = fit.assign_coords(
        condition=("candidate", np.arange(fit.sizes["candidate"])),
        seed=("participant", np.arange(fit.sizes["participant"])),
    )
    return by_run(fit.swap_dims(candidate="condition", participant="seed"))


def shrunk_variables(fit: xr.Dataset) -> set[str]:
    """List the variables that a hierarchy has shrunk toward the group."""
    description = read_description(fit.attrs)
    if not description["hierarchical"]:
        return set()
    free = [name for candidate in description["candidates"].values() for name in candidate["free"]]
    suffixes = "", "_se", "_low", "_high", "_draws"
    return {stem + suffix for stem in (*free, "person_effect") for suffix in suffixes}


def refuse_shrunk(fit: xr.Dataset, outcome: str) -> None:
    """Refuse to test a hierarchical fit's estimates, since they are not independent."""
    if outcome in shrunk_variables(fit):
        raise BadInput(
            f"in a hierarchical fit, {outcome} is shrunk toward the group, so people's values are "
            "not independent and a t-test finds effects that are not there. Name the column in "
            "effects, and read its effect; or fit with no hierarchy."
        )


def paired_by_person(a: xr.DataArray, b: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray, bool]:
    """Give each side of a contrast one entry a person, and say whether they are the same people.

    Where a person is several participants and any is on both sides, one who is on a single side is
    NaN on the other.
    """
    if PERSON not in a.coords:
        return a, b, np.array_equal(a["seed"], b["seed"])
    a, b = (side.groupby(PERSON).mean(skipna=False) for side in (a, b))
    within = bool(np.isin(a[PERSON], b[PERSON]).any())
    if within:
        a, b = xr.align(a, b, join="outer", exclude=set(a.dims) - {PERSON})
    return a.rename({PERSON: "seed"}), b.rename({PERSON: "seed"}), within
