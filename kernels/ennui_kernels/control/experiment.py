"""Runs from beginning to end: draw the tasks, pre-train, search for G, and measure fatigue."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ennui_kernels.arrays import Floats, Integers, Records
from ennui_kernels.control import drivers, fast_search, fast_single, shortcut
from ennui_kernels.control.curriculum import Curriculum, Pretrained, build_curriculum, pretrain
from ennui_kernels.control.measures import measure
from ennui_kernels.control.optimisers import new_search
from ennui_kernels.control.problem import as_vectors
from ennui_kernels.control.tasks import Tasks
from ennui_kernels.simd import LANES, vectors, vectors_like


class _PretrainedRuns(NamedTuple):
    """A vector of runs that is ready for the search."""

    phases: Records  # a row for each lane, and a column for each phase
    curriculum: Curriculum
    pretrained: Pretrained


def _search_for_gains(
    prepared: Sequence[_PretrainedRuns], run_count: int, in_single_precision: bool, stop: Integers
) -> tuple[Floats, Floats]:
    """Search from G = 0. Give the final G, and V before each iteration, with a lane a run."""
    first = prepared[0]
    problem = first.curriculum.problem
    start = first.pretrained.weights
    step_size = as_vectors(first.phases["step_size"][:, 0])
    bound = as_vectors(first.phases["gain_bound"][:, 0])
    if in_single_precision:
        second = prepared[-1]  # a vector that has no partner fills both halves
        join = functools.partial(fast_single.side_by_side, fast_single.lanes_for(run_count))
        problem = join(problem, second.curriculum.problem)
        start = join(start, second.pretrained.weights)
        step_size = join(step_size, as_vectors(second.phases["step_size"][:, 0]))
        bound = join(bound, as_vectors(second.phases["gain_bound"][:, 0]))

    run = first.phases[0, 0]
    iterations = int(run["iterations"])
    gains = vectors_like(start, len(problem.phase_of_step), len(start))
    search = new_search(int(run["optimizer"]), gains, iterations, step_size, bound)
    optimise = fast_search.optimise if fast_search.covers(first.phases) else drivers.optimise
    legs = [(problem, range(iterations))]
    if run["shortcut"]:
        legs = shortcut.legs(problem, range(iterations))
    if iterations > 0:  # so that a study without control need not compile the search
        for climbed, own_iterations in legs:
            optimise(climbed, start, search, own_iterations, stop)
    return np.asarray(search.gains), np.asarray(search.values)


def _outputs(
    runs: _PretrainedRuns, found_gains: Floats, values: Floats, stop: Integers
) -> dict[str, Floats]:
    """Compute every output from what the search found, in whichever precision that was.

    After a search in narrow vectors, the lanes that are to spare go without control.
    """
    phases, curriculum, pretrained = runs
    *shape, searched = found_gains.shape
    gains = vectors(*shape)
    value_trace = np.zeros((len(values), LANES))
    value_trace[:, :searched] = values
    if len(value_trace) > 0:
        # Whether the search worsened V is judged against this entry, so it must be exact.
        uncontrolled = drivers.integrate(curriculum.problem, pretrained.weights, gains, stop)
        value_trace[0] = uncontrolled.value

    bound = phases["gain_bound"][:searched, 0]  # which single precision may have rounded up
    gains[..., :searched] = found_gains.astype(float).clip(-bound, bound)
    outputs = measure(phases, curriculum, pretrained, gains, stop)
    outputs["value_trace"] = value_trace
    return outputs


@np.errstate(all="ignore")  # a diverging run is flagged, and leaves its neighbours alone
def run_control(
    phases: Records, own_tasks: Tasks | None, in_single_precision: bool, stop: Integers
) -> list[dict[str, Floats]]:
    """Compute every output of each vector of these runs, which have a row each in `phases`.

    They fit one vector or, in single precision, two. Without `own_tasks`, each draws its tasks.
    """
    prepared = []
    for first in range(0, len(phases), LANES):
        # The last run fills any lanes that are to spare.
        filled = phases.take(range(first, first + LANES), axis=0, mode="clip")
        curriculum = build_curriculum(filled, own_tasks)
        prepared.append(_PretrainedRuns(filled, curriculum, pretrain(curriculum, stop)))

    gains, values = _search_for_gains(prepared, len(phases), in_single_precision, stop)

    outputs = []
    for index, runs in enumerate(prepared):
        lanes = slice(index * LANES, (index + 1) * LANES)
        outputs.append(_outputs(runs, gains[..., lanes], values[:, lanes], stop))
    return outputs
