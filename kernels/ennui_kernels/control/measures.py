"""The outputs of a vector of runs under their final G, always in double precision.

Sums run along other axes than the lane, so that all lanes get the same arithmetic in the same
order.
"""

from typing import NamedTuple

import numpy as np

from ennui_kernels.arrays import Floats, Integers, Records
from ennui_kernels.control import equations
from ennui_kernels.control.curriculum import Curriculum, Pretrained, pretrain, refined_curriculum
from ennui_kernels.control.drivers import integrate, losses
from ennui_kernels.control.products import layers
from ennui_kernels.simd import Vectors

INTEGRATION_TOLERANCE = 0.05
"""The largest `integration_error` with which RK4 counts as stable."""


class _Forgetting(NamedTuple):
    """The time courses of one integration under G."""

    weights: Vectors
    step_value: Floats
    task_fatigue_rate: Floats
    fatigue_rate: Floats
    rate_at_end: Floats  # of each step. It differs from the next one's start at a switch of tasks


def _forgetting(
    curriculum: Curriculum, pretrained: Pretrained, gains: Vectors, stop: Integers
) -> _Forgetting:
    """Integrate the controlled problem, and see what becomes of the past tasks."""
    problem = curriculum.problem
    weights, step_value = integrate(problem, pretrained.weights, gains, stop)
    past_loss = losses(problem, curriculum.sizes, curriculum.past_tasks, weights)
    task_rate = equations.task_fatigue_rate(past_loss, pretrained.least_loss)
    is_past = curriculum.is_past[..., None]
    at_start = np.where(is_past, task_rate[:-1], 0.0)
    at_end = np.where(is_past, task_rate[1:], 0.0)
    course = np.concatenate([at_start, at_end[-1:]])
    return _Forgetting(
        weights=weights,
        step_value=np.asarray(step_value),
        task_fatigue_rate=course,
        fatigue_rate=equations.fatigue_rate(course),
        rate_at_end=equations.fatigue_rate(at_end),
    )


def _value_and_fatigue(courses: _Forgetting, steps: slice, dt: Floats) -> tuple[Floats, Floats]:
    """Cumulate V and fatigue over some steps."""
    value = courses.step_value[steps].sum(axis=0)
    rates = courses.fatigue_rate[steps], courses.rate_at_end[steps]
    return value, equations.cumulated_fatigue(*rates, dt)


def _steps_of_phases(lengths: Integers) -> list[slice]:
    ends = lengths.cumsum()
    return [slice(end - length, end) for end, length in zip(ends, lengths, strict=True)]


def _loss_of_performed(
    phases: Records, curriculum: Curriculum, weights: Vectors, gains: Vectors
) -> Floats:
    """Find the modulated loss, at each step's start, of the task that the step performs."""
    by_phase = []
    for task, steps in zip(phases["task"][0], _steps_of_phases(phases["steps"][0]), strict=True):
        performed = [curriculum.tasks.one(task)]
        own_weights = weights[steps].view(Vectors)
        own_gains = gains[steps].view(Vectors)
        loss = losses(curriculum.problem, curriculum.sizes, performed, own_weights, own_gains)
        by_phase.append(loss[:, 0])
    return np.concatenate(by_phase)


def measure(
    phases: Records, curriculum: Curriculum, pretrained: Pretrained, gains: Vectors, stop: Integers
) -> dict[str, Floats]:
    """Compute every output but `value_trace`, by name."""
    dt = phases["dt"][:, 0]
    sizes = curriculum.sizes
    courses = _forgetting(curriculum, pretrained, gains, stop)
    finer_curriculum = refined_curriculum(curriculum)
    finer_courses = _forgetting(finer_curriculum, pretrain(finer_curriculum, stop), gains, stop)

    w1, w2 = layers(courses.weights, sizes)
    g1, g2 = layers(gains, sizes)
    amount_rate = equations.control_amount_rate(g1, g2)
    change_rate = equations.control_change_rate(g1, g2, dt)
    outputs = {
        "task_fatigue_rate": courses.task_fatigue_rate,
        "fatigue_rate": courses.fatigue_rate,
        "amount_rate": amount_rate,
        "change_rate": change_rate,
        "loss": _loss_of_performed(phases, curriculum, courses.weights, gains),
        "w1": w1,
        "w2": w2,
        "g1": g1,
        "g2": g2,
        "teacher": curriculum.tasks.teachers,
        "sigma_x": curriculum.tasks.sigma_x,
    }

    def outcomes(steps: slice) -> dict[str, Floats]:
        value, fatigue = _value_and_fatigue(courses, steps, dt)
        finer_value, finer_fatigue = _value_and_fatigue(finer_courses, steps, dt)
        change = np.maximum(abs(finer_value - value), abs(finer_fatigue - fatigue))
        relative_change = np.where(change == 0, 0.0, change / (abs(value) + fatigue))
        return {
            "fatigue": fatigue,
            "control_amount": dt * amount_rate[steps].sum(axis=0),
            "control_change": dt * change_rate[steps].sum(axis=0),
            "value": value,
            "integration_error": relative_change,
        }

    by_phase = [outcomes(steps) for steps in _steps_of_phases(phases["steps"][0])]
    for name, overall in outcomes(slice(0, len(gains))).items():
        outputs[name] = overall
        outputs[f"{name}_by_phase"] = np.array([of_phase[name] for of_phase in by_phase])
    return outputs
