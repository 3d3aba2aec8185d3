"""Fatigue as a resource that work drains and rest partly restores (after Müller et al., 2021)."""

from typing import Any

import numpy as np

from ennui import Column, Likelihood, Model, Output, Parameter, kernel, stream, uniform

REST, WORK, FREE = range(3)


@kernel
def log_chance(run: Any, tired: Any, effort: float, credits: float, choice: int) -> Any:
    lead = run.beta * (credits - (run.f0 + tired.sum()) * run.k * effort**2 - 1.0)  # rest pays 1
    return -np.logaddexp(0.0, -lead if choice == WORK else lead)


@kernel
def tire(run: Any, tired: Any, effort: float, choice: int) -> None:
    tired[0] = tired[0] + run.a * effort if choice == WORK else max(0.0, tired[0] - run.d)
    tired[1] += run.u * effort if choice == WORK else 0.0  # no rest repairs this part


@kernel
def live(phases: Any, worked: Any, fatigue: Any, work: Any, work_by_phase: Any) -> None:
    for row, first in enumerate(phases[:, 0]):
        offers, draws = stream(first, 0), stream(first, 1)
        tired, trial = np.zeros(2), 0  # the recoverable part, and the unrecoverable
        for phase, run in enumerate(phases[row]):
            for _ in range(run.trials):
                effort = run.difficulty * (1 + 2 * uniform(offers))
                credits = run.incentive * (2 + 8 * uniform(offers))
                keen = uniform(draws) < np.exp(log_chance(run, tired, effort, credits, WORK))
                worked[row, trial] = keen if run.duty == FREE else run.duty
                fatigue[row, trial] = tired.sum()
                tire(run, tired, effort, worked[row, trial])
                work_by_phase[row, phase] += worked[row, trial]
                trial += 1
        work[row] = worked[row].sum()


@kernel
def follow(runs: Any, data: Any, simulating: bool, log_likelihood: Any, fatigue: Any) -> None:
    for row, run in enumerate(runs):
        draws, tired = stream(run, 1), np.zeros(2)
        for index, trial in enumerate(data):
            tired *= not trial.begins
            offer = run, tired, trial.effort, trial.credits
            if simulating and trial.scored:
                trial.choice = uniform(draws) < np.exp(log_chance(*offer, WORK))
            log_likelihood[row, index] = log_chance(*offer, trial.choice)
            fatigue[row, index] = tired.sum()
            if trial.choice >= 0:  # a missed trial changes nothing
                tire(run, tired, trial.effort, trial.choice)


WORKED = Output("worked", "1 if it worked", "trial", dtype="int8")
OFFER = Column("effort", "What working takes"), Column("credits", "What it pays")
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
    outputs=[WORKED, FATIGUE, Output("work", "Trials worked", dtype="int64")],
    kernel=live,
    likelihood=Likelihood(kernel=follow, columns=OFFER, values=[FATIGUE]),
)
