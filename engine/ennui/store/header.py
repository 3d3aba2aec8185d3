"""The attribute `study` of a result file: its one writer and its one reader.

The keys spelled out here are the format. Those read with a default are not in every file.
"""

import functools
import json
import zlib
from collections.abc import Mapping
from typing import Any, TypedDict, cast

import numpy as np

from ennui.arrays import Array
from ennui.declare.output import Output
from ennui.declare.parameter import Parameter
from ennui.errors import BadInput
from ennui.study.study import RUN_DIMS, Options, Study


class AxisHeader(TypedDict):
    kind: str
    length: int
    columns: list[str]


class Header(TypedDict):
    """The attribute's JSON: a study, without the columns that the file holds as variables."""

    model: str
    base: str  # the bundled model that it is a variant of, if any
    revision: int | str
    random: bool
    flags: dict[str, str]
    parameters: list[Parameter]
    outputs: list[Output]
    params: dict[str, Any]
    axes: list[AxisHeader]
    participants: list[str]
    carried: list[str]
    phases: list[str]
    phase_lengths: dict[str, str]
    documents: dict[str, dict[str, str]]
    sizes: dict[str, int]
    root_seed: int
    paired: bool
    record: list[str]
    keep: list[str] | None
    population: dict[str, Any]
    carry: list[str]
    dims: list[str]
    fit: dict[str, Any]
    seed_checksum: int


_IF_ABSENT: dict[str, Any] = {
    "base": "",
    "random": True,
    "participants": [],
    "carried": [],
    "phases": [],
    "phase_lengths": {},
    "population": {},
    "carry": [],
    "dims": list(RUN_DIMS),
    "fit": {},
}


def options_in(header: Header) -> Options:
    return Options(
        root_seed=header["root_seed"],
        paired=header["paired"],
        record=header["record"],
        keep=header["keep"],
        population=header["population"],
        carry=header["carry"],
        dims=(header["dims"][0], header["dims"][1]),
        fit=header["fit"],
    )


def seed_checksum(seeds: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(seeds, "<i8").data)


def _parameter_fields(p: Parameter) -> dict[str, Any]:
    return {
        "name": p.name,
        "default": p.default,
        "description": p.description,
        "ge": p.ge,
        "gt": p.gt,
        "le": p.le,
        "lt": p.lt,
        "choices": p.choices,
        "shape": p.shape,
        "numerical": p.numerical,
        "along": p.along,
    }


def _parameter(fields: dict[str, Any]) -> Parameter:
    return Parameter(
        fields["name"],
        fields["default"],
        fields["description"],
        ge=fields["ge"],
        gt=fields["gt"],
        le=fields["le"],
        lt=fields["lt"],
        choices=fields["choices"],
        shape=fields["shape"],
        numerical=fields["numerical"],
        along=fields["along"],
    )


def _output_fields(o: Output) -> dict[str, Any]:
    named = {"name": o.name, "description": o.description, "dims": o.dims}
    return named | {"units": o.units, "dtype": o.dtype, "record": o.record}


def _output(fields: dict[str, Any]) -> Output:
    named = fields["name"], fields["description"], fields["dims"]
    return Output(*named, units=fields["units"], dtype=fields["dtype"], record=fields["record"])


def header_text(study: Study) -> str:
    design, options = study.design, study.options
    fields = {
        "model": study.model,
        "revision": study.revision,
        "random": study.random,
        "flags": study.flags,
        "parameters": list(map(_parameter_fields, design.parameters)),
        "outputs": list(map(_output_fields, study.outputs)),
        "params": design.params,
        "axes": [{"kind": a.kind, "length": len(a), "columns": [*a.columns]} for a in design.axes],
        "participants": list(design.participants),
        "carried": design.carried,
        "phases": design.phases,
        "phase_lengths": study.phase_lengths,
        "documents": design.documents,
        "sizes": study.sizes,
        "root_seed": options.root_seed,
        "paired": options.paired,
        "record": options.record,
        "keep": options.keep,
        "population": options.population,
        "carry": options.carry,
        "dims": options.dims,
        "fit": options.fit,
        "seed_checksum": seed_checksum(design.seeds),
    }
    return json.dumps(fields, ensure_ascii=False)


@functools.lru_cache(maxsize=16)
def _parse(text: str) -> Header:
    fields = _IF_ABSENT | json.loads(text)
    fields["parameters"] = list(map(_parameter, fields["parameters"]))
    fields["outputs"] = list(map(_output, fields["outputs"]))
    return cast(Header, {key: fields[key] for key in Header.__annotations__})


def read_header(attributes: Mapping[Any, Any]) -> Header:
    """From the attributes of a file or a dataset."""
    if "study" not in attributes:
        raise BadInput("this is not a result: give what ennui.load or ennui.simulate returned.")
    text = attributes["study"]
    try:
        return _parse(text.decode("utf-8") if isinstance(text, bytes) else text)
    except (KeyError, TypeError, ValueError) as error:
        raise BadInput(f"the result's description of its study is damaged: {error}") from None
