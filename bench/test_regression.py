"""The benchmarks of `make regression`. pytest-benchmark compares their times with a saved run."""

import ennui
import pytest
from ennui_kernels.simd import LANES
from timing import (
    c_control,
    c_likelihood,
    c_replay,
    evb_c,
    gradients,
    likelihoods,
    maze_as_a_world,
    posteriors,
    runs,
    side_by_side,
    simulations,
)

KERNELS = {
    "replay": (lambda: runs("replay", 1000), c_replay),
    "replay in a world": (lambda: runs("replay", 1000, world=maze_as_a_world()), c_replay),
    "replay's plain table": (lambda: runs("replay", 100, tuned=False), c_replay),
    "a variant": (lambda: runs(ennui.variant("replay", {"evb_c": evb_c}), 400), c_replay),
    "control's gradient": (lambda: gradients(50), c_control),
    "control": (lambda: runs("control", 2 * LANES), c_control),
    "bandit": (lambda: runs("bandit", 10_000), c_replay),
    "sequences": (lambda: runs("sequences", 200, episodes=20), c_replay),
    "likelihood": (lambda: likelihoods("voi", 2000), c_likelihood),
    "posterior": (lambda: posteriors(20), c_likelihood),
    "simulate": (lambda: simulations(50), c_replay),
}


@pytest.mark.parametrize("name", KERNELS)
def test_kernel(name, benchmark, yardstick, note):
    work, rival = KERNELS[name]
    found = side_by_side(benchmark, work(), rival(yardstick), rounds=21)
    note(f"{name}, over C", 1 / found.speed, "×", detail=str(found))
