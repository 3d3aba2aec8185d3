"""How a model is declared. Validation, help, the file's layout and the manual follow from it."""

import inspect
import keyword
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ennui.errors import BadInput, suggestion

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = Mapping[str, Any]
"""The shape parameters of the conditions in one kernel call, and the lengths of their lists."""
Columns: TypeAlias = Mapping[str, Array]
"""Every parameter, with a row a condition or one row for all. Choices are their positions."""
Reader: TypeAlias = Callable[[str, Path], str]

EVENT = "event"
OUTPUT_TYPES = ("float64", "int64", "int32", "int8")
ENGINE_ARGUMENTS = ("runs", "stop", "status", "event_count")
STUDY_KEYS = ("model", "seeds", "root_seed", "paired", "record", "keep")
_RESERVED = frozenset(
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
    """A setting of a model. Its type is that of its default: bool, int, float or str."""

    name: str
    default: Any
    description: str = ""
    _: KW_ONLY
    ge: float | None = None
    gt: float | None = None
    le: float | None = None
    lt: float | None = None
    choices: Sequence[str] = ()  # a kernel gets the position of the one chosen
    shape: bool = False  # conditions share a kernel call only if they agree on it
    numerical: bool = False  # a cap or a tolerance: it does not choose the random stream
    along: str | None = None  # a list, with an entry for each index of this dimension

    @property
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


@dataclass(frozen=True)
class Output:
    """Something that a run produces. With no dimensions it is an outcome."""

    name: str
    description: str
    dims: Sequence[str] = ()
    _: KW_ONLY
    units: str = "1"
    dtype: str = "float64"
    record: str | None = None  # produced only when a study records this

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
        kind = np.dtype(self.dtype)
        return kind.type(np.nan if kind.kind == "f" else np.iinfo(kind).min + 1)


@dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    """A model. `kernel` does a batch of runs, and gets the arguments that it names.

    Those are `runs` (a record a run), an array for each output (a row a run, zeros at first),
    `status`, `stop`, and each list or document parameter.
    """

    parameters: Sequence[Parameter]
    outputs: Sequence[Output]
    kernel: Callable[..., Any]
    dimensions: Mapping[str, str | int | Callable[[Shape], int]] = field(default_factory=dict)
    name: str = "model"
    description: str = ""
    revision: int | str = 1
    flags: Mapping[str, str] = field(default_factory=dict)  # statuses from 1 on, with advice
    readers: Mapping[str, Reader] = field(default_factory=dict)  # a document's name -> its text
    check: Callable[[Columns], Iterable[tuple[Array, str]]] = lambda columns: ()
    work: Callable[[Columns], Any] | None = None  # a run's cost in any unit, to size batches
    memory: Callable[[Shape], float] = lambda shape: 0.0  # a kernel call's working bytes
    lanes: int = 1  # runs that the kernel does at once
    source: str = ""  # of a model loaded from its own file

    def __post_init__(self) -> None:
        for fault in (*self._name_faults(), *self._parameter_faults(), *self._output_faults()):
            raise BadInput(fault)

    @property
    def shape_parameters(self) -> list[Parameter]:
        lengths = [size for size in self.dimensions.values() if isinstance(size, str)]
        return [p for p in self.parameters if p.shape or p.is_document or p.name in lengths]

    @property
    def list_dimensions(self) -> list[str]:
        return list(dict.fromkeys(p.along for p in self.parameters if p.along))

    @property
    def recordable(self) -> list[str]:
        return list(dict.fromkeys(output.record for output in self.outputs if output.record))

    @property
    def arguments(self) -> list[str]:
        """The arguments that the kernel takes."""
        given_whole = (p.name for p in self.parameters if p.along or p.is_document)
        arrays = (output.name for output in self.outputs if not output.is_event)
        offered = [*ENGINE_ARGUMENTS, *given_whole, *arrays]
        taken = inspect.signature(getattr(self.kernel, "py_func", self.kernel)).parameters
        named = [name for name, p in taken.items() if p.kind is not p.VAR_KEYWORD]
        for name in named:
            if name not in offered:
                raise BadInput(f'nothing fills the kernel\'s "{name}". {suggestion(name, offered)}')
        return named if len(named) == len(taken) else offered

    def sizes(self, shape: Shape) -> dict[str, int]:
        sizes = {name: int(shape[name]) for name in self.list_dimensions}
        for name, size in self.dimensions.items():
            sizes[name] = int(size(shape) if callable(size) else shape.get(str(size), size))
        return sizes

    def _name_faults(self) -> Iterable[str]:
        declared: list[Parameter | Output] = [*self.parameters, *self.outputs]
        names = [*(each.name for each in declared), *self.dimensions, *self.list_dimensions]
        for name in names:
            if not name.isidentifier() or keyword.iskeyword(name) or name.startswith("_"):
                yield f'"{name}" cannot be a name: use letters, digits and underscores.'
            if name in _RESERVED:
                yield f'the name "{name}" clashes with one of Ennui\'s own. Choose another.'
            if names.count(name) > 1:
                yield f'the name "{name}" clashes: parameters, outputs and dimensions share names.'

    def _parameter_faults(self) -> Iterable[str]:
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

    def _output_faults(self) -> Iterable[str]:
        known, filled = [*self.dimensions, *self.list_dimensions], self.arguments
        for output in self.outputs:
            if output.dtype not in OUTPUT_TYPES:
                yield f"{output.name} cannot be {output.dtype}. Use {', '.join(OUTPUT_TYPES)}."
            if not output.is_event and output.name not in filled:
                yield f'the kernel takes no argument "{output.name}", so that output stays empty.'
            for dim in () if output.is_event else output.dims:
                if dim not in known:
                    yield f'"{dim}" of {output.name} is not a dimension. {suggestion(dim, known)}'
