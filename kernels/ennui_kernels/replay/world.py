"""Mazes and tabular worlds, as kernels see them.

A pair (state, action) is numbered `actions * state + action`. A terminal state offers no action.
"""

from typing import NamedTuple

from ennui_kernels.arrays import Flags, Floats, Integers, Run
from ennui_kernels.compiler import helper, subroutine
from ennui_kernels.streams import Stream, integer_below, normal, uniform

START_ORDERS = ("random", "cycle")
CYCLE = START_ORDERS.index("cycle")


class World(NamedTuple):
    """For the several worlds of a run's phases, the fields up to `starts` have a row each."""

    offered: Flags  # by state and action
    is_terminal: Flags
    moves: Integers  # the state that each pair is likeliest to lead to
    rewards: Floats  # for entering each cell of a maze
    first_outcome: Integers  # of each pair, and one past the last pair's last
    starts: Integers  # padded with -1
    chance: Floats  # of each outcome
    arrival: Integers
    payoff: Floats
    number: Integers  # each state's, as the user counts them: in a maze, its cell
    ends: Integers  # the states that are terminal in any phase
    is_maze: bool


@helper
def world_at(worlds: World, index: int) -> World:
    count = 0
    while count < worlds.starts.shape[1] and worlds.starts[index, count] >= 0:
        count += 1
    return World(
        worlds.offered[index],
        worlds.is_terminal[index],
        worlds.moves[index],
        worlds.rewards[index],
        worlds.first_outcome[index],
        worlds.starts[index][:count],
        worlds.chance,
        worlds.arrival,
        worlds.payoff,
        worlds.number,
        worlds.ends,
        worlds.is_maze,
    )


@helper
def start_of(episode: int, world: World, run: Run, stream: Stream) -> int:
    count = len(world.starts)
    turn = episode % count if run.start_order == CYCLE else integer_below(stream, count)
    return int(world.starts[turn])


@helper
def with_noise(reward: float, run: Run, stream: Stream) -> float:
    return float(reward + run.reward_noise * normal(stream)) if run.reward_noise else reward


@subroutine
def random_action(offered: Flags, stream: Stream) -> int:
    count = 0
    for action in range(len(offered)):
        count += offered[action]
    turn = integer_below(stream, count)
    for action in range(len(offered)):
        turn -= offered[action]
        if turn < 0:
            return action
    return 0


@helper
def draw_outcome(world: World, pair: int, stream: Stream) -> int:
    outcome, last = int(world.first_outcome[pair]), world.first_outcome[pair + 1] - 1
    if outcome < last:
        left = uniform(stream) - world.chance[outcome]
        while left >= 0.0 and outcome < last:
            outcome += 1
            left -= world.chance[outcome]
    return outcome


@subroutine
def shuffle_ends(paid_as: Integers, ends: Integers, is_terminal: Flags, stream: Stream) -> None:
    """Permute, evenly, which terminal cell's reward each one pays (Fisher & Yates)."""
    seen = 0
    for end in ends:
        if is_terminal[end]:
            seen += 1
            turn = integer_below(stream, seen)
            for other in ends:
                turn -= is_terminal[other]
                if turn < 0:
                    paid_as[end], paid_as[other] = paid_as[other], paid_as[end]
                    break
