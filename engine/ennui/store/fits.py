"""The header of a fit's result, in any format version.

In version 4 the attribute `study` has three keys. `fit` describes the candidates and the settings.
`outputs` and `labels` list the variables that Ennui wrote: each output has its own checksums, and
the labels share one. In version 2 the header was a study's, with `fit` as one more key.
"""

import itertools
import json
from collections.abc import Iterable, Mapping
from typing import Any

import h5py

from ennui.errors import BadInput
from ennui.store.header import header_fields

FIT_VERSION = 4
FIT_DIMS = "candidate", "participant"


def fit_header_text(fit: Mapping[str, Any], labels: Iterable[str], outputs: Iterable[str]) -> str:
    """Write a fit's header."""
    header = {"fit": fit, "labels": list(labels), "outputs": list(outputs)}
    return json.dumps(header, ensure_ascii=False)


def read_description(attributes: Mapping[Any, Any]) -> dict[str, Any]:
    """Read a fit's candidates and settings, and add the keys that release 0.2.0 did not write."""
    fit = header_fields(attributes).get("fit")
    if not fit:
        raise BadInput("this result is a study's, and not a fit's.")
    absent: dict[str, Any] = {"columns": {}, "terms": []}
    candidates = {name: absent | candidate for name, candidate in fit["candidates"].items()}
    return {**fit, "candidates": candidates}


def fit_variables(file: h5py.File) -> tuple[set[str], list[str]]:
    """List the labels and the outputs that Ennui wrote in a fit's file."""
    header = header_fields(file.attrs)
    if "labels" in header:
        return set(header["labels"]), header["outputs"]
    # Version 2 lists no labels. They were written before the outputs, and HDF5 keeps that order.
    outputs = [output["name"] for output in header["outputs"]]
    names = list(file)
    if names == sorted(names):  # a copy that lost the order
        return set(names) - set(outputs), outputs
    return set(itertools.takewhile(lambda name: name not in outputs, names)), outputs
