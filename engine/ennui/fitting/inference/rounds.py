"""A hierarchical fit of one candidate, in rounds.

Everyone is first fitted alone. Each round then samples the group's posterior from the people's
draws, and draws the people afresh under the prior that this suggests. The rounds end when that is
nearly the prior that their draws already had, so that reweighting loses little.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from ennui.arrays import Array
from ennui.declare.likelihood import Observed
from ennui.declare.output import STATUS, Output
from ennui.fitting.candidates import Candidate
from ennui.fitting.inference.estimation import (
    Case,
    Found,
    draw_for_group,
    fit_alone,
    split_for_holdout,
    summarise,
)
from ennui.fitting.inference.hierarchy import GroupDraws, Hierarchy, Pool, Prior
from ennui.fitting.inference.outputs import DRAW, person_outputs
from ennui.fitting.inference.stages import Estimates, Stages
from ennui.fitting.reading import group_draws
from ennui.fitting.results.variables import FINE, ON_BOUND

_MOST_ROUNDS = 8
_SCOUTING_SHARE = 8  # a round's next prior needs only one in so many of the final draws
_START_DRAWS = 256  # of a person's, to which the next round fits its first proposal
_LOGIT = "logit"
_LOGITS = Output("logits", "", (DRAW, _LOGIT))
_POOL_OUTPUTS = [
    STATUS,
    _LOGITS,
    *(Output(name, "") for name in ("log_evidence", "log_evidence_se", "effective_draws")),
    Output("poorly_sampled", "", dtype="int64"),
]


class Group(NamedTuple):
    """What a hierarchical fit finds of the group."""

    draws: GroupDraws
    log_evidence: float
    log_evidence_se: float
    effective_draws: float
    poorly_sampled: bool


class _Rounds:
    """Does the stages of one candidate and one group of people."""

    def __init__(
        self, stages: Stages, candidate: Candidate, everyone: Sequence[Observed], title: str
    ) -> None:
        settings = stages.fit.settings
        self.draws = group_draws(settings["draws"])
        self.rng = np.random.default_rng(settings["root_seed"])
        self._stages = stages
        self._candidate = candidate
        self._title = f"{candidate.name}{title}"
        self._terms = candidate.free.terms
        self._traits = np.ones((len(everyone), len(self._terms)))
        for person, observed in enumerate(everyone):
            if observed.covariates is not None:
                self._traits[person] = observed.covariates[0]

    def fit_alone(self, everyone: Sequence[Observed]) -> Estimates:
        """Fit each person under the ranges' prior."""
        outputs = person_outputs([self._candidate], self._stages.fit.settings)
        logit_count = len(self._candidate.free.names)
        if logit_count:
            outputs.append(_LOGITS)
        sizes = {DRAW: self.draws, _LOGIT: logit_count}
        cases = [Case(observed) for observed in everyone]
        stage = f"{self._title}, each person alone"
        return self._stages.do_one(stage, fit_alone, self._candidate, cases, outputs, sizes)

    def first_hierarchy(self, alone: Estimates) -> Hierarchy:
        """Begin with the draws of the fits alone. Those have no slopes, so the prior gives them."""
        people = len(alone["logits"])
        slopes = self.rng.logistic(size=(people, self.draws, len(self._candidate.free.within)))
        logits = np.concatenate([alone["logits"], slopes], axis=2)
        logit_count = logits.shape[2]
        prior = Prior(np.zeros((people, logit_count)), np.ones(logit_count))
        return self._hierarchy(prior, alone | {"logits": logits})

    def redraw(
        self, everyone: Sequence[Observed], prior: Prior, starts: Array, stage: str
    ) -> tuple[Hierarchy, Estimates]:
        """Draw everyone under a prior."""
        cases = []
        for person, observed in enumerate(everyone):
            cases.append(Case(observed, prior.of_person(person), starts[person]))
        sizes = {DRAW: self.draws, _LOGIT: len(prior.scale)}
        stage = f"{self._title}, {stage}"
        drawn = self._stages.do_one(
            stage, draw_for_group, self._candidate, cases, _POOL_OUTPUTS, sizes
        )
        self._stages.announce(f"{self._title}, the group")
        return self._hierarchy(prior, drawn), drawn

    def _hierarchy(self, prior: Prior, drawn: Estimates) -> Hierarchy:
        pool = Pool(prior, *(drawn[name] for name in Pool._fields[1:]))
        return Hierarchy(self._terms, self._traits, pool, self._stages.thread_count)


def fit_group(
    stages: Stages, candidate: Candidate, everyone: Sequence[Observed], title: str = ""
) -> tuple[list[Case], Group]:
    """Fit a candidate's hierarchy. Give each person's case, with what was found of them."""
    rounds = _Rounds(stages, candidate, everyone, title)
    rng = rounds.rng
    alone = rounds.fit_alone(everyone)
    found = [
        {name: each[person] for name, each in alone.items()} for person in range(len(everyone))
    ]
    cases = [Case(observed, found=own) for observed, own in zip(everyone, found, strict=True)]
    if not candidate.free.names:
        nothing = np.zeros((rounds.draws, 0))
        return cases, Group(GroupDraws(nothing, nothing), alone["log_evidence"].sum(), 0, 0, False)

    holdout = stages.fit.settings["holdout"]
    fitted = [split_for_holdout(observed, holdout)[0] for observed in everyone]
    hierarchy = rounds.first_hierarchy(alone)
    prior = None
    while True:
        scouted = hierarchy.sample(rng, rounds.draws // _SCOUTING_SHARE)
        group = hierarchy.parameters_at(scouted.resampled(rng, _START_DRAWS))
        wanted = hierarchy.next_prior(group)
        has_settled = prior is not None and prior.serves_for(wanted)
        if has_settled or wanted.round > _MOST_ROUNDS:
            break
        prior = wanted
        starts, _ = hierarchy.draw_people(group, rng)
        hierarchy, drawn = rounds.redraw(fitted, prior, starts, f"round {prior.round}")

    posterior = hierarchy.sample(rng, rounds.draws, scouted)
    group = hierarchy.parameters_at(posterior.resampled(rng, rounds.draws))
    logits, pool_variance = hierarchy.draw_people(group, rng)
    for person, own in enumerate(found):
        own |= _summarise_person(candidate, logits[person], own)
        own["poorly_sampled"] |= drawn["poorly_sampled"][person]

    if holdout:
        assert prior
        of_all, drawn = rounds.redraw(everyone, prior, logits[:, ::_SCOUTING_SHARE], "all trials")
        for person, own in enumerate(found):
            gains = of_all.log_evidence_of(person, group) - hierarchy.log_evidence_of(person, group)
            own["heldout_log_likelihood"] = special.logsumexp(gains) - np.log(len(gains))
            own["poorly_sampled"] |= drawn["poorly_sampled"][person]

    return cases, Group(
        draws=group,
        log_evidence=posterior.log_evidence,
        log_evidence_se=np.sqrt(posterior.log_evidence_se**2 + pool_variance),
        effective_draws=posterior.effective,
        poorly_sampled=not has_settled or posterior.effective < rounds.draws / _SCOUTING_SHARE,
    )


def _summarise_person(candidate: Candidate, logits: Array, alone: Found) -> Found:
    """Give a person's posterior medians and intervals, from the draws of their logits."""
    names = candidate.free.names
    values = candidate.free.box.values(special.expit(logits[:, : len(names)]))
    found = summarise(names, values)
    for name, draws in zip(names, values.T, strict=True):
        flag = alone[f"{name}_flag"]
        found[name] = np.median(draws)
        found[f"{name}_draws"] = draws
        found[f"{name}_flag"] = FINE if flag == ON_BOUND else flag  # no median is on one
    found["own_slopes"] = logits[:, len(names) :]
    return found
