"""Calls the kernel for a batch of simulated runs, and sums their trials up into outcomes."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from ennui_kernels.bandit import drivers, fast_gain
from ennui_kernels.bandit.agent import Agent, new_agent
from ennui_kernels.bandit.rules import LATTICE, is_variant
from ennui_kernels.bandit.task import Arms
from ennui_kernels.bandit.world import new_world

from ennui.arrays import Array
from ennui.declare.output import BY_PHASE
from ennui.declare.variants import flag_nonfinite_runs

_RESTING_ON_VOI = frozenset({"voi", "q_voi", "boredom", "mean_boredom", "mean_boredom" + BY_PHASE})


def all_arms_of(arrays: Mapping[str, Any]) -> Arms:
    """Gather the `arm_` parameters from among a kernel's arguments."""
    return Arms(*(arrays[f"arm_{name}"] for name in Arms._fields))


def agent_outputs_of(arrays: Mapping[str, Array]) -> drivers.AgentOutputs:
    """Gather the outputs that describe the agent from among a kernel's arguments."""
    return drivers.AgentOutputs(*(arrays[name] for name in drivers.AgentOutputs._fields))


def agent_for(runs: Array, all_arms: Arms, trial_count: int) -> Agent:
    """Allocate an agent who can take each of these runs through so many trials."""
    most_drifts = 0
    if (runs["belief"] == LATTICE).any():
        most_drifts = trial_count + int(all_arms.age.max())
    agent = new_agent(all_arms.mean.shape[-1], most_drifts)
    return fast_gain.FastAgent(*agent) if fast_gain.covers(runs) else agent


def _outcomes(phases: Array, arrays: Mapping[str, Array], first: int, end: int) -> dict[str, Any]:
    """Sum up each run's rewards and boredom, in the trials from `first` to before `end`."""
    boredom = arrays["boredom"][:, max(first, 1) : end]  # which looks back one trial
    with np.errstate(all="ignore"):  # after a pause, the runs that are not done hold anything
        return {
            "total_reward": arrays["reward"][:, first:end].sum(axis=1),
            "mean_boredom": _mean_boredom(phases, boredom) if boredom.size else np.nan,
        }


def _mean_boredom(phases: Array, boredom: Array) -> Any:
    """Average over trials, but for those in which a variant rules an arm out by a value of -inf."""
    if not is_variant(phases):
        return boredom.mean(axis=1)
    is_finite = np.isfinite(boredom)
    return boredom.sum(axis=1, where=is_finite) / is_finite.sum(axis=1)


def simulate(
    phases: Array, stop: Array, pause: Array, stored: Collection[str], **arrays: Array
) -> None:
    """Simulate a batch of runs. `arrays` holds the `arm_` parameters and the outputs to fill."""
    _, trial_count, arm_count = arrays["voi"].shape
    all_arms = all_arms_of(arrays)
    agent = agent_for(phases, all_arms, trial_count)
    world = new_world(arm_count)
    agent_out = agent_outputs_of(arrays)
    switches = np.zeros(phases.shape, np.int64)
    world_out = drivers.WorldOutputs(
        arrays["chosen"], arrays["reward"], arrays["arm_value"], switches
    )
    # A variant always computes VOI, so that its flags do not depend on what is stored.
    records_voi = is_variant(phases) or not _RESTING_ON_VOI.isdisjoint(stored)
    drivers.simulate(phases, all_arms, agent, world, agent_out, world_out, records_voi, stop, pause)
    if is_variant(phases):
        flag_nonfinite_runs(arrays["status"], 0, arrays["q_voi"])

    arrays["switches"][:] = switches.sum(axis=1)
    for name, values in _outcomes(phases, arrays, 0, trial_count).items():
        arrays[name][:] = values

    records_phases = len(arrays["switches" + BY_PHASE]) > 0
    if records_phases:
        arrays["switches" + BY_PHASE][:] = switches
        first = 0
        for phase, length in enumerate(phases["trials"][0]):
            for name, values in _outcomes(phases, arrays, first, first + length).items():
                arrays[name + BY_PHASE][:, phase] = values
            first += length
