"""The arms' parameters. The world obeys them, and the agent is told of them."""

from typing import NamedTuple

from ennui_kernels.arrays import Floats, Integers
from ennui_kernels.compiler import helper

NO_ARM = -1


class Arms(NamedTuple):
    """The parameters `arm_mean`, `arm_prior_sd` and so on, each with an entry an arm.

    A kernel is given those of all its runs, as `all_arms`, by run, phase and arm.
    """

    mean: Floats
    prior_sd: Floats
    age: Integers
    drift: Floats
    noise: Floats
    persistence: Floats


@helper
def arms_at(all_arms: Arms, row: int, phase: int) -> Arms:
    """Pick out the arms of one run in one phase."""
    return Arms(
        all_arms.mean[row, phase],
        all_arms.prior_sd[row, phase],
        all_arms.age[row, phase],
        all_arms.drift[row, phase],
        all_arms.noise[row, phase],
        all_arms.persistence[row, phase],
    )
