"""Random mazes and settings, for tests that compare a model with its twin."""

import numpy as np
from hypothesis import strategies as st
from twins.world import World


@st.composite
def mazes(draw, rewards):
    """Small mazes with walls, up to two starts and up to three terminal cells."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    lines = [f"{letter} = {draw(rewards)}" for letter in "ABC"[: draw(st.integers(1, 3))]]
    while True:
        height = rng.integers(2, 6)
        width = rng.integers(3, 7)
        marks = rng.choice([".", "#"], height * width, p=[0.8, 0.2])
        special = ["S"] * rng.integers(1, 3) + [line[0] for line in lines]
        marks[rng.permutation(marks.size)[: len(special)]] = special
        text = "\n".join([*map("".join, marks.reshape(height, width)), *lines])
        world = World(text)
        ends = [world.reachable(start) & set(world.rewards) for start in world.starts]
        if all(ends) and set().union(*ends) == set(world.rewards):
            return text


def some_of(switches, chance, seed):
    """Each switch, with this chance, at one of its values."""
    rng = np.random.default_rng(seed)
    return {
        name: values[rng.integers(len(values))]
        for name, values in switches.items()
        if rng.random() < chance
    }
