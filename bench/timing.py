"""Ennui's kernels as things to time, and timing them beside a rival."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from ennui.dispatch.batch import compute, make_batch
from ennui_kernels.control import experiment, problem
from ennui_kernels.control.adjoint import GRADIENT_ONLY
from ennui_kernels.control.products import Shape
from ennui_kernels.simd import LANES, vectors
from helpers import job_of

GO_ON = np.zeros(1, np.uint8)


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
        scale, unit = (1e3, "ms") if self.ours > 1e-5 else (1e9, "ns")
        return f"{scale * self.ours:.4g} {unit} against {scale * self.theirs:.4g} {unit}"


def side_by_side(benchmark, work, rival, rounds=15):
    """They take turns, and the ratio is the median of the rounds', so a busy spell hits both."""
    theirs = []
    work.call(), rival()
    benchmark.pedantic(work.call, setup=lambda: theirs.append(rival()), rounds=rounds)
    ours = np.array(benchmark.stats.stats.data) / work.units
    return Comparison(np.median(ours), np.median(theirs), np.median(theirs / ours))


def _batch(model, seeds, params):
    job = job_of(model, seeds=seeds, params=params)
    return job.model, make_batch(job, np.arange(seeds))


def runs(model, seeds, **params):
    """A batch as a worker computes it, with all its outputs. The call gives those."""
    batch = _batch(model, seeds, params)
    return Work(lambda: compute(*batch, GO_ON).arrays, seeds)


def decisions(seeds, **params):
    work = runs("replay", seeds, **params)
    found = work.call()
    assert not found["status"].any()
    return work._replace(units=found["total_steps"].sum() + found["total_replays"].sum())


def _control_problem():
    records = _batch("control", LANES, {})[1].calls[0].arguments["runs"]
    world = experiment.build_world(records, Shape(8, 10, 5))
    start, _ = experiment.pretrain(world, GO_ON)
    gains = vectors(200, len(start))
    gains[:] = np.random.default_rng(0).uniform(-0.25, 0.25, gains.shape)
    return world.problem, start, gains


def gradients(count):
    """V and its gradient at the defaults, again and again, as the yardstick does."""
    task, start, gains = _control_problem()
    search = problem.new_search(GRADIENT_ONLY, gains, count, 0.0, 0.0)
    return Work(lambda: problem.improve(task, start, search, GO_ON), count * LANES)


def trajectories(count):
    given = _control_problem()
    return Work(lambda: [problem.follow(*given, GO_ON) for _ in range(count)], count * LANES)


def c_replay(yardstick):
    return lambda: 1e-6 * yardstick("replay", "incremental", 1000)["us_per_run"]


def c_control(yardstick):
    return lambda: 1e-6 * yardstick("control", 50)["us_per_gradient"]
