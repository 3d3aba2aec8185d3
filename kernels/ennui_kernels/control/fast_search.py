"""A tuned form of `drivers.optimise`: V, its gradient and the optimiser in one fused loop.

It serves either precision. A matrix product hands each entry on while it is still in a register, so
the elementwise parts of the equations, of their adjoint and of the Runge-Kutta rule happen there.
A step's G climbs as soon as its gradient is known, while it is still in cache: no earlier step's
gradient depends on it.

The names are those of `equations.py`, `adjoint.py` and `runge_kutta.py`, which are the ones to read
first.
"""

from typing import NamedTuple

from ennui_kernels.arrays import Integers, Records
from ennui_kernels.compiler import helper, kernel, subroutine
from ennui_kernels.control.adjoint import gain_adjoint, weight_adjoint
from ennui_kernels.control.equations import (
    Prediction,
    cost_adjoint,
    cost_of_control,
    modulation,
    predict,
    weight_flow,
    weighted_loss,
)
from ennui_kernels.control.optimisers import OPTIMIZERS, Search, climb
from ennui_kernels.control.problem import (
    INTEGRATORS,
    PAST_LOSSES,
    PRACTICES,
    Problem,
    StepConstants,
    constants_at,
)
from ennui_kernels.control.products import (
    add_scaled,
    backpropagate,
    backpropagate_into,
    fill,
    residual,
)
from ennui_kernels.simd import (
    Vector,
    Vectors,
    flush_subnormals,
    fma,
    restore_subnormals,
    rolled,
    splat_like,
    vectors_like,
)
from ennui_kernels.stopping import stopped


def covers(phases: Records) -> bool:
    """Tell whether it serves these runs, which have a row each and one shape.

    The options are spelled out, so that a new one takes the plain way until it is added here.
    """
    run = phases[0, 0]
    practices = {PRACTICES[practice] for practice in phases["practice"][0]}
    return (
        bool(run["tuned"])
        and list(INTEGRATORS)[run["integrator"]] in ("rk4", "euler")
        and OPTIMIZERS[run["optimizer"]] in ("adam", "ascent")
        and PAST_LOSSES[run["past_loss"]] in ("unmodulated", "modulated")
        and practices <= {"present", "past", "none"}
    )


class _StageValues(NamedTuple):
    """One substep's intermediate values."""

    # A row for each stage:
    weights: Vectors
    descent: Vectors
    mapping: Vectors
    error: Vectors
    # Two rows, one for the even stages and one for the odd:
    modulated: Vectors
    # The same for all stages:
    factor: Vectors  # 1 + G
    others: Prediction


class _StageAdjoints(NamedTuple):
    """One substep's adjoints."""

    to_descent: Vectors  # two rows, one for the even stages and one for the odd
    to_slope: Vectors
    crossed: Vectors
    to_mapping: Vectors
    via_others: Vectors
    to_end: Vectors  # ∂V/∂W at the substep's end, until the first stage puts its start's there
    partial_sum: Vectors  # ∂V/∂W at the substep's start, as it builds up
    gradient: Vectors  # ∂V/∂G of the step


class _Forward(NamedTuple):
    """What turns a stage's descent into the next stage's weights."""

    start: Vectors
    factor: Vectors
    weights: Vectors
    next_weights: Vectors
    next_modulated: Vectors
    weight_decay: Vector
    next_reach: Vector  # in units of τw


@helper
def _prepare_next_stage(forward: _Forward, i: int, descent: Vector) -> Vector:
    """Set weight `i` of the next stage, and give its slope at this one."""
    factor = forward.factor[i]
    slope = weight_flow(descent, factor, forward.weights[i], forward.weight_decay)
    weight = fma(forward.next_reach, slope, forward.start[i])
    forward.next_weights[i] = weight
    forward.next_modulated[i] = weight * factor
    return slope


@helper
def _add_slope(context: tuple[_Forward, Vectors, Vectors, Vector], i: int, descent: Vector) -> None:
    """Finish an entry of the descent by adding the stage's share to the substep's end."""
    forward, end, so_far, share = context
    slope = _prepare_next_stage(forward, i, descent)
    end[i] = fma(share, slope, so_far[i])


@helper
def _keep_descent(context: tuple[_Forward, Vectors], i: int, descent: Vector) -> None:
    """Finish an entry of the descent by storing it, for the reverse pass."""
    forward, kept = context
    _prepare_next_stage(forward, i, descent)
    kept[i] = descent


@subroutine
def _forward_substep(
    constants: StepConstants, stages: _StageValues, start: Vectors, end: Vectors
) -> None:
    """Fill `end` with the weights one substep after `start`.

    Nothing is kept for the reverse pass, so all stages use the first rows, which stay in cache.
    """
    reach, share = constants.integrator
    last = len(share) - 1
    weights = stages.weights[0]
    prediction = Prediction(stages.mapping[0], stages.error[0])
    error = prediction.error
    for i in rolled(len(start)):
        stages.modulated[0][i] = start[i] * stages.factor[i]
    for stage in rolled(len(share)):
        modulated = stages.modulated[stage & 1]  # stages take two rows in turn
        predict(prediction, modulated, constants.learned, constants.sizes)
        forward = _Forward(
            start=start,
            factor=stages.factor,
            weights=start if stage == 0 else weights,
            next_weights=weights,
            next_modulated=stages.modulated[~stage & 1],
            weight_decay=constants.weight_decay,
            next_reach=constants.h * reach[min(stage + 1, last)],
        )
        so_far = start if stage == 0 else end
        context = (forward, end, so_far, constants.h * share[stage])
        backpropagate(_add_slope, context, ((error, modulated),), constants.sizes)


@subroutine
def _redo_stages(constants: StepConstants, stages: _StageValues, start: Vectors) -> None:
    """Work out the substep from `start` again, and leave each stage in its own rows."""
    reach = constants.integrator.reach
    sizes = constants.sizes
    for i in rolled(len(start)):
        weight = start[i]
        factor = stages.factor[i]
        stages.weights[0][i] = weight
        stages.modulated[0][i] = weight * factor
    for stage in rolled(len(reach)):
        modulated = stages.modulated[stage & 1]
        error = stages.error[stage]
        descent = stages.descent[stage]
        predict(Prediction(stages.mapping[stage], error), modulated, constants.learned, sizes)
        if stage + 1 == len(reach):  # there is no next stage to prepare
            backpropagate_into(descent, splat_like(descent, 1.0), modulated, error, sizes)
            break
        forward = _Forward(
            start=start,
            factor=stages.factor,
            weights=stages.weights[stage],
            next_weights=stages.weights[stage + 1],
            next_modulated=stages.modulated[~stage & 1],
            weight_decay=constants.weight_decay,
            next_reach=constants.h * reach[stage + 1],
        )
        backpropagate(_keep_descent, (forward, descent), ((error, modulated),), sizes)


class _Backward(NamedTuple):
    """What turns a stage's ∂V/∂W̃ into the adjoints of the stage before."""

    adjoints: _StageAdjoints
    factor: Vectors
    weights: Vectors
    descent: Vectors
    so_far: Vectors  # ∂V/∂W at the substep's start, without this stage's part
    total: Vectors  # the same, with it
    earlier_weights: Vectors
    earlier_modulated: Vectors
    earlier_to_descent: Vectors
    weight_decay: Vector
    stake: Vector  # the stage's discounted duration, times Σ η
    earlier_share: Vector  # in units of τw, like `reach`
    reach: Vector


@helper
def _prepare_earlier_stage(backward: _Backward, i: int, to_modulated: Vector) -> None:
    """Finish an entry of ∂V/∂W̃: add to ∂V/∂G and ∂V/∂W, and set up the stage before."""
    adjoints = backward.adjoints
    to_slope = adjoints.to_slope[i]
    weight = backward.weights[i]
    factor = backward.factor[i]
    weighted = backward.stake * weight
    to_weight = weight_adjoint(
        to_modulated, to_slope, factor, backward.weight_decay, weighted, adjoints.via_others[i]
    )
    gradient = adjoints.gradient[i]
    to_gain = gain_adjoint(to_modulated, to_slope, weight, backward.descent[i])
    adjoints.gradient[i] = gradient + to_gain

    earlier_to_slope = fma(backward.reach, to_weight, backward.earlier_share * adjoints.to_end[i])
    backward.total[i] = backward.so_far[i] + to_weight
    adjoints.to_slope[i] = earlier_to_slope
    backward.earlier_to_descent[i] = earlier_to_slope * factor
    backward.earlier_modulated[i] = backward.earlier_weights[i] * factor


@helper
def _reverse_substep(
    constants: StepConstants, stages: _StageValues, adjoints: _StageAdjoints, duration: Vector
) -> Vector:
    """Carry `adjoints.to_end` back through the substep in `stages`, and add to the gradient.

    Give what V loses in the substep, whose discounted duration is `duration`.
    """
    reach, share = constants.integrator
    sizes = constants.sizes
    h = constants.h
    last = len(share) - 1
    to_mapping = adjoints.to_mapping
    others = stages.others
    lost = splat_like(stages.factor, 0.0)
    for i in rolled(len(stages.factor)):
        to_slope = h * share[last] * adjoints.to_end[i]
        factor = stages.factor[i]
        adjoints.to_slope[i] = to_slope
        adjoints.to_descent[last & 1][i] = to_slope * factor

    for stage in range(last, -1, -1):
        weights = stages.weights[stage]
        modulated = stages.modulated[stage & 1]
        to_descent = adjoints.to_descent[stage & 1]
        error = stages.error[stage]
        stage_duration = duration * share[stage]
        learned_stake = stage_duration * constants.learned_reward
        others_stake = stage_duration * constants.others_reward

        learned = Prediction(stages.mapping[stage], error)
        loss = weighted_loss(constants, weights, modulated, learned, others)
        lost = fma(stage_duration, loss, lost)

        crossed_terms = ((to_descent, modulated), (modulated, to_descent))
        task = constants.learned
        residual(to_mapping, adjoints.crossed, crossed_terms, task, error, learned_stake, sizes)
        if constants.others_modulated:
            add_scaled(to_mapping, to_mapping, others_stake, others.error)
        else:
            backpropagate_into(adjoints.via_others, others_stake, weights, others.error, sizes)

        earlier = max(stage - 1, 0)  # what the first stage prepares is never read
        backward = _Backward(
            adjoints=adjoints,
            factor=stages.factor,
            weights=weights,
            descent=stages.descent[stage],
            so_far=adjoints.to_end if stage == last else adjoints.partial_sum,
            total=adjoints.to_end if stage == 0 else adjoints.partial_sum,
            earlier_weights=stages.weights[earlier],
            earlier_modulated=stages.modulated[~stage & 1],
            earlier_to_descent=adjoints.to_descent[~stage & 1],
            weight_decay=constants.weight_decay,
            stake=learned_stake + others_stake,
            earlier_share=h * share[earlier],
            reach=h * reach[stage],
        )
        terms = ((to_mapping, modulated), (error, to_descent))
        backpropagate(_prepare_earlier_stage, backward, terms, sizes)
    return lost


@helper
def _set_factors(stages: _StageValues, gains: Vectors) -> None:
    for i in rolled(len(gains)):
        stages.factor[i] = modulation(gains[i])


@helper
def _iterate(
    problem: Problem,
    search: Search,
    path: Vectors,
    stages: _StageValues,
    adjoints: _StageAdjoints,
    iteration: int,
) -> None:
    """Do one iteration. `path` has a row for each substep's start, and the first is given."""
    steps = len(search.gains)
    substeps = problem.substeps

    # Forward: the weights.
    for step in rolled(steps):
        constants = constants_at(problem, step)
        _set_factors(stages, search.gains[step])
        for point in range(step * substeps, (step + 1) * substeps):
            _forward_substep(constants, stages, path[point], path[point + 1])

    # In reverse: V, its gradient, and the new G.
    value = splat_like(path, 0.0)
    fill(adjoints.to_end, 0.0)
    for step in range(steps - 1, -1, -1):
        constants = constants_at(problem, step)
        gains = search.gains[step]
        duration = problem.discount[step] * problem.dt[0]
        price = duration * problem.control_cost[0]
        value = value - cost_of_control(price, gains)
        _set_factors(stages, gains)
        cost_adjoint(adjoints.gradient, price, gains)
        for point in range((step + 1) * substeps - 1, step * substeps - 1, -1):
            _redo_stages(constants, stages, path[point])
            value = value - _reverse_substep(constants, stages, adjoints, duration / substeps)
        if problem.controlled[problem.phase_of_step[step]]:
            climb(search, step, adjoints.gradient, problem.dt[0], iteration)
    search.values[iteration] = value


@kernel
def _optimise(
    problem: Problem,
    search: Search,
    path: Vectors,
    stages: _StageValues,
    adjoints: _StageAdjoints,
    first: int,
    end: int,
    stop: Integers,
) -> None:
    """Do the iterations from `first` to before `end`, with subnormal numbers taken as 0."""
    mode_before = flush_subnormals()
    for iteration in range(first, end):
        if stopped(stop):
            break
        _iterate(problem, search, path, stages, adjoints, iteration)
    restore_subnormals(mode_before)


def optimise(
    problem: Problem, start: Vectors, search: Search, iterations: range, stop: Integers
) -> None:
    """Do as `drivers.optimise`, in the precision of `start`."""
    count = len(start)
    entries = problem.sizes.outputs * problem.sizes.inputs
    stage_count = len(problem.integrator.share)
    path = vectors_like(start, len(search.gains) * problem.substeps + 1, count)
    path[0] = start

    # Arrays of one size are cut from one block, so that they lie side by side in the cache.
    weights, descent = vectors_like(start, 2, stage_count, count)
    mapping, error = vectors_like(start, 2, stage_count, entries)
    modulated, to_descent = vectors_like(start, 2, 2, count)
    others_mapping, others_error, crossed, to_mapping = vectors_like(start, 4, entries)
    factor, to_slope, via_others, to_end, partial_sum, gradient = vectors_like(start, 6, count)

    others = Prediction(others_mapping, others_error)
    stages = _StageValues(weights, descent, mapping, error, modulated, factor, others)
    adjoints = _StageAdjoints(
        to_descent, to_slope, crossed, to_mapping, via_others, to_end, partial_sum, gradient
    )
    _optimise(problem, search, path, stages, adjoints, iterations.start, iterations.stop, stop)
