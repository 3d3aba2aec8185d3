"""The check of behaviour over all participants: does a candidate predict what they did?"""

import numpy as np
import xarray as xr
from scipy import special

from ennui.arrays import Array
from ennui.store.fits import read_description

_FALSE_ALARM_RATE = 0.01  # for a candidate that is right, over all of its measures
_BIAS_MARGIN = 2


def observed_measures(fit: xr.Dataset) -> list[str]:
    """List the measures of behaviour that were observed."""
    measures = [str(name).removeprefix("simulated_") for name in fit.data_vars]
    has_both = [each for each in measures if {f"observed_{each}", f"simulated_{each}"} <= set(fit)]
    return [each for each in dict.fromkeys(has_both) if fit[f"observed_{each}"].count()]


def pooled(fit: xr.Dataset, name: str, measure: str, power: int = 1) -> Array:
    """Pool a variable over everyone's trials, by candidate and stretch. An SD has power 2."""
    if name not in fit:
        return np.full((fit.sizes["candidate"], fit.sizes["stretch"]), np.nan)
    counts = fit.get(f"counted_{measure}", 1.0) * fit[name].notnull()
    shares = counts / counts.sum("participant")
    total = ((shares * fit[name]) ** power).sum("participant", min_count=1) ** (1 / power)
    return np.asarray(total.transpose("candidate", "stretch"))


def failed_measures(fit: xr.Dataset) -> dict[str, list[str]]:
    """List for each candidate the measures whose data depart from its predictions.

    The level of the test has Bonferroni's correction for the number of measures.
    """
    measures = [each for each in observed_measures(fit) if f"predicted_{each}_sd" in fit]
    failed: dict[str, list[str]] = {name: [] for name in fit["candidate"].values.tolist()}
    for measure in measures:
        for candidate, p_value in zip(failed, _p_values(fit, measure), strict=True):
            if p_value < _FALSE_ALARM_RATE / len(measures):
                failed[candidate].append(measure)
    return failed


def _p_values(fit: xr.Dataset, measure: str) -> Array:
    """Test each candidate's one-step predictions of a measure.

    Their errors are uncorrelated, so the squared z scores of the stretches sum to a chi-squared
    variable.
    """
    observed = fit[f"observed_{measure}"]
    counts = fit.get(f"counted_{measure}", 1.0)
    # These are of the sum over one person's trials in one stretch.
    own_errors = counts * (observed - fit[f"predicted_{measure}"])
    own_sds = counts * fit[f"predicted_{measure}_sd"]

    # Fitting k parameters to n trials biases a prediction by about k / n of a trial's SD. Over
    # hundreds of people that would add up to a failure, so it is allowed for.
    described = read_description(fit.attrs)["candidates"]
    free_counts = [len(described[name]["free"]) for name in fit["candidate"].values]
    bias = xr.DataArray(free_counts, dims="candidate") / fit.get("trials", np.inf)
    allowance = _BIAS_MARGIN * (bias * own_sds * counts**0.5).sum("participant")
    errors = (abs(own_errors.sum("participant")) - allowance).clip(min=0)

    # Where choices are nearly certain, a single surprise would give a huge score. So, as in
    # Bernstein's inequality, the variance grows by a third of the error times one trial's largest.
    # Single trials are not stored. One person's stretch stands in, but a share errs by 1 at most.
    largest = abs(own_errors).max(["participant", "stretch"])
    if observed.min() >= 0 and observed.max() <= 1:
        largest = largest.clip(max=1)
    variances = (own_sds**2).sum("participant")
    squares = errors**2 / (variances + largest * errors / 3).where(variances > 0)
    return np.asarray(special.chdtrc(squares.count("stretch"), squares.sum("stretch")))
