"""`ennui.posterior`: a fit's draws, laid out for ArviZ."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from ennui.analysis.views import as_dataset
from ennui.arrays import Array
from ennui.declare.likelihood import Observed
from ennui.declare.model import Model
from ennui.errors import BadInput, note
from ennui.fitting.data.columns import Roles, response_role
from ennui.fitting.data.keys import DataKeys
from ennui.fitting.following import Following, fitted_candidate, fitted_estimates, prepare_to_follow
from ennui.fitting.inference.estimation import split_for_holdout
from ennui.fitting.inference.outputs import DRAW, WITHIN_TERM
from ennui.fitting.likelihood import likelihood_of
from ennui.models import BUNDLED, find_model
from ennui.running.sources import Fitted
from ennui.sheets.names import PERSON
from ennui.store.dataset import Result
from ennui.store.fits import read_description

_CHAINS = 4
_VISIBLE_SHARE = 0.8
_FEWEST_DRAWS = 40
_TIE_BREAKER = 1e-10
_SETS_BY_TRIALS = 100_000  # in one call of the kernel


def posterior(
    result: Result,
    candidate: str | None = None,
    *,
    data: Any = None,
    model: str | Model | None = None,
) -> xr.DataTree:
    """Give the draws from one candidate's posterior, in the layout that ArviZ reads.

    Parameters
    ----------
    result
        A fit's result, or its path.
    candidate
        Its name. It may be left out if there is only one.
    data
        The data that were fitted. With them, the log-likelihood of each trial is added.
    model
        Your own model or variant, which `data` needs. Ennui never runs code from a result.

    Returns
    -------
    A tree whose group `posterior` has each free parameter by chain, draw and participant; and, of
    a hierarchical fit, `effect`, `spread` and `spread_ratio` by term. With `data` it has
    `log_likelihood` too.

    Examples
    --------
    >>> ennui.posterior(ennui.fit("two_rules"), "voi").posterior.beta.dims
    ('chain', 'draw', 'participant')
    """
    fitted = fitted_candidate({"fit": as_dataset(result), "candidate": candidate})
    if not fitted.ranges:
        raise BadInput("this candidate has no free parameter, and so no posterior.")
    if DRAW not in fitted.result.dims:
        raise BadInput(
            "this result holds no draws: it is a recovery, or an earlier release fitted it. Fit "
            "the data again."
        )
    fitted = fitted._replace(result=_thinned(fitted))
    groups = {"posterior": _in_chains(_draws_of(fitted))}
    if data is not None:
        groups["log_likelihood"] = _in_chains(_by_trial(fitted, data, model))
    return xr.DataTree.from_dict(groups)


def _thinned(fitted: Fitted) -> xr.Dataset:
    """Thin the draws until ArviZ cannot overstate their effective sample size by much.

    It sees copies of a draw only if they are adjacent. Scattered ones remain in a hierarchy of
    release 0.3.0, and where a discontinuous likelihood let few draws move.
    """
    result: xr.Dataset = fitted.result
    draws = result[f"{next(iter(fitted.ranges))}_draws"].transpose(..., DRAW).values
    count = draws.shape[-1]
    for step in range(1, max(count // _FEWEST_DRAWS, 1) + 1):
        if all(_visible_share(own[::step]) >= _VISIBLE_SHARE for own in draws.reshape(-1, count)):
            break
    if step > 1:
        note(f"People's draws have copies, so one in {step} is kept. Fit again, with more draws.")
    return result.isel({DRAW: slice(None, None, step)})


def _visible_share(draws: Array) -> float:
    """Divide the effective sample size that copies leave by that which adjacent copies leave."""
    _, copies = np.unique(draws, return_counts=True)
    adjacent = np.bincount(np.cumsum(np.diff(draws, prepend=draws[0]) != 0))
    return float(adjacent @ adjacent / (copies @ copies))


def _draws_of(fitted: Fitted) -> xr.Dataset:
    """Select the draws of all that this candidate has, under their plain names."""
    result = fitted.result
    found = {name: result[f"{name}_draws"] for name in fitted.ranges}
    dims = dict.fromkeys(["effect", "spread", "spread_ratio"], "term")
    for name, dim in (dims | {"person_effect": WITHIN_TERM}).items():
        if f"{name}_draws" in result:
            draws = result[f"{name}_draws"]
            draws = draws if dim in draws.dims else draws.expand_dims(dim)  # one was selected
            found[name] = draws.dropna(dim, how="all")
    of_candidate = {name: draws for name, draws in found.items() if draws.size}
    return xr.Dataset(of_candidate).reset_coords(drop=True).reindex(_own_terms(found)).load()


def _own_terms(draws: Mapping[str, xr.DataArray]) -> dict[str, Any]:
    """Give the terms in their order, which joining `effect` and `spread` would sort."""
    return {"term": draws["effect"]["term"].values} if "effect" in draws else {}


def _in_chains(draws: xr.Dataset) -> xr.Dataset:
    """Cut the draws into equal runs, which ArviZ's diagnostics then compare as chains."""
    length = draws.sizes[DRAW] // _CHAINS
    runs = []
    for chain in range(_CHAINS):
        own = draws.isel({DRAW: slice(chain * length, (chain + 1) * length)})
        runs.append(own.assign_coords({DRAW: np.arange(length)}))
    chained = xr.concat(runs, "chain", data_vars="all").assign_coords(chain=np.arange(_CHAINS))
    return chained.transpose("chain", DRAW, ...)


def _read_again(fitted: Fitted, data: Any, model: str | Model | None) -> Following:
    """Read the data as the fit did."""
    if model is None and fitted.model not in BUNDLED:
        raise BadInput(f'this is a fit of your own model. Add model="FILE.py:{fitted.model}".')
    found = find_model(model or fitted.model)
    fit = read_description(fitted.result.attrs)
    own_roles = Roles([likelihood_of(found)], None, lambda key: False).names
    columns = {
        role: header
        for role, header in fit.get("columns", {}).items()
        if role in (*own_roles, PERSON)
    }
    return prepare_to_follow(found, data, columns, DataKeys(fit), fitted, {})


def _by_trial(fitted: Fitted, data: Any, model: str | Model | None) -> xr.Dataset:
    """Find the log-likelihood of each fitted trial under each draw."""
    ready = _read_again(fitted, data, model)
    result = ready.result
    free = ready.free
    holdout = read_description(result.attrs)["holdout"]
    estimates = fitted_estimates(result, free)
    draws = [result[f"{name}_draws"].transpose("participant", DRAW) for name in free.names]
    for term in free.slopes:
        draws.append(result["person_effect_draws"].sel({WITHIN_TERM: term.name}, drop=True))
    by_person = np.stack([each.transpose("participant", DRAW).values for each in draws], axis=2)

    logs = []
    rows = []
    for person, whole in enumerate(ready.everyone):
        observed, _ = split_for_holdout(whole, holdout)
        estimate = np.append(estimates.values[person], estimates.slopes[person])
        at_estimate, *at_draws = _score(ready, observed, np.vstack([estimate, by_person[person]]))
        if not np.isclose(at_estimate.sum(), result["log_likelihood"].values[person], rtol=1e-7):
            raise BadInput(
                f"these are not the data that were fitted for {ready.data.labels[person]}."
            )
        logs.append(np.array(at_draws))
        rows.append(observed.rows[observed.data["scored"]])

    fitted_rows = np.concatenate(rows)
    labels = {
        "trial": np.arange(len(fitted_rows)),
        "row": ("trial", ready.data.rows[fitted_rows]),
        "participant": ("trial", ready.data.labels[ready.data.people.codes[fitted_rows]]),
    }
    name = response_role(likelihood_of(ready.study.model))
    return xr.Dataset({name: ((DRAW, "trial"), _without_ties(np.hstack(logs)))}, labels)


def _without_ties(logs: Array) -> Array:
    """Lower each draw's scores by a negligible amount of its own, so that no two are the same.

    A block's first choice often depends on no parameter, and ArviZ 1's LOO refuses such a trial.
    """
    return np.asarray(logs - np.linspace(0, _TIE_BREAKER, len(logs))[:, None])


def _score(ready: Following, observed: Observed, draws: Array) -> Array:
    """Score a person's fitted trials under each draw, which has their values and then slopes."""
    most_sets = max(1, _SETS_BY_TRIALS // len(observed.data))
    logs = []
    for first in range(0, len(draws), most_sets):
        values, slopes = np.hsplit(draws[first : first + most_sets], [len(ready.free.names)])
        arrays, _ = ready.free.sets_at(ready.study, observed, values, slopes).call(observed)
        logs.append(arrays["log_likelihood"][:, observed.data["scored"]])
    return np.vstack(logs)
