"""The candidates of a fit: each a model with some values fixed, and others free.

A fit file's lines make a `Draft` of each. Some values may come from the data's columns, so the
`Candidate` is made only once the data have been read.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ennui import limits
from ennui.arrays import Array
from ennui.declare.likelihood import Observed
from ennui.declare.model import Model
from ennui.declare.parameter import Parameter
from ennui.errors import BadInput, bare, located, suggestion
from ennui.fitting.data.reading import Data
from ennui.fitting.data.trials import (
    observations,
    read_parameters,
    refuse_given_twice,
    with_columns,
)
from ennui.fitting.drafts import Draft
from ennui.fitting.effects.coding import Columns, design_matrix, split_means
from ennui.fitting.effects.design import effect_terms
from ennui.fitting.effects.links import Link
from ennui.fitting.effects.terms import Term
from ennui.fitting.free import Free
from ennui.fitting.likelihood import (
    can_simulate,
    checked_study,
    continuous_parameter,
    has_key,
    likelihood_of,
    require_changing,
)
from ennui.study.file import StudyFile
from ennui.study.keys import Keys
from ennui.study.study import Study


@dataclass(frozen=True, eq=False)
class Candidate:
    """A model with some values fixed and others free: one account of the data."""

    name: str
    study: Study  # of one condition, with each free value in the middle of its range
    free: Free
    description: dict[str, Any]  # as the result stores it
    cannot_simulate: str  # why it cannot be simulated freely on the data's trials, or ""
    split_means: dict[str, Array]  # by person, of each covariate that is split

    @property
    def model(self) -> Model:
        return self.study.model


def _link_of(parameter: Parameter) -> Link:
    lower = parameter.gt if parameter.ge is None else parameter.ge
    upper = parameter.lt if parameter.le is None else parameter.le
    return Link(None if lower == -np.inf else lower, None if upper == np.inf else upper)


def _unordered(term: str) -> frozenset[str]:
    """Split a term's name, so that an interaction's covariates may come in any order."""
    return frozenset(term.split(":"))


def _read_hierarchy(draft: Draft, columns: Columns, unsplit: Sequence[str]) -> Free:
    """Give the free parameters their links and terms: first the intercepts, then the effects."""
    links = {key: _link_of(continuous_parameter(draft.model, key)) for key in draft.ranges}
    units = {}
    for key, span in draft.ranges.items():
        units[key] = (span.end - span.start) / 4 if links[key].name == "identity" else 1.0
    terms = [Term(key, prior_sd=unit) for key, unit in units.items()]
    priors = {_unordered(name): sd for name, sd in draft.priors.items()}
    for key, unit in units.items():
        for term in effect_terms(key, draft.effects.get(key, []), columns, unsplit, unit):
            terms.append(term._replace(prior_sd=priors.get(_unordered(term.name), unit)))
    if len(terms) > limits.TERMS:
        raise BadInput(
            f"{draft.name} has {len(terms)} free parameters and effects. The limit of a "
            f"hierarchy is {limits.TERMS}."
        )
    free = Free(draft.ranges, links, terms)
    for key in free.moved:
        require_changing(draft.model, key)
    return free


def _read_own_columns(draft: Draft, data: Data) -> dict[str, Array]:
    """Read the parameters that [columns] gives, but for those that the candidate sets itself."""
    keys = Keys(draft.model, [])
    from_columns = []
    for key in data.roles.parameters:
        if has_key(draft.model, key) and not keys.is_set_by(key, draft.own_keys):
            from_columns.append(key)
    refuse_given_twice(from_columns, [*draft.fixed, *draft.ranges])
    return read_parameters(data, draft.model, from_columns)


def _study_at(
    draft: Draft, by_row: Mapping[str, Array], share: float, file: StudyFile, root_seed: int
) -> Study:
    """Make a candidate's study, with all that varies at this share of the way through its range."""
    values = Free(draft.ranges).box.values(np.full(len(draft.ranges), share))
    varying = dict(zip(draft.ranges, values, strict=True))
    for key, column in by_row.items():
        varying[key] = (1 - share) * column.min() + share * column.max()
    with located(f"{file.location} {draft.location}".strip()):
        return checked_study(draft.model, draft.fixed | varying, file.folder, root_seed)


def _describe(draft: Draft, study: Study, free: Free, headers: dict[str, str]) -> dict[str, Any]:
    ranges = {
        key: {"from": span.start, "to": span.end, "scale": "log" if span.log else "linear"}
        for key, span in draft.ranges.items()
    }
    documents = study.design.documents
    return {
        "model": draft.model.name,
        "revision": draft.model.revision,
        "params": draft.fixed,
        "free": ranges,
        "columns": headers,
        "links": {key: link._asdict() for key, link in zip(free.names, free.links, strict=False)},
        "terms": [term.as_stored() for term in free.terms],
        "documents": {key: each for key, each in documents.items() if key in draft.fixed},
        "source": draft.model.source,
    }


def _check_task(draft: Draft, widest: Study, everyone: list[Observed]) -> str:
    """Let the model check the data against its task. Say why it cannot be simulated, or ""."""
    if not can_simulate(draft.model):
        return 'its likelihood takes no "simulating".'
    check = likelihood_of(draft.model).task
    if not check:
        return ""
    stated = {*draft.fixed, *everyone[0].parameters}
    return check(widest.design.values[0], stated, set(draft.ranges), everyone)


def _read_unsplit(file: StudyFile) -> list[str]:
    given = file.fields.get("unsplit", [])
    columns = list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(column, str) for column in columns):
        raise BadInput(f"{file.location} unsplit must list columns of the data.".strip())
    return columns


def _refuse_unused_priors(
    drafts: Sequence[Draft], candidates: Sequence[Candidate], shared: Collection[str]
) -> None:
    """Refuse a prior that is for no effect. A shared one need be for only one candidate's."""
    effects = [[term.name for term in each.free.terms if term.covariates] for each in candidates]
    of_any = [name for own in effects for name in own]
    for draft, own in zip(drafts, effects, strict=True):
        for name in draft.priors:
            known = of_any if name in shared else own
            if name in draft.ranges:
                raise BadInput(f'[priors] "{name}" is an intercept, whose prior is its range.')
            if _unordered(name) not in map(_unordered, known):
                raise BadInput(f'[priors] "{name}" is no effect. {suggestion(name, known)}')


def _refuse_unused_unsplit(unsplit: Sequence[str], candidates: Sequence[Candidate]) -> None:
    terms = [term for candidate in candidates for term in candidate.free.terms]
    columns = [covariate.column for term in terms for covariate in term.covariates]
    for column in unsplit:
        if bare(column) not in map(bare, columns):
            raise BadInput(f'unsplit: no effect has "{column}". {suggestion(column, columns)}')


def read_candidates(
    file: StudyFile, drafts: Sequence[Draft], data: Data, settings: Mapping[str, Any]
) -> tuple[list[Candidate], list[list[Observed]]]:
    """Make each candidate, and put the data into its records. Those of one shape share them."""
    unsplit = _read_unsplit(file)
    candidates = []
    observed = []
    records: dict[str, list[Observed]] = {}
    for draft in drafts:
        by_row = _read_own_columns(draft, data)
        # The model must accept both ends of the ranges too.
        study, _, widest = (
            _study_at(draft, by_row, share, file, settings["root_seed"]) for share in (0.5, 0, 1)
        )
        shape = repr((draft.model.name, draft.model.revision, study.shapes))
        if shape not in records:
            records[shape] = observations(data, study)
        free = Free(draft.ranges)
        means = {}
        covariates = None
        if settings["hierarchical"]:
            columns = Columns(data, records[shape])
            free = _read_hierarchy(draft, columns, unsplit)
            means = split_means(columns, free.terms)
            if any(term.covariates for term in free.terms):
                covariates = design_matrix(columns, free.terms, means)
        everyone = with_columns(records[shape], by_row, covariates)
        with located(f"{data.location} {draft.location}".strip()):
            cannot_simulate = _check_task(draft, widest, everyone)

        headers = {key: data.table.headers[key][0] for key in by_row}
        description = _describe(draft, study, free, headers)
        candidates.append(Candidate(draft.name, study, free, description, cannot_simulate, means))
        observed.append(everyone)
    with located(file.location):
        _refuse_unused_priors(drafts, candidates, file.fields.get("priors", {}))
        _refuse_unused_unsplit(unsplit, candidates)
    return candidates, observed
