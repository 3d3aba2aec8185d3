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
    """Read a fit's candidates and settings, in today's form whichever release wrote them."""
    fit = header_fields(attributes).get("fit")
    if not fit:
        raise BadInput("this result is a study's, and not a fit's.")
    candidates = {name: _upgraded(candidate) for name, candidate in fit["candidates"].items()}
    return {**fit, "candidates": candidates}


def has_natural_links(attributes: Mapping[Any, Any]) -> bool:
    """Tell whether a fit is from release 0.4.0 or later, whose hierarchies have natural links.

    Before that, a link was the logit of the position in the range, and a participant's
    `log_evidence` in a hierarchy was that of a fit alone.
    """
    return all("links" in each for each in header_fields(attributes)["fit"]["candidates"].values())


def _upgraded(candidate: dict[str, Any]) -> dict[str, Any]:
    """Add to a candidate's description what releases 0.2.0 and 0.3.0 did not write."""
    if "links" in candidate:
        return candidate
    links = {
        key: {"lower": span["from"], "upper": span["to"], "is_of_logarithm": span["scale"] == "log"}
        for key, span in candidate["free"].items()
    }
    old_terms = candidate.get("terms", [])
    terms = [_upgraded_term(term, old_terms) for term in old_terms]
    return {"columns": {}, **candidate, "links": links, "terms": terms}


def _upgraded_term(term: dict[str, Any], all_terms: list[dict[str, Any]]) -> dict[str, Any]:
    """Convert a term of release 0.3.0, which had at most one covariate."""
    covariate = {
        key: term[key] for key in ("column", "level", "is_within", "centre", "scale", "low", "high")
    }
    siblings = [each for each in all_terms if each["column"] == term["column"]]
    levels = [term["baseline"], *dict.fromkeys(each["level"] for each in siblings)]
    covariate["levels"] = [] if term["level"] is None else levels
    return {
        "name": term["name"],
        "parameter": term["parameter"],
        "covariates": [covariate] if term["column"] else [],
        "shifts": term["parameter"] if term["column"] and not term["is_within"] else None,
        "prior_sd": 1.0,
    }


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
