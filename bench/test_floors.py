"""Settings away from the defaults. Each is timed over its floor: the default's cost for as much."""

import statistics

import commands
import ennui
import numpy as np
import pandas as pd
import pytest
from choices import paths_of
from ennui_kernels.simd import LANES
from timing import RESTLESS, Work, decisions, gradients, open_maze, runs, side_by_side


@pytest.fixture
def over(benchmark, note):
    def compare(what, work, floor, goal):
        floor.call()
        found = side_by_side(benchmark, work, floor.seconds, rounds=9)
        note(what, 1 / found.speed, "×", goal, str(found))

    return compare


def in_units(work, each):
    """The same work, where each of its units counts for so many."""
    return work._replace(units=work.units * each)


@pytest.mark.parametrize(
    ("remark", "params"),
    [
        ("events", {"record": ["events"]}),
        ("random bouts", {"rest": "fixed", "priority": "random", "bout": 200}),
    ],
)
def test_replay(remark, params, over):
    over(f"replay decision with {remark}", decisions(300, **params), decisions(500), "≤ 2")


def test_a_trace_along_paths(over):
    walks = paths_of(ennui.simulate("replay", 20, rest="never", record="events"))

    def likelihood(trace):
        data = walks.rename(columns={"state": "cell"})
        function = ennui.likelihood("replay", data, ["alpha"], rest="never", trace=trace)
        return Work(lambda: function(np.linspace(0.1, 0.5, 10)[:, None]), 1)

    over("likelihood of paths with a trace", likelihood(0.7), likelihood(0), "")


def test_a_batch_of_the_uniform_policys_need(over):
    params = {"maze": open_maze(30, 30), "rest": "never", "episodes": 2}
    uniform, learned = (decisions(4, successor=kind, **params) for kind in ("uniform", "td"))
    batches = Work(lambda: [uniform.call() for _ in range(10)], 10 * uniform.units)
    over("replay decision with uniform need, 900 cells, 10 batches of 4", batches, learned, "≤ 2")


def test_sequences_in_a_large_maze(over):
    def steps(seeds, **params):
        work = runs("sequences", seeds, **params)
        return work._replace(units=work.call()["total_steps"].sum())

    over("sequences step in 400 cells", steps(10, maze=open_maze(20, 20)), steps(100), "≤ 15")


def mazes(count):
    """Mazes of the default size, with walls at random in every other row."""
    rng = np.random.default_rng(0)
    marks = np.where(rng.random((count, 6, 9)) < 0.3, "#", ".")
    marks[:, ::2] = "."
    marks[:, :, 0] = "."
    marks[:, 4, 0] = "S"
    marks[:, 0, 8] = "G"
    return list(dict.fromkeys("\n".join(map("".join, maze)) for maze in marks))


def test_mazes_as_conditions(over):
    texts = mazes(5000)[:4000]
    many = Work(lambda: ennui.simulate("replay", grid={"maze": texts}, workers=1), len(texts))
    one = Work(lambda: ennui.simulate("replay", 4000, workers=1), 4000)
    over("replay run among 4,000 mazes", many, one, "≤ 3")


@pytest.mark.parametrize(
    ("remark", "seeds", "params", "size", "goal"),
    [
        ("1 seed", 1, {}, 1, "≤ 4"),
        ("3 seeds", 3, {}, 1, "≤ 4"),
        ("11 hidden units", 2 * LANES, {"hidden": 11}, 11 / 10, "≤ 1.4"),
        ("4 units a layer", 2 * LANES, {"inputs": 4, "hidden": 4, "outputs": 4}, 64 / 400, "≤ 2"),
    ],
)
def test_control(remark, seeds, params, size, goal, over):
    """A network's `size` is the product of its layers' units, over the default's."""
    work = in_units(runs("control", seeds, **params), size)
    over(f"control run with {remark}", work, runs("control", 2 * LANES), goal)


def test_evaluate_control(over):
    rng = np.random.default_rng(0)
    tasks = zip(*[(np.eye(8), t.T, t @ t.T) for t in rng.uniform(-2, 2, (2, 5, 8))], strict=True)
    shapes = (10, 8), (5, 10), (200, 10, 8), (200, 5, 10)
    w1, w2, g1, g2 = (rng.uniform(-0.25, 0.25, shape) for shape in shapes)
    given = w1, w2, *tasks, [0.75, 0.25], g1, g2
    work = Work(lambda: [ennui.evaluate_control(*given) for _ in range(20)], 20)
    over("evaluate_control, over one gradient", work, gradients(50), "≤ 5")


@pytest.mark.parametrize(
    ("remark", "params"), [("", {}), (", one arm unseen", {"forced_arm": 1})], ids=["", "unseen"]
)
@pytest.mark.parametrize("trials", [33, 333])
def test_three_sizes_of_drift(remark, params, trials, over):
    def drifting(*sizes):
        phases = [{"trials": trials, "arm_drift": [size, 0]} for size in sizes]
        return runs("bandit", 30_000 // trials, phases=phases, **params)

    what = f"bandit run of {3 * trials} trials with three sizes of drift{remark}"
    over(what, drifting(1, 0.7, 0.3), drifting(1, 1, 1), "≤ 3")


@pytest.mark.parametrize("belief", ["lattice", "gaussian"])
def test_many_arms(belief, over):
    def arms(count):
        params = {"arm_mean": [0] * count, "arm_drift": 1, "belief": belief}
        return in_units(runs("bandit", 10_000 // count, **params), count)

    over(f"bandit arm among 50 against 4, {belief}", arms(50), arms(4), "≤ 1.3")


ALL_OUTPUTS = """
import ennui, time, timeit
call = lambda: ennui.simulate("bandit", 20_000, workers=1)
print(min(timeit.repeat(call, timer=time.process_time, number=1, repeat=5)))
"""


def test_all_outputs_against_the_first_release(first_release, note):
    def seconds(**settings):
        return float(commands.python("-c", ALL_OUTPUTS, **settings).output)

    ratio = statistics.median(seconds() / seconds(**first_release) for _ in range(5))
    note("bandit run with all outputs: time against 0.1.0", ratio, "×", "≤ 1")


@pytest.mark.parametrize("source", ["a DataFrame", "a CSV"])
def test_following_many_rows(source, over, tmp_path):
    rng, row = np.random.default_rng(0), np.arange(200_000)
    choices = {"choice": rng.integers(4, size=len(row)), "reward": rng.normal(0, 20, len(row))}
    data = pd.DataFrame({"participant": row // 200, "trial": row % 200, **choices})
    if source == "a CSV":
        data.to_csv(tmp_path / "choices.csv", index=False)
        data = tmp_path / "choices.csv"
    work = Work(lambda: ennui.follow("bandit", data, **RESTLESS), 1000)
    floor = runs("bandit", 1000, trials=200, **RESTLESS)
    over(f"follow of 200,000 rows in {source}, over simulating them", work, floor, "≤ 5")
