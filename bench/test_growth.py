"""How a kernel's time grows with the size of its work."""

import ennui
import numpy as np
import pytest
from ennui_kernels.simd import LANES
from timing import decisions, open_maze, runs, side_by_side


def grown(benchmark, small, large):
    assert not any(work.call()["status"].any() for work in (small, large))
    found = side_by_side(benchmark, large, small.seconds, rounds=7)
    return 1 / found.speed, str(found)


@pytest.mark.parametrize(("height", "width", "seeds"), [(20, 27, 20), (50, 50, 2)])
def test_cells(height, width, seeds, benchmark, note):
    small, large = decisions(500), decisions(seeds, maze=open_maze(height, width))
    ratio, detail = grown(benchmark, small, large)
    times = height * width / 54
    note(f"replay decision: {times:.3g} × the cells", ratio, "×", f"≤ {times:.3g}", detail)


def ring(states):
    """Each action leads a few states on, to one of two, and one state in 25 is an end."""
    rng = np.random.default_rng(0)

    def outcomes(state):
        arrivals = ((state + rng.integers(-3, 5, 2)) % states).tolist()
        return [(0.5, to, float(to % 50 == 25), to % 25 == 0) for to in arrivals]

    return ennui.world(
        {s: {a: outcomes(s) for a in range(4)} for s in range(states)}, range(1, states, 25)
    )


def test_states(benchmark, note):
    small, large = (decisions(20, world=ring(n), episodes=n) for n in (100, 1000))
    ratio, detail = grown(benchmark, small, large)
    note("replay decision: a world of 1,000 states against 100", ratio, "×", "≤ 10", detail)


@pytest.mark.parametrize(
    ("model", "seeds", "name", "length"),
    [
        ("replay", 1000, "episodes", 20),
        ("bandit", 5000, "trials", 100),
        ("control", 2 * LANES, "steps", 200),
    ],
)
def test_ten_phases(model, seeds, name, length, benchmark, note):
    ratio, detail = grown(
        benchmark, runs(model, seeds), runs(model, seeds, phases=[{name: length // 10}] * 10)
    )
    note(f"{model} run: ten phases against one", ratio, "×", "< 1.2", detail)


def test_a_decision_late_in_a_long_run(benchmark, note):
    """Entries of M that are never renewed decay towards subnormal numbers, which can be slow."""
    ratio, detail = grown(benchmark, decisions(500), decisions(2, episodes=20_000))
    note("replay decision: 1,000 × the episodes", ratio, "×", detail=detail)


@pytest.mark.parametrize(
    ("model", "seeds", "name", "size", "fixed", "remark", "target"),
    [
        ("replay", 200, "episodes", 20, {}, "", ""),
        ("sequences", 10, "episodes", 50, {}, "", ""),
        ("bandit", 100, "trials", 1000, {}, "", "≤ 15"),
        ("bandit", 50, "trials", 1000, {"forced_arm": 1}, ", one arm unseen", "≤ 40"),
        ("control", 2 * LANES, "steps", 200, {"iterations": 30}, "", "≤ 13"),
    ],
)
def test_length(model, seeds, name, size, fixed, remark, target, benchmark, note):
    small, large = (runs(model, seeds, **fixed, **{name: n}) for n in (size, 10 * size))
    ratio, detail = grown(benchmark, small, large)
    note(f"{model} run: 10 × the {name}{remark}", ratio, "×", target, detail)


def own_tasks():
    """Four tasks like the drawn ones, but each with a covariance of its own."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4, 40, 8))
    y = x @ rng.normal(0, 1.3, (4, 8, 5))
    return ennui.tasks(*(a.swapaxes(1, 2) @ b / 40 for a, b in ((x, x), (x, y), (y, y))))


@pytest.mark.parametrize(
    ("remark", "params"),
    [
        ("a subspace for each task", {"input_rank": 4, "input_similarity": 0.5}),
        ("own tasks", {"tasks": own_tasks()}),
        ("A-B-A", {"phases": [{"steps": 70}, {"steps": 60, "task": 0}, {"steps": 70}]}),
    ],
)
def test_control_on_other_tasks(remark, params, benchmark, note):
    default, other = (runs("control", 2 * LANES, **each) for each in ({}, params))
    ratio, detail = grown(benchmark, default, other)
    note(f"control run: {remark}, against the default", ratio, "×", "≤ 1.6", detail)
