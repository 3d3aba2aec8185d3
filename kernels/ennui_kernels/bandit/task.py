"""The arms' parameters. The world obeys them, and the agent is told of them."""

from typing import NamedTuple

from ennui_kernels.arrays import Floats, Integers
from ennui_kernels.compiler import helper

NO_ARM = -1


class Arms(NamedTuple):
    """The parameters `arm_mean`, `arm_prior_sd` and so on, each with an entry an arm.

    A kernel is given those of all its runs, as `tasks`, by run, phase and arm.
    """

    mean: Floats
    prior_sd: Floats
    age: Integers
    drift: Floats
    noise: Floats
    persistence: Floats


@helper
def arms_at(tasks: Arms, row: int, phase: int) -> Arms:
    """Pick out the arms of one run in one phase."""
    return Arms(
        tasks.mean[row, phase],
        tasks.prior_sd[row, phase],
        tasks.age[row, phase],
        tasks.drift[row, phase],
        tasks.noise[row, phase],
        tasks.persistence[row, phase],
    )
