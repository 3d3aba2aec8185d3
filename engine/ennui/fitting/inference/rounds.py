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
    draw_finally,
    draw_for_group,
    fit_alone,
    split_for_holdout,
    summarise,
)
from ennui.fitting.inference.hierarchy import Hierarchy
from ennui.fitting.inference.moves import Picks
from ennui.fitting.inference.outputs import DRAW, person_outputs
from ennui.fitting.inference.pools import Pool, Prior
from ennui.fitting.inference.population import GroupDraws, Population
from ennui.fitting.inference.sampling import GOOD_EFFICIENCY, Sample
from ennui.fitting.inference.stages import Estimates, Stages
from ennui.fitting.reading import group_draws
from ennui.fitting.results.variables import FINE, ON_BOUND

_MOST_ROUNDS = 8
_SCOUTING_SHARE = 8  # a round's next prior needs only one in so many of the final draws
_SCOUTING_DRAWS = 256  # of a person's, in a pool that cannot be the last
_START_DRAWS = 256  # of a person's, to which the next round fits its first proposal
_COEFFICIENT = "coefficient"
_COEFFICIENTS = Output("coefficients", "", (DRAW, _COEFFICIENT))
_POOL_OUTPUTS = [
    STATUS,
    _COEFFICIENTS,
    Output("positions", "", DRAW, dtype="int64"),
    *(Output(name, "", DRAW) for name in ("weights", "log_likelihood", "log_prior")),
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


class _Settled(NamedTuple):
    """Where the rounds ended."""

    drawn: Estimates  # everyone's pool of draws
    prior: Prior  # under which they were drawn
    scouted: Sample  # a small one, of the group's posterior
    has_settled: bool  # or else the rounds ran out


class _Rounds:
    """Does the stages of one candidate and one group of people."""

    def __init__(
        self, stages: Stages, candidate: Candidate, everyone: Sequence[Observed], title: str
    ) -> None:
        settings = stages.fit.settings
        self.draws = group_draws(settings["draws"])
        self.pool_draws = 1 << (self.draws - 1).bit_length()  # Sobol points come in powers of two
        self.rng = np.random.default_rng(settings["root_seed"])
        self.population = Population(candidate.free, everyone)
        self.has_slopes = bool(candidate.free.slopes)
        self._stages = stages
        self._candidate = candidate
        self._title = f"{candidate.name}{title}"

    def _sizes(self, draws: int) -> dict[str, int]:
        return {DRAW: draws, _COEFFICIENT: len(self.population.units)}

    def fit_alone(self, everyone: Sequence[Observed]) -> Estimates:
        """Fit each person under the ranges' prior."""
        outputs = person_outputs([self._candidate], self._stages.fit.settings)
        free_count = len(self._candidate.free.names)
        if free_count:
            outputs.append(_COEFFICIENTS)
        sizes = {DRAW: _SCOUTING_DRAWS, _COEFFICIENT: free_count}
        cases = [Case(observed, draws=_SCOUTING_DRAWS) for observed in everyone]
        stage = f"{self._title}, each person alone"
        return self._stages.do_one(stage, fit_alone, self._candidate, cases, outputs, sizes)

    def first_pool(self, alone: Estimates) -> Estimates:
        """Begin with the draws of the fits alone. Those have no slopes, so a prior gives them.

        The density of their prior lacks a constant, so this pool gives no evidence.
        """
        free = self._candidate.free
        intercepts = alone["coefficients"]
        people, draws, free_count = intercepts.shape
        values = free.unlinked(intercepts.reshape(-1, free_count)).reshape(intercepts.shape)
        log_prior = free.box.log_density(values)
        for k, link in enumerate(free.links):
            log_prior += link.log_jacobian(values[..., k])

        scales = self.population.units[free_count:]
        slopes = self.rng.logistic(0, scales, (people, draws, len(scales)))
        log_prior += Prior(np.zeros(len(scales)), scales).log_density(slopes)
        coefficients = np.concatenate([intercepts, slopes], axis=2)
        positions = np.broadcast_to(np.arange(draws), log_prior.shape)
        by_draw = {"coefficients": coefficients, "log_prior": log_prior, "positions": positions}
        return alone | by_draw | {"weights": np.ones(log_prior.shape)}

    def redraw(
        self, everyone: Sequence[Observed], prior: Prior, starts: Array, draws: int, stage: str
    ) -> Estimates:
        """Draw everyone under a prior."""
        is_near = draws == self.pool_draws
        cases = []
        for person, observed in enumerate(everyone):
            cases.append(Case(observed, prior.of_person(person), draws, starts[person], is_near))
        stage = f"{self._title}, {stage}"
        return self._stages.do_one(
            stage, draw_for_group, self._candidate, cases, _POOL_OUTPUTS, self._sizes(draws)
        )

    def final_draws(self, everyone: Sequence[Observed], picks: Sequence[Picks]) -> Array:
        """Give everyone's coefficients under each draw of the group."""
        cases = [Case(observed, picks=own) for observed, own in zip(everyone, picks, strict=True)]
        stage = f"{self._title}, the final draws"
        outputs = [STATUS, _COEFFICIENTS]
        drawn = self._stages.do_one(
            stage, draw_finally, self._candidate, cases, outputs, self._sizes(self.draws)
        )
        return drawn["coefficients"]

    def hierarchy_of(self, drawn: Estimates) -> Hierarchy:
        """Make the hierarchy that a stage's draws give."""
        self._stages.announce(f"{self._title}, the group")
        pool = Pool(*(drawn[name] for name in Pool._fields))
        return Hierarchy(self.population, pool, self._stages.thread_count)


def _settle(rounds: _Rounds, alone: Estimates, everyone: Sequence[Observed]) -> _Settled:
    """Take turns at sampling the group and drawing its people, until their prior suits it."""
    rng = rounds.rng
    drawn = rounds.first_pool(alone)
    prior = None
    scouted: Sample | None = None
    is_full = False
    while True:
        hierarchy = rounds.hierarchy_of(drawn)
        # The first pool says nothing of the slopes, so a sample from it is no guide to the second.
        earlier = scouted if is_full else None
        scouted = hierarchy.sample(rng, rounds.draws // _SCOUTING_SHARE, rounds.draws, earlier)
        group = rounds.population.parameters_at(scouted.resampled(rng, _START_DRAWS))
        wanted = hierarchy.next_prior(group, prior.round + 1 if prior else 1)
        if prior and is_full:
            has_settled = prior.serves_for(wanted)
            if has_settled or wanted.round > _MOST_ROUNDS:
                # A larger sample gives a better proposal for the final one.
                scouted = hierarchy.sample(rng, rounds.draws // 2, rounds.draws, scouted)
                return _Settled(drawn, prior, scouted, has_settled)
        # The first round with slopes is never the last, since nothing is known of them before it.
        is_full = prior is not None or not rounds.has_slopes
        prior = wanted
        picks, _ = hierarchy.draw_people(group, rng)
        starts = np.take_along_axis(drawn["coefficients"], picks[..., None], axis=1)
        draws = rounds.pool_draws if is_full else _SCOUTING_DRAWS
        drawn = rounds.redraw(everyone, prior, starts, draws, f"round {prior.round}")


def fit_group(
    stages: Stages, candidate: Candidate, everyone: Sequence[Observed], title: str = ""
) -> tuple[list[Case], Group]:
    """Fit a candidate's hierarchy. Give each person's case, with what was found of them."""
    rounds = _Rounds(stages, candidate, everyone, title)
    rng = rounds.rng
    alone = rounds.fit_alone(everyone)
    alone["log_evidence_alone"] = alone["log_evidence"]
    found = [
        {name: each[person] for name, each in alone.items()} for person in range(len(everyone))
    ]
    cases = [Case(observed, found=own) for observed, own in zip(everyone, found, strict=True)]
    if not candidate.free.names:
        nothing = GroupDraws(*np.zeros((3, rounds.draws, 0)))
        return cases, Group(nothing, alone["log_evidence"].sum(), 0, 0, False)

    holdout = stages.fit.settings["holdout"]
    fitted = [split_for_holdout(observed, holdout)[0] for observed in everyone]
    drawn, prior, scouted, has_settled = _settle(rounds, alone, fitted)
    hierarchy = rounds.hierarchy_of(drawn)
    # Where draws are cheap it takes twice as many, so that fewer of the final ones are copies.
    is_cheap = scouted.effective >= GOOD_EFFICIENCY * len(scouted.points)
    goal = 2 * rounds.draws if is_cheap else rounds.draws
    posterior = hierarchy.sample(rng, goal, rounds.draws, scouted)
    group = rounds.population.parameters_at(posterior.resampled(rng, rounds.draws))
    picks, pool_variances = hierarchy.draw_people(group, rng)
    all_picks = []
    for person, own in enumerate(picks):
        picked = [drawn[name][person, own] for name in Picks._fields[:3]]
        all_picks.append(Picks._make([*picked, *hierarchy.normals_of(person, group)]))
    coefficients = rounds.final_draws(fitted, all_picks)
    log_evidence, variances = hierarchy.evidence_given_others(posterior)
    for person, own in enumerate(found):
        own |= _summarise_person(candidate, coefficients[person], own)
        own["log_evidence"] = log_evidence[person]
        own["log_evidence_se"] = np.sqrt(variances[person] + pool_variances[person])
        own["poorly_sampled"] |= drawn["poorly_sampled"][person]

    if holdout:
        starts = coefficients[:, ::_SCOUTING_SHARE]
        drawn = rounds.redraw(everyone, prior, starts, rounds.pool_draws, "all trials")
        of_all = rounds.hierarchy_of(drawn)
        for person, own in enumerate(found):
            gains = of_all.log_evidence_of(person, group) - hierarchy.log_evidence_of(person, group)
            own["heldout_log_likelihood"] = special.logsumexp(gains) - np.log(len(gains))
            own["poorly_sampled"] |= drawn["poorly_sampled"][person]

    return cases, Group(
        draws=group,
        log_evidence=posterior.log_evidence,
        log_evidence_se=np.sqrt(posterior.log_evidence_se**2 + pool_variances.sum()),
        effective_draws=posterior.effective,
        poorly_sampled=not has_settled or posterior.effective < rounds.draws / _SCOUTING_SHARE,
    )


def _summarise_person(candidate: Candidate, coefficients: Array, alone: Found) -> Found:
    """Give a person's posterior medians and intervals, from the draws of their coefficients."""
    names = candidate.free.names
    values = candidate.free.unlinked(coefficients)
    found = summarise(names, values)
    for name, draws in zip(names, values.T, strict=True):
        flag = alone[f"{name}_flag"]
        found[name] = np.median(draws)
        found[f"{name}_draws"] = draws
        found[f"{name}_flag"] = FINE if flag == ON_BOUND else flag  # the range bounds no person
    found["own_slopes"] = coefficients[:, len(names) :]
    return found
