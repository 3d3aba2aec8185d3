"""A study: all that a result file says of how it was made, and how its runs are known."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ennui.arrays import Array
from ennui.declare.model import Model
from ennui.declare.output import EVENT, EVENT_COUNT, STATUS, Output, output_bytes
from ennui.study.conditions import Values, values_of
from ennui.study.design import Design
from ennui.study.identity import Lookup, identify
from ennui.study.workload import Workload, workload_of

RUN_DIMS = ("condition", "seed")


class Variable(NamedTuple):
    dims: tuple[str, ...]
    values: Array
    attributes: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Options:
    root_seed: int = 0
    paired: bool = False
    record: list[str] = field(default_factory=list)
    keep: list[str] | None = None
    population: dict[str, Any] = field(default_factory=dict)  # that the participants came from
    carry: list[str] = field(default_factory=list)  # the columns of their table that it asked for
    dims: tuple[str, str] = RUN_DIMS  # what the file calls conditions and seeds
    fit: dict[str, Any] = field(default_factory=dict)  # how a fit was asked for


@dataclass(frozen=True, eq=False, kw_only=True)
class Study:
    """A run is known by its cell's id and its seed, in whichever study it stands."""

    model: str
    revision: int | str
    source: str  # of a model from its own file; it is stored, and never run
    random: bool
    flags: dict[str, str]
    phase_lengths: dict[str, str]  # the dimension that phases run along, and its parameter
    design: Design
    values: list[Values]  # by phase
    options: Options
    outputs: list[Output]  # those stored
    sizes: dict[str, int]  # the longest of each dimension
    workload: Workload | None = None  # a study read from a file has none, and cannot be computed
    data: Sequence[Any] = ()  # for each seed, what its runs are given as `data`
    extras: dict[str, Variable] = field(default_factory=dict)  # stored beside the outputs

    @property
    def load(self) -> Workload:
        assert self.workload
        return self.workload

    @functools.cached_property
    def _identity(self) -> tuple[Array, Array]:
        return identify(self.design, self.values, self.options.root_seed, self.options.paired)

    @property
    def ids(self) -> Array:
        return self._identity[0]

    @property
    def stream_keys(self) -> Array:
        return self._identity[1]

    @functools.cached_property
    def find_cells(self) -> Any:
        return Lookup(self.ids).find

    @functools.cached_property
    def find_seeds(self) -> Any:
        return Lookup(self.design.seeds).find

    def locate(self, ids: Array, seeds: Array) -> Array:
        """The number of each run in this study, or -1."""
        cell = self.find_cells(ids)
        seed = self.find_seeds(seeds)
        width = self.design.runs_per_cell
        return np.where((cell < 0) | (seed < 0), -1, cell * width + seed % width)

    def name_runs(self, numbers: Array) -> tuple[Array, Array]:
        """The cell's id and the seed of each run."""
        design = self.design
        return self.ids[numbers // design.runs_per_cell], design.seeds[numbers % len(design.seeds)]

    @property
    def run_outputs(self) -> list[Output]:
        return [output for output in self.outputs if not output.is_event]

    @property
    def event_outputs(self) -> list[Output]:
        return [output for output in self.outputs if output.is_event]

    @property
    def bytes_per_run(self) -> int:
        """In the file, without events."""
        return output_bytes(self.run_outputs, self.sizes)

    @property
    def bytes_per_event(self) -> int:
        return output_bytes(self.event_outputs, {EVENT: 1})


def _stored_outputs(model: Model, options: Options, by_phase: bool) -> list[Output]:
    record, keep = options.record, options.keep

    def stored(output: Output) -> bool:
        if keep is None:
            return output.record is None or output.record in record
        # Naming some of a recorded group narrows it to those.
        narrowed = any(o.name in keep for o in model.outputs if o.record == output.record)
        grouped = output.record in keep or (output.record in record and not narrowed)
        outcome = "outcomes" in keep and not output.dims and output.record is None
        return output.name in keep or grouped or outcome

    outputs = list(filter(stored, model.outputs))
    wanted = {*(f"{output.name}_by_phase" for output in outputs), *(keep or ())}
    outputs += [o for o in model.all_outputs[len(model.outputs) :] if by_phase and o.name in wanted]
    return [STATUS, *outputs, *[EVENT_COUNT] * any(output.is_event for output in outputs)]


def build_study(model: Model, design: Design, options: Options, data: Sequence[Any] = ()) -> Study:
    outputs, values = _stored_outputs(model, options, bool(design.phases)), values_of(design)
    workload = workload_of(model, design, values, outputs)
    used = {dim for output in outputs for dim in output.dims}
    is_corrected = model.corrected is not None and any(map(model.corrected, workload.shapes))
    return Study(
        model=model.name,
        revision=f"{model.revision}.1" if is_corrected else model.revision,
        source=model.source,
        random=model.random,
        flags=dict(model.flags),
        phase_lengths={model.phases_along: str(model.phase_length)} if model.phases_along else {},
        design=design,
        values=values,
        options=options,
        outputs=outputs,
        sizes={name: size for name, size in workload.longest.items() if name in used},
        workload=workload,
        data=data,
    )
