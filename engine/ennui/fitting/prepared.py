"""A model's likelihood as a prepared call: checked and allocated once, then given values."""

import itertools
import math
import operator
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ennui.arrays import Array
from ennui.declare.calling import call_kernel
from ennui.declare.likelihood import OPTION, Likelihood, Observed
from ennui.declare.model import Model, arguments_of, option_count, value_dims
from ennui.declare.parameter import Parameter, entry_of, find_parameter
from ennui.dispatch.batch import make_call
from ennui.errors import BadInput
from ennui.fitting.choices import MISSED
from ennui.study.file import StudyFile
from ennui.study.reading import read_study
from ennui.study.study import Study

_MOST_SETS, _MOST_CELLS = 256, 4_000_000  # in one call: sets of values, and sets × trials


def likelihood_of(model: Model) -> Likelihood:
    if not model.likelihood:
        raise BadInput(f"{model.name} has no likelihood, so it cannot follow data or be fitted.")
    return model.likelihood


def free_parameter(model: Model, name: str) -> Parameter:
    parameter = find_parameter(name, model.parameters, model.name)
    if parameter.kind is not float or parameter.shape:
        raise BadInput(
            f"{name} is not a continuous number, so it cannot be free. Give each value a candidate."
        )
    return parameter


def checked_study(
    model: Model, params: Mapping[str, Any], folder: Path, root_seed: int = 0
) -> Study:
    """One condition, under which the model has a likelihood."""
    study = read_study(
        StudyFile({"model": model, "params": params, "root_seed": root_seed}, folder=folder)
    )
    for faulty, reason in likelihood_of(model).check(study.design.values[0]):
        study.design.refuse_where(np.atleast_1d(faulty), reason)
    return study


class Sets:
    """The kernel's arguments for so many sets of values, of which the free ones can be written."""

    def __init__(self, study: Study, free: Sequence[str], count: int, stop: Array) -> None:
        self.model, self.free, self.count = study.model, list(free), count
        self.likelihood = likelihood_of(self.model)
        call = make_call(study, np.arange(count), np.zeros(count, np.int64))
        self.given = call.by_run | call.shared | {"stop": stop}
        self.options = option_count(self.model, study.shapes[0])
        sizes = {OPTION: self.options} | call.sizes
        self._shapes = {
            value.name: [sizes[dim] for dim in value_dims(self.model, value)]
            for value in self.likelihood.values
        }
        self._columns = study.design.values[0]
        self.targets = [
            (view, k) for k, name in enumerate(free) for view in self._views(study, name)
        ]

    def _views(self, study: Study, name: str) -> list[Array]:
        if entry := entry_of(name, self.model.parameters):
            return [self.given[entry[0].name].reshape(self.count, -1)[:, entry[1]]]
        if name not in self.given:
            return [self.given["runs"][name]]
        columns = self.given[name].reshape(self.count, -1).T
        return [
            column for i, column in enumerate(columns) if f"{name}_{i}" not in study.design.set_keys
        ]

    def write(self, values: Array) -> None:
        for view, k in self.targets:
            view[:] = values[..., k]

    def call(
        self, observed: Observed, traced: bool, simulating: bool = False
    ) -> tuple[dict[str, Array], Any]:
        """The arrays that the kernel filled, by set and trial; and what it returned."""
        kernel, shape = self.likelihood.kernel, (self.count, len(observed.data))
        named, takes_others = arguments_of(kernel)
        arrays = {"log_likelihood": np.full(shape, np.nan)}
        for name, sizes in self._shapes.items():
            rows = shape[0] * (traced or name in named)
            arrays[name] = np.full((rows, shape[1], *sizes), np.nan)
        given = (
            self.given
            | arrays
            | {"data": observed.data, "context": observed.context, "simulating": simulating}
        )
        if unknown := [name for name in named if name not in given]:
            raise BadInput(
                f'nothing fills the argument "{unknown[0]}" of {self.model.name}\'s likelihood.'
            )
        return arrays, call_kernel(
            self.model, kernel, given if takes_others else {n: given[n] for n in named}
        )

    def _is_ruled_out(self, row: int) -> bool:
        """Whether the model's own checks refuse a set's values together."""
        columns = dict(self._columns)
        for name in (p.name for p in self.model.parameters if p.kind is float):
            each = self.given[name] if name in self.given else self.given["runs"][name]
            columns[name] = each[row].reshape(columns[name].shape)
        faults = itertools.chain(self.model.check(columns), self.likelihood.check(columns))
        return any(np.any(faulty) for faulty, _ in faults)

    def refuse_nan(self, totals: Array) -> None:
        """Raise an error if a set's log-likelihood is no number.

        Taken as impossible, it would wall off values that may be the best.
        """
        for row in np.flatnonzero(~(totals < np.inf)).tolist():
            if self.given["stop"][0] or self._is_ruled_out(row):
                totals[row] = -np.inf
                continue
            values = {self.free[k]: view[row] for view, k in self.targets}
            shown = ", ".join(f"{name} = {value:.6g}" for name, value in values.items())
            shown = shown or "the given values"
            gave = "NaN" if np.isnan(totals[row]) else "+inf"
            raise BadInput(
                f"the likelihood of {self.model.name} gave {gave} at {shown}. "
                "It must give every scored trial a log probability. Look for 0 × log(0), or for "
                "an exp that overflows."
            )

    def trace(self, observed: Observed) -> dict[str, Array]:
        """The first set's values by trial, and its log-likelihood of the scored trials."""
        arrays = {name: array[0] for name, array in self.call(observed, traced=True)[0].items()}
        scored = observed.data["scored"]
        self.refuse_nan(arrays["log_likelihood"][scored].sum(keepdims=True))
        arrays["log_likelihood"][~scored] = np.nan
        return arrays

    def summing(self, observed: Observed) -> Any:
        """A function that fills an array with each set's log-likelihood of the scored trials."""
        given = self.given | {"data": observed.data, "context": observed.context}
        tuned = self.likelihood.total
        if total := tuned and tuned(given, self.free):
            return total
        scored = observed.data["scored"]
        return lambda totals: self.call(observed, False)[0]["log_likelihood"][:, scored].sum(
            axis=1, out=totals
        )

    def simulated(self, observed: Observed, seed: int) -> Observed:
        """The first set's own choices, in the place of a participant's."""
        self.given["runs"]["seed"], own = seed, observed._replace(data=observed.data.copy())
        returned = self.call(own, False, simulating=True)[1]
        return own if returned is None else own._replace(data=returned)


def refuse_idle_simulation(sets: Sets, observed: Observed) -> None:
    """A kernel that left choices as they were would pass every check of behaviour.

    So it is given the person's choices, other choices, and none. A trial is left as it was if it
    comes back unchanged each time.
    """
    scored = observed.data["scored"]
    own = observed.data["choice"][scored]

    def simulated(given: Array) -> Array:
        data = observed.data.copy()
        data["choice"][scored] = given
        return np.asarray(sets.simulated(observed._replace(data=data), 0).data["choice"][scored])

    made, others = simulated(own), (own + 1) % sets.options
    is_left = (made == own) & (simulated(others) == others)
    if is_left.any():
        is_left &= simulated(np.full_like(own, MISSED)) == MISSED
    if is_left.any() or not np.isin(made, np.arange(sets.options)).all():
        raise BadInput(
            f'the likelihood of {sets.model.name} takes "simulating", so it must then write an '
            "option of its own choosing into every scored trial, as in data[i].choice = ... Do "
            "that, or remove the argument."
        )


def can_simulate(model: Model) -> bool:
    return "simulating" in arguments_of(likelihood_of(model).kernel)[0]


def _limits(parameter: Parameter) -> tuple[float, float]:
    """The least and the greatest value allowed."""
    low = parameter.ge if parameter.gt is None else math.nextafter(parameter.gt, math.inf)
    high = parameter.le if parameter.lt is None else math.nextafter(parameter.lt, -math.inf)
    return -1e100 if low is None else low, 1e100 if high is None else high


class LogLikelihood:
    """From values of the free parameters, (k,) or (n, k), to the summed log-likelihood.

    It is -inf outside the parameters' bounds, and where a run would pass a cap. NaN is an error.
    """

    def __init__(
        self,
        study: Study,
        free: Sequence[str],
        everyone: Sequence[Observed],
        stop: Array | None = None,
    ) -> None:
        self.free, self._study, self._everyone = list(free), study, everyone
        self._stop = np.zeros(1, np.uint8) if stop is None else stop
        limits = [_limits(free_parameter(study.model, name)) for name in free]
        self._low, self._high = [low for low, _ in limits], [high for _, high in limits]
        self._most = max(
            1, min(_MOST_SETS, _MOST_CELLS // max(len(each.data) for each in everyone))
        )
        self._local = threading.local()

    def __reduce__(self) -> Any:
        return type(self), (self._study, self.free, self._everyone)

    def __repr__(self) -> str:
        return (
            f"<log-likelihood of {self._study.model}, in {', '.join(self.free) or 'no parameter'}>"
        )

    def _prepared(self, count: int) -> tuple[Sets, list[Any], Array]:
        """Each thread has its own, for each number of sets that it has lately used."""
        known = vars(self._local)
        if str(count) not in known:
            if len(known) > 8:
                known.clear()
            sets = Sets(self._study, self.free, count, self._stop)
            known[str(count)] = (
                sets,
                [sets.summing(each) for each in self._everyone],
                np.zeros(count),
            )
        prepared: tuple[Sets, list[Any], Array] = known[str(count)]
        return prepared

    def _one(self, values: list[float]) -> float:
        if not (
            all(map(operator.le, self._low, values)) and all(map(operator.le, values, self._high))
        ):
            return -math.inf
        (sets, sums, room), total = self._prepared(1), 0.0
        for view, k in sets.targets:
            view[0] = values[k]
        for each in sums:
            each(room)
            total += room.item()
        if not total < math.inf:
            sets.refuse_nan(np.array([total]))
            return -math.inf
        return total

    def _many(self, values: Array) -> Array:
        (sets, sums, room), totals = self._prepared(len(values)), np.zeros(len(values))
        sets.write(values)
        for each in sums:
            each(room)
            totals += room
        sets.refuse_nan(totals)
        return totals

    def __call__(self, values: ArrayLike) -> Any:
        given = np.asarray(values, float)
        if given.shape == (len(self.free),):
            return self._one(given.tolist())
        if given.shape[1:] != (len(self.free),):
            k = len(self.free)
            raise BadInput(
                f"values must be ({k},) or (n, {k}), for {', '.join(self.free)}; not {given.shape}."
            )
        totals = np.full(len(given), -np.inf)
        inside = np.flatnonzero(((given >= self._low) & (given <= self._high)).all(axis=1))
        for first in range(0, len(inside), self._most):
            rows = inside[first : first + self._most]
            totals[rows] = self._many(given[rows])
        return totals
