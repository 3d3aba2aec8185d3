"""Log evidence by candidate and participant, from whatever holds it."""

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ennui.arrays import Array
from ennui.errors import BadInput, bare
from ennui.sheets.names import PARTICIPANT, is_usual_name
from ennui.store.dataset import load

_CANDIDATE, _EVIDENCE = "candidate", "log_evidence"
_CRITERION = re.compile(r"(?<![a-z])(aicc?|i?bic|waic|dic|looic|nll|deviance)(?![a-z])", re.I)
_SIGN = "In a criterion such as aic or bic lower is better: give -0.5 times it, or log_evidence."


def _role(name: Any) -> str | None:
    """What a column, an index or a dimension of this name runs along."""
    if bare(str(name)).removesuffix("s") in (_CANDIDATE, "model"):
        return _CANDIDATE
    return PARTICIPANT if is_usual_name(str(name), PARTICIPANT) else None


def _from_long(table: pd.DataFrame, along: dict[str | None, Any]) -> xr.DataArray:
    """A row for each candidate and participant."""
    labels = [along[_CANDIDATE], along[PARTICIPANT]]
    others = [name for name in table if name not in labels]
    if _EVIDENCE not in others and len(others) != 1:
        raise BadInput(f"this table has no column log_evidence. {_SIGN}")
    if table.duplicated(labels).any():
        raise BadInput("this table has several rows for one candidate and participant.")
    name = _EVIDENCE if _EVIDENCE in others else others[0]
    if _CRITERION.search(str(name)):
        raise BadInput(f"{name} is no log evidence. {_SIGN}")
    wide = table.pivot(index=labels[0], columns=labels[1], values=name)
    return _labelled(wide.loc[table[labels[0]].unique()], name)


def _has_candidates_in_rows(table: pd.DataFrame) -> bool:
    """Go by the axes' names. Without those, candidates are the few with names."""
    rows, columns = _role(table.index.name), _role(table.columns.name)
    if rows != columns:
        return rows == _CANDIDATE or columns == PARTICIPANT
    rows_named, columns_named = (axis.inferred_type == "string" for axis in table.axes)
    named, numbered = table.shape if rows_named else table.shape[::-1]
    if rows_named != columns_named and named <= numbered:
        return bool(rows_named)
    if all(isinstance(axis, pd.RangeIndex) for axis in table.axes):  # a bare array
        return True
    raise BadInput(
        "this table does not say which way its candidates run. Name that axis, as in "
        'table.rename_axis(columns="candidate").'
    )


def _labelled(by_candidate: pd.DataFrame, name: Any) -> xr.DataArray:
    return xr.DataArray(
        by_candidate.to_numpy(),
        {_CANDIDATE: by_candidate.index.tolist()},
        (_CANDIDATE, PARTICIPANT),
        name,
    )


def _from_pandas(given: pd.DataFrame | pd.Series) -> xr.DataArray:
    table = pd.DataFrame(given)
    if "Unnamed: 0" in table:  # an index that was saved and read again
        table = table.set_index("Unnamed: 0").rename_axis(None)
    if table.index.nlevels > 1:
        table = table.reset_index()
    along = {_role(name): name for name in reversed(table.columns)}
    if _role(table.index.name) and (_CANDIDATE in along or PARTICIPANT in along):
        along[_role(table.index.name)] = table.index.name
        table = table.reset_index()
    if _CANDIDATE in along and PARTICIPANT in along:
        return _from_long(table, along)
    for role in along.keys() - {None}:
        table = table.set_index(along[role])
    if table.columns.nlevels > 1 or {_EVIDENCE, "aic", "bic"} & set(table.columns):
        raise BadInput(f"give one log_evidence for each candidate and participant. {_SIGN}")
    return _labelled(table if _has_candidates_in_rows(table) else table.T, None)


def _refuse_criteria(evidence: Array, names: list[Any]) -> None:
    """`names` are the array's own and its candidates', if it has labels."""
    if named := [name for name in names if _CRITERION.search(str(name))]:
        if not (evidence < 0).all():
            raise BadInput(f"{named[0]} is no log evidence. {_SIGN} Once it is, rename it.")
        # xarray keeps the name through arithmetic.
        text = f"{named[0]} is negative throughout, so it is taken to be -0.5 times the criterion."
        warnings.warn(text, RuntimeWarning, stacklevel=4)
    if _EVIDENCE in names:
        return
    all_positive = (evidence >= 0).all() and evidence.any()
    some_apart = (evidence > 0).all(axis=1).any() and (evidence < 0).all(axis=1).any()
    if all_positive or (names and some_apart):
        highest = evidence.min(axis=1).argmax()
        whose = "these values" if all_positive else f"the values of {names[1 + highest]}"
        text = f"{whose} are positive, as the log evidence of choices never is. {_SIGN}"
        if names:
            raise BadInput(f"{text} If they are log evidence, subtract a constant from all.")
        warnings.warn(text, RuntimeWarning, stacklevel=4)


def evidence_of(given: Any) -> tuple[Array, Array]:
    """The evidence as (candidates, participants), and the candidates' names."""
    if isinstance(given, str | Path):
        given = load(given)
    if isinstance(given, xr.Dataset):
        if _EVIDENCE not in given:
            raise BadInput(f"this result has no log_evidence. Give a fit's. {_SIGN}")
        given = given[_EVIDENCE]
    if isinstance(given, pd.DataFrame | pd.Series):
        given = _from_pandas(given)
    is_labelled = isinstance(given, xr.DataArray)
    if is_labelled and given.ndim == 2:
        first, second = given.dims
        if _role(first) == PARTICIPANT or _role(second) == _CANDIDATE:
            given = given.T
    try:
        evidence = np.asarray(given, float)
    except (TypeError, ValueError) as error:
        raise BadInput(f"log_evidence must hold numbers alone: {error}.") from None
    if evidence.ndim != 2 or not evidence.size:
        raise BadInput(f"log_evidence must be (candidates, participants), not {evidence.shape}.")
    names = given[given.dims[0]].values if is_labelled else np.arange(len(evidence))
    _refuse_criteria(evidence, [given.name, *names] if is_labelled else [])
    return evidence, names
