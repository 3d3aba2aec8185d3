"""Reading log evidence by candidate and participant from a fit, an array or a user's table.

Two slips would silently give a wrong comparison, so both are looked for: a table that runs the
other way, and a criterion such as the BIC, in which lower is better.
"""

import re
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ennui.arrays import Array
from ennui.errors import BadInput, bare
from ennui.fitting.effects.terms import stored_terms
from ennui.sheets.names import PARTICIPANT, PERSON, is_usual_name
from ennui.store.fits import has_natural_links, read_description

_CANDIDATE = "candidate"
_EVIDENCE = "log_evidence"
_SAVED_INDEX = "Unnamed: 0"  # what pandas calls an index that was saved as CSV and read again
_CRITERION = re.compile(r"(?<![a-z])(aicc?|i?bic|waic|dic|looic|nll|deviance)(?![a-z])", re.I)
_SIGN_ADVICE = (
    "In a criterion such as aic or bic lower is better: give -0.5 times it, or log_evidence."
)
_POSITIVE = f"are positive, as the log evidence of choices never is. {_SIGN_ADVICE}"


def read_evidence(given: Any) -> tuple[Array, Array]:
    """Give the log evidence as (candidates, participants), and the candidates' names.

    The candidates of an array without labels are numbered.
    """
    if isinstance(given, xr.Dataset):
        if _EVIDENCE not in given:
            raise BadInput(f"this result has no log_evidence. Give a fit's. {_SIGN_ADVICE}")
        if not is_comparable_by_participant(given):
            raise BadInput(
                "these candidates differ in their effects, which log_evidence left out in the "
                "release that fitted them. Compare them by group_log_evidence, or fit them again."
            )
        given = given[_EVIDENCE]
    if isinstance(given, pd.DataFrame | pd.Series):
        given = _from_table(pd.DataFrame(given))
    if isinstance(given, xr.DataArray):
        return _read_labelled(given)

    evidence = _as_numbers(given)
    if _is_all_positive(evidence):
        warnings.warn(f"these values {_POSITIVE}", RuntimeWarning, stacklevel=4)
    return evidence, np.arange(len(evidence))


def share_effects(candidates: Iterable[Mapping[str, Any]]) -> bool:
    """Tell whether candidates, as a result describes them, all have the same effects of columns."""
    effects = {
        frozenset(term.key for term in stored_terms(candidate) if term.covariates)
        for candidate in candidates
    }
    return len(effects) <= 1


def is_comparable_by_participant(fit: xr.Dataset) -> bool:
    """Tell whether each participant's log evidence can rank a fit's candidates.

    In a hierarchy of release 0.3.0 it leaves out the effects.
    """
    if "group_log_evidence" not in fit or "study" not in fit.attrs or has_natural_links(fit.attrs):
        return True
    described = read_description(fit.attrs)["candidates"]
    return share_effects(described[name] for name in fit[_CANDIDATE].values.flat)


def by_person(log_evidence: xr.DataArray) -> xr.DataArray:
    """Sum a fit's log evidence over those of its participants who are one person."""
    if PERSON in log_evidence.coords and log_evidence[PERSON].dims == (PARTICIPANT,):
        return log_evidence.groupby(PERSON).sum(skipna=False)
    return log_evidence


def _read_labelled(given: xr.DataArray) -> tuple[Array, Array]:
    """Read an array whose names tell which way it runs, and perhaps what it holds."""
    if given.ndim == 2:
        rows, columns = given.dims
        if _role(rows) == PARTICIPANT or _role(columns) == _CANDIDATE:
            given = given.T
    evidence = _as_numbers(by_person(given))
    candidates = given[given.dims[0]].values
    names = [given.name, *candidates]
    _refuse_criterion(evidence, names)
    if _EVIDENCE not in names:
        _refuse_positive(evidence, candidates)
    return evidence, candidates


def _as_numbers(given: Any) -> Array:
    """Convert to a two-dimensional array of floats, or refuse."""
    try:
        evidence = np.asarray(given, float)
    except (TypeError, ValueError) as error:
        raise BadInput(f"log_evidence must hold numbers alone: {error}.") from None
    if evidence.ndim != 2 or not evidence.size:
        raise BadInput(f"log_evidence must be (candidates, participants), not {evidence.shape}.")
    return evidence


def _is_all_positive(evidence: Array) -> bool:
    """Tell whether no value is below zero, and some are above it."""
    return bool((evidence >= 0).all() and evidence.any())


def _refuse_criterion(evidence: Array, names: list[Any]) -> None:
    """Refuse values that bear a criterion's name, unless their sign shows them converted."""
    criteria = [name for name in names if _CRITERION.search(str(name))]
    if not criteria:
        return
    if not (evidence < 0).all():
        raise BadInput(f"{criteria[0]} is no log evidence. {_SIGN_ADVICE} Once it is, rename it.")
    # xarray keeps a name through arithmetic, so -0.5 * bic is still called bic.
    text = f"{criteria[0]} is negative throughout, so it is taken to be -0.5 times the criterion."
    warnings.warn(text, RuntimeWarning, stacklevel=6)


def _refuse_positive(evidence: Array, candidates: Array) -> None:
    """Refuse values that are all positive, or a positive candidate beside a negative one.

    Such a candidate is probably some other column of the user's table, such as their ages.
    """
    has_positive_candidate = (evidence > 0).all(axis=1).any()
    has_negative_candidate = (evidence < 0).all(axis=1).any()
    if _is_all_positive(evidence):
        culprit = "these values"
    elif has_positive_candidate and has_negative_candidate:
        highest = evidence.min(axis=1).argmax()
        culprit = f"the values of {candidates[highest]}"
    else:
        return
    raise BadInput(f"{culprit} {_POSITIVE} If they are log evidence, subtract a constant from all.")


def _role(name: Any) -> str | None:
    """Tell whether a column, index or dimension of this name lists candidates or participants."""
    if bare(str(name)).removesuffix("s") in (_CANDIDATE, "model"):
        return _CANDIDATE
    if is_usual_name(str(name), PARTICIPANT):
        return PARTICIPANT
    return None


def _label_columns(table: pd.DataFrame) -> dict[str, Any]:
    """Find the first column that lists candidates and the first that lists participants, if any."""
    by_role: dict[str, Any] = {}
    for name in table.columns:
        role = _role(name)
        if role:
            by_role.setdefault(role, name)
    return by_role


def _from_table(table: pd.DataFrame) -> xr.DataArray:
    """Read a table that is long, with a row for each value, or wide, in either direction."""
    if _SAVED_INDEX in table:
        table = table.set_index(_SAVED_INDEX).rename_axis(None)
    table = table.drop(columns=[name for name in table.index.names if name in table.columns])
    if table.index.nlevels > 1:
        table = table.reset_index()
    labels = _label_columns(table)
    index_role = _role(table.index.name)
    if index_role and labels:  # a long table may have one of its labels as its index
        labels[index_role] = table.index.name
        table = table.reset_index()
    if _CANDIDATE in labels and PARTICIPANT in labels:
        return _from_long_table(table, labels[_CANDIDATE], labels[PARTICIPANT])

    if labels:
        table = table.set_index(list(labels.values()))
    has_measures_as_columns = any(name in table.columns for name in (_EVIDENCE, "aic", "bic"))
    if table.columns.nlevels > 1 or has_measures_as_columns:
        raise BadInput(f"give one log_evidence for each candidate and participant. {_SIGN_ADVICE}")
    if not _has_candidates_in_rows(table):
        table = table.T
    return _as_labelled_array(table)


def _from_long_table(table: pd.DataFrame, candidate: Any, participant: Any) -> xr.DataArray:
    """Read a table in which these two columns say whose value each row holds."""
    others = [name for name in table if name not in (candidate, participant)]
    if _EVIDENCE in others:
        measure = _EVIDENCE
    elif len(others) == 1:
        measure = others[0]
    else:
        raise BadInput(f"this table has no column log_evidence. {_SIGN_ADVICE}")
    if table.duplicated([candidate, participant]).any():
        raise BadInput("this table has several rows for one candidate and participant.")
    if _CRITERION.search(str(measure)):
        raise BadInput(f"{measure} is no log evidence. {_SIGN_ADVICE}")
    wide = table.pivot(index=candidate, columns=participant, values=measure)
    in_given_order = wide.loc[table[candidate].unique()]
    return _as_labelled_array(in_given_order, measure)


def _has_candidates_in_rows(table: pd.DataFrame) -> bool:
    """Tell which way a wide table runs, or refuse one that does not show it."""
    row_role = _role(table.index.name)
    column_role = _role(table.columns.name)
    if row_role != column_role:
        return row_role == _CANDIDATE or column_role == PARTICIPANT

    # The axes' own names do not tell. Candidates are then the few that have names, not numbers.
    rows_have_names = table.index.inferred_type == "string"
    columns_have_names = table.columns.inferred_type == "string"
    row_count, column_count = table.shape
    if rows_have_names and not columns_have_names and row_count <= column_count:
        return True
    if columns_have_names and not rows_have_names and column_count <= row_count:
        return False
    is_bare_array = all(isinstance(axis, pd.RangeIndex) for axis in table.axes)
    if is_bare_array:
        return True
    raise BadInput(
        "this table does not say which way its candidates run. Name that axis, as in "
        'table.rename_axis(columns="candidate").'
    )


def _as_labelled_array(table: pd.DataFrame, name: Any = None) -> xr.DataArray:
    """Convert a table that has a row for each candidate."""
    candidates = {_CANDIDATE: table.index.tolist()}
    return xr.DataArray(table.to_numpy(), candidates, dims=(_CANDIDATE, PARTICIPANT), name=name)
