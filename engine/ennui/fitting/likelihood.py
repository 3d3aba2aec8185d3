"""A model's likelihood as a function of its free parameters: prepared once, called many times."""

import itertools
import math
import operator
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ennui import limits
from ennui.arrays import Array
from ennui.declare.calling import call_kernel
from ennui.declare.likelihood import OPTION, Likelihood, Observed
from ennui.declare.loading import adopt
from ennui.declare.model import Model, arguments_of, option_count, value_dims
from ennui.declare.parameter import Parameter, entry_of, find_parameter
from ennui.errors import BadInput
from ennui.running.batch import kernel_inputs
from ennui.study.file import StudyFile
from ennui.study.keys import Keys
from ennui.study.reading import read_study
from ennui.study.study import Study, with_model

Summer = Callable[[Array], Any]
"""Fills an array with each set's log-likelihood of one participant's scored trials."""

_MOST_SETS = 256  # in one call of the kernel
_MOST_SETS_BY_TRIALS = 4_000_000
_MOST_PREPARED = 8  # the numbers of sets for which a thread keeps its arrays


def likelihood_of(model: Model) -> Likelihood:
    """Give a model's likelihood, or refuse a model that has none."""
    if not model.likelihood:
        raise BadInput(f"{model.name} has no likelihood, so it cannot follow data or be fitted.")
    return model.likelihood


def can_simulate(model: Model) -> bool:
    """Tell whether the likelihood's kernel can make choices of its own on a person's trials."""
    return "simulating" in arguments_of(likelihood_of(model).kernel)[0]


def free_parameter(model: Model, name: str) -> Parameter:
    """Find a parameter that is to be fitted, or refuse one that cannot be."""
    parameter = find_parameter(name, model.parameters, model.name)
    if parameter.kind is not float or parameter.shape:
        raise BadInput(
            f"{name} is not a continuous number, so it cannot be free. Give each value a candidate."
        )
    return parameter


def checked_study(
    model: Model, params: Mapping[str, Any], folder: Path, root_seed: int = 0
) -> Study:
    """Make the study of one condition, and refuse it unless the model has a likelihood there."""
    fields = {"model": model, "params": params, "root_seed": root_seed}
    study = read_study(StudyFile(fields, folder=folder))
    for faulty, reason in likelihood_of(model).check(study.design.values[0]):
        study.design.refuse_where(faulty, reason)
    return study


class ParameterSets:
    """The likelihood kernel's inputs for `count` sets of values, of which the free ones may change.

    Each set is one run for the kernel. All begin with the values of `study`'s one condition.
    """

    def __init__(
        self, study: Study, free: Sequence[str], count: int = 1, stop: Array | None = None
    ) -> None:
        self.model = study.model
        self.likelihood = likelihood_of(self.model)
        self.free = list(free)
        self.count = count
        self.option_count = option_count(self.model, study.shapes[0])
        self._study = study
        self._stop = np.zeros(1, np.uint8) if stop is None else stop
        self._inputs = kernel_inputs(study, np.zeros(count, np.int64))
        self._inputs["stop"] = self._stop
        sizes = {OPTION: self.option_count} | study.shape_sizes[0]
        self._value_shapes = {
            value.name: [sizes[dim] for dim in value_dims(self.model, value)]
            for value in self.likelihood.values
        }
        # Each view of the inputs that a free parameter fills, with that parameter's position.
        self.targets = [(view, k) for k, name in enumerate(free) for view in self._views_of(name)]

    def _views_of(self, name: str) -> list[Array]:
        """Find where a key's value stands in the inputs, with an entry for each set."""
        if entry := entry_of(name, self.model.parameters):
            whole, index = entry
            return [self._inputs[whole.name].reshape(self.count, -1)[:, index]]
        if name not in self._inputs:
            return [self._inputs["runs"][name]]
        # A whole list is free: all its entries take the value, but for those that have their own.
        entries = self._inputs[name].reshape(self.count, -1).T
        set_keys = self._study.design.set_keys
        return [entry for index, entry in enumerate(entries) if f"{name}_{index}" not in set_keys]

    def write(self, values: Array) -> None:
        """Set the free values, from (k,) for all sets or (count, k)."""
        for view, k in self.targets:
            view[:] = values[..., k]

    def call(
        self, observed: Observed, with_values: bool = False, simulating: bool = False
    ) -> tuple[dict[str, Array], Any]:
        """Call the kernel. Give the arrays that it filled, by set and trial, and what it returned.

        Without `with_values`, a value has no rows unless the kernel names it.
        """
        kernel = self.likelihood.kernel
        named, takes_others = arguments_of(kernel)
        trials = len(observed.data)
        arrays = {"log_likelihood": np.full((self.count, trials), np.nan)}
        for name, shape in self._value_shapes.items():
            rows = self.count if with_values or name in named else 0
            arrays[name] = np.full((rows, trials, *shape), np.nan)
        offered = self._inputs_for(observed) | arrays | {"simulating": simulating}
        for name in named:
            if name not in offered:
                whose = f"{self.model.name}'s likelihood"
                raise BadInput(f'nothing fills the argument "{name}" of {whose}.')
        arguments = offered if takes_others else {name: offered[name] for name in named}
        return arrays, call_kernel(self.model, kernel, arguments)

    def _inputs_for(self, observed: Observed) -> dict[str, Any]:
        return self._inputs | {"data": observed.data, "context": observed.context}

    def values_by_trial(self, observed: Observed) -> dict[str, Array]:
        """Give the first set's values at each trial, and its log-likelihood of each scored one."""
        arrays, _ = self.call(observed, with_values=True)
        values = {name: array[0] for name, array in arrays.items()}
        is_scored = observed.data["scored"]
        self.refuse_nan(values["log_likelihood"][is_scored].sum(keepdims=True))
        values["log_likelihood"][~is_scored] = np.nan
        return values

    def summer(self, observed: Observed) -> Summer:
        """Prepare the sum over a participant's trials: the model's tuned one, if it has one."""
        if self.likelihood.total:
            inputs = self._inputs_for(observed)
            parameters = [Keys(self.model, []).whole(key) for key in self.free]
            tuned = self.likelihood.total(inputs, parameters)
            if tuned and self.model.base:  # whose rules may not compile
                return lambda totals: call_kernel(self.model, lambda **_: tuned(totals), inputs)
            if tuned:
                return tuned
        is_scored = observed.data["scored"]

        def sum_trials(totals: Array) -> None:
            arrays, _ = self.call(observed)
            arrays["log_likelihood"][:, is_scored].sum(axis=1, out=totals)

        return sum_trials

    def simulated(self, observed: Observed, seed: int) -> Observed:
        """Give a participant's trials with the first set's own choices in place of theirs."""
        self._inputs["runs"]["seed"] = seed
        own = observed._replace(data=observed.data.copy())
        _, returned = self.call(own, simulating=True)
        # A kernel whose trials differ in number from the person's returns them.
        return own if returned is None else own._replace(data=returned)

    def refuse_nan(self, totals: Array) -> None:
        """Raise an error if a set's log-likelihood is no number.

        Taken as impossible, it would wall off values that may be the best. It does become -inf
        where the model's own checks rule the set out.
        """
        for row in np.flatnonzero(~(totals < np.inf)).tolist():
            if self._stop[0] or self._is_ruled_out(row):
                totals[row] = -np.inf
                continue
            values = {self.free[k]: view[row] for view, k in self.targets}
            shown = ", ".join(f"{name} = {value:.6g}" for name, value in values.items())
            gave = "NaN" if np.isnan(totals[row]) else "+inf"
            raise BadInput(
                f"the likelihood of {self.model.name} gave {gave} at "
                f"{shown or 'the given values'}. It must give every scored trial a log "
                "probability. Look for 0 × log(0), or for an exp that overflows."
            )

    def _is_ruled_out(self, row: int) -> bool:
        columns = dict(self._study.design.values[0])
        for parameter in self.model.parameters:
            name = parameter.name
            if parameter.kind is float:
                by_set = self._inputs[name] if parameter.along else self._inputs["runs"][name]
                columns[name] = by_set[row].reshape(columns[name].shape)
        faults = itertools.chain(self.model.faults(columns), self.likelihood.check(columns))
        return any(np.any(faulty) for faulty, _ in faults)


def compile_likelihood(study: Study, free: Sequence[str], observed: Observed) -> None:
    """Compile a researcher's likelihood now, while its globals are those that its revision hashes.

    Left to the first call, it could be compiled with later values, and cached as the earlier ones.
    """
    try:
        ParameterSets(study, free).summer(observed)(np.zeros(1))
    except BadInput:
        raise
    except Exception:  # it is compiled, and may fail only at the values that stand in for the free
        return


def _least_value(parameter: Parameter) -> float:
    if parameter.gt is not None:
        return math.nextafter(parameter.gt, math.inf)
    return -limits.MAGNITUDE if parameter.ge is None else parameter.ge


def _greatest_value(parameter: Parameter) -> float:
    if parameter.lt is not None:
        return math.nextafter(parameter.lt, -math.inf)
    return limits.MAGNITUDE if parameter.le is None else parameter.le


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
        self.free = list(free)
        self._study = study
        self._everyone = everyone
        self._stop = stop
        parameters = [free_parameter(study.model, name) for name in free]
        self._least = [_least_value(parameter) for parameter in parameters]
        self._greatest = [_greatest_value(parameter) for parameter in parameters]
        most_trials = max(len(observed.data) for observed in everyone)
        self._most_sets = max(1, min(_MOST_SETS, _MOST_SETS_BY_TRIALS // most_trials))
        self._this_thread = threading.local()

    def __reduce__(self) -> Any:
        return _unpickled, (self._study, self.free, self._everyone)

    def __repr__(self) -> str:
        free = ", ".join(self.free) or "no parameter"
        return f"<log-likelihood of {self._study.model_name}, in {free}>"

    def __call__(self, values: ArrayLike) -> Any:
        given = np.asarray(values, float)
        k = len(self.free)
        if given.shape == (k,):
            return self._of_one_set(given.tolist())
        if given.shape[1:] != (k,):
            names = ", ".join(self.free)
            raise BadInput(f"values must be ({k},) or (n, {k}), for {names}; not {given.shape}.")
        totals = np.full(len(given), -np.inf)
        is_inside = ((given >= self._least) & (given <= self._greatest)).all(axis=1)
        inside = np.flatnonzero(is_inside)
        for first in range(0, len(inside), self._most_sets):
            rows = inside[first : first + self._most_sets]
            totals[rows] = self._of_sets(given[rows])
        return totals

    def _prepared(self, count: int) -> tuple[ParameterSets, list[Summer], Array]:
        """Give this thread's inputs for so many sets, each person's sum, and room for that."""
        prepared: dict[Any, tuple[ParameterSets, list[Summer], Array]] = vars(self._this_thread)
        if count not in prepared:
            if len(prepared) > _MOST_PREPARED:
                prepared.clear()
            sets = ParameterSets(self._study, self.free, count, self._stop)
            summers = [sets.summer(observed) for observed in self._everyone]
            prepared[count] = sets, summers, np.zeros(count)
        return prepared[count]

    def _of_sets(self, values: Array) -> Array:
        sets, summers, of_one_person = self._prepared(len(values))
        sets.write(values)
        totals = np.zeros(len(values))
        for sum_into in summers:
            sum_into(of_one_person)
            totals += of_one_person
        sets.refuse_nan(totals)
        return totals

    def _of_one_set(self, values: list[float]) -> float:
        """Like `_of_sets` with its check of the bounds, in Python's floats, which are quicker."""
        if not all(map(operator.le, self._least, values)):
            return -math.inf
        if not all(map(operator.le, values, self._greatest)):
            return -math.inf
        sets, summers, of_one_person = self._prepared(1)
        for view, k in sets.targets:
            view[0] = values[k]
        total = 0.0
        for sum_into in summers:
            sum_into(of_one_person)
            total += of_one_person.item()
        if total < math.inf:
            return total
        sets.refuse_nan(np.array([total]))
        return -math.inf


def _unpickled(study: Study, free: list[str], everyone: Sequence[Observed]) -> LogLikelihood:
    """Make a likelihood again, perhaps in another process. A model with no file is loaded anew."""
    if not study.model.rebuild:
        study = with_model(study, adopt(study.model))
    return LogLikelihood(study, free, everyone)
