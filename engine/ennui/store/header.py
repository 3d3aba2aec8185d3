"""The header of a result: its attribute `study`, which describes the study in JSON.

This module alone writes and reads a study's, and the keys spelled out here are the format.
"""

import dataclasses
import functools
import json
from collections.abc import Callable, Mapping
from typing import Any, TypedDict, cast

import numpy as np
from zlib_ng.zlib_ng import crc32

from ennui.arrays import Array
from ennui.declare.clock import Clock
from ennui.declare.output import Output
from ennui.declare.parameter import Parameter
from ennui.errors import BadInput
from ennui.study.design import Axis, Design
from ennui.study.pools import POOL, POOL_SIZE, pooled_outputs
from ennui.study.study import RUN_DIMS, Study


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
    outputs: list[Output]  # of a run. See `stored_outputs`
    params: dict[str, Any]
    axes: list[AxisHeader]
    participants: list[str]
    carried: list[str]
    phases: list[str]
    phase_lengths: dict[str, str]
    documents: dict[str, dict[str, str]]
    sizes: dict[str, int]
    clocks: list[Clock]
    root_seed: int
    paired: bool
    pool: int | None
    record: list[str]
    keep: list[str] | None
    population: dict[str, Any]
    carry: list[str]
    dims: list[str]
    seed_checksum: int


_IF_ABSENT: dict[str, Any] = {
    "base": "",
    "random": True,
    "participants": [],
    "carried": [],
    "phases": [],
    "phase_lengths": {},
    "clocks": [],
    "pool": None,
    "population": {},
    "carry": [],
    "dims": list(RUN_DIMS),
}
"""The keys that files of earlier releases lack."""
_PARAMETER_KEYS = (
    *("name", "default", "description", "ge", "gt", "le", "lt"),
    *("choices", "shape", "numerical", "along", "default_means"),
)
_OUTPUT_KEYS = "name", "description", "dims", "units", "dtype", "record"


def seed_checksum(seeds: Array) -> int:
    """Sum up a list of seeds, so that a dataset can tell whether it still has them all in order."""
    return crc32(np.ascontiguousarray(seeds, "<i8").data)


def _as_json(declaration: Parameter | Output) -> dict[str, Any]:
    keys = _PARAMETER_KEYS if isinstance(declaration, Parameter) else _OUTPUT_KEYS
    return {key: getattr(declaration, key) for key in keys}


def header_text(study: Study) -> str:
    """Write a study's header."""
    design = study.design
    header: Header = {
        "model": study.model_name,
        "base": study.base,
        "revision": study.revision,
        "random": study.random,
        "flags": study.flags,
        "parameters": design.parameters,
        "outputs": study.outputs,
        "params": design.params,
        "axes": [{"kind": a.kind, "length": len(a), "columns": [*a.columns]} for a in design.axes],
        "participants": list(design.participants),
        "carried": design.carried,
        "phases": design.phases,
        "phase_lengths": study.phase_lengths,
        "documents": design.documents,
        "sizes": study.sizes,
        "clocks": study.clocks,
        "root_seed": study.root_seed,
        "paired": study.paired,
        "pool": design.pool,
        "record": study.record,
        "keep": study.keep,
        "population": study.population,
        "carry": study.carry,
        "dims": list(study.dims),
        "seed_checksum": seed_checksum(design.seeds),
    }
    declared = {
        "parameters": [_as_json(parameter) for parameter in design.parameters],
        "outputs": [_as_json(output) for output in study.outputs],
        "clocks": [dataclasses.asdict(clock) for clock in study.clocks],
    }
    return json.dumps({**header, **declared}, ensure_ascii=False)


def _damaged(error: Exception) -> BadInput:
    return BadInput(f"the result's description of its study is damaged: {error}")


@functools.lru_cache(maxsize=16)
def _decoded(text: str | bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(text))
    except (TypeError, ValueError) as error:
        raise _damaged(error) from None


def header_fields(attributes: Mapping[Any, Any]) -> Mapping[str, Any]:
    """Read the JSON of any result's header, among the attributes of a file or a dataset."""
    if "study" not in attributes:
        raise BadInput("this is not a result: give what ennui.load or ennui.simulate returned.")
    text = attributes["study"]
    # In a copy that netCDF's library saved, h5py finds an array of one text.
    return _decoded(text.item() if isinstance(text, np.ndarray) else text)


def is_fit(attributes: Mapping[Any, Any]) -> bool:
    """Tell whether these are the attributes of a fit's result, whose header `fits` reads."""
    return "study" in attributes and bool(header_fields(attributes).get("fit"))


@functools.lru_cache(maxsize=16)
def _parse(text: str | bytes) -> Header:
    fields = _IF_ABSENT | _decoded(text)
    fields["parameters"] = [
        Parameter(**{key: each[key] for key in _PARAMETER_KEYS if key in each})
        for each in fields["parameters"]
    ]
    fields["outputs"] = [
        Output(**{key: each[key] for key in _OUTPUT_KEYS}) for each in fields["outputs"]
    ]
    fields["clocks"] = [Clock(**each) for each in fields["clocks"]]
    return cast(Header, {key: fields[key] for key in Header.__annotations__})


def read_header(attributes: Mapping[Any, Any]) -> Header:
    """Read a study's header among the attributes of a file or a dataset."""
    if header_fields(attributes).get("fit"):
        raise BadInput("this is a fit's result, and a study's is needed.")
    try:
        return _parse(attributes["study"])
    except (KeyError, TypeError, ValueError) as error:
        raise _damaged(error) from None


def stored_outputs(header: Header) -> list[Output]:
    """List the outputs that a result holds: each run's, or each pool's."""
    return pooled_outputs(header["outputs"]) if header["pool"] else header["outputs"]


def described_study(header: Header, axes: list[Axis], column: Callable[[str], Array]) -> Study:
    """Put a study together from its header, its axes, and a way to read a column of its result.

    It has no model loaded, so it cannot be computed as it is.
    """
    design = Design(
        parameters=header["parameters"],
        params=header["params"],
        axes=axes,
        seeds=column(POOL if header["pool"] else "seed"),
        pool=header["pool"],
        pool_sizes=column(POOL_SIZE) if header["pool"] else None,
        participants={name: column(name) for name in header["participants"]},
        carried=header["carried"],
        phases=header["phases"],
        documents=header["documents"],
    )
    return Study(
        design=design,
        root_seed=header["root_seed"],
        paired=header["paired"],
        record=header["record"],
        keep=header["keep"],
        population=header["population"],
        carry=header["carry"],
        model_name=header["model"],
        base=header["base"],
        revision=header["revision"],
        random=header["random"],
        flags=header["flags"],
        phase_lengths=header["phase_lengths"],
        outputs=header["outputs"],
        sizes=header["sizes"],
        clocks=header["clocks"],
    )
