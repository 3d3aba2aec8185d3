"""A study: a design, the model that runs it, and all that a result file says of how it was made."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ennui import limits
from ennui.arrays import Array
from ennui.declare.clock import Clock
from ennui.declare.model import Model, arguments_of
from ennui.declare.output import BY_PHASE, EVENT, EVENT_COUNT, STATUS, Output, output_bytes
from ennui.declare.parameter import Columns, Shape
from ennui.errors import BadInput
from ennui.study.design import Design, at_points
from ennui.study.identity import identify, position_finder
from ennui.study.pools import (
    HOW_TO_POOL,
    POOL,
    STATUS_CODE,
    pooled_outputs,
    refuse_what_cannot_be_pooled,
)

RUN_DIMS = ("condition", "seed")
POOL_DIMS = ("condition", POOL)


class Variable(NamedTuple):
    """An array of a result that is no output, such as the values that label its conditions."""

    dims: tuple[str, ...]
    values: Array
    attributes: dict[str, Any]


@dataclass(frozen=True, eq=False, kw_only=True)
class Study:
    """Everything that decides a result, checked and with nothing left implicit.

    Within a study a row has a number. Between studies it is known by its point's id and its last
    seed, so that a short pool is never taken for the whole one that a larger study has.
    """

    # What its author asked for.
    design: Design
    root_seed: int = 0
    paired: bool = False
    record: list[str] = field(default_factory=list)
    keep: list[str] | None = None
    population: dict[str, Any] = field(default_factory=dict)  # that the participants came from
    carry: list[str] = field(default_factory=list)  # the columns to keep of their table

    # What follows from the model. `with_model` sets these, and a result file holds them.
    model_name: str = ""
    base: str = ""  # the bundled model that it is a variant of
    revision: int | str = ""
    source: str = ""  # of a researcher's model; it is stored, and never run
    random: bool = True
    flags: dict[str, str] = field(default_factory=dict)
    phase_lengths: dict[str, str] = field(default_factory=dict)  # a dimension, and its parameter
    outputs: list[Output] = field(default_factory=list)  # those that are kept of each run
    sizes: dict[str, int] = field(default_factory=dict)  # the longest of each dimension
    clocks: list[Clock] = field(default_factory=list)  # along those dimensions

    # What it takes to compute it. A study that was read from a result file has none of these.
    loaded_model: Model | None = None
    shapes: list[Shape] = field(default_factory=list)
    shape_sizes: list[dict[str, int]] = field(default_factory=list)  # each dimension's length
    shape_of_point: Array = field(default_factory=lambda: np.zeros(0, np.int64))

    @property
    def dims(self) -> tuple[str, str]:
        """The first two dimensions of every output in the result."""
        return POOL_DIMS if self.design.pool else RUN_DIMS

    @property
    def model(self) -> Model:
        assert self.loaded_model
        return self.loaded_model

    @property
    def basis(self) -> dict[str, Any]:
        """What another study must share with this one for the runs of either to serve in both."""
        basis = {
            "the model": self.model_name,
            "the model's revision": self.revision,
            "root_seed": self.root_seed,
            "paired": self.paired,
            "the number of phases": len(self.design.phases),
            "having participants": bool(self.design.participants),
            "the stored outputs (record, keep)": sorted(output.name for output in self.outputs),
        }
        if pool := self.design.pool:
            basis[POOL] = pool
            basis["the first seed, modulo pool,"] = int(self.design.seeds[0] % pool)
        return basis

    @functools.cached_property
    def _identity(self) -> tuple[Array, Array]:
        return identify(self.design, self.root_seed, self.paired)

    @property
    def ids(self) -> Array:
        """Each point's id, which is the same in any study that has the point."""
        return self._identity[0]

    @property
    def stream_keys(self) -> Array:
        """Each point's key to its random streams."""
        return self._identity[1]

    @functools.cached_property
    def find_points(self) -> Callable[[Array], Array]:
        """A function from ids to this study's points, with -1 for those that it lacks."""
        return position_finder(self.ids)

    @functools.cached_property
    def find_seeds(self) -> Callable[[Array], Array]:
        """A function from last seeds to their positions in this study, or -1."""
        return position_finder(self.design.last_seeds)

    def name_rows(self, numbers: Array) -> tuple[Array, Array]:
        """Give the id and the last seed by which any study knows each of these rows."""
        design = self.design
        return self.ids[design.points_of(numbers)], design.last_seeds[numbers % len(design.seeds)]

    def number_rows(self, ids: Array, seeds: Array) -> Array:
        """Find the number in this study of each row that is named so, or -1."""
        points = self.find_points(ids)
        positions = self.find_seeds(seeds)
        width = self.design.rows_per_point
        return np.where((points < 0) | (positions < 0), -1, points * width + positions % width)

    @functools.cached_property
    def stored_outputs(self) -> list[Output]:
        """What the result holds: the outputs themselves, or each pool's means, SDs and counts."""
        return pooled_outputs(self.outputs) if self.design.pool else self.outputs

    @property
    def row_outputs(self) -> list[Output]:
        """The stored outputs, but for the log of events."""
        return [output for output in self.stored_outputs if not output.is_event]

    @property
    def event_outputs(self) -> list[Output]:
        """The stored outputs that have a row for each event."""
        return [output for output in self.outputs if output.is_event]

    @functools.cached_property
    def bytes_per_row(self) -> int:
        """What a row takes in the file, without its events."""
        return output_bytes(self.row_outputs, self.sizes)

    @property
    def bytes_per_event(self) -> int:
        return output_bytes(self.event_outputs, {EVENT: 1})

    @property
    def how_to_shrink(self) -> str:
        """A sentence of advice for when the result is too large."""
        if self.design.pool:
            return "To store less, raise `pool`, or name fewer outputs with `keep`."
        if self.design.participants:
            return "To store less, name fewer outputs with `keep`."
        if self.event_outputs:
            return f"To store less, record no events. You can then also {HOW_TO_POOL}."
        return f"To store less, name fewer outputs with `keep`, or {HOW_TO_POOL}."

    @functools.cached_property
    def computed_outputs(self) -> list[Output]:
        """The outputs that the kernel is given room for: more than are stored, if `keep` is set."""
        model = self.model
        outputs = model.all_outputs
        if not self.design.phases:  # an outcome by phase then has no rows, unless it is named
            named = arguments_of(model.kernel)[0]
            outputs = [*model.outputs, *(o for o in model.phase_outputs if o.name in named)]
        groups = {None, *(output.record for output in self.outputs)}
        return [output for output in outputs if not output.is_event and output.record in groups]

    @functools.cached_property
    def size_group_of_shape(self) -> Array:
        """A number for each shape, which is the same for those whose dimensions are as long.

        Two mazes of 3 by 3 make two shapes, in one group.
        """
        numbers: dict[tuple[int, ...], int] = {}
        keys = (tuple(sizes.values()) for sizes in self.shape_sizes)
        return np.array([numbers.setdefault(key, len(numbers)) for key in keys])

    @functools.cached_property
    def computed_bytes(self) -> int:
        """What the computed outputs take in the largest run."""
        return output_bytes(self.computed_outputs, _longest(self.shape_sizes))

    @functools.cached_property
    def run_memory(self) -> float:
        """The memory that one worker needs for the largest run."""
        return max(map(self.model.memory, self.shapes)) + self.computed_bytes + self.pooling_bytes

    @property
    def pooling_bytes(self) -> int:
        """What a pool takes in a worker: its row, and its sums, which are under twice as large."""
        return 3 * self.bytes_per_row if self.design.pool else 0

    @functools.cached_property
    def costs(self) -> Array:
        """The relative cost of a run at each point: the model's estimate, or else its output."""
        if self.design.row_count == 1:
            return np.ones(1)
        shape_of = self.shape_of_point if len(self.shapes) > 1 else [0]
        if work := self.model.work:
            lengths = {
                name: np.array([sizes[name] for sizes in self.shape_sizes])[shape_of]
                for name in self.shape_sizes[0]
            }
            costs = sum(work(values | lengths) for values in self.design.values)
        else:
            by_shape = [output_bytes(self.computed_outputs, sizes) for sizes in self.shape_sizes]
            costs = np.array(by_shape)[shape_of]
        return np.broadcast_to(np.maximum(costs, 1.0), self.design.point_count)


def with_model(study: Study, model: Model) -> Study:
    """Check a study's values against a model, and fill in all that follows from the two."""
    design = study.design
    _check_values(model, design)
    shapes, shape_of_point = _find_shapes(model, design)
    outputs = _stored_outputs(model, study)
    shape_sizes = [model.sizes(shape) for shape in shapes]
    for sizes in shape_sizes:
        if negative := [name for name, size in sizes.items() if size < 0]:
            raise BadInput(f"the dimension {negative[0]} would have a negative length.")
    longest = _longest(shape_sizes)
    used_dims = {dim for output in outputs for dim in output.dims}
    used_sizes = {name: size for name, size in longest.items() if name in used_dims}
    for name in model.indices:
        if name in used_sizes and design.set_keys.get(name, "params") != "params":
            raise BadInput(
                f"{name} is a dimension of a stored output, so it cannot vary under that name. "
                f'Give the study a phase, and vary it there, as in "0.{name}".'
            )
    if design.pool:
        columns = [name for axis in design.axes for name in axis.columns]
        refuse_what_cannot_be_pooled(outputs, [*used_sizes, *columns])
        used_sizes[STATUS_CODE] = 1 + len(model.flags)
    study = dataclasses.replace(
        study,
        model_name=model.name,
        base=model.base,
        revision=model.revision,
        source=model.source,
        random=model.random,
        flags=dict(model.flags),
        phase_lengths={model.phases_along: str(model.phase_length)} if model.phases_along else {},
        outputs=outputs,
        sizes=used_sizes,
        clocks=[clock for clock in model.clocks if clock.dim in used_sizes],
        loaded_model=model,
        shapes=shapes,
        shape_sizes=shape_sizes,
        shape_of_point=np.broadcast_to(shape_of_point, design.point_count),
    )
    _check_size("output", study.computed_bytes, limits.RUN_OUTPUT, longest)
    _check_size("memory", study.run_memory, limits.RUN_MEMORY, longest)
    return study


def _longest(shape_sizes: list[dict[str, int]]) -> dict[str, int]:
    return {name: max(sizes[name] for sizes in shape_sizes) for name in shape_sizes[0]}


def _check_values(model: Model, design: Design) -> None:
    """Refuse a point that the model's own checks call impossible."""
    for phase, values in zip(design.phases or [""], design.values, strict=True):
        for faulty, reason in model.faults(values):
            design.refuse_where(faulty, f'in phase "{phase}", {reason}' if phase else reason)
    for faulty, reason in model.check_phases(design.values):
        design.refuse_where(faulty, reason)
    if design.phases:
        length = sum(values[str(model.phase_length)] for values in design.values)
        design.refuse_where(length == 0, f"every phase has 0 {model.phase_length}.")


def _check_size(what: str, size: float, limit: int, sizes: dict[str, int]) -> None:
    if size > limit:
        lengths = ", ".join(f"{name} {length:,}" for name, length in sizes.items())
        raise BadInput(
            f"one run's {what} would take {limits.in_bytes(size)}, past the limit of "
            f"{limits.in_bytes(limit)}. Make it smaller (its lengths are {lengths})."
        )


def _find_shapes(model: Model, design: Design) -> tuple[list[Shape], Array]:
    """List the distinct shapes of a design's points, and give each point's position among them."""
    names = [*(p.name for p in model.shape_parameters), *model.list_dimensions]
    shape_of_point = np.zeros(1, np.int64)
    first_points = np.zeros(1, np.int64)
    for values in design.values:
        for name in names:
            if len(values[name]) > 1:  # split the shapes so far by this column's levels
                levels, level = np.unique(values[name], return_inverse=True)
                _, first_points, shape_of_point = np.unique(
                    shape_of_point * len(levels) + level, return_index=True, return_inverse=True
                )

    def at_first_points(values: Columns, name: str) -> list[Any]:
        entries = at_points(values[name], first_points).tolist()
        return [design.decoded(name, entry) for entry in entries]

    by_phase = [{name: at_first_points(values, name) for name in names} for values in design.values]
    shapes: list[Shape] = []
    for place in range(len(first_points)):
        phases = [{name: columns[name][place] for name in names} for columns in by_phase]
        shape = dict(phases[0])
        if length := model.phase_length:
            shape[length] = sum(phase[length] for phase in phases)
            shape["phases"] = phases
        shapes.append(shape)
    return shapes, shape_of_point


def _is_stored(output: Output, model: Model, study: Study) -> bool:
    """Tell whether `record` and `keep` ask for one of the model's declared outputs."""
    keep = study.keep
    if keep is None:
        return output.record is None or output.record in study.record
    if output.name in keep or output.record in keep:
        return True
    if output.record is None:
        return "outcomes" in keep and not output.dims
    # Naming some outputs of a recorded group narrows it to those.
    is_narrowed = any(each.name in keep for each in model.outputs if each.record == output.record)
    return output.record in study.record and not is_narrowed


def _stored_outputs(model: Model, study: Study) -> list[Output]:
    outputs = [output for output in model.outputs if _is_stored(output, model, study)]
    if study.design.phases:
        wanted = {output.name + BY_PHASE for output in outputs} | set(study.keep or ())
        outputs += [output for output in model.phase_outputs if output.name in wanted]
    if any(output.is_event for output in outputs):
        outputs.append(EVENT_COUNT)
    return [STATUS, *outputs]
