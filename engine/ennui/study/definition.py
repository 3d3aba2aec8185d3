"""A resolved study: all that a result file says of how it was made. It needs no model code."""

import dataclasses
import functools
import json
import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ennui.models.declaration import EVENT, Array, Output, Parameter

LABEL = "label"
STATUS = Output("status", "0 for a good run", dtype="int8")
EVENT_COUNT = Output("event_count", "The run's rows along event", units="events", dtype="int64")


@dataclass(frozen=True)
class Axis:
    """Columns that advance together. A study's conditions are the product of its axes.

    A column holds numbers or booleans, or text: a label, a choice, a document's name, or a list
    in JSON.
    """

    kind: str
    columns: dict[str, Array]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))


@dataclass(frozen=True, eq=False, kw_only=True)
class Study:
    model: str
    revision: int | str
    source: str  # of a model from its own file; it is stored, and never run
    parameters: list[Parameter]
    outputs: list[Output]  # those stored
    flags: dict[str, str]
    params: dict[str, Any]  # every parameter that does not vary, defaults included
    axes: list[Axis]
    documents: dict[str, dict[str, str]]  # by parameter, then by the name that the study uses
    sizes: dict[str, int]  # the longest of each dimension
    seeds: Array
    root_seed: int
    paired: bool
    record: list[str]
    keep: list[str] | None

    @functools.cached_property
    def condition_count(self) -> int:
        return math.prod(len(axis) for axis in self.axes)

    @property
    def run_count(self) -> int:
        """Runs are numbered by condition, then by seed."""
        return self.condition_count * len(self.seeds)

    @functools.cached_property
    def coordinates(self) -> dict[str, Array]:
        """Each varying parameter, and the label, along the conditions."""
        found, outer = {}, 1
        for axis in self.axes:
            inner = self.condition_count // (outer * len(axis))
            for name, column in axis.columns.items():
                found[name] = (
                    column if outer == inner == 1 else np.tile(column.repeat(inner), outer)
                )
            outer *= len(axis)
        return found

    @property
    def run_outputs(self) -> list[Output]:
        return [output for output in self.outputs if not output.is_event]

    @property
    def event_outputs(self) -> list[Output]:
        return [output for output in self.outputs if output.is_event]

    @property
    def outcomes(self) -> list[Output]:
        return [o for o in self.outputs if not o.dims and o not in (STATUS, EVENT_COUNT)]

    @property
    def bytes_per_run(self) -> int:
        """In the file, without events."""
        return output_bytes(self.run_outputs, self.sizes)

    @property
    def bytes_per_event(self) -> int:
        return output_bytes(self.event_outputs, {EVENT: 1})

    def describe(self, condition: int) -> str:
        values = (
            f"{name} = {plain(column[condition])!r}" for name, column in self.coordinates.items()
        )
        return f"condition {condition} ({', '.join(values)})" if self.axes else "the one condition"

    def to_json(self) -> str:
        """All but the seeds, the axes' columns and the source, which a file holds beside it."""
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        del fields["source"]
        fields["seed_checksum"] = seed_checksum(fields.pop("seeds"))
        fields["parameters"] = [dataclasses.asdict(each) for each in self.parameters]
        fields["outputs"] = [dataclasses.asdict(each) for each in self.outputs]
        fields["axes"] = [
            {"kind": axis.kind, "length": len(axis), "columns": list(axis.columns)}
            for axis in self.axes
        ]
        return json.dumps(fields, ensure_ascii=False)

    @classmethod
    def from_json(
        cls, text: str, seeds: Array, coordinates: Mapping[str, Array], source: str
    ) -> "Study":
        fields = json.loads(text)
        del fields["seed_checksum"]
        fields["parameters"] = [Parameter(**each) for each in fields["parameters"]]
        fields["outputs"] = [Output(**each) for each in fields["outputs"]]
        axes, stride = [], math.prod(axis["length"] for axis in fields["axes"])
        for axis in fields["axes"]:
            span, stride = stride, stride // axis["length"]
            columns = {name: coordinates[name][:span:stride] for name in axis["columns"]}
            axes.append(Axis(axis["kind"], columns))
        return cls(**{**fields, "axes": axes}, seeds=seeds, source=source)


def seed_checksum(seeds: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(seeds, "<i8").data)


def output_bytes(outputs: list[Output], sizes: Mapping[str, int]) -> int:
    return sum(
        np.dtype(o.dtype).itemsize * math.prod(sizes[dim] for dim in o.dims) for o in outputs
    )


def plain(value: Any) -> Any:
    """Python's own value in place of NumPy's or pandas', and a list in place of any sequence."""
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value
