"""Mazes and tabular worlds as kernels see them, and what they do when the agent acts.

A pair (state, action) is numbered `actions * state + action`. A terminal state offers no action.
"""

from typing import NamedTuple

from ennui_kernels.arrays import Flags, Floats, Integers, Run
from ennui_kernels.compiler import helper, subroutine
from ennui_kernels.simd import natural
from ennui_kernels.streams import Stream, integer_below, normal, uniform

MAZE_ACTIONS = 4  # up, down, right, left

START_ORDERS = ("random", "cycle")
CYCLE = START_ORDERS.index("cycle")

# A run's random substreams: the agent's and the world's.
SUBSTREAMS = 8
CHOICES, TIES, STARTS, SHUFFLES, NOISE, SLIPS, OUTCOMES, FAILURES = range(SUBSTREAMS)


class World(NamedTuple):
    """A maze or a tabular world, or all those of a run's phases.

    In the latter case the fields up to `starts` have a row for each, and `world_at` picks one.
    """

    offered: Flags  # by state and action
    is_terminal: Flags
    next_state: Integers  # the state that each pair is likeliest to lead to
    rewards: Floats  # for entering each cell of a maze
    first_outcome: Integers  # of each pair, and one past the last pair's last
    starts: Integers  # padded with -1
    chance: Floats  # these three have an entry an outcome
    arrival: Integers
    payoff: Floats
    cell_of: Integers  # each state, as a result numbers it: in a maze its cell, and else its own
    ends: Integers  # the states that are terminal in any phase
    is_maze: bool


class Move(NamedTuple):
    """A pair that the agent took, and what came of it."""

    pair: int
    arrival: int
    reward: float
    ends_episode: bool


@helper
def world_at(worlds: World, index: int) -> World:
    """Pick one of a run's worlds."""
    start_count = 0
    while start_count < worlds.starts.shape[1] and worlds.starts[index, start_count] >= 0:
        start_count += 1
    return World(
        worlds.offered[index],
        worlds.is_terminal[index],
        worlds.next_state[index],
        worlds.rewards[index],
        worlds.first_outcome[index],
        worlds.starts[index][:start_count],
        worlds.chance,
        worlds.arrival,
        worlds.payoff,
        worlds.cell_of,
        worlds.ends,
        worlds.is_maze,
    )


@helper
def start_of(episode: int, world: World, run: Run, stream: Stream) -> int:
    """Choose the state in which an episode starts."""
    count = len(world.starts)
    turn = episode % count if run.start_order == CYCLE else integer_below(stream, count)
    return int(world.starts[turn])


@helper
def respond(
    world: World, paid_as: Integers, run: Run, streams: Stream, state: int, pair: int
) -> Move:
    """Draw what happens when the agent takes a pair.

    `paid_as` has, for each terminal cell, the cell whose reward it pays since the last shuffle.
    """
    made = pair
    if run.slip and uniform(streams[SLIPS]) < run.slip:
        offered = world.offered[state]
        made = len(offered) * state + _random_action(offered, streams[SLIPS])

    if world.is_maze:
        arrival = int(world.next_state[made])
        reward = 0.0
    else:
        outcome = _draw_outcome(world, made, streams[OUTCOMES])
        arrival = int(world.arrival[outcome])
        reward = run.reward_scale * world.payoff[outcome]

    ends_episode = world.is_terminal[natural(arrival)]
    if ends_episode:
        reward += run.reward_scale * world.rewards[paid_as[arrival]]
        reward = with_noise(reward, run, streams[NOISE])
    return Move(pair, arrival, reward + run.step_reward, ends_episode)


@helper
def with_noise(reward: float, run: Run, stream: Stream) -> float:
    """Add the run's noise to a terminal reward. With no noise, nothing is drawn."""
    if run.reward_noise:
        return float(reward + run.reward_noise * normal(stream))
    return reward


@helper
def count_offered(offered: Flags) -> int:
    """Count the actions that a state offers."""
    count = 0
    for action in range(len(offered)):
        if offered[action]:
            count += 1
    return count


@subroutine
def _random_action(offered: Flags, stream: Stream) -> int:
    """Draw one of the offered actions, evenly."""
    to_pass = integer_below(stream, count_offered(offered))
    for action in range(len(offered)):
        if offered[action]:
            if to_pass == 0:
                return action
            to_pass -= 1
    return 0


@helper
def _draw_outcome(world: World, pair: int, stream: Stream) -> int:
    """Draw one of a pair's outcomes. A pair that has only one takes no random number."""
    outcome = int(world.first_outcome[pair])
    last = world.first_outcome[pair + 1] - 1
    if outcome < last:
        left = uniform(stream) - world.chance[outcome]
        while left >= 0.0 and outcome < last:
            outcome += 1
            left -= world.chance[outcome]
    return outcome


@subroutine
def shuffle_ends(paid_as: Integers, ends: Integers, is_terminal: Flags, stream: Stream) -> None:
    """Permute, evenly, which terminal cell's reward each one pays (Fisher & Yates).

    Those of `ends` that are terminal only in another phase are passed over.
    """
    seen = 0
    for end in ends:
        if is_terminal[end]:
            seen += 1
            other = _nth_terminal(ends, is_terminal, integer_below(stream, seen))
            paid_as[end], paid_as[other] = paid_as[other], paid_as[end]


@helper
def _nth_terminal(ends: Integers, is_terminal: Flags, to_pass: int) -> int:
    """Find the state of `ends` that comes after so many terminal ones, and is terminal itself."""
    for end in ends:
        if is_terminal[end]:
            if to_pass == 0:
                return int(end)
            to_pass -= 1
    return 0
