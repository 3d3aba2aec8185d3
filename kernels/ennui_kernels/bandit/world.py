"""The world: the arms' hidden values, and what a pull pays. It knows nothing of the agent."""

from typing import NamedTuple

import numpy as np

from ennui_kernels.arrays import Flags, Floats, Run
from ennui_kernels.bandit.equations import decayed
from ennui_kernels.bandit.task import Arms
from ennui_kernels.compiler import helper
from ennui_kernels.streams import Stream, new_streams, normal, rewind_all, uniform

# A run's substreams. After the first two, each arm has one for its past and one for its drifts, so
# that agents who choose differently can meet the same values.
_CHOICES, _NOISE, _FIRST_ARM = range(3)


class World(NamedTuple):
    """The state of one run's world."""

    value: Floats  # by arm
    # One entry. On the lattice a drift is a step up or down, and a pull shows the value exactly.
    # Otherwise drifts and the noise on a pull are normal.
    on_lattice: Flags
    streams: Stream


class Payoffs(NamedTuple):
    """What the arms pay in an experiment, by trial and arm. What the data lack has no rows."""

    amount: Floats
    chance: Floats  # of paying 1, and else 0


def new_world(arm_count: int) -> World:
    """Allocate a world, which serves one run after another."""
    return World(
        value=np.zeros(arm_count),
        on_lattice=np.zeros(1, np.bool_),
        streams=new_streams(_FIRST_ARM + 2 * arm_count),
    )


@helper
def start_world(world: World, run: Run, on_lattice: bool) -> None:
    """Give the world its kind, and the start of the run's random streams."""
    world.on_lattice[0] = on_lattice
    rewind_all(world.streams, run)


@helper
def _drift(world: World, arms: Arms, arm: int, stream: Stream) -> None:
    """Let one arm's value decay toward its mean, and then drift."""
    if world.on_lattice[0]:
        goes_up = uniform(stream) < 0.5
        step = 1.0 if goes_up else -1.0
    else:
        step = normal(stream)
    kept = decayed(world.value[arm], arms.mean[arm], arms.persistence[arm])
    world.value[arm] = kept + arms.drift[arm] * step


@helper
def draw_values(world: World, arms: Arms) -> None:
    """Draw each arm's value from its prior, and let it drift as often as its age says."""
    for arm in range(len(world.value)):
        past = world.streams[_FIRST_ARM + 2 * arm]
        world.value[arm] = arms.mean[arm] + arms.prior_sd[arm] * normal(past)
        for _ in range(arms.age[arm]):
            _drift(world, arms, arm, past)


@helper
def drift_values(world: World, arms: Arms) -> None:
    """Let every arm's value drift once. One that cannot move takes no random number."""
    for arm in range(len(world.value)):
        if arms.drift[arm] != 0.0 or arms.persistence[arm] != 1.0:
            _drift(world, arms, arm, world.streams[_FIRST_ARM + 2 * arm + 1])


@helper
def set_payoffs(world: World, payoffs: Payoffs, trial: int) -> None:
    """Let each arm pay on this trial just what the data say, if they do."""
    for arm in range(len(world.value)):
        if len(payoffs.amount):
            world.value[arm] = payoffs.amount[trial, arm]
        elif len(payoffs.chance):
            pays = uniform(world.streams[_NOISE]) < payoffs.chance[trial, arm]
            world.value[arm] = 1.0 if pays else 0.0
        else:
            return
    world.on_lattice[0] = True  # where a pull adds no noise


@helper
def pull(world: World, arms: Arms, arm: int) -> float:
    """Draw the reward for pulling an arm."""
    if world.on_lattice[0]:
        return float(world.value[arm])
    return float(world.value[arm] + arms.noise[arm] * normal(world.streams[_NOISE]))


@helper
def draw_for_choice(world: World) -> float:
    """Draw the number in [0, 1) that settles a choice."""
    return uniform(world.streams[_CHOICES])
