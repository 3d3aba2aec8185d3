"""How a model is declared. Validation, help, the file's layout and the manual follow from it."""

import dataclasses
import functools
import inspect
import keyword
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ennui.errors import BadInput, suggestion

if TYPE_CHECKING:
    from ennui.declare.likelihood import Likelihood

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = Mapping[str, Any]
"""The shape parameters of the runs in one kernel call, and the lengths of their lists. With phases
they are the first's, the course has its whole length, and "phases" has each phase's own."""
Columns: TypeAlias = Mapping[str, Array]
"""Every parameter, with a row a condition or one row for all. Choices are their positions."""
Faults: TypeAlias = Iterable[tuple[Array, str]]
"""Masks of the conditions that are impossible, each with its reason."""

EVENT, PHASE, BY_PHASE = "event", "phase", "_by_phase"
FILLS = {"float64": np.nan, "int64": 1 - 2**53, "int32": 1 - 2**31, "int8": -127}
"""What marks a missing number of each type. Each is a double too, as netCDF's readers need."""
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
_SAMPLE_KEYS = ("count", "method")


@dataclass(frozen=True)
class Parameter:
    """A setting of a model.

    Parameters
    ----------
    name, description
        What studies call it, and what it means.
    default
        Its type is the parameter's: bool, int, float or str.
    ge, gt, le, lt
        Bounds.
    choices
        The texts allowed. A kernel gets the position of the one chosen.
    shape
        Runs share a kernel call only if they agree on it.
    numerical
        A cap or a tolerance: it does not choose the random streams.
    along
        Makes it a list, with an entry for each index of this dimension.

    Examples
    --------
    >>> beta = ennui.Parameter("beta", 2.0, "Inverse temperature", ge=0)
    """

    name: str
    default: Any
    description: str = ""
    _: KW_ONLY
    ge: float | None = None
    gt: float | None = None
    le: float | None = None
    lt: float | None = None
    choices: Sequence[str] = ()
    shape: bool = False
    numerical: bool = False
    along: str | None = None

    @functools.cached_property
    def kind(self) -> type:
        return type(self.default[0] if isinstance(self.default, list) else self.default)

    @property
    def is_document(self) -> bool:
        """Whether its value names a text, such as a maze, that counts by its content."""
        return self.kind is str and not self.choices

    @property
    def bounds(self) -> dict[str, float]:
        given = {"ge": self.ge, "gt": self.gt, "le": self.le, "lt": self.lt}
        return {name: bound for name, bound in given.items() if bound is not None}


class Document(str):
    """The name of a document that comes with its text, and so needs no file."""

    text: str


@dataclass(frozen=True)
class Output:
    """Something that a run produces.

    Parameters
    ----------
    name, description, units
        As the result file gives them.
    dims
        Its dimensions after the run. With none it is an outcome.
    dtype
        float64, int64, int32 or int8.
    record
        It is produced only when a study records this name.

    Examples
    --------
    >>> fatigue = ennui.Output("fatigue", "Fatigue before the choice", "trial")
    """

    name: str
    description: str
    dims: Sequence[str] = ()
    _: KW_ONLY
    units: str = "1"
    dtype: str = "float64"
    record: str | None = None

    def __post_init__(self) -> None:
        dims = (self.dims,) if isinstance(self.dims, str) else tuple(self.dims)
        object.__setattr__(self, "dims", dims)
        object.__setattr__(self, "dtype", np.dtype(self.dtype).name)

    @property
    def is_event(self) -> bool:
        return self.dims == (EVENT,)

    @property
    def fill(self) -> Any:
        """What marks a missing number, or None for an output that never lacks one."""
        if self.is_event or self.name in ENGINE_ARGUMENTS:
            return None
        return np.dtype(self.dtype).type(FILLS[self.dtype])


def no_faults(columns: Any) -> Faults:
    return ()


def _no_memory(shape: Shape) -> float:
    return 0.0


@functools.lru_cache(maxsize=256)
def arguments_of(kernel: Callable[..., Any]) -> tuple[tuple[str, ...], bool]:
    """The arguments that it names, and whether it takes any others."""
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
        list or document parameter.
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
    outputs: Sequence[Output]
    kernel: Callable[..., Any]
    dimensions: Mapping[str, str | int | Callable[[Shape], int]] = field(default_factory=dict)
    name: str = "model"
    description: str = ""
    revision: int | str = 1
    phases_along: str | None = None
    fixed: Sequence[str] = ()
    likelihood: "Likelihood | None" = None
    flags: Mapping[str, str] = field(default_factory=dict)
    check: Callable[[Columns], Faults] = no_faults
    check_phases: Callable[[Sequence[Columns]], Faults] = no_faults
    work: Callable[[Columns], Any] | None = None
    memory: Callable[[Shape], float] = _no_memory
    # The shapes whose numbers a correction has moved since `revision` was raised. Only studies with
    # one get a later revision, so that all other results can still be extended.
    corrected: Callable[[Shape], bool] | None = None
    lanes: int = 1  # runs that the kernel does at once
    readers: Mapping[str, Callable[[str, Path], str]] = field(default_factory=dict)  # name -> text
    plots: Mapping[str, Callable[..., Any]] = field(default_factory=dict)  # by the output drawn
    # The equations that a variant may replace, and the settings that each replacement rules out.
    rules: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    rule_checks: Mapping[str, Callable[[Columns], Faults]] = field(default_factory=dict)
    # The rest is set by the engine.
    base: str = ""  # the bundled model that it is a variant of
    base_revision: int | str = ""
    replaced: Mapping[str, Callable[..., Any]] = field(default_factory=dict)  # a variant's rules
    mark: str = ""  # the field of its runs' records that makes kernels call those
    source: str = ""  # of a model loaded from its own file
    own: bool = False  # a researcher's, so that its kernel is watched
    random: bool = True  # whether seeds matter
    rebuild: tuple[Any, ...] = ()  # a function and its arguments, which give it in another process

    def __post_init__(self) -> None:
        faults = (*self._name_faults(), *self._parameter_faults(), *self._output_faults())
        if faults:
            raise BadInput(faults[0])

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.rebuild or super().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return f"<ennui.Model {self.name}, revision {self.revision}: {self.description}>"

    @functools.cached_property
    def shape_parameters(self) -> list[Parameter]:
        lengths = [size for size in self.dimensions.values() if isinstance(size, str)]
        return [p for p in self.parameters if p.shape or p.is_document or p.name in lengths]

    @functools.cached_property
    def list_dimensions(self) -> list[str]:
        return list(dict.fromkeys(p.along for p in self.parameters if p.along))

    @property
    def has_own_kernel(self) -> bool:
        """Whether a researcher wrote the kernel, which is then watched for slips."""
        return self.own and not self.base

    @property
    def recordable(self) -> list[str]:
        return list(dict.fromkeys(output.record for output in self.outputs if output.record))

    @property
    def phase_length(self) -> str | None:
        """The parameter that says how long a phase is."""
        return str(self.dimensions[self.phases_along]) if self.phases_along else None

    @functools.cached_property
    def unchangeable(self) -> set[str]:
        """What fixes a run's beginning or its shape."""
        lengths = {size for size in self.dimensions.values() if isinstance(size, str)}
        leaders = {p.along: p.name for p in reversed(self.parameters) if p.along}
        return {*self.fixed, *leaders.values(), *(lengths - {self.phase_length})}

    @functools.cached_property
    def all_outputs(self) -> list[Output]:
        """Those declared and, if it takes phases, each outcome again by phase."""
        outcomes = [o for o in self.outputs if not o.dims] if self.phases_along else []
        by_phase = (dataclasses.replace(o, name=o.name + BY_PHASE, dims=PHASE) for o in outcomes)
        return [*self.outputs, *by_phase]

    @functools.cached_property
    def arguments(self) -> list[str]:
        """The arguments that the kernel takes."""
        given_whole = (p.name for p in self.parameters if p.along or p.is_document)
        arrays = (output.name for output in self.all_outputs if not output.is_event)
        offered = [*ENGINE_ARGUMENTS, *given_whole, *arrays]
        on_request = ["pause", "stored", "data", *["phases"] * bool(self.phases_along)]
        named, takes_others = arguments_of(self.kernel)
        for name in named:
            if name not in (*offered, *on_request):
                hint = "Declare phases_along." if name == "phases" else suggestion(name, offered)
                raise BadInput(f'nothing fills the kernel\'s "{name}". {hint}')
        return list(dict.fromkeys([*named, *offered * takes_others]))

    @functools.cached_property
    def run_record(self) -> np.dtype[Any]:
        scalars = (p for p in self.parameters if not (p.along or p.is_document))
        fields = [(p.name, np.int64 if p.choices else p.kind) for p in scalars]
        if self.mark:
            fields.append((self.mark, np.uint8))
        layout = np.dtype([("stream_key", np.uint64, 2), ("seed", np.int64), *fields], align=True)
        return np.dtype((np.record, layout))  # so that `run.beta` works uncompiled too

    def sizes(self, shape: Shape) -> dict[str, int]:
        sizes = {name: int(shape[name]) for name in self.list_dimensions}
        for name, size in self.dimensions.items():
            sizes[name] = int(size(shape) if callable(size) else shape.get(str(size), size))
        return sizes | ({PHASE: len(shape["phases"])} if self.phases_along else {})

    def _name_faults(self) -> Iterator[str]:
        declared: list[Parameter | Output] = [*self.parameters, *self.all_outputs]
        names = [*(each.name for each in declared), *self.dimensions, *self.list_dimensions]
        for name in names:
            if not name.isidentifier() or keyword.iskeyword(name) or name.startswith("_"):
                yield f'"{name}" cannot be a name: use letters, digits and underscores.'
            if name in RESERVED or (self.phases_along and name in (PHASE, "phases", "name")):
                yield f'the name "{name}" clashes with one of Ennui\'s own. Choose another.'
            if names.count(name) > 1:
                yield f'the name "{name}" clashes: parameters, outputs and dimensions share names.'

    def _parameter_faults(self) -> Iterator[str]:
        for p in self.parameters:
            if p.name in _SAMPLE_KEYS:
                yield f'the name "{p.name}" clashes with a key of [sample]. Choose another.'
            if p.kind not in (bool, int, float, str) or (
                isinstance(p.default, list) and not p.along
            ):
                yield f"the default of {p.name} must be a bool, an int, a float or a str."
            if p.along and p.kind not in (int, float):
                yield f"{p.name} is a list, so it must hold numbers."
            if p.is_document and p.name not in self.readers:
                yield f"{p.name} is text, so it needs `choices`."
        counts = [p.name for p in self.parameters if p.kind is int and not p.along]
        for name, size in self.dimensions.items():
            if isinstance(size, str) and size not in counts:
                hint = suggestion(size, counts)
                yield f'the length of {name}, "{size}", is no int parameter. {hint}'
        if self.phases_along and not isinstance(self.dimensions.get(self.phases_along), str):
            yield "phases_along must name a dimension whose length is a parameter."
        if self.phases_along and "phases" not in self.arguments:
            yield 'with phases_along, the kernel must take the argument "phases".'

    def _output_faults(self) -> Iterator[str]:
        known = [*self.dimensions, *self.list_dimensions, *[PHASE] * bool(self.phases_along)]
        for output in self.all_outputs:
            if output.dtype not in FILLS:
                yield f"{output.name} cannot be {output.dtype}. Use {', '.join(FILLS)}."
            if not output.is_event and output.name not in self.arguments:
                yield f'the kernel takes no argument "{output.name}", so that output stays empty.'
            for dim in () if output.is_event else output.dims:
                if dim not in known:
                    yield f'"{dim}" of {output.name} is not a dimension. {suggestion(dim, known)}'
                if output.dims.count(dim) > 1:
                    yield (
                        f'{output.name} has the dimension "{dim}" twice. Declare a second of the '
                        "same length, under another name."
                    )
