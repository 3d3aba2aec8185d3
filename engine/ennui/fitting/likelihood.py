"""A model's likelihood as a function of its free parameters: prepared once, called many times."""

import itertools
import math
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ennui import limits
from ennui.arrays import Array
from ennui.declare.calling import call_kernel
from ennui.declare.likelihood import OPTION, Likelihood, Observed
from ennui.declare.model import Model, arguments_of, option_count, value_dims
from ennui.declare.parameter import Parameter, entry_of, find_parameter
from ennui.errors import BadInput
from ennui.running.call import documents_of, kernel_inputs
from ennui.study.file import StudyFile
from ennui.study.keys import Keys
from ennui.study.reading import read_study
from ennui.study.study import Study

Summer = Callable[[Array], Any]
"""Fills an array with each set's log-likelihood of one participant's scored trials."""

_MOST_SETS = 256  # in one call of the kernel
_MOST_SETS_BY_TRIALS = 4_000_000
_MOST_SETS_BY_PHASES = 16_384  # so that their records stay in the processor's cache
_MOST_PREPARED = 16  # the numbers of sets for which a thread keeps its arrays


def likelihood_of(model: Model) -> Likelihood:
    """Give a model's likelihood, or refuse a model that has none."""
    if not model.likelihood:
        raise BadInput(f"{model.name} has no likelihood, so it cannot follow data or be fitted.")
    return model.likelihood


def can_simulate(model: Model) -> bool:
    """Tell whether the likelihood's kernel can make choices of its own on a person's trials."""
    return "simulating" in arguments_of(likelihood_of(model).kernel)[0]


def has_key(model: Model, key: str) -> bool:
    """Tell whether a key names one of a model's parameters, or an entry of one."""
    name = Keys(model, []).whole(key)
    return any(parameter.name == name for parameter in model.parameters)


def _takes_phases(model: Model) -> bool:
    return "phase_of" in arguments_of(likelihood_of(model).kernel)[0]


def require_changing(model: Model, key: str) -> None:
    """Refuse to let a parameter change from trial to trial, if the kernel would not notice."""
    if not _takes_phases(model):
        raise BadInput(
            f"{key} cannot change from trial to trial, since the likelihood of {model.name} reads "
            'one set of values for all. Let its kernel take "phases" and "phase_of" in place of '
            '"runs", and begin each trial with run = phases[row, phase_of[index]].'
        )


def continuous_parameter(model: Model, name: str) -> Parameter:
    """Find a parameter that is to be fitted or read from a column. It must be continuous."""
    parameter = find_parameter(name, model.parameters, model.name)
    if parameter.kind is not float or parameter.shape:
        raise BadInput(
            f"{name} is not a continuous number, so it cannot be free or come from a column. "
            "Give each value a candidate."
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


class Course(NamedTuple):
    """How the parameters change along one person's trials.

    Trials that agree in every column which sets or moves a parameter are of one *phase*.
    """

    phase_of: Array  # by trial
    first_trials: Array  # by phase
    given: dict[str, Array]  # by phase: each parameter that a column gives
    moved: Collection[str]  # the free parameters that effects move


def course_of(observed: Observed, moved: Collection[str] = ()) -> Course | None:
    """Find a person's phases. There is no course if no parameter is given or moved by a column."""
    columns = list(observed.parameters.values())
    if moved:
        assert observed.covariates is not None
        columns += list(observed.covariates.T)
    if not columns:
        return None
    _, first_trials, phase_of = np.unique(
        np.column_stack(columns), axis=0, return_index=True, return_inverse=True
    )
    given = {key: column[first_trials] for key, column in observed.parameters.items()}
    return Course(phase_of.ravel(), first_trials, given, moved)


class ParameterSets:
    """The likelihood kernel's inputs for `count` sets of values, of which the free ones may change.

    Each set is one run for the kernel. All begin with the values of `study`'s one condition. With
    a `course` they serve only the person whose course it is.
    """

    def __init__(
        self,
        study: Study,
        free: Sequence[str],
        count: int = 1,
        stop: Array | None = None,
        course: Course | None = None,
    ) -> None:
        self.model = study.model
        self.likelihood = likelihood_of(self.model)
        self.free = list(free)
        self.count = count
        self.option_count = option_count(self.model, study.shapes[0])
        self._study = study
        self._course = course
        self._stop = np.zeros(1, np.uint8) if stop is None else stop
        sizes = {OPTION: self.option_count} | study.shape_sizes[0]
        self._value_shapes = {
            value.name: [sizes[dim] for dim in value_dims(self.model, value)]
            for value in self.likelihood.values
        }
        self._lists: dict[str, Array] = {}  # each list parameter, by set, phase and entry
        self._inputs = self._new_inputs(len(course.first_trials) if course else 1)
        # Each view of the inputs that a free parameter fills, with that parameter's position.
        self._targets = [(view, k) for k, name in enumerate(free) for view in self._views_of(name)]
        for key, by_phase in course.given.items() if course else ():
            for view in self._views_of(key):
                view[:] = by_phase

    def _new_inputs(self, phase_count: int) -> dict[str, Any]:
        """Make the inputs that do not depend on the person's trials."""
        inputs = kernel_inputs(self._study, np.zeros(self.count, np.int64))
        inputs |= documents_of(self.model, self._study.shapes[self._study.shape_of_point[0]])
        inputs["phases"] = inputs["phases"].repeat(phase_count, axis=1)
        inputs["runs"] = inputs["phases"][:, 0]
        has_phase_axis = self.model.phases_along or _takes_phases(self.model)
        for parameter in self.model.parameters:
            if parameter.along:
                name = parameter.name
                by_phase = inputs[name].reshape(self.count, 1, -1).repeat(phase_count, axis=1)
                self._lists[name] = by_phase
                inputs[name] = by_phase if has_phase_axis else by_phase[:, 0]
        changing = [*self._course.given, *self._course.moved] if self._course else []
        inputs["changing"] = set(map(Keys(self.model, []).whole, changing))
        inputs["stop"] = self._stop
        return inputs

    def _views_of(self, name: str) -> list[Array]:
        """Find where a key's value stands in the inputs, by set and phase."""
        if entry := entry_of(name, self.model.parameters):
            whole, index = entry
            return [self._lists[whole.name][:, :, index]]
        if name not in self._lists:
            return [self._inputs["phases"][name]]
        # All entries of a whole list take the value, but for those that have their own.
        entries = np.moveaxis(self._lists[name], -1, 0)
        set_keys = self._study.design.set_keys
        return [entry for index, entry in enumerate(entries) if f"{name}_{index}" not in set_keys]

    def write(self, values: Iterable[Any]) -> None:
        """Set the free parameters. Each is a number, or an array by set and phase."""
        listed = list(values)
        for view, k in self._targets:
            view[:] = listed[k]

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
        phase_of = self._course.phase_of if self._course else np.zeros(len(observed.data), np.int64)
        own = {"data": observed.data, "context": observed.context, "phase_of": phase_of}
        for column in self.likelihood.by_option:
            own[column.name] = observed.by_option.get(column.name, np.zeros((0, 0)))
        return self._inputs | own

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
        self._inputs["phases"]["seed"] = seed
        own = observed._replace(data=observed.data.copy())
        _, returned = self.call(own, simulating=True)
        # A kernel whose trials differ in number from the person's returns them.
        return own if returned is None else with_other_trials(own, returned)

    def refuse_nan(self, totals: Array, ranges: Array | None = None) -> None:
        """Raise an error if a set's log-likelihood is no number.

        Taken as impossible, it would wall off values that may be the best. It does become -inf
        where the model's own checks rule the set out, and outside the `ranges`, (2, free). A
        hierarchy tries values far beyond those, at which a kernel may well overflow.
        """
        if totals.max() < np.inf:  # NaN is not
            return
        for row in np.flatnonzero(~(totals < np.inf)).tolist():
            if self._stop[0] or self._is_outside(row, ranges) or self._is_ruled_out(row):
                totals[row] = -np.inf
                continue
            values = {self.free[k]: view[row, 0] for view, k in self._targets}
            shown = ", ".join(f"{name} = {value:.6g}" for name, value in values.items())
            gave = "NaN" if np.isnan(totals[row]) else "+inf"
            raise BadInput(
                f"the likelihood of {self.model.name} gave {gave} at "
                f"{shown or 'the given values'}. It must give every scored trial a log "
                "probability. Look for 0 × log(0), or for an exp that overflows."
            )

    def _is_outside(self, row: int, ranges: Array | None) -> bool:
        return ranges is not None and any(
            view[row].min() < ranges[0, k] or view[row].max() > ranges[1, k]
            for view, k in self._targets
        )

    def _is_ruled_out(self, row: int) -> bool:
        columns = dict(self._study.design.values[0])
        for parameter in self.model.parameters:
            name = parameter.name
            if parameter.kind is float:
                by_set = self._lists[name] if parameter.along else self._inputs["phases"][name]
                columns[name] = by_set[row]  # with a phase in place of a condition
        faults = itertools.chain(self.model.faults(columns), self.likelihood.check(columns))
        return any(np.any(faulty) for faulty, _ in faults)


def with_other_trials(observed: Observed, data: Array) -> Observed:
    """Put simulated trials in place of a person's.

    A path may have another length. The columns then keep their value at each episode's start.
    """
    has_columns = observed.parameters or observed.covariates is not None
    if not has_columns or np.array_equal(data["begins"], observed.data["begins"]):
        return observed._replace(data=data)
    starts = np.flatnonzero(observed.data["begins"])[data["begins"].cumsum() - 1]
    return observed._replace(
        data=data,
        parameters={key: column[starts] for key, column in observed.parameters.items()},
        covariates=None if observed.covariates is None else observed.covariates[starts],
    )


def compile_likelihood(study: Study, free: Sequence[str], observed: Observed) -> None:
    """Compile a researcher's likelihood now, while its globals are those that its revision hashes.

    Left to the first call, it could be compiled with later values, and cached as the earlier ones.
    """
    try:
        ParameterSets(study, free, course=course_of(observed)).summer(observed)(np.zeros(1))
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
        moved: Collection[str] = (),
    ) -> None:
        self.free = list(free)
        self.courses = [course_of(observed, moved) for observed in everyone]
        self._study = study
        self._everyone = everyone
        self._stop = stop
        parameters = [continuous_parameter(study.model, name) for name in free]
        self._least = np.array([_least_value(parameter) for parameter in parameters])
        self._greatest = np.array([_greatest_value(parameter) for parameter in parameters])
        most_trials = max(len(observed.data) for observed in everyone)
        phases = sum(len(course.first_trials) for course in self.courses if course) or 1
        most = min(_MOST_SETS, _MOST_SETS_BY_TRIALS // most_trials, _MOST_SETS_BY_PHASES // phases)
        self.most_sets = 2 ** int(math.log2(max(most, 1)))  # a power of two leaves fewer remainders
        self._this_thread = threading.local()

    def __reduce__(self) -> Any:
        return LogLikelihood, (self._study, self.free, self._everyone)

    def __repr__(self) -> str:
        free = ", ".join(self.free) or "no parameter"
        return f"<log-likelihood of {self._study.model_name}, in {free}>"

    def __call__(self, values: ArrayLike) -> Any:
        given = np.asarray(values, float)
        k = len(self.free)
        if given.ndim > 2 or given.shape[-1:] != (k,):
            names = ", ".join(self.free)
            raise BadInput(f"values must be ({k},) or (n, {k}), for {names}; not {given.shape}.")
        sets = np.atleast_2d(given)
        totals = np.full(len(sets), -np.inf)
        is_inside = ((sets >= self._least) & (sets <= self._greatest)).all(axis=1)
        inside = np.flatnonzero(is_inside)
        for first in range(0, len(inside), self.most_sets):
            rows = inside[first : first + self.most_sets]
            totals[rows] = self.of_sets(sets[rows].T[:, :, None], len(rows))
        return totals if given.ndim == 2 else totals.item()

    def _prepared(self, count: int) -> tuple[list[ParameterSets], list[Summer], Array]:
        """Give this thread's inputs for so many sets, each person's sum, and room for that.

        People share their inputs, unless each has a course of their own.
        """
        prepared: dict[Any, Any] = vars(self._this_thread)
        if count not in prepared:
            if len(prepared) > _MOST_PREPARED:
                prepared.clear()
            all_sets: list[ParameterSets] = []
            summers = []
            for observed, course in zip(self._everyone, self.courses, strict=True):
                if course or not all_sets:
                    all_sets.append(
                        ParameterSets(self._study, self.free, count, self._stop, course)
                    )
                summers.append(all_sets[-1].summer(observed))
            prepared[count] = all_sets, summers, np.zeros(count)
        return prepared[count]  # type: ignore[no-any-return]

    def of_sets(self, values: Iterable[Array], count: int, ranges: Array | None = None) -> Array:
        """Score up to `most_sets` sets, given as for `ParameterSets.write`, within their bounds.

        `ranges` are as for `ParameterSets.refuse_nan`.
        """
        all_sets, summers, of_one_person = self._prepared(count)
        for sets in all_sets:
            sets.write(values)
        totals = np.zeros(count)
        for sum_into in summers:
            sum_into(of_one_person)
            totals += of_one_person
        all_sets[0].refuse_nan(totals, ranges)
        return totals
