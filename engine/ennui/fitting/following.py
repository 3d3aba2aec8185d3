"""A model along participants' choices, at given values: `ennui.follow` and `ennui.likelihood`."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ennui.arrays import Array
from ennui.declare.likelihood import Observed
from ennui.declare.model import Model
from ennui.declare.parameter import Parameter
from ennui.errors import BadInput, note
from ennui.fitting.choices import Coding
from ennui.fitting.data import Data, read_data
from ennui.fitting.likelihood import (
    LogLikelihood,
    ParameterSets,
    checked_study,
    compile_likelihood,
    free_parameter,
    likelihood_of,
)
from ennui.fitting.trials import observations
from ennui.models import find_model
from ennui.running.sources import fitted_values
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
        may be lists, and False says that there is no such column.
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
    found = find_model(model)
    table = _read(found, data, columns, Coding(options, missed, mostly_missed))
    estimates: dict[str, Array] = {}
    fixed: dict[str, Any] = {}
    if fit is not None:
        estimates, fixed = _values_from_fit(fit, found, table.labels)
    estimates = {name: each for name, each in estimates.items() if name not in params}
    of_first_person = {name: each[0] for name, each in estimates.items()}
    study = checked_study(found, fixed | of_first_person | params, Path())
    unknown = [] if fit is None else unfitted_values(study, params)
    values = trial_values(study, observations(table, study), len(table.sheet), estimates, unknown)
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
    **params: Any,
) -> LogLikelihood:
    """Make the log-likelihood of some data into a plain function, for any optimiser or sampler.

    Parameters
    ----------
    model, data, columns, options, missed, mostly_missed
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
        placeholders[name] = _some_allowed_value(free_parameter(found, name))
    study = checked_study(found, params | placeholders, Path())
    table = _read(found, data, columns, Coding(options, missed, mostly_missed))
    everyone = observations(table, study)
    if found.own:
        compile_likelihood(study, names, everyone[0])
    return LogLikelihood(study, names, everyone)


def _some_allowed_value(parameter: Parameter) -> float:
    """Choose a value between a parameter's bounds, or 1 inside its only one."""
    inside = [bound + 1 for bound in (parameter.ge, parameter.gt) if bound is not None]
    inside += [bound - 1 for bound in (parameter.le, parameter.lt) if bound is not None]
    return float(np.mean(inside)) if inside else 1.0


def _read(model: Model, data: Any, columns: Any, coding: Coding) -> Data:
    if coding.missed_codes and any(parameter.name == "missed" for parameter in model.parameters):
        raise BadInput(
            f"missed is both a key of the data and a parameter of {model.name}. Rename it."
        )
    return read_data(data, Path(), [likelihood_of(model)], columns, coding)


def _values_from_fit(
    fit: Any, model: Model, labels: Array
) -> tuple[dict[str, Array], dict[str, Any]]:
    """Read a fit's estimates for these participants, in their order; and its fixed values."""
    fitted = fitted_values(fit, Path())
    if not fitted:
        raise BadInput("fit must be a fit's result, or the path of one.")
    fitted.check_model(model)
    estimates = dict(fitted.estimates)
    fitted_labels = pd.Index(estimates.pop("participant").astype(str))
    positions = fitted_labels.get_indexer(labels.astype(str))
    if positions.min() < 0:
        raise BadInput(f"the fit has no participant {labels[positions.argmin()]}.")
    return {name: each[positions] for name, each in estimates.items()}, fitted.params


def trial_values(
    study: Study,
    everyone: Sequence[Observed],
    rows: int,
    estimates: Mapping[str, Array],
    unknown: Collection[str] = (),
) -> dict[str, Array]:
    """Follow each participant at their estimates, and give each value as a column of the data.

    The values that are `unknown` are NaN. One with more dimensions has a column for each entry.
    """
    sets = ParameterSets(study, list(estimates))
    by_row: dict[str, Array] = {}
    for person, observed in enumerate(everyone):
        sets.write(np.array([each[person] for each in estimates.values()]))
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
