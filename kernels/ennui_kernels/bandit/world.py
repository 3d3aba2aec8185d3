"""The arms' hidden values, and what a pull pays."""

from typing import NamedTuple

import numpy as np

from ennui_kernels.arrays import Floats, Run
from ennui_kernels.bandit.agent import LATTICE, Arms
from ennui_kernels.bandit.equations import decayed
from ennui_kernels.compiler import helper
from ennui_kernels.streams import Stream, new_streams, normal, uniform

# Each arm then has two substreams of its own: its past, and its drifts.
CHOICES, NOISE, FIRST_ARM = range(3)


class World(NamedTuple):
    value: Floats
    streams: Stream


def new_world(arms: int) -> World:
    return World(np.zeros(arms), new_streams(FIRST_ARM + 2 * arms))


@helper
def _drift(world: World, run: Run, arms: Arms, arm: int, stream: Stream) -> None:
    step = (1.0 if uniform(stream) < 0.5 else -1.0) if run.belief == LATTICE else normal(stream)
    kept = decayed(world.value[arm], arms.mean[arm], arms.persistence[arm])
    world.value[arm] = kept + arms.drift[arm] * step


@helper
def draw_values(world: World, run: Run, arms: Arms) -> None:
    for arm in range(len(world.value)):
        past = world.streams[FIRST_ARM + 2 * arm]
        world.value[arm] = arms.mean[arm] + arms.prior_sd[arm] * normal(past)
        for _ in range(arms.age[arm]):
            _drift(world, run, arms, arm, past)


@helper
def drift_values(world: World, run: Run, arms: Arms) -> None:
    for arm in range(len(world.value)):
        if arms.drift[arm] or arms.persistence[arm] != 1.0:
            _drift(world, run, arms, arm, world.streams[FIRST_ARM + 2 * arm + 1])


@helper
def pull(world: World, run: Run, arms: Arms, arm: int) -> float:
    if run.belief == LATTICE:
        return float(world.value[arm])
    return float(world.value[arm] + arms.noise[arm] * normal(world.streams[NOISE]))
