"""`ennui.compare`: random-effects selection among candidates, from any log evidence."""

from pathlib import Path
from typing import Any

import xarray as xr

from ennui.errors import note
from ennui.fitting.results.narrowing import narrowing_of
from ennui.fitting.results.selection import select_among
from ennui.store.dataset import load


def compare(log_evidence: Any) -> xr.Dataset:
    """Compare candidates, allowing that participants differ in which describes them.

    Parameters
    ----------
    log_evidence
        A fit's result or its path; an array of (candidates, participants); or a DataFrame, which is
        read by its labels. Higher is better, so give an AIC or a BIC as -0.5 times itself.

    Returns
    -------
    `frequency`, `exceedance` and `protected_exceedance` along candidate; and `omnibus_risk`, the
    chance that all candidates are equally frequent.

    Examples
    --------
    >>> found = ennui.compare([[-10, -12, -9], [-14, -13, -15]])
    >>> found.frequency.values.round(1)
    array([0.8, 0.2])
    """
    given = load(log_evidence) if isinstance(log_evidence, str | Path) else log_evidence
    comparison = select_among(given)
    if isinstance(given, xr.Dataset) and (narrowing := narrowing_of(given)) and narrowing.warning:
        note(narrowing.warning)
    return comparison
