"""Fatigue as a resource that work drains and rest partly restores (after Müller et al., 2021).

On each trial the agent may work for some credits at some effort, or rest for 1 credit. Fatigue
makes effort cost more. It has two parts: work adds to both, and rest repairs only the first.

`take_trial` is the whole model of one trial. `simulate` calls it on random offers, and `follow`
on the offers and choices of a participant.
"""

from typing import Any

import numpy as np

from ennui import Column, Likelihood, Model, Output, Parameter, kernel, stream, uniform

# A choice is REST or WORK, or -1 in a missed trial. FREE leaves it to the agent.
REST, WORK, FREE = range(3)  # in the order of the choices of `duty`

RECOVERABLE, UNRECOVERABLE = range(2)  # the parts of fatigue
OFFER_STREAM, CHOICE_STREAM = range(2)  # apart, so that the agent cannot change what it is offered
CREDITS_FOR_REST = 1.0


@kernel
def log_odds_of_work(run: Any, fatigue: float, effort: float, credits: float) -> Any:
    """Weigh an offer against resting, by the softmax of what each is worth."""
    cost = (run.f0 + fatigue) * run.k * effort**2
    worth_of_work = credits - cost
    return run.beta * (worth_of_work - CREDITS_FOR_REST)


@kernel
def log_chance(choice: int, log_odds: float) -> Any:
    """Give the log of a choice's probability, in a form that cannot overflow."""
    for_it = log_odds if choice == WORK else -log_odds
    return min(for_it, 0.0) - np.log(1 + np.exp(-abs(for_it)))


@kernel
def update_fatigue(run: Any, parts: Any, effort: float, choice: int) -> None:
    """Change the parts of fatigue in place. A missed trial changes nothing."""
    if choice == WORK:
        parts[RECOVERABLE] += run.a * effort
        parts[UNRECOVERABLE] += run.u * effort
    elif choice == REST:
        parts[RECOVERABLE] = max(0.0, parts[RECOVERABLE] - run.d)


@kernel
def take_trial(
    run: Any, parts: Any, effort: float, credits: float, choice: int, draw: float
) -> tuple[int, float, float]:
    """Weigh an offer, choose if `choice` is FREE, and tire or recover.

    `draw`, a random number from [0, 1), decides a free choice. Give the choice, the log odds of
    work, and the fatigue before the choice.
    """
    fatigue = parts[RECOVERABLE] + parts[UNRECOVERABLE]
    log_odds = log_odds_of_work(run, fatigue, effort, credits)
    if choice == FREE:
        chance_of_work = np.exp(log_chance(WORK, log_odds))
        choice = WORK if draw < chance_of_work else REST
    update_fatigue(run, parts, effort, choice)
    return choice, log_odds, fatigue


@kernel
def simulate(phases: Any, worked: Any, fatigue: Any, work: Any, work_by_phase: Any) -> None:
    """Fill the outputs of a batch of runs. Each run has a row in every argument."""
    for row in range(len(phases)):
        offers = stream(phases[row, 0], OFFER_STREAM)
        draws = stream(phases[row, 0], CHOICE_STREAM)
        parts = np.zeros(2)
        trial = 0
        for phase, run in enumerate(phases[row]):  # `run` has the parameters of this phase
            for _ in range(run.trials):
                effort = run.difficulty * (1 + 2 * uniform(offers))
                credits = run.incentive * (2 + 8 * uniform(offers))
                draw = uniform(draws)  # under a duty too, so that a duty shifts no later draw
                choice, _, before = take_trial(run, parts, effort, credits, run.duty, draw)
                fatigue[row, trial] = before
                if choice == WORK:
                    worked[row, trial] = 1
                    work_by_phase[row, phase] += 1
                trial += 1
        work[row] = work_by_phase[row].sum()


@kernel
def follow(
    phases: Any, phase_of: Any, data: Any, simulating: bool, log_likelihood: Any, fatigue: Any
) -> None:
    """Score one participant's trials under each set of values, which is a row of `phases`.

    If `simulating`, the agent makes the scored choices itself, and they are written into `data`.
    """
    for row in range(len(phases)):
        draws = stream(phases[row, 0], CHOICE_STREAM)
        parts = np.zeros(2)
        for index, trial in enumerate(data):
            run = phases[row, phase_of[index]]  # so a parameter may change from trial to trial
            if trial.begins:  # a block, which the agent enters fresh
                parts[:] = 0.0
            agent_chooses = simulating and trial.scored
            given = FREE if agent_chooses else trial.choice
            draw = uniform(draws) if agent_chooses else 0.0
            choice, log_odds, before = take_trial(
                run, parts, trial.effort, trial.credits, given, draw
            )
            if agent_chooses:
                trial.choice = choice
            log_likelihood[row, index] = log_chance(choice, log_odds)
            fatigue[row, index] = before


FATIGUE = Output("fatigue", "Fatigue before the choice", "trial")

RESOURCE = Model(
    description="Fatigue as a resource that work drains (after Müller et al., 2021)",
    parameters=[
        Parameter("trials", 200, "Offers of credits for effort", ge=1),
        Parameter("a", 0.3, "Recoverable fatigue per unit of effort", ge=0),
        Parameter("u", 0.02, "Unrecoverable fatigue per unit of effort", ge=0),
        Parameter("d", 0.8, "Recovery in one rest", ge=0),
        Parameter("k", 0.3, "Cost of squared effort per unit of fatigue", ge=0),
        Parameter("f0", 0.0, "Fatigue that is there from the start", ge=0),
        Parameter("beta", 2.0, "Inverse temperature of the softmax", ge=0),
        Parameter("incentive", 1.0, "Multiplies the credits, which are 2 to 10", ge=0),
        Parameter("difficulty", 1.0, "Multiplies the effort, which is 1 to 3", ge=0),
        Parameter("duty", "free", "Imposed, or chosen", choices=("rest", "work", "free")),
    ],
    dimensions={"trial": "trials"},
    phases_along="trial",
    outputs=[
        Output("worked", "1 if it worked", "trial", dtype="int8"),
        FATIGUE,
        Output("work", "Trials worked", dtype="int64"),
    ],
    kernel=simulate,
    likelihood=Likelihood(
        kernel=follow,
        columns=[Column("effort", "What working takes"), Column("credits", "What it pays")],
        values=[FATIGUE],
    ),
)
