"""How a model is declared. Validation, help, the file's layout and the manual follow from it."""

import dataclasses
import functools
import inspect
import keyword
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ennui.declare.clock import Clock
from ennui.declare.likelihood import OPTION, Likelihood
from ennui.declare.output import BY_PHASE, EVENT, FILLS, PHASE, Output
from ennui.declare.parameter import Columns, Faults, Parameter, Shape, no_faults
from ennui.errors import BadInput, suggestion

ENGINE_ARGUMENTS = ("runs", "stop", "status", "event_count")
STUDY_KEYS = ("model", "seeds", "root_seed", "paired", "record", "keep")
RESERVED = frozenset(
    (
        *ENGINE_ARGUMENTS,
        *STUDY_KEYS,
        *("params", "grid", "zip", "sample", "conditions", "workers", "label", "outcomes"),
        *("condition", "condition_id", "seed", EVENT, "stream_key"),
    )
)
"""What no parameter, output or dimension may be called."""
_BESIDE_PARAMETERS = "count", "method", "participants", "carry", "population", "phases", "pool"
"""Keys that stand among the parameters in a [sample], in --set, or in `ennui.simulate`."""
_NAMES_OF_TIME = "trial", "trials", "step", "time", "t"


def _no_memory(shape: Shape) -> float:
    return 0.0


def no_simulation() -> None:
    """Stand for the kernel of a model that is only fitted. A study of one is refused."""


@functools.lru_cache(maxsize=256)
def arguments_of(kernel: Callable[..., Any]) -> tuple[tuple[str, ...], bool]:
    """Find the arguments that a kernel names, and whether it takes any others through `**`."""
    taken = inspect.signature(getattr(kernel, "py_func", kernel)).parameters
    named = tuple(name for name, each in taken.items() if each.kind is not each.VAR_KEYWORD)
    return named, len(named) < len(taken)


@dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    """A model: its parameters, its outputs, and a kernel that computes a batch of runs.

    Parameters
    ----------
    parameters, outputs
        Lists of `Parameter` and of `Output`.
    kernel
        Gets the arguments that it names: `runs` (a record a run) or `phases` (a row of them a
        run), an array for each output (a row a run, zeros at first), `status`, `stop`, and each
        list or document parameter. A model that is only fitted needs neither it nor outputs.
    dimensions
        Each one's length: a number, a parameter's name, or a function of the shape parameters.
    phases_along, fixed
        The dimension along which phases follow each other, and the parameters that they cannot set.
    likelihood
        A `Likelihood`, so that the model can be fitted.
    flags
        Ways to end badly, each with advice. Their statuses count from 1.
    check, check_phases
        Take the parameters as arrays over conditions, of one phase or as a list for all, and yield
        (mask of impossible conditions, reason).
    work, memory
        A run's relative cost, and a kernel call's working bytes.

    Examples
    --------
    >>> def kernel(runs, y):
    ...     y[:] = 2 * runs["x"]
    >>> x, y = ennui.Parameter("x", 1.0), ennui.Output("y", "Twice x")
    >>> ennui.simulate(ennui.Model(parameters=[x], outputs=[y], kernel=kernel), x=3).y.item()
    6.0
    """

    parameters: Sequence[Parameter]
    outputs: Sequence[Output] = ()
    kernel: Callable[..., Any] = no_simulation
    dimensions: Mapping[str, str | int | Callable[[Shape], int]] = field(default_factory=dict)
    name: str = "model"
    description: str = ""
    revision: int | str = 1
    phases_along: str | None = None
    fixed: Sequence[str] = ()
    likelihood: Likelihood | None = None
    flags: Mapping[str, str] = field(default_factory=dict)
    check: Callable[[Columns], Faults] = no_faults
    check_phases: Callable[[Sequence[Columns]], Faults] = no_faults
    work: Callable[[Columns], Any] | None = None
    memory: Callable[[Shape], float] = _no_memory

    # The bundled models use these too.
    lanes: int = 1  # the runs that the kernel does at once, in one vector
    fills_outputs: bool = False  # the kernel writes every entry, so they need not be zeros at first
    # For each document parameter: from a name, and the folder that it is relative to, to the text.
    readers: Mapping[str, Callable[[str, Path], str]] = field(default_factory=dict)
    indices: Sequence[str] = ()  # parameters that pick an entry of the dimension of their own name
    clocks: Sequence[Clock] = ()
    plots: Mapping[str, Callable[..., Any]] = field(default_factory=dict)  # by the output drawn
    # The equations that a variant may replace. For some, a check that is given the replacement,
    # and finds the settings that it rules out.
    rules: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    rule_checks: Mapping[str, Callable[[Any, Columns], Faults]] = field(default_factory=dict)

    # Ennui sets these in a variant.
    base: str = ""  # the bundled model that it changes
    base_model: "Model | None" = None  # which a worker checks for its revision
    replaced: Mapping[str, Callable[..., Any]] = field(default_factory=dict)  # its own rules
    added_parameters: Sequence[Parameter] = ()
    mark: str = ""  # the field of a run's record that makes kernels call those

    # Ennui sets these when it loads a model.
    own: bool = False  # whether it has code of a researcher's
    source: str = ""  # the text of that code
    watched_outputs: tuple[str, ...] = ()  # those that its kernel may assign to by mistake
    random: bool = True  # whether seeds matter
    rebuild: tuple[Any, ...] = ()  # a function and its arguments, which give it in another process

    def __post_init__(self) -> None:
        faults = (*_name_faults(self), *_parameter_faults(self), *_output_faults(self))
        if faults:
            raise BadInput(faults[0])

    def __reduce_ex__(self, protocol: Any) -> Any:
        if self.rebuild:
            return self.rebuild
        from ennui.declare.pickling import reduced  # it needs Numba, which is slow to import

        return reduced(self)

    def __repr__(self) -> str:
        return f"<ennui.Model {self.name}, revision {self.revision}: {self.description}>"

    @property
    def has_own_kernel(self) -> bool:
        """Whether a researcher wrote the kernel, which is then watched for slips."""
        return self.own and not self.base

    @property
    def _length_parameters(self) -> set[str]:
        return {size for size in self.dimensions.values() if isinstance(size, str)}

    @functools.cached_property
    def shape_parameters(self) -> list[Parameter]:
        """Those that all runs of one kernel call agree on."""
        lengths = self._length_parameters
        return [p for p in self.parameters if p.shape or p.is_document or p.name in lengths]

    @functools.cached_property
    def list_dimensions(self) -> list[str]:
        """The dimensions that list parameters run along, such as `arm`."""
        return list(dict.fromkeys(p.along for p in self.parameters if p.along))

    @property
    def recordable(self) -> list[str]:
        """The groups of outputs that a study may ask for under `record`."""
        return list(dict.fromkeys(output.record for output in self.outputs if output.record))

    @property
    def phase_length(self) -> str | None:
        """The parameter that says how long a phase is."""
        return str(self.dimensions[self.phases_along]) if self.phases_along else None

    @functools.cached_property
    def unchangeable(self) -> set[str]:
        """The parameters that no phase may set, since they fix a run's beginning or its shape."""
        first_lists = {p.along: p.name for p in reversed(self.parameters) if p.along}
        lengths = self._length_parameters - {self.phase_length}
        return {*self.fixed, *first_lists.values(), *lengths}

    @functools.cached_property
    def phase_outputs(self) -> list[Output]:
        """If it takes phases, each outcome again with a number for each phase."""
        if not self.phases_along:
            return []
        outcomes = [output for output in self.outputs if not output.dims]
        return [dataclasses.replace(o, name=o.name + BY_PHASE, dims=PHASE) for o in outcomes]

    @functools.cached_property
    def all_outputs(self) -> list[Output]:
        return [*self.outputs, *self.phase_outputs]

    @functools.cached_property
    def arguments(self) -> list[str]:
        """The arguments that the kernel is called with."""
        offered = list(ENGINE_ARGUMENTS)
        offered += [p.name for p in self.parameters if p.along or p.name in self.readers]
        offered += [output.name for output in self.all_outputs if not output.is_event]
        only_by_name = ["pause", "stored", "phases"] if self.phases_along else ["pause", "stored"]

        named, takes_others = arguments_of(self.kernel)
        for name in named:
            if name not in offered and name not in only_by_name:
                hint = "Declare phases_along." if name == "phases" else suggestion(name, offered)
                raise BadInput(f'nothing fills the kernel\'s "{name}". {hint}')
        if takes_others:
            return list(dict.fromkeys([*named, *offered]))
        return list(named)

    @functools.cached_property
    def record_parameters(self) -> list[Parameter]:
        """Those that are fields of a run's record. Lists and documents are arguments."""
        return [p for p in self.parameters if not (p.along or p.is_document)]

    @functools.cached_property
    def run_record(self) -> np.dtype[Any]:
        """The type of the record from which a kernel reads a run's parameters."""
        fields: list[tuple[Any, ...]] = [("stream_key", np.uint64, 2), ("seed", np.int64)]
        fields += [(p.name, np.int64 if p.choices else p.kind) for p in self.record_parameters]
        if self.mark:
            fields.append((self.mark, np.uint8))
        # As np.record, so that `run.beta` works uncompiled too.
        return np.dtype((np.record, np.dtype(fields, align=True)))

    def faults(self, columns: Columns) -> Faults:
        """Find the conditions that are impossible, those that a variant's rules rule out too."""
        yield from self.check(columns)
        for name, replacement in self.replaced.items():
            if name in self.rule_checks:
                yield from self.rule_checks[name](replacement, columns)

    def sizes(self, shape: Shape) -> dict[str, int]:
        """Find the length of each dimension in runs of one shape."""
        sizes = {name: int(shape[name]) for name in self.list_dimensions}
        for name, size in self.dimensions.items():
            if callable(size):
                sizes[name] = int(size(shape))
            elif isinstance(size, str):
                sizes[name] = int(shape[size])
            else:
                sizes[name] = int(size)
        if self.phases_along:
            sizes[PHASE] = len(shape["phases"])
        return sizes


def option_count(model: Model, shape: Shape) -> int:
    """Count the options of the model's likelihood, in a run of this shape."""
    assert model.likelihood
    options = model.likelihood.options
    if isinstance(options, str):
        return int({**shape, **model.sizes(shape)}[options])
    return int(options)


def value_dims(model: Model, value: Output) -> Sequence[str]:
    """Find the dimensions that a likelihood's value has at one trial.

    A first dimension stands for the trials if it is named so, or if the value is also an output of
    the simulation and runs along it there.
    """
    assert model.likelihood
    dims = value.dims
    if dims:
        is_an_output = any(o.name == value.name and o.dims == dims for o in model.outputs)
        is_of_options = dims[0] in (OPTION, model.likelihood.options, *model.list_dimensions)
        is_of_time = dims[0] in (*_NAMES_OF_TIME, model.phases_along)
        if is_of_time or (is_an_output and not is_of_options):
            dims = dims[1:]
    known = [OPTION, *model.dimensions, *model.list_dimensions]
    for dim in dims:
        if dim not in known:
            hint = suggestion(dim, [*known, _NAMES_OF_TIME[0]])
            raise BadInput(f'"{dim}" of {value.name} is not a dimension. {hint}')
    return dims


def _name_faults(model: Model) -> Iterator[str]:
    """Yield what is wrong with the names of parameters, outputs and dimensions."""
    names = [p.name for p in model.parameters if p.name not in model.indices]
    names += [output.name for output in model.all_outputs]
    names += [*model.dimensions, *model.list_dimensions]
    names += [clock.name for clock in model.clocks]
    reserved = RESERVED | {PHASE, "phases", "name"} if model.phases_along else RESERVED
    for name in names:
        if not name.isidentifier() or keyword.iskeyword(name) or name.startswith("_"):
            yield f'"{name}" cannot be a name: use letters, digits and underscores.'
        if name in reserved:
            yield f'the name "{name}" clashes with one of Ennui\'s own. Choose another.'
        if names.count(name) > 1:
            yield f'the name "{name}" clashes: parameters, outputs and dimensions share names.'


def _parameter_faults(model: Model) -> Iterator[str]:
    """Yield what is wrong with the parameters, and with the dimensions that rest on them."""
    for p in model.parameters:
        if p.name in _BESIDE_PARAMETERS:
            yield f'the name "{p.name}" clashes with a key of a study. Choose another.'
        is_stray_list = isinstance(p.default, list) and not p.along
        if is_stray_list or p.kind not in (bool, int, float, str):
            yield f"the default of {p.name} must be a bool, an int, a float or a str."
        if p.along and p.kind not in (int, float):
            yield f"{p.name} is a list, so it must hold numbers."
        if p.is_document and p.name not in model.readers:
            yield f"{p.name} is text, so it needs `choices`."
    counts = [p.name for p in model.parameters if p.kind is int and not p.along]
    for name, size in model.dimensions.items():
        if isinstance(size, str) and size not in counts:
            hint = suggestion(size, counts)
            yield f'the length of {name}, "{size}", is no int parameter. {hint}'
    if model.phases_along and not isinstance(model.dimensions.get(model.phases_along), str):
        yield "phases_along must name a dimension whose length is a parameter."
    if model.phases_along and "phases" not in model.arguments:
        yield 'with phases_along, the kernel must take the argument "phases".'


def _output_faults(model: Model) -> Iterator[str]:
    """Yield what is wrong with the outputs."""
    if model.kernel is no_simulation and not model.likelihood:
        yield "a model needs a kernel to be simulated, or a likelihood to be fitted."
    known = [*model.dimensions, *model.list_dimensions]
    if model.phases_along:
        known.append(PHASE)
    for output in model.all_outputs:
        if output.dtype not in FILLS:
            yield f"{output.name} cannot be {output.dtype}. Use {', '.join(FILLS)}."
        if output.is_event:
            continue
        if output.name not in model.arguments:
            yield f'the kernel takes no argument "{output.name}", so that output stays empty.'
        for dim in output.dims:
            if dim not in known:
                yield f'"{dim}" of {output.name} is not a dimension. {suggestion(dim, known)}'
            if output.dims.count(dim) > 1:
                yield (
                    f'{output.name} has the dimension "{dim}" twice. Declare a second of the '
                    "same length, under another name."
                )
