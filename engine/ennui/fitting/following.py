"""A model along participants' choices, at given values: `ennui.follow` and `ennui.likelihood`."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ennui.arrays import Array
from ennui.declare.likelihood import Observed
from ennui.declare.model import Model
from ennui.declare.parameter import Parameter, plain
from ennui.errors import BadInput, located, note
from ennui.fitting.data.keys import DataKeys
from ennui.fitting.data.reading import Data, read_data
from ennui.fitting.data.trials import (
    observations,
    read_parameters,
    refuse_given_twice,
    with_columns,
)
from ennui.fitting.effects.coding import Columns, design_matrix
from ennui.fitting.free import Free, free_as_stored
from ennui.fitting.likelihood import (
    LogLikelihood,
    checked_study,
    compile_likelihood,
    continuous_parameter,
    likelihood_of,
)
from ennui.models import find_model
from ennui.running.sources import Fitted, fitted_values
from ennui.study.keys import Keys
from ennui.study.study import Study


def follow(
    model: str | Model,
    data: Any,
    columns: Mapping[str, Any] | None = None,
    options: Sequence[Any] | None = None,
    fit: Any = None,
    *,
    missed: Sequence[Any] = (),
    mostly_missed: bool = False,
    where: Mapping[str, Any] | None = None,
    encoding: str | None = None,
    count_from: int | None = None,
    **params: Any,
) -> pd.DataFrame:
    """Let a model follow participants' trials, and give its values at each.

    Parameters
    ----------
    model
        A bundled model's name, "file.py:NAME", or a `Model`.
    data
        A DataFrame; or the path of a table, a workbook, a folder or a pattern of files.
    columns
        The data's name for each column that the model calls otherwise. `participant` and `block`
        may be lists, and False says that there is no such column. A parameter's name here takes
        its value trial by trial from a column.
    options
        How the data writes the options, in order. By default they count from 0.
    fit
        A fit's result, with one candidate selected. Each participant is then followed at their own
        estimates, with that candidate's fixed values. What that candidate does not use, such as
        VOI, is NaN, unless the parameter that it rests on is given.
    missed
        The codes of a missed choice, beside an empty cell and NA.
    mostly_missed
        Accept a participant who missed most trials. By default such rows are taken for events.
    where
        The rows to keep, as a value or a list of values by column: `{"screen": "choice"}`. The
        other rows are returned too, with NaN for every value.
    encoding
        That of the text files, such as "cp1252" or "utf-16". By default it is UTF-8.
    count_from
        1 if a path's cells, rows and columns are counted from 1. By default they count from 0.
    **params
        The model's parameters.

    Returns
    -------
    The data's rows, with each one's `log_likelihood` (NaN if it is not scored) and the agent's
    values before its choice. A value of each option has a column for each, numbered from 0.

    Examples
    --------
    >>> data = {"choice": [0, 1, 1], "reward": [1.0, 1.0, 1.0]}
    >>> ennui.follow("bandit", data, beta=2).voi_0.round(2).tolist()
    [0.0, 0.72, 2.23]
    """
    fitted = None if fit is None else fitted_candidate(fit)
    found = find_model(model)
    keys = _data_keys(
        found,
        options,
        mostly_missed,
        missed=missed,
        where=where,
        encoding=encoding,
        count_from=count_from,
    )
    ready = prepare_to_follow(found, data, columns, keys, fitted, params)
    table = ready.data
    estimates = Estimated.of_columns([], [], len(table.labels))
    unknown = []
    if fitted:
        estimates = fitted_estimates(ready.result, ready.free)
        unknown = unfitted_values(ready.study, params)
    rows = len(table.sheet)
    values = trial_values(ready.study, ready.everyone, rows, ready.free, estimates, unknown)
    if impossible := np.isneginf(values["log_likelihood"]).sum():
        note(f"{impossible:,} trials are impossible at these values, or follow a capped rest.")
    given = data if isinstance(data, pd.DataFrame) else as_frame(table)
    return with_values(table, given, values)


def likelihood(
    model: str | Model,
    data: Any,
    free: Sequence[str] = (),
    columns: Mapping[str, Any] | None = None,
    options: Sequence[Any] | None = None,
    *,
    missed: Sequence[Any] = (),
    mostly_missed: bool = False,
    where: Mapping[str, Any] | None = None,
    encoding: str | None = None,
    count_from: int | None = None,
    **params: Any,
) -> LogLikelihood:
    """Make the log-likelihood of some data into a plain function, for any optimiser or sampler.

    Parameters
    ----------
    model, data, columns, options, missed, mostly_missed, where, encoding, count_from
        As for `follow`.
    free
        The names of the parameters that the function takes, in order.
    **params
        The model's other parameters.

    Returns
    -------
    A function from values, (k,) or (n, k), to the log-likelihood summed over all scored trials: a
    number, or (n,). It is -inf outside the parameters' bounds. It can be pickled.

    Examples
    --------
    >>> data = {"choice": [0, 1, 1], "reward": [1.0, 1.0, 1.0]}
    >>> round(ennui.likelihood("bandit", data, free=["beta"])([0.0]), 3)
    -2.079
    """
    found = find_model(model)
    names = [free] if isinstance(free, str) else list(free)
    placeholders = {}
    for name in names:
        if name in params or names.count(name) > 1:
            raise BadInput(f"{name} is free, so it cannot be given again.")
        placeholders[name] = _some_allowed_value(continuous_parameter(found, name))
    keys = _data_keys(
        found,
        options,
        mostly_missed,
        missed=missed,
        where=where,
        encoding=encoding,
        count_from=count_from,
    )
    ready = prepare_to_follow(found, data, columns, keys, None, params | placeholders)
    study = ready.study
    everyone = ready.everyone
    if found.own:
        compile_likelihood(study, names, everyone[0])
    return LogLikelihood(study, names, everyone)


def _data_keys(model: Model, options: Any, mostly_missed: Any, **others: Any) -> DataKeys:
    """Check the arguments on the data. Refuse one that may be meant for a parameter of its name."""
    for parameter in model.parameters:
        if plain(others.get(parameter.name)) not in (None, []):
            raise BadInput(
                f"{parameter.name} is both a key of the data and a parameter of {model.name}. "
                "Rename it."
            )
    return DataKeys({"options": options, "mostly_missed": mostly_missed, **others})


def _some_allowed_value(parameter: Parameter) -> float:
    """Choose a value between a parameter's bounds, or 1 inside its only one."""
    inside = [bound + 1 for bound in (parameter.ge, parameter.gt) if bound is not None]
    inside += [bound - 1 for bound in (parameter.le, parameter.lt) if bound is not None]
    return float(np.mean(inside)) if inside else 1.0


class Estimated(NamedTuple):
    """Each participant's values of the free parameters, and their slopes: a row each."""

    values: Array
    slopes: Array

    @classmethod
    def of_columns(cls, values: list[Array], slopes: list[Array], people: int) -> "Estimated":
        """Make it from an array by participant for each parameter and slope. There may be none."""
        return cls(np.reshape(values, (-1, people)).T, np.reshape(slopes, (-1, people)).T)


class Following(NamedTuple):
    """A model and some data, ready for the one to follow the other."""

    study: Study
    data: Data
    everyone: list[Observed]
    free: Free  # what a fit estimated, if one was given
    result: Any  # that fit's, with these participants in their order


def fitted_candidate(fit: Any) -> Fitted:
    """Read what a fit's result says of its one candidate, or of the one that is selected."""
    fitted = fitted_values(fit, Path())
    if not fitted:
        raise BadInput("fit must be a fit's result, or the path of one.")
    return fitted


def prepare_to_follow(
    model: Model,
    given: Any,
    columns: Any,
    data_keys: DataKeys,
    fitted: Fitted | None,
    params: Mapping[str, Any],
) -> Following:
    """Read the data, and settle each parameter: by `params`, a column, or else as it was fitted."""
    keys = Keys(model, [])
    free = Free({})
    fixed = {}
    if fitted and isinstance(columns, Mapping | None):
        fitted.check_model(model)
        columns = dict(columns or {})
        for key, header in fitted.parameter_columns.items():
            if not keys.is_set_by(key, params):
                columns.setdefault(key, header)
        free = free_as_stored(fitted.description, without={*params, *columns})
        fixed = fitted.params | {name: fitted.estimates[name][0] for name in free.names}

    effects = [covariate.column for term in free.slopes for covariate in term.covariates]
    data = read_data(given, Path(), [model], columns, data_keys, effects)
    refuse_given_twice(data.roles.parameters, params)
    by_row = read_parameters(data, model, data.roles.parameters)
    highest = {key: column.max() for key, column in by_row.items()}
    study = checked_study(model, fixed | highest | dict(params), Path())
    records = observations(data, study)
    result = _for_participants(fitted.result, data.labels) if fitted else None
    covariates = None
    if effects:
        with located(data.location):
            covariates = design_matrix(Columns(data, records), free.terms, _split_means(result))
    everyone = with_columns(records, by_row, covariates)
    return Following(study, data, everyone, free, result)


def _split_means(result: Any) -> dict[str, Array]:
    """Read the means about which a fit split its covariates. Part of the data has other means."""
    if "person_mean" not in result:
        return {}
    means = result["person_mean"]
    return {name: means.sel(split_covariate=name).values for name in means.split_covariate.values}


def _for_participants(result: Any, labels: Array) -> Any:
    """Select these participants of a fit's result, in their order."""
    if "participant" not in result.dims:
        result = result.expand_dims("participant")
    fitted_labels = pd.Index(result["participant"].values.astype(str))
    positions = fitted_labels.get_indexer(labels.astype(str))
    if positions.min() < 0:
        raise BadInput(f"the fit has no participant {labels[positions.argmin()]}.")
    return result.isel(participant=positions)


def fitted_estimates(result: Any, free: Free) -> Estimated:
    """Read one candidate's estimates from a fit's result."""
    people = result.sizes["participant"]
    values = [result[name].values for name in free.names]
    slopes = [result["person_effect"].sel(within_term=term.name).values for term in free.slopes]
    return Estimated.of_columns(values, slopes, people)


def trial_values(
    study: Study,
    everyone: Sequence[Observed],
    rows: int,
    free: Free,
    estimates: Estimated,
    unknown: Collection[str] = (),
) -> dict[str, Array]:
    """Follow each participant at their estimates, and give each value as a column of the data.

    The values that are `unknown` are NaN. One with more dimensions has a column for each entry.
    """
    by_row: dict[str, Array] = {}
    sets = None
    for person, observed in enumerate(everyone):
        own = slice(person, person + 1)
        sets = free.sets_at(
            study, observed, estimates.values[own], estimates.slopes[own], reused=sets
        )
        for name, by_trial in sets.values_by_trial(observed).items():
            if name not in by_row:
                by_row[name] = np.full((rows, *by_trial.shape[1:]), np.nan)
            if name not in unknown:
                by_row[name][observed.rows] = by_trial
    columns = {}
    for name, values in by_row.items():
        for entry in np.ndindex(values.shape[1:]):
            columns["_".join([name, *map(str, entry)])] = values[:, *entry]
    return columns


def unfitted_values(study: Study, given: Collection[str] = ()) -> list[str]:
    """List the values that rest on a parameter which no fit can tell, and which is not `given`."""
    unused = likelihood_of(study.model).unused
    if not unused:
        return []
    resting_on = unused(study.design.values[0])
    return [name for name, parameter in resting_on.items() if parameter not in given]


def as_frame(data: Data) -> pd.DataFrame:
    """Make a DataFrame of a file's table, with each column as labels, numbers or text."""
    sheet = data.table.sheet
    label_columns = data.people.columns | data.blocks.columns
    columns = {}
    for header in sheet.columns:
        is_text = header in label_columns and label_columns[header].dtype == object
        columns[header] = sheet.cells(header) if is_text else sheet.inferred(header)
    return pd.DataFrame(columns)


def with_values(data: Data, table: pd.DataFrame, values: Mapping[str, Array]) -> pd.DataFrame:
    """Add the values of the trials to the table as it was given.

    A value whose name the table has already is named `model_...`.
    """
    added = {}
    for name, of_trials in values.items():
        column = np.full(len(table), np.nan)
        column[data.rows] = of_trials
        added[f"model_{name}" if name in table else name] = column
    return table.assign(**added)
