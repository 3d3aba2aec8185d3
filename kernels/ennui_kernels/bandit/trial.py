"""One trial. Simulating, following and imitating all take the same `step`.

Where the agent follows a person there is no world, and `world` is None. Numba settles that as it
compiles, so the test for it costs nothing.
"""

from ennui_kernels.arrays import Run
from ennui_kernels.bandit.agent import (
    Agent,
    check_policy,
    choose,
    need_of,
    set_all_voi,
    set_policy,
    update_beliefs,
)
from ennui_kernels.bandit.rules import BY_MEAN, BY_SD, BY_UCB, choice_value
from ennui_kernels.bandit.task import NO_ARM, Arms
from ennui_kernels.bandit.world import World, draw_for_choice, drift_values, pull
from ennui_kernels.compiler import helper
from ennui_kernels.rules import is_replaced

FREE = -2
"""In place of an arm: the agent is to choose."""


@helper
def covers_skipping_voi(run: Run) -> bool:
    """Tell whether VOI may be left out when nobody records it, since the choice ignores it."""
    if not run.tuned or is_replaced(choice_value, run):
        return False
    return run.choice in (BY_MEAN, BY_UCB, BY_SD)


@helper
def step(
    agent: Agent,
    world: World | None,
    run: Run,
    arms: Arms,
    choice: int,
    reward: float,
    trials_left: int,
    records_voi: bool,
) -> tuple[int, float]:
    """Take one trial: value the arms, pull one, and learn. Return the arm and its reward.

    `choice` is an arm, NO_ARM for a missed trial, or FREE, which needs a world. The given `reward`
    stands unless a world pays one. Afterwards the agent still holds this trial's VOI and policy,
    but its beliefs are the next trial's.
    """
    if records_voi or not covers_skipping_voi(run):
        set_all_voi(agent, run, arms, need_of(run, trials_left))
    set_policy(agent, run)

    if world is not None:
        check_policy(agent, run)
        if choice == FREE:
            choice = choose(agent, draw_for_choice(world))
        if choice != NO_ARM:
            reward = pull(world, arms, choice)
        drift_values(world, arms)

    update_beliefs(agent, run, arms, choice, reward)
    return choice, reward
