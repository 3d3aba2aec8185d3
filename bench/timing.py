"""Ennui's kernels as things to time, and timing them beside a rival."""

import time
from collections.abc import Callable
from typing import NamedTuple

import ennui
import numpy as np
from choices import table_of
from ennui.running.batch import make_steps
from ennui.running.call import kernel_inputs
from ennui.store.part import gathered
from ennui_kernels.control import curriculum, drivers, fast_search
from ennui_kernels.control.optimisers import GRADIENT_ONLY, new_search
from ennui_kernels.simd import LANES, vectors
from helpers import study_of
from twins.world import HARD, World

GO_ON = np.zeros(1, np.uint8)
# The task of yardsticks/likelihood.c, whose need of 1 is that of gamma = 0.5.
RESTLESS = {
    "belief": "gaussian",
    "arm_mean": [0, 0, 0, 0],
    "arm_prior_sd": 1000**0.5,
    "arm_age": 1,
    "arm_drift": 4,
    "arm_noise": 4,
}
CHOICES = {"choice": np.arange(200) ** 2 // 7 % 4, "reward": 37 * np.arange(200) % 61}


class Work(NamedTuple):
    call: Callable
    units: float  # the runs, gradients or decisions in one call

    def seconds(self):
        """CPU time of one unit."""
        began = time.process_time()
        self.call()
        return (time.process_time() - began) / self.units


class Comparison(NamedTuple):
    ours: float  # seconds
    theirs: float
    speed: float  # theirs over ours

    def __str__(self):
        scales = [(1e3, "ms"), (1e6, "µs"), (1e9, "ns")]
        scale, unit = next((each for each in scales if each[0] * self.ours > 0.05), scales[-1])
        return f"{scale * self.ours:.4g} {unit} against {scale * self.theirs:.4g} {unit}"


def side_by_side(benchmark, work, rival, rounds=15):
    """Time the work and its rival in turns, so that a busy spell slows both.

    pytest-benchmark records the times of the work. The rival's time and the median of the rounds'
    ratios go into its `extra_info`, and so into a saved run.
    """
    theirs = []
    work.call(), rival()
    benchmark.pedantic(work.call, setup=lambda: theirs.append(rival()), rounds=rounds)
    ours = np.array(benchmark.stats.stats.data) / work.units
    found = Comparison(np.median(ours), np.median(theirs), np.median(theirs / ours))
    benchmark.extra_info.update(
        seconds_per_unit=found.ours,
        rival_seconds_per_unit=found.theirs,
        time_over_rival=1 / found.speed,
    )
    return found


def _study(model, seeds, params):
    fields = {key: params.pop(key) for key in ("phases", "keep", "record") if key in params}
    return study_of(model, seeds=seeds, params=params, **fields)


def runs(model, seeds, **params):
    """A batch as a worker computes it, with all its outputs. The call gives those."""
    study = _study(model, seeds, params)
    steps = make_steps(study, np.arange(seeds))

    def compute():
        done = [step(GO_ON, np.zeros(2, np.int64), {}) for step in steps]
        return gathered(done, study.stored_outputs).arrays

    return Work(compute, seeds)


def open_maze(height, width):
    rows = ["." * width] * height
    return "\n".join([f"{rows[0][1:]}G", *rows[2:], f"S{rows[0][1:]}"])


def maze_as_a_world():
    """The default maze, given as a table of outcomes."""
    maze = World(HARD)
    table = {}
    for cell in maze.reachable(maze.starts[0]) - set(maze.rewards):
        arrivals = maze.next[cell].tolist()
        outcomes = [(1, to, maze.rewards.get(to, 0), to in maze.rewards) for to in arrivals]
        table[int(cell)] = [[outcome] for outcome in outcomes]
    return ennui.world(table, maze.starts)


@ennui.kernel
def evb_c(run, gain, need, value):
    discount = run.gamma**run.tau
    return discount * gain * need - (1 - discount) * value


def decisions(seeds, **params):
    work = runs("replay", seeds, **params)
    found = work.call()
    assert not found["status"].any()
    return work._replace(units=found["total_steps"].sum() + found["total_replays"].sum())


def simulations(count):
    return Work(lambda: [ennui.simulate("bandit") for _ in range(count)], count)


def likelihoods(choice, count):
    """Of the yardstick's trials, at its values of beta."""
    function = ennui.likelihood("bandit", CHOICES, ["beta"], choice=choice, gamma=0.5, **RESTLESS)
    betas = 0.02 + 0.04 * np.arange(count)[:, None] / count
    return Work(lambda: function(betas), count)


def posteriors(people):
    """Flat fits of three parameters, each with its maximum, its posterior and its evidence."""
    params = {"belief": "delta", "choice": "mean", "arm_mean": [0] * 4, "arm_drift": 1}
    data = table_of(ennui.simulate("bandit", people, trials=200, beta=1, **params))
    free = {
        "beta": {"from": 0.05, "to": 20, "scale": "log"},
        "learning_rate": {"from": 0, "to": 1},
        "stickiness": {"from": -3, "to": 3},
    }
    fit = {"model": "bandit", "data": data, "params": params, "free": free}
    return Work(lambda: ennui.fit(fit, workers=1), people)


def _control_problem():
    tasks = curriculum.build_curriculum(
        kernel_inputs(_study("control", LANES, {}), np.arange(LANES))["phases"]
    )
    start, _ = curriculum.pretrain(tasks, GO_ON)
    gains = vectors(200, len(start))
    gains[:] = np.random.default_rng(0).uniform(-0.25, 0.25, gains.shape)
    return tasks.problem, start, gains


def gradients(count):
    """V and its gradient at the defaults and in double precision, as the yardstick does."""
    task, start, gains = _control_problem()
    search = new_search(GRADIENT_ONLY, gains, count, vectors(1), vectors(1))
    return Work(
        lambda: fast_search.optimise(task, start, search, range(count), GO_ON), count * LANES
    )


def trajectories(count):
    given = _control_problem()
    return Work(lambda: [drivers.integrate(*given, GO_ON) for _ in range(count)], count * LANES)


def c_replay(yardstick):
    return lambda: 1e-6 * yardstick("replay", "incremental", 1000)["us_per_run"]


def c_decision(yardstick):
    def seconds():
        found = yardstick("replay", "incremental", 1000)
        return 1e-6 * found["us_per_run"] / (found["steps"] + found["replays"])

    return seconds


def c_control(yardstick):
    return lambda: 1e-6 * yardstick("control", 50)["us_per_gradient"]


def c_likelihood(yardstick, choice="voi"):
    repeats = {"voi": 400, "mean": 10_000}[choice]
    return lambda: 1e-6 * yardstick("likelihood", choice, repeats)["us_per_evaluation"]


def fastest(calls, units):
    ways = [Work(call, units) for call in calls]
    for way in ways:
        way.call()
    return min(ways, key=Work.seconds)
