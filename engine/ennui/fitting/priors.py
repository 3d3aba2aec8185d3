"""Learning each candidate's group prior by rounds of EM, for a hierarchical fit."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from ennui.declare.likelihood import Observed
from ennui.errors import note
from ennui.fitting import hierarchy
from ennui.fitting.estimation import Case
from ennui.fitting.hierarchy import Prior
from ennui.fitting.reading import Candidate
from ennui.fitting.stages import Cases, Stages, Variables, result_variable

_GROUP_DESCRIPTIONS = {
    "median": "The group's median",
    "logit_mean": "Mean of the prior on the logit",
    "logit_sd": "Its SD",
}


def cases_of(
    stages: Stages, observed: Sequence[Sequence[Observed]], stage: str = ""
) -> tuple[Cases, Variables]:
    """Make the cases of one group, from its data by candidate and participant.

    In a hierarchical fit they get their group's prior, which the variables then describe.
    """
    candidates = stages.fit.candidates
    cases = {
        candidate.name: [Case(each) for each in everyone]
        for candidate, everyone in zip(candidates, observed, strict=True)
    }
    if not stages.fit.settings["hierarchical"]:
        return cases, {}

    priors = {each.name: hierarchy.first_prior(len(each.box.names)) for each in candidates}
    for name, prior in priors.items():
        cases[name] = [case._replace(prior=prior) for case in cases[name]]
    rounds = dict.fromkeys(priors, 0)
    unsettled = [candidate for candidate in candidates if candidate.box.names]
    for round_number in range(1, hierarchy.MOST_ROUNDS + 1):
        if not unsettled:
            break
        found = stages.logits(unsettled, cases, f"{stage} round {round_number}")
        still_unsettled = []
        for index, candidate in enumerate(unsettled):
            name = candidate.name
            free = candidate.box.names
            logits = np.array([found[f"{each}_logit"][index] for each in free]).T
            variances = np.array([found[f"{each}_logit_variance"][index] for each in free]).T
            prior = hierarchy.next_prior(logits, variances)
            if not hierarchy.has_settled(priors[name], prior):
                still_unsettled.append(candidate)
            priors[name] = prior
            rounds[name] = round_number
            people = zip(cases[name], logits, strict=True)
            cases[name] = [Case(case.observed, prior, start) for case, start in people]
        unsettled = still_unsettled
    if unsettled:
        names = ", ".join(candidate.name for candidate in unsettled)
        note(f"The group prior of {names} still moved in the last round of EM.")
    em_rounds = result_variable(("candidate",), list(rounds.values()), "Rounds of EM")
    return cases, {"em_rounds": em_rounds, **_group_variables(candidates, priors)}


def _group_variables(candidates: Sequence[Candidate], priors: dict[str, Prior]) -> Variables:
    """Describe each free parameter's prior by candidate, with NaN where it is not free."""
    variables: Variables = {}
    for index, candidate in enumerate(candidates):
        prior = priors[candidate.name]
        by_kind = {
            "median": candidate.box.values(special.expit(prior.mean)),
            "logit_mean": prior.mean,
            "logit_sd": prior.sd,
        }
        for kind, values in by_kind.items():
            for name, value in zip(candidate.box.names, values, strict=True):
                key = f"{name}_group_{kind}"
                if key not in variables:
                    blank = np.full(len(candidates), np.nan)
                    variables[key] = result_variable(
                        ("candidate",), blank, _GROUP_DESCRIPTIONS[kind]
                    )
                variables[key].values[index] = value
    return variables
